import json

import pytest

import allocators
import object_stores
import run


@pytest.mark.parametrize(
    ("workload", "figure"), [("higgs-csv", "large-object"), ("higgs-parquet", "small-objects")]
)
def test_a_bucket_is_measured_with_its_bytes_and_memory(
    workload, figure, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(allocators, "available", lambda: [allocators.GLIBC])
    monkeypatch.setattr(object_stores, "SCHEMES", {workload: object_stores.SCHEMES[workload][-1:]})
    flags = f"--figures {figure} --scale 0.002 --pairs 1 --seconds 0.05"
    run.main([*flags.split(), "--folder", str(tmp_path)])

    figures = json.loads((tmp_path / "results.json").read_text())["figures"]
    assert len(figures) == len(object_stores.FIGURES[figure].orders)
    printed = capsys.readouterr().out
    for each in figures:
        ours, theirs = each["sides"].values()
        assert each["median"] == pytest.approx(
            ours["records_per_second"] / theirs["records_per_second"]
        )
        assert theirs["megabytes_per_second"] < object_stores.CONNECTION_RATE / 1e6
        assert 1 <= each["fetched"] < 1.5
        assert ours["feed_peak_bytes"] > 0
        assert each["remark"] in printed
