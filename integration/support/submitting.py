"""Submitting jobs, reading what they print, and checking that they leave no process behind."""

import contextlib
import os
import re
import signal
import subprocess
import textwrap
import time
from pathlib import Path

from repository import TREADLE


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
        self.command = command
        self.env = env
        self.folder = folder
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

    def manage(self, *args, program=(TREADLE,)):
        """Starts another command, such as `stop`, as the same user."""
        self.jobs.append(Job([*program, *args], self.env, self.folder))
        return self.jobs[-1]

    def close(self):
        for job in self.jobs:
            job.process.terminate()
            job.process.communicate(timeout=90)
