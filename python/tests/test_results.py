import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import treadle

ID = {"id": treadle.Feature("int64", columns=0)}
STORED = Path(__file__).with_name("results-version-1")


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    for part in range(4):
        ids = range(25 * part, 25 * part + 25)
        (folder / f"{part}.csv").write_text("".join(f"{i},x\n" for i in ids))
    return folder


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def feed_of(source, **options):
    return treadle.Feed(source, ID, **{"batch_size": 10, **options})


def echo(feed, output, batches=None, **options):
    """Gives the ids that it has written, and raises after so many batches."""
    seen = []
    with feed.results(output, **options) as out:
        for number, batch in enumerate(feed):
            if number == batches:
                raise KeyError(seen)
            out.write(batch)
            seen += batch["id"].tolist()
    return seen


def parts(output):
    return [list(csv.DictReader(part.open())) for part in sorted(output.glob("part-*"))]


def ids(output):
    return [int(row["id"]) for part in parts(output) for row in part]


def names(output):
    return sorted(entry.name for entry in output.iterdir())


def test_parts_are_cut_by_input_whatever_the_sizes_of_writes(source, output):
    feed = feed_of(source, batch_size=32)
    with feed.results(output) as out:
        taken = np.concatenate([batch["id"] for batch in feed])
        for chunk in np.split(taken, [0, 1, 60]):
            out.write({"id": chunk})
        assert not (output / "_SUCCESS").exists()
    assert [len(part) for part in parts(output)] == [25] * 4
    assert ids(output) == list(range(100))
    assert names(output) == ["_SUCCESS", "_manifest.json", *(f"part-0000{n}.csv" for n in range(4))]


COLUMNS = {
    "text": ['a,"b"\n', "é\0"],
    "raw": np.array([b"\xff", b"x" * 40], dtype=object),
    "half": np.array([0.5, -2], np.float16),
    "small": tf.constant([[1, 2], [3, 4]], tf.int16),
    "flag": [True, False],
    "transposed": np.arange(4.0).reshape(2, 2).T,
}


def write_two_rows(tmp_path, columns, format):
    (tmp_path / "two.csv").write_text("1\n2\n")
    feed = feed_of(tmp_path / "two.csv")
    with feed.results(tmp_path / format, format) as out:
        for _ in feed:
            out.write(columns)
    return tmp_path / format / f"part-00000.{format}"


def test_each_format_keeps_the_values(tmp_path):
    lists = {
        "ragged": tf.ragged.constant([[7], []]),
        "uneven": [tf.constant(["p", "q"]), tf.constant(["r"])],
    }
    lines = write_two_rows(tmp_path, COLUMNS | lists, "jsonl").read_text().splitlines()
    assert json.loads(lines[0]) == {
        "text": 'a,"b"\n',
        "raw": {"base64": "/w=="},
        "half": 0.5,
        "small": [1, 2],
        "flag": True,
        "transposed": [0, 2],
        "ragged": [7],
        "uneven": ["p", "q"],
    }
    assert [json.loads(lines[1])[name] for name in ("text", "ragged")] == ["é\0", []]

    with write_two_rows(tmp_path, COLUMNS, "csv").open(
        errors="surrogateescape", newline=""
    ) as file:
        header, first, second = csv.reader(file)
    assert header[3:5] == ["small_0", "small_1"]
    assert (first[0], second[:4]) == ('a,"b"\n', ["é\0", "x" * 40, "-2.0", "3"])

    records = tf.data.TFRecordDataset(str(write_two_rows(tmp_path, COLUMNS | lists, "tfrecord")))
    wanted = {
        "raw": tf.io.FixedLenFeature([], tf.string),
        "small": tf.io.FixedLenFeature([2], tf.int64),
        "transposed": tf.io.FixedLenFeature([2], tf.float32),
        "ragged": tf.io.RaggedFeature(tf.int64),
    }
    parsed = tf.io.parse_example(next(iter(records.batch(9))), wanted)
    assert parsed["raw"].numpy().tolist() == COLUMNS["raw"].tolist()
    assert parsed["small"].numpy().tolist() == [[1, 2], [3, 4]]
    assert parsed["transposed"].numpy().tolist() == [[0, 2], [1, 3]]
    assert parsed["ragged"].to_list() == [[7], []]


