"""Puts a workload's files into the sandbox's HDFS."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import sandbox
from corpus import Corpus

_REPOSITORY = Path(__file__).resolve().parents[1]


@contextlib.contextmanager
def copy_of(files: Corpus) -> Iterator[tuple[tuple[str, ...], dict[str, str]]]:
    """Gives the copies' paths, and the variables that lead to them."""
    with sandbox.running() as environment:
        folder = f"hdfs:///user/{environment['HADOOP_USER_NAME']}/bench-{uuid.uuid4().hex}"
        sandbox.run(["hdfs", "dfs", "-mkdir", folder], environment)
        try:
            sandbox.run(["hdfs", "dfs", "-put", *files.paths, folder], environment)
            yield tuple(f"{folder}/{Path(path).name}" for path in files.paths), environment
        finally:
            sandbox.run(["hdfs", "dfs", "-rm", "-r", "-skipTrash", folder], environment)


def build_bare_reader(folder: Path) -> str:
    program = str(folder.resolve() / "bareread")
    # Built as bin/treadle is, whose packages are then in the build cache.
    build = ["go", "build", "-C", str(_REPOSITORY), "-trimpath", "-tags=grpcnotrace"]
    sandbox.run([*build, "-o", program, "./bench/bareread"], {**os.environ, "CGO_ENABLED": "0"})
    return program
