"""Adapts layers of both Keras packages to a feed that is shared, and to one that is not."""

import json

import keras
import tensorflow as tf
import tf_keras

import treadle

strategy = tf.distribute.MultiWorkerMirroredStrategy()
no_strategy = tf.distribute.get_strategy()


def column(name, **arguments):
    batches = treadle.Feed("rows", batch_size=16, **arguments).dataset()
    return batches.map(lambda batch: batch[name][:, None]).prefetch(1)


def refusal(layer, data):
    try:
        layer.adapt(data)
    except tf.errors.OpError as error:
        return error.message
    return None


report = {}
for package in (keras, tf_keras):
    lookup, normalization = package.layers.StringLookup(), package.layers.Normalization(axis=None)
    refusals = [refusal(lookup, column("word")), refusal(normalization, column("id").cache())]
    shared = treadle.Feed("rows", batch_size=16)
    refusals += [
        refusal(lookup, shared.distribute(no_strategy, lambda batch: batch["word"])),
        refusal(package.layers.TextVectorization(), column("word")),
        refusal(package.utils.FeatureSpace({"word": "string_categorical"}), shared.dataset()),
    ]
    with strategy.scope():
        words, ids = column("word", shard=False), column("id", shard=False)
    lookup.adapt(words)
    normalization.adapt(ids)
    report[package.__name__] = {
        "refusals": refusals,
        "vocabulary": [str(word) for word in lookup.get_vocabulary()],
        "mean": normalization.mean.numpy().item(),
    }
print("report", json.dumps(report))
