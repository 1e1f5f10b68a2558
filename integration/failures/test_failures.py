"""Restarts, interruptions, stalls, and what the summary says of each."""

import os
import re
import signal

import pytest

RETRY_ONCE = "--conf=tony.am.retry-count=1"
QUICK_STALL = "--conf=treadle.stall.timeout=2s"
# The first run waits to be interrupted, the second fails, and the third succeeds.
THREE_RUNS = """
    import sys, time, treadle
    task = treadle.task()
    print("run", task.attempt)
    if task.attempt == 0 or task.attempt == 1 and task.index > 0:
        time.sleep(1000)
    sys.exit(task.attempt == 1)
"""


@pytest.mark.every_hadoop
def test_a_retry_restarts_the_gang_in_the_same_containers(anywhere):
    gate = anywhere.folder / "gate"
    os.mkfifo(gate)
    job = anywhere.start_script(
        f"""
        import os, sys, time, treadle
        task = treadle.task()
        print(task.attempt, os.environ["SESSION_ID"], os.environ["CONTAINER_ID"], task.cluster)
        if task.attempt == 0 and task.index == 0:
            open({str(gate)!r}, "w").close()
            time.sleep(1000)
        elif task.attempt == 0:
            open({str(gate)!r}).read()
            sys.exit(3)
        """,
        RETRY_ONCE,
        worker=2,
    )
    assert re.search(r"again \(retry 1 of 1\), because worker:1 .* exit code 3", job.finish())
    for task in ("worker:0", "worker:1"):
        first, second = job.said(task)
        assert (first[:4], second[:4], first[4:]) == ("0 0 ", "1 1 ", second[4:])


@pytest.mark.alone
def test_a_node_that_keeps_failing_is_avoided(yarn):
    bad = yarn.folder / "bad"
    command = f"[ -e {bad} ] || echo $NM_PORT > {bad}; echo $NM_PORT; ! grep -q $NM_PORT {bad}"
    job = yarn.start(f"--executes={command}", "--conf=treadle.worker.max-restarts=2", worker=1)
    assert "avoiding the node" in job.finish()
    first, second, third = job.said("worker:0")
    assert first == second != third


def test_a_restarted_worker_takes_what_remains_and_no_row_is_lost(local):
    (local.folder / "rows").mkdir()
    for part in range(40):
        rows = "".join(f"{part * 100 + i}\n" for i in range(100))
        (local.folder / "rows" / f"{part:02}.csv").write_text(f"id\n{rows}")
    gate = local.folder / "gate"
    os.mkfifo(gate)
    job = local.start_script(
        f"""
        import os, treadle
        task = treadle.task()
        if task.index == 0:
            open({str(gate)!r}).read()
        feed = treadle.Feed("rows", {{"id": treadle.Feature("int32")}}, batch_size=30)
        for n, batch in enumerate(feed):
            if (task.index, task.attempt, n) == (1, 0, 33):  # the end of a file is in this batch
                open({str(gate)!r}, "w").close()
                os._exit(1)
            print(*batch["id"])
        """,
        "--conf=treadle.worker.max-restarts=1",
        worker=2,
    )
    output = job.finish()
    assert "starting worker:1 again (restart 1 of 1)" in output
    assert output.count("worker:0 started") == 1
    ids = [int(i) for line in job.said(r"worker:\d") for i in line.split()]
    assert set(ids) == set(range(4000))
    # Files that it had leased but not begun repeat nothing.
    assert len(ids) - 4000 < 300


