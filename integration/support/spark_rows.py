"""Reads a table of spark_tables.py with a feed, into rows that compare with Spark's own."""

import json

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
