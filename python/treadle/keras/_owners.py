"""Gives each model that a script trains a backup of its own, when they share a folder."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from typing import Any, NamedTuple

import tensorflow as tf

from treadle._errors import Error
from treadle._feed import Feed
from treadle.keras import _archive
from treadle.keras._models import layers_of


class _Settings(NamedTuple):
    """What tells the models of a search or of a cross-validation apart."""

    model: str
    feed: str


@dataclasses.dataclass
class _Owner:
    """The model of this process that has last been trained with a backup."""

    settings: _Settings
    has_returned: bool = False


_owners: dict[str, _Owner] = {}
# This has each model's settings from before its first fit, which may change them.
_claims: weakref.WeakKeyDictionary[Any, _Settings] = weakref.WeakKeyDictionary()


def claim(folder: str, model: Any, feed: Feed) -> str:
    """Returns the path of a new model's backup, which is the first whose fit has not returned.

    If that fit has raised, the script may be trying its model again. Or it may have begun anew with
    an earlier one, as when a notebook's cell is run again. The settings tell which.
    """
    settings, earlier = _claims.setdefault(model, _settings_of(model, feed)), []
    for number in itertools.count():
        path = _archive.path_in(folder, number)
        if path not in _owners or not _owners[path].has_returned:
            break
        earlier.append(path)
    if path in _owners:
        path = next((each for each in (path, *earlier) if _owners[each].settings == settings), path)
    if path not in _owners or not tf.io.gfile.exists(path):
        _owners[path] = _Owner(settings)
    return path


def check(path: str, model: Any) -> None:
    """Refuses to resume the backup that a model with other settings has left in this process."""
    if (
        path in _owners
        and model in _claims
        and _owners[path].settings.model != _claims[model].model
    ):
        raise Error(
            f"{path} is of a model with other settings, whose fit has raised; give this model a "
            "path of its own, or remove the backup to train from the start"
        )


def note_fit(path: str, *, has_returned: bool) -> None:
    if path in _owners:
        _owners[path].has_returned = has_returned


def _settings_of(model: Any, feed: Feed) -> _Settings:
    numbers = [
        value
        for layer in layers_of(model)
        for name, value in vars(layer).items()
        if type(value) in (int, float) and not name.startswith("_")
    ]
    optimizer = {**model.optimizer.get_config(), "name": None} if model.optimizer else None
    return _Settings(repr((numbers, optimizer)), repr({**feed._arguments, "object": None}))
