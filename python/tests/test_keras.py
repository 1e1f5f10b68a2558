"""Keras on a feed in one process. integration/feeds/test_keras.py has several workers."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import treadle

ROWS = 50
KEPT_BACKUP = Path(__file__).parent / "keras-backup-version-1"


class KilledError(Exception):
    pass


class Recorder(keras.Model):
    """Counts how often it has trained on each row. Its slope depends on their order too."""

    def __init__(self):
        super().__init__()
        self.counts = self.add_weight(shape=[ROWS], initializer="zeros", trainable=False)
        self.slope = self.add_weight(shape=[], initializer="ones")
        self.built = True

    def call(self, ids, training=False):
        if training:
            self.counts.assign_add(tf.reduce_sum(tf.one_hot(ids, ROWS), axis=0))
        return tf.cast(ids, tf.float32)[:, None] * self.slope


def make_model(**compiled):
    model = Recorder()
    model.compile(keras.optimizers.Adam(0.1), "mse", **compiled)
    return model


def pairs(batch):
    return batch["id"], tf.cast(batch["id"] % 7, tf.float32)[:, None]


@pytest.fixture
def make_feed(tmp_path):
    path = tmp_path / "rows" / "first.csv"
    path.parent.mkdir()
    path.write_text("id\n" + "".join(f"{i}\n" for i in range(ROWS)))
    defaults = {"batch_size": 8, "shuffle": True, "seed": 1}
    features = {"id": treadle.Feature("int64")}
    return lambda **options: treadle.Feed(path.parent, features, **{**defaults, **options})


def killer(hook, calls):
    """Raises at that call of a callback's hook."""
    left = iter(range(calls - 1))

    def count(*_, **__):
        if next(left, None) is None:
            raise KilledError

    callback = keras.callbacks.Callback()
    setattr(callback, hook, count)
    return callback


def fit(model, feed, folder, *callbacks, save_freq=2, **arguments):
    backup = treadle.keras.BackupAndRestore(folder, feed, save_freq=save_freq)
    data = feed.dataset().map(pairs)
    return model.fit(data, callbacks=[backup, *callbacks], **{"verbose": 0, **arguments})


def before_steps(*numbers):
    """The call that finds an epoch's end has a number too."""
    return [("on_train_batch_begin", number) for number in numbers]


EDGES = [("on_test_begin", 1), ("on_epoch_end", 1), ("on_epoch_begin", 2), ("on_train_end", 1)]


@pytest.mark.parametrize(
    ("options", "arguments", "times", "moments"),
    [
        ({}, {"save_freq": 1}, 2, [*before_steps(4, 8), *EDGES]),
        ({"tail": "pad"}, {"save_freq": "epoch"}, 2, before_steps(11)),
        ({"tail": "drop"}, {"save_freq": 1}, None, before_steps(7)),
        ({"epochs": 2}, {"save_freq": 1}, 4, before_steps(10, 15)),
        ({"epochs": 2}, {"steps_per_epoch": 14}, 4, before_steps(15)),
        ({"epochs": None}, {"steps_per_epoch": 5}, None, before_steps(9)),
        ({}, {"steps_per_epoch": 7}, 2, before_steps(8)),
    ],
)
def test_a_run_that_dies_anywhere_ends_as_one_that_did_not(
    make_feed, tmp_path, options, arguments, times, moments
):
    model = make_model()
    model.optimizer.build(model.trainable_variables)
    variables = [*model.variables, *model.optimizer.variables]
    initial = [variable.numpy() for variable in variables]

    def run(*callbacks):
        for variable, value in zip(variables, initial, strict=True):
            variable.assign(value)
        decay = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
        validation = make_feed(batch_size=ROWS, shuffle=False).dataset().map(pairs)
        given = {"epochs": 2, "validation_data": validation, **arguments}
        return fit(model, make_feed(**options), tmp_path / "backup", decay, *callbacks, **given)

    expected_logs = run().history
    expected = [variable.numpy().tolist() for variable in variables]
    assert times is None or model.counts.numpy().tolist() == [times] * ROWS
    for moment in moments:
        with pytest.raises(KilledError):
            run(killer(*moment))
        resumed = run()
        assert [variable.numpy().tolist() for variable in variables] == expected, moment
        assert (resumed.epoch, resumed.history) == ([0, 1], expected_logs)
        assert not (tmp_path / "backup").exists()


