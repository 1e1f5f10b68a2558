"""Finds the parts of a model, in Keras 3 and in tf-keras alike."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow as tf


def is_keras_3(keras: Any) -> bool:
    return hasattr(keras, "ops")


def overrides(keras: Any, model: Any, *methods: str) -> bool:
    """Whether the script has given the model its own version of any of the methods."""
    return any(
        getattr(getattr(model, name), "__func__", None) is not getattr(keras.Model, name)
        for name in methods
    )


def layers_of(model: Any) -> list[Any]:
    return list(model._flatten_layers())


def metric_variables(model: Any) -> list[Any]:
    return _distinct(variable for metric in model.metrics for variable in metric.variables)


def model_variables(model: Any) -> list[Any]:
    """Returns the weights and the seeds' states, in an order that freezing does not change."""
    of_metrics = {id(variable) for variable in metric_variables(model)}
    # A layer's own variables come first, so from the last layer on each is found at its owner.
    found = _distinct(each for layer in reversed(layers_of(model)) for each in layer.variables)
    return [variable for variable in found if id(variable) not in of_metrics]


def optimizers_of(keras: Any, model: Any) -> list[Any]:
    """Returns the compiled optimizer, and any others that a model keeps for its `train_step`."""
    kinds = [keras.optimizers.Optimizer]
    if not is_keras_3(keras):
        kinds += [keras.optimizers.legacy.Optimizer, keras.mixed_precision.LossScaleOptimizer]
    attributes = [value for _, value in sorted(vars(model).items())]
    attributes += [each for value in attributes if isinstance(value, list) for each in value]
    others = [value for value in attributes if isinstance(value, tuple(kinds))]
    return list({id(each): each for each in (model.optimizer, *others) if each}.values())


def optimizer_variables(keras: Any, model: Any) -> list[Any]:
    found = []
    for optimizer in optimizers_of(keras, model):
        found += optimizer.variables() if callable(optimizer.variables) else optimizer.variables
        if not is_keras_3(keras):  # it keeps these apart
            found.append(optimizer.learning_rate)
            found += getattr(getattr(optimizer, "_loss_scale", None), "_weights", {}).values()
    return _distinct(found)


def _distinct(variables: Iterable[Any]) -> list[Any]:
    """Returns TensorFlow's own variables. That leaves out the vocabularies of tf-keras."""
    inner = (
        each if isinstance(each, tf.Variable) else getattr(each, "value", None)
        for each in variables
    )
    return list({id(each): each for each in inner if isinstance(each, tf.Variable)}.values())
