import gc
import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import treadle
from treadle import Bucketize, Feature, Feed, Hash, Log1p, Lookup, Normalize

WORDS = ["", "a", "Hello", "68fd1e64", "-7", "42", "é"]


@pytest.fixture
def transformed(tmp_path):
    def read(values, transform, dtype="string"):
        pq.write_table(pa.table({"x": values}), tmp_path / "part")
        (batch,) = Feed(
            tmp_path / "part", {"x": Feature(dtype, transform=transform)}, batch_size=99
        )
        return batch["x"].tolist()

    return read


def test_known_values(transformed):
    assert transformed(WORDS, Hash(1000)) == [263, 939, 151, 598, 62, 736, 25]
    assert transformed(WORDS, Hash(1000, mask="")) == [0, 958, 349, 712, 30, 949, 998]
    assert transformed(WORDS, Hash(1000, salt=(133, 137))) == [900, 354, 661, 262, 228, 406, 134]
    assert transformed([-7.9, 42.9], Hash(1000), "float32") == [62, 736]
    assert transformed(WORDS, Lookup(["a", "Hello"], oov=3, mask="")) == [0, 4, 5, 1, 3, 1, 2]
    assert transformed([12, 36, -7, -1, 0], Lookup([12, 36], oov=3), "int64") == [3, 4, 2, 2, 0]
    assert transformed([-1, 0, 0.1, np.nan], Bucketize([0, 0.1, 1]), "float64") == [0, 1, 2, 3]
    chain = [Log1p(), Normalize(np.log(2), 4)]
    assert transformed([1, 0], chain, "int64") == pytest.approx([0, -np.log(2) / 2], abs=1e-7)


@pytest.mark.parametrize("options", [{}, {"oov": 3, "mask": ""}, {"oov": 0, "mask": "é"}])
def test_what_keras_gives_as_its_vocabulary_keeps_its_indices(options, transformed):
    oov, mask = options.get("oov", 1), options.get("mask")
    layer = keras.layers.StringLookup(num_oov_indices=oov, mask_token=mask)
    layer.adapt(WORDS)
    lookup = Lookup(layer.get_vocabulary(), **options)
    assert transformed(WORDS, lookup) == layer(WORDS).numpy().tolist()
    assert lookup.size == layer.vocabulary_size()


def test_only_all_the_special_tokens_together_are_special(transformed):
    lookup, values = Lookup(["[UNK]", "a"], oov=2), ["[UNK]", "a"]
    assert transformed(values, lookup) == lookup.layer()(values).numpy().tolist() == [2, 3]
    lookup = Lookup([-1, -1, 5])
    assert (
        transformed([-1, 5], lookup, "int64") == lookup.layer()([-1, 5]).numpy().tolist() == [1, 2]
    )


def test_tokens_are_bytes_of_any_kind(transformed):
    tokens = [b"a", b"a\0b", b"\xff", b"line\nend", b"x" * 11, b"x" * 12, b"x" * 5000]
    lookup = Lookup(tokens)
    assert transformed([*tokens, b"x" * 13], lookup) == [1, 2, 3, 4, 5, 6, 7, 0]
    assert lookup.layer()(tf.constant(tokens)).numpy().tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert transformed([b"a", b"a\0"], Lookup([b"a\0"])) == [0, 1]
    with pytest.raises(ValueError, match="ends in a NUL"):
        Lookup([b"a\0"]).layer()


def test_a_vocabulary_from_statistics_may_hold_the_mask(transformed, tmp_path):
    (tmp_path / "words").write_text("id,x\n1,b\n2,\n3,\n4,a\n5,b\n6,b\n")
    found = Feed(tmp_path / "words", batch_size=9).statistics()["x"]
    assert found.vocabulary == ["b", "", "a"]
    assert transformed(["", "c", "b", "a"], Lookup(found.vocabulary, mask="")) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "content",
    [
        "a\né b\n\nlast".encode(),
        "a\r\né b\r\n\r\nlast\r\n\r\n\r\n".encode("utf-8-sig"),
        "a\r\né b\r\n\r\nlast\r\n".encode("utf-16"),
        gzip.compress("[UNK]\na\né b\n\nlast\n".encode(), mtime=0),
    ],
    ids=["plain", "Windows", "UTF-16", "gzip"],
)
def test_a_vocabulary_file_may_be_saved_in_any_usual_way(content, transformed, tmp_path):
    (tmp_path / "tokens").write_bytes(content)
    lookup, values = Lookup(tmp_path / "tokens"), ["a", "é b", "", "last", "other"]
    assert transformed(values, lookup) == lookup.layer()(values).numpy().tolist() == [1, 2, 3, 4, 0]
    assert lookup.size == 5


