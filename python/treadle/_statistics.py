"""`Statistics`, and the request for them. See Answer in internal/data/summary for the format."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from treadle import _client, _frames
from treadle._dtypes import DTYPE_NAMES
from treadle._errors import Error
from treadle._vocabulary import Counted

_CHUNK_HEADER = struct.Struct("<III")
_LARGEST_LIMIT = 2**63 - 1

# For each list of paths, the number of each Feed of them that has asked, by the Feed's id.
_numbers: dict[str, dict[str, int]] = {}


@dataclasses.dataclass(frozen=True)
class _Chunk:
    """A stretch of a vocabulary, as it was sent. Few of a table's vocabularies are ever wanted."""

    counts: memoryview
    values: memoryview
    text: memoryview

    def __reduce__(self) -> tuple[Any, ...]:
        return _Chunk, (bytes(self.counts), bytes(self.values), bytes(self.text))

    def strings(self) -> list[bytes]:
        text, ends = bytes(self.text), list(itertools.accumulate(_integers(self.values)))
        return [text[start:end] for start, end in zip([0, *ends], ends)]


@dataclasses.dataclass(frozen=True)
class Statistics:
    """Describes the values of one feature, in all rows. `Feed.statistics` returns it.

    `min`, `max`, `mean` and `variance` are of the values that the feed gives before any transform,
    with defaults and without NaN. Each is a number or, if the feature has fixed dimensions, nested
    lists of that shape. They are None for strings, and where there are no values.
    """

    count: int
    """How many values are present, in all elements together."""
    missing: int
    """How many values are absent or NaN, also if they take a default. An empty list is one."""
    min: Any
    """The least value. An integer's is exact."""
    max: Any
    """The greatest value."""
    mean: Any
    """The exact mean, rounded once."""
    variance: Any
    """The exact mean of the squared distances from the mean, rounded once."""
    distinct: int | None
    """How many different strings or integers there are, or None if there is no vocabulary."""
    _name: str = dataclasses.field(repr=False)
    _dtype: str = dataclasses.field(repr=False)
    _has_too_many: bool = dataclasses.field(repr=False)
    _chunks: tuple[_Chunk, ...] = dataclasses.field(repr=False)

    @cached_property
    def vocabulary(self) -> list[Any] | None:
        """The strings or integers, in the order of Keras's `adapt`, or None for other dtypes.

        That is the most frequent first, and among equals the greatest. Keras's token for unknown
        values, "[UNK]" or -1, is left out. If any string is not UTF-8, all are bytes. For a feature
        with too many distinct values, this raises `Error` unless `max_tokens` was given.
        """
        if not self._has_vocabulary():
            return None
        if self._dtype != "string":
            return Counted(value for chunk in self._chunks for value in _integers(chunk.values))
        try:
            return Counted(token.decode() for chunk in self._chunks for token in chunk.strings())
        except UnicodeDecodeError:
            return Counted(token for chunk in self._chunks for token in chunk.strings())

    @cached_property
    def token_counts(self) -> list[int] | None:
        """How often each entry of `vocabulary` occurs."""
        if not self._has_vocabulary():
            return None
        return [count for chunk in self._chunks for count in _integers(chunk.counts)]

    def _has_vocabulary(self) -> bool:
        if self._has_too_many:
            raise Error(
                f"feature {self._name!r} has over a million distinct values, or over 64 MiB of "
                "them; give statistics() a max_tokens to say how many to keep, or use treadle.Hash"
            )
        return self.distinct is not None


def ask(arguments: Mapping[str, Any], max_tokens: int) -> dict[str, Statistics]:
    """Returns the statistics of each feature that the service decodes for a Feed's arguments."""
    numbers = _numbers.setdefault(json.dumps(sorted(arguments["inputs"])), {})
    number = numbers.setdefault(arguments["object"], len(numbers))
    spec = {
        **arguments,
        "features": [
            {key: value for key, value in feature.items() if key != "transform"}
            for feature in arguments["features"]
        ],
        "tail": "keep",
        "replicas": 1,
        "statistics": {
            "max_tokens": min(max_tokens, _LARGEST_LIMIT),
            "number": number,
            "process": os.getpid(),
        },
    }
    connection, key = _client.connect()
    with connection:
        request = _frames.request(_frames.Kind.STATISTICS, json.dumps(spec).encode(), key)
        try:
            answer = _frames.exchange(connection, request)
        except OSError as error:
            raise Error(f"lost the feed service: {error}") from None
    line_end = answer.index(b"\n")
    features = json.loads(answer[:line_end])["features"]
    chunks: list[list[_Chunk]] = [[] for _ in features]
    for feature, chunk in _chunks_in(memoryview(answer)[line_end + 1 :]):
        chunks[feature].append(chunk)
    return {each["name"]: _statistics_of(each, own) for each, own in zip(features, chunks)}


def _chunks_in(rest: memoryview) -> Iterator[tuple[int, _Chunk]]:
    while rest:
        feature, tokens, text_bytes = _CHUNK_HEADER.unpack_from(rest)
        values = _CHUNK_HEADER.size + 8 * tokens
        text = values + 8 * tokens
        end = text + text_bytes
        yield feature, _Chunk(rest[_CHUNK_HEADER.size : values], rest[values:text], rest[text:end])
        rest = rest[end:]


def _integers(packed: memoryview) -> tuple[int, ...]:
    return struct.unpack(f"<{len(packed) // 8}q", packed)


def _statistics_of(described: Mapping[str, Any], chunks: Sequence[_Chunk]) -> Statistics:
    dtype = DTYPE_NAMES[described["dtype"]]
    extreme = float if dtype.startswith("float") else int

    def shaped(key: str, parse: Callable[[str], Any]) -> Any:
        if described[key] is None:
            return None
        nested: list[Any] = [parse(text) if text else None for text in described[key]]
        for size in reversed(described["shape"] or ()):
            nested = [nested[first : first + size] for first in range(0, len(nested), size)]
        return nested[0]

    return Statistics(
        count=described["count"],
        missing=described["missing"],
        min=shaped("min", extreme),
        max=shaped("max", extreme),
        mean=shaped("mean", float),
        variance=shaped("variance", float),
        distinct=described["distinct"],
        _name=described["name"],
        _dtype=dtype,
        _has_too_many=described["has_too_many"],
        _chunks=tuple(chunks),
    )
