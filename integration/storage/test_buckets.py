"""S3 and GCS, against moto and fake-gcs-server on loopback."""

import gzip
import json
import os
import re
import subprocess
import sys

import pytest

from go_tests import run_go_tests
from no_proxy import DIRECT, send
from repository import REPOSITORY

READER = """
import json, treadle
for cloud in ("s3", "gs"):
    features = {"id": treadle.Feature("int64", columns=0)}
    feed = treadle.Feed(f"{cloud}://data/{{train,extra}}/**", features, batch_size=64, header=False)
    print(cloud, json.dumps([int(row) for batch in feed for row in batch["id"]]))
"""


@pytest.fixture(scope="module")
def clouds(s3, gcs):
    """The variables that lead to a bucket `data` on each server, with the rows 0 to 2999."""

    def rows(start):
        return "".join(f"{row},x\n" for row in range(start, start + 1000)).encode()

    objects = {
        "extra/day=1/part-0.gz": gzip.compress(rows(0)),
        "train/": b"",
        "train/_SUCCESS": b"not data",
        "train/part-0": rows(1000),
        "train/part-1": rows(2000),
        "test/part-0": rows(3000),
    }
    send("PUT", f"{s3}/data", b"")
    send("POST", f"{gcs}/storage/v1/b", b'{"name": "data"}')
    for key, content in objects.items():
        send("PUT", f"{s3}/data/{key}", content)
        send("POST", f"{gcs}/upload/storage/v1/b/data/o?uploadType=media&name={key}", content)
    return {
        "AWS_ENDPOINT_URL": s3,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": gcs,
        "NO_GCE_CHECK": "true",
    }


def rows_by_reader(output, cloud):
    return [json.loads(rows) for rows in re.findall(rf"\b{cloud} (\[.*\])$", output, re.MULTILINE)]


@pytest.mark.timeout(600)  # It may have to compile them first.
def test_the_go_packages_against_both_servers(s3, gcs):
    env = {**os.environ, "TREADLE_TEST_S3": s3, "TREADLE_TEST_GCS": gcs}
    run_go_tests("buckets", "internal/storage", env)


def test_a_feed_reads_buckets_in_a_script_and_in_a_job(clouds, local):
    local.env.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
    env = {**local.env, **clouds, "PYTHONPATH": str(REPOSITORY / "python")}
    alone = subprocess.check_output([sys.executable, "-c", READER], env=env, text=True)
    flags = [f"--shell_env={name}={value}" for name, value in clouds.items()]
    shared = local.start_script(READER, *flags, worker=2).finish()
    for cloud in ("s3", "gs"):
        assert rows_by_reader(alone, cloud) == [list(range(3000))]
        first, second = rows_by_reader(shared, cloud)
        assert sorted(first + second) == list(range(3000))


@pytest.mark.parametrize("cloud", ["s3", "gs"])
def test_a_job_keeps_its_staging_and_history_in_a_bucket(clouds, local, cloud):
    local.env.update(clouds)
    staging = f"--conf=treadle.staging.dir={cloud}://data/staging"
    job = local.start_script("print('staged')", staging, worker=1)
    assert "[worker:0] staged" in job.finish()
    listing = {
        "s3": clouds["AWS_ENDPOINT_URL"] + "/data?list-type=2",
        "gs": clouds["STORAGE_EMULATOR_HOST"] + "/storage/v1/b/data/o",
    }
    with DIRECT.open(listing[cloud], timeout=60) as response:
        keys = response.read().decode()
    assert f"staging/history/{job.id}/events-" in keys
    assert f"staging/jobs/{job.id}" not in keys
