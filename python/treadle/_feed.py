"""`Feed`, which turns its arguments into requests to the feed service."""

from __future__ import annotations

import functools
import json
import os
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from treadle import _client, _filters, _ranks, _sharing, _statistics, _task
from treadle._arguments import Paths, at_least, inputs_of, one_of, text, texts
from treadle._errors import ArgumentError, Error
from treadle._feature import Feature, from_description
from treadle._results import Results, check_dtypes
from treadle._schema import Schema

# A strategy fetches steps before the script asks for them. Up to three wait in its buffers and in
# the prefetch after `transform`, and one more is being fetched.
_STEPS_FETCHED_BY_A_STRATEGY = 4

# The Results that each feed opened last, by the feed's id. They hold a socket, so a Feed that kept
# them as an attribute could not be pickled.
_latest_results: weakref.WeakValueDictionary[str, Results] = weakref.WeakValueDictionary()


class Stats(TypedDict):
    """What this task has taken from a feed, over all its iterations. `Feed.stats` returns it."""

    rows: int
    """Rows delivered, not counting filler."""
    batches: int
    """Batches delivered."""
    copied_batches: int
    """Batches that had to be copied, because the script still held too many earlier ones."""
    filler_rows: int
    """Repeated rows that `tail="pad"` added."""
    dropped_rows: int
    """Rows that `tail="drop"` left out."""
    bad_rows: int
    """Rows that were skipped under `max_bad_rows`."""
    wait_seconds: float
    """Time that the script spent waiting for batches."""
    cache_bytes: int
    """Bytes of remote files that came from the cache on this node."""
    same_node_bytes: int
    """Bytes of remote files that came from a DataNode on this node."""
    elsewhere_bytes: int
    """Bytes of remote files that came from another node, or from a bucket."""


