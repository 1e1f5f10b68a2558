"""CPU time and memory of a process together with its descendants."""

import contextlib
import time
from pathlib import Path

import numpy as np
import psutil


class Meter:
    """Follows the processes that were there when it was made, which is also its first sample."""

    def __init__(self, pid: int) -> None:
        root = psutil.Process(pid)
        self._processes = [root, *root.children(recursive=True)]
        self._times: list[float] = []
        self._cpu_seconds: list[float] = []
        self.peak_bytes = 0
        self.sample()

    def sample(self) -> None:
        # A process that dies fails its run, and that reports the reason.
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            self.peak_bytes = max(self.peak_bytes, self._memory_bytes())
            used = [process.cpu_times() for process in self._processes]
            self._cpu_seconds.append(sum(times.user + times.system for times in used))
            self._times.append(time.time())

    def cpu_seconds_between(self, start: float, end: float) -> float:
        before, after = np.interp([start, end], self._times, self._cpu_seconds)
        return float(after - before)

    def descendants_peak_bytes(self) -> int:
        """The kernel's own high-water mark. For Treadle, that is the service with its ring."""
        return sum(resident_bytes(process.pid).get("VmHWM", 0) for process in self._processes[1:])

    def _memory_bytes(self) -> int:
        """Counts a shared ring once, and leaves out mapped files, which are page cache."""
        sizes = [resident_bytes(process.pid) for process in self._processes]
        private = sum(size.get("RssAnon", 0) for size in sizes)
        return private + max(size.get("RssShmem", 0) for size in sizes)


def resident_bytes(pid: int) -> dict[str, int]:
    lines = (line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) << 10 for words in lines if words[-1] == "kB"}
