"""`treadle cat` and `treadle schema`, and the inference that they share with a Feed."""

import bz2
import csv
import gzip
import io
import json
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf

import treadle

ROOT = Path(__file__).resolve().parents[2]
PUBLIC = ROOT.parent / "shared" / "data"


def run(*arguments, code=0):
    result = subprocess.run(
        [ROOT / "bin" / "treadle", *arguments], capture_output=True, encoding="utf-8", timeout=120
    )
    assert result.returncode == code, result.stderr
    return result


def cat(*arguments):
    return [json.loads(line) for line in run("cat", *arguments).stdout.split("\n")[:-1]]


HEADER = ["id", "name", "score", "zip"]
ROWS = [[1, "Zoë", 1234.5, "00123"], [2, 'B "b",\nc; d', None, "99999"], [-3, "€", 0.25, "1"]]


def saved(*, title="", decimal=".", null="", order=1, encoding="utf-8", footer="", **dialect):
    text = io.StringIO(title, newline="")
    text.seek(0, io.SEEK_END)
    rows = [[i, n, null if s is None else str(s).replace(".", decimal), z] for i, n, s, z in ROWS]
    csv.writer(text, **dialect).writerows(row[::order] for row in [HEADER, *rows])
    return (text.getvalue() + footer).encode(encoding)


