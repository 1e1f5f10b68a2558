"""The figures beyond the main table. Those of one workload share their sides and their rounds."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import caching
import corpus
import hdfs
import object_stores
import report
import sandbox
import shared_file
from allocators import GLIBC, TCMALLOC
from contenders import BASELINE, TREADLE, Contender
from corpus import Corpus
from measure import Result, measure
from races import Bench
from report import Figures
from worker import Run
from workloads import CRITEO_LOOKED_UP, WORKLOADS


@dataclass(frozen=True)
class _Comparison:
    title: str
    ours: Contender
    theirs: Sequence[Contender]
    """The candidates for the other side."""
    aim: str = ""
    unit: str = "x"
    value: Callable[[Run], float] | None = None
    """What to report of our runs, if not their speed as a multiple of the others'."""


@dataclass(frozen=True)
class _Setting:
    bench: Bench
    files: Corpus
    cleanup: contextlib.ExitStack


def _feed(side: str, reader: str = "read_treadle.TreadleReader", **settings: Any) -> Contender:
    return Contender(side, GLIBC, {"ordered": False, **settings}, reader)


_PLAIN = _feed(TREADLE)
_ONE_CORE = replace(_PLAIN, side="one core", cores=1)


def _shuffle(_: _Setting) -> Iterator[_Comparison]:
    shuffled = _feed("shuffled", shuffle=True)
    yield _Comparison("Shuffled, against not", shuffled, [_PLAIN], "at least 0.9x")


def _options(_: _Setting) -> Iterator[_Comparison]:
    for title, side, aim in (
        ("To NumPy", _feed("NumPy", "read_feed.NumpyReader"), 0.25),
        ("With max_bad_rows", _feed("max_bad_rows", max_bad_rows=10), 0.9),
        ("With inferred features", _feed("inferred", "read_treadle.InferringReader"), 0.8),
    ):
        yield _Comparison(f"{title}, against the plain feed", side, [_PLAIN], f"at least {aim}x")


def _one_file(setting: _Setting) -> Iterator[_Comparison]:
    joined = replace(_PLAIN, side="one file", paths=(corpus.as_one_file(setting.files),))
    yield _Comparison("One file, against four", joined, [_PLAIN], "at least 0.85x")


def _shared_file(setting: _Setting) -> Iterator[_Comparison]:
    def counted(ratio: float) -> Callable[[Run], float]:
        return lambda _: ratio

    for title, aim, ratio in shared_file.figures(setting.files):
        yield _Comparison(title, _PLAIN, [], aim, value=counted(ratio))


def _cores(_: _Setting) -> Iterator[_Comparison]:
    available = len(os.sched_getaffinity(0))
    if available < 2:
        print("  two cores cannot be compared with one on a single core", file=sys.stderr)
        return
    two = _PLAIN if available == 2 else replace(_PLAIN, side="two cores", cores=2)
    yield _Comparison("Two cores, against one", two, [_ONE_CORE], "at least 1.75x")


def _limits(_: _Setting) -> Iterator[_Comparison]:
    for side, reader in ("read from the page cache", "PageCacheReader"), ("memcpy", "MemoryCopier"):
        limit = Contender(side, GLIBC, {}, f"read_bytes.{reader}", cores=1, decodes=False)
        yield _Comparison(f"One core, against {side}", _ONE_CORE, [limit])


def _training(setting: _Setting) -> Iterator[_Comparison]:
    # Under glibc, one side or the other may fault its temporaries in again at each step.
    allocator = TCMALLOC if TCMALLOC in setting.bench.allocators else GLIBC
    trainer = replace(_feed("", "read_training.Trainer"), allocator=allocator)
    for model in "convolutional", "dense":
        settings = {**trainer.settings, "model": model}
        fed, held = (
            replace(trainer, side=f"{model}, {source}", settings={**settings, "in_memory": is_held})
            for source, is_held in (("fed", False), ("in memory", True))
        )
        title = f"Training a {model} model, against tensors in memory"
        yield _Comparison(title, fed, [held], "at least 0.95x")


def _hand_over(setting: _Setting) -> Iterator[_Comparison]:
    def microseconds(run: Run) -> float:
        return 1e6 * setting.files.workload.batch_size / run.rate

    for title, aim, in_memory, autotune in (
        ("Handing over a 40-column batch, autotuner off", "at most 100 µs", False, False),
        ("The same for tensors in memory", "", True, False),
        ("Handing it over with tf.data's autotuner on", "", False, True),
    ):
        side = _feed(title, "read_ring.BurstReader", in_memory=in_memory, autotune=autotune)
        yield _Comparison(title, side, [], aim, " µs", microseconds)


def _full_ring(_: _Setting) -> Iterator[_Comparison]:
    def percent(run: Run) -> float:
        return 100 * run.cpu_seconds / run.seconds

    paused = _feed("paused", "read_ring.PausedReader")
    yield _Comparison("CPU while the ring is full", paused, [], "none", "% of a core", percent)


def _transforms(setting: _Setting) -> Iterator[_Comparison]:
    mapped = [
        replace(_feed("then a map", "read_treadle.MapReader", columns=columns), allocator=allocator)
        for columns in ("together", "apart")
        for allocator in setting.bench.allocators
    ]
    aim = "at least 2x" if setting.files.workload.name == CRITEO_LOOKED_UP.name else "at least 1.7x"
    yield _Comparison("Transforms in the feed, against a map after it", _PLAIN, mapped, aim)


