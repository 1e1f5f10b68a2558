from __future__ import annotations

import base64
import math
import operator
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from treadle._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _DType(NamedTuple):
    number: int  # TensorFlow's
    packing: str  # for struct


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
    """Rows of varying length in NumPy: row i is values[row_splits[i]:row_splits[i + 1]]."""

    values: NDArray[Any]
    row_splits: NDArray[Any]


class Feature:
    """One named value of every row.

    Args:
        dtype: bool, uint8, int32, int64, float32, float64 or string, by name or as TensorFlow's or
            NumPy's dtype. A value that does not fit is an error. Strings come out as bytes.
        shape: The shape in one row. [None] is a list of any length.
        columns: A CSV index or header name, or a sequence of them. Left out, the feature's name.
        default: Fills an empty cell or a missing key: one value, or one for each element.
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
        if self.shape == (None,) and (columns is not None or default is not None):
            raise ArgumentError("a variable-length feature takes neither columns nor a default")
        if self.columns is not None and len(self.columns) != width:
            raise ArgumentError(
                f"columns names {len(self.columns)} columns, but shape {list(self.shape)} holds "
                f"{width}; did you mean shape=[{len(self.columns)}]?"
            )
        values = [] if default is None else _flatten(default)
        if default is not None and len(values) not in (1, width):
            raise ArgumentError(f"default has {len(values)} values, but the shape holds {width}")
        self._packed_default = [_pack(value, self.dtype) for value in values]

    def __repr__(self) -> str:
        optional = {"columns": self.columns, "default": self.default}
        given = "".join(
            f", {key}={value!r}" for key, value in optional.items() if value is not None
        )
        return f"Feature({self.dtype!r}, shape={list(self.shape)}{given})"


def is_ragged(feature: Feature) -> bool:
    return feature.shape == (None,)


def describe(name: str, feature: Feature) -> dict[str, Any]:
    """Gives the feature as the service reads it."""
    return {
        "name": name,
        "dtype": _DTYPES[feature.dtype].number,
        "shape": [] if is_ragged(feature) else feature.shape,
        "ragged": is_ragged(feature),
        "columns": [
            {"name" if isinstance(column, str) else "index": column}
            for column in feature.columns or ()
        ],
        "default": [base64.b64encode(value).decode() for value in feature._packed_default],
    }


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
    problem = f"shape must be a list of positive sizes, or [None] for any length, not {shape!r}"
    try:
        sizes = tuple(None if size is None else operator.index(size) for size in shape)
    except TypeError:
        raise ArgumentError(problem) from None
    if sizes != (None,) and not all(size is not None and size > 0 for size in sizes):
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


def _flatten(value: Any) -> list[Any]:
    if hasattr(value, "numpy"):
        value = value.numpy()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return [element for item in value for element in _flatten(item)]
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
