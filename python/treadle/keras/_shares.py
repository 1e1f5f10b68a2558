"""Makes a step of several replicas equal to one process's step on all their real rows.

Keras counts every replica alike. Here each counts by its *share*: its real rows over those of the
average replica. A share is 1 in a full step, and 0 for a replica that has only filler. The model's
own `train_step` runs unchanged, so Keras's losses and optimizers are adjusted while it is traced.

In Keras 3, a loss on a replica is its estimate of the whole step's loss, so it may be nested in
another or be reported. Only the gradients are divided by the number of replicas. tf-keras has
scripts divide the loss, and so that stays as it is.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from treadle.keras._models import is_keras_3, layers_of, metric_variables

_SUM = tf.distribute.ReduceOp.SUM
# This worker's replicas, while a step is traced.
_replicas: list[Replica] = []


class Replica:
    """One replica's part in a step. It is kept on the replica's context, which lasts one step."""

    def __init__(self, rows: Any, all_rows: Any, of_keras_3: bool) -> None:
        context = tf.distribute.get_replica_context()
        self.count = int(context.num_replicas_in_sync)
        self.rows = tf.cast(rows, tf.float32)
        self.share = self.rows * self.count / tf.cast(all_rows, tf.float32)
        self.is_applying = False
        # What the sum of the replicas' gradients is divided by.
        self.divisor = self.count if of_keras_3 else 1
        self.reduced_losses = 0
        self.has_tracked_loss = False
        # The values and the mask that a Loss has last been about to reduce.
        self.unreduced: tuple[Any, Any] = None, None
        self.all_reduce = context.all_reduce
        context.all_reduce, context.treadle_replica = self._all_reduce_for_model, self
        _replicas.append(self)

    def _all_reduce_for_model(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        """Keeps filler out of sums, such as those of a synchronized BatchNormalization."""
        if self.is_applying:
            return value  # the optimizer has been given the sum
        if reduce_op not in (_SUM, "sum", "SUM"):
            return self.all_reduce(reduce_op, value, options)
        # Gradients get their share at the end. Those that pass between replicas need it before.
        inverse, is_real = tf.math.reciprocal_no_nan(self.share), tf.sign(self.rows)
        own = tf.nest.map_structure(lambda x: _scale_gradient(_scale(x, is_real), inverse), value)
        sums = self.all_reduce(reduce_op, own, options)
        return tf.nest.map_structure(lambda total: _scale_gradient(total, self.share), sums)

    def sum_gradients(self, gradients: list[Any]) -> list[Any]:
        factor = self.share / self.divisor
        present = [_scale(each, factor) for each in gradients if each is not None]
        sums = iter(self.all_reduce(_SUM, present) if present else [])
        return [None if each is None else next(sums) for each in gradients]

    def part_of_mean(self, value: Any) -> Any:
        """Returns what this replica adds to the mean over all rows, given its own mean."""
        is_float = value.dtype.is_floating
        return _scale(value if is_float else tf.cast(value, tf.float32), self.share / self.count)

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


def _current() -> Replica | None:
    return getattr(tf.distribute.get_replica_context(), "treadle_replica", None)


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
    sums = tf.split(all_reduce(_SUM, joined), [each.shape.num_elements() for each in values])
    return [tf.cast(tf.reshape(total, of.shape), of.dtype) for total, of in zip(sums, values)]


@contextlib.contextmanager
def adjusted(keras: Any, model: Any) -> Iterator[None]:
    """Makes Keras's losses and optimizers heed the shares."""
    changes: list[tuple[Any, str, Callable[..., Any]]] = [
        (keras.losses.Loss, "__call__", _call_loss),
        (keras.metrics.Mean, "update_state", functools.partial(_update_mean, model)),
        (tf.nn, "compute_average_loss", _average_loss),
    ]
    optimizers, losses = keras.optimizers, sys.modules[keras.losses.Loss.__module__]
    if is_keras_3(keras):
        changes += [
            (optimizers.Optimizer, "apply", _apply),
            (optimizers.LossScaleOptimizer, "apply", _apply),
            (losses, "reduce_weighted_values", _reduce_values),
            (tf.nn, "scale_regularization_loss", _scale_regularization),
        ]
        scalings = "scale_loss_for_distribution", "unscale_loss_for_distribution"
        changes += [(losses, name, _leave_unscaled) for name in scalings if hasattr(losses, name)]
    else:
        changes += [
            (optimizers.Optimizer, "aggregate_gradients", _aggregate),
            (optimizers.legacy.Optimizer, "_aggregate_gradients", _aggregate),
            (losses.losses_utils, "apply_valid_mask", _apply_mask),
        ]
    with contextlib.ExitStack() as stack:
        stack.callback(_replicas.clear)
        if is_keras_3(keras):
            context = tf.distribute.ReplicaContext
            stack.callback(setattr, context, "all_reduce", context.all_reduce)
            context.all_reduce = functools.partialmethod(_all_reduce_once, context.all_reduce)
        for owner, name, replacement in changes:
            original = getattr(owner, name)
            stack.callback(setattr, owner, name, original)
            setattr(owner, name, _within_replicas(original, replacement))
        yield


