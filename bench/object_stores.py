"""Figures for S3 and GCS, against a loopback server that is as slow to answer as they are."""

import contextlib
import gzip
import http.client
import itertools
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import measure
import report
import sandbox
from allocators import GLIBC
from contenders import Contender
from corpus import Corpus
from measure import Result, Side
from races import Bench
from report import Figures
from workloads import PARQUET_WORKLOADS, WORKLOADS

LATENCY_MS = 30
# S3 gives a connection up to about 90 MB/s, but two cores that also run the server could not
# decode six times that. One gzip stream is inflated on a single core, so it gets still less.
CONNECTION_RATE, GZIP_CONNECTION_RATE = 20e6, 5e6
SMALL_OBJECTS = 5000

_REPOSITORY = Path(__file__).resolve().parents[1]
_PREFIX = "rows"
_ORDERS = {"in order": {}, "unordered": {"ordered": False}, "shuffled": {"shuffle": True}}


@dataclass(frozen=True)
class _Shape:
    title: str
    objects: int
    orders: Sequence[str]
    baseline: str
    aim: str


FIGURES = {
    "large-object": _Shape(
        "One large object", 1, ("in order", "shuffled"), "one connection", "at least 6x"
    ),
    "small-objects": _Shape(
        "Small objects", SMALL_OBJECTS, tuple(_ORDERS), "one by one", "at least 16x"
    ),
}

SCHEMES = {
    "higgs-csv": ("s3", "gs"),
    "criteo-tfrecord": ("s3",),
    "criteo-tfrecord-gzip": ("s3",),
    "higgs-parquet": ("s3",),
}


def measure_all(names: Sequence[str], bench: Bench) -> Iterator[Figures]:
    for name, workload in itertools.product(FIGURES, SCHEMES):
        if name in names:
            print(f"{workload}: {name}", file=sys.stderr)
            files = bench.files((WORKLOADS | PARQUET_WORKLOADS)[workload])
            for figure in _measure(FIGURES[name], bench, files):
                yield {"name": name, **figure}


def _measure(shape: _Shape, bench: Bench, files: Corpus) -> Iterator[Figures]:
    objects = max(round(shape.objects * min(bench.scale, 1)), 1)
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        stored = replace(files, size=write_objects(files, objects, Path(folder, _PREFIX)))
        is_one_stream = files.workload.gzip and objects == 1
        rate = GZIP_CONNECTION_RATE if is_one_stream else CONNECTION_RATE
        with serving(bench.folder, folder, rate) as url:
            for scheme in SCHEMES[files.workload.name]:
                remote = replace(stored, paths=(f"{scheme}://bench/{_PREFIX}",))
                yield from _compare(shape, bench, remote, folder, url)


def _compare(
    shape: _Shape, bench: Bench, files: Corpus, folder: str, url: str
) -> Iterator[Figures]:
    def side(name: str, reader: str, **settings: Any) -> Contender:
        return Contender(name, GLIBC, settings, reader, environment=environment(url))

    # Only in these files do inferred features have the names that the values are checked by.
    inferred = shape.objects > 1 and "tfrecord" in files.workload.name
    feeds = [
        side(order, "read_bucket.EpochReader", inferred=inferred, **_ORDERS[order])
        for order in shape.orders
    ]
    baseline = side(shape.baseline, "read_bucket.OneConnection", folder=folder)
    fetched: dict[str, list[float]] = {order: [] for order in shape.orders}
    with contextlib.ExitStack() as cleanup:
        workers = measure.start([*feeds, replace(baseline, decodes=False)], files, cleanup)
        measure.check_values(workers[:-1], files)
        sides = {w.contender.side: Side(w.contender, w.idle_bytes, []) for w in workers}
        for _ in range(bench.pairs):
            for worker in workers:
                name = worker.contender.side
                if name in fetched:  # one epoch, however short, so that its bytes can be counted
                    _rewrite(url)  # or else the service would remember an earlier run's prescan
                    take_traffic(url)
                    sides[name].runs.append(worker.run(0))
                    fetched[name].append(take_traffic(url)["bytes"] / files.size)
                else:
                    sides[name].runs.append(worker.run(bench.seconds))
            workers.reverse()  # so that a drifting machine favours nobody
    details = report.sides_of(Result(files, {}, sides))
    for order in shape.orders:
        peak = details[order]["feed_peak_bytes"] / 2**20
        where = f"{urlsplit(files.paths[0]).scheme}://, {order}"
        yield {
            "title": f"{shape.title} in {where}, against {shape.baseline}",
            "workload": files.workload.name,
            **report.ratio(sides[order], sides[shape.baseline]),
            "unit": "x",
            "aim": shape.aim,
            "sides": {name: details[name] for name in (order, shape.baseline)},
            "fetched": max(fetched[order]),
            "remark": f"; fetched {max(fetched[order]):.2f} of the bytes, in {peak:.0f} MiB",
        }


def environment(url: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": url,
        "NO_GCE_CHECK": "true",
    }


@contextlib.contextmanager
def serving(programs: Path, folder: str, rate: float) -> Iterator[str]:
    """Serves a folder's files in every bucket, and gives the server's URL."""
    program = str(programs.resolve() / "farserver")
    build = ["go", "build", "-C", str(_REPOSITORY), "-trimpath", "-o", program, "./bench/farserver"]
    sandbox.run(build, {**os.environ, "CGO_ENABLED": "0"})
    command = [program, f"-latency={LATENCY_MS}ms", f"-rate={rate}", folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        yield server.stdout.readline().decode().strip()


def take_traffic(url: str) -> dict[str, int]:
    return json.loads(_ask(url, "GET", "/traffic"))


def _rewrite(url: str) -> None:
    _ask(url, "POST", "/rewrite")


def _ask(url: str, method: str, path: str) -> bytes:
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as server:
        server.request(method, path)
        return server.getresponse().read()


def write_objects(files: Corpus, count: int, folder: Path) -> int:
    """Divides the rows among so many files, and returns their size."""
    folder.mkdir()
    if files.workload.is_parquet:
        _write_tables(files, count, folder)
    elif count == 1:
        with (folder / "part-0").open("wb") as whole:
            for path in files.paths:
                with open(path, "rb") as part:
                    shutil.copyfileobj(part, whole)
    else:
        records = _records(files)
        for number, (first, end) in enumerate(_cuts(files.digest.rows, count)):
            content = b"".join(itertools.islice(records, end - first))
            if files.workload.gzip:
                (folder / f"part-{number:05}.gz").write_bytes(gzip.compress(content, 1))
            else:
                (folder / f"part-{number:05}").write_bytes(content)
    return sum(file.stat().st_size for file in folder.iterdir())


def _cuts(rows: int, count: int) -> Iterator[tuple[int, int]]:
    return itertools.pairwise(rows * number // count for number in range(count + 1))


def _records(files: Corpus) -> Iterator[bytes]:
    header_bytes, checksum_bytes = 12, 4
    for path in files.paths:
        with gzip.open(path) if files.workload.gzip else open(path, "rb") as file:
            if files.workload.is_csv:
                yield from file
            while header := file.read(header_bytes):
                yield header + file.read(struct.unpack_from("<Q", header)[0] + checksum_bytes)


def _write_tables(files: Corpus, count: int, folder: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    table = pa.concat_tables(map(parquet.read_table, files.paths)).combine_chunks()
    for number, (first, end) in enumerate(_cuts(len(table), count)):
        parquet.write_table(table[first:end], folder / f"part-{number:05}.parquet")
