"""The strategy, and how its workers tell each other things."""

from __future__ import annotations

import functools
import json
import sys
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended

from treadle import _task
from treadle._errors import Error


def strategy() -> Any:
    """Returns a `MultiWorkerMirroredStrategy` for this job, under which Keras can train.

    Call it before any other use of TensorFlow, and make and compile the model in its `scope()`.
    Then `fit` and `evaluate` take `feed.distribute(strategy, transform)`, and leave filler out of
    all losses and metrics. Each GPU is a replica. Outside a job, this process is the only worker.
    A second call returns the same strategy.
    """
    return _make()


def spans_workers() -> bool:
    """Whether the script has asked for the strategy, and shares it with other workers."""
    return _make.cache_info().currsize > 0 and workers_of(_make()) > 1


@functools.cache
def _make() -> Any:
    try:
        made = Strategy()
    except RuntimeError as error:
        if "program startup" not in str(error):
            raise
        raise Error(
            "TensorFlow has already started, so the workers cannot be connected; "
            "call treadle.keras.strategy() before making any tensor, dataset or layer"
        ) from error
    if _task.has_peers() and workers_of(made) == 1:
        raise Error(
            "TF_CONFIG does not name this job's other workers, so each would train a model of its "
            "own; set tony.application.framework=tensorflow, and leave TF_CONFIG as it is"
        )
    return made


class _Extended(CollectiveAllReduceExtended):  # type: ignore[misc]
    def _initialize_local_devices(self, cluster_resolver: Any, worker_device: str) -> Any:
        """Makes a replica of each logical CPU. TensorFlow would use only the first."""
        devices, kind = super()._initialize_local_devices(cluster_resolver, worker_device)
        if kind == "CPU":
            cpu = tf.config.list_physical_devices("CPU")[0]
            count = len(tf.config.get_logical_device_configuration(cpu) or [cpu])
            devices = tuple(f"{worker_device}/device:CPU:{index}" for index in range(count))
        return devices, kind


class Strategy(tf.distribute.MultiWorkerMirroredStrategy):  # type: ignore[misc]
    """Accepts what Keras 3's own loop asks of `reduce`. That loop runs on data from elsewhere."""

    def __init__(self) -> None:
        options = tf.distribute.experimental.CommunicationOptions()
        tf.distribute.Strategy.__init__(self, _Extended(self, None, options))

    def reduce(self, reduce_op: Any, value: Any, axis: Any = None) -> Any:
        reduce = super().reduce

        def reduce_leaf(leaf: Any) -> Any:
            first = self.experimental_local_results(leaf)[0]
            is_scalar = tf.is_tensor(first) and first.shape.rank == 0
            return reduce(reduce_op, leaf, None if is_scalar else axis)

        if reduce_op == "MEAN" and axis is None and _is_building_a_model():
            # Keras wants only a batch's shapes and types, and strings have no mean.
            return self.experimental_local_results(value)[0]
        return tf.nest.map_structure(reduce_leaf, value)


def _is_building_a_model() -> bool:
    return sys._getframe(2).f_code.co_name == "_maybe_symbolic_build"


def workers_of(of: Any) -> int:
    """Returns how many processes take each step of a strategy together."""
    if not isinstance(of, tf.distribute.MultiWorkerMirroredStrategy):
        return 1
    return int(of.num_replicas_in_sync) // len(of.extended.worker_devices)


def index_in(of: Any) -> int:
    """Returns this process's number among those workers. The chief's is 0."""
    return 0 if workers_of(of) == 1 else int(of.extended._id_in_cluster)


def exchange(among: Any, value: Any) -> list[Any]:
    """Returns every worker's JSON value, in the same order on each. It waits for all of them."""
    workers = workers_of(among)
    if workers == 1:
        return [value]

    def add_up(size: int, start: int, own: Any) -> Any:
        # `gather` would trace a function at each call. Every device can sum float32.
        numbers = np.zeros(size, np.float32)
        numbers[start : start + len(own)] = own
        return among.reduce("SUM", tf.constant(numbers), None).numpy().astype(np.int64)

    line = np.frombuffer(json.dumps(value).encode() + b"\n", np.uint8)
    index = index_in(among)
    lengths = add_up(workers, index, [len(line)])
    lines = add_up(lengths.sum(), lengths[:index].sum(), line)
    return [json.loads(each) for each in lines.astype(np.uint8).tobytes().splitlines()]
