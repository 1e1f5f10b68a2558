"""Puts a workload's files into the sandbox's HDFS."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from corpus import Corpus
from worker import BenchmarkError

_REPOSITORY = Path(__file__).resolve().parents[1]
_SANDBOX = [sys.executable, str(_REPOSITORY / "scripts" / "sandbox")]
_TIMEOUT_SECONDS = 1500  # the first start also fetches Hadoop


@contextlib.contextmanager
def copy_of(files: Corpus) -> Iterator[tuple[tuple[str, ...], dict[str, str]]]:
    """Gives the copies' paths, and the variables that lead to them."""
    with _sandbox() as environment:
        folder = f"hdfs:///user/{environment['HADOOP_USER_NAME']}/bench-{uuid.uuid4().hex}"
        _run(["hdfs", "dfs", "-mkdir", folder], environment)
        try:
            _run(["hdfs", "dfs", "-put", *files.paths, folder], environment)
            yield tuple(f"{folder}/{Path(path).name}" for path in files.paths), environment
        finally:
            _run(["hdfs", "dfs", "-rm", "-r", "-skipTrash", folder], environment)


def build_bare_reader(folder: Path) -> str:
    program = str(folder.resolve() / "bareread")
    # Built as bin/treadle is, whose packages are then in the build cache.
    build = ["go", "build", "-C", str(_REPOSITORY), "-trimpath", "-tags=grpcnotrace"]
    _run([*build, "-o", program, "./bench/bareread"], {**os.environ, "CGO_ENABLED": "0"})
    return program


@contextlib.contextmanager
def _sandbox() -> Iterator[dict[str, str]]:
    """The sandbox in TREADLE_SANDBOX_DIR if that is up, and otherwise one for the while."""
    # The caller's Hadoop variables may belong to a real cluster.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("HADOOP_", "YARN_"))}
    with contextlib.ExitStack() as cleanup:
        if not _is_up(environment):
            environment["TREADLE_SANDBOX_DIR"] = cleanup.enter_context(
                tempfile.TemporaryDirectory()
            )
            cleanup.callback(_run, [*_SANDBOX, "down"], environment)
            _run([*_SANDBOX, "up"], environment)
        exports = _run([*_SANDBOX, "env"], environment).splitlines()
        exported = dict(shlex.split(line)[1].split("=", 1) for line in exports)
        yield environment | exported


def _is_up(environment: Mapping[str, str]) -> bool:
    if not environment.get("TREADLE_SANDBOX_DIR"):
        return False
    try:
        _run([*_SANDBOX, "status"], environment)
    except BenchmarkError:
        return False
    return True


def _run(command: list[str], environment: Mapping[str, str]) -> str:
    done = subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_TIMEOUT_SECONDS,
    )
    if done.returncode != 0:
        raise BenchmarkError(f"{shlex.join(command)} failed:\n{done.stderr[-4000:]}")
    return done.stdout
