"""Real Spark writes what Treadle reads, and reads what Treadle writes."""

import json
import random
import subprocess

import numpy as np
import pytest

import spark_rows
import treadle
from repository import REPOSITORY, TOOLS

SUPPORT = REPOSITORY / "integration" / "support"
ROWS = 3000


def spark(*arguments):
    python = TOOLS / "pyspark" / "bin" / "python"
    command = [python, SUPPORT / "spark_tables.py", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=280).stdout


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, seed = tmp_path_factory.mktemp("spark"), random.randrange(2**32)
    print("the tables' seed is", seed)
    spark("write", folder, seed, ROWS)
    return folder


def test_random_tables_read_as_in_spark(tables, record_property):
    written = [table.with_suffix("") for table in tables.glob("*.json")]
    assert len(written) == 9
    for table in written:
        spark_rows.check(table)
    record_property("rows", ROWS * len(written))


def test_two_workers_read_a_partitioned_table_on_hdfs(tables, sandbox, yarn):
    table = f"hdfs:///user/trainer/{tables.name}"
    # Hadoop's shell takes its arguments for URIs, so it is given only the top folder.
    sandbox.run("hdfs", "dfs", "-put", "-d", tables / "partitioned", table)
    yarn.start_script(
        f"""
        import json, pathlib, sys, treadle
        sys.path.append({str(SUPPORT)!r})
        import spark_rows
        feed = treadle.Feed(
            {table!r}, spark_rows.TYPED, batch_size=64, shuffle=True, tail="pad", weight="w"
        )
        rows = [row[:-1] for row in spark_rows.rows_of(feed) if row[-1] == 1]
        report = pathlib.Path({str(yarn.folder)!r}, f"{{treadle.task().index}}.json")
        report.write_text(json.dumps(rows))
        """,
        worker=2,
    ).finish()
    first, second = (json.loads((yarn.folder / f"{i}.json").read_text()) for i in range(2))
    assert min(len(first), len(second)) > ROWS / 3
    assert (
        sorted(first + second, key=str) == spark_rows.read_by_spark(tables / "partitioned")["rows"]
    )


def test_spark_reads_csv_results_back(tables, tmp_path):
    feed = treadle.Feed(tables / "untrimmed", batch_size=64)
    numbers = [0.1, -1e300, 5e-324, float("inf"), float("-inf"), float("nan")]
    with feed.results(tmp_path / "results") as out:
        for batch in feed:
            ids = batch["id"]
            out.write({**batch, "odd": ids % 2 == 1, "x": [numbers[i % 6] for i in ids]})
    schema = "id long, first string, second string, odd boolean, x double"
    read = json.loads(spark("read", tmp_path / "results", schema))
    written = spark_rows.read_by_spark(tables / "untrimmed")["rows"]
    expected = [[*row, row[0] % 2 == 1, numbers[row[0] % 6]] for row in written]
    assert sorted(map(str, read)) == sorted(map(str, expected))  # as text, since NaN is not NaN


def test_spark_reads_and_filters_parquet_results(tmp_path):
    rows = 50_000  # several pages
    (tmp_path / "ids.csv").write_text("id\n" + "".join(f"k{i}\n" for i in range(rows)))
    numbers = np.arange(rows)
    columns = {
        "a.b, c": numbers,
        "byte": numbers.astype(np.uint8),
        "odd": numbers % 2 == 1,
        "x": np.where(numbers == 7, np.nan, numbers / 2),
        "grid": np.arange(6 * rows, dtype=np.int32).reshape(rows, 2, 3),
    }
    columns = {name: (values, values.tolist()) for name, values in columns.items()}
    words = [["", "ž"][: i % 3] for i in range(rows)]
    images = [b"\xff" * (i % 3) for i in range(rows)]
    columns |= {"words": (words, words), "image": (images, [image.hex() for image in images])}
    feed = treadle.Feed(tmp_path / "ids.csv", batch_size=rows, header=True)
    with feed.results(tmp_path / "results", "parquet") as out:
        for batch in feed:
            out.write(batch | {name: given for name, (given, _) in columns.items()})
    queries = [
        "select * from t order by `a.b, c`",
        "select id from t where x > 1e9",  # only NaN is
        "select id from t where id = 'k49999' and byte = 79",
    ]
    whole, greatest, last = json.loads(spark("query", tmp_path / "results", *queries))
    assert " ".join(whole["types"]) == (
        "string bigint smallint boolean double array<array<int>> array<string> binary"
    )
    ids = [f"k{i}" for i in range(rows)]
    expected = zip(ids, *(values for _, values in columns.values()), strict=True)
    assert list(map(str, whole["rows"])) == [str(list(row)) for row in expected]
    assert (greatest["rows"], last["rows"]) == ([["k7"]], [["k49999"]])
