"""Bringing the daemons up and down."""

from __future__ import annotations

import http.client
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from . import SandboxError, jars, processes, settings, web
from .files import last_lines, remove_tree
from .jvm import HDFS_DAEMONS, NAME_NODE, RESOURCE_MANAGER, YARN_DAEMONS, Daemon, Runtime
from .state import Folder, State

_START_TIMEOUT_S = 240


def start(folder: Folder, version: str) -> State:
    """Start an empty cluster in place of whatever the folder held, and wait until it is usable."""
    runtime = Runtime(jars.find_java_home(version), jars.fetch(version))
    stop(folder)
    state = State(version, settings.choose_ports())
    state.save(folder)
    try:
        _configure(folder, state, runtime)
        _Startup(folder, state, runtime).run()
    except BaseException:
        _end(folder, state)
        raise
    return state


def stop(folder: Folder) -> None:
    """End the daemons and their containers, and drop their data. The daemons' logs stay."""
    state = State.load(folder)
    if state is not None:
        _end(folder, state)


def kill(state: State, daemons: Iterable[Daemon]) -> None:
    """Kill daemons with their containers, as if their machines had died."""
    for daemon in daemons:
        processes.end([state.daemons[daemon.name]], state.node_marker(daemon.name))


def restart(
    folder: Folder, state: State, daemons: list[Daemon], overrides: Mapping[str, str]
) -> None:
    """Start YARN daemons anew with changes to their yarn-site.xml, and wait until usable."""
    if RESOURCE_MANAGER not in daemons and not state.daemons[RESOURCE_MANAGER.name].is_running():
        raise SandboxError(f"{RESOURCE_MANAGER.name} is not running; name it too")
    runtime = Runtime(jars.find_java_home(state.version), jars.fetch(state.version))
    kill(state, daemons)
    for daemon in daemons:
        _configure_daemon(folder, state, runtime, daemon, overrides)
    _Startup(folder, state, runtime).rerun(daemons)


def _end(folder: Folder, state: State) -> None:
    processes.end(state.daemons.values(), state.marker)
    state.daemons, state.ready = {}, False
    state.save(folder)
    remove_tree(folder.daemons)


def _configure(folder: Folder, state: State, runtime: Runtime) -> None:
    for leftover in (folder.bin, folder.conf, folder.logs):
        remove_tree(leftover)
    folder.logs.mkdir()
    runtime.install_commands(folder)
    settings.write(folder.conf, settings.for_clients(state, runtime.classpath), "WARN")
    for daemon in (*HDFS_DAEMONS, *YARN_DAEMONS):
        _configure_daemon(folder, state, runtime, daemon, {})


def _configure_daemon(
    folder: Folder, state: State, runtime: Runtime, daemon: Daemon, overrides: Mapping[str, str]
) -> None:
    home = folder.daemons / daemon.name
    sites = settings.for_daemon(daemon.name, home / "data", state, runtime.classpath)
    sites["yarn-site"].update(overrides)
    settings.write(home / "conf", sites, "INFO")
    if daemon in HDFS_DAEMONS:
        # Maven's jar lacks HDFS's web pages, and the daemons insist on finding their folders.
        for web_app in ("hdfs", "datanode", "static"):
            (home / "conf" / "webapps" / web_app).mkdir(parents=True)


class _Startup:
    def __init__(self, folder: Folder, state: State, runtime: Runtime) -> None:
        self._folder = folder
        self._state = state
        self._runtime = runtime
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._deadline = time.monotonic() + _START_TIMEOUT_S

    def run(self) -> None:
        state = self._state
        formatting = self._spawn(NAME_NODE, "-format", "-nonInteractive")
        for daemon in YARN_DAEMONS:
            self._spawn(daemon)
        self._await(NAME_NODE.name, "format its storage", lambda: formatting.poll() == 0)
        for daemon in HDFS_DAEMONS:
            self._spawn(daemon)

        self._await(NAME_NODE.name, "leave safe mode", lambda: web.left_safe_mode(state))
        self._await("datanode", "report to the NameNode", lambda: web.has_data_node(state))
        self._await_resource_manager()
        for name in settings.NODE_MANAGERS:
            self._await_node_manager(name)
        try:
            web.create_folders(state)
        except OSError as error:
            raise self._failure(NAME_NODE.name, f"did not create its folders ({error})") from error
        try:
            web.create_label(state)
        except OSError as error:
            raise self._failure("resourcemanager", f"did not create its label ({error})") from error
        state.ready = True
        state.save(self._folder)

    def rerun(self, daemons: list[Daemon]) -> None:
        began = time.time()
        for daemon in daemons:
            self._spawn(daemon)
        self._await_resource_manager()
        for name in settings.NODE_MANAGERS:
            if name in self._children:
                self._await_node_manager(name, since=began)
            elif self._state.daemons[name].is_running():
                self._await_node_manager(name)

    def _spawn(self, daemon: Daemon, *arguments: str) -> subprocess.Popen[bytes]:
        child = self._children[daemon.name] = self._runtime.start(daemon, self._folder, *arguments)
        # One that has exited already, as formatting may have, is judged by its exit code.
        if process := processes.Process.of(child.pid):
            self._state.daemons[daemon.name] = process
            self._state.save(self._folder)
        return child

    def _await_resource_manager(self) -> None:
        self._await("resourcemanager", "answer", lambda: web.gpus_by_node(self._state) is not None)

    def _await_node_manager(self, name: str, since: float = 0) -> None:
        port = self._state.ports[f"{name}.address"]
        self._await(
            name,
            f"register with {settings.GPUS_PER_NODE} GPUs",
            lambda: web.gpus_by_node(self._state, since).get(port) == settings.GPUS_PER_NODE,
        )

    def _await(self, name: str, goal: str, reached: Callable[[], bool]) -> None:
        while True:
            # A daemon that is still starting refuses, drops or garbles requests.
            with suppress(OSError, ValueError, http.client.HTTPException):
                if reached():
                    return
            for other, child in self._children.items():
                if child.poll():
                    raise self._failure(other, f"exited with code {child.returncode}")
            if time.monotonic() > self._deadline:
                raise self._failure(name, f"did not {goal} within {_START_TIMEOUT_S} s")
            time.sleep(0.2)

    def _failure(self, name: str, problem: str) -> SandboxError:
        return SandboxError(f"{name} {problem}\n{last_lines(self._folder.logs / f'{name}.log')}")
