"""Trains a small model on MNIST's rows, from the feed or from tensors already in memory."""

import time
from typing import Any

import tensorflow as tf

from contenders import Window
from corpus import Corpus
from read_treadle import TreadleReader


def _hidden_layers(model: str) -> list[Any]:
    layers = tf.keras.layers
    if model == "dense":
        return [layers.Dense(128, "relu")]
    return [
        layers.Reshape([28, 28, 1]),
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(64, "relu"),
    ]


class Trainer(TreadleReader):
    fewest_steps = 2

    def __init__(self, corpus: Corpus, model: str, in_memory: bool, **settings: Any) -> None:
        super().__init__(corpus, **settings)
        if in_memory:
            self.hold_in_memory()
        self._batch_size = corpus.workload.batch_size
        # One iterator serves all runs, so that each finds the ring as a long training would.
        self._batches = iter(self._endless)
        self._model = tf.keras.Sequential(
            [tf.keras.Input([784]), *_hidden_layers(model), tf.keras.layers.Dense(10)]
        )
        self._optimizer = tf.keras.optimizers.SGD(0.01)
        self._optimizer.build(self._model.trainable_variables)

    def consume(self, steps: int) -> Window:
        self._step(self._batches)
        start = time.time()
        for _ in range(steps):
            self._step(self._batches)
        return Window(steps * self._batch_size, start, time.time())

    @tf.function(autograph=False)
    def _step(self, batches: tf.data.Iterator) -> None:
        batch, weights = next(batches), self._model.trainable_variables
        with tf.GradientTape() as tape:
            logits = self._model(tf.cast(batch["image"], tf.float32) / 255, training=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
            loss = tf.reduce_mean(losses)
        self._optimizer.apply(tape.gradient(loss, weights), weights)
