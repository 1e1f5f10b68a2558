"""The values that a field with a transform must have, worked out from those that were drawn."""

import functools
from collections.abc import Callable

import numpy as np

import synthetic
from synthetic import Batch, Column
from workloads import BINS, HASH, LOG1P, Field, Workload

FARMHASH, POLARS_HASH, MULTIPLY_SHIFT = "FarmHash", "polars's hash", "multiply-shift"
"""polars and pyarrow have no FarmHash, so each uses the fastest hash that it has."""

# Up to this count, a logarithm that is a few units off in its last place still gives it back.
_EXACT_COUNT = 100_000


def expected(field: Field, column: Column, hashing: str) -> Column:
    """Returns what `comparable` makes of the field's right values."""
    if field.transform is None:
        return column
    if field.transform == LOG1P:
        return np.minimum(column, _EXACT_COUNT).astype(np.float32)
    transform = _HASHES[hashing] if field.transform == HASH else _look_up
    return transform(column.ravel()).astype(np.int64).reshape(column.shape)


def comparable(workload: Workload, batch: Batch) -> Batch:
    """Turns logarithms back into counts, since libraries round them differently."""
    counts = {
        field.name: np.expm1(batch[field.name], dtype=np.float64).round().clip(None, _EXACT_COUNT)
        for field in workload.fields
        if field.transform == LOG1P
    }
    # Adding 0 turns -0 into 0.
    return {**batch, **{name: each.astype(batch[name].dtype) + 0 for name, each in counts.items()}}


def multiply_shift(words: Column) -> Column:
    """Hashes strings of eight bytes that are viewed as integers."""
    mixed = words * np.uint64(0x9E3779B97F4A7C15)
    mixed >>= np.uint64(65 - BINS.bit_length())
    return mixed.view(np.int64)


def _farmhash(strings: Column) -> Column:
    import tensorflow as tf

    return tf.strings.to_hash_bucket_fast(strings, BINS).numpy()


def _polars_hash(strings: Column) -> Column:
    import polars as pl

    return (pl.Series(strings.astype("S8")).cast(pl.String).hash() % BINS).to_numpy()


@functools.cache
def _sorted_vocabulary() -> tuple[Column, Column]:
    tokens = synthetic.criteo_vocabulary()
    order = tokens.argsort()
    return tokens[order], order


def _look_up(strings: Column) -> Column:
    (tokens, places), strings = _sorted_vocabulary(), strings.astype("S8")
    nearest = tokens.searchsorted(strings).clip(None, len(tokens) - 1)
    return np.where(tokens[nearest] == strings, places[nearest] + 1, 0)


_HASHES: dict[str, Callable[[Column], Column]] = {
    FARMHASH: _farmhash,
    POLARS_HASH: _polars_hash,
    MULTIPLY_SHIFT: lambda strings: multiply_shift(strings.astype("S8").view(np.uint64)),
}
