"""Jobs on a node whose GPUs YARN does not isolate. The driver is a stand-in."""

import getpass
import os
import signal
import subprocess
import uuid

import pytest

from repository import REPOSITORY

SHOW = 'echo "sees [${CUDA_VISIBLE_DEVICES-everything}]"'
ONE_GPU = "--conf=tony.worker.gpus=1"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = REPOSITORY / "cmd" / "treadle-nvml" / "testdata" / "nvml.c"
    build = ["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source]
    subprocess.run(build, check=True, timeout=60)
    return folder


@pytest.fixture
def node():
    """Part of every UUID. Locks are shared by the whole machine, so no other test may have it."""
    return uuid.uuid4().hex


def cards(driver, node, count):
    variables = {"LD_LIBRARY_PATH": driver, "FAKE_NVML_NODE": node, "FAKE_NVML_CARDS": "i" * count}
    return [f"--container_env={name}={value}" for name, value in variables.items()]


def seen_by(job, task="worker:0"):
    return job.await_line(rf"\[{task}\] sees \[(.*)\]$")[1]


def test_two_users_jobs_get_distinct_cards_and_a_ps_sees_none(yarn, driver, node, tmp_path):
    done = tmp_path / "done"
    command = f"--executes={SHOW}; until [ -e {done} ]; do sleep 0.05; done"
    flags = [command, ONE_GPU, *cards(driver, node, 2)]
    first = yarn.start(*flags, worker=1, ps=1)
    yarn.env = {**yarn.env, "HADOOP_USER_NAME": getpass.getuser()}
    second = yarn.start(*flags, worker=1)
    assert {seen_by(first), seen_by(second)} == {f"GPU-{node}-0", f"GPU-{node}-1"}
    assert seen_by(first, "ps:0") == ""
    done.touch()
    first.finish()
    second.finish()


def test_a_killed_runner_frees_its_card_for_the_task_that_waits(local, driver, node):
    flags = [ONE_GPU, *cards(driver, node, 1)]
    holder = local.start(f"--executes={SHOW}; sleep 1000", *flags, worker=1)
    assert seen_by(holder) == f"GPU-{node}-0"
    waiter = local.start(f"--executes={SHOW}", *flags, worker=1)
    runner = int(waiter.await_line(r"waiting for 1 GPU: process (\d+) of user \d+ holds GPU-")[1])
    assert "treadle container" in holder.processes()[runner]
    os.kill(runner, signal.SIGKILL)
    assert seen_by(waiter) == f"GPU-{node}-0"
    waiter.finish()
    holder.finish(255)


def test_nvidia_smi_stands_in_and_an_inherited_list_is_the_pool(local, driver, node, tmp_path):
    listed = "".join(f"<gpu><uuid>GPU-{node}-smi-{index}</uuid></gpu>" for index in range(3))
    smi = tmp_path / "nvidia-smi"
    smi.write_text(f"#!/bin/sh\necho '<nvidia_smi_log>{listed}</nvidia_smi_log>'\n")
    smi.chmod(0o755)
    local.env["CUDA_VISIBLE_DEVICES"] = "1,2"
    crashing = [*cards(driver, node, 1), "--container_env=FAKE_NVML_FAULT=crash"]
    setting = f"--conf=tony.gpu-exec-path={smi}"
    job = local.start(f"--executes={SHOW}", ONE_GPU, setting, *crashing, worker=2)
    assert {seen_by(job), seen_by(job, "worker:1")} == {f"GPU-{node}-smi-1", f"GPU-{node}-smi-2"}
    job.finish()
