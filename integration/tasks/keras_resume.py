"""Trains a model that counts how often it has met each row, and dies at the given moments.

The moments are separated by commas, one for each attempt of the job. The chief prints a report.
"""

import argparse
import json
import os
import signal
import time

import tensorflow as tf

import treadle

parser = argparse.ArgumentParser()
parser.add_argument("rows")
parser.add_argument("backup")
parser.add_argument("--deaths", default="")
parser.add_argument("--data", choices=["distribute", "dataset"], default="distribute")
parser.add_argument("--plain", action="store_true", help="use TensorFlow's own strategy")
parser.add_argument("--ledger")
parser.add_argument("--watch", action="store_true")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--uninterrupted", action="store_true", help="compare with such a run")
arguments = parser.parse_args()
death = dict(enumerate(arguments.deaths.split(","))).get(treadle.task().attempt)

strategy = (
    tf.distribute.MultiWorkerMirroredStrategy() if arguments.plain else treadle.keras.strategy()
)
keras = tf.keras
FEATURES = {"id": treadle.Feature("int64"), "a": treadle.Feature("float32")}
MOST_ROWS = 256


class Counter(keras.layers.Layer):
    def build(self, _):
        self.counts = self.add_weight(
            name="counts", shape=[MOST_ROWS], initializer="zeros", trainable=False
        )

    def call(self, ids, training=False):
        if training:
            met = tf.reduce_sum(tf.one_hot(ids, MOST_ROWS), axis=0)
            self.counts.assign_add(tf.distribute.get_replica_context().all_reduce("SUM", met))
        return tf.cast(ids[:, None], tf.float32) / MOST_ROWS


def make_model():
    keras.utils.set_random_seed(1)
    with strategy.scope():
        ids = keras.Input([], dtype="int64")
        hidden = keras.layers.BatchNormalization()(keras.layers.Dense(3)(Counter(name="met")(ids)))
        if "TF_USE_LEGACY_KERAS" not in os.environ:  # tf-keras keeps no state for its dropout
            hidden = keras.layers.Dropout(0.2, seed=1)(hidden)
        model = keras.Model(ids, keras.layers.Dense(1)(hidden))
        model.compile(keras.optimizers.Adam(0.05), "mse", metrics=["mae"])
    return model


def die_at(moment):
    if moment == death and treadle.task().is_chief:
        print("dying at", moment, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)


class Killer(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch
        die_at(f"begin-{epoch}")

    def on_train_batch_begin(self, batch, logs=None):
        die_at(f"step-{self.epoch}-{batch}")
        if death == f"stop-{self.epoch}-{batch}":
            print("awaiting a stop", flush=True)
            while not treadle.task().stopping:
                time.sleep(0.01)

    def on_test_batch_end(self, batch, logs=None):
        die_at(f"validation-{self.epoch}")

    def on_epoch_end(self, epoch, logs=None):
        die_at(f"end-{epoch}")


def die_in_second_save(write=tf.io.gfile.GFile.write, files=set()):  # noqa: B006
    def write_or_die(file, data):
        write(file, data)
        files.add(file.name)
        if len(files) == 2 and file.tell() > 2000:
            file.flush()
            die_at("save")

    tf.io.gfile.GFile.write = write_or_die


def data_of(feed):
    def pairs(batch):
        return batch["id"], batch["a"][:, None]

    if arguments.data == "dataset":
        return feed.dataset().map(pairs)
    return feed.distribute(strategy, pairs)


def train(name, *callbacks):
    options = {"batch_size": 8, "shuffle": True, "seed": 1, "name": name}
    feed = treadle.Feed(
        arguments.rows, FEATURES, ledger=arguments.ledger, watch=arguments.watch, **options
    )
    held_out = treadle.Feed(arguments.rows, FEATURES, batch_size=64, name=f"{name} validation")
    model = make_model()
    history = model.fit(
        data_of(feed),
        validation_data=data_of(held_out),
        epochs=arguments.epochs,
        callbacks=[
            treadle.keras.BackupAndRestore(f"{arguments.backup}/{name}", feed, save_freq=3),
            keras.callbacks.LearningRateScheduler(lambda epoch, rate: float(rate) * 0.9),
            keras.callbacks.ReduceLROnPlateau(patience=2, min_delta=9, factor=0.5),
            *callbacks,
        ],
    )
    return {
        "counts": model.get_layer("met").counts.numpy().tolist(),
        "weights": [each.tolist() for each in model.get_weights()],
        "rate": float(model.optimizer.learning_rate.numpy()),
        "epochs": history.epoch,
        "loss": history.history.get("loss"),
    }


if death == "save":
    die_in_second_save()
report = train("training", Killer())
if arguments.uninterrupted:
    report["uninterrupted"] = train("uninterrupted")
if treadle.task().is_chief:
    print("report", json.dumps(report))
