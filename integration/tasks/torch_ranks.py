"""Trains on several ranks, and writes what each has seen to ROOT/NAME-RANK.json.

    torch_ranks.py ROOT NAME [RANKS]

With RANKS it starts so many itself, as mp.spawn's users do. It resumes from ROOT/state.json if
that is there, and otherwise saves it in the first epoch, and at last scores every row.
"""

import json
import os
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import treadle

SAVED_STEP = 3
PERSISTENT = {
    "batch_size": None,
    "num_workers": 1,
    "persistent_workers": True,
    "multiprocessing_context": "fork",
}


def read_in_child(root):
    try:
        iter(treadle.Feed(root / "rows", batch_size=32))
    except treadle.Error as error:
        return str(error), len(list(treadle.Feed(root / "rows", batch_size=2000, shard=False)))
    return "", 0


def check_child(root):
    with torch.multiprocessing.get_context("fork").Pool(1) as pool:
        refusal, batches = pool.apply(read_in_child, [root])
    assert "give the feed shard=False" in refusal
    assert batches == 1


def train(feed, root, name, is_resumed):
    rank = torch.distributed.get_rank()
    check_child(root)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(
        feed.torch(),
        batch_size=None,
        num_workers=2,
        persistent_workers=rank % 2 == 0,
        multiprocessing_context="fork",
    )
    if rank == 1:
        next(iter(loader))
    epochs = []
    for epoch in range(feed.epoch, 2):
        epochs.append([])
        for step, batch in enumerate(loader, 1):
            errors = model(batch["x"].float()[:, None])[:, 0] - 1
            optimizer.zero_grad()
            (errors**2 * batch["real"]).mean().backward()
            optimizer.step()
            epochs[-1].append(batch["id"][batch["real"] == 1].tolist())
            if (rank, epoch, step, is_resumed) == (0, 0, SAVED_STEP, False):
                (root / "state.json").write_text(json.dumps(feed.state_dict(steps=step)))
    (root / f"{name}-{rank}.json").write_text(json.dumps(epochs))
    torch.distributed.destroy_process_group()
    assert feed.epoch == 2

    if not is_resumed:
        scored = treadle.Feed(root / "rows", batch_size=32, weight="real", name="scored")
        loader = DataLoader(scored.torch(), **PERSISTENT)
        with scored.results(root / f"{name}-scores") as out:
            for batch in loader:
                out.write({"id": batch["id"]})
        assert {len(batch["id"]) for batch in loader} == {32}  # it pads again


def spawned(local_rank, ranks, *arguments):
    nodes, node = int(os.environ.get("WORLD_SIZE", "1")), int(os.environ.get("NODE_RANK", "0"))
    store = "env://" if "MASTER_ADDR" in os.environ else f"file://{arguments[1]}/store"
    torch.distributed.init_process_group(
        "gloo", store, rank=node * ranks + local_rank, world_size=nodes * ranks
    )
    train(*arguments)


def main(root, name, ranks=None):
    feed = treadle.Feed(root / "rows", batch_size=32, shuffle=True, weight="real")
    is_resumed = (root / "state.json").exists()
    if is_resumed:
        feed.load_state_dict(json.loads((root / "state.json").read_text()))
    if ranks is None:
        check_child(root)
    assert next(iter(feed))["x"][0] == 0.5
    arguments = feed, root, name, is_resumed
    if ranks is None:
        torch.distributed.init_process_group("gloo")
        train(*arguments)
    else:
        method = "spawn" if is_resumed else "fork"
        torch.multiprocessing.start_processes(
            spawned, (int(ranks), *arguments), int(ranks), start_method=method
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
