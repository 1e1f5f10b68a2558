"""Results and watched folders, with several tasks that die and start again."""

import json
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

DOUBLER = """
    import os, sys, time, treadle
    source, output, mode, fatal, watch = sys.argv[1:]
    task = treadle.task()
    features = {"id": treadle.Feature("int64", columns=0)}
    feed = treadle.Feed(source, features, batch_size=64, watch=watch == "watch")
    with feed.results(output, "jsonl", mode) as out:
        print("open")
        for batch in feed:
            if int(fatal) in batch["id"] and not os.path.exists(os.environ["HAS_DIED"]):
                os.mkdir(os.environ["HAS_DIED"])
                os.kill(os.getpid(), 9)
            out.write({"id": batch["id"], "twice": 2 * batch["id"]})
            print("wrote", len(batch["id"]), "up to", batch["id"][-1])
"""


def start(submitter, source, output, *flags, mode="error", fatal=-1, watch="once", workers=2):
    parameters = f"--task_params={source} {output} {mode} {fatal} {watch}"
    marker = f"--shell_env=HAS_DIED={submitter.folder}/has-died"
    return submitter.start_script(DOUBLER, parameters, marker, *flags, worker=workers)


def write_rows(file, ids):
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(f"{i},some text\n" for i in ids))
    return file


def rows_written(job):
    return sum(map(int, re.findall(r"\] wrote (\d+)", job.output)))


def ids_in(text):
    rows = [json.loads(line) for line in text.splitlines()]
    assert all(row["twice"] == 2 * row["id"] for row in rows)
    return [row["id"] for row in rows]


def ids_under(folder):
    return ids_in("".join(part.read_text() for part in sorted(folder.glob("part-*"))))


@pytest.fixture
def source(tmp_path):
    """One large file among small ones."""
    for name, ids in enumerate(
        [range(300), range(300, 9000), range(9000, 9100), range(9100, 9999)]
    ):
        write_rows(tmp_path / "in" / f"{name}.csv", ids)
    return tmp_path / "in"


@pytest.mark.every_hadoop
def test_a_job_that_lost_a_worker_is_resumed_on_hdfs(yarn, sandbox, source):
    folder = f"inference-{os.urandom(4).hex()}"
    sandbox.hdfs.put(source, folder)
    start(yarn, folder, f"{folder}-out", fatal=6000).finish(255)
    sandbox.hdfs.get(f"{folder}-out", yarn.folder / "first")
    stored = ids_under(yarn.folder / "first")
    assert stored
    assert 6000 not in stored
    assert not (yarn.folder / "first" / "_SUCCESS").exists()

    resumed = start(yarn, folder, f"{folder}-out", mode="resume", workers=3)
    resumed.finish()
    assert rows_written(resumed) == 9999 - len(stored)
    sandbox.hdfs.get(f"{folder}-out", yarn.folder / "second")
    assert ids_under(yarn.folder / "second") == list(range(9999))
    assert (yarn.folder / "second" / "_SUCCESS").exists()


@pytest.mark.parametrize("setting", ["tony.am.retry-count=1", "treadle.worker.max-restarts=1"])
@pytest.mark.parametrize("mode", ["error", "overwrite"])
def test_a_retry_resumes_its_own_output(local, source, tmp_path, setting, mode):
    job = start(local, source, tmp_path / "out", f"--conf={setting}", mode=mode, fatal=9500)
    assert "killed by" in job.finish()
    assert ids_under(tmp_path / "out") == list(range(9999))
    assert (tmp_path / "out" / "_SUCCESS").exists()
    assert rows_written(job) < 1.5 * 9999


def test_a_job_that_may_lose_workers_says_what_it_has_left_undone(local, source, tmp_path):
    lenient = "--conf=tony.application.fail-on-worker-failure-enabled=false"
    job = local.start_script(
        f"""
        import os, time, treadle
        feed = treadle.Feed("{source}", dict(id=treadle.Feature("int64", columns=0)), batch_size=64)
        is_chief = treadle.task().is_chief
        while is_chief and not os.path.exists("{tmp_path}/taken"):
            time.sleep(0.01)
        with feed.results("{tmp_path}/out") as out:
            for batch in feed:
                if not is_chief:
                    os.mkdir("{tmp_path}/taken")
                    while not treadle.task().training_done:
                        time.sleep(0.01)
                    os._exit(1)
                out.write(batch)
        """,
        lenient,
        worker=2,
    )
    job.finish(255)
    expect_missing_parts(local, job, tmp_path / "out", "failed")