def test_a_file_of_numbers_has_the_type_of_its_feature(transformed, tmp_path):
    (tmp_path / "tokens").write_text("007\n-3\n")
    lookup = Lookup(str(tmp_path / "tokens"))
    with pytest.raises(ValueError, match="may be strings or integers"):
        lookup.layer()
    assert (
        transformed([7, -3], lookup, "int32") == lookup.layer()([7, -3]).numpy().tolist() == [1, 2]
    )
    assert transformed(["7", "007"], lookup) == [0, 1]
    with pytest.raises(ValueError, match="may be strings or integers"):
        lookup.layer()
    assert lookup.layer("string")(["7", "007"]).numpy().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("content", "dtype", "message"),
    [
        (None, "string", "tokens.*no such file|not exist"),
        (b"\n\n", "string", "it has no tokens"),
        (b"a\nb\na\n", "string", '"a" twice'),
        (b"7\n07\n", "int64", "7 twice"),
        (b"7\nx\n", "int64", 'line 2: "x" is not an int64'),
        (b"a\rb\r", "string", "line 1: it holds a carriage return"),
        ("a\nPlzeň\n".encode("cp1250"), "string", "line 2: .* is not UTF-8"),
        (b"x" * 2**21, "string", "a token has more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_vocabulary_file_is_refused(content, dtype, message, tmp_path):
    if content is not None:
        (tmp_path / "tokens").write_bytes(content)
    features = {"x": Feature(dtype, transform=Lookup(tmp_path / "tokens"))}
    with pytest.raises(treadle.Error, match=f"feature 'x': the vocabulary /.*({message})"):
        Feed(tmp_path, features, batch_size=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Hash(0), "bins must be"),
        (lambda: Hash(9, salt="x"), "salt must be"),
        (lambda: Lookup({"a", "b"}), "sorted"),
        (lambda: Lookup({"a": 2}), "a dict's values"),
        (lambda: Lookup([]), "no tokens"),
        (lambda: Lookup(["a", 1]), "it has 1"),
        (lambda: Lookup([1.5]), "it has 1.5"),
        (lambda: Lookup([1], mask=""), "mask '' does not fit in int64"),
        (lambda: Lookup(["a", "b"], mask="b").size, 'it has the mask, "b"'),
        (lambda: Bucketize([2, 1]), "ascending"),
        (lambda: Bucketize([np.nan]), "must be numbers"),
        (lambda: Normalize(None, None), "must be numbers"),
        (lambda: Normalize(0, -1), "not negative"),
        (lambda: Normalize([0, 0], 1), "one shape"),
        (lambda: Feature("string", transform=Log1p()), "Log1p takes numbers"),
        (lambda: Feature("int64", transform=Log1p), "transform takes"),
        (lambda: Feature("int64", transform=Hash(9, mask="")), "does not fit in int64"),
        (lambda: Feature("int64", transform=Lookup(["a"])), "the vocabulary has strings"),
        (lambda: Feature("int64", transform=[Log1p(), Lookup([1])]), "not float32"),
        (lambda: Feature("int64", [3], transform=Normalize([0, 0], [1, 1])), "does not end in"),
    ],
)
def test_a_wrong_argument_is_named(make, message):
    with pytest.raises(treadle.Error, match=message):
        make()


