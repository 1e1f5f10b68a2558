"""The jar on plain Java, with a shell script in place of the binary, and the launch benchmark."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from repository import JAR, REPOSITORY

TONY = "com.linkedin.tony.cli.ClusterSubmitter"
BUILD_JAR = REPOSITORY / "scripts" / "build-jar"
PRINT_ARGUMENTS = 'for word; do printf "%s|" "$word"; done'
PRINT_FILES = 'printf %s "$TREADLE_CLASSPATH_FILES"'
TIMEOUT_S = 60


@dataclass
class Java:
    jar: Path
    env: dict[str, str]

    def run(
        self, script: str, *args: str | Path, cwd: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["java", *args],
            cwd=cwd,
            env={**self.env, "STAND_IN": script},
            input="typed",
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_S,
            check=False,
        )


@pytest.fixture
def java(stand_in_jar: Path, tmp_path: Path) -> Iterator[Java]:
    """Also checks that the launcher leaves nothing in its temporary folder."""
    temporary = tmp_path / "temporary files"
    temporary.mkdir()
    # Java announces these variables on stderr.
    env = {k: v for k, v in os.environ.items() if not ("JAVA" in k and k.endswith("_OPTIONS"))}
    yield Java(stand_in_jar, {**env, "TMPDIR": str(temporary), "LC_ALL": "C.UTF-8"})
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ([], "submit|"),
        (["status", "--json"], "status|--json|"),
        (["--src_dir", "a b", "", "$x 数"], "submit|--src_dir|a b||$x 数|"),
        ([TONY, "-executes", TONY], f"submit|-executes|{TONY}|"),
        ([TONY], "submit|"),
        ([TONY, "status"], "status|"),
    ],
)
def test_arguments(java: Java, given: list[str], passed: str) -> None:
    result = java.run(PRINT_ARGUMENTS, "-jar", java.jar, *given)
    assert (result.returncode, result.stdout, result.stderr) == (0, passed, "")


@pytest.mark.parametrize("option", ["-cp", "-jar"])  # `yarn jar` passes the name on as -jar does
@pytest.mark.parametrize(
    ("name", "passed"),
    [
        (TONY, "submit|-executes|x|"),
        ("com.linkedin.tony.TonyClient", "submit|-executes|x|"),
        ("com.linkedin.tony.cli.LocalSubmitter", "submit|--local|-executes|x|"),
    ],
)
def test_tonys_entry_points(java: Java, option: str, name: str, passed: str) -> None:
    result = java.run(PRINT_ARGUMENTS, option, java.jar, name, "-executes", "x")
    assert (result.returncode, result.stdout, result.stderr) == (0, passed, "")


@pytest.mark.parametrize("option", ["-cp", "-jar"])
def test_notebooks_are_refused(java: Java, option: str) -> None:
    result = java.run("echo ran", option, java.jar, "com.linkedin.tony.cli.NotebookSubmitter")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("treadle: NotebookSubmitter is not supported")


def test_an_argument_that_the_locale_would_corrupt_is_refused(java: Java) -> None:
    java.env["LC_ALL"] = "C"
    result = java.run(PRINT_ARGUMENTS, "-jar", java.jar, "données")
    assert (result.returncode, result.stdout) == (1, "")
    assert "set LC_ALL=C.UTF-8" in result.stderr


def test_stdio_and_exit_code_pass_through(java: Java) -> None:
    result = java.run("cat; echo complaint >&2; exit 255", "-jar", java.jar)
    assert (result.returncode, result.stdout, result.stderr) == (255, "typed", "complaint\n")


def test_the_bundle_is_unpacked_privately(java: Java) -> None:
    script = """cd "${0%/bin/treadle}"; cat python/treadle/*
                stat -c %a bin/treadle python/treadle/* "$TMPDIR"/*"""
    assert java.run(script, "-jar", java.jar).stdout == "carried = True\n755\n644\n700\n"


def test_configuration_on_the_classpath_is_passed_on(java: Java, tmp_path: Path) -> None:
    folder = tmp_path / "site files"
    folder.mkdir()
    (folder / "core-site.xml").write_text("from the folder\n")
    with zipfile.ZipFile(tmp_path / "conf.jar", "w") as jar:
        jar.writestr("core-site.xml", "shadowed\n")
        jar.writestr("tony.xml", "from the jar\n")
    script = 'IFS=:; for file in $TREADLE_CLASSPATH_FILES; do echo "$file"; cat "$file"; done'
    result = java.run(script, "-cp", f"{java.jar}:{folder}:{tmp_path / 'conf.jar'}", TONY)
    core, core_text, tony, tony_text = result.stdout.splitlines()
    assert (core, core_text) == (str(folder / "core-site.xml"), "from the folder")
    assert (Path(tony).name, tony_text) == ("tony.xml", "from the jar")


@pytest.mark.parametrize(("entry", "found"), [(":.", True), (":", True), ("", False)])
def test_tony_xml_in_the_working_folder_counts_only_on_the_classpath(
    java: Java, tmp_path: Path, entry: str, found: bool
) -> None:
    (tmp_path / "tony.xml").touch()
    result = java.run(PRINT_FILES, "-cp", f"{java.jar}{entry}", TONY, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, str(tmp_path / "tony.xml") if found else "")


def test_tony_xml_is_found_through_the_context_class_loader(java: Java, tmp_path: Path) -> None:
    (tmp_path / "tony.xml").touch()
    (tmp_path / "Scheduler.java").write_text(
        """import java.net.*;
        public class Scheduler {
          public static void main(String[] args) throws Exception {
            URL[] folders = {new java.io.File(args[0]).toURI().toURL()};
            Thread.currentThread().setContextClassLoader(new URLClassLoader(folders));
            com.linkedin.tony.cli.ClusterSubmitter.main(new String[0]);
          }
        }"""
    )
    classes = tmp_path / "classes"
    classes.mkdir()
    build = ["javac", "-cp", java.jar, "-d", classes, tmp_path / "Scheduler.java"]
    subprocess.run(build, check=True, timeout=TIMEOUT_S)
    result = java.run(PRINT_FILES, "-cp", f"{java.jar}:{classes}", "Scheduler", tmp_path)
    assert (result.returncode, result.stdout) == (0, str(tmp_path / "tony.xml"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_lets_the_command_clean_up(java: Java, number: signal.Signals) -> None:
    # The pause shows that the launcher waits, and keeps the bundle while it does.
    script = """trap 'kill $!; sleep 0.5; test -e "$0" && echo cleaned up; exit 7' TERM
                sleep 60 & echo ready; wait"""
    with subprocess.Popen(
        ["java", "-jar", java.jar],
        env={**java.env, "STAND_IN": script},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test run in the background or under nohup would pass on an ignored signal.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as launcher:
        try:
            assert select.select([launcher.stdout], [], [], TIMEOUT_S)[0]
            assert launcher.stdout.readline() == "ready\n"
            launcher.send_signal(number)
            assert launcher.communicate(timeout=TIMEOUT_S)[0] == "cleaned up\n"
            assert launcher.returncode == 7
        finally:
            with suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-Dos.name=Plan 9", "runs only on Linux, and this is Plan 9"),
        ("-Dos.arch=riscv64", "has no build for linux-riscv64"),
    ],
)
def test_a_wrong_platform_is_named(java: Java, option: str, message: str) -> None:
    result = java.run("true", option, "-jar", java.jar)
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_an_unusable_temporary_folder_is_named(java: Java, tmp_path: Path) -> None:
    java.env["TMPDIR"] = str(tmp_path / "absent")
    result = java.run("true", "-jar", java.jar)
    assert result.returncode == 1
    assert f"cannot create a folder in {tmp_path / 'absent'}; set TMPDIR" in result.stderr


def test_the_classes_run_on_java_8(stand_in_jar: Path) -> None:
    with zipfile.ZipFile(stand_in_jar) as jar:
        versions = {jar.read(name)[7] for name in jar.namelist() if name.endswith(".class")}
    assert versions == {52}


def test_bundles_are_filed_by_the_architecture_of_their_binary(tmp_path: Path) -> None:
    binaries = {
        "amd64": b"\x7fELF" + bytes(14) + b">\0",
        "arm64": b"\x7fELF" + bytes(14) + b"\xb7\0",
    }
    bundles = [tmp_path / "first", tmp_path / "second"]
    for bundle, header in zip(bundles, binaries.values(), strict=True):
        (bundle / "bin").mkdir(parents=True)
        (bundle / "bin" / "treadle").write_bytes(header)
        (bundle / "bin" / "treadle").chmod(0o755)
    subprocess.run([BUILD_JAR, *bundles, tmp_path / "out.jar"], check=True, timeout=TIMEOUT_S)
    with zipfile.ZipFile(tmp_path / "out.jar") as jar:
        assert {arch: jar.read(f"bundle/linux-{arch}/bin/treadle") for arch in binaries} == binaries


def test_the_launch_benchmark_with_treadle_in_tonys_place(sandbox, tmp_path: Path) -> None:
    flags = ["--pairs=1", f"--tony-jar={JAR}", f"--folder={tmp_path}"]
    printed = sandbox.run(sys.executable, REPOSITORY / "bench/launch.py", *flags).stdout
    figures = json.loads((tmp_path / "launch.json").read_text())
    (theirs,), (ours,), (direct,) = figures["seconds"].values()
    assert f"{theirs / ours:.1f}x" in printed
    assert f"{theirs / direct:.1f}x" in printed
    (theirs,), (ours,) = figures["memory"].values()
    for part in ("master", "runner"):
        assert 0.5 < theirs[part]["resident_bytes"] / ours[part]["resident_bytes"] < 2
