"""polars. For CSV, it is given the schema."""

from collections.abc import Callable, Iterable

import polars as pl

from corpus import Corpus
from read_parquet import ParquetReader
from read_table import TableReader
from synthetic import Column, Ragged
from workloads import BINS, HASH, LOG1P, Field

_TYPES = {
    "int32": pl.Int32,
    "int64": pl.Int64,
    "float32": pl.Float32,
    "float64": pl.Float64,
    "string": pl.String,
}


class PolarsReader(TableReader):
    def __init__(self, corpus: Corpus, call: str) -> None:
        super().__init__(corpus)
        self._streams = call == "scan"
        self._options = {
            "schema": {name: _TYPES[dtype] for name, dtype in self.dtypes.items()},
            "has_header": False,
            "separator": corpus.workload.delimiter,
            "quote_char": '"' if corpus.workload.quoted else None,
        }

    def read(self, path: str) -> pl.DataFrame:
        if self._streams:
            return pl.scan_csv(path, **self._options).collect(engine="streaming")
        return pl.read_csv(path, **self._options)

    def to_numpy(self, column: pl.Series, field: Field) -> Column:
        filled = column.fill_null(field.default) if field.may_be_blank else column
        return (filled.cast(pl.Binary) if field.dtype == "string" else filled).to_numpy()


class PolarsParquet(ParquetReader):
    def read(self, path: str) -> pl.DataFrame:
        return pl.scan_parquet(path).collect(engine="streaming")

    def read_prepared(self, path: str, fields: Iterable[Field]) -> pl.DataFrame:
        def prepared(field: Field) -> pl.Expr:
            values = pl.col(field.parquet_columns).fill_null(field.default)
            if field.transform == HASH:
                return (values.hash() & (BINS - 1)).reinterpret(signed=True)
            return values.cast(pl.Float32).log1p() if field.transform == LOG1P else values

        return pl.scan_parquet(path).select(map(prepared, fields)).collect(engine="streaming")

    def permutation(self, rows: int) -> Column:
        return pl.int_range(rows, eager=True).shuffle().to_numpy()

    def matrix(self, table: pl.DataFrame, names: list[str]) -> Column:
        return table[names].to_numpy(order="c")

    def lists(self, column: pl.Series) -> Ragged:
        array = column.to_arrow()
        return Ragged(array.values.to_numpy(), array.offsets.to_numpy())

    def list_taker(self, column: pl.Series) -> Callable[[Column], Ragged]:
        whole = column.rechunk()
        return lambda rows: self.lists(whole.gather(rows))
