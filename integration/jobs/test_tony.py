"""What a TonY job relies on. A test's number is that of a similar test in TonY's own suite."""

import json
import os
import re
import shlex
import signal
import socket
import sys
import time
import zipfile
from xml.etree import ElementTree

import pytest

from no_proxy import DIRECT
from repository import JAR

SHOW = "python -c 'import json, os; print(json.dumps(dict(os.environ)))'"
FOR_EVER = "sleep 1000"
TONYS_RULE = "--conf=tony.application.fail-on-worker-failure-enabled=false"
OUTLIVES = "--conf=tony.application.dependency.worker.timeout.after.A"


def commands(**by_type):
    return [f"--conf=tony.{name}.command={command}" for name, command in by_type.items()]


def environment(job, task):
    return json.loads(*job.said(task))


def write_settings(path, settings):
    properties = "".join(
        f"<property><name>{key}</name><value>{value}</value></property>"
        for key, value in settings.items()
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"<configuration>{properties}</configuration>")


def test_the_command_that_dataproc_runs(sandbox, tmp_path):  # 4, 33
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "train.py").write_text(
        "import os, sys\n"
        "print(sys.argv[1:], os.environ['DEVICES'], open('venv/tf/marker').read())\n"
        "print(open('tony-final.xml').read().replace('\\n', ''))\n"
    )
    with zipfile.ZipFile(tmp_path / "tf.zip", "w") as zipped:
        zipped.writestr("tf/bin/python3", f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        zipped.writestr("tf/marker", "shipped")
    write_settings(
        tmp_path / "job" / "tony.xml",
        {"tony.worker.instances": 1, "tony.application.security.enabled": "false"}
        | {"tony.application.name": "mine", "tony.containers.envs": "A=1"},
    )
    write_settings(tmp_path / "site" / "tony-site.xml", {"tony.application.name": "the site's"})
    # tony.xml is found on the classpath.
    hadoop = sandbox.run("hadoop", "classpath").stdout.strip()
    result = sandbox.with_env(TONY_CONF_DIR=str(tmp_path / "site")).run(
        *("java", "-cp", f"{hadoop}:{JAR}:{tmp_path / 'job'}"),
        "com.linkedin.tony.cli.ClusterSubmitter",
        *(f"--src_dir={tmp_path / 'src'}", "-executes", "train.py"),
        *('--task_params="--data_dir /tmp"', f"-python_venv={tmp_path / 'tf.zip'}"),
        *("--python_binary_path", "tf/bin/python3", "--shell_env", "DEVICES=0,1"),
        *("--container_env", "B=2"),
    )
    arguments, final = (line.removeprefix("[worker:0] ") for line in result.stdout.splitlines())
    assert arguments == "['--data_dir', '/tmp'] 0,1 shipped"
    assert {key.text: value.text for key, value in ElementTree.fromstring(final.encode())} == {
        "tony.application.name": "the site's",
        "tony.application.security.enabled": "false",
        "tony.containers.command": "venv/tf/bin/python3 train.py --data_dir /tmp",
        "tony.containers.envs": "A=1,B=2",
        "tony.execution.envs": "DEVICES=0,1",
        "tony.worker.instances": "1",
    }
    assert "tony.application.security.enabled has no effect here" in result.stderr


def test_a_single_node_job(anywhere):  # 1, 7
    job = anywhere.start(f"--executes={SHOW}", "--shell_env=CHECK=yes")
    job.finish()
    seen = environment(job, "am:0")
    assert (seen["CHECK"], seen["PREPROCESSING_JOB"]) == ("yes", "true")
    assert seen["HOME"] == seen["PWD"]
    assert int(seen["TB_PORT"]) > 0
    assert "TF_CONFIG" not in seen
    assert "exit code 1" in anywhere.start("--executes=exit 1").finish(255)


def test_the_variables_of_each_type(yarn):  # 15
    # The job must not end before its ps has spoken.
    gate = yarn.folder / "gate"
    os.mkfifo(gate)
    job = yarn.start(
        f"--executes={SHOW}",
        *commands(ps=f"{SHOW}; echo > {gate}; {FOR_EVER}", chief=f"{SHOW}; read < {gate}"),
        "--container_env=WHERE=$NM_HOST",
        **dict.fromkeys(["chief", "ps", "worker", "evaluator"], 1),
    )
    job.finish()
    seen = {kind: environment(job, f"{kind}:0") for kind in ("chief", "ps", "worker", "evaluator")}
    for kind, variables in seen.items():
        assert ("TB_PORT" in variables) == ("IS_CHIEF" in variables) == (kind == "chief")
        listed = json.loads(variables["TF_CONFIG"])["cluster"]
        assert set(listed) == {"chief", "ps", "worker", kind}
        assert set(json.loads(variables["CLUSTER_SPEC"])) == set(seen)
        assert variables["WHERE"] == variables["NM_HOST"] == variables["AM_HOST"]
        assert variables["JOB_ID"] == variables["appid"] == job.id
        assert (variables["TASK_NUM"], variables["SESSION_ID"]) == ("3", "0")
        assert re.search(r"hadoop-hdfs-client-[\d.]+\.jar:", variables["CLASSPATH"])
        assert "MALLOC_ARENA_MAX" not in variables


def test_pytorch_tasks_meet_at_worker_0(local):  # 5
    job = local.start_script(
        """
        import os, socket, time
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        assert os.environ["INIT_METHOD"] == "tcp://%s:%d" % address
        assert os.environ["WORLD"] == os.environ["WORLD_SIZE"] == "2"
        assert "TF_CONFIG" not in os.environ
        if os.environ["RANK"] == "0":
            print(socket.create_server(address).accept()[0].recv(9).decode())
        else:
            while (peer := socket.socket()).connect_ex(address):
                time.sleep(0.01)
            peer.send(os.environ["RANK"].encode())
        """,
        "--conf=tony.application.framework=PyTorch",
        worker=2,
    )
    job.finish()
    assert job.said("worker:0") == ["1"]


def test_mxnet_tasks_learn_their_scheduler(local):
    framework = "--conf=tony.application.framework=mxnet"
    job = local.start(f"--executes={SHOW}", framework, scheduler=1, server=1, worker=2)
    port = re.search(r"scheduler:0 started at 127.0.0.1:(\d+)", job.finish())[1]
    assert {k: v for k, v in environment(job, "server:0").items() if k.startswith("DMLC_")} == {
        "DMLC_ROLE": "server",
        "DMLC_PS_ROOT_URI": "127.0.0.1",
        "DMLC_PS_ROOT_PORT": port,
        "DMLC_NUM_SERVER": "1",
        "DMLC_NUM_WORKER": "2",
        "DMLC_LOCAL": "0",
    }


def test_standalone_is_one_task_and_horovod_is_refused(local):  # 16, 17
    standalone = ['--executes=test -z "$TF_CONFIG"', "--conf=tony.application.framework=standalone"]
    local.start(*standalone, worker=1).finish()
    assert "a standalone job has one task" in local.start(*standalone, worker=2).finish(2)
    horovod = local.start("--executes=true", "--conf=tony.application.framework=horovod", worker=2)
    assert "Horovod is not supported" in horovod.finish(2)


@pytest.mark.alone
def test_fcfs_runs_more_tasks_than_fit_at_once(yarn):
    flags = ["--conf=tony.application.distributed-mode=FCFS", "--conf=tony.worker.gpus=2"]
    job = yarn.start('--executes=echo "[$TF_CONFIG] $DISTRIBUTED_MODE"', *flags, worker=3)
    assert job.finish().count("] [] FCFS") == 3


def test_stages_run_in_order_after_preprocessing(yarn):  # 10
    log = yarn.folder / "log"
    job = yarn.start(
        f"--executes=echo $JOB_NAME $MODEL_PARAMS >> {log}; echo $TF_CONFIG",
        *commands(am=f"echo am >> {log}; echo 'Model parameters: --rate 3'", ps=FOR_EVER),
        "--conf=tony.application.enable-preprocess=true",
        "--conf=tony.application.prepare-stage=db,dbloader",
        "--conf=tony.application.training-stage=ps,worker",
        **dict.fromkeys(["db", "dbloader", "ps", "worker"], 1),
    )
    job.finish()
    first, *prepared, last = log.read_text().splitlines()
    assert [first, *sorted(prepared), last] == [
        "am",
        *(f"{kind} --rate 3" for kind in ("db", "dbloader", "worker")),
    ]
    assert set(environment(job, "db:0")["cluster"]) == {"db", "dbloader"}
    assert set(environment(job, "worker:0")["cluster"]) == {"db", "dbloader", "ps", "worker"}


LATE = "until [ -e {gate} ]; do sleep 0.02; done"
GROUP = "--conf=tony.application.group.A=chief"


@pytest.mark.parametrize(
    ("by_type", "flags", "code", "expected"),
    [
        pytest.param({"ps": "exit 1", "worker": "exit 1"}, [], 255, ["exit code 1"], id="6"),
        pytest.param(
            {"ps": FOR_EVER, "worker": "true"},
            [],
            0,
            ["worker:0 succeeded", "ps:0 stopped"],
            id="19",
        ),
        pytest.param(
            {"ps": "exit 1", "worker": FOR_EVER},
            [TONYS_RULE],
            255,
            ["ps:0 failed", "worker:0 stopped"],
            id="20",
        ),
        pytest.param(
            {"chief": "true", "worker": FOR_EVER},
            [GROUP, f"{OUTLIVES}=1"],
            255,
            ["worker:0 outlived chief by 1s"],
            id="28",
        ),
        pytest.param(
            {"chief": "true", "worker": FOR_EVER, "ps": FOR_EVER},
            [GROUP, f"{OUTLIVES}=1", f"{OUTLIVES}.ignored=true"],
            0,
            ["no longer waits", "worker:0 stopped", "ps:0 stopped"],
            id="29-30",
        ),
        pytest.param(
            {"chief": FOR_EVER, "worker": "exit 3"}, [], 255, ["worker:0 on"], id="13-not-the-chief"
        ),
        pytest.param(
            {"worker": FOR_EVER},
            ["--conf=tony.task.executor.execution-timeout-ms=300"],
            255,
            ["it ran for more than 300ms"],
            id="execution-timeout",
        ),
        pytest.param(
            {"worker": FOR_EVER},
            ["--conf=tony.application.timeout=1500"],
            255,
            ["tony.application.timeout"],
            id="application-timeout",
        ),
    ],
)
def test_how_a_job_ends(local, by_type, flags, code, expected):
    output = local.start(*commands(**by_type), *flags, **dict.fromkeys(by_type, 1)).finish(code)
    assert [text for text in expected if text not in output] == [], output


@pytest.mark.parametrize(
    ("early", "flags", "awaited"),
    [
        pytest.param({"worker": "true"}, [], "worker:0 succeeded", id="3"),
        pytest.param(
            {"helper": "exit 1"},
            ["--conf=tony.application.sidecar.jobtypes=helper"],
            "helper:0 failed",
            id="21",
        ),
        pytest.param(
            {"worker": "exit 1"}, [TONYS_RULE], "goes on without worker:0", id="tolerated"
        ),
    ],
)
def test_the_job_waits_for_a_late_chief(local, early, flags, awaited):
    gate = local.folder / "gate"
    by_type = commands(chief=LATE.format(gate=gate), **early)
    job = local.start(*by_type, *flags, chief=1, **dict.fromkeys(early, 1))
    job.await_line(awaited)
    gate.touch()
    assert "chief:0 succeeded" in job.finish()


def test_a_type_that_is_no_longer_waited_for_can_still_fail_the_job(local):  # 31
    gate = local.folder / "gate"
    job = local.start(
        *commands(chief="true", evaluator=FOR_EVER, worker=f"{LATE.format(gate=gate)}; exit 1"),
        *(GROUP, f"{OUTLIVES}=0", f"{OUTLIVES}.ignored=true", TONYS_RULE),
        "--conf=tony.application.stop-on-failure-jobtypes=worker",
        **dict.fromkeys(["chief", "evaluator", "worker"], 1),
    )
    job.await_line("no longer waits")
    gate.touch()
    job.finish(255)
    assert "worker:0 on" in job.summary


def pid_of(job, command):
    return max(pid for pid, running in job.processes().items() if command in running)


QUICK_HEARTBEATS = [
    "--conf=tony.task.heartbeat-interval-ms=500",
    "--conf=tony.task.max-missed-heartbeats=8",
]


def test_a_runner_that_misses_its_heartbeats_fails_the_job(yarn):  # 2, 11
    job = yarn.start(f"--executes=echo up; {FOR_EVER}", *QUICK_HEARTBEATS, worker=1)
    job.await_line(r"\] up$")
    os.kill(pid_of(job, "treadle container"), signal.SIGSTOP)
    job.finish(255)
    assert "its runner has been silent for 4s" in job.summary


def test_a_runner_that_loses_its_master_ends_its_task(yarn):  # 32
    timeout = "--conf=treadle.am.recovery-timeout=5s"
    job = yarn.start(f"--executes=echo up; {FOR_EVER}", *QUICK_HEARTBEATS, timeout, worker=1)
    job.await_line(r"\] up$")
    master = job.master()
    os.kill(master, signal.SIGSTOP)
    try:
        while FOR_EVER in "".join(job.processes().values()):
            time.sleep(0.05)
    finally:
        os.kill(master, signal.SIGCONT)
    job.finish(255)


def test_a_master_that_dies_fails_the_job(local):  # 8, 9
    job = local.start(f"--executes=echo up; {FOR_EVER}", *QUICK_HEARTBEATS, worker=1)
    job.await_line(r"\] up$")
    os.kill(job.master(), signal.SIGKILL)
    job.finish(255)
    assert "the application master ended" in job.summary


def test_a_task_that_has_ended_is_not_missed_for_its_silence(yarn):  # 18
    gate = yarn.folder / "gate"
    by_type = commands(worker="true", chief=f"{LATE.format(gate=gate)}; sleep 4.5")
    job = yarn.start(*by_type, *QUICK_HEARTBEATS, chief=1, worker=1)
    job.await_line("worker:0 succeeded")
    gate.touch()
    job.finish()


def test_the_tensorboard_sidecar_serves_the_jobs_scalars(local):  # 27
    gate, logs = local.folder / "gate", local.folder / "logs"
    job = local.start_script(
        f"""
        import os
        from tensorboard.summary import Writer
        assert "TB_PORT" not in os.environ and "tensorboard" not in os.environ["TF_CONFIG"]
        writer = Writer(os.environ["TB_LOG_DIR"])
        writer.add_scalar("loss", 0.5, 1)
        writer.close()
        os.system("{LATE.format(gate=gate)}")
        """,
        f"--sidecar_tensorboard_log_dir={logs}",
        worker=1,
    )
    board = job.await_line(r"TensorBoard is at (\S+)")[1]
    job.await_line(r"\[tensorboard:0\] TensorBoard \S+ at")
    while b"loss" not in DIRECT.open(f"{board}data/plugin/scalars/tags").read():
        time.sleep(0.1)
    gate.touch()
    assert "tensorboard:0 stopped" in job.finish()


def test_a_port_stays_reserved_through_a_slow_start(local):
    gate = local.folder / "gate"
    job = local.start_script(
        f"""
        import os, socket, treadle
        os.system("{LATE.format(gate=gate)}")
        socket.create_server(("127.0.0.1", int(treadle.task().cluster["worker"][0].split(":")[1])))
        """,
        worker=1,
    )
    port = int(job.await_line(r"worker:0 started at 127.0.0.1:(\d+)")[1])
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", port))
    gate.touch()
    job.finish()


def test_a_server_without_reuseaddr_is_told_how_to_get_its_port(local):
    code = "import os, socket; socket.socket().bind(('127.0.0.1', int(os.environ['TB_PORT'])))"
    assert "treadle.port.hold=false" in local.start_script(code, worker=1).finish(255)
    local.start_script(code, "--conf=treadle.port.hold=false", worker=1).finish()


def test_docker_variables_reach_yarn(yarn):
    # The sandbox's executor ignores them, and so passes them on.
    job = yarn.start(
        f"--executes={SHOW}",
        "--conf=tony.docker.enabled=true",
        "--conf=tony.docker.containers.image=base:1",
        "--conf=tony.docker.worker.image=cuda:12",
        "--conf=tony.docker.containers.mount=/a:/a:ro,/b:/b:rw",
        worker=1,
        chief=1,
    )
    job.finish()
    for task, image in (("chief:0", "base:1"), ("worker:0", "cuda:12")):
        seen = environment(job, task)
        assert {k[23:]: v for k, v in seen.items() if k.startswith("YARN_CONTAINER_RUNTIME_")} == {
            "TYPE": "docker",
            "DOCKER_IMAGE": image,
            "DOCKER_MOUNTS": "/a:/a:ro,/b:/b:rw",
        }


@pytest.mark.alone
def test_a_placement_constraint_keeps_workers_apart(yarn):
    job = yarn.start(
        "--executes=echo $NM_PORT",
        "--conf=tony.worker.placement-spec=NOTIN,NODE,w",
        "--conf=tony.worker.allocation-tags=w",
        "--conf=tony.container.allocation.timeout=4s",
        worker=3,
    )
    assert len(re.findall(r"got container_", job.finish(255))) == 2
    assert "on a node that meets NOTIN,NODE,w" in job.summary


@pytest.mark.alone
def test_node_labels_choose_the_partition(yarn, sandbox):
    port = sandbox.port("nodemanager2.address")
    relabel = ["yarn", "rmadmin", "-replaceLabelsOnNode"]
    sandbox.run(*relabel, f"localhost:{port}=fast")
    try:
        label = "--conf=tony.worker.node-label=fast"
        job = yarn.start("--executes=echo $NM_PORT", label, worker=2, chief=1)
        job.finish()
    finally:
        sandbox.run(*relabel, f"localhost:{port}=")
    assert job.said("worker:0") == job.said("worker:1") == [str(port)] != job.said("chief:0")


def test_the_environments_own_sitecustomize_still_runs(local):
    (local.folder / "site").mkdir()
    (local.folder / "site" / "sitecustomize.py").write_text("mine = True\n")
    code = "import sitecustomize; assert sitecustomize.mine"
    local.start_script(code, f"--shell_env=PYTHONPATH={local.folder / 'site'}", worker=1).finish()


def test_a_scripts_own_flag_is_sent_to_task_params(jar):
    refusal = jar.start("--executes=echo", "--epochs", "3", worker=1).finish(2)
    fix = shlex.split(refusal.partition("If it is for your script, write ")[2])
    assert "[worker:0] --epochs 3" in jar.start("--executes=echo", *fix, worker=1).finish()
