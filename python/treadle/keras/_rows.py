"""Reads a feed for Keras, with the filler cut off.

Keras gives a sample weight only to losses and to weighted metrics. Rows that are not there count
nowhere, so each batch is cut down to its real rows before the script's own stages see it.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from treadle._errors import ArgumentError
from treadle._feed import _STEPS_FETCHED_BY_A_STRATEGY
from treadle._peeks import UNKNOWN_LOOK_AHEAD, Origin
from treadle.keras._strategy import workers_of

_WEIGHT = "treadle/weight"


class Rows:
    """The steps that a model takes over a feed's dataset.

    An element of `dataset` has each replica's data, and its number of real rows. A replica without
    any gets one row of filler, because many layers and losses fail on an empty batch.

    Attributes:
        data_spec: The types and shapes of one replica's data.
        parts: How many elements make up one of the feed's steps.
        is_contested: Whether independent workers share the rows, so that this one may get none.
    """

    def __init__(
        self, keras: Any, origin: Origin, strategy: Any, class_weight: Mapping[int, float] | None
    ) -> None:
        self.feed = origin.feed
        self.is_stream = is_stream(self.feed)
        self._keras, self._origin, self._class_weight = keras, origin, class_weight
        self._replicas = int(strategy.num_replicas_in_sync)
        # Keras takes a batch of `dataset()` as that of all replicas together.
        self._divides = origin.strategy is None and self._replicas > 1
        self.parts = workers_of(strategy) if self._divides else 1
        self._is_in_step = workers_of(strategy) > 1
        self.is_contested = self.feed._is_shared() and not self._is_in_step
        self.dataset = strategy.distribute_datasets_from_function(self._for_this_worker)

    def _for_this_worker(self, context: Any) -> Any:
        local = 1 if self._divides else self._replicas // context.num_input_pipelines
        look_ahead = self._origin.look_ahead
        if look_ahead != UNKNOWN_LOOK_AHEAD:
            look_ahead += _STEPS_FETCHED_BY_A_STRATEGY * local
        weight = self.feed._weight or _WEIGHT
        batches = self.feed._dataset(self._tail(local), local, look_ahead, weight)
        if self._divides:
            elements = batches.flat_map(_plain(functools.partial(self._divide, weight)))
        elif self.feed._tail == "drop":  # it has no filler, so its batches keep their static size
            elements = batches.map(_plain(lambda batch: (_without_weight(batch), True)))
        else:
            elements = batches.map(_plain(lambda batch: _part(weight, batch, 0, None)))
        for stage, arguments in self._origin.stages:
            if stage == "prefetch":
                elements = elements.prefetch(arguments["buffer_size"])
            else:
                autograph_context = tf.__internal__.autograph.control_status_ctx()
                apply = _plain(functools.partial(_apply, arguments["map_func"], autograph_context))
                calls = arguments.get("num_parallel_calls")
                elements = elements.map(apply, calls, deterministic=True if calls else None)
        elements = elements.map(_plain(self._finish))
        self.data_spec = elements.element_spec[0]
        return elements.prefetch(1)

    def _tail(self, local_replicas: int) -> str:
        """Padding, with its filler cut off, gives the rows of "keep" and equal numbers of steps."""
        if self.feed._tail in ("pad", "drop"):
            return str(self.feed._tail)
        has_replicas = self._is_in_step or local_replicas > 1
        return "pad" if has_replicas and not self.is_contested else "keep"

    def _divide(self, weight: str, batch: dict[str, Any]) -> Any:
        size = self.feed._arguments["batch_size"]

        def part(index: Any) -> Any:
            start, end = (size * edge // self._replicas for edge in (index, index + 1))
            columns, is_real = _part(weight, batch, start, end)
            if self.feed._tail == "drop" and size % self._replicas == 0:
                for column in columns.values():
                    if isinstance(column, tf.Tensor):
                        column.set_shape([size // self._replicas, *column.shape[1:]])
            return columns, is_real

        return tf.data.Dataset.range(self._replicas, output_type=tf.int32).map(_plain(part))

    def _finish(self, data: Any, is_real: Any) -> Any:
        """Counts the rows only now, since the script's stages may have taken some out."""
        if self._class_weight:
            data = _weigh_classes(self._keras, data, self._class_weight)
        first = next(leaf for leaf in tf.nest.flatten(data) if leaf is not None)
        return data, tf.where(is_real, _length(first), 0)