def test_early_stopping_remembers_its_best_epoch(make_feed, tmp_path):
    def run(*callbacks):
        model = make_model(steps_per_execution=3)
        stop = keras.callbacks.EarlyStopping("loss", 1e9, patience=2, restore_best_weights=True)
        return model, fit(model, make_feed(), tmp_path / "backup", stop, *callbacks, epochs=9)

    with pytest.raises(KilledError):
        run(killer("on_epoch_begin", 3))
    model, history = run()
    assert history.epoch == [0, 1, 2]
    assert model.counts.numpy().tolist() == [1] * ROWS


def test_an_earlier_fit_leaves_a_later_ones_backup_alone(make_feed, tmp_path):
    def run(*callbacks):
        model, feed = make_model(), make_feed()
        first = fit(model, feed, tmp_path / "backup").history
        model.compile(keras.optimizers.SGD(1e-4), "mse")
        second = fit(model, feed, tmp_path / "backup", *callbacks, epochs=2).history
        assert model.counts.numpy().tolist() == [3] * ROWS
        return first, second, model.slope.numpy()

    expected = run()
    with pytest.raises(KilledError):
        run(killer("on_train_batch_end", 10))
    assert run() == expected
    assert not (tmp_path / "backup").exists()


@pytest.mark.parametrize(("deletes", "restarts"), [(True, True), (False, True), (True, False)])
def test_models_that_share_a_path_each_resume_their_own_backup(
    make_feed, tmp_path, monkeypatch, deletes, restarts
):
    def search(folder, *callbacks):
        if restarts:  # otherwise it is a notebook's cell that is run again
            monkeypatch.setattr("treadle.keras._owners._owners", {})
        slopes = []
        for rate, its_callbacks in [(0.1, ()), (0.01, callbacks)]:
            model, feed = make_model(), make_feed()
            model.optimizer.learning_rate = rate
            backup = treadle.keras.BackupAndRestore(folder, feed, 2, delete_checkpoint=deletes)
            model.fit(feed.dataset().map(pairs), callbacks=[backup, *its_callbacks], verbose=0)
            assert model.counts.numpy().tolist() == [1] * ROWS
            slopes.append(model.slope.numpy())
        return slopes

    expected = search(tmp_path / "whole")
    assert expected[0] != expected[1]
    with pytest.raises(KilledError):
        search(tmp_path / "backup", killer("on_train_batch_end", 5))
    # Only a model that has resumed ends before its fifth step.
    assert search(tmp_path / "backup", killer("on_train_batch_end", 5)) == expected
    assert (tmp_path / "backup").exists() != deletes


