"""The sample job that the installers put on a cluster. It needs TensorFlow, and no internet.

The chief writes noisy images of digits to CSV files. The workers train on them from a feed, in
lock-step, or through parameter servers if the job has any. The job fails unless the model is
accurate.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from typing import Any

import numpy as np
import tensorflow as tf

import treadle

SIDE = 12  # pixels
FILES, ROWS_PER_FILE = 8, 1000
BATCH_SIZE = 64
STEPS = 300
LEARNING_RATE = 0.15
REQUIRED_ACCURACY = 0.9
FEATURES = {
    "label": treadle.Feature("int32", columns=0),
    "image": treadle.Feature("uint8", shape=[SIDE * SIDE], columns=range(1, 1 + SIDE * SIDE)),
}
# The bars of a seven-segment display, in a cell of 9 by 6, and those that each digit lights.
BARS = {
    "a": np.s_[0, :],
    "b": np.s_[:5, 5],
    "c": np.s_[4:, 5],
    "d": np.s_[8, :],
    "e": np.s_[4:, 0],
    "f": np.s_[:5, 0],
    "g": np.s_[4, :],
}
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    labels = random.integers(10, size=count)
    images = random.integers(80, size=(count, SIDE, SIDE))
    for label, image in zip(labels, images):
        top, left = random.integers(3, size=2)
        for bar in DIGITS[label]:
            image[top : top + 9, left : left + 6][BARS[bar]] = random.integers(160, 256)
    return labels, images.reshape(count, -1)


def write_digits(folder: str) -> None:
    tf.io.gfile.makedirs(folder)
    for part in range(FILES):
        rows = np.column_stack(draw(ROWS_PER_FILE, seed=part)).tolist()
        with tf.io.gfile.GFile(f"{folder}/part-{part:05}.csv", "w") as file:
            file.write("".join(",".join(map(str, row)) + "\n" for row in rows))


class Model(tf.Module):
    def __init__(self, values: list[Any] | None = None) -> None:
        super().__init__()
        shapes = ([SIDE * SIDE, 128], [128, 10])
        values = values or [tf.random.normal(shape, stddev=0.1) for shape in shapes]
        self.weights = [
            tf.Variable(each, aggregation=tf.VariableAggregation.SUM) for each in values
        ]

    def score(self, images: tf.Tensor) -> tf.Tensor:
        pixels = (tf.cast(images, tf.float32) - 70) / 80
        return tf.matmul(tf.nn.relu(tf.matmul(pixels, self.weights[0])), self.weights[1])

    def learn(self, batch: dict[str, Any], rate: float = LEARNING_RATE) -> None:
        with tf.GradientTape() as tape:
            scores = self.score(batch["image"])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], scores)
            loss = tf.nn.compute_average_loss(losses, sample_weight=batch["real"])
        for weight, gradient in zip(self.weights, tape.gradient(loss, self.weights)):
            weight.assign_sub(rate * gradient)


def open_feed(folder: str) -> treadle.Feed:
    return treadle.Feed(
        folder, FEATURES, batch_size=BATCH_SIZE, shuffle=True, epochs=None, weight="real"
    )


def train_in_lock_step(folder: str) -> Model:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print(f"training in step, with {strategy.num_replicas_in_sync} replicas")
    # The first weights come from the chief, so this also waits until it has written the files.
    with strategy.scope():
        model = Model()
    step = tf.function(lambda batch: strategy.run(model.learn, args=(batch,)))
    batches = iter(open_feed(folder).distribute(strategy))
    for _ in range(STEPS):
        step(next(batches))
    return model


def train_through_servers(folder: str) -> Model:
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    print("training through parameter servers")
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model = Model()
    # With more workers, a gradient is older by the time it is applied. So the steps are made
    # smaller, and there are more of them.
    workers = resolver.cluster_spec().num_tasks("worker")
    rate = LEARNING_RATE / workers
    step = tf.function(lambda batches: strategy.run(model.learn, args=(next(batches), rate)))
    feed = open_feed(folder)
    batches = iter(coordinator.create_per_worker_dataset(lambda: feed.distribute(strategy)))
    for _ in range(STEPS * workers):
        coordinator.schedule(step, args=(batches,))
    coordinator.join()
    return model


def serve(task: treadle.Task) -> None:
    server = tf.distribute.Server(task.cluster, task.type, task.index, protocol="grpc")
    if task.type == "ps":
        server.join()  # until Treadle stops it
    while not task.training_done:
        time.sleep(0.2)


def evaluate_and_save(trained: Model, folder: str) -> None:
    # A copy belongs to no strategy, so saving it involves no other task.
    model = Model([weight.numpy() for weight in trained.weights])
    labels, images = draw(1000, seed=FILES)
    accuracy = np.mean(np.argmax(model.score(tf.constant(images, tf.uint8)), axis=1) == labels)
    print(f"held-out accuracy: {accuracy:.1%}, on TensorFlow {tf.__version__}")
    if accuracy < REQUIRED_ACCURACY:
        sys.exit(f"the model has not learnt: {REQUIRED_ACCURACY:.0%} is required")
    signature = [tf.TensorSpec([None, SIDE * SIDE], tf.uint8, name="images")]
    tf.saved_model.save(model, folder, tf.function(model.score, input_signature=signature))
    print(f"saved the model in {folder}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", default="/tmp", help="where the digits are while it trains")
    parser.add_argument("--working_dir", default="/tmp", help="where the model is saved")
    arguments = parser.parse_args()
    job = f"treadle-sample-{os.environ.get('JOB_ID', os.getpid())}"
    digits = treadle.path(f"{arguments.data_dir}/{job}-digits")

    task = treadle.task()
    train = train_through_servers if "ps" in task.cluster else train_in_lock_step
    if task.is_chief:
        write_digits(digits)
        try:
            evaluate_and_save(train(digits), treadle.path(f"{arguments.working_dir}/{job}-model"))
        finally:
            tf.io.gfile.rmtree(digits)
    elif train is train_in_lock_step:
        train(digits)
    else:
        serve(task)


if __name__ == "__main__":
    main()
