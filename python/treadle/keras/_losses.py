"""Makes each loss on a replica its estimate of the whole step's loss.

That is possible where Keras or `tf.nn` reduces the rows. A loss that the script has reduced itself
may be a mean or a sum, and may or may not be divided by the number of replicas, so it is refused.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from treadle._errors import Error
from treadle.keras._models import is_keras_3
from treadle.keras._shares import SUM, Replica, is_scalar, scale

# An object, the name of one of its functions, and what replaces that on a replica. The replacement
# takes the Replica and the original before the original's arguments.
Change = tuple[Any, str, Callable[..., Any]]
_LINEAR = ("AddN", "AddV2", "Cast", "Identity", "Mean", "Neg", "Sub", "Sum")
_SCALING = ("Mul", "RealDiv")


def changes(keras: Any) -> list[Change]:
    module = sys.modules[keras.losses.Loss.__module__]
    found: list[Change] = [
        (keras.losses.Loss, "__call__", _call_loss),
        (_cell_of(tf.nn.compute_average_loss), "cell_contents", _average_loss),
        (_cell_of(tf.nn.scale_regularization_loss), "cell_contents", _scale_regularization),
        (tf.GradientTape, "__init__", _make_tape),
    ]
    if is_keras_3(keras):
        scalings = "scale_loss_for_distribution", "unscale_loss_for_distribution"
        return [
            *found,
            (module, "reduce_weighted_values", _reduce_values),
            *[(module, name, _leave_unscaled) for name in scalings if hasattr(module, name)],
        ]
    container = sys.modules[keras.Model.__module__].compile_utils.LossesContainer
    return [
        *found,
        (module.losses_utils, "apply_valid_mask", _apply_mask),
        (keras.losses.Loss, "_get_reduction", _reduction),
        (container, "__call__", _call_container),
        (keras.losses.Loss, "__call__", _call_contained_loss),
    ]


def _cell_of(exported: Any) -> Any:
    """Returns where a wrapper of TensorFlow's keeps its function, for any name that it goes by."""
    return next(cell for cell in exported.__closure__ if inspect.isfunction(cell.cell_contents))


def is_of_a_library(function: Any) -> bool:
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return package in ("tensorflow", "keras", "tf_keras")


def check(replica: Replica, is_scalar: bool, gradients: Callable[[], Any]) -> None:
    """Refuses a loss that has gradients other than through known estimates."""
    if is_scalar and not replica.checks_losses:
        return
    replica.is_probing = True
    try:
        is_known = is_scalar and all(each is None for each in gradients())
    finally:
        replica.is_probing = False
    if not is_known:
        raise Error(
            "the model's loss has a part that Keras has not reduced to one number, so it is not "
            f"clear how the {replica.count} replicas' gradients add up. In train_step or "
            "compute_loss, take a mean with tf.nn.compute_average_loss(values), after "
            "tf.boolean_mask if some are masked, and pass a penalty or the result of a tf.cond "
            "through tf.nn.scale_regularization_loss. For each row's gradient by its inputs, "
            "leave the target unreduced. In compile(), give the loss a reduction."
        )


def _make_tape(
    replica: Replica, initialize: Any, tape: Any, persistent: bool = False, *args: Any, **more: Any
) -> None:
    """The check takes gradients once before the script does."""
    initialize(tape, persistent or replica.checks_losses, *args, **more)


def _known(replica: Replica, estimate: Any) -> Any:
    def identity(given: Any) -> Any:
        return tf.identity(given), lambda gradient: None if replica.is_probing else gradient

    return tf.custom_gradient(identity)(estimate) if replica.checks_losses else estimate


def _leave_unscaled(replica: Replica, scale_loss: Any, value: Any) -> Any:
    return _known(replica, value)


def _scale_regularization(replica: Replica, scale_loss: Any, regularization_loss: Any) -> Any:
    return _known(replica, scale(scale_loss(regularization_loss), replica.count))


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
    if global_batch_size is not None:
        return _known(replica, _from_sum(replica, value))
    count = tf.shape(per_example_loss)[0]
    return _known(replica, _from_mean(replica, scale(value, replica.count), count))


