"""pyarrow, with the schema given."""

import pyarrow as pa
from pyarrow import csv

from corpus import Corpus
from read_table import TableReader
from synthetic import Column
from workloads import Field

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
