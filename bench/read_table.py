"""What polars and pyarrow share. They are timed to their own tables only, not to tensors."""

import abc
import itertools
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from contenders import Window
from corpus import Corpus
from synthetic import Column
from workloads import Field

_ROWS_CHECKED_AT_ONCE = 4096


class TableReader(abc.ABC):
    fewest_steps = 1

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._next_paths = itertools.cycle(corpus.paths)
        self.dtypes = {
            str(index): field.dtype
            for field, span in corpus.workload.csv_columns().items()
            for index in span
        }

    @abc.abstractmethod
    def read(self, path: str) -> Any:
        """Reads a whole file into a table whose columns are named by `dtypes`."""

    @abc.abstractmethod
    def to_numpy(self, column: Any, field: Field) -> Column:
        """Converts a column, with the field's default for blanks and with strings as bytes."""

    def consume(self, steps: int) -> Window:
        start = time.time()
        rows = sum(len(self.read(path)) for path in itertools.islice(self._next_paths, steps))
        return Window(rows, start, time.time())

    def one_epoch(self) -> Iterator[Mapping[str, Column]]:
        for path in self._corpus.paths:
            table = self.read(path)
            for start in range(0, len(table), _ROWS_CHECKED_AT_ONCE):
                yield self._as_batch(table.slice(start, _ROWS_CHECKED_AT_ONCE))

    def _as_batch(self, table: Any) -> dict[str, Column]:
        batch = {}
        for field, span in self._corpus.workload.csv_columns().items():
            columns = [self.to_numpy(table[str(index)], field) for index in span]
            batch[field.name] = np.stack(columns, axis=1).reshape(-1, *field.shape)
        return batch