@pytest.mark.parametrize("steps", [None, 10])
def test_keras_predicts_a_whole_dataset(source, output, steps):
    import keras

    model = keras.Sequential([keras.Input([]), keras.layers.Rescaling(2)])
    feed = feed_of(source)
    inputs = feed.dataset().map(lambda batch: tf.cast(batch["id"], tf.float32)).prefetch(2)
    with feed.results(output) as out:
        out.write({"id": (model.predict(inputs, steps=steps, verbose=0) / 2).astype(int)})
    assert ids(output) == list(range(100))
    assert (output / "_SUCCESS").exists()


def test_joined_inputs_give_a_part_for_each_pair(source, output):
    features = {"id": ID["id"], "word": treadle.Feature("string", columns=1)}
    echo(treadle.Feed({"id": source, "word": source}, features, batch_size=7), output)
    assert parts(output)[3][0] == {"id": "75", "word": "x"}


def test_an_output_is_resumed_or_replaced_only_on_request(source, output):
    with pytest.raises(KeyError):
        echo(feed_of(source), output, batches=6)
    assert names(output) == ["_manifest.json", "part-00000.csv", "part-00001.csv"]
    with pytest.raises(treadle.Error, match=r'exists already.*mode="resume"'):
        echo(feed_of(source), output)
    assert echo(feed_of(source, batch_size=3), output, mode="resume") == list(range(50, 100))
    assert echo(feed_of(source), output, mode="resume") == []
    (output / "part-00001.csv").unlink()
    assert echo(feed_of(source), output, mode="resume") == list(range(25, 50))
    assert ids(output) == list(range(100))
    echo(feed_of(source / "0.csv"), output, mode="overwrite", format="jsonl")
    assert names(output) == ["_SUCCESS", "_manifest.json", "part-00000.jsonl"]


def test_a_script_that_never_closes_its_results_fails(source, output):
    script = f"""if True:
        import treadle
        notes = open("{output}.txt", "w")
        notes.write("buffered")
        feed = treadle.Feed("{source}", dict(id=treadle.Feature("int64", columns=0)), batch_size=25)
        out = feed.results("{output}")
        out.write(next(iter(feed)))
    """
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert ran.returncode == 1
    assert "lack 3 of their parts" in ran.stderr
    assert "never closed" in ran.stderr
    assert output.with_suffix(".txt").read_text() == "buffered"
    assert echo(feed_of(source), output, mode="resume") == list(range(25, 100))


def test_a_killed_script_leaves_whole_parts(source, output):
    script = f"""if True:
        import os, treadle
        feed = treadle.Feed({str(source)!r}, {{"id": treadle.Feature("int64", columns=0)}}, batch_size=10)
        with feed.results({str(output)!r}) as out:
            for batch in feed:
                out.write(batch)
                if 55 in batch["id"]:
                    os.kill(os.getpid(), 9)
    """  # noqa: E501
    assert subprocess.run([sys.executable, "-c", script], timeout=60, check=False).returncode == -9
    assert ids(output) == list(range(50))
    assert echo(feed_of(source), output, mode="resume") == list(range(50, 100))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda source: (source / "2.csv").write_text("1,x\n"), "2.csv has changed"),
        (lambda source: os.utime(source / "0.csv", (1, 1)), "0.csv has changed"),
        (lambda source: (source / "1.csv").unlink(), "1.csv is no longer among the inputs"),
        (lambda source: (source / "10.csv").write_text("1,x\n"), "have changed at .*10.csv"),
    ],
)
def test_changed_inputs_refuse_to_resume(source, output, change, message):
    echo(feed_of(source), output)
    change(source)
    with pytest.raises(treadle.Error, match=message):
        echo(feed_of(source), output, mode="resume")
    assert ids(output) == list(range(100))


