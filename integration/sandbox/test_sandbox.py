"""scripts/sandbox gives the other tests a cluster that is real, private and strict."""

from __future__ import annotations

import getpass
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from cluster import Sandbox
from repository import SANDBOX_SCRIPT

MAIN_CLASSES = ["DataNode", "NameNode", "NodeManager", "NodeManager", "ResourceManager"]


def daemon_pids(sandbox: Sandbox) -> list[int]:
    status = sandbox.run(SANDBOX_SCRIPT, "status").stdout
    return [int(pid) for pid in re.findall(r"pid (\d+)", status)]


def start_time(pid: int) -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}+{Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[19]}"


def listening_addresses(pid: int) -> list[str]:
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    addresses = []
    for table, listening in (("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")):
        path = Path("/proc/net", table)
        for row in map(str.split, path.read_text().splitlines()[1:] if path.exists() else []):
            if row[3] == listening and f"socket:[{row[9]}]" in sockets:
                packed = bytes.fromhex(row[1].partition(":")[0])[::-1]
                addresses.append(socket.inet_ntoa(packed) if len(packed) == 4 else row[1])
    return addresses


def memory_by_node(sandbox: Sandbox) -> list[int]:
    nodes = sandbox.ask_yarn("nodes?states=RUNNING")["nodes"]["node"]
    return sorted(node["totalResource"]["memory"] for node in nodes)


def run_script(command: str, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, SANDBOX_SCRIPT, *command.split()],
        env={**os.environ, "TREADLE_SANDBOX_DIR": str(folder), **variables},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def test_five_separate_jvms(sandbox: Sandbox) -> None:
    pids = daemon_pids(sandbox)
    commands = [Path(f"/proc/{pid}/cmdline").read_text().rstrip("\0").split("\0") for pid in pids]
    assert {Path(command[0]).name for command in commands} == {"java"}
    assert sorted(command[-1].rpartition(".")[2] for command in commands) == MAIN_CLASSES


def test_every_listener_is_on_loopback(sandbox: Sandbox) -> None:
    listeners = [set(listening_addresses(pid)) for pid in daemon_pids(sandbox)]
    assert listeners == [{"127.0.0.1"}] * len(MAIN_CLASSES)


def test_each_node_has_two_gpus(sandbox: Sandbox) -> None:
    nodes = sandbox.run("yarn", "node", "-list", "-showDetails").stdout
    configured = re.findall(r"Configured Resources : <(.*)>", nodes)
    assert configured == ["memory:8192, vCores:8, yarn.io/gpu: 2"] * 2


@pytest.mark.parametrize("user", ["trainer", getpass.getuser()])
def test_users_own_their_homes_and_nothing_else(sandbox: Sandbox, user: str) -> None:
    box = sandbox.with_env(HADOOP_USER_NAME=user)
    owners = box.run("hdfs", "dfs", "-stat", "%u %a", ".", "/tmp").stdout
    assert owners == f"{user} 755\nhdfs 1777\n"
    denied = box.run("hdfs", "dfs", "-mkdir", "/forbidden", check=False)
    assert denied.returncode == 1
    assert f"Permission denied: user={user}" in denied.stderr


def test_trainer_is_the_default_user_and_no_administrator(sandbox: Sandbox) -> None:
    result = sandbox.run("hdfs", "dfsadmin", "-refreshNodes", check=False)
    assert result.returncode != 0
    assert re.search(r"user trainer.*Superuser privilege is required", result.stderr)


def test_a_file_makes_the_round_trip_quietly(sandbox: Sandbox, tmp_path: Path) -> None:
    (tmp_path / "file").write_text("stored\n")
    put = sandbox.run("hdfs", "dfs", "-put", "-f", tmp_path / "file", "round-trip")
    cat = sandbox.run("hdfs", "dfs", "-cat", "/user/trainer/round-trip")
    assert (put.stderr, cat.stderr, cat.stdout) == ("", "", "stored\n")


def test_yarn_commands(sandbox: Sandbox) -> None:
    listing = sandbox.run("yarn", "application", "-list")
    assert ("Total number of applications" in listing.stdout, listing.stderr) == (True, "")
    attempts = sandbox.run("yarn", "applicationattempt", "-list", "application_1_0001", check=False)
    assert "application_1_0001' doesn't exist in RM" in attempts.stdout + attempts.stderr
    assert "Maximum Capacity : 25.0" in sandbox.run("yarn", "queue", "-status", "small").stdout
    assert sandbox.run("yarn", "classpath").stdout.startswith(sandbox.env["HADOOP_CONF_DIR"] + ":")


def test_yarn_jar_passes_configuration_and_exit_code(sandbox: Sandbox, stand_in_jar: Path) -> None:
    box = sandbox.with_env(STAND_IN='echo "$* $TREADLE_CLASSPATH_FILES"; exit 255')
    result = box.run("yarn", "jar", stand_in_jar, "--local", check=False)
    conf = sandbox.env["HADOOP_CONF_DIR"]
    files = ":".join(f"{conf}/{name}-site.xml" for name in ("core", "hdfs", "yarn"))
    assert (result.returncode, result.stdout) == (255, f"submit --local {files}\n")
    assert result.stderr == ""


def test_up_again_changes_nothing(sandbox: Sandbox) -> None:
    before = daemon_pids(sandbox)
    assert "already up" in sandbox.run(SANDBOX_SCRIPT, "up").stderr
    assert daemon_pids(sandbox) == before


