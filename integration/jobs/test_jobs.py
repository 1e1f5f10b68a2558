"""How jobs start, talk and end: the same on YARN as on one machine."""

import json
import os
import re
import signal
import stat
import zipfile

import pytest


def said(output, task):
    return re.findall(rf"^\[{task}\] (.*)$", output, re.MULTILINE)


@pytest.mark.every_hadoop
def test_tasks_learn_their_cluster_and_can_serve_on_their_ports(anywhere):
    output = anywhere.start_script(
        """
        import json, os, socket, treadle
        config, task = json.loads(os.environ["TF_CONFIG"]), treadle.task()
        host, port = config["cluster"][task.type][task.index].rsplit(":", 1)
        socket.create_server((host, int(port))).close()
        open("task.py", "a").close()  # src_dir is a copy of its own
        print(json.dumps([config, vars(task), os.environ["AWKWARD"], treadle.__file__]))
        """,
        "--shell_env",
        'AWKWARD={"a":{"b":"$HOME `x`"}},<LOG_DIR>',
        chief=1,
        worker=2,
    ).finish()
    seen = {task: json.loads(*said(output, task)) for task in ("chief:0", "worker:0", "worker:1")}
    cluster = seen["chief:0"][0]["cluster"]
    assert len({*cluster["chief"], *cluster["worker"]}) == 3
    for name, (config, task, awkward, package) in seen.items():
        kind, index = name.split(":")
        assert config == {"cluster": cluster, "task": {"type": kind, "index": int(index)}}
        assert task == {
            **config["task"],
            "is_chief": kind == "chief",
            "num_workers": 3,
            "cluster": cluster,
            "attempt": 0,
        }
        assert awkward == '{"a":{"b":"$HOME `x`"}},<LOG_DIR>'
        assert "__treadle__" in package


def test_output_is_live(anywhere):
    gate = anywhere.folder / "gate"
    os.mkfifo(gate)
    job = anywhere.start_script(f"print('waiting'); print(open({str(gate)!r}).read())", worker=1)
    job.await_line(r"^\[worker:0\] waiting$")
    gate.write_text("heard")
    assert said(job.finish(), "worker:0") == ["waiting", "heard"]


def test_every_line_of_a_burst_arrives_once_and_in_order(anywhere):
    output = anywhere.start_script("for i in range(150_000): print(i)", worker=1).finish()
    assert said(output, "worker:0") == [str(i) for i in range(150_000)]


@pytest.mark.every_hadoop
def test_a_failing_task_fails_the_job_with_its_code_and_the_end_of_its_stderr(anywhere):
    gate = anywhere.folder / "gate"
    os.mkfifo(gate)
    job = anywhere.start_script(
        f"""
        import signal, sys, treadle
        if treadle.task().index == 0:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit("saving a checkpoint"))
            open({str(gate)!r}, "w").close()
            while True:
                signal.pause()
        open({str(gate)!r}).read()
        for i in range(100):
            print("line", i, file=sys.stderr)
        sys.exit(7)
        """,
        worker=2,
    )
    output = job.finish(255)
    summary = output[output.rindex("treadle: ") :].splitlines()
    assert re.search(r"failed after \S+: worker:1 on \S+ failed: exit code 7$", summary[0])
    assert summary[2:] == [f"  line {i}" for i in range(80, 100)]
    assert said(output, "worker:0") == ["saving a checkpoint"]
    assert "worker:0 stopped" in output


def test_a_crash_is_named_by_its_signal(anywhere):
    job = anywhere.start_script("import os; os.kill(os.getpid(), 9)", worker=1)
    assert "failed: killed by SIGKILL (exit code 137)" in job.finish(255)


def test_a_worker_that_fails_during_allreduce_is_blamed_and_not_its_peer(local):
    output = local.start_script(
        """
        import itertools, tensorflow as tf, treadle
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        step = tf.function(lambda: strategy.reduce("sum", strategy.run(lambda: tf.ones([9])), None))
        for n in itertools.count():
            step()
            if n == 5 and treadle.task().index == 1:
                raise ValueError("the real cause")
        """,
        worker=2,
    ).finish(255)
    summary = output[output.rindex("treadle: ") :]
    assert re.search(r"worker:1 on \S+ failed: exit code 1\n", summary), output
    assert "ValueError: the real cause" in summary


def test_no_process_outlives_its_task(anywhere):
    # The ps ignores SIGTERM, and each task leaves a daemon in a session of its own.
    gate = anywhere.folder / "gate"
    os.mkfifo(gate)
    job = anywhere.start_script(
        f"""
        import os, signal, time, treadle
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            time.sleep(1000)
        if treadle.task().type == "ps":
            open({str(gate)!r}, "w").close()
            time.sleep(1000)
        open({str(gate)!r}).read()
        """,
        "--conf=treadle.stop.grace=1s",
        worker=1,
        ps=1,
    )
    assert "ps:0 stopped" in job.finish()


@pytest.mark.parametrize("way", ["local", "jar"])
def test_interrupting_the_client_kills_the_job(request, way):
    job = request.getfixturevalue(way).start("--executes", "echo up; sleep 1000", worker=1)
    job.await_line(r"\] up$")
    job.process.send_signal(signal.SIGTERM if way == "jar" else signal.SIGINT)
    # The JVM's own exit code for a signal would be 143.
    assert re.search(r"was killed after \S+: its submitter was interrupted", job.finish(255))


