"""Ends a Python whose main thread has failed, although threads or children would keep it alive.

Python still exits in its usual way and with its own exit code, so atexit's functions run and files
are closed. Only its waits are cut short. sitecustomize loads this file, in Python 3.6 too.
"""

import faulthandler
import fcntl
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from types import FrameType
from typing import Any, Callable, Optional

# These are seconds after the failure. Python waits this long for threads and child processes.
_THREAD_LIMIT = 5
# A function that atexit runs may wait this long for a thread.
_ATEXIT_WAIT_LIMIT = 20
# After this long, the process ends whatever it is doing.
_CLEANUP_LIMIT = 300


class _Abandoned(SystemExit):
    """Interrupts a wait. Old Pythons print any exception of an atexit function but SystemExit."""


class Deadline:
    """Limits the waits of an exiting Python, counting from this object's creation."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._joining_threads = False
        self._report_unraisable = getattr(sys, "unraisablehook", None)
        sys.unraisablehook = self._ignore_abandoned
        # This lock tells the runner that the task is failing, and so must not be stopped as idle.
        with suppress(KeyError, OSError):
            fcntl.lockf(os.open(os.environ["TREADLE_STACKS_FILE"], os.O_RDONLY), fcntl.LOCK_SH)
        # An exiting Python starts no more threads, but this timer and faulthandler's still work.
        signal.signal(signal.SIGALRM, self._interrupt)
        signal.setitimer(signal.ITIMER_REAL, _THREAD_LIMIT, 1)

    def limit_cleanup(self) -> None:
        """Ends the process at the last limit, with a dump of its stacks.

        Do not call this in a forked child: it hangs if the parent had a faulthandler timer running.
        """
        faulthandler.dump_traceback_later(_CLEANUP_LIMIT, exit=True, file=2)

    def join_threads(self, join: Callable[[], None]) -> None:
        with suppress(_Abandoned):
            self._joining_threads = True
            try:
                join()
            finally:
                self._joining_threads = False

    def stop_interrupting(self) -> None:
        """Lets SIGALRM kill the process, in case a library hangs after Python has ended."""
        signal.setitimer(signal.ITIMER_REAL, _CLEANUP_LIMIT)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def _interrupt(self, _signal: int, frame: Optional[FrameType]) -> None:
        modules = [each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame)]
        if self._joining_threads:
            threads = set(threading.enumerate()) - {threading.main_thread()}
            names = sorted(thread.name for thread in threads if not thread.daemon)
            _abandon("its other threads: " + ", ".join(names))
        elif modules[-1:] == ["multiprocessing.util"]:
            for child in sys.modules["multiprocessing"].active_children():
                child.terminate()
            _abandon("its child processes")
        elif modules[:1] == ["threading"] and time.monotonic() - self._start > _ATEXIT_WAIT_LIMIT:
            _abandon("an atexit function that waits for a thread")

    def _ignore_abandoned(self, unraisable: Any) -> None:
        if unraisable.exc_type is not _Abandoned and self._report_unraisable:
            self._report_unraisable(unraisable)


def _abandon(what: str) -> None:
    note = f"treadle: the main thread has failed, so Python exits without waiting for {what}\n"
    with suppress(OSError):
        os.write(2, note.encode(errors="replace"))
    raise _Abandoned
