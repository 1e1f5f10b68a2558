"""Trains with ParameterServerStrategy: a chief schedules steps, and workers read the rows.

With `--conf treadle.ps.in-am=true` the parameter servers take no container of their own.
"""

import argparse
import contextlib
import time
from typing import Any

import tensorflow as tf

import digits
import treadle


def serve(resolver: Any) -> None:
    """Runs a worker or a parameter server, which only executes what the chief sends it."""
    task = treadle.task()
    server = tf.distribute.Server(
        resolver.cluster_spec(), job_name=task.type, task_index=task.index, protocol="grpc"
    )
    if task.type == "ps":
        server.join()  # until Treadle stops it
    while not task.training_done:
        time.sleep(0.2)


def parse(arguments: argparse.Namespace, rows: tf.Tensor) -> dict[str, tf.Tensor]:
    if arguments.format == "csv":
        cells = tf.strings.to_number(tf.strings.split(rows, ",").to_tensor(), tf.int64)
    else:
        sizes = {"label": 1, "image": 784}
        features = {name: tf.io.FixedLenFeature([size], tf.int64) for name, size in sizes.items()}
        parsed = tf.io.parse_example(rows, features)
        cells = tf.concat([parsed["label"], parsed["image"]], axis=1)
    images = tf.reshape(cells[:, 1:], [-1, 28, 28])
    return {"label": cells[:, 0], "image": tf.cast(images, tf.uint8)}


def open_input(arguments: argparse.Namespace, strategy: Any) -> tuple[Any, int]:
    """Returns a function that makes a worker's dataset, and the number of rows in an epoch.

    The datasets have no end, since the first worker to run out would cancel all scheduled steps.
    """
    if arguments.input == "feed":
        feed = digits.open_feed(arguments, "train", shuffle=True, epochs=None)
        return lambda: feed.distribute(strategy), feed.count()

    files = tf.io.gfile.glob(treadle.path(f"{arguments.data}/{arguments.format}/train/part-*"))
    reader = tf.data.TextLineDataset if arguments.format == "csv" else tf.data.TFRecordDataset
    count = int(reader(files).reduce(0, lambda seen, _: seen + 1))

    # Every worker reads all rows, each in an order of its own.
    def dataset(_: Any) -> Any:
        batches = reader(files).shuffle(count).repeat().batch(digits.BATCH_SIZE)
        return batches.map(lambda rows: parse(arguments, rows)).prefetch(2)

    return lambda: strategy.distribute_datasets_from_function(dataset), count


def coordinate(arguments: argparse.Namespace, resolver: Any) -> None:
    """Runs the chief, which builds the model and schedules the steps."""
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model, optimizer = digits.build_model()

    @tf.function
    def train_step(batches: Any) -> tf.Tensor:
        batch = next(batches)
        return strategy.run(lambda rows: digits.learn(model, optimizer, rows), args=(batch,))

    make_dataset, rows = open_input(arguments, strategy)
    batches = iter(coordinator.create_per_worker_dataset(make_dataset))
    steps = rows // digits.BATCH_SIZE
    # After `treadle stop`, a feed ends in mid-epoch, and its steps raise OutOfRangeError.
    # TensorFlow's own readers go on, so the loop also checks `stopping`.
    with contextlib.suppress(tf.errors.OutOfRangeError):
        for epoch in range(1, arguments.epochs + 1):
            losses = [coordinator.schedule(train_step, args=(batches,)) for _ in range(steps)]
            coordinator.join()
            if treadle.task().stopping:
                break
            print(f"epoch {epoch}: {steps} steps, last loss {float(losses[-1].fetch()):.3f}")
    digits.report_accuracy(arguments, model)


def main() -> None:
    input_flag = argparse.ArgumentParser(add_help=False)
    input_flag.add_argument("--input", choices=["feed", "tensorflow"], default="feed")
    arguments = digits.parse_arguments(__doc__, input_flag)
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if treadle.task().is_chief:
        coordinate(arguments, resolver)
    else:
        serve(resolver)


if __name__ == "__main__":
    main()
