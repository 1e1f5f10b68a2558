"""Changes Keras's losses, metrics and optimizers while a step of several replicas is traced.

The model's own `train_step` runs unchanged, so this is how it comes to heed the replicas' shares.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx

from treadle._errors import Error
from treadle.keras import _losses, _shares
from treadle.keras._models import is_keras_3
from treadle.keras._shares import Replica

# These are the replicas of this worker whose optimizer is applying gradients.
_applying: set[Replica] = set()


@contextlib.contextmanager
def adjusted(keras: Any, model: Any) -> Iterator[None]:
    optimizers, mean = keras.optimizers, keras.metrics.Mean
    changes: list[_losses.Change] = [
        *_losses.changes(keras),
        (tf.GradientTape, "gradient", _gradient),
        (tf.__internal__.function.Function, "__call__", _inline),
        (mean, "update_state", functools.partial(_update_mean, model)),
    ]
    if is_keras_3(keras):
        changes += [
            (optimizers.Optimizer, "apply", _apply),
            (optimizers.LossScaleOptimizer, "apply", _apply),
        ]
    else:
        changes += [
            (optimizers.Optimizer, "aggregate_gradients", _aggregate),
            (optimizers.legacy.Optimizer, "_aggregate_gradients", _aggregate),
        ]
        # A metric of tf-keras keeps the method that its class had when it was made.
        changes += [
            (each, "update_state", functools.partial(_update_bound_mean, model, each))
            for each in model.metrics
            if type(each) is mean
        ]
    with contextlib.ExitStack() as stack:
        context = tf.distribute.ReplicaContext
        stack.callback(setattr, context, "all_reduce", context.all_reduce)
        context.all_reduce = functools.partialmethod(_all_reduce_once, context.all_reduce)
        for owner, name, replacement in changes:
            original = getattr(owner, name)
            stack.callback(setattr, owner, name, original)
            setattr(owner, name, _within_replicas(original, replacement))
        yield


def check_training(replica: Replica) -> None:
    """Refuses a step whose gradients would have been summed twice, or not at all."""
    if replica.has_gradients != replica.has_applied:
        raise Error(
            "on several replicas, train_step must take its gradients with GradientTape.gradient, "
            "which sums them over the replicas, and give them to a Keras optimizer without "
            "all_reduce or skip_gradients_aggregation"
        )


def _within_replicas(original: Any, replacement: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        replica = _shares.current()
        if replica is None or replica.is_applying:
            return original(*args, **kwargs)
        return replacement(replica, original, *args, **kwargs)

    # AutoGraph leaves this function alone, and still converts the script's that it calls.
    vars(method)["autograph_info__"] = None
    return method


def _inline(replica: Replica, call: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    """A trace of the script's tf.function would be kept, and with it one step's share."""
    body = function.python_function
    if _losses.is_of_a_library(body) or function._jit_compile:
        return call(function, *args, **kwargs)
    # A method is bound to a stand-in for its object, which only a trace would replace.
    method: Any = getattr(body, "__wrapped__", None)
    if hasattr(getattr(method, "__self__", None), "weakrefself_target__"):
        body = types.MethodType(method.__func__, method.__self__.target)
    if function._autograph and not tf.executing_eagerly():
        enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
        body = tf.__internal__.autograph.tf_convert(body, enabled)
    return body(*args, **kwargs)


def _gradient(
    replica: Replica,
    gradient: Any,
    tape: Any,
    target: Any,
    sources: Any,
    output_gradients: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Gives the gradients that one process would get, so that what is done with them is alike."""
    flat = tf.nest.flatten(sources)
    is_variable = [hasattr(each, "assign") for each in flat]
    is_scalar = not any(each.shape.rank for each in tf.nest.flatten(target))
    # A per-row target with no variable is a gradient penalty's, and has nothing of other rows.
    is_of_loss = is_scalar or (any(is_variable) and output_gradients is None)
    if replica.is_in_gradient or not (any(is_variable) or (is_of_loss and replica.has_own_step)):
        return gradient(tape, target, sources, output_gradients, *args, **kwargs)
    weight = replica.share if is_scalar else tf.sign(replica.rows)
    if is_scalar:  # to divide only at the end would overflow float16 sooner than one process does
        if output_gradients is None:
            output_gradients = tf.nest.map_structure(tf.ones_like, target)
        output_gradients = tf.nest.map_structure(lambda x: x / replica.count, output_gradients)
    replica.is_in_gradient = True  # tf.recompute_grad takes gradients of its own meanwhile
    try:
        if is_of_loss:
            _losses.check(replica, is_scalar, lambda: gradient(tape, target, flat))
        own = gradient(tape, target, flat, output_gradients, *args, **kwargs)
    finally:
        replica.is_in_gradient = False
    of_variables = list(itertools.compress(own, is_variable))
    sums = iter(replica.sum_gradients(of_variables, weight) if of_variables else [])
    gradients = [
        next(sums) if is_summed else None if each is None else _shares.scale(each, weight)
        for each, is_summed in zip(own, is_variable)
    ]
    return tf.nest.pack_sequence_as(sources, gradients)


def _apply(replica: Replica, apply: Any, *args: Any, **kwargs: Any) -> Any:
    """Keeps Keras 3 from summing the gradients again."""
    replica.has_applied = replica.is_applying = True
    _applying.add(replica)
    try:
        return apply(*args, **kwargs)
    finally:
        replica.is_applying = False
        _applying.remove(replica)


def _all_reduce_once(
    context: Any, all_reduce: Any, reduce_op: Any, value: Any, options: Any = None
) -> Any:
    """A LossScaleOptimizer applies the summed gradients in new contexts, and would sum again."""
    if _applying and not hasattr(context, "treadle_replica"):
        return value
    return all_reduce(context, reduce_op, value, options)


def _aggregate(replica: Replica, aggregate: Any, optimizer: Any, grads_and_vars: Any) -> Any:
    """Keeps tf-keras from summing the gradients again."""
    replica.has_applied = True
    return list(grads_and_vars)


def _update_mean(
    model: Any, replica: Replica, update: Any, mean: Any, *args: Any, **kwargs: Any
) -> Any:
    bound = functools.partial(update, mean)
    return _update_bound_mean(model, mean, replica, bound, *args, **kwargs)


def _update_bound_mean(
    model: Any, mean: Any, replica: Replica, update: Any, values: Any, sample_weight: Any = None
) -> Any:
    """Takes a single number for a mean over the replica's rows."""
    # Keras 3 weighs each output's loss by the batch's static size, which is unknown here.
    of_outputs = getattr(getattr(model, "_compile_loss", None), "metrics", ())
    is_of_rows = sample_weight is None and _shares.is_scalar(values)
    if is_of_rows or any(mean is each for each in of_outputs):
        sample_weight = replica.rows
    replica.has_tracked_loss |= mean.name == "loss"
    return update(values, sample_weight=sample_weight)
