"""Runs each guide's examples in order, in one shell and an empty folder, as its reader would.

A comment on the line above a block says what to do with it:

    (none)                    Run an `sh` or a `python` block. Any other kind is left alone.
    <!-- file: train.py -->   Save it under that name.
    <!-- append: train.py --> Add it to the end of that file.
    <!-- output -->           The block before it printed these lines, in any order. `...` stands
                              for any text, and any run of spaces for any other.
    <!-- fails -->            Run it, and expect an exit code other than 0.
    <!-- not run: WHY -->     Leave it alone, as it needs a cloud or a GPU, for example.

A guide with the comment `<!-- needs: hadoop -->` runs with the sandbox as its cluster, and one with
`<!-- needs: pytorch -->` has PyTorch's Python in place of TensorFlow's.
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

REPOSITORY = Path(__file__).resolve().parents[2]
GUIDES = sorted((REPOSITORY / "docs" / "guides").glob("*.md"))
END_OF_STEP = "--- end of step"
VERBS = ("", "file", "append", "output", "fails", "not run", "needs")


@dataclass
class Step:
    line: int
    command: str
    expected: list[str] = field(default_factory=list)


def steps_of(guide):
    steps, note = [], ""
    for token in MarkdownIt("commonmark").parse(guide.read_text()):
        if token.type == "fence":
            add_block(steps, token, *note.partition(": ")[::2])
        comment = re.fullmatch(r"<!-- (.*) -->\n", token.content)
        note = comment[1] if comment and token.type == "html_block" else ""
    return steps


def add_block(steps, block, verb, argument):
    assert verb in VERBS, f"unknown comment: {verb}"
    line, text = block.map[0] + 1, shlex.quote(block.content)
    if verb == "file":
        folder, name = shlex.quote(str(Path(argument).parent)), shlex.quote(argument)
        steps.append(Step(line, f"mkdir -p {folder}; printf %s {text} >{name}"))
    elif verb == "append":
        steps.append(Step(line, f"printf %s {text} >>{shlex.quote(argument)}"))
    elif verb == "output":
        steps[-1].expected += block.content.splitlines()
    elif verb != "not run" and block.info in ("sh", "python"):
        command = block.content if block.info == "sh" else f"python -c {text}\n"
        if verb == "fails":
            command = f"if {{\n{command}}}; then echo 'it should have failed'; exit 1; fi"
        steps.append(Step(line, command))


def has_line(output, expected):
    pattern = ".*".join(re.escape(part.strip()) for part in " ".join(expected.split()).split("..."))
    return any(re.fullmatch(pattern, " ".join(line.split())) for line in output.splitlines())


def follow(guide, folder, env):
    steps = steps_of(guide)
    assert any(step.expected for step in steps), "a guide shows the output of an example that runs"
    script = "".join(f"{step.command}\necho '{END_OF_STEP}'\n" for step in steps)
    home, log = folder / "home", folder / "log"
    home.mkdir()
    (home / "dist").symlink_to(REPOSITORY / "dist")
    (home / "examples").symlink_to(REPOSITORY / "examples")
    python = Path(sys.executable).parent
    if "<!-- needs: pytorch -->" in guide.read_text():
        python = REPOSITORY / ".tools" / "pytorch" / "bin"
        env = {**env, "PYTHONPATH": str(REPOSITORY / "python")}
    path = f"{REPOSITORY / 'bin'}:{python}:{env['PATH']}"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-c", script],
            env={**env, "PATH": path, "HOME": str(home), "TMPDIR": str(folder)},
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        shell.wait()  # The test's own timeout bounds the wait.
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)
    *outputs, rest = log.read_text(errors="replace").split(f"{END_OF_STEP}\n")
    assert len(outputs) == len(steps), f"{guide.name}:{steps[len(outputs)].line} failed:\n{rest}"
    for step, output in zip(steps, outputs, strict=True):
        missing = [line for line in step.expected if line.strip() and not has_line(output, line)]
        assert not missing, f"{guide.name}:{step.line} did not print {missing}, but:\n{output}"


def guides(*, on_hadoop):
    chosen = [g for g in GUIDES if ("<!-- needs: hadoop -->" in g.read_text()) == on_hadoop]
    return pytest.mark.parametrize("guide", chosen, ids=lambda guide: guide.stem)


@pytest.fixture
def confined(confinement, tmp_path):
    """The variables that keep a guide's processes to loopback, and its jobs' tasks too."""
    pairs = [flag.removeprefix("--shell_env=") for flag in confinement]
    setting = f"<name>tony.execution.envs</name><value>{','.join(pairs)}</value>"
    site = f"<configuration><property>{setting}</property></configuration>"
    (tmp_path / "tony-site.xml").write_text(site)
    return {"TONY_CONF_DIR": str(tmp_path), **dict(pair.split("=", 1) for pair in pairs)}


@guides(on_hadoop=False)
def test_a_guide_works_without_hadoop(guide, tmp_path, confined):
    follow(guide, tmp_path, {"PATH": os.defpath, **confined})


@guides(on_hadoop=True)
def test_a_guide_works_on_hadoop(guide, tmp_path, sandbox, confined):
    # On a gateway, the reader's login name is their Hadoop user.
    follow(guide, tmp_path, {**sandbox.env, **confined, "USER": sandbox.env["HADOOP_USER_NAME"]})
