"""`treadle diagnose` on clusters that are secure, crowded, or set up otherwise than is best."""

import contextlib
import re
import sys
import tarfile
import uuid

import pytest

from diagnosis import (
    NO_PYTHON,
    Diagnosis,
    by_name,
    stand_in_cards,
    stand_in_tensorflow,
    with_status,
)

# As test_kerberos.py spells it, so that it starts once.
SECURE = "--kerberos --ha"
HADOOPS_DEFAULTS = (
    "--set yarn.resource-types= --set yarn.nodemanager.resource-type.yarn.io/gpu="
    " --set yarn.scheduler.include-port-in-node-name=false"
    " --set yarn.scheduler.capacity.resource-calculator="
    "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator"
)
ABSENT = "import no_such_module"


def address(sandbox, daemon):
    return f"localhost:{sandbox.port(f'{daemon}.address')}"


def assert_probed(checks):
    assert "wrote 1.0 MiB" in checks["storage"], checks


@contextlib.contextmanager
def holding(yarn, *flags, **instances):
    """A job whose containers stay until the block ends."""
    gate = yarn.folder / "gate"
    command = f"--executes=echo holds; until [ -e {gate} ]; do sleep 0.05; done"
    job = yarn.start(command, *flags, **instances)
    job.await_line(r"\] holds$")
    yield job
    gate.touch()
    job.finish()


@pytest.mark.mode(SECURE)
def test_probes_use_the_submitters_tokens(yarn, sandbox, tmp_path):
    by_ticket = Diagnosis(yarn, NO_PYTHON, "--write=models/new")
    yarn.env = {**yarn.env, "KRB5CCNAME": f"FILE:{tmp_path}/no-cache"}
    keytab = ["--principal=trainer", f"--keytab={sandbox.keytab()}"]
    by_keytab = Diagnosis(yarn, NO_PYTHON, "--write=models/new", *keytab)
    for found, source in ((by_ticket, "Kerberos ticket"), (by_keytab, "keytab")):
        assert f"({source}), as the principal trainer@SANDBOX.TEST" in found.client["identity"]
        assert not with_status("fail", found.client)
        assert len(found.nodes) == 2
        for checks in found.nodes.values():
            assert with_status("pass", checks) >= {"storage", "write", "network"}

    logged_out = Diagnosis(yarn, NO_PYTHON)
    assert re.match(r"fail: .*kinit", logged_out.client["identity"])
    assert not logged_out.nodes


@pytest.mark.mode(HADOOPS_DEFAULTS)
def test_a_cluster_that_counts_memory_alone_and_knows_nodes_by_host(yarn):
    found = Diagnosis(yarn, NO_PYTHON, "--conf=tony.worker.gpus=1")
    assert re.match(r"warn: .*memory alone.*DominantResourceCalculator", found.client["calculator"])
    assert re.match(r"warn: .*yarn.resource-types", found.client["gpu-type"])
    assert re.match(r"fail: .*does not schedule GPUs", found.client["room"])
    assert len({node["facts"]["env.LOCAL_DIRS"] for node in found.report["nodes"]}) == 2


def test_a_full_node_does_not_hold_up_the_other(yarn):
    with holding(yarn, "--conf=tony.worker.memory=7g", worker=1) as job:
        found = Diagnosis(yarn, NO_PYTHON, "--wait=6s", job.id)
    (full,) = (checks for checks in found.nodes.values() if "probe" in checks)
    (free,) = (checks for checks in found.nodes.values() if checks is not full)
    assert re.match(r"warn: not probed: it was full for 6s, with \d+ of 8192 MB", full["probe"])
    assert_probed(free)
    assert by_name(found.report["job"]["checks"])["result"] == "skip: it is running"
    assert "[worker:0] holds" in found.files["job/output.log"]


def test_a_node_whose_gpus_are_taken_is_probed_without(yarn, tmp_path):
    with holding(yarn, "--conf=tony.worker.gpus=2", worker=1):
        found = Diagnosis(yarn, NO_PYTHON, *stand_in_cards(tmp_path, 2))
    free, taken = sorted(checks["gpu"] for checks in found.nodes.values())
    assert free.startswith("pass: 2 ")
    assert re.match(r"warn: .*had none free for the probe", taken)


def test_a_queue_with_room_for_one_probe_takes_the_nodes_in_turn(yarn):
    found = Diagnosis(yarn, NO_PYTHON, "--conf=tony.yarn.queue=small", "--wait=12s")
    assert len(found.nodes) == 2
    for checks in found.nodes.values():
        assert_probed(checks)
        assert "no other probe ran at the same time" in checks["network"]


def test_a_master_that_cannot_start_is_withdrawn(yarn, sandbox):
    small = "--conf=tony.yarn.queue=small"
    with holding(yarn, small, worker=1):
        found = Diagnosis(yarn, NO_PYTHON, small, "--wait=2s")
        application = re.search(r"probing 2 nodes as (\S+)", found.output)[1]
        assert sandbox.application(application)["state"] == "KILLED"
    assert re.match(r"fail: .*not started in 2s: .*masters.*Raise --wait", found.client["master"])


