"""Saves and restores all that `fit` needs to go on from a step."""

from __future__ import annotations

import dataclasses
import json
import os
import uuid
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from treadle._arguments import at_least
from treadle._errors import ArgumentError, Error
from treadle._feed import Feed, _canonical_folder
from treadle._remote_files import enable_remote_files
from treadle.keras import _archive, _owners, _strategy
from treadle.keras._models import metric_variables, model_variables, optimizer_variables
from treadle.keras._rows import Rows, is_stream
from treadle.keras._steps import Steps, build_eagerly

# What Keras's callbacks remember from one epoch to the next.
_CALLBACK_STATE = {
    "EarlyStopping": ("best", "best_epoch", "stopped_epoch", "wait"),
    "ModelCheckpoint": ("best",),
    "ReduceLROnPlateau": ("best", "cooldown_counter", "wait"),
}


class BackupAndRestore(tf.keras.callbacks.Callback):  # type: ignore[misc]
    """A callback that saves and restores the model, the optimizer and the feed's position together.

    A `fit` that finds a backup goes on from the step after it, also in the middle of an epoch and
    on another number of workers. Give it to `fit` on every worker. It works with Keras 3 and with
    tf-keras, and needs no `steps_per_epoch`.

    Args:
        path: The backup's folder, which all workers must be able to read. `treadle.path` says
            where a relative path leads.
        feed: The feed that `fit` trains on.
        save_freq: The number of steps between saves, or "epoch". Either way, there is a save at
            the end of each epoch.
        delete_checkpoint: Whether to remove the backup once `fit` has finished. By default it is
            removed, unless the feed has a ledger, whose rows do not come again.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        feed: Feed,
        save_freq: int | str = "epoch",
        *,
        delete_checkpoint: bool | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(feed, Feed):
            raise ArgumentError(
                f"feed must be the treadle.Feed that fit trains on, not {type(feed).__name__}"
            )
        if feed._arguments["watch"] and not feed._arguments["ledger"]:
            raise ArgumentError("a stream can be resumed only with a ledger; give it ledger=")
        if isinstance(save_freq, str) and save_freq != "epoch":
            raise ArgumentError(f'save_freq must be "epoch" or a number of steps: {save_freq!r}')
        self.path, self.feed = _canonical_folder(path), feed
        self.save_freq = save_freq if save_freq == "epoch" else at_least(1, "save_freq", save_freq)
        self.delete_checkpoint = (
            not is_stream(feed) if delete_checkpoint is None else delete_checkpoint
        )

    def _refuse_other_loops(self, logs: Any = None) -> None:
        raise Error(
            "treadle.keras.BackupAndRestore works only in Model.fit on the TensorFlow backend, "
            "with feed.distribute(strategy, transform) or feed.dataset().map(transform) as its data"
        )

    # Treadle's own loop takes this callback out of the list.
    on_train_begin = _refuse_other_loops


@dataclasses.dataclass
class Progress:
    """How far `fit` has come: an epoch, the steps taken in it, and the logs of the last one."""

    epoch: int
    step: int = 0
    has_all_rows: bool = False
    logs: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _Fits:
    """The calls of `fit` that have returned, for one model and one backup folder."""

    path: str
    histories: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    is_stopped: bool = False


_fits: weakref.WeakKeyDictionary[Any, dict[str, _Fits]] = weakref.WeakKeyDictionary()


class Backups:
    """Does the work of a BackupAndRestore in one `fit`. All workers must make the same calls."""

    def __init__(
        self, callback: BackupAndRestore, keras: Any, model: Any, rows: Rows, others: Sequence[Any]
    ) -> None:
        self._callback, self._keras, self._model, self._rows = callback, keras, model, rows
        self._feed, self._folder = callback.feed, callback.path
        self._strategy, self._history = model.distribute_strategy, model.history
        self._is_chief = _strategy.index_in(self._strategy) == 0
        if rows.feed is not self._feed:
            raise ArgumentError("BackupAndRestore was given another feed than fit trains on")
        if rows.is_contested:
            raise Error(
                "these workers share the feed's rows but not a model, so one backup cannot restore "
                "them; make the model within the scope of treadle.keras.strategy()"
            )
        if "://" in self._folder:
            enable_remote_files()
        self._stateful = [
            (f"{kind}-{number}", each, names)
            for kind, names in _CALLBACK_STATE.items()
            for number, each in enumerate(
                each for each in others if isinstance(each, getattr(keras.callbacks, kind))
            )
        ]
        # A stream's ledger knows which rows are left, whichever fit has trained the others.
        if rows.is_stream:
            self._fits = _Fits(_archive.path_in(self._folder, 0))
        else:
            of_model = _fits.setdefault(model, {})
            if self._folder not in of_model:
                of_model[self._folder] = _Fits(_owners.claim(self._folder, model, self._feed))
            self._fits = of_model[self._folder]
        self._path = self._fits.path
        _owners.note_fit(self._path, has_returned=self._fits.is_stopped)
        self._unsaved_steps, self._feed_epoch = 0, 0
        self._position: dict[str, Any] | None = None
        self._saved: Any = None
        self._of_epoch: dict[str, list[Any]] = {}

    def skips(self) -> bool:
        """Whether this fit must leave the backup to another, of the same model and folder."""
        if self._fits.is_stopped:
            _set_history(self._history, {"epoch": [], "history": {}})
            return True
        if self._model.run_eagerly:  # no trace has made the variables
            build_eagerly(self._keras, self._model, self._rows.data_spec)
        with _archive.read(self._path) as archive:
            found = _strategy.exchange(self._strategy, archive and archive.header["id"])
            if len(set(found)) > 1:
                raise Error(
                    f"the workers do not all find the same backup in {self._folder}; "
                    "give them one folder that all can read, such as one on HDFS"
                )
            number = len(self._fits.histories)
            if archive is None or self._rows.is_stream or len(_earlier_fits(archive)) <= number:
                return False
            variables = model_variables(self._model)
            self._assign("model", variables, archive.size("model"), archive.arrays("model"))
            history = _earlier_fits(archive)[number]
        self._note_return(history)
        _set_history(self._history, history)
        if self._is_chief:
            print(f"Skipping a fit that had finished before {self._path} was saved", flush=True)
        return True

    def restore(self, start: Progress, epochs: int) -> Progress:
        """Returns where to go on from, which is `start` if there is no backup."""
        with _archive.read(self._path) as archive:
            progress = start if archive is None else self._load(archive)
        _strategy.exchange(self._strategy, None)  # all must have read it before the next save
        if self._is_chief:
            _archive.remove_unfinished(self._folder)
        if not self._rows.is_stream:
            return progress
        if archive is None:  # a ledger moves on by itself, and only a position takes it back
            self.save(start, None)
        elif progress.epoch >= epochs or (progress.step == 0 and self._model.stop_training):
            self._model.stop_training = False
            _set_history(self._history, {"epoch": [], "history": {}})
            return start  # the last fit has finished, and this one is for the files since then
        return progress

    def _load(self, archive: _archive.Archive) -> Progress:
        header, progress = archive.header, Progress(**archive.header["progress"])
        self._feed.load_state_dict(header["position"])
        self._position = header["position"]
        # Other variables get a more exact error below. Nothing of the model has been changed yet.
        if all(archive.size(group) == len(each) for group, each in self._variables().items()):
            _owners.check(self._path, self._model)
        for group, variables in self._variables().items():
            self._assign(group, variables, archive.size(group), archive.arrays(group))
        if progress.step > 0:
            self._of_epoch = {
                "metrics": list(archive.arrays("metrics")),
                "optimizer": [_first_copy(each).numpy() for each in self._scalars()],
            }
        for key, callback, _ in self._stateful:
            for name, value in header["callbacks"].get(key, {}).items():
                setattr(callback, name, value)
            if archive.size(key):
                callback.best_weights = list(archive.arrays(key))
        self._model.stop_training = header["stop_training"]
        if "history" in header and len(_earlier_fits(archive)) == len(self._fits.histories):
            _set_history(self._history, header["history"])
        if self._is_chief:
            where = f"after step {progress.step} of" if progress.step else "at the start of"
            print(f"Resuming {where} epoch {progress.epoch + 1}, from {self._path}", flush=True)
        return progress

    def restore_epoch(self) -> None:
        """Undoes the second beginning of an epoch, which resets metrics and may lower the rate."""
        for variable, value in zip(self._scalars(), self._of_epoch.pop("optimizer")):
            _assign(variable, value)
        variables, values = metric_variables(self._model), self._of_epoch.pop("metrics")
        if [tuple(each.shape) for each in variables] != [each.shape for each in values]:
            return  # the script has other metrics now, so they cover the rest of the epoch
        for variable, value in zip(variables, values):
            is_sum = variable.aggregation == tf.VariableAggregation.SUM
            for index, copy in enumerate(_copies(variable)):
                holds_it = not is_sum or (self._is_chief and index == 0)
                copy.assign(value if holds_it else np.zeros_like(value))

    def begin_iteration(self) -> None:
        self._feed_epoch = self._feed.epoch

    def note_steps(self, count: int, progress: Progress, steps: Steps) -> None:
        self._unsaved_steps += count
        frequency = self._callback.save_freq
        if isinstance(frequency, int) and self._unsaved_steps >= frequency:
            self.save(progress, steps)

    def save(self, progress: Progress, steps: Steps | None) -> None:
        """Saves, unless the feed's step is only partly trained, or nothing has changed."""
        if steps is not None and steps.fetched % self._rows.parts:
            return
        moment = progress.epoch, progress.step, progress.has_all_rows
        if moment == self._saved:
            return
        # Reading a metric sums it over the workers, so all of them must read it.
        metrics = [each.numpy() for each in metric_variables(self._model) if progress.step > 0]
        if self._is_chief:
            self._write(progress, steps, metrics)
        self._saved, self._unsaved_steps = moment, 0

    def _write(self, progress: Progress, steps: Steps | None, metrics: list[Any]) -> None:
        # Validation may have iterated the same feed since the epoch's last step.
        if self._position is None or (steps is not None and progress.step > 0):
            trained = None if steps is None else steps.fetched // self._rows.parts
            self._position = self._feed.state_dict(steps=trained)
        logs = {name: np.asarray(value).tolist() for name, value in progress.logs.items()}
        has_all_rows = progress.step > 0 and self._has_all_rows(progress, steps)
        stored = Progress(progress.epoch, progress.step, has_all_rows, logs)
        groups = {
            group: [_first_copy(each) for each in variables]
            for group, variables in self._variables().items()
        }
        callbacks = {}
        for key, callback, names in self._stateful:
            values = {name: getattr(callback, name, None) for name in names}
            callbacks[key] = {name: np.asarray(value).tolist() for name, value in values.items()}
            groups[key] = getattr(callback, "best_weights", None) or []
        header = {
            "id": uuid.uuid4().hex,
            "progress": dataclasses.asdict(stored),
            "stop_training": bool(self._model.stop_training),
            "position": self._position,
            "callbacks": callbacks,
            "history": _copy_history(self._history),
            "earlier_fits": self._fits.histories,
        }
        _archive.write(self._path, header, {**groups, "metrics": metrics})

    def _has_all_rows(self, progress: Progress, steps: Steps | None) -> bool:
        """Whether the next iteration from the saved position belongs to the next epoch."""
        assert self._position is not None
        if self._rows.is_stream:
            return False  # it has only the rows that are left
        if steps is None:
            return progress.has_all_rows
        return bool(self._position["first_epoch"] > self._feed_epoch)

    def finish(self, is_stopped: bool) -> None:
        self._fits.is_stopped = is_stopped
        self._note_return(_copy_history(self._history))
        if self._is_chief and self._callback.delete_checkpoint and not is_stopped:
            _archive.remove(self._path)

    def _note_return(self, history: dict[str, Any]) -> None:
        _owners.note_fit(self._path, has_returned=True)
        self._fits.histories.append(history)

    def _variables(self) -> dict[str, list[Any]]:
        return {
            "model": model_variables(self._model),
            "optimizer": optimizer_variables(self._keras, self._model),
        }

    def _scalars(self) -> list[Any]:
        """Returns the optimizer's variables that a schedule may set."""
        return [each for each in self._variables()["optimizer"] if each.shape.rank == 0]

    def _assign(self, group: str, variables: list[Any], size: int, arrays: Iterable[Any]) -> None:
        def refuse(difference: str) -> Error:
            return Error(
                f"the backup {self._path} is of another {group}: {difference}; "
                "make the same one as before, or remove the backup to train from the start"
            )

        if size != len(variables):
            raise refuse(f"it has {size} variables, and this one has {len(variables)}")
        for variable, array in zip(variables, arrays):
            dtype = variable.dtype.as_numpy_dtype
            if array.dtype.kind == "V":  # NumPy stores bfloat16 as bytes
                array = array.view(dtype)
            if array.shape != tuple(variable.shape) or array.dtype != dtype:
                raise refuse(
                    f"it has {array.dtype}{list(array.shape)} for {variable.name}, "
                    f"which is {variable.dtype.name}{list(variable.shape)}"
                )
            _assign(variable, array)


def _earlier_fits(archive: _archive.Archive) -> list[dict[str, Any]]:
    """Returns the histories of the fits that had returned before the one that saved the backup."""
    return list(archive.header.get("earlier_fits", ()))


def _copy_history(history: Any) -> dict[str, Any]:
    """Returns a copy that JSON can hold. A callback may have put anything in the logs."""

    def plain(value: Any) -> Any:
        return np.asarray(value).tolist() if hasattr(value, "__array__") else str(value)

    parts = {"epoch": history.epoch, "history": history.history}
    return dict(json.loads(json.dumps(parts, default=plain, skipkeys=True)))


def _set_history(history: Any, stored: dict[str, Any]) -> None:
    history.epoch = list(stored["epoch"])
    history.history = {name: list(values) for name, values in stored["history"].items()}


def _copies(variable: Any) -> Any:
    """Returns this worker's copies, which can be read and set without the other workers."""
    return variable.values if isinstance(variable, tf.distribute.DistributedValues) else [variable]


def _first_copy(variable: Any) -> Any:
    return _copies(variable)[0]


def _assign(variable: Any, value: Any) -> None:
    for copy in _copies(variable):
        copy.assign(value)
