"""Consumers of a ring that is full, which takes decoding out of the picture."""

import contextlib
import os
import time
from typing import Any

import psutil
import tensorflow as tf

from contenders import Window
from corpus import Corpus
from read_treadle import TreadleReader

_BURST_BATCHES = 24  # fewer than the ring holds
_WARM_UP_BURSTS = 2  # they open the feed, and map its slots
_POLL_SECONDS = 0.005
_FILL_SECONDS = 0.3

_Tally = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


class BurstReader(TreadleReader):
    """Lets the ring fill, and times a burst of batches from it. A step is one burst."""

    fewest_steps = 4

    def __init__(self, corpus: Corpus, in_memory: bool, autotune: bool, **settings: Any) -> None:
        super().__init__(corpus, **settings)
        if in_memory:
            self.hold_in_memory(batches=_BURST_BATCHES)
        self._batch_size = corpus.workload.batch_size
        self._options = tf.data.Options()
        self._options.autotune.enabled = autotune
        # A prefetching thread would do the handing over while the clock is stopped.
        self._options.experimental_optimization.inject_prefetch = False
        (self._service,) = psutil.Process().children()
        # The refilling that a burst sets off must not take a core from it.
        for thread in self._service.threads():
            os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))

    def consume(self, steps: int) -> Window:
        plain = tf.autograph.experimental.do_not_convert

        def burst(number: tf.Tensor) -> tf.data.Dataset:
            length = tf.reshape(tf.numpy_function(self._await_full_ring, [], tf.int64), [])
            is_first, is_last = (tf.range(length) == place for place in (0, length - 1))
            ends_timed_burst = tf.cast(is_last & (number >= _WARM_UP_BURSTS), tf.float64)
            return tf.data.Dataset.from_tensor_slices((is_first | is_last, ends_timed_burst))

        marks = tf.data.Dataset.range(_WARM_UP_BURSTS + steps).flat_map(plain(burst))
        # The batches in between are taken and dropped, with no function of the consumer's to run.
        edges = tf.data.Dataset.zip(marks, self._endless).filter(plain(lambda mark, _: mark[0]))
        start = time.time()
        bursts, seconds, _ = _time_bursts(edges.with_options(self._options))
        rows = int(bursts) * (_BURST_BATCHES - 1) * self._batch_size
        return Window(rows, start, time.time(), float(seconds))

    def _await_full_ring(self) -> int:
        quiet_looks = 0
        while quiet_looks < 2:
            time.sleep(_POLL_SECONDS)
            quiet_looks = 0 if self._is_service_running() else quiet_looks + 1
        return _BURST_BATCHES

    def _is_service_running(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            states = [psutil.Process(thread.id).status() for thread in self._service.threads()]
            return psutil.STATUS_RUNNING in states
        return self._service.is_running()


@tf.function(autograph=False)
def _time_bursts(edges: tf.data.Dataset) -> _Tally:
    def count(tally: _Tally, marked: tuple[tuple[tf.Tensor, tf.Tensor], Any]) -> _Tally:
        bursts, seconds, last_arrival = tally
        now, is_timed = tf.timestamp(), marked[0][1]
        return bursts + is_timed, seconds + is_timed * (now - last_arrival), now

    return edges.reduce((tf.constant(0, tf.float64),) * 3, count)


class PausedReader(TreadleReader):
    """Takes one batch and then none. A step is a hundredth of a second."""

    fewest_steps = 1

    def __init__(self, corpus: Corpus, **settings: Any) -> None:
        super().__init__(corpus, **settings)
        self._batches = iter(self._endless)

    def consume(self, steps: int) -> Window:
        next(self._batches)
        time.sleep(_FILL_SECONDS)
        start = time.time()
        time.sleep(steps / 100)
        return Window(0, start, time.time())
