"""`feed.statistics()` and `treadle stats`, against exact fractions and Keras's `adapt`."""

import json
import math
import pickle
import random
import subprocess
from collections import Counter
from fractions import Fraction
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import treadle
from treadle import Feature

TREADLE = Path(__file__).resolve().parents[2] / "bin" / "treadle"
FORMATS = ["csv", "parquet", "tfrecord"]
NAN = float("nan")
FEATURES = {
    "price": Feature("float32", default=NAN),
    "amount": Feature("float32", default=2.5),
    "big": Feature("int64"),
    "level": Feature("uint8", default=0),
    "flag": Feature("bool", default=True),
    "city": Feature("string", default="none"),
    "dense": Feature("float32", [3], default=[0, 1, NAN]),
    "tags": Feature("int64", [None]),
}


def random_rows(count, seed=0):
    """Each default also occurs as a value, so that only a true gap may count as missing."""
    draw = random.Random(seed)

    def maybe(value):
        return None if draw.random() < 0.2 else value

    def number():
        return float(np.float32(draw.gauss(0, 1) * 10 ** draw.randint(-20, 20)))

    cities = ["none", "[UNK]", "Zürich", "a", "ab", "b" * 40, *(f"c{i}" for i in range(300))]
    return [
        {
            "price": maybe(number()),
            "amount": maybe(draw.choice([2.5, NAN, number()])),
            "big": draw.choice([2**63 - 1, 1 - 2**63, -1, 2**53 + 1, draw.randint(-300, 300)]),
            "level": maybe(draw.randrange(256)),
            "flag": maybe(draw.randrange(2)),
            "city": maybe(draw.choice(cities)),
            "dense": maybe([number(), 1.0, float(draw.randrange(9))]),
            "tags": [draw.randint(-5, 999) for _ in range(draw.randrange(4))],
        }
        for _ in range(count)
    ]


