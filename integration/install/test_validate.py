"""scripts/dataproc/validate.sh, whose clusters are folders that run the real action."""

import signal

import pytest

from cloud import await_hold, pretend_tensorflow
from repository import REPOSITORY

VALIDATE = (REPOSITORY / "scripts" / "dataproc" / "validate.sh", "trial", "gs://bucket")


@pytest.fixture
def quickly(cloud):
    url = cloud.upload_environment("gs://bucket/env.zip", pretend_tensorflow("2.19.1"))
    cloud.tell("job-output", "[worker:0] held-out accuracy: 97.0%")
    return [*VALIDATE, f"--metadata=treadle_environment={url}"]


def leftovers(cloud):
    patterns = ("clusters/*", "buckets/gs/bucket/trial-*", "tmp/*")
    return [path for pattern in patterns for path in cloud.folder.glob(pattern)]


def test_it_trains_the_sample_and_deletes_the_cluster(cloud, sandbox, confinement):
    cloud.run_jobs_on(sandbox, confinement)
    url = cloud.upload_environment("gs://bucket/env.zip")
    output = cloud.run(*VALIDATE, f"--metadata=treadle_environment={url},worker_instances=1")
    assert "[worker:0] held-out accuracy: " in output
    assert output.endswith("validate: passed\n")
    assert leftovers(cloud) == []


def test_other_actions_run_first(cloud, quickly):
    driver = cloud.upload("gs://bucket/driver.sh", b"echo the driver")
    output = cloud.run(*quickly, "--initialization-actions", driver)
    assert output.index("the driver") < output.index("/opt/treadle")


@pytest.mark.parametrize(
    "flag", ["--single-node", "--no-address", "--metadata=treadle_environment=x"]
)
def test_the_cluster_has_public_addresses_only_if_pip_needs_them(cloud, flag):
    cloud.tell("fail", "clusters create")
    cloud.run(*VALIDATE, flag, code=1)
    (creation,) = (call for call in cloud.calls("gcloud") if "create" in call)
    assert ("--public-ip-address" in creation) == (flag == "--single-node")


@pytest.mark.parametrize(
    ("what", "text", "message"),
    [
        ("fail", "clusters create", "cannot create the cluster"),
        ("fail", "gsutil", "cannot create the cluster"),
        ("fail", "jobs submit", "the sample failed"),
        ("job-output", "held-out accuracy: 9.8%", "did not report an accuracy of 90% or more"),
    ],
)
def test_a_failure_leaves_no_cluster(cloud, quickly, what, text, message):
    cloud.tell(what, text)
    output = cloud.run(*quickly, code=1)
    assert message in output
    assert "STILL BE RUNNING" not in output
    assert leftovers(cloud) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_cluster(cloud, quickly, number):
    cloud.tell("hold", "gsutil")
    with cloud.started(*quickly) as validation:
        await_hold(validation)
        assert list(cloud.folder.glob("clusters/*"))
        validation.send_signal(number)
        assert validation.wait() == 1
    assert list(cloud.folder.glob("clusters/*")) == []


def test_a_cluster_that_cannot_be_deleted_fails_it_loudly(cloud, quickly):
    cloud.tell("fail", "clusters delete")
    output = cloud.run(*quickly, code=1)
    (cluster,) = leftovers(cloud)
    assert f"STILL BE RUNNING; run: gcloud dataproc clusters delete {cluster.name}" in output


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["trial"], {}, "usage: validate.sh CLUSTER_PREFIX BUCKET"),
        (["Trial", "bucket"], {}, "the prefix must be"),
        (["trial", "gs://*"], {}, "is not the name of a bucket"),
        (["trial", "bucket", "--region=elsewhere1"], {}, "set --region for all"),
        (["trial", "bucket"], {"CLOUDSDK_DATAPROC_REGION": ""}, "choose a region"),
    ],
)
def test_mistakes_are_refused_before_anything_is_made(cloud, arguments, variables, message):
    assert message in cloud.run(VALIDATE[0], *arguments, code=2, **variables)
    assert all(call[1] == "config" for call in cloud.calls("gcloud"))
