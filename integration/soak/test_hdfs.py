"""HDFS as production has it: failing daemons, erasure coding, encryption and mount tables."""

import json
import os
import random
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from go_tests import run_go_tests
from no_proxy import DIRECT
from repository import REPOSITORY, SANDBOX_SCRIPT, TASKS, TOOLS, TREADLE

SCRIPT = (TASKS / "score_and_copy.py").read_text()
NEWEST_HADOOP = re.search(r"NEWEST_HADOOP := (\S+)", (REPOSITORY / "Makefile").read_text())[1]


def write_rows(folder, files, rows_per_file, width):
    folder.mkdir(parents=True)
    for file in range(files):
        ids = range(file * rows_per_file, (file + 1) * rows_per_file)
        (folder / f"{file:03}.csv").write_text("".join(f"{i},{'x' * width}\n" for i in ids))
    return list(range(files * rows_per_file))


def write_inputs(folder, files, copied_bytes):
    """Makes the input of score_and_copy.py, and returns its ids."""
    ids = write_rows(folder / "rows", files, rows_per_file=1500, width=300)
    (folder / "original").write_bytes(random.Random(0).randbytes(copied_bytes))
    return ids


def assert_scored_and_copied(job, fetched, inputs, ids):
    parts = sorted((fetched / "results").glob("part-*"))
    scored = [word for part in parts for word in part.read_text().split() if word != "id"]
    assert list(map(int, scored)) == ids
    assert (fetched / "results" / "_SUCCESS").exists()
    assert (fetched / "copy").read_bytes() == (inputs / "original").read_bytes()
    stages = re.findall(r"\[worker:0\] stage (\d+)", job.output)
    assert (fetched / "journal").read_text().split() == ["0", *stages]
    assert not list(fetched.rglob("*.tmp"))


def assert_the_history_has_every_batch(submitter, job, ids):
    logs = submitter.manage("logs", job.id).finish()
    batches = Counter(re.findall(r"scored (\d+) (\d+)", logs))
    assert set(batches.values()) == {1}
    assert sum(int(size) for _, size in batches) == len(ids)


def is_in_mid_read(sandbox, data_node):
    """A DataNode whose reader has paused has bytes that it cannot send."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    port = f":{sandbox.port(f'{data_node}.address'):04X}"
    return any(row[1].endswith(port) and int(row[4].split(":")[0], 16) > 1000 for row in sockets)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("folder", "hadoop"),
    [
        ("internal/hadoop", "3.3.6"),
        ("internal/hadoop/conf", NEWEST_HADOOP),
        ("internal/storage", "3.3.6"),
    ],
)
def test_against_hadoops_own_classes(folder, hadoop):
    fetch = [SANDBOX_SCRIPT, "fetch", f"--hadoop-version={hadoop}"]
    subprocess.run(fetch, check=True)
    env = {**os.environ, "HADOOP_JARS": str(TOOLS / "hadoop" / hadoop / "lib")}
    run_go_tests("jars", folder, env, race=False)


@pytest.mark.timeout(600)
@pytest.mark.mode("--ha", "--kerberos --ha")
def test_name_nodes_and_a_data_node_die_under_a_job(yarn, sandbox, tmp_path, record_property):
    inputs, gates = tmp_path / "inputs", tmp_path / "gates"
    ids = write_inputs(inputs, files=60, copied_bytes=100 << 20)
    root = f"hdfs:///user/trainer/faults-{os.urandom(4).hex()}"
    sandbox.run("hdfs", "dfs", "-put", "-d", "-t", "4", inputs, root)
    gates.mkdir()
    parameters = f"--task_params={root}/rows {root}/original {root}/out {gates}"
    job = yarn.start_script(SCRIPT, parameters, worker=2)

    def await_stage(stage):
        for index in range(2):
            job.await_line(rf"^\[worker:{index}\] stage {stage}$")

    def stop_daemons(stage, daemons, *recovery):
        """The tasks go on into the outage, with a file half read and one half written."""
        sandbox.control("stop", *daemons)
        (gates / str(stage)).touch()
        if recovery:
            sandbox.control(*recovery)
        began = time.monotonic()
        await_stage(stage + 1)
        record_property(f"s to go on without {daemons}", round(time.monotonic() - began, 1))

    await_stage(1)
    pair = ["namenode1", "namenode2"]
    try:
        stop_daemons(1, [sandbox.active("namenode")], "failover", "namenode")
        stop_daemons(2, pair, "restart", *pair)
        serving = [name for name in ("datanode1", "datanode2") if is_in_mid_read(sandbox, name)]
        stop_daemons(3, [serving[0]])
        (gates / "all").touch()
        job.finish()
    finally:
        status = sandbox.run(SANDBOX_SCRIPT, "status", check=False).stdout
        if dead := re.findall(r"(\w+) .* dead$", status, re.MULTILINE):
            sandbox.control("restart", *dead)

    sandbox.run("hdfs", "dfs", "-get", f"{root}/out", tmp_path / "fetched")
    assert_scored_and_copied(job, tmp_path / "fetched", inputs, ids)
    assert_the_history_has_every_batch(yarn, job, ids)
    assert sandbox.application(job.id)["attempts"] == 1


def calls_to_the_name_node(sandbox):
    """Counts every method of its RPC port. The NameNode refreshes these figures every 10 s."""
    port, query = sandbox.port("namenode.http-address"), "Hadoop:name=RpcDetailedActivity*,*"
    with DIRECT.open(f"http://127.0.0.1:{port}/jmx?qry={query}", timeout=60) as response:
        (bean,) = json.load(response)["beans"]
    counts = {key.removesuffix("NumOps"): n for key, n in bean.items() if key.endswith("NumOps")}
    return Counter(counts)


def calls_after(sandbox, earlier, heartbeats):
    """The DataNode's heartbeats, one a second, are the clock."""
    while True:
        calls = calls_to_the_name_node(sandbox)
        if calls["SendHeartbeat"] >= earlier["SendHeartbeat"] + heartbeats:
            return calls
        time.sleep(0.5)


