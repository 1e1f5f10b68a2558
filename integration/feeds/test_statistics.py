"""Tasks share the reading for `feed.statistics()`, and all get the same answer."""

import itertools
import json
import os
import re
import runpy
import signal
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import treadle
from repository import TASKS

SCRIPT = TASKS / "ask_statistics.py"
ROWS = 600_000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The same rows in each format, in files of very different sizes."""
    folder, random = tmp_path_factory.mktemp("statistics"), np.random.default_rng(0)
    table = pa.table(
        {
            "id": 2**62 + random.integers(3000, size=ROWS),
            "y": random.normal(size=ROWS).astype("f4"),
            "x": pa.array(
                random.lognormal(0, 9, ROWS).astype("f4"), mask=random.random(ROWS) < 0.1
            ),
            "word": np.char.add("w", (random.zipf(1.1, ROWS) % 9000).astype(str)),
        }
    )
    bounds = [0, 1, 9, 999, *range(200_000, ROWS + 1, 40_000)]
    for format, write in [("csv", pyarrow.csv.write_csv), ("parquet", pq.write_table)]:
        (folder / format).mkdir()
        for start, end in itertools.pairwise(bounds):
            write(table.slice(start, end - start), folder / format / f"part-{start}.{format}")
    return folder


@pytest.fixture(scope="module")
def expected(data):
    script = runpy.run_path(SCRIPT)
    answer = script["digest"](treadle.Feed(data / "csv", script["FEATURES"], batch_size=1))
    assert answer.startswith(f"{ROWS}-")
    return answer


def start(submitter, source, case, *flags, **instances):
    parameters = f"--task_params={source} {submitter.folder} {case}"
    return submitter.start_script(SCRIPT.read_text(), parameters, *flags, **instances)


def answers(job):
    """Maps each task to its answer, and to the bytes that its runner has read."""
    found = re.findall(r"^\[(\S+)\] answer (\S+) (\d+)$", job.finish(), re.MULTILINE)
    return {task: answer for task, answer, _ in found}, {task: int(n) for task, _, n in found}


@pytest.mark.parametrize("format", ["csv", "parquet", "tfrecord"])
def test_three_workers_read_the_data_once(local, data, expected, format):
    source = data / format
    if format == "tfrecord":
        local.manage("convert", data / "parquet", source, "--format=tfrecord").finish()
    job = start(local, source, "plain", worker=3, evaluator=1)
    given, read = answers(job)
    assert given == dict.fromkeys(["worker:0", "worker:1", "worker:2", "evaluator:0"], expected)
    assert read["evaluator:0"] < 1 << 20
    size = sum(file.stat().st_size for file in source.iterdir())
    assert 0.95 * size < sum(read.values()) < 1.3 * size  # Each task also samples a file.

    loops = re.findall(r"\] rows (\d+) (\d+)$", job.output, re.MULTILINE)
    assert [epoch for epoch, _ in loops] == ["0"] * 3
    assert sum(int(rows) for _, rows in loops) == ROWS
    assert "warning" not in job.output
    (feed,) = json.loads(local.manage("status", "--json", job.id).finish())["feeds"]
    assert (feed["rows"], feed["repeated_rows"], feed["undelivered_rows"]) == (ROWS, 0, 0)


def test_a_worker_is_killed_in_mid_pass(local, data, expected):
    job = start(local, data / "csv", "kill", "--conf=treadle.worker.max-restarts=1", worker=3)
    assert answers(job)[0] == {f"worker:{index}": expected for index in range(3)}
    assert "SIGKILL" in job.output


def test_the_master_is_killed_in_mid_pass(yarn, sandbox, data, expected):
    source = f"hdfs:///user/trainer/statistics-{os.urandom(8).hex()}"
    sandbox.run("hdfs", "dfs", "-put", "-d", data / "parquet", source)
    job = start(yarn, source, "pause", "--conf=tony.am.retry-count=1", worker=2)
    job.await_line("submitted")
    while not (yarn.folder / "struck").exists():
        assert job.process.poll() is None, job.finish()
        time.sleep(0.01)
    try:
        job.kill_master()
    finally:
        os.kill(int((yarn.folder / "struck").read_text()), signal.SIGCONT)
    assert answers(job)[0] == {"worker:0": expected, "worker:1": expected}
    assert "carrying on with 2 containers" in job.output


def test_ranks_get_one_answer_and_later_feeds_and_programs_a_new_one(local):
    """Only the chief asks, and the file changes before every request."""
    job = local.start_script(
        f"""
        import multiprocessing, pathlib, treadle

        def ask(value, feed=None, **arguments):
            path = pathlib.Path("{local.folder}/rows.csv")
            path.write_text(f"x\\n{{value}}\\n")
            feed = feed or treadle.Feed(path, batch_size=1, header=True, **arguments)
            print(feed.statistics()["x"].max, flush=True)
            return feed

        def rank(value, has_asked, may_end):
            ask(value)
            has_asked.release()
            may_end.wait()

        def run_ranks(*values):
            events = multiprocessing.Semaphore(0), multiprocessing.Event()
            ranks = [multiprocessing.Process(target=rank, args=(v, *events)) for v in values]
            for each in ranks:
                each.start()
                events[0].acquire()
            events[1].set()
            for each in ranks:
                each.join()

        if treadle.task().type == "chief":
            run_ranks(1, 2)
            run_ranks(3, 4)
            ask(6, ask(5))
            ask(7)
            ask(9, ask(8, shard=False))
        """,
        chief=1,
        worker=1,
    )
    job.finish()
    assert job.said("chief:0") == list("113355789")
