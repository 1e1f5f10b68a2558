"""Checks a feed's arguments, so that a mistake is reported where it is made."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, Union

from treadle import _task
from treadle._errors import ArgumentError

Paths = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]]]


def inputs_of(paths: Any) -> list[list[str]]:
    """Returns the absolute paths of each input. Only a dict of paths has several inputs."""
    if not isinstance(paths, Mapping):
        return [_absolute(paths)]
    if not paths or not all(isinstance(name, str) and name for name in paths):
        raise ArgumentError(f"a dict of paths maps each feature's name to its files, not {paths!r}")
    return [_absolute(each) for each in paths.values()]


def _absolute(paths: Any) -> list[str]:
    many = isinstance(paths, Iterable) and not isinstance(paths, (str, bytes, Mapping))
    listed = list(paths) if many else [paths]
    # A set's order differs from one process to the next.
    resolved = _task.resolve(
        sorted(listed, key=str) if isinstance(paths, (set, frozenset)) else listed
    )
    if not resolved:
        raise ArgumentError("paths is empty")
    return resolved


def at_least(least: int, argument: str, value: Any) -> int:
    if not hasattr(value, "__index__") or not least <= operator.index(value) < 2**63:
        raise ArgumentError(f"{argument} must be an integer of at least {least}, not {value!r}")
    return operator.index(value)


def one_of(argument: str, value: Any, *choices: Any) -> Any:
    # Types are compared too: header=0 means the opposite of header=False to a pandas user.
    if value is not None and not any(value == c and type(value) is type(c) for c in choices):
        listed = " or ".join(map(repr, choices))
        raise ArgumentError(f"{argument} must be {listed}, not {value!r}")
    return value


def text(argument: str, value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise ArgumentError(f"{argument} must be a string, not {value!r}")
    return value


def texts(argument: str, value: Any) -> list[str] | None:
    """Returns the strings sorted: their order means nothing, and workers must send the same."""
    if value is None:
        return None
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(each, str) for each in listed):
        raise ArgumentError(f"{argument} must be a string or a list of strings, not {value!r}")
    return sorted(set(listed))
