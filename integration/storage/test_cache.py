"""Later epochs from the node's disk, and the report of where a feed's bytes came from."""

import gzip
import io
import json
import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from buckets import Meter
from no_proxy import send
from repository import REPOSITORY

ROWS = 60_000

PRELUDE = f"""
import json, os, sys, numpy as np, treadle

def feed_of(path, **options):
    by_name = path.endswith("parquet")
    features = {{"id": treadle.Feature("int64", columns=None if by_name else 0)}}
    return treadle.Feed(path, features, batch_size=1000, **options)

def epoch(feed, epochs=1):
    '''Checks a loop's rows, and returns the share of its bytes that came from the cache.'''
    before = feed.stats()
    ids = np.concatenate([batch["id"] for batch in feed])
    assert np.array_equal(np.sort(ids), np.repeat(np.arange({ROWS}), epochs))
    cached, *others = (
        feed.stats()[f"{{source}}_bytes"] - before[f"{{source}}_bytes"]
        for source in ("cache", "same_node", "elsewhere")
    )
    return cached / (cached + sum(others))
"""


def text(rows=ROWS):
    return "".join(f"{row},{'x' * 40}\n" for row in range(rows)).encode()


class Objects:
    """A new bucket on the GCS server, with the same rows in each format."""

    def __init__(self, server):
        self.server, self.name = server, f"cache-{os.urandom(4).hex()}"
        self.url = f"gs://{self.name}"
        send("POST", f"{server}/storage/v1/b", json.dumps({"name": self.name}).encode())
        table = io.BytesIO()
        pq.write_table(pa.table({"id": np.arange(ROWS)}), table, row_group_size=5000)
        self.put("a.csv", text())
        self.put("a.csv.gz", gzip.compress(text()))
        self.put("a.parquet", table.getvalue())

    def upload_url(self, key):
        return f"{self.server}/upload/storage/v1/b/{self.name}/o?uploadType=media&name={key}"

    def put(self, key, content):
        send("POST", self.upload_url(key), content)

    def run(self, script, code=0, **variables):
        """Runs a script outside a job, and returns its standard error."""
        env = {
            "PYTHONPATH": str(REPOSITORY / "python"),
            "STORAGE_EMULATOR_HOST": self.server,
            "NO_GCE_CHECK": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        source = f"{PRELUDE}\nBUCKET = {self.url!r}\n{textwrap.dedent(script)}"
        done = subprocess.run(
            [sys.executable, "-c", source],
            env=env | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == code, done.stderr
        return done.stderr


@pytest.fixture
def objects(gcs):
    return Objects(gcs)


@pytest.mark.parametrize("shuffle", [False, True])
def test_later_epochs_of_each_format_come_from_the_disk(objects, shuffle):
    meter = Meter(objects.server)
    script = f"""
        for name in "a.csv", "a.csv.gz", "a.parquet":
            feed = feed_of(BUCKET + "/" + name, cache=True, shuffle={shuffle})
            epoch(feed)
            assert [epoch(feed) for _ in range(9)] == [1] * 9, name
    """
    try:
        warnings = objects.run(script, STORAGE_EMULATOR_HOST=meter.url)
    finally:
        sent = meter.total()
    assert warnings == ""
    assert sent < 3 * len(text())


def test_by_default_only_a_feed_with_later_epochs_pays(objects):
    objects.run("""
        feed = feed_of(BUCKET + "/a.csv")
        assert [round(epoch(feed)) for _ in range(3)] == [0, 0, 1]
        assert epoch(feed_of(BUCKET + "/a.csv", cache=False, epochs=2), 2) == 0
        assert epoch(feed_of(BUCKET + "/a.csv.gz", epochs=10), 10) > 0.7
    """)


def test_a_changed_file_fails_as_without_a_cache(objects):
    objects.run(f"""
        import urllib.request
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
        feeds = [feed_of(BUCKET + "/a.csv", cache=cache) for cache in (True, False)]
        assert [round(epoch(feed)) for feed in feeds * 2] == [0, 0, 1, 0]

        def check_failures(words):
            failures = []
            for feed in feeds:
                try:
                    next(iter(feed))
                except treadle.Error as error:
                    failures.append(repr(error))
            assert failures[0] == failures[1] and words in failures[0], failures

        direct.open({objects.upload_url("a.csv")!r}, b"-1,x\\n" * 10)
        check_failures("replaced since it was listed")
        assert next(iter(feed_of(BUCKET + "/a.csv", cache=True)))["id"].tolist() == [-1] * 10
        url = "{objects.server}/storage/v1/b/{objects.name}/o/a.csv"
        direct.open(urllib.request.Request(url, method="DELETE"))
        check_failures("a.csv")
    """)


def test_a_small_or_failing_disk_costs_one_notice(objects):
    script = """
        feed = feed_of(BUCKET + "/a.csv", cache=True)
        assert %s <= [epoch(feed) for _ in range(3)][-1] <= %s
    """
    (notice,) = objects.run(script % (0.2, 0.4), TREADLE_CACHE_SIZE="1m").splitlines()
    assert "the cache is full at 1.0 MiB" in notice
    assert "TREADLE_CACHE_SIZE" in notice
    for folder, cause in ("/nowhere", "no such file"), ("/dev/shm", "in memory"):
        (notice,) = objects.run(script % (0, 0), TMPDIR=folder).splitlines()
        assert re.search(f"the cache in {folder} is off.*{cause}", notice)
    assert objects.run(script % (0, 0), TREADLE_CACHE_SIZE="0") == ""
    refusal = objects.run(script % (0, 0), code=1, TREADLE_CACHE_SIZE="lots")
    assert 'TREADLE_CACHE_SIZE is "lots", but must be a size' in refusal


def test_a_killed_service_leaves_nothing(objects, tmp_path):
    script = """
        from pathlib import Path
        feed = feed_of(BUCKET + "/a.csv", cache=True)
        epoch(feed)
        (service,) = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
        files = Path(f"/proc/{service}/fd").iterdir()
        (log,) = [f for f in files if os.environ["TMPDIR"] in os.path.realpath(f)]
        assert (log.stat().st_nlink, log.stat().st_mode & 0o77) == (0, 0)
        assert log.stat().st_size > 2_000_000 and b"x" * 40 not in log.read_bytes()
        os.kill(int(service), 9)
        os.kill(os.getpid(), 9)
    """
    objects.run(script, code=-9, TMPDIR=str(tmp_path))
    assert list(tmp_path.iterdir()) == []


# Each worker's rows are others in each epoch. The barrier keeps both caches until the end.
SHARED = """
import time
from pathlib import Path

feed = feed_of(PATH, cache=True, shuffle=True, seed=1, tail="pad", shuffle_buffer=4 << 20)
for number in range(3):
    before = feed.stats()
    total = sum(int(batch["id"].sum()) for batch in feed)
    far = sum(feed.stats()[key] - before[key] for key in ("same_node_bytes", "elsewhere_bytes"))
    print(json.dumps([total, far]))
    Path(BARRIER, f"{number}-{treadle.task().index}").touch()
    while len(list(Path(BARRIER).glob(f"{number}-*"))) < 2:
        time.sleep(0.01)
"""


def check_shared_job(submitter, path, barrier, *flags):
    """Runs two workers over 14 MB, which is cut into ranges. Returns the job and its sources."""
    script = f"{PRELUDE}\nPATH, BARRIER = {path!r}, {str(barrier)!r}\n{SHARED}"
    job = submitter.start_script(script, *flags, worker=2)
    output = job.finish()
    epochs = np.array([[json.loads(line) for line in job.said(f"worker:{i}")] for i in range(2)])
    totals, far = epochs.sum(axis=0).T
    assert min(totals) >= sum(range(5 * ROWS))
    assert far[0] > 14e6
    assert max(far[1:]) < 0.01 * far[0], output
    (feed,) = json.loads(submitter.manage("status", "--json", job.id).finish())["feeds"]
    sources = feed["sources"]
    assert sources["same_node_bytes"] + sources["elsewhere_bytes"] == sum(far)
    line = re.search(r"read \d+ MB of \S+csv: \d+% from the cache.*", output)[0]
    assert line in submitter.manage("status", job.id).finish()
    return job, sources


def test_a_nodes_tasks_share_their_caches(objects, local, tmp_path_factory):
    objects.put("large.csv", text(5 * ROWS))
    flags = [f"--shell_env=STORAGE_EMULATOR_HOST={objects.server}", "--shell_env=NO_GCE_CHECK=true"]
    barrier = tmp_path_factory.mktemp("barrier")
    job, sources = check_shared_job(local, f"{objects.url}/large.csv", barrier, *flags)
    assert sources["same_node_bytes"] == 0
    assert re.search(r"Local share +\d+%", local.manage("profile", job.id).finish())


def test_hdfs_is_cached_and_its_datanode_is_on_the_same_node(yarn, sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("barrier")
    path = f"/tmp/cache-{os.urandom(4).hex()}.csv"
    (folder / "rows").write_bytes(text(5 * ROWS))
    sandbox.hdfs.put(folder / "rows", path)
    _, sources = check_shared_job(yarn, f"hdfs://{path}", folder)
    assert sources["elsewhere_bytes"] == 0
