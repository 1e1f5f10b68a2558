"""What a feed should make of a table that pyarrow has read, worked out in plain Python."""

import itertools
import math

import numpy as np
import pyarrow as pa

import treadle

types = pa.types
PER_MICROSECOND = {"s": (1_000_000, 1), "ms": (1000, 1), "us": (1, 1), "ns": (1, 1000)}
DEFAULTS = {"string": b"a default that is long", "bool": True, "int64": -77, "float64": -0.25}


def is_list(kind):
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def leaves(name, array):
    """Yields each leaf's dotted name, dtype, depth of lists and rows, with None for a null."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, array.storage)
    elif types.is_dictionary(kind):
        yield from leaves(name, array.dictionary_decode())
    elif types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", child)
    elif types.is_map(kind):
        pairs = pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")])
        yield from leaves(name, array.view(pa.list_(pa.field("pair", pairs, nullable=False))))
    elif is_list(kind):
        lengths = array.value_lengths().fill_null(0).to_pylist()
        splits = np.cumsum([0, *lengths])
        for inner, dtype, depth, items in leaves(name, array.flatten()):
            yield inner, dtype, depth + 1, cut(items, splits)
    else:
        yield (name, *scalars(array))


def scalars(array):
    kind = array.type
    if types.is_temporal(kind):
        counts = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        times, parts = PER_MICROSECOND[getattr(kind, "unit", "us")]
        return "int64", 0, [None if each is None else each * times // parts for each in counts]
    if types.is_string(kind) or types.is_large_string(kind):
        return "string", 0, array.cast(pa.large_binary()).to_pylist()
    values = array.to_pylist()
    if types.is_decimal(kind) or types.is_floating(kind):
        return "float64", 0, [None if each is None else float(each) for each in values]
    if types.is_uint64(kind):
        return "string", 0, [None if each is None else b"%d" % each for each in values]
    if types.is_integer(kind) or types.is_null(kind):
        return "int64", 0, values
    return "bool" if types.is_boolean(kind) else "string", 0, values


def cut(items, splits):
    return [items[start:end] for start, end in itertools.pairwise(splits)]


def plain(value, default=None):
    """Fills in nulls, and makes NaN equal to itself."""
    if isinstance(value, list):
        return [plain(each, default) for each in value]
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    return default if value is None else value


def expect(table):
    """Returns features for all the columns that any can read, and each one's rows."""
    features, rows = {}, {}
    for column in table.column_names:
        for name, dtype, depth, values in leaves(column, table[column].combine_chunks()):
            if depth <= 2:
                features[name] = treadle.Feature(dtype, [None] * depth, default=DEFAULTS[dtype])
                rows[name] = plain(values, DEFAULTS[dtype])
    return features, rows


def as_lists(column):
    if isinstance(column, treadle.Ragged):
        return cut(as_lists(column.values), column.row_splits)
    return plain(column.tolist())


def read(paths, features=None, **options):
    """Returns the rows of each feature that a feed delivers."""
    feed = treadle.Feed(paths, features, **{"batch_size": 97, **options})
    rows = {name: [] for name in feed.features}
    for batch in feed:
        for name, column in batch.items():
            rows[name] += as_lists(column)
    return rows
