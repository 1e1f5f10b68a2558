"""The consumer that Treadle and the baseline share."""

import math
from collections.abc import Callable, Iterator, Mapping

import tensorflow as tf

from contenders import Window
from synthetic import Batch, Column, Ragged

_Tally = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


class DatasetReader:
    fewest_steps = 64  # more than a pipeline has ready when its first batch arrives

    def __init__(self, build: Callable[[int | None], tf.data.Dataset]) -> None:
        """`build` makes a dataset of so many epochs, or an endless one for None."""
        self._build = build
        self._endless = build(None)

    def one_epoch(self) -> Iterator[Batch]:
        # as_numpy_iterator would turn a ragged tensor into an array of arrays.
        for batch in self._build(1):
            yield {name: _to_numpy(tensor) for name, tensor in batch.items()}

    def consume(self, steps: int) -> Window:
        """Times from the first batch to the last.

        Before each iteration tf.data rewrites its graph, which for 785 CSV columns takes a good
        part of a second. Training pays that once; a short run would hold it against the baseline.
        """
        rows, first_arrival, last_arrival = _drain(self._endless.take(steps + 1))
        return Window(int(rows), float(first_arrival), float(last_arrival))


def _to_numpy(tensor: tf.Tensor | tf.RaggedTensor) -> Column | Ragged:
    if isinstance(tensor, tf.RaggedTensor):
        return Ragged(tensor.values.numpy(), tensor.row_splits.numpy())
    return tensor.numpy()


@tf.function(autograph=False)
def _drain(batches: tf.data.Dataset) -> _Tally:
    # The dataset is an opaque argument, so the unread columns cannot be pruned from its parsing.
    def count(tally: _Tally, batch: Mapping[str, tf.Tensor]) -> _Tally:
        rows, first_arrival, _ = tally
        now = tf.timestamp()
        rows += _row_count(batch) * tf.cast(now > first_arrival, tf.int64)
        return rows, tf.minimum(first_arrival, now), now

    never = tf.constant(math.inf, tf.float64)
    return batches.reduce((tf.constant(0, tf.int64), never, never), count)


def _row_count(batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
    for name in "label", "column_0":
        if name in batch:
            return tf.size(batch[name], tf.int64)
    return tf.shape(batch["values"], tf.int64)[0]
