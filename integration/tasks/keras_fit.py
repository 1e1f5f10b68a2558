"""Runs the named checks of Keras under Treadle's strategy. Each worker prints those that pass.

The oracle is Keras itself: a model outside the strategy, given each step's real rows as one batch.
"""

import functools
import itertools
import os
import sys

import numpy as np
import pytest
import tensorflow as tf

import treadle

rows_path, out, replicas, *checks = sys.argv[1:]
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0],
    [tf.config.LogicalDeviceConfiguration()] * int(replicas),
)
strategy = treadle.keras.strategy()
keras = tf.keras
layers = keras.layers
keras.utils.set_random_seed(1)
IS_KERAS_3 = "TF_USE_LEGACY_KERAS" not in os.environ
BATCH_SIZE = 8
FEATURES = {
    "id": treadle.Feature("int64"),
    "x": treadle.Feature("float32", [2], columns=["a", "b"]),
    "city": treadle.Feature("string"),
    "y": treadle.Feature("float32"),
}
TABLE = next(iter(treadle.Feed(rows_path, FEATURES, batch_size=10_000, shard=False)))
names = itertools.count()
assert_close = functools.partial(np.testing.assert_allclose, rtol=2e-4, atol=2e-6)


def make_feed(**options):
    defaults = {"batch_size": BATCH_SIZE, "shuffle": True, "seed": 1, "name": str(next(names))}
    return treadle.Feed(rows_path, FEATURES, **{**defaults, **options})


def of_all_workers(values):
    with tf.device("CPU:0"):
        return strategy.gather(tf.constant(values), axis=0).numpy()


def assert_same_on_all_workers(values):
    own = np.concatenate([np.ravel(each) for each in values]).astype(np.float64)
    assert (of_all_workers(own[None]) == own).all()


def global_batches(epochs, **options):
    """Returns the ids of each epoch's steps, from a feed like the one that is trained on."""
    batches = make_feed(weight="real", **options).distribute(strategy)

    def real_ids(batch):
        own = strategy.experimental_local_results(batch)
        return of_all_workers(np.concatenate([each["id"][each["real"] == 1] for each in own]))

    steps = [[real_ids(batch) for batch in batches] for _ in range(epochs)]
    assert all(sorted(np.concatenate(epoch)) == list(TABLE["id"]) for epoch in steps)
    return steps


def as_dataset(steps, transform):
    table = {name: tf.constant(column) for name, column in TABLE.items()}
    ids = tf.data.Dataset.from_tensor_slices(tf.ragged.constant(steps))
    return ids.map(lambda of: transform({name: tf.gather(table[name], of) for name in table}))


def twins(build):
    with strategy.scope():
        model = build()
    oracle = build()
    oracle.set_weights(model.get_weights())
    return model, oracle


def assert_same_weights(model, oracle):
    for weights, expected in zip(model.get_weights(), oracle.get_weights(), strict=True):
        assert_close(weights, expected)
    assert_same_on_all_workers(model.get_weights())


def compare(build, transform, epochs=1, ignored=(), **arguments):
    """Checks the weights and all logs of fit, with validation."""
    model, oracle = twins(build)
    history = model.fit(
        make_feed().distribute(strategy, transform),
        validation_data=make_feed().distribute(strategy, transform),
        epochs=epochs,
        verbose=0,
        **arguments,
    ).history
    for epoch, steps in enumerate(global_batches(epochs)):
        data = as_dataset(steps, transform)
        expected = oracle.fit(data, validation_data=data, verbose=0, shuffle=False, **arguments)
        assert expected.history.keys() == history.keys()
        for name in history.keys() - set(ignored):
            assert_close(history[name][epoch], expected.history[name][0], err_msg=name)
    assert_same_weights(model, oracle)
    assert_same_on_all_workers(history.values())
    return model, oracle


def click_model(**compiled):
    inputs = {"x": keras.Input([2], name="x"), "city": keras.Input([], dtype="string", name="city")}
    cities = layers.StringLookup(vocabulary=["a", "b", "c"])(inputs["city"])
    joined = layers.Concatenate()([inputs["x"], layers.Embedding(4, 3)(cities)])
    hidden = layers.Dense(4, "tanh", kernel_regularizer="l2", activity_regularizer="l2")(joined)
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(hidden))
    optimizer = keras.optimizers.SGD(0.3, momentum=0.5, clipnorm=0.2)
    model.compile(**{"optimizer": optimizer, "loss": "binary_crossentropy", **compiled})
    return model


