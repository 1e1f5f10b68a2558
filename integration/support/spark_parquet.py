"""The Parquet tables of spark_tables.py. It runs in PySpark's Python, which has no NumPy.

Beside each table goes what Spark reads from it: each feature's values, and the ids of the rows that
its `where` keeps for some random filters.
"""

import base64
import functools
import json
import struct
from decimal import Decimal
from pathlib import Path

from pyspark.sql import Column, DataFrame, functions, types

# The calendars part on 1582-10-15, and Java's old and new time zones in 1900.
DAYS = ["0001-01-01", "0100-03-01", "1000-02-28", "1000-03-01", "1500-02-28", "1582-10-04"]
DAYS += ["1582-10-10", "1582-10-15", "1899-12-31", "1900-01-01", "1969-12-31", "1970-01-01"]
DAYS += ["2026-12-01", "2262-04-12", "9999-12-31"]
TEXTS = ["", "a", "a b", "a/b", "a=b", "50%", "Plzeň", "字", "z" * 70]
BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}

SCALARS = "i8 byte, i16 short, i32 int, i64 long, f32 float, f64 double, flag boolean, note string"
TIMES = "day date, time timestamp, local timestamp_ntz, days array<date>, times array<timestamp>"
NESTED = (
    "list array<long>, words array<string>, grid array<array<float>>, counts map<string, int>, "
    "lists map<string, array<double>>, user struct<age: int, home: struct<city: string>>, "
    "items array<struct<price: decimal(7, 2), tags: array<string>>>, one array<struct<only: int>>"
)
# Spark stores these in 4 bytes, in 8, or in as few as hold them.
SOME_DECIMALS = "small decimal(9, 2), medium decimal(18, 0), large decimal(38, 20)"
DECIMALS = ", ".join(
    f"d{digits}_{scale} decimal({digits}, {scale})"
    for digits in range(1, 39)
    for scale in sorted({0, digits // 2, digits})
)
MIXED = f"{SCALARS}, image binary, {TIMES}, {NESTED}, {SOME_DECIMALS}"

OLD_FORMAT = {"spark.sql.parquet.writeLegacyFormat": "true"}
OLD_CALENDAR = {
    f"spark.sql.parquet.{kind}RebaseModeInWrite": "LEGACY" for kind in ("datetime", "int96")
}
VERSION_2 = {"parquet.writer.version": "v2"}
MICROS, MILLIS = (
    {"spark.sql.parquet.outputTimestampType": f"TIMESTAMP_{unit}"} for unit in ("MICROS", "MILLIS")
)
FAR_ZONE = {"spark.sql.session.timeZone": "America/Los_Angeles"}
# Spark also names Brotli and LZO, but comes without their libraries.
CODECS = ["none", "snappy", "gzip", "zstd", "lz4", "lz4_raw"]


def codec(name):
    return {"spark.sql.parquet.compression.codec": name}


# Each table has its columns and Spark's settings. Some names stand for steps of their own.
TABLES = {
    "default": (MIXED, {}),
    "legacy": (MIXED, OLD_FORMAT | OLD_CALENDAR | codec("lz4")),
    "version-2": (MIXED, VERSION_2 | MICROS | codec("zstd")),
    "version-2-plain": (MIXED, VERSION_2 | OLD_FORMAT | {"parquet.enable.dictionary": "false"}),
    "decimals": (DECIMALS, {}),
    "decimals-legacy": (DECIMALS, OLD_FORMAT),
    "millis": (TIMES, MILLIS),
    "millis-legacy": (TIMES, MILLIS | OLD_CALENDAR),
    "micros-legacy": (TIMES, MICROS | OLD_CALENDAR),
    "far-zone": (TIMES, FAR_ZONE),
    "far-zone-int96-legacy": ("day date, time timestamp", FAR_ZONE | OLD_CALENDAR),
    "far-zone-micros-legacy": ("day date, time timestamp", FAR_ZONE | OLD_CALENDAR | MICROS),
    "vectors": ("i8 byte", {}),
    "vectors-legacy": ("i8 byte", OLD_FORMAT | VERSION_2),
    "partitioned": ("f64 double, list array<int>, day date, note string", {}),
    "appended": ("i32 int, f32 float, gone string, user struct<age: int>", {}),
    "empty": (MIXED, {}),
    **{f"codec-{name}": (f"{SCALARS}, list array<long>", codec(name)) for name in CODECS},
}
APPENDED = "list array<int>, user struct<name: string, age: int>, f32 float, i32 int, new long"


def random_value(chance, kind, progress):
    """Returns a value as Spark's JSON spells it. Times rise, so that statistics can prune."""
    name = kind.simpleString()
    if chance.random() < 0.1:
        return None
    if isinstance(kind, types.StructType):
        return {field.name: random_value(chance, field.dataType, progress) for field in kind}
    if isinstance(kind, types.ArrayType):
        length = chance.randrange(4)
        return [random_value(chance, kind.elementType, progress) for _ in range(length)]
    if isinstance(kind, types.MapType):
        keys = chance.sample(TEXTS, chance.randrange(4))
        return {key: random_value(chance, kind.valueType, progress) for key in keys}
    if isinstance(kind, types.DecimalType):
        most = 10 ** chance.choice([kind.precision, chance.randint(1, kind.precision)]) - 1
        return f"{chance.choice([most, -most, chance.randint(-most, most)])}e-{kind.scale}"
    if name in BITS:
        end = 2 ** (BITS[name] - 1)
        return chance.choice([-end, end - 1, chance.randrange(-end, end) >> chance.randrange(64)])
    if name in ("float", "double"):
        number = chance.uniform(-1, 1) * 10.0 ** chance.randrange(-30, 30)
        return struct.unpack("f", struct.pack("f", number))[0] if name == "float" else number
    day = DAYS[int(progress * len(DAYS))]
    time = chance.choice(["00:00:00", "23:59:59.999999", f"12:34:56.{chance.randrange(10**6):06}"])
    return {
        "boolean": chance.random() < 0.5,
        "string": chance.choice(TEXTS),
        "binary": base64.b64encode(chance.randbytes(chance.randrange(5))).decode(),
        "date": day,
        "timestamp": f"{day}T{time}Z",
        "timestamp_ntz": f"{day}T{time}",
    }[name]


def random_table(spark, chance, columns, ids):
    schema = types.StructType.fromDDL(f"id long, {columns}")
    rows = [
        {field.name: random_value(chance, field.dataType, i / len(ids)) for field in schema}
        | {"id": number}
        for i, number in enumerate(ids)
    ]
    texts = spark.createDataFrame([[json.dumps(row)] for row in rows], "text string").coalesce(1)
    parsed = functions.from_json("text", schema, {"mode": "FAILFAST"})
    return texts.select(parsed.alias("row")).select("row.*")


def with_vectors(spark, table):
    """VectorAssembler makes a row sparse if that is smaller. pyspark.ml would need NumPy."""
    ml = spark._jvm.org.apache.spark.ml
    inputs = [f"if(pmod(hash(id, {i}), 6) < id % 7, id / 3 - {i}, 0) x{i}" for i in range(8)]
    names = spark.sparkContext._gateway.new_array(spark._jvm.String, len(inputs))
    for i in range(len(inputs)):
        names[i] = f"x{i}"
    assembler = ml.feature.VectorAssembler().setInputCols(names).setOutputCol("sized")
    made = assembler.transform(table.selectExpr("id", *inputs)._jdf)
    varied = ml.functions.array_to_vector(functions.expr("array_repeat(x0, int(id % 4))")._jc)
    made = made.withColumn("varied", varied)
    gaps = "if(id % 5 = 0, null, sized) sized_gaps", "if(id % 3 = 0, varied, sized) unsized"
    made = DataFrame(made, spark).selectExpr("id", "sized", *gaps)._jdf
    return DataFrame(
        made.withMetadata("sized_gaps", made.schema().apply("sized").metadata()), spark
    )


def vector_features(spark):
    for name, shape in {"sized": [8], "sized_gaps": [8], "unsized": [None]}.items():
        column = functions.col(name)
        array = spark._jvm.org.apache.spark.ml.functions.vector_to_array(column._jc, "float64")
        yield name, name, "float64", shape, functions.when(column.isNotNull(), Column(array))


def leaves(name, kind, select):
    """Yields each leaf's dotted name, type, depth of lists, and a function that selects it.

    That function takes another, which converts one value of the leaf.
    """
    if isinstance(kind, types.StructType):
        for field in kind:
            own = f"{name}.{field.name}"
            yield from leaves(
                own, field.dataType, lambda f, key=field.name: select(lambda x: f(x[key]))
            )
    elif isinstance(kind, types.MapType):
        pair = types.StructType().add("key", kind.keyType).add("value", kind.valueType)
        yield from leaves(
            name, types.ArrayType(pair), lambda f: select(lambda x: f(functions.map_entries(x)))
        )
    elif isinstance(kind, types.ArrayType):
        for own, leaf, depth, pick in leaves(
            name, kind.elementType, lambda f: select(lambda x: functions.transform(x, f))
        ):
            yield own, leaf, depth + 1, pick
    else:
        yield name, kind, 0, select


def local_micros(column):
    epoch = functions.expr("timestamp_ntz '1970-01-01'")
    return functions.timestamp_diff("microsecond", epoch, column)


# For each of Spark's types: the dtypes to read it as, and how Spark works out that value.
READINGS = {
    **{name: {"int64": lambda x: x} for name in ("byte", "short", "integer", "long")},
    "float": {"float32": lambda x: x},
    "double": {"float64": lambda x: x},
    "boolean": {"bool": lambda x: x},
    "string": {"string": lambda x: x},
    "binary": {"string": lambda x: functions.decode(x, "ISO-8859-1")},
    "decimal": {"float64": lambda x: x.cast("double"), "string": lambda x: x.cast("string")},
    "date": {"int64": lambda x: functions.unix_date(x)},
    "timestamp": {"int64": lambda x: functions.unix_micros(x)},
    "timestamp_ntz": {"int64": local_micros},
}


def leaves_of(table):
    for field in table.schema:
        yield from leaves(field.name, field.dataType, lambda f, key=field.name: f(table[key]))


def features_of(table):
    for name, kind, depth, select in leaves_of(table):
        for i, (dtype, convert) in enumerate(READINGS[kind.typeName()].items()):
            yield f"{name} as text" if i else name, name, dtype, [None] * depth, select(convert)


def random_condition(chance, name, kind):
    """Returns a feed's condition, whose value is a type's name and a text, and Spark's SQL."""
    values = []
    operator = chance.choice(["=", "!=", "<", "<=", ">", ">=", "in", "not in"])
    while len(values) < (3 if "in" in operator else 1):
        if (value := random_value(chance, kind, chance.random())) is not None:
            values.append(format(Decimal(value), "f") if kind.typeName() == "decimal" else value)
    literals = ", ".join(f"cast('{value}' as {kind.simpleString()})" for value in values)
    sql = f"{name} {operator} ({literals})"
    if operator == "not in":  # Filters follow pyarrow, where a null is in no list.
        sql = f"({sql} or {name} is null)"
    return [name, operator, kind.typeName(), values], sql


def filters_of(chance, table):
    scalars = [
        (name, kind)
        for name, kind, depth, _ in leaves_of(table)
        if depth == 0 and name != "id" and kind.typeName() != "binary"
    ]
    count = max(24, len(scalars))
    drawn = [[[random_condition(chance, *scalars[i % len(scalars)])]] for i in range(count)]
    for _ in range(4):
        pairs = [[chance.choice(scalars) for _ in range(2)] for _ in range(2)]
        drawn.append([[random_condition(chance, *each) for each in pair] for pair in pairs])
    wheres = [" or ".join(" and ".join(sql for _, sql in own) for own in each) for each in drawn]
    kept = table.selectExpr(*(f"collect_list(id) filter (where {where})" for where in wheres))
    return [
        {"filters": [[condition for condition, _ in own] for own in each], "ids": sorted(ids)}
        for each, ids in zip(drawn, kept.first(), strict=True)
    ]


def store(spark, chance, name, path, count):
    draw = functools.partial(random_table, spark, chance)
    table = draw(TABLES[name][0], range(count))
    if name.startswith("vectors"):
        table = with_vectors(spark, table)
    keys = ["day", "note"] if name == "partitioned" else []
    if keys:  # Spark would make a folder for an empty text that it reads back as null.
        table = table.replace("", "none", "note")
    (table.limit(0) if name == "empty" else table).write.partitionBy(*keys).parquet(path)
    if name == "appended":
        draw(APPENDED, range(count, 2 * count)).write.mode("append").parquet(path)
        draw(APPENDED, range(1)).limit(0).write.mode("append").parquet(path)


def describe(spark, chance, name, path):
    table = spark.read.option("mergeSchema", True).parquet(path)
    if name.startswith("vectors"):
        features = [("id", "id", "int64", [], functions.col("id")), *vector_features(spark)]
        filters = []
    else:
        filters = filters_of(chance, table)
        if name == "partitioned":  # To a feed, a folder's date is text.
            table = table.withColumn("day", table.day.cast("string"))
        features = list(features_of(table))
    columns = (column.alias(str(i)) for i, (*_, column) in enumerate(features))
    rows = table.orderBy("id").select(*columns).collect()
    return {
        "features": {
            own: {"columns": key, "dtype": dtype, "shape": shape, "rows": [row[i] for row in rows]}
            for i, (own, key, dtype, shape, _) in enumerate(features)
        },
        "filters": filters,
    }


def write(spark, chance, folder, count, names):
    usual = {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.filterPushdown": "false",  # so that Spark looks at every row
        "spark.sql.codegen.wholeStage": "false",
        "parquet.block.row.count.limit": str(max(count // 20, 8)),
        "parquet.page.row.count.limit": "40",
        "parquet.page.size.row.check.min": "40",
    }
    for name in names or TABLES:
        settings, path = usual | TABLES[name][1], Path(folder, name)
        for key, value in settings.items():
            spark.conf.set(key, value)
        store(spark, chance, name, str(path), count)
        described = describe(spark, chance, name, str(path))
        path.with_suffix(".json").write_text(json.dumps(described) + "\n")
        for key in settings:
            spark.conf.unset(key)
