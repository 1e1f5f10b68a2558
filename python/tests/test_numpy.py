import gzip
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle import Feature, Feed


def test_rows_come_in_file_order_with_a_short_last_batch(table):
    batches = list(table.feed(batch_size=64))
    assert table.ids_of(batches) == list(range(table.rows))
    assert [len(batch["id"]) for batch in batches] == [64] * 78 + [8]


def test_arrays_are_read_only_views_of_the_ring(table, ring_ranges):
    feed = table.feed()
    for batch in feed:
        vector = batch["vector"]
        assert any(vector.ctypes.data in span for span in ring_ranges())
    with pytest.raises(ValueError, match="read-only"):
        vector[0] = 1
    assert feed.stats()["copied_batches"] == 0


def test_a_view_outlives_its_iteration_and_then_frees_the_ring(table, ring_ranges):
    before = len(ring_ranges())
    batches = iter(table.feed())
    kept = next(batches)["id"][5:]
    assert sum(len(batch["id"]) for batch in batches) == table.rows - 20
    del batches
    assert kept.tolist() == list(range(5, 20))
    del kept
    assert len(ring_ranges()) == before


def test_collecting_every_batch_copies_instead_of_hanging(table):
    feed = table.feed()
    assert table.ids_of(feed) == list(range(table.rows))
    stats = feed.stats()
    assert (stats["rows"], stats["batches"]) == (table.rows, 250)
    assert 200 < stats["copied_batches"] < 250


def test_iterating_again_goes_on_to_the_next_epoch(table):
    feed = table.feed(shuffle=True, seed=7)
    first, second = table.ids_of(feed), table.ids_of(feed)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(table.rows))
    assert table.ids_of(table.feed(shuffle=True, seed=7, epochs=2)) == first + second
    assert table.ids_of(table.feed(shuffle=True, seed=7, start_epoch=1)) == second


def test_pad_and_drop(table):
    padded = table.feed(batch_size=64, tail="pad", weight="real")
    last = list(padded)[-1]
    assert last["real"].tolist() == [1] * 8 + [0] * 56
    assert (padded.stats()["rows"], padded.stats()["filler_rows"]) == (table.rows, 56)
    dropped = table.feed(batch_size=64, tail="drop")
    assert table.ids_of(dropped) == list(range(table.rows - 8))
    assert dropped.stats()["dropped_rows"] == 8
    assert dropped.count() == table.rows


def test_names_defaults_and_dtypes_from_a_gzip_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("people").write_bytes(gzip.compress("name;age;member\nZoë;;true\n;7;0\n".encode()))
    features = {
        "name": Feature(bytes, default="nobody"),
        "years": Feature(np.uint8, columns="age", default=99),
        "member": Feature(np.dtype(bool)),
    }
    (batch,) = Feed("people", features, batch_size=9)
    assert {name: (values.tolist(), values.dtype) for name, values in batch.items()} == {
        "name": (["Zoë".encode(), b"nobody"], object),
        "years": ([99, 7], np.uint8),
        "member": ([True, False], bool),
    }


def test_bad_data_says_where_and_a_missing_path_is_not_bad_data(tmp_path):
    (tmp_path / "part").write_text("x\n1\n300\n")
    features = {"x": Feature("uint8")}
    with pytest.raises(treadle.DataError, match=r'part, line 3: feature "x".*300.* fit in uint8'):
        list(Feed(tmp_path, features, batch_size=1))
    (tmp_path / "part").write_text("x,y\n,1\n")
    with pytest.raises(treadle.DataError, match=r"line 2: .*give the feature a default"):
        list(Feed(tmp_path, features, batch_size=1))
    batches = iter(Feed(tmp_path, features, batch_size=1))
    for _ in range(2):  # asking again must not look like the end
        with pytest.raises(treadle.DataError):
            next(batches)
    with pytest.raises(treadle.Error, match=r"cannot find .*missing") as raised:
        list(Feed(tmp_path / "missing", features, batch_size=1))
    assert not isinstance(raised.value, treadle.DataError)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Feature("float16"), "is not one of"),
        (lambda: Feature("int32", 784), "shape must be a list"),
        (lambda: Feature("int32", [2, None]), "shape must be a list"),
        (lambda: Feature("int32", columns=range(3)), r"did you mean shape=\[3\]"),
        (lambda: Feature("int32", columns=-1), "an index from 0"),
        (lambda: Feature("uint8", default=256), "does not fit in uint8"),
        (lambda: Feature("int64", default=0.5), "does not fit in int64"),
        (lambda: Feature("string", default=0), "does not fit in string"),
        (lambda: Feature("int32", [3], default=[1, 2]), "default has 2 values"),
        (lambda: Feed("p", {"x": "int32"}, batch_size=1), "maps names to treadle.Feature"),
        (lambda: Feed([], {"x": Feature("int32")}, batch_size=1), "paths is empty"),
        (lambda: Feed("p", {"x": Feature("int32")}, batch_size=0), "batch_size must be"),
        (lambda: Feed("p", {"x": Feature("int32")}, batch_size=1, header=0), "header must be"),
        (lambda: Feed("p", {"x": Feature("int32")}, batch_size=1, tail="wrap"), "tail must be"),
        (lambda: Feed("p", {"x": Feature("int32")}, batch_size=1, weight="x"), "weight must be"),
    ],
)
def test_bad_arguments_are_refused_at_once(make, message):
    with pytest.raises(treadle.Error, match=message):
        make()


