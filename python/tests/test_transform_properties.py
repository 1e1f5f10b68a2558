"""Random features with random transforms, in every format, against the Keras layers."""

import csv
import os
import random
from dataclasses import dataclass
from itertools import pairwise

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import treadle

SEEDS = range(int(os.environ.get("TRANSFORM_SEEDS", "12")))
FLOATS = [0.0, -0.0, 0.1, -7.9, 42.9, -1.0, -2.0, 1e-40, -1e-40, 1.2e-38, 2.0**63, -1e30, 3e38]
INTEGERS = [0, -1, -7, 42, 4095, 4096, 16_777_219, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
SHAPES = {
    "csv": [(), (), (3,), (2, 2), (11,)],
    "tfrecord": [(), (3,), (2, 2), (None,), (None, 2)],
    "parquet": [(), (), (3,), (11,), (None,), (None, None)],
}


def draw_value(rng, dtype):
    if dtype == "string":
        size = rng.choice([rng.randrange(18), rng.randrange(30), 8, 8, rng.randrange(200)])
        return "".join(rng.choices("ab7-é", k=size))
    if dtype.startswith("float"):
        choices = [rng.choice(FLOATS), rng.uniform(-1, 9), 10 ** rng.uniform(-9, 9)]
        return np.dtype(dtype).type(rng.choice([*choices, rng.randrange(9000)])).item()
    if dtype == "bool":
        return rng.random() < 0.5
    limits = np.iinfo(dtype)
    value = rng.choice([rng.choice(INTEGERS), rng.randrange(-20, 6000), rng.getrandbits(40)])
    return min(max(value, limits.min), limits.max)


def draw_transform(rng, dtype, shape, values):
    """Returns a transform, the layer that should equal it, and the dtype that they give."""
    kinds = ["hash"] + ["lookup"] * (not dtype.startswith("float"))
    kinds += ["bucketize", "normalize"] * (dtype != "string")
    kind, mask = rng.choice(kinds), rng.choice([None, rng.choice(values)])
    if kind == "hash":
        bins = rng.choice([1, 2, 1000, 2**20, 2**40 + 1])
        salt = rng.choice([None, None, rng.getrandbits(63), (133, 137)])
        layer = keras.layers.Hashing(bins, mask_value=mask, salt=salt)
        return treadle.Hash(bins, salt=salt, mask=mask), layer, "int64"
    if kind == "lookup":
        is_text = dtype == "string"
        mask = mask if is_text or mask is None else int(mask)
        known = sorted({each if is_text else int(each) for each in values} - {mask})
        oov = rng.choice([0, 1, 1, 2, 7])
        tokens = rng.sample(known, len(known) if oov == 0 else len(known) // 2)
        tokens.append("unused" if is_text else -99)
        layers = keras.layers.StringLookup if is_text else keras.layers.IntegerLookup
        layer = layers(vocabulary=tokens, num_oov_indices=oov, mask_token=mask)
        return treadle.Lookup(tokens, oov=oov, mask=mask), layer, "int64"
    if kind == "bucketize":
        boundaries = sorted(map(float, rng.choices(values, k=rng.randrange(1, 20))))
        return treadle.Bucketize(boundaries), keras.layers.Discretization(boundaries), "int32"
    fixed = [size for size in shape if size]
    sizes = fixed[rng.randrange(len(fixed) + 1) :]
    mean, variance = (
        np.reshape([rng.choice([0, 10 ** rng.uniform(-20, 6)]) for _ in np.ndindex(*sizes)], sizes)
        for _ in range(2)
    )
    axis = tuple(range(-len(sizes), 0)) or None
    layer = keras.layers.Normalization(axis, mean.tolist(), variance.tolist())
    return treadle.Normalize(mean, variance), layer, "float32"


@dataclass
class Column:
    name: str
    dtype: str
    shape: tuple
    default: object
    rows: list
    """Nested lists, with None for a missing value."""
    is_spread: bool
    """Whether each element has a column of its own."""

    @classmethod
    def draw(cls, rng, name, format, count):
        dtypes = ["string", "string", "int64", "float32", "int32", "uint8", "bool", "float64"]
        dtype = rng.choice(dtypes[:4] if format == "tfrecord" else dtypes)
        shape = rng.choice(SHAPES[format])
        pool = [draw_value(rng, dtype) for _ in range(rng.choice([3, 60, 2000]))]
        has_gaps = format != "tfrecord" or not shape
        default = rng.choice(pool) if has_gaps else None
        if format == "csv" and dtype == "string":
            pool = [text or "x" for text in pool]  # an empty cell is a missing value

        def value(sizes):
            if sizes:
                return [value(sizes[1:]) for _ in range(sizes[0] or rng.randrange(4))]
            return None if has_gaps and rng.random() < 0.1 else rng.choice(pool)

        is_spread = format == "csv" or (format == "parquet" and rng.random() < 0.7)
        is_spread = is_spread and None not in shape
        return cls(name, dtype, shape, default, [value(shape) for _ in range(count)], is_spread)

    def filled(self):
        return [self.default if each is None else each for each in flat(self.rows)]

    def stored(self):
        if not self.is_spread:
            return {self.name: self.rows}
        return {
            f"{self.name}{i}": list(each)
            for i, each in enumerate(zip(*map(flat, self.rows), strict=True))
        }

    def feature(self, transform):
        columns = list(self.stored()) if self.is_spread else None
        return treadle.Feature(
            self.dtype, self.shape, columns=columns, default=self.default, transform=transform
        )


def flat(value):
    return [each for item in value for each in flat(item)] if isinstance(value, list) else [value]


def write_csv(rng, path, columns):
    cells = {name: values for column in columns for name, values in column.stored().items()}
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(cells), *zip(*cells.values(), strict=True)])


