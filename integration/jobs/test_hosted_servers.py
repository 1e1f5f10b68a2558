"""treadle.ps.in-am: parameter servers in the application master's container."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

IN_MASTER = "--conf=treadle.ps.in-am=true"

SCRIPT = """
    import json, os, signal, sys, time, treadle
    task = treadle.task()
    tokens = open(os.environ["HADOOP_TOKEN_FILE_LOCATION"], "rb").read()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("terminated")))
    print(json.dumps({
        "pid": os.getpid(), "runner": os.getppid(), "folder": os.getcwd(),
        "logs": os.environ["LOG_DIRS"], "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "token": b"YARN_AM_RM_TOKEN" in tokens, "own": os.path.exists("in/own.txt"),
        "stopping": task.stopping,
    }), "attempt", task.attempt)
    while task.type == "ps" or not os.path.exists(os.environ["DONE"]):
        time.sleep(0.02)
"""


def start(yarn, tmp_path, *flags):
    (tmp_path / "own.txt").touch()
    return yarn.start_script(
        SCRIPT,
        IN_MASTER,
        f"--conf=tony.ps.resources={tmp_path}/own.txt::in/own.txt",
        f"--shell_env=DONE={tmp_path}/done",
        *flags,
        ps=2,
        worker=1,
    )


def facts(job, task, attempt=0):
    return json.loads(job.await_line(rf"^\[{task}\] (.*) attempt {attempt}$")[1])


@pytest.mark.alone  # On a full cluster, the master's container may not be the first.
def test_servers_have_what_a_container_gives_and_restart_as_any_task(yarn, tmp_path):
    budgets = ["--conf=treadle.ps.max-restarts=1", "--conf=tony.am.retry-count=1"]
    job = start(yarn, tmp_path, "--conf=tony.worker.gpus=1", *budgets)
    first, second, worker = (facts(job, task) for task in ("ps:0", "ps:1", "worker:0"))
    assert first["folder"] != second["folder"]
    assert (first["gpus"], first["token"], first["own"], worker["own"]) == ("", False, True, False)
    assert re.search(r"container_\w+_000001$", first["logs"])
    assert str(second["pid"]) in (Path(first["logs"]) / "ps-1.execution.out").read_text()
    assert not list(Path(first["folder"]).parents[1].glob("container_tokens"))
    tasks = json.loads(yarn.manage("status", job.id, "--json").finish())["tasks"]
    assert [task["state"] for task in tasks] == ["running"] * 3

    os.kill(first["runner"], signal.SIGKILL)
    again = facts(job, "ps:0", 1)
    assert again["folder"] != first["folder"]
    os.kill(again["pid"], signal.SIGKILL)
    job.await_line(r"starting all tasks again \(retry 1 of 1\), because ps:0")
    assert facts(job, "ps:1", 1)["folder"] == second["folder"]
    facts(job, "ps:0", 2)

    yarn.manage("kill", job.id).finish()
    job.finish(255)
    assert job.said("ps:0").count("terminated") == 1
    assert job.said("ps:1").count("terminated") == 2


def test_servers_die_with_their_master_and_the_next_is_still_stopping(yarn, tmp_path):
    job = start(yarn, tmp_path, "--conf=treadle.stop.grace=10m")
    servers = [facts(job, task) for task in ("ps:0", "ps:1")]
    yarn.manage("stop", job.id, "--no-wait").finish()
    # A frozen server cannot exit by itself, so only a kill can end it.
    for server in servers:
        os.kill(server["pid"], signal.SIGSTOP)
    status = Path(f"/proc/{servers[0]['runner']}/status").read_text()
    os.kill(int(re.search(r"PPid:\s+(\d+)", status)[1]), signal.SIGKILL)
    deadline = time.monotonic() + 30
    while {server[role] for server in servers for role in ("pid", "runner")} & {*job.processes()}:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    for task in ("ps:0", "ps:1", "worker:0"):
        assert facts(job, task, 1)["stopping"]
    (tmp_path / "done").touch()
    assert "ps:1 stopped" in job.finish()


def test_the_master_is_sized_for_its_servers_or_the_job_is_refused(yarn):
    flags = ["--executes=true", "--dry-run", IN_MASTER]
    plan = yarn.start(*flags, ps=2, worker=1).finish()
    assert re.search(r"^Master +5120 MB, 3 vcores\n +holds +2 . ps", plan, re.MULTILINE)
    refusal = yarn.start(*flags, ps=4, worker=1).finish(2)
    assert "ps needs one container of 9216 MB" in refusal
