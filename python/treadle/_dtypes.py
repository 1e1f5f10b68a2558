"""The element types of a batch, and how their values are packed for the feed service."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from treadle._errors import ArgumentError


class _DType(NamedTuple):
    number: int  # TensorFlow's number for the dtype
    packing: str  # the format for struct.pack


DTYPES = {
    "bool": _DType(10, "<B"),
    "uint8": _DType(4, "<B"),
    "int32": _DType(3, "<i"),
    "int64": _DType(9, "<q"),
    "float32": _DType(1, "<f"),
    "float64": _DType(2, "<d"),
    "string": _DType(7, ""),
}
_STRING_NAMES = {"str", "str_", "bytes", "bytes_", "object", "object_"}
DTYPE_NAMES = {dtype.number: name for name, dtype in DTYPES.items()}


def dtype_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", None)
    name = str(name or getattr(dtype, "name", dtype))
    if name in _STRING_NAMES:
        return "string"
    if name == "bool_":
        return "bool"
    if name not in DTYPES:
        raise ArgumentError(f"dtype {name!r} is not one of {', '.join(DTYPES)}")
    return name


def flatten(value: Any) -> list[Any]:
    """Returns the elements of a tensor, an array, nested lists or a scalar as one flat list."""
    if hasattr(value, "numpy"):
        value = value.numpy()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return [element for item in value for element in flatten(item)]
    return [value]


def pack(value: Any, dtype: str, argument: str) -> bytes:
    if dtype == "string" and isinstance(value, (str, bytes)):
        return value.encode() if isinstance(value, str) else value
    if isinstance(value, float) and value.is_integer() and not dtype.startswith("float"):
        value = int(value)
    problem = ArgumentError(f"{argument} {value!r} does not fit in {dtype}")
    if dtype == "bool" and value not in (0, 1):
        raise problem
    try:
        return struct.pack(DTYPES[dtype].packing, value)
    except (struct.error, OverflowError):
        raise problem from None


def unpack(packed: bytes, dtype: str) -> Any:
    if dtype == "string":
        return packed
    (value,) = struct.unpack(DTYPES[dtype].packing, packed)
    return bool(value) if dtype == "bool" else value
