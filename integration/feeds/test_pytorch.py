"""A feed under real PyTorch."""

import json
import os
import re
import subprocess

import pytest

from repository import REPOSITORY, TASKS, TOOLS

PYTHON = TOOLS / "pytorch" / "bin" / "python"
SKEWED = [900, 40, 0, 1, 100]


@pytest.fixture
def rows(tmp_path):
    if not PYTHON.exists():
        pytest.fail("PyTorch is not installed; run `make test-setup`")
    (tmp_path / "rows").mkdir()
    first = 0
    for part, count in enumerate(SKEWED):
        lines = "".join(f"{i},0.5\n" for i in range(first, first + count))
        (tmp_path / "rows" / f"part-{part}").write_text("id,x\n" + lines)
        first += count
    return list(range(first))


def test_ranks_take_the_same_steps_and_each_row_once(local, rows):
    """The job is not declared as PyTorch's, so only the process group shows what it is."""
    root = local.folder
    local.start(
        f"--src_dir={TASKS}",
        "--executes=ddp.py",
        f"--task_params={root}",
        f"--python_binary_path={PYTHON}",
        "--shell_env=GLOO_SOCKET_IFNAME=lo",
        worker=2,
    ).finish()
    first, second = (json.loads((root / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first["epochs"]) == 2
    for one, other in zip(first["epochs"], second["epochs"], strict=True):
        assert one["steps"] == other["steps"]
        assert sorted(one["ids"] + other["ids"]) == rows
    assert first["weights"] == second["weights"]
    for refusal in first["refusals"] + second["refusals"]:
        assert "give the DataLoader num_workers=0" in refusal
    parts = sorted((root / "scores").glob("part-*"))
    assert [int(line) for part in parts for line in part.read_text().split()[1:]] == rows


def test_a_pytorch_job_pads_before_it_has_a_process_group_but_not_its_evaluator(local, rows):
    output = local.start_script(
        """
        import treadle
        feed = treadle.Feed("rows", batch_size=32)
        print("sizes", sorted({len(batch["id"]) for batch in feed}), feed.stats()["batches"])
        """,
        "--conf=tony.application.framework=pytorch",
        worker=2,
        evaluator=1,
    ).finish()
    said = dict(re.findall(r"^\[(\S+)\] sizes (.*)$", output, re.MULTILINE))
    assert said["worker:0"] == said["worker:1"]
    assert said["worker:0"].startswith("[32] ")
    assert said["evaluator:0"] == f"[{len(rows) % 32}, 32] {len(rows) // 32 + 1}"


def test_ranks_that_would_repeat_each_others_rows_are_refused(tmp_path, rows):
    code = """
import json, sys, torch, treadle
rank = int(sys.argv[1])
store = f"file://{sys.argv[2]}/store"
torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
try:
    iter(treadle.Feed("rows", batch_size=32))
except treadle.Error as error:
    print(error)
advised = {"shard": False, "tail": "pad", "seed": 1}
feed = treadle.Feed("rows", batch_size=32, shuffle=True, weight="real", **advised)
print(json.dumps([batch["id"][rank::2][batch["real"][rank::2] == 1].tolist() for batch in feed]))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY / "python"), "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [PYTHON, "-c", code, str(rank), tmp_path], cwd=tmp_path, env=env, stdout=subprocess.PIPE
        )
        for rank in range(2)
    ]
    try:
        said = [rank.communicate(timeout=120)[0].decode().splitlines()[-2:] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for refusal, _ in said:
        assert 'shard=False, tail="pad" and a seed, and take [rank::world_size]' in refusal
    first, second = (json.loads(steps) for _, steps in said)
    assert len(first) == len(second)
    assert sorted(i for step in first + second for i in step) == rows
