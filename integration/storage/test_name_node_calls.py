"""What a shuffled epoch costs the NameNode, by its audit log."""

import os
import re
import subprocess
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from repository import TREADLE

ROWS, WORKERS, BLOCK_BYTES = 120_000, 2, 256 << 10

SCRIPT = """
    import sys
    import treadle

    for name in "csv", "tfrecord", "parquet":
        feed = treadle.Feed(
            f"{sys.argv[1]}/{name}",
            {"id": treadle.Feature("int64"), "text": treadle.Feature("string")},
            batch_size=1000,
            shuffle=True,
            shuffle_buffer=4 << 20,
        )
        print(name, sum(int(batch["id"].sum()) for batch in feed))
"""


def test_ranges_cost_no_calls(sandbox, yarn, tmp_path):
    random, tables = np.random.default_rng(0), tmp_path / "tables"
    texts = [random.bytes(40).hex() for _ in range(ROWS)]
    for name in "csv", "parquet":
        (tables / name).mkdir(parents=True)
    lines = (f"{row},{text}\n" for row, text in enumerate(texts))
    (tables / "csv" / "all").write_text("id,text\n" + "".join(lines))
    table = pa.table({"id": np.arange(ROWS), "text": texts})
    pq.write_table(table, tables / "parquet" / "all", row_group_size=ROWS // 4)
    convert = ["convert", tables / "csv", tables / "tfrecord", "--format=tfrecord", "--shards=1"]
    subprocess.run([TREADLE, *convert], check=True)
    folder = f"/user/trainer/calls-{os.urandom(4).hex()}"
    sandbox.hdfs.put(tables, folder, blocksize=str(BLOCK_BYTES))

    before = len(sandbox.log("namenode"))
    job = yarn.start_script(SCRIPT, f"--task_params=hdfs://{folder}", worker=WORKERS)
    output = job.finish()
    audited = sandbox.log("namenode")[before:]
    calls = Counter(re.findall(rf"\scmd=.*\ssrc={folder}/(\w+)/\w", audited))
    for name in "csv", "tfrecord", "parquet":
        assert sum(map(int, re.findall(rf"\] {name} (\d+)", output))) == sum(range(ROWS))
        assert 0 < calls[name] <= 4 * WORKERS, name
