import json

import pytest

import allocators
import run


def test_each_epoch_is_compared_with_and_without_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(allocators, "available", lambda: [allocators.GLIBC])
    flags = "--figures cache-bucket --scale 0.001 --pairs 1 --seconds 0.001"
    run.main([*flags.split(), "--folder", str(tmp_path)])

    figures = json.loads((tmp_path / "results.json").read_text())["figures"]
    assert [figure["title"].partition(", with")[0] for figure in figures] == [
        f"{epoch} epoch from S3, {order}"
        for order in ("in order", "shuffled")
        for epoch in ("A later", "The first")
    ]
    for figure in figures:
        cached, plain = (side["records_per_second"] for side in figure["sides"].values())
        assert figure["median"] == pytest.approx(cached / plain)