def clicks(batch):
    return {"x": batch["x"], "city": batch["city"]}, batch["y"][:, None]


def pairs(batch):
    return batch["x"], batch["y"][:, None]


def line_model(**compiled):
    model = keras.Sequential([keras.Input([2]), layers.Dense(1)])
    model.compile(**{"optimizer": keras.optimizers.SGD(0.01, 0.5), "loss": "mse", **compiled})
    return model


def check_defaults():
    """Strings, both kinds of regularizer, clipping, and metrics that know nothing of weights."""
    build = lambda: click_model(metrics=["accuracy", keras.metrics.AUC(name="auc")])  # noqa: E731
    model, oracle = compare(build, clicks, epochs=2)
    everything = as_dataset([TABLE["id"]], clicks)
    evaluated = model.evaluate(make_feed().distribute(strategy, clicks), verbose=0)
    assert_close(evaluated, oracle.evaluate(everything, verbose=0))


def check_sample_weights():
    def build():
        return line_model(metrics=["mae"], weighted_metrics=["mae"], steps_per_execution=3)

    def oracle_or_model():
        model = build()
        if not tf.distribute.has_strategy():  # tf-keras would ask for the number of steps
            model.steps_per_execution = 1
        return model

    compare(oracle_or_model, lambda batch: (*pairs(batch), tf.cast(batch["id"] % 3, tf.float32)))


def check_class_weight():
    def transform(batch):
        if tf.size(batch["id"]) == 0:  # This needs AutoGraph.
            tf.print("an empty batch")
        return pairs(batch)

    compare(lambda: line_model(weighted_metrics=["mae"]), transform, class_weight={0: 0.5, 1: 3})


def check_outputs():
    """Each output has a loss with another reduction."""
    losses = {"mean": "mse", "sum": keras.losses.Huber(reduction="sum")}
    losses["own"] = lambda y, predicted: tf.reduce_mean(tf.abs(y - predicted))

    def build():
        x = keras.Input([2])
        model = keras.Model(x, {name: layers.Dense(1, name=name)(x) for name in losses})
        model.compile(keras.optimizers.SGD(0.01), losses, metrics={"mean": ["mae"]})
        return model

    def transform(batch):
        return batch["x"], dict.fromkeys(losses, batch["y"][:, None])

    # Keras 3 reports each output's loss as a mean of batches, and Treadle as one of rows.
    of_outputs = [f"{kind}{name}_loss" for name in losses for kind in ("", "val_")]
    model, _ = compare(build, transform, ignored=of_outputs if IS_KERAS_3 else ())
    logs = model.evaluate(make_feed().distribute(strategy, transform), verbose=0, return_dict=True)
    errors = model(tf.constant(TABLE["x"]))["mean"][:, 0] - TABLE["y"]
    assert_close(logs["mean_loss"], np.mean(errors**2))


def check_mean_with_sample_weight():
    loss = keras.losses.MeanSquaredError(reduction="mean_with_sample_weight")
    compare(lambda: line_model(loss=loss), lambda b: (*pairs(b), tf.cast(b["id"], tf.float32)))


def check_masks():
    def build():
        stack = [keras.Input([3], dtype="int64"), layers.Embedding(4, 2, mask_zero=True)]
        model = keras.Sequential([*stack, layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"])
        return model

    def transform(batch):
        tokens = batch["id"][:, None] // [1, 4, 16] % 4
        return tokens, tf.tile(batch["y"][:, None, None], [1, 3, 1])

    compare(build, transform)


def check_batch_normalization():
    def build(synchronized=True):
        normalize = layers.BatchNormalization(momentum=0.5, synchronized=synchronized)
        # The replicas take turns at the layer's sums, and each must keep its own regularizer.
        hidden = layers.Dense(3, "tanh", activity_regularizer="l2")
        model = keras.Sequential([keras.Input([2]), hidden, normalize, layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.05), "mse")
        return model

    compare(build, pairs)
    with strategy.scope():
        model = build(synchronized=False)
    model.fit(make_feed().distribute(strategy, pairs), verbose=0)
    assert_same_on_all_workers(model.get_weights())
    assert all(np.isfinite(each).all() for each in model.get_weights())


def check_own_step():
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1, kernel_initializer="ones")
            self.error = keras.metrics.Mean(name="error")

        @property
        def metrics(self):
            return [self.error]

        def call(self, x):
            if not IS_KERAS_3 and tf.size(x) == 0:  # tf-keras gives layers AutoGraph.
                x = -x
            return self.dense(x)

        def errors(self, data):
            errors = tf.square(self(data[0]) - data[1])[:, 0]
            self.error.update_state(errors)
            return errors

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = tf.nn.compute_average_loss(self.errors(data))
            weights = self.trainable_weights
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
            return {"error": self.error.result()}

        def test_step(self, data):
            self.errors(data)
            return {"error": self.error.result()}

    def build():
        model = Own()  # It is not built yet.
        model.compile(keras.optimizers.Adam(0.05))
        return model

    compare(build, pairs)


def stepping(reduce, update=None, **compiled):
    """Returns a model whose own step reduces each row's loss with a function."""

    class Stepping(keras.Model):
        def train_step(self, data):
            weights = self.trainable_weights
            with tf.GradientTape() as tape:
                loss = reduce(tf.square(self(data[0]) - data[1])[:, 0], weights[0])
            if update:
                update(self.optimizer, tape, loss, weights)
            else:
                gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, weights), 0.3)
                self.optimizer.apply_gradients(zip(gradients, weights, strict=True))
            return {"own": loss}

    x = keras.Input([2])
    model = Stepping(x, layers.Dense(1)(x))
    model.compile(keras.optimizers.SGD(0.1), **compiled)
    return model