def test_a_killed_runner_fails_the_job_and_leaves_nothing(anywhere):
    # One process leaves the task's session, and another drops its environment.
    job = anywhere.start_script(
        """
        import shutil, subprocess, time
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        subprocess.Popen([shutil.which("sleep"), "1000"], env={})
        print("up")
        time.sleep(1000)
        """,
        worker=1,
    )
    job.await_line(r"\] up$")
    runner = max(pid for pid, command in job.processes().items() if "treadle container" in command)
    os.kill(runner, signal.SIGKILL)
    assert re.search(r"worker:0 on \S+ failed: its container", job.finish(255))


def test_a_local_job_ends_with_its_killed_client(local):
    job = local.start("--executes", "echo up; sleep 1000; true", worker=1)
    job.await_line(r"\] up$")
    assert any("treadle container" in command for command in job.processes().values())
    job.process.kill()
    job.finish(-signal.SIGKILL)
    assert not list(local.folder.glob("treadle-local_*"))


def test_a_local_master_cleans_up_while_its_client_is_still_dying(local):
    job = local.start("--executes", "echo up; sleep 1000; true", worker=1)
    job.await_line(r"\] up$")
    # The kernel sends this signal before the client has ceased to be the master's parent.
    job.process.send_signal(signal.SIGSTOP)
    try:
        os.kill(job.master(), signal.SIGTERM)
        job.await_no_processes()
    finally:
        job.process.kill()
    job.finish(-signal.SIGKILL)
    assert not list(local.folder.glob("treadle-local_*"))


def test_an_interrupt_kills_the_job_while_the_terminal_is_blocked(local):
    code = "import time; print('up'); print(('x' * 99 + '\\n') * 50_000); time.sleep(1000)"
    job = local.start_script(code, worker=1)
    job.await_line(r"\] x")
    job.process.send_signal(signal.SIGHUP)
    job.await_no_processes()
    assert "was killed" in job.finish(255)


def test_a_task_may_signal_its_own_process_group(anywhere):
    command = 'trap "" TERM; kill 0; echo unharmed'
    assert said(anywhere.start("--executes", command, worker=1).finish(), "worker:0") == [
        "unharmed"
    ]


def test_the_task_that_fails_first_is_blamed_though_it_cleans_up_last(local):
    gate = local.folder / "gate"
    os.mkfifo(gate)
    output = local.start_script(
        f"""
        import os, signal, sys, time, treadle
        if treadle.task().index == 0:
            open({str(gate)!r}).read()
            time.sleep(0.3)  # slow to notice, but quicker than the other's clean-up
            sys.exit("my peer went away")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            time.sleep(1000)
        os.open({str(gate)!r}, os.O_WRONLY)
        os._exit(7)
        """,
        worker=2,
    ).finish(255)
    assert re.search(r"worker:1 on \S+ failed: exit code 7$", output)


def test_a_local_job_minds_neither_hadoops_settings_nor_its_own_staging_folder(local):
    (local.folder / "core-site.xml").write_text("<configuration")
    local.env["HADOOP_CONF_DIR"] = str(local.folder)
    (local.folder / "src").mkdir()
    flags = ["--src_dir=src", "--conf=treadle.staging.dir=src/staged"]
    local.start("--executes=test ! -e staged", *flags, worker=1).finish()


def test_workers_share_rows_and_other_tasks_get_all(local):
    (local.folder / "rows.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(1000)))
    output = local.start_script(
        """
        import json, treadle
        features = {"id": treadle.Feature("int32")}
        def read(**options):
            feed = treadle.Feed("rows.csv", features, batch_size=32, **options)
            return [batch["id"].tolist() for batch in feed]
        print(json.dumps([read(), read(tail="pad"), read(tail="drop"), read(shard=False)]))
        """,
        "--conf=tony.evaluator.instances=1",
        worker=3,
    ).finish()
    kept, padded, dropped, whole = zip(
        *(json.loads(*said(output, f"worker:{i}")) for i in range(3)), strict=True
    )

    def ids(*workers):
        return sorted(i for batches in workers for batch in batches for i in batch)

    everything = list(range(1000))
    assert ids(*kept) == ids(whole[0]) == sorted(set(ids(*padded))) == everything
    assert [len(ids(batches)) for batches in padded] == [11 * 32] * 3
    assert len(set(ids(*dropped))) == 3 * 10 * 32
    assert ids(json.loads(*said(output, "evaluator:0"))[0]) == everything
    assert output.count("fills up its last batches with repeated rows") == 4


def test_a_zipped_environment_keeps_its_links(anywhere):
    with zipfile.ZipFile(anywhere.folder / "env.zip", "w") as zipped:
        zipped.writestr("tf/bin/real", '#!/bin/sh\ntest -L "$0" && echo "linked $1"\n')
        link = zipfile.ZipInfo("tf/bin/python")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        zipped.writestr(link, "real")
    flags = ["--python_venv=env.zip", "--python_binary_path=tf/bin/python", "--executes=-V"]
    assert said(anywhere.start(*flags, worker=1).finish(), "worker:0") == ["linked -V"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--exectues=x", "is not a flag of submit"),
        ("--src_dir=missing", "--src_dir: cannot find"),
        ("--conf=tony.worker.memory=lots", "must be a size"),
        ("--conf=treadle.staging.dir=/proc/staging", "set treadle.staging.dir"),
    ],
)
def test_a_mistake_exits_with_2(local, flag, message):
    assert message in local.start("--executes=true", flag, worker=1).finish(2)


def test_without_a_cluster_the_error_suggests_local(local):
    local.command.remove("--local")
    local.env["HADOOP_CONF_DIR"] = str(local.folder)
    assert "--local" in local.start("--executes=true", worker=1).finish(2)
