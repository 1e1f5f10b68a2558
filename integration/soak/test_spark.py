"""Real Spark writes what Treadle reads, and reads what Treadle writes."""

import json
import os
import random
import re
import subprocess

import numpy as np
import pytest

import spark_rows
import treadle
from repository import REPOSITORY, TOOLS

SUPPORT = REPOSITORY / "integration" / "support"
PYSPARK = TOOLS / "pyspark" / "bin" / "python"
ROWS = 3000
PARQUET = [
    *("default", "legacy", "version-2", "version-2-plain", "decimals", "decimals-legacy"),
    *("millis", "millis-legacy", "micros-legacy", "far-zone", "partitioned", "appended", "empty"),
    *(f"codec-{name}" for name in ("none", "snappy", "gzip", "zstd", "lz4", "lz4_raw")),
]
VECTORS = ["vectors", "vectors-legacy"]
FAR_AND_LEGACY = ["far-zone-int96-legacy", "far-zone-micros-legacy"]

pytestmark = pytest.mark.timeout(600)  # Spark takes minutes to write all the tables.


def spark(*arguments, env=None):
    command = [PYSPARK, SUPPORT / "spark_tables.py", *map(str, arguments)]
    return subprocess.run(command, check=True, env=env, stdout=subprocess.PIPE, timeout=580).stdout


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, seed = tmp_path_factory.mktemp("spark"), random.randrange(2**32)
    print("the tables' seed is", seed)
    spark("write", folder, seed, ROWS)
    return folder


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder, seed = tmp_path_factory.mktemp("spark-parquet"), random.randrange(2**32)
    print("the tables' seed is", seed)
    spark("parquet", folder, seed, 1000)
    assert {table.stem for table in folder.glob("*.json")} == {*PARQUET, *VECTORS, *FAR_AND_LEGACY}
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


@pytest.mark.parametrize("name", PARQUET + VECTORS)
def test_a_parquet_table_reads_as_in_spark(parquet, name):
    spark_rows.check_parquet_values(parquet / name)


@pytest.mark.parametrize("name", PARQUET)
def test_filters_keep_the_rows_that_sparks_where_does(parquet, name):
    spark_rows.check_parquet_filters(parquet / name)


@pytest.mark.parametrize("name", FAR_AND_LEGACY)
def test_legacy_times_before_1900_in_another_zone_are_bad_rows(parquet, name):
    features, expected = spark_rows.parquet_columns(parquet / name)
    with pytest.raises(treadle.DataError, match="1900"):
        spark_rows.read_by_id(parquet / name, features)
    first = np.datetime64("1900", "us").astype(np.int64)
    good = [i for i, time in enumerate(expected["time"]) if time >= first]
    read = spark_rows.read_by_id(parquet / name, features, max_bad_rows=len(expected["id"]))
    assert read == {column: [rows[i] for i in good] for column, rows in expected.items()}
    del features["time"]
    assert spark_rows.read_by_id(parquet / name, features)["day"] == expected["day"]


@pytest.mark.parametrize("name", FAR_AND_LEGACY)
def test_a_filter_does_not_guess_at_those_times(parquet, name):
    _, expected = spark_rows.parquet_columns(parquet / name)
    oldest = min(expected["time"])
    filters = [("time", "=", np.datetime64(oldest, "us"))]
    try:
        read = spark_rows.read_by_id(
            parquet / name, {"id": treadle.Feature("int64")}, filters=filters
        )
    except treadle.DataError as error:
        read = str(error)
    wanted = [i for i, time in enumerate(expected["time"]) if time == oldest]
    assert read == {"id": wanted} or "before 1900" in read


def test_two_workers_train_on_sparks_table_and_spark_joins_their_predictions(
    sandbox, yarn, record_property
):
    example = REPOSITORY / "examples" / "parquet"
    folder = f"hdfs:///user/trainer/orders-{os.urandom(4).hex()}"
    spark_env = {**sandbox.env, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = ["--conf=spark.ui.enabled=false", "--conf=spark.driver.host=127.0.0.1"]
    spark_env["PYSPARK_SUBMIT_ARGS"] = " ".join(["--master=local[2]", *settings, "pyspark-shell"])
    command = [PYSPARK, example / "prepare.py", f"{folder}/table"]
    subprocess.run(command, check=True, env=spark_env, timeout=120)

    parameters = f"--table {folder}/table --since 2026-12-04 --output {folder}/predictions"
    job = yarn.start(
        "--src_dir", example, "--executes=train.py", "--task_params", parameters, worker=2
    )
    output = job.finish()

    joined = f"""
        select dt >= date '2026-12-04' wanted, count(p.id) predictions,
            first((p.chance > 0.5) = t.returned) correct
        from parquet.`{folder}/table` t full join parquet.`{folder}/predictions` p on t.id = p.id
        group by t.id, dt
    """
    summary = (
        f"select wanted, predictions, count(*), avg(int(correct)) from ({joined}) group by all"
    )
    (answer,) = json.loads(spark("sql", f"{summary} order by 1", env=sandbox.env))
    assert [row[:3] for row in answer] == [[False, 0, 30_000], [True, 1, 70_000]]
    assert answer[1][3] > 0.9
    # Both workers took the same steps, and each row was trained on once in each epoch.
    steps = re.findall(r"epoch \d: (\d+) steps", output)
    assert steps == steps[:1] * 4
    trained = [int(rows) for rows in re.findall(r"trained on (\d+) rows", output)]
    assert sum(trained) == 2 * 70_000
    assert min(trained) > 0.99 * 70_000
    record_property("rows trained by each worker", trained)
    record_property("rows predicted by each worker", re.findall(r"predicted (\d+) rows", output))
    record_property("accuracy", f"{answer[1][3]:.1%}")