def check_own_reductions():
    """Each cure that the error names gives one process's step, with its own clipping too."""
    penalty = tf.nn.scale_regularization_loss

    def cured(rows, kernel):
        fixed = tf.nn.compute_average_loss(rows, global_batch_size=32)
        picked = tf.nn.compute_average_loss(tf.boolean_mask(rows, rows > 0.2))
        return (
            tf.nn.compute_average_loss(rows) + fixed / 2 + picked + penalty(tf.nn.l2_loss(kernel))
        )

    model, oracle = twins(lambda: stepping(cured))
    history = model.fit(make_feed().distribute(strategy, pairs), verbose=0).history
    logs = [oracle.train_step(data) for data in as_dataset(global_batches(1)[0], pairs)]
    assert_same_weights(model, oracle)
    assert_close(history["own"], logs[-1]["own"])

    def refuse(cause, build):
        with strategy.scope():
            model = build()
        with pytest.raises(treadle.Error, match=cause):
            model.fit(make_feed().distribute(strategy, pairs), verbose=0)

    cure = "compute_average_loss"
    for reduce in (
        lambda rows, _: tf.reduce_sum(rows) / 32,
        lambda rows, _: tf.reduce_mean(rows) / strategy.num_replicas_in_sync,
        lambda rows, kernel: tf.nn.compute_average_loss(rows) + tf.nn.l2_loss(kernel),
        lambda rows, _: rows,
    ):
        refuse(cure, functools.partial(stepping, reduce))
    refuse(cure, lambda: stepping(lambda rows, _: tf.reduce_mean(rows), run_eagerly=True))
    refuse(cure, lambda: line_model(loss=keras.losses.MeanSquaredError(reduction="none")))

    def without_tape(optimizer, _, loss, weights):
        gradients = tf.gradients(loss, [getattr(each, "_value", each) for each in weights])
        optimizer.apply_gradients(zip(gradients, weights, strict=True))

    def summing(optimizer, tape, loss, weights):
        sums = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weights))
        optimizer.apply_gradients(zip(sums, weights, strict=True), skip_gradients_aggregation=True)

    update = without_tape if IS_KERAS_3 else summing
    refuse("GradientTape.gradient", lambda: stepping(cured, update))


def check_inner_gradients():
    """A step takes gradients by its inputs, in a tf.function."""
    squared = keras.losses.MeanSquaredError()

    class Adversarial(keras.Model):
        @tf.function
        def loss_of(self, x, y):
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(x)
                predicted = self(x)
                loss = squared(y, predicted)
            slopes = tf.reduce_sum(tape.gradient(predicted, x) ** 2, axis=1)
            moved = x + tf.stop_gradient(5 * tape.gradient(loss, x))
            if tf.size(x) == 0:  # This needs AutoGraph.
                moved = x
            return squared(y, self(moved)) + tf.nn.compute_average_loss(slopes)

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = self.loss_of(*data)
            weights = self.trainable_weights
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
            return {"own": loss}

    def build():
        x = keras.Input([2])
        model = Adversarial(x, layers.Dense(1, "tanh")(x))
        model.compile(keras.optimizers.SGD(0.1))
        return model

    model, oracle = twins(build)
    model.fit(make_feed().distribute(strategy, pairs), verbose=0)
    oracle.fit(as_dataset(global_batches(1)[0], pairs), verbose=0, shuffle=False)
    assert_same_weights(model, oracle)


