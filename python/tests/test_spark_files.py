"""Tables that real Spark wrote, beside the rows that it reads from them."""

from pathlib import Path

import pytest

import spark_rows
import treadle

KEPT = Path(__file__).with_name("spark")
PARQUET = sorted(table.stem for table in KEPT.glob("parquet/*.json"))


@pytest.mark.parametrize("name", sorted(table.stem for table in KEPT.glob("*.json")))
def test_a_table_reads_as_in_spark(name):
    spark_rows.check(KEPT / name)


def test_partition_columns_are_inferred_after_those_of_the_files():
    features = treadle.Feed(KEPT / "partitioned", batch_size=1).features
    assert list(features) == ["id", "note", "count", "ratio", "flag", "day", "place"]
    types = [features[name].dtype for name in ("id", "ratio", "flag", "day", "place")]
    assert types == ["int64", "float64", "float32", "int64", "string"]


@pytest.mark.parametrize("name", PARQUET)
def test_a_parquet_table_reads_as_in_spark(name):
    spark_rows.check_parquet_values(KEPT / "parquet" / name)


@pytest.mark.parametrize("name", [name for name in PARQUET if name != "vectors"])
def test_filters_keep_the_rows_that_sparks_where_does(name):
    spark_rows.check_parquet_filters(KEPT / "parquet" / name)


def test_a_vector_is_inferred_with_the_size_that_spark_recorded():
    features = treadle.Feed(KEPT / "parquet" / "vectors", batch_size=1).features
    shapes = {name: list(feature.shape) for name, feature in features.items()}
    assert shapes == {"id": [], "sized": [8], "sized_gaps": [8], "unsized": [None]}


def test_a_column_that_an_append_lacks_needs_a_default():
    def read(name, *shape, **default):
        features = {
            "id": treadle.Feature("int64"),
            "x": treadle.Feature("int64", shape, columns=name, **default),
        }
        return spark_rows.read_by_id(KEPT / "parquet" / "appended", features)["x"]

    with pytest.raises(treadle.DataError, match=r'"new".*default'):
        read("new")
    assert read("new", default=7)[0] == 7
    with pytest.raises(treadle.DataError, match=r'"list".*default'):
        read("list", None)
    assert read("list", None, default=7)[0] == []
