"""Decides what becomes of a call of one of Model's methods.

Treadle's loop runs if the data is a feed's, and the script uses Treadle's strategy or its
BackupAndRestore, or if the feed's epochs may be padded or unequal. Other calls go to Keras.
"""

from __future__ import annotations

import contextvars
import inspect
from typing import Any

import tensorflow as tf

from treadle import _peeks, _sharing
from treadle._errors import ArgumentError, Error
from treadle.keras import _loop, _strategy, _writers
from treadle.keras._backup import BackupAndRestore
from treadle.keras._models import is_keras_3, metric_variables, optimizer_variables, overrides
from treadle.keras._rows import unpadded
from treadle.keras._steps import outside_scope

# Whether the running `fit` has Treadle's BackupAndRestore. Its validation goes the same way.
_is_backed_up = contextvars.ContextVar("is_backed_up", default=False)


def call(keras: Any, name: str, original: Any, model: Any, args: Any, kwargs: Any) -> Any:
    if not hasattr(model, "distribute_strategy") or not tf.executing_eagerly():
        return original(model, *args, **kwargs)  # another backend, or TensorFlow 1's graphs
    bound = inspect.signature(original).bind(model, *args, **kwargs)
    bound.apply_defaults()

    def run_keras(**changed: Any) -> Any:
        bound.arguments.update(changed)
        return original(*bound.args, **bound.kwargs)

    routes = {"fit": _fit, "evaluate": _evaluate, "predict": _predict, "export": _export}
    return routes.get(name, _save)(keras, model, dict(bound.arguments), run_keras)


def _fit(keras: Any, model: Any, arguments: dict[str, Any], run_keras: Any) -> Any:
    data, strategy = arguments["x"], model.distribute_strategy
    callbacks = _loop.callbacks_in(arguments["callbacks"])
    if _peeks.source_of(data) is not None:
        _refuse_keras_backup(keras, callbacks)
    has_backup = any(isinstance(each, BackupAndRestore) for each in callbacks)
    origin = _origin(keras, model, data, has_backup)
    if origin is None and not _is_ours(strategy):
        return run_keras()
    if _strategy.workers_of(strategy) > 1:
        if len(set(_strategy.exchange(strategy, has_backup))) > 1:
            raise ArgumentError(
                "give BackupAndRestore to fit on every worker; only the chief writes"
            )
        arguments["callbacks"] = _writers.one_for_each_path(keras, strategy, callbacks)
    if origin is None:
        history = run_keras(callbacks=arguments["callbacks"])
    else:
        token = _is_backed_up.set(has_backup)
        try:
            history = _loop.fit(keras, model, origin, arguments)
        finally:
            _is_backed_up.reset(token)
    _strategy.exchange(strategy, None)  # any worker may now read what another's callbacks wrote
    return history


def _evaluate(keras: Any, model: Any, arguments: dict[str, Any], run_keras: Any) -> Any:
    origin = _origin(keras, model, arguments["x"])
    return run_keras() if origin is None else _loop.evaluate(keras, model, origin, arguments)


def _predict(keras: Any, model: Any, arguments: dict[str, Any], run_keras: Any) -> Any:
    data, strategy = arguments["x"], model.distribute_strategy
    if not _is_ours(strategy) or _peeks.source_of(data) is None:
        return run_keras()
    if _strategy.workers_of(strategy) > 1:
        raise Error(
            "predict() cannot put the rows of several workers in order; loop over feed.dataset() "
            "outside the strategy's scope, and write model(x, training=False) to feed.results()"
        )
    origin = _origin(keras, model, data)
    return run_keras() if origin is None else run_keras(x=unpadded(origin))


def _save(keras: Any, model: Any, arguments: dict[str, Any], run_keras: Any) -> Any:
    # Keras asks before it overwrites only at the real path.
    if not (_has_several_writers(keras, model) and arguments.get("overwrite", True)):
        return run_keras()
    if arguments.get("zipped") is False:
        return _export(keras, model, arguments, run_keras)
    return _writers.save(lambda beside: run_keras(filepath=beside), arguments["filepath"])


def _export(keras: Any, model: Any, arguments: dict[str, Any], run_keras: Any) -> Any:
    if not _has_several_writers(keras, model):
        return run_keras()
    return _writers.write_once(run_keras, arguments["filepath"])


