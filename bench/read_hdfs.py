"""Sides that need the sandbox's HDFS. A writer's rows are those that its bytes hold."""

import filecmp
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import sandbox
import treadle
from contenders import Window
from corpus import Corpus
from read_feed import feed_of
from synthetic import Batch

_VARIABLES = 10
_SHARD = ".data-00000-of-00001"
# A JVM has compiled its hot code by then.
_WARM_UP_STEPS = 3


class OneEpoch:
    """Reads nothing but the epoch whose values are checked."""

    fewest_steps = 1

    def __init__(self, corpus: Corpus) -> None:
        self._feed = feed_of(corpus, 1, shuffle=True)

    def one_epoch(self) -> Iterator[Batch]:
        return iter(self._feed)


class _Writer:
    """Each step replaces the files of the step before."""

    fewest_steps = 1

    def __init__(self, corpus: Corpus, write: Callable[[], object]) -> None:
        self._rows, self._write = corpus.digest.rows, write

    def consume(self, steps: int) -> Window:
        start = time.time()
        for _ in range(steps):
            self._write()
        return Window(steps * self._rows, start, time.time())


class CheckpointWriter(_Writer):
    """Saves variables that hold a workload's bytes. It leaves a local checkpoint for the others."""

    def __init__(self, corpus: Corpus, local: str, folder: str) -> None:
        import tensorflow as tf

        treadle.enable_remote_files()
        content = np.concatenate([np.fromfile(path, np.uint8) for path in corpus.paths])
        parts = np.array_split(content, _VARIABLES)
        checkpoint = tf.train.Checkpoint(variables=[tf.Variable(part) for part in parts])
        super().__init__(corpus, lambda: checkpoint.write(f"{folder}/ours"))
        checkpoint.write(local)
        self.consume(1)
        with tempfile.TemporaryDirectory() as fetched:
            sandbox.run(["hdfs", "dfs", "-get", f"{folder}/ours.*", fetched], os.environ)
            for suffix in _SHARD, ".index":
                if not filecmp.cmp(local + suffix, f"{fetched}/ours{suffix}", shallow=False):
                    raise RuntimeError(f"Hadoop reads another {suffix} file than was written")


class Put(_Writer):
    """Runs `hdfs dfs -put` on a local checkpoint's files, with a new JVM each time."""

    def __init__(self, corpus: Corpus, local: str, folder: str) -> None:
        command = ["hdfs", "dfs", *_put(local, folder)]
        super().__init__(corpus, lambda: sandbox.run(command, os.environ))


class WarmPut(_Writer):
    """Runs the same in a JVM that stays up, with its optimising compiler on."""

    def __init__(self, corpus: Corpus, local: str, folder: str) -> None:
        super().__init__(corpus, self._ask)
        self._arguments, self._is_warm = _put(local, folder), False
        classes = sandbox.run(["hdfs", "classpath"], os.environ).strip()
        java = Path(os.environ.get("JAVA_HOME", ""), "bin/java")
        source = Path(__file__).with_name("Shell.java")
        self._shell = subprocess.Popen(  # it ends with its input
            [java if java.is_absolute() else "java", "-cp", classes, source],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def consume(self, steps: int) -> Window:
        if not self._is_warm:
            super().consume(_WARM_UP_STEPS)
            self._is_warm = True
        return super().consume(steps)

    def _ask(self) -> None:
        assert self._shell.stdin
        assert self._shell.stdout
        print(*self._arguments, sep="\t", file=self._shell.stdin, flush=True)
        if self._shell.stdout.readline() != "0\n":
            raise RuntimeError("hdfs dfs -put has failed")


def _put(local: str, folder: str) -> list[str]:
    return ["-put", "-f", local + _SHARD, local + ".index", folder]
