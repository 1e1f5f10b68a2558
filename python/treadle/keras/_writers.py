"""Keeps workers that run the same script from spoiling each other's files.

Keras 3 has no notion of a chief, so every worker writes whatever the script or a callback saves.
"""

from __future__ import annotations

import collections
import copy
import hashlib
import os
import socket
import sys
import tempfile
import uuid
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from treadle._errors import Error
from treadle.keras import _strategy
from treadle.keras._models import is_keras_3

# These callbacks write to the path in this attribute. tf-keras handles all but the first itself.
_PATHS = {
    "CSVLogger": "filename",
    "ModelCheckpoint": "filepath",
    "TensorBoard": "log_dir",
    "BackupAndRestore": "backup_dir",
}
_WRITE_LIMIT_MS = 3600 * 1000
# How often this worker has been asked to write each folder.
_writes: collections.Counter[str] = collections.Counter()


def one_for_each_path(keras: Any, strategy: Any, callbacks: list[Any]) -> list[Any]:
    """Returns this worker's callbacks, without those whose path an earlier worker writes."""
    places = [_place(keras, callback) for callback in callbacks]
    workers = _strategy.exchange(strategy, [each for each in places if each])
    taken = {place for theirs in workers[: _strategy.index_in(strategy)] for place in theirs}
    kept = []
    for callback, place in zip(callbacks, places):
        if place not in taken:
            kept.append(callback)
        elif isinstance(callback, keras.callbacks.BackupAndRestore):
            reader = copy.copy(callback)  # it must still restore
            reader.save_freq, reader.delete_checkpoint = sys.maxsize, False
            kept.append(reader)
    return kept


def _place(keras: Any, callback: Any) -> str | None:
    for kind, attribute in _PATHS.items():
        is_ours = is_keras_3(keras) or kind == "CSVLogger"
        if is_ours and isinstance(callback, getattr(keras.callbacks, kind)):
            return f"{kind} {_where(getattr(callback, attribute))}"
    return None


def _where(given: Any) -> str:
    path = os.fspath(given)
    return path.rstrip("/") if "://" in path else f"{socket.gethostname()}:{os.path.abspath(path)}"


def save(write: Callable[[Any], Any], path: Any) -> Any:
    """Has `write` save a model's file beside its path, and then moves it into place.

    Any number of workers may do this at once. None waits for another, so the script may also save
    on the chief alone.
    """
    if not isinstance(path, (str, os.PathLike)) or "://" in os.fspath(path):
        return write(path)  # a remote file appears only once it is whole
    parent, name = os.path.split(os.path.abspath(path))
    os.makedirs(parent, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=parent) as folder:
        result = write(os.path.join(folder, name))
        for written in os.listdir(folder):  # weights may be in shards
            os.replace(os.path.join(folder, written), os.path.join(parent, written))
    return result


def write_once(write: Callable[[], Any], path: Any) -> None:
    """Lets the first worker that comes write a folder. Others that come wait until it has.

    Workers number an export's variables differently, so their files must never be mixed.
    """
    place = _where(path)
    _writes[place] += 1
    key = "treadle/" + hashlib.sha256(f"{place} {_writes[place]}".encode()).hexdigest()
    store = context.context()
    try:
        store.set_config_key_value(f"{key}/writer", uuid.uuid4().hex)
    except tf.errors.AlreadyExistsError:
        # The wait also ends, with an error, if the writer dies.
        if store.get_config_key_value(f"{key}/outcome", _WRITE_LIMIT_MS) != "written":
            raise Error(f"another worker has failed to write {path}; its log says why") from None
        return
    outcome = "failed"
    try:
        write()
        outcome = "written"
    finally:
        store.set_config_key_value(f"{key}/outcome", outcome)
