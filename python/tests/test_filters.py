"""`filters` on partition folders, in feeds and commands."""

import datetime
import decimal
import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.dataset
import pyarrow.parquet
import pytest

import treadle
from treadle import Feature

BINARY = Path(__file__).resolve().parents[2] / "bin" / "treadle"
NULL = "__HIVE_DEFAULT_PARTITION__"
ID = {"id": Feature("int64")}


def write(folder, files):
    """Takes the ids of each file."""
    for name, own in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("id,price\n" + "".join(f"{i},0.5\n" for i in own))
    return folder


def run(*arguments, code=0):
    result = subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == code, result.stderr
    return result


def feed_of(paths, filters, features=ID, **options):
    return treadle.Feed(paths, features, **{"batch_size": 2, "filters": filters, **options})


def ids(batches):
    return sorted(i for batch in batches for i in batch["id"].tolist())


@pytest.fixture
def sales(tmp_path):
    days = ["dt=2026-11-30", "dt=2026-12-01", "dt=2026-12-02"]
    folders = itertools.product(days, ["shop=9", "shop=10", f"shop={NULL}"])
    files = {f"{day}/{shop}/part-0.csv": [i] for i, (day, shop) in enumerate(folders)}
    return write(tmp_path / "sales", files)


@pytest.mark.parametrize(
    "filters",
    [
        [("dt", ">=", "2026-12-01")],
        [("shop", "<", 10), ("dt", "!=", "2026-12-01")],
        [("shop", "!=", 9)],
        [("shop", "not in", [9])],
        [("shop", "in", [10, None])],
        [("shop", "not in", [None])],
        [[("dt", "==", "2026-11-30")], [("shop", ">", 9.5), ("dt", "in", {"2026-12-02"})]],
    ],
)
def test_the_rows_are_those_that_pyarrow_keeps(sales, filters):
    table = pyarrow.dataset.dataset(sales, format="csv", partitioning="hive")
    kept = table.to_table(filter=pyarrow.parquet.filters_to_expression(filters))
    wanted = sorted(kept["id"].to_pylist())
    assert ids(feed_of(sales, filters)) == wanted
    assert ids(feed_of(sales, filters, None, shuffle=True)) == wanted
    assert feed_of(sales, filters).count() == len(wanted)
    for text in (repr(filters), json.dumps(filters, default=list)):
        lines = run("cat", sales, "--filters", text).stdout.splitlines()
        assert sorted(json.loads(line)["id"] for line in lines) == wanted


def test_values_of_every_type(sales):
    berlin = datetime.timezone(datetime.timedelta(hours=1))
    for day in (
        datetime.date(2026, 12, 1),
        datetime.datetime(2026, 12, 1),
        datetime.datetime(2026, 12, 1, 1, tzinfo=berlin),
        np.datetime64("2026-12"),
        np.datetime64("2026-12-01T00"),
        np.datetime64("2026-12-01", "ns"),
        np.str_("2026-12-01"),
        b"2026-12-01",
    ):
        assert ids(feed_of(sales, [("dt", "=", day)])) == [3, 4, 5]
    for shop in (9.0, np.int8(9), np.float32(9), decimal.Decimal("9.00"), np.array(9), "9"):
        assert ids(feed_of(sales, [("SHOP", "=", shop)])) == [0, 3, 6]
    for shops in (range(10), (9,), np.array([9, 11]), iter([9])):
        assert ids(feed_of(sales, [("shop", "in", shops), ("shop", "<", np.inf)])) == [0, 3, 6]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([], "filters is empty"),
        ([[]], "must be a list of conditions"),
        (("dt", "=", 1), "must be a list of conditions"),
        ("dt = 1", "must be a list of conditions"),
        (pyarrow.dataset.field("dt") == 1, "Expression"),
        ([("dt", "=", 1), [("dt", "=", 2)]], "must be a list of conditions"),
        ([("dt", "like", "x")], "the operator 'like'"),
        ([("dt", "in", "xy")], r"needs a list after 'in', such as \['xy'\]"),
        ([("dt", "=", [1])], "needs one value"),
        ([("dt", "=", None)], "compares with None"),
        ([("dt", "in", [float("nan")])], "NaN"),
        ([("dt", "<", np.datetime64("NaT", "s"))], "NaT"),
        ([("dt", "=", b"\xff")], "not UTF-8"),
        ([("dt", "=", np.timedelta64(1, "D"))], "a value must be"),
    ],
)
def test_a_malformed_filter_is_refused_at_once(filters, message):
    with pytest.raises(ValueError, match=message):
        feed_of("/nowhere", filters)