def test_a_model_that_is_not_built_resumes_when_run_eagerly(make_feed, tmp_path):
    class Unbuilt(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(1, kernel_initializer="ones")

        def call(self, ids):
            return self.dense(ids.numpy()[:, None].astype("float32"))

    def run(*callbacks):
        model = Unbuilt()
        model.compile("adam", "mse", metrics=["mae"], run_eagerly=True)
        history = fit(model, make_feed(), tmp_path / "backup", *callbacks).history
        return history, [each.tolist() for each in model.get_weights()]

    expected = run()
    with pytest.raises(KilledError):
        run(killer("on_train_batch_end", 5))
    assert run() == expected


def test_a_script_that_weighs_filler_itself_gets_full_batches(make_feed):
    def weighted(batch):
        return tf.reshape(batch["id"], [batch["id"].shape[0]]), pairs(batch)[1], batch["real"]

    model = make_model()
    model.fit(
        make_feed(tail="pad", weight="real").dataset().map(weighted), verbose=0, shuffle=False
    )
    assert model.counts.numpy().sum() == 56


def test_batches_keep_their_static_size_when_the_tail_is_dropped(make_feed, tmp_path):
    inputs = keras.Input(batch_shape=[8, 1, 1])
    model = keras.Model(inputs, keras.layers.SimpleRNN(1, stateful=True)(inputs))
    model.compile("sgd", "mse")

    def sequences(ids, y):
        return tf.reshape(y, [ids.shape[0], 1, 1]), y

    feed = make_feed(tail="drop")
    backup = treadle.keras.BackupAndRestore(tmp_path / "backup", feed)
    model.fit(feed.dataset().map(pairs).map(sequences), callbacks=[backup], verbose=0)
    assert model.optimizer.iterations.numpy() == ROWS // 8


def test_a_ledger_goes_back_to_the_backup_and_then_on_to_new_files(make_feed, tmp_path):
    def run(*callbacks, **arguments):
        model, feed = make_model(), make_feed(ledger=tmp_path / "ledger", batch_size=2)
        fit(model, feed, tmp_path / "backup", *callbacks, save_freq=100, **arguments)
        return model.counts.numpy().tolist()

    with pytest.raises(KilledError):
        run(killer("on_train_batch_end", 25))
    assert sum(run(steps_per_epoch=10)) == 20
    assert run() == [1] * ROWS
    (tmp_path / "rows" / "second.csv").write_text("id\n0\n")
    assert run() == [2] + [1] * (ROWS - 1)


def test_a_backup_of_version_1_still_opens(make_feed, tmp_path):
    """It was saved after step 4 of the second epoch."""
    feed, resumed, expected = make_feed(), make_model(), make_model()
    # The digest of the files depends on their folder.
    load, files = feed.load_state_dict, feed.state_dict()["files"]
    feed.load_state_dict = lambda state: load({**state, "files": files})
    history = fit(resumed, feed, shutil.copytree(KEPT_BACKUP, tmp_path / "backup"), epochs=2)
    losses = fit(expected, make_feed(), tmp_path / "other", epochs=2).history["loss"]
    assert history.epoch == [1]
    assert resumed.counts.numpy().tolist() == [2] * ROWS
    np.testing.assert_allclose(history.history["loss"], losses[1:], rtol=1e-4)
    np.testing.assert_allclose(resumed.slope.numpy(), expected.slope.numpy(), rtol=1e-4)


def test_a_backup_that_does_not_fit_is_refused(make_feed, tmp_path):
    folder = tmp_path / "backup"
    with pytest.raises(KilledError):
        fit(make_model(), make_feed(), folder, killer("on_train_batch_end", 3))
    other = make_model()
    other.compile("sgd", "mse")
    with pytest.raises(treadle.Error, match="is of another optimizer"):
        fit(other, make_feed(), folder)
    with pytest.raises(treadle.Error, match="other values of seed"):
        fit(other, make_feed(seed=2), folder)
    slower = make_model()
    slower.optimizer.learning_rate = 0.001
    with pytest.raises(treadle.Error, match="a model with other settings"):
        fit(slower, make_feed(), folder)
    assert slower.counts.numpy().sum() == 0
    stored = (folder / "backup.zip").read_bytes()
    (folder / "backup.zip").write_bytes(stored[:-100])
    with pytest.raises(treadle.Error, match="is damaged"):
        fit(other, make_feed(), folder)
    with zipfile.ZipFile(folder / "backup.zip", "w") as later:
        later.writestr("backup.json", json.dumps({"format": "treadle-keras-backup", "version": 2}))
    with pytest.raises(treadle.Error, match="a later release"):
        fit(other, make_feed(), folder)


def test_steps_that_cannot_be_counted_are_refused(make_feed, tmp_path):
    feed, model = make_feed(), make_model()
    backup = treadle.keras.BackupAndRestore(tmp_path / "backup", feed)
    for data, cause in [
        (feed.dataset().map(pairs).shuffle(4), "stages other than map and prefetch"),
        (make_feed().dataset().map(pairs), "another feed"),
        (tf.data.Dataset.from_tensors(pairs({"id": tf.range(2)})), "works only in Model.fit"),
    ]:
        with pytest.raises(treadle.Error, match=cause):
            model.fit(data, callbacks=[backup], shuffle=False)
    with pytest.raises(treadle.Error, match="give it ledger="):
        treadle.keras.BackupAndRestore(tmp_path, make_feed(watch=True))


def test_keras_own_backup_in_mid_epoch_is_refused_with_its_replacement(make_feed):
    stock = keras.callbacks.BackupAndRestore("backup", save_freq=5)
    replacement = r"treadle\.keras\.BackupAndRestore\('backup', feed, save_freq=5\)"
    with pytest.raises(treadle.Error, match=replacement):
        make_model().fit(make_feed().dataset().map(pairs).cache(), callbacks=[stock])


def test_outside_a_job_the_strategy_fits_and_predicts_and_nothing_loads_early(make_feed, tmp_path):
    script = f"""
import sys, treadle
treadle.keras
assert "tensorflow" not in sys.modules and "keras" not in sys.modules
strategy = treadle.keras.strategy()
import keras, numpy as np
with strategy.scope():
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(0.0), "mae")
feed = treadle.Feed({str(tmp_path / "rows")!r}, batch_size=8)
data = feed.distribute(strategy, lambda batch: (batch["id"][:, None], 0 * batch["id"][:, None]))
assert np.allclose(model.fit(data, epochs=2).history["loss"], {(ROWS - 1) / 2})
assert model.optimizer.iterations.numpy() == 14
assert model.predict(data)[:, 0].tolist() == list(range({ROWS}))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