def expect_missing_parts(submitter, job, output, state):
    """Checks that each command gives the number of parts that the folder lacks."""
    files = json.loads((output / "_manifest.json").read_text())["files"]
    missing = sum(file["pieces"] for file in files) - len(list(output.glob("part-*")))
    assert missing > 0
    assert not (output / "_SUCCESS").exists()
    sentence = f"{output} lack {missing} of their parts"
    assert sentence in job.summary
    assert sentence in submitter.manage("stop", job.id).finish(0 if state == "stopped" else 255)
    assert sentence in submitter.manage("status", job.id).finish()
    status = json.loads(submitter.manage("status", "--json", job.id).finish())
    assert (status["state"], status["missing_parts"]) == (state, missing)
    assert [each["missing_parts"] for each in status["incomplete_results"]] == [missing]
    listed = submitter.manage("list").finish()
    assert re.search(rf"{job.id} +{state}, {missing} parts? missing", listed)


ENDS_EARLY = """
    import os, sys, time, treadle
    source, output, how = sys.argv[1:]
    task = treadle.task()
    if task.attempt > 0 and how == "forget":
        sys.exit()
    features = {"id": treadle.Feature("int64", columns=0)}
    is_shared = how not in ("alone", "move")
    feed = treadle.Feed("file://" + source, features, batch_size=64, shard=is_shared)
    with feed.results("file://" + output, "jsonl") as out:
        for batch in [] if how == "never" else feed:
            if 9050 in batch["id"] and task.attempt == 0:
                print("pausing")
                while how == "wait" and not os.path.exists(output + ".go"):
                    time.sleep(0.01)
                os._exit(1 if how in ("forget", "move") else 0)
            out.write({"id": batch["id"], "twice": 2 * batch["id"]})
        if how == "never":
            os._exit(0)
    if how == "move":
        os.rename(output, output + ".moved")
"""


def start_ending_early(submitter, source, how, *flags):
    output = submitter.folder / "out"
    parameters = f"--task_params={source} {output} {how}"
    return submitter.start_script(ENDS_EARLY, parameters, *flags, worker=1), output


@pytest.mark.parametrize("how", ["early", "never", "alone", "forget"])
def test_a_job_whose_tasks_succeed_fails_without_its_results(local, source, how):
    job, output = start_ending_early(local, source, how, "--conf=tony.am.retry-count=1")
    assert "worker:0 succeeded" in job.finish(255)
    expect_missing_parts(local, job, output, "failed")
    start(local, f"file://{source}", f"file://{output}", mode="resume").finish()
    assert ids_under(output) == list(range(9999))


def test_results_that_a_retry_has_finished_may_be_moved(local, source):
    job, output = start_ending_early(local, source, "move", "--conf=tony.am.retry-count=1")
    job.finish()
    assert ids_under(output.with_suffix(".moved")) == list(range(9999))


def test_a_stream_that_ends_without_a_stop_fails_for_the_files_it_had_seen(local, source):
    job = local.start_script(
        f"""
        import treadle
        features = dict(id=treadle.Feature("int64", columns=0))
        feed = treadle.Feed("{source}", features, batch_size=64, watch=True)
        with feed.results("{local.folder}/out") as out:
            out.write(next(iter(feed)))
        """,
        worker=1,
    )
    assert "its results are incomplete, with 4 parts missing" in job.finish(255)


def test_yarn_hears_of_missing_parts_from_the_master_that_adopted_the_job(yarn, sandbox, source):
    job, output = start_ending_early(yarn, source, "wait")
    job.await_line(r"\] pausing")
    job.kill_master()
    job.await_line("carrying on with")
    output.with_suffix(".go").touch()
    job.finish(255)
    expect_missing_parts(yarn, job, output, "failed")
    assert sandbox.application(job.id)["finalStatus"] == "FAILED"


@pytest.mark.every_hadoop
def test_a_stop_that_leaves_parts_missing_exits_with_0_but_is_no_success(yarn, sandbox, source):
    job, output = start_ending_early(yarn, source, "wait")
    job.await_line(r"\] pausing")
    stop = yarn.manage("stop", job.id)
    job.await_line("stopping, as")
    output.with_suffix(".go").touch()
    assert re.search("was stopped after .* with 2 parts missing", stop.finish())
    job.finish()
    expect_missing_parts(yarn, job, output, "stopped")
    report = sandbox.application(job.id)
    assert report["finalStatus"] == "ENDED"
    assert "2 parts missing" in report["diagnostics"]


def test_a_stream_on_hdfs_survives_a_kill_and_a_stop(yarn, sandbox, tmp_path):
    inbox = f"inbox-{os.urandom(4).hex()}"
    files = [write_rows(tmp_path / f"{n}.csv", range(100 * n, 100 * n + 100)) for n in range(4)]
    sandbox.hdfs.mkdir(inbox)
    job = start(
        yarn, inbox, f"{inbox}-out", "--conf=tony.am.retry-count=1", fatal=170, watch="watch"
    )
    job.await_line(r"\] open")
    sandbox.run("hdfs", "dfs", "-put", *files[:2], inbox)
    # The survivor may store the last rows and be stopped before it prints, so wait for the retry.
    job.await_line(r"(?s)starting all tasks again.*\] open")
    yarn.manage("stop", job.id).finish()
    job.finish()

    for file in files[2:]:
        sandbox.hdfs.put(file, f"{inbox}/{file.name}")
    later = start(yarn, inbox, f"{inbox}-out", mode="resume", watch="watch")
    yarn.manage("stop", later.id).finish()
    later.finish()
    assert rows_written(later) == 200
    sandbox.hdfs.get(f"{inbox}-out", tmp_path / "out")
    assert ids_under(tmp_path / "out") == list(range(400))
    assert (tmp_path / "out" / "_SUCCESS").exists()


