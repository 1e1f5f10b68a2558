"""TFRecord files, with TensorFlow's own parsers as the oracle."""

import gzip
import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.io import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)

import treadle
from treadle import Context, Feature, FeatureList, Feed
from treadle._feature import from_description
from treadle._schema import Schema

PUBLIC_FILES = Path(__file__).resolve().parents[3] / "shared" / "data"
KINDS = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}


def ints(*values):
    return tf.train.Feature(int64_list={"value": values})


def floats(*values):
    return tf.train.Feature(float_list={"value": values})


def strings(*values):
    return tf.train.Feature(bytes_list={"value": values})


def record(context=None, **lists):
    """Without lists, this is an Example too."""
    message = tf.train.SequenceExample(context={"feature": context or {}})
    for name, steps in lists.items():
        message.feature_lists.feature_list[name].CopyFrom(tf.train.FeatureList(feature=steps))
    return message.SerializeToString()


@pytest.fixture
def write(tmp_path):
    def write(records):
        with tf.io.TFRecordWriter(str(tmp_path / "part")) as writer:
            for each in records:
                writer.write(each)
        return tmp_path / "part"

    return write


def arrays(value):
    if isinstance(value, treadle.Ragged):
        return [*arrays(value.values), value.row_splits]
    if isinstance(value, tf.RaggedTensor):
        return [*arrays(value.values), value.row_splits.numpy()]
    if isinstance(value, tf.SparseTensor):
        return [value.values.numpy(), value.indices.numpy(), value.dense_shape.numpy()]
    return [np.asarray(value)]


def assert_same(batches, expected):
    batches, expected = list(batches), list(expected)
    assert len(batches) == len(expected) > 0
    for batch, wanted in zip(batches, expected, strict=True):
        assert batch.keys() == wanted.keys()
        for name in wanted:
            for got, want in zip(arrays(batch[name]), arrays(wanted[name]), strict=True):
                np.testing.assert_array_equal(got, want, err_msg=name, strict=True)


def parsed(records, batch_size, context, lists=None, drop_remainder=False):
    def parse(batch):
        if lists is None:
            return tf.io.parse_example(batch, context)
        from_context, from_lists, _ = tf.io.parse_sequence_example(batch, context, lists)
        return {**from_context, **from_lists}

    batches = tf.data.Dataset.from_tensor_slices(records).batch(batch_size, drop_remainder)
    return batches.map(tf.autograph.experimental.do_not_convert(parse))


def as_lists(spec):
    return {name: FeatureList(feature) for name, feature in spec.items()}


