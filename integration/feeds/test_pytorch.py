"""A feed under real PyTorch."""

import json
import re
import uuid

import pytest

from pytorch import LOOPBACK, PYTHON, ROWS, check_ranks, ids_in, run, write_rows
from repository import TASKS

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
IN_A_JOB = [f"--python_binary_path={PYTHON}", "--conf=tony.application.framework=pytorch", LOOPBACK]


@pytest.fixture
def rows(tmp_path):
    write_rows(tmp_path / "rows")
    return ROWS


def test_the_dataset_in_one_process(tmp_path, confinement, rows):
    output = run(confinement, PYTHON, TASKS / "torch_dataset.py", tmp_path)
    assert len(re.findall(r"^passed: ", output, re.MULTILINE)) == 11


def test_ranks_take_the_same_steps_and_each_row_once(local, rows):
    """The job is not declared as PyTorch's, so only the process group shows what it is."""
    root = local.folder
    local.start(
        f"--src_dir={TASKS}",
        "--executes=ddp.py",
        f"--task_params={root}",
        f"--python_binary_path={PYTHON}",
        LOOPBACK,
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
        if treadle.task().type == "evaluator":  # its variables make it rank 0 of the workers' two
            import os, torch
            from torch.testing._internal.distributed.fake_pg import FakeStore
            size = int(os.environ["WORLD_SIZE"])
            torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=size)
        feed = treadle.Feed("rows", batch_size=32)
        print("sizes", sorted({len(batch["id"]) for batch in feed}), feed.stats()["batches"])
        """,
        *IN_A_JOB,
        worker=2,
        evaluator=1,
    ).finish()
    said = dict(re.findall(r"^\[(\S+)\] sizes (.*)$", output, re.MULTILINE))
    assert said["worker:0"] == said["worker:1"]
    assert said["worker:0"].startswith("[32] ")
    assert said["evaluator:0"] == f"[{len(rows) % 32}, 32] {len(rows) // 32 + 1}"


def test_independent_workers_pass_on_only_what_a_loader_has_not_trained(local, rows):
    code = """
        import itertools, multiprocessing, os, time, torch, treadle
        fetched = multiprocessing.get_context("fork").Event()

        class Watched(torch.utils.data.IterableDataset):
            def __init__(self, feed):
                self.rows = feed.torch()

            def __iter__(self):
                yield from self.rows
                fetched.set()

        def loader_of(feed):
            options = {"num_workers": 1, "prefetch_factor": 8, "multiprocessing_context": "fork"}
            return torch.utils.data.DataLoader(Watched(feed), None, **options)

        for name, steps in (("left", 2), ("whole", None)):
            feed = treadle.Feed("rows", batch_size=300, tail="keep", name=name)
            done = os.path.join(os.path.dirname(treadle.path("rows")), name)
            is_first = treadle.task().index == 0
            while not is_first and not os.path.exists(done):
                time.sleep(0.02)
            batches = iter(loader_of(feed))
            for batch in itertools.islice(batches, steps if is_first else None):
                print(name, batch["id"].tolist())
            assert fetched.wait(60)
            if is_first:
                feed.state_dict(steps=steps)
                del batches
                feed.epoch  # this returns once the loop has been left
                open(done, "w").close()
    """
    output = local.start_script(code, *IN_A_JOB, worker=2).finish()
    for name in ("left", "whole"):
        assert ids_in([map(json.loads, re.findall(rf"\] {name} (\[.*)", output))]) == rows


def test_a_jobs_ranks_share_rows_and_resume_on_fewer(local, rows):
    """torchrun needs no flag to find its peers, and the chief's ranks are 0 and 1."""
    root = local.folder
    script = ["--src_dir", TASKS, *IN_A_JOB]
    command = f"--executes={' '.join(TORCHRUN)} torch_ranks.py {root} first"
    job = local.start(*script, command, chief=1, worker=1)
    assert "warning" not in job.finish()
    feeds = json.loads(local.manage("status", "--json", job.id).finish())["feeds"]
    assert [(each["rows"], each["repeated_rows"], each["undelivered_rows"]) for each in feeds] == [
        (2 * len(rows), 0, 0),
        (len(rows), 0, 0),
        (len(rows), 0, 0),
    ]
    local.start(*script, f"--executes=torch_ranks.py {root} second 2", worker=1).finish()
    check_ranks(root, first=4, second=2)


def test_ranks_share_rows_outside_a_job(tmp_path, confinement, rows):
    script = [TASKS / "torch_ranks.py", tmp_path]
    run(confinement, PYTHON, *script, "first", 2)
    run(confinement, PYTHON, *TORCHRUN, "--standalone", "--local-addr=127.0.0.1", *script, "second")
    check_ranks(tmp_path, first=2, second=2)


