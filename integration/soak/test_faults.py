"""YARN's faults strike jobs in mid-feed, and every row is accounted for."""

import os
import re
from collections import Counter

import pytest

WHOLE_NODE = "--conf=tony.worker.gpus=2"
RESTART_ALONE = "--conf=treadle.worker.max-restarts=1"


def assert_only_the_dead_tasks_rows_repeat(row_log, dead):
    """The dead task had taken one file and the start of a second. Only the second comes again."""
    counts = Counter(row_log.ids())
    assert tuple(counts) == row_log.EVERY_ROW
    repeated = {row for row, count in counts.items() if count > 1}
    assert set(counts.values()) == {1, 2}
    assert repeated <= set(row_log.ids(worker=dead, attempt=0))


def node_without_the_master(job):
    master = job.master()
    on_first = "nodemanager1" in os.readlink(f"/proc/{master}/cwd")
    return "nodemanager2" if on_first else "nodemanager1"


def await_restart(job):
    """Returns the index of the worker that was interrupted."""
    return job.await_line(r"starting worker:(\d) again \(this uses up no ")[1]


@pytest.mark.mode("--ha", "--kerberos --ha")
def test_the_resource_manager_fails_over_and_back(yarn, sandbox, row_log):
    reading = row_log.start(WHOLE_NODE)
    asking = yarn.start("--executes=echo $CONTAINER_ID", WHOLE_NODE, worker=1)
    sandbox.await_open_ask(asking.id)
    first = sandbox.active("resourcemanager")
    sandbox.control("failover", "resourcemanager")
    assert sandbox.active("resourcemanager") != first
    # A new job finds the active one, whichever is listed first.
    yarn.start("--executes=true", worker=1).finish()
    sandbox.control("failover", "resourcemanager")

    row_log.resume()
    reading.finish()
    assert row_log.ids() == row_log.ids(attempt=0) == row_log.EVERY_ROW
    assert re.search(r"\] container_e\d+_", asking.finish())
    for job in (reading, asking):
        report = sandbox.application(job.id)
        assert (report["finalStatus"], report["attempts"]) == ("SUCCEEDED", 1)


@pytest.mark.parametrize("outage", [[], ["resourcemanager"]], ids=["alone", "unseen-by-yarn"])
def test_a_node_is_lost(sandbox, row_log, outage):
    """A ResourceManager that was down when a node died never reports its containers."""
    job = row_log.start(RESTART_ALONE, WHOLE_NODE, "--conf=tony.task.max-missed-heartbeats=10")
    lost = node_without_the_master(job)
    sandbox.control("stop", *outage, lost)
    try:
        dead = await_restart(job)
        if outage:
            sandbox.control("restart", *outage)
        row_log.resume()
        # Its new container is the one that the survivor leaves.
        job.finish()
    finally:
        sandbox.control("restart", *outage, lost)
    assert "avoiding the node" in job.output
    assert_only_the_dead_tasks_rows_repeat(row_log, dead)


def test_a_container_is_preempted(yarn, row_log):
    job = row_log.start(RESTART_ALONE, WHOLE_NODE, "--conf=tony.yarn.queue=spare")
    yarn.start("--executes=true", WHOLE_NODE, worker=1).finish()
    dead = await_restart(job)
    assert "was preempted" in job.output
    row_log.resume()
    job.finish()
    assert_only_the_dead_tasks_rows_repeat(row_log, dead)


def test_an_ask_waits_for_the_only_node_that_is_large_enough(yarn, sandbox):
    """Until that node is back, a restarted ResourceManager refuses the ask as too large."""
    small, large = "nodemanager1", "nodemanager2"
    relabel = ["yarn", "rmadmin", "-replaceLabelsOnNode"]
    node = f"localhost:{sandbox.port(f'{large}.address')}"
    gate = yarn.folder / "gate"
    command = f"--executes=echo runs; until [ -e {gate} ]; do sleep 0.05; done"
    keys = ["application.prepare-stage=db", "worker.memory=6g", "worker.node-label=fast"]
    try:
        sandbox.control("restart", small, "yarn.nodemanager.resource.memory-mb=4096")
        sandbox.run(*relabel, f"{node}=fast")
        job = yarn.start(command, *(f"--conf=tony.{key}" for key in keys), db=1, worker=1)
        job.await_line(r"\[db:0\] runs")
        sandbox.control("stop", large)
        sandbox.control("restart", "resourcemanager")
        gate.touch()
        job.await_line(r"waiting for room")
        attempt = job.id.replace("application", "appattempt")
        assert f"Invalid resource ask by application {attempt}" in sandbox.log("resourcemanager")
        sandbox.control("restart", large)
        assert "[worker:0] runs" in job.finish()
    finally:
        sandbox.control("restart", small, large)
        sandbox.run(*relabel, f"{node}=")