def test_a_pruned_folder_is_never_listed(sales, tmp_path):
    (sales / "dt=2026-11-30" / "loop").symlink_to(".")  # a listing of this folder fails
    with pytest.raises(treadle.Error, match="loop"):
        ids(feed_of(sales, None))
    recent = [("dt", ">", "2026-12-01")]
    assert ids(feed_of(sales, recent, None)) == [6, 7, 8]
    assert ids(feed_of(sorted(sales.iterdir()), recent)) == [6, 7, 8]
    assert ids(feed_of(sales, recent, None, ledger=tmp_path / "ledger")) == [6, 7, 8]
    flag = f"--filters={recent}"
    assert "Inferred from 3 rows" in run("schema", sales, flag).stdout
    run("convert", sales, tmp_path / "out", "--format=tfrecord", flag)
    assert ids(feed_of(tmp_path / "out", None)) == [6, 7, 8]
    (sales / "dt=2026-12-02" / "shop=9" / "README.md").write_text("# Sales\n")
    with pytest.raises(treadle.DataError, match=r"README.md.*to leave it out, give"):
        ids(feed_of(sales, recent))


@pytest.mark.parametrize("features", [ID, None])
@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("price", ">", 1)], "only partition columns can be filtered in CSV"),
        ([("shpo", "!=", 9)], 'did you mean "shop"'),
        ([[("shop", "=", 9)], [("shpo", "=", 10)]], 'did you mean "shop"'),
        ([("shop", ">=", "9")], "shop=10 text and numbers give different answers"),
        ([("dt", ">", 5)], "dt=2026-1.-.. is not a number"),
    ],
)
def test_what_folders_cannot_decide_is_refused(sales, features, filters, message):
    with pytest.raises(treadle.DataError, match=message):
        ids(feed_of(sales, filters, features, max_bad_rows=100))


def test_tfrecords_take_only_partition_columns(sales, tmp_path):
    for day in (1, 2):
        run("convert", sales, tmp_path / "records" / f"day={day}", "--format=tfrecord")
    assert ids(feed_of(tmp_path / "records", [("day", "=", 2)])) == list(range(9))
    with pytest.raises(treadle.DataError, match="can be filtered in TFRecord"):
        ids(feed_of(tmp_path / "records", [("id", "=", 2)]))
    run("convert", sales, tmp_path / "records" / "undated", "--format=tfrecord")
    assert ids(feed_of(tmp_path / "records", [("day", "=", 2)], format="tfrecord")) == [*range(9)]


def test_a_filter_that_leaves_no_file_says_so(sales):
    with pytest.raises(treadle.Error, match="filters leaves no file of"):
        ids(feed_of(sales, [("dt", ">", "2027-01-01")]))
    assert (
        "filters leaves no file" in run("cat", sales, "--filters=[('shop','=',1)]", code=1).stderr
    )


@pytest.mark.parametrize("features", [ID, None])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_file_in_no_folder_of_a_key_has_null_for_it(tmp_path, features, shuffle):
    many = list(range(10, 200_000))
    write(tmp_path, {"a=1/part.csv": [1], "a=2/part.csv": [2], "part.csv": many})
    options = {"shuffle": shuffle, "batch_size": 4096}
    for condition, wanted in [
        (("a", "=", 1), [1]),
        (("a", "not in", [1]), [2, *many]),
        (("a", "in", [None]), many),
    ]:
        assert ids(feed_of(tmp_path, [condition], features, **options)) == wanted
        assert feed_of(tmp_path, [condition], features).count() == len(wanted)


def test_a_column_of_a_file_in_no_folder_is_not_taken_for_null(tmp_path):
    write(tmp_path, {"id=1/part.csv": [1], "part.csv": [1, 2]})
    with pytest.raises(treadle.DataError, match="only partition columns"):
        ids(feed_of(tmp_path, [("id", "=", 1)]))


def test_an_inferred_type_counts_the_folders_that_are_ruled_out(tmp_path):
    write(tmp_path, {"code=7/part.csv": [1], "code=x/part.csv": [2]})
    (batch,) = feed_of(tmp_path, [("code", "=", "7")], None)
    assert batch["code"].tolist() == [b"7"]


def test_joined_inputs_are_pruned_alike(sales, tmp_path):
    features = {"id": Feature("int64"), "price": Feature("float32")}
    joined = {"id": sales, "price": sales}
    assert ids(feed_of(joined, [("shop", "=", 9)], features)) == [0, 3, 6]
    with pytest.raises(treadle.DataError, match="in joined inputs"):
        ids(feed_of(joined, [("id", "=", 9)], features))


