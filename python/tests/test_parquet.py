"""How Parquet's columns become features, and what is said when they cannot."""

import datetime
import math
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import treadle
from parquet_oracle import read
from treadle import Feature

VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)
VECTORS = pa.array([(1, None, None, [1, 2, 3]), (0, 3, [1], [5]), None, (0, 3, [], [])], VECTOR)
DATE = datetime.date
LONG = "a string that is too long for a cell"


@pytest.fixture
def write(tmp_path):
    def write(name="part-0.parquet", /, **columns):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), path)
        return path

    return write


@pytest.mark.parametrize(
    ("values", "feature", "rows"),
    [
        ([0, 255], Feature("uint8"), [0, 255]),
        ([0, 1], Feature("bool"), [False, True]),
        ([True, None], Feature("float32", default=-1), [1, -1]),
        ([7.0, -(2.0**63)], Feature("int64"), [7, -(2**63)]),
        ([0.1, math.inf], Feature("float32"), [float(np.float32(0.1)), math.inf]),
        ([Decimal("-12.00"), Decimal("3.00")], Feature("int32"), [-12, 3]),
        ([Decimal("-0.05"), Decimal("3.00")], Feature("string"), [b"-0.05", b"3.00"]),
        ([datetime.date(1969, 12, 31)], Feature("int32"), [-1]),
        (pa.array([-1, 1999], pa.timestamp("ns")), Feature("int64"), [-1, 1]),
        ([1, None], Feature("int64", [None]), [[1], []]),
        ([[1, 2, 3, 4]], Feature("int32", [2, 2]), [[[1, 2], [3, 4]]]),
        ([[[1, 2], [3, 4]]], Feature("int32", [2, 2]), [[[1, 2], [3, 4]]]),
        ([[[[1], [2]]]], Feature("int32", [None, None, 1]), [[[[1], [2]]]]),
        ([[1, 2, 3, 4], []], Feature("int32", [None, 2]), [[[1, 2], [3, 4]], []]),
        ([[[1, 2]], None], Feature("int32", [None, 2]), [[[1, 2]], []]),
        (
            [None, [None, 1], [2, None]],
            Feature("int64", [2], default=[8, 9]),
            [[8, 9], [8, 1], [2, 9]],
        ),
        (
            [["a", LONG], None],
            Feature("string", [2], default=""),
            [[b"a", LONG.encode()], [b"", b""]],
        ),
        (VECTORS, Feature("float32", [3], default=9), [[1, 2, 3], [0, 5, 0], [9, 9, 9], [0, 0, 0]]),
        (VECTORS, Feature("float64", [None]), [[1, 2, 3], [0, 5, 0], [], [0, 0, 0]]),
        (VECTORS, Feature("int64", [None], columns="x.indices"), [[], [1], [], []]),
        ([{"a": {"b": 1}}], Feature("int64", columns="X.a.B"), [1]),
        (
            pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            Feature("string", [None], columns="x.keys"),
            [[b"k"]],
        ),
    ],
)
def test_a_column_fills_a_feature(write, values, feature, rows):
    assert read(write(x=values), {"x": feature}) == {"x": rows}