def test_a_gang_restart_reads_the_feed_afresh(local):
    (local.folder / "rows.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(100)))
    job = local.start_script(
        """
        import sys, treadle
        task, rows = treadle.task(), 0
        for batch in treadle.Feed("rows.csv", batch_size=10):
            rows += len(batch["id"])
            if task.attempt == 0:
                sys.exit(1)
        print("run", task.attempt, rows)
        """,
        RETRY_ONCE,
        worker=2,
    )
    assert sum(map(int, re.findall(r"\] run 1 (\d+)", job.finish()))) == 100


@pytest.mark.every_hadoop
@pytest.mark.alone
def test_preemption_uses_up_no_retry(yarn):
    big = "--conf=tony.worker.gpus=2"
    job = yarn.start_script(THREE_RUNS, RETRY_ONCE, big, "--conf=tony.yarn.queue=spare", worker=2)
    job.await_line(r"(?s)\] run 0.*\] run 0")
    yarn.start("--executes=true", big, worker=1).finish()
    restarts = re.findall(r"starting all tasks again \((.*?)\), because (.*)", job.finish())
    assert [cost for cost, _ in restarts] == ["this uses up no retry", "retry 1 of 1"]
    assert "preempted" in restarts[0][1]


@pytest.mark.alone
def test_a_lost_node_uses_up_no_retry(yarn, sandbox):
    big = "--conf=tony.worker.gpus=2"
    job = yarn.start_script(THREE_RUNS, RETRY_ONCE, big, worker=2)
    job.await_line(r"(?s)\] run 0.*\] run 0")
    master = job.master()
    on_first = "nodemanager1" in os.readlink(f"/proc/{master}/cwd")
    sandbox.control("restart", "nodemanager2" if on_first else "nodemanager1")
    restarts = re.findall(r"starting all tasks again \((.*?)\), because (.*)", job.finish())
    assert [cost for cost, _ in restarts] == ["this uses up no retry", "retry 1 of 1"]
    assert "lost with its node" in restarts[0][1]


@pytest.mark.alone
def test_memory_kills_tell_physical_from_virtual(yarn, sandbox):
    nodes = ["nodemanager1", "nodemanager2"]
    checks = ["resource.memory.enforced=false", "vmem-check-enabled=true"]
    checks += ["container-monitor.interval-ms=200"]
    sandbox.control("restart", *nodes, *(f"yarn.nodemanager.{check}" for check in checks))
    try:
        # Treadle's own processes pass at YARN's default ratio, even in 1 GB.
        jobs = [
            yarn.start_script(
                f"import mmap, time; {code}", "--conf=tony.worker.memory=1g", worker=1
            )
            for code in (
                "time.sleep(1)",
                "held = mmap.mmap(-1, 20 << 30, prot=0); time.sleep(1000)",
            )
        ]
        jobs[0].finish()
        jobs[1].finish(255)
        assert re.search(r"virtual memory limit, using 2\d.* of 2.1 GB", jobs[1].summary)
        assert "yarn.nodemanager.vmem-check-enabled" in jobs[1].summary

        # Two processes that share their pages are counted twice, but map them once each.
        code = "import os, time; held = b'x' * (1100 << 20); os.fork(); time.sleep(1000)"
        job = yarn.start_script(code, "--conf=tony.worker.memory=2g", worker=1)
        job.finish(255)
        assert re.search(r"physical memory limit, using 2.\d GB of 2 GB", job.summary)
        assert "Raise tony.worker.memory" in job.summary
    finally:
        sandbox.control("restart", *nodes)


@pytest.mark.alone
def test_two_jobs_that_each_need_most_of_the_cluster_both_finish(yarn):
    # The older job asks last and is served first, so each comes to hold two GPUs and need three.
    prepared, freed = yarn.folder / "prepared", yarn.folder / "freed"
    until = "until [ -e {} ]; do sleep 0.05; done"
    gpus = ["--conf=tony.worker.gpus=1", "--conf=treadle.gang.patience=4s"]
    holder = yarn.start(f"--executes={until.format(freed)}", *gpus, worker=2)
    holder.await_line("started at")
    stage = [f"--conf=tony.db.command={until.format(prepared)}"]
    stage += ["--conf=tony.application.prepare-stage=db", "--conf=tony.db.memory=256m"]
    small = "--conf=tony.worker.memory=1g"
    older = yarn.start("--executes=true", *gpus, *stage, small, db=1, worker=3)
    older.await_line("db:0 started")
    younger = yarn.start("--executes=true", *gpus, small, worker=3)
    younger.await_line(r"(?s)got container_.*got container_")
    prepared.touch()
    older.await_line("db:0 succeeded")
    freed.touch()
    output = "".join(job.finish() for job in (holder, older, younger))
    assert re.search(r"waiting for room in queue default for worker:\d; .*; giving back", output)


def test_a_missing_module_is_named_with_its_fix(local):
    job = local.start_script("import no_such_module", worker=1)
    job.finish(255)
    assert re.search(
        r"(?s)worker:0 on \S+ failed: exit code 1.*ModuleNotFound.*no_such_module.*--python_venv",
        job.summary,
    )


def test_a_stalled_allreduce_is_reported_with_stacks_and_its_cause(local):
    (local.folder / "rows.csv").write_text("x\n" + "1\n" * 7)
    job = local.start_script(
        """
        import time, tensorflow as tf, treadle
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        step = tf.function(lambda: strategy.reduce("sum", strategy.run(lambda: tf.ones([])), None))
        def train():
            for _ in treadle.Feed("rows.csv", batch_size=1, tail="keep"):
                step()
        train()
        time.sleep(1000)
        """,
        QUICK_STALL,
        worker=2,
    )
    job.await_line(r'stalled.*The feed of worker:\d ended after \d batches.*tail="pad"')
    job.await_line(r'task\.py", line 7 in train')
    job.await_line(r'task\.py", line 9 in <module>')


def test_a_stall_is_only_reported_and_the_dump_does_no_harm(local):
    gate = local.folder / "gate"
    os.mkfifo(gate)
    job = local.start_script(f"print(open({str(gate)!r}).read())", QUICK_STALL, worker=1)
    job.await_line("the job seems stalled")
    job.await_line(r'task\.py", line 1 in <module>')
    gate.write_text("woken")
    job.finish()
    assert job.said("worker:0") == ["woken"]


def test_after_the_chief_idle_tasks_are_stopped_and_busy_ones_finish(anywhere):
    gate = anywhere.folder / "gate"
    job = anywhere.start_script(
        f"""
        import os, time, treadle
        task = treadle.task()
        if task.type == "worker":
            time.sleep(1000)
        if task.type == "evaluator":
            while not task.training_done:
                time.sleep(0.05)
            while not os.path.exists({str(gate)!r}):
                pass
        """,
        QUICK_STALL,
        **dict.fromkeys(["chief", "evaluator", "worker"], 1),
    )
    job.await_line("worker:0 stopped: it was idle")
    gate.touch()
    assert "evaluator:0 succeeded" in job.finish()


@pytest.mark.parametrize("killed", ["treadle container", "task.py"])
def test_a_kill_leaves_no_shared_memory_or_socket(local, killed):
    (local.folder / "rows.csv").write_text("x\n1\n")
    code = """
        import os, time, treadle
        held = next(iter(treadle.Feed("rows.csv", batch_size=1, epochs=None)))
        print("at", os.environ["TREADLE_FEED_ADDRESS"])
        time.sleep(1000)
    """
    before = set(os.listdir("/dev/shm"))
    job = local.start_script(code, worker=1)
    address = job.await_line(r"\] at (\S+)")[1]
    with open("/proc/net/unix") as sockets:
        assert address in sockets.read()
    os.kill(max(p for p, command in job.processes().items() if killed in command), signal.SIGKILL)
    job.finish(255)
    with open("/proc/net/unix") as sockets:
        assert address not in sockets.read()
    assert not [name for name in set(os.listdir("/dev/shm")) - before if "treadle" in name]
