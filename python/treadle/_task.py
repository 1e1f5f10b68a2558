"""What a script can know of the job that runs it."""

from __future__ import annotations

import json
import os
import posixpath
import re
from dataclasses import dataclass
from typing import Any

from treadle._errors import ArgumentError

_FILE_VARIABLE = "TREADLE_TASK_FILE"
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(?://([^/]*))?(/.*)?", re.DOTALL)


@dataclass(frozen=True)
class Task:
    """This process's place in its job, as `treadle.task()` returns it.

    Outside a job, the process is the only worker, and the chief.
    """

    type: str
    """The task type, such as "worker", "chief" or "ps"."""
    index: int
    """The task's number among those of its type, from 0."""
    is_chief: bool
    """Whether this is the `chief` task, or worker 0 of a job that has none."""
    num_workers: int
    """How many tasks share the rows of a feed."""
    cluster: dict[str, list[str]]
    """The tasks' addresses by type, as in `TF_CONFIG`. Call `task()` again to get the new address
    of a task that has restarted."""
    attempt: int
    """0 at first, and 1 more after each restart."""

    @property
    def training_done(self) -> bool:
        """Whether the chief has succeeded. Each access gives the current answer."""
        return bool(_read_task_file().get("training_done"))

    @property
    def stopping(self) -> bool:
        """Whether `treadle stop` has been run. Each access gives the current answer.

        Tasks learn of a stop at different moments. So workers in lock-step must not leave their
        loop because of it, and should go on until their feed ends.
        """
        return bool(_read_task_file().get("stopping"))


def in_job() -> bool:
    return _FILE_VARIABLE in os.environ


def _read_task_file() -> dict[str, Any]:
    """Reads the file in which the runner keeps the task's current state."""
    if not in_job():
        return {}
    with open(os.environ[_FILE_VARIABLE], encoding="utf-8") as file:
        return dict(json.load(file))


def shares_rows() -> bool:
    """Whether this task is of a type that shares rows: a chief or a worker."""
    return bool(_read_task_file().get("shares_rows"))


def has_peers() -> bool:
    """Whether this task shares the rows of its feeds with others."""
    state = _read_task_file()
    return bool(state.get("shares_rows")) and state["num_workers"] > 1


def node() -> tuple[int, int]:
    """Returns this task's number among those that it shares rows with, and how many those are."""
    state = _read_task_file()
    return (state["node_rank"], state["num_workers"]) if state.get("shares_rows") else (0, 1)


def framework() -> str | None:
    """Returns the job's tony.application.framework."""
    return _read_task_file().get("framework")


def task() -> Task:
    """Describes the task that this process belongs to."""
    state = _read_task_file()
    return Task(
        type=state.get("type", "worker"),
        index=state.get("index", 0),
        is_chief=state.get("is_chief", True),
        num_workers=state.get("num_workers", 1),
        cluster=state.get("cluster", {}),
        attempt=state.get("attempt", 0),
    )


def path(p: str | os.PathLike[str]) -> str:
    """Returns the absolute path that a feed would read.

    In a job on YARN, a path with no scheme is on the default file system, and a relative path is
    under the submitter's home there. Everywhere else, a path with no scheme is local.

    Args:
        p: A path or a URL.
    """
    return resolve([p])[0]


def resolve(paths: list[str | os.PathLike[str]]) -> list[str]:
    """Does what `path` does for many paths, and reads the task's file only once."""
    base = _read_task_file().get("base") or os.getcwd()
    on_cluster = _URL.fullmatch(base)
    root, folder = "", base
    if on_cluster:
        root, folder = f"{on_cluster[1]}://{on_cluster[2] or ''}", on_cluster[3] or "/"

    def resolve_one(given: object) -> str:
        name = os.fspath(given) if isinstance(given, os.PathLike) else given
        if not isinstance(name, str) or not name:
            raise ArgumentError(f"a path must be a string or a Path, and not empty: {given!r}")
        url = _URL.fullmatch(name)
        if not url:
            return root + posixpath.normpath(posixpath.join(folder, name))
        if on_cluster and url[1] == on_cluster[1] and not url[2]:
            return root + (url[3] or "/")
        return name

    return [resolve_one(given) for given in paths]
