"""Locking, removing and quoting from files."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create a folder, and keep other sandbox commands out of it meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def remove_tree(folder: Path) -> None:
    """Remove a folder if it exists, including the read-only ones that YARN localises."""
    if not folder.exists():
        return
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink():
                child.chmod(0o700)
    shutil.rmtree(folder)


def last_lines(log: Path, count: int = 30) -> str:
    """Return the end of a log under its name, without the frames of Java's stack traces."""
    with log.open(errors="replace") as lines:
        end = deque((line for line in lines if not line.startswith("\t")), maxlen=count)
    # A daemon logs its whole classpath on one line.
    return "\n".join([f"The end of {log}:", *(line.rstrip()[:500] for line in end)])
