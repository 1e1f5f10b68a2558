"""A job outlives its application master."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from browsing import fetch, serve_history


@pytest.mark.every_hadoop
@pytest.mark.alone
def test_the_next_master_adopts_tasks_feeds_and_history(yarn, sandbox, row_log):
    others = ["--conf=tony.early.instances=1", "--conf=tony.early.command=echo once"]
    job = row_log.start(*others)
    job.await_line("early:0 succeeded")
    tasks = {pid for pid, command in job.processes().items() if "task.py" in command}
    # A task on its node could read the master's own token there.
    assert all(Path(f"/proc/{pid}/cwd/container_tokens").exists() for pid in tasks)
    assert not Path(f"/proc/{job.master()}/cwd/container_tokens").exists()

    stored = serve_history(yarn, job.id) + "job.json"
    while fetch(stored)[1].count('"started"') < 4:  # The master and its three tasks.
        time.sleep(0.1)

    job.kill_master()
    row_log.resume(linger=True)
    for worker in range(2):
        job.await_line(rf"^\[worker:{worker}\] linger$")
    assert tasks <= set(job.processes())
    status = json.loads(yarn.manage("status", "--json", job.id).finish())
    assert status["attempt"] == 2
    states = {task["task"]: (task["state"], task["restarts"]) for task in status["tasks"]}
    assert states == {
        "early:0": ("succeeded", 0),
        "worker:0": ("running", 0),
        "worker:1": ("running", 0),
    }

    # The page keeps its URL, and has what both masters saw.
    page = json.loads(fetch(status["page"] + "job.json")[1])
    assert [master["attempt"] for master in page["masters"]] == [1, 2]
    assert [(run["task"], run.get("result")) for run in page["runs"]] == [
        ("early:0", "succeeded"),
        ("worker:0", None),
        ("worker:1", None),
    ]

    row_log.resume()
    assert "attempt 2, on" in job.finish()
    assert row_log.ids() == row_log.ids(attempt=0) == row_log.EVERY_ROW
    history = yarn.manage("logs", job.id)
    history.finish()
    for told in (job, history):
        assert told.said("worker:0") == told.said("worker:1") == ["hold", "linger"]
    assert job.said("early:0") == ["once"]
    assert sandbox.application(job.id)["attempts"] == 2


@pytest.mark.alone
def test_a_superseded_master_leaves_the_job_to_the_next(yarn, sandbox):
    gate = yarn.folder / "gate"
    job = yarn.start(f"--executes=echo up; until [ -e {gate} ]; do sleep 0.05; done", worker=1)
    job.await_line(r"\] up$")
    # With its NodeManager frozen, the master hears of its end from the ResourceManager alone.
    node_manager = job.master()
    while "NodeManager" not in Path(f"/proc/{node_manager}/cmdline").read_text():
        node_manager = int(
            Path(f"/proc/{node_manager}/stat").read_text().rpartition(")")[2].split()[1]
        )
    os.kill(node_manager, signal.SIGSTOP)
    try:
        attempt = job.id.replace("application", "appattempt") + "_000001"
        sandbox.run("yarn", "applicationattempt", "-fail", attempt)
        job.await_line("attempt 2, on")
    finally:
        os.kill(node_manager, signal.SIGCONT)
    gate.touch()
    assert "cannot get containers" not in job.finish()
