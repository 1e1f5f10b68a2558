"""`treadle bench`, and the tf.data pipelines beside it."""

import bz2
import gzip
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

BINARY = Path(__file__).resolve().parents[2] / "bin" / "treadle"
WITH_TENSORFLOW = Path(sys.executable).parent
TABLE = b"id,name,score\n" + b'1,"a, b",0.5\n2,c,\n' * 500


def bench(*arguments, programs=WITH_TENSORFLOW, code=0):
    result = subprocess.run(
        [BINARY, "bench", "--seconds=0.05", *arguments],
        env={**os.environ, "PATH": str(programs)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == code, result.stderr
    return result.stderr if code else result.stdout


def busy_stages(report):
    return [stage["name"] for stage in report["stages"] if stage["busy_threads"] > 0]


def test_compressed_csv_with_a_header_and_quotes(tmp_path):
    (tmp_path / "table.gz").write_bytes(gzip.compress(TABLE))
    report = json.loads(bench(tmp_path, "--json", "--threads=3", "--batch-size=100"))
    assert [report[key] for key in ("format", "features", "threads")] == ["csv", 3, 3]
    assert "decompressing" in busy_stages(report)
    assert report["limit"] in busy_stages(report)
    assert min(report["rows_per_second"], report["tf_data"]["rows_per_second"]) > 0
    assert report["tf_data"]["pipeline"].startswith("decode_csv, ")


def test_examples_of_varying_length(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "part")) as writer:
        for row in range(200):
            example = tf.train.Example()
            example.features.feature["label"].int64_list.value.append(row)
            example.features.feature["words"].bytes_list.value.extend([b"w"] * (row % 5))
            writer.write(example.SerializeToString())
    printed = bench(tmp_path, "--shuffle")
    assert "shuffle=True" in printed
    assert "(parse_example, " in printed


def test_long_runs_of_like_columns_become_vectors(tmp_path):
    row = ",".join(["7"] * 20 + ["0.5"] * 16 + ["word"] + ["7"] * 15)
    (tmp_path / "wide").write_text(f"{row}\n" * 100)
    printed = bench(tmp_path, "--header=false", programs=tmp_path)
    assert "as 18 inferred features" in printed
    assert "36 unnamed columns" in printed
    assert "not measured: there is no Python on the PATH" in printed


def test_it_says_when_tensorflow_is_missing(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "table").write_bytes(TABLE)
    report = json.loads(bench(tmp_path / "table", "--json", programs=tmp_path / "bare" / "bin"))
    assert "TensorFlow is not installed" in report["tf_data"]["unavailable"]
    assert "decompressing" not in busy_stages(report)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(bz2.compress(TABLE), "no codec but gzip and zlib"), (TABLE + b"3,d,NULL\n", "NULL")],
    ids=["bzip2", "a spelt null"],
)
def test_it_says_what_tf_data_cannot_read(content, reason, tmp_path):
    (tmp_path / "table").write_bytes(content)
    assert reason in json.loads(bench(tmp_path, "--json"))["tf_data"]["unavailable"]


def test_bad_data_and_bad_flags_are_refused(tmp_path):
    (tmp_path / "table").write_bytes(TABLE + b"3\n")
    assert "line 1002" in bench(tmp_path, code=1)
    for flag in "--seconds=0", "--seconds=nan", "--batch-size=0", "--threads=0":
        assert flag.split("=")[0] in bench(tmp_path, flag, code=2)


def test_parquet_has_no_baseline(tmp_path):
    pq.write_table(pa.table({"id": range(5000), "name": ["a", None] * 2500}), tmp_path / "part")
    report = json.loads(bench(tmp_path, "--json"))
    assert [report["format"], report["features"]] == ["parquet", 2]
    assert min(report["rows_per_second"], report["megabytes_per_second"]) > 0
    assert busy_stages(report) == ["reading", "unpacking pages", "decoding"]
    assert report["tf_data"] == {"unavailable": "TensorFlow has no reader for Parquet"}
    assert "Ratio" not in bench(tmp_path)
