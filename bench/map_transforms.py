"""Applies a workload's transforms with TensorFlow's own ops, in a `map`."""

from collections.abc import Callable

import tensorflow as tf

import synthetic
from workloads import BINS, HASH, LOG1P, LOOKUP, Workload

Batch = dict[str, tf.Tensor]


def transformer(workload: Workload) -> Callable[[Batch], Batch]:
    """Each op takes all of a field's columns at once."""
    ops = {
        None: lambda values: values,
        LOG1P: lambda counts: tf.math.log1p(tf.cast(counts, tf.float32)),
        HASH: lambda strings: tf.strings.to_hash_bucket_fast(strings, BINS),
    }
    if any(field.transform == LOOKUP for field in workload.fields):
        tokens = tf.constant(synthetic.criteo_vocabulary().astype(object))
        indices = tf.range(1, len(tokens) + 1, dtype=tf.int64)
        initializer = tf.lookup.KeyValueTensorInitializer(tokens, indices)
        ops[LOOKUP] = tf.lookup.StaticHashTable(initializer, 0).lookup
    return lambda batch: {
        field.name: ops[field.transform](batch[field.name]) for field in workload.fields
    }
