"""Jobs that outlive a ticket, YARN's keys and HDFS's tokens, which last only seconds here."""

import os
import re
import signal
import time

import pytest

from repository import TREADLE

TOKEN_SECONDS = 45
PRIVILEGES = "yarn.resourcemanager.proxy-user-privileges.enabled"

_SETTINGS = {
    "dfs.namenode.delegation.token.max-lifetime": TOKEN_SECONDS * 1000,
    "dfs.namenode.delegation.token.renew-interval": 20_000,
    # YARN wants each interval above three times the expiry of those who hold the key.
    "yarn.am.liveness-monitor.expiry-interval-ms": 10_000,
    "yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs": 31,
    "yarn.nm.liveness-monitor.expiry-interval-ms": 10_000,
    "yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs": 31,
    "yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs": 31,
    "yarn.resourcemanager.am.max-attempts": 5,
    # These take effect with PRIVILEGES.
    "hadoop.proxyuser.yarn.hosts": "127.0.0.1",
    "hadoop.proxyuser.yarn.users": "trainer",
    # A connection outlives what it logged in with, so the daemons drop idle ones.
    "ipc.client.idlethreshold": 0,
    "ipc.client.connection.maxidletime": 1500,
    "ipc.client.connection.idle-scan-interval.ms": 500,
}
pytestmark = pytest.mark.mode(
    "--kerberos --protection integrity" + "".join(f" --set {k}={v}" for k, v in _SETTINGS.items())
)

STREAM = """
    import os, sys, treadle

    print("runner", os.getppid())
    features = {"id": treadle.Feature("int64", columns=0)}
    feed = treadle.Feed(f"{sys.argv[1]}/in", features, batch_size=4096, watch=True)
    with feed.results(f"{sys.argv[1]}/out", format="csv") as out:
        for batch in feed:
            out.write(batch)
            print("took", batch["id"][-1])
"""
IDLE = """
    import os, sys, time, treadle

    print("started")
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
    try:
        next(iter(treadle.Feed(sys.argv[2], batch_size=1)))
    except Exception as error:
        print(error)
"""
ROWS = 30_000


def kill(job, role):
    (pid,) = (pid for pid, line in job.processes().items() if re.match(rf"\S+treadle {role}", line))
    os.kill(pid, signal.SIGKILL)


def wait_until(condition):
    while not condition():  # The test's own timeout bounds this.
        time.sleep(0.2)


def test_jobs_outlive_what_they_were_submitted_with(yarn, sandbox, tmp_path, record_property):
    """The two jobs share one wait."""
    folder = f"hdfs:///user/trainer/stream-{time.time_ns()}"

    def arrive(number):
        last = (number + 1) * ROWS - 1
        rows = "".join(f"{i}\n" for i in range(number * ROWS, last + 1))
        (tmp_path / f"{number}.csv").write_text(rows)
        sandbox.run("hdfs", "dfs", "-put", tmp_path / f"{number}.csv", f"{folder}/in")
        stream.await_line(f"took {last}$")

    def activations(manager):
        return len(re.findall(f"{manager}: Activating next", sandbox.log("resourcemanager")))

    sandbox.run("hdfs", "dfs", "-mkdir", "-p", f"{folder}/in")
    brief = sandbox.with_env(KRB5CCNAME=f"FILE:{tmp_path}/brief")
    yarn.env = brief.env
    keytab = ["--principal=trainer", f"--keytab={sandbox.keytab()}"]
    # The worker fills a node, so both nodes get the job's files.
    shape = ["--conf=treadle.worker.max-restarts=3", "--conf=tony.worker.memory=8g"]
    stream = yarn.start_script(STREAM, f"--task_params={folder}", *keytab, *shape, worker=1)
    stream.await_line(r"\] runner")
    brief.run("kinit", "-l", "15s", "-kt", sandbox.keytab(), "trainer")
    idle = yarn.start_script(IDLE, f"--task_params={tmp_path}/go {folder}/in", worker=1)
    idle.await_line("started$")
    arrive(0)
    began = time.monotonic()
    managers = ["AMRMTokenSecretManager", "NMTokenSecretManagerInRM"]
    before = {manager: activations(manager) for manager in managers}

    idle.await_line("warning: the job's HDFS tokens end at .* --principal and --keytab")
    stream.await_line(f"(?s)the job has a new token.*warning: .*{PRIVILEGES}")
    wait_until(lambda: time.monotonic() > began + TOKEN_SECONDS)
    # The second is of a key that was made after the jobs had started.
    wait_until(lambda: all(activations(each) >= before[each] + 2 for each in managers))
    assert brief.run("klist", "-s", check=False).returncode == 1

    # The task's runner logs in again, with the token that it has been handed.
    arrive(1)
    # A new container needs the NodeManager's new key, and a live token.
    kill(stream, "container")
    stream.await_line(r"(?s)\] runner \d+.*\] runner \d+")
    arrive(2)
    # The masters log in again, with their new key.
    sandbox.control("restart", "resourcemanager")

    (tmp_path / "go").touch()
    idle.finish()
    assert "the delegation token has ended" in idle.said("worker:0")[-1]

    # YARN gives the next attempt the submitter's tokens, which have ended.
    kill(stream, "am")
    replaced = stream.output.count("the job has a new token")
    arrive(3)
    assert sandbox.application(stream.id)["attempts"] == 2
    assert stream.output.count("the job has a new token") > replaced

    # A node that has lost the job's files fetches them with a token of the ResourceManager's.
    sandbox.control("restart", "resourcemanager", f"{PRIVILEGES}=true")
    sandbox.control("restart", "nodemanager1", "nodemanager2")
    arrive(4)
    sandbox.run(TREADLE, "stop", stream.id)
    stream.finish()
    assert sandbox.application(stream.id)["attempts"] > 2
    assert "HDFS tokens end" not in stream.output

    written = sandbox.run("hdfs", "dfs", "-cat", f"{folder}/out/part-*").stdout.split()
    assert [int(word) for word in written if word != "id"] == list(range(5 * ROWS))
    lived = time.monotonic() - began
    record_property("the stream lived", f"{lived:.0f} s, with tokens of {TOKEN_SECONDS} s")
