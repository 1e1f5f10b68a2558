"""Builds a tf.data.Dataset around the two ops."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from treadle import _client, _ops
from treadle._feature import Feature, is_ragged


def dataset(spec: bytes, outputs: Mapping[str, Feature], rows: int | None) -> Any:
    """Each iteration of the result is a new iteration of the feed, in the process that runs it."""
    _client.ensure_service()
    ops = _ops.load()
    tensors = [tensor for feature in outputs.values() for tensor in _tensors_of(feature, rows)]
    element = (tf.TensorSpec([], tf.bool), *tensors)

    def next_batch(token: Any) -> list[Any]:
        ready, batch = ops.treadle_next(token, [tensor.dtype for tensor in tensors])
        return [ready, *batch]

    fetch = tf.function(next_batch, autograph=False).get_concrete_function(
        tf.TensorSpec([], tf.int64)
    )

    def iteration(spec: Any) -> Any:
        tokens = tf.data.Dataset.from_tensors(ops.treadle_open(spec)).repeat()
        # Unlike Dataset.map, this lets the op's OUT_OF_RANGE end the data, and spares a thread hop.
        batches = tf.raw_ops.MapDataset(
            input_dataset=tf.data.experimental.to_variant(tokens),
            other_arguments=[],
            f=fetch,
            output_types=[tensor.dtype for tensor in element],
            output_shapes=[tf.TensorShape(None)] * len(element),
            use_inter_op_parallelism=False,
            preserve_cardinality=False,
        )
        unshaped = tuple(tf.TensorSpec(None, tensor.dtype) for tensor in element)
        return tf.data.experimental.from_variant(batches, unshaped)

    def is_ready(ready: Any, *_: Any) -> Any:
        ready.set_shape([])
        return ready

    def by_name(_: Any, *batch: Any) -> dict[str, Any]:
        for tensor, wanted in zip(batch, tensors):
            tensor.set_shape(wanted.shape)
        flat = iter(batch)
        return {
            name: tf.RaggedTensor.from_row_splits(next(flat), next(flat), validate=False)
            if is_ragged(feature)
            else next(flat)
            for name, feature in outputs.items()
        }

    plain = tf.autograph.experimental.do_not_convert
    options = tf.data.Options()
    # The feed has shared the rows already. Sharding them again would lose some.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return (
        tf.data.Dataset.from_tensors(spec)
        .flat_map(plain(iteration))
        .filter(plain(is_ready))
        .map(plain(by_name))
        .with_options(options)
    )


def _tensors_of(feature: Feature, rows: int | None) -> list[Any]:
    if is_ragged(feature):
        splits = None if rows is None else rows + 1
        return [tf.TensorSpec([None], feature.dtype), tf.TensorSpec([splits], tf.int64)]
    return [tf.TensorSpec([rows, *feature.shape], feature.dtype)]


def is_synchronous_multi_worker(strategy: Any = None) -> bool:
    """Looks at the strategy in scope if none is given."""
    kinds = (
        tf.distribute.MultiWorkerMirroredStrategy,
        tf.distribute.experimental.MultiWorkerMirroredStrategy,
    )
    return isinstance(strategy or tf.distribute.get_strategy(), kinds)
