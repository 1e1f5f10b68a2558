"""Parquet on each remote storage, and the bytes that reading it costs."""

import io
import os
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from buckets import Meter
from no_proxy import send
from wide_table import WAYS

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


@pytest.fixture(scope="module")
def bucket_name(s3, gcs, wide_table):
    name = f"wide-{os.urandom(4).hex()}"
    send("PUT", f"{s3}/{name}", b"")
    send("POST", f"{gcs}/storage/v1/b", f'{{"name": "{name}"}}'.encode())
    for file in wide_table.files:
        key, content = f"table/{file.name}", file.read_bytes()
        send("PUT", f"{s3}/{name}/{key}", content)
        send("POST", f"{gcs}/upload/storage/v1/b/{name}/o?uploadType=media&name={key}", content)
    return name


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_bucket_sends_only_what_is_wanted(
    s3, gcs, wide_table, bucket_name, scheme, way, record_property
):
    meter = Meter({"s3": s3, "gs": gcs}[scheme])
    env = {"AWS_ENDPOINT_URL": meter.url, "STORAGE_EMULATOR_HOST": meter.url, **CREDENTIALS}
    env.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
    try:
        wide_table.read(f"{scheme}://{bucket_name}/table", way, env)
    finally:
        sent = meter.total()
    record_property("share of the bytes", f"{sent / wide_table.size:.2%}")
    wide_table.check_cost(way, sent)


@pytest.mark.parametrize("shuffle", [False, True])
def test_sharing_a_row_group_costs_no_more_than_a_copy_for_each_worker(
    gcs, bucket_name, local, shuffle, record_property
):
    rows, workers, file = 999_000, 3, io.BytesIO()
    numbers = np.random.default_rng(0).integers(2**31, size=(2, rows), dtype=np.int32)
    pq.write_table(pa.table(dict(zip("ab", numbers, strict=True))), file)
    upload = f"{gcs}/upload/storage/v1/b/{bucket_name}/o?uploadType=media&name=one.parquet"
    send("POST", upload, file.getvalue())
    script = f"""
        import treadle
        features = dict.fromkeys("ab", treadle.Feature("int32"))
        path = "gs://{bucket_name}/one.parquet"
        feed = treadle.Feed(path, features, batch_size=1000, shuffle={shuffle}, tail="drop")
        for batch in feed:
            pass
        print("took", feed.stats()["rows"])
    """
    meter = Meter(gcs)
    try:
        flag = f"--shell_env=STORAGE_EMULATOR_HOST={meter.url}"
        output = local.start_script(script, flag, worker=workers).finish()
    finally:
        copies = meter.total() / len(file.getvalue())
    record_property("copies", f"{copies:.2f}")
    assert sum(map(int, re.findall(r"took (\d+)", output))) == rows
    assert copies < 1.1 * workers


def test_a_table_in_hdfs_whose_row_groups_cross_blocks(sandbox, wide_table):
    """The soak counts the bytes, since a DataNode is slow to report them."""
    folder = f"/user/trainer/wide-{os.urandom(4).hex()}"
    sandbox.hdfs.put(wide_table.folder, folder, blocksize=str(1 << 20))
    for way in WAYS:
        wide_table.read(f"hdfs://{folder}", way, sandbox.env)
