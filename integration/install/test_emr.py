"""The EMR bootstrap action. The installer behind it is tested through Dataproc's."""

import json
import stat
from pathlib import Path

import pytest

from cloud import pretend_tensorflow
from repository import RELEASE

FROM_THE_BUCKET = "treadle_release=s3://bucket/treadle/"


def test_tonys_test_command_trains_through_parameter_servers(cloud, sandbox, confinement):
    cloud.run_jobs_on(sandbox, confinement)
    environment = f"treadle_environment={cloud.upload_environment('s3://bucket/env.zip')}"
    cloud.node().emr(FROM_THE_BUCKET, environment, "ps_instances=1", "worker_instances=1")
    output = cloud.run_tonys_test()
    assert "[chief:0] training through parameter servers" in output
    assert "[chief:0] held-out accuracy: " in output


def test_a_core_node_is_left_alone(cloud):
    core = cloud.node()
    before = core.files()
    assert core.emr(FROM_THE_BUCKET, primary=False) == ""
    assert (core.files(), cloud.calls("aws", "sudo")) == (before, [])


def test_with_gpus_each_node_gets_the_cgroup_that_the_configurations_name(cloud):
    listed = json.loads((RELEASE / "gpu-configurations.json").read_text())
    classes = {each["Classification"]: each for each in listed}
    site = classes["yarn-site"]["Properties"]
    mounts = site["yarn.nodemanager.linux-container-executor.cgroups.mount-path"]
    executor = {e["Classification"]: e for e in classes["container-executor"]["Configurations"]}
    assert executor["cgroups"]["Properties"]["root"] == mounts

    url = cloud.upload_environment("s3://bucket/env.zip", pretend_tensorflow("2.19.1", cuda=True))
    arguments = [FROM_THE_BUCKET, f"treadle_environment={url}", "tf_gpu=true"]
    primary, core = cloud.node("m"), cloud.node("w")
    for node in (primary, core):
        node.emr(*arguments, primary=node is primary)
        after_one_run = node.files()
        node.emr(*arguments, primary=node is primary)
        assert node.files() == after_one_run
    folders = [Path(call[-1]) for call in cloud.calls("mount")]
    assert folders == [Path(f"{node.root}{mounts}/devices") for node in (primary, core)]
    assert all(folder.stat().st_mode & stat.S_IWOTH for folder in folders)
    assert primary.sample_settings()["tony.worker.gpus"] == "1"
    assert not core.install.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "with the argument treadle_release=s3://BUCKET/FOLDER"),
        (["treadle_release=s3://bucket/$(:>ran)"], "treadle_release must be an s3:// folder"),
        ([FROM_THE_BUCKET, "tf_gpu=true", "workers=2"], "workers is not a setting"),
        ([FROM_THE_BUCKET, "worker_memory", "4g"], "write worker_memory=VALUE"),
    ],
)
def test_bad_arguments_are_named_and_never_run(cloud, arguments, message):
    primary = cloud.node()
    before = primary.files()
    assert message in primary.emr(*arguments, code=2)
    assert primary.files() == before
    assert not (cloud.folder / "ran").exists()


def test_a_damaged_installer_is_not_run(cloud):
    cloud.upload("s3://bucket/treadle/install.sh", b":>ran")
    assert "does not match SHA256SUMS" in cloud.node().emr(FROM_THE_BUCKET, code=1)
    assert not (cloud.folder / "ran").exists()
