"""Saving a feed's position and resuming from it, outside a job."""

import gzip
import hashlib
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

import treadle

ID = {"id": treadle.Feature("int64", columns=0)}


def write(folder, name, ids):
    text = "".join(f"{i},row {i}\n" for i in ids).encode()
    (folder / name).write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)
    os.utime(folder / name, (1_700_000_000, 1_700_000_000))


@pytest.fixture
def rows(tmp_path):
    folder = tmp_path / "rows"
    folder.mkdir()
    for part in range(3):
        write(folder, f"part-{part}", range(1000 * part, 1000 * part + 1000))
    return folder


def ids(batches):
    return [[int(i) for i in batch["id"]] for batch in batches]


def in_order(batches):
    return sorted(itertools.chain.from_iterable(batches))


def through_json(state):
    return json.loads(json.dumps(state))


def train(feed, epochs, states):
    """The manual's loop. It returns each step's epoch and ids, and adds the state after each."""
    steps = []
    for epoch in range(feed.epoch, epochs):
        for batch in feed:
            steps.append((epoch, batch["id"].tolist()))
            states.append(through_json(feed.state_dict()))
    return steps


@pytest.mark.parametrize("tail", ["keep", "pad", "drop"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("batch_size", [500, 700])
def test_a_run_resumes_with_the_very_batches_from_any_step(rows, tail, shuffle, batch_size):
    def make():
        return treadle.Feed(rows, ID, batch_size=batch_size, tail=tail, shuffle=shuffle)

    states = []
    whole = train(make(), 2, states)
    for done, state in enumerate(states, 1):
        resumed = make()
        resumed.load_state_dict(state)
        assert resumed.epoch == (whole[done][0] if done < len(whole) else 2)
        assert train(resumed, 2, []) == whole[done:]


@pytest.mark.parametrize("epochs", [3, None])
def test_a_loop_of_several_epochs_ends_where_it_would_have(rows, epochs):
    feed = treadle.Feed(rows, ID, batch_size=400, shuffle=True, epochs=epochs)
    batches = iter(feed)
    next(itertools.islice(batches, 10, None))
    resumed = treadle.Feed(rows, ID, batch_size=400, shuffle=True, epochs=epochs)
    resumed.load_state_dict(feed.state_dict())
    assert resumed.epoch == 1
    assert ids(itertools.islice(resumed, 40)) == ids(itertools.islice(batches, 40))


def test_nothing_is_left_of_a_loop_of_several_epochs_at_its_last_step(rows):
    feed, resumed = (treadle.Feed(rows, ID, batch_size=1000, epochs=3) for _ in range(2))
    states = [feed.state_dict() for _ in feed]
    resumed.load_state_dict(states[-1])
    assert (resumed.epoch, ids(resumed)) == (3, [])
    assert (resumed.epoch, len(ids(resumed))) == (3, 9)


def test_a_state_is_exact_before_a_loop_after_one_and_after_a_break(rows):
    feed = treadle.Feed(rows, ID, batch_size=100, shuffle=True)
    before = feed.state_dict()
    first = ids(feed)
    after = feed.state_dict()
    head = ids(itertools.islice(feed, 7))
    broken = feed.state_dict()

    def resume(state):
        resumed = treadle.Feed(rows, ID, batch_size=100, shuffle=True)
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        next(iter(resumed))  # a peek, as to build a model
        return resumed.epoch, ids(resumed)

    assert resume(before) == (0, first)
    epoch, second = resume(after)
    assert (epoch, second[:7]) == (1, head)
    assert resume(broken) == (1, second[7:])


def test_a_peek_takes_an_epoch_unless_the_script_follows_the_epochs(rows):
    feed = treadle.Feed(rows, ID, batch_size=100, shuffle=True, seed=1)
    first, second = (next(iter(feed))["id"].tolist() for _ in range(2))
    assert first != second
    assert feed.epoch == 0
    assert ids(feed)[0] == first


@pytest.mark.parametrize("way", ["numpy", "dataset"])
def test_a_peek_whose_iterator_is_kept_loses_no_row(rows, way):
    feed = treadle.Feed(rows, ID, batch_size=100, shuffle=True)
    head = ids(itertools.islice(feed, 7))
    feed.load_state_dict(feed.state_dict())
    batches = feed if way == "numpy" else feed.dataset()
    kept = iter(batches)
    next(kept)
    assert feed.epoch == 0
    assert in_order(head + ids(batches)) == list(range(3000))
    with pytest.raises(Exception, match="taken for a peek"):
        next(kept)


@pytest.mark.parametrize("tail", ["keep", "pad"])
def test_peeks_within_a_loop_leave_its_position(rows, tail):
    def make():
        return treadle.Feed(rows, ID, batch_size=100, tail=tail)

    feed = make()
    assert feed.epoch == 0
    for step, _ in enumerate(itertools.islice(feed, 12), 1):
        if step % 2 == 0:
            next(iter(feed))
            state = feed.state_dict()
    resumed = make()
    resumed.load_state_dict(state)
    assert (resumed.epoch, list(itertools.chain.from_iterable(ids(resumed)))) == (
        0,
        list(range(1200, 3000)),
    )


@pytest.mark.parametrize(("steps", "epoch", "left"), [(7, 0, 23), (None, 1, 30)])
def test_a_state_outlasts_a_loop_over_another_feed_of_the_same_files(rows, steps, epoch, left):
    feed = treadle.Feed(rows, ID, batch_size=100, shuffle=True)
    ids(itertools.islice(feed, steps))
    evaluation = treadle.Feed(rows, ID, batch_size=100)
    for _ in range(2):
        ids(evaluation)
    feed.load_state_dict(feed.state_dict())
    assert (feed.epoch, len(ids(feed))) == (epoch, left)

    for _ in range(20):
        ids(evaluation)
    with pytest.raises(treadle.Error, match="no longer known"):
        feed.state_dict()


def test_a_state_outlasts_many_other_feeds(rows):
    feed = treadle.Feed(rows, ID, batch_size=100)
    assert feed.epoch == 0
    ids(itertools.islice(feed, 7))
    for number in range(70):
        ids(treadle.Feed(rows, ID, batch_size=3000, name=f"other {number}"))
    feed.load_state_dict(feed.state_dict())
    assert len(ids(feed)) == 23


def test_a_loop_that_was_left_is_not_forgotten_in_silence(rows):
    feed = treadle.Feed(rows, ID, batch_size=100)
    ids(itertools.islice(feed, 7))
    for number in range(70):
        ids(treadle.Feed(rows, ID, batch_size=3000, name=f"other {number}"))
    with pytest.raises(treadle.Error, match="no longer known"):
        feed.state_dict()
    assert len(ids(feed)) == 30
    assert feed.state_dict()["epoch"] == 2


def test_joins_bad_rows_and_another_batch_size(tmp_path):
    (tmp_path / "a").write_text("".join(f"{i if i % 500 else 'bad'}\n" for i in range(1, 3001)))
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"".join(b"%d\n" % -i for i in range(1, 3001))))

    def make(batch_size, max_bad_rows=6):
        paths = {"id": tmp_path / "a", "minus": tmp_path / "b.gz"}
        features = {name: treadle.Feature("int64") for name in paths}
        options = {"shuffle": True, "header": False, "max_bad_rows": max_bad_rows}
        return treadle.Feed(paths, features, batch_size=batch_size, **options)

    feed = make(100)
    head = ids(itertools.islice(feed, 17))
    resumed = make(64)
    resumed.load_state_dict(feed.state_dict())
    rest = list(resumed)
    assert all((batch["id"] == -batch["minus"]).all() for batch in rest)
    assert in_order(head + ids(rest)) == [i for i in range(1, 3001) if i % 500]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: write(rows, "part-1", range(5)), "part-1 has changed its size or time"),
        (lambda rows: write(rows, "part-9", range(5)), "part-9 is not among the files"),
        (lambda rows: (rows / "part-2").unlink(), "part-2 is no longer among the files"),
    ],
)
def test_changed_files_are_refused_by_name(rows, change, message):
    state = treadle.Feed(rows, ID, batch_size=10).state_dict()
    change(rows)
    with pytest.raises(treadle.Error, match=message):
        treadle.Feed(rows, ID, batch_size=10).load_state_dict(state)