class Feed:
    """Reads CSV, Parquet or TFRecord files, and delivers batches of rows through shared memory.

    A batch is a dict with one array or tensor for each feature. In a job, the workers share the
    rows. Iterate the feed for NumPy arrays, call `dataset` or `distribute` for TensorFlow, or
    `torch` for PyTorch. Bad data raises `DataError`, and any other failure `Error`.

    Args:
        paths: A file, folder or glob, or a list of them. `treadle.path` says where a relative path
            leads. A dict from each feature's name to its own paths joins those inputs row by row.
        features: A dict from each name in a batch to a `Feature`, or to a specification such as
            `tf.io.FixedLenFeature`. By default the features are inferred from the first rows, as
            `treadle schema` prints them.
        batch_size: The number of rows in a batch. `distribute` gives each replica such a batch.
            Keras's `fit` instead divides a batch of `dataset()` among all replicas.
        format: "csv", "parquet", "tfrecord", or "tfrecord-raw", which gives each record's unparsed
            bytes as the feature `record`. By default the format is detected. Compression always is.
        filters: Conditions that a row must all meet, as in pyarrow: `[("dt", ">=", "2026-12-01"),
            ("country", "in", ["de", "fr"])]`. A list of such lists keeps the rows that meet any one
            of them. Partition folders that are ruled out are not listed. For CSV and TFRecord, only
            partition columns can be named.
        dialect: The CSV files' rules for quotes and missing values: "rfc4180", "spark" or "hive".
            By default Spark's files are recognised by their names and Hive's by Ctrl-A, and any
            others are "rfc4180".
        header: Whether a CSV file starts with column names. By default this is detected.
        delimiter: The text between CSV cells, or a list of texts that all count as delimiters. By
            default it is detected.
        encoding: The CSV files' encoding, from which strings are converted to UTF-8. The default is
            UTF-8, or what a byte-order mark says. "bytes" leaves strings as they are.
        skip_rows: The number of lines to skip at the top of each CSV file, blank ones included. By
            default only a title above a header is skipped.
        decimal: The decimal mark, "." or ",". By default it is detected. Once it is given, the
            other mark may separate thousands.
        null_values: The spellings of a missing value, in any column. By default they are `NA`,
            `NULL`, `\\N` and the like, in number columns only.
        quote: The character that encloses CSV cells, or "" for none. The default is the dialect's.
        escape: A character, such as a backslash, that makes the quote, delimiter or line end after
            it ordinary text.
        comment: CSV lines that start with this text are skipped.
        blank_rows: Whether to "skip" or "keep" rows of nothing but delimiters. By default they are
            kept if every feature can be missing.
        epochs: How many times one loop over the feed reads all rows. None repeats them for ever.
            The next loop goes on with the following epochs.
        start_epoch: The number of the first epoch. An epoch's number decides how it is shuffled.
        shuffle: Whether to mix files and rows, differently in each epoch.
        seed: Makes shuffling repeatable. By default each feed has a seed of its own, which is new
            in each job.
        shuffle_buffer: The bytes of memory to use for shuffling. The default is 128 MiB.
        ordered: Whether a feed that does not shuffle keeps the files' order. False lets it read
            several files at once, interleave their rows, and begin with those on its own node.
        shard: Whether the job's workers, and PyTorch's ranks, share the rows. False gives this
            process all of them.
        name: Feeds with the same name, in different tasks, share their rows. By default feeds are
            matched by their paths, filters, features and batch size.
        tail: What happens at the end of an epoch. "keep" gives every row once, with a short last
            batch. "pad" gives every worker the same number of full batches, filled up with repeated
            rows (filler). "drop" does so by leaving rows out. The default is "pad" if workers share
            rows under MultiWorkerMirroredStrategy or PyTorch, and otherwise "keep".
        weight: The name of an extra float32 feature that is 1 for a real row and 0 for filler.
        max_bad_rows: How many rows that cannot be decoded may be skipped in an epoch, by all
            workers together.
        split_files: How a file that is not compressed is entered in its middle. By default the
            workers read it once more between them, if that is needed to find where rows start. True
            saves that, and promises that no cell holds a line end and no TFRecord holds another.
            False always reads it once more.
        cache: Whether remote files are kept on the node's disk for later epochs. By default files
            in S3 and GCS are, once the feed is known to have more than one epoch. True keeps HDFS
            files too, and begins with the first loop. A feed with `watch` or `ledger` keeps none.
        threads: How many threads decode rows. The default is the number of CPUs that the task may
            use.
        watch: Whether to go on reading files as they arrive, until `treadle stop`. When no more
            rows have arrived, a batch comes out short, or padded.
        ledger: A folder in which the feed records the files that it has finished. A later feed with
            the same ledger reads only the others.
    """

    def __init__(
        self,
        paths: Paths | Mapping[str, Paths],
        features: Mapping[str, Any] | None = None,
        *,
        batch_size: int,
        format: str | None = None,
        filters: Sequence[Sequence[Any]] | None = None,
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
        split_files: bool | None = None,
        cache: bool | None = None,
        threads: int | None = None,
        watch: bool = False,
        ledger: str | os.PathLike[str] | None = None,
    ) -> None:
        self._schema: Schema | None = None
        self._weight = weight
        self._is_read_elsewhere = False
        self._made_in = os.getpid()
        self._turn = 0
        # These are the latest state that was loaded, and the service and the id that have it.
        self._loaded: dict[str, Any] | None = None
        self._loaded_at: tuple[bytes, str] | None = None
        self._tail: str | None = one_of("tail", tail, "keep", "pad", "drop")
        self._arguments: dict[str, Any] = {
            "object": uuid.uuid4().hex,
            "name": None if name is None else str(name),
            "inputs": inputs_of(paths),
            "joined": list(paths) if isinstance(paths, Mapping) else [],
            "inferred": features is None,
            "batch_size": at_least(1, "batch_size", batch_size),
            "format": one_of("format", format, "csv", "parquet", "tfrecord", "tfrecord-raw"),
            "filters": _filters.described(filters),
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
            "split_files": None if split_files is None else bool(split_files),
            "cache": one_of("cache", cache, True, False),
            "threads": None if threads is None else at_least(1, "threads", threads),
            "watch": bool(watch),
            "ledger": "" if ledger is None else _canonical_folder(ledger),
        }
        if watch or ledger is not None:
            self._check_stream("watch" if watch else "ledger", epochs)
        if features is None and format == "tfrecord-raw" and self._arguments["joined"]:
            features = {key: Feature("string") for key in self._arguments["joined"]}
        if features is not None:
            self._set_features(features)

    @property
    def features(self) -> dict[str, Any]:
        """The features that were given, or else those that are inferred by sampling the files."""
        self._resolved_schema()
        return dict(self._features)

    @property
    def epoch(self) -> int:
        """The epoch that the next loop over the feed begins with."""
        return int(self._ask_of_position())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yields dicts of read-only NumPy arrays, which stay valid while they are referenced.

        This does not need TensorFlow.
        """
        self._check_consumer()
        if not self._has_features():
            return iter(())
        self._take_turn()
        view = self._resolved_schema().numpy_view()
        spec = self._spec(self._resolve_tail(None))
        return map(view, _client.borrow_batches(spec, self._first_batch_check()))

    def dataset(self) -> Any:
        """Returns a `tf.data.Dataset` of dicts of tensors, with auto-sharding and autotuning off.

        The feed reads ahead by itself. If you add costly stages, end them with `prefetch`.
        """
        self._check_consumer()
        tail = self._resolve_tail(None)
        self._resolved_schema()
        from treadle import _peeks, _tensorflow

        staged = self._dataset(tail, 1, _peeks.UNKNOWN_LOOK_AHEAD)
        batches = _tensorflow.with_direct_loop(staged, lambda: self._dataset(tail, 1, 0))
        return self._declaring(batches, tail)

    def distribute(self, strategy: Any, transform: Callable[[Any], Any] | None = None) -> Any:
        """Returns a distributed dataset, for Keras's `fit` and `evaluate` or a loop of your own.

        Keras needs `treadle.keras.strategy()`. Under ParameterServerStrategy, call this inside
        `create_per_worker_dataset`.

        Args:
            strategy: The `tf.distribute.Strategy`. Each replica gets batches of `batch_size` rows.
            transform: A function to apply to each batch, as in `Dataset.map`. For Keras, it returns
                `(x, y)` or `(x, y, sample_weight)`.
        """
        tail = self._resolve_tail(strategy)
        self._is_read_elsewhere = _sharing.has_parameter_servers(strategy)

        def for_this_worker(context: Any) -> Any:
            replicas = context.num_replicas_in_sync // context.num_input_pipelines
            batches = self._dataset(tail, replicas, _STEPS_FETCHED_BY_A_STRATEGY * replicas)
            return batches if transform is None else batches.map(transform).prefetch(1)

        distributed = strategy.distribute_datasets_from_function(for_this_worker)
        return self._declaring(distributed, tail, strategy, transform)

    def torch(self) -> Any:
        """Returns a PyTorch `IterableDataset` of dicts of tensors, which may be changed in place.

        Loop over it, or give it to a `DataLoader` with `batch_size=None`. A ragged feature is a
        named tuple of `values` and `row_splits`, and strings are NumPy arrays of bytes. The dataset
        has `state_dict` and `load_state_dict`, for torchdata's `StatefulDataLoader`.
        """
        from treadle import _torch

        return _torch.FeedDataset(self)

    def results(
        self,
        path: str | os.PathLike[str],
        format: str = "csv",
        mode: str = "error",
        *,
        dtypes: Mapping[str, str] | None = None,
    ) -> Results:
        """Opens a folder that stores one result for each row, in the order of the input.

        Iterate the feed once while the results are open, and `write` them in the order of the rows.
        The feed must not shuffle, pad, drop rows or have several epochs.

            with feed.results("predictions") as out:
                for batch in feed:
                    out.write({"id": batch["id"], "digit": predict(batch)})

        Args:
            path: The folder. All tasks that share the feed must give the same one.
            format: The format of the folder's files, called parts: "csv", "jsonl", "tfrecord" or
                "parquet".
            mode: What to do if the folder is not empty: raise an "error", "resume" by adding the
                missing parts, or "overwrite" it. A retry within a job always resumes. A feed with
                the same `ledger` as before resumes under "error" too.
            dtypes: For Parquet, the types of some columns by name: a feature's dtype, or "binary"
                for bytes that need not be UTF-8. The others are inferred from the first results.
        """
        output = {
            "path": _canonical_folder(path),
            "format": one_of("format", format or "", "csv", "jsonl", "tfrecord", "parquet"),
            "mode": one_of("mode", mode or "", "error", "resume", "overwrite"),
        }
        stored = check_dtypes(dtypes, output["format"])
        self._check_consumer()
        arguments = self._arguments
        tail = self._resolve_tail(None, for_results=True)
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
        results = Results(self._spec(tail, output=output), format, stored)
        _latest_results[arguments["object"]] = results
        return results

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Returns the position of the whole job in the feed, as a small dict that survives JSON.

        Only the chief need call this, and save the result with the model.

        Args:
            steps: How many steps the current loop over the feed has trained. By default, all the
                batches that it has taken. Inside a loop over `dataset`, `distribute` or a
                `DataLoader` it must be given, since those fetch batches before they are trained on.
        """
        self._check_position()
        steps = None if steps is None else at_least(0, "steps", steps)
        state: dict[str, Any] = self._ask_of_position(saves=True, steps=steps)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop over the feed begin at a position, on any number of workers.

        Every worker must load the same state. It is refused if the files have changed since it was
        saved, or the arguments that say how they are read.

        Args:
            state: What `state_dict` has returned, in this job or an earlier one.
        """
        self._check_position()
        if not isinstance(state, Mapping):
            raise ArgumentError(
                f"state must be the dict that state_dict() returns, not {type(state).__name__}"
            )
        self._load(dict(state), self._identity())
        self._take_turn()

    def trackable(self) -> Any:
        """Returns an object that keeps the feed's position in a `tf.train.Checkpoint`.

        Set its `steps` before each save, to what `state_dict` would be given.

            position = feed.trackable()
            checkpoint = tf.train.Checkpoint(model=model, feed=position)
        """
        from treadle import _tensorflow

        return _tensorflow.Position(self.state_dict, self.load_state_dict)

    def count(self) -> int:
        """Returns the exact number of rows in the files, not only in this worker's share.

        It lists and reads all the files, or mostly just the footers of Parquet. Rows that `filters`
        or `max_bad_rows` leaves out are not counted.
        """
        self._resolved_schema()
        return int(_client.ask(_client.Request.COUNT, self._unshared_spec()))

    def statistics(self, *, max_tokens: int | None = None) -> dict[str, _statistics.Statistics]:
        """Reads all rows once, and returns each feature's `Statistics`, before its transform.

        In a job, the tasks that call this share the reading, and all get the same answer. None of
        them waits for a task that does not call it. The feed's epoch and position do not change.

        Args:
            max_tokens: Keeps only the most frequent tokens of each vocabulary. As in Keras, it
                counts the place for unknown values, so a vocabulary has one entry less. By default
                vocabularies are whole, and a feature with over a million distinct values has none.
        """
        if self._arguments["watch"]:
            raise ArgumentError(
                "statistics need all the rows, and a feed with watch= has no end; "
                "ask a feed of the same paths without watch=, for the files that are there now"
            )
        limit = 0 if max_tokens is None else at_least(2, "max_tokens", max_tokens)
        self._resolved_schema()
        found = _statistics.ask(self._arguments, limit)
        return {name: found[name] for name in self._features}

    def stats(self) -> Stats:
        """Returns what this task has taken from the feed so far."""
        stats: Stats = _client.ask(_client.Request.STATS, self._spec("keep"))
        return stats

    def _take_turn(self) -> int:
        """Counts a new loop or a loaded state, after which earlier loops have no position."""
        self._turn += 1
        return self._turn

    def _check_position(self) -> None:
        if self._is_read_elsewhere:
            raise Error(
                "under ParameterServerStrategy the workers read the feed, and the chief cannot "
                "know which rows they have trained on; to resume, give start_epoch="
            )
        self._resolved_schema()

    def _ask_of_position(self, **asked: Any) -> Any:
        return _client.ask(_client.Request.POSITION, self._spec("keep", position=asked))

    def _dataset(self, tail: str, replicas: int, look_ahead: int, weight: str | None = None) -> Any:
        """`weight` stands in for the feed's own argument."""
        rows = None if tail == "keep" else self._arguments["batch_size"]
        schema, more = self._resolved_schema(), {}
        if weight is not None:
            schema, more = Schema(self._features, weight), {"weighted": True}
        # A dataset that calls Python cannot be sent to another process. The chief of a job with
        # parameter servers shares no rows, so the datasets that it sends have no such check.
        check = _sharing.refuse_adapt if self._is_shared() else None
        spec = self._spec(tail, replicas, look_ahead=look_ahead, framework=True, **more)
        return schema.dataset(spec, rows, check)

    def _declaring(
        self, dataset: Any, tail: str, strategy: Any = None, transform: Any = None
    ) -> Any:
        from treadle import _peeks

        spec = functools.partial(self._spec, "keep")
        stages = () if transform is None else (("map", {"map_func": transform}),)
        origin = _peeks.Origin(self, strategy, tail == "pad", stages)
        return _peeks.declaring(dataset, spec, self._arguments["batch_size"], origin)

    def _is_shared(self) -> bool:
        return bool(self._arguments["shard"]) and (_task.has_peers() or bool(_ranks.current()))

    def _check_consumer(self) -> None:
        """Refuses uses of the feed that would repeat or lose rows."""
        _sharing.refuse_data_loader_worker()
        if self._is_shared():
            _sharing.refuse_adapt()

    def _first_batch_check(self) -> Callable[[], None]:
        """Returns what an iterator calls before its first batch, as it may have been passed on."""
        identity = self._identity()

        def check() -> None:
            self._check_consumer()
            if self._identity() != identity:
                raise Error(
                    "this iterator was made before its process became one of several ranks, so "
                    "it would repeat their rows; make it after init_process_group"
                )

        return check

    def _check_stream(self, argument: str, epochs: int | None) -> None:
        for is_refused, reason in (
            (self._arguments["joined"], "cannot join inputs, whose files do not arrive together"),
            (self._tail == "drop", "never leaves rows out; use tail='pad', with weight="),
            (epochs not in (1, None), "reads each file once; leave epochs out"),
        ):
            if is_refused:
                raise ArgumentError(f"a feed with {argument}= {reason}")
        self._arguments["epochs"] = 1
        if self._arguments["ledger"]:
            # The service must outlast the script, to record a loop that was left just before exit.
            _client.ensure_service(until_exit=True)

    def _has_features(self) -> bool:
        """Infers the features if need be. A stream has none if it was stopped before any file."""
        if self._schema is None:
            described = _client.ask(_client.Request.INFER, self._unshared_spec())
            if described is not None:
                self._set_features(dict(map(from_description, described)))
        return self._schema is not None

    def _resolved_schema(self) -> Schema:
        if not self._has_features():
            raise Error("the job was stopped before a file came to infer from; give features=")
        assert self._schema is not None
        return self._schema

    def _set_features(self, features: Mapping[str, Any]) -> None:
        schema = Schema(features, self._weight)
        names = [feature["name"] for feature in schema.described]
        joined = self._arguments["joined"]
        if joined and sorted(names) != sorted(joined):
            raise ArgumentError(
                f"joined paths need one entry for each feature, but they have {sorted(joined)} "
                f"and the features are {sorted(names)}"
            )
        if joined:
            inputs = dict(zip(joined, self._arguments["inputs"]))
            self._arguments.update(joined=names, inputs=[inputs[name] for name in names])
        self._arguments["features"] = schema.described
        self._features = features
        self._schema = schema

    def _resolve_tail(self, strategy: Any, *, for_results: bool = False) -> str:
        """Returns the `tail` that was given, or else the default under this strategy."""
        if self._tail is not None:
            return self._tail
        if strategy is None and not self._arguments["shard"]:
            return "keep"  # workers that each read every row take the same steps anyway
        if _sharing.is_tensorflow_in_lock_step(strategy):
            return "pad"
        # Ranks that only predict do not wait for each other, and filler would get results.
        results = _latest_results.get(self._arguments["object"])
        predicts = for_results or (results is not None and not results.closed)
        return "pad" if _sharing.is_pytorch_in_lock_step() and not predicts else "keep"

    def _spec(self, tail: str, replicas: int = 1, **more: Any) -> bytes:
        """Returns the JSON that describes this feed in a request to the feed service."""
        identity = self._identity()
        # A state may have been loaded before this process became a rank, or in its parent.
        if self._loaded is not None and self._loaded_at != _where(identity):
            self._load(self._loaded, identity)
        return self._unshared_spec(tail=tail, replicas=replicas, **identity, **more)

    def _unshared_spec(self, **more: Any) -> bytes:
        """Is `_spec` for a request whose answer is the same in every process."""
        if self._schema is not None:
            self._schema.send_vocabularies()
            if more.get("framework"):
                more["vocabularies"] = self._schema.carried_vocabularies()
        return json.dumps({**self._arguments, "tail": "keep", "replicas": 1, **more}).encode()

    def _identity(self) -> dict[str, Any]:
        """Says which rank this is. Each rank's copy of a Feed has a position of its own."""
        own = self._arguments["object"]
        if not self._arguments["shard"]:
            index, size = _ranks.latest_process_group()
            is_copy = size > 1 and os.getpid() != self._made_in
            return {"object": f"{own}/{index}" if is_copy else own}
        rank = _ranks.current()
        if rank is None:
            return {"object": own}
        return {
            "object": f"{own}/{rank.index}/{rank.count}",
            "rank": {"index": rank.index, "count": rank.count},
            "rank_host": rank.host,
        }

    def _load(self, state: dict[str, Any], identity: Mapping[str, Any]) -> None:
        spec = self._unshared_spec(position={"loads": state}, **identity)
        _client.ask(_client.Request.POSITION, spec)
        self._loaded, self._loaded_at = state, _where(identity)


def _where(identity: Mapping[str, Any]) -> tuple[bytes, str]:
    return _client.address(), identity["object"]


def _canonical_folder(path: str | os.PathLike[str]) -> str:
    """Normalises a folder's path, so that all tasks and later jobs spell it the same way."""
    absolute = _task.path(path).removeprefix("file://localhost").removeprefix("file://")
    return absolute.rstrip("/") or "/"
