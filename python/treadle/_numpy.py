"""Views a borrowed batch as NumPy arrays."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treadle._client import Loan
from treadle._feature import DTYPE_NAMES, Feature, Ragged, is_ragged

# treadle_slot, treadle_tensor and treadle_string in native/client.h.
_HEADER = struct.Struct("<16xQ")
_TENSOR = struct.Struct("<IH2xQQ8q")
_STRING = struct.Struct("<QQ8x")


def view(outputs: Mapping[str, Feature], loan: Loan) -> dict[str, Any]:
    tensors = _tensors(np.asarray(loan))
    return {
        name: Ragged(next(tensors), next(tensors)) if is_ragged(feature) else next(tensors)
        for name, feature in outputs.items()
    }


def _tensors(slot: NDArray[np.uint8]) -> Iterator[NDArray[Any]]:
    memory = slot.data
    (count,) = _HEADER.unpack_from(memory)
    descriptors = memory[_HEADER.size : _HEADER.size + count * _TENSOR.size]
    for number, rank, offset, size, *dims in _TENSOR.iter_unpack(descriptors):
        dtype = DTYPE_NAMES[number]
        if dtype == "string":
            yield _strings(memory, offset, size).reshape(dims[:rank])
        else:
            yield slot[offset : offset + size].view(dtype).reshape(dims[:rank])


def _strings(memory: memoryview, offset: int, size: int) -> NDArray[Any]:
    strings = np.empty(size // _STRING.size, dtype=object)
    for i, (tagged, start) in enumerate(_STRING.iter_unpack(memory[offset : offset + size])):
        if tagged & 1:
            strings[i] = bytes(memory[start : start + (tagged >> 2)])
        else:
            inline = offset + i * _STRING.size + 1
            strings[i] = bytes(memory[inline : inline + ((tagged & 0xFF) >> 2)])
    strings.flags.writeable = False
    return strings
