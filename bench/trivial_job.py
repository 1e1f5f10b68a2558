"""A job of two workers and a ps that do nothing, submitted with the same flags by every side."""

import json
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import containers
import sandbox
from containers import Peak
from worker import BenchmarkError

_LOOPBACK = Path(__file__).resolve().parents[1] / "integration" / "loopback.c"
_TASK = 'echo "$CONTAINER_ID $TF_CONFIG" >"$1/$JOB_NAME-$TASK_INDEX"\nsleep "$2"\n'
_WORKERS = ("worker-0", "worker-1")
_INSTANCES = {"worker": len(_WORKERS), "ps": 1}
_TIMEOUT_SECONDS = 120
_SAMPLE_SECONDS = 0.1
_LINGER_SECONDS = 2  # so that every container is sampled

_JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xms16m -Xmx128m"
_TONY_TUNING = (
    "--conf=tony.application.security.enabled=false",
    "--conf=tony.task.gpu-metrics.enabled=false",
    f"--conf=tony.task.am.jvm.opts={_JVM_OPTIONS}",
    f"--conf=tony.task.executor.jvm.opts={_JVM_OPTIONS}",
    "--container_env=SKIP_HADOOP_PATH=true",  # or each task first starts a JVM for its CLASSPATH
)


@dataclass(frozen=True)
class Footprint:
    master: Peak
    runner: Peak
    """The largest of the job's."""


@dataclass(frozen=True)
class _Outcome:
    seconds: float
    task_containers: list[str]


class TrivialJob:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder, self._environment = folder, environment
        source, library = folder / "src", folder / "loopback.so"
        source.mkdir()
        (source / "task.sh").write_text(_TASK)
        sandbox.run(["cc", "-shared", "-fPIC", "-o", str(library), str(_LOOPBACK)], environment)
        self._flags = [
            f"--src_dir={source}",
            "--executes=sh task.sh",
            *(f"--conf=tony.{kind}.instances={count}" for kind, count in _INSTANCES.items()),
            f"--container_env=LD_PRELOAD={library}",  # TonY would listen on every interface
            *_TONY_TUNING,
        ]

    def seconds(self, submitter: Sequence[str]) -> float:
        """From the command's start to its exit."""
        return self._run(submitter, task_seconds=0).seconds

    def footprint(self, submitter: Sequence[str]) -> Footprint:
        memory = containers.Memory()
        tasks = self._run(submitter, _LINGER_SECONDS, meanwhile=memory.sample).task_containers
        application = containers.application_of(tasks[0])
        first = min(name for name in memory.peaks if containers.application_of(name) == application)
        master, *runners = (memory.peaks.get(name, Peak()) for name in (first, *tasks))
        if first in tasks or Peak() in (master, *runners):
            raise BenchmarkError(f"not every container of {application} was seen; run it again")
        return Footprint(master, max(runners, key=lambda peak: peak.resident_bytes))

    def _run(
        self,
        submitter: Sequence[str],
        task_seconds: int,
        meanwhile: Callable[[], None] | None = None,
    ) -> _Outcome:
        reports = Path(tempfile.mkdtemp(dir=self._folder))
        parameters = shlex.join([str(reports), str(task_seconds)])
        command = [*submitter, *self._flags, f"--task_params={parameters}"]
        log = reports.with_suffix(".log")
        started = time.monotonic()
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            while process.poll() is None and time.monotonic() < started + _TIMEOUT_SECONDS:
                if meanwhile:
                    meanwhile()
                time.sleep(_SAMPLE_SECONDS if meanwhile else 0.005)
            seconds, code = time.monotonic() - started, process.poll()
        finally:
            process.terminate()  # either side then kills its job
            process.wait(_TIMEOUT_SECONDS)
        if code != 0:
            what = f"did not end in {_TIMEOUT_SECONDS} s" if code is None else f"exited with {code}"
            tail = log.read_text(errors="replace")[-4000:]
            raise BenchmarkError(f"{shlex.join(command)} {what}. Its output ends:\n{tail}")
        tasks = _checked_containers(reports)
        _await_end(containers.application_of(tasks[0]))
        return _Outcome(seconds, tasks)


def _checked_containers(reports: Path) -> list[str]:
    """The ps is not waited for, so it may have been stopped before it wrote."""
    written = {path.name: path.read_text().partition(" ") for path in reports.iterdir()}
    for worker in _WORKERS:
        _, _, config = written.get(worker, ("", "", ""))
        cluster = json.loads(config.strip() or "{}").get("cluster", {})
        if {kind: len(addresses) for kind, addresses in cluster.items()} != _INSTANCES:
            raise BenchmarkError(f"the job succeeded, but {worker} did not report its cluster")
    return [container for container, _, _ in written.values() if container]


def _await_end(application: str) -> None:
    """A master can outlive its client, and would slow the next side."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while application in map(containers.application_of, containers.processes()):
        if time.monotonic() > deadline:
            raise BenchmarkError(f"{application} has ended, but its processes have not")
        time.sleep(_SAMPLE_SECONDS)
