"""Runs the Go tests that have a build tag, because they need servers that pytest starts."""

import re
import subprocess

from repository import REPOSITORY


def run_go_tests(tag: str, folder: str, env: dict[str, str], *, race: bool = True) -> None:
    """Runs the tests below a folder whose files have this tag. `make test-go` runs the rest."""
    packages = set()
    names = set()
    for file in (REPOSITORY / folder).rglob("*_test.go"):
        source = file.read_text()
        if re.search(rf"^//go:build {tag}$", source, re.MULTILINE):
            found = re.findall(r"^func (Test\w+)\(\w+ \*testing\.T\)", source, re.MULTILINE)
            if found:
                packages.add(file.parent)
                names.update(found)
    assert names, f"no test in {folder} has the tag {tag}"
    flags = ["-v", "-count=1", "-vet=off", f"-tags={tag}", f"-run=^({'|'.join(sorted(names))})$"]
    # One package at a time, since their tests share the servers.
    command = ["go", "test", *flags, f"-race={race}", "-p=1", *sorted(packages)]
    ended = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert set(re.findall(r"^--- PASS: (\w+)", ended.stdout, re.MULTILINE)) == names, ended.stdout
