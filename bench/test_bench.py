import contextlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf
from pyarrow import parquet

import allocators
import containers
import contenders
import corpus
import measure
import prepared
import run
import serialize
from contenders import Contender
from digest import digest_of
from synthetic import Ragged
from usage import Meter
from variants import VARIANTS
from worker import BenchmarkError
from workloads import CRITEO_LOOKED_UP, PARQUET_WORKLOADS, WORKLOADS

TINY = 0.001


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bench")


@pytest.fixture(scope="module")
def criteo(folder):
    return corpus.prepare(WORKLOADS["criteo-tsv"].scaled(TINY), folder)


@pytest.fixture(scope="module", params=PARQUET_WORKLOADS)
def tables(request, tmp_path_factory):
    """Each file has several batches, and ends within a block of the peers' transposition."""
    workload = replace(PARQUET_WORKLOADS[request.param], batches_per_file=5)
    return corpus.prepare(workload, tmp_path_factory.mktemp("parquet"))


def with_one_cell_changed(files, folder, column, text):
    paths = [shutil.copy(path, folder) for path in files.paths]
    rows = [line.split("\t") for line in Path(paths[0]).read_text().splitlines()]
    rows[500][column] = text
    Path(paths[0]).write_text("".join("\t".join(row) + "\n" for row in rows))
    return replace(files, paths=tuple(paths))


def dataset_candidates(workload):
    everyone = contenders.candidates(workload, [allocators.GLIBC])
    return [one for one in everyone if one.side in (contenders.BASELINE, contenders.TREADLE)]


def test_a_tiny_run_reports_every_side(folder, monkeypatch, capsys):
    monkeypatch.setattr(allocators, "available", lambda: [allocators.GLIBC])
    # Each candidate costs an import of TensorFlow, and another test covers the split parser.
    everyone = contenders.candidates
    monkeypatch.setattr(
        contenders,
        "candidates",
        lambda *arguments: [one for one in everyone(*arguments) if "split" not in one.variant],
    )
    flags = f"--workloads criteo-tsv,mnist-tfrecord --scale {TINY} --pairs 2 --seconds 0.05"
    run.main([*flags.split(), "--folder", str(folder)])

    printed = capsys.readouterr().out
    assert "The baseline lacked tcmalloc" in printed
    results = json.loads((folder / "results.json").read_text())["workloads"]
    datasets = ["tf.data", "Treadle", "Treadle, file order"]
    assert list(results["criteo-tsv"]["sides"]) == [*datasets, "polars", "pyarrow"]
    assert list(results["mnist-tfrecord"]["sides"]) == datasets
    for name, workload in results.items():
        assert printed.count(f"| {name} ") == 1 + len(workload["sides"])
        assert f"{workload['ratios']['vs tf.data']['median']:.2f}x" in printed
        for side in workload["sides"].values():
            assert [timed["rows"] > 0 for timed in side["runs"]] == [True, True]
            assert (side["feed_peak_bytes"] > 0) == side["variant"].startswith("ordered")

    run.main(["--folder", str(folder), "--chart", str(folder / "again.svg")])
    assert (folder / "again.svg").read_text() == (folder / "chart.svg").read_text()
    bars = ElementTree.parse(folder / "chart.svg").findall("{*}rect")
    longer, shorter = (float(bar.get("width")) for bar in bars)
    ratios = [workload["ratios"]["vs tf.data"]["median"] for workload in results.values()]
    assert longer / shorter == pytest.approx(max(ratios) / min(ratios), rel=0.05)