def test_a_state_loads_once_its_files_are_restored(rows):
    state = treadle.Feed(rows, ID, batch_size=1000).state_dict()
    (rows / "part-2").rename(rows / "_aside")
    feed = treadle.Feed(rows, ID, batch_size=1000)
    with pytest.raises(treadle.Error, match="no longer among"):
        feed.load_state_dict(state)
    (rows / "_aside").rename(rows / "part-2")
    feed.load_state_dict(state)
    assert len(ids(feed)) == 3


def test_a_new_feed_has_the_files_that_came_after_a_peek(rows):
    peeked = treadle.Feed(rows, ID, batch_size=1000)
    assert peeked.epoch == 0
    next(iter(peeked))
    write(rows, "part-3", range(3000, 4000))
    assert len(ids(treadle.Feed(rows, ID, batch_size=1000))) == 4


@pytest.mark.parametrize(
    "changed",
    [
        {"seed": 2},
        {"shuffle": False},
        {"shuffle_buffer": 2**21},
        {"skip_rows": 1},
        {"header": False},
        {"quote": ""},
        {"features": {"id": treadle.Feature("int32", columns=0)}},
    ],
)
def test_changed_arguments_are_refused_by_name(rows, changed):
    arguments = {"features": ID, "batch_size": 10, "shuffle": True, "seed": 1}
    state = treadle.Feed(rows, **arguments).state_dict()
    with pytest.raises(treadle.Error, match=f"other values of {next(iter(changed))};"):
        treadle.Feed(rows, **{**arguments, **changed}).load_state_dict(state)


