"""`treadle stop`, as far as it does not depend on files that arrive."""

import json
import signal

from repository import JAR


def test_a_stopped_job_succeeds_and_stays_stopping_through_a_restart(anywhere, tmp_path):
    (tmp_path / "rows.csv").write_text("1\n" * 100)
    job = anywhere.start_script(
        f"""
        import sys, time, treadle
        task = treadle.task()
        print("attempt", task.attempt, task.stopping)
        rows, features = "file://{tmp_path}/rows.csv", dict(n=treadle.Feature("int32", columns=0))
        for shard in (True, False):
            for _ in treadle.Feed(rows, features, batch_size=100, epochs=None, shard=shard):
                time.sleep(0.001)
        while not task.stopping:
            time.sleep(0.02)
        sys.exit(task.attempt == 0 and task.index == 0)
        """,
        "--conf=tony.am.retry-count=1",
        worker=2,
    )
    job.await_line(r"\[worker:0\] attempt 0")
    way = {"program": ("yarn", "jar", JAR)} if job.id.startswith("application") else {}
    said = anywhere.manage("stop", job.id, **way).finish()
    assert f"{job.id} succeeded after" in said.splitlines()[-1]
    assert job.finish().count("stopping, as `treadle stop` was run") == 1
    assert job.said("worker:0") == ["attempt 0 False", "attempt 1 True"]
    assert "has already ended: it succeeded" in anywhere.manage("stop", job.id).finish()


def test_a_job_that_does_not_end_is_left_stopping_until_it_is_killed(local):
    job = local.start("--executes", "echo up; sleep 1000", worker=1)
    job.await_line(r"\] up")
    assert "is stopping" in local.manage("stop", job.id, "--no-wait").finish()
    assert json.loads(local.manage("status", job.id, "--json").finish())["stopping"]
    assert "running, stopping" in local.manage("status", job.id).finish()
    said = local.manage("stop", job.id, "--timeout=1s").finish(1)
    assert "is already stopping" in said
    assert f"`treadle kill {job.id}`" in said
    assert "has not ended within 1s" in said
    assert "--no-wait" in local.manage("stop", job.id, "--timeout=-1s").finish(2)

    interrupted, waiting = local.manage("stop", job.id), local.manage("stop", job.id)
    for each in (interrupted, waiting):
        each.await_line("is already stopping")
    interrupted.process.send_signal(signal.SIGINT)
    assert "is left stopping" in interrupted.finish(1)
    local.manage("kill", job.id).finish()
    assert "was killed" in waiting.finish(255)
    job.finish(255)


def test_a_chief_that_reads_no_training_rows_can_evaluate_after_a_stop(local, tmp_path):
    (tmp_path / "rows.csv").write_text("1\n" * 100)
    job = local.start_script(
        f"""
        import time, treadle
        task = treadle.task()
        print("up")
        while not (task.stopping if task.is_chief else task.training_done):
            time.sleep(0.02)
        if task.is_chief:
            features = dict(n=treadle.Feature("int32", columns=0))
            feed = treadle.Feed("{tmp_path}/rows.csv", features, batch_size=30)
            print("rows", sum(len(batch["n"]) for batch in feed))
        """,
        chief=1,
        ps=1,
        worker=1,
    )
    job.await_line(r"\[chief:0\] up")
    local.manage("stop", job.id).finish()
    job.finish()
    assert job.said("chief:0") == ["up", "rows 100"]