def test_a_tiny_parquet_run_compares_treadle_with_the_better_peer(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(allocators, "available", lambda: [allocators.GLIBC])
    flags = f"--workloads parquet --scale {TINY} --pairs 1 --seconds 0.05"
    run.main([*flags.split(), "--folder", str(tmp_path)])

    printed = capsys.readouterr().out
    results = json.loads((tmp_path / "results.json").read_text())["workloads"]
    assert list(results) == ["criteo-parquet", "higgs-parquet", "lists-parquet"]
    for name, workload in results.items():
        sides, ratios = workload["sides"], workload["ratios"]
        assert list(sides) == ["Treadle", "polars", "pyarrow", *contenders.BARE_READS.values()]
        ours, *theirs = (side["records_per_second"] for side in sides.values())
        assert ratios["vs the better peer"]["median"] == pytest.approx(ours / max(theirs[:2]))
        assert ratios["vs the faster bare read"]["median"] == pytest.approx(ours / max(theirs[2:]))
        assert sides["Treadle"]["feed_peak_bytes"] > 0
        summary, *details = (line for line in printed.splitlines() if f"| {name} " in line)
        assert f"{ratios['vs the better peer']['median']:.2f}x" in summary
        assert sides["Treadle"]["variant"] in summary
        assert len(details) == len(sides)
    with pytest.raises(BenchmarkError, match=r"no ratios to tf\.data"):
        run.main(["--folder", str(tmp_path), "--chart", str(tmp_path / "chart.svg")])


def test_parquet_files_have_the_stated_columns(tables):
    file = parquet.ParquetFile(tables.paths[0])
    expected = {
        "criteo-parquet": ["int32"] * 14 + ["string"] * 26,
        "higgs-parquet": ["float"] * 29,
        "lists-parquet": ["int64", "list<element: int64>"],
    }
    assert list(map(str, file.schema_arrow.types)) == expected[tables.workload.name]
    assert (file.metadata.num_rows, file.metadata.num_row_groups) == (5000, 1)
    assert file.metadata.row_group(0).column(1).compression == "SNAPPY"


@pytest.mark.parametrize("side", [contenders.TREADLE, contenders.POLARS, contenders.PYARROW])
def test_every_parquet_candidate_delivers_the_rows_shuffled(side, tables):
    everyone = contenders.candidates(tables.workload, [allocators.GLIBC])
    rivals = [one for one in everyone if one.side == side]
    assert len(rivals) > 1
    with contextlib.ExitStack() as cleanup:
        workers = measure.start(rivals, tables, cleanup)
        measure.check_values(workers, tables)
        measure.check_shuffling(workers, tables)
        assert all(worker.run(0).rows > 0 for worker in workers)


def test_the_check_of_shuffling_refuses_less_than_permuted_files(tables):
    workload = replace(tables.workload, batches_per_file=50, batch_size=100)
    in_order, random = corpus.row_hashes(workload), np.random.default_rng(0)

    def check(hashes):
        worker = SimpleNamespace(contender=Contender("the reader", ""), row_hashes=hashes.ravel)
        measure.check_shuffling([worker], replace(tables, workload=workload))

    check(random.permuted(in_order.reshape(len(tables.paths), -1), axis=1))
    batches = in_order.reshape(-1, workload.batch_size)
    for hashes in in_order, random.permutation(batches), random.permuted(batches, axis=1):
        with pytest.raises(BenchmarkError, match=r"the reader .* does not shuffle"):
            check(hashes)


def test_figures_can_be_measured_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(allocators, "available", lambda: [allocators.GLIBC])
    flags = f"--figures limits,full-ring --scale {TINY} --pairs 1 --seconds 0.05"
    run.main([*flags.split(), "--folder", str(tmp_path)])

    printed, results = capsys.readouterr().out, json.loads((tmp_path / "results.json").read_text())
    assert results["workloads"] == {}
    assert [figure["name"] for figure in results["figures"]] == ["limits", "limits", "full-ring"]
    assert all(f"| {figure['title']} " in printed for figure in results["figures"])
    ours, theirs = (side["records_per_second"] for side in results["figures"][0]["sides"].values())
    assert results["figures"][0]["median"] == pytest.approx(ours / theirs)


@pytest.mark.parametrize("name", [name for name, each in VARIANTS.items() if each.is_csv])
def test_variants_hold_the_values_that_were_drawn(name, tmp_path):
    files = corpus.prepare(replace(VARIANTS[name], batches_per_file=1, batch_size=16), tmp_path)
    for contender in dataset_candidates(files.workload):
        if "autotuned" not in contender.variant:
            assert digest_of(contender.open(files).one_epoch()) == files.digest, contender


@pytest.mark.parametrize("workload", [WORKLOADS["criteo-hashed"], CRITEO_LOOKED_UP])
def test_transforms_give_the_same_values_in_the_feed_and_in_a_map(workload, tmp_path):
    files = corpus.prepare(replace(workload, batches_per_file=1, batch_size=64), tmp_path)
    mapped = [
        Contender("map", allocators.GLIBC, {"columns": columns}, "read_treadle.MapReader")
        for columns in ("together", "apart")
    ]
    for contender in dataset_candidates(files.workload)[1::2] + mapped:
        batches = [
            prepared.comparable(workload, each) for each in contender.open(files).one_epoch()
        ]
        assert digest_of(batches) == files.digest, contender


def test_shuffled_keys_change_the_bytes_and_not_the_examples():
    workload, random = VARIANTS["shuffled-keys-tfrecord"], np.random.default_rng(0)
    names = [field.name for field in workload.fields]
    columns = dict(zip(names, workload.draw(random, 20), strict=True))
    shuffled = serialize.examples_with_shuffled_keys(columns, random)
    parse = tf.train.Example.FromString
    assert list(map(parse, shuffled)) == list(map(parse, serialize.examples(columns)))
    key_orders = {
        tuple(sorted(names, key=lambda n: record.index(n.encode()))) for record in shuffled
    }
    assert len(key_orders) == 20


def test_the_check_names_the_contender_with_one_wrong_value(criteo, tmp_path):
    altered = with_one_cell_changed(criteo, tmp_path, 39, "0badc0de")
    right = Contender(contenders.POLARS, allocators.GLIBC, {"call": "read"})
    wrong = Contender(contenders.PYARROW, allocators.GLIBC, {"block_mib": 1})
    with contextlib.ExitStack() as cleanup:
        workers = measure.start([right], criteo, cleanup) + measure.start([wrong], altered, cleanup)
        with pytest.raises(BenchmarkError, match="pyarrow") as failure:
            measure.check_values(workers, criteo)
    assert "polars" not in str(failure.value)


@pytest.mark.parametrize("contender", dataset_candidates(WORKLOADS["criteo-tsv"]), ids=str)
def test_timed_runs_parse_the_columns_that_they_ignore(contender, criteo, tmp_path):
    assert digest_of(contender.open(criteo).one_epoch()) == criteo.digest
    reader = contender.open(with_one_cell_changed(criteo, tmp_path, 13, "unparsable"))
    with pytest.raises(tf.errors.OpError, match="unparsable"):
        reader.consume(reader.fewest_steps)


def test_the_digest_ignores_order_and_batching_and_nothing_else():
    label, image = np.arange(4), np.arange(8).reshape(4, 2)

    def digest(label, image):
        return digest_of([{"label": label, "image": image}])

    original = digest(label, image)
    assert original == digest_of({"image": image[r], "label": label[r]} for r in ([3], [2, 0, 1]))
    assert original != digest(label[::-1], image)
    assert original != digest(label, image[:, ::-1])
    assert original != digest(label.astype(np.int32), image)
    assert original != digest(label[:, None], image)


def test_the_digest_of_lists_ignores_order_and_batching_and_nothing_else():
    def batch(labels, lists, dtype=np.int64):
        values = np.array([value for row in lists for value in row], dtype)
        return {"label": np.array(labels), "ids": Ragged(values, np.cumsum([0, *map(len, lists)]))}

    original = digest_of([batch([0, 1, 2], [[5, 6], [], [0]])])
    assert original == digest_of([batch([1], [[]]), batch([2, 0], [[0], [5, 6]])])
    for lists in [[6, 5], [], [0]], [[5], [6], [0]], [[0], [], [5, 6]], [[5, 6], [], [0, 0]]:
        assert original != digest_of([batch([0, 1, 2], lists)])
    assert original != digest_of([batch([0, 1, 2], [[5, 6], [], [0]], np.int32)])
    with pytest.raises(ValueError, match="row splits from 1 to 3"):
        digest_of([{"ids": Ragged(np.arange(3), np.array([1, 3]))}])


@pytest.mark.parametrize("name", ["mnist-tfrecord", "criteo-tfrecord", "blobs"])
def test_examples_are_the_bytes_that_protobuf_writes(name):
    workload = WORKLOADS[name]
    drawn = workload.draw(np.random.default_rng(0), 20)
    kinds = {"int64": "int64_list", "float32": "float_list", "string": "bytes_list"}
    expected = []
    for row in range(20):
        example = tf.train.Example()
        for field, column in zip(workload.fields, drawn, strict=True):
            values = getattr(example.features.feature[field.name], kinds[field.dtype]).value
            values.extend(column[row : row + 1].ravel().tolist())
        expected.append(example.SerializeToString(deterministic=True))
    names = [field.name for field in workload.fields]
    assert serialize.examples(dict(zip(names, drawn, strict=True))) == expected


def test_files_are_kept_until_their_size_changes(tmp_path):
    higgs = WORKLOADS["higgs-csv"]
    first = corpus.prepare(replace(higgs, batches_per_file=1), tmp_path)
    written = Path(first.paths[0]).stat().st_mtime_ns
    assert corpus.prepare(first.workload, tmp_path) == first
    assert Path(first.paths[0]).stat().st_mtime_ns == written
    larger = corpus.prepare(replace(higgs, batches_per_file=2), tmp_path)
    assert larger.digest.rows == 2 * first.digest.rows


def test_the_meter_counts_a_child_process():
    size = 200 << 20
    child = f"held = b'x' * {size}; print(flush=True); input()"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", parent], **pipes) as process:
        process.stdout.readline()
        peak_bytes = Meter(process.pid).peak_bytes
        process.communicate(b"\n", timeout=30)
    assert peak_bytes > size


def test_a_containers_memory_is_its_frameworks_wherever_the_helpers_work(tmp_path):
    name, size = f"container_e1_{os.getpid()}_0001_01_000002", 50 << 20
    (tmp_path / name).mkdir()
    helper = f"import os; os.chdir('/'); held = b'x' * {size}; print(flush=True); input()"
    # The shell holds as much as the helper does, and must not count.
    script = f'held=$(printf "%{size}s"); "$@"; exit'
    command = ["bash", "-c", script, "bash", sys.executable, "-c", helper]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    memory = containers.Memory()
    with subprocess.Popen(command, cwd=tmp_path / name, **pipes) as process:
        process.stdout.readline()
        memory.sample()
        memory.sample()
        process.communicate(b"\n", timeout=30)
    peak = memory.peaks[name]
    assert size < peak.private_bytes < peak.resident_bytes < 1.5 * size
    assert name not in containers.processes()
