"""A feed under real torchdata, Lightning, Accelerate and JAX, and under a new master."""

import json
import re
import textwrap
import uuid

import pytest

from pytorch import LOOPBACK, ROWS, check_epochs, ids_in, run, write_rows
from repository import TASKS, TOOLS

PYTHON = TOOLS / "trainers" / "bin" / "python"
IN_A_JOB = [f"--src_dir={TASKS}", "--conf=tony.application.framework=pytorch", LOOPBACK]
TORCHRUN = "-m torch.distributed.run --nproc-per-node=2"


@pytest.fixture
def root(tmp_path):
    if not PYTHON.exists():
        pytest.fail("the trainers are not installed; run `make soak-setup`")
    write_rows(tmp_path / "rows")
    (tmp_path / "lists").write_text("a\x011\x022\n" * 100)
    return tmp_path


def check_two_epochs(root, name, count):
    ranks = check_epochs(root, name, count)
    assert [ids_in(epochs) for epochs in zip(*ranks, strict=True)] == [ROWS, ROWS]
    return ranks


def test_a_stateful_loader_resumes_from_anywhere(confinement, root):
    assert "resumed 168" in run(confinement, PYTHON, TASKS / "torch_stateful.py", root / "rows")


def test_the_stateful_loaders_of_two_ranks_resume_from_anywhere(local, root):
    command = f"--executes={PYTHON} {TORCHRUN} torch_stateful.py {root}/rows"
    assert local.start(*IN_A_JOB, command, worker=1).finish().count("resumed 96") == 2


def test_a_task_whose_rank_is_killed_restarts_and_resumes_exactly(local, root):
    command = f"--executes={PYTHON} {TORCHRUN} torch_resume.py {root}/rows {root}"
    whole = local.start(*IN_A_JOB, f"{command}/whole.pt", worker=1).finish()
    restarts = "--conf=treadle.worker.max-restarts=1"
    killed = local.start(*IN_A_JOB, f"{command}/killed.pt 11", restarts, worker=1).finish()
    assert "resumed in epoch 1 after step 8" in killed
    weights = re.findall(r"weights ([0-9a-f]{64})", whole + killed)
    assert weights == weights[:1] * 4


def test_lightning_resumes_from_each_of_its_checkpoints(confinement, root):
    output = run(confinement, PYTHON, TASKS / "torch_lightning.py", root, "each", 1, 0, cwd=root)
    assert output.count("resumed from") == 24


@pytest.mark.parametrize("workers", [0, 1])
def test_a_ledger_waits_for_lightnings_last_step(confinement, root, workers):
    (root / "fit.py").write_text(
        """
import sys, lightning, torch, treadle

class Model(lightning.LightningModule):
    def training_step(self, batch):
        if self.trainer.is_last_batch and sys.argv[2] == "fail":
            raise MemoryError
        print("trained", batch["id"].tolist())

    def configure_optimizers(self):
        return torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))])

rows = treadle.Feed("rows", batch_size=300, ledger="ledger").torch()
loader = torch.utils.data.DataLoader(rows, None, num_workers=int(sys.argv[1]))
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(Model(), loader)
"""
    )
    fit = f"{PYTHON} fit.py {workers}"
    output = run(confinement, "sh", "-c", f"! {fit} fail && {fit} succeed", cwd=root)
    assert set(ids_in([map(json.loads, re.findall(r"trained (\[.*)", output))])) == set(ROWS)
    code = "import treadle; print(list(treadle.Feed('rows', batch_size=1, ledger='ledger')))"
    assert run(confinement, PYTHON, "-c", code, cwd=root) == "[]\n"


def test_lightnings_own_ranks_share_rows_and_resume_outside_a_job(confinement, root):
    script = [PYTHON, TASKS / "torch_lightning.py", root]
    run(confinement, *script, "first", 2, 0, cwd=root)
    before = check_two_epochs(root, "first", 2)
    run(confinement, *script, "second", 2, 0, root / "first" / "step=2.ckpt", cwd=root)
    assert check_epochs(root, "second", 2) == [[first[2:], second] for first, second in before]