@pytest.mark.parametrize(
    ("values", "feature", "message"),
    [
        ([1, 256], Feature("uint8"), "256 does not fit in uint8"),
        ([1, 2], Feature("bool"), "2 does not fit in bool"),
        ([1, 2**31], Feature("int32"), "2147483648 does not fit in int32"),
        (pa.array([1, 2**63], pa.uint64()), Feature("int64"), f"{2**63} does not fit in int64"),
        ([1, 0.5], Feature("int64"), "0.5 does not fit in int64"),
        ([1, 2.0**63], Feature("int64"), "does not fit in int64"),
        ([1, math.nan], Feature("int64"), "NaN does not fit in int64"),
        ([1, 1e300], Feature("float32"), "1e+300 does not fit in float32"),
        ([Decimal(1), Decimal("1.5")], Feature("int64"), "1.5 does not fit in int64"),
        (pa.array([1, 2**62], pa.timestamp("ms")), Feature("int64"), "too many microseconds"),
        ([1, None], Feature("int64"), "it is null; give the feature a default"),
        (["a", None], Feature("string"), "it is null"),
        ([[1], None], Feature("int64", [1]), "it is null"),
        ([[1], [2, None]], Feature("int64", [None], default=[]), "element 1 is null"),
        ([[None, 1], [2, 300]], Feature("uint8", [None], default=0), "300 does not fit"),
        ([[1, 2], []], Feature("int64", [2], default=0), "a list has 0 elements"),
        ([[1, 2], [3]], Feature("int64", [None, 2]), "do not make items of shape [2]"),
        ([[[1], [2]], [[3, 4], []]], Feature("int64", [2, 1]), "a list has 2 elements"),
        (
            pa.array([(0, 2, [], []), (0, 2**31 - 1, [], [])], VECTOR),
            Feature("float32", [2]),
            "a list has 2147483647 elements",
        ),
        (
            pa.array([(0, 2, [], []), (0, 2, [2], [1])], VECTOR),
            Feature("float32", [2]),
            "indices do not fit",
        ),
    ],
)
def test_a_value_that_does_not_fit_is_a_bad_row(write, values, feature, message):
    path, features = write(id=[0, 1], x=values), {"id": Feature("int64"), "x": feature}
    with pytest.raises(treadle.DataError, match=f'row 2: feature "x": .*{re.escape(message)}'):
        read(path, features)
    assert read(path, features, max_bad_rows=1)["id"] == [0]
    assert treadle.Feed(path, features, batch_size=1, max_bad_rows=1).count() == 1


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (Feature("float32", columns="text"), "holds strings, which cannot be read as float32"),
        (Feature("string", columns="age"), "holds integers, which cannot be read as string"),
        (Feature("int64", columns="ids"), "holds lists; give the feature shape=[None]"),
        (Feature("int64", [2], columns="age"), "has one value in a row"),
        (Feature("int64", [2], columns=["age", "ids"]), "must be a feature of its own"),
        (Feature("int64", columns="user"), 'ask for its parts, such as ["user.age"]'),
        (Feature("int64", columns="user", default=0), "ask for its parts"),
        (Feature("int64", columns="agee"), 'no column "agee" (did you mean "age"?)'),
        (Feature("int64", [None], columns="idz"), "give the feature default=[]"),
        (Feature("int64", columns=0), "picked by name"),
    ],
)
def test_a_column_that_can_fill_no_row_is_refused(write, feature, message):
    path = write(age=[1], text=["a"], ids=[[1]], user=[{"age": 1}])
    with pytest.raises(treadle.DataError, match=re.escape(message)):
        read(path, {"x": feature}, max_bad_rows=10)


def test_many_columns_and_folders_make_one_feature(write, tmp_path):
    names = [f"c{i}" for i in range(19)]
    values = np.arange(19 * 203).reshape(203, 19)
    kinds = [np.int32, np.float32, np.int64, np.float64]
    write(
        "day=7/part-0", **{name: values[:, i].astype(kinds[i % 4]) for i, name in enumerate(names)}
    )
    features = {"x": Feature("float32", [21], columns=[*names[:9], "day", *names[9:], "c0"])}
    assert read(tmp_path, features)["x"] == [[*row[:9], 7, *row[9:], row[0]] for row in values]


def test_files_match_by_name_as_a_table_changes(write, tmp_path):
    write("part-0", id=pa.array([1], pa.int32()), score=pa.array([0.5], pa.float32()), gone=["a"])
    write("part-1", id=pa.array([], pa.string()))
    (tmp_path / "part-2").touch()
    write("part-3", ids=[[4, 5]], SCORE=[0.1], id=[2**40], age=[30])
    assert read(tmp_path) == {
        "id": [1, 2**40],
        "score": [0.5, 0.1],
        "gone": [b"a", b""],
        "ids": [[], [4, 5]],
        "age": ["NaN", 30],
    }
    features = {"age": Feature("int32", default=-1), "ids": Feature("int32", [2], default=0)}
    assert read(tmp_path, features) == {"age": [-1, 30], "ids": [[0, 0], [4, 5]]}
    assert read(tmp_path, features, filters=[("age", "not in", [30])])["age"] == [-1]
    with pytest.raises(treadle.DataError, match='filters: there is no column "age"'):
        read(tmp_path, {"id": Feature("int64")}, filters=[("age", "<", 40)])


