import gc
import os
import queue
import subprocess
import sys
import threading
import time

import pytest

import treadle

ID = {"id": treadle.Feature("int64", columns=0)}


def arrive(inbox, name, ids):
    draft = inbox / f".{name}"
    draft.write_text("".join(f"{i}\n" for i in ids))
    os.utime(draft, (1, 1))  # An old file is read at once.
    draft.rename(inbox / name)


def ids(batches):
    return [int(i) for batch in batches for i in batch["id"]]


def test_batches_come_as_files_do_and_half_copied_files_wait(tmp_path):
    batches = iter(treadle.Feed(tmp_path, ID, batch_size=4, watch=True).dataset())
    with (tmp_path / "a").open("w") as copying:
        print("1\n2", end="", file=copying, flush=True)
        os.utime(copying.name, (1, 1))
        arrive(tmp_path, "b.tmp", [9])
        arrive(tmp_path, "c", range(10, 16))
        assert [ids([next(batches)]) for _ in range(2)] == [[10, 11, 12, 13], [14, 15]]
        print("0", file=copying)
    assert ids([next(batches)]) == [1, 20]


def test_features_are_inferred_from_the_first_file_of_a_folder_that_comes_later(tmp_path):
    first = queue.Queue()
    feed = treadle.Feed(tmp_path / "inbox", batch_size=4, watch=True)
    threading.Thread(target=lambda: first.put(next(iter(feed))), daemon=True).start()
    (tmp_path / "inbox").mkdir()
    arrive(tmp_path / "inbox", "a", ["id", 5])
    assert ids([first.get(timeout=60)]) == [5]


def test_iterating_again_goes_on_from_the_batch_that_was_in_hand(tmp_path):
    arrive(tmp_path, "a", range(100))
    dataset = treadle.Feed(tmp_path, ID, batch_size=10, watch=True, tail="keep").dataset()
    assert ids(dataset.take(3)) == list(range(30))
    assert ids(dataset.take(3)) == list(range(20, 50))


def test_a_ledger_without_watch_reads_what_is_new(tmp_path):
    feed = treadle.Feed(tmp_path, ID, batch_size=4, ledger=tmp_path / "ledger")
    assert ids(feed) == []
    arrive(tmp_path, "b", range(5))
    assert ids(feed) == list(range(5))
    arrive(tmp_path, "a", [5])
    arrive(tmp_path, "b", [6])
    assert ids(feed) == [5, 6]
    spelled = f"file://{tmp_path}/"
    assert ids(treadle.Feed(spelled, ID, batch_size=9, ledger=f"{spelled}ledger/")) == []
    with pytest.raises(treadle.Error, match="has been read without results"):
        feed.results(tmp_path / "_out")


def test_what_a_strategy_has_fetched_ahead_is_not_consumed(tmp_path):
    import tensorflow as tf

    for number in range(12):
        arrive(tmp_path, f"{number:02}", [number])
    feed = treadle.Feed(tmp_path, ID, batch_size=1, watch=True, ledger=tmp_path / "ledger")
    batches = iter(feed.distribute(tf.distribute.MirroredStrategy(["CPU:0"]), lambda batch: batch))
    assert ids(next(batches) for _ in range(7)) == list(range(7))
    while feed.stats()["batches"] < 10:  # the strategy's buffers fill
        time.sleep(0.01)
    del batches
    gc.collect()
    rest = ids(treadle.Feed(tmp_path, ID, batch_size=1, ledger=tmp_path / "ledger"))
    assert rest in [list(range(first, 12)) for first in (5, 6)]


def test_a_script_that_is_killed_loses_no_file(tmp_path):
    for number in range(3):
        arrive(tmp_path, str(number), range(20 * number, 20 * number + 20))
    script = """if True:
        import os, sys, treadle
        features = {"id": treadle.Feature("int64", columns=0)}
        for batch in treadle.Feed(".", features, batch_size=10, watch=True, ledger="ledger"):
            if 30 in batch["id"]:
                os.kill(os.getpid(), 9)
    """
    # Its feed service shares its stderr, so reading that to its end waits for both.
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=60, check=False
    )
    again = treadle.Feed(tmp_path, ID, batch_size=10, ledger=tmp_path / "ledger")
    assert ids(again) == list(range(20, 60))


def predict(inbox, output, ledger, mode="error"):
    feed = treadle.Feed(inbox, ID, batch_size=4, ledger=ledger)
    with feed.results(output, mode=mode) as out:
        for batch in feed:
            out.write(batch)
    return {part.name: part.read_text() for part in output.glob("part-*")}


def test_a_ledger_carries_on_in_the_same_output_or_a_new_one(tmp_path):
    inbox, ledger, first, second = (tmp_path / name for name in ("in", "ledger", "1", "2"))
    inbox.mkdir()
    arrive(inbox, "a", [1])
    assert predict(inbox, first, ledger) == {"part-0000000000.csv": "id\n1\n"}
    (first / "part-0000000000.csv").unlink()  # as a consumer of the results might
    arrive(inbox, "b", [2])
    assert predict(inbox, first, ledger) == {"part-0000000001.csv": "id\n2\n"}
    with pytest.raises(treadle.Error, match="would not be made again"):
        predict(inbox, first, ledger, "overwrite")
    with pytest.raises(treadle.Error, match="belongs to the results"):
        list(treadle.Feed(inbox, ID, batch_size=4, ledger=ledger))
    with pytest.raises(treadle.Error, match="written with the ledger"):
        predict(inbox, first, tmp_path / "other", "resume")

    # As if the job had died between the part and its entry.
    max(ledger.glob("*.changes")).unlink()
    arrive(inbox, "c", [3])
    assert predict(inbox, second, ledger) == {"part-0000000002.csv": "id\n3\n"}

    for segment in ledger.iterdir():
        segment.unlink()
    with pytest.raises(treadle.Error, match="does not know"):
        predict(inbox, second, ledger)


@pytest.mark.parametrize("options", [{"tail": "drop"}, {"epochs": 2}])
def test_what_a_stream_cannot_do_is_refused(tmp_path, options):
    with pytest.raises(ValueError, match="watch="):
        treadle.Feed(tmp_path, ID, batch_size=1, watch=True, **options)
