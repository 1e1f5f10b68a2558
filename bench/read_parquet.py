"""How polars and pyarrow read Parquet files, permute each one's rows, and cut NumPy batches.

These were slower, and are not candidates: permuting the table (`sample`, `gather`, `Table.take`),
`concat_arr`, `np.stack`, one `take` for a whole file, `iter_batches`, and one file at a time.
"""

import abc
import collections
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from contenders import Window
from corpus import Corpus
from synthetic import Batch, Column, Ragged
from workloads import Field

BLOCK_ROWS = 4000
"""So many rows are transposed at once, within the processor's cache."""

_File = tuple[int, Iterable[Batch]]
"""The row count and the batches."""
_Cutter = Callable[[slice], Column | Ragged]
"""Gives one field's values for a range of the permuted rows."""


class ParquetReader(abc.ABC):
    def __init__(self, corpus: Corpus, files: int, shuffle: str | None = None) -> None:
        """Works on so many `files` at once, each on a thread.

        `shuffle` is "take" to gather each batch from the library's own matrix or lists, "scatter"
        or "take-bytes" for the methods below, or None for a bare read that makes no batches.
        """
        self.fewest_steps = self._files = files
        self._corpus = corpus
        self._shuffle = shuffle
        self._threads = ThreadPoolExecutor(files)

    @abc.abstractmethod
    def read(self, path: str) -> Any:
        """Reads a whole file into a table."""

    @abc.abstractmethod
    def read_prepared(self, path: str, fields: Iterable[Field]) -> Any:
        """Reads a whole file into a table, fills its nulls and transforms its values."""

    @abc.abstractmethod
    def permutation(self, rows: int) -> Column:
        """Returns the row numbers in a new random order."""

    @abc.abstractmethod
    def matrix(self, table: Any, names: list[str]) -> Column:
        """Returns the columns side by side, with each row contiguous."""

    @abc.abstractmethod
    def lists(self, column: Any) -> Ragged:
        """Views a column of lists as NumPy arrays."""

    @abc.abstractmethod
    def list_taker(self, column: Any) -> Callable[[Column], Ragged]:
        """Returns a function that gathers the given rows of a column of lists."""

    def one_epoch(self) -> Iterator[Batch]:
        for _, batches in self._load_ahead(self._corpus.paths):
            yield from batches

    def consume(self, steps: int) -> Window:
        """Times so many files while all threads are busy, without their start or their end."""
        # Files that start together tend to arrive together, so whole rounds are timed.
        steps = math.ceil(steps / self._files) * self._files
        with contextlib.closing(self._load_ahead(itertools.cycle(self._corpus.paths))) as files:
            _drain(itertools.islice(files, self._files))
            start = time.time()
            rows = _drain(itertools.islice(files, steps))
            return Window(rows, start, time.time())

    def _load_ahead(self, paths: Iterable[str]) -> Generator[_File, None, None]:
        loading = collections.deque()
        try:
            for path in paths:
                loading.append(self._threads.submit(self._load, path))
                if len(loading) > self._files:
                    yield loading.popleft().result()
            while loading:
                yield loading.popleft().result()
        finally:
            for future in loading:
                future.result()  # or its work would count against the side that runs next

    def _load(self, path: str) -> _File:
        """Gathers each batch only when it is asked for, so that it stays in the cache."""
        workload = self._corpus.workload
        if self._shuffle is None:
            return len(self.read(path)), ()
        table = (
            self.read_prepared(path, workload.fields)
            if workload.has_transforms
            else self.read(path)
        )
        order = self.permutation(len(table))
        cutters = {field.name: self._cutter(table, field, order) for field in workload.fields}
        size = workload.batch_size
        return len(table), (
            {name: cut(slice(start, start + size)) for name, cut in cutters.items()}
            for start in range(0, len(table), size)
        )

    def _cutter(self, table: Any, field: Field, order: Column) -> _Cutter:
        if field.ragged:
            column = table[field.name]
            as_bytes = self._shuffle == "take-bytes"
            take = _bytes_taker(self.lists(column)) if as_bytes else self.list_taker(column)
            return lambda rows: take(order[rows])
        if self._shuffle == "scatter":
            columns = [table[name].to_numpy() for name in field.parquet_columns]
            # This applies the inverse of the order, so it suits only a workload without lists.
            return _scatter(columns, order).reshape(-1, *field.shape).__getitem__
        if not field.shape:
            return table[field.name].to_numpy().take(order).__getitem__
        matrix = self.matrix(table, field.parquet_columns)
        return lambda rows: matrix.take(order[rows], axis=0)


def _drain(files: Iterable[_File]) -> int:
    total = 0
    for rows, batches in files:
        collections.deque(batches, maxlen=0)
        total += rows
    return total


def _scatter(columns: list[Column], places: Column) -> Column:
    """Transposes and permutes in one pass over memory. Row i goes to places[i]."""
    matrix = np.empty((len(places), len(columns)), columns[0].dtype)
    whole_row = np.dtype((np.void, matrix.strides[0]))
    rows = matrix.view(whole_row).ravel()
    for start in range(0, len(places), BLOCK_ROWS):
        span = slice(start, start + BLOCK_ROWS)
        block = np.ascontiguousarray(np.array([column[span] for column in columns]).T)
        rows[places[span]] = block.view(whole_row).ravel()
    return matrix


def _bytes_taker(lists: Ragged) -> Callable[[Column], Ragged]:
    """Views each list as a byte string, which pyarrow gathers twice as fast as either's lists."""
    dtype = lists.values.dtype
    offsets = lists.row_splits.astype(np.int64) * dtype.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(lists.values)]
    strings = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)

    def take(rows: Column) -> Ragged:
        _, taken_offsets, data = strings.take(rows).buffers()
        row_splits = np.frombuffer(taken_offsets, np.int64, len(rows) + 1) // dtype.itemsize
        return Ragged(np.frombuffer(data, dtype, row_splits[-1]), row_splits)

    return take
