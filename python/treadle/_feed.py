from __future__ import annotations

import json
import operator
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict

from treadle import _client, _task
from treadle._errors import ArgumentError
from treadle._schema import Schema


class Stats(TypedDict):
    """What this task has taken from a feed, over all its iterations."""

    rows: int
    """Real rows, without filler."""
    batches: int
    copied_batches: int
    """Batches that were copied because the consumer held nearly all of the ring."""
    filler_rows: int
    dropped_rows: int
    wait_seconds: float
    """Time that the consumer spent waiting for a batch."""


class Feed:
    """Batches of rows from CSV or TFRecord files, decoded into shared memory.

    Args:
        paths: A file, folder or glob, or a list of them. See `treadle.path`.
        features: A `Feature` or a `tf.io.parse_example` specification for each name in a batch.
        batch_size: Rows in a batch, per replica.
        format: "csv" or "tfrecord". By default, and for gzip always, the content tells.
        header: Whether a CSV file starts with column names. By default the content tells.
        delimiter: What separates CSV cells. By default the content tells.
        epochs: Epochs in one iteration; None has no end. Iterating again goes on to the next ones.
        start_epoch: The number of the first epoch, which decides how it is shuffled.
        shuffle: Mixes files and rows, differently in each epoch.
        seed: Makes shuffling repeatable. By default each job draws one.
        shuffle_buffer: Bytes of memory for shuffling; 128 MiB by default.
        ordered: Without shuffling, keeps file order. False lets files interleave.
        shard: Shares the rows among the job's workers. False gives this task all of them.
        name: Says which tasks' feeds are the same one. By default the arguments tell.
        tail: "keep" gives every row once, with a short last batch. "pad" gives every worker the
            same number of full batches, filled up with repeated rows; "drop" leaves rows out
            instead. By default "pad" under MultiWorkerMirroredStrategy, and otherwise "keep".
        weight: Names an extra float32 feature: 1 for a real row, 0 for filler.
        threads: How many threads decode. By default the CPUs that the task may use.
    """

    def __init__(
        self,
        paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        features: Mapping[str, Any],
        *,
        batch_size: int,
        format: str | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        epochs: int | None = 1,
        start_epoch: int = 0,
        shuffle: bool = False,
        seed: int | None = None,
        shuffle_buffer: int | None = None,
        ordered: bool = True,
        shard: bool = True,
        name: str | None = None,
        tail: str | None = None,
        weight: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._schema = Schema(features, weight)
        self._tail = _one_of("tail", tail, "keep", "pad", "drop")
        if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
            raise ArgumentError(f"delimiter must be one character, not {delimiter!r}")
        self._arguments: dict[str, Any] = {
            "object": uuid.uuid4().hex,
            "name": None if name is None else str(name),
            "paths": _absolute(paths),
            "features": self._schema.described,
            "batch_size": _at_least(1, "batch_size", batch_size),
            "format": _one_of("format", format, "csv", "tfrecord"),
            "header": _one_of("header", header, True, False),
            "delimiter": delimiter,
            "epochs": 0 if epochs is None else _at_least(1, "epochs", epochs),
            "start_epoch": _at_least(0, "start_epoch", start_epoch),
            "shuffle": bool(shuffle),
            "seed": None if seed is None else _at_least(0, "seed", seed),
            "shuffle_buffer": (
                None if shuffle_buffer is None else _at_least(1, "shuffle_buffer", shuffle_buffer)
            ),
            "ordered": bool(ordered),
            "shard": bool(shard),
            "weighted": weight is not None,
            "threads": None if threads is None else _at_least(1, "threads", threads),
        }

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Gives dicts of read-only NumPy arrays, which stay valid while they are referenced."""
        view = self._schema.numpy_view()
        return (view(loan) for loan in _client.borrow_batches(self._spec(self._tail_under(None))))

    def dataset(self) -> Any:
        """Returns a tf.data.Dataset of dicts of tensors, with auto-sharding off."""
        return self._dataset(self._tail_under(None), replicas=1)

    def distribute(self, strategy: Any, transform: Callable[[Any], Any] | None = None) -> Any:
        """Returns a distributed dataset for a custom loop. `transform` maps each batch.

        Under ParameterServerStrategy, call it inside `create_per_worker_dataset`.
        """
        tail = self._tail_under(strategy)

        def for_this_worker(context: Any) -> Any:
            replicas = context.num_replicas_in_sync // context.num_input_pipelines
            batches = self._dataset(tail, replicas)
            return batches if transform is None else batches.map(transform)

        return strategy.distribute_datasets_from_function(for_this_worker)

    def count(self) -> int:
        """Returns the exact number of rows in the files, whoever shares them. It reads them all."""
        return int(_client.ask(_client.Request.COUNT, self._spec("keep")))

    def stats(self) -> Stats:
        """Returns what this task has taken from the feed so far."""
        stats: Stats = _client.ask(_client.Request.STATS, self._spec("keep"))
        return stats

    def _dataset(self, tail: str, replicas: int) -> Any:
        rows = None if tail == "keep" else self._arguments["batch_size"]
        return self._schema.dataset(self._spec(tail, replicas), rows)

    def _tail_under(self, strategy: Any) -> str:
        if self._tail is not None or "tensorflow" not in sys.modules:
            return self._tail or "keep"
        from treadle import _tensorflow

        return "pad" if _tensorflow.is_synchronous_multi_worker(strategy) else "keep"

    def _spec(self, tail: str, replicas: int = 1) -> bytes:
        return json.dumps({**self._arguments, "tail": tail, "replicas": replicas}).encode()


def _absolute(paths: Any) -> list[str]:
    if isinstance(paths, Mapping):
        raise ArgumentError("paths must be a path or a list of paths, not a dict")
    many = isinstance(paths, Iterable) and not isinstance(paths, (str, bytes))
    resolved = _task.resolve(list(paths) if many else [paths])
    if not resolved:
        raise ArgumentError("paths is empty")
    return resolved


def _at_least(least: int, argument: str, value: Any) -> int:
    if not hasattr(value, "__index__") or not least <= operator.index(value) < 2**63:
        raise ArgumentError(f"{argument} must be an integer of at least {least}, not {value!r}")
    return operator.index(value)


def _one_of(argument: str, value: Any, *choices: Any) -> Any:
    # Types are compared too: header=0 means the opposite of header=False to a pandas user.
    if value is not None and not any(value == c and type(value) is type(c) for c in choices):
        listed = " or ".join(map(repr, choices))
        raise ArgumentError(f"{argument} must be {listed}, not {value!r}")
    return value
