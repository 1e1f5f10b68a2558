"""`treadle convert` reads the Parquet that pyarrow writes."""

import datetime
import math
import subprocess
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import treadle
from treadle import _bundle

DAY, MOMENT = datetime.date(1969, 12, 30), datetime.datetime(1970, 1, 1, 0, 0, 1, 5)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def convert(source, to, *flags, status=0):
    command = [_bundle.binary(), "convert", source, source.with_name("out"), "--overwrite"]
    ran = subprocess.run(
        [*command, f"--format={to}", *flags], capture_output=True, text=True, timeout=60
    )
    assert ran.returncode == status, ran.stderr
    return ran.stderr


def parts(source):
    return sorted(source.with_name("out").glob("part-*"))


def table_of(source):
    return pa.concat_tables(pq.read_table(part) for part in parts(source))


def text_of(source):
    return "".join(part.read_text() for part in parts(source))


def examples_of(source):
    records = tf.data.TFRecordDataset([str(part) for part in parts(source)]).as_numpy_iterator()
    return [
        {key: list(getattr(own, own.WhichOneof("kind")).value) for key, own in sorted(each.items())}
        for each in (tf.train.Example.FromString(record).features.feature for record in records)
    ]


def test_parquet_keeps_types_values_and_nulls(source):
    table = pa.table(
        {
            "long": [2**63 - 1, None, -1],
            "int": pa.array([1, 2, 3], pa.int32()),
            "float": pa.array([math.nan, None, -0.0], pa.float32()),
            "text": ["", None, "é" * 40],
            "bytes": [b"text", None, b""],
            "bool": [True, None, False],
            "huge": pa.array([2**64 - 1, None, 1], pa.uint64()),
            "price": pa.array([Decimal("-0.05"), None, Decimal("999.99")], pa.decimal128(5, 2)),
            "wide": pa.array([Decimal("9" * 38), Decimal("-" + "9" * 38), 0], pa.decimal128(38)),
            "day": [DAY, None, DAY],
            "local": [MOMENT, None, MOMENT],
            "utc": pa.array([MOMENT, None, MOMENT], pa.timestamp("us", "UTC")),
            "clock": [MOMENT.time(), None, MOMENT.time()],
            "ids": [[0, None, 1], [], [None]],
            "words": [["", None], ["\x01"], []],
            "steps": [[[math.nan, None], []], [], [[None], [2.5]]],
        }
    )
    write(source / "a", table, row_group_size=2)
    assert convert(source, "parquet", "--shards=2") == ""
    assert table_of(source).schema.types == table.schema.types
    assert repr(table_of(source).to_pydict()) == repr(table.to_pydict())


def test_bounds_of_decimals_and_unsigned_numbers_are_in_their_order(source):
    prices = pa.array([Decimal("-1.5"), Decimal("2.5"), Decimal("0.5")], pa.decimal128(20, 1))
    write(source / "a", {"price": prices, "huge": pa.array([2**64 - 1, 1, 2], pa.uint64())})
    convert(source, "parquet")
    group = pq.read_metadata(parts(source)[0]).row_group(0)
    bounds = [(group.column(i).statistics.min, group.column(i).statistics.max) for i in (0, 1)]
    assert bounds == [(Decimal("-1.5"), Decimal("2.5")), (1, 2**64 - 1)]


def test_many_rows_keep_their_order(source):
    ids = np.arange(50_000)
    table = pa.table(
        {"id": pa.array(ids, mask=ids % 7 == 0), "list": [[i] * (i % 4) for i in ids.tolist()]}
    )
    write(source / "a", table[:30_000], row_group_size=9_999)
    write(source / "b", table[30_000:])
    convert(source, "parquet", "--shards=3")
    assert table_of(source).to_pydict() == table.to_pydict()


def test_every_file_has_a_say_in_the_columns(source):
    for number in range(150):
        columns = {"Id": pa.array([number], pa.int32()), "price": [Decimal("1.5")], "x": [None]}
        if number == 77:
            columns = {"id": [2**40], "price": [Decimal("0.125")], "x": ["set"], "rare": [7]}
        write(source / f"{number:03}.parquet", columns)
    (source / "000-empty").touch()
    write(source / "no-rows.parquet", {"Id": pa.array([], pa.string())})
    assert convert(source, "parquet") == ""
    assert table_of(source).to_pylist()[76:78] == [
        {"Id": 76, "price": Decimal("1.5"), "x": None, "rare": None},
        {"Id": 2**40, "price": Decimal("0.125"), "x": "set", "rare": 7},
    ]
    convert(source, "csv", "--filters=[('rare','=',7)]")
    assert text_of(source) == "Id,price,x,rare\n1099511627776,0.125,set,7\n"


def test_csv(source):
    columns = {
        "id": [2**53 + 1, None],
        "x": [math.nan, None],
        "text": ["", None],
        "price": [Decimal("0.10000000000000000001"), None],
        "day": [DAY, None],
        "pair": [[1, None], [3, 4]],
    }
    write(source / "a", columns)
    assert '"day", become numbers of days' in convert(source, "csv")
    assert text_of(source).splitlines() == [
        "id,x,text,price,day,pair_0,pair_1",
        '9007199254740993,NaN,"",0.10000000000000000001,-2,1,',
        ",,,,,3,4",
    ]


