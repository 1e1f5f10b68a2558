"""Draws random rows that resemble well-known data sets in what matters to a parser."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]
"""One value or one vector for each row. Blank cells are masked."""


@dataclass(frozen=True)
class Ragged:
    """A list for each row: row i is values[row_splits[i]:row_splits[i + 1]]."""

    values: Column
    row_splits: Column


Batch = Mapping[str, Column | Ragged]

_COUNT_BLANK_RATES = (0.45, 0, 0.21, 0.22, 0.03, 0.22, 0.04, 0, 0.04, 0.45, 0.04, 0.77, 0.22)
_CATEGORY_BLANK_RATES = (
    *(0, 0, 0.03, 0.03, 0, 0.12, 0, 0, 0, 0, 0, 0.03, 0),
    *(0, 0, 0.03, 0, 0, 0.44, 0.44, 0.03, 0.76, 0, 0.03, 0.44, 0.44),
)


def mnist(random: np.random.Generator, rows: int) -> list[Column]:
    """One stroke in each of the 20 middle lines of an image leaves 80% of its pixels zero."""
    starts = random.integers(4, 14, (rows, 28, 1), np.uint8)
    lengths = random.integers(3, 14, (rows, 28, 1), np.uint8)
    lengths[:, :4] = lengths[:, 24:] = 0
    across = np.arange(28, dtype=np.uint8)
    inked = (starts <= across) & (across < starts + lengths)
    image = random.integers(1, 256, inked.shape, np.uint8) * inked
    return [random.integers(0, 10, rows), image.reshape(rows, 784)]


def criteo_text(random: np.random.Generator, rows: int) -> list[Column]:
    label, counts, categories = _criteo(random, rows)
    return [label, *counts, *map(_as_hex, categories)]


def criteo_matrices(random: np.random.Generator, rows: int) -> list[Column]:
    """The values of criteo_text, with the counts in one field and the categories in another."""
    label, *columns = criteo_text(random, rows)
    return [label, np.ma.column_stack(columns[:13]), np.ma.column_stack(columns[13:])]


def criteo_table(random: np.random.Generator, rows: int) -> list[Column]:
    """The categories have from 10 to 16 million values, whose popularity follows Zipf's law."""
    counts = random.lognormal(1 + np.arange(13) % 5, 1.5, (rows, 13)).astype(np.int32)
    zipf_ranks = (np.geomspace(10, 16e6, 26) ** random.random((rows, 26))).astype(np.int64)
    categories = _as_hex(_category(zipf_ranks, np.arange(26) * 2).ravel()).data.reshape(rows, 26)
    return [
        (random.random(rows) < 0.25).astype(np.int32),
        np.ma.masked_array(counts, random.random(counts.shape) < 0.15),
        np.ma.masked_array(categories, random.random(categories.shape) < 0.1),
    ]


def criteo_vocabulary() -> Column:
    """Each of criteo_text's categories gives up to 100,000 of its most popular values."""
    ranks = [np.arange(1, min(10 ** (1 + index % 7), 100_001)) for index in range(26)]
    return _as_hex(np.concatenate([_category(each, i) for i, each in enumerate(ranks)])).data


def criteo_numbers(random: np.random.Generator, rows: int) -> list[Column]:
    """The usual preprocessing: logarithms of the counts, and categories as integers."""
    label, counts, categories = _criteo(random, rows)
    return [
        label,
        *(np.log(np.ma.filled(count, 0) + 2).astype(np.float32) for count in counts),
        *(np.ma.filled(category, 0) for category in categories),
    ]


def higgs(random: np.random.Generator, rows: int) -> list[Column]:
    """Magnitudes are positive; every third feature is an angle, of either sign."""
    features = random.standard_normal((rows, 28), np.float32)
    is_angle = np.arange(28) % 3 == 1
    label = random.integers(0, 2, rows).astype(np.float32)
    return [label, np.where(is_angle, features, np.exp(features / 2))]