def test_ranks_may_slice_an_unshared_feed_and_outlast_the_first(tmp_path, confinement, rows):
    (tmp_path / "ranks.py").write_text(
        """
import json, os, torch, treadle

def main(rank, sliced, has_ended):
    early = iter(treadle.Feed("rows", batch_size=32))
    rows = treadle.Feed("rows", batch_size=32, weight="real", name="peeked").torch()
    loader = torch.utils.data.DataLoader(rows, None, num_workers=1, persistent_workers=True)
    next(iter(loader))
    store = "file://" + os.path.abspath("store")
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    try:
        next(early)
    except treadle.Error as error:
        print(error)
    ids = [batch["id"][rank::2][batch["real"][rank::2] == 1].tolist() for batch in sliced]
    free = treadle.Feed("rows", batch_size=32, tail="keep")
    if rank == 0:  # its service is offered first, and so is the host
        assert free.epoch == 0
    torch.distributed.barrier()
    peeked = [batch["id"][batch["real"] == 1].tolist() for batch in loader]
    if rank == 1:
        has_ended.wait()
    taken = [batch["id"].tolist() for batch in free]
    torch.distributed.destroy_process_group()
    assert sliced.epoch == 1
    with open(f"{rank}.json", "w") as file:
        json.dump({"sliced": ids, "free": taken, "peeked": peeked}, file)

sliced = treadle.Feed(
    "rows", batch_size=32, shuffle=True, weight="real", shard=False, tail="pad", seed=1
)
context = torch.multiprocessing.get_context("fork")
has_ended = context.Event()
ranks = [context.Process(target=main, args=(rank, sliced, has_ended)) for rank in range(2)]
for rank in ranks:
    rank.start()
for rank in ranks:
    rank.join()
    has_ended.set()
"""
    )
    output = run(confinement, PYTHON, "ranks.py", cwd=tmp_path)
    assert output.count("make it after init_process_group") == 2
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first["sliced"]) == len(second["sliced"])
    for kind in ("sliced", "free", "peeked"):
        assert sorted(i for step in first[kind] + second[kind] for i in step) == rows


def test_ranks_may_run_scripts_in_turn(tmp_path, confinement, rows):
    (tmp_path / "count.py").write_text(
        """
import os, sys, treadle
feed = treadle.Feed("rows", batch_size=32, weight="real")
os.write(1, f"{sys.argv[1]} took {sum(int(batch['real'].sum()) for batch in feed)}.".encode())
"""
    )
    launch = [*TORCHRUN, "--standalone", "--local-addr=127.0.0.1", "--no-python", "sh", "-c"]
    scripts = f"{PYTHON} count.py first && {PYTHON} count.py second"
    output = run(confinement, PYTHON, *launch, scripts, cwd=tmp_path)
    for script in ("first", "second"):
        assert sum(map(int, re.findall(rf"{script} took (\d+)", output))) == len(rows)


def test_ranks_that_cannot_share_a_feed_are_refused(local, rows):
    code = """
        import os, treadle
        def refusal(**variables):
            os.environ.update({"LOCAL_WORLD_SIZE": "2", **variables})
            try:
                iter(treadle.Feed("rows", batch_size=32))
            except treadle.Error as error:
                print(error)
        print(treadle.Feed("rows", batch_size=32).count())
        refusal(LOCAL_RANK="2")
        refusal(LOCAL_RANK="1", TORCHELASTIC_RESTART_COUNT="1")
        del os.environ["TREADLE_TASK_FILE"]
        refusal()
        refusal(WORLD_SIZE="4")
        refusal(WORLD_SIZE="2", GROUP_WORLD_SIZE="2", LOCAL_WORLD_SIZE="1", LOCAL_RANK="0")
    """
    job = local.start_script(code, worker=1)
    job.finish()
    causes = [
        "1041",
        "LOCAL_RANK must be",
        "--max-restarts",
        "init_process_group",
        "several machines",
        "several machines",
    ]
    for cause, line in zip(causes, job.said("worker:0"), strict=True):
        assert cause in line


def test_a_killed_job_ends_with_the_weights_of_one_that_was_not(yarn, sandbox, rows):
    folder = f"pytorch-{uuid.uuid4().hex}"
    sandbox.hdfs.put(yarn.folder / "rows", folder)
    flags = [f"--src_dir={TASKS}", "--executes=torch_resume.py", *IN_A_JOB]
    flags.append("--conf=tony.am.retry-count=1")
    whole = yarn.start(*flags, f"--task_params={folder} {yarn.folder}/whole.pt", worker=2)
    whole.finish()
    killed = yarn.start(*flags, f"--task_params={folder} {yarn.folder}/killed.pt 11", worker=2)
    assert killed.finish().count("resumed in epoch 1 after step 8") == 2
    weights = re.findall(r"\] weights (\w+)", whole.output + killed.output)
    assert weights == weights[:1] * 4
