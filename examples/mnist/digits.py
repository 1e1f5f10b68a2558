"""What the scripts share: arguments, feeds, the model and its test."""

import argparse
from typing import Any

import keras
import tensorflow as tf

import treadle

BATCH_SIZE = 50

FEATURES = {
    "csv": {
        "label": treadle.Feature("int32", columns=0),
        "image": treadle.Feature("uint8", shape=[28, 28], columns=range(1, 785)),
    },
    "tfrecord": {
        "label": treadle.Feature("int32"),
        "image": treadle.Feature("uint8", shape=[28, 28]),
    },
}


def parse_arguments(description: str | None, *more: argparse.ArgumentParser) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, parents=more)
    parser.add_argument("--data", default="mnist", help="the folder that prepare.py wrote")
    parser.add_argument("--format", choices=FEATURES, default="csv")
    parser.add_argument("--epochs", type=int, default=8)
    return parser.parse_args()


def open_feed(arguments: argparse.Namespace, subset: str, **options: Any) -> treadle.Feed:
    folder = f"{arguments.data}/{arguments.format}/{subset}"
    return treadle.Feed(folder, FEATURES[arguments.format], batch_size=BATCH_SIZE, **options)


def build_model() -> tuple[keras.Model, keras.Optimizer]:
    model = keras.Sequential(
        [
            keras.Input((28, 28), dtype="uint8"),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Reshape((28, 28, 1)),
            keras.layers.Conv2D(16, 5, strides=2, activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10),
        ]
    )
    optimizer = keras.optimizers.Adam(0.004)
    optimizer.build(model.trainable_variables)
    return model, optimizer


def learn(model: keras.Model, optimizer: keras.Optimizer, batch: dict[str, Any]) -> tf.Tensor:
    """Trains one replica on a batch, and returns that replica's part of the mean loss."""
    with tf.GradientTape() as tape:
        logits = model(batch["image"], training=True)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
        loss = tf.nn.compute_average_loss(losses, sample_weight=batch.get("weight"))
    variables = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    return loss


def report_accuracy(arguments: argparse.Namespace, model: keras.Model) -> None:
    correct = total = 0
    for batch in open_feed(arguments, "test", shard=False).dataset():
        predictions = tf.argmax(model(batch["image"]), axis=1, output_type=tf.int32)
        correct += int(tf.math.count_nonzero(predictions == batch["label"]))
        total += len(predictions)
    print(f"held-out accuracy: {correct / total:.1%} of {total} digits")