@pytest.mark.alone
def test_restart_changes_settings_for_one_run(sandbox: Sandbox) -> None:
    try:
        setting = "yarn.nodemanager.resource.memory-mb=4096"
        sandbox.run(SANDBOX_SCRIPT, "restart", "nodemanager2", setting)
        assert memory_by_node(sandbox) == [4096, 8192]
    finally:
        sandbox.run(SANDBOX_SCRIPT, "restart", "nodemanager2")
    assert memory_by_node(sandbox) == [8192, 8192]


def test_stop_kills_one_node_with_its_containers(tmp_path: Path) -> None:
    with ExitStack() as stack:

        def sleeper(**variables: str) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(["sleep", "600"], env={**os.environ, **variables})
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        nodes = {name: sleeper() for name in ("nodemanager1", "nodemanager2")}
        containers = [sleeper(HADOOP_SANDBOX_NODE=f"{tmp_path}-{name}") for name in nodes]
        daemons = {name: [node.pid, start_time(node.pid)] for name, node in nodes.items()}
        record = {
            "version": "",
            "ports": {},
            "id": str(tmp_path),
            "daemons": daemons,
            "ready": True,
        }
        (tmp_path / "hadoop-sandbox.json").write_text(json.dumps(record))
        for command, message in {
            "stop": "no daemon is named; choose from nodemanager1, nodemanager2",
            "restart nodemanager1 datanode3 a=b": "'datanode3' is not a daemon",
            "restart nodemanager1": "no resourcemanager is running; name one too",
            "failover namenode": "there is only one namenode; start the sandbox with `up --ha`",
            "up --kerberos": "is up with no flags; run `scripts/sandbox down`",
        }.items():
            assert message in run_script(command, tmp_path).stderr
        assert run_script("stop nodemanager1", tmp_path).returncode == 0
        assert [process.poll() for process in (*nodes.values(), *containers)] == [-9, None] * 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("failover nodemanager", "failover takes one of namenode, resourcemanager"),
        ("up --protection privacy", "--protection needs --kerberos"),
        ("up --set dfs.replication", "'dfs.replication' is not KEY=VALUE"),
        ("restart --ha namenode", "--ha is for `up`, not for `restart`"),
        ("stop nodemanager1", "no sandbox is up"),
        ("down nodemanager1", "down takes no arguments"),
    ],
)
def test_commands_say_what_is_wrong(tmp_path: Path, command: str, message: str) -> None:
    result = run_script(command, tmp_path / "box")
    assert result.returncode != 0
    assert message in result.stderr
    assert not (tmp_path / "box").exists()


def test_a_folder_that_is_not_a_sandbox_is_left_alone(tmp_path: Path) -> None:
    precious = tmp_path / "daemons" / "thesis"
    precious.parent.mkdir()
    precious.touch()
    refused = run_script("up", tmp_path)
    assert refused.returncode == 1
    assert "is not a sandbox" in refused.stderr
    assert run_script("down", tmp_path).returncode == 0
    assert sorted(tmp_path.rglob("*")) == [precious.parent, precious]


def test_missing_java_is_named_in_one_line(tmp_path: Path) -> None:
    result = run_script("up", tmp_path, PATH=str(tmp_path), JAVA_HOME="")
    assert result.returncode == 1
    assert re.fullmatch(r"sandbox: java is not on PATH.*\n", result.stderr)


@pytest.mark.usefixtures("sandbox")  # Hadoop's jars are then fetched.
def test_a_failed_start_shows_the_log_and_stops_the_rest(tmp_path: Path) -> None:
    java = tmp_path / "jdk" / "bin" / "java"
    java.parent.mkdir(parents=True)
    java.write_text(f"""#!/bin/bash
        case "$*" in
          *-version) printf 'java.home = {tmp_path}/jdk\\njava.specification.version = 17\\n' >&2 ;;
          *-format*) ;;
          *DataNode)
            until (( $(wc -l <{tmp_path}/pids) == 4 || SECONDS > 30 )); do sleep 0.05; done
            echo out of disks
            exit 3 ;;
          *) echo $$ >>{tmp_path}/pids; exec sleep 600 ;;
        esac""")
    java.chmod(0o755)
    (tmp_path / "pids").touch()
    result = run_script("up", tmp_path / "box", JAVA_HOME=str(tmp_path / "jdk"))
    assert result.returncode == 1
    assert re.search(r"datanode exited with code 3\n.*datanode.log:\nout of disks", result.stderr)
    others = (tmp_path / "pids").read_text().split()
    assert len(others) == 4
    for pid in others:
        with suppress(FileNotFoundError):
            assert Path(f"/proc/{pid}/cmdline").read_text() == ""  # A zombie has none.


def test_down_ends_orphaned_containers_and_leaves_a_reused_pid_alone(tmp_path: Path) -> None:
    def sleeper(sandbox_id: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            ["sleep", "600"], env={**os.environ, "HADOOP_SANDBOX_ID": sandbox_id}
        )

    with sleeper(str(tmp_path)) as container, sleeper(f"{tmp_path}-other") as unrelated:
        try:
            daemons = {"nodemanager1": [unrelated.pid, "an earlier start time"]}
            record = {"version": "3.3.6", "ports": {}, "id": str(tmp_path), "daemons": daemons}
            (tmp_path / "hadoop-sandbox.json").write_text(json.dumps(record))
            assert run_script("down", tmp_path).returncode == 0
            assert (container.poll(), unrelated.poll()) == (-9, None)
        finally:
            container.kill()
            unrelated.kill()
