"""Finds out which DataLoader is reading a dataset, and follows the script's loop over it.

PyTorch tells a dataset nothing of its loader. But a loader that batches again, or a trainer that
shares the batches out again, would give wrong rows in silence, and a loader's workers fetch far
more than a peek takes. So the loader is looked for while it begins a loop.
"""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from torch.utils.data.dataloader import _BaseDataLoaderIter

_LIBRARIES = ("torch.utils.data.", "torchdata.", "accelerate.", "lightning.", "pytorch_lightning.")
# These bound the search of a dataset for the datasets that it wraps.
_MOST_WRAPPERS, _MOST_PARTS = 8, 1000

T = TypeVar("T")


class Follower(Protocol):
    """Is told how the script's loops over a loader with workers go."""

    def is_current(self, loader: Loader) -> bool:
        """Whether workers that were started now would be told what the present ones have been."""

    def begin(self) -> None:
        """A loop begins, and the workers have fetched nothing for it yet."""

    def go_on(self) -> None:
        """The loop is more than a peek."""

    def end(self) -> None:
        """The script has been given every batch, and has asked for another."""

    def leave(self) -> None:
        """The script will take no more of this loop's batches."""


@dataclass(frozen=True)
class Loader:
    """A DataLoader that is running. Keeping this would keep its workers alive."""

    # This is None if Lightning iterates the dataset itself.
    iterator: Any
    under_lightning: bool
    # This is Accelerate's wrapper of the loader, or None.
    prepared: Any

    @property
    def dataset(self) -> Any:
        return None if self.iterator is None else self.iterator._dataset

    @property
    def batches_again(self) -> bool:
        return self.iterator is not None and bool(self.iterator._auto_collation)

    @property
    def held_batches(self) -> int:
        """How many batches a trainer takes from the loader before it trains on the first."""
        return int(self.under_lightning or self.prepared is not None)

    @property
    def is_dispatched(self) -> bool:
        """Whether Accelerate reads on one rank, and cuts each batch into parts for all."""
        return type(self.prepared).__name__ == "DataLoaderDispatcher"

    @property
    def is_shared_again(self) -> bool:
        """Whether Accelerate divides the loader's batches among several ranks."""
        if self.is_dispatched:
            return bool(self.prepared.state.num_processes > 1)
        return type(self.dataset).__name__ == "IterableDatasetShard"

    @property
    def resumes_by_skipping(self) -> bool:
        """Whether this is torchdata's loader, and its dataset has no state for it to save."""
        is_stateful = hasattr(self.iterator, "state_dict")
        methods = ("state_dict", "load_state_dict")
        return is_stateful and not all(hasattr(self.dataset, name) for name in methods)

    def follow(self, followers: list[Follower]) -> None:
        """Limits the loader to one worker, and gives its iterator a class that tells followers."""
        self.iterator._num_workers = 1
        self.iterator._treadle_followers = followers
        self.iterator._treadle_held = self.held_batches
        self.iterator.__class__ = _followed_class(self.iterator.__class__)

    def datasets(self, kind: type[T]) -> list[T]:
        """Returns those of a class that the loader's dataset is, or has among its attributes."""
        found: dict[int, Any] = {}
        level = [self.dataset]
        for _ in range(_MOST_WRAPPERS + 1):
            new = {id(each): each for each in level if id(each) not in found}
            found.update(new)
            level = [part for whole in new.values() for part in _parts(whole)]
        return [each for each in found.values() if isinstance(each, kind)]


def before_workers_start(prepare: Callable[[Loader], None]) -> None:
    """Has every loader with workers call a function, at the start of a loop that starts them."""
    initialize = _BaseDataLoaderIter.__init__

    @functools.wraps(initialize)
    def initialize_and_prepare(iterator: Any, *args: Any, **kwargs: Any) -> None:
        initialize(iterator, *args, **kwargs)
        if iterator._num_workers and (loader := running(iterator)):
            # If `prepare` raises, the iterator's destructor must find no workers to stop.
            iterator._shutdown = True
            prepare(loader)

    _BaseDataLoaderIter.__init__ = initialize_and_prepare


def running(iterator: Any = None) -> Loader | None:
    """Returns the innermost loader that has called this, or the one that has the given iterator."""
    callers = _callers()
    if iterator is None:
        iterator = next((each for each in callers if isinstance(each, _BaseDataLoaderIter)), None)
    by_class = {type(each).__name__: each for each in callers}
    under_lightning = "_PrefetchDataFetcher" in by_class
    if iterator is None and not under_lightning:
        return None
    prepared = by_class.get("DataLoaderDispatcher", by_class.get("DataLoaderShard"))
    return Loader(iterator, under_lightning, prepared)


def _callers() -> list[Any]:
    """Returns the libraries' objects whose methods have called this, the innermost first."""
    return [
        frame.f_locals.get("self")
        for frame, _ in traceback.walk_stack(sys._getframe(1))
        if frame.f_globals.get("__name__", "").startswith(_LIBRARIES)
    ]


def _parts(whole: Any) -> Iterable[Any]:
    if isinstance(whole, (list, tuple)):
        parts: Collection[Any] = whole
    elif isinstance(whole, dict):
        parts = whole.values()
    elif hasattr(whole, "__iter__") and hasattr(whole, "__dict__"):
        parts = vars(whole).values()
    else:
        return ()
    return parts if len(parts) <= _MOST_PARTS else ()


@functools.cache
def _followed_class(base: Any) -> Any:
    def put_index(self: Any) -> None:
        if self._send_idx == 0:
            for follower in self._treadle_followers:
                follower.begin()
        base._try_put_index(self)

    def take(self: Any) -> Any:
        if self._num_yielded > self._treadle_held:
            for follower in self._treadle_followers:
                follower.go_on()
        try:
            return base.__next__(self)
        except StopIteration:
            for follower in self._treadle_followers:
                follower.end()
            raise

    def reset(self: Any, loader: Any, first_iter: bool = False, **options: Any) -> None:
        if not first_iter:
            leave(self)
            now = running(self)
            # Persistent workers would keep the rank and the tail that they were started with.
            if not all(follower.is_current(now) for follower in self._treadle_followers):
                self._shutdown_workers()
                loader._iterator = loader._get_iterator()
                return
        base._reset(self, loader, first_iter, **options)

    def leave(self: Any) -> None:
        for follower in self._treadle_followers:
            follower.leave()

    def drop(self: Any) -> None:
        leave(self)
        base.__del__(self)

    methods = {"_try_put_index": put_index, "__next__": take, "_reset": reset, "__del__": drop}
    return type(base.__name__, (base,), methods)