@pytest.mark.parametrize("format", ["csv", "parquet", "lists"])
def test_an_unknown_value_without_an_index_is_a_bad_row(format, tmp_path):
    words, path = ["a"] * 40 + ["b"] + ["a"] * 30 + ["c"], tmp_path / "part"
    if format == "csv":
        path.write_text("".join(f"{i},{word}\n" for i, word in enumerate(["x", *words])))
    else:
        lists = [["a"] * (i % 3) + [word] for i, word in enumerate(words)]
        pq.write_table(pa.table({"x": lists if format == "lists" else words}), path)
    feature = Feature("string", [None] * (format == "lists"), transform=Lookup(["a"], oov=0))

    def feed(**options):
        return Feed(path, {"x": feature}, batch_size=70, header=format == "csv" or None, **options)

    place = "line 42" if format == "csv" else "row 41"
    with pytest.raises(treadle.DataError, match=f'{place}: feature "x": "b" is not in the voc'):
        list(feed())
    tolerant = feed(max_bad_rows=2)
    assert len(list(tolerant)) == 1
    assert (tolerant.stats()["rows"], tolerant.stats()["bad_rows"], tolerant.count()) == (70, 2, 70)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_partition_columns_are_transformed_wherever_they_come_from(format, tmp_path):
    """Some files have the column too, or only they have it, and a shuffled batch mixes them."""
    lands = ["de", "a land with a name that is too long for a cell", "fr"]
    for part, land in enumerate(lands):
        columns = {"id": range(100 * part, 100 * part + 100), "town": [land[::-1]] * 100}
        table = pa.table(columns | ({"land": [land] * 100} if part else {}))
        path = tmp_path / f"land={land}" / "part"
        path.parent.mkdir()
        if format == "csv":
            rows = [table.column_names, *(row.values() for row in table.to_pylist())]
            path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        else:
            pq.write_table(table, path)
    features = {
        "id": Feature("int64"),
        "land": Feature("string", transform=Hash(1000)),
        "town": Feature("string", transform=Hash(1000)),
        "both": Feature("string", [2], columns=["town", "land"], transform=Hash(1000)),
    }
    hashes = Hash(1000).layer()([[land[::-1], land] for land in lands]).numpy()
    for shuffle in False, True:
        (batch,) = Feed(tmp_path, features, batch_size=300, shuffle=shuffle)
        expected = hashes[batch["id"] // 100]
        assert batch["both"].tolist() == expected.tolist()
        assert [batch["town"].tolist(), batch["land"].tolist()] == expected.T.tolist()


def test_joined_inputs_are_transformed(tmp_path):
    (tmp_path / "words").write_text("a\nb\n" * 40)
    pq.write_table(pa.table({"town": ["c", "d"] * 40}), tmp_path / "towns")
    lookup = Lookup(list("abcd"))
    feed = Feed(
        {"word": tmp_path / "words", "town": tmp_path / "towns"},
        {name: Feature("string", transform=lookup) for name in ("word", "town")},
        batch_size=80,
        header=False,
    )
    (batch,) = feed
    assert (batch["word"].tolist(), batch["town"].tolist()) == ([1, 2] * 40, [3, 4] * 40)


def words_feed(table, transform):
    features = {"word": Feature("string", columns=7, transform=transform)}
    return Feed(table.folder, features, batch_size=100, shuffle=True)


def test_a_resume_compares_transforms(table, tmp_path):
    tokens = [f"w{i}" for i in range(table.rows)]
    feed = words_feed(table, Lookup(tokens))
    batches = iter(feed)
    done = [next(batches)["word"] for _ in range(3)]
    state = json.loads(json.dumps(feed.state_dict()))
    for other in None, Hash(9), Lookup(tokens[::-1]), Lookup(tokens, oov=2):
        with pytest.raises(treadle.Error, match=r'values of features\["word"\].transform;'):
            words_feed(table, other).load_state_dict(state)

    (tmp_path / "tokens").write_text("\n".join(tokens))
    resumed = words_feed(table, Lookup(tmp_path / "tokens"))
    resumed.load_state_dict(state)
    indices = np.concatenate(done + [batch["word"] for batch in resumed])
    assert sorted(indices) == list(range(1, table.rows + 1))


def kept_feed(folder):
    """Its windows are small, so the order of its rows depends on the size that each counts for."""
    words = [f"{i}" * (i % 9) for i in range(3000)]
    pq.write_table(pa.table({"id": range(3000), "word": words}), folder / "part")
    features = {
        "id": Feature("int64"),
        "hashed": Feature("string", columns="word", transform=Hash(99, salt=1, mask="")),
        "found": Feature("string", columns="word", transform=Lookup(words[1:8], oov=2)),
        "size": Feature(
            "int64", columns="id", transform=[Log1p(), Normalize(1, 2), Bucketize([3])]
        ),
    }
    return Feed(folder, features, batch_size=100, shuffle=True, shuffle_buffer=1 << 16)


def test_a_kept_state_gives_the_batches_that_it_did(tmp_path):
    kept = json.loads((Path(__file__).parent / "position-with-transforms.json").read_text())
    feed = kept_feed(tmp_path)
    feed.load_state_dict({**kept["state"], "files": feed.state_dict()["files"]})
    assert [int(batch["id"].sum()) for batch in feed] == kept["sums"]


def test_a_vocabulary_outlasts_its_objects_and_its_file(table, tmp_path):
    (tmp_path / "tokens").write_text("w7\n")
    batches = iter(words_feed(table, Lookup(tmp_path / "tokens")).dataset())
    (tmp_path / "tokens").unlink()
    gc.collect()
    assert sum(int(tf.reduce_sum(batch["word"])) for batch in batches) == 1


def test_a_pickled_feed_takes_its_vocabulary_along(table, tmp_path):
    def total_in_another_process(feed):
        script = (
            "import pickle, sys; print(sum(b['word'].sum() for b in pickle.load(sys.stdin.buffer)))"
        )
        ran = subprocess.run(
            [sys.executable, "-c", script],
            input=pickle.dumps(feed),
            capture_output=True,
            timeout=60,
        )
        return (ran.stdout + ran.stderr).decode()

    assert total_in_another_process(words_feed(table, Lookup(["w7", "w8"]))) == "3\n"
    (tmp_path / "tokens").write_text("w7\n")
    feed = words_feed(table, Lookup(tmp_path / "tokens"))
    (tmp_path / "tokens").write_text("w8\n")
    assert "has changed since the script first read it" in total_in_another_process(feed)


def test_ten_million_tokens_are_held_once(tmp_path):
    count = 10_000_000
    digits = (
        np.arange(count, dtype=np.uint32)[:, None] // 10 ** np.arange(7, -1, -1, np.uint32) % 10
    )
    digits[:, 0] = ord("\n") - ord("0") + 256
    (tmp_path / "tokens").write_bytes((digits.astype(np.uint8) + ord("0")).tobytes()[1:])
    (tmp_path / "rows").write_text("word\n0000000\n9999999\n5000000\nx\n")

    def read():
        features = {
            name: Feature("string", columns="word", transform=Lookup(tmp_path / "tokens", oov=oov))
            for name, oov in (("one", 1), ("two", 2))
        }
        batches = iter(Feed(tmp_path / "rows", features, batch_size=4, header=True))
        batch = next(batches)
        assert batch["one"].tolist() == [1, count, 5_000_001, 0]
        assert batch["two"].tolist()[:3] == [2, count + 1, 5_000_002]
        return batches

    Lookup(["starts the service"]).layer()
    (service,) = (each for each in psutil.Process().children() if "feed-service" in each.cmdline())
    before = service.memory_info().rss
    held = [read(), read()]
    assert len(held) == 2
    assert service.memory_info().rss - before < 32 * count


SERVING = """
import sys
import tensorflow as tf
import treadle

keras = tf.keras
keras.mixed_precision.set_global_policy("mixed_float16")
text, number = keras.Input((), dtype="string"), keras.Input((2,), dtype="int64")
outputs = [treadle.Hash(1000, mask=b"").layer()(text), treadle.Lookup([b"a", "b"]).layer()(text)]
logs = treadle.Log1p().layer()(number)
outputs += [treadle.Normalize([0, 1], [1, 4]).layer()(logs)]
outputs += [treadle.Bucketize([99_999]).layer()(number)]
keras.Model([text, number], outputs).save(sys.argv[1])
inputs = [tf.constant(["a"]), tf.constant([[99_999, 0]], "int64")]
served = keras.models.load_model(sys.argv[1])(inputs)
print([each.numpy().astype(float).round(3).tolist() for each in served])
"""


@pytest.mark.parametrize("legacy", ["0", "1"], ids=["keras", "tf-keras"])
def test_the_layers_can_be_saved_and_loaded(legacy, tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-c", SERVING, tmp_path / "model.keras"],
        env={**os.environ, "TF_USE_LEGACY_KERAS": legacy},
        timeout=120,
    )
    assert json.loads(printed) == [[958], [1], [[11.513, -0.5]], [[1, 0]]]
