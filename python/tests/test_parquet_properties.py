"""Random tables, written by pyarrow in random ways, and public files of other writers."""

import datetime
import decimal
import os
import random
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import treadle
from parquet_oracle import expect, is_list, read, types

SEEDS = range(int(os.environ.get("PARQUET_SEEDS", "40")))
PUBLIC = Path(__file__).parents[3] / "shared/data/parquet-testing"

SCALARS = [
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.null()),
    *(pa.uint8(), pa.uint32(), pa.uint64(), pa.float16(), pa.float32(), pa.float64()),
    *(pa.string(), pa.string(), pa.binary(), pa.binary(3), pa.binary(20)),
    *(pa.decimal128(7, 2), pa.decimal128(18, 0), pa.decimal128(38, 18), pa.decimal256(70, 30)),
    *(pa.date32(), pa.time32("ms"), pa.time64("ns"), pa.duration("ms"), pa.duration("ns")),
    *(pa.timestamp("ms"), pa.timestamp("us", "UTC"), pa.timestamp("ns")),
]


def draw_type(rng, depth=0):
    match rng.randrange(8) if depth < 3 else None:
        case 0 | 1:
            return pa.list_(draw_field(rng, "element", depth + 1))
        case 2:
            return pa.struct([draw_field(rng, name, depth + 1) for name in "ab"])
        case 3:
            return pa.map_(rng.choice([pa.string(), pa.int32()]), draw_type(rng, depth + 1))
        case _:
            return rng.choice(SCALARS)


def draw_field(rng, name, depth=0):
    kind = draw_type(rng, depth)
    return pa.field(name, kind, nullable=types.is_null(kind) or rng.random() < 0.7)


def draw_scalar(rng, kind):
    if types.is_boolean(kind):
        return rng.random() < 0.5
    if types.is_integer(kind):
        least = -(2 ** (kind.bit_width - 1)) if types.is_signed_integer(kind) else 0
        return least + rng.choice([0, 2**kind.bit_width - 1, rng.getrandbits(kind.bit_width)])
    if types.is_floating(kind):
        return rng.choice([rng.uniform(-9, 9)] * 7 + [float("nan"), float("inf"), 2e-7])
    if types.is_decimal(kind):
        limit = 10 ** rng.randint(1, kind.precision)
        return decimal.Decimal(f"{rng.randrange(1 - limit, limit)}e-{kind.scale}")
    if types.is_time(kind):
        return rng.randrange(86_400_000)
    if types.is_temporal(kind):
        return (
            rng.randrange(-(2**19), 2**21) if types.is_date(kind) else rng.randint(-(2**42), 2**42)
        )
    if types.is_fixed_size_binary(kind):
        return rng.randbytes(kind.byte_width)
    size = rng.choice([0, 1, 7, 8, 14, 15, 22, 23, 90])
    return "".join(rng.choices("abé", k=size)) if types.is_string(kind) else rng.randbytes(size)


def drawer(rng, field):
    """Returns a function that draws a field's values, with habits of its own."""
    kind, nulls = field.type, rng.choice([0, 0, 0.02, 0.5, 1]) * field.nullable
    lengths = rng.choice([[0, 1, 2], [3], [0, 1, 1, 1, 1, 1, 19]])
    if is_list(kind):
        item = drawer(rng, kind.value_field)
        draw = lambda: [item() for _ in range(rng.choice(lengths))]  # noqa: E731
    elif types.is_map(kind):
        key, item = drawer(rng, kind.key_field), drawer(rng, kind.item_field)
        draw = lambda: [(key(), item()) for _ in range(rng.choice(lengths))]  # noqa: E731
    elif types.is_struct(kind):
        parts = {each.name: drawer(rng, each) for each in kind}
        draw = lambda: {name: part() for name, part in parts.items()}  # noqa: E731
    else:
        known = [draw_scalar(rng, kind) for _ in range(rng.choice([1, 3, 700]))]
        draw = lambda: rng.choice(known)  # noqa: E731
    return lambda: None if types.is_null(kind) or rng.random() < nulls else draw()


def draw_table(rng):
    rows = rng.choice([1, 33, 700, 2500])
    fields = [draw_field(rng, f"c{i}") for i in range(rng.randint(1, 6))]
    drawers = [drawer(rng, field) for field in fields]
    columns = [[draw() for _ in range(rows)] for draw in drawers]
    return pa.table([list(range(rows)), *columns], pa.schema([("id", pa.int64()), *fields]))


ENCODINGS = {
    "BOOLEAN": ["RLE"],
    "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["BYTE_STREAM_SPLIT"],
    "DOUBLE": ["BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


def write(rng, table, path):
    options = {
        "compression": rng.choice(["none", "snappy", "snappy", "gzip", "zstd", "lz4", "brotli"]),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1, 300, 1 << 20]),
        "write_batch_size": rng.choice([5, 64, 1024]),
        "dictionary_pagesize_limit": rng.choice([200, 1 << 20]),
        "row_group_size": rng.choice([30, 600, None, None]),
        "write_page_index": rng.random() < 0.5,
        "write_page_checksum": rng.random() < 0.5,
        "write_statistics": rng.random() < 0.8,
        "store_decimal_as_integer": rng.random() < 0.5,
        "use_compliant_nested_type": rng.random() < 0.7,
        "use_deprecated_int96_timestamps": rng.random() < 0.2,
    }
    pq.write_table(table, path, **options)
    if rng.random() < 0.5:
        encodings = {
            each.path: rng.choice(["PLAIN", *ENCODINGS.get(each.physical_type, []) * 2])
            for each in pq.read_metadata(path).schema
        }
        pq.write_table(table, path, use_dictionary=False, column_encoding=encodings, **options)


