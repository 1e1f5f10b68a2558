"""Fixtures shared by the integration tests."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from cloud import Cloud

REPOSITORY = Path(__file__).resolve().parent.parent
SANDBOX_SCRIPT = REPOSITORY / "scripts" / "sandbox"
SERVERS = REPOSITORY / ".tools" / "servers" / "bin"


@dataclass(frozen=True)
class Sandbox:
    """Real HDFS and YARN daemons, used as the ordinary user `trainer`."""

    env: dict[str, str]

    def with_env(self, **variables: str) -> Sandbox:
        return Sandbox({**self.env, **variables})

    def as_user(self, name: str) -> Sandbox:
        """`analyst` is another ordinary user, and `hdfs` and `yarn` are the administrators."""
        if "HADOOP_USER_NAME" in self.env:
            return self.with_env(HADOOP_USER_NAME=name)
        cache = self.folder / "kerberos" / f"{name}.ccache"
        return self.with_env(
            KRB5CCNAME=f"FILE:{cache}", TREADLE_SANDBOX_KEYTAB=str(self.keytab(name))
        )

    @property
    def folder(self) -> Path:
        return Path(self.env["TREADLE_SANDBOX_DIR"])

    def keytab(self, user: str = "trainer") -> Path:
        return self.folder / "kerberos" / f"{user}.keytab"

    def log(self, daemon: str) -> str:
        return (self.folder / "logs" / f"{daemon}.log").read_text(errors="replace")

    def control(self, *args: str) -> None:
        self.run(SANDBOX_SCRIPT, *args)

    def active(self, role: str) -> str:
        """Names the active `namenode` or `resourcemanager` of an --ha sandbox."""
        status = self.run(SANDBOX_SCRIPT, "status", check=False).stdout
        return re.search(rf"({role}\d) .* active", status)[1]

    def application(self, application_id: str) -> dict:
        """What the ResourceManager's REST API says of an application, with its `attempts`."""
        status = self.run(SANDBOX_SCRIPT, "status", check=False).stdout
        manager = re.search(r"YARN +(\S+)", status)[1]
        url = f"{manager}/ws/v1/cluster/apps/{application_id}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with (
            direct.open(url, timeout=60) as app,
            direct.open(f"{url}/appattempts", timeout=60) as tries,
        ):
            attempts = json.load(tries)["appAttempts"]["appAttempt"]
            return {**json.load(app)["app"], "attempts": len(attempts)}

    def await_open_ask(self, application_id: str) -> None:
        """Waits until a master has asked for a container. The test's own timeout bounds that."""
        while True:
            report = self.application(application_id)
            asks = report.get("resourceRequests") or []
            if report["state"] == "RUNNING" and any(ask["numContainers"] for ask in asks):
                return
            assert report["finalStatus"] == "UNDEFINED", report["diagnostics"]

    def port(self, service: str) -> int:
        record = self.folder / "hadoop-sandbox.json"
        return json.loads(record.read_text())["ports"][service]

    def run(
        self, *args: str | Path, check: bool = True, timeout: float = 300
    ) -> subprocess.CompletedProcess[str]:
        """Run a command against the sandbox, capturing its output."""
        command = [str(arg) for arg in args]
        result = subprocess.run(
            command,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
        if check and result.returncode != 0:
            pytest.fail(
                f"{shlex.join(command)} exited with {result.returncode}\n"
                f"--- stdout\n{result.stdout}\n--- stderr\n{result.stderr}"
            )
        return result


@pytest.fixture(scope="session")
def sandbox(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Sandbox]:
    """The sandbox in TREADLE_SANDBOX_DIR if that is up in the test's mode, or else a new one.

    The mode is the fixture's parameter, so pytest ends one sandbox before it starts the next.
    """
    flags = shlex.split(getattr(request, "param", None) or "")
    # The caller's variables may belong to a real cluster.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("HADOOP_", "YARN_", "KRB5"))}
    box = Sandbox(env)
    borrowed = (
        bool(env.get("TREADLE_SANDBOX_DIR"))
        and box.run(SANDBOX_SCRIPT, "fits", *flags, check=False).returncode == 0
    )
    try:
        if not borrowed:
            env["TREADLE_SANDBOX_DIR"] = str(tmp_path_factory.mktemp("sandbox"))
            box.run(SANDBOX_SCRIPT, "up", *flags, timeout=1500)  # It may have to fetch Hadoop.
        for line in box.run(SANDBOX_SCRIPT, "env").stdout.splitlines():
            verb, assignment = shlex.split(line)
            if verb == "export":
                name, _, value = assignment.partition("=")
                env[name] = value
        yield box
    finally:
        if not borrowed:
            box.run(SANDBOX_SCRIPT, "down")


@pytest.fixture(scope="session")
def stand_in_jar(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The launcher's jar with a bin/treadle that runs the shell code in the variable STAND_IN."""
    folder = tmp_path_factory.mktemp("stand-in")
    command = folder / "bundle" / "bin" / "treadle"
    module = folder / "bundle" / "python" / "treadle" / "a module.py"
    for file, content in ((command, '#!/bin/sh\neval "$STAND_IN"\n'), (module, "carried = True\n")):
        file.parent.mkdir(parents=True)
        file.write_text(content)
    command.chmod(0o755)
    jar = folder / "treadle.jar"
    build = [REPOSITORY / "scripts" / "build-jar", folder / "bundle", jar]
    subprocess.run(build, check=True, timeout=120)
    return jar


@contextlib.contextmanager
def serving(folder, name, *flags):
    """Runs a server whose last flag takes a port, and yields its URL."""
    if not (SERVERS / name).exists():
        pytest.fail(f"{name} is not installed; run `make test-servers`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    log = folder / f"{name}.log"
    env = {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
    with log.open("w") as output:
        command = [SERVERS / name, *flags, str(address[1])]
        server = subprocess.Popen(command, env=env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(timeout=0.05)
            assert server.returncode is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
        yield f"http://127.0.0.1:{address[1]}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("s3"), "moto_server", "--host=127.0.0.1", "--port") as url:
        yield url


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    flags = ["-scheme=http", "-backend=memory", "-host=127.0.0.1", "-port"]
    with serving(tmp_path_factory.mktemp("gcs"), "fake-gcs-server", *flags) as url:
        yield url


class Bucket:
    """A new bucket on the S3 server, and the variables that lead to it."""

    def __init__(self, server, name):
        self.url, self._address = f"s3://{name}", f"{server}/{name}"
        self.env = {
            "AWS_ENDPOINT_URL": server,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
        }
        self.flags = [f"--shell_env={name}={value}" for name, value in self.env.items()]
        self.put("", b"")
        # The tests' own requests are not signed.
        reading = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        policy = {"Statement": [{**reading, "Resource": f"arn:aws:s3:::{name}/*"}]}
        self.put("?policy", json.dumps(policy).encode())

    def put(self, key, content):
        self._send("PUT", key, content)

    def get(self, key):
        return self._send("GET", key, None)

    def _send(self, method, key, content):
        headers = {"Content-Type": "application/octet-stream"}
        request = urllib.request.Request(f"{self._address}/{key}", content, headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=60) as response:
            return response.read()


@pytest.fixture
def bucket(s3):
    return Bucket(s3, f"bucket-{os.urandom(8).hex()}")


@pytest.fixture
def cloud(tmp_path):
    yield Cloud(tmp_path / "cloud")
    shutil.rmtree(tmp_path / "cloud")  # Each install is over 100 MB.


class Job:
    """A submission that is under way, with its terminal's two streams as one."""

    def __init__(self, command, env, cwd):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self.output = ""

    def await_line(self, pattern):
        """Reads on until something matches. The test's own timeout bounds the wait."""
        while not (match := re.search(pattern, self.output, re.MULTILINE)):
            line = self.process.stdout.readline()
            assert line, f"the job ended without printing {pattern!r}:\n{self.output}"
            self.output += line
        return match

    @property
    def id(self):
        return self.await_line(r"submitted (\S+)")[1]

    def said(self, task):
        """The lines that a task has printed so far."""
        return re.findall(rf"^\[{task}\] (.*)$", self.output, re.MULTILINE)

    @property
    def summary(self):
        return self.output[self.output.rindex("\ntreadle: ") + 1 :]

    def finish(self, expected_code=0):
        """Waits for the exit code, checks that nothing is left running, and returns the output."""
        self.output += self.process.stdout.read()
        assert self.process.wait() == expected_code, self.output
        if "submitted " in self.output:
            self.await_no_processes()
        return self.output

    def processes(self):
        """Maps the id of each process that works in one of the job's containers to its command."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.id in os.readlink(entry / "cwd"):
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
        return found

    def master(self):
        return max(pid for pid, command in self.processes().items() if "treadle am" in command)

    def kill_master(self):
        os.kill(self.master(), signal.SIGKILL)

    def await_no_processes(self):
        deadline = time.monotonic() + 30
        while survivors := self.processes():
            assert time.monotonic() < deadline, f"still running: {survivors}"
            time.sleep(0.05)


class Submitter:
    """Submits jobs from a folder of its own, and interrupts those that a failed test leaves."""

    def __init__(self, command, env, folder):
        self.command, self.env, self.folder = command, env, folder
        self.jobs = []

    def start(self, *flags, **instances):
        counts = [f"--conf=tony.{name}.instances={count}" for name, count in instances.items()]
        self.jobs.append(Job([*self.command, *flags, *counts], self.env, self.folder))
        return self.jobs[-1]

    def start_script(self, code, *flags, **instances):
        source = self.folder / f"src-{len(self.jobs)}"
        source.mkdir()
        (source / "task.py").write_text(textwrap.dedent(code))
        return self.start("--src_dir", source, "--executes", "task.py", *flags, **instances)

    def manage(self, *args, program=(REPOSITORY / "bin" / "treadle",)):
        """Starts another command, such as `stop`, as the same user."""
        self.jobs.append(Job([*program, *args], self.env, self.folder))
        return self.jobs[-1]

    def close(self):
        for job in self.jobs:
            job.process.terminate()
            job.process.communicate(timeout=90)


@pytest.fixture(scope="session")
def confinement(tmp_path_factory):
    """Flags that keep a job's tasks to loopback, and away from metadata addresses."""
    library = tmp_path_factory.mktemp("loopback") / "loopback.so"
    source = Path(__file__).parent / "support" / "loopback.c"
    build = ["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", library, source]
    subprocess.run(build, check=True, timeout=60)
    variables = ["NO_GCE_CHECK=true", "AWS_EC2_METADATA_DISABLED=true", f"LD_PRELOAD={library}"]
    return [f"--shell_env={variable}" for variable in variables]


@pytest.fixture
def local(tmp_path, confinement):
    """`treadle submit --local` where there is no Hadoop and no Java."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for tool in ("bash", "sleep"):
        (tools / tool).symlink_to(shutil.which(tool))
    env = {
        "PATH": f"{Path(sys.executable).parent}:{tools}",
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
    }
    command = [REPOSITORY / "bin" / "treadle", "submit", "--local", *confinement]
    with contextlib.closing(Submitter(command, env, tmp_path)) as submitter:
        yield submitter


@pytest.fixture
def yarn(sandbox, tmp_path, confinement):
    """`treadle submit` on the sandbox."""
    command = [REPOSITORY / "bin" / "treadle", "submit", *confinement]
    with contextlib.closing(Submitter(command, sandbox.env, tmp_path)) as submitter:
        yield submitter


@pytest.fixture
def jar(sandbox, tmp_path, confinement):
    """`yarn jar` on the sandbox."""
    command = ["yarn", "jar", REPOSITORY / "dist" / "treadle.jar", *confinement]
    with contextlib.closing(Submitter(command, sandbox.env, tmp_path)) as submitter:
        yield submitter


@pytest.fixture(params=["local", "yarn"])
def anywhere(request):
    return request.getfixturevalue(request.param)


class Tally:
    """Jobs of tasks/tally.py on numbered rows in HDFS, which wait in mid-feed until `resume`."""

    FILES, ROWS_PER_FILE = 40, 200
    EVERY_ROW = tuple(range(FILES * ROWS_PER_FILE))

    def __init__(self, yarn, sandbox):
        self._yarn, self._folder = yarn, yarn.folder / "tally"
        rows = self._folder / "rows"
        rows.mkdir(parents=True)
        for file in range(self.FILES):
            ids = range(file * self.ROWS_PER_FILE, (file + 1) * self.ROWS_PER_FILE)
            (rows / f"{file:02}.csv").write_text("".join(f"{i},text\n" for i in ids))
        self._source = f"hdfs:///user/trainer/tally-{os.urandom(8).hex()}"
        sandbox.run("hdfs", "dfs", "-put", "-d", "-t", "4", rows, self._source)

    def start(self, *flags, workers=2):
        """Returns once every worker is in mid-feed."""
        (self._folder / "hold").touch()
        code = (REPOSITORY / "integration" / "tasks" / "tally.py").read_text()
        parameters = f"--task_params={self._source} {self._folder}"
        job = self._yarn.start_script(code, parameters, *flags, worker=workers)
        for index in range(workers):
            job.await_line(rf"^\[worker:{index}\] hold$")
        return job

    def resume(self, linger=False):
        """Lets the tasks read on. With `linger`, they stay until the next call."""
        if linger:
            (self._folder / "linger").touch()
        else:
            (self._folder / "linger").unlink(missing_ok=True)
        (self._folder / "hold").unlink(missing_ok=True)

    def ids(self, worker="*", attempt="*"):
        """The ids that tasks have taken so far, sorted, with any repeats."""
        files = self._folder.glob(f"ids-{worker}-{attempt}")
        return tuple(sorted(int(word) for file in files for word in file.read_text().split()))


@pytest.fixture
def tally(yarn, sandbox):
    return Tally(yarn, sandbox)
