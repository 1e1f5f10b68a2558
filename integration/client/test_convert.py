"""`treadle convert` as a command: what TensorFlow makes of its output, and each kind of storage."""

import contextlib
import gzip
import json
import os
import pty
import signal
import struct
import subprocess
import time
import urllib.request
import zipfile

import numpy as np
import pytest

from no_proxy import DIRECT
from repository import JAR, TREADLE

GENERATOR = np.random.default_rng(0)
SETS = {
    name: (GENERATOR.integers(0, 10, rows), GENERATOR.integers(0, 256, (rows, 784)))
    for name, rows in {"train": 23, "test": 5}.items()
}
TEST_ROWS = np.column_stack(SETS["test"]).tolist()


@pytest.fixture
def mnist(tmp_path):
    with zipfile.ZipFile(tmp_path / "mnist.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (labels, images) in zip(("train", "t10k"), SETS.values(), strict=True):
            for kind, header, values in (
                ("images-idx3", struct.pack(">4I", 2051, len(images), 28, 28), images),
                ("labels-idx1", struct.pack(">2I", 2049, len(labels)), labels),
            ):
                content = gzip.compress(header + values.astype(np.uint8).tobytes())
                archive.writestr(f"{name}-{kind}-ubyte.gz", content)
    return tmp_path / "mnist.zip"


def treadle(*arguments, code=0, env=None):
    command = [TREADLE, *arguments]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == code, result.stderr
    return result


def rows_in(text):
    return [[int(cell) for cell in line.split(",")] for line in text.splitlines()]


def test_tensorflow_reads_every_layout(mnist, tmp_path):
    import tensorflow as tf

    def parts(folder):
        return sorted(str(part) for part in folder.glob("part-*"))

    def numbers(folder, compression):
        lines = tf.data.TextLineDataset(parts(folder), compression).batch(100).get_single_element()
        cells = tf.strings.split(tf.strings.regex_replace(lines, r"\|", ","), ",").to_tensor()
        return tf.strings.to_number(cells).numpy()

    def parsed(folder, compression, features):
        records = tf.data.TFRecordDataset(parts(folder), compression)
        for record in records.as_numpy_iterator():
            example = tf.train.Example.FromString(record)
            assert example.SerializeToString(deterministic=True) == record
        batch = tf.io.parse_example(records.batch(100).get_single_element(), features)
        return {name: values.numpy().tolist() for name, values in batch.items()}

    labels, images = SETS["train"]
    layouts = {
        "": ["csv", "tfr", "csv --one-hot"],
        "GZIP": ["csv2", "tfrecord --one-hot"],
        "ZLIB": ["csv", "tfrecord"],
    }
    for compression, chosen in layouts.items():
        for layout in chosen:
            flags = ["--format", *layout.split(), "--compression", compression, "--overwrite"]
            result = treadle("convert", mnist, tmp_path / "out", *flags)
            assert result.stdout.startswith("treadle: wrote 28 rows (train 23, test 5) in ")
            assert (result.stdout.count("\n"), result.stderr) == (1, "")
            train = tmp_path / "out" / "train"
            wanted = np.eye(10)[labels] if "one-hot" in layout else labels[:, None]
            if layout.startswith("tfr"):
                sizes = {"image": 784, "label": wanted.shape[1]}
                features = {key: tf.io.FixedLenFeature([n], tf.int64) for key, n in sizes.items()}
                found = parsed(train, compression, features)
                assert found == {"image": images.tolist(), "label": wanted.tolist()}
            else:
                folders = [train / "labels", train / "images"] if "one-hot" in layout else [train]
                found = np.hstack([numbers(folder, compression) for folder in folders])
                assert found.tolist() == np.hstack([wanted, images]).tolist()

        # Its parts are several compressed pieces long, or have no rows.
        (tmp_path / "t.csv").write_text(f"n;x;text\n-1;0,5;{'é' * 1_200_000}\nNA;;\n")
        flags = ["--format=tfrecord", "--shards=3", "--compression", compression, "--overwrite"]
        treadle("convert", tmp_path / "t.csv", tmp_path / "table", *flags, "--delimiter=;")
        features = {
            "n": tf.io.FixedLenFeature([], tf.int64, default_value=7),
            "x": tf.io.FixedLenFeature([], tf.float32, default_value=8),
            "text": tf.io.FixedLenFeature([], tf.string),
        }
        found = parsed(tmp_path / "table", compression, features)
        assert found == {"n": [-1, 7], "x": [0.5, 8], "text": ["é".encode() * 1_200_000, b""]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("in --format=csv", "a source and then a folder"),
        ("in out", "say what to write"),
        ("in out --format=orc", "--format must be"),
        ("in out --format=csv --shards=0", "--shards must be"),
        ("in out --format=idx --shards=2", "leave --shards out"),
        ("in out --format=csv2 --one-hot", "leave --one-hot out"),
        ("in out --format=csv --compression=bzip2", "compression must be"),
        ("in out --format=csv --decimal=x", "decimal must be"),
    ],
)
def test_bad_usage(flags, message):
    assert message in treadle("convert", *flags.split(), code=2).stderr


