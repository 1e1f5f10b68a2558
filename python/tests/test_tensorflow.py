import os
from concurrent.futures import ThreadPoolExecutor, wait

import keras
import numpy as np
import pytest
import tensorflow as tf

from treadle import Feature, Feed


def address_of(tensor):
    # Only recent tensors have __dlpack__ themselves.
    class Lender:
        def __dlpack__(self, **_):
            return tf.experimental.dlpack.to_dlpack(tensor)

    return np.from_dlpack(Lender()).ctypes.data


def test_making_a_dataset_logs_no_warning(table, caplog):
    next(iter(table.feed().dataset()))
    assert [record.getMessage() for record in caplog.records] == []


def test_inferring_features_in_a_traced_function_logs_no_warning(tmp_path, caplog):
    """ParameterServerStrategy traces what `create_per_worker_dataset` is given."""
    path = tmp_path / "rows.csv"
    path.write_text("id\n7\n")

    @tf.function
    def first_id():
        batches = Feed(path, batch_size=1).distribute(tf.distribute.get_strategy())
        return next(iter(batches))["id"][0]

    assert first_id() == 7
    assert [record.getMessage() for record in caplog.records] == []


def test_a_tensors_data_lies_inside_the_ring(table, ring_ranges):
    feed = table.feed()
    seen = 0
    for batch in feed.dataset():
        spans = ring_ranges()
        for name in ("id", "vector"):
            start = address_of(batch[name])
            end = start + batch[name].numpy().nbytes - 1
            assert any(start in span and end in span for span in spans)
        # A computed tensor is outside the ring, which shows that the check can fail.
        assert not any(address_of(batch["vector"] + 1) in span for span in spans)
        seen += 1
    assert seen == 250
    assert feed.stats()["copied_batches"] == 0


@pytest.mark.parametrize(
    ("transform", "keeps_order"),
    [
        pytest.param(lambda d: d, True, id="plain"),
        pytest.param(lambda d: d.shuffle(100), False, id="shuffle"),
        pytest.param(lambda d: d.prefetch(200), True, id="deep prefetch"),
        pytest.param(lambda d: d.unbatch().batch(3000), True, id="unbatch"),
        pytest.param(lambda d: d.unbatch().shuffle(2000).batch(7), False, id="shuffled rows"),
        pytest.param(lambda d: d.rebatch(2500), True, id="rebatch"),
        pytest.param(lambda d: d.cache().repeat(2).skip(250), True, id="cache"),
        pytest.param(
            lambda d: d.map(
                lambda batch: {k: tf.gather(v, tf.range(19, -1, -1)) for k, v in batch.items()},
                num_parallel_calls=8,
            ),
            False,
            id="gather",
        ),
    ],
)
def test_transformations_neither_hang_nor_change_values(table, transform, keeps_order):
    ids = table.ids_of(transform(table.feed().dataset()))
    assert (ids if keeps_order else sorted(ids)) == list(range(table.rows))


def test_a_cache_outlives_the_ring_and_later_feeds(table):
    cached = table.feed().dataset().cache()
    for _ in cached:
        pass
    table.ids_of(table.feed(shuffle=True).dataset())
    assert table.ids_of(cached) == list(range(table.rows))


def test_big_batches_are_not_copied_for_a_slow_consumer(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "part")) as writer:
        writer.write(b"")
    wide = Feature("float32", [4 << 20], default=1)
    feed = Feed(tmp_path, {"x": wide}, batch_size=1, epochs=20)
    options = tf.data.Options()
    options.autotune.enabled = False  # it deepens prefetching as the machine's load varies
    for batch in feed.dataset().prefetch(1).with_options(options):
        assert np.sort(batch["x"])[0, 0] == 1
    assert (feed.stats()["batches"], feed.stats()["copied_batches"]) == (20, 0)


def test_waits_may_run_ahead_of_takes(table):
    options = tf.data.Options()
    options.experimental_optimization.filter_parallelization = True
    assert table.ids_of(table.feed().dataset().with_options(options)) == list(range(table.rows))


def test_shapes_are_static_and_sharding_is_off(table):
    assert table.feed().dataset().element_spec["vector"] == tf.TensorSpec([None, 6], tf.float32)
    padded = table.feed(tail="pad", weight="w").dataset()
    assert padded.element_spec["w"] == tf.TensorSpec([20], tf.float32)
    policy = padded.options().experimental_distribute.auto_shard_policy
    assert policy == tf.data.experimental.AutoShardPolicy.OFF


