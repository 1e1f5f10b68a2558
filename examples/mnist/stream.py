"""Trains on CSV files as they are moved into a folder, until `treadle stop`.

A later job with the same arguments carries on from the last checkpoint, at the very next row.
"""

import argparse
from typing import Any

import tensorflow as tf

import digits
import treadle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inbox", required=True, help="the folder to watch")
    parser.add_argument("--model", required=True, help="the folder for the weights and the ledger")
    arguments = parser.parse_args()
    folder = treadle.path(arguments.model)

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model, optimizer = digits.build_model()

    @tf.function
    def train_step(batch: dict[str, Any]) -> tf.Tensor:
        strategy.run(lambda rows: digits.learn(model, optimizer, rows), args=(batch,))
        return strategy.reduce("sum", batch["weight"], axis=0)

    # A worker that has too few rows for a step gets filler, whose weight is 0.
    feed = treadle.Feed(
        arguments.inbox,
        digits.FEATURES["csv"],
        batch_size=digits.BATCH_SIZE,
        shuffle=True,
        weight="weight",
        watch=True,
        ledger=f"{folder}/ledger",
    )
    position = feed.trackable()
    state = tf.train.Checkpoint(model=model, optimizer=optimizer, feed=position)
    checkpoints = tf.train.CheckpointManager(state, f"{folder}/checkpoints", max_to_keep=2)
    if not checkpoints.restore_or_initialize() and treadle.task().is_chief:
        # Otherwise an early crash would leave a new model with a ledger that has moved on.
        checkpoints.save()

    print("watching")
    step = rows = 0
    for step, batch in enumerate(feed.distribute(strategy), 1):
        rows += int(train_step(batch))
        if step % 20 == 0 and treadle.task().is_chief:
            print(f"step {step}: {rows} rows so far")
            position.steps = step
            checkpoints.save()
    print(f"stopped after {step} steps on {rows} rows")
    if treadle.task().is_chief:
        checkpoints.save()


if __name__ == "__main__":
    main()
