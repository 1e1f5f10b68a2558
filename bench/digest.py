"""A digest of whole rows that does not depend on their order or on how they are batched."""

import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synthetic import Column


class Digest(NamedTuple):
    rows: int
    checksum: int


def digest_of(batches: Iterable[Mapping[str, Column]]) -> Digest:
    return combine(map(_digest_of_batch, batches))


def combine(parts: Iterable[Digest]) -> Digest:
    rows = checksum = 0
    for part in parts:
        rows += part.rows
        checksum += part.checksum
    return Digest(rows, checksum % 2**64)


def _digest_of_batch(batch: Mapping[str, Column]) -> Digest:
    row_hashes = np.uint64(0)
    for name, column in batch.items():
        words = _words(column).reshape(len(column), -1)
        # The keys tie each value to its name, type, shape and place in the row.
        salt = zlib.crc32(f"{name} {column.dtype} {column.shape[1:]}".encode())
        keys = _mix(np.arange(words.shape[1], dtype=np.uint64) + (salt << 32))
        row_hashes = row_hashes + _mix(words + keys).sum(axis=1)
    # Mixing again keeps values that swap rows from cancelling out.
    return Digest(len(row_hashes), int(_mix(row_hashes).sum()))


def _words(column: Column) -> NDArray[np.uint64]:
    if column.dtype == object:
        return np.fromiter(map(zlib.crc32, column.ravel().tolist()), np.uint64, column.size)
    return column.view(f"u{column.itemsize}").astype(np.uint64)


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser."""
    words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9
    words = (words ^ words >> 27) * 0x94D049BB133111EB
    return words ^ words >> 31
