"""Lays out a batch of results as the service lays out a batch of rows; see native/client.h."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treadle._dtypes import DTYPE_NAMES
from treadle._errors import ArgumentError

_HEADER = struct.Struct("<QIIQ")
_TENSOR = struct.Struct("<IH2xQQ8q")
_MAX_RANK = 8
_MAX_BYTES = 1 << 32
_DTYPE_NUMBERS = {name: number for number, name in DTYPE_NAMES.items()}


@dataclass(frozen=True)
class Column:
    """One column of results: numbers of a dtype that a feed supports, or `bytes` objects."""

    values: NDArray[Any]
    splits: tuple[NDArray[np.int64], ...] = ()
    """The row splits of each variable dimension, outermost first."""

    @property
    def rows(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)

    @property
    def dtype(self) -> str:
        return "string" if self.values.dtype == object else self.values.dtype.name

    def describe(self, name: str, stored: str | None) -> dict[str, Any]:
        return {
            "name": name,
            "dtype": _DTYPE_NUMBERS[self.dtype],
            "shape": self.values.shape[1:],
            "ragged": len(self.splits) > 0,
            "nested": len(self.splits) > 1,
            "stored": stored,
        }


def gather(results: Any) -> dict[str, Column]:
    """Checks the argument of Results.write, and converts each of its columns."""
    if not isinstance(results, Mapping) or not results:
        raise ArgumentError(
            'write takes a dict of columns, such as {"prediction": values}, '
            f"not {'an empty one' if isinstance(results, Mapping) else type(results).__name__}"
        )
    columns = {}
    for name, given in results.items():
        if not isinstance(name, str) or not name:
            raise ArgumentError(f"a column's name must be a string, and not empty: {name!r}")
        try:
            columns[name] = _column(given)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"column {name!r}: {error}") from None
    lengths = {name: column.rows for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ArgumentError(f"each column needs one value for each row, but they have {lengths}")
    return columns


def _column(given: Any) -> Column:
    if isinstance(given, (list, tuple)) and given and hasattr(given[0], "numpy"):
        given = [entry.numpy() if hasattr(entry, "numpy") else entry for entry in given]
    if np.ma.is_masked(given):
        raise ValueError("it has masked values; give it filled()")
    if hasattr(given, "row_splits"):
        inner = _column(given.values)
        column = Column(inner.values, (np.asarray(given.row_splits, np.int64), *inner.splits))
    elif _is_ragged(given):
        inner = _column(
            np.concatenate(list(given))
            if _are_like_arrays(given)
            else list(itertools.chain.from_iterable(given))
        )
        splits = np.cumsum([0, *map(len, given)], dtype=np.int64)
        column = Column(inner.values, (splits, *inner.splits))
    elif type(given).__name__ == "PerReplica":
        raise ValueError("it has a value for each replica; give strategy.gather(value, axis=0)")
    else:
        column = Column(_array(given))
    if len(column.splits) > 2 or column.values.ndim > _MAX_RANK:
        raise ValueError("it has too many dimensions")
    return column


def _is_ragged(given: Any) -> bool:
    """Whether it has lists of varying length at any depth, or empty ones, which fit no shape."""
    is_list = isinstance(given, (list, tuple)) or getattr(given, "dtype", None) is np.dtype(object)
    if not is_list or not all(isinstance(row, (list, tuple, np.ndarray)) for row in given):
        return False
    lengths = set(map(len, given))
    if len(lengths) != 1 or lengths == {0}:
        return len(lengths) > 0
    first = next(iter(given))  # A pandas Series would take [0] for a label.
    has_inner_lists = isinstance(first, (list, tuple)) and isinstance(
        first[0], (list, tuple, np.ndarray)
    )
    return has_inner_lists and _is_ragged(list(itertools.chain.from_iterable(given)))


def _are_like_arrays(rows: Any) -> bool:
    """Whether the rows are arrays that can be joined, which keeps their dtype and dimensions."""
    return (
        all(type(row) is np.ndarray and row.ndim > 0 for row in rows)
        and len({(row.dtype, row.shape[1:]) for row in rows}) == 1
        and 0 not in rows[0].shape[1:]
    )


def _array(given: Any) -> NDArray[Any]:
    is_list = isinstance(given, (list, tuple))
    if is_list and _are_like_arrays(given):
        given = np.stack(given)
    elif is_list:
        # NumPy's own string types would drop trailing zero bytes, and make text of numbers.
        given = np.array(given, dtype=object)
    array = np.asarray(given)
    if array.ndim == 0:
        raise ValueError("it is a single value, and not one for each row")
    if array.dtype.kind in "OSUT":
        items = array.ravel().tolist()
        if (items or not is_list) and all(isinstance(item, (str, bytes)) for item in items):
            strings = np.empty(len(items), dtype=object)
            strings[:] = [item.encode() if isinstance(item, str) else item for item in items]
            return strings.reshape(array.shape)
        array = np.array(array.tolist())
        if items and array.dtype.kind == "f" and all(isinstance(item, int) for item in items):
            raise ValueError("its integers do not all fit int64")
    return array.astype(_widened(array), copy=False)


def _widened(array: NDArray[Any]) -> str:
    kind, name = array.dtype.kind, array.dtype.name
    if name in _DTYPE_NUMBERS:
        return name
    if kind == "i" or (kind == "u" and array.max(initial=0) < 2**63):
        return "int64"
    if name in ("float16", "bfloat16"):
        return "float32"
    raise ValueError(
        "its values must be all strings, or all booleans or numbers that fit int64 or float64; "
        "write a date or a time as a number or as text, and a missing number as NaN"
    )


def lay_out(columns: list[Column]) -> list[bytes | memoryview]:
    """Returns the batch as a list of buffers. Most are views of the columns, not copies."""
    tensors = [tensor for column in columns for tensor in (column.values, *column.splits)]
    descriptors: list[bytes] = []
    contents: list[bytes | memoryview] = []
    offset = _HEADER.size + len(tensors) * _TENSOR.size
    for tensor in tensors:
        dtype, dims, text = tensor.dtype.name, tensor.shape, b""
        if tensor.dtype == object:
            dtype = "string"
            tensor, text = _string_cells(tensor, offset)
        unused = [0] * (_MAX_RANK - len(dims))
        descriptors.append(
            _TENSOR.pack(_DTYPE_NUMBERS[dtype], len(dims), offset, tensor.nbytes, *dims, *unused)
        )
        contents += [np.ascontiguousarray(tensor).reshape(-1).view(np.uint8).data, text]
        offset += tensor.nbytes + len(text)
    if offset > _MAX_BYTES:
        raise ArgumentError("one write takes up to 4 GiB; write these results in several")
    header = _HEADER.pack(offset, columns[0].rows, 0, len(tensors))
    return [header + b"".join(descriptors), *contents]


def _string_cells(strings: NDArray[Any], offset: int) -> tuple[NDArray[np.uint64], bytes]:
    """Returns a `large` treadle_string for each string, and the text that follows those cells."""
    items = strings.ravel().tolist()
    sizes = np.fromiter(map(len, items), np.uint64, len(items))
    cells = np.zeros((len(items), 3), np.uint64)
    cells[:, 0] = sizes * 4 + 1
    cells[:, 1] = np.cumsum(sizes) - sizes + (offset + cells.nbytes)
    return cells, b"".join(items)
