"""Views a borrowed batch as NumPy arrays."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treadle._client import Loan, library
from treadle._dtypes import DTYPE_NAMES
from treadle._feature import Ragged, ragged_rank
from treadle._output import Output, Padded, Partitioned

# These are the layouts of treadle_slot and treadle_tensor in native/client.h.
_HEADER = struct.Struct("<16xQ")
_TENSOR = struct.Struct("<IH2xQQ8q")


def view(outputs: Mapping[str, Output], loan: Loan) -> dict[str, Any]:
    """Returns a batch's arrays. None of the outputs may be one that needs TensorFlow."""
    tensors = _tensors(loan)
    return {name: _assemble(output, tensors) for name, output in outputs.items()}


def _assemble(output: Output, tensors: Iterator[NDArray[Any]]) -> NDArray[Any] | Ragged:
    values = next(tensors)
    tensor_kind = output.tensor_kind
    rank = ragged_rank(output.reads[0].feature)
    if not rank:
        return values
    splits = [next(tensors) for _ in range(rank)]
    if isinstance(tensor_kind, Padded):
        return _pad(values, splits[0], tensor_kind.padding)
    if isinstance(tensor_kind, Partitioned):
        splits = [_read_only(each.astype(tensor_kind.splits_dtype, copy=False)) for each in splits]
    return Ragged(values if rank == 1 else Ragged(values, splits[1]), splits[0])


def _pad(values: NDArray[Any], row_splits: NDArray[Any], padding: Any) -> NDArray[Any]:
    lengths = np.diff(row_splits)
    padded = np.empty((len(lengths), lengths.max(), *values.shape[1:]), values.dtype)
    padded.fill(padding)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = values
    return _read_only(padded)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _tensors(loan: Loan) -> Iterator[NDArray[Any]]:
    slot = np.asarray(loan)
    memory = slot.data
    (count,) = _HEADER.unpack_from(memory)
    descriptors = memory[_HEADER.size : _HEADER.size + count * _TENSOR.size]
    for number, rank, offset, _, *dims in _TENSOR.iter_unpack(descriptors):
        dtype = DTYPE_NAMES[number]
        if dtype == "string":
            strings = np.empty(dims[:rank], object)
            _string_maker()(loan.address, offset, strings.ctypes.data, strings.size)
            yield _read_only(strings)
        else:
            yield np.ndarray(dims[:rank], dtype, slot, offset)


@functools.cache
def _string_maker() -> Callable[[int, int, int, int], None]:
    """Binds native/python_strings.c. Its prototype keeps the GIL, and raises Python's errors."""
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    prototype = ctypes.PYFUNCTYPE(None, pointer, pointer, size, pointer, size)
    names = "PyBytes_FromStringAndSize", "Py_IncRef"
    functions = (pointer * 2)(*(ctypes.cast(ctypes.pythonapi[name], pointer) for name in names))
    return functools.partial(prototype(("treadle_python_strings", library())), functions)