def _has_several_writers(keras: Any, model: Any) -> bool:
    """tf-keras saves as TensorFlow's guides describe, with a part for every worker."""
    strategy = model.distribute_strategy
    return is_keras_3(keras) and _is_ours(strategy) and _strategy.workers_of(strategy) > 1


def _is_ours(strategy: Any) -> bool:
    return isinstance(strategy, _strategy.Strategy)


def _origin(keras: Any, model: Any, data: Any, has_backup: bool = False) -> _peeks.Origin | None:
    """Returns how the data was made, if Treadle's loop is to run on it."""
    strategy, source = model.distribute_strategy, _peeks.source_of(data)
    if source is None:
        return None
    _check_scope(keras, model, source)
    obstacle = _obstacle(keras, model, data, source)
    if has_backup or _is_ours(strategy) or _is_ours(source.strategy):
        is_shared = _strategy.workers_of(strategy) > 1 and source.feed._is_shared()
        if obstacle and (has_backup or is_shared or source.is_padded):
            raise ArgumentError(obstacle)
    elif not _is_better_here(keras, model, source):
        return None
    return None if obstacle else _peeks.origin_of(data)


def _check_scope(keras: Any, model: Any, source: _peeks.Origin) -> None:
    """Refuses a model that has missed the strategy, and would meet only one worker's rows."""
    strategy = model.distribute_strategy
    if _is_ours(strategy):
        return
    if _strategy.spans_workers() and source.feed._is_shared():
        raise outside_scope("the model")
    has_none = strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy()
    if has_none and is_keras_3(keras) and model.compiled:
        compiled = metric_variables(model) + optimizer_variables(keras, model)
        if any(isinstance(each, tf.distribute.DistributedValues) for each in compiled):
            raise outside_scope("the model")


def _is_better_here(keras: Any, model: Any, source: _peeks.Origin) -> bool:
    """Whether Keras's own loop would run, but count filler or cut epochs short."""
    strategy = model.distribute_strategy
    has_replicas = strategy.num_replicas_in_sync > 1
    if is_keras_3(keras) and _strategy.workers_of(strategy) > 1:
        return False
    if not _is_backed_up.get():
        if source.feed._weight and (source.is_padded or has_replicas):
            return False  # the script deals with filler itself, and may count on full batches
        if has_replicas and overrides(keras, model, "train_step", "compute_loss"):
            return False  # it may divide its loss by the number of replicas itself
    return bool(source.is_padded or source.feed._is_shared() or source.feed._loaded is not None)


def _obstacle(keras: Any, model: Any, data: Any, source: _peeks.Origin) -> str | None:
    """Says why Treadle's loop cannot run, if it cannot."""
    if _sharing.has_parameter_servers(model.distribute_strategy):
        return (
            "under ParameterServerStrategy a feed has no position; "
            'use Keras\'s BackupAndRestore with save_freq="epoch"'
        )
    if source.strategy not in (None, model.distribute_strategy):
        return (
            "the model was not made under the strategy that feed.distribute() was given; "
            "make and compile it within strategy.scope()"
        )
    if _peeks.origin_of(data) is None:
        return (
            "behind stages other than map and prefetch, Keras's steps cannot be matched with the "
            "feed's rows; use feed.distribute(strategy, transform), and the feed's own shuffle, "
            "filters, batch_size and epochs"
        )
    for name in ("make_train_function", "make_test_function"):
        if overrides(keras, model, name):
            return f"Treadle does not call the model's {name}; override train_step or test_step"
    return None


def _refuse_keras_backup(keras: Any, callbacks: list[Any]) -> None:
    kind = getattr(keras.callbacks, "BackupAndRestore", ())
    for callback in callbacks:
        if isinstance(callback, kind) and callback.save_freq not in ("epoch", False):
            raise ArgumentError(
                f"Keras's BackupAndRestore with save_freq={callback.save_freq} does not save the "
                "feed's position, so a resumed epoch would skip some rows or repeat others; "
                "replace it with treadle.keras.BackupAndRestore("
                f"{str(callback.backup_dir)!r}, feed, save_freq={callback.save_freq})"
            )
