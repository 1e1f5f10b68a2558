"""`treadle qualify` on the histories of real jobs. The GPU is a stand-in nvidia-smi."""

import csv
import json
import re
import subprocess
import uuid

import pytest

from repository import TREADLE

PRICES = ["--cpu_price=0.5", "--gpu_price=1"]
FILES = [f"qualification_summary.{kind}" for kind in ("csv", "html", "json")]
HOSTILE = '=cmd|"<script>alert(1)</script>"\u202e'

# A run with a GPU stays until its card has been sampled: the first call lists it, and the third
# shows that the second has been taken in.
TRAIN = """
    import os, sys, time, treadle
    rows, calls = sys.argv[1:]
    for batch in treadle.Feed(rows, batch_size=100):
        pass
    while os.environ["CUDA_VISIBLE_DEVICES"] and os.path.getsize(calls) < 3:
        time.sleep(0.05)
"""


def qualify(local, *args, code=0, **env):
    command = [TREADLE, "qualify", *args]
    result = subprocess.run(
        command, env=local.env | env, cwd=local.folder, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == code, result.stderr
    return result


def report_in(parent):
    (folder,) = parent.glob("qual_*")
    assert re.fullmatch(r"qual_\d{14}_[0-9a-f]{8}", folder.name)
    assert sorted(file.name for file in folder.iterdir()) == FILES
    return folder


def data_in(parent):
    data = json.loads((report_in(parent) / FILES[2]).read_text())
    assert (data["format"], data["version"]) == ("treadle-qualification", 1)
    return data, {app["id"]: app for app in data["apps"]}


def test_a_job_that_has_run_both_ways(local, tmp_path):
    rows, calls, smi = tmp_path / "rows.csv", tmp_path / "calls", tmp_path / "nvidia-smi"
    rows.write_text("x\n" + "1\n" * 1000)
    use = "<utilization><gpu_util>25 %</gpu_util></utilization>"
    card = f"<gpu><uuid>GPU-{uuid.uuid4()}</uuid>{use}</gpu>"
    smi.write_text(f"#!/bin/sh\necho >>{calls}\necho '<nvidia_smi_log>{card}</nvidia_smi_log>'\n")
    smi.chmod(0o755)
    same = [f"--task_params={rows} {calls}", "--conf=tony.application.name=ranker"]
    with_gpu = ["--conf=tony.worker.gpus=1", f"--conf=tony.gpu-exec-path={smi}"]
    cpu = local.start_script(TRAIN, *same, worker=1)
    gpu = local.start_script(TRAIN, *same, *with_gpu, worker=1)
    failed = local.start("--executes=exit 3", worker=1)
    cpu.finish()
    gpu.finish()
    failed.finish(255)

    shown = qualify(local, *PRICES, "--gpu_discount=10", "--filter_apps=ALL").stdout
    data, apps = data_in(tmp_path)
    assert set(apps) == {cpu.id, gpu.id, failed.id}
    assert all(job in shown for job in apps)
    assert apps[failed.id]["savings_based_recommendation"] == "Not Applicable"
    on_cpu, on_gpu = apps[cpu.id], apps[gpu.id]
    before, after = (app["app_duration_seconds"]["value"] for app in (on_cpu, on_gpu))
    assert on_cpu["gpu_run"] == gpu.id
    assert "rows" not in " ".join(on_cpu["caveats"])
    speedup = {"value": pytest.approx(before / after), "basis": "measured"}
    assert on_cpu["estimated_gpu_speedup"] == speedup
    assert on_cpu["input_wait_seconds"]["basis"] == "measured"
    ceiling = before / sum(on_cpu[f"{part}_seconds"]["value"] for part in ("startup", "input_wait"))
    assert on_cpu["speedup_ceiling"]["value"] == pytest.approx(ceiling)

    # The master and the worker have a vcore each, and the worker had one card.
    held = on_gpu["gpu_hours"]["value"]
    cost = 0.9 * (0.5 * (after / 3600 + held) + held)
    assert on_cpu["estimated_gpu_cost"]["value"] == pytest.approx(cost)
    waited = on_gpu["idle_before_start_gpu_hours"]["value"]
    idle = {"value": pytest.approx(waited + 0.75 * (held - waited)), "basis": "measured"}
    assert on_gpu["idle_gpu_hours"] == data["totals"]["idle_gpu_hours"] == idle

    qualify(local, cpu.id, "--local_folder=alone")
    assert data_in(tmp_path / "alone")[1][cpu.id]["estimated_gpu_speedup"] is None


def test_sources_folders_and_a_hostile_name(local, bucket, tmp_path):
    assert "you have no jobs" in qualify(local, code=1).stderr
    logs = tmp_path / "logs"
    flags = [f"--conf=treadle.history.dir={logs}", f"--conf=tony.application.name={HOSTILE}"]
    job = local.start("--executes=true", *flags, worker=1)
    job.finish()
    for name in ("future-a", "future-b"):
        (tmp_path / name).mkdir()
        header = '{"format":"treadle-history","version":999}\n'
        (tmp_path / name / "events-001-000001.jsonl").write_text(header)

    sources = ["--eventlogs=logs,future-{a,b}", f"--eventlogs={job.id}"]
    env = {**bucket.env, "RAPIDS_USER_TOOLS_OUTPUT_DIRECTORY": "out"}
    result = qualify(local, *sources, f"--remote_folder={bucket.url}/reports", **env)
    assert "future-a is left out" in result.stderr
    assert "Prices are lacking" in result.stdout
    assert job.id in result.stdout
    data, apps = data_in(tmp_path / "out")
    assert [each["id"] for each in data["unread"]] == ["future-a", "future-b"]
    assert [app["name"] for app in apps.values()] == [HOSTILE]

    folder = report_in(tmp_path / "out")
    for name in FILES:
        assert bucket.get(f"reports/{folder.name}/{name}") == (folder / name).read_bytes()
    (row,) = csv.DictReader((folder / FILES[0]).read_text().splitlines())
    assert row["App Name"] == "'" + HOSTILE.replace("\u202e", r"\u202e")
    page = (folder / FILES[1]).read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "\u202e" not in page + result.stdout

    missing = f"--remote_folder={bucket.url}-missing"
    refused = qualify(local, logs, missing, "--local_folder=kept", code=1, **env)
    assert f"is kept in {report_in(tmp_path / 'kept')}" in refused.stderr
    blocked = qualify(local, logs, f"--local_folder={folder / FILES[0]}", code=1)
    assert job.id in blocked.stdout
    assert "name another place with --local_folder" in blocked.stderr
    assert "no job's history could be read" in qualify(local, "future-a", code=1).stderr
    for mistake, fix in {
        "--eventlogs=": "a source is empty",
        "nowhere": "give a job's id, or a folder",
        f"--local_folder={bucket.url}": "as --remote_folder",
        "--gpu_discount=100": "a percentage",
        "--speedup=other=2": "neither the id nor the name",
    }.items():
        assert fix in qualify(local, logs, mistake, code=2).stderr
    assert not list(tmp_path.glob("qual_*"))
