"""Turns whole columns into CSV text or tf.train.Example records, with no loop over values."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synthetic import Column
from workloads import Workload


class _Piece(NamedTuple):
    """A part of every row: row i has the bytes data[i][kept[i]]."""

    data: NDArray[np.uint8]
    kept: NDArray[np.bool_]


def csv_text(columns: Mapping[str, Column], workload: Workload) -> bytes:
    cells = []
    for field in workload.fields:
        column, is_quoted = columns[field.name], field.dtype in workload.quoted
        spelt = _spell(np.ma.getdata(column), workload.float_format)
        if is_quoted and field.dtype == "string":
            spelt = np.char.replace(spelt, b'"', b'""')
        text = np.where(np.ma.getmaskarray(column), b"", spelt)
        padded = text.reshape(len(text), -1, 1).view(np.uint8)
        delimiters = np.full((*padded.shape[:2], 1), ord(workload.delimiter), np.uint8)
        if is_quoted:
            quotes = np.full_like(delimiters, ord('"'))
            padded = np.concatenate([quotes, padded, quotes], axis=2)
        cells.append(np.concatenate([padded, delimiters], axis=2).reshape(len(text), -1))
    lines = np.hstack(cells)
    lines[:, -1] = ord("\n")
    return lines.tobytes().translate(None, b"\0").replace(b"\n", workload.line_end.encode())


def _spell(values: Column, float_format: str | None) -> Column:
    if values.dtype.kind == "S":
        return values
    if values.dtype == np.uint8:
        return np.arange(256).astype("S3")[values]
    if values.dtype.kind == "f" and float_format:
        # Only Python's formatting gives exactly this spelling; one call does the whole column.
        text = f"{float_format} ".encode() * values.size % tuple(values.ravel().tolist())
        return np.array(text.split()).reshape(values.shape)
    return values.astype("S")


def examples(columns: Mapping[str, Column]) -> list[bytes]:
    """Gives the bytes that protobuf's deterministic serialisation does: sorted and packed."""
    return _joined(_nested(1, list(itertools.chain(*_entries(columns)))))


def examples_with_shuffled_keys(
    columns: Mapping[str, Column], random: np.random.Generator
) -> list[bytes]:
    """Each record has its keys in an order of its own."""
    entries = _entries(columns)
    tag, length, *_ = _nested(1, list(itertools.chain(*entries)))
    return [
        start + b"".join([parts[index] for index in random.permutation(len(parts)).tolist()])
        for start, *parts in zip(_joined([tag, length]), *map(_joined, entries), strict=True)
    ]


def _entries(columns: Mapping[str, Column]) -> list[list[_Piece]]:
    entries = []
    for name, column in sorted(columns.items()):
        key = _nested(1, [_constant(name.encode(), len(column))])
        entries.append(_nested(1, key + _nested(2, _feature(column))))
    return entries


def _joined(pieces: list[_Piece]) -> list[bytes]:
    kept = np.hstack([piece.kept for piece in pieces])
    joined = np.hstack([piece.data for piece in pieces])[kept].tobytes()
    ends = np.count_nonzero(kept, axis=1).cumsum().tolist()
    return [joined[start:end] for start, end in itertools.pairwise([0, *ends])]


def _feature(column: Column) -> list[_Piece]:
    bytes_list, float_list, int64_list = 1, 2, 3
    if column.dtype == object:
        data = column.astype("S").reshape(-1, 1).view(np.uint8)
        sizes = np.array([len(value) for value in column])
        kind, values = bytes_list, _Piece(data, np.arange(data.shape[1]) < sizes[:, None])
    elif column.dtype.kind == "f":
        data = column.astype("<f4").reshape(len(column), -1).view(np.uint8)
        kind, values = float_list, _Piece(data, np.ones(data.shape, bool))
    else:
        kind, values = int64_list, _varints(column)
    return _nested(kind, _nested(1, [values]))


def _nested(field_number: int, content: list[_Piece]) -> list[_Piece]:
    length_delimited = 2
    sizes = sum(np.count_nonzero(piece.kept, axis=1) for piece in content)
    tag = _constant(bytes([field_number << 3 | length_delimited]), len(sizes))
    return [tag, _varints(sizes), *content]


def _constant(content: bytes, rows: int) -> _Piece:
    data = np.tile(np.frombuffer(content, np.uint8), (rows, 1))
    return _Piece(data, np.ones(data.shape, bool))


def _varints(values: Column) -> _Piece:
    rest = values.astype(np.uint64)
    groups, kept = [], [np.ones(values.shape, bool)]
    while kept[-1].any():
        low_bits = rest.astype(np.uint8) & 0x7F
        rest >>= 7
        kept.append(rest != 0)
        groups.append(low_bits | kept[-1].view(np.uint8) << 7)
    rows = len(values)
    return _Piece(np.stack(groups, -1).reshape(rows, -1), np.stack(kept[:-1], -1).reshape(rows, -1))
