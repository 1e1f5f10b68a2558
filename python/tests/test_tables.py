"""Folders of files: columns from key=value folders, and files that are not data."""

import gzip
import json
import math
import re
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf

import treadle
from treadle import Feature

BINARY = Path(__file__).resolve().parents[2] / "bin" / "treadle"
NULL = "__HIVE_DEFAULT_PARTITION__"


def run(*arguments, code=0):
    result = subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == code, result.stderr
    return result


def cat(*arguments):
    return [json.loads(line) for line in run("cat", *arguments).stdout.splitlines()]


def example(**values):
    record = tf.train.Example()
    for key, value in values.items():
        feature = record.features.feature[key]
        if isinstance(value, str):
            feature.bytes_list.value.append(value.encode())
        else:
            feature.int64_list.value.append(value)
    return record.SerializeToString()


def write(folder, files):
    """Takes text, bytes, or a list of TFRecords' payloads."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            with tf.io.TFRecordWriter(str(path)) as writer:
                for payload in content:
                    writer.write(payload)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def part(kind, ids):
    if kind == "tfrecord":
        return [example(id=i) for i in ids]
    return "id\n" + "".join(f"{i}\n" for i in ids)


def read(paths, features=None, **options):
    return rows_of(treadle.Feed(paths, features, **{"batch_size": 64, **options}))


def rows_of(batches):
    def plain(value):
        if isinstance(value, float) and math.isnan(value):
            return None
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return [
        dict(zip(batch, map(plain, values), strict=True))
        for batch in batches
        for values in zip(*(column.tolist() for column in batch.values()), strict=True)
    ]


both_formats = pytest.mark.parametrize("kind", ["csv", "tfrecord"])

FOLDERS = {
    "n=1/city=a%2Fb%3Dc%25": {"n": 1, "city": "a/b=c%"},
    "n=2/city=Plzeň 10%3A30, a city with a long name": {
        "n": 2,
        "city": "Plzeň 10:30, a city with a long name",
    },
    f"n=3/city={NULL}": {"n": 3, "city": ""},
    f"n={NULL}/city=[x]{{y}}*": {"n": None, "city": "[x]{y}*"},
}
ROWS = [{"id": i, **list(FOLDERS.values())[i // 50]} for i in range(200)]


def nested(folder, kind):
    parts = [part(kind, range(start, start + 50)) for start in range(0, 200, 50)]
    return write(
        folder, {f"{name}/part-0": each for name, each in zip(FOLDERS, parts, strict=True)}
    )


@both_formats
def test_folders_give_columns(tmp_path, kind):
    table = nested(tmp_path / "lr=0.1" / "table", kind)
    assert cat(table, "-n", "1000") == ROWS
    assert read(table) == read(table / "n=*") == read(sorted(table.iterdir())) == ROWS
    assert sorted(read(table, shuffle=True), key=lambda row: row["id"]) == ROWS
    padded = read(table, tail="pad", weight="real")
    assert [row for row in padded if row.pop("real")] == ROWS
    assert len(padded) == 256
    assert all(row in ROWS for row in padded)
    printed = {"treadle": treadle}
    exec(run("schema", table).stdout, printed)
    assert read(table, printed["features"]) == ROWS


@both_formats
def test_given_features_name_the_folders(tmp_path, kind):
    table = nested(tmp_path, kind)
    features = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "n": tf.io.FixedLenFeature([], tf.int64, default_value=-1),
        "town": Feature("string", columns="city", default="none"),
        "twice": Feature("float32", [2], columns=["n", "n"], default=[8, 9]),
    }
    assert read(table, features) == [
        {
            "id": row["id"],
            "n": row["n"] or -1,
            "town": row["city"] or "none",
            "twice": [row["n"] or 8, row["n"] or 9],
        }
        for row in ROWS
    ]
    (batch,) = treadle.Feed(table, {"n": tf.io.VarLenFeature(tf.int64)}, batch_size=200)
    assert batch["n"].values.tolist() == [row["n"] for row in ROWS[:150]]
    assert batch["n"].row_splits.tolist() == [*range(151), *[150] * 50]

    # One partition gives its own key only by name.
    assert list(read(table / "n=1")[0]) == ["id", "city"]
    assert read(table / "n=1", {"n": Feature("uint8")}) == [{"n": 1}] * 50

    with pytest.raises(treadle.DataError, match=f"n={NULL} stands for a missing value"):
        read(table, {"n": Feature("int32")})
    assert len(read(table, {"n": Feature("int32")}, max_bad_rows=50)) == 150
    with pytest.raises(treadle.DataError, match='did you mean "city"'):
        read(table, {"citty": Feature("string")})


def test_a_misspelt_key_of_an_example_gets_the_nearest(tmp_path):
    write(tmp_path, {"part-0": [example(label=1, id=2)]})
    with pytest.raises(treadle.DataError, match='did you mean "label"'):
        read(tmp_path, {"lable": Feature("int64")})


def test_columns_by_index_are_the_files_own(tmp_path):
    write(tmp_path, {"k=7/000000_0": "1,2\n3,4\n", "k=8/000000_0": "5,6\n"})
    assert read(tmp_path, {"v": Feature("int32", [2], columns=[0, 1])})[2] == {"v": [5, 6]}
    mixed = {"v": Feature("int32", [3], columns=[1, "K", 0])}
    assert [row["v"] for row in read(tmp_path, mixed)] == [[2, 7, 1], [4, 7, 3], [6, 8, 5]]
    assert read(tmp_path)[2] == {"column_0": 5, "column_1": 6, "k": 8}
    with pytest.raises(treadle.DataError, match='did you mean "k"'):
        read(tmp_path, {"kk": Feature("int32")}, header=False)
    with pytest.raises(treadle.DataError, match="no column 2"):
        read(tmp_path, {"k": Feature("int32", columns=2)})


def test_big_files_that_are_read_by_chunks_keep_their_folders(tmp_path):
    write(tmp_path, {f"k={k}/part-0": "a,b\n" + f"{k},123456\n" * 300_000 for k in (1, 2)})
    rows = 0
    for batch in treadle.Feed(tmp_path, batch_size=4096, shuffle=True, shuffle_buffer=1 << 20):
        assert (batch["a"] == batch["k"]).all()
        rows += len(batch["k"])
    assert rows == 600_000


def test_raw_records_get_columns(tmp_path):
    write(tmp_path, {"k=1/part-0": [b"one"], "k=2/part-0": [b"two"]})
    rows = [{"record": "one", "k": 1}, {"record": "two", "k": 2}]
    assert read(tmp_path, format="tfrecord-raw") == cat(tmp_path, "--format=tfrecord-raw") == rows
    given = {"k": Feature("int32"), "record": Feature("string")}
    assert read(tmp_path, given, format="tfrecord-raw") == rows


def test_the_type_comes_from_every_folder(tmp_path):
    files = {f"k={k}/part-0": part("csv", [k]) for k in range(100, 400)}
    rows = read(write(tmp_path, {**files, "k=9/_x=007/part-0": part("csv", [9])}))
    assert rows[0] == {"id": 100, "k": 100, "_x": ""}
    assert rows[-1] == {"id": 9, "k": 9, "_x": "007"}


@both_formats
def test_a_key_that_the_files_have_too_must_agree(tmp_path, kind):
    def rows(name):
        return [example(id=1, k=name)] if kind == "tfrecord" else f"id,k\n1,{name}\n"

    long = "a name that does not fit in its cell"
    write(tmp_path, {"k=a/part-0": rows("a"), f"k={long}/part-0": rows(long)})
    assert read(tmp_path) == [{"id": 1, "k": "a"}, {"id": 1, "k": long}]
    write(tmp_path, {"k=b/part-0": rows("c")})
    with pytest.raises(treadle.DataError, match=r"differs from that of its folder, k=b; .* list"):
        read(tmp_path)
    assert [row["k"] for row in read(sorted(tmp_path.iterdir()))] == ["a", long, "c"]


def test_a_list_of_keys_does_not_hide_a_records_own_value(tmp_path):
    write(tmp_path, {"a=1/b=2/part-0": [example(id=0, b=3)]})
    with pytest.raises(treadle.DataError, match='give "b" a feature of its own'):
        read(tmp_path, {"both": Feature("int64", [2], columns=["a", "b"])})
    assert read(tmp_path / "a=1" / "b=2", {"b": Feature("int64")}) == [{"b": 3}]


@both_formats
def test_a_file_without_the_key_has_no_value(tmp_path, kind):
    write(tmp_path, {"k=1/part-0": part(kind, [1]), "part-0": part(kind, [2])})
    assert read(tmp_path) == [{"id": 1, "k": 1}, {"id": 2, "k": None}]
    assert read(tmp_path, {"k": Feature("int32", default=-1)}) == [{"k": 1}, {"k": -1}]
    with pytest.raises(treadle.DataError, match=r"give (it|the feature) a default"):
        read(tmp_path, {"k": Feature("int32")})


def test_a_file_under_two_values_of_a_key_is_refused(tmp_path):
    write(tmp_path, {"k=1/k=2/part-0": part("csv", [1])})
    with pytest.raises(treadle.Error, match="k=1 and k=2 give one column two values"):
        read(tmp_path)
    assert read(tmp_path / "k=1") == [{"id": 1, "k": 2}]


@both_formats
def test_a_join_takes_a_column_from_folders(tmp_path, kind):
    table = nested(tmp_path, kind)
    assert read({"id": table, "city": table}) == [{"id": r["id"], "city": r["city"]} for r in ROWS]
    with pytest.raises(treadle.DataError, match=r"part-0, (line 2|byte 0): feature \"n\""):
        read({"id": table, "n": table}, {"id": Feature("int64"), "n": Feature("int64")})


def test_a_watch_refuses_a_folder_that_its_type_would_change(tmp_path):
    write(tmp_path, {"in/hour=10/part-0": part("csv", [1])})
    batches = iter(treadle.Feed(tmp_path / "in", batch_size=1, watch=True))
    assert rows_of([next(batches)]) == [{"id": 1, "hour": 10}]
    for hour in ("11", "09"):
        write(tmp_path, {f"hour={hour}/part-0": part("csv", [2])})
    (tmp_path / "hour=11").rename(tmp_path / "in" / "hour=11")
    assert rows_of([next(batches)]) == [{"id": 2, "hour": 11}]
    (tmp_path / "hour=09").rename(tmp_path / "in" / "hour=09")
    with pytest.raises(treadle.DataError, match=r'hour=09 .* treadle.Feature\("string"\)'):
        next(batches)


def test_a_ledger_goes_on_with_a_new_partition(tmp_path):
    table = write(tmp_path / "in", {"k=1/part-0": part("csv", [1])})
    assert read(table, ledger=tmp_path / "ledger") == [{"id": 1, "k": 1}]
    write(table, {"k=2/part-0": part("csv", [2])})
    assert read(table, ledger=tmp_path / "ledger") == [{"id": 2, "k": 2}]


def test_results_resume_when_a_feed_gains_partition_columns(tmp_path):
    """The results of a release that inferred no partition columns also resume."""
    table, output = nested(tmp_path / "table", "csv"), tmp_path / "results"

    def predict(features):
        feed = treadle.Feed(table, features, batch_size=16)
        with feed.results(output, format="jsonl", mode="resume") as results:
            for batch in feed:
                results.write({"id": batch["id"]})

    predict({"id": Feature("int64")})
    parts = {path: path.read_text() for path in output.glob("part-*")}
    (output / "_SUCCESS").unlink()
    max(parts).unlink()
    predict(None)
    assert {path: path.read_text() for path in output.glob("part-*")} == parts


@both_formats
@pytest.mark.parametrize("to", ["csv", "tfrecord"])
def test_convert_makes_columns_of_folders(tmp_path, kind, to):
    output = tmp_path / "output"
    run("convert", nested(tmp_path / "table", kind), output, f"--format={to}")
    features = {
        "id": Feature("int64"),
        "n": Feature("int64", default=-1),
        "city": Feature("string", default=""),
    }
    assert read(output / "part-*", features) == [{**row, "n": row["n"] or -1} for row in ROWS]
    if to == "tfrecord":
        record = next(iter(tf.data.TFRecordDataset(str(output / "part-r-00000"))))
        wanted = {name: tf.io.FixedLenFeature([], tf.int64) for name in ("id", "n")}
        assert tf.io.parse_single_example(record, wanted) == {"id": 0, "n": 1}


def test_convert_keeps_the_folders_that_a_layout_has_no_room_for(tmp_path):
    files = {f"set={s}/label={n}/part-0": "7,8\n" for s, n in (("a", 1), ("a", 2), ("b", 3))}
    run(
        "convert",
        write(tmp_path / "pixels", files),
        tmp_path / "csv2",
        "--format=csv2",
        "--shards=1",
    )
    parts = {path.parent.name: path.read_text() for path in tmp_path.glob("csv2/*/part-*")}
    assert parts == {"set=a": "1|7,8\n2|7,8\n", "set=b": "3|7,8\n"}

    opaque = write(tmp_path / "opaque", {"k=1/part-0": [b"\xff"], "k=2/part-0": [b"two"]})
    run("convert", opaque, tmp_path / "copy", "--format=tfrecord")
    assert read(tmp_path / "copy", format="tfrecord-raw") == read(opaque, format="tfrecord-raw")


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 20480\n"
# TensorFlow Data Validation's message for a data set of 6 examples. It parses as an empty Example.
STATISTICS = [b"\x0a\x02\x10\x06"]

SIDE_FILES = {
    "README.md": "# Data\n\nid\n7\n",
    "README": "7\n8\n",
    "dataset_info.json": '{\n  "name": "toy"\n}\n',
    "0000_manifest": '{"entries": [{"url": "part-0"}]}\n',
    "SHA256SUMS": f"{'5e' * 32}  part-0\n",
    "files.list": "part-0.data\npart-1.data\n",
    "part-0.data.idx": "0 49\n49 49\n",
    "part-1.index": "0 4\n",
    "a-stats.pb": STATISTICS,
    "z.tfrecord": STATISTICS,
    "part-2.data": STATISTICS,
    "stats.csv": "summary,id\ncount,6\nmean,2\n",
    "image.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1",
    "part-00.data": POINTER,
    "nested/notes.txt": "made on Monday\nby me\n",
}
SIX = [{"id": i} for i in range(6)]


def with_side_files(folder, kind, side_files):
    data = {f"part-{n}.data": part(kind, range(3 * n, 3 * n + 3)) for n in range(2)}
    return write(folder, {**data, **side_files})


def advised_glob(message, name):
    assert re.match(rf"(treadle: )?(error: )?[^ ]*/{re.escape(name)}: ", message), message
    return json.loads(re.search(r'to leave it out, give (".*") as the', message)[1])


@both_formats
@pytest.mark.parametrize("name", SIDE_FILES)
def test_a_side_file_is_refused_with_a_glob_that_works(tmp_path, kind, name):
    table = with_side_files(tmp_path / "table[1]", kind, {name: SIDE_FILES[name]})
    lenient = {"features": {"id": Feature("int64", default=-1)}, "max_bad_rows": 100}
    for options in ({}, lenient, {**lenient, "format": kind}):
        # Neither name nor size marks that side file, so it may be found only when it is opened.
        take = list if name == "part-2.data" else next
        with pytest.raises(treadle.DataError) as refusal:
            take(iter(treadle.Feed(table, batch_size=1, **options)))
        assert read(advised_glob(str(refusal.value), name), **options) == SIX
    refused = run("convert", table, tmp_path / "out", "--format=csv", code=1)
    assert read(advised_glob(refused.stderr, name)) == SIX


@both_formats
def test_one_glob_leaves_out_all_side_files_and_keeps_the_partitions(tmp_path, kind):
    names = ["README.md", "part-0.data.idx", "a-stats.pb", "image.png"]
    for k in (1, 2):
        with_side_files(tmp_path / "in" / f"k={k}", kind, {n: SIDE_FILES[n] for n in names})
    rows = [{**row, "k": k} for k in (1, 2) for row in SIX]
    for path in ("in", "in/k=*", "in/*/*"):
        for command in (["cat"], ["schema"], ["convert", "--format=csv"]):
            output = [tmp_path / "out"] * (command[0] == "convert")
            refused = run(*command, tmp_path / path, *output, code=1)
            assert refused.stdout == ""
            glob = json.loads(re.search(r'give (".*") as the path', refused.stderr)[1])
            assert re.search(r"also leaves out \S+, \S+, \S+ and 4 more", refused.stderr)
            assert cat(glob) == rows


@both_formats
@pytest.mark.parametrize("name", ["README", "z.tfrecord", "stats.csv", "part-00.data"])
def test_a_side_file_that_arrives_in_a_watch_is_refused(tmp_path, kind, name):
    table = with_side_files(tmp_path / "in", kind, {})
    features = {"id": Feature("int64", default=-1)}
    batches = iter(treadle.Feed(table, features, batch_size=1, watch=True, max_bad_rows=100))
    assert rows_of(next(batches) for _ in SIX) == SIX
    (write(tmp_path, {name: SIDE_FILES[name]}) / name).rename(table / name)
    with pytest.raises(treadle.DataError) as refusal:
        next(batches)
    assert read(advised_glob(str(refusal.value), name)) == SIX


def test_a_side_file_that_a_shell_has_named_is_refused(tmp_path):
    table = with_side_files(tmp_path, "csv", {"README": SIDE_FILES["README"]})
    assert cat(advised_glob(run("cat", *table.iterdir(), code=1).stderr, "README")) == SIX


def test_data_with_the_names_of_side_files_is_read_if_it_is_all_there_is(tmp_path):
    write(tmp_path, {f"examples/{name}.pb": [example(id=i)] for i, name in enumerate("abcdef")})
    assert read(tmp_path / "examples") == SIX
    write(tmp_path, {f"raw/{name}.pb": [name.encode()] for name in "ab"})
    assert read(tmp_path / "raw", format="tfrecord-raw") == [{"record": "a"}, {"record": "b"}]


def test_side_files_without_data(tmp_path):
    pointers = write(tmp_path / "pointers", {"a.csv": POINTER, "b.csv.gz": POINTER})
    for features in (None, {"line": Feature("string", columns=0)}):
        with pytest.raises(treadle.DataError, match=r"(csv|gz): this is a Git LFS .*git lfs pull"):
            read(pointers, features, max_bad_rows=9)
    notes = write(tmp_path / "notes", {"README.md": "7\n8\n"})
    for watch in (False, True):
        with pytest.raises(treadle.DataError, match=r'README.md: .* ends in "\*.md"'):
            read(notes, {"line": Feature("string", columns=0)}, watch=watch)
    assert read(notes / "*.md") == [{"column_0": 7}, {"column_0": 8}]


def test_a_side_file_among_results_inputs_or_joined_ones_comes_before_the_first_batch(tmp_path):
    table = with_side_files(tmp_path / "in", "csv", {"readme.txt": "id\n7\n"})
    other = with_side_files(tmp_path / "other", "csv", {})
    features = {"id": Feature("int64"), "again": Feature("int64", columns="id")}
    feed = treadle.Feed(table, features, batch_size=1)
    with pytest.raises(treadle.DataError, match=r"readme\.txt: "), feed.results(tmp_path / "out"):
        next(iter(feed))
    with pytest.raises(treadle.DataError, match=r"readme\.txt: "):
        read({"id": other, "again": table}, features)


def test_parts_that_only_look_different_are_read(tmp_path):
    text = {
        "000000_0": part("csv", [0]),
        "empty.json": "",
        "header-only.txt": "id\n",
        "license.csv": part("csv", [1]),
        "part-0.csv": part("csv", [2]),
        "part-1.csv.gz": gzip.compress(part("csv", [3]).encode()),
        "stats.csv": part("csv", [4]),
        "z": part("csv", [5]),
    }
    records = {
        "a.pb": [example(id=0)],
        "b.tfrecord": [],
        "part-r-00000": [example(id=1), example(id=2)],
        "train.tfrecord-00000-of-00001": [example(id=i) for i in (3, 4, 5)],
    }
    for folder in (write(tmp_path / "text", text), write(tmp_path / "records", records)):
        assert read(folder) == read(folder, {"id": Feature("int64")}) == cat(folder) == SIX
    sparse = write(tmp_path / "sparse", {"a.tfr": [example(a=1)], "b": [example(), example(b=2)]})
    features = {name: Feature("int64", default=0) for name in "ab"}
    assert read(sparse, features) == [{"a": 1, "b": 0}, {"a": 0, "b": 0}, {"a": 0, "b": 2}]


def numbered(pattern, content):
    return {pattern.format(n): content for n in range(2)}


FIRST_COLUMN = {"v": Feature("string", columns=0)}
ID = {"id": Feature("int64", default=-1)}
PAIRS = "1,2\n3,4\n5,6\n"


@pytest.mark.parametrize(
    ("data", "name", "content", "features"),
    [
        (numbered("part-{}", "1\n2\n3\n"), "nrows", "6\n", FIRST_COLUMN),
        ({"train.txt": "1\n2\n", "test.txt": "3\n"}, "vocab.txt", "1\n2\n3\n", FIRST_COLUMN),
        (numbered("day{}.csv", PAIRS), "mean.csv", "3,4\n", FIRST_COLUMN),
        ({"data.csv": "id,x\n1,2\n"}, "labels.csv", "id,name\n1,cat\n", ID),
        (numbered("part-{}", [example(id=1, x=2)]), "stats.pb", [example(id=1, x=2)], ID),
        (numbered("part-{}", [example(id=1, x=2)]), "totals", [example(id=1, rows=2)], ID),
        (numbered("stats_202{}.csv", "id\n1\n2\n"), "notes.txt", "by me\n", None),
        ({"train.csv": "id,a,b,c,y\n1,2,3,4,5\n"}, "submission.csv", "id,y\n1,0\n", None),
    ],
)
def test_a_side_file_in_the_form_of_the_data(tmp_path, data, name, content, features):
    table = write(tmp_path / "in", data)
    rows = read(table, features)
    write(table, {name: content})
    for given in (None, features):
        with pytest.raises(treadle.DataError) as refusal:
            next(iter(treadle.Feed(table, given, batch_size=1)))
        glob = advised_glob(str(refusal.value), name)
    assert read(glob, features) == rows
    refused = run("convert", table, tmp_path / "out", "--format=tfrecord", code=1)
    assert advised_glob(refused.stderr, name) == glob
    if features:
        assert "if it is data, give a list of that glob and the file" in str(refusal.value)
        assert read([glob, table / name], features) == rows + read(table / name, features)


def test_a_count_that_arrives_in_a_watch_is_refused(tmp_path):
    table = write(tmp_path / "in", numbered("part-{}", "1\n"))
    batches = iter(treadle.Feed(table, FIRST_COLUMN, batch_size=2, watch=True))
    assert rows_of([next(batches)]) == [{"v": "1"}] * 2
    (write(tmp_path, {"nrows": "2\n"}) / "nrows").rename(table / "nrows")
    with pytest.raises(treadle.DataError, match=r"nrows: .* start this one's name with _"):
        next(batches)
    (table / "nrows").rename(table / "_nrows")
    assert read(table, FIRST_COLUMN) == [{"v": "1"}] * 2


def test_a_few_small_notes_are_not_taken_for_the_data(tmp_path):
    write(tmp_path, {"train.csv": part("csv", range(900)), **numbered("run{}.log", "by me\n")})
    with pytest.raises(treadle.DataError, match=r"which also leaves out \S+run1.log$") as refusal:
        read(tmp_path)
    assert len(read(advised_glob(str(refusal.value), "run0.log"))) == 900


def test_a_file_with_the_header_of_the_data_is_read_whatever_its_name(tmp_path):
    names = ["600000.SH", "INDEX.csv", "sales.de", "sales.md", "sales.py", "sales.csv"]
    write(tmp_path, {name: f"id,source\n{i},sales.csv\n" for i, name in enumerate(sorted(names))})
    assert read(tmp_path, ID) == SIX
    assert [row["id"] for row in cat(tmp_path)] == list(range(6))


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": PAIRS * 9, "test.csv": PAIRS, "valid.csv": "7,8\n"},
        {**numbered("part-{}.csv", PAIRS * 9), "part-2.csv": "7,8\n", "000000_0": "7,8\n"},
        {**numbered("part-{}", "1\n2\n"), "late": "3\n"},
        {f"{month}.csv": PAIRS * n for n, month in enumerate(["jan", "feb", "mar", "apr"], 1)},
        {f"{ticker}.txt": PAIRS * 9 for ticker in ("AAPL", "INDEX_US", "META", "STD")},
        numbered("labels-{}.txt", "1\n2\n"),
    ],
)
def test_ordinary_folders_without_headers_are_read(tmp_path, files):
    wanted = sorted(line[0] for text in files.values() for line in text.splitlines())
    assert sorted(row["v"] for row in read(write(tmp_path, files), FIRST_COLUMN)) == wanted
    assert len(cat(tmp_path, "-n", "1000")) == len(wanted)


@pytest.mark.parametrize(
    ("sign", "file", "title"),
    [
        ("_delta_log/00000000000000000000.json", "dt=1/part-0.csv", "a Delta table"),
        ("metadata/v1.metadata.json", "data/dt=1/part-0.csv", "an Iceberg table"),
        (".hoodie/hoodie.properties", "2026/12/01/part-0.csv", "a Hudi table"),
        ("_spark_metadata/0", "dt=1/part-0.csv", "the output of Spark structured streaming"),
        ("_tmp", "delta_0000001_0000001_0000/000000_0", "part of a Hive ACID table"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, sign, file, title):
    table = write(tmp_path / "table", {sign: "{}", file: part("csv", [1])})
    message = f"{table} is {title}, .* export it as plain Parquet"
    given = {"id": Feature("int64")}
    for path in (table, (table / file).parent, table / file, f"{tmp_path}/t*/**/*0*"):
        for features in (None, given):
            for options in ({}, {"watch": True}, {"ledger": tmp_path / "ledger"}):
                with pytest.raises(treadle.DataError, match=message):
                    read(path, features, **options)
    feed = treadle.Feed(table, given, batch_size=1)
    for use in (feed.count, feed.state_dict, lambda: feed.results(tmp_path / "results")):
        with pytest.raises(treadle.DataError, match=message):
            use()
    for command in (["cat"], ["schema"], ["bench"], ["convert", tmp_path / "out", "--format=csv"]):
        assert re.search(message, run(command[0], table, *command[1:], code=1).stderr)