def check_recomputation():
    class Recomputed(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1, "tanh")
            self.dense.build([None, 2])

        def call(self, x):
            return tf.recompute_grad(lambda x: self.dense(x))(x)

    def build():
        model = Recomputed()
        model(tf.zeros([1, 2]))
        model.compile(keras.optimizers.SGD(0.1), "mse")
        return model

    compare(build, pairs)


def check_summed_loss():
    def mixed(y, predicted):
        return tf.reduce_sum(y - predicted) + tf.reduce_mean(predicted)

    def summed(y, predicted):
        return tf.reduce_sum((y - predicted) ** 2) / 32

    for is_eager in (False, True):
        compare(functools.partial(line_model, loss=summed, run_eagerly=is_eager), pairs)
    with strategy.scope():
        model = line_model(loss=mixed)
    with pytest.raises(treadle.Error, match="adds a sum over the rows to a mean"):
        model.fit(make_feed().distribute(strategy, pairs), verbose=0)


def check_tracked_loss():
    """A tracker that compute_loss feeds has the mean over all rows."""

    class Tracked(keras.Model):
        def __init__(self, *args):
            super().__init__(*args)
            self.tracker = keras.metrics.Mean(name="tracked")

        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
            loss = super().compute_loss(x, y, y_pred, sample_weight)
            self.tracker.update_state(loss)
            return loss

    def build():
        x = keras.Input([2])
        model = Tracked(x, [layers.Dense(1, kernel_regularizer="l2")(x), layers.Dense(1)(x)])
        model.compile(keras.optimizers.SGD(0.01), ["mse", keras.losses.Huber(reduction="sum")])
        return model

    def transform(batch):
        return batch["x"], (batch["y"][:, None],) * 2

    model, oracle = twins(build)
    history = model.fit(make_feed().distribute(strategy, transform), verbose=0).history
    expected = oracle.fit(as_dataset(global_batches(1)[0], transform), verbose=0, shuffle=False)
    # The weights of tf-keras include the tracker's sums.
    for weights, same in zip(model.trainable_weights, oracle.trainable_weights, strict=True):
        assert_close(weights.numpy(), same.numpy())
    assert_close(history["loss"], expected.history["loss"])
    assert_close(history["tracked"], expected.history["loss"])


def check_nested_losses():
    """Loss objects within a function, another Loss, a layer and a metric, and a step's own log."""
    squared, summed = keras.losses.MeanSquaredError(), keras.losses.Huber(reduction="sum")

    class Outer(keras.losses.Loss):
        def call(self, y, predicted):
            return squared(y, predicted)

    class Pull(layers.Layer):
        def call(self, x):
            self.add_loss(squared(tf.ones_like(x), x))
            return x

    class Guided(keras.Model):
        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
                loss += tf.nn.scale_regularization_loss(tf.nn.l2_loss(self.trainable_weights[0]))
            self.optimizer.apply(
                tape.gradient(loss, self.trainable_weights), self.trainable_weights
            )
            self.metrics[0].update_state(loss)
            return {"loss": self.metrics[0].result()}

    def build():
        x = keras.Input([2])
        model = Guided(x, [Pull()(layers.Dense(1)(x)), layers.Dense(1)(x)])
        losses = [lambda y, p: squared(y, p) + summed(y, p) / 9, Outer(reduction="sum")]
        model.compile(keras.optimizers.SGD(0.02), losses)
        return model

    def transform(batch):
        return batch["x"], (batch["y"][:, None],) * 2

    model, oracle = twins(build)
    history = model.fit(make_feed().distribute(strategy, transform), verbose=0).history
    steps, losses = global_batches(1)[0], []
    for data in as_dataset(steps, transform):
        oracle.reset_metrics()
        losses.append(oracle.train_step(data)["loss"])
    assert_same_weights(model, oracle)
    assert_close(history["loss"], np.average(losses, weights=[len(ids) for ids in steps]))


