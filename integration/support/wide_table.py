"""A Parquet table of forty columns, and a script that reads two of them or counts the rows."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from repository import REPOSITORY

FILES, ROWS_PER_FILE = 2, 40_000
ROWS = FILES * ROWS_PER_FILE
WANTED = ("c03", "c27")
WAYS = ("ordered", "shuffled", "count")

READER = f"""
import json, sys, treadle
path, way = sys.argv[1:]
features = dict.fromkeys({WANTED}, treadle.Feature("int64"))
feed = treadle.Feed(path, features, batch_size=1000, shuffle=way == "shuffled")
if way == "count":
    print(feed.count())
else:
    print(json.dumps([row for batch in feed for row in zip(*(v.tolist() for v in batch.values()))]))
"""


class WideTable:
    """Its numbers are random, so that each column takes a fortieth of the bytes."""

    def __init__(self, folder):
        self.folder = folder
        self.files = sorted(folder.iterdir())
        self.size = sum(file.stat().st_size for file in self.files)

    @staticmethod
    def write(folder):
        for file in range(FILES):
            numbers = np.random.default_rng(file).integers(2**63, size=(40, ROWS_PER_FILE))
            table = pa.table({f"c{i:02}": column for i, column in enumerate(numbers)})
            path = folder / f"part-{file}.parquet"
            pq.write_table(table, path, row_group_size=ROWS_PER_FILE // 2, use_dictionary=False)

    def read(self, url, way, env):
        """Checks what a new process reads from a copy of the table."""
        env = {**env, "PYTHONPATH": str(REPOSITORY / "python")}
        command = [sys.executable, "-c", READER, url, way]
        read = json.loads(subprocess.check_output(command, env=env, timeout=120))
        table = pq.read_table(self.folder, columns=list(WANTED))
        rows = np.column_stack(table.columns).tolist()
        if way == "shuffled":
            assert read != rows
            assert sorted(read) == sorted(rows)
        else:
            assert read == (ROWS if way == "count" else rows)

    def check_cost(self, way, sent):
        """Takes the bytes that a server has sent. A reader guesses how long a footer is."""
        if way == "count":
            assert 0 < sent / self.size < 0.01
        else:
            assert 2 / 40 * 0.99 < sent / self.size < 2 / 40 * 1.25
