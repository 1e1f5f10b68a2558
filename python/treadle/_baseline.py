"""Times the best tf.data pipeline that it can find on some files, for `treadle bench`.

It reads a request as JSON and prints an answer. It imports nothing of this package, which the
Python that has TensorFlow may lack.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

# When this file is run by its path, the package's own `keras` would hide the real one.
sys.path = [each for each in sys.path if each != os.path.dirname(os.path.realpath(__file__))]

try:
    import tensorflow as tf
except ModuleNotFoundError as missing:
    if missing.name != "tensorflow":
        raise
    tf = None

_BUFFER_BYTES = 256 << 10
_SHUFFLED_ROWS = 10_000
# Each candidate is tried for this fraction of the time for which the fastest is then measured.
_TRIAL_FRACTION = 0.2

Parse = Callable[[Any], Any]


class _UnreadableError(Exception):
    """tf.data has no fast way to read these files."""


@dataclass(frozen=True)
class _Request:
    paths: list[str]
    format: str
    features: list[dict[str, Any]]
    is_as_stored: bool
    delimiter: str
    skipped_lines: int
    batch_size: int
    threads: int
    shuffle: bool
    seconds: float


def _compression(request: _Request) -> str:
    if request.is_as_stored:
        return ""
    with open(max(request.paths, key=os.path.getsize), "rb") as file:
        magic = file.read(2)
    if magic == b"\x1f\x8b":
        return "GZIP"
    if magic[:1] == b"\x78" and int.from_bytes(magic, "big") % 31 == 0:
        return "ZLIB"
    raise _UnreadableError("it reads no codec but gzip and zlib, and no text but UTF-8")


def _parsers(request: _Request) -> Iterator[tuple[str, Parse]]:
    if request.format == "tfrecord-raw":
        yield "no parsing", lambda records: records
    elif request.format == "tfrecord":
        wanted = {each.get("key", each["name"]): _example_spec(each) for each in request.features}
        yield "parse_example", lambda records: tf.io.parse_example(records, wanted)
    elif not request.delimiter:
        raise _UnreadableError("it reads no comments, escapes, decimal commas or long delimiters")
    else:
        yield "decode_csv", functools.partial(_decode_csv, request, True)
        if not _starts_with_quotes(request):
            yield "decode_csv without quoting", functools.partial(_decode_csv, request, False)
            if len(request.features) == 1 and "shape" in request.features[0]:
                yield "split and to_number", functools.partial(_split, request)


def _starts_with_quotes(request: _Request) -> bool:
    lines = _records(request, _compression(request), request.paths[0]).batch(1000).take(1)
    return any(b'"' in line for batch in lines.as_numpy_iterator() for line in batch)


def _example_spec(feature: dict[str, Any]) -> Any:
    if feature.get("place") == "lists" or feature.get("nested"):
        raise _UnreadableError("the comparison does not cover SequenceExamples")
    dtype, shape = tf.as_dtype(feature["dtype"]), feature.get("shape", [])
    if feature.get("ragged"):
        return tf.io.RaggedFeature(dtype)
    return tf.io.FixedLenFeature(
        shape, dtype, tf.zeros(shape, dtype) if "default" in feature else None
    )


def _decode_csv(request: _Request, quoted: bool, lines: Any) -> tuple[Any, ...]:
    widths = [math.prod(feature.get("shape", [])) for feature in request.features]
    defaults = []
    for feature, width in zip(request.features, widths):
        dtype = tf.as_dtype(feature["dtype"])
        defaults += [tf.zeros([1], tf.string if dtype == tf.bool else dtype)] * width
    cells = iter(tf.io.decode_csv(lines, defaults, request.delimiter, use_quote_delim=quoted))
    return tuple(
        next(cells) if width == 1 else tf.stack(list(itertools.islice(cells, width)), 1)
        for width in widths
    )


def _split(request: _Request, lines: Any) -> Any:
    (feature,) = request.features
    cells = tf.raw_ops.StringSplit(input=lines, delimiter=request.delimiter, skip_empty=False)
    numbers = tf.strings.to_number(cells.values, tf.as_dtype(feature["dtype"]))
    return tf.reshape(numbers, [-1, *feature["shape"]])


def _records(request: _Request, compression: str, path: Any) -> Any:
    if request.format != "csv":
        return tf.data.TFRecordDataset(path, compression, buffer_size=_BUFFER_BYTES)
    lines = tf.data.TextLineDataset(path, compression, buffer_size=_BUFFER_BYTES)
    return lines.skip(request.skipped_lines) if request.skipped_lines else lines


def _pipelines(request: _Request) -> Iterator[tuple[str, Any]]:
    """Yields named candidates. An element of each is a batch's number of rows, and the batch."""
    plain = tf.autograph.experimental.do_not_convert
    compression = _compression(request)
    cores = request.threads or len(os.sched_getaffinity(0))
    files = tf.data.Dataset.from_tensor_slices(request.paths).repeat()
    open_files = min(cores, len(request.paths))
    options = tf.data.Options()
    if request.threads:
        options.threading.private_threadpool_size = request.threads
    untuned = tf.data.Options()
    untuned.autotune.enabled = False
    untuned.threading.max_intra_op_parallelism = 1

    def raw_batches(path: Any) -> Any:
        records = _records(request, compression, path)
        return (records.shuffle(_SHUFFLED_ROWS) if request.shuffle else records).batch(
            request.batch_size
        )

    def interleave(read: Callable[[Any], Any]) -> Any:
        mixed = files.interleave(
            plain(read), open_files, num_parallel_calls=open_files, deterministic=False
        )
        return mixed.with_options(options)

    def arrangements(name: str, parse: Parse) -> Iterator[tuple[str, Any]]:
        counted = plain(lambda records: (tf.size(records, tf.int64), parse(records)))
        per_file = interleave(lambda path: raw_batches(path).map(counted))
        yield f"{name}, a file on each core", per_file.with_options(untuned)
        parallel = interleave(raw_batches).map(counted, tf.data.AUTOTUNE, deterministic=False)
        yield f"{name}, autotuned", parallel.prefetch(tf.data.AUTOTUNE)

    for name, parse in _parsers(request):
        yield from arrangements(name, parse)