def by_id(rows):
    order = sorted(range(len(rows["id"])), key=rows["id"].__getitem__)
    return {name: [values[i] for i in order] for name, values in rows.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_is_read_as_pyarrow_wrote_it(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "part-0"
    table = draw_table(rng)
    write(rng, table, path)
    features, rows = expect(table)
    assert read(path, features) == rows
    assert by_id(read(path, features, shuffle=True, shuffle_buffer=1 << 20)) == rows

    # A filter makes the other columns start in their middles, and pass over rows and pages.
    wanted = sorted(rng.sample(rows["id"], min(len(table), rng.choice([1, 4, 300]))))
    some = {name: [values[i] for i in wanted] for name, values in rows.items()}
    assert read(path, features, filters=[("id", "in", wanted)]) == some

    inferred = treadle.Feed(path, batch_size=1).features
    assert set(inferred) == set(features)


def draw_condition(rng, table):
    name = rng.choice(table.column_names)
    known = [each for each in table[name].to_pylist() if each is not None and each == each]
    operator = rng.choice(["=", "!=", "<", "<=", ">", ">=", "in", "not in"])
    if operator.endswith("in"):
        return name, operator, rng.sample(known, 3) + [None] * rng.randrange(2)
    between = {"int": 0.5, "float": 0.25, "decimal": decimal.Decimal("0.005")}
    value = rng.choice(known)
    return (
        name,
        operator,
        value + between[name] if name in between and rng.random() < 0.3 else value,
    )


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_filters_keep_the_rows_that_pyarrows_do(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "part-0.parquet"
    day = datetime.datetime(1969, 12, 20)
    kinds = {
        "int": (pa.int32(), lambda n: n - 20),
        "unsigned": (pa.uint32(), lambda n: n * 100_000_000),
        "float": (pa.float64(), lambda n: float("nan") if n % 9 == 0 else n / 2 - 5),
        "decimal": (pa.decimal128(9, 2), lambda n: decimal.Decimal(n - 20) / 4),
        "text": (pa.string(), lambda n: "aé"[n > 20] * n),
        "bool": (pa.bool_(), lambda n: n > 15),
        "date": (pa.date32(), lambda n: (day + datetime.timedelta(days=n)).date()),
        "time": (pa.timestamp("ms"), lambda n: day + datetime.timedelta(hours=13 * n)),
    }
    # The values rise, so that statistics can rule out row groups. Some groups have only nulls.
    columns = {
        name: pa.array(
            [
                None
                if rng.random() < gaps or 60 <= row < 80
                else make(row // 15 + rng.randrange(2))
                for gaps in [rng.choice([0, 0.1])]
                for row in range(600)
            ],
            kind,
        )
        for name, (kind, make) in kinds.items()
    }
    table = pa.table({"id": range(600), **columns})
    pq.write_table(table, path, row_group_size=10, store_decimal_as_integer=seed % 2 == 0)
    for _ in range(12):
        filters = [
            [draw_condition(rng, table) for _ in range(rng.randint(1, 2))]
            for _ in range(rng.randint(1, 2))
        ]
        wanted = table.filter(pq.filters_to_expression(filters))["id"].to_pylist()
        found = read(path, {"id": treadle.Feature("int64")}, filters=filters)
        assert found["id"] == wanted, filters


REFUSED = {
    "datapage_v1-corrupt-checksum.parquet": 'row group 0, column "a": the checksum of the page',
    "uniform_encryption.parquet.encrypted": "this is an encrypted Parquet file",
}
# pyarrow cannot read these as they are meant. Their rows are from the notes that come with them.
KNOWN = {
    "int96_from_spark.parquet": {
        "a": [
            *(1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000),
            *(None, 9089380393200000000),
        ]
    },
    "incorrect_map_schema.parquet": {
        "my_map.key": [["parent", "name"]],
        "my_map.value": [["another", "report"]],
    },
}


@pytest.mark.parametrize("path", sorted(PUBLIC.glob("*.parquet*")), ids=lambda path: path.name)
def test_a_public_file_is_read_as_pyarrow_reads_it(path):
    if path.name in REFUSED:
        with pytest.raises(treadle.DataError, match=re.escape(REFUSED[path.name])):
            read(path)
        return
    features, rows = expect(
        pa.table(KNOWN[path.name]) if path.name in KNOWN else pq.read_table(path)
    )
    if path.name == "map_no_value.parquet":  # pyarrow takes a map without values for a list
        features["my_map_no_v"] = treadle.Feature("int64", [None], columns="my_map_no_v.key")
    assert read(path, features) == rows
