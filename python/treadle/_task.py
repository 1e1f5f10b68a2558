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
    """This process's place in its job. Outside a job it is the one worker, and the chief."""

    type: str
    index: int
    is_chief: bool
    num_workers: int
    """How many tasks share the rows of a feed."""
    cluster: dict[str, list[str]]
    """The addresses in TF_CONFIG, or a restarted task's new one. Call `task` again for news."""
    attempt: int
    """0, then 1 more for each restart."""

    @property
    def training_done(self) -> bool:
        """Whether the chief has succeeded. Each look gives the current answer."""
        return bool(_description().get("training_done"))

    @property
    def stopping(self) -> bool:
        """Whether `treadle stop` has been run. Each look gives the current answer.

        Tasks hear of it at different moments, so workers in lock-step must end with their feed.
        """
        return bool(_description().get("stopping"))


def in_job() -> bool:
    return _FILE_VARIABLE in os.environ


def _description() -> dict[str, Any]:
    if not in_job():
        return {}
    with open(os.environ[_FILE_VARIABLE], encoding="utf-8") as file:
        return dict(json.load(file))


def has_peers() -> bool:
    """Whether this task shares the rows of its feeds with others."""
    known = _description()
    return bool(known.get("shares_rows")) and known["num_workers"] > 1


def framework() -> str | None:
    """Gives the job's tony.application.framework."""
    return _description().get("framework")


def task() -> Task:
    """Describes the task that this process belongs to."""
    known = _description()
    return Task(
        type=known.get("type", "worker"),
        index=known.get("index", 0),
        is_chief=known.get("is_chief", True),
        num_workers=known.get("num_workers", 1),
        cluster=known.get("cluster", {}),
        attempt=known.get("attempt", 0),
    )


def path(p: str | os.PathLike[str]) -> str:
    """Makes a path absolute, as a feed does.

    In a job on YARN a path with no scheme is on the default file system, and a relative one is
    under the submitter's home there. Everywhere else it is local.
    """
    return resolve([p])[0]


def resolve(paths: list[str | os.PathLike[str]]) -> list[str]:
    base = _description().get("base") or os.getcwd()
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