def test_two_filters_over_one_table_are_two_feeds(sales):
    train = feed_of(sales, [("dt", "<", "2026-12-02")])
    test = feed_of(sales, [("dt", ">=", "2026-12-02")])
    train.state_dict()  # this lists the files, and reads none
    for _ in range(2):
        assert ids(test) == [6, 7, 8]
        assert ids(train) == [0, 1, 2, 3, 4, 5]


def test_positions_and_results_refuse_another_filter(sales, tmp_path):
    one, same_files = [("shop", "in", {9, 10})], [("shop", ">", 0)]
    feed = feed_of(sales, one)
    batches = iter(feed)
    first = ids([next(batches)])
    state = feed.state_dict()
    del batches
    with pytest.raises(treadle.Error, match="other values of filters"):
        feed_of(sales, same_files).load_state_dict(state)
    resumed = feed_of(sales, [("shop", "in", [10, 9])])
    resumed.load_state_dict(state)
    assert sorted(first + ids(resumed)) == [0, 1, 3, 4, 6, 7]

    feed = feed_of(sales, one)
    with feed.results(tmp_path / "out") as out:
        for batch in feed:
            out.write({"id": batch["id"]})
    assert ids(feed_of(tmp_path / "out", None)) == [0, 1, 3, 4, 6, 7]
    with pytest.raises(treadle.Error, match="other arguments"):
        feed_of(sales, same_files).results(tmp_path / "out", mode="resume")


def test_a_ledger_keeps_to_the_filter_with_which_it_has_finished_files(sales, tmp_path):
    ledger, nine = tmp_path / "ledger", [("shop", "=", 9)]
    with pytest.raises(treadle.DataError, match="did you mean"):
        ids(feed_of(sales, [("shpo", "=", 9)], ledger=ledger))
    assert ids(feed_of(sales, nine, ledger=ledger)) == [0, 3, 6]
    write(sales, {"dt=2026-12-03/shop=9/a.csv": [20], "dt=2026-12-03/shop=10/a.csv": [21]})
    for other in (None, [("shop", "=", 10)]):
        with pytest.raises(treadle.Error, match="has been read with other filters"):
            ids(feed_of(sales, other, ledger=ledger))
    assert ids(feed_of(sales, nine, ledger=ledger)) == [20]


def test_a_watch_takes_the_partitions_that_arrive(sales, tmp_path):
    batches = iter(feed_of(sales, [("dt", ">", "2026-12-01"), ("shop", "=", 9)], None, watch=True))
    assert ids([next(batches)]) == [6]
    write(tmp_path, {"new/shop=10/a.csv": [20], "new/shop=9/a.csv": [21]})
    (tmp_path / "new").rename(sales / "dt=2026-12-03")
    assert ids([next(batches)]) == [21]
    (sales / "dt=2026-12-03" / "shop=all").mkdir()
    with pytest.raises(treadle.Error, match="shop=all is not a number"):
        next(batches)


def test_bench_measures_the_files_that_are_left(sales):
    command = [BINARY, "bench", sales, "--json", "--seconds=0.1", "--filters=[('shop','=',9)]"]
    result = subprocess.run(command, capture_output=True, env={"PATH": ""}, timeout=120, check=True)
    assert json.loads(result.stdout)["files"] == 3


def test_a_filter_never_goes_by_a_folder_that_the_rows_overrule(tmp_path):
    folder = write(tmp_path, {"price=7/part-0.csv": [1]}) / "price=7"
    with pytest.raises(treadle.DataError, match="both a column of this file and the key"):
        ids(feed_of(folder, [("price", "=", 7)]))
    assert ids(feed_of(tmp_path, [("price", "=", 7)])) == [1]


def test_an_hour_is_a_time(tmp_path):
    write(tmp_path, {"at=2026-12-01T09/part-0.csv": [9], "at=2026-12-01T10/part-0.csv": [10]})
    assert ids(feed_of(tmp_path, [("at", ">=", "2026-12-01 10:00")])) == [10]


@pytest.mark.parametrize("day", ["2026_01_05", "2026%2F01%2F05", "2026-12-01-09", "05.01.2027"])
def test_times_with_other_separators_are_not_compared_as_text(tmp_path, day):
    write(tmp_path, {f"dt={day}/part-0.csv": [1]})
    with pytest.raises(treadle.DataError, match="is written in another way"):
        ids(feed_of(tmp_path, [("dt", ">=", "2026-12-01 10:00")]))


@pytest.mark.parametrize("day", ["12/01/2026", "1.12.26", "Dec 1, 2026", "1 Dec 2026"])
def test_a_date_with_its_year_last_is_not_compared_as_text(sales, day):
    with pytest.raises(treadle.DataError, match='give a value that is written like "2026-1'):
        ids(feed_of(sales, [("dt", ">=", day)]))
