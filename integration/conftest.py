"""Fixtures shared by the integration tests."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
SANDBOX_SCRIPT = REPOSITORY / "scripts" / "sandbox"


@dataclass(frozen=True)
class Sandbox:
    """Real HDFS and YARN daemons, used as the ordinary user `trainer`."""

    env: dict[str, str]

    def with_env(self, **variables: str) -> Sandbox:
        return Sandbox({**self.env, **variables})

    def run(
        self, *args: str | Path, check: bool = True, timeout: float = 300
    ) -> subprocess.CompletedProcess[str]:
        """Run a command against the sandbox, capturing its output."""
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


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """The sandbox in TREADLE_SANDBOX_DIR if that is up, and otherwise one for this test run."""
    # The caller's Hadoop variables may belong to a real cluster.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("HADOOP_", "YARN_"))}
    box = Sandbox(env)
    borrowed = (
        bool(env.get("TREADLE_SANDBOX_DIR"))
        and box.run(SANDBOX_SCRIPT, "status", check=False).returncode == 0
    )
    try:
        if not borrowed:
            env["TREADLE_SANDBOX_DIR"] = str(tmp_path_factory.mktemp("sandbox"))
            box.run(SANDBOX_SCRIPT, "up", timeout=1500)  # The first run also fetches Hadoop.
        for line in box.run(SANDBOX_SCRIPT, "env").stdout.splitlines():
            name, _, value = shlex.split(line)[1].partition("=")
            env[name] = value
        yield box
    finally:
        if not borrowed:
            box.run(SANDBOX_SCRIPT, "down")


@pytest.fixture(scope="session")
def stand_in_jar(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The launcher's jar with a bin/treadle that runs the shell code in the variable STAND_IN."""
    folder = tmp_path_factory.mktemp("stand-in")
    command = folder / "bundle" / "bin" / "treadle"
    module = folder / "bundle" / "python" / "treadle" / "a module.py"
    for file, content in ((command, '#!/bin/sh\neval "$STAND_IN"\n'), (module, "carried = True\n")):
        file.parent.mkdir(parents=True)
        file.write_text(content)
    command.chmod(0o755)
    jar = folder / "treadle.jar"
    build = [REPOSITORY / "scripts" / "build-jar", folder / "bundle", jar]
    subprocess.run(build, check=True, timeout=120)
    return jar
