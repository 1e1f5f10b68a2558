"""Shows how well a shuffle mixes 1 GB that is sorted by label, beside a true shuffle."""

import argparse
import gzip
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet as pq
from numpy.typing import NDArray

import serialize
import treadle

TOTAL_BYTES, LABELS, GLOBAL_BATCH, BLOCK_ROWS = 10**9, 100, 256, 2000
TREADLE = Path(__file__).resolve().parents[1] / "bin" / "treadle"
CODECS = {".zst": pyarrow.Codec("zstd", compression_level=3), ".lz4": pyarrow.Codec("lz4")}
CASES = [
    *(f"{suffix}:{files}:1:keep" for suffix in ("csv", "tfrecord") for files in (1, 2, 4, 200)),
    *(f"csv:1:{workers}:pad" for workers in (2, 8)),
    "csv:4:4:keep",
    "tfrecord:200:8:pad",
    *(f"csv.gz:{files}:1:keep" for files in (1, 4, 50, 200, 1000)),
    "csv.gz:200:4:pad",
    *(f"csv.{suffix}:200:1:keep" for suffix in ("zst", "lz4")),
    *(f"{kind}:{files}:1:keep" for kind in ("parquet", "wide.parquet") for files in (1, 200)),
    "wide.parquet:4:8:pad",
]


def block_of(label: int, suffix: str, scratch: Path) -> tuple[bytes, int]:
    """Some rows of one label as they are stored, and their size before compression."""
    values = np.random.default_rng(label).integers(10**6, size=(BLOCK_ROWS, 14))
    if suffix == "tfrecord":
        import tensorflow as tf

        with tf.io.TFRecordWriter(str(scratch)) as writer:
            for record in serialize.examples({"label": np.full(BLOCK_ROWS, label), "x": values}):
                writer.write(record)
        return scratch.read_bytes(), scratch.stat().st_size
    text = "".join(f"{label},row {','.join(map(str, row))}\n" for row in values.tolist()).encode()
    return gzip.compress(text) if suffix.endswith(".gz") else text, len(text)


def write_sorted_parquet(folder: Path, suffix: str, files: int) -> None:
    """A plain table has two columns of floats, and a wide one 28. Each gets a dictionary."""
    random, width = np.random.default_rng(0), 28 if suffix.startswith("wide") else 2
    labels = np.arange(LABELS, dtype=np.int8).repeat(TOTAL_BYTES // (4 * width) // LABELS)
    for number, own in enumerate(np.array_split(labels, files)):
        columns = {f"x{i}": random.random(len(own), np.float32) for i in range(width)}
        pq.write_table(
            pyarrow.table({"label": own, **columns}), folder / f"part-{number:05}.{suffix}"
        )


def write_sorted(folder: Path, suffix: str, files: int) -> None:
    if suffix.endswith("parquet"):
        write_sorted_parquet(folder, suffix, files)
        return
    blocks = [block_of(label, suffix, folder / ".block") for label in range(LABELS)]
    copies = TOTAL_BYTES // sum(size for _, size in blocks)
    for number, labels in enumerate(np.array_split(np.arange(LABELS).repeat(copies), files)):
        path = folder / f"part-{number:05}.{suffix}"
        content = b"".join(blocks[label][0] for label in labels)
        codec = CODECS.get(path.suffix)  # one frame, since a frame's size decides its memory
        path.write_bytes(codec.compress(content, asbytes=True) if codec else content)


def read_labels(folder: Path, tail: str) -> None:
    """Runs in each worker. It stores the labels of its batches."""
    task = treadle.task()
    features = {"label": treadle.Feature("int64", columns=0)}
    if any(folder.glob("*.tfrecord")):
        features = {"label": treadle.Feature("int64")}
    elif any(folder.glob("*.parquet")):  # a column takes memory only if it is read
        features = treadle.Feed(folder, batch_size=1).features
    feed = treadle.Feed(
        folder,
        features,
        batch_size=GLOBAL_BATCH // len(task.cluster["worker"]),
        shuffle=True,
        tail=tail,
    )
    np.save(folder / f".{task.index}", np.concatenate([b["label"].astype(np.int8) for b in feed]))


def global_batches(folder: Path, workers: int) -> NDArray[np.int8]:
    """Each row of the result has one step's labels, of all workers."""
    shares = [np.load(folder / f".{index}.npy") for index in range(workers)]
    size = GLOBAL_BATCH // workers
    steps = min(map(len, shares)) // size
    return np.hstack([share[: steps * size].reshape(steps, size) for share in shares])


def score(batches: NDArray[np.int8]) -> tuple[float, float]:
    """A batch's mean entropy over 10 labels, and its mean number of the 100."""
    counts = np.stack([np.bincount(batch, minlength=LABELS) for batch in batches])
    parts = counts.reshape(len(counts), 10, -1).sum(axis=2) / GLOBAL_BATCH
    entropy = -(parts * np.log2(np.where(parts > 0, parts, 1))).sum(axis=1)
    return float(entropy.mean()), float((counts > 0).sum(axis=1).mean())


def measure(folder: Path, workers: int, tail: str) -> str:
    """Gives the last cells of a case's row."""
    task = f"{sys.executable} {Path(__file__).resolve()} --read {folder} {tail}"
    flags = ["--local", f"--executes={task}", f"--conf=tony.worker.instances={workers}"]
    job = subprocess.run(
        [TREADLE, "submit", *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True
    )
    batches = global_batches(folder, workers)
    entropy, labels = score(batches)
    ideal = np.random.default_rng(0).integers(LABELS, size=batches.shape, dtype=np.int8)
    has_warned = b"only nearby rows are mixed" in job.stdout
    return f"{entropy / score(ideal)[0]:.1%} | {labels:.0f} | {'yes' * has_warned}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="SUFFIX:FILES:WORKERS:TAIL")
    parser.add_argument("--read", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.read:
        read_labels(Path(arguments.read[0]), arguments.read[1])
        return
    print("| Files | Workers | Entropy | Labels | Warns |\n|---|---|---|---|---|")
    cases = [case.split(":") for case in arguments.cases]
    for (suffix, files), alike in itertools.groupby(cases, lambda case: case[:2]):
        with tempfile.TemporaryDirectory() as folder:
            write_sorted(Path(folder), suffix, int(files))
            for _, _, workers, tail in alike:
                cells = measure(Path(folder), int(workers), tail)
                print(f"| {files} {suffix} | {workers}, {tail} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
