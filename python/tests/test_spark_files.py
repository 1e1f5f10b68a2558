"""Tables that real Spark wrote, beside the rows that it reads from them."""

from pathlib import Path

import pytest

import spark_rows
import treadle

KEPT = Path(__file__).with_name("spark")


@pytest.mark.parametrize("name", sorted(table.stem for table in KEPT.glob("*.json")))
def test_a_table_reads_as_in_spark(name):
    spark_rows.check(KEPT / name)


def test_partition_columns_are_inferred_after_those_of_the_files():
    features = treadle.Feed(KEPT / "partitioned", batch_size=1).features
    assert list(features) == ["id", "note", "count", "ratio", "flag", "day", "place"]
    types = [features[name].dtype for name in ("id", "ratio", "flag", "day", "place")]
    assert types == ["int64", "float64", "float32", "int64", "string"]
