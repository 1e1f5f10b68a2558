"""pyarrow. For CSV, it is given the schema."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from corpus import Corpus
from prepared import multiply_shift
from read_parquet import BLOCK_ROWS, ParquetReader
from read_table import TableReader
from synthetic import Column, Ragged
from workloads import HASH, LOG1P, Field

# Binary spares pyarrow a check of UTF-8 that TensorFlow does not make either.
_TYPES = {
    "int32": pa.int32(),
    "int64": pa.int64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.binary(),
}


class PyarrowReader(TableReader):
    def __init__(self, corpus: Corpus, block_mib: int) -> None:
        super().__init__(corpus)
        types = {name: _TYPES[dtype] for name, dtype in self.dtypes.items()}
        self._options = (
            csv.ReadOptions(column_names=list(types), block_size=block_mib << 20),
            csv.ParseOptions(
                delimiter=corpus.workload.delimiter,
                quote_char='"' if corpus.workload.quoted else False,
            ),
            csv.ConvertOptions(column_types=types, null_values=[""]),
        )

    def read(self, path: str) -> pa.Table:
        return csv.read_csv(path, *self._options)

    def to_numpy(self, column: pa.ChunkedArray, field: Field) -> Column:
        return (column.fill_null(field.default) if column.null_count else column).to_numpy()


class PyarrowParquet(ParquetReader):
    def read(self, path: str) -> pa.Table:
        with parquet.ParquetFile(path, memory_map=True, pre_buffer=False) as file:
            return file.read().combine_chunks()

    def read_prepared(self, path: str, fields: Iterable[Field]) -> pa.Table:
        """A column is prepared as soon as it is read, while it is in the cache."""
        columns = {}
        with parquet.ParquetFile(path, memory_map=True, pre_buffer=False) as file:
            strings = [
                name
                for field in fields
                if field.transform == HASH
                for name in field.parquet_columns
            ]
            coded = [name for name in strings if _has_only_codes(file, name)]
        with parquet.ParquetFile(
            path, memory_map=True, pre_buffer=False, read_dictionary=coded
        ) as file:
            for field in fields:
                for name in field.parquet_columns:
                    chunks = file.read([name], use_threads=False)[name].chunks
                    parts = [_prepared(chunk, field) for chunk in chunks]
                    columns[name] = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return pa.table(columns)

    def permutation(self, rows: int) -> Column:
        # Sorting row numbers under random high bits is faster than NumPy's own permutation.
        bits = rows.bit_length()
        keys = np.random.SFC64().random_raw(rows)
        keys <<= bits
        keys |= np.arange(rows, dtype=np.uint64)
        keys.sort()
        keys &= (1 << bits) - 1
        return keys.view(np.int64)

    def matrix(self, table: pa.Table, names: list[str]) -> Column:
        # One to_tensor for the whole table takes three times as long.
        matrix = np.empty((len(table), len(names)), table[names[0]].type.to_pandas_dtype())
        for number, block in enumerate(table.select(names).to_batches(BLOCK_ROWS)):
            start = number * BLOCK_ROWS
            matrix[start : start + BLOCK_ROWS] = block.to_tensor(row_major=False).to_numpy()
        return matrix

    def lists(self, column: pa.ChunkedArray) -> Ragged:
        (array,) = column.chunks
        return Ragged(array.values.to_numpy(), array.offsets.to_numpy())

    def list_taker(self, column: pa.ChunkedArray) -> Callable[[Column], Ragged]:
        # A list view's rows are copied whole, while a list's are copied a value at a time.
        (array,) = column.chunks
        views = pa.ListViewArray.from_arrays(
            array.offsets[:-1], array.value_lengths(), array.values
        )

        def take(rows: Column) -> Ragged:
            taken = views.take(rows)
            row_splits = np.concatenate([[0], taken.sizes.to_numpy().cumsum()])
            return Ragged(taken.flatten().to_numpy(), row_splits)

        return take


def _has_only_codes(file: parquet.ParquetFile, name: str) -> bool:
    """Any other column would have to be encoded again to be read as a dictionary."""
    chunk = file.metadata.row_group(0).column(file.schema_arrow.get_field_index(name))
    return chunk.total_uncompressed_size < 4 * chunk.num_values


def _prepared(values: pa.Array, field: Field) -> Column:
    if field.transform == LOG1P:
        return np.log1p(values.fill_null(0).to_numpy(), dtype=np.float32)
    if field.transform != HASH:
        return values.to_numpy()
    if pa.types.is_dictionary(values.type):
        hashes = np.append(_prepared(values.dictionary, field), 0)
        return hashes.take(values.indices.fill_null(len(hashes) - 1).to_numpy())
    # pyarrow has no hash function. This one is cheap because every string has eight bytes or none.
    words = np.frombuffer(values.buffers()[2], np.uint64, len(values) - values.null_count)
    hashes = np.zeros(len(values), np.int64)
    hashes[values.is_valid().to_numpy(zero_copy_only=False)] = multiply_shift(words)
    return hashes
