"""The classes that say what to read from each row, and their JSON for the feed service."""

from __future__ import annotations

import base64
import math
import operator
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from treadle._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _DType(NamedTuple):
    number: int  # TensorFlow's number for the dtype
    packing: str  # the format for struct.pack


_DTYPES = {
    "bool": _DType(10, "<B"),
    "uint8": _DType(4, "<B"),
    "int32": _DType(3, "<i"),
    "int64": _DType(9, "<q"),
    "float32": _DType(1, "<f"),
    "float64": _DType(2, "<d"),
    "string": _DType(7, ""),
}
_STRING_NAMES = {"str", "str_", "bytes", "bytes_", "object", "object_"}
DTYPE_NAMES = {dtype.number: name for name, dtype in _DTYPES.items()}


@dataclass(frozen=True)
class Ragged:
    """Rows of varying length, as a feed delivers them to NumPy.

    Row `i` is `values[row_splits[i]:row_splits[i + 1]]`, as in a `tf.RaggedTensor`.
    """

    values: NDArray[Any] | Ragged
    """All rows' values, end to end. With two variable dimensions, a `Ragged` of all their steps."""
    row_splits: NDArray[Any]
    """The index in `values` at which each row starts, and finally the number of values."""


class Feature:
    """Says how to read one tensor of a batch from each row.

    Its name is its key in a feed's `features`. Its arguments are also its attributes.

    Args:
        dtype: "bool", "uint8", "int32", "int64", "float32", "float64" or "string", or TensorFlow's
            or NumPy's dtype for one of those. A value that does not fit is bad data. Strings come
            out as bytes.
        shape: The shape of one row's value. The default is a scalar. `[None]` is a list of any
            length, and `[None, 3]` a list of triples. `[None, None]` is a list of lists, or a
            SequenceExample's feature list whose steps vary in length.
        columns: The column to read: a name, a CSV index from 0, or the key of `key=value` folders.
            In Parquet, "a.b" is a struct's field. With a `shape`, a column of lists, or a sequence
            of one column for each element. By default the feature reads the column or key of its
            own name.
        default: The value for an empty cell, a null, or a missing key or Parquet column. Give one
            value, or one for each element of the shape. A list of any length may have `[]`, which
            allows its column to be missing and its elements no nulls.
    """

    def __init__(
        self,
        dtype: Any,
        shape: Sequence[int | None] = (),
        *,
        columns: int | str | Iterable[int | str] | None = None,
        default: Any = None,
    ) -> None:
        self.dtype = _dtype_name(dtype)
        self.shape = _checked_shape(shape)
        self.columns = None if columns is None else _checked_columns(columns)
        self.default = default
        width = math.prod(size or 1 for size in self.shape)
        is_ragged = None in self.shape
        # One column may hold lists. Only the file can tell.
        if self.columns is not None and len(self.columns) not in (1, 1 if is_ragged else width):
            raise ArgumentError(
                f"columns names {len(self.columns)} columns, but shape {list(self.shape)} "
                f"{'takes one' if is_ragged else f'holds {width}'}; "
                f"did you mean shape=[{len(self.columns)}]?"
            )
        values = [] if default is None else flatten(default)
        if default is not None and len(values) not in (0 if is_ragged else 1, 1, width):
            raise ArgumentError(f"default has {len(values)} values, but the shape holds {width}")
        self._packed_default = [_pack(value, self.dtype) for value in values]

    def __repr__(self) -> str:
        optional = {"columns": self.columns, "default": self.default}
        given = "".join(
            f", {key}={value!r}" for key, value in optional.items() if value is not None
        )
        return f"Feature({self.dtype!r}, shape={list(self.shape)}{given})"


class _Partition(Feature):
    """A feature that was inferred from key=value folders."""


@dataclass(frozen=True)
class Context:
    """Reads a feature from a SequenceExample's context, and never from its feature lists.

    Args:
        feature: A `Feature`, or one of `tf.io.parse_sequence_example`'s `context_features`.
    """

    feature: Any


@dataclass(frozen=True)
class FeatureList:
    """Reads a feature from a SequenceExample's feature lists, and never from its context.

    Args:
        feature: A variable-length `Feature`, or one of `tf.io.parse_sequence_example`'s
            `sequence_features`.
        key: The list's name in the records. By default it is the feature's name in the batch.
    """

    feature: Any
    key: str | None = None


