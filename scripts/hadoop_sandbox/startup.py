"""Starting daemons in an order that works, and waiting until they are usable."""

from __future__ import annotations

import http.client
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from . import SandboxError, ha, kerberos, settings, web
from .files import last_lines
from .jvm import Runtime
from .mode import DATA_NODE, KDC, NAME_NODE, NODE_MANAGER, RESOURCE_MANAGER, role_of
from .processes import Process
from .state import Folder, State

_TIMEOUT_S = 300


class Startup:
    def __init__(self, folder: Folder, state: State, runtime: Runtime) -> None:
        self._folder = folder
        self._state = state
        self._runtime = runtime
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._began = time.time()
        self._deadline = time.monotonic() + _TIMEOUT_S

    def first(self) -> None:
        """Start a cluster that has no data yet."""
        mode = self._state.mode
        if mode.kerberos:
            self._start_kdc()
        formatted, *others = mode.daemons(NAME_NODE)
        formatting = self._spawn(formatted, "-format", "-nonInteractive")
        for name in mode.daemons(RESOURCE_MANAGER, NODE_MANAGER):
            self._spawn(name)
        self._await(formatted, "format its storage", lambda: formatting.poll() == 0)
        for name in others:
            homes = self._folder.daemons
            shutil.copytree(homes / formatted / "data", homes / name / "data")
        for name in mode.daemons(NAME_NODE, DATA_NODE):
            self._spawn(name)

        for name, goal, create in (
            (self._await_hdfs(), "its folders", web.create_folders),
            (self._await_yarn(), "its label", web.create_label),
        ):
            try:
                create(self._state, name)
            except OSError as error:
                raise self._failure(name, f"did not create {goal} ({error})") from error

    def again(self, daemons: list[str]) -> None:
        """Start daemons that have run before."""
        if KDC in daemons:
            self._start_kdc()
        for name in daemons:
            if name != KDC:
                self._spawn(name)
        roles = {role_of(name) for name in daemons}
        if roles & {NAME_NODE, DATA_NODE}:
            self._await_hdfs()
        if roles & {RESOURCE_MANAGER, NODE_MANAGER}:
            self._await_yarn()

    def await_active(self, role: str) -> str:
        """Return the active NameNode or ResourceManager, having promoted one if need be."""
        started = self._expected(role)
        for name in started:
            self._await(name, "answer", partial(self._has_started, name))
        if active := web.active(self._state, role):
            return active
        ha.promote(self._folder, self._state, started[0])
        return started[0]

    def _has_started(self, name: str) -> bool:
        usable = ("active", "standby") if self._state.mode.ha else ("active",)
        return web.ha_state(self._state, name) in usable

    def _expected(self, role: str) -> list[str]:
        """Return a role's daemons, but for those that were stopped and are to stay so."""
        wanted = {*self._state.running(role), *self._children}
        return [name for name in self._state.mode.daemons(role) if name in wanted]

    def _start_kdc(self) -> None:
        self._record(KDC, kerberos.start_kdc(self._folder))
        self._await(KDC, "listen", partial(kerberos.kdc_listens, self._state))
        kerberos.log_in(self._folder)

    def _await_hdfs(self) -> str:
        state = self._state
        active = self.await_active(NAME_NODE)
        name_nodes, data_nodes = self._expected(NAME_NODE), self._expected(DATA_NODE)
        for name in data_nodes:
            self._await(name, "report its disk", partial(web.serves, state, name, name_nodes))
        # Safe mode lasts until the blocks have been reported.
        if data_nodes == state.mode.daemons(DATA_NODE):
            for name in name_nodes:
                self._await(name, "leave safe mode", partial(web.left_safe_mode, state, name))
        return active

    def _await_yarn(self) -> str:
        active = self.await_active(RESOURCE_MANAGER)
        goal = f"register with {self._gpus_per_node} GPUs"
        for name in self._expected(NODE_MANAGER):
            self._await(name, goal, partial(self._has_registered, name, active))
        return active

    @property
    def _gpus_per_node(self) -> int:
        knows_gpus = self._state.mode.settings.get("yarn.resource-types") != ""
        return settings.GPUS_PER_NODE if knows_gpus else 0

    def _has_registered(self, name: str, manager: str) -> bool:
        gpus = web.gpus_by_node(self._state, manager, self._began if name in self._children else 0)
        return gpus.get(self._state.ports[f"{name}.address"]) == self._gpus_per_node

    def _spawn(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        return self._record(name, self._runtime.start(name, self._folder, *arguments))

    def _record(self, name: str, child: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
        self._children[name] = child
        # One that has exited already, as formatting may have, is judged by its exit code.
        if process := Process.of(child.pid):
            self._state.daemons[name] = process
            self._state.save(self._folder)
        return child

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
                raise self._failure(name, f"did not {goal} within {_TIMEOUT_S} s")
            time.sleep(0.2)

    def _failure(self, name: str, problem: str) -> SandboxError:
        return SandboxError(f"{name} {problem}\n{last_lines(self._folder.log(name))}")
