"""Sides that move a workload's bytes and decode nothing. Their rows are what those bytes hold."""

import json
import subprocess
import time

import numpy as np

from contenders import Window
from corpus import Corpus

_BUFFER_BYTES = 512 << 10


class _ByteMover:
    fewest_steps = 1

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def _window(self, size: int, start: float, end: float) -> Window:
        return Window(size * self._corpus.digest.rows // self._corpus.size, start, end)


class PageCacheReader(_ByteMover):
    def consume(self, steps: int) -> Window:
        buffer, size, start = bytearray(_BUFFER_BYTES), 0, time.time()
        for path in self._corpus.paths * steps:
            with open(path, "rb", buffering=0) as file:
                while count := file.readinto(buffer):
                    size += count
        return self._window(size, start, time.time())


class MemoryCopier(_ByteMover):
    """Both ends of the copy are as large as the workload, so no cache holds either."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__(corpus)
        self._source = np.concatenate([np.fromfile(path, np.uint8) for path in corpus.paths])
        self._target = self._source.copy()

    def consume(self, steps: int) -> Window:
        start = time.time()
        for _ in range(steps):
            np.copyto(self._target, self._source)
        return self._window(steps * self._source.size, start, time.time())


class StorageReader(_ByteMover):
    """Reads through Treadle's storage layer, with the program in bareread/."""

    def __init__(self, corpus: Corpus, program: str) -> None:
        super().__init__(corpus)
        self._program = program

    def consume(self, steps: int) -> Window:
        read = json.loads(subprocess.check_output([self._program, *self._corpus.paths * steps]))
        if read["bytes"] != steps * self._corpus.size:
            raise RuntimeError(f"read {read['bytes']} bytes of {steps * self._corpus.size}")
        return self._window(read["bytes"], read["start"], read["end"])
