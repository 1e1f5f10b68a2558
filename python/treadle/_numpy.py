"""Views a borrowed batch as NumPy arrays."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treadle._client import Loan
from treadle._dtypes import DTYPE_NAMES
from treadle._feature import Ragged, ragged_rank
from treadle._output import Output, Padded, Partitioned

# These are the layouts of treadle_slot, treadle_tensor and treadle_string in native/client.h.
_HEADER = struct.Struct("<16xQ")
_TENSOR = struct.Struct("<IH2xQQ8q")
_STRING = struct.Struct("<QQ8x")


def view(outputs: Mapping[str, Output], loan: Loan) -> dict[str, Any]:
    """Returns a batch's arrays. None of the outputs may be one that needs TensorFlow."""
    tensors = _tensors(np.asarray(loan))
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


def _tensors(slot: NDArray[np.uint8]) -> Iterator[NDArray[Any]]:
    memory = slot.data
    (count,) = _HEADER.unpack_from(memory)
    descriptors = memory[_HEADER.size : _HEADER.size + count * _TENSOR.size]
    for number, rank, offset, size, *dims in _TENSOR.iter_unpack(descriptors):
        dtype = DTYPE_NAMES[number]
        if dtype == "string":
            yield _strings(memory, offset, size).reshape(dims[:rank])
        else:
            yield np.ndarray(dims[:rank], dtype, slot, offset)


def _strings(memory: memoryview, offset: int, size: int) -> NDArray[Any]:
    strings = np.empty(size // _STRING.size, dtype=object)
    for i, (tagged, start) in enumerate(_STRING.iter_unpack(memory[offset : offset + size])):
        if tagged & 1:
            strings[i] = bytes(memory[start : start + (tagged >> 2)])
        else:
            inline = offset + i * _STRING.size + 1
            strings[i] = bytes(memory[inline : inline + ((tagged & 0xFF) >> 2)])
    return _read_only(strings)