def check_ignored_class():
    """Some replicas have no label that counts. A metric that is one number is weighed by rows."""

    def first(_, predicted):
        return tf.reduce_mean(predicted[:, 0])

    def build():
        model = keras.Sequential([keras.Input([2]), layers.Dense(3)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
        metrics = [first, keras.losses.MeanAbsoluteError(name="error")] if IS_KERAS_3 else [first]
        model.compile(keras.optimizers.SGD(0.1), loss, metrics=metrics)
        return model

    def transform(batch):
        return batch["x"], tf.where(batch["id"] % 4 == 0, batch["y"], -1.0)[:, None]

    of_rows = ["first", "val_first", "error", "val_error"]
    model, oracle = compare(build, transform, ignored=of_rows)
    logs = model.evaluate(make_feed().distribute(strategy, transform), verbose=0, return_dict=True)
    expected = oracle.evaluate(as_dataset([TABLE["id"]], transform), verbose=0, return_dict=True)
    for name in logs.keys() - {"loss"}:
        assert_close(logs[name], expected[name], err_msg=name)


def check_static_size():
    sizes = []

    def transform(batch):
        sizes.append(batch["x"].shape[0])
        return pairs(batch)

    with strategy.scope():
        model = line_model()
    model.fit(make_feed(tail="drop").distribute(strategy, transform), verbose=0)
    whole = make_feed(tail="drop", batch_size=BATCH_SIZE * strategy.num_replicas_in_sync)
    model.fit(whole.dataset().map(transform), verbose=0)
    assert sizes == [BATCH_SIZE, BATCH_SIZE, BATCH_SIZE * strategy.num_replicas_in_sync, BATCH_SIZE]


def check_fixed_divisor():
    loss = lambda y, p: tf.nn.compute_average_loss((y - p)[:, 0] ** 2, global_batch_size=32)  # noqa: E731
    compare(lambda: line_model(loss=loss), pairs)


def check_optimizers():
    def scaled():
        return keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.05))

    for make in (scaled, lambda: keras.optimizers.AdamW(0.05, use_ema=True, ema_momentum=0.5)):
        compare(lambda make=make: line_model(optimizer=make()), pairs)


def check_ragged():
    class Bags(keras.Model):
        def __init__(self):
            super().__init__()
            self.table = self.add_weight(name="table", shape=[4, 1], initializer="ones")

        def call(self, tokens):
            return tf.reduce_sum(tf.gather(tf.convert_to_tensor(self.table), tokens), axis=1)

    def build():
        model = Bags()
        model.compile(keras.optimizers.SGD(0.05), "mse")
        return model

    compare(build, lambda batch: (tf.ragged.range(batch["id"] % 5), batch["y"][:, None]))


def check_eager():
    compare(lambda: line_model(metrics=["mae"], run_eagerly=True), pairs)

    def die(epoch, _):
        if epoch == 1:
            raise InterruptedError

    def fit_unbuilt(folder, *callbacks):
        with strategy.scope():
            model = keras.Sequential([layers.Dense(1, kernel_initializer="ones")])
            model.compile("adam", "mse", metrics=["mae"], run_eagerly=True)
        feed = make_feed()
        callbacks = [treadle.keras.BackupAndRestore(f"{out}/{folder}", feed), *callbacks]
        data = feed.distribute(strategy, pairs)
        history = model.fit(data, epochs=2, callbacks=callbacks, verbose=0)
        return history.history, [each.tolist() for each in model.get_weights()]

    with pytest.raises(InterruptedError):
        fit_unbuilt("eager", keras.callbacks.LambdaCallback(on_epoch_begin=die))
    assert_same_on_all_workers([0])  # waits for the chief's save
    assert tf.io.gfile.listdir(f"{out}/eager") == ["backup.zip"]
    assert fit_unbuilt("eager") == fit_unbuilt("whole")


def check_dataset():
    """A batch of dataset() is the global batch, and still each row counts once."""
    mean_id = keras.metrics.MeanMetricWrapper
    with strategy.scope():
        model = line_model(metrics=[mean_id(lambda y, _: y, name="id")], loss=lambda y, p: 0 * p)
    dataset = make_feed(batch_size=24).dataset().map(lambda b: (b["x"], b["id"][:, None]))
    history = model.fit(dataset.prefetch(2), epochs=2, verbose=0).history
    assert_close(history["id"], [TABLE["id"].mean()] * 2)
    assert 2 * len(TABLE["id"]) / 24 <= model.optimizer.iterations.numpy() <= 2 * 6


def check_unequal_epochs():
    """A position makes the first epoch short. Keras would cut the later ones to its length."""
    with strategy.scope():
        model = line_model()
    feed, steps = make_feed(weight="real"), [len(each) for each in global_batches(3)]
    batches = iter(feed.distribute(strategy))
    for _ in range(3):
        next(batches)
    position = feed.state_dict(steps=3)
    list(batches)
    resumed = make_feed()
    resumed.load_state_dict(position)
    model.fit(resumed.distribute(strategy, pairs), epochs=3, verbose=0)
    assert model.optimizer.iterations.numpy() == sum(steps) - 3


