"""Counts the bytes that the workers of a local job read of one file, in each epoch.

As a script, this is that job's worker.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

import corpus
import digest
import treadle
from corpus import Corpus
from digest import Digest
from read_feed import feed_of
from worker import BenchmarkError

WORKERS, EPOCHS = 8, 2
SHAPES: Mapping[str, Mapping[str, Any]] = {
    "in order": {},
    "shuffled": {"shuffle": True},
    "in lock-step": {"tail": "pad", "weight": "weight"},
    "shuffled in lock-step": {"shuffle": True, "tail": "pad", "weight": "weight"},
    "shuffled with max_bad_rows": {"shuffle": True, "max_bad_rows": 10},
}
_COMMAND = Path(__file__).resolve().parents[1] / "bin" / "treadle"
_TIMEOUT_SECONDS = 1800


def figures(files: Corpus) -> Iterator[tuple[str, str, float]]:
    """Gives a title, an aim and the worst shape's ratio, for the first epoch and a later one."""
    first, later = zip(*measure(files, SHAPES).values(), strict=True)
    for epoch, ratios, most in ("the first epoch", first, 2.2), ("a later epoch", later, 1.2):
        title = f"Bytes that {WORKERS} workers read of one file in {epoch}, over its size"
        yield title, f"at most {most}x", max(ratios)


def measure(files: Corpus, shapes: Mapping[str, Mapping[str, Any]]) -> dict[str, list[float]]:
    """Gives each shape's bytes in each epoch, over the file's size."""
    joined = Path(corpus.as_one_file(files)).resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for shape in shapes:  # under one name, later shapes would find the first one's boundaries
            (folder / shape).symlink_to(joined)
        (folder / "request").write_bytes(pickle.dumps((files, shapes)))
        _run_job(folder)
        workers = [json.loads((folder / f"{index}.json").read_text()) for index in range(WORKERS)]
    ratios: dict[str, list[float]] = {shape: [] for shape in shapes}
    for shape in shapes:
        for epoch in zip(*(worker[shape] for worker in workers), strict=True):
            delivered = digest.combine(Digest(*each["digest"]) for each in epoch)
            if delivered != files.digest:
                raise BenchmarkError(f"{shape}, the workers got {delivered}, not {files.digest}")
            ratios[shape].append(sum(each["bytes"] for each in epoch) / files.size)
    return ratios


def _run_job(folder: Path) -> None:
    command: Sequence[Any] = (
        *(_COMMAND, "submit", "--local", "--python_binary_path", sys.executable),
        *("--executes", f"{Path(__file__).resolve()} {folder}"),
        *("--conf", f"tony.worker.instances={WORKERS}"),
        *("--conf", f"treadle.history.dir={folder / 'history'}"),
    )
    ended = subprocess.run(
        command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, check=False
    )
    if ended.returncode != 0:
        raise BenchmarkError(f"the job has failed:\n{ended.stdout}{ended.stderr}")


def _work(folder: Path) -> None:
    files, shapes = pickle.loads((folder / "request").read_bytes())
    # The kernel's count owes nothing to the feed's own. It includes the runner's few messages.
    runner = next(each for each in psutil.Process().parents() if each.name() == "treadle")
    counts: dict[str, list[dict[str, Any]]] = {shape: [] for shape in shapes}
    for shape, settings in shapes.items():
        feed = feed_of(replace(files, paths=(str(folder / shape),)), 1, **settings)
        for _ in range(EPOCHS):
            before = runner.io_counters().read_chars
            delivered = digest.digest_of(_without_filler(feed))
            read = runner.io_counters().read_chars - before
            counts[shape].append({"bytes": read, "digest": delivered})
    (folder / f"{treadle.task().index}.json").write_text(json.dumps(counts))


def _without_filler(feed: treadle.Feed) -> Iterator[dict[str, Any]]:
    for batch in feed:
        weight = batch.pop("weight", None)
        if weight is None:
            yield batch
        elif weight.any():
            yield {name: column[weight > 0] for name, column in batch.items()}


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
