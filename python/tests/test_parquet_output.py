"""pyarrow reads back the Parquet that results and `treadle convert` write."""

import json
import math
import random
import struct
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import treadle
from treadle import _bundle

ID = {"id": treadle.Feature("int64", columns=0)}


def source_of(tmp_path, *rows):
    """Makes a file, and so a part, for each number of rows."""
    folder, first = tmp_path / "in", 0
    folder.mkdir()
    for number, count in enumerate(rows):
        (folder / f"{number}.csv").write_text("".join(f"{first + i}\n" for i in range(count)))
        first += count
    return folder


def store(source, writes, batch_size=2, **options):
    feed = treadle.Feed(source, ID, batch_size=batch_size)
    with feed.results(source.with_name("out"), "parquet", **options) as out:
        for _, columns in zip(feed, writes, strict=True):
            out.write(columns)
    return read(source.with_name("out"))


def read(folder):
    """Fails unless all parts have one schema."""
    parts = sorted(folder.glob("part-*"))
    table = pa.concat_tables(pq.read_table(p, page_checksum_verification=True) for p in parts)
    table.validate(full=True)
    assert (folder / "_SUCCESS").exists()
    return table


def same(table, columns):
    """Compares the order too, and tells NaN, -0.0 and 1.0 from their neighbours."""
    assert repr(table.to_pydict()) == repr(columns)


def types(table):
    return [str(field.type).replace("element: ", "") for field in table.schema]


def test_every_dtype_and_shape_comes_back(tmp_path):
    cases = {
        "z.dotted": (np.array([-(2**63), 2**63 - 1]), "int64"),
        "a b, c": (np.array([-(2**31), 7], np.int32), "int32"),
        "byte": (np.array([0, 255], np.uint8), "uint8"),
        "flag": (np.array([True, False]), "bool"),
        "single": (np.array([np.nan, -0.0], np.float32), "float"),
        "double": (np.array([0.1, -np.inf]), "double"),
        "text": (["", "é\0" * 20], "string"),
        "image": ([b"fine", b"\xff\xd8"], "binary"),
        "grid": (np.arange(12, dtype=np.uint8).reshape(2, 2, 3), "list<list<uint8>>"),
        "flags": ([[], [True, False, True]], "list<bool>"),
        "words": ([["", "b"], []], "list<string>"),
        "nested": ([[[1], []], []], "list<list<int64>>"),
        "boxes": ([np.ones((2, 2), np.float32), np.ones((0, 2), np.float32)], "list<list<float>>"),
    }
    table = store(source_of(tmp_path, 2), [{name: case[0] for name, case in cases.items()}])

    def plain(value):
        if isinstance(value, list):
            return [plain(item) for item in value]
        return value.tolist() if isinstance(value, np.ndarray) else value

    same(table, {name: plain(case[0]) for name, case in cases.items()})
    assert types(table) == [case[1] for case in cases.values()]
    assert pq.read_table(tmp_path / "out").num_rows == 2  # it passes over the other files


@pytest.mark.parametrize("seed", range(5))
def test_random_lists_come_back_however_they_are_cut(tmp_path, seed):
    chance = random.Random(seed)

    def value(depth):
        if depth == 0:
            return chance.randrange(-9, 9)
        return [value(depth - 1) for _ in range(chance.choice([0, 1, 2, 9]))]

    rows = {f"depth {depth}": [value(depth) for _ in range(600)] for depth in range(3)}
    size = chance.choice([1, 3, 50])
    writes = [{k: v[at : at + size] for k, v in rows.items()} for at in range(0, 600, size)]
    same(store(source_of(tmp_path, 299, 0, 1, 300), writes, size), rows)