def check_arrays():
    """Keras's own loop runs on data that is not a feed's."""
    with strategy.scope():
        model = click_model(metrics=["accuracy"])
    data = as_dataset(np.arange(96).reshape(3, 32), clicks)
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    history = model.fit(data.with_options(options), epochs=2, verbose=0, shuffle=False).history
    assert_same_on_all_workers([*model.get_weights(), *history.values()])
    model, oracle = twins(line_model)
    arrays = pairs(TABLE)
    logs = model.fit(make_feed().distribute(strategy, pairs), validation_data=arrays).history
    oracle.set_weights(model.get_weights())
    assert_close(logs["val_loss"], oracle.evaluate(*arrays, verbose=0))


def serve(path, x):
    loaded = tf.saved_model.load(path)
    return loaded.serve(x)


def check_callbacks():
    with strategy.scope():
        model = click_model(metrics=[keras.metrics.AUC(name="auc")])
    # No epoch can improve by this much, so each callback acts as early as it can.
    stubborn = {"monitor": "val_loss", "min_delta": 9}
    best = f"{out}/new/best.keras"
    tf.io.gfile.makedirs(out)
    history = model.fit(
        make_feed().distribute(strategy, clicks),
        validation_data=make_feed().distribute(strategy, clicks),
        epochs=9,
        callbacks=[
            keras.callbacks.ModelCheckpoint(
                best if IS_KERAS_3 else f"{out}/new/best", save_weights_only=not IS_KERAS_3
            ),
            keras.callbacks.ReduceLROnPlateau(patience=1, factor=0.5, **stubborn),
            keras.callbacks.EarlyStopping(patience=2, **stubborn),
            keras.callbacks.TensorBoard(f"{out}/board", update_freq=2),
            keras.callbacks.CSVLogger(f"{out}/log.csv"),
            keras.callbacks.BackupAndRestore(f"{out}/stock"),
        ],
    )
    assert history.epoch == [0, 1, 2]
    assert_close(model.optimizer.learning_rate.numpy(), 0.3 / 4)
    assert [line[:2] for line in tf.io.gfile.GFile(f"{out}/log.csv")] == ["ep", "0,", "1,", "2,"]
    assert len(tf.io.gfile.glob(f"{out}/board/validation/events*")) == 1
    x = clicks({name: tf.constant(column) for name, column in TABLE.items()})[0]
    expected = model(x)
    if not IS_KERAS_3:
        return
    assert_close(keras.models.load_model(best)(x), expected)
    model.save(f"{out}/all.keras")
    model.save_weights(f"{out}/all.weights.h5")
    model.export(f"{out}/all", verbose=False)
    assert_close(keras.models.load_model(f"{out}/all.keras")(x), expected)
    assert_close(serve(f"{out}/all", x), expected)
    if treadle.task().is_chief:
        model.save(f"{out}/chief.keras")
        model.export(f"{out}/chief", verbose=False)
    assert_same_on_all_workers([0])
    assert_close(keras.models.load_model(f"{out}/chief.keras")(x), expected)
    assert_close(serve(f"{out}/chief", x), expected)
    model.load_weights(f"{out}/all.weights.h5")


def check_refusals():
    with strategy.scope():
        model = line_model()
    feed = make_feed()
    with pytest.raises(treadle.Error, match=r"use feed\.distribute"):
        model.fit(feed.dataset().map(pairs).cache())
    with pytest.raises(treadle.Error, match=r"within strategy\.scope"):
        line_model().fit(feed.distribute(strategy, pairs))
    with pytest.raises(treadle.Error, match=r"feed\.results"):
        model.predict(feed.distribute(strategy, pairs))
    outside = line_model()
    for method in (outside.fit, outside.evaluate):
        with pytest.raises(treadle.Error, match=r"within strategy\.scope"):
            method(feed.dataset().map(pairs))
    if IS_KERAS_3:
        with strategy.scope():
            outside.compile("sgd", "mse")
        with pytest.raises(treadle.Error, match=r"within strategy\.scope"):
            outside.fit(make_feed(shard=False).dataset().map(pairs))
        model.compile("sgd", "mse")
        with pytest.raises(treadle.Error, match=r"call compile\(\), within strategy\.scope"):
            model.fit(feed.distribute(strategy, pairs))


for check in checks:
    globals()[f"check_{check}"]()
    print("passed", check, flush=True)
