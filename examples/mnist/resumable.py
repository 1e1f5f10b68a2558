"""Plain TensorFlow on remote paths: it reads TFRecords, resumes from a checkpoint, and exports.

Nothing here imports treadle. Both folders may be on hdfs:// or s3://.
"""

import argparse
from typing import Any

import keras
import tensorflow as tf

BATCH_SIZE, STEPS = 100, 40
FEATURES = {
    "label": tf.io.FixedLenFeature([], tf.int64),
    "image": tf.io.FixedLenFeature([784], tf.int64),
}


def read(folder: str) -> Any:
    return tf.data.TFRecordDataset(tf.io.gfile.glob(f"{folder}/part-*"))


def parse(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    batch = tf.io.parse_example(records, FEATURES)
    return tf.cast(batch["image"], tf.float32) / 255, batch["label"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder that has train and test")
    parser.add_argument("--model", required=True, help="the folder for all that is saved")
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    is_chief = strategy.extended.should_checkpoint
    with strategy.scope():
        layers = [keras.layers.Dense(128, activation="relu"), keras.layers.Dense(10)]
        model = keras.Sequential([keras.Input((784,)), *layers])
        optimizer = keras.optimizers.Adam(0.004)
        optimizer.build(model.trainable_variables)
    epoch = tf.Variable(0, dtype=tf.int64)
    state = tf.train.Checkpoint(model=model, optimizer=optimizer, epoch=epoch)
    checkpoints = tf.train.CheckpointManager(state, f"{arguments.model}/checkpoints", max_to_keep=2)
    if checkpoints.restore_or_initialize():
        print(f"resumed after epoch {int(epoch)}, at step {int(optimizer.iterations.numpy())}")

    def worker_batches(context: Any) -> Any:
        records = read(f"{arguments.data}/train")
        records = records.shard(context.num_input_pipelines, context.input_pipeline_id)
        size = context.get_per_replica_batch_size(BATCH_SIZE)
        return records.shuffle(10_000).repeat().batch(size).map(parse)

    def learn(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images))
            loss = tf.nn.compute_average_loss(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    step = tf.function(lambda batch: strategy.reduce("sum", strategy.run(learn, batch), axis=None))
    batches = iter(strategy.distribute_datasets_from_function(worker_batches))
    summaries = tf.summary.create_file_writer(f"{arguments.model}/logs") if is_chief else None
    while epoch < arguments.epochs:
        loss = sum(float(step(next(batches))) for _ in range(STEPS)) / STEPS
        epoch.assign_add(1)
        if summaries:
            with summaries.as_default():
                tf.summary.scalar("loss", loss, step=epoch)
            checkpoints.save()
            print(f"saved epoch {int(epoch)}: loss {loss:.3f}")

    if is_chief:
        model.save(f"{arguments.model}/digits.keras")
        saved = keras.models.load_model(f"{arguments.model}/digits.keras")
        images, labels = parse(next(iter(read(f"{arguments.data}/test").batch(10_000))))
        accuracy = (saved(images).numpy().argmax(axis=1) == labels.numpy()).mean()
        print(f"held-out accuracy: {accuracy:.1%} of {len(labels)} digits")


if __name__ == "__main__":
    main()
