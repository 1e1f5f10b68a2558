"""The client: what it refuses and explains, and `list`, `status`, `logs` and `kill`."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from repository import JAR, TREADLE

WORKER = "--conf=tony.worker.instances=1"


class Shell:
    """Runs commands as a submitter's user, with their streams apart, and kills what it detaches."""

    def __init__(self, submitter):
        self.submitter, self.folder = submitter, submitter.folder
        submitter.env = {**submitter.env, "HOME": str(self.folder)}
        self.detached = []

    def run(self, *args, code=0, program=(TREADLE,)):
        result = subprocess.run(
            [*program, *args],
            env=self.submitter.env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result

    def submit(self, *flags, code=0):
        return self.run(*flags, code=code, program=self.submitter.command)

    def detach(self, command, *flags):
        printed = self.submit("--detach", "--executes", command, WORKER, *flags).stdout
        self.detached.append(re.fullmatch(r"((application|local)_\d+_\d+)\n", printed)[1])
        return self.detached[-1]

    def follow(self, job):
        """Starts `logs -f`."""
        command, self.submitter.command = self.submitter.command, [TREADLE, "logs", "-f"]
        try:
            return self.submitter.start(job)
        finally:
            self.submitter.command = command

    def status(self, job, *flags):
        return json.loads(self.run("status", job, "--json", *flags).stdout)

    def states(self, *flags):
        return {
            job["id"]: job["state"] for job in json.loads(self.run("list", "--json", *flags).stdout)
        }

    def close(self):
        for job in self.detached:
            self.run("kill", job)


def shell_of(submitter):
    shell = Shell(submitter)
    yield shell
    shell.close()


@pytest.fixture
def local_shell(local):
    yield from shell_of(local)


@pytest.fixture
def yarn_shell(yarn):
    yield from shell_of(yarn)


@pytest.fixture
def shell(anywhere):
    yield from shell_of(anywhere)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (seen := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return seen


def processes(job):
    """Maps the id of each process that works in one of the job's folders to its arguments."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if job in os.readlink(entry / "cwd"):
                found[int(entry.name)] = (entry / "cmdline").read_text().split("\0")[:-1]
        except OSError:
            continue
    return found


def pid_of(job, role):
    return max(pid for pid, arguments in processes(job).items() if arguments[1:] == [role])


def test_a_detached_job_is_listed_described_followed_and_killed_with_grace(shell):
    command = 'trap "echo saved; exit" TERM; echo "up $TASK_INDEX"; sleep 1000 & wait'
    name = "--conf=tony.application.name=a\x1b[2Jb"
    job = shell.detach(command, name, "--conf=tony.worker.instances=2")
    interrupted, follower = shell.follow(job), shell.follow(job)
    for index in range(2):
        interrupted.await_line(rf"^\[worker:{index}\] up {index}$")
    interrupted.process.send_signal(signal.SIGINT)
    interrupted.finish()

    status = shell.status(job)
    assert (status["state"], status["name"]) == ("running", "a\x1b[2Jb")
    assert [(task["task"], task["state"]) for task in status["tasks"]] == [
        ("worker:0", "running"),
        ("worker:1", "running"),
    ]
    assert re.search(rf"^{job} +running .* a\\x1b\[2Jb$", shell.run("list").stdout, re.MULTILINE)
    table = shell.run("status", job).stdout
    assert re.search(r"^worker:1 +running +\S+ +container_\S+ +0 ", table, re.MULTILINE)
    assert shell.run("logs", job, "--task", "worker:1").stdout == "[worker:1] up 1\n"
    assert "it has worker:0 to worker:1" in shell.run("logs", job, "--task=ps:0", code=2).stderr

    assert re.search(
        r"was killed after \S+: `treadle kill` was run$", shell.run("kill", job).stderr
    )
    followed = follower.finish()
    assert followed.count("] up") == followed.count("] saved") == 2
    assert "was killed" in followed.splitlines()[-1]
    assert shell.states()[job] == shell.status(job)["state"] == "killed"
    assert shell.run("logs", job).stdout.count("] saved") == 2
    assert "has already ended" in shell.run("kill", job).stderr
    eventually(lambda: not processes(job) and not list(shell.folder.glob("treadle-local_*")))


def test_a_failed_job_keeps_its_summary_and_its_output(local_shell):
    job = local_shell.detach("echo out; echo ValueError >&2; exit 7")
    local_shell.run("logs", "-f", job)
    status = local_shell.status(job)
    assert (status["state"], status["tasks"][0]["exit"]["code"]) == ("failed", 7)
    assert status["failure"]["exit"]["stderr"] == ["ValueError"]
    summary = r"failed after \S+: worker:0 on \S+ failed: exit code 7\n.*\n  ValueError\n$"
    assert re.search(summary, local_shell.run("status", job).stdout)
    logs = local_shell.run("logs", job)
    assert sorted(logs.stdout.splitlines()) == ["[worker:0] ValueError", "[worker:0] out"]
    assert re.search(summary, logs.stderr)
    eventually(lambda: not list(local_shell.folder.glob("treadle-local_*")))
    assert not list(local_shell.folder.glob(".treadle/jobs/*"))


def test_logs_join_the_history_to_what_only_the_master_has(local_shell):
    os.mkfifo(local_shell.folder / "gate")
    count = "for ((; i < {}; i++)); do echo $((i)); done"
    steps = [
        count.format(100),
        f"read <{local_shell.folder}/gate",
        count.format(30000),
        "sleep 1000",
    ]
    job = local_shell.detach("; ".join(steps))
    eventually(lambda: list(local_shell.folder.glob(f".treadle/history/{job}/output-*")))
    (local_shell.folder / "gate").write_text("\n")
    shown = eventually(
        lambda: re.fullmatch(r"(?s).* 29999\n", local_shell.run("logs", job).stdout)
    )[0]
    assert shown.splitlines() == [f"[worker:0] {i}" for i in range(30000)]


@pytest.mark.parametrize("killed", [["am"], ["keep", "am"]])
def test_a_detached_local_job_whose_master_dies_has_failed(local_shell, killed):
    job = local_shell.detach("echo up; sleep 1000")
    eventually(lambda: "] up" in local_shell.run("logs", job).stdout)
    pids = [pid_of(job, role) for role in killed]
    os.kill(pids[-1], signal.SIGSTOP)  # Or it would record its parent's death.
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not processes(job))
    assert local_shell.states() == {job: "failed"}
    assert "the application master" in local_shell.status(job)["failure"]["reason"]
    assert not list(local_shell.folder.glob(".treadle/jobs/*"))
    if "keep" not in killed:
        assert not list(local_shell.folder.glob("treadle-local_*"))


def test_a_job_in_other_folders_is_found_by_its_pointer_or_its_settings(shell):
    folders = ["--conf=treadle.staging.dir=elsewhere", "--conf=treadle.history.dir=elsewhere/past"]
    job = shell.detach("echo hello", *folders)
    assert shell.run("logs", "-f", job).stdout == "[worker:0] hello\n"
    assert shell.states()[job] == "succeeded"
    (shell.folder / ".treadle" / "pointers" / job).unlink()
    shell.detached.clear()
    assert job not in shell.states()
    assert "give the same with --conf" in shell.run("logs", job, code=1).stderr
    assert shell.states(*folders)[job] == shell.status(job, *folders)["state"] == "succeeded"


def test_a_wrong_id_is_named(local_shell):
    assert local_shell.states() == {}
    assert "is not a job's id" in local_shell.run("status", "../..", code=2).stderr
    assert "takes one job's id" in local_shell.run("kill", code=2).stderr
    assert "there is no job local_1_1" in local_shell.run("logs", "local_1_1", code=1).stderr
    assert "HADOOP_CONF_DIR" in local_shell.run("status", "application_1_0001", code=2).stderr


def test_a_dry_run_prints_the_plan_and_writes_nothing(local_shell):
    (local_shell.folder / "src").mkdir()
    (local_shell.folder / "src" / "train.py").touch()
    before = set(local_shell.folder.rglob("*"))
    flags = ["--dry-run", "--src_dir=src", "--shell_env=TOKEN=hunter2", WORKER]
    flags += ["--conf=tony.ps.instances=2", "--conf=tony.ps.node-label=fast"]
    result = local_shell.submit("--executes=train.py", *flags)
    assert "2 × ps, each of 2048 MB, 1 vcore; untracked, in the training stage" in result.stdout  # noqa: RUF001
    for part in ("python3 train.py", f"from {local_shell.folder}/src", ".treadle/history", "TOKEN"):
        assert part in result.stdout
    assert "hunter2" not in result.stdout
    assert "no effect with --local: node labels" in result.stderr
    assert "trian.py" in local_shell.submit("--executes=trian.py", *flags, code=2).stderr
    assert set(local_shell.folder.rglob("*")) == before


def test_a_dry_run_hides_the_values_of_variables_in_the_settings_too(local_shell):
    flags = ["--shell_env=AWS_SECRET_ACCESS_KEY=hunter2,hunter3=x", "--container_env=B=${my.word}"]
    flags += ["--conf=my.word=hunter4", "--conf=tony.execution.env=C=hunter5"]
    result = local_shell.submit("--dry-run", "--debug", "--executes=true", WORKER, *flags)
    assert "AWS_SECRET_ACCESS_KEY=(hidden)</value>" in result.stdout
    assert "<name>tony.worker.instances</name><value>1</value>" in result.stdout
    assert "hunter" not in result.stdout + result.stderr


def test_debug_keeps_the_merged_settings(local_shell):
    said = local_shell.submit("--debug", "--executes=true", "--shell_env=A=1", WORKER).stderr
    final = ElementTree.parse(re.search(r"settings are in (\S+/tony-final.xml)", said)[1])
    settings = {each.findtext("name"): each.findtext("value") for each in final.iter("property")}
    assert settings["tony.containers.command"] == "true"
    assert "A=1" in settings["tony.execution.envs"].split(",")


def test_warnings_come_with_an_error(local_shell):
    said = local_shell.submit(WORKER, "--conf=tony.wroker.command=true", code=2).stderr
    assert "did you mean worker?" in said
    assert "there is nothing to run" in said


def test_tensorboard_gets_a_url(local_shell):
    flags = [
        "--sidecar_tensorboard_log_dir=logs",
        "--conf=tony.tensorboard.command=sleep 1000",
    ]
    job = local_shell.detach("sleep 1000", *flags)
    board = eventually(lambda: local_shell.status(job).get("tensorboard"))
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", board)
    assert f"TensorBoard is at {board}" in local_shell.run("logs", job).stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("worker.instances=8", "but the cluster has 16384 MB"),
        ("worker.instances=5 worker.gpus=1", "set tony.container.allocation.timeout to wait"),
        ("worker.instances=3 worker.memory=5g", "have room for 2"),
        ("worker.instances=2 yarn.queue=small", "the maximum of queue small is 4096 MB"),
        ("yarn.queue=nowhere", "unknown queue"),
        ("worker.node-label=fast", "no usable node has the label fast"),
        (
            "worker.node-label=fast yarn.queue=small container.allocation.timeout=9s",
            "queue small may not use the node label fast",
        ),
        ("worker.placement-spec=NOTIN,SHELF,a", "is not a placement constraint"),
    ],
)
def test_what_the_cluster_could_never_run_is_refused_even_in_a_dry_run(
    yarn_shell, settings, message
):
    flags = [f"--conf=tony.{setting}" for setting in settings.split()]
    assert (
        message in yarn_shell.submit("--dry-run", "--executes=true", WORKER, *flags, code=2).stderr
    )


def test_a_single_node_job_is_clipped_to_the_largest_container(yarn_shell):
    said = yarn_shell.submit("--executes=true", "--conf=tony.am.memory=64g").stderr
    assert "so the task gets 8192 MB" in said
    assert re.search(r"am:0 got \S+ on \S+ \(8192 MB", said)


def test_a_queue_that_a_rule_might_create_is_left_to_the_cluster(yarn_shell):
    flags = ["--executes=true", WORKER, "--conf=tony.yarn.queue=root.users.new"]
    assert "only a placement rule can create" in yarn_shell.submit("--dry-run", *flags).stderr
    assert "the cluster refused the job" in yarn_shell.submit(*flags, code=2).stderr


@pytest.mark.parametrize(
    ("setting", "ending"),
    [
        pytest.param(
            "worker.instances=10000",
            r"failed after .*tony.container.allocation.timeout",
            marks=pytest.mark.alone,
        ),
        ("am.node-label=fast", r"did not start within 1s \(tony.container.allocation.timeout\)"),
    ],
)
def test_a_job_that_waits_for_more_nodes_fails_on_its_allocation_timeout(
    yarn_shell, setting, ending
):
    flags = [WORKER, f"--conf=tony.{setting}", "--conf=tony.container.allocation.timeout=1000"]
    said = yarn_shell.submit("--executes=true", *flags, code=255).stderr
    assert "The job waits up to 1s for more nodes" in said
    assert re.search(ending, said[said.rindex("treadle: ") :])


@pytest.mark.alone
def test_a_job_that_is_stuck_in_its_queue_says_why_and_is_killed_in_time(yarn_shell):
    small = ["--conf=tony.yarn.queue=small"]
    first = yarn_shell.detach("sleep 1000", *small, "--conf=tony.am.startup-timeout=60s")
    assert yarn_shell.status(first)["state"] == "running"
    why = "other jobs' masters use all that queue (root.)?small allows masters"
    flags = ["--executes=true", *small]
    waiting = yarn_shell.submitter.start(*flags, worker=1)
    starting = yarn_shell.submitter.start(*flags, "--conf=tony.am.startup-timeout=1000", worker=1)
    limited = yarn_shell.submitter.start(*flags, "--conf=tony.application.timeout=1000", worker=1)
    assert re.search(rf"within 1s \(tony.am.startup-timeout\): {why}", starting.finish(255))
    assert "ran for more than 1s (tony.application.timeout)" in limited.finish(255)
    waiting.await_line(f"waiting for the application master to start: {why}")
    status = yarn_shell.status(waiting.id)
    assert status["state"] == yarn_shell.states()[waiting.id] == "waiting"
    assert re.search(why, status["notice"])
    yarn_shell.run("kill", waiting.id)
    assert "was killed" in waiting.finish(255)
    status = yarn_shell.status(waiting.id)
    assert (status["queue"], status["tasks"][0]["state"]) == ("small", "unstarted")


def test_a_detached_job_that_yarn_kills_shows_as_killed_through_the_jar_too(yarn_shell, sandbox):
    job = yarn_shell.detach("echo up; sleep 1000")
    eventually(lambda: "] up" in yarn_shell.run("logs", job).stdout)
    sandbox.run("yarn", "application", "-kill", job)
    assert yarn_shell.states()[job] == "killed"
    jar = ["yarn", "jar", JAR]
    assert re.search(
        r"was killed after .*by user trainer", yarn_shell.run("status", job, program=jar).stdout
    )
    assert yarn_shell.status(job)["tasks"][0]["state"] != "running"


def test_settings_come_from_a_url_and_from_further_hadoop_files(yarn_shell, sandbox):
    def write(name, key, value):
        setting = f"<property><name>{key}</name><value>{value}</value></property>"
        (yarn_shell.folder / name).write_text(f"<configuration>{setting}</configuration>")
        return yarn_shell.folder / name

    sandbox.hdfs.put(write("job.xml", "tony.application.name", "afar"), "job.xml")
    further = write("more.xml", "dfs.user.home.dir.prefix", "/homes")
    flags = ["--dry-run", "--executes=true", f"--conf=tony.application.hdfs-conf-path={further}"]
    plan = yarn_shell.submit(*flags, "--conf_file=hdfs:///user/trainer/job.xml").stdout
    assert re.search(r"^Name +afar$", plan, re.MULTILINE)
    assert re.search(r"^Staging +hdfs://\S+/homes/trainer/", plan, re.MULTILINE)
    assert "--conf_file" in yarn_shell.submit(*flags, "--conf_file=hdfs:///none.xml", code=2).stderr