def _hdfs(setting: _Setting) -> Iterator[_Comparison]:
    paths, environment = setting.cleanup.enter_context(hdfs.copy_of(setting.files))
    remote = replace(_PLAIN, side="Treadle from HDFS", paths=paths, environment=environment)
    program = {"program": hdfs.build_bare_reader(setting.bench.folder)}
    bare = replace(
        remote, side="bare read", settings=program, reader="read_bytes.StorageReader", decodes=False
    )
    baseline = setting.bench.candidates(setting.files.workload, BASELINE)
    yield _Comparison(
        "From HDFS, against tf.data from local files", remote, baseline, "at least 5x"
    )
    yield _Comparison("From HDFS, against a bare read of it", remote, [bare], "at least 0.75x")
    shuffled = replace(remote, side="shuffled from HDFS", settings={"shuffle": True})
    yield _Comparison("Shuffled from HDFS, against not", shuffled, [remote])


def _hdfs_calls(setting: _Setting) -> Iterator[_Comparison]:
    def constant(calls: float) -> Callable[[Run], float]:
        return lambda _: calls

    with sandbox.running() as environment:
        counts = list(hdfs.count_calls(setting.bench, environment))
    for count in counts:
        title = f"NameNode calls in a shuffled epoch, {count.shape}"
        aim = f"at most {count.allowed:.3g}"
        yield _Comparison(title, _PLAIN, [], aim, " for each file", constant(count.calls))


def _hdfs_checkpoint(setting: _Setting) -> Iterator[_Comparison]:
    ours, put, warm_put = setting.cleanup.enter_context(hdfs.checkpoint_writers())
    title = "A checkpoint to HDFS, against hdfs dfs -put"
    yield _Comparison(title, ours, [put], "at least 1x")
    yield _Comparison(f"{title} in a warm JVM", ours, [warm_put], "at least 1x")


def _cache_of_hdfs(setting: _Setting) -> Iterator[_Comparison]:
    copy = setting.cleanup.enter_context(hdfs.copy_of(setting.files))
    for title, cached, plain in caching.pairs("HDFS", *copy):
        yield _Comparison(title, cached, [plain])


def _cache_of_bucket(setting: _Setting) -> Iterator[_Comparison]:
    copy = setting.cleanup.enter_context(caching.in_bucket(setting.files, setting.bench.folder))
    for title, cached, plain in caching.pairs("S3", *copy):
        yield _Comparison(title, cached, [plain])


_TEXT_AND_RECORDS = ("mnist-csv", "criteo-tsv", "criteo-tfrecord")

FIGURES: dict[str, Any] = {
    "shuffle": (_shuffle, _TEXT_AND_RECORDS),
    "options": (_options, ("criteo-tsv",)),
    "one-file": (_one_file, _TEXT_AND_RECORDS),
    "shared-file": (_shared_file, ("mnist-csv", "quoted-text", "mnist-tfrecord", "blobs")),
    "cores": (_cores, _TEXT_AND_RECORDS),
    "transforms": (_transforms, ("criteo-hashed", CRITEO_LOOKED_UP.name)),
    "limits": (_limits, ("mnist-csv",)),
    "training": (_training, ("mnist-csv",)),
    "hand-over": (_hand_over, ("criteo-tsv",)),
    "full-ring": (_full_ring, ("criteo-tsv",)),
    "hdfs": (_hdfs, ("mnist-csv",)),
    "hdfs-calls": (_hdfs_calls, ("mnist-csv",)),
    "hdfs-checkpoint": (_hdfs_checkpoint, ("mnist-csv",)),
    "cache-hdfs": (_cache_of_hdfs, ("mnist-csv",)),
    "cache-bucket": (_cache_of_bucket, ("mnist-csv",)),
    **object_stores.FIGURES,
}

# Sides that are compared should run close together in time. Daemons get a turn of their own, last.
_TURNS = (
    ("shuffle", "options", "one-file", "cores", "transforms", "limits", "hand-over", "full-ring"),
    ("shared-file",),
    ("training",),
    ("cache-bucket",),
    ("hdfs",),
    ("hdfs-calls",),
    ("hdfs-checkpoint",),
    ("cache-hdfs",),
)


def measure_all(names: Sequence[str], bench: Bench) -> Iterator[Figures]:
    for turn in _TURNS:
        for workload in (*WORKLOADS.values(), CRITEO_LOOKED_UP):
            wanted = [name for name in turn if name in names and workload.name in FIGURES[name][1]]
            if wanted:
                print(f"{workload.name}: {', '.join(wanted)}", file=sys.stderr)
                yield from _measure_together(wanted, bench, bench.files(workload))
    yield from object_stores.measure_all(names, bench)


def _measure_together(names: Sequence[str], bench: Bench, files: Corpus) -> list[Figures]:
    with contextlib.ExitStack() as cleanup:
        setting = _Setting(bench, files, cleanup)
        planned = [(name, each) for name in names for each in FIGURES[name][0](setting)]
        entrants = {str(one): one for _, each in planned for one in (each.ours, *each.theirs)}
        result = measure(files, list(entrants.values()), bench.pairs, bench.seconds)
    return [{"name": name, **_figure(each, result)} for name, each in planned]


def _figure(comparison: _Comparison, result: Result) -> Figures:
    names = [one.side for one in (comparison.ours, *comparison.theirs[:1])]
    sides = [result.sides[name] for name in names]
    if comparison.value is None:
        values = report.ratio(*sides)
    else:
        values = report.spread([comparison.value(run) for run in sides[0].runs])
    details = report.sides_of(result)
    return {
        "title": comparison.title,
        "workload": result.corpus.workload.name,
        **values,
        "unit": comparison.unit,
        "aim": comparison.aim,
        "sides": {name: details[name] for name in names},
    }
