"""Tells the feed service what the script's own iterator knows of a tf.data pipeline.

The service sees what the pipeline fetches, and a shuffle or a prefetch may fetch a whole epoch for
its first element. Only the script's iterator can tell such a peek from a loop, and knows the stages
that batches may wait in. So the datasets that are made from a feed's, and their iterators, are
given a subclass of their own class. They also record their stages, for Keras's loop to run again.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from treadle._declaration import Declaration

# These stages read their input once for each iteration of their own, and not before they are asked.
_BATCHING_STAGES = ("batch", "padded_batch", "ragged_batch", "sparse_batch")
_STAGES = (
    *_BATCHING_STAGES,
    "enumerate",
    "filter",
    "flat_map",
    "ignore_errors",
    "interleave",
    "map",
    "prefetch",
    "shuffle",
    "skip",
    "take",
    "take_while",
    "unbatch",
    "unique",
)


# These give at most one element for each that they are given, in order, and hold none back.
_PASSING_STAGES = ("enumerate", "map", "skip", "take", "take_while")

UNKNOWN_LOOK_AHEAD = -1


@dataclasses.dataclass(frozen=True)
class Origin:
    """How a dataset was made from a feed. `strategy` is None unless that was by `distribute`.

    At most `look_ahead` batches wait in the stages, each of which is a `map` or a `prefetch`.
    """

    feed: Any
    strategy: Any
    is_padded: bool
    stages: tuple[tuple[str, Mapping[str, Any]], ...] = ()
    look_ahead: int = 0


@dataclasses.dataclass(frozen=True)
class _Pipeline:
    """What is known of the stages after a feed.

    An element has at most `rows` rows, and at most `look_ahead` batches wait in the stages.
    """

    spec: Callable[..., bytes]
    batch_size: int
    rows: int
    look_ahead: int
    origin: Origin | None
    has_one_element: bool = False

    def after(self, stage: str, arguments: Mapping[str, Any]) -> _Pipeline | None:
        """Returns None if an element may be larger than a batch, and so be more than a peek."""
        rows = 1 if stage == "unbatch" else self.rows
        if stage in _BATCHING_STAGES:
            size = arguments["batch_size"]
            if not isinstance(size, int) or rows * size > self.batch_size:
                return None
            rows *= size
        count = arguments.get("count") if stage == "take" else None
        look_ahead, origin = self._look_ahead_after(stage, arguments), None
        if self.origin is not None and stage in ("map", "prefetch"):
            given = {name: value for name, value in arguments.items() if name != "self"}
            stages = (*self.origin.stages, (stage, given))
            origin = dataclasses.replace(self.origin, stages=stages, look_ahead=look_ahead)
        return dataclasses.replace(
            self,
            rows=rows,
            look_ahead=look_ahead,
            origin=origin,
            has_one_element=self.has_one_element or (isinstance(count, int) and count == 1),
        )

    def _look_ahead_after(self, stage: str, arguments: Mapping[str, Any]) -> int:
        if self.look_ahead == UNKNOWN_LOOK_AHEAD:
            return UNKNOWN_LOOK_AHEAD
        if stage in _PASSING_STAGES and arguments.get("num_parallel_calls") is None:
            return self.look_ahead
        size = arguments.get("buffer_size")
        if stage == "prefetch" and isinstance(size, int) and size >= 0:
            return self.look_ahead + size + 1
        return UNKNOWN_LOOK_AHEAD


class _Declaration:
    """Declares the feed's next iteration a peek. That stands unless it is withdrawn."""

    def __init__(self, pipeline: _Pipeline) -> None:
        self._pipeline = pipeline
        self._declared: Declaration | None = None
        self._is_over = False
        self.has_element = False

    def allows_element(self) -> bool:
        """Is called before each element, and says whether the iteration is still a peek."""
        if self._is_over or self._declared is not None:
            return not self._is_over and self._pipeline.has_one_element
        self._declared = Declaration(self._pipeline.spec(look_ahead=self._pipeline.look_ahead))
        return True

    def withdraw(self) -> None:
        try:
            if self._declared is not None:
                self._declared.withdraw()
        finally:
            self.close()

    def close(self) -> None:
        declared, self._declared, self._is_over = self._declared, None, True
        if declared is not None:
            declared.close()


def declaring(dataset: Any, spec: Callable[..., bytes], batch_size: int, origin: Origin) -> Any:
    """Makes a feed's dataset declare its peeks. `spec` describes the feed, given a look-ahead."""
    return _follow(dataset, _Pipeline(spec, batch_size, batch_size, look_ahead=0, origin=origin))


def origin_of(data: Any) -> Origin | None:
    """Returns None unless the data is a feed's, with no stages but `map` and `prefetch`."""
    pipeline: _Pipeline | None = getattr(data, "_treadle_pipeline", None)
    return None if pipeline is None else pipeline.origin


def source_of(data: Any) -> Origin | None:
    """Returns the origin of a feed's dataset that the data is made from, by any stages."""
    pending = [data]
    while pending:
        dataset = pending.pop()
        origin = origin_of(dataset)
        if origin is not None:
            return origin
        if isinstance(dataset, tf.data.Dataset):
            pending += dataset._inputs()
        elif isinstance(dataset, tf.distribute.DistributedDataset):
            pending += getattr(dataset, "_datasets", ())
            pending.append(getattr(dataset, "_original_dataset", None))
    return None


def _follow(dataset: Any, pipeline: _Pipeline | None) -> Any:
    if pipeline is not None and tf.executing_eagerly():
        dataset.__class__ = _dataset_class(dataset.__class__)
        dataset._treadle_pipeline = pipeline
    return dataset


@functools.cache
def _dataset_class(base: Any) -> Any:
    if hasattr(base, "_treadle_pipeline"):  # some stages return their input
        return base

    def iterate(self: Any) -> Any:
        iterator = base.__iter__(self)
        if tf.executing_eagerly():
            iterator._treadle_declaration = _Declaration(self._treadle_pipeline)
            iterator.__class__ = _iterator_class(iterator.__class__)
        return iterator

    def stage(name: str) -> Callable[..., Any]:
        method = getattr(base, name)

        @functools.wraps(method)
        def add(self: Any, *args: Any, **kwargs: Any) -> Any:
            staged = method(self, *args, **kwargs)
            arguments = inspect.signature(method).bind(self, *args, **kwargs).arguments
            return _follow(staged, self._treadle_pipeline.after(name, arguments))

        return add

    stages = {name: stage(name) for name in _STAGES if hasattr(base, name)}
    return type(base.__name__, (base,), {"_treadle_pipeline": None, "__iter__": iterate, **stages})


@functools.cache
def _iterator_class(base: Any) -> Any:
    """An iterator leaves this class as soon as it is more than a peek, so a loop pays nothing."""

    def withdraw(self: Any) -> Any:
        self.__class__ = base
        self._treadle_declaration.withdraw()
        return self

    def taking(name: str) -> Callable[..., Any]:
        def take(self: Any, *args: Any, **kwargs: Any) -> Any:
            declaration = self._treadle_declaration
            if not tf.executing_eagerly() or not declaration.allows_element():
                return getattr(withdraw(self), name)(*args, **kwargs)
            self.__class__ = base  # its methods call each other
            try:
                element = getattr(self, name)(*args, **kwargs)
            except BaseException:
                if not declaration.has_element:  # an empty iteration is no peek
                    declaration.withdraw()
                declaration.close()
                raise
            self.__class__, declaration.has_element = declared, True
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