def test_a_master_that_dies_is_quoted(yarn, sandbox):
    taken = sandbox.port("resourcemanager.address")
    found = Diagnosis(yarn, NO_PYTHON, f"--conf=treadle.control.ports={taken}")
    assert re.match(r"fail: .*no control port is free", found.client["master"])


def test_data_is_listed_once_and_read_everywhere(yarn, sandbox, tmp_path):
    for name in ("a[1].csv", "b.csv"):
        (tmp_path / "rows").mkdir(exist_ok=True)
        (tmp_path / "rows" / name).write_text("1\n")
    folder = f"rows-{uuid.uuid4().hex}"
    sandbox.run("hdfs", "dfs", "-put", tmp_path / "rows", folder)
    flags = [
        f"--read={folder}",
        "--read=/nothing",
        f"--remote_folder=hdfs:///user/trainer/{folder}/out",
    ]
    found = Diagnosis(yarn, NO_PYTHON, *flags)
    assert re.search(r"pass +data .* has 2 files\n +FAIL +data .*/nothing", found.output)
    for checks in found.nodes.values():
        assert re.fullmatch(r"pass: hdfs://.*/a\[1\].csv can be read", checks["read"])
    sandbox.run("hdfs", "dfs", "-test", "-s", f"{folder}/out/{found.archive.name}")


def test_an_unknown_queue_and_an_unknown_node_are_named(yarn):
    found = Diagnosis(yarn, "--conf=tony.yarn.queue=nowhere", "--node=localhost", "--node=absent")
    assert with_status("fail", found.client) == {"room", "nodes", "master"}
    assert "the cluster refused the probes" in found.client["master"]
    assert "no node absent" in found.client["nodes"]


def test_a_labelled_node_is_probed_if_the_queue_may_use_it(yarn, sandbox):
    plain, fast = address(sandbox, "nodemanager1"), address(sandbox, "nodemanager2")
    relabel = ["yarn", "rmadmin", "-replaceLabelsOnNode"]
    sandbox.run(*relabel, f"{fast}=fast")
    try:
        both = Diagnosis(yarn, NO_PYTHON)
        barred = Diagnosis(yarn, NO_PYTHON, "--conf=tony.yarn.queue=spare")
        partition = Diagnosis(yarn, NO_PYTHON, "--conf=tony.application.node-label=fast")
    finally:
        sandbox.run(*relabel, f"{fast}=")
    for checks in (*both.nodes.values(), barred.nodes[plain], partition.nodes[fast]):
        assert_probed(checks)
    assert "queue spare may not use its label fast" in barred.nodes[fast]["probe"]
    assert list(partition.nodes) == [fast]


def test_a_shipped_environment_and_a_chosen_network_are_what_is_checked(yarn, sandbox, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho shipped >&2\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    with tarfile.open(tmp_path / "env.tar.gz", "w:gz") as packed:
        packed.add(python, "bin/python")
    node = address(sandbox, "nodemanager2")
    flags = [f"--python_venv={tmp_path}/env.tar.gz", stand_in_tensorflow(tmp_path, ABSENT)]
    found = Diagnosis(yarn, *flags, f"--node={node}", "--conf=treadle.network.interface=ib7")
    assert list(found.nodes) == [node]
    assert re.match(r"fail: treadle.network.interface is ib7", found.nodes[node]["task"])
    assert any("shipped" in text for name, text in found.files.items() if "python.log" in name)


def test_an_import_that_hangs_is_cut_short(yarn, tmp_path):
    hang = stand_in_tensorflow(tmp_path, "import signal; signal.pause()")
    for checks in Diagnosis(yarn, hang, "--timeout=20s").nodes.values():
        assert "not done in 20s (--timeout)" in checks["tensorflow"]
        assert checks["network"].startswith("pass")


def test_a_node_that_has_died_is_reported_once_yarn_knows(yarn, sandbox):
    alive, dead = address(sandbox, "nodemanager1"), address(sandbox, "nodemanager2")
    sandbox.control("stop", "nodemanager2")
    try:
        found = Diagnosis(yarn, NO_PYTHON, "--wait=40s")  # YARN takes 20 s at most.
    finally:
        sandbox.control("restart", "nodemanager2")
    assert_probed(found.nodes[alive])
    assert "not probed: it is lost" in found.nodes[dead]["state"]


def test_a_probe_that_yarn_kills_has_told_what_it_could(yarn, sandbox, tmp_path):
    greedy = "import mmap, signal; m = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, 0); signal.pause()"
    checking = ["resource.memory.enforced=false", "vmem-check-enabled=true"]
    sandbox.control("restart", "nodemanager2", *(f"yarn.nodemanager.{key}" for key in checking))
    node = address(sandbox, "nodemanager2")
    try:
        found = Diagnosis(yarn, stand_in_tensorflow(tmp_path, greedy), f"--node={node}")
    finally:
        sandbox.control("restart", "nodemanager2")
    assert_probed(found.nodes[node])
    assert re.match(r"fail: .*virtual memory.*vmem-check-enabled", found.nodes[node]["probe"])
