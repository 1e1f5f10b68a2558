"""A pytest plugin with which the workers of pytest-xdist share one sandbox.

Most tests hold a shared lock on the sandbox, and so run side by side. A test with the mark `alone`
holds that lock exclusively. Each wait for a lock is bounded by the timeouts of the tests ahead.
"""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

import pytest

from cluster import Sandbox


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def shared_folder(config: pytest.Config) -> Path:
    """The folder that holds each worker's own temporary folder."""
    return Path(config.option.basetemp).parent


@contextlib.contextmanager
def locked(file: Path, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    with file.open("w") as lock:
        fcntl.flock(lock, kind)
        yield


# This goes first so that the wait for the lock does not count towards the test's own timeout.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    with contextlib.ExitStack() as held:
        if is_worker(item.config) and item.get_closest_marker("sandbox"):
            folder = shared_folder(item.config)
            kind = fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH
            # Without the queue, overlapping shared locks could keep an exclusive one out for ever.
            with locked(folder / "queue.lock"):
                held.enter_context(locked(folder / "sandbox.lock", kind))
        return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    folder = config._tmp_path_factory.getbasetemp() / "sandbox"
    config.add_cleanup(lambda: Sandbox.at(folder).control("down"))