def test_a_default_does_not_hide_a_misspelt_column(write):
    features = {"agee": Feature("int64", default=0)}
    script = f"from treadle import *; list(Feed({str(write(age=[1]))!r}, {features}, batch_size=1))"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b'there is no column "agee" (did you mean "age"?)' in ended.stderr


def test_inferred_features_change_no_value(write):
    path = write(
        small=pa.array([1, 2], pa.int16()),
        gaps=[1, None],
        wide=[2**60 + 1, None],
        unsigned=pa.array([1, 2**64 - 1], pa.uint64()),
        ids=[[2**60 + 1], []],
        holes=[[1, None], None],
        deep=[[[[1]]], []],
    )
    assert read(path) == {
        "small": [1, 2],
        "gaps": [1, "NaN"],
        "wide": [[2**60 + 1], []],
        "unsigned": [b"1", b"18446744073709551615"],
        "ids": [[2**60 + 1], []],
        "holes": [[1, "NaN"], []],
    }


def test_an_inferred_dtype_never_rounds_a_later_file(write, tmp_path):
    for part in range(64):
        write(f"part-{part:02}", x=pa.array([0.1], pa.float64() if part == 1 else pa.float32()))
    with pytest.raises(treadle.DataError, match=r"part-01, row 1: .*0\.1 does not fit in float32"):
        read(tmp_path)


def test_a_damaged_column_stands_in_the_way_only_if_it_is_asked_for(tmp_path):
    path = tmp_path / "part-0.parquet"
    table = pa.table({"id": range(200), "x": range(200)})
    pq.write_table(table, path, row_group_size=100, write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(1).column(1).data_page_offset - 9] ^= 1
    path.write_bytes(content)
    assert read(path, {"id": Feature("int64")})["id"] == [*range(200)]
    assert read(path, filters=[("id", "<", 100)])["x"] == [*range(100)]
    assert treadle.Feed(path, batch_size=1).count() == 200
    assert treadle.Feed(path, batch_size=1, filters=[("id", ">", 149)]).count() == 50
    with pytest.raises(treadle.DataError, match='parquet: row group 1, column "x": the checksum'):
        read(path, max_bad_rows=1000)


def test_a_filter_takes_dates_as_text_and_refuses_what_it_cannot_compare(write):
    days = [datetime.date(2026, 11, 30), datetime.date(2026, 12, 1)]
    path = write(id=[0, 1], dt=days, ids=[[1], [2]])
    assert read(path, filters=[("dt", ">=", "2026-12-01")])["id"] == [1]
    for condition, message in [
        (("dt", "=", "December"), 'holds dates, which cannot be compared with the string "Dec'),
        (("id", "=", "1"), "holds integers, which cannot be compared"),
        (("ids", "=", 1), "does not hold single values"),
        (("dtt", "=", 1), 'did you mean "dt"'),
    ]:
        with pytest.raises(treadle.DataError, match=message):
            read(path, filters=[condition])


def test_tensorflow_gets_ragged_tensors_and_takes_its_own_specifications(write):
    import tensorflow as tf

    path = write(words=[["a", LONG], []], pair=[[1.0, 2.0], [3.0, 4.0]], age=[None, 3])
    features = {
        "words": Feature("string", [None]),
        "pair": tf.io.FixedLenFeature([2], tf.float32),
        "age": tf.io.FixedLenFeature([], tf.int64, default_value=-1),
    }
    (batch,) = treadle.Feed(path, features, batch_size=2).dataset()
    assert batch["words"].to_list() == [[b"a", LONG.encode()], []]
    assert batch["pair"].numpy().tolist() == [[1, 2], [3, 4]]
    assert batch["age"].numpy().tolist() == [-1, 3]


@pytest.mark.parametrize("is_int96", [False, True])
def test_a_filter_never_guesses_at_old_times_in_an_unknown_zone(tmp_path, is_int96):
    times = np.array(["1850-01-01", "1990-01-01"], "datetime64[us]")
    table = pa.table({"id": [0, 1], "time": pa.array(times, pa.timestamp("us", "UTC"))})
    table = table.replace_schema_metadata({"org.apache.spark.version": "2.4.8"})
    pq.write_table(table, tmp_path / "old.parquet", use_deprecated_int96_timestamps=is_int96)

    def ids(*condition):
        features = {"id": Feature("int64")}
        feed = treadle.Feed(tmp_path, features, batch_size=2, filters=[("time", *condition)])
        return [int(each) for batch in feed for each in batch["id"]]

    assert (ids("<", "1950-01-01"), ids(">", "1950-01-01")) == ([0], [1])
    with pytest.raises(treadle.DataError, match=r'column "time".*before 1900.*CORRECTED'):
        ids("<", "1849-12-31 23:00:00")