def _within_replicas(original: Any, replacement: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        replica = _current()
        if replica is None or replica.is_applying:
            return original(*args, **kwargs)
        return replacement(replica, original, *args, **kwargs)

    # AutoGraph leaves this function alone, and still converts the script's that it calls.
    vars(method)["autograph_info__"] = None
    return method


def _apply(
    replica: Replica, apply: Any, optimizer: Any, grads: Any, trainable_variables: Any = None
) -> Any:
    """Keras 3 would clip each replica's gradients, and look for overflow, before it sums them."""
    sums = replica.sum_gradients(list(grads))
    replica.is_applying = True
    try:
        return apply(optimizer, sums, trainable_variables)
    finally:
        replica.is_applying = False


def _all_reduce_once(
    context: Any, all_reduce: Any, reduce_op: Any, value: Any, options: Any = None
) -> Any:
    """A LossScaleOptimizer applies the summed gradients in new contexts, and would sum again."""
    is_new = not hasattr(context, "treadle_replica")
    if is_new and any(replica.is_applying for replica in _replicas):
        return value
    return all_reduce(context, reduce_op, value, options)


def _aggregate(replica: Replica, aggregate: Any, optimizer: Any, grads_and_vars: Any) -> Any:
    scaled = [
        (None if gradient is None else _scale(gradient, replica.share), variable)
        for gradient, variable in grads_and_vars
    ]
    replica.is_applying = True
    try:
        return aggregate(optimizer, scaled)
    finally:
        replica.is_applying = False


def _leave_unscaled(replica: Replica, scale: Any, value: Any) -> Any:
    return value


def _scale_regularization(replica: Replica, scale: Any, regularization_loss: Any) -> Any:
    return _scale(scale(regularization_loss), replica.divisor)


def _reduce_values(
    replica: Replica, reduce: Any, values: Any, sample_weight: Any = None, **options: Any
) -> Any:
    """Notes the mask, which may come from the loss itself, as with `ignore_class`."""
    replica.unreduced = values, options.get("mask")
    return reduce(values, sample_weight, **options)


def _apply_mask(
    replica: Replica, apply: Any, values: Any, sample_weight: Any, mask: Any, reduction: Any
) -> Any:
    """Notes tf-keras's mask. It would divide by zero on a replica whose rows are all masked."""
    replica.unreduced = values, mask
    weights = apply(values, sample_weight, mask, reduction)
    if mask is None:
        return weights
    return tf.where(tf.reduce_any(tf.cast(mask, tf.bool)), weights, tf.zeros_like(weights))


def _call_loss(
    replica: Replica, call: Any, loss: Any, y_true: Any, y_pred: Any, sample_weight: Any = None
) -> Any:
    """Corrects the losses that are not a mean over rows, which is what a share is right for."""
    reduced_before = replica.reduced_losses
    value = call(loss, y_true, y_pred, sample_weight)
    values, mask = replica.unreduced
    if loss.reduction in (None, "none"):
        return value
    if replica.reduced_losses > reduced_before and _is_scalar(values):
        return value  # it is made of losses that have been corrected
    replica.reduced_losses += 1
    if loss.reduction == "sum":
        return _scale_sum(replica, value)
    weights = None if mask is None else tf.cast(mask, tf.float32)
    if loss.reduction == "mean_with_sample_weight" and sample_weight is not None:
        given = tf.cast(sample_weight, tf.float32)
        weights = given if weights is None else _multiply_by_row(weights, given)
    if weights is not None:
        divisor = tf.reduce_sum(weights) * tf.sign(replica.rows)
        due = tf.math.divide_no_nan(divisor * replica.count, replica.all_reduce(_SUM, divisor))
        return _scale(value, tf.math.divide_no_nan(due, replica.share))
    return value


def _average_loss(
    replica: Replica,
    average: Any,
    per_example_loss: Any,
    sample_weight: Any = None,
    global_batch_size: Any = None,
) -> Any:
    """With a fixed divisor, every row has its right weight already."""
    replica.reduced_losses += 1
    value = average(per_example_loss, sample_weight, global_batch_size)
    if global_batch_size is None:
        return _scale(value, replica.divisor)
    return _scale_sum(replica, value)


def _scale_sum(replica: Replica, value: Any) -> Any:
    """Undoes in advance what is done to the gradients, for a loss that the replicas add up."""
    return _scale(value, replica.divisor * tf.math.reciprocal_no_nan(replica.share))


def _is_scalar(values: Any) -> bool:
    return isinstance(values, (int, float)) or (tf.is_tensor(values) and values.shape.rank == 0)


def _multiply_by_row(first: Any, second: Any) -> Any:
    """Broadcasts from the first axis, where TensorFlow would start from the last."""
    return tf.transpose(first) * tf.transpose(second)


def _update_mean(
    model: Any, replica: Replica, update: Any, mean: Any, values: Any, sample_weight: Any = None
) -> Any:
    """Takes a single number for a mean over the replica's rows."""
    # Keras 3 weighs each output's loss by the batch's static size, which is unknown here.
    of_outputs = getattr(getattr(model, "_compile_loss", None), "metrics", ())
    if any(mean is each for each in of_outputs) or (sample_weight is None and _is_scalar(values)):
        sample_weight = replica.rows
    replica.has_tracked_loss |= mean.name == "loss"
    return update(mean, values, sample_weight=sample_weight)


def _scale(value: Any, factor: Any) -> Any:
    """Multiplies by a factor, of which 0 also cancels infinity and NaN."""
    if isinstance(value, tf.IndexedSlices):
        return tf.IndexedSlices(_scale(value.values, factor), value.indices, value.dense_shape)
    value = tf.convert_to_tensor(value)
    factor = tf.cast(factor, value.dtype)
    return tf.math.multiply_no_nan(value, factor) if value.dtype.is_floating else value * factor


def _scale_gradient(value: Any, factor: Any) -> Any:
    if isinstance(value, tf.IndexedSlices) or not value.dtype.is_floating:
        return value

    def identity(given: Any) -> Any:
        return tf.identity(given), lambda gradient: _scale(gradient, factor)

    return tf.custom_gradient(identity)(value)
