"""Runs one contender in a process of its own, which stays alive between timed runs."""

import functools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np
from numpy.typing import NDArray

import allocators
import prepared
from contenders import Contender
from corpus import Corpus
from digest import Digest, digest_of, row_hashes
from usage import Meter

_REPLY_TIMEOUT_SECONDS = 600
_EXIT_TIMEOUT_SECONDS = 10
_SAMPLE_SECONDS = 0.05
# Aiming past the shortest allowed run is cheaper than repeating one that fell short.
_HEADROOM = 1.12
_MAX_ATTEMPTS = 20


class BenchmarkError(Exception):
    """The benchmark cannot give figures that could be trusted."""


@dataclass(frozen=True)
class Run:
    rows: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    feed_peak_bytes: int
    start_up_seconds: float
    """What came before the timed part."""
    timed_seconds: float
    """Less than `seconds` only where the rows arrived in bursts."""

    @property
    def rate(self) -> float:
        return self.rows / self.timed_seconds


class Worker:
    """Call `await_ready` before anything else, and `close` at the end."""

    def __init__(self, contender: Contender, corpus: Corpus) -> None:
        self.contender = contender
        self.idle_bytes = 0
        self._fewest_steps = 1
        self._steps_per_second = 0.0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self._connection, far_end = Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, __file__, str(far_end.fileno())],
                pass_fds=[far_end.fileno()],
                env=allocators.environment(contender.allocator) | contender.environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
            )
        self._connection.send((contender, corpus))

    def await_ready(self) -> None:
        self._fewest_steps = self._receive()
        self.idle_bytes = Meter(self._process.pid).peak_bytes

    def begin_digest(self) -> None:
        self._connection.send(("digest",))

    def await_digest(self) -> Digest:
        return self._receive()

    def row_hashes(self) -> NDArray[np.uint64]:
        """Returns the hashes of one epoch's rows, in the order of their arrival."""
        self._connection.send(("row hashes",))
        return self._receive()

    def run(self, at_least_seconds: float) -> Run:
        """Runs that end too soon serve only to size the next."""
        for _ in range(_MAX_ATTEMPTS):
            wanted = math.ceil(self._steps_per_second * at_least_seconds * _HEADROOM)
            steps = max(self._fewest_steps, wanted)
            run = self._consume(steps)
            self._steps_per_second = steps / run.seconds
            if run.seconds >= at_least_seconds:
                return run
        raise BenchmarkError(f"{self.contender} ends early however much it is asked to read")

    def close(self) -> None:
        self._connection.close()
        self._process.kill()  # Treadle's service ends with it
        self._process.wait(_EXIT_TIMEOUT_SECONDS)
        self._log.close()

    def _consume(self, steps: int) -> Run:
        meter = Meter(self._process.pid)
        asked = time.time()
        self._connection.send(("consume", steps))
        window = self._receive(meanwhile=meter.sample)
        meter.sample()
        return Run(
            rows=window.rows,
            seconds=window.end - window.start,
            cpu_seconds=meter.cpu_seconds_between(window.start, window.end),
            peak_bytes=meter.peak_bytes,
            feed_peak_bytes=meter.descendants_peak_bytes(),
            start_up_seconds=window.start - asked,
            timed_seconds=window.timed_seconds or window.end - window.start,
        )

    def _receive(self, meanwhile: Callable[[], None] = lambda: None) -> Any:
        deadline = time.monotonic() + _REPLY_TIMEOUT_SECONDS
        while not self._connection.poll(_SAMPLE_SECONDS):
            if time.monotonic() > deadline:
                raise self._failure(f"gave no answer in {_REPLY_TIMEOUT_SECONDS} s")
            meanwhile()
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._failure("failed") from None

    def _failure(self, what: str) -> BenchmarkError:
        self._log.seek(0)
        output = self._log.read()[-4000:].decode(errors="replace")
        return BenchmarkError(f"{self.contender} {what}. Its output ends:\n{output}")


def _serve(connection: Connection) -> None:
    """Ends with an EOFError if the benchmark dies."""
    contender, corpus = connection.recv()
    allocators.require_loaded(contender.allocator)
    # Threads and processes that start from here on inherit this.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: contender.cores])
    reader = contender.open(corpus)
    connection.send(reader.fewest_steps)
    comparable = functools.partial(prepared.comparable, corpus.workload)
    while True:
        match connection.recv():
            case ("digest",):
                connection.send(digest_of(map(comparable, reader.one_epoch())))
            case ("row hashes",):
                batches = map(comparable, reader.one_epoch())
                connection.send(np.concatenate(list(map(row_hashes, batches))))
            case ("consume", steps):
                connection.send(reader.consume(steps))


if __name__ == "__main__":
    # Kept open until the process ends, so that a traceback is written before the benchmark looks.
    benchmark = Connection(int(sys.argv[1]))
    _serve(benchmark)