def partitioned_values(random):
    """Rows of pairs of values, with every way to say where the rows are."""
    lengths = 2 * random.integers(0, 3, 2 * random.integers(0, 3))
    splits = np.concatenate([[0], np.cumsum(lengths)])
    return {
        "values": floats(*random.normal(size=splits[-1])),
        "lengths": ints(*lengths),
        "halves": ints(*lengths // 2),
        "splits": ints(*splits),
        "starts": ints(*splits[:-1]),
        "limits": ints(*splits[1:]),
        "ids": ints(*np.repeat(np.arange(len(lengths)), lengths)),
        "groups": ints(len(lengths) // 2, 0, len(lengths) // 2),
        "shuffled": ints(*random.permutation(splits[-1])),
    }


def partitioned_spec(splits_dtype):
    lengths, pairs = RaggedFeature.RowLengths("lengths"), RaggedFeature.UniformRowLength(2)
    partitions = {
        "by_lengths": [lengths],
        "by_splits": [RaggedFeature.RowSplits("splits")],
        "by_starts": [RaggedFeature.RowStarts("starts")],
        "by_limits": [RaggedFeature.RowLimits("limits")],
        "by_ids": [RaggedFeature.ValueRowIds("ids")],
        "pairs": [pairs],
        "rows_of_pairs": [RaggedFeature.RowLengths("halves"), pairs],
        "pairs_of_rows": [pairs, lengths],
        "groups_of_rows": [RaggedFeature.RowLengths("groups"), lengths],
    }
    return {
        name: RaggedFeature(tf.float32, "values", each, splits_dtype)
        for name, each in partitions.items()
    }


def examples():
    random = np.random.default_rng(0)
    for i in range(23):
        values = {
            **partitioned_values(random),
            "square": ints(*random.integers(-(2**63), 2**63, 4) >> (3 * i)),
            "blob": strings(random.bytes(3 * i)),
        }
        if i % 3 and i > 5:  # the first batch has none of these
            values["maybe"] = floats(1, float("nan"))
            values["word"] = strings(b"w")
            values["list"] = ints(*range(i % 5))
            values["words"] = strings(*(random.bytes(11 * n) for n in range(i % 4)))
            values["triples"] = ints(*range(3 * (i % 4)))
        yield record(values)


DENSE = {
    "square": FixedLenFeature([2, 2], tf.int64),
    "blob": FixedLenFeature([], tf.string),
    "maybe": FixedLenFeature([2, 1], tf.float32, [-1, 0.1]),
    "word": FixedLenFeature([], tf.string, "é"),
}
WITH_A_NUMPY_FORM = {
    **DENSE,
    "list": RaggedFeature(tf.int64),
    "renamed": RaggedFeature(tf.float32, "values", [RaggedFeature.UniformRowLength(2)], tf.int64),
    "words": FixedLenSequenceFeature([], tf.string, True, "pad\0"),
    "triples": FixedLenSequenceFeature([3], tf.int64, True, -1),
}
EXAMPLE_SPECS = {
    "dense": DENSE,
    "padded and ragged": WITH_A_NUMPY_FORM,
    "sparse": {
        "list": VarLenFeature(tf.int64),
        "words": VarLenFeature(tf.string),
        "vector": SparseFeature("shuffled", "values", tf.float32, 20),
        "as_it_is": SparseFeature("shuffled", "values", tf.float32, 20, already_sorted=True),
        "matrix": SparseFeature(["shuffled", "ids"], "values", tf.float32, [20, 5]),
    },
    "partitions": partitioned_spec(tf.int32),
    "wide partitions": partitioned_spec(tf.int64),
}


@pytest.mark.parametrize("tail", ["keep", "drop"])
@pytest.mark.parametrize("name", EXAMPLE_SPECS)
def test_a_specification_gives_what_parse_example_gives(write, name, tail):
    records, spec = list(examples()), EXAMPLE_SPECS[name]
    expected = parsed(records, 5, spec, drop_remainder=tail == "drop")
    dataset = Feed(write(records), spec, batch_size=5, tail=tail).dataset()
    assert_same(dataset, expected)
    assert dataset.element_spec == expected.element_spec


def test_distributed_batches_are_the_same(write):
    records = list(examples())
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    for name in ("padded and ragged", "sparse", "partitions"):
        feed = Feed(write(records), EXAMPLE_SPECS[name], batch_size=5)
        expected = parsed(records, 5, EXAMPLE_SPECS[name])
        distributed = feed.distribute(strategy)
        assert_same(distributed, expected)
        assert distributed.element_spec == expected.element_spec


def test_numpy_has_the_same_arrays_or_says_why_not(write):
    records = list(examples())
    path = write(records)
    expected = parsed(records, 5, WITH_A_NUMPY_FORM)
    assert_same(Feed(path, WITH_A_NUMPY_FORM, batch_size=5), expected)
    assert_same(
        Feed(path, {"list": VarLenFeature(tf.int64)}, batch_size=5),
        parsed(records, 5, {"list": RaggedFeature(tf.int64, row_splits_dtype=tf.int64)}),
    )
    for feature in (EXAMPLE_SPECS["sparse"]["vector"], EXAMPLE_SPECS["partitions"]["by_ids"]):
        with pytest.raises(treadle.Error, match=r"'x' .* no NumPy form; use feed.dataset"):
            iter(Feed(path, {"x": feature}, batch_size=5))


def test_specifications_mix_with_features_and_a_weight(write):
    path = write([record({"a": ints(1, 2, 3, 4), "b": ints()})])
    features = {
        "z": RaggedFeature(tf.int64, "a"),
        "b": Feature("uint8", default=9),
        "a": Feature("float64", [None, 2]),
    }
    feed = Feed(path, features, batch_size=2, tail="pad", weight="real")
    expected = {
        "z": tf.ragged.constant([[1, 2, 3, 4]] * 2, tf.int64, row_splits_dtype=tf.int32),
        "b": np.uint8([9, 9]),
        "a": tf.ragged.constant([[[1, 2], [3, 4]]] * 2, tf.float64, ragged_rank=1),
        "real": np.float32([1, 0]),
    }
    assert_same(feed, [expected])
    assert_same(feed.dataset(), [expected])


def sequence_examples():
    random = np.random.default_rng(1)
    for i in range(23):
        steps = [partitioned_values(random) for _ in range(i % 4 if i > 5 else 0)]
        lists = {name: [step[name] for step in steps] for name in partitioned_values(random)}
        lists["tokens"] = [strings(random.bytes(9 * n)) for n in range(len(steps))]
        if i % 3:
            lists["points"] = [ints(*random.integers(-999, 999, 6)) for _ in steps]
            lists["gaps"] = [tf.train.Feature(), ints(i), ints()][: i % 5]
        yield record({"id": ints(i), "tags": strings(*[b"t"] * (i % 3))}, **lists)


CONTEXT = {"id": FixedLenFeature([], tf.int64), "tags": VarLenFeature(tf.string)}
PADDED_LISTS = {
    "tokens": FixedLenSequenceFeature([], tf.string),
    "points": FixedLenSequenceFeature([3, 2], tf.int64, allow_missing=True),
}
LIST_SPECS = {
    "padded": PADDED_LISTS,
    "sparse": {"gaps": VarLenFeature(tf.int64), "tokens": VarLenFeature(tf.string)},
    "ragged": {"gaps": RaggedFeature(tf.int64), **partitioned_spec(tf.int32)},
}


@pytest.mark.parametrize("tail", ["keep", "drop"])
@pytest.mark.parametrize("name", LIST_SPECS)
def test_feature_lists_give_what_parse_sequence_example_gives(write, name, tail):
    records, lists = list(sequence_examples()), LIST_SPECS[name]
    expected = parsed(records, 5, CONTEXT, lists, drop_remainder=tail == "drop")
    feed = Feed(write(records), {**CONTEXT, **as_lists(lists)}, batch_size=5, tail=tail)
    assert_same(feed.dataset(), expected)
    assert feed.dataset().element_spec == expected.element_spec


def test_feature_lists_are_found_by_name(write):
    records = list(sequence_examples())
    path = write(records)
    assert_same(Feed(path, PADDED_LISTS, batch_size=5), parsed(records, 5, None, PADDED_LISTS))

    features = {
        "tokens": Feature("string", [None]),
        "points": Feature("int64", [None, 3, 2]),
        "gaps": Feature("int64", [None, None]),
    }
    nested = {"gaps": RaggedFeature(tf.int64, row_splits_dtype=tf.int64)}
    _, lists, lengths = tf.io.parse_sequence_example(records, None, {**PADDED_LISTS, **nested})
    for name, steps in lengths.items():
        lists[name] = tf.RaggedTensor.from_tensor(lists[name], steps)
    feed = Feed(path, features, batch_size=99)
    assert_same(feed, [lists])
    assert_same(feed.dataset(), [lists])


def test_steps_are_never_flattened_or_passed_over(write):
    path = write([record(x=[ints(1, 2), ints(3)])])
    for feature, message in [
        (Feature("int64", [None]), r"step 0: it has 2 values.*shape=\[None, None\]"),
        (Feature("int64", [None, 2]), "step 1: it has 1 values"),
        (Feature("int64", default=0), "is a feature list"),
        (VarLenFeature(tf.int64), "wrap .* in treadle.FeatureList"),
    ]:
        with pytest.raises(treadle.DataError, match=f'part, byte 0: feature "x": .*{message}'):
            list(Feed(path, {"x": feature}, batch_size=1))


def test_a_name_in_both_places_must_be_settled(write):
    path = write([record({"x": ints(1, 2)}, x=[ints(3)])])
    any_length = Feature("int64", [None])
    with pytest.raises(treadle.DataError, match=r"pick one with treadle\.Context or"):
        list(Feed(path, {"x": any_length}, batch_size=1))
    features = {"x": Context(any_length), "steps": FeatureList(any_length, key="x")}
    (batch,) = Feed(path, features, batch_size=1)
    assert (batch["x"].values.tolist(), batch["steps"].values.tolist()) == ([1, 2], [3])


EDGE_VALUES = [None, tf.train.Feature(), ints(), floats(), ints(1), ints(1, 2), floats(1)]
EDGE_SPECS = [
    FixedLenFeature([], tf.int64),
    FixedLenFeature([], tf.int64, 7),
    FixedLenFeature([], tf.float32, 7),
    FixedLenFeature([2], tf.int64, [7, 8]),
    RaggedFeature(tf.int64),
    VarLenFeature(tf.float32),
]
EDGE_SEQUENCES = [FixedLenSequenceFeature(shape, tf.int64, True) for shape in ([], [2])]


def assert_same_outcome(feed, parse):
    try:
        expected = parse()
    except tf.errors.InvalidArgumentError:
        with pytest.raises(treadle.DataError, match='feature "x"'):
            list(feed)
    else:
        assert_same(feed.dataset(), [expected])


@pytest.mark.parametrize("spec", EDGE_SPECS + EDGE_SEQUENCES, ids=repr)
def test_what_parse_example_refuses_is_bad_data(write, spec):
    for value in EDGE_VALUES:
        records = [record({} if value is None else {"x": value})]
        feed = Feed(write(records), {"x": spec}, batch_size=1)
        assert_same_outcome(feed, lambda r=records: tf.io.parse_example(r, {"x": spec}))


@pytest.mark.parametrize("spec", EDGE_SPECS, ids=repr)
def test_a_context_follows_parse_sequence_example(write, spec):
    for value in EDGE_VALUES:
        records = [record({} if value is None else {"x": value}, x=[ints(5)])]
        feed = Feed(write(records), {"x": Context(spec)}, batch_size=1)
        assert_same_outcome(feed, lambda r=records: tf.io.parse_sequence_example(r, {"x": spec})[0])


@pytest.mark.parametrize(
    "spec", [*EDGE_SPECS[-2:], *EDGE_SEQUENCES, FixedLenSequenceFeature([], tf.int64)], ids=repr
)
def test_a_step_follows_parse_sequence_example(write, spec):
    for value in EDGE_VALUES:
        records = [record() if value is None else record(x=[value])]
        feed = Feed(write(records), {"x": FeatureList(spec)}, batch_size=1)
        assert_same_outcome(
            feed, lambda r=records: tf.io.parse_sequence_example(r, None, {"x": spec})[1]
        )


@pytest.mark.parametrize(
    ("partition", "first", "second"),
    [
        (RaggedFeature.RowLengths, [1], [3]),
        (RaggedFeature.RowLengths, [3, -1], [2]),
        (RaggedFeature.RowSplits, [0, 1], [0, 2]),
        (RaggedFeature.RowLimits, [3], [2]),
        (RaggedFeature.RowStarts, [0], [1]),
        (RaggedFeature.ValueRowIds, [0], [0, 0, 0]),
        (RaggedFeature.ValueRowIds, [1, 0], [0, 0]),
        (None, [0], [0, 1, 2]),
    ],
)
def test_a_wrong_partition_cannot_move_values_between_records(write, partition, first, second):
    path = write(record({"x": ints(1, 2), "p": ints(*each)}) for each in (first, second))
    if partition is None:
        spec = SparseFeature("p", "x", tf.int64, 9)
    else:
        spec = RaggedFeature(tf.int64, partitions=[partition("p")])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"a record.* of \\?'x"):
        list(Feed(path, {"x": spec}, batch_size=2).dataset())


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (FixedLenFeature([None], tf.int64), "must be known and positive"),
        (FixedLenFeature([2], tf.int64, 7), "default_value has 1 values, but needs 2"),
        (FixedLenFeature([], tf.int64, "7"), "does not fit in int64"),
        (FixedLenSequenceFeature([2], tf.int64, True, [1, 2]), "has 2 values, but needs 1"),
        (VarLenFeature(tf.int32), "treadle.Feature reads int32"),
        (SparseFeature(["i", "j"], "v", tf.int64, 5), "one number for each index_key"),
        (SparseFeature("i", "", tf.int64, 5), "a key must be a name"),
        (FeatureList(FixedLenFeature([], tf.int64)), "use FixedLenSequenceFeature"),
        (FeatureList(Feature("int64")), "start its shape with None"),
        (Context(Feature("int64", [None, None])), "only a feature list"),
        (Context(FixedLenSequenceFeature([], tf.int64)), "needs allow_missing=True"),
    ],
)
def test_bad_specifications_are_refused_at_once(feature, message):
    with pytest.raises(treadle.Error, match=f"feature 'x': .*{message}"):
        Feed("unread", {"x": feature}, batch_size=1)