def test_a_stream_on_s3(local, bucket):
    job = start(local, f"{bucket.url}/in", f"{bucket.url}/out", *bucket.flags, watch="watch")
    job.await_line("will be watched once it does")
    for name, row in (("b", 1), ("a", 2)):
        bucket.put(f"in/{name}", f"{row},x\n".encode())
        job.await_line(f"up to {row}")
    local.manage("stop", job.id).finish()
    job.finish()
    assert [ids_in(bucket.get(f"out/part-000000000{n}.jsonl").decode()) for n in (0, 1)] == [
        [1],
        [2],
    ]
    assert bucket.get("out/_SUCCESS") == b""


def test_waiting_for_files_is_no_stall_and_a_stop_needs_none(local, tmp_path):
    (tmp_path / "in").mkdir()
    job = local.start_script(
        f"""
        import threading, treadle
        features = dict(id=treadle.Feature("int64")) if treadle.task().is_chief else None
        threading.Timer(4, print, ["waited"]).start()
        print(list(treadle.Feed("{tmp_path}/in", features, batch_size=1, watch=True)))
        """,
        "--conf=treadle.stall.timeout=2s",
        "--conf=treadle.stall.fail=true",
        "--conf=tony.task.heartbeat-interval-ms=200",
        worker=2,
    )
    job.await_line("waited")
    local.manage("stop", job.id).finish()
    assert job.finish().count("] []") == 2


def test_workers_agree_on_one_parquet_schema(local, source, tmp_path):
    local.start_script(
        f"""
        import os, time, treadle
        feed = treadle.Feed("{source}", dict(id=treadle.Feature("int64", columns=0)), batch_size=64)
        is_chief = treadle.task().is_chief
        def wait_for(name):
            while not os.path.exists("{tmp_path}/" + name):
                time.sleep(0.01)
        with feed.results("{tmp_path}/out", "parquet") as out:
            for batch in feed:
                ids = batch["id"]
                if is_chief:
                    wait_for("taken")
                    out.write(dict(id=ids, raw=[b"\\xff"] * len(ids)))
                else:
                    open("{tmp_path}/taken", "w").close()
                    wait_for("out/_schema.json")
                    out.write(dict(raw=["text"] * len(ids), id=ids.astype("int32")))
        """,
        worker=2,
    ).finish()
    table = pa.concat_tables(map(pq.read_table, sorted(tmp_path.glob("out/part-*.parquet"))))
    assert table.schema == pa.schema({"id": pa.int64(), "raw": pa.binary()})
    assert table["id"].to_pylist() == list(range(9999))
    assert set(table["raw"].to_pylist()) == {b"\xff", b"text"}


# The chief writes results of its own, and then the other task does, to the same path.
TAKE_TURNS = """
    import os, sys, time, treadle
    source, output, first, mode = sys.argv[1:]
    is_chief = treadle.task().is_chief
    def wait_for(suffix):
        while not os.path.exists(output + suffix):
            time.sleep(0.01)
    if not is_chief:
        wait_for(".turn")
    features = {"id": treadle.Feature("int64", columns=0)}
    feed = treadle.Feed(source, features, batch_size=64, shard=False)
    try:
        with feed.results("file://" + output, "jsonl", mode) as out:
            for batch in feed:
                if is_chief and first != "whole" and 9050 in batch["id"]:
                    raise KeyError
                out.write({"id": batch["id"], "twice": 2 * batch["id"]})
    except KeyError:
        if first == "elsewhere":  # as if each task had its own node's disk
            os.rename(output, output + ".other")
    open(output + (".turn" if is_chief else ".done"), "w").close()
    wait_for(".done")
"""


def take_turns(submitter, source, first, mode):
    parameters = f"--task_params={source} {submitter.folder}/out {first} {mode}"
    return submitter.start_script(TAKE_TURNS, parameters, worker=2)


def test_complete_results_do_not_hide_another_tasks_at_the_same_path(local, source):
    output = take_turns(local, source, "elsewhere", "error").finish(255)
    assert "its results are incomplete, with 2 parts missing" in output


@pytest.mark.parametrize("first", ["whole", "partial"])
def test_a_task_does_not_overwrite_another_tasks_results(local, source, first):
    output = take_turns(local, source, first, "overwrite").finish(255)
    assert "give each task a folder of its own" in output
    assert ids_under(local.folder / "out") == list(range(9999 if first == "whole" else 9000))


def test_a_task_may_finish_another_tasks_results(local, source):
    take_turns(local, source, "partial", "resume").finish()
    assert ids_under(local.folder / "out") == list(range(9999))
