"""Makes padded, ragged and sparse tensors of the values and splits in a slot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from treadle._output import Indexed, Output, Padded, Partitioned, Sparse


def assemble(output: Output, components: Any) -> Any:
    """`components` is a dense output's tensor, or else the values and splits of each read."""
    if output.is_dense:
        return components
    tensor_kind = output.tensor_kind
    values, *others = (_nest(flat, splits) for flat, *splits in components)
    if isinstance(tensor_kind, Padded):
        return values.to_tensor(tf.constant(tensor_kind.padding, values.dtype))
    if isinstance(tensor_kind, Sparse):
        return values.to_sparse()
    if isinstance(tensor_kind, Indexed):
        return _index(output.reads[0].key, values, others, tensor_kind)
    if isinstance(tensor_kind, Partitioned):
        return _partition(output.reads[0].key, values, others, tensor_kind)
    return values


def _nest(values: Any, splits: Sequence[Any]) -> Any:
    return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)


def _checked(tensor: Any, conditions: Sequence[Any], problem: str) -> Any:
    holds = tf.reduce_all([tf.reduce_all(condition) for condition in conditions])
    with tf.control_dependencies([tf.debugging.Assert(holds, [problem])]):
        return tf.identity(tensor)


def _index(key: str, values: Any, indices: Sequence[Any], tensor_kind: Indexed) -> Any:
    rows = _checked(
        values.value_rowids(),
        [tf.equal(each.row_splits, values.row_splits) for each in indices],
        f"a record has not one index for each value of {key!r}; check index_key",
    )
    with tf.control_dependencies([rows]):
        positions = tf.stack([rows, *(each.values for each in indices)], axis=1)
    # parse_example leaves this size out of the static shape.
    records = tf.compat.v1.placeholder_with_default(values.nrows(), [])
    sparse = tf.SparseTensor(positions, values.values, tf.stack([records, *tensor_kind.size]))
    return sparse if tensor_kind.already_sorted else tf.sparse.reorder(sparse)


def _partition(key: str, values: Any, keyed: list[Any], tensor_kind: Partitioned) -> Any:
    """Applies a RaggedFeature's partitions, from the innermost to the outermost.

    Throughout, `splits` says which of the current items belong to each record or step.
    """
    *outer, splits = values.nested_row_splits
    items = values.flat_values

    def narrow(row_splits: Any) -> Any:
        return tf.cast(row_splits, tensor_kind.splits_dtype)

    for partition in reversed(tensor_kind.partitions):
        problem = f"a record's values of {key!r} do not agree with its {partition}"
        if isinstance(partition, tf.io.RaggedFeature.UniformRowLength):
            splits = _checked(splits, [tf.equal(splits % partition.length, 0)], problem)
            splits //= partition.length
            length = tf.constant(partition.length, tensor_kind.splits_dtype)
            items = tf.RaggedTensor.from_uniform_row_length(items, length, validate=False)
            continue
        given = keyed.pop()
        if outer:
            steps = _checked(
                given.values.row_splits, [tf.equal(given.row_splits, outer[0])], problem
            )
            given = _nest(given.flat_values, [steps])
        inner, splits = _row_splits_of(partition, given, splits, problem)
        items = _nest(items, [narrow(inner)])
    return _nest(items, [narrow(each) for each in (*outer, splits)])


def _row_splits_of(partition: Any, given: Any, splits: Any, problem: str) -> tuple[Any, Any]:
    """Returns the splits that group the items into rows, and those that group the rows by record.

    They are always checked, since a partition that is one short would move items between records.
    """
    kinds = tf.io.RaggedFeature
    if isinstance(partition, kinds.RowSplits):
        given = given[:, 1:]
    records = given.value_rowids()
    by_record = given.row_splits
    zero = tf.zeros([1], tf.int64)
    if isinstance(partition, kinds.RowLengths):
        inner = tf.concat([zero, tf.cumsum(given.values)], 0)
    elif isinstance(partition, kinds.ValueRowIds):
        rows = tf.maximum(tf.reduce_max(given + 1, axis=1), 0)
        by_record = tf.concat([zero, tf.cumsum(rows)], 0)
        ids = given.values + tf.gather(by_record, records)
        ids = _checked(ids, [given.values >= 0, ids[1:] >= ids[:-1]], problem)
        lengths = tf.math.unsorted_segment_sum(tf.ones_like(ids), ids, by_record[-1])
        inner = tf.concat([zero, tf.cumsum(lengths)], 0)
    else:
        bounds = given.values + tf.gather(splits, records)
        starts = isinstance(partition, kinds.RowStarts)
        inner = tf.concat([bounds, splits[-1:]] if starts else [zero, bounds], 0)
    agrees = [inner[1:] >= inner[:-1], tf.equal(tf.gather(inner, by_record), splits)]
    return _checked(inner, agrees, problem), by_record