def higgs_matrix(random: np.random.Generator, rows: int) -> list[Column]:
    return [np.column_stack(higgs(random, rows))]


def item_lists(random: np.random.Generator, rows: int) -> list[Column | Ragged]:
    """Ten million items, whose popularity follows Zipf's law and has no relation to their ids."""
    items = 10**7
    row_splits = np.concatenate([[0], random.integers(1, 200, rows, endpoint=True).cumsum()])
    zipf_rank = (items ** random.random(row_splits[-1])).astype(np.int64)
    return [random.integers(0, 2, rows), Ragged(zipf_rank * 0x9E3779B1 % items, row_splits)]


def higgs_four_places(random: np.random.Generator, rows: int) -> list[Column]:
    return [column.astype(np.float64).round(4) for column in higgs(random, rows)]


def doubles(random: np.random.Generator, rows: int) -> list[Column]:
    """All 53 bits are in use, so the shortest spelling has 16 or 17 digits."""
    return [random.integers(0, 2, rows).astype(np.float64), random.standard_normal((rows, 28))]


def integers(
    random: np.random.Generator, rows: int, *, width: int, digits: int, signed: bool
) -> list[Column]:
    """Every length up to so many digits is as likely as any other."""
    values = random.integers(0, 10 ** random.integers(1, digits + 1, (rows, width)))
    if signed:
        values *= random.choice([-1, 1], values.shape)
    return [random.integers(0, 10, rows), values]


def sentences(random: np.random.Generator, rows: int) -> list[Column]:
    """A sentence has 5 to 40 words. A tenth of them have a comma, and one in 25 is in quotes."""
    sizes = random.integers(1, 9, (rows, 40, 1), np.uint8, endpoint=True)
    letters = random.integers(ord("a"), ord("z"), (rows, 40, 9), np.uint8, endpoint=True)
    quotes = (random.random(sizes.shape) < 0.04) * np.uint8(ord('"'))
    commas = (random.random(sizes.shape) < 0.1) * np.uint8(ord(","))
    spaces = np.full_like(quotes, ord(" "))
    words = np.concatenate([spaces, quotes, letters * (np.arange(9) < sizes), quotes, commas], 2)
    counts = random.integers(5, 40, rows, endpoint=True)
    texts = [
        row[:count].tobytes().translate(None, b"\0")[1:] + b"."
        for row, count in zip(words, counts, strict=True)
    ]
    return [random.integers(0, 10**9, rows), np.array(texts)]


def blobs(random: np.random.Generator, rows: int) -> list[Column]:
    sizes = random.integers(60_000, 160_000, rows, endpoint=True)
    contents = np.array([random.bytes(size) for size in sizes], object)
    return [random.integers(0, 1000, rows), contents]


def _criteo(random: np.random.Generator, rows: int) -> tuple[Column, list[Column], list[Column]]:
    def with_blanks(values: Column, rate: float) -> Column:
        return np.ma.masked_array(values, random.random(rows) < rate)

    counts = [
        with_blanks(random.lognormal(1 + index % 5, 1.5, rows).astype(np.int64), rate)
        for index, rate in enumerate(_COUNT_BLANK_RATES)
    ]
    counts[1] -= 1  # as in the real logs, one column goes below zero
    categories = []
    for index, rate in enumerate(_CATEGORY_BLANK_RATES):
        vocabulary_size = 10 ** (1 + index % 7)
        zipf_rank = (vocabulary_size ** random.random(rows)).astype(np.int64)
        categories.append(with_blanks(_category(zipf_rank, index), rate))
    return (random.random(rows) < 0.25).astype(np.int64), counts, categories


def _category(zipf_rank: Column, index: Column | int) -> Column:
    return (zipf_rank + index * 10**7) * 0x9E3779B1 % 2**32


def _as_hex(column: Column) -> Column:
    digits = np.ma.getdata(column).astype(">u4").tobytes().hex().encode()
    return np.ma.masked_array(np.frombuffer(digits, "S8"), np.ma.getmask(column))
