"""Jobs that resume in the middle of an epoch."""

import gzip
import itertools
import json
import os
import random
import re

from repository import TASKS

ROWS, BATCH_SIZE, STEPS = 3000, 50, 5


class Resumable:
    """Feeds of every kind, which jobs read a few steps at a time."""

    def __init__(self, local, tails):
        self.local, self.folder = local, local.folder / "feeds"
        for suffix in ("csv", "gz"):
            (local.folder / suffix).mkdir()
            for first, end in itertools.pairwise([0, 1700, 1701, 2400, ROWS]):
                text = "".join(f"{i},row\n" for i in range(first, end)).encode()
                content = gzip.compress(text) if suffix == "gz" else text
                (local.folder / suffix / f"{first:04}.{suffix}").write_bytes(content)
        shuffles = {"ordered": {}, "shuffled": {"shuffle": True, "seed": 7}}
        shuffles["windowed"] = {"shuffle": True, "seed": 7, "shuffle_buffer": 20_000}
        self.feeds = {
            f"{suffix}-{order}-{tail}": {
                "paths": suffix,
                "tail": tail,
                "batch_size": BATCH_SIZE,
                "header": False,
                **shuffles[order],
            }
            for suffix, order, tail in itertools.product(("csv", "gz"), shuffles, tails)
        }
        self.folder.mkdir()
        (self.folder / "feeds.json").write_text(json.dumps(self.feeds))
        self.jobs = itertools.count()

    def read(self, workers, steps=0):
        """Returns each worker's batches of each feed. Without steps, it ends the epoch."""
        job = next(self.jobs)
        flags = [f"--src_dir={TASKS}", "--executes=resume.py"]
        self.local.start(
            *flags, f"--task_params={self.folder} {job} {steps}", worker=workers
        ).finish()
        return {
            name: [
                json.loads((self.folder / f"{name}.{job}.{i}").read_text()) for i in range(workers)
            ]
            for name in self.feeds
        }


def test_one_epoch_on_four_then_two_then_three_workers(local):
    feeds = Resumable(local, ["pad", "drop", "keep"])
    jobs = [feeds.read(4, STEPS), feeds.read(2, STEPS), feeds.read(3)]
    for name, arguments in feeds.feeds.items():
        ids = [i for job in jobs for worker in job[name] for batch in worker for i in batch]
        if arguments["tail"] == "pad":
            assert sorted(ids) == list(range(ROWS)), name
        elif arguments["tail"] == "drop":
            assert ROWS - 2 * 3 * BATCH_SIZE < len(ids) == len(set(ids)), name
        else:  # Each peer of the chief had one batch in flight.
            assert set(ids) == set(range(ROWS)), name
            assert len(ids) == ROWS + (3 + 1) * BATCH_SIZE, name


def test_the_same_workers_get_the_very_batches_of_an_unbroken_run(local):
    feeds = Resumable(local, ["pad", "drop"])
    whole, head, middle, rest = (feeds.read(3, steps) for steps in (0, STEPS, STEPS, 0))
    for name in feeds.feeds:
        for worker in range(3):
            resumed = head[name][worker] + middle[name][worker] + rest[name][worker]
            assert resumed == whole[name][worker], name


def test_a_killed_job_ends_with_the_weights_of_one_that_was_not(yarn, sandbox):
    numbers = random.Random(1)
    lines = [",".join(f"{numbers.gauss(0, 1):.4f}" for _ in "yxxx") for _ in range(1990)]
    (yarn.folder / "rows.csv").write_text("\n".join(lines))
    folder = f"hdfs:///user/trainer/resume-{os.urandom(8).hex()}"
    sandbox.run("hdfs", "dfs", "-put", yarn.folder / "rows.csv", f"{folder}.csv")

    def train(name, fatal_step):
        return yarn.start(
            f"--src_dir={TASKS}",
            "--executes=checkpointed.py",
            f"--task_params={folder}.csv {folder}/{name} {fatal_step}",
            "--conf=tony.am.retry-count=1",
            worker=2,
        ).finish()

    # An epoch has 50 steps.
    unbroken, killed = train("unbroken", 0), train("killed", 75)
    assert "resumed" not in unbroken
    assert killed.count("resumed in epoch 1, after 60 steps") == 2
    (weights,) = set(re.findall(r"\] weights (150 \w+)", unbroken))
    assert re.findall(r"\] weights (.*)", killed) == [weights] * 2
    assert re.search(r"\d+ rows of \S+ came again, since its workers started again", killed)