KEPT = json.loads((Path(__file__).parent / "position-version-1.json").read_text())


def kept_feed(folder, case):
    for part in range(case["files"]):
        first, end = (each * case["rows"] // case["files"] for each in (part, part + 1))
        write(folder, f"part-{part:03}{case['suffix']}", range(first, end))
    return treadle.Feed(folder, ID, batch_size=100, **case["arguments"])


@pytest.mark.parametrize("case", KEPT, ids=lambda case: case["name"])
def test_a_state_of_version_1_gives_the_batches_that_it_did(tmp_path, case):
    feed = kept_feed(tmp_path, case)
    # The digest of the files depends on their folder, so the coordinator's tests keep one instead.
    feed.load_state_dict({**case["state"], "files": feed.state_dict()["files"]})
    rest = ids(feed)
    assert (len(rest), rest[0][:5]) == (case["batches"], case["first_ids"])
    assert hashlib.sha256(json.dumps(rest).encode()).hexdigest() == case["sha256"]


UNQUOTED = json.loads((Path(__file__).parent / "positions-without-quoting.json").read_text())


@pytest.mark.parametrize("state", UNQUOTED, ids=lambda state: f"version {state['version']}")
def test_a_kept_state_of_a_feed_without_quoting_resumes(rows, state):
    feed = treadle.Feed(rows, ID, batch_size=100, quote="")
    feed.load_state_dict({**state, "files": feed.state_dict()["files"]})
    assert list(itertools.chain.from_iterable(ids(feed))) == list(range(1200, 3000))


def test_a_state_without_quoting_is_refused_by_a_feed_with_it(rows):
    state = treadle.Feed(rows, ID, batch_size=100, quote="").state_dict()
    with pytest.raises(treadle.Error, match="other values of quote;"):
        treadle.Feed(rows, ID, batch_size=100).load_state_dict(state)


def test_a_prefetch_that_has_reached_the_end_adds_no_epochs(rows):
    def make():
        return treadle.Feed(rows, ID, batch_size=1000, epochs=2)

    feed, resumed = make(), make()
    steps = len(list(feed.dataset().prefetch(4)))
    resumed.load_state_dict(feed.state_dict(steps=steps))
    assert ids(resumed) == []
    resumed.load_state_dict(feed.state_dict())
    assert len(ids(resumed)) == steps


def test_what_is_no_state_is_refused(rows, tmp_path):
    feed = treadle.Feed(rows, ID, batch_size=10)
    with pytest.raises(treadle.Error, match="has not been iterated"):
        feed.state_dict(steps=3)
    state = feed.state_dict()
    for given, message in [
        (json.dumps(state), "must be the dict"),
        ({"model": 1}, "not what a feed's state_dict"),
        ({**state, "version": 99}, "later release"),
        ({**state, "epoch": "1"}, "damaged"),
    ]:
        with pytest.raises(treadle.Error, match=message):
            feed.load_state_dict(given)
    with pytest.raises(treadle.Error, match="give it ledger="):
        treadle.Feed(rows, ID, batch_size=10, watch=True).state_dict()
    feed.load_state_dict(state)
    with pytest.raises(treadle.Error, match='mode="resume"'):
        feed.results(tmp_path / "out")


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_streams_state_takes_its_ledger_back(rows, tmp_path, shuffle):
    def make():
        return treadle.Feed(rows, ID, batch_size=100, ledger=tmp_path / "ledger", shuffle=shuffle)

    feed, steps = make(), []
    for batch in feed:
        steps.append(batch["id"].tolist())
        if len(steps) == 13:
            state = through_json(feed.state_dict())
    write(rows, "part-3", range(3000, 3100))
    assert in_order(ids(make())) == list(range(3000, 3100))
    resumed = make()
    resumed.load_state_dict(state)
    assert in_order(steps[:13] + ids(resumed)) == list(range(3100))
    assert ids(make()) == []

    shutil.rmtree(tmp_path / "ledger")
    resumed = make()
    resumed.load_state_dict(state)
    with pytest.raises(treadle.Error, match="removed or replaced since"):
        ids(resumed)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_ledgers_next_loop_goes_on_within_a_file(rows, tmp_path, shuffle):
    (rows / "part-1").unlink()
    (rows / "part-2").unlink()
    feed = treadle.Feed(rows, ID, batch_size=100, ledger=tmp_path / "ledger", shuffle=shuffle)
    # The batch that a loop is left at has not been consumed.
    first, second = (ids(itertools.islice(feed, 4))[:3] for _ in range(2))
    write(rows, "part-1", range(1000, 2000))
    assert in_order(first + second + ids(feed)) == list(range(2000))
    assert ids(feed) == []


def test_a_removed_ledger_starts_every_file_again(rows, tmp_path):
    feed = treadle.Feed(rows, ID, batch_size=100, ledger=tmp_path / "ledger")
    ids(itertools.islice(feed, 4))
    assert feed.epoch == 1
    shutil.rmtree(tmp_path / "ledger")
    assert in_order(ids(feed)) == list(range(3000))


@pytest.mark.parametrize("way", ["direct", "staged", "distributed"])
def test_behind_tf_data_the_script_tells_its_steps(rows, way):
    import tensorflow as tf

    def dataset_of(feed):
        if way == "distributed":
            return feed.distribute(tf.distribute.MirroredStrategy(["CPU:0"]), lambda batch: batch)
        return feed.dataset() if way == "direct" else feed.dataset().prefetch(8)

    def make():
        return treadle.Feed(rows, ID, batch_size=100, shuffle=True)

    feed, steps, states = make(), [], {}
    for step, batch in enumerate(dataset_of(feed), 1):
        steps.append(batch["id"].numpy().tolist())
        states[step] = feed.state_dict(steps=step)
        if step == 1:
            with pytest.raises(treadle.Error, match=r"state_dict\(steps="):
                feed.state_dict()
            with pytest.raises(treadle.Error, match="is more than the"):
                feed.state_dict(steps=31)
    assert feed.state_dict()["epoch"] == states[30]["epoch"] == 1
    for step in (1, 12, 29):
        resumed = make()
        resumed.load_state_dict(states[step])
        assert ids(dataset_of(resumed)) == steps[step:]


def test_a_checkpoint_keeps_the_position(rows, tmp_path):
    import tensorflow as tf

    def make():
        feed = treadle.Feed(rows, ID, batch_size=100, shuffle=True)
        position = feed.trackable()
        return feed, position, tf.train.Checkpoint(total=tf.Variable(0), feed=position)

    feed, position, checkpoint = make()
    steps = []
    for step, batch in enumerate(feed.dataset().prefetch(4), 1):
        steps.append(batch["id"].numpy().tolist())
        if step == 9:
            position.steps = tf.Variable(step)
            saved = checkpoint.save(str(tmp_path / "checkpoint"))
    feed, position, checkpoint = make()
    checkpoint.restore(saved).assert_consumed()
    assert ids(feed.dataset()) == steps[9:]
