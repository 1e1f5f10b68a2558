"""The sandbox as a test sees it: its commands, its REST interfaces and its files."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from no_proxy import send
from repository import SANDBOX_SCRIPT
from webhdfs import WebHDFS


@dataclass(frozen=True)
class Sandbox:
    """Real HDFS and YARN daemons, used as the ordinary user `trainer`."""

    env: dict[str, str]

    @classmethod
    def at(cls, folder: str | Path) -> Sandbox:
        """The sandbox in a folder, which need not be up yet."""
        # The caller's variables may belong to a real cluster.
        foreign = ("HADOOP_", "YARN_", "KRB5")
        env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        return cls({**env, "TREADLE_SANDBOX_DIR": str(folder)})

    def is_up_with(self, flags: list[str]) -> bool:
        return self.run(SANDBOX_SCRIPT, "fits", *flags, check=False).returncode == 0

    def up(self, flags: list[str]) -> Sandbox:
        """Starts the daemons unless they are up, and adds the variables that lead to them."""
        self.run(SANDBOX_SCRIPT, "up", *flags, timeout=1500)  # It may have to fetch Hadoop.
        lines = map(shlex.split, self.run(SANDBOX_SCRIPT, "env").stdout.splitlines())
        exported = (assignment.split("=", 1) for verb, assignment in lines if verb == "export")
        return self.with_env(**dict(exported))

    def with_env(self, **variables: str) -> Sandbox:
        return Sandbox({**self.env, **variables})

    def as_user(self, name: str) -> Sandbox:
        """`analyst` is another ordinary user, and `hdfs` and `yarn` are the administrators."""
        if "HADOOP_USER_NAME" in self.env:
            return self.with_env(HADOOP_USER_NAME=name)
        cache = self.folder / "kerberos" / f"{name}.ccache"
        return self.with_env(
            KRB5CCNAME=f"FILE:{cache}", TREADLE_SANDBOX_KEYTAB=str(self.keytab(name))
        )

    @property
    def folder(self) -> Path:
        return Path(self.env["TREADLE_SANDBOX_DIR"])

    def keytab(self, user: str = "trainer") -> Path:
        return self.folder / "kerberos" / f"{user}.keytab"

    def log(self, daemon: str) -> str:
        return (self.folder / "logs" / f"{daemon}.log").read_text(errors="replace")

    def control(self, *args: str) -> None:
        self.run(SANDBOX_SCRIPT, *args)

    def active(self, role: str) -> str:
        """Names the active `namenode` or `resourcemanager` of an --ha sandbox."""
        status = self.run(SANDBOX_SCRIPT, "status", check=False).stdout
        return re.search(rf"({role}\d) .* active", status)[1]

    @property
    def hdfs(self) -> WebHDFS:
        """For a sandbox without --kerberos and --ha. On the others, run `hdfs dfs`."""
        return WebHDFS(self.port("namenode.http-address"), self.env["HADOOP_USER_NAME"])

    def ask_yarn(self, path: str) -> dict:
        """Returns what the active ResourceManager's REST API has at /ws/v1/cluster/PATH."""
        manager = "resourcemanager"
        if self._record["mode"]["ha"]:
            manager = self.active(manager)
        port = self.port(f"{manager}.webapp.address")
        return json.loads(send("GET", f"http://127.0.0.1:{port}/ws/v1/cluster/{path}"))

    def application(self, application_id: str) -> dict:
        """The ResourceManager's report of an application, with the number of its `attempts`."""
        report = self.ask_yarn(f"apps/{application_id}")["app"]
        attempts = self.ask_yarn(f"apps/{application_id}/appattempts")["appAttempts"]["appAttempt"]
        return {**report, "attempts": len(attempts)}

    def await_open_ask(self, application_id: str) -> None:
        """Waits until a master has asked for a container. The test's own timeout bounds that."""
        while True:
            report = self.application(application_id)
            asks = report.get("resourceRequests") or []
            if report["state"] == "RUNNING" and any(ask["numContainers"] for ask in asks):
                return
            assert report["finalStatus"] == "UNDEFINED", report["diagnostics"]
            time.sleep(0.1)

    def await_idle(self) -> None:
        """Waits until YARN has taken back the containers of all earlier jobs."""
        deadline = time.monotonic() + 60
        while self.ask_yarn("metrics")["clusterMetrics"]["containersAllocated"]:
            assert time.monotonic() < deadline, self.ask_yarn("apps?states=RUNNING")
            time.sleep(0.1)

    def port(self, service: str) -> int:
        return self._record["ports"][service]

    @property
    def _record(self) -> dict:
        return json.loads((self.folder / "hadoop-sandbox.json").read_text())

    def run(
        self, *args: str | Path, check: bool = True, timeout: float = 300
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command against the sandbox, capturing its output."""
        command = [str(arg) for arg in args]
        result = subprocess.run(
            command,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
        if check and result.returncode != 0:
            pytest.fail(
                f"{shlex.join(command)} exited with {result.returncode}\n"
                f"--- stdout\n{result.stdout}\n--- stderr\n{result.stderr}"
            )
        return result
