"""The dataset that `Feed.torch` returns.

A DataLoader starts only one worker for it, which reads in the name of the process that has started
it. So the batches, their order and the feed's position are those of a plain loop, also behind a
dataset that divides its batches among the workers.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from treadle import _client, _loaders, _task
from treadle._declaration import LoaderLoop
from treadle._errors import Error
from treadle._feature import Ragged

if TYPE_CHECKING:
    from treadle._feed import Feed

_UNKNOWN_LOOK_AHEAD = -1


class RaggedTensors(NamedTuple):
    """Rows of varying length, as `Ragged` has them. PyTorch and its trainers look inside tuples."""

    values: Any
    row_splits: Any


@dataclass(frozen=True)
class _Source:
    """All that is needed to read a feed as the process that has made this would."""

    service: tuple[str, str]
    arguments: dict[str, Any]
    # This is None for a stream that was stopped before it had a file.
    view: Callable[[_client.Loan], dict[str, Any]] | None = field(compare=False)
    under_lightning: bool

    def spec(self, **more: Any) -> bytes:
        return json.dumps({**self.arguments, **more}).encode()

    def ask(self, **asked: Any) -> Any:
        return _client.ask(_client.Request.POSITION, self.spec(tail="keep", position=asked))


# These are the ledgers' feeds whose last loop has ended before a trainer's last step, by process
# and ledger. A job takes that step as trained if its task succeeds, and this does so outside one.
_unconfirmed: dict[tuple[int, str], _Source] = {}


def _note_end(source: _Source) -> None:
    arguments = source.arguments
    if arguments["ledger"] and arguments["loader"]["holds_batch"] and not _task.in_job():
        _unconfirmed[os.getpid(), arguments["ledger"]] = source


@atexit.register
def _confirm_last_steps() -> None:
    has_failed = hasattr(sys, "last_value")
    for (process, _), source in _unconfirmed.items():
        if process == os.getpid() and not has_failed:
            source.ask(saves=True, of_loop=True)  # to look at the next loop is to go on


class FeedDataset(IterableDataset):  # type: ignore[misc]
    """Gives a feed's batches as dicts of tensors."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        # This is set while a loader starts its worker, and is for that one.
        self._for_worker: _Source | None = None
        # This is the latest loop of a loader in this process, and the feed's turn at its start.
        self._loop: _Loop | None = None
        self._turn = 0

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if get_worker_info() is not None:
            source = self._source_in_worker()
            self._loop = _Loop(source, is_ahead=True)
            return _LoaderBatches(self._loop, _batches(source, None), reports_end=False)
        self._loop, self._turn = None, self._feed._take_turn()
        loader = _loaders.running()
        source = self._source(loader)
        batches = _batches(source, self._feed._first_batch_check())
        if loader is None:
            return batches
        self._loop = _Loop(source, is_ahead=False)
        is_direct = loader.dataset is self and not loader.held_batches
        return _LoaderBatches(self._loop, batches, reports_end=is_direct)

    def state_dict(self) -> dict[str, Any]:
        """Returns the feed's position after the batches that this dataset has given."""
        if get_worker_info() is not None:
            return (self._loop or _Loop(self._source_in_worker(), is_ahead=True)).position().state
        if self._loop is None or self._turn != self._feed._turn:
            return self._feed.state_dict()
        return self._loop.position().state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop begin at a position, as `Feed.load_state_dict` does."""
        self._loop = None
        if get_worker_info() is None:
            self._feed.load_state_dict(state)
        else:
            self._source_in_worker().ask(loads=dict(state))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loop": None}

    def _source(self, loader: _loaders.Loader | None, loader_id: str = "") -> _Source:
        feed = self._feed
        feed._check_consumer()
        view = feed._resolved_schema().numpy_view() if feed._has_features() else None
        arguments = json.loads(feed._spec(feed._resolve_tail(None)))
        if loader is not None:
            self._check_loader(loader, arguments)
            arguments["look_ahead"] = _UNKNOWN_LOOK_AHEAD
            arguments["loader"] = {
                "id": loader_id,
                "holds_batch": loader.held_batches > 0,
                "peek_batches": 1 + loader.held_batches,
            }
        under_lightning = loader is not None and loader.under_lightning
        return _Source(_client.service(), arguments, view, under_lightning)

    def _check_loader(self, loader: _loaders.Loader, arguments: Mapping[str, Any]) -> None:
        if loader.batches_again and loader.dataset is self:
            raise Error(
                "the feed's rows come in batches already, and this DataLoader would batch those "
                "again; give it batch_size=None"
            )
        if loader.resumes_by_skipping:
            raise Error(
                f"{type(loader.dataset).__name__} has no state, so this StatefulDataLoader would "
                "resume with wrong rows; give that class state_dict and load_state_dict methods "
                "that call those of feed.torch(), or use a DataLoader and feed.state_dict(steps=)"
            )
        cure = (
            "leave the DataLoader out of accelerator.prepare(), and move each batch with "
            "accelerate.utils.send_to_device(batch, accelerator.device)"
        )
        if loader.is_shared_again and arguments["shard"]:
            raise Error(
                "each rank has its own share of the feed already, and Accelerate would share "
                f"that out again and lose rows; {cure}"
            )
        if loader.is_dispatched and any(each["ragged"] for each in arguments.get("features", ())):
            raise Error(f"Accelerate would cut a ragged feature's values to the batch size; {cure}")

    def _source_in_worker(self) -> _Source:
        source = self._for_worker
        if source is None:
            raise Error(
                "this DataLoader's worker has not been given the feed by the training process, so "
                "rows would be repeated or lost; call feed.torch() there, and give the DataLoader "
                "that dataset or one that has it as an attribute"
            )
        _client.use_service(*source.service)
        return source


def _prepare_worker(loader: _loaders.Loader) -> None:
    if datasets := loader.datasets(FeedDataset):
        loader.follow([_Follower(dataset, loader) for dataset in datasets])


_loaders.before_workers_start(_prepare_worker)


class _Follower:
    """Tells the service what only the training process knows of a loop over a loader's workers."""

    def __init__(self, dataset: FeedDataset, loader: _loaders.Loader) -> None:
        self._dataset = dataset
        self._id = uuid.uuid4().hex
        self._source = dataset._for_worker = dataset._source(loader, self._id)
        self._loop: LoaderLoop | None = None
        dataset._loop = None

    def is_current(self, loader: _loaders.Loader) -> bool:
        return self._source == self._dataset._source(loader, self._id)

    def begin(self) -> None:
        self._dataset._for_worker = self._dataset._loop = None
        self._dataset._feed._take_turn()
        self.leave()
        self._loop = LoaderLoop(self._source.spec())

    def go_on(self) -> None:
        if self._loop is not None:
            self._loop.withdraw()

    def end(self) -> None:
        if self._loop is not None:
            self._loop.end()
            _note_end(self._source)

    def leave(self) -> None:
        if self._loop is not None:
            self._loop.close()


