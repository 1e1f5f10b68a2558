"""`fit` and `evaluate` on a feed.

Keras's own loops cut every epoch to the length of the first, and cannot begin in mid-epoch.
tf-keras's also need the number of steps. These take the same arguments, and call the same steps and
callbacks.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from treadle import _task
from treadle._errors import ArgumentError, Error
from treadle._peeks import Origin
from treadle.keras import _strategy
from treadle.keras._backup import BackupAndRestore, Backups, Progress
from treadle.keras._models import is_keras_3
from treadle.keras._rows import Rows
from treadle.keras._steps import Steps, running, step_function, steps_per_execution


def fit(keras: Any, model: Any, origin: Origin, arguments: Mapping[str, Any]) -> Any:
    _check(model, arguments, "y", "sample_weight", "validation_split")
    with running(keras, model):
        return _Fit(keras, model, origin, arguments).run()


class _Fit:
    def __init__(
        self, keras: Any, model: Any, origin: Origin, arguments: Mapping[str, Any]
    ) -> None:
        self._keras, self._model, self._arguments = keras, model, arguments
        self._limit = _limit(arguments["steps_per_epoch"])
        self._rows = Rows(keras, origin, model.distribute_strategy, arguments["class_weight"])
        self._feed = origin.feed
        self._function = step_function(keras, model, True, self._rows)
        self._steps: Steps | None = None
        given = callbacks_in(arguments["callbacks"])
        others = [each for each in given if not isinstance(each, BackupAndRestore)]
        self._callbacks = _callback_list(
            keras, model, others, arguments["verbose"], arguments["epochs"], self._limit, True
        )
        backups = [each for each in given if isinstance(each, BackupAndRestore)]
        if len(backups) > 1:
            raise ArgumentError("fit takes only one treadle.keras.BackupAndRestore")
        self._backups = Backups(backups[0], keras, model, self._rows, others) if backups else None

    def run(self) -> Any:
        model, callbacks, epochs = self._model, self._callbacks, self._arguments["epochs"]
        model.stop_training = False
        if self._backups and self._backups.skips():
            return model.history
        if not is_keras_3(self._keras):
            model._train_counter.assign(0)
        callbacks.on_train_begin()
        progress = Progress(self._first_epoch())
        if self._backups:
            progress = self._backups.restore(progress, epochs)
        logs, is_stopped = None, False
        while progress.epoch < epochs and not (progress.step == 0 and model.stop_training):
            self._begin_epoch(progress)
            self._train(progress)
            is_stopped = _is_stopped(model)
            if self._backups:
                self._backups.save(progress, self._steps)
            is_empty = progress.step == 0 and not self._rows.is_contested
            if is_empty and not (is_stopped or self._rows.is_stream):
                raise Error("the feed gave no rows to train on; check its paths, filters and tail")
            # A stop is how a stream's epoch ends. Any other epoch is left for a later job.
            ends_by_stop = self._feed._arguments["watch"] and self._limit is None
            if is_empty or (is_stopped and not ends_by_stop):
                break
            validation = self._validate(progress.epoch)
            if validation is not None and not is_stopped and _is_stopped(model):
                is_stopped = True
                break
            logs = {**progress.logs, **(validation or {})}
            _show_length(self._keras, callbacks, progress.step)
            callbacks.on_epoch_end(progress.epoch, logs)
            if is_stopped:
                break
            progress = Progress(progress.epoch + 1)
            if self._backups:
                self._backups.save(progress, self._steps)
        self._finish(logs, is_stopped)
        return model.history

    def _first_epoch(self) -> int:
        """Keras's own BackupAndRestore leaves its epoch on the model."""
        given = self._arguments["initial_epoch"]
        if is_keras_3(self._keras):
            return int(getattr(self._model, "_initial_epoch", None) or given)
        return int(self._model._maybe_load_initial_counters_from_ckpt(self._limit, given)[0])

    def _begin_epoch(self, progress: Progress) -> None:
        self._model.reset_metrics()
        _show_length(self._keras, self._callbacks, self._limit)
        self._callbacks.on_epoch_begin(progress.epoch)
        if self._backups and progress.step > 0:
            self._backups.restore_epoch()

    def _train(self, progress: Progress) -> None:
        model, callbacks, may_be_spent = self._model, self._callbacks, False
        while not (progress.has_all_rows or model.stop_training):
            count = _next_count(model, progress.step, self._limit)
            if count == 0:
                break
            if self._steps is None or self._steps.has_ended:
                # A backup may have been saved just at the end of an iteration.
                may_be_spent = self._steps is None and self._backups is not None
                self._steps = None  # the old iteration must be closed first
                if self._backups:
                    self._backups.begin_iteration()
                self._steps = Steps(self._function, self._rows)
            is_new = self._steps.fetched == 0 and not may_be_spent
            callbacks.on_train_batch_begin(progress.step)
            taken, logs = self._steps.take(count)
            # With steps_per_epoch, an iteration may have ended just where the last epoch did.
            progress.has_all_rows = self._steps.has_ended and (is_new or progress.step + taken > 0)
            if taken:
                progress.step, progress.logs = progress.step + taken, logs
                callbacks.on_train_batch_end(progress.step - 1, logs)
                if self._backups and not self._steps.has_ended:
                    self._backups.note_steps(taken, progress, self._steps)
        progress.logs = _numbers(progress.logs)

    def _validate(self, epoch: int) -> dict[str, Any] | None:
        arguments = self._arguments
        data, frequency = arguments["validation_data"], arguments["validation_freq"]
        is_due = (
            (epoch + 1) % frequency == 0 if isinstance(frequency, int) else epoch + 1 in frequency
        )
        if data is None or not is_due:
            return None
        x, y, sample_weight = self._keras.utils.unpack_x_y_sample_weight(data)
        logs = self._model.evaluate(
            x=x,
            y=y,
            sample_weight=sample_weight,
            batch_size=arguments["validation_batch_size"] or arguments["batch_size"],
            steps=arguments["validation_steps"],
            callbacks=self._callbacks,
            return_dict=True,
        )
        return {f"val_{name}": value for name, value in logs.items()}

    def _finish(self, logs: Any, is_stopped: bool) -> None:
        model, steps = self._model, self._steps
        if steps and not steps.has_ended and self._feed._arguments["ledger"]:
            self._feed.state_dict(steps=steps.fetched // self._rows.parts)  # moves the ledger on
        self._steps = steps = None
        if hasattr(model.optimizer, "finalize_variable_values") and self._arguments["epochs"] > 0:
            model.optimizer.finalize_variable_values(model.trainable_weights)
        self._callbacks.on_train_end(logs=logs)
        if self._backups:
            self._backups.finish(is_stopped)


def evaluate(keras: Any, model: Any, origin: Origin, arguments: Mapping[str, Any]) -> Any:
    _check(model, arguments, "y", "sample_weight")
    with running(keras, model):
        limit, callbacks = _limit(arguments["steps"]), arguments["callbacks"]
        rows = Rows(keras, origin, model.distribute_strategy, None)
        function = step_function(keras, model, False, rows)
        if not isinstance(callbacks, keras.callbacks.CallbackList):
            given = callbacks_in(callbacks)
            callbacks = _callback_list(keras, model, given, arguments["verbose"], 1, limit, False)
        model.stop_evaluating = False
        if not is_keras_3(keras):
            model._test_counter.assign(0)
        callbacks.on_test_begin()
        model.reset_metrics()
        steps, step, logs = Steps(function, rows), 0, {}
        while not (steps.has_ended or model.stop_evaluating or step == limit):
            callbacks.on_test_batch_begin(step)
            taken, latest = steps.take(_next_count(model, step, limit))
            if taken:
                step, logs = step + taken, latest
                callbacks.on_test_batch_end(step - 1, logs)
        del steps
        if step == 0 and not (rows.is_contested or _is_stopped(model)):
            raise Error("the feed gave no rows to evaluate; check its paths, filters and tail")
        logs = _numbers(logs)
        callbacks.on_test_end(logs)
        return logs if arguments["return_dict"] else _in_order(keras, model, logs)


def _is_stopped(model: Any) -> bool:
    """Workers learn of `treadle stop` at different moments, and must leave together."""
    return any(_strategy.exchange(model.distribute_strategy, _task.task().stopping))


def callbacks_in(given: Any) -> list[Any]:
    """Returns the callbacks of a `callbacks` argument, which may be nested or a CallbackList."""
    if isinstance(given, (list, tuple)):
        return [callback for each in given for callback in callbacks_in(each)]
    if type(given).__name__ == "CallbackList":
        return list(given.callbacks)
    return [] if given is None else [given]


def _callback_list(
    keras: Any, model: Any, given: Any, verbose: Any, epochs: int, steps: Any, history: bool
) -> Any:
    if verbose == "auto":  # a job's output is a log, in which a bar takes a line for each step
        verbose = 2 if _task.in_job() else 1
    return keras.callbacks.CallbackList(
        given,
        add_history=history,
        add_progbar=verbose != 0,
        model=model,
        verbose=verbose,
        epochs=epochs,
        steps=steps,
    )


def _show_length(keras: Any, callbacks: Any, steps: int | None) -> None:
    """The progress bar would take the first epoch's length for that of all."""
    for callback in callbacks.callbacks:
        if isinstance(callback, keras.callbacks.ProgbarLogger):
            callback.target = steps
            if callback.progbar is not None:
                callback.progbar.target = steps


def _check(model: Any, arguments: Mapping[str, Any], *refused: str) -> None:
    if not getattr(model, "compiled", getattr(model, "_is_compiled", False)):
        raise ArgumentError("the model must be compiled first; call model.compile()")
    for name in refused:
        value = arguments[name]
        if value is not None and not (isinstance(value, (int, float)) and value == 0):
            raise ArgumentError(
                f"{name}= cannot be used with a feed; have the transform return (x, y) or "
                "(x, y, sample_weight), and give validation_data a feed of its own"
            )


def _limit(steps: int | None) -> int | None:
    return None if steps is None or steps <= 0 else int(steps)


def _next_count(model: Any, step: int, limit: int | None) -> int:
    count = steps_per_execution(model)
    return count if limit is None else max(min(count, limit - step), 0)


def _numbers(logs: Mapping[str, Any]) -> dict[str, Any]:
    arrays = {name: np.asarray(value) for name, value in logs.items()}
    return {name: float(value) if value.ndim == 0 else value for name, value in arrays.items()}


def _in_order(keras: Any, model: Any, logs: dict[str, Any]) -> Any:
    if is_keras_3(keras):
        return model._flatten_metrics_in_order(logs)
    return sys.modules[keras.Model.__module__].flatten_metrics_in_order(logs, model.metrics_names)
