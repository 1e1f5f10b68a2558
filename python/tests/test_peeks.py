"""Peeks behind the stages of tf.data, which fetch more than the script takes."""

import gc
import itertools

import pytest
import tensorflow as tf

import treadle

ID = {"id": treadle.Feature("int64")}
PIPELINES = {
    "prefetch": lambda feed: feed.dataset().map(lambda batch: batch).prefetch(50),
    "shuffle": lambda feed: feed.dataset().unbatch().shuffle(1500).batch(100),
    "whole shuffle": lambda feed: feed.dataset().shuffle(1000),
    "distribute": lambda feed: feed.distribute(tf.distribute.MirroredStrategy(["CPU:0"])),
}
PEEKS = {
    "next": lambda dataset: next(iter(dataset)),
    "get_next": lambda dataset: iter(dataset).get_next(),
    "take": lambda dataset: list(dataset.take(1)),
    "numpy": lambda dataset: next(dataset.as_numpy_iterator()),
}


@pytest.fixture
def make(tmp_path):
    (tmp_path / "rows.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(3000)))
    return lambda **more: treadle.Feed(tmp_path / "rows.csv", ID, batch_size=100, **more)


def resumed_at(make, steps):
    feed, resumed = make(), make()
    list(itertools.islice(feed, steps))
    resumed.load_state_dict(feed.state_dict())
    return resumed


def ids(batches):
    return sorted(int(i) for batch in batches for i in batch["id"].numpy())


@pytest.mark.parametrize("steps", [2, 28, 29])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_peek_after_a_load_loses_no_row(make, pipeline, steps):
    feed = resumed_at(make, steps)
    dataset = PIPELINES[pipeline](feed)
    next(iter(dataset))
    assert feed.epoch == 0
    assert ids(dataset) == list(range(100 * steps, 3000))
    assert feed.epoch == 1
    assert ids(dataset) == list(range(3000))


@pytest.mark.parametrize("peek", PEEKS)
def test_a_peek_takes_nothing_from_a_ledger(make, tmp_path, peek):
    dataset = make(ledger=tmp_path / "ledger").dataset().shuffle(1000)
    PEEKS[peek](dataset)
    assert ids(dataset) == list(range(3000))
    assert ids(dataset) == []


def test_a_kept_peek_that_has_fetched_everything_gives_no_more(make):
    feed = resumed_at(make, 2)
    dataset = feed.dataset().shuffle(1000)
    kept = iter(dataset)
    next(kept)
    assert feed.epoch == 0
    assert ids(dataset) == list(range(200, 3000))
    with pytest.raises(treadle.Error, match="taken for a peek"):
        next(kept)


@pytest.mark.parametrize("is_spent", [True, False])
def test_a_kept_peek_does_not_hold_a_ledger(make, tmp_path, is_spent):
    dataset = make(ledger=tmp_path / "ledger").dataset().shuffle(1000)
    kept = iter(dataset.take(1))
    assert len(list(kept) if is_spent else [next(kept)]) == 1
    assert ids(dataset) == list(range(3000))


@pytest.mark.parametrize("pipeline", ["prefetch", "shuffle"])
def test_a_break_loses_none_of_a_files_rows_in_the_buffers(make, tmp_path, pipeline):
    feed = make(ledger=tmp_path / "ledger")
    dataset = feed.dataset().prefetch(4) if pipeline == "prefetch" else PIPELINES[pipeline](feed)
    first = ids(itertools.islice(dataset, 3))
    assert set(first + ids(dataset)) == set(range(3000))


@pytest.mark.parametrize(
    ("stages", "starts"),
    [
        (lambda dataset: dataset.map(lambda batch: batch), [900]),
        (lambda dataset: dataset.prefetch(2), [600, 700, 800]),
        (lambda dataset: dataset.unbatch().shuffle(500).batch(100), range(100)),
    ],
)
def test_a_watch_goes_on_from_the_rows_that_the_stages_may_have_held(make, stages, starts):
    dataset = stages(make(watch=True).dataset())
    assert len(ids(dataset.take(10))) == 1000
    assert ids(dataset.take(20))[0] in starts


@pytest.mark.parametrize(("tells", "first_left"), [(False, 0), (True, 1000)])
def test_keras_takes_from_a_ledger_only_the_steps_that_it_tells(make, tmp_path, tells, first_left):
    feed = make(ledger=tmp_path / "ledger")
    pairs = feed.dataset().map(lambda batch: (batch["id"][:, None], batch["id"])).prefetch(8)
    model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Dense(1)])
    model.compile(loss="mae")
    tell = tf.keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: feed.state_dict(steps=(epoch + 1) * 5)
    )
    model.fit(pairs, steps_per_epoch=5, epochs=2, shuffle=False, callbacks=[tell] if tells else [])
    gc.collect()  # Keras leaves its iterator in a cycle
    assert ids(feed.dataset()) == list(range(first_left, 3000))


def test_an_element_of_all_the_rows_is_no_peek(make):
    feed = resumed_at(make, 2)
    assert len(next(iter(feed.dataset().unbatch().batch(10**5)))["id"]) == 2800
    assert feed.epoch == 1


def test_a_loop_through_a_bound_method_is_no_peek(make):
    feed = resumed_at(make, 2)
    take = iter(feed.dataset().prefetch(1)).get_next
    for _ in range(9):
        take()
    assert len(list(feed)) == 30
    assert feed.epoch == 2


@pytest.mark.parametrize("is_argument", [True, False])
@pytest.mark.parametrize("pipeline", ["whole shuffle", "distribute"])
def test_a_loop_that_goes_on_in_a_function_is_no_peek(make, pipeline, is_argument):
    feed = resumed_at(make, 20)
    iterator = iter(PIPELINES[pipeline](feed))
    rows = len(next(iterator)["id"])

    @tf.function
    def count_rest(given):
        count = 0
        for batch in iterator if given is None else given:
            count += tf.size(batch["id"])
        return count

    assert rows + int(count_rest(iterator if is_argument else None)) == 1000
    assert feed.epoch == 1


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function])
def test_autograph_still_converts_a_stages_function(make, wrap):
    dataset = make().dataset()

    def one_if_small(row):
        if row["id"] < 10:
            return 1
        return 0

    def count():
        return dataset.unbatch().map(one_if_small).reduce(0, tf.add)

    assert int(wrap(count)()) == 10
