"""Jobs under Hadoop's own defaults, where the sandbox has others for speed or for more features."""

import os
import sys

import pytest

DEFAULTS = {
    "dfs.replication": 3,
    "dfs.heartbeat.interval": 3,
    "dfs.namenode.fs-limits.min-block-size": 1048576,
    "dfs.namenode.safemode.extension": 30000,
    "yarn.application.classpath": "",
    "yarn.log-aggregation-enable": "false",
    "yarn.nm.liveness-monitor.expiry-interval-ms": 600000,
    "yarn.node-labels.enabled": "false",
    "yarn.nodemanager.resource-type.yarn.io/gpu": "",
    "yarn.nodemanager.vmem-check-enabled": "true",
    "yarn.resource-types": "",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 1000,
    "yarn.resourcemanager.placement-constraints.handler": "disabled",
    "yarn.resourcemanager.recovery.enabled": "false",
    "yarn.resourcemanager.scheduler.monitor.enable": "false",
    "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": 10000,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 0.1,
    "yarn.scheduler.capacity.resource-calculator": (
        "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator"
    ),
    "yarn.scheduler.include-port-in-node-name": "false",
    "yarn.scheduler.maximum-allocation-vcores": 4,
    "yarn.scheduler.minimum-allocation-mb": 1024,
    # These two are barer than the defaults: not even JAVA_HOME is passed, and no Python is named.
    "yarn.nodemanager.env-whitelist": "NOTHING",
    "treadle.task.path": "",
}
PYTHON = f"--python_binary_path={sys.executable}"

pytestmark = pytest.mark.mode(" ".join(f"--set {key}={value}" for key, value in DEFAULTS.items()))


def test_every_row_is_read_through_a_namenodes_safe_mode(sandbox, row_log):
    job = row_log.start(PYTHON, "--conf=tony.worker.memory=1500m", "--conf=tony.worker.vcores=2")
    sandbox.control("stop", "namenode")
    row_log.resume()
    sandbox.control("restart", "namenode")
    job.finish()
    assert row_log.ids() == row_log.EVERY_ROW


@pytest.mark.parametrize(
    ("setting", "code", "cause"),
    [
        ("gpus=1", 2, "does not schedule GPUs"),
        ("placement-spec=NOTIN,NODE,worker", 255, "placement-constraints.handler"),
        ("node-label=fast", 2, "label"),
        ("vcores=5", 2, "tony.worker.vcores"),
    ],
)
def test_what_the_cluster_cannot_give_is_named(yarn, setting, code, cause):
    job = yarn.start("--executes=true", f"--conf=tony.worker.{setting}", worker=1)
    assert cause in job.finish(code)


def test_a_lost_node_is_noticed_long_before_yarn_does(yarn, sandbox):
    command = "--executes=echo runs; [ $SESSION_ID = 1 ] || sleep 1000"
    # The worker has no room beside the master.
    flags = ["--conf=tony.worker.memory=8g", "--conf=tony.task.max-missed-heartbeats=5"]
    job = yarn.start(command, *flags, "--conf=tony.am.retry-count=1", worker=1)
    job.await_line(r"\] runs")
    on_first = "nodemanager1" in os.readlink(f"/proc/{job.master()}/cwd")
    lost = "nodemanager2" if on_first else "nodemanager1"
    sandbox.control("stop", lost)
    try:
        job.await_line("starting all tasks again")
    finally:
        sandbox.control("restart", lost)
    job.finish()


def test_a_job_fails_when_the_resourcemanager_forgets_it(yarn, sandbox):
    job = yarn.start("--executes=echo runs; sleep 1000", worker=1)
    job.await_line(r"\] runs")
    sandbox.control("restart", "resourcemanager")
    assert "the ResourceManager does not know this application" in job.finish(1)
