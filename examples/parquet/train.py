"""Trains on the later days of the table that prepare.py wrote, and writes predictions as Parquet.

    treadle submit --src_dir examples/parquet --executes train.py --conf tony.worker.instances=2 \\
        --task_params "--table orders --since 2026-12-04 --output predictions"

Spark can then join the predictions to the table:

    spark.read.parquet("orders").join(spark.read.parquet("predictions"), "id")
"""

import argparse
import datetime
from typing import Any

import keras
import tensorflow as tf

import treadle

# Only these columns are fetched. `treadle schema orders` prints such a dict for the whole table.
FEATURES = {
    "id": treadle.Feature("int64"),
    "price": treadle.Feature("float32"),
    "age": treadle.Feature("float32", columns="customer.age"),
    "scores": treadle.Feature("float32", shape=[3]),
    "returned": treadle.Feature("bool"),
}


def inputs(batch: dict[str, Any]) -> tf.Tensor:
    scaled = tf.stack([batch["price"] / 50 - 1, batch["age"] / 50 - 1], axis=1)
    return tf.concat([scaled, batch["scores"]], axis=1)


def train(feed: treadle.Feed, strategy: tf.distribute.Strategy) -> keras.Model:
    with strategy.scope():
        model = keras.Sequential([keras.Input([5]), keras.layers.Dense(1)])
        optimizer = keras.optimizers.Adam(0.05)
        optimizer.build(model.trainable_variables)

    def learn(batch: dict[str, Any]) -> tf.Tensor:
        with tf.GradientTape() as tape:
            labels, logits = tf.cast(batch["returned"], tf.float32), model(inputs(batch))[:, 0]
            losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
            loss = tf.nn.compute_average_loss(losses, sample_weight=batch["weight"])
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    @tf.function
    def step(batch: dict[str, Any]) -> tf.Tensor:
        return strategy.reduce("sum", strategy.run(learn, args=(batch,)), axis=None)

    batches = feed.distribute(strategy)
    for epoch in (1, 2):
        losses = [float(step(batch)) for batch in batches]
        print(f"epoch {epoch}: {len(losses)} steps, loss {sum(losses) / len(losses):.3f}")
    print(f"trained on {feed.stats()['rows']} rows")
    return model


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--table", required=True)
    parser.add_argument("--since", required=True, type=datetime.date.fromisoformat)
    parser.add_argument("--output", required=True)
    arguments = parser.parse_args()
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    # The folders of earlier days are never listed.
    options = {"batch_size": 256, "filters": [("dt", ">=", arguments.since)]}
    # Every worker gets the same number of batches. The rows that fill them up have a weight of 0.
    shuffled = treadle.Feed(arguments.table, FEATURES, shuffle=True, weight="weight", **options)
    model = train(shuffled, strategy)

    # To predict, each worker goes at its own pace, and no row is repeated.
    feed = treadle.Feed(arguments.table, FEATURES, name="predict", tail="keep", **options)
    with feed.results(arguments.output, format="parquet") as out:
        for batch in feed.dataset():
            out.write({"id": batch["id"], "chance": tf.sigmoid(model(inputs(batch))[:, 0])})
    print(f"predicted {feed.stats()['rows']} rows")


if __name__ == "__main__":
    main()