def write_tfrecord(rng, path, columns):
    lists = {"string": "bytes_list", "int64": "int64_list", "float32": "float_list"}
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in zip(*(column.rows for column in columns), strict=True):
            example = tf.train.Example()
            for column, value in zip(columns, row, strict=True):
                if value is not None:
                    values = [x.encode() if isinstance(x, str) else x for x in flat(value)]
                    feature = example.features.feature[column.name]
                    getattr(feature, lists[column.dtype]).value.extend(values)
            writer.write(example.SerializeToString())


def write_parquet(rng, path, columns):
    arrays = {}
    for column in columns:
        kind = pa.type_for_alias(column.dtype)
        for _ in () if column.is_spread else column.shape:
            kind = pa.list_(kind)
        arrays |= {name: pa.array(values, kind) for name, values in column.stored().items()}
    pq.write_table(
        pa.table(arrays),
        path,
        row_group_size=rng.choice([150, 10_000]),
        use_dictionary=rng.random() < 0.8,
        dictionary_pagesize_limit=rng.choice(
            [500, 1 << 20]
        ),  # a small one gives way to plain pages
        write_batch_size=50,
        data_page_size=rng.choice([200, 1 << 20]),
    )


WRITERS = {"csv": write_csv, "tfrecord": write_tfrecord, "parquet": write_parquet}


def rows_of(values):
    if isinstance(values, tf.RaggedTensor):
        values = treadle.Ragged(values.values, values.row_splits.numpy())
    if not isinstance(values, treadle.Ragged):
        return list(np.asarray(values))
    items, splits = rows_of(values.values), values.row_splits
    return [items[start:end] for start, end in pairwise(splits)]


def bits_of(values):
    values = np.where(np.isnan(values), np.nan, values) if values.dtype.kind == "f" else values
    return values.view(f"i{values.itemsize}")


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("seed", SEEDS)
def test_transforms_equal_kerass_layers_to_the_bit(seed, format, tmp_path):
    rng = random.Random(f"{seed} {format}")
    count = rng.choice([5, 400])
    ids = Column("id", "int64", (), None, list(range(count)), format == "csv")
    columns = [Column.draw(rng, name, format, count) for name in "abcde"]
    WRITERS[format](rng, tmp_path / "part", [ids, *columns])

    features, expected = {"id": ids.feature(None)}, {}
    for column in columns:
        values, dtype, transforms = column.filled(), column.dtype, []
        fixed = [size for size in column.shape if size]
        tensor = tf.reshape(tf.constant(values, dtype), [-1, *fixed])
        for _ in range(rng.choice([1, 1, 2, 3])):
            seen = [each for each in values if each == each] or [draw_value(rng, dtype)]
            transform, layer, dtype = draw_transform(rng, dtype, column.shape, seen)
            served, tensor = transform.layer()(tensor), layer(tensor)
            assert (bits_of(served.numpy()) == bits_of(tensor.numpy())).all()
            values = tensor.numpy().ravel().tolist()
            transforms.append(transform)
        features[column.name], expected[column.name] = column.feature(transforms), tensor.numpy()

    feed = treadle.Feed(
        tmp_path / "part",
        features,
        batch_size=rng.choice([7, 64, 1000]),
        shuffle=rng.random() < 0.5,
        max_bad_rows=rng.choice([0, 0, 1]),
    )
    batches = list(feed.dataset() if rng.random() < 0.3 else feed)
    order = np.argsort(np.concatenate([batch["id"] for batch in batches]))
    assert len(order) == count
    for column in columns:
        rows = [row for batch in batches for row in rows_of(batch[column.name])]
        wanted = expected[column.name].ravel()
        items = [np.ravel(item) for at in order for item in flat(rows[at])]
        got = np.concatenate([wanted[:0], *items])
        assert {item.dtype for item in items} <= {wanted.dtype}, features[column.name]
        assert bits_of(got).tolist() == bits_of(wanted).tolist(), features[column.name]
        if None in column.shape:
            assert [len(rows[at]) for at in order] == list(map(len, column.rows))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_log1p_is_within_one_unit_of_keras(dtype, tmp_path):
    rng = np.random.default_rng(0)
    values = np.concatenate(
        [
            rng.integers(0, 2**32, 200_000, np.uint32).view(np.float32),
            rng.uniform(-1, 10, 200_000).astype(np.float32),
            np.array([np.inf, -np.inf, np.nan, *FLOATS], np.float32),
        ]
        if dtype == "float32"
        else [np.arange(-8, 100_000, dtype=dtype), rng.integers(0, 2**31, 100_000, dtype)]
    )
    pq.write_table(pa.table({"x": values}), tmp_path / "part")
    transform = treadle.Log1p()
    features = {"x": treadle.Feature(dtype, transform=transform)}
    (batch,) = treadle.Feed(tmp_path / "part", features, batch_size=len(values))

    def units_off(other):
        return np.abs(bits_of(batch["x"]).astype(np.int64) - bits_of(other))

    assert units_off(keras.ops.log1p(values).numpy()).max() <= 1
    assert units_off(transform.layer()(values).numpy())[batch["x"] != 0].max() <= 1
    # Keras gives the true value for a tensor's last few elements, up to four units away.
    with np.errstate(all="ignore"):
        true = np.log1p(values.astype(np.float32).astype(np.float64)).astype(np.float32)
    is_normal = np.abs(values) >= np.finfo(np.float32).smallest_normal
    assert units_off(true)[is_normal].max() <= 3
    assert (units_off(true)[is_normal] > 1).mean() < 0.0005
