"""The command line of scripts/sandbox."""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import REPOSITORY, SandboxError, cluster, jars, settings
from .files import locked
from .jvm import YARN_DAEMONS, Daemon
from .state import Folder, State

_DEFAULT_VERSION = "3.3.6"

_COMMANDS = """commands:
  fetch    resolve Hadoop's jars into .tools/hadoop
  up       start an empty cluster, unless one is already up
  down     end the daemons and their containers, and drop their data
  env      print the variables to use it: eval "$(scripts/sandbox env)"
  status   list the daemons; the exit code is 0 only if all are running
  stop     DAEMON...: kill them and their containers, as if their machines had died
  restart  DAEMON... [KEY=VALUE...]: stop them, and start them with these changes to yarn-site.xml

A DAEMON is resourcemanager, nodemanager1 or nodemanager2.
The sandbox keeps its files in TREADLE_SANDBOX_DIR, by default .sandbox in the repository."""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="sandbox",
        description="Run real HDFS and YARN daemons on loopback.",
        epilog=_COMMANDS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = ["fetch", "up", "down", "env", "status", "stop", "restart"]
    parser.add_argument("command", choices=commands)
    parser.add_argument("words", nargs="*", metavar="DAEMON | KEY=VALUE")
    parser.add_argument(
        "--hadoop-version",
        metavar="VERSION",
        default=os.environ.get("TREADLE_HADOOP_VERSION"),
        help=f"default: TREADLE_HADOOP_VERSION, else {_DEFAULT_VERSION}",
    )
    arguments = parser.parse_args()
    if arguments.words and arguments.command not in ("stop", "restart"):
        parser.error(f"{arguments.command} takes no arguments")
    root = os.environ.get("TREADLE_SANDBOX_DIR") or REPOSITORY / ".sandbox"
    folder = Folder(Path(root).resolve())

    # An interrupted start must stop the daemons that it has started so far.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if arguments.command == "fetch":
            jars.fetch(arguments.hadoop_version or _DEFAULT_VERSION)
        elif arguments.command == "up":
            _up(folder, arguments.hadoop_version)
        elif arguments.command == "down":
            _down(folder)
        elif arguments.command == "env":
            _print_exports(folder)
        elif arguments.command == "stop":
            _stop(folder, arguments.words)
        elif arguments.command == "restart":
            _restart(folder, arguments.words)
        else:
            return _print_status(folder)
    except (SandboxError, OSError) as error:
        print(f"sandbox: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _up(folder: Folder, version: str | None) -> None:
    with locked(folder.root):
        folder.check_usable()
        state = State.load(folder)
        if state is not None and state.is_up():
            if version and version != state.version:
                raise SandboxError(
                    f"Hadoop {state.version} is up; run `scripts/sandbox down` to change version"
                )
            print(f"Hadoop {state.version} is already up in {folder.root}", file=sys.stderr)
            return
        began = time.monotonic()
        state = cluster.start(folder, version or _DEFAULT_VERSION)
    print(
        f"Hadoop {state.version} is up after {time.monotonic() - began:.0f} s; "
        f"see http://{state.address('resourcemanager.webapp.address')}",
        file=sys.stderr,
    )


def _down(folder: Folder) -> None:
    if folder.record.exists():
        with locked(folder.root):
            cluster.stop(folder)


def _stop(folder: Folder, names: list[str]) -> None:
    daemons = _daemons_named(names)
    with _locked_state(folder) as state:
        cluster.kill(state, daemons)


def _restart(folder: Folder, words: list[str]) -> None:
    daemons = _daemons_named([word for word in words if "=" not in word])
    overrides = dict(word.split("=", 1) for word in words if "=" in word)
    with _locked_state(folder) as state:
        cluster.restart(folder, state, daemons, overrides)


def _daemons_named(names: list[str]) -> list[Daemon]:
    known = [daemon.name for daemon in YARN_DAEMONS]
    unknown = [name for name in names if name not in known]
    if unknown or not names:
        problem = f"{unknown[0]!r} is not a YARN daemon" if unknown else "no daemon is named"
        raise SandboxError(f"{problem}; choose from {', '.join(known)}")
    return [daemon for daemon in YARN_DAEMONS if daemon.name in names]


@contextmanager
def _locked_state(folder: Folder) -> Iterator[State]:
    _ready_state(folder)  # Locking would create the folder.
    with locked(folder.root):
        yield _ready_state(folder)


def _ready_state(folder: Folder) -> State:
    state = State.load(folder)
    if state is None or not state.ready:
        raise SandboxError(f"no sandbox is up in {folder.root}; run `scripts/sandbox up`")
    return state


def _print_exports(folder: Folder) -> None:
    _ready_state(folder)
    path = [str(folder.bin), *os.environ.get("PATH", os.defpath).split(os.pathsep)]
    exports = {
        "HADOOP_CONF_DIR": str(folder.conf),
        "HADOOP_USER_NAME": settings.CLIENT_USER,
        "PATH": os.pathsep.join(dict.fromkeys(path)),
    }
    for name, value in exports.items():
        print(f"export {name}={shlex.quote(value)}")


def _print_status(folder: Folder) -> int:
    state = State.load(folder)
    if state is None or not state.daemons:
        print(f"No sandbox is up in {folder.root}")
        return 1
    print(f"Hadoop {state.version} in {folder.root}")
    for name, daemon in sorted(state.daemons.items()):
        print(f"  {name:<16} pid {daemon.pid:<8} {'running' if daemon.is_running() else 'dead'}")
    print(f"HDFS  hdfs://{state.address('namenode.rpc-address')}")
    print(f"YARN  http://{state.address('resourcemanager.webapp.address')}")
    return 0 if state.is_up() else 1