def ragged_rank(feature: Feature) -> int:
    return feature.shape.count(None)


def item_shape(feature: Feature) -> tuple[int, ...]:
    """Returns the shape without its variable dimensions."""
    return tuple(size for size in feature.shape if size is not None)


def describe(name: str, feature: Feature) -> dict[str, Any]:
    """Returns the feature's JSON for the feed service."""
    return {
        "name": name,
        "dtype": _DTYPES[feature.dtype].number,
        "shape": item_shape(feature),
        "ragged": ragged_rank(feature) > 0,
        "nested": ragged_rank(feature) > 1,
        "columns": [
            {"name" if isinstance(column, str) else "index": column}
            for column in feature.columns or ()
        ],
        "default": [base64.b64encode(value).decode() for value in feature._packed_default],
        "may_be_absent": feature.default is not None and not feature._packed_default,
        "partition": isinstance(feature, _Partition),
    }


def from_description(described: Mapping[str, Any]) -> tuple[str, Feature | Context | FeatureList]:
    """Returns the name and the feature in the service's JSON, which leaves out empty fields."""
    dtype = DTYPE_NAMES[described["dtype"]]
    variable = [None for field in ("ragged", "nested") if described.get(field)]
    columns = [each.get("name") or each.get("index", 0) for each in described.get("columns", ())]
    default = [
        _unpack(base64.b64decode(each or ""), dtype) for each in described.get("default", ())
    ]
    no_default: list[Any] | None = [] if described.get("may_be_absent") else None
    kind = _Partition if described.get("partition") else Feature
    feature = kind(
        dtype,
        [*variable, *described.get("shape", ())],
        columns=columns or None,
        default=default[0] if len(default) == 1 else default or no_default,
    )
    if described.get("place") == "context":
        return described["name"], Context(feature)
    if described.get("place") == "lists":
        return described["name"], FeatureList(feature, described.get("key"))
    return described["name"], feature


def _dtype_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", None)
    name = str(name or getattr(dtype, "name", dtype))
    if name in _STRING_NAMES:
        return "string"
    if name == "bool_":
        return "bool"
    if name not in _DTYPES:
        raise ArgumentError(f"dtype {name!r} is not one of {', '.join(_DTYPES)}")
    return name


def _checked_shape(shape: Sequence[int | None]) -> tuple[int | None, ...]:
    problem = f"shape must be a list of positive sizes, after at most two Nones, not {shape!r}"
    try:
        sizes = tuple(None if size is None else operator.index(size) for size in shape)
    except TypeError:
        raise ArgumentError(problem) from None
    fixed = sizes[min(sizes.count(None), 2) :]
    if not all(size is not None and size > 0 for size in fixed):
        raise ArgumentError(problem)
    return sizes


def _checked_columns(columns: int | str | Iterable[int | str]) -> tuple[int | str, ...]:
    many = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    checked: list[int | str] = []
    for column in many:
        if isinstance(column, str) and column:
            checked.append(column)
        elif isinstance(column, SupportsIndex) and operator.index(column) >= 0:
            checked.append(operator.index(column))
        else:
            raise ArgumentError(f"a column is a header name or an index from 0, not {column!r}")
    return tuple(checked)


def flatten(value: Any) -> list[Any]:
    """Returns the elements of a tensor, an array, nested lists or a scalar as one flat list."""
    if hasattr(value, "numpy"):
        value = value.numpy()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return [element for item in value for element in flatten(item)]
    return [value]


def _pack(value: Any, dtype: str) -> bytes:
    if dtype == "string" and isinstance(value, (str, bytes)):
        return value.encode() if isinstance(value, str) else value
    if isinstance(value, float) and value.is_integer() and not dtype.startswith("float"):
        value = int(value)
    problem = ArgumentError(f"default {value!r} does not fit in {dtype}")
    if dtype == "bool" and value not in (0, 1):
        raise problem
    try:
        return struct.pack(_DTYPES[dtype].packing, value)
    except (struct.error, OverflowError):
        raise problem from None


def _unpack(packed: bytes, dtype: str) -> Any:
    if dtype == "string":
        return packed
    (value,) = struct.unpack(_DTYPES[dtype].packing, packed)
    return bool(value) if dtype == "bool" else value
