"""Trains in all-reduce on each folder, with each tail, and prints the ids that it was fed."""

import argparse
import functools
import json
from pathlib import Path

import tensorflow as tf
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended

import treadle

EPOCHS = 3

parser = argparse.ArgumentParser()
parser.add_argument("loop", choices=["custom", "fit"])
parser.add_argument("replicas", type=int)
parser.add_argument("batch_size", type=int)
parser.add_argument("folders", nargs="+")
arguments = parser.parse_args()

if arguments.replicas > 1:
    # The strategy makes a replica of each GPU, but of only one CPU.
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0],
        [tf.config.LogicalDeviceConfiguration()] * arguments.replicas,
    )
    CollectiveAllReduceExtended._initialize_local_devices = lambda _, resolver, worker: (
        tuple(f"{worker}/device:CPU:{i}" for i in range(arguments.replicas)),
        "CPU",
    )
strategy = tf.distribute.MultiWorkerMirroredStrategy()


@tf.function
def step(batch):
    rows = strategy.run(lambda own: tf.reduce_sum(own["real"]), args=(batch,))
    return strategy.reduce("sum", rows, axis=None)


def custom_loop(feed):
    batches, epochs = feed.distribute(strategy), []
    for _ in range(EPOCHS):
        epoch = {"steps": 0, "rows": 0, "ids": []}
        for batch in batches:
            epoch["steps"] += 1
            epoch["rows"] += int(step(batch))
            for own in strategy.experimental_local_results(batch):
                epoch["ids"] += own["id"].numpy()[own["real"].numpy() == 1].tolist()
        epochs.append(epoch)
    return epochs


@functools.cache
def compiled_model():
    """All feeds train one model, since tracing its step takes seconds."""
    import tf_keras

    with strategy.scope():
        model = tf_keras.Sequential([tf_keras.layers.Dense(1, input_shape=[1])])
        rows = tf_keras.metrics.Sum(name="rows")
        # The labels are the weights, so the metric counts the real rows of all workers.
        update = rows.update_state
        rows.update_state = lambda labels, _, sample_weight=None: update(labels)
        model.compile("sgd", "mse", metrics=[rows])
    return model


def fit(feed):
    model = compiled_model()
    earlier_steps = int(model.optimizer.iterations.numpy())
    pairs = feed.dataset().map(lambda batch: (batch["x"][:, None], batch["real"]))
    history = model.fit(pairs, epochs=EPOCHS, verbose=0).history
    steps = (int(model.optimizer.iterations.numpy()) - earlier_steps) / EPOCHS
    return [{"steps": steps, "rows": int(count)} for count in history["rows"]]


for folder in arguments.folders:
    for tail in ("pad", "drop"):
        feed = treadle.Feed(
            folder,
            {"id": treadle.Feature("int64"), "x": treadle.Feature("float32")},
            batch_size=arguments.batch_size,
            shuffle=True,
            seed=1,
            tail=tail,
            weight="real",
        )
        if arguments.loop == "fit" and tail == "drop" and feed.count() < 3 * arguments.batch_size:
            continue  # Keras refuses an epoch without steps
        epochs = (fit if arguments.loop == "fit" else custom_loop)(feed)
        report = {"epochs": epochs, "stats": feed.stats()}
        name = f"{Path(folder).name}-{tail}-{treadle.task().index}.json"
        (Path(folder.removeprefix("file://")).parent / name).write_text(json.dumps(report))