def test_other_readings_refuse_to_resume(source, output):
    echo(feed_of(source), output)
    with pytest.raises(treadle.Error, match="other arguments"):
        echo(feed_of(source, skip_rows=1), output, mode="resume")
    with pytest.raises(treadle.Error, match='format="csv"'):
        echo(feed_of(source), output, mode="resume", format="jsonl")
    with pytest.raises(treadle.Error, match="without watch="):
        echo(feed_of(source, watch=True), output, mode="resume")


def test_what_is_not_an_output_is_left_alone(source, output, tmp_path):
    (output / "models").mkdir(parents=True)
    before = sorted(tmp_path.rglob("*"))
    for path, mode, message in [
        (output, "overwrite", "holds the folder models"),
        (output, "resume", "did not write it"),
        (source, "overwrite", "mixed up with the input"),
        (tmp_path, "overwrite", "mixed up with the input"),
        (source / "out", "error", "mixed up with the input"),
    ]:
        with pytest.raises(treadle.Error, match=message):
            echo(feed_of(source), path, mode=mode)
    with pytest.raises(treadle.Error, match="is a file"):
        echo(feed_of(source / "0.csv"), source / "1.csv", mode="overwrite")
    with pytest.raises(treadle.Error, match="mixed up with the input"):
        echo(feed_of(tmp_path / "i*" / "*.csv"), source, mode="overwrite")
    assert sorted(tmp_path.rglob("*")) == before
    assert len(echo(feed_of(source), source / "_out")) == 100


def test_a_missing_input_does_not_cost_the_old_output(source, output):
    echo(feed_of(source), output)
    with pytest.raises(treadle.Error, match="typo"):
        echo(feed_of(source / "typo"), output, mode="overwrite")
    assert ids(output) == list(range(100))


def test_bad_rows_are_listed_and_a_higher_budget_resumes(source, output):
    (source / "2.csv").write_text("50,x\n" + "bad,x\n" * 12 + "51,x\n")
    (source / "3.csv").write_text("x,x\n")
    with pytest.raises(treadle.DataError):
        echo(feed_of(source, header=False), output)
    assert echo(feed_of(source, header=False, max_bad_rows=13), output, mode="resume") == [50, 51]
    listed = [json.loads(line) for file in sorted(output.glob("_skip*")) for line in file.open()]
    assert [(Path(row["file"]).name, row["line"], row["after"]) for row in listed] == [
        *(("2.csv", line, 1) for line in range(2, 14)),
        ("3.csv", 1, 0),
    ]
    assert "bad" in listed[0]["cause"]


def one_short(feed, out):
    for batch in feed:
        out.write({"id": batch["id"][1:]})


def twice(feed, out):
    for batch in feed:
        out.write(batch)
        out.write(batch)


def two_passes(feed, out):
    for _ in range(2):
        for batch in feed:
            out.write(batch)


@pytest.mark.parametrize(
    ("script", "message", "rows"),
    [
        (one_short, "too few results: 90 for the 100 rows", 0),
        (twice, "too many results: 20 for the 10 rows", 0),
        (lambda feed, out: out.write(next(iter(feed))), "left after 10 rows", 0),
        (lambda feed, out: None, "was not iterated", 0),
        (two_passes, "only once", 100),
    ],
)
def test_a_miscount_is_an_error_and_leaves_no_wrong_part(source, output, script, message, rows):
    feed = feed_of(source)
    with pytest.raises(treadle.Error, match=message), feed.results(output) as out:
        script(feed, out)
    assert ids(output) == list(range(rows))
    assert not (output / "_SUCCESS").exists()


