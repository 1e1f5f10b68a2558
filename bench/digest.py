"""A digest of whole rows that does not depend on their order or on how they are batched."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synthetic import Batch, Column, Ragged


class Digest(NamedTuple):
    rows: int
    checksum: int


def digest_of(batches: Iterable[Batch]) -> Digest:
    return combine(map(_digest_of_batch, batches))


def combine(parts: Iterable[Digest]) -> Digest:
    rows = checksum = 0
    for part in parts:
        rows += part.rows
        checksum += part.checksum
    return Digest(rows, checksum % 2**64)


def row_hashes(batch: Batch) -> NDArray[np.uint64]:
    sums = np.uint64(0)
    for name, column in batch.items():
        is_ragged = hasattr(column, "row_splits")  # Treadle has its own class for lists
        sums = sums + (_ragged_sums if is_ragged else _dense_sums)(name, column)
    # Mixing again keeps values that swap rows from cancelling out.
    return _mix(sums)


def _digest_of_batch(batch: Batch) -> Digest:
    hashes = row_hashes(batch)
    return Digest(len(hashes), int(hashes.sum()))


def _dense_sums(name: str, column: Column) -> NDArray[np.uint64]:
    words = _words(column).reshape(len(column), -1)
    keys = _keys(f"{name} {column.dtype} {column.shape[1:]}", np.arange(words.shape[1]))
    return _mix(words + keys).sum(axis=1)


def _ragged_sums(name: str, column: Ragged) -> NDArray[np.uint64]:
    values, splits = column.values, column.row_splits
    if splits[0] != 0 or splits[-1] != len(values):
        raise ValueError(
            f"{name} has {len(values)} values, but row splits from {splits[0]} to {splits[-1]}"
        )
    places = np.arange(len(values)) - np.repeat(splits[:-1], np.diff(splits))
    running = np.zeros(len(values) + 1, np.uint64)
    _mix(_words(values) + _keys(f"{name} {values.dtype} ragged", places)).cumsum(out=running[1:])
    return np.diff(running[splits])


def _keys(description: str, places: Column) -> NDArray[np.uint64]:
    """The keys tie each value to its name, type, shape and place in the row."""
    return _mix(places.astype(np.uint64) + (zlib.crc32(description.encode()) << 32))


def _words(column: Column) -> NDArray[np.uint64]:
    if column.dtype == object:
        return np.fromiter(map(zlib.crc32, column.ravel().tolist()), np.uint64, column.size)
    return column.view(f"u{column.itemsize}").astype(np.uint64)


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser."""
    words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9
    words = (words ^ words >> 27) * 0x94D049BB133111EB
    return words ^ words >> 31
