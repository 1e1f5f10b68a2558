"""What only a real cluster shows: identity, staging, history, and YARN's own doings."""

import json
import re
import sys
import uuid

import pytest

from go_tests import run_go_tests


@pytest.mark.alone
@pytest.mark.timeout(600)  # It may have to compile them first.
def test_the_go_packages_for_hadoop_against_real_daemons(sandbox):
    run_go_tests("hadoop", "internal/hadoop", sandbox.env)


@pytest.mark.every_hadoop
def test_staging_is_private_cached_and_cleaned_and_history_stays(yarn, sandbox):
    staged = f"staged-{uuid.uuid4().hex}"  # a sandbox that is kept has earlier runs' files
    flags = [f"--conf=treadle.staging.dir={staged}", "--shell_env=TOKEN=hunter2"]
    code = "import treadle; print(treadle.path('a'), treadle.path('/b'), treadle.path('hdfs:///c'))"
    first = yarn.start_script(code, *flags, worker=1)
    assert re.search(r"\] (hdfs://[^/]+)/user/trainer/a \1/b \1/c$", first.finish(), re.MULTILINE)

    def cached_files():
        cache = sandbox.hdfs.walk(f"{staged}/cache")
        return {path: cache[path]["modificationTime"] for path in cache if path.count("/") == 3}

    cached = cached_files()
    yarn.start("--executes=true", *flags, worker=1).finish()
    assert cached_files() == cached
    assert len(cached) == 1

    files = sandbox.hdfs.walk(staged)
    assert {status["owner"] for status in files.values()} == {"trainer"}
    folders = [status for status in files.values() if status["type"] == "DIRECTORY"]
    assert {(status["permission"], status.get("aclBit")) for status in folders} == {("700", None)}
    assert not [path for path in files if path.startswith(f"{staged}/jobs/")]
    assert [path for path in files if path.endswith(".used")]

    stored = sandbox.hdfs.cat(f"{staged}/history/{first.id}")
    lines = [json.loads(line) for line in stored.splitlines()]
    assert lines[0] == {"format": "treadle-history", "version": 1}
    events = sorted((line for line in lines if "seq" in line), key=lambda event: event["seq"])
    assert [event["kind"] for event in events] == [
        *("job_started", "task_allocated", "task_ready", "task_started"),
        *("output", "task_ended", "job_ended"),
    ]
    report = sandbox.application(first.id)
    assert (report["user"], report["finalStatus"]) == ("trainer", "SUCCEEDED")
    logs = sandbox.run("yarn", "logs", "-applicationId", first.id).stdout
    assert "execution.out" in logs
    assert "hunter2" not in logs + stored


def test_the_master_listens_in_the_configured_range(yarn, sandbox):
    job = yarn.start("--executes=true", "--conf=treadle.control.ports=19870-19899", worker=1)
    job.finish()
    report = sandbox.run("yarn", "application", "-status", job.id).stdout
    assert 19870 <= int(re.search(r"RPC Port : (\d+)", report)[1]) <= 19899


def test_a_user_without_a_home_is_told_the_fix(yarn):
    yarn.env = {**yarn.env, "HADOOP_USER_NAME": "homeless"}
    output = yarn.start("--executes=true", worker=1).finish(2)
    assert "permission denied for user homeless; set treadle.staging.dir" in output


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("tony.worker.gpus=3", 2, "the largest container is"),
        ("tony.worker.memory=500g", 2, "the largest container is"),
        ("tony.yarn.queue=nowhere", 2, "unknown queue"),
    ],
)
def test_what_cannot_run_is_refused(yarn, setting, code, message):
    assert message in yarn.start("--executes=true", "--conf", setting, worker=1).finish(code)


@pytest.mark.alone
def test_no_task_starts_until_the_whole_gang_has_gpus(yarn):
    flags = ["--conf=tony.worker.gpus=1", "--conf=tony.container.allocation.timeout=8s"]
    output = yarn.start("--executes=echo started", *flags, worker=5).finish(255)
    assert len(re.findall(r"got container_.*1 GPU", output)) == 4
    assert "] started" not in output
    assert re.search(r"still waiting for room in queue default for worker:\d; .* 0 GPUs", output)


@pytest.mark.every_hadoop
def test_a_job_that_yarn_kills_ends_as_killed(yarn, sandbox):
    job = yarn.start("--executes", "echo up; sleep 1000", worker=1)
    job.await_line(r"\] up$")
    sandbox.run("yarn", "application", "-kill", job.id)
    assert re.search(r"was killed after .*killed by user trainer", job.finish(255))
    assert job.id not in "".join(sandbox.hdfs.list(".treadle/jobs"))
    stored = sandbox.hdfs.cat(f".treadle/history/{job.id}", "events-*")
    assert json.loads(stored.splitlines()[-1])["result"] == "killed"


def test_a_feed_reads_hdfs_outside_a_job(sandbox, tmp_path):
    (tmp_path / "ids.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(400_000)))
    # Small blocks make the reader cross many of their edges.
    sandbox.hdfs.put(tmp_path / "ids.csv", "ids.csv", blocksize=str(1 << 20))
    code = """if True:
        import numpy, treadle
        features = {"id": treadle.Feature("int64")}
        feed = treadle.Feed("hdfs:///user/trainer/id?.csv", features, batch_size=9999)
        print((numpy.concatenate([batch["id"] for batch in feed]) == range(400_000)).all())
    """
    assert sandbox.run(sys.executable, "-c", code).stdout == "True\n"
