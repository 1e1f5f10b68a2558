"""`treadle qualify` on jobs of a real cluster, whose nodes advertise GPUs that they do not have."""

import json
import os

import pytest

PRICES = ["--cpu_price=0.5", "--gpu_price=1"]


def test_ids_and_histories_on_hdfs(yarn, sandbox, tmp_path):
    root = f"hdfs:///user/trainer/qualify-{os.urandom(8).hex()}"
    histories = f"--conf=treadle.history.dir={root}/histories"

    def qualify(*args):
        parent = tmp_path / os.urandom(4).hex()
        yarn.manage("qualify", *args, *PRICES, f"--local_folder={parent}").finish()
        (file,) = parent.glob("qual_*/qualification_summary.json")
        return file, {app["id"]: app for app in json.loads(file.read_text())["apps"]}

    cpu = yarn.start("--executes=true", histories)
    cpu.finish()
    gate = tmp_path / "gate"
    command = f"--executes=echo began; until [ -e {gate} ]; do sleep 0.05; done"
    gpu = yarn.start(command, histories, "--conf=tony.worker.gpus=1", worker=1)
    gpu.await_line(r"^\[worker:0\] began$")
    assert qualify(gpu.id)[1][gpu.id]["finding"] == "It is still running."
    gate.touch()
    gpu.finish()

    _, apps = qualify(cpu.id, gpu.id)
    assert apps[cpu.id]["estimated_gpu_speedup"] is None, "the default name pairs no runs"
    assert apps[cpu.id]["input_wait_seconds"] is None
    assert apps[cpu.id]["break_even_speedup"]["value"] > 1
    held, idle, unknown = (apps[gpu.id][f"{kind}gpu_hours"] for kind in ("", "idle_", "unsampled_"))
    assert (idle["basis"], idle["bound"]) == ("bounded", "lower")
    assert 0 < unknown["value"] == pytest.approx(held["value"] - idle["value"])

    pair, copy = f"--pair={cpu.id}={gpu.id}", f"--remote_folder={root}/reports"
    file, apps = qualify(f"--eventlogs={root}/histories/application_*", pair, copy)
    assert apps[cpu.id]["estimated_gpu_savings_percent"]["basis"] == "measured"
    assert "No sample shows that its run on GPUs used them." in apps[cpu.id]["caveats"]
    copied = sandbox.run("hdfs", "dfs", "-cat", f"{root}/reports/{file.parent.name}/{file.name}")
    assert copied.stdout == file.read_text()