def test_a_specification_does_not_start_tensorflows_runtime():
    script = """if True:
        import tensorflow as tf, treadle
        spec = {"a": tf.io.FixedLenFeature([], tf.int64, 1),
                "b": tf.io.FixedLenSequenceFeature([], tf.string, True, "-")}
        treadle.Feed("unread", spec, batch_size=1)
        tf.config.threading.set_inter_op_parallelism_threads(1)  # refused once it has started
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_specification_reads_csv_by_header_name(tmp_path):
    (tmp_path / "part").write_text("name,age,score\nann,3,\nbo,4,0.5\n")
    spec = {
        "score": FixedLenFeature([], tf.float32, -1),
        "age": FixedLenFeature([1], tf.int64),
        "name": FixedLenFeature([], tf.string),
    }
    expected = {
        "score": np.float32([-1, 0.5]),
        "age": np.int64([[3], [4]]),
        "name": tf.constant(["ann", "bo"]),
    }
    assert_same(Feed(tmp_path, spec, batch_size=9).dataset(), [expected])
    with pytest.raises(treadle.Error, match="variable length"):
        list(Feed(tmp_path, {"age": VarLenFeature(tf.int64)}, batch_size=9))


@pytest.mark.parametrize(
    ("described", "feature"),
    [
        ('"dtype": 9', Feature("int64")),
        ('"dtype": 7, "default": [null]', Feature("string", default=b"")),
        (
            '"dtype": 10, "columns": [{}], "default": ["AA=="]',
            Feature("bool", columns=0, default=0),
        ),
        (
            '"dtype": 4, "shape": [2], "columns": [{"index": 3}, {"name": "b"}],'
            '"default": ["AQ==", "/w=="]',
            Feature("uint8", [2], columns=[3, "b"], default=[1, 255]),
        ),
        ('"dtype": 2, "default": ["AAAAAAAA+H8="]', Feature("float64", default=float("nan"))),
        ('"dtype": 1, "ragged": true, "shape": [3]', Feature("float32", [None, 3])),
        ('"dtype": 9, "place": "context"', Context(Feature("int64"))),
        (
            '"dtype": 7, "ragged": true, "nested": true, "place": "lists", "key": "k"',
            FeatureList(Feature("string", [None, None]), key="k"),
        ),
    ],
)
def test_a_description_gives_its_feature_back(described, feature):
    name, found = from_description(json.loads(f'{{"name": "x", {described}}}'))
    assert Schema({name: found}, None).described == Schema({"x": feature}, None).described


def specs_for(messages):
    """Gives the dtype of each key of some maps of lists of Features, and its one length if any."""
    dtypes, lengths = {}, {}
    for message in messages:
        for name, features in message.items():
            for feature in features:
                if kind := feature.WhichOneof("kind"):
                    dtypes[name] = KINDS[kind]
                    lengths.setdefault(name, set()).add(len(getattr(feature, kind).value))
    return dtypes, {name: min(each) for name, each in lengths.items() if len(each) == 1}


@pytest.mark.parametrize(
    ("name", "compression"),
    [
        ("tfx/taxi-tfrecord/data_tfrecord-00000-of-00002.gz", gzip),
        ("tfx/taxi-tfrecord/data_tfrecord-00001-of-00002.gz", gzip),
        ("tfx/sequence-tfrecord/data_tfrecord-00000-of-00001.gz", gzip),
        ("tensorflow-hadoop/tf-records/part-m-00000", None),
        ("tensorflow-hadoop/zipped-tf-records/part-m-00000.gz", gzip),
        ("dareblopy/test-small-r00.tfrecords", None),
        ("dareblopy/test-small-gzip-r00.tfrecords", zlib),
    ],
)
def test_files_that_others_wrote(tmp_path, name, compression):
    path = PUBLIC_FILES / name
    if not path.exists():
        pytest.skip(f"the public test file {path} is absent")
    plain = tmp_path / "plain"
    plain.write_bytes(
        compression.decompress(path.read_bytes()) if compression else path.read_bytes()
    )
    path = plain if compression is zlib else path
    (records,) = tf.data.TFRecordDataset(str(plain)).batch(1 << 16)
    messages = [tf.train.SequenceExample.FromString(each) for each in records.numpy()]
    dtypes, lengths = specs_for({k: [v] for k, v in m.context.feature.items()} for m in messages)
    list_dtypes, _ = specs_for(
        {k: v.feature for k, v in m.feature_lists.feature_list.items()} for m in messages
    )
    assert lengths
    assert bool(list_dtypes) == ("sequence" in name)

    fixed = {
        key: FixedLenFeature([n], dtypes[key], ["?" if dtypes[key] == tf.string else -1] * n)
        for key, n in lengths.items()
        if n
    }
    assert_same(Feed(path, fixed, batch_size=999).dataset(), parsed(records, 999, fixed))
    for kind in (VarLenFeature, RaggedFeature):
        context = {key: kind(dtype) for key, dtype in dtypes.items()}
        lists = {key: kind(dtype) for key, dtype in list_dtypes.items()}
        feed = Feed(path, {**context, **as_lists(lists)}, batch_size=999)
        assert_same(feed.dataset(), parsed(records, 999, context, lists or None))
