"""Trains in all-reduce, with the feed's position in its checkpoints, and prints its weights.

With a step to die at, worker 1 of the first attempt kills itself there.
"""

import os
import signal
import sys

import tensorflow as tf

import treadle

rows, folder, fatal_step = sys.argv[1], sys.argv[2], int(sys.argv[3])
task = treadle.task()
strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    weights = tf.Variable(tf.zeros([3]), aggregation=tf.VariableAggregation.SUM)
total_steps = tf.Variable(0)


@tf.function
def train(batch):
    def learn(own):
        error = (tf.linalg.matvec(own["x"], weights) - own["y"]) * own["real"]
        weights.assign_sub(0.002 * tf.linalg.matvec(own["x"], error, transpose_a=True))

    strategy.run(learn, args=(batch,))


features = {
    "y": treadle.Feature("float32", columns=0),
    "x": treadle.Feature("float32", [3], columns=[1, 2, 3]),
}
feed = treadle.Feed(rows, features, batch_size=20, shuffle=True, seed=3, weight="real")
position = feed.trackable()
checkpoint = tf.train.Checkpoint(weights=weights, total_steps=total_steps, feed=position)
manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
if manager.restore_or_initialize():
    print(f"resumed in epoch {feed.epoch}, after {int(total_steps)} steps")

batches = feed.distribute(strategy)
for _ in range(feed.epoch, 3):
    for step, batch in enumerate(batches, 1):
        train(batch)
        total_steps.assign_add(1)
        if task.is_chief and total_steps % 20 == 0:
            position.steps = step
            manager.save()
        if (task.index, task.attempt, int(total_steps)) == (1, 0, fatal_step):
            os.kill(os.getpid(), signal.SIGKILL)
print("weights", int(total_steps), weights.numpy().tobytes().hex())