def test_iterations_can_be_repeated_overlapped_and_abandoned(table, ring_ranges):
    dataset = table.feed().dataset()
    next(iter(dataset))
    before = len(os.listdir("/proc/self/fd")), len(ring_ranges())
    for _ in range(10):
        next(iter(dataset))
    pairs = tf.data.Dataset.zip(dataset, dataset.repeat())
    total = tf.function(
        lambda: pairs.reduce(np.int64(0), lambda n, p: n + tf.reduce_sum(p[0]["id"] + p[1]["id"]))
    )
    assert total() == table.rows * (table.rows - 1)
    assert (len(os.listdir("/proc/self/fd")), len(ring_ranges())) == before


def test_a_stalled_source_is_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    feed = Feed(tmp_path / "pipe", {"x": Feature("int32")}, batch_size=10_000)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(lambda: [x for batch in feed.dataset() for x in batch["x"].numpy()])
        with open(tmp_path / "pipe", "w") as pipe:
            pipe.write("x\n" + "".join(f"{i}\n" for i in range(200_000)))
            pipe.flush()
            # By then the op has returned without a batch more than once.
            while feed.stats()["wait_seconds"] < 0.5:
                assert not wait([reading], timeout=0.05).done
            pipe.write("200000\n")
        assert reading.result() == list(range(200_001))


def test_examples_give_what_parse_example_gives(tmp_path):
    random = np.random.default_rng(0)
    records = []
    for i in range(300):
        example = tf.train.Example()
        values = example.features.feature
        values["ints"].int64_list.value.extend(random.integers(-(2**63), 2**63, 4) >> (i % 64))
        values["blob"].bytes_list.value.append(random.bytes(i * 3))
        values["list"].int64_list.value.extend(range(i % 5))
        values["words"].bytes_list.value.extend(random.bytes(n * 11) for n in range(i % 4))
        if i % 3:
            values["maybe"].float_list.value.append(random.normal())
        records.append(example.SerializeToString())
    with tf.io.TFRecordWriter(str(tmp_path / "part"), "GZIP") as writer:
        for record in records:
            writer.write(record)
    expected = tf.io.parse_example(
        records,
        {
            "ints": tf.io.FixedLenFeature([2, 2], tf.int64),
            "blob": tf.io.FixedLenFeature([], tf.string),
            "list": tf.io.RaggedFeature(tf.int64),
            "words": tf.io.RaggedFeature(tf.string),
            "maybe": tf.io.FixedLenFeature([], tf.float32, -1.0),
        },
    )
    features = {
        "ints": Feature(tf.int64, [2, 2]),
        "blob": Feature(tf.string),
        "list": Feature(tf.int64, [None]),
        "words": Feature(tf.string, [None]),
        "maybe": Feature(tf.float32, default=-1),
    }
    feed = Feed(tmp_path, features, batch_size=64)

    def rows(value):
        if hasattr(value, "row_splits") and not isinstance(value, tf.RaggedTensor):
            return [part.tolist() for part in np.split(value.values, value.row_splits[1:-1])]
        return value.to_list() if hasattr(value, "to_list") else np.asarray(value).tolist()

    for batches in (list(feed.dataset()), list(feed)):
        for name, wanted in expected.items():
            assert [row for batch in batches for row in rows(batch[name])] == rows(wanted), name


def test_bad_data_is_a_data_loss_error(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "part")) as writer:
        writer.write(b"")
        writer.write(b"payload")
    (tmp_path / "part").write_bytes((tmp_path / "part").read_bytes().replace(b"pay", b"PAY"))
    feed = Feed(tmp_path, {"x": Feature("int64", default=0)}, batch_size=1)
    with pytest.raises(tf.errors.DataLossError, match="part, byte 16: the record's checksum"):
        list(feed.dataset())
    with pytest.raises(tf.errors.CancelledError, match="part, byte 16: the record's checksum"):
        list(feed.dataset().ignore_errors())


def test_keras_fits_every_epoch_in_full(table):
    feed = table.feed(batch_size=500, shuffle=True)
    model = keras.Sequential([keras.Input([6]), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    # Keras 2's optimizer also counts the step that finds the end of the data.
    steps = []
    count = keras.callbacks.LambdaCallback(on_train_batch_end=lambda n, logs: steps.append(n))
    dataset = feed.dataset().map(lambda b: (b["vector"], b["id"]))
    model.fit(dataset, epochs=3, verbose=0, shuffle=False, callbacks=[count])
    assert steps == list(range(10)) * 3