@pytest.mark.parametrize(
    ("operator", "value", "ids"),
    [
        ("=", 0.1, [0]),
        ("in", [0.7, 1e300], [1]),
        ("!=", 0.1, [1, 2]),
        ("<=", np.float32(0.1), [0]),
        (">", np.float32(0.7), [2]),
        (">", 0.1, [1, 2]),
        (">=", 0.7, [1, 2]),
    ],
)
def test_a_filter_finds_the_float32_that_was_written(write, operator, value, ids):
    path = write(id=[0, 1, 2], x=np.array([0.1, 0.7, np.inf], np.float32))
    feed = treadle.Feed(path, batch_size=3, filters=[("x", operator, value)])
    assert next(iter(feed))["id"].tolist() == ids


@pytest.mark.parametrize(
    ("folders", "values", "rows"),
    [
        (["1969-12-31", "2026-12-01"], [DATE(1969, 12, 31), DATE(2026, 12, 1)], [-1, 20788]),
        (["1970-01-01%2000%3A00%3A01.500000"], pa.array([1500], pa.timestamp("ms")), [1_500_000]),
        (["1970-01-02"], [datetime.datetime(1970, 1, 2)], [86_400_000_000]),
        (["00%3A01%3A00"], [datetime.time(0, 1)], [60_000_000]),
        (["false", "true", "__HIVE_DEFAULT_PARTITION__"], [False, True, None], ["NaN", 0, 1]),
    ],
)
def test_files_may_hold_their_partition_column_as_polars_writes_it(
    write, tmp_path, folders, values, rows
):
    values = pa.array(values)
    for i, folder in enumerate(folders):
        write(f"k={folder}/0.parquet", k=values[i : i + 1])
    assert read(tmp_path)["k"] == rows


def test_a_date_that_is_not_its_folders_is_a_bad_row(write, tmp_path):
    write("k=2026-12-01/0.parquet", k=[DATE(2026, 12, 2)])
    with pytest.raises(treadle.DataError, match="differs from that of its folder"):
        read(tmp_path)


@pytest.mark.parametrize("features", [None, {"at": Feature("int64")}])
@pytest.mark.parametrize("other", [DATE(2020, 1, 1), datetime.time(1), 7])
def test_a_column_cannot_change_its_units_between_files(write, tmp_path, features, other):
    write("jan.parquet", at=[datetime.datetime(2020, 1, 1)])
    write("feb.parquet", at=[other])
    with pytest.raises(treadle.DataError, match=r'column "at" holds .* different units'):
        read(tmp_path, features)


def test_a_filter_on_a_newer_column_hides_no_file_from_inference(write, tmp_path):
    write("jan.parquet", id=[1], old=[0.5])
    write("feb.parquet", id=[2, 3], new=[5, 6])
    rows = read(tmp_path, filters=[("new", "in", [None, 5])])
    assert sorted(rows) == ["id", "new", "old"]
    assert rows["id"] == [2, 1]


def test_a_file_that_lacks_a_column_is_not_taken_for_a_side_file(write, tmp_path):
    write("jan.parquet", id=[1], new=[5])
    write("feb.parquet", id=[2])
    with pytest.raises(treadle.DataError, match=r"give the feature a default$"):
        read(tmp_path, {"new": Feature("int64")})


def test_durations_are_microseconds_in_whatever_unit_they_were_written(write, tmp_path):
    waits = [datetime.timedelta(seconds=each) for each in (5, 7)]
    for unit in ("s", "ms", "us", "ns"):
        write(f"{unit}.parquet", ids=[[1], [2]], wait=pa.array(waits, pa.duration(unit)))
    rows = read(tmp_path, filters=[("wait", "<", 6_000_000)])
    assert rows == {"ids": [[1]] * 4, "wait": [5_000_000] * 4}
