"""The master is killed among a feed's calls, again and again, and the client comes and goes."""

import contextlib
import json
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from repository import TASKS

pytestmark = pytest.mark.mode("--set yarn.resourcemanager.am.max-attempts=9")

BUSY_FEED = (TASKS / "busy_feed.py").read_text()
FILES, ROWS_PER_FILE, KILLS, WORKERS = 240, 500, 3, 3
EVERY_ROW = range(FILES * ROWS_PER_FILE)


def write_rows(folder, files):
    folder.mkdir()
    for file in files:
        ids = range(file * ROWS_PER_FILE, (file + 1) * ROWS_PER_FILE)
        (folder / f"{file:03}.csv").write_text("".join(f"{i},text\n" for i in ids))
    return folder


@pytest.fixture(scope="module")
def rows(sandbox, tmp_path_factory):
    source = f"hdfs:///user/trainer/rows-{os.urandom(8).hex()}"
    local = write_rows(tmp_path_factory.mktemp("rows") / "rows", range(FILES))
    sandbox.run("hdfs", "dfs", "-put", "-d", "-t", "8", local, source)
    return source


def start(yarn, **case):
    (yarn.folder / "case.json").write_text(json.dumps(case))
    return yarn.start_script(BUSY_FEED, f"--task_params={yarn.folder}", worker=WORKERS)


def batches(job, worker=r"\d"):
    return [[int(word) for word in line.split()[1:]] for line in job.said(f"worker:{worker}")]


def counts(job):
    return Counter(row for batch in batches(job) for row in batch)


def read_on(job, lines):
    for _ in range(lines):
        line = job.process.stdout.readline()
        assert line, job.output
        job.output += line


def kill_masters(job, between=lambda kill: None):
    for worker in range(WORKERS):
        job.await_line(rf"^\[worker:{worker}\] ids")
    for kill in range(KILLS):
        between(kill)
        read_on(job, 150)
        job.kill_master()
        job.await_line(rf"attempt {kill + 2}, on(?s:.*)carrying on with {WORKERS} containers")


def finish(yarn, job):
    """The history must tell what the terminal did."""
    (yarn.folder / "hurry").touch()
    assert " again" not in job.finish()
    history = yarn.manage("logs", job.id)
    history.finish()
    for worker in range(WORKERS):
        assert batches(history, worker) == batches(job, worker)


def stored_ids(sandbox, folder):
    sandbox.run("hdfs", "dfs", "-test", "-e", f"{folder}/_SUCCESS")
    lines = sandbox.run("hdfs", "dfs", "-cat", f"{folder}/part-*").stdout.split()
    return [int(line) for line in lines if line != "id"]


@pytest.mark.parametrize("tail", ["keep", "pad", "drop"])
def test_every_row_comes_once_in_each_epoch(yarn, rows, tail):
    feed = {"tail": tail, "epochs": 2, "shuffle": True, "shuffle_buffer": 1 << 20}
    job = start(yarn, source=rows, feed=feed | ({"weight": "weight"} if tail == "pad" else {}))
    kill_masters(job)
    finish(yarn, job)
    if tail != "keep":
        assert len({len(batches(job, worker)) for worker in range(WORKERS)}) == 1
    seen = counts(job)
    assert set(seen.values()) <= {1, 2}
    lacking = 2 * len(EVERY_ROW) - seen.total()
    assert lacking <= (2 * WORKERS * 20 if tail == "drop" else 0)


def test_results_line_up(yarn, sandbox, rows):
    job = start(yarn, source=rows, feed={}, results=f"{rows}-results")
    kill_masters(job)
    finish(yarn, job)
    assert counts(job) == Counter(EVERY_ROW)
    assert stored_ids(sandbox, f"{rows}-results") == list(EVERY_ROW)