@pytest.mark.parametrize(
    ("command", "devices"),
    [
        pytest.param(f"{PYTHON}", 1, id="a rank in each task"),
        pytest.param(f"unset LOCAL_RANK; {PYTHON}", 2, id="its own launcher"),
        pytest.param(f"{PYTHON} {TORCHRUN}", 2, id="torchrun"),
    ],
)
def test_lightning_in_a_job(local, root, command, devices):
    command = f"--executes={command} torch_lightning.py {root} job {devices} 1"
    local.start(*IN_A_JOB, command, chief=1, worker=1).finish()
    check_two_epochs(root, "job", 2 * devices)


# Accelerate's launcher starts several ranks only as it does for GPUs. The script keeps to the CPU.
LAUNCH = (
    "-m accelerate.commands.launch --multi_gpu --num_processes 4 --num_machines $WORLD_SIZE "
    "--machine_rank $NODE_RANK --main_process_ip $MASTER_ADDR --main_process_port $MASTER_PORT"
)


@pytest.mark.parametrize(
    ("launcher", "workers", "ranks"),
    [("", 1, 1), ("", 2, 2), (LAUNCH, 2, 4)],
    ids=["alone", "a rank in each task", "its own launcher"],
)
def test_accelerate_in_a_job(local, root, launcher, workers, ranks):
    command = f"--executes={PYTHON} {launcher} torch_accelerate.py {root} job"
    local.start(*IN_A_JOB, command, worker=workers).finish()
    check_two_epochs(root, "job", ranks)


def test_jax_trains_on_numpy_batches(local, root):
    code = """
        import jax, treadle

        @jax.jit
        def step(slope, batch):
            def loss(slope):
                return ((slope * batch["x"] - 3 * batch["x"]) ** 2 * batch["real"]).mean()
            return slope - jax.grad(loss)(slope), (batch["id"] * batch["real"]).sum()

        names = {"id": treadle.Feature("int32"), "x": treadle.Feature("float32")}
        feed = treadle.Feed("rows", names, batch_size=8, shuffle=True, tail="pad", weight="real")
        slope, sums = 0.0, []
        for batch in feed:  # JAX returns before it has read the batch, which must stay as it is
            slope, total = step(slope, batch)
            sums.append(total)
        print(f"slope {slope:.2f}, sum {sum(map(int, sums))}")
    """
    flags = [f"--python_binary_path={PYTHON}", "--shell_env=JAX_PLATFORMS=cpu"]
    output = local.start_script(code, *flags, worker=2).finish()
    sums = re.findall(r"slope 3\.00, sum (\d+)", output)
    assert (len(sums), sum(map(int, sums))) == (2, sum(ROWS))


def test_ranks_go_on_under_a_new_master(yarn, sandbox, root):
    code = """
        import os, sys, time, torch, treadle
        torch.distributed.init_process_group("gloo")
        feed = treadle.Feed(sys.argv[1], batch_size=2, shuffle=True, weight="real")
        ids = []
        for step, batch in enumerate(feed.torch()):
            ids += batch["id"][batch["real"] == 1].tolist()
            if step == 20 and torch.distributed.get_rank() == 0:
                print("paused")
                while not os.path.exists(sys.argv[2]):
                    time.sleep(0.05)
            torch.distributed.barrier()
        sys.stdout.write(f"took {ids}\\n")
        torch.distributed.destroy_process_group()
    """
    folder = f"ranks-{uuid.uuid4().hex}"
    sandbox.hdfs.put(root / "rows", folder)
    (root / "src").mkdir()
    (root / "src" / "task.py").write_text(textwrap.dedent(code))
    command = f"--executes={PYTHON} {TORCHRUN} task.py {folder} {root}/go-on"
    job = yarn.start(f"--src_dir={root}/src", *IN_A_JOB[1:], command, worker=2)
    job.await_line("paused")
    job.kill_master()
    (root / "go-on").touch()
    output = job.finish()
    assert output.count("paused") == 1
    assert ids_in([map(json.loads, re.findall(r"took (.*)", output))]) == ROWS
