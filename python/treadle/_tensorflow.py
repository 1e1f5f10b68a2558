"""Builds a tf.data.Dataset around the ops."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from treadle import _client, _composite, _ops
from treadle._feature import Feature, delivered_dtype, item_shape, ragged_rank
from treadle._output import Output


def dataset(
    spec: bytes, outputs: Mapping[str, Output], rows: int | None, check: Callable[[], None] | None
) -> Any:
    """Each iteration of the result is a new iteration of the feed, in the process that runs it.

    `check` is called before each iteration, and may raise. A dataset that has one can run only in
    this process.
    """
    _client.ensure_service()
    ops = _ops.load()
    plain = tf.autograph.experimental.do_not_convert
    structure = {name: _structure_of(output, rows) for name, output in outputs.items()}

    def keep_waiting(spec: Any) -> Any:
        checked = [] if check is None else [tf.numpy_function(check, [], [])]
        with tf.control_dependencies(checked):
            token = ops.treadle_open(spec)
        # Dataset.repeat would make a new iterator for each element.
        polls = tf.data.Dataset.range(tf.int64.max)
        structure = tf.TensorSpec([], tf.bool), tf.TensorSpec([], tf.int64)
        return _map_inline(polls, lambda poll: (ops.treadle_wait(token), token), structure)

    def next_batch(ready: Any, token: Any) -> Any:
        in_slot_order = list(structure.values())
        dtypes = [each.dtype for each in tf.nest.flatten(in_slot_order)]
        tensors = ops.treadle_next(token, dtypes)
        return dict(zip(structure, tf.nest.pack_sequence_as(in_slot_order, tensors)))

    def assemble(batch: dict[str, Any]) -> dict[str, Any]:
        return {name: _composite.assemble(outputs[name], entry) for name, entry in batch.items()}

    waits = tf.data.Dataset.from_tensors(spec).flat_map(plain(keep_waiting))
    batches = _map_inline(waits.filter(plain(lambda ready, token: ready)), next_batch, structure)
    if not all(output.is_dense for output in outputs.values()):
        batches = batches.map(plain(assemble))
    options = tf.data.Options()
    # The feed has shared the rows already. Sharding them again would lose some.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    # Nothing here needs tuning, and the tuner measures every string of a batch after each stage.
    options.autotune.enabled = False
    return batches.with_options(options)


class _FeedDataset(tf.data.Dataset):  # type: ignore[misc]
    """A dataset that a loop in Python reads from a twin.

    Stages that are added to a dataset never call its `__iter__`. So the twin's batches are known to
    go straight to the script, which is done with each when it asks for the next.
    """

    def __init__(self, staged: Any, make_twin: Callable[[], Any]) -> None:
        self._staged, self._make_twin = staged, functools.cache(make_twin)
        super().__init__(tf.data.experimental.to_variant(staged))

    def _inputs(self) -> list[Any]:
        return [self._staged]

    @property
    def element_spec(self) -> Any:
        return self._staged.element_spec

    def __iter__(self) -> Any:
        return iter(self._make_twin()) if tf.executing_eagerly() else super().__iter__()


def with_direct_loop(staged: Any, make_twin: Callable[[], Any]) -> Any:
    return _FeedDataset(staged, make_twin)


class Position(tf.train.experimental.PythonState):  # type: ignore[misc]
    """A feed's position, as part of a checkpoint."""

    def __init__(
        self,
        save: Callable[[int | None], Mapping[str, Any]],
        load: Callable[[Mapping[str, Any]], None],
    ) -> None:
        self._save, self._load = save, load
        self.steps: Any = None

    def serialize(self) -> str:
        steps, self.steps = self.steps, None  # a count must not outlast its loop
        return json.dumps(self._save(None if steps is None else int(steps)))

    def deserialize(self, string_value: str | bytes) -> None:
        self._load(json.loads(string_value))


def _map_inline(source: Any, function: Callable[..., Any], structure: Any) -> Any:
    """Like Dataset.map, but stays on one thread, and lets an op's OUT_OF_RANGE end the data."""
    arguments = tf.nest.flatten(source.element_spec)
    traced = tf.function(function, autograph=False).get_concrete_function(*arguments)
    mapped = tf.raw_ops.MapDataset(
        input_dataset=tf.data.experimental.to_variant(source),
        other_arguments=traced.captured_inputs,
        f=traced,
        output_types=[tensor.dtype for tensor in tf.nest.flatten(structure)],
        output_shapes=[tensor.shape for tensor in tf.nest.flatten(structure)],
        use_inter_op_parallelism=False,
        preserve_cardinality=False,
    )
    return tf.data.experimental.from_variant(mapped, structure)


def _structure_of(output: Output, rows: int | None) -> Any:
    if output.is_dense:
        feature = output.reads[0].feature
        return tf.TensorSpec([rows, *feature.shape], delivered_dtype(feature))
    return tuple(_ragged_structure(read.feature, rows) for read in output.reads)


def _ragged_structure(feature: Feature, rows: int | None) -> tuple[Any, ...]:
    values = tf.TensorSpec([None, *item_shape(feature)], delivered_dtype(feature))
    row_splits = tf.TensorSpec([None if rows is None else rows + 1], tf.int64)
    step_splits = [tf.TensorSpec([None], tf.int64)] * (ragged_rank(feature) - 1)
    return values, row_splits, *step_splits


def is_synchronous_multi_worker(strategy: Any = None) -> bool:
    """Tests the given strategy, or else the one in scope."""
    kinds = (
        tf.distribute.MultiWorkerMirroredStrategy,
        tf.distribute.experimental.MultiWorkerMirroredStrategy,
    )
    return isinstance(strategy or tf.distribute.get_strategy(), kinds)
