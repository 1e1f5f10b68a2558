"""`treadle diagnose` on the sandbox and on this machine. The soak has the faulty clusters."""

import json
import os
import re
import signal
import stat
import subprocess

import pytest

from diagnosis import (
    NO_PYTHON,
    Diagnosis,
    by_name,
    stand_in_cards,
    stand_in_tensorflow,
    with_status,
)
from repository import JAR, TREADLE

LEAKY_TASK = """
    import os, sys
    print("fetching https://reader:url-secret@example.invalid/data \\x1b[2J")
    print("it is", os.environ["API_TOKEN"])
    sys.exit("cannot log in with password=printed-secret")
"""


@pytest.mark.alone
def test_every_node_is_probed_as_a_task_would_find_it(yarn, confinement, tmp_path):
    staging, data = tmp_path / "staging", tmp_path / "rows.csv"
    data.write_text("1\n")
    found = Diagnosis(
        yarn,
        *confinement,
        *stand_in_cards(tmp_path, 2),
        f"--conf=treadle.history.dir=file://{staging}",
        f"--read=file://{data}",
        "--write=/not-yours/model",
    )
    assert with_status("pass", found.client) == set(found.client) >= {"calculator", "queue", "room"}
    assert found.client["identity"].startswith("pass: trainer ")
    assert len({node["container"] for node in found.report["nodes"]}) == 2
    for checks in found.nodes.values():
        healthy = {"os", "cpu", "storage", "read", "gpu", "python", "tensorflow", "feed", "network"}
        assert with_status("pass", checks) >= healthy
        assert with_status("fail", checks) == {"write", "cuda"}
        assert "permission denied for user trainer" in checks["write"]
        assert "TensorFlow finds no GPU" in checks["cuda"]
        assert "reaches 1 other node, and is reached by 1" in checks["network"]
        assert "rows reach TensorFlow" in checks["feed"]
    # Each ran under the NodeManager that it is said to have.
    assert len({node["facts"]["env.LOCAL_DIRS"] for node in found.report["nodes"]}) == 2
    assert re.search(r"FAIL +cuda +all 2: .*\n +Fix: Install tensorflow\[and-cuda\]", found.output)
    assert (found.report["format"], found.report["version"]) == ("treadle-diagnosis", 1)
    assert not list(staging.iterdir())


@pytest.mark.alone
def test_a_failed_job_is_added_without_its_secrets_through_the_jar(yarn, tmp_path):
    secrets = ["--shell_env=API_TOKEN=variable-secret", "--conf=my.db.password=setting-secret"]
    job = yarn.start_script(LEAKY_TASK, *secrets, "--conf=tony.worker.memory=1g", worker=1)
    job.finish(255)
    jar = ("yarn", "jar", JAR)
    mirror = tmp_path / "mirror"
    flags = [job.id, NO_PYTHON, *secrets, f"--remote_folder=file://{mirror}", "--yes"]
    found = Diagnosis(yarn, *flags, program=jar)

    result = by_name(found.report["job"]["checks"])["result"]
    assert re.match(r"(?s)fail: its first failure: worker:0 .*with password=\(hidden\)", result)
    assert "[worker:0] it is (hidden)" in found.files["job/output.log"]
    assert json.loads(found.files["job/settings.json"])["tony.worker.memory"] == "1g"
    for text in (found.output, *found.files.values()):
        assert "-secret" not in text
        assert "\x1b" not in text
    for checks in found.nodes.values():
        assert "no-such-python: command not found" in checks["python"]
        assert checks["gpu"].startswith("fail: YARN offers 2 GPUs, but ")
    assert stat.S_IMODE(found.archive.stat().st_mode) == 0o600
    assert (mirror / found.archive.name).read_bytes() == found.archive.read_bytes()


@pytest.mark.alone
def test_ctrl_c_leaves_nothing(yarn, sandbox, tmp_path):
    started, staging = tmp_path / "started", tmp_path / "staging"
    os.mkfifo(started)
    hang = f"import signal; open({str(started)!r}, 'w').close(); signal.pause()"
    flags = [stand_in_tensorflow(tmp_path, hang), f"--conf=treadle.staging.dir=file://{staging}"]
    command = yarn.manage("diagnose", *flags)
    application = command.await_line(r"probing 2 nodes as (\S+)")[1]
    started.read_text()
    command.process.send_signal(signal.SIGINT)
    assert command.finish(1).endswith("treadle: interrupted\n")
    assert sandbox.application(application)["state"] == "KILLED"
    command.output += f"submitted {application}\n"  # The job's processes are found by this id.
    command.await_no_processes()
    assert not [*staging.glob("jobs/*"), *staging.glob("history/*"), *tmp_path.glob("*diag_*")]


def test_this_machine_is_checked_without_hadoop(local, tmp_path):
    absent = stand_in_tensorflow(tmp_path, "import no_such_module")
    found = Diagnosis(local, "--local", absent, "--conf=tony.application.framework=pytorch", code=0)
    (checks,) = found.nodes.values()
    assert checks["tensorflow"].startswith("warn: ModuleNotFoundError")
    assert checks["feed"] == "pass: rows reach NumPy through shared memory"
    assert not [*tmp_path.glob("treadle-local_*"), *tmp_path.glob(".treadle/jobs/*")]


def test_a_crash_in_tensorflow_is_reported_with_what_it_printed(local, tmp_path):
    crash = "import os; print('last words'); os.kill(os.getpid(), 9)"
    found = Diagnosis(local, "--local", stand_in_tensorflow(tmp_path, crash))
    (checks,) = found.nodes.values()
    assert re.match(r"fail: .*killed; its last line was: last words", checks["tensorflow"])
    assert any("last words" in text for name, text in found.files.items() if "python.log" in name)


def test_a_client_without_configuration_is_told_the_fix(local, tmp_path):
    env = {**local.env, "HADOOP_CONF_DIR": str(tmp_path)}
    env["RAPIDS_USER_TOOLS_OUTPUT_DIRECTORY"] = str(tmp_path / "out")
    command = [TREADLE, "diagnose", "--json"]
    result = subprocess.run(command, env=env, capture_output=True, timeout=60, check=False)
    assert result.returncode == 1
    assert "Set HADOOP_CONF_DIR" in by_name(json.loads(result.stdout)["client"])["hadoop"]
    (archive,) = (tmp_path / "out").iterdir()
    assert re.fullmatch(r"diag_\d{14}_[0-9a-f]{8}\.tar\.gz", archive.name)


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("job-7", "is not a job's id"),
        ("--wait=0s", "a time above zero"),
        ("--node=a", "does not go with --local"),
        ("--conf=tony.worker.memory=lots", "tony.worker.memory"),
        ("--local_folder=/dev/null/out", "cannot write the archive"),
        ("--local_folder=hdfs:///out", "as --remote_folder"),
    ],
)
def test_bad_usage_is_refused(local, flag, complaint):
    assert complaint in local.manage("diagnose", "--local", flag).finish(2)
