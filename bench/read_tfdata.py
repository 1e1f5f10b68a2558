"""The baseline: the fastest known ways to read these files with tf.data alone.

CsvDataset and interleaving single records are several times slower, so they do not take part.
"""

import itertools
import os
from collections.abc import Callable

import tensorflow as tf

from corpus import Corpus
from map_transforms import Batch, transformer
from read_dataset import DatasetReader
from workloads import Workload

_BUFFER_BYTES = 256 << 10

Parse = Callable[[tf.Tensor], Batch]


class TfDataReader(DatasetReader):
    def __init__(self, corpus: Corpus, pipeline: str, parse: str) -> None:
        transform = transformer(corpus.workload)

        def parse_batch(records: tf.Tensor) -> Batch:
            return transform(_PARSERS[parse](corpus.workload, records))

        def build(epochs: int | None) -> tf.data.Dataset:
            # Repeating the names, not the batches, keeps the pipeline full between epochs.
            files = tf.data.Dataset.from_tensor_slices(list(corpus.paths)).repeat(epochs)
            return _PIPELINES[pipeline](files, corpus.workload, parse_batch)

        super().__init__(build)


def _per_file(files: tf.data.Dataset, workload: Workload, parse: Parse) -> tf.data.Dataset:
    """Each core reads, batches and parses a file of its own."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.threading.max_intra_op_parallelism = 1
    batches = _interleave(files, lambda path: _raw_batches(workload, path).map(parse))
    return batches.with_options(options)


def _autotuned(files: tf.data.Dataset, workload: Workload, parse: Parse) -> tf.data.Dataset:
    """Parsing is a parallel stage of its own."""
    return (
        _interleave(files, lambda path: _raw_batches(workload, path))
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
        .prefetch(tf.data.AUTOTUNE)
    )


def _interleave(
    files: tf.data.Dataset, read: Callable[[tf.Tensor], tf.data.Dataset]
) -> tf.data.Dataset:
    cores = len(os.sched_getaffinity(0))
    return files.interleave(read, cycle_length=cores, num_parallel_calls=cores, deterministic=False)


def _raw_batches(workload: Workload, path: tf.Tensor) -> tf.data.Dataset:
    reader = tf.data.TextLineDataset if workload.is_csv else tf.data.TFRecordDataset
    records = reader(path, "GZIP" if workload.gzip else "", buffer_size=_BUFFER_BYTES)
    # Files hold whole batches, so nothing is dropped; a known size spares batch() some work.
    return records.batch(workload.batch_size, drop_remainder=True)


def _parse_example(workload: Workload, records: tf.Tensor) -> Batch:
    return tf.io.parse_example(
        records,
        {field.name: tf.io.FixedLenFeature(field.shape, field.dtype) for field in workload.fields},
    )


def _decode_csv(workload: Workload, lines: tf.Tensor) -> Batch:
    defaults = []
    for field in workload.fields:
        default = tf.constant([field.default] if field.may_be_blank else [], field.dtype)
        defaults += [default] * field.width
    has_quotes = bool(workload.quoted)
    cells = tf.io.decode_csv(lines, defaults, workload.delimiter, use_quote_delim=has_quotes)
    return {
        field.name: tf.stack(cells[span.start : span.stop], 1) if field.shape else cells[span.start]
        for field, span in workload.csv_columns().items()
    }


def _split(workload: Workload, lines: tf.Tensor) -> Batch:
    split = tf.raw_ops.StringSplit(input=lines, delimiter=workload.delimiter, skip_empty=False)
    cells = tf.reshape(split.values, [workload.batch_size, -1])
    spans = workload.csv_columns()
    batch = {}
    # Neighbours of one type are converted together: slicing numbers is cheaper than strings.
    for dtype, group in itertools.groupby(workload.fields, lambda field: field.dtype):
        fields = list(group)
        block = cells[:, spans[fields[0]].start : spans[fields[-1]].stop]
        if dtype != "string":
            if any(field.may_be_blank for field in fields):
                block = tf.where(tf.equal(block, ""), "0", block)
            block = tf.strings.to_number(block, dtype)
        parts = tf.split(block, [field.width for field in fields], axis=1)
        for field, part in zip(fields, parts, strict=True):
            batch[field.name] = tf.reshape(part, [-1, *field.shape])
    return batch


_PIPELINES = {"per-file": _per_file, "autotuned": _autotuned}
_PARSERS = {"parse_example": _parse_example, "decode_csv": _decode_csv, "split": _split}