def test_idle_runners_make_no_name_node_calls(yarn, sandbox, tmp_path, record_property):
    ids = write_rows(tmp_path / "rows", files=2, rows_per_file=60_000, width=1000)
    source, gate = f"idle-{os.urandom(4).hex()}", tmp_path / "gate"
    sandbox.run("hdfs", "dfs", "-put", tmp_path / "rows", source)
    job = yarn.start_script(
        f"""
        import os, time, treadle
        feed = treadle.Feed("{source}", dict(id=treadle.Feature("int64", columns=0)), batch_size=50)
        batches = iter(feed)
        count = len(next(batches)["id"])
        print("idle")
        while not os.path.exists("{gate}"):
            time.sleep(0.05)
        print("rows", count + sum(len(batch["id"]) for batch in batches))
        """,
        worker=2,
    )
    for index in range(2):
        job.await_line(rf"^\[worker:{index}\] idle$")
    # By then the master has stored those lines.
    before = calls_after(sandbox, calls_to_the_name_node(sandbox), heartbeats=15)
    audited, began = len(sandbox.log("namenode")), time.monotonic()
    after = calls_after(sandbox, before, heartbeats=30)
    asked = re.findall(r"cmd=(\w+).*?\ssrc=(\S+)", sandbox.log("namenode")[audited:])
    seconds = time.monotonic() - began
    assert is_in_mid_read(sandbox, "datanode")
    gate.touch()
    assert sum(map(int, re.findall(r"\] rows (\d+)", job.finish()))) == len(ids)

    idle = after - before
    record_property("calls in the idle time, the DataNode's included", dict(idle))
    data_nodes = {"SendHeartbeat", "BlockReport", "BlockReceivedAndDeleted", "CacheReport"}
    writing = {"Create", "AddBlock", "Complete", "Rename2", "Delete"}
    assert set(idle) - data_nodes == {"GetFileInfo", *writing}
    # Those are the master's. Every 10 s it looks for the marker of a stop, and stores its samples.
    root = "/user/trainer/.treadle"
    counts = Counter((command, re.sub(r"\.?series-.*", "series", path)) for command, path in asked)
    assert set(counts) == {
        ("getfileinfo", f"{root}/jobs/{job.id}/stop"),
        *((step, f"{root}/history/{job.id}/series") for step in ["create", "rename", "delete"]),
    }
    assert max(counts.values()) <= seconds / 10 + 1
    assert before["GetBlockLocations"] > 0