@pytest.mark.parametrize("kind", ["unrecorded", "ledger-in-step", "results"])
def test_a_stream_goes_on(yarn, sandbox, kind):
    inbox, kept = yarn.folder / "inbox", f"hdfs:///user/trainer/stream-{os.urandom(8).hex()}"
    inbox.mkdir()

    def arrive(batch):
        write_rows(yarn.folder / "draft", range(batch, FILES, KILLS + 1)).rename(inbox / str(batch))

    arrive(KILLS)
    case = {"source": f"file://{inbox}", "feed": {"watch": True}}
    if kind == "ledger-in-step":
        case["feed"] |= {"ledger": kept, "tail": "pad", "weight": "weight"}
    elif kind == "results":
        case["results"] = kept
    job = start(yarn, **case)
    kill_masters(job, arrive)
    (yarn.folder / "hurry").touch()
    while (lacking := len(EVERY_ROW) - len(counts(job))) > 0:
        read_on(job, max(lacking // 20, 1))
    yarn.manage("stop", job.id, "--no-wait").finish()
    finish(yarn, job)
    assert counts(job) == Counter(EVERY_ROW)
    if kind == "results":
        assert sorted(stored_ids(sandbox, kept)) == list(EVERY_ROW)


def test_a_task_that_quits_while_there_is_no_master_hands_its_rows_on(yarn, rows):
    code = """
        import sys, time, treadle
        from pathlib import Path
        features, index = {"id": treadle.Feature("int64", columns=0)}, treadle.task().index
        feed = treadle.Feed(sys.argv[1], features, batch_size=20, ledger=f"file://{sys.argv[2]}/l")
        for step, batch in enumerate(feed):
            if step == 30:
                print("waits", file=sys.stderr)
                while not Path(sys.argv[2], f"go-{index}").exists():
                    time.sleep(0.05)
                if index == 0:
                    break
            print("ids", *batch["id"])
    """
    job = yarn.start_script(code, f"--task_params={rows} {yarn.folder}", worker=2)
    for worker in range(2):
        job.await_line(rf"^\[worker:{worker}\] waits")
    tasks = sum("task.py" in command for command in job.processes().values())
    os.kill(job.master(), signal.SIGSTOP)
    (yarn.folder / "go-0").touch()
    while sum("task.py" in command for command in job.processes().values()) > tasks // 2:
        time.sleep(0.05)
    job.kill_master()
    job.await_line("worker:0 succeeded")
    (yarn.folder / "go-1").touch()
    job.finish()
    seen = counts(job)
    assert set(seen.values()) == {1}
    assert len(EVERY_ROW) - len(seen) <= 20  # The batch that it took, and did not print.


def test_a_node_takes_the_master_and_a_task(sandbox, row_log):
    job = row_log.start("--conf=tony.worker.gpus=2", "--conf=treadle.worker.max-restarts=1")
    lost = re.search(r"nodemanager\d", os.readlink(f"/proc/{job.master()}/cwd"))[0]
    sandbox.control("restart", lost)
    dead = job.await_line(r"starting worker:(\d) again \(this uses up no ")[1]
    row_log.resume()
    job.finish()
    seen = Counter(row_log.ids())
    assert tuple(seen) == row_log.EVERY_ROW
    assert {row for row, count in seen.items() if count > 1} <= set(row_log.ids(dead, attempt=0))


def test_tasks_start_again_when_the_snapshot_is_out_of_date(yarn, sandbox):
    code = """
        import sys, time, treadle
        from pathlib import Path
        print("run", treadle.task().attempt)
        while treadle.task().attempt == 0 and not Path(sys.argv[1], "fail").exists():
            time.sleep(0.05)
        while treadle.task().attempt == 1:
            time.sleep(1)
        sys.exit(treadle.task().attempt == 0)
    """
    job = yarn.start_script(
        code, f"--task_params={yarn.folder}", "--conf=tony.am.retry-count=1", worker=1
    )
    job.await_line("run 0")
    staged = f".treadle/jobs/{job.id}"
    sandbox.run("hdfs", "dfs", "-chmod", "500", staged)
    (yarn.folder / "fail").touch()
    job.await_line("run 1")
    job.await_line("if the application master fails now, all tasks will be started again")
    # Frozen, it cannot catch up.
    os.kill(job.master(), signal.SIGSTOP)
    sandbox.run("hdfs", "dfs", "-chmod", "700", staged)
    job.kill_master()
    assert "could not store all that it told them" in job.finish()
    assert job.said("worker:0") == ["run 0", "run 1", "run 2"]


def is_connected(pid, port):
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            sockets.add(os.readlink(descriptor))
    table = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    established = [row for row in table if row[3] == "01" and row[2].endswith(f":{port:04X}")]
    return any(f"socket:[{row[9]}]" in sockets for row in established)


def test_a_client_that_is_cut_off_misses_no_line(yarn):
    gate = yarn.folder / "gate"
    count = f"until [ -e {gate} ]; do echo $((i++)); sleep 0.05; done; echo end $i"
    job = yarn.start(f"--executes=echo port $AM_PORT; {count}", worker=1)
    port = int(job.await_line(r"\] port (\d+)")[1])
    assert is_connected(job.process.pid, port)
    # The master hangs up on a client that does not answer its pings.
    job.process.send_signal(signal.SIGSTOP)
    try:
        while is_connected(job.process.pid, port):
            time.sleep(0.1)
    finally:
        job.process.send_signal(signal.SIGCONT)
    while not is_connected(job.process.pid, port):
        time.sleep(0.1)
    gate.touch()
    job.finish()
    *numbers, end = job.said("worker:0")[1:]
    assert numbers == [str(i) for i in range(int(end.split()[1]))]


def test_a_job_outlives_its_detaching_client(yarn, sandbox, rows):
    (yarn.folder / "hurry").touch()
    (yarn.folder / "case.json").write_text(json.dumps({"source": rows, "feed": {}}))
    client = yarn.start_script(BUSY_FEED, f"--task_params={yarn.folder}", "--detach", worker=2)
    job = client.await_line(r"^application_\S+")[0]
    client.process.kill()
    follower = yarn.manage("logs", "-f", job)
    follower.finish()
    assert counts(follower) == Counter(EVERY_ROW)
    assert sandbox.application(job)["finalStatus"] == "SUCCEEDED"