FORMS = {
    "Excel in UTF-8": saved(encoding="utf-8-sig", footer=",,,\r\n,,,\r\n"),
    "Excel in German": saved(encoding="utf-8-sig", delimiter=";", decimal=","),
    "Excel's Unicode text": saved(encoding="utf-16", delimiter="\t"),
    "Excel for an old Mac": saved(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "a report": saved(title="Scores for May,,,\r\n,,,\r\n"),
    "R": saved(null="NA", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"),
    "MySQL": saved(null="\\N", delimiter="|", lineterminator="\n")[:-1],
    "columns reversed": saved(null="NULL", order=-1),
    "gzip": gzip.compress(saved(encoding="utf-16")),
    "bzip2": bz2.compress(saved()[:30]) + bz2.compress(saved()[30:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, form):
    (tmp_path / "table").write_bytes(FORMS[form])
    assert cat(tmp_path) == [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def test_a_legacy_encoding_is_never_guessed(tmp_path):
    (tmp_path / "table").write_text("id,town\n1,Brno\n2,Děčín\n", encoding="cp1250")
    assert "--encoding=" in run("cat", tmp_path, code=1).stderr
    assert cat(tmp_path, "--encoding=cp1250")[1] == {"id": 2, "town": "Děčín"}
    with pytest.raises(treadle.DataError, match=r"line 3: .*encoding="):
        list(treadle.Feed(tmp_path, batch_size=9))


def test_parts_in_every_form_make_one_feed(tmp_path):
    for form, content in FORMS.items():
        (tmp_path / form).write_bytes(content)
    (tmp_path / "_SUCCESS").touch()
    (batch,) = treadle.Feed(tmp_path, batch_size=99)
    assert batch["name"].tolist() == [row[1].encode() for row in ROWS] * len(FORMS)
    assert batch["score"][::3].tolist() == [1234.5] * len(FORMS)


def test_escapes_and_comments_need_their_arguments(tmp_path):
    (tmp_path / "part").write_bytes(saved(doublequote=False, escapechar="\\", footer="# end\n"))
    failure = run("cat", tmp_path, "--header", code=1)
    assert "part, line 3: " in failure.stderr
    assert "--escape=" in failure.stderr
    assert failure.stdout.count("\n") == 1
    assert [row["name"] for row in cat(tmp_path, "--escape=\\", "--comment=#")] == [
        row[1] for row in ROWS
    ]
    feed = treadle.Feed(tmp_path, batch_size=9, escape="\\", comment="#")
    assert feed.count() == len(ROWS)


def test_the_schema_is_python_that_gives_the_inferred_features(tmp_path):
    name = 'a "b" \\ \n#c'
    with open(tmp_path / "part", "w", newline="") as file:
        csv.writer(file).writerows([["", name, "big"], [0, 1.5, 2**64], [1, "", 7]])
    pasted = {"treadle": treadle}
    exec(run("schema", tmp_path).stdout, pasted)
    assert pasted["format"] == "csv"
    assert repr(pasted["features"]) == repr(treadle.Feed(tmp_path, batch_size=1).features)
    dtypes = {key: feature.dtype for key, feature in pasted["features"].items()}
    assert dtypes == {"column_0": "int64", name: "float64", "big": "string"}


def test_rows_past_the_sample_widen_cat_and_fail_a_feed(tmp_path):
    padding = "x" * 1000
    (tmp_path / "part").write_text("n,text\n" + f"1,{padding}\n" * 9000 + "2.5,y\n")
    assert cat(tmp_path)[-1] == {"n": 2.5, "text": "y"}
    assert len(cat(tmp_path, "-n", "3")) == 3
    with pytest.raises(treadle.DataError, match=r"line 9002: .*not an integer.*were inferred"):
        list(treadle.Feed(tmp_path, batch_size=500))


def test_examples_and_raw_records(tmp_path):
    example = tf.train.Example()
    example.features.feature["n"].int64_list.value.extend([1, 2])
    with tf.io.TFRecordWriter(str(tmp_path / "part-r-00000")) as writer:
        writer.write(example.SerializeToString())
    assert cat(tmp_path) == [{"n": [1, 2]}]
    (batch,) = treadle.Feed(tmp_path, batch_size=2, format="tfrecord-raw").dataset()
    assert batch["record"].numpy().tolist() == [example.SerializeToString()]


def test_tensorflowonsparks_layouts(tmp_path):
    pixels = [[digit * 20 + i % 7 for i in range(784)] for digit in range(10)]
    one_hot = [[float(digit == i) for i in range(10)] for digit in range(10)]
    images, labels = ([",".join(map(str, row)) for row in rows] for rows in (pixels, one_hot))
    both = [f"{digit}|{image}" for digit, image in enumerate(images)]
    for name, lines in {"images": images, "labels": labels, "csv2": both}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "part-00000").write_text("\n".join(lines[:6]) + "\n")
        (tmp_path / name / "part-00001").write_text("\n".join(lines[6:]) + "\n")
    paths = {"image": tmp_path / "images", "label": tmp_path / "labels"}
    given = {"label": treadle.Feature("float32", [10]), "image": treadle.Feature("uint8", [784])}
    for features in (given, None):
        (batch,) = treadle.Feed(paths, features, batch_size=10)
        assert (batch["image"].tolist(), batch["label"].tolist()) == (pixels, one_hot)
    features = {
        "label": treadle.Feature("int32", columns=0),
        "image": treadle.Feature("uint8", [784], columns=range(1, 785)),
    }
    for delimiter in (["|", ","], None):
        (batch,) = treadle.Feed(tmp_path / "csv2", features, batch_size=10, delimiter=delimiter)
        assert (batch["image"].tolist(), batch["label"].tolist()) == (pixels, list(range(10)))

    (tmp_path / "labels" / "part-00001").write_text(labels[6])
    with pytest.raises(treadle.DataError, match=r"images/part-00001, line 2: .* no partner"):
        list(treadle.Feed(paths, given, batch_size=10))
    with pytest.raises(treadle.Error, match="one entry for each feature"):
        treadle.Feed({"image": tmp_path}, given, batch_size=1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("part", b"PAR1\x15\x04\x15", "Parquet file does not end in a footer"),
        ("part.snappy.parquet", b"PAR1 anything", "Parquet file does not end in a footer"),
        ("part", b"Obj\x01\x04\x16avro.schema\x00\x02\x04", "an Avro file"),
        ("000000_0", b"ORC\n\x0b\n\x03\x00\x00\x00\x12\x04", "an ORC file"),
        ("part", b'{"a": 1}\n', "looks like JSON"),
        ("_SUCCESS", b"", "matches no data files"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in run("cat", tmp_path, code=1).stderr


@pytest.mark.parametrize(
    "arguments", [["cat"], ["cat", "x", "--format=json"], ["schema", "x", "--header", "false"]]
)
def test_bad_usage_exits_with_2(arguments):
    assert run(*arguments, code=2).stderr.startswith("treadle: ")


public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public test files are not here")


@public
def test_csv_spectrum():
    files = sorted((PUBLIC / "csv-spectrum" / "csvs").iterdir())
    assert len(files) == 11
    for file in files:
        expected = json.loads((file.parents[1] / "json" / f"{file.stem}.json").read_bytes())
        features = {name: treadle.Feature("string") for name in expected[0]}
        rows = [
            {name: values[0].decode() for name, values in batch.items()}
            for batch in treadle.Feed(file, features, batch_size=1)
        ]
        assert rows == expected, file.name
        assert len(cat(file)) == len(expected)


DIALECTS = {
    "cars-alternative.csv": (
        {"delimiter": "|", "quote": "'"},
        {"delimiter": "|", "quotechar": "'"},
    ),
    "cars.tsv": ({}, {"delimiter": "\t"}),
    "cars_iso-8859-1.csv": ({"delimiter": "þ", "encoding": "latin-1"}, {"delimiter": "þ"}),
    "comments.csv": ({"comment": "~"}, {}),
    "escape.csv": ({"escape": "|"}, {"escapechar": "|"}),
}


@public
def test_sparks_and_tfxs_tables_agree_with_the_csv_module():
    files = [*PUBLIC.glob("spark-csv/*.?sv"), *PUBLIC.glob("tfx/**/*.csv")]
    assert len(files) == 24
    for file in files:
        ours, theirs = DIALECTS.get(file.name, ({}, {}))
        with open(file, encoding="latin-1", newline="") as text:
            lines = (line for line in text if not line.startswith("~"))
            rows = [row for row in csv.reader(lines, **theirs) if row] or [[""]]
        has_header = "comments" not in file.name
        width = len(rows[0])
        good = [row for row in rows[has_header:] if len(row) == width]
        feature = treadle.Feature("string", [width], columns=range(width))
        feed = treadle.Feed(
            file, {"row": feature}, batch_size=999, header=has_header, max_bad_rows=9, **ours
        )
        got = [[cell.decode() for cell in row] for batch in feed for row in batch["row"]]
        assert got == good, file.name
        assert bool(feed.stats()["bad_rows"]) == (len(good) < len(rows) - has_header), file.name


@public
def test_the_taxi_trips_numbers():
    file = PUBLIC / "tfx" / "taxi-csv" / "data.csv"
    strings = ("company", "payment_type", "pickup_census_tract")  # the last is always empty
    with open(file, newline="") as text:
        for got, row in zip(cat(file), csv.DictReader(text), strict=True):
            assert got == {
                name: cell if name in strings else float(cell) if cell else None
                for name, cell in row.items()
            }


@public
def test_compressed_text_gives_its_lines():
    plain = {
        **{file: bz2.decompress(file.read_bytes()) for file in PUBLIC.glob("hadoop/*.bz2")},
        **{file: gzip.decompress(file.read_bytes()) for file in PUBLIC.glob("hadoop/*.gz")},
        PUBLIC / "hadoop/test_file.txt.zst": (PUBLIC / "hadoop/test_file.txt").read_bytes(),
        PUBLIC / "snzip/hadoop-snappy/alice29.txt.snappy": (
            PUBLIC / "snzip/plain/alice29.txt"
        ).read_bytes(),
    }
    assert len(plain) == 12
    as_lines = {"header": False, "delimiter": "\x1f", "quote": "", "blank_rows": "keep"}
    for file, content in plain.items():
        features = {"line": treadle.Feature("string", columns=0)}
        feed = treadle.Feed(file, features, batch_size=999, encoding="bytes", **as_lines)
        assert [line for batch in feed for line in batch["line"]] == content.splitlines(), file.name


def test_a_code_past_the_sample_is_never_changed(tmp_path):
    padding = "x" * 1000
    (tmp_path / "part").write_text("n,text\n" + f"1,{padding}\n" * 9000 + "007,y\n")
    assert cat(tmp_path)[-1]["n"] == "007"
    with pytest.raises(treadle.DataError, match=r'line 9002: .*"007".*Feature\("string"\)'):
        list(treadle.Feed(tmp_path, batch_size=500))
    for dtype, last in {"string": b"007", "int64": 7}.items():
        (batch,) = treadle.Feed(tmp_path, {"n": treadle.Feature(dtype)}, batch_size=9999)
        assert batch["n"][-1] == last


def test_hives_lists_and_nulls(tmp_path):
    (tmp_path / "000000_0").write_text('1\x022\x01"a\x01true\n\\N\x01\\N\x01\\N\n3\x01b\x01false\n')
    rows = [[[1, 2], '"a', True], [[], "", None], [[3], "b", False]]
    assert repr([list(row.values()) for row in cat(tmp_path, "--header=false")]) == repr(rows)
    pasted = {"treadle": treadle}
    exec(run("schema", tmp_path, "--header=false").stdout, pasted)
    for features in (None, pasted["features"]):
        (batch,) = treadle.Feed(tmp_path, features, batch_size=9, header=False).dataset()
        assert batch["column_0"].to_list() == [[1, 2], [], [3]]
        assert repr(batch["column_2"].numpy().tolist()) == "[1.0, nan, 0.0]"
