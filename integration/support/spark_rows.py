"""Reads a table of spark_tables.py with a feed, into rows that compare with Spark's own."""

import datetime
import decimal
import json

import parquet_oracle
import treadle

# No table has these values, so they can stand for null.
NO_COUNT, NO_RATIO = -(2**63), 1e300
TYPED = {
    "id": treadle.Feature("int64"),
    "note": treadle.Feature("string"),
    "count": treadle.Feature("int64", default=NO_COUNT),
    "ratio": treadle.Feature("float64", default=NO_RATIO),
    "flag": treadle.Feature("string"),
    "place": treadle.Feature("string", default="nowhere"),
    "day": treadle.Feature("int32"),
}
SPARK_VALUES = {NO_COUNT: None, NO_RATIO: None, b"": None, b"nowhere": None}
SPARK_VALUES.update({b"true": True, b"false": False})


def read_by_spark(table):
    return json.loads(table.with_suffix(".json").read_text())


def rows_of(feed):
    """Spark reads an empty string as null."""
    return [
        [_as_in_spark(value) for value in row]
        for batch in feed
        for row in zip(*(column.tolist() for column in batch.values()), strict=True)
    ]


def _as_in_spark(value):
    if value in SPARK_VALUES:
        return SPARK_VALUES[value]
    return value.decode() if isinstance(value, bytes) else value


def check(table):
    expected = read_by_spark(table)
    features = TYPED if table.name == "partitioned" else None
    feed = treadle.Feed(table, features, batch_size=64, **expected["arguments"])
    assert sorted(rows_of(feed), key=str) == expected["rows"]
    if expected["columns"]:
        assert list(feed.features) == expected["columns"]


# These make a filter's value from Spark's JSON.
LITERALS = {
    "decimal": decimal.Decimal,
    "date": datetime.date.fromisoformat,
    "timestamp": lambda text: datetime.datetime.fromisoformat(text.replace("Z", "+00:00")),
    "timestamp_ntz": datetime.datetime.fromisoformat,
}
DEFAULTS = {**parquet_oracle.DEFAULTS, "float32": -0.25}


def parquet_columns(table):
    """Returns features for all of a Parquet table, and the rows that they should give."""
    features, rows = {}, {}
    for name, own in read_by_spark(table)["features"].items():
        dtype, shape, default = own["dtype"], own["shape"], DEFAULTS[own["dtype"]]
        features[name] = treadle.Feature(dtype, shape, columns=own["columns"], default=default)
        encoding = "latin-1" if name == "image" else "utf-8"
        rows[name] = [_as_in_a_feed(row, shape, default, encoding) for row in own["rows"]]
    return features, rows


def _as_in_a_feed(value, shape, default, encoding):
    """A null list is empty, or as many defaults as its shape has."""
    if shape:
        items = [None] * (shape[0] or 0) if value is None else value
        return [_as_in_a_feed(item, shape[1:], default, encoding) for item in items]
    return (
        value.encode(encoding) if isinstance(value, str) else parquet_oracle.plain(value, default)
    )


def read_by_id(table, features, **options):
    read = parquet_oracle.read(table, features, **options)
    order = sorted(range(len(read["id"])), key=read["id"].__getitem__)
    return {name: [rows[i] for i in order] for name, rows in read.items()}


def check_parquet_values(table):
    features, expected = parquet_columns(table)
    for shuffle in (False, True):
        read = read_by_id(table, features, shuffle=shuffle)
        assert [name for name in features if read[name] != expected[name]] == []
    inferred = treadle.Feed(table, batch_size=1).features
    assert set(inferred) == {own["columns"] for own in read_by_spark(table)["features"].values()}
    # No value can stand for a null among large integers, so a list of those asks for a default.
    inferred = {name: own for name, own in inferred.items() if name not in ("list", "times")}
    assert read_by_id(table, inferred)["id"] == expected["id"]
    assert treadle.Feed(table, batch_size=1).count() == len(expected["id"])


def check_parquet_filters(table):
    def condition(name, operator, kind, texts):
        values = list(map(LITERALS.get(kind, lambda value: value), texts))
        return name, operator, values if "in" in operator else values[0]

    # A filter can name a column that some files lack only if that is a feature too.
    features = parquet_columns(table)[0] if table.name == "appended" else {"id": TYPED["id"]}
    for case in read_by_spark(table)["filters"]:
        filters = [[condition(*each) for each in own] for own in case["filters"]]
        try:
            ids = read_by_id(table, features, filters=filters)["id"]
        except treadle.Error as error:
            if "leaves no file" not in str(error):
                raise
            ids = []
        assert ids == case["ids"], filters