def test_a_terminal_gets_a_bar(mnist, tmp_path):
    ours, theirs = pty.openpty()
    command = [TREADLE, "convert", mnist, tmp_path / "out", "--format=csv"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while more := terminal.read(4096):
                shown += more
    assert process.returncode == 0
    assert b"treadle: writing" in shown
    assert b"/28)" in shown
    assert shown.rstrip().split(b"\r")[-1].startswith(b"treadle: wrote 28 rows")


def test_an_interruption_leaves_nothing(mnist, tmp_path):
    command = [TREADLE, "convert", mnist, tmp_path / "out", "--format=csv", "--shards=100000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.glob("out/_temporary*/train/part-00000")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert "run the same command" in process.stderr.read()
    assert process.returncode == 1
    assert not (tmp_path / "out").exists()


def test_buckets_at_both_ends(mnist, bucket, gcs, tmp_path):
    creation = urllib.request.Request(f"{gcs}/storage/v1/b", b'{"name": "converted"}')
    DIRECT.open(creation, timeout=60).close()
    env = {**os.environ, **bucket.env, "STORAGE_EMULATOR_HOST": gcs}
    bucket.put("mnist.zip", mnist.read_bytes())
    (tmp_path / "bad.csv").write_text("a,b\n1,2\n3\n")

    source = f"{bucket.url}/mnist.zip"
    for out in (f"{bucket.url}/out", "gs://converted/out"):
        treadle("convert", source, out, "--format=csv", "--one-hot", "--shards=2", env=env)
        again = ["convert", source, out, "--format=tfr", "--shards=1"]
        assert "give --overwrite" in treadle(*again, code=1, env=env).stderr
        treadle(*again, "--overwrite", env=env)
        bad = ["convert", tmp_path / "bad.csv", out, "--format=csv", "--overwrite"]
        failure = treadle(*bad, code=1, env=env).stderr
        assert failure.startswith(f"treadle: {tmp_path}/bad.csv, line 3: ")
        found = map(json.loads, treadle("cat", f"{out}/test", env=env).stdout.splitlines())
        assert [[row["label"], *row["image"]] for row in found] == TEST_ROWS
        source = out
    assert bucket.get("out/_SUCCESS") == bucket.get("out/test/_SUCCESS") == b""


def test_hdfs_through_the_jar(sandbox, mnist):
    folder = f"hdfs:///user/trainer/convert-{os.urandom(4).hex()}"
    jar = ["yarn", "jar", JAR]
    sandbox.run(*jar, "convert", mnist, f"{folder}/tfr", "--format", "tfrecord", "--shards", "3")

    back = ["convert", f"{folder}/tfr", f"{folder}/csv", "--format=csv", "--overwrite"]
    treadle(*back, "--one-hot", env=sandbox.env)
    treadle(*back, "--shards=2", "--compression=snappy", env=sandbox.env)
    assert rows_in(sandbox.run("hdfs", "dfs", "-text", f"{folder}/csv/test/*").stdout) == TEST_ROWS

    port = sandbox.port("namenode.rpc-address")
    by_address = folder.replace("///", f"//127.0.0.1:{port}/")
    over = ["convert", f"{folder}/tfr/test", f"{by_address}/tfr", "--format=csv", "--overwrite"]
    assert "replaces a source" in treadle(*over, code=1, env=sandbox.env).stderr
