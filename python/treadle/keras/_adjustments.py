"""Changes Keras's losses, metrics and optimizers while a step of several replicas is traced.

The model's own `train_step` runs unchanged, so this is how it comes to heed the replicas' shares.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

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


def _gradient(
    replica: Replica, gradient: Any, tape: Any, target: Any, sources: Any, *args: Any, **more: Any
) -> Any:
    """Gives the variables' gradients for all replicas, so that clipping is as in one process."""
    flat = tf.nest.flatten(sources)
    variables = [each for each in flat if hasattr(each, "assign")]
    if not variables:
        return gradient(tape, target, sources, *args, **more)
    _losses.check(replica, target, lambda: gradient(tape, target, variables))
    own = list(zip(flat, gradient(tape, target, flat, *args, **more)))
    sums = iter(replica.sum_gradients([each for of, each in own if hasattr(of, "assign")]))
    gradients = [next(sums) if hasattr(of, "assign") else each for of, each in own]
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