def _call_loss(
    replica: Replica, call: Any, loss: Any, y_true: Any, y_pred: Any, sample_weight: Any = None
) -> Any:
    reduced_before = replica.reduced_losses
    value = call(loss, y_true, y_pred, sample_weight)
    values, mask = replica.unreduced
    if loss.reduction in (None, "none"):
        return value
    if replica.reduced_losses > reduced_before and is_scalar(values):
        return _known(replica, value)  # it is made of losses that are estimates
    replica.reduced_losses += 1
    if loss.reduction == "sum" or (is_scalar(values) and _is_sum(values, loss, y_true, y_pred)):
        return _known(replica, _from_sum(replica, value))
    weights = None if mask is None else tf.cast(mask, tf.float32)
    if loss.reduction == "mean_with_sample_weight" and sample_weight is not None:
        given = tf.cast(sample_weight, tf.float32)
        weights = given if weights is None else _multiply_by_row(weights, given)
    if weights is not None:
        return _known(replica, _from_mean(replica, value, tf.reduce_sum(weights)))
    # The script may have picked some of the rows or tokens. To count them takes an all-reduce.
    may_pick = replica.has_own_step or not is_of_a_library(getattr(loss, "fn", type(loss)))
    if may_pick and not is_scalar(values):
        return _known(replica, _from_mean(replica, value, tf.size(values)))
    return _known(replica, value)


def _is_sum(number: Any, loss: Any, y_true: Any, y_pred: Any) -> bool:
    """Reads from the graph how a loss function that gives one number has reduced its rows."""
    if tf.executing_eagerly():
        with contextlib.suppress(Exception):  # a function that needs NumPy cannot be traced
            number = tf.function(loss.call).get_concrete_function(y_true, y_pred).outputs[0]
    shape = tf.nest.flatten(y_pred)[0].shape
    rows = shape[0] if shape.rank else None
    reductions = set(_reductions(number, rows)) if tf.is_symbolic_tensor(number) else set()
    if len(reductions) > 1:
        raise Error(
            "a loss function adds a sum over the rows to a mean, and several replicas need them "
            "apart; have it return a value for each row, or take the mean with "
            "tf.nn.compute_average_loss and the sum with a Loss whose reduction is 'sum'"
        )
    return reductions == {"Sum"}


def _reductions(number: Any, rows: int | None) -> Iterator[str]:
    """Yields "Sum" or "Mean" for each term that is one over the rows, times a constant."""
    kind, inputs = number.op.type, list(number.op.inputs)
    varying = [each for each in inputs if tf.get_static_value(each) is None]
    if kind in ("Sum", "Mean") and inputs[0].shape.rank != 0:
        if inputs[0].shape.rank is None or inputs[0].shape[0] in (None, rows):
            yield kind
    elif kind in _LINEAR or (kind in _SCALING and len(varying) == 1):
        for each in varying:
            yield from _reductions(each, rows)


def _from_sum(replica: Replica, value: Any) -> Any:
    return scale(value, replica.count * tf.math.reciprocal_no_nan(replica.share))


def _from_mean(replica: Replica, value: Any, divisor: Any) -> Any:
    """A share is right for a mean over rows. This one has a divisor of its own."""
    if tf.compat.v1.get_default_graph() is not replica.graph:
        return value  # in a branch of a tf.cond, the other replicas may never come
    divisor = tf.cast(divisor, tf.float32) * tf.sign(replica.rows)
    due = tf.math.divide_no_nan(divisor * replica.count, replica.all_reduce(SUM, divisor))
    return scale(value, tf.math.divide_no_nan(due, replica.share))


def _multiply_by_row(first: Any, second: Any) -> Any:
    """Broadcasts from the first axis, where TensorFlow would start from the last."""
    return tf.transpose(first) * tf.transpose(second)


def _reduce_values(
    replica: Replica, reduce: Any, values: Any, sample_weight: Any = None, **options: Any
) -> Any:
    """Notes Keras 3's mask, which may come from the loss itself, as with `ignore_class`."""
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


def _reduction(replica: Replica, reduction: Any, loss: Any) -> str:
    """tf-keras would refuse a mean outside compile(), since it cannot divide it rightly."""
    return "sum_over_batch_size" if loss.reduction == "auto" else str(loss.reduction)


def _call_container(replica: Replica, call: Any, *args: Any, **kwargs: Any) -> Any:
    """The compiled losses of tf-keras add up to one replica's part."""
    replica.is_in_compiled_loss = True
    part = call(*args, **kwargs)
    replica.is_in_compiled_loss = False
    return _known(replica, scale(part, replica.count)) if is_scalar(part) else part


def _call_contained_loss(replica: Replica, call: Any, loss: Any, *args: Any, **kwargs: Any) -> Any:
    """tf-keras's container divides a mean by the number of replicas, but takes a sum as it is."""
    is_compiled, replica.is_in_compiled_loss = replica.is_in_compiled_loss, False
    value = call(loss, *args, **kwargs)
    replica.is_in_compiled_loss = is_compiled
    return scale(value, 1 / replica.count) if is_compiled and loss.reduction == "sum" else value