def test_tfrecord(source):
    columns = {
        "id": [2**53 + 1, None],
        "text": ["", None],
        "price": [Decimal("0.25"), None],
        "exact": [Decimal("0.1"), None],
        "small": pa.array([5, None], pa.uint64()),
        "huge": pa.array([Decimal(1), Decimal(2**70)], pa.decimal128(30)),
        "words": [["a", None], None],
    }
    write(source / "a", columns)
    warnings = convert(source, "tfrecord", "--strings=exact")
    for loss in '"price" are rounded', '"huge" become text', '"words" become NaN', "null lists":
        assert loss in warnings
    assert examples_of(source) == [
        {
            "id": [2**53 + 1],
            "text": [b""],
            "price": [0.25],
            "exact": [b"0.1"],
            "small": [5],
            "huge": [b"1"],
            "words": [b"a", b""],
        },
        {"huge": [b"%d" % 2**70]},
    ]


@pytest.mark.parametrize(
    ("values", "to", "warning"),
    [
        ([[1], None], "parquet", "become empty lists"),
        ([[[1], None]], "parquet", "become empty lists"),
        (pa.array([1001], pa.timestamp("ns")), "parquet", "rounded down"),
        (pa.array([1000], pa.timestamp("ns")), "parquet", ""),
        ([{"part": 1}], "parquet", 'plain columns and lists, such as "x.part"'),
        ([[[[1]]]], "parquet", '"x" is left out'),
        ([[[0.5], [1 / 3]]], "tfrecord", "some are rounded"),
        ([True], "tfrecord", "become 1 and 0"),
        ([MOMENT], "tfrecord", "microseconds since 1970"),
        ([b"\xff"], "csv", "not UTF-8"),
    ],
)
def test_losses_are_told(source, values, to, warning):
    write(source / "a", {"id": range(len(values)), "x": values})
    printed = convert(source, to)
    assert warning in printed
    assert printed.count("\n") == bool(warning)


@pytest.mark.parametrize(
    ("files", "flags", "error"),
    [
        ([[[1, None]]], ["tfrecord"], 'row 1: a list in "x" has a null'),
        ([[[1, 2], [3]]], ["csv"], "variable length"),
        ([[DAY], [MOMENT]], ["parquet"], "local timestamps, and an earlier file's holds dates"),
        ([[1], ["a"]], ["csv"], "convert them apart"),
        ([[1]], ["parquet", "--strings=x"], "only decimals and uint64"),
        ([[1]], ["parquet", "--strings=y"], "no such column"),
        ([[1]], ["csv", "--filters=[('y','=',1)]"], 'no column "y"'),
        ([[1]], ["csv", "--filters=[('x','=',2)]"], "that --filters keeps"),
        ([[1]], ["idx"], "integer label"),
        ([[]], ["csv"], "there are no rows"),
    ],
)
def test_refusals(source, files, flags, error):
    for number, values in enumerate(files):
        write(source / f"{number}.parquet", {"x": values})
    assert error in convert(source, *flags, status=1)
    assert not source.with_name("out").exists()


@pytest.mark.parametrize("other", ["a", "c"])
def test_formats_do_not_mix(source, other):
    write(source / "b", {"x": [1]})
    (source / other).write_text("x\n1\n2\n")
    assert "Parquet" in convert(source, "csv", status=1)


def test_partitions_and_filters(source):
    for shop in "1", "2", "__HIVE_DEFAULT_PARTITION__":
        write(source / f"shop={shop}" / "a.parquet", {"n": [1, 2]})
    convert(source, "parquet", "--filters=[('n','>',1)]")
    assert table_of(source).to_pydict() == {"n": [2, 2, 2], "shop": [1, 2, None]}
    convert(source, "csv", "--filters=[('shop','=',2),('n','<',2)]")
    assert text_of(source) == "n,shop\n1,2\n"


def test_bad_rows(source):
    write(source / "a", {"x": [0.5]})
    write(source / "b", {"x": [1, 2**53 + 1, 3]})
    assert "row 2" in convert(source, "csv", status=1)
    assert convert(source, "parquet", "--max-bad-rows=1").count("skipped a bad row") == 1
    assert table_of(source).to_pydict() == {"x": [0.5, 1, 3]}


def test_images(source):
    images = [[row] * 784 for row in range(3)]
    write(source / "a", {"label": pa.array([7, 0, 11], pa.int32()), "image": images})
    convert(source, "idx")
    assert (source.with_name("out") / "labels-idx1-ubyte").read_bytes()[8:] == bytes([7, 0, 11])
    convert(source, "tfrecord", "--one-hot", "--shards=1")
    assert examples_of(source)[2] == {"image": images[2], "label": [0] * 11 + [1]}
    convert(source, "csv")
    assert text_of(source).splitlines()[1] == ",".join(["0"] + ["1"] * 784)


def test_images_keep_other_keys_as_folders(source):
    write(source / "day=1" / "label=4" / "a", {"image": [[1, 2]]})
    convert(source, "csv2", "--shards=1")
    assert (source.with_name("out") / "day=1" / "part-00000").read_text() == "4|1,2\n"


def test_the_schema_reads_the_rows_that_inference_does(source):
    columns = {
        "id": [2**60, None],
        "n": [1, None],
        "ok": [True, None],
        "text": ["a", None],
        "huge": pa.array([2**64 - 1, 1], pa.uint64()),
        "price": [Decimal("1.5"), None],
        "steps": [[[1], []], None],
        'say "hi"': [{"a": 1.5}, None],
    }
    write(source / "day=1" / "a.parquet", columns)
    write(source / "day=2" / "a.parquet", {**columns, "tags": [["x"], []]})
    printed = subprocess.check_output([_bundle.binary(), "schema", source], text=True, timeout=60)
    pasted = {"treadle": treadle}
    exec(printed, pasted)
    (inferred,) = treadle.Feed(source, batch_size=4)
    (stated,) = treadle.Feed(source, pasted["features"], format=pasted["format"], batch_size=4)
    assert len(inferred) == len(columns) + 2
    assert repr(stated) == repr(inferred)