class _Position(NamedTuple):
    state: dict[str, Any]
    is_last: bool


class _Loop:
    """Counts the steps of a loader's loop. With `is_ahead`, they have not been trained yet."""

    def __init__(self, source: _Source, *, is_ahead: bool) -> None:
        self.source = source
        self._is_ahead = is_ahead
        self._given = 0
        self._has_ended = False
        # A loader asks twice for each position, once for the dataset and once for its iterator.
        self._known: tuple[int | None, _Position] | None = None

    def advance(self, has_ended: bool) -> None:
        self._given += not has_ended
        self._has_ended, self._known = has_ended, None

    def position(self) -> _Position:
        steps = self._steps() if self._given else None
        if self._known is None or self._known[0] != steps:
            answer = self.source.ask(saves=True, of_loop=True, steps=steps, ahead=self._is_ahead)
            self._known = steps, _Position(**answer)
        return self._known[1]

    def _steps(self) -> int:
        if not self.source.under_lightning:
            return self._given
        if self._is_ahead:
            raise Error(
                "Lightning holds a batch that it has not trained on, and the state of a loader "
                "with workers would lose it; give the Trainer feed.torch() itself"
            )
        # Lightning holds the next batch. If it saves after an exception, the present one may not
        # have been trained on either.
        untrained = (not self._has_ended) + (sys.exc_info()[0] is not None)
        return max(self._given - untrained, 0)

    def resume_at_end(self, state: dict[str, Any]) -> None:
        """Makes the loop after this one a whole one, which begins where this one has ended."""
        self.source.ask(loads={**state, "first_epoch": state["epoch"]})
        self._known = None, _Position(state, is_last=True)


class _LoaderBatches:
    """The iterator that a loader gets.

    A position that is taken at a loop's last step begins the next loop. But StatefulDataLoader's
    users expect the rest of the same loop first, which is nothing. This iterator's own state says
    so, since only that loader saves it.
    """

    def __init__(self, loop: _Loop, batches: Iterator[dict[str, Any]], reports_end: bool) -> None:
        self._loop = loop
        self._reports_end = reports_end
        self._batches: Iterator[dict[str, Any]] | None = batches

    def __iter__(self) -> _LoaderBatches:
        return self

    def __next__(self) -> dict[str, Any]:
        if self._batches is None:
            raise StopIteration
        batch = next(self._batches, None)
        self._loop.advance(has_ended=batch is None)
        if batch is None:
            self._batches = None
            if get_worker_info() is None:
                _note_end(self._loop.source)
            if self._reports_end:
                self._loop.source.ask(ends_loader=True)
            raise StopIteration
        return batch

    def state_dict(self) -> dict[str, Any]:
        position = self._loop.position()
        return {"end": json.dumps(position.state) if position.is_last else ""}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["end"]:
            self._loop.resume_at_end(json.loads(state["end"]))
            self._batches = None


def _batches(source: _Source, check: Callable[[], None] | None) -> Iterator[dict[str, Any]]:
    view = source.view
    if view is None:
        return iter(())

    def convert(loan: _client.Loan) -> dict[str, Any]:
        loan.allow_writes()
        return {name: _as_tensors(column) for name, column in view(loan).items()}

    return map(convert, _client.borrow_batches(source.spec(), check))


def _as_tensors(column: Any) -> Any:
    if isinstance(column, Ragged):
        return RaggedTensors(_as_tensors(column.values), _as_tensors(column.row_splits))
    # Only what has been put together outside the ring is read-only.
    array = column if column.flags.writeable else column.copy()
    return array if array.dtype == np.object_ else torch.from_numpy(array)
