"""What the tests of PyTorch and its trainers share."""

import json
import os
import subprocess

import pytest

from repository import REPOSITORY, TOOLS

PYTHON = TOOLS / "pytorch" / "bin" / "python"
LOOPBACK = "--shell_env=GLOO_SOCKET_IFNAME=lo"
SKEWED = [900, 40, 0, 1, 100]
ROWS = list(range(sum(SKEWED)))
# This is the step after which tasks/torch_ranks.py saves its state.
SAVED_STEP = 3


def write_rows(folder):
    if not PYTHON.exists():
        pytest.fail("PyTorch is not installed; run `make test-setup`")
    folder.mkdir()
    first = 0
    for part, count in enumerate(SKEWED):
        lines = "".join(f"{i},0.5\n" for i in range(first, first + count))
        (folder / f"part-{part}").write_text("id,x\n" + lines)
        first += count


def run(confinement, *command, cwd=None):
    """Runs a command outside a job, confined as a job's tasks are, and returns its output."""
    variables = dict(flag.split("=", 2)[1:] for flag in [*confinement, LOOPBACK])
    ended = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **variables, "PYTHONPATH": str(REPOSITORY / "python")},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout
    return ended.stdout


def ids_in(epochs):
    return sorted(i for steps in epochs for step in steps for i in step)


def check_epochs(root, name, count):
    """Returns each rank's epochs, once it has checked that they have equal steps."""
    ranks = [json.loads((root / f"{name}-{rank}.json").read_text()) for rank in range(count)]
    for epochs in zip(*ranks, strict=True):
        assert len({len(steps) for steps in epochs}) == 1
    return ranks


def check_ranks(root, first, second):
    """Checks two runs of tasks/torch_ranks.py, of which the second has resumed the first."""
    before, after = check_epochs(root, "first", first), check_epochs(root, "second", second)
    assert [ids_in(epochs) for epochs in zip(*before, strict=True)] == [ROWS, ROWS]
    trained = [epochs[0][:SAVED_STEP] for epochs in before]
    assert ids_in(trained + [epochs[0] for epochs in after]) == ROWS
    assert ids_in(epochs[1] for epochs in after) == ROWS
    if first == second:
        assert after == [[epochs[0][SAVED_STEP:], epochs[1]] for epochs in before]
    scores = root / "first-scores"
    parts = sorted(scores.glob("part-*"))
    assert [int(line) for part in parts for line in part.read_text().split()[1:]] == ROWS
    assert (scores / "_SUCCESS").exists()
