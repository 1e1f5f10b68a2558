"""Has Spark write a table of made-up orders, with one folder for each of ten days.

spark-submit examples/parquet/prepare.py orders
"""

import argparse

from pyspark.sql import SparkSession


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="the folder to write")
    arguments = parser.parse_args()

    orders = SparkSession.builder.getOrCreate().sql("""
        select
            id,
            date_add(date '2026-12-01', int(id % 10)) as dt,
            cast(rand(1) * 100 as decimal(5, 2)) as price,
            named_struct('age', int(18 + rand(2) * 60)) as customer,
            array(randn(3), randn(4), randn(5)) as scores
        from range(100000)
    """)
    orders = orders.selectExpr("*", "price / 50 - customer.age / 40 + scores[0] > 0 as returned")
    orders.write.partitionBy("dt").parquet(arguments.table)


if __name__ == "__main__":
    main()
