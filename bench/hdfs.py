"""Puts a workload's files into the sandbox's HDFS, and counts what reading them costs."""

import contextlib
import itertools
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import corpus
import measure
import sandbox
from allocators import GLIBC
from contenders import Contender
from corpus import Corpus
from races import Bench
from workloads import PARQUET_WORKLOADS, WORKLOADS

_REPOSITORY = Path(__file__).resolve().parents[1]
_SMALL_BLOCKS = "1m"
_MANY_FILES = 2000


@contextlib.contextmanager
def new_folder(environment: Mapping[str, str]) -> Iterator[str]:
    folder = f"hdfs:///user/{environment['HADOOP_USER_NAME']}/bench-{uuid.uuid4().hex}"
    sandbox.run(["hdfs", "dfs", "-mkdir", folder], environment)
    try:
        yield folder
    finally:
        sandbox.run(["hdfs", "dfs", "-rm", "-r", "-skipTrash", folder], environment)


@contextlib.contextmanager
def copy_of(files: Corpus) -> Iterator[tuple[tuple[str, ...], dict[str, str]]]:
    """Gives the copies' paths, and the variables that lead to them."""
    with sandbox.running() as environment, new_folder(environment) as folder:
        sandbox.run(["hdfs", "dfs", "-put", *files.paths, folder], environment)
        yield tuple(f"{folder}/{Path(path).name}" for path in files.paths), environment


@contextlib.contextmanager
def checkpoint_writers() -> Iterator[list[Contender]]:
    """Gives TensorFlow through Treadle, `hdfs dfs -put`, and the same in a warm JVM."""
    with (
        sandbox.running() as environment,
        new_folder(environment) as folder,
        tempfile.TemporaryDirectory() as scratch,
    ):
        settings = {"local": f"{scratch}/theirs", "folder": folder}
        yield [
            Contender(
                side, GLIBC, settings, f"read_hdfs.{writer}", environment=environment, decodes=False
            )
            for side, writer in (
                ("checkpoint", "CheckpointWriter"),
                ("put", "Put"),
                ("warm put", "WarmPut"),
            )
        ]


def build_bare_reader(folder: Path) -> str:
    program = str(folder.resolve() / "bareread")
    # Built as bin/treadle is, whose packages are then in the build cache.
    build = ["go", "build", "-C", str(_REPOSITORY), "-trimpath", "-tags=grpcnotrace"]
    sandbox.run([*build, "-o", program, "./bench/bareread"], {**os.environ, "CGO_ENABLED": "0"})
    return program


@dataclass(frozen=True)
class CallCount:
    """The NameNode calls of one worker's shuffled epoch, for each file."""

    shape: str
    calls: float
    allowed: float


def count_calls(bench: Bench, environment: Mapping[str, str]) -> Iterator[CallCount]:
    text = bench.files(WORKLOADS["mnist-csv"])
    records = bench.files(WORKLOADS["mnist-tfrecord"])
    tables = bench.files(PARQUET_WORKLOADS["higgs-parquet"])
    yield _count("one CSV file", text, [corpus.as_one_file(text)], environment)
    yield _count("one TFRecord file", records, [corpus.as_one_file(records)], environment)
    yield _count("higgs-parquet", tables, tables.paths, environment)
    with tempfile.TemporaryDirectory() as folder:
        parts = split_lines(text, Path(folder), max(round(_MANY_FILES * bench.scale), 1))
        yield _count(f"{len(parts):,} CSV files", text, parts, environment)


def split_lines(files: Corpus, folder: Path, count: int) -> list[str]:
    """Deals the lines out to so many files."""
    lines = [line for path in files.paths for line in Path(path).read_bytes().splitlines(True)]
    parts = [folder / f"part-{part}" for part in range(count)]
    for first, part in enumerate(parts):
        part.write_bytes(b"".join(itertools.islice(lines, first, None, count)))
    return list(map(str, parts))


def _count(
    shape: str, files: Corpus, paths: Sequence[str], environment: Mapping[str, str]
) -> CallCount:
    audit_log = Path(environment["HADOOP_CONF_DIR"]).parent / "logs" / "namenode.log"
    with new_folder(environment) as folder, contextlib.ExitStack() as cleanup:
        put = ["hdfs", "dfs", f"-Ddfs.blocksize={_SMALL_BLOCKS}", "-put", "-d", "-t", "4"]
        sandbox.run([*put, *paths, folder], environment)
        reader = Contender(
            shape, GLIBC, {}, "read_hdfs.OneEpoch", (folder,), environment=dict(environment)
        )
        before = audit_log.stat().st_size
        measure.check_values(measure.start([reader], files, cleanup), files)
        calls = audited_calls(audit_log.read_bytes()[before:].decode(), folder)
    return CallCount(shape, calls / len(paths), 4 + 2 * files.size / 1e9 / len(paths))


def audited_calls(log: str, folder: str) -> int:
    """Counts the calls about what is in a folder. Listing the folder itself takes two more."""
    path = re.escape(folder.removeprefix("hdfs://"))
    return len(re.findall(rf"\scmd=.*\ssrc={path}/", log))
