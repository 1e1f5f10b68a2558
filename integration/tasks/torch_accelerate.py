"""Trains with Accelerate, and writes what each rank has seen to ROOT/NAME-RANK.json."""

import json
import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader

import treadle


def refusal(loader):
    try:
        next(iter(loader))
    except treadle.Error as error:
        return str(error)
    return ""


def main(root, name):
    accelerator = Accelerator(cpu=True)
    feed = treadle.Feed(root / "rows", batch_size=32, shuffle=True, weight="real")
    line = torch.nn.Linear(1, 1)
    model, optimizer = accelerator.prepare(line, torch.optim.SGD(line.parameters(), lr=0.01))
    loader = DataLoader(feed.torch(), batch_size=None)
    if accelerator.num_processes > 1:
        assert "out of accelerator.prepare()" in refusal(accelerator.prepare(loader))
    else:
        loader = accelerator.prepare(loader)
    epochs = [[], []]
    for steps in epochs:
        for batch in loader:
            batch = send_to_device(batch, accelerator.device)
            optimizer.zero_grad()
            accelerator.backward((model(batch["x"].float()[:, None])[:, 0] * batch["real"]).mean())
            optimizer.step()
            steps.append(batch["id"][batch["real"] == 1].tolist())
    (root / f"{name}-{accelerator.process_index}.json").write_text(json.dumps(epochs))

    features = {
        "word": treadle.Feature("string", columns=0),
        "ids": treadle.Feature("int64", [None], columns=1),
    }
    lists = treadle.Feed(root / "lists", features, batch_size=2, shard=False).torch()
    moved = send_to_device(next(iter(lists)), "meta")
    assert moved["ids"].values.is_meta
    assert moved["word"].tolist() == [b"a", b"a"]
    assert "ragged" in refusal(accelerator.prepare(DataLoader(lists, batch_size=None)))
    accelerator.end_training()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
