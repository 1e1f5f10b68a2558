"""`treadle profile` finds what is wrong with real jobs, and its advice mends them."""

import csv
import re

import pytest

from profiles import Profile, far_away, put_small_files

# Sleeping stands for a step on an accelerator, and takes as long on a loaded machine.
TRAIN = """
    import sys, time, treadle, zlib
    source, epochs, *steps = sys.argv[1:]
    step = float(steps[treadle.task().index % len(steps)])
    features = {"id": treadle.Feature("int64", columns=0)}
    order = 0
    for batch in treadle.Feed(source, features, batch_size=100, epochs=int(epochs)):
        order = zlib.crc32(batch["id"], order)
        time.sleep(step)
    print("order", order)
"""
HOLD = "import time; held = b'x' * (300 << 20); time.sleep({})"
ONE_GIGABYTE = "--conf=tony.worker.memory=1g"


def test_a_job_starved_of_input_is_found_and_mended(local, bucket):
    source = put_small_files(bucket, files=80, rows=100)
    with far_away(bucket, latency=0.4) as far:
        flags = [f"--task_params={source} 1 0.1", ONE_GIGABYTE, *far]
        flags.append("--conf=treadle.feed.open-files=2")
        starved = local.start_script(TRAIN, *flags, worker=1)
        before = Profile(local, starved)
        assert before.found == {("input_wait", "worker")}, before.text
        assert before.pasted() == ["--conf", "treadle.feed.open-files=0"]

        mended = local.start_script(TRAIN, *flags, *before.pasted(), worker=1)
        after = Profile(local, mended)
    assert after.found == set(), after.text
    assert after.pasted() == []
    assert after.workers["input_wait_percent"] < before.workers["input_wait_percent"] / 2
    assert mended.said("worker:0") == starved.said("worker:0")


def test_a_straggler_is_found_and_a_healthy_job_left_alone(local, tmp_path):
    rows = tmp_path / "rows"
    rows.mkdir()
    for file in range(200):
        (rows / f"{file:03}.csv").write_text("1,1\n" * 400)
    uneven = local.start_script(
        TRAIN, f"--task_params={rows} 1 0.02 0.02 0.08", ONE_GIGABYTE, worker=3
    )
    healthy = local.start_script(TRAIN, f"--task_params={rows} 1 0.027", ONE_GIGABYTE, worker=3)

    profile = Profile(local, uneven)
    assert profile.found == {("straggler", "worker:2")}, profile.text
    host = profile.workers["tasks"][2]["host"]
    assert re.search(rf"Straggler: worker:2 on {re.escape(host)} took [\d,]+ rows/s", profile.text)
    profile = Profile(local, healthy)
    assert profile.found == set(), profile.text
    assert sum(task["rows"] for task in profile.workers["tasks"]) == 200 * 400


def test_too_much_memory_is_found_and_mended_on_the_live_cluster(yarn):
    flags = ["--conf=tony.worker.memory=5g", "--conf=tony.worker.gpus=1"]
    before = Profile(yarn, yarn.start_script(HOLD.format(2), *flags, worker=1))
    assert before.found == {("too_much_memory", "worker"), ("stranded_gpus", "worker")}, before.text
    assert 300 < before.workers["peak_memory_mb"] < 500
    assert before.hardware["nodes"] == [
        {"count": 2, "size": {"memory_mb": 8192, "vcores": 8, "gpus": 2}}
    ]
    (fit,) = before.job["fits"]
    assert [(fit[when]["in_cluster"], fit[when]["limit"]) for when in ("now", "advised")] == [
        (2, "memory"),
        (4, "gpus"),
    ]

    after = Profile(yarn, yarn.start_script(HOLD.format(2), *flags, *before.pasted(), worker=1))
    assert after.found == set(), after.text
    assert after.workers["granted"] == before.workers["advised"]
    assert "Input wait is not measured" in after.text


def test_a_history_is_fitted_to_worker_info_and_written_to_files(local, tmp_path):
    name = "=cmd|' /C calc'!A0 <script>`touch owned`\x1b[2J"
    flags = [f"--conf=tony.application.name={name}", "--conf=tony.worker.memory=24g"]
    job = local.start_script(HOLD.format(1.5), *flags, worker=2)
    (tmp_path / "nodes.yaml").write_text(
        "system:\n  numCores: 16\n  memory: 32768MiB\n  numWorkers: 3\n"
    )
    profile = Profile(local, job, "--worker_info=nodes.yaml", "--remote_folder=mirror")
    assert profile.pasted() == ["--conf", "tony.worker.memory=1g"]
    assert "\x1b" not in profile.text
    (fit,) = profile.job["fits"]
    assert (fit["now"]["in_cluster"], fit["advised"]["in_cluster"]) == (3, 48)

    assert re.fullmatch(r"prof_\d{14}_[0-9a-f]{8}", profile.folder.name)
    files = {file.name: file.read_text() for file in profile.folder.iterdir()}
    mirror = tmp_path / "mirror" / profile.folder.name
    assert files == {file.name: file.read_text() for file in mirror.iterdir()}
    assert profile.text.startswith(files["profiling_summary.log"])
    assert "<script>" not in files["profiling_summary.html"]
    (row,) = csv.DictReader(files["profiling_summary.csv"].splitlines())
    assert row["App Name"].startswith("'=cmd")

    by_path = local.manage("profile", "--eventlogs", tmp_path / ".treadle" / "history").finish()
    assert "--conf tony.worker.memory=1g" in by_path
    assert "The nodes are not known" in by_path


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give a job's id"),
        (["nowhere"], "nowhere"),
        ([".", "--worker_info=absent.yaml"], "--worker_info absent.yaml: "),
        ([".", "--worker_info=nodes.yaml"], "system.memory must be a size with its unit"),
    ],
)
def test_bad_usage_is_named(local, tmp_path, arguments, complaint):
    (tmp_path / "nodes.yaml").write_text("system: {numCores: 4, memory: 16}")
    assert complaint in local.manage("profile", *arguments).finish(2)
    assert not list(tmp_path.glob("prof_*"))