def mount_everything(sandbox, folder, root):
    """Returns the variables for a viewfs whose configuration needs all that Hadoop's XML can do."""
    conf, extra = folder / "conf", folder / "on-the-classpath"
    shutil.copytree(sandbox.env["HADOOP_CONF_DIR"], conf)
    extra.mkdir()
    hdfs = f"hdfs://127.0.0.1:{sandbox.port('namenode.rpc-address')}"
    # The NodeManagers, which fetch the staged files and resources, do not know this name service.
    links = {"/homes": f"{hdfs}{root}/homes", "/data/in": f"hdfs://lone{root}/inputs"}
    links["/mounted"] = f"{hdfs}{root}/inputs/rows"
    provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
    table = "fs.viewfs.mounttable.all"
    (extra / "table.xml").write_text(
        "<configuration>"
        + "".join(f'<property name="{table}.link.{k}" value="{v}"/>' for k, v in links.items())
        + f'<property name="{table}.homedir" value="/homes"/>'
        + '<property name="dfs.nameservices" value="lone"/>'
        + '<property name="dfs.ha.namenodes.lone" value="only"/>'
        + f'<property name="dfs.client.failover.proxy.provider.lone" value="{provider}"/>'
        + '<property name="dfs.namenode.rpc-address.lone.only" value="${env.NAME_NODE}"/>'
        + '<property name="fs.default.name" value="viewfs://${table}" final="true"/>'
        + "</configuration>"
    )
    core = conf / "core-site.xml"
    include = '<include xmlns="http://www.w3.org/2001/XInclude" href="table.xml"/>'
    core.write_text(core.read_text().replace("<configuration>", f"<configuration>{include}"))
    return {
        "HADOOP_CONF_DIR": str(conf),
        "HADOOP_CLASSPATH": str(extra),
        "HADOOP_CLIENT_OPTS": "-Dtable=all",
        "NAME_NODE": hdfs.removeprefix("hdfs://"),
    }


def test_a_job_lives_on_viewfs(jar, sandbox, tmp_path):
    inputs, root = tmp_path / "inputs", f"/user/trainer/view-{os.urandom(4).hex()}"
    ids = write_inputs(inputs, files=4, copied_bytes=1 << 20)
    sandbox.run("hdfs", "dfs", "-mkdir", "-p", f"{root}/homes/trainer")
    sandbox.run("hdfs", "dfs", "-put", inputs, root)
    (tmp_path / "all").touch()
    viewing = sandbox.with_env(**mount_everything(sandbox, tmp_path, root))
    jar.env = viewing.env

    paths = "/data/in/rows viewfs:///data/in/original viewfs://all/homes/trainer/out"
    job = jar.start_script(
        f"assert open('first').read(2) == '0,'\n{SCRIPT}",
        f"--task_params={paths} {tmp_path}",
        "--conf=tony.containers.resources=viewfs:///mounted/000.csv::first",
        worker=2,
    )
    job.finish()
    viewing.run("hdfs", "dfs", "-get", "/homes/trainer", tmp_path / "home")
    assert_scored_and_copied(job, tmp_path / "home" / "out", inputs, ids)
    assert list((tmp_path / "home").glob(f"**/{job.id}/events-*"))
    assert list((tmp_path / "home").glob("**/cache/treadle-*"))

    # Without the jar, an included file must be in the configuration's folder.
    shutil.copy(tmp_path / "on-the-classpath" / "table.xml", tmp_path / "conf")
    assert_the_history_has_every_batch(jar, job, ids)
    converted = "viewfs:///homes/trainer/converted"
    viewing.run(TREADLE, "convert", "viewfs:///d*/*/rows", converted, "--format=tfrecord")
    assert len(viewing.run(TREADLE, "cat", converted).stdout.splitlines()) == len(ids)
    refused = viewing.run(TREADLE, "cat", "viewfs:///elsewhere", check=False)
    assert refused.returncode != 0
    assert "viewfs:///elsewhere" in refused.stderr