def is_stream(feed: Any) -> bool:
    return bool(feed._arguments["watch"] or feed._arguments["ledger"])


def unpadded(origin: Origin) -> Any:
    """Returns the same stages over the feed's rows as they are, for one process."""
    dataset = origin.feed._dataset("keep", 1, UNKNOWN_LOOK_AHEAD)
    for stage, arguments in origin.stages:
        dataset = getattr(dataset, stage)(**arguments)
    return dataset


def _plain(function: Any) -> Any:
    return tf.autograph.experimental.do_not_convert(lambda *args: function(*args))


def _apply(function: Any, autograph_context: Any, data: Any, is_real: Any) -> Any:
    """Calls the script's function as `Dataset.map` would."""
    converted = tf.__internal__.autograph.tf_convert(function, autograph_context)
    result = converted(*data) if type(data) is tuple else converted(data)
    return tuple(result) if isinstance(result, list) else result, is_real


def _part(weight: str, batch: dict[str, Any], start: Any, end: Any) -> Any:
    """Returns the real rows of a range, and whether there are any. Filler ends a batch."""
    real = tf.math.count_nonzero(batch[weight], dtype=tf.int32)
    end = real if end is None else tf.minimum(end, real)
    is_real = start < end
    start, end = tf.where(is_real, start, 0), tf.where(is_real, end, 1)
    kept = _without_weight(batch)
    return {name: _slice(column, start, end) for name, column in kept.items()}, is_real


def _without_weight(batch: dict[str, Any]) -> dict[str, Any]:
    return {name: column for name, column in batch.items() if name != _WEIGHT}


def _slice(column: Any, start: Any, end: Any) -> Any:
    if not isinstance(column, tf.SparseTensor):
        return column[start:end]
    inner = column.dense_shape[1:]
    begin = tf.concat([[tf.cast(start, tf.int64)], tf.zeros_like(inner)], 0)
    size = tf.concat([[tf.cast(end - start, tf.int64)], inner], 0)
    sliced = tf.sparse.slice(column, begin, size)
    sliced.set_shape([None, *column.shape[1:]])
    return sliced


def _length(column: Any) -> Any:
    if isinstance(column, tf.RaggedTensor):
        return column.nrows(tf.int32)
    return tf.shape(column)[0]


def _weigh_classes(keras: Any, data: Any, class_weight: Mapping[int, float]) -> Any:
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if y is None or tf.nest.is_nested(y):
        raise ArgumentError(
            "class_weight needs one tensor of labels; for several outputs, "
            "have the transform return (x, y, sample_weight)"
        )
    if y.shape.rank >= 2 and y.shape[-1] != 1:
        classes = tf.argmax(y, axis=-1)
    else:
        labels = y[..., 0] if y.shape.rank >= 2 else y
        classes = tf.cast(tf.round(labels) if labels.dtype.is_floating else labels, tf.int64)
    given = {int(label): float(weight) for label, weight in class_weight.items()}
    # The last entry is for the classes that have no weight.
    table = [given.get(label, 1.0) for label in range(max(given) + 2)]
    last = len(table) - 1
    weights = tf.gather(table, tf.where((classes >= 0) & (classes < last), classes, last))
    if sample_weight is not None:
        weights *= tf.reshape(tf.cast(sample_weight, weights.dtype), tf.shape(weights))
    return x, y, weights
