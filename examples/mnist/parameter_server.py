"""Trains with ParameterServerStrategy: a chief schedules steps, and each worker feeds its own."""

import argparse
import time
from typing import Any

import tensorflow as tf

import digits
import treadle


def serve(resolver: Any) -> None:
    task = treadle.task()
    server = tf.distribute.Server(
        resolver.cluster_spec(), job_name=task.type, task_index=task.index, protocol="grpc"
    )
    if task.type == "ps":
        server.join()  # until Treadle stops it
    while not task.training_done:
        time.sleep(0.2)


def coordinate(arguments: argparse.Namespace, resolver: Any) -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model, optimizer = digits.build_model()

    @tf.function
    def train_step(batches: Any) -> tf.Tensor:
        return strategy.run(lambda own: digits.learn(model, optimizer, own), args=(next(batches),))

    # The feed has no end, since the first worker to run out would cancel all scheduled steps.
    feed = digits.open_feed(arguments, "train", shuffle=True, epochs=None)
    batches = iter(coordinator.create_per_worker_dataset(lambda: feed.distribute(strategy)))
    steps = feed.count() // digits.BATCH_SIZE
    for epoch in range(1, arguments.epochs + 1):
        losses = [coordinator.schedule(train_step, args=(batches,)) for _ in range(steps)]
        coordinator.join()
        print(f"epoch {epoch}: {steps} steps, last loss {float(losses[-1].fetch()):.3f}")
    digits.report_accuracy(arguments, model)


def main() -> None:
    arguments = digits.parse_arguments(__doc__)
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if treadle.task().is_chief:
        coordinate(arguments, resolver)
    else:
        serve(resolver)


if __name__ == "__main__":
    main()
