"""Finds the processes in this machine's YARN containers, and follows their memory."""

import contextlib
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass

import psutil

from usage import resident_bytes

_CONTAINER = re.compile(r"/(container_[e\d_]+)(?:/|$)")
# YARN's launch scripts and the benchmark's own task.
_NOT_THE_FRAMEWORK = {"bash", "dash", "sh", "sleep"}


@dataclass(frozen=True)
class Peak:
    resident_bytes: int = 0
    """The kernel's high-water marks, added up. Pages that processes share count for each."""
    private_bytes: int = 0
    """Leaves out mapped files, such as the program itself."""
    typical_bytes: int = 0
    """The median of the resident size over the container's life. YARN counts that size."""


def processes() -> dict[str, set[psutil.Process]]:
    """By container id: those that work in its folder, and their descendants."""
    everyone = {process.pid: process for process in psutil.process_iter(["ppid", "cwd"])}
    found = defaultdict(set)
    for process in everyone.values():
        ancestor = process
        while ancestor and not (match := _CONTAINER.search(ancestor.info["cwd"] or "")):
            ancestor = everyone.get(ancestor.info["ppid"])
        if ancestor:
            found[match[1]].add(process)
    return dict(found)


def application_of(container: str) -> str:
    return container.rsplit("_", 2)[0]


class Memory:
    """The peak of each container's framework: the master, or a runner with its helpers."""

    def __init__(self) -> None:
        self.peaks: dict[str, Peak] = {}
        self._samples: dict[str, list[int]] = defaultdict(list)
        self._known: set[psutil.Process] = set()

    def sample(self) -> None:
        containers = processes()
        for container, members in containers.items():
            # Between fork and exec a child shows its parent's memory, so it counts a sample later.
            sizes = [_framework_sizes(process) for process in members & self._known]
            if current := sum(size.get("VmRSS", 0) for size in sizes):
                self._samples[container].append(current)
            so_far = self.peaks.get(container, Peak())
            self.peaks[container] = Peak(
                max(so_far.resident_bytes, sum(size.get("VmHWM", 0) for size in sizes)),
                max(so_far.private_bytes, sum(size.get("RssAnon", 0) for size in sizes)),
                statistics.median_high(self._samples[container] or [0]),
            )
        self._known = set().union(*containers.values())


def _framework_sizes(process: psutil.Process) -> dict[str, int]:
    with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        if process.name() not in _NOT_THE_FRAMEWORK:
            return resident_bytes(process.pid)
    return {}
