"""The stored form of a backup: one zip file, so that a rename replaces all of it at once.

It holds `backup.json`, and the arrays `<group>/<number>.npy`. The JSON has the format's name and
version, and the number of arrays in each group.
"""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from treadle._errors import Error

_FORMAT, _VERSION = "treadle-keras-backup", 1
_HEADER = "backup.json"
_UNFINISHED = "unfinished-backup-"


def path_in(folder: str, earlier_models: int) -> str:
    """Returns where a model's backup is, given how many the script has trained there before it."""
    return f"{folder}/backup-{earlier_models + 1}.zip" if earlier_models else f"{folder}/backup.zip"


def write(path: str, header: Mapping[str, Any], groups: Mapping[str, Sequence[Any]]) -> None:
    """Replaces a backup. Only one array of the groups is copied at a time."""
    folder = posixpath.dirname(path)
    tf.io.gfile.makedirs(folder)
    temporary = f"{folder}/{_UNFINISHED}{uuid.uuid4().hex}"
    sizes = {group: len(values) for group, values in groups.items()}
    described = {"format": _FORMAT, "version": _VERSION, "groups": sizes, **header}
    with tf.io.gfile.GFile(temporary, "wb") as file, zipfile.ZipFile(_Stream(file), "w") as archive:
        archive.writestr(_HEADER, json.dumps(described))
        for group, values in groups.items():
            for number, value in enumerate(values):
                with archive.open(f"{group}/{number}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)
    if os.path.exists(temporary):  # a local file must be on the disk before the old one goes
        with open(temporary, "rb") as local:
            os.fsync(local.fileno())
    tf.io.gfile.rename(temporary, path, overwrite=True)


class _Stream:
    """Keeps zipfile from seeking and flushing, which remote files cannot do, or only slowly."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, data: Any) -> int:
        data = bytes(data)
        self._file.write(data)
        return len(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


class Archive:
    """An open backup."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.header: dict[str, Any] = json.loads(archive.read(_HEADER))

    def size(self, group: str) -> int:
        return int(self.header["groups"].get(group, 0))

    def arrays(self, group: str) -> Iterator[Any]:
        for number in range(self.size(group)):
            with self._archive.open(f"{group}/{number}.npy") as member:
                yield np.lib.format.read_array(member, allow_pickle=False)


@contextlib.contextmanager
def read(path: str) -> Iterator[Archive | None]:
    """Opens a backup, if there is one."""
    if not tf.io.gfile.exists(path):
        yield None
        return
    damage = f"{path} is damaged, or is not a backup; remove it to train from the start"
    try:
        with tf.io.gfile.GFile(path, "rb") as file, zipfile.ZipFile(file) as opened:
            archive = Archive(opened) if _HEADER in opened.namelist() else None
            if archive is None or archive.header.get("format") != _FORMAT:
                raise Error(damage)
            if archive.header["version"] > _VERSION:
                raise Error(f"{path} was saved by a later release of Treadle; resume with that one")
            yield archive
    except (zipfile.BadZipFile, tf.errors.InvalidArgumentError) as error:
        raise Error(f"{damage} ({error})") from error


def remove_unfinished(folder: str) -> None:
    """Removes what saves that were killed have left."""
    for name in tf.io.gfile.listdir(folder) if tf.io.gfile.exists(folder) else ():
        if name.startswith(_UNFINISHED):
            tf.io.gfile.remove(f"{folder}/{name}")


def remove(path: str) -> None:
    """Removes a backup, and its folder unless that holds anything else."""
    if tf.io.gfile.exists(path):
        tf.io.gfile.remove(path)
    folder = posixpath.dirname(path)
    if tf.io.gfile.exists(folder) and not tf.io.gfile.listdir(folder):
        tf.io.gfile.rmtree(folder)
