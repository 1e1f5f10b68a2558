"""Makes a step of several replicas equal to one process's step on all their real rows.

Keras counts every replica alike. Here each counts by its *share*: its real rows over those of the
average replica. A share is 1 in a full step, and 0 for a replica that has only filler.

A loss on a replica is its estimate of the whole step's loss, so it may be nested in another or be
reported. The gradients that a step takes are those of all replicas together.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from treadle.keras._models import layers_of, metric_variables

SUM = tf.distribute.ReduceOp.SUM


class Replica:
    """One replica's part in a step. It is kept on the replica's context, which lasts one step.

    Attributes:
        has_own_step: Whether the model has its own steps or `compute_loss`.
        checks_losses: Whether to find out now if those reduce a loss themselves.
        is_probing: Whether gradients stop at the losses that are known to be estimates.
        unreduced: The values and the mask that a Loss has last been about to reduce.
    """

    def __init__(self, rows: Any, all_rows: Any, has_own_step: bool, is_first: bool) -> None:
        context = tf.distribute.get_replica_context()
        self.count = int(context.num_replicas_in_sync)
        self.rows = tf.cast(rows, tf.float32)
        self.share = self.rows * self.count / tf.cast(all_rows, tf.float32)
        self.graph = tf.compat.v1.get_default_graph()
        self.has_own_step, self.checks_losses = has_own_step, has_own_step and is_first
        self.is_probing = self.is_in_gradient = False
        self.has_gradients = self.has_applied = self.is_applying = False
        self.has_tracked_loss = self.is_in_compiled_loss = False
        self.reduced_losses = 0
        self.unreduced: tuple[Any, Any] = None, None
        self.all_reduce = context.all_reduce
        context.all_reduce, context.treadle_replica = self._all_reduce_for_model, self

    def _all_reduce_for_model(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        """Keeps filler out of sums, such as those of a synchronized BatchNormalization."""
        if self.is_applying:
            return value  # the optimizer has been given the sum
        if reduce_op not in (SUM, "sum", "SUM"):
            return self.all_reduce(reduce_op, value, options)
        return self._weighted_sum(value, tf.sign(self.rows), options)

    def sum_gradients(self, gradients: list[Any], weight: Any) -> list[Any]:
        self.has_gradients = True
        present = [each for each in gradients if each is not None]
        sums = iter(self._weighted_sum(present, weight) if present else [])
        return [None if each is None else next(sums) for each in gradients]

    def _weighted_sum(self, value: Any, weight: Any, options: Any = None) -> Any:
        # Gradients get their share at the end. Those that pass between replicas need it before.
        inverse = tf.math.reciprocal_no_nan(self.share)
        own = tf.nest.map_structure(lambda x: _scale_gradient(scale(x, weight), inverse), value)
        sums = self.all_reduce(SUM, own, options)
        return tf.nest.map_structure(lambda total: _scale_gradient(total, self.share), sums)

    def part_of_mean(self, value: Any) -> Any:
        """Returns what this replica adds to the mean over all rows, given its own mean."""
        is_float = value.dtype.is_floating
        return scale(value if is_float else tf.cast(value, tf.float32), self.share / self.count)

    @contextlib.contextmanager
    def without_filler(self, model: Any) -> Iterator[None]:
        """Takes back what the step adds to the metrics, if this replica has only filler."""
        before = {id(each): tf.identity(each) for each in metric_variables(model)}
        yield
        for variable in metric_variables(model):
            earlier = before.get(id(variable), tf.zeros_like(variable))
            variable.assign(tf.where(self.rows > 0, variable, earlier))

    def average_moving_statistics(self, keras: Any, model: Any) -> None:
        """Keras leaves each replica its own. The workers would then validate different models."""
        statistics = [
            variable
            for layer in layers_of(model)
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
            for variable in layer.non_trainable_weights
        ]
        parts = [self.part_of_mean(tf.convert_to_tensor(each)) for each in statistics]
        for variable, mean in zip(statistics, _sum_together(self.all_reduce, parts)):
            variable.assign(mean)


def current() -> Replica | None:
    return getattr(tf.distribute.get_replica_context(), "treadle_replica", None)


def keep_added_losses_apart(model: Any) -> None:
    """The replicas take turns at each sum, and Keras 3 has one list of `add_loss` for them all."""
    context = tf.distribute.get_replica_context()
    merge_call = context.merge_call

    def merge_and_restore(*args: Any, **kwargs: Any) -> Any:
        own = [(layer, list(layer._losses)) for layer in layers_of(model)]
        for layer, _ in own:
            layer._losses.clear()
        result = merge_call(*args, **kwargs)
        for layer, losses in own:
            layer._losses[:] = losses
        return result

    context.merge_call = merge_and_restore


def is_summed(variable: Any) -> bool:
    is_own = variable.synchronization == tf.VariableSynchronization.ON_READ
    return bool(is_own and variable.aggregation == tf.VariableAggregation.SUM)


def results_of_all(model: Any) -> Any:
    """Returns Keras 3's metrics over all replicas, by lending each replica the sums."""
    variables = metric_variables(model)
    own = [tf.identity(each) for each in variables]
    sums = _sum_together(tf.distribute.get_replica_context().all_reduce, own)
    for variable, total in zip(variables, sums):
        variable.assign(total)
    results = tf.nest.map_structure(tf.identity, model.get_metrics_result())
    for variable, value in zip(variables, own):
        variable.assign(value)
    return results


def _sum_together(all_reduce: Any, values: list[Any]) -> list[Any]:
    """Sums small tensors in one round between the workers. float64 holds any of their values."""
    if not values:
        return []
    joined = tf.concat([tf.reshape(tf.cast(each, tf.float64), [-1]) for each in values], 0)
    sums = tf.split(all_reduce(SUM, joined), [each.shape.num_elements() for each in values])
    return [tf.cast(tf.reshape(total, of.shape), of.dtype) for total, of in zip(sums, values)]


def is_scalar(values: Any) -> bool:
    return isinstance(values, (int, float)) or (tf.is_tensor(values) and values.shape.rank == 0)


def scale(value: Any, factor: Any) -> Any:
    """Multiplies by a factor, of which 0 also cancels infinity and NaN."""
    if isinstance(value, tf.IndexedSlices):
        return tf.IndexedSlices(scale(value.values, factor), value.indices, value.dense_shape)
    value = tf.convert_to_tensor(value)
    factor = tf.cast(factor, value.dtype)
    return tf.math.multiply_no_nan(value, factor) if value.dtype.is_floating else value * factor


def _scale_gradient(value: Any, factor: Any) -> Any:
    if isinstance(value, tf.IndexedSlices) or not value.dtype.is_floating:
        return value

    def identity(given: Any) -> Any:
        return tf.identity(given), lambda gradient: scale(gradient, factor)

    return tf.custom_gradient(identity)(value)
