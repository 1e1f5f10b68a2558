"""Writes the files beside it, which have no checksums and so let a fuzzer reach every decoder."""

import decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = range(12)
vector = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)
table = pa.table(
    {
        "id": ROWS,
        "flag": [None if i == 3 else i % 3 == 0 for i in ROWS],
        "text": [None if i == 5 else "ab" * 3 * (i % 4) for i in ROWS],
        "price": pa.array([decimal.Decimal(i - 3) / 4 for i in ROWS], pa.decimal128(20, 2)),
        "time": pa.array([i * 10**12 for i in ROWS], pa.timestamp("ns")),
        "ids": [None if i == 2 else [*range(i % 4)] for i in ROWS],
        "words": [[["a", None][: i % 3], None, ["b" * 20]][: i % 4] for i in ROWS],
        "vector": pa.array(
            [(1, None, None, [i, 0, 2]) if i % 2 else (0, 3, [1], [i]) for i in ROWS], vector
        ),
    }
)
folder = Path(__file__).parent
usual = {"store_schema": False, "data_page_size": 1, "write_batch_size": 7}
pq.write_table(table, folder / "dictionary.parquet", write_page_index=True, **usual)
pq.write_table(
    table,
    folder / "delta.parquet",
    compression="none",
    data_page_version="2.0",
    use_deprecated_int96_timestamps=True,
    use_dictionary=False,
    column_encoding={
        "id": "DELTA_BINARY_PACKED",
        "text": "DELTA_BYTE_ARRAY",
        "price": "BYTE_STREAM_SPLIT",
        "words.list.element.list.element": "DELTA_LENGTH_BYTE_ARRAY",
    },
    **usual,
)