def _time(batches: Any, seconds: float) -> dict[str, float]:
    """Times a pipeline after a warm-up. The loop is traced, so no Python runs for a batch."""

    def count_rows(iterator: Any, length: Any) -> Any:
        deadline = tf.timestamp() + length
        return tf.while_loop(
            lambda rows: (rows == 0) | (tf.timestamp() < deadline),
            lambda rows: [rows + iterator.get_next()[0]],
            [tf.constant(0, tf.int64)],
            parallel_iterations=1,
        )[0]

    traced = tf.function(count_rows, autograph=False)
    iterator = iter(batches)
    traced(iterator, tf.constant(seconds / 10, tf.float64))
    started, cpu_at_start = time.perf_counter(), time.process_time()
    rows = int(traced(iterator, tf.constant(seconds, tf.float64)))
    elapsed, cpu = time.perf_counter() - started, time.process_time() - cpu_at_start
    return {"rows_per_second": rows / elapsed, "cores_busy": cpu / elapsed}


def _time_fastest(request: _Request) -> dict[str, Any]:
    pipelines = dict(_pipelines(request))
    rates = {}
    failures = []
    for name, batches in pipelines.items():
        try:
            rates[name] = _time(batches, request.seconds * _TRIAL_FRACTION)["rows_per_second"]
        except tf.errors.OpError as failure:
            failures.append(failure)
    if not rates:
        raise failures[0]
    best = max(rates, key=rates.__getitem__)
    return {"pipeline": best, **_time(pipelines[best], request.seconds)}


def _answer(asked: dict[str, Any]) -> dict[str, Any]:
    if tf is None:
        return {"unavailable": f"TensorFlow is not installed for {sys.executable}"}
    asked["paths"] = [path.removeprefix("file://") for path in asked["paths"]]
    try:
        return _time_fastest(_Request(**{name: asked[name] for name in _Request.__annotations__}))
    except _UnreadableError as reason:
        return {"unavailable": str(reason)}
    except tf.errors.OpError as failure:
        # TensorFlow puts the cause among traces and the names of nodes.
        lines = [line.strip() for line in failure.message.splitlines()]
        causes = [
            line for line in lines if line and not line.startswith(("[[", "File ", "Detected"))
        ]
        return {"unavailable": f"it cannot read these files: {causes[-1][:300]}"}


if __name__ == "__main__":
    print(json.dumps(_answer(json.load(sys.stdin))))