def write(path, rows, format):
    """Returns the arguments with which a feed reads FEATURES from the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=500)
        return {"features": FEATURES}
    if format == "tfrecord":
        with tf.io.TFRecordWriter(str(path)) as writer:
            for row in rows:
                writer.write(example_of(row))
        return {"features": FEATURES}

    def cells(row):
        for name, value in row.items():
            if name == "tags":
                yield "\x02".join(map(str, value))
            else:
                values = (value or [None] * 3) if name == "dense" else [value]
                yield from ("\\N" if each is None else str(each) for each in values)

    path.write_text("".join("\x01".join(cells(row)) + "\n" for row in rows))
    columns = [*range(6), [6, 7, 8], 9]
    features = {
        name: Feature(each.dtype, each.shape, columns=column, default=each.default)
        for (name, each), column in zip(FEATURES.items(), columns, strict=True)
    }
    return {"features": features, "dialect": "hive"}


def example_of(row):
    example = tf.train.Example()
    for name, value in row.items():
        values = value if isinstance(value, list) else [] if value is None else [value]
        for each in values:
            feature = example.features.feature[name]
            if isinstance(each, str):
                feature.bytes_list.value.append(each.encode())
            else:
                kind = feature.float_list if isinstance(each, float) else feature.int64_list
                kind.value.append(each)
    return example.SerializeToString()


def exact_moments(values):
    numbers = [each for each in values if not math.isnan(each)]
    mean = sum(map(Fraction, numbers)) / len(numbers)
    variance = sum((Fraction(each) - mean) ** 2 for each in numbers) / len(numbers)
    return min(numbers), max(numbers), float(mean), float(variance)


def moments(statistics):
    return statistics.min, statistics.max, statistics.mean, statistics.variance


def statistics_of(paths, features=None, max_tokens=None, **arguments):
    feed = treadle.Feed(paths, features, batch_size=64, **arguments)
    return feed.statistics(max_tokens=max_tokens)


@pytest.mark.parametrize("format", FORMATS)
def test_every_number_is_exact(tmp_path, format):
    rows = random_rows(3000)
    found = statistics_of(tmp_path, **write(tmp_path / "part", rows, format))
    assert list(found) == list(FEATURES)

    for name in ["price", "amount", "big", "level", "flag", "city"]:
        stored = [row[name] for row in rows]
        missing = sum(each is None or each != each for each in stored)
        assert (found[name].count, found[name].missing) == (3000 - missing, missing), name
        given = [FEATURES[name].default if each is None else each for each in stored]
        expected = (None,) * 4 if name == "city" else exact_moments(given)
        assert moments(found[name]) == expected, name
        if name in ["big", "level", "city"]:
            counts = Counter(given)
            assert found[name].distinct == len(counts)
            del counts["[UNK]"], counts[-1]
            assert (
                dict(zip(found[name].vocabulary, found[name].token_counts, strict=True)) == counts
            )
        else:
            assert (found[name].vocabulary, found[name].distinct) == (None, None)

    gaps = sum(row["dense"] is None for row in rows)
    assert (found["dense"].count, found["dense"].missing) == (3 * (3000 - gaps), 3 * gaps)
    elements = zip(*(row["dense"] or [0, 1, NAN] for row in rows), strict=True)
    assert list(zip(*moments(found["dense"]), strict=True)) == list(map(exact_moments, elements))

    tags = [tag for row in rows for tag in row["tags"]]
    assert found["tags"].count == len(tags)
    assert found["tags"].missing == sum(not row["tags"] for row in rows)
    assert moments(found["tags"]) == exact_moments(tags)


def test_the_answer_depends_on_neither_format_nor_order_nor_threads(tmp_path):
    rows, answers = random_rows(4000, seed=1), []
    for threads, format in enumerate(FORMATS, 1):
        random.Random(threads).shuffle(rows)
        for part in range(threads):
            arguments = write(tmp_path / format / f"part-{part}", rows[part::threads], format)
        answers.append(statistics_of(tmp_path / format, **arguments, threads=threads))
    assert answers[0] == answers[1] == answers[2] == pickle.loads(pickle.dumps(answers[0]))


@pytest.mark.parametrize("max_tokens", [None, 2, 40])
def test_vocabularies_are_those_of_adapt(tmp_path, max_tokens):
    arguments = write(tmp_path / "part", random_rows(1500), "parquet")
    feed = treadle.Feed(tmp_path, **arguments, batch_size=500)
    found = feed.statistics(max_tokens=max_tokens)
    for name in ["city", "big", "tags"]:
        kind = keras.layers.StringLookup if name == "city" else keras.layers.IntegerLookup
        layer = kind(max_tokens=max_tokens)
        layer.adapt(feed.dataset().map(lambda batch, name=name: batch[name]))
        assert found[name].vocabulary == layer.get_vocabulary()[1:], name


def test_mean_and_variance_are_those_of_adapt(table):
    found, layer = table.feed().statistics()["vector"], keras.layers.Normalization()
    layer.adapt(table.feed().dataset().map(lambda batch: batch["vector"]))
    np.testing.assert_allclose(found.mean, layer.mean[0], rtol=1e-4)
    np.testing.assert_allclose(found.variance, layer.variance[0], rtol=1e-4)


def test_statistics_make_transforms_and_ignore_them(tmp_path):
    write(tmp_path / "part", random_rows(500), "parquet")
    found = statistics_of(tmp_path, {name: FEATURES[name] for name in ["city", "tags", "dense"]})
    normalize = treadle.Normalize(found["dense"].mean, found["dense"].variance)
    features = {
        "city": Feature(
            "string", default="none", transform=treadle.Lookup(found["city"].vocabulary)
        ),
        "tags": Feature("int64", [None], transform=treadle.Lookup(found["tags"].vocabulary)),
        "dense": Feature("float32", [3], default=[0, 1, NAN], transform=normalize),
    }
    feed = treadle.Feed(tmp_path, features, batch_size=500)
    assert feed.statistics() == found
    (batch,) = feed
    assert np.bincount(batch["city"])[1:].tolist() == found["city"].token_counts
    assert np.bincount(batch["tags"].values)[1:].tolist() == found["tags"].token_counts
    np.testing.assert_allclose(np.nanmean(batch["dense"], axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(np.nanvar(batch["dense"], axis=0), [1, 0, 1], atol=1e-5)


def test_the_feed_is_left_where_it_was(table):
    feed = table.feed(shuffle=True, seed=1, epochs=2, tail="pad", weight="w", batch_size=999)
    batches = iter(feed)
    next(batches)
    state, taken = feed.state_dict(), feed.stats()["rows"]
    found = feed.statistics()
    assert (found["id"].count, found["id"].mean) == (table.rows, (table.rows - 1) / 2)
    assert "w" not in found
    assert (feed.state_dict(), feed.stats()["rows"]) == (state, taken)
    assert taken + sum(batch["w"].sum() for batch in batches) == 2 * table.rows


def test_odd_values(tmp_path):
    columns = {
        "raw": [b"\xff", b"a", b"a\0", b""],
        "infinite": [1.0, math.inf, 2.0, NAN],
        "huge": [1.7e308, 1.7e308, 5e-324, -0.0],
        "nothing": pa.array([None] * 4, pa.float64()),
        "grid": [[1, 2, 3, 4]] * 4,
        "steps": [[[1, 2], [3]], [], [[]], [[3]]],
    }
    pq.write_table(pa.table(columns), tmp_path / "part")
    features = {
        "raw": Feature("string"),
        "infinite": Feature("float64"),
        "huge": Feature("float64"),
        "nothing": Feature("float64", default=NAN),
        "grid": Feature("int32", [2, 2]),
        "steps": Feature("int64", [None, None]),
    }
    found = statistics_of(tmp_path, features)
    assert (found["raw"].vocabulary, found["raw"].missing) == ([b"\xff", b"a\0", b"a", b""], 0)
    assert repr(moments(found["infinite"])) == "(1.0, inf, inf, nan)"
    assert repr(moments(found["huge"])) == "(-0.0, 1.7e+308, 8.5e+307, inf)"
    assert (found["nothing"].missing, moments(found["nothing"])) == (4, (None,) * 4)
    assert (found["grid"].max, found["grid"].variance) == ([[1, 2], [3, 4]], [[0, 0], [0, 0]])
    assert (found["steps"].missing, found["steps"].vocabulary) == (1, [3, 2, 1])


def test_filters_and_partition_columns_apply(tmp_path):
    for day, values in [("1", [1, 2]), ("2", [3, 40]), ("__HIVE_DEFAULT_PARTITION__", [5])]:
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(pa.table({"x": values}), tmp_path / f"day={day}" / "part.parquet")
    features = {"x": Feature("int64"), "day": Feature("int32", default=2)}
    found = statistics_of(tmp_path, features, filters=[("x", "<", 10)])
    assert (found["x"].count, found["x"].max) == (4, 5)
    assert (found["day"].count, found["day"].missing, found["day"].mean) == (3, 1, 1.5)
    assert statistics_of(tmp_path, features, filters=[("day", "=", 2)])["x"].vocabulary == [40, 3]
    nothing = statistics_of(tmp_path, features, filters=[("x", ">", 99)])["x"]
    assert (nothing.count, nothing.mean, nothing.vocabulary) == (0, None, [])


def test_a_row_may_agree_with_its_folder_through_the_default(tmp_path):
    (tmp_path / "day=2").mkdir()
    (tmp_path / "day=2" / "part.csv").write_text("x,day\n1,2\n2,\n")
    found = statistics_of(tmp_path, {"day": Feature("int32", default=2)})
    assert (found["day"].missing, found["day"].token_counts) == (1, [2])


def test_joins_and_bad_rows(tmp_path):
    (tmp_path / "words").write_text("word,other\nb,1\n,1\nskipped,1\nb,1\n")
    (tmp_path / "pairs").write_text("1,2\n3,\nbad,0\n5,6\n")
    paths = {"word": tmp_path / "words", "pair": tmp_path / "pairs"}
    features = {"word": Feature("string"), "pair": Feature("int64", [2], default=1)}
    with pytest.raises(treadle.DataError, match=r'pairs, line 3: feature "pair"'):
        statistics_of(paths, features)
    found = statistics_of(paths, features, max_bad_rows=1)
    assert (found["word"].missing, found["word"].vocabulary) == (1, ["b", ""])
    assert (found["pair"].missing, found["pair"].mean) == (1, [3, 3])


def test_raw_records_and_tensorflows_specifications(tmp_path):
    write(tmp_path / "k=v" / "part", [{"a": 1, "b": [4, 4]}, {"b": [5]}], "tfrecord")
    raw = statistics_of(tmp_path, format="tfrecord-raw")
    assert (raw["record"].distinct, raw["k"].vocabulary) == (2, ["v"])
    features = {"a": tf.io.FixedLenFeature([], tf.int64, 7), "b": tf.io.VarLenFeature(tf.int64)}
    found = statistics_of(tmp_path, features)
    assert (found["a"].missing, found["a"].mean, found["b"].vocabulary) == (1, 4, [4, 5])


def test_a_vocabulary_is_never_cut_unasked(tmp_path):
    ids = np.arange(1_000_001)
    pq.write_table(pa.table({"id": ids, "most": ids % 1_000_000}), tmp_path / "part")
    found = statistics_of(tmp_path)
    assert found["most"].vocabulary == [0, *range(999_999, 0, -1)]
    assert (found["id"].max, found["id"].distinct) == (1_000_000, None)
    with pytest.raises(
        treadle.Error, match=r"'id' has over a million .* give statistics\(\) a max"
    ):
        _ = found["id"].vocabulary
    asked = statistics_of(tmp_path, max_tokens=3)["id"]
    assert (asked.distinct, asked.vocabulary) == (1_000_001, [1_000_000, 999_999])
    assert '"many" is over a million' in stats(tmp_path).stdout


def test_bad_requests_are_refused(table, tmp_path):
    with pytest.raises(treadle.Error, match="watch= has no end"):
        statistics_of(tmp_path, watch=True)
    with pytest.raises(treadle.Error, match="max_tokens"):
        table.feed().statistics(max_tokens=1)
    with pytest.raises(treadle.Error, match="absent"):
        statistics_of(tmp_path / "absent", FEATURES)
    assert "at least 2" in stats(table.folder, "--max-tokens=1", code=2).stderr


def stats(*arguments, code=0):
    result = subprocess.run(
        [TREADLE, "stats", *arguments], capture_output=True, encoding="utf-8", timeout=120
    )
    assert result.returncode == code, result.stderr
    return result


@pytest.mark.parametrize("format", FORMATS)
def test_the_command_prints_what_a_feed_gives(tmp_path, format):
    write(tmp_path / "part", random_rows(500), format)
    printed = json.loads(stats(tmp_path, "--json", "--max-tokens=20").stdout)
    found = statistics_of(tmp_path, max_tokens=20)
    assert list(printed) == list(found)
    for name, fields in printed.items():
        del fields["dtype"]
        assert fields == {key: getattr(found[name], key) for key in fields}


def test_the_table_is_safe_for_a_terminal(tmp_path):
    rows = ["n;na\x1bme;x", "9007199254740993;\x1b[2J;0,5", "1;\u202eb;", f"1;{'z' * 30};1,5"]
    (tmp_path / "part").write_text("\n".join(rows))
    lines = stats(tmp_path, "--delimiter=;").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "Rows: 3",
        "",
        "FEATURE DTYPE COUNT MISSING MIN MAX MEAN STD DEV DISTINCT MOST FREQUENT",
        "n int64 3 0 1 9007199254740993 3.0024e+15 4.24603e+15 2 1 (2), 9007199254740993 (1)",
        rf'na\x1bme string 3 0 - - - - 3 "\u202eb" (1), "{"z" * 20}"… (1), "\x1b[2J" (1)',
        "x float64 2 1 0.5 1.5 1 0.5 - -",
    ]
    printed = stats(tmp_path, "--delimiter=;", "--json").stdout
    assert printed[:-1].isprintable()
    assert json.loads(printed)["na\x1bme"]["vocabulary"] == ["\u202eb", "z" * 30, "\x1b[2J"]


def test_the_command_widens_features_for_a_late_row(tmp_path):
    (tmp_path / "part").write_text("a,b\n" + f"1,{'x' * 99}\n" * 100_000 + ",y\n0.5,y\n1,2,3\n")
    assert "the row has 3 cells" in stats(tmp_path, code=1).stderr
    printed = json.loads(stats(tmp_path, "--json", "--max-bad-rows=1").stdout)["a"]
    assert (printed["dtype"], printed["missing"], printed["min"]) == ("float64", 1, 0.5)
