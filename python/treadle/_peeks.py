"""Tells the feed service when a script takes only the first element of a tf.data pipeline.

The service sees what the pipeline fetches, and a shuffle or a prefetch may fetch a whole epoch for
its first element. Only the script's own iterator can tell that from a loop. So the datasets that
are made from a feed's, and their iterators, are given a subclass of their own class.
"""

from __future__ import annotations

import functools
import socket
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from treadle import _client, _frames

# These stages read their input once for each iteration of their own, and not before they are asked.
_STAGES = (
    "batch",
    "bucket_by_sequence_length",
    "enumerate",
    "filter",
    "flat_map",
    "group_by_window",
    "ignore_errors",
    "interleave",
    "map",
    "padded_batch",
    "prefetch",
    "ragged_batch",
    "rebatch",
    "scan",
    "shuffle",
    "skip",
    "sparse_batch",
    "take",
    "take_while",
    "unbatch",
    "unique",
    "window",
)


class _Declaration:
    """Declares the feed's next iteration a peek. That stands unless it is withdrawn."""

    def __init__(self, spec: bytes, is_single: bool) -> None:
        self._spec, self._is_single = spec, is_single
        self._connection: socket.socket | None = None
        self.has_element = False

    def allows_element(self) -> bool:
        """Is called before each element, and says whether the iteration is still a peek."""
        if self._connection is not None:
            return self._is_single
        self._connection, key = _client.connect()
        _frames.exchange(self._connection, _frames.request(_frames.Kind.PEEK, self._spec, key))
        return True

    def withdraw(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with connection:
                _frames.exchange(connection, _frames.frame(_frames.Kind.CLOSE))

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()


def declaring(dataset: Any, spec: bytes, is_single: bool = False) -> Any:
    """Makes a dataset declare its peeks. `is_single` says that it has been cut to one element."""
    if tf.executing_eagerly():
        dataset.__class__ = _dataset_class(dataset.__class__)
        dataset._treadle_peeks = spec, is_single
    return dataset


@functools.cache
def _dataset_class(base: Any) -> Any:
    if hasattr(base, "_treadle_peeks"):  # some stages return their input
        return base

    def iterate(self: Any) -> Any:
        iterator = base.__iter__(self)
        if tf.executing_eagerly():
            iterator._treadle_declaration = _Declaration(*self._treadle_peeks)
            iterator.__class__ = _iterator_class(iterator.__class__)
        return iterator

    def stage(name: str) -> Callable[..., Any]:
        method = getattr(base, name)

        @functools.wraps(method)
        def add(self: Any, *args: Any, **kwargs: Any) -> Any:
            spec, is_single = self._treadle_peeks
            count = (args[0] if args else kwargs.get("count")) if name == "take" else None
            is_cut = isinstance(count, int) and count == 1
            return declaring(method(self, *args, **kwargs), spec, is_single or is_cut)

        return add

    stages = {name: stage(name) for name in _STAGES if hasattr(base, name)}
    return type(base.__name__, (base,), {"_treadle_peeks": None, "__iter__": iterate, **stages})


@functools.cache
def _iterator_class(base: Any) -> Any:
    """An iterator leaves this class as soon as it is more than a peek, so a loop pays nothing."""

    def withdraw(self: Any) -> Any:
        self.__class__ = base
        self._treadle_declaration.withdraw()
        return self

    def taking(name: str) -> Callable[..., Any]:
        def take(self: Any, *args: Any, **kwargs: Any) -> Any:
            if not tf.executing_eagerly() or not self._treadle_declaration.allows_element():
                return getattr(withdraw(self), name)(*args, **kwargs)
            self.__class__ = base  # its methods call each other
            try:
                element = getattr(self, name)(*args, **kwargs)
            except BaseException:
                if not self._treadle_declaration.has_element:  # an empty iteration is no peek
                    withdraw(self)
                raise
            self.__class__, self._treadle_declaration.has_element = declared, True
            return element

        return take

    members = {
        "__next__": taking("__next__"),
        "get_next": taking("get_next"),
        "get_next_as_optional": lambda self: withdraw(self).get_next_as_optional(),
        # A tf.function asks for this when it is given the iterator, and may then take any number.
        "_type_spec": property(lambda self: withdraw(self)._type_spec),
    }
    declared = type(base.__name__, (base,), members)
    return declared