@pytest.mark.parametrize("framework", ["numpy", "tensorflow"])
def test_a_batch_that_is_written_back_has_strings(tmp_path, framework):
    (tmp_path / "0").write_text("ž\x01\\N\n")
    (tmp_path / "1").write_text("b\x01x\x02y\n")
    features = {
        "id": treadle.Feature("string", columns=0),
        "tags": treadle.Feature("string", [None], columns=1),
    }
    feed = treadle.Feed(
        [tmp_path / "0", tmp_path / "1"], features, batch_size=1, dialect="hive", header=False
    )
    with feed.results(tmp_path / "out", "parquet") as out:
        for batch in feed if framework == "numpy" else feed.dataset():
            out.write(batch)
    same(read(tmp_path / "out"), {"id": ["ž", "b"], "tags": [[], ["x", "y"]]})


def test_the_first_part_decides_the_types_and_later_values_take_them(tmp_path):
    writes = [
        {"score": [1, 2], "tags": [[], []], "raw": [b"a", b""]},
        {"score": [0.5, 3], "tags": [["a"], ["b"]], "raw": [b"\xff", b"b"]},
        {"score": np.array([4, 5], np.uint8), "tags": [[], []], "raw": ["c", "d"]},
    ]
    expected = {
        "score": [1.0, 2.0, 0.5, 3.0, 4.0, 5.0],
        "tags": [[], [], ["a"], ["b"], [], []],
        "raw": [b"a", b"", b"\xff", b"b", b"c", b"d"],
    }
    same(store(source_of(tmp_path, 4, 2), writes), expected)


@pytest.mark.parametrize(
    ("first", "later", "dtype"),
    [
        ([b"a", b"b"], [b"c", b"\xff"], "binary"),
        ([1, 2], [3.0, 0.5], "float64"),
        (np.ones(2, np.float32), [0.1, 1.0], "float64"),
        (np.ones(2, np.int32), [2**40, 1], "int64"),
        ([[], []], [["a"], []], "string"),
    ],
)
def test_a_later_value_that_does_not_fit_gets_advice_that_works(tmp_path, first, later, dtype):
    source, writes = source_of(tmp_path, 2, 2), [{"x": first}, {"x": later}]
    with pytest.raises(treadle.Error, match=f'dtypes={{"x": "{dtype}"}}.*mode="overwrite"'):
        store(source, writes)
    assert not (tmp_path / "out" / "part-00001.parquet").exists()
    with pytest.raises(treadle.Error, match=f'dtypes gives column "x" as {dtype}, but the parts'):
        store(source, writes[1:], mode="resume", dtypes={"x": dtype})
    table = store(source, writes, mode="overwrite", dtypes={"x": dtype})
    assert table["x"].to_pylist() == [*first, *later]


def test_rows_need_not_be_indexed_by_position(tmp_path):
    class Labelled:  # It is like a pandas Series that has been filtered.
        dtype = np.dtype(object)

        def __iter__(self):
            return iter([[1, 2], [3, 4]])

        def __array__(self, dtype=None, copy=None):
            return np.array(list(self))

    (tmp_path / "in.csv").write_text("id\n0\n1\n")
    feed = treadle.Feed(tmp_path / "in.csv", batch_size=2)
    with feed.results(tmp_path / "out", "parquet") as out:
        for _ in feed:
            out.write({"x": Labelled()})
    assert pq.read_table(tmp_path / "out")["x"].to_pylist() == [[1, 2], [3, 4]]


def test_a_resumed_run_keeps_to_the_schema(tmp_path):
    source = source_of(tmp_path, 2, 2)
    store(source, [{"raw": [b"\xff", b""], "n": [0.5, 1]}] * 2)
    (tmp_path / "out" / "part-00001.parquet").unlink()
    stored = [{"name": "raw", "type": "binary"}, {"name": "n", "type": "float64"}]
    assert json.loads((tmp_path / "out" / "_schema.json").read_text()) == {"columns": stored}
    for wrong, message in [
        ({"raw": ["a", "b"]}, "all parts must have the columns"),
        ({"raw": ["a", "b"], "n": [[1], [2]]}, "same number of dimensions"),
        ({"raw": ["a", "b"], "n": [2**53 + 1, 0]}, "does not fit"),
    ]:
        with pytest.raises(treadle.Error, match=message):
            store(source, [wrong], mode="resume")
    table = store(source, [{"n": [2, 3], "raw": ["a", "b"]}], mode="resume")
    same(table, {"raw": [b"\xff", b"", b"a", b"b"], "n": [0.5, 1.0, 2.0, 3.0]})


