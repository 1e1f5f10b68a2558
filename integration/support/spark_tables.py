"""Has real Spark write tables of awkward values, and read tables back. It runs in PySpark's Python.

spark_tables.py write FOLDER SEED ROWS    writes each table to FOLDER/NAME, with NAME.json beside it
spark_tables.py parquet FOLDER SEED ROWS [NAME...]    does so for the tables of spark_parquet.py
spark_tables.py read FOLDER SCHEMA        prints the rows of a folder of Treadle's CSV results
spark_tables.py query FOLDER SQL...       prints the types and rows of queries on the Parquet in `t`
spark_tables.py sql SQL...                runs statements, and prints each one's rows
"""

import json
import os
import random
import sys
from pathlib import Path

from pyspark.sql import SparkSession

import spark_parquet

PIECES = [*'""\\\\,,\t;|\n\r ', "\r\n", "a", "N", "1", "#", "'", "ž", "字"]
# Folder names must escape most of these.
PLACES = ["de", "a b", "a/b", "a=b", "50%", "%41", "12:30", "a+b", "[x]*?", "Plzeň", "007", None]
UNTRIMMED = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
TEXTS = "id long, first string, second string"
TYPED = "id long, note string, count long, ratio double, flag boolean, place string, day int"

# Each table has its schema, the options of Spark's writer, and the arguments that a feed needs.
TABLES = {
    "header": (TEXTS, {"header": True}, {}),
    "headerless": (TEXTS, {}, {}),
    "text-first": ("first string, second string, id long", {"header": True}, {}),
    "untrimmed": (TEXTS, {"header": True, **UNTRIMMED}, {}),
    "all-quoted": (TEXTS, {"header": True, "quoteAll": True}, {}),
    "tabs": (TEXTS, {"header": True, "sep": "\t"}, {}),
    "gzip": (TEXTS, {"header": True, "compression": "gzip"}, {}),
    "doubled-quotes": (TEXTS, {"header": True, "escape": '"'}, {"dialect": "rfc4180"}),
    "partitioned": (TYPED, {"header": True}, {}),
}


def start():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def random_row(chance, number):
    def maybe(value):
        return None if chance.random() < 0.1 else value

    def text():
        return maybe("".join(chance.choices(PIECES, k=chance.randrange(7))))

    return {
        "id": number,
        "first": text(),
        "second": text(),
        "note": text(),
        "count": maybe(chance.randrange(-(2**63), 2**63) >> chance.randrange(64)),
        "ratio": maybe(chance.uniform(-1, 1) * 10.0 ** chance.randrange(-30, 30)),
        "flag": maybe(chance.random() < 0.5),
        "place": chance.choice(PLACES),
        "day": chance.choice([1, 20]),
    }


def write(folder, seed, count):
    spark, chance = start(), random.Random(int(seed))
    for name, (schema, options, arguments) in TABLES.items():
        rows = [random_row(chance, number) for number in range(int(count))]
        table, path = spark.createDataFrame(rows, schema).repartition(2), Path(folder, name)
        keys = ["day", "place"] if name == "partitioned" else []
        table.write.options(**options).partitionBy(*keys).csv(str(path))
        reading = {key: value for key, value in options.items() if key not in UNTRIMMED}
        # Spark would take a file's first CR for its line end, even in a quoted cell.
        reading.update(multiLine=True, lineSep="\n")
        read = spark.read.options(**reading).csv(str(path), schema=schema)
        described = {
            "arguments": arguments,
            "columns": table.columns if "header" in options else None,
            "rows": sorted(
                ([row[key] for key in table.columns] for row in read.collect()), key=str
            ),
        }
        assert len(described["rows"]) == len(rows)
        path.with_suffix(".json").write_text(json.dumps(described) + "\n")


def parquet(folder, seed, count, *names):
    spark_parquet.write(start(), random.Random(int(seed)), folder, int(count), names)


def read(folder, schema):
    results = start().read.csv(folder, schema=schema, header=True, escape='"', multiLine=True)
    print(json.dumps([list(row) for row in results.collect()]))


def query(folder, *queries):
    spark = start()
    spark.read.option("parquet.page.verify-checksum.enabled", True).parquet(folder).createTempView(
        "t"
    )
    answers = [
        {"types": [kind for _, kind in table.dtypes], "rows": table.collect()}
        for table in map(spark.sql, queries)
    ]
    print(json.dumps(answers, default=bytes.hex))


def sql(*statements):
    spark = start()
    print(json.dumps([spark.sql(statement).collect() for statement in statements]))


if __name__ == "__main__":
    commands = {command.__name__: command for command in (write, parquet, read, query, sql)}
    commands[sys.argv[1]](*sys.argv[2:])