def test_outside_a_job_there_is_one_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = treadle.task()
    assert (task.type, task.index, task.is_chief, task.num_workers) == ("worker", 0, True, 1)
    assert not task.training_done
    assert treadle.path("a/../model") == str(tmp_path / "model")
    assert treadle.path("hdfs:///model") == "hdfs:///model"


def script(table, body):
    preamble = f"""
        import os, signal, sys, treadle
        feed = treadle.Feed(
            {str(table.folder)!r}, {{"id": treadle.Feature("int64", columns=0)}},
            batch_size=10, epochs=None)
        batches = iter(feed)
        first = next(batches)
        with open(f"/proc/self/task/{{os.getpid()}}/children") as children:
            service = int(children.read())
    """
    code = textwrap.dedent(preamble) + textwrap.dedent(body)
    # The service shares the script's stderr, so this returns only when both have gone.
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, timeout=60
    )


def test_numpy_needs_no_tensorflow_and_a_script_ends_cleanly_in_mid_feed(table):
    result = script(table, 'print("tensorflow" in sys.modules, first["id"][3])')
    assert (result.stdout, result.stderr, result.returncode) == ("False 3\n", "", 0)


def test_the_service_ends_with_a_killed_script(table):
    assert script(table, "os.kill(os.getpid(), signal.SIGKILL)").returncode == -signal.SIGKILL


def test_a_killed_service_is_an_error_and_a_new_one_takes_over(table):
    result = script(
        table,
        """
        os.kill(service, signal.SIGKILL)
        try:
            for _ in batches:
                pass
        except treadle.Error as error:
            print(error)
        os.waitid(os.P_PID, service, os.WEXITED | os.WNOWAIT)
        print(first["id"][3], feed.count())
        """,
    )
    assert "went away before the end of the data" in result.stdout, result.stderr
    assert result.stdout.endswith(f"3 {table.rows}\n")


def test_a_forked_child_cannot_give_its_parents_batch_away(table):
    result = script(
        table,
        """
        if os.fork() == 0:
            del first, batches
            print(feed.count())
            sys.exit()
        os.wait()
        for _ in range(100):
            last = next(batches)
        print(first["id"][3], last["id"][3])
        """,
    )
    assert result.stdout == f"{table.rows}\n3 1003\n", result.stderr


def test_a_forked_child_keeps_the_batch_that_it_inherited(table):
    result = script(
        table,
        """
        gate, opener = os.pipe()
        if os.fork() == 0:
            os.read(gate, 1)
            print(first["id"][3])
            sys.exit()
        del first
        for _ in range(100):
            next(batches)
        os.write(opener, b".")
        os.wait()
        """,
    )
    assert result.stdout == "3\n", result.stderr


def test_abandoned_iterations_leave_no_descriptors(table):
    feed = table.feed(epochs=None)
    next(iter(feed))
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        next(iter(feed))
    assert len(os.listdir("/proc/self/fd")) == before


def test_strings_that_nearly_repeat_stay_apart_and_are_freed(tmp_path):
    stems = [b"abcdefghijklmnopqrstuvwxyz"[:size] for size in range(27)]
    choices = [stem + end for stem in stems for end in (b"", b"\0", b"\0\0", b"!")] + [b"x" * 5000]
    cells = np.array(choices, object)[np.random.default_rng(1).integers(0, len(choices), (2500, 2))]
    path = tmp_path / "strings.csv"
    path.write_bytes(b"".join(b'1,"%s","%s"\n' % tuple(row) for row in cells))
    features = {"pair": Feature("string", [2], columns=[1, 2])}
    (batch,) = Feed(path, features, batch_size=2500, format="csv", header=False, encoding="bytes")
    assert batch["pair"].tolist() == cells.tolist()
    kept = {id(each): each for each in batch["pair"].flat if len(each) > 1}
    del batch
    assert {sys.getrefcount(kept[key]) for key in kept} == {2}
