"""What each workload holds, and so what every contender has to deliver."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

import synthetic

FILE_COUNT = 4
LOG1P, HASH, LOOKUP = "log1p", "hash", "lookup"
BINS = 2**20


@dataclass(frozen=True)
class Field:
    """One tensor of a batch. In CSV, fields take the columns from left to right."""

    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    may_be_blank: bool = False
    ragged: bool = False
    """Whether a row has a list of any length."""
    transform: str | None = None
    """LOG1P gives float32. HASH gives one of BINS, and LOOKUP an index in Criteo's vocabulary."""

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def default(self) -> int | str:
        return "" if self.dtype == "string" else 0

    @property
    def parquet_columns(self) -> list[str]:
        """Each element of a fixed shape is a column of its own."""
        return [f"{self.name}{index}" for index in range(self.width)] if self.shape else [self.name]


@dataclass(frozen=True)
class Workload:
    name: str
    fields: tuple[Field, ...]
    draw: Callable[[np.random.Generator, int], Sequence[synthetic.Column | synthetic.Ragged]]
    """Draws so many rows, as one column for each field."""
    batches_per_file: int
    batch_size: int = 1024
    delimiter: str | None = None
    """None for TFRecord and Parquet."""
    gzip: bool = False
    float_format: str | None = "%.18e"
    """None for the shortest spelling that reads back the same."""
    quoted: tuple[str, ...] = ()
    """The dtypes whose cells are in quotes."""
    line_end: str = "\n"
    shuffled_keys: bool = False
    is_parquet: bool = False
    """Parquet is delivered shuffled, and its baseline is the better of polars and pyarrow."""

    @property
    def is_csv(self) -> bool:
        return self.delimiter is not None

    @property
    def has_transforms(self) -> bool:
        return any(field.transform for field in self.fields)

    def scaled(self, scale: float) -> "Workload":
        return replace(self, batches_per_file=math.ceil(self.batches_per_file * scale))

    def csv_columns(self) -> dict[Field, range]:
        columns, start = {}, 0
        for field in self.fields:
            columns[field] = range(start, start + field.width)
            start += field.width
        return columns


def _mnist_fields(dtype: str) -> tuple[Field, ...]:
    return Field("label", dtype), Field("image", dtype, (784,))


def _criteo_fields(label: str, count: str, category: str, blanks: bool) -> tuple[Field, ...]:
    return (
        Field("label", label),
        *(Field(f"I{number:02}", count, may_be_blank=blanks) for number in range(1, 14)),
        *(Field(f"C{number:02}", category, may_be_blank=blanks) for number in range(1, 27)),
    )


def _prepared_criteo_fields(categories: str) -> tuple[Field, ...]:
    return (
        Field("label", "int32"),
        Field("counts", "int32", (13,), may_be_blank=True, transform=LOG1P),
        Field("categories", "string", (26,), may_be_blank=True, transform=categories),
    )


_CRITEO_HASHED = Workload(
    "criteo-hashed",
    _prepared_criteo_fields(HASH),
    synthetic.criteo_matrices,
    batches_per_file=256,
    delimiter="\t",
)
CRITEO_LOOKED_UP = replace(
    _CRITEO_HASHED, name="criteo-looked-up", fields=_prepared_criteo_fields(LOOKUP)
)
_MNIST_TFRECORD = Workload(
    "mnist-tfrecord", _mnist_fields("int64"), synthetic.mnist, batches_per_file=80
)
_CRITEO_TFRECORD = Workload(
    "criteo-tfrecord",
    _criteo_fields("int64", "float32", "int64", blanks=False),
    synthetic.criteo_numbers,
    batches_per_file=112,
)

# Each comes to 240 MB or more before compression, far beyond a processor's cache.
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "mnist-csv", _mnist_fields("int32"), synthetic.mnist, batches_per_file=36, delimiter=","
        ),
        Workload(
            "criteo-tsv",
            _criteo_fields("int32", "int32", "string", blanks=True),
            synthetic.criteo_text,
            batches_per_file=256,
            delimiter="\t",
        ),
        _CRITEO_HASHED,
        Workload(
            "higgs-csv",
            (Field("label", "float32"), Field("features", "float32", (28,))),
            synthetic.higgs,
            batches_per_file=88,
            delimiter=",",
        ),
        Workload(
            "quoted-text",
            (Field("label", "int64"), Field("text", "string")),
            synthetic.sentences,
            batches_per_file=400,
            delimiter=",",
            quoted=("string",),
        ),
        _MNIST_TFRECORD,
        _CRITEO_TFRECORD,
        replace(_MNIST_TFRECORD, name="mnist-tfrecord-gzip", gzip=True),
        replace(_CRITEO_TFRECORD, name="criteo-tfrecord-gzip", gzip=True),
        Workload(
            "blobs",
            (Field("label", "int64"), Field("blob", "string")),
            synthetic.blobs,
            batches_per_file=14,
            batch_size=64,
        ),
    )
}

PARQUET_WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "criteo-parquet",
            _prepared_criteo_fields(HASH),
            synthetic.criteo_table,
            batches_per_file=500,
            batch_size=1000,
            is_parquet=True,
        ),
        Workload(
            "higgs-parquet",
            (Field("values", "float32", (29,)),),
            synthetic.higgs_matrix,
            batches_per_file=500,
            batch_size=1000,
            is_parquet=True,
        ),
        Workload(
            "lists-parquet",
            (Field("label", "int64"), Field("ids", "int64", ragged=True)),
            synthetic.item_lists,
            batches_per_file=125,
            batch_size=1000,
            is_parquet=True,
        ),
    )
}
