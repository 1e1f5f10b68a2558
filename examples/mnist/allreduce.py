"""Trains on all workers in lock-step, with MultiWorkerMirroredStrategy."""

from typing import Any

import tensorflow as tf

import digits
import treadle


def main() -> None:
    arguments = digits.parse_arguments(__doc__)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model, optimizer = digits.build_model()

    @tf.function
    def train_step(batch: dict[str, Any]) -> tf.Tensor:
        losses = strategy.run(lambda rows: digits.learn(model, optimizer, rows), args=(batch,))
        return strategy.reduce("sum", losses, axis=None)

    # Every worker gets the same number of batches, so no step count is needed. The rows that fill
    # up the last ones have a weight of 0.
    feed = digits.open_feed(arguments, "train", shuffle=True, weight="weight")
    batches = feed.distribute(strategy)
    for epoch in range(1, arguments.epochs + 1):
        losses = [float(train_step(batch)) for batch in batches]
        print(f"epoch {epoch}: {len(losses)} steps, loss {sum(losses) / len(losses):.3f}")

    stats = feed.stats()
    print(
        f"fed {stats['rows']} rows in {stats['batches']} batches, {stats['copied_batches']} copied"
    )
    if treadle.task().is_chief:
        digits.report_accuracy(arguments, model)


if __name__ == "__main__":
    main()
