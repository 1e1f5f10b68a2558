"""Finds this process's place among the PyTorch ranks that run in its task, or on its machine.

PyTorch is not imported here. If the script has not imported it, there is no process group.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle import _client, _task
from treadle._errors import Error

_HOST_KEY = "treadle-feed-host"
_LAUNCHER_VARIABLES = ("LOCAL_RANK", "LOCAL_WORLD_SIZE")
# A process that has found its rank names itself and that rank here, for its descendants to see.
_OWNER_VARIABLE = "TREADLE_RANK_OWNER"


@dataclass(frozen=True)
class Rank:
    """One of several ranks. Outside a job, `host` is the service whose coordinator they all use."""

    index: int
    count: int
    host: dict[str, Any] | None


# This has the rank of each process that has found one. A process keeps it when its process group is
# destroyed, so that its feeds keep their positions.
_found: dict[int, Rank] = {}
# This has the latest process group of each process that has been seen in one, for the same reason.
_groups: dict[int, tuple[int, int]] = {}
# This has the process group that this process was forked with, if any.
_inherited_groups: weakref.WeakSet[Any] = weakref.WeakSet()


def current() -> Rank | None:
    """Returns None unless there are several ranks. Raises if they cannot share a feed."""
    known = _found.get(os.getpid())
    launched = _place_from_launcher()
    place = launched or _place_in_process_group()
    if place is None or (known is not None and (known.index, known.count) == place):
        return known
    if _is_child_of_rank(place):
        raise Error(
            f"this process is a child of rank {place[0]}, and would take that rank's rows; "
            "give the feed shard=False, or read it in the rank itself"
        )
    host = None if _task.in_job() else _agree_on_host(place[0], is_launched=launched is not None)
    found = _found[os.getpid()] = Rank(*place, host)
    os.environ[_OWNER_VARIABLE] = f"{os.getpid()} {place}"
    return found


def process_group() -> tuple[int, int]:
    """Returns this process's rank in the default process group, and that group's size."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return 0, 1
    return int(distributed.get_rank()), int(distributed.get_world_size())


def latest_process_group() -> tuple[int, int]:
    """Is `process_group`, but keeps its answer when the group is destroyed."""
    if (group := process_group())[1] > 1:
        _groups[os.getpid()] = group
    return _groups.get(os.getpid(), group)


def _default_group() -> Any:
    return sys.modules["torch.distributed"].group.WORLD if process_group()[1] > 1 else None


def _note_inherited_group() -> None:
    if (group := _default_group()) is not None:
        _inherited_groups.add(group)


os.register_at_fork(after_in_child=_note_inherited_group)


def _is_child_of_rank(place: tuple[int, int]) -> bool:
    """Whether this process has its place only by inheritance, as a Pool's worker does."""
    if (group := _default_group()) is not None:
        return group in _inherited_groups
    owner, _, owned = os.environ.get(_OWNER_VARIABLE, "").partition(" ")
    if owned == str(place):
        return owner != str(os.getpid())
    if multiprocessing.parent_process() is None:
        return False
    # A launcher that uses multiprocessing sets the variables only after the process has started.
    at_start = Path("/proc/self/environ").read_bytes().split(b"\0")
    now = (os.fsencode(f"{name}={os.environ[name]}") for name in _LAUNCHER_VARIABLES)
    return all(each in at_start for each in now)


def _place_from_launcher() -> tuple[int, int] | None:
    """Reads the variables of torchrun, which Accelerate's launcher uses too."""
    count = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    if not _task.in_job() and int(os.environ.get("GROUP_WORLD_SIZE") or 1) > 1:
        raise _on_several_machines()
    if count <= 1:
        return None
    index = int(os.environ.get("LOCAL_RANK") or -1)
    if not 0 <= index < count:
        raise Error(f"LOCAL_WORLD_SIZE is {count}, so LOCAL_RANK must be from 0 to {count - 1}")
    if not _task.in_job() and int(os.environ.get("WORLD_SIZE") or 0) > count:
        raise _on_several_machines()
    if _task.in_job() and int(os.environ.get("TORCHELASTIC_RESTART_COUNT") or 0) > 0:
        raise Error(
            "torchrun has restarted this task's ranks, and the job cannot know which rows they "
            "have lost; set tony.am.retry-count in place of torchrun's --max-restarts"
        )
    return index, count


def _place_in_process_group() -> tuple[int, int] | None:
    """Serves mp.spawn and Lightning's launcher, which do not say how many ranks they start."""
    rank, size = process_group()
    if size == 1 or _is_guest_of_workers():
        return None
    node, nodes = _task.node()
    # Tasks that are one rank each may number themselves in any way.
    if size <= nodes and multiprocessing.parent_process() is None:
        return None
    count, rest = divmod(size, nodes)
    if rest or rank // count != node:
        raise Error(
            f"this process is rank {rank} of {size}, in task {node} of the {nodes} that share the "
            "feed, so it cannot tell which share is its own; start the same number of ranks in "
            "every task, and number them NODE_RANK * ranks in a task + local rank, or set "
            "LOCAL_RANK and LOCAL_WORLD_SIZE in each"
        )
    return (rank % count, count) if count > 1 else None


def _is_guest_of_workers() -> bool:
    """Whether this is a task such as an evaluator, whose process group is that of the workers."""
    master = f"tcp://{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
    return (
        _task.in_job()
        and not _task.shares_rows()
        and os.environ.get("INIT_METHOD") == master
        and multiprocessing.parent_process() is None
    )


def _agree_on_host(index: int, *, is_launched: bool) -> dict[str, Any]:
    """Offers this process's feed service to the other ranks, and returns the first offer made."""
    # The other ranks may need the service after this one has exited.
    _client.ensure_service(until_exit=True)
    address, key = _client.service()
    machine = socket.gethostname()
    offer = json.dumps({"address": address, "key": key, "machine": machine})
    if is_launched and (error_file := os.environ.get("TORCHELASTIC_ERROR_FILE")):
        # torchrun makes a folder for each attempt, with one for each rank in it.
        first = _offer_in_folder(Path(error_file).parent.parent, index, offer)
    elif process_group()[1] > 1:
        store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
        first = store.compare_set(_HOST_KEY, "", offer).decode()
    else:
        raise Error(
            "several ranks run here, and they have no way yet to share the feed's rows; call "
            "torch.distributed.init_process_group first, or give the feed shard=False"
        )
    host: dict[str, Any] = json.loads(first)
    if host.pop("machine") != machine:
        raise _on_several_machines()
    return {**host, "launcher": os.getppid()}


def _offer_in_folder(folder: Path, index: int, offer: str) -> str:
    # Each rank may run several scripts in turn. An earlier one's host is gone, or soon will be.
    for script in itertools.count():
        first = folder / f"{_HOST_KEY}-{script}"
        with contextlib.suppress(FileExistsError):
            first.with_suffix(f".{index}").touch(exist_ok=False)
            break
    with tempfile.NamedTemporaryFile("w", dir=folder) as own:
        own.write(offer)
        own.flush()
        with contextlib.suppress(FileExistsError):
            os.link(own.name, first)
    return first.read_text()


def _on_several_machines() -> Error:
    return Error(
        "the ranks run on several machines, and only a job can share a feed among those; run them "
        'with `treadle submit`, or give the feed shard=False, tail="pad" and a seed, and take '
        "[rank::world_size] of each column of every batch"
    )
