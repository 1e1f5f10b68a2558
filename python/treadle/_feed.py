from __future__ import annotations

import json
import os
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict

from treadle import _client, _sharing, _task
from treadle._arguments import Paths, at_least, inputs_of, one_of, text, texts
from treadle._errors import ArgumentError, Error
from treadle._feature import Feature, from_description
from treadle._results import Results
from treadle._schema import Schema

# Up to three wait in its buffers and in that of `transform`, and one more is being fetched.
_STEPS_FETCHED_BY_A_STRATEGY = 4

# Each feed's are kept outside it, so that it can be pickled.
_latest_results: weakref.WeakValueDictionary[str, Results] = weakref.WeakValueDictionary()


class Stats(TypedDict):
    """What this task has taken from a feed, over all its iterations."""

    rows: int
    """Real rows, without filler."""
    batches: int
    copied_batches: int
    """Batches that were copied because the consumer held nearly all of the ring."""
    filler_rows: int
    dropped_rows: int
    bad_rows: int
    wait_seconds: float
    """Time that the consumer spent waiting for a batch."""


class Feed:
    """Batches of rows from CSV or TFRecord files, decoded into shared memory.

    Args:
        paths: A file, folder or glob, or a list of them. See `treadle.path`. A dict of feature name
            to paths joins those inputs row by row.
        features: A `Feature` or a `tf.io.parse_example` specification for each name in a batch.
            By default they are inferred from the first rows, as `treadle schema` prints them.
        batch_size: Rows in a batch. `distribute` gives each replica one. Keras's `fit` takes a
            batch of `dataset()` as the global one, and divides it among all replicas.
        format: "csv", "tfrecord", or "tfrecord-raw" for each payload as `record`. By default the
            content tells, as it does the compression.
        dialect: Who wrote the CSV files: "rfc4180", "spark" or "hive". By default Spark's file
            names and Hive's Ctrl-A tell, and otherwise it is the first.
        header: Whether a CSV file starts with column names. By default the content tells, as it
            does `delimiter`, `skip_rows` and `decimal`.
        delimiter: What separates CSV cells, or a list of which any does.
        encoding: That of CSV files, whose strings come out as UTF-8. By default they are UTF-8, or
            what a byte-order mark says. "bytes" leaves strings as they are.
        skip_rows: Lines to skip at the top of each CSV file, blank ones included.
        decimal: "." or ",". Once it is given, the other may stand between thousands.
        null_values: The spellings of a missing value, in any column. By default NA, NULL, \\N
            and the like, in number columns only.
        quote: What encloses CSV cells; "" for nothing. By default the dialect's.
        escape: What makes the quote, delimiter or line end after it ordinary, such as a backslash.
        comment: Lines that start with this are skipped.
        blank_rows: "skip" or "keep" rows of nothing but delimiters. By default they are kept if
            every feature can be missing.
        epochs: Epochs in one iteration; None has no end. Iterating again goes on to the next ones.
        start_epoch: The number of the first epoch, which decides how it is shuffled.
        shuffle: Mixes files and rows, differently in each epoch.
        seed: Makes shuffling repeatable. By default each feed has its own, new in each job.
        shuffle_buffer: Bytes of memory for shuffling; 128 MiB by default.
        ordered: Without shuffling, keeps file order. False lets files interleave.
        shard: Shares the rows among the job's workers. False gives this task all of them.
        name: Says which tasks' feeds are the same one. By default the arguments tell.
        tail: "keep" gives every row once, with a short last batch. "pad" gives every worker the
            same number of full batches, filled up with repeated rows; "drop" leaves rows out
            instead. By default "pad" where workers share rows under MultiWorkerMirroredStrategy
            or PyTorch, and otherwise "keep".
        weight: Names an extra float32 feature: 1 for a real row, 0 for filler.
        max_bad_rows: Bad rows that may be skipped in an epoch, by all workers together.
        split_files: Lets big files be cut by byte range, which is safe if no cell holds a line
            end and no TFRecord holds another. A damaged TFRecord length cannot then be skipped.
        threads: How many threads decode. By default the CPUs that the task may use.
        watch: Reads the files that are there, and then those that arrive, until `treadle stop`.
            A batch comes out short, or padded, when no more rows are at hand.
        ledger: A folder that records which files have been consumed. A later feed with the same
            one reads only the others.
    """

    def __init__(
        self,
        paths: Paths | Mapping[str, Paths],
        features: Mapping[str, Any] | None = None,
        *,
        batch_size: int,
        format: str | None = None,
        dialect: str | None = None,
        header: bool | None = None,
        delimiter: str | Iterable[str] | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        decimal: str | None = None,
        null_values: str | Iterable[str] | None = None,
        quote: str | None = None,
        escape: str | None = None,
        comment: str | None = None,
        blank_rows: str | None = None,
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
        max_bad_rows: int = 0,
        split_files: bool = False,
        threads: int | None = None,
        watch: bool = False,
        ledger: str | os.PathLike[str] | None = None,
    ) -> None:
        self._schema: Schema | None = None
        self._weight = weight
        self._tail: str | None = one_of("tail", tail, "keep", "pad", "drop")
        self._arguments: dict[str, Any] = {
            "object": uuid.uuid4().hex,
            "name": None if name is None else str(name),
            "inputs": inputs_of(paths),
            "joined": list(paths) if isinstance(paths, Mapping) else [],
            "inferred": features is None,
            "batch_size": at_least(1, "batch_size", batch_size),
            "format": one_of("format", format, "csv", "tfrecord", "tfrecord-raw"),
            "dialect": one_of("dialect", dialect, "rfc4180", "spark", "hive"),
            "header": one_of("header", header, True, False),
            "delimiter": texts("delimiter", delimiter),
            "encoding": text("encoding", encoding),
            "skip_rows": None if skip_rows is None else at_least(0, "skip_rows", skip_rows),
            "decimal": one_of("decimal", decimal, ".", ","),
            "null_values": texts("null_values", null_values),
            "quote": text("quote", quote),
            "escape": text("escape", escape),
            "comment": text("comment", comment),
            "blank_rows": one_of("blank_rows", blank_rows, "skip", "keep"),
            "epochs": 0 if epochs is None else at_least(1, "epochs", epochs),
            "start_epoch": at_least(0, "start_epoch", start_epoch),
            "shuffle": bool(shuffle),
            "seed": None if seed is None else at_least(0, "seed", seed),
            "shuffle_buffer": (
                None if shuffle_buffer is None else at_least(1, "shuffle_buffer", shuffle_buffer)
            ),
            "ordered": bool(ordered),
            "shard": bool(shard),
            "weighted": weight is not None,
            "max_bad_rows": at_least(0, "max_bad_rows", max_bad_rows),
            "split_files": bool(split_files),
            "threads": None if threads is None else at_least(1, "threads", threads),
            "watch": bool(watch),
            "ledger": "" if ledger is None else _folder(ledger),
        }
        if watch or ledger is not None:
            self._check_stream("watch" if watch else "ledger", epochs)
        if features is None and format == "tfrecord-raw" and self._arguments["joined"]:
            features = {key: Feature("string") for key in self._arguments["joined"]}
        if features is not None:
            self._adopt(features)

    @property
    def features(self) -> dict[str, Any]:
        """The features that were given or, after a look at the files, inferred."""
        self._resolved_schema()
        return dict(self._features)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Gives dicts of read-only NumPy arrays, which stay valid while they are referenced."""
        self._check_consumer()
        if not self._has_features():
            return iter(())
        view = self._resolved_schema().numpy_view()
        spec = self._spec(self._tail_under(None))
        return map(view, _client.borrow_batches(spec, self._check_consumer))

    def dataset(self) -> Any:
        """Returns a tf.data.Dataset of dicts of tensors, with auto-sharding and autotuning off.

        The feed works ahead by itself. If you add costly stages, end them with `prefetch`.
        """
        self._check_consumer()
        tail = self._tail_under(None)
        return self._dataset(tail, replicas=1, is_distributed=tail == "pad")

    def distribute(self, strategy: Any, transform: Callable[[Any], Any] | None = None) -> Any:
        """Returns a distributed dataset for a custom loop. `transform` maps each batch.

        Under ParameterServerStrategy, call it inside `create_per_worker_dataset`.
        """
        tail = self._tail_under(strategy)

        def for_this_worker(context: Any) -> Any:
            replicas = context.num_replicas_in_sync // context.num_input_pipelines
            batches = self._dataset(tail, replicas, is_distributed=True)
            return batches if transform is None else batches.map(transform).prefetch(1)

        return strategy.distribute_datasets_from_function(for_this_worker)

    def results(
        self, path: str | os.PathLike[str], format: str = "csv", mode: str = "error"
    ) -> Results:
        """Opens a folder for one result for each row, in parts whose order is the input's.

        Iterate the feed once while it is open, and `write` the results in the order of the rows:

            with feed.results("predictions") as out:
                for batch in feed:
                    out.write({"id": batch["id"], "digit": predict(batch)})

        Args:
            path: The folder, which all the tasks that share the feed give alike.
            format: "csv", "jsonl" or "tfrecord".
            mode: What to do if it exists: "error", "resume" to add the parts that it lacks, or
                "overwrite". A retry within a job resumes, as does a feed with the same `ledger`.
        """
        output = {
            "path": _folder(path),
            "format": one_of("format", format or "", "csv", "jsonl", "tfrecord"),
            "mode": one_of("mode", mode or "", "error", "resume", "overwrite"),
        }
        self._check_consumer()
        arguments, tail = self._arguments, self._tail_under(None, for_results=True)
        for is_refused, what, instead in (
            (arguments["shuffle"], "is shuffled", "shuffle=False"),
            (tail != "keep", f"has tail={tail!r}", "tail='keep'"),
            (arguments["epochs"] != 1, "has several epochs", "epochs=1"),
        ):
            if is_refused:
                raise ArgumentError(
                    "results need every row exactly once and in order, "
                    f"and this feed {what}; give it {instead}"
                )
        if not arguments["watch"]:
            self._resolved_schema()
        results = Results(self._spec(tail, output=output), format)
        _latest_results[arguments["object"]] = results
        return results

    def count(self) -> int:
        """Returns the exact number of rows in the files, whoever shares them. It reads them all."""
        self._resolved_schema()
        return int(_client.ask(_client.Request.COUNT, self._spec("keep")))

    def stats(self) -> Stats:
        """Returns what this task has taken from the feed so far."""
        stats: Stats = _client.ask(_client.Request.STATS, self._spec("keep"))
        return stats

    def _dataset(self, tail: str, replicas: int, *, is_distributed: bool) -> Any:
        rows = None if tail == "keep" else self._arguments["batch_size"]
        schema = self._resolved_schema()
        look_ahead = _STEPS_FETCHED_BY_A_STRATEGY * replicas if is_distributed else 0
        # A coordinator shares no rows, so the datasets that it sends to its workers call no Python.
        check = _sharing.refuse_adapt if self._is_shared() else None
        return schema.dataset(self._spec(tail, replicas, look_ahead=look_ahead), rows, check)

    def _is_shared(self) -> bool:
        return bool(self._arguments["shard"]) and _task.has_peers()

    def _check_consumer(self) -> None:
        """An iterator calls this again for its first batch, since it may have been handed on."""
        _sharing.refuse_data_loader_worker()
        if self._arguments["shard"]:
            _sharing.refuse_several_ranks()
        if self._is_shared():
            _sharing.refuse_adapt()

    def _check_stream(self, argument: str, epochs: int | None) -> None:
        for is_refused, complaint in (
            (self._arguments["joined"], "cannot join inputs, whose files do not arrive together"),
            (self._tail == "drop", "never leaves rows out; use tail='pad', with weight="),
            (epochs not in (1, None), "reads each file once; leave epochs out"),
        ):
            if is_refused:
                raise ArgumentError(f"a feed with {argument}= {complaint}")
        self._arguments["epochs"] = 1
        if self._arguments["ledger"]:
            _client.ensure_service(until_exit=True)  # to record a loop that was left just before

    def _has_features(self) -> bool:
        """It has none if it watches, and its job has been stopped before any file came."""
        if self._schema is None:
            described = _client.ask(_client.Request.INFER, self._spec("keep"))
            if described is not None:
                self._adopt(dict(map(from_description, described)))
        return self._schema is not None

    def _resolved_schema(self) -> Schema:
        if not self._has_features():
            raise Error("the job was stopped before a file came to infer from; give features=")
        assert self._schema is not None
        return self._schema

    def _adopt(self, features: Mapping[str, Any]) -> None:
        schema = Schema(features, self._weight)
        names, joined = [feature["name"] for feature in schema.described], self._arguments["joined"]
        if joined and sorted(names) != sorted(joined):
            raise ArgumentError(
                f"joined paths need one entry for each feature, but they have {sorted(joined)} "
                f"and the features are {sorted(names)}"
            )
        if joined:
            inputs = dict(zip(joined, self._arguments["inputs"]))
            self._arguments.update(joined=names, inputs=[inputs[name] for name in names])
        self._arguments["features"], self._features, self._schema = (
            schema.described,
            features,
            schema,
        )

    def _tail_under(self, strategy: Any, *, for_results: bool = False) -> str:
        if self._tail is not None:
            return self._tail
        if strategy is None and not self._arguments["shard"]:
            return "keep"  # workers that each read every row take the same steps anyway
        if _sharing.is_tensorflow_in_step(strategy):
            return "pad"
        # Ranks that only predict do not wait for each other, and filler would get results.
        results = _latest_results.get(self._arguments["object"])
        predicts = for_results or (results is not None and not results.closed)
        return "pad" if _sharing.is_pytorch_in_step() and not predicts else "keep"

    def _spec(self, tail: str, replicas: int = 1, **more: Any) -> bytes:
        return json.dumps({**self._arguments, "tail": tail, "replicas": replicas, **more}).encode()


def _folder(path: str | os.PathLike[str]) -> str:
    """Spells it so that tasks and jobs agree."""
    absolute = _task.path(path).removeprefix("file://localhost").removeprefix("file://")
    return absolute.rstrip("/") or "/"