@pytest.mark.parametrize(("size", "rows"), [(9, 0), (3, 75)])
def test_a_failure_takes_back_parts_only_if_the_script_had_lost_count(source, output, size, rows):
    def fail_late(feed, out):
        held = []
        for batch in feed:
            held += batch["id"].tolist()[size == 9 :]
            if 95 in held:
                raise KeyError
            while len(held) >= size:
                out.write({"id": held[:size]})
                del held[:size]

    feed = feed_of(source, batch_size=10 if size == 9 else 11)
    with pytest.raises(KeyError), feed.results(output) as out:
        fail_late(feed, out)
    assert ids(output) == list(range(rows))
    echo(feed_of(source), output, mode="resume")
    assert ids(output) == list(range(100))


def test_leaving_a_watch_keeps_its_parts_whatever_was_fetched_ahead(source, output):
    feed = feed_of(source, watch=True)
    with feed.results(output) as out:
        batches = iter(feed)
        ahead = [next(batches), next(batches)]
        for _ in range(3):
            out.write(ahead.pop(0))
            ahead.append(next(batches))
    assert ids(output) == list(range(25))


def test_a_name_that_cannot_be_recorded_is_refused(source, output):
    (source / os.fsdecode(b"caf\xe9")).write_text("1,x\n")
    with pytest.raises(treadle.Error, match="not UTF-8; rename it"):
        echo(feed_of(source), output)


def test_a_failure_that_is_caught_still_fails_the_close(source, output):
    out = feed_of(source).results(output)
    for attempt in (lambda: out.write({"id": [1]}), out.close):
        with pytest.raises(treadle.Error, match="too many"):
            attempt()


def test_a_bad_write_names_its_fault_and_can_be_put_right(source, output):
    feed = feed_of(source / "0.csv", batch_size=25)
    with feed.results(output, "tfrecord") as out:
        list(feed)
        out.write({"a": [1], "b": ["x"]})
        for columns, message in [
            (np.zeros(3), "a dict of columns"),
            ({"a": 1, "b": "x"}, "single value"),
            ({"a": [1, 2], "b": ["x"]}, "one value for each row"),
            ({"a": [1, "x"], "b": ["x", "y"]}, "all strings"),
            ({"a": [None], "b": ["x"]}, "all strings"),
            ({"a": [2**63], "b": ["x"]}, "fit int64"),
            ({"a": [2**63, -1], "b": ["x", "y"]}, "fit int64"),
            ({"a": np.ma.masked_equal([1], 1), "b": ["x"]}, "masked"),
            ({"a": [1]}, "same columns"),
            ({"a": [0.5], "b": ["x"]}, "had integers and now has floats"),
        ]:
            with pytest.raises(treadle.Error, match=message):
                out.write(columns)
        out.write({"b": ["y"] * 24, "a": range(24)})


@pytest.mark.parametrize(
    "options",
    [{"shuffle": True}, {"tail": "pad"}, {"tail": "drop"}, {"epochs": 2}, {"epochs": None}],
)
def test_feeds_that_would_not_line_up_are_refused(source, output, options):
    with pytest.raises(ValueError, match="exactly once and in order"):
        feed_of(source, **options).results(output)
    assert not output.exists()


def test_an_output_of_version_1_still_resumes(tmp_path, output):
    """The stored output was written by two workers, and has lost two of its parts."""
    (tmp_path / "rows.csv").write_text(
        "id\n" + "".join(f"{i}\n" for i in range(10**9, 10**9 + 1500))
    )
    os.utime(tmp_path / "rows.csv", (1790000000, 1790000000))
    shutil.copytree(STORED, output)
    manifest = output / "_manifest.json"
    manifest.write_text(manifest.read_text().replace("/data", str(tmp_path)))
    seen = echo(feed_of(tmp_path / "rows.csv"), output, mode="resume")
    assert (len(seen), seen[0] - 10**9, seen[-1] - 10**9) == (750, 375, 1499)
    assert ids(output) == list(range(10**9, 10**9 + 1500))
