"""The bytes that a DataNode sends for some columns of a Parquet table."""

import json
import os
import time

import pytest

from no_proxy import send
from wide_table import WAYS


def bytes_sent(sandbox, scratch):
    """The figures are refreshed every 10 s. Those that count a new block are recent enough."""
    address = f"http://127.0.0.1:{sandbox.port('datanode.http.address')}"

    def figures():
        answer = send("GET", f"{address}/jmx?qry=Hadoop:name=DataNodeActivity*,*")
        return json.loads(answer)["beans"][0]

    scratch.write_text("x")
    for _ in range(2):  # The first change may be due to an earlier block.
        blocks = figures()["BlocksWritten"]
        sandbox.hdfs.put(scratch, f"mark-{os.urandom(4).hex()}")
        while figures()["BlocksWritten"] == blocks:  # The test's own timeout bounds the wait.
            time.sleep(0.2)
    return figures()["BytesRead"]


@pytest.mark.alone
def test_a_data_node_sends_only_what_is_wanted(sandbox, wide_table, tmp_path, record_property):
    folder = f"/user/trainer/wide-{os.urandom(4).hex()}"
    sandbox.hdfs.put(wide_table.folder, folder)
    total, sent = bytes_sent(sandbox, tmp_path / "mark"), {}
    for way in WAYS:
        wide_table.read(f"hdfs://{folder}", way, sandbox.env)
        sent[way] = bytes_sent(sandbox, tmp_path / "mark") - total
        total += sent[way]
        record_property(f"share of the bytes, {way}", f"{sent[way] / wide_table.size:.2%}")
    for way in WAYS:
        wide_table.check_cost(way, sent[way])