@pytest.mark.parametrize(
    ("format", "dtypes", "message"),
    [
        ("csv", {"id": "int64"}, "is for format"),
        ("parquet", {"id": "long"}, "must be one of"),
        ("parquet", {"di": "int64"}, r"names \['di'\], but the columns are \['id'\]"),
        ("parquet", ["id"], "takes a dict"),
    ],
)
def test_wrong_dtypes_are_refused(tmp_path, format, dtypes, message):
    feed = treadle.Feed(source_of(tmp_path, 1), ID, batch_size=1)
    with (
        pytest.raises(ValueError, match=message),
        feed.results(tmp_path / "out", format, dtypes=dtypes) as out,
    ):
        out.write(next(iter(feed)))


def test_a_large_part_has_row_groups_with_statistics_and_indexes(tmp_path):
    rows = 50_000
    noise = np.random.default_rng(0).random((rows, 200), np.float32)
    ratio = np.arange(rows, dtype=np.float64)
    ratio[-1] = np.nan
    columns = {"id": np.arange(rows), "noise": noise, "ratio": ratio}
    columns["text"] = np.array([f"{i:040}" for i in range(rows - 1)] + ["z" * 9999], object)
    writes = [{k: v[at : at + 1000] for k, v in columns.items()} for at in range(0, rows, 1000)]
    table = store(source_of(tmp_path, rows), writes, 1000)
    assert np.array_equal(table["noise"].combine_chunks().flatten(), noise.ravel())
    assert table["text"].to_pylist() == columns["text"].tolist()

    footer = pq.read_metadata(tmp_path / "out" / "part-00000.parquet")
    first, last = (footer.row_group(i) for i in range(footer.num_row_groups))
    ids = last.column(0)
    assert (ids.statistics.min, ids.statistics.max) == (first.num_rows, rows - 1)
    assert (ids.compression, ids.has_offset_index, ids.has_column_index) == ("SNAPPY", True, True)
    for index in (2, 3):  # the last rows are NaN and long
        assert first.column(index).statistics.has_min_max
        assert not last.column(index).statistics.has_min_max
    assert not last.column(2).has_column_index


def test_damage_to_a_page_is_detected(tmp_path):
    store(source_of(tmp_path, 2), [{"x": [b"\xffneedle", b""]}])
    part = tmp_path / "out" / "part-00000.parquet"
    part.write_bytes(part.read_bytes().replace(b"needle", b"noodle", 1))
    with pytest.raises(OSError, match="CRC"):
        read(part.parent)


def test_an_input_without_rows_has_no_parts(tmp_path):
    feed = treadle.Feed(source_of(tmp_path, 0), ID, batch_size=2)
    with feed.results(tmp_path / "out", "parquet"):
        assert list(feed) == []
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == ["_SUCCESS", "_manifest.json"]


def convert(source, *flags, status=0):
    output = source.with_name("out")
    command = [_bundle.binary(), "convert", source, output, "--format=parquet", *flags]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert ran.returncode == status, ran.stderr
    return ran.stderr


