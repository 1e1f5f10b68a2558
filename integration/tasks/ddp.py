"""Trains with DistributedDataParallel through a DataLoader, and then predicts each row."""

import json
import pickle
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader, IterableDataset

import treadle


class Rows(IterableDataset):
    def __init__(self, feed):
        self.feed = feed

    def __iter__(self):
        for batch in self.feed:
            yield {name: torch.tensor(column) for name, column in batch.items()}


def refusal(feed, **workers):
    try:
        list(DataLoader(Rows(feed), batch_size=None, **workers))
    except treadle.Error as error:
        return str(error)
    return None


def train_for_an_epoch(model, feed):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    epoch = {"steps": 0, "ids": []}
    for batch in DataLoader(Rows(feed), batch_size=None):
        errors = model(batch["x"].float()[:, None])[:, 0] - 1
        optimizer.zero_grad()
        (errors**2 * batch["real"]).mean().backward()
        optimizer.step()
        epoch["steps"] += 1
        epoch["ids"] += batch["id"][batch["real"] == 1].tolist()
    return epoch


def main(root):
    feed = treadle.Feed(root / "rows", batch_size=32, shuffle=True, weight="real")
    refusals = [
        refusal(feed, num_workers=2, multiprocessing_context="fork"),
        refusal(iter(feed), num_workers=1, multiprocessing_context="fork"),
        refusal(feed, num_workers=1, multiprocessing_context="spawn"),
    ]
    rank, store = treadle.task().index, f"file://{root / 'store'}"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    report = {
        "refusals": refusals,
        "epochs": [train_for_an_epoch(model, feed) for _ in range(2)],
        "weights": [parameter.item() for parameter in model.parameters()],
    }
    (root / f"{rank}.json").write_text(json.dumps(report))

    scored = treadle.Feed(root / "rows", batch_size=32)
    with scored.results(root / "scores") as out:
        for batch in scored:
            out.write({"id": batch["id"]})
    assert list(pickle.loads(pickle.dumps(scored)).features) == ["id", "x"]
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