@pytest.mark.parametrize("compression", [None, "none", "gzip", "zstd", "lz4"])
def test_convert_gives_csv_its_types_and_nulls(tmp_path, compression):
    source = tmp_path / "in.csv"
    source.write_text('z.n,"a, b",ok,code,zip\n1,0.1,true,007,1\n,NaN,,,2\n3,,false,é,3\n')
    flags = [f"--compression={compression}"] if compression else []
    assert convert(source, "--shards=4", "--strings=zip", *flags) == ""
    expected = {
        "z.n": [1, None, 3],
        "a, b": [0.1, math.nan, None],
        "ok": [True, None, False],
        "code": ["007", None, "é"],
        "zip": ["1", "2", "3"],
    }
    same(read(tmp_path / "out"), expected)
    assert pq.read_metadata(tmp_path / "out" / "part-00003.parquet").num_rows == 0
    chunk = pq.read_metadata(tmp_path / "out" / "part-00000.parquet").row_group(0).column(0)
    names = {None: "SNAPPY", "none": "UNCOMPRESSED"}
    assert chunk.compression == (names.get(compression) or compression.upper())


def test_convert_refuses_zlib(tmp_path):
    (tmp_path / "in.csv").write_text("a\n1\n")
    assert "give --compression gzip" in convert(tmp_path / "in.csv", "--compression=zlib", status=2)


def test_convert_keeps_hives_lists_nulls_and_partitions(tmp_path):
    for folder, row in [
        ("day=1/place=de", "\x011\x022\n"),
        ("day=__HIVE_DEFAULT_PARTITION__/place=__HIVE_DEFAULT_PARTITION__", "\\N\x013\n"),
    ]:
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / "000000_0").write_text(row)
    convert(tmp_path / "in")
    expected = {"column_0": ["", None], "column_1": [[1, 2], [3]], "day": [1, None]}
    same(read(tmp_path / "out"), expected | {"place": ["de", None]})


def test_convert_finds_binary_in_the_last_of_many_examples(tmp_path):
    rows = 9000

    def ints(*values):
        return {"int64_list": {"value": values}}

    (tmp_path / "in" / "day=7").mkdir(parents=True)
    with tf.io.TFRecordWriter(str(tmp_path / "in" / "day=7" / "records")) as file:
        for i in range(rows):
            context = {
                "id": {"bytes_list": {"value": [b"%d" % i]}},
                "jpeg": {"bytes_list": {"value": [b"\xff" if i == rows - 1 else b"a"]}},
                "pair": {"float_list": {"value": [0.5, i]}},
                "some": ints(*range(i % 3)),
            } | ({"rare": ints(i)} if i % 2 else {})
            steps = {"steps": {"feature": [ints(), ints(i, i)][: i % 3]}}
            example = tf.train.SequenceExample(
                context={"feature": context}, feature_lists={"feature_list": steps}
            )
            file.write(example.SerializeToString())
    assert '"jpeg" holds bytes that are not UTF-8' in convert(tmp_path / "in", "--shards=3")
    expected = {
        "id": [str(i) for i in range(rows)],
        "jpeg": [b"a"] * (rows - 1) + [b"\xff"],
        "pair": [[0.5, float(i)] for i in range(rows)],
        "rare": [i if i % 2 else None for i in range(rows)],
        "some": [list(range(i % 3)) for i in range(rows)],
        "steps": [[[], [i, i]][: i % 3] for i in range(rows)],
        "day": [7] * rows,
    }
    same(read(tmp_path / "out"), expected)
    assert len(list((tmp_path / "out").iterdir())) == 4


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_convert_writes_images_as_lists(tmp_path, is_one_hot):
    (tmp_path / "in").mkdir()
    pixels = bytes([0, 1, 2, 255, 4, 5, 6, 7])
    (tmp_path / "in" / "images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 2, 2, 2) + pixels)
    (tmp_path / "in" / "labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 2) + b"\x03\x09")
    convert(tmp_path / "in", f"--one-hot={json.dumps(is_one_hot)}")
    table = read(tmp_path / "out")
    labels = np.eye(10, dtype=int)[[3, 9]].tolist() if is_one_hot else [3, 9]
    same(table, {"label": labels, "image": [list(pixels[:4]), list(pixels[4:])]})
    assert types(table)[1] == "list<uint8>"
