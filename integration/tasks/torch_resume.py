"""Trains with DDP from checkpoints in a local folder, and prints a digest of the final weights.

    torch_resume.py ROWS CHECKPOINT [KILLED_STEP]

In the job's first attempt, the last rank is killed at KILLED_STEP of the second epoch.
"""

import hashlib
import os
import signal
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import treadle

SAVE_EVERY = 4


def main(rows, checkpoint, killed_step=None):
    torch.distributed.init_process_group("gloo")
    rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.01)
    feed = treadle.Feed(rows, batch_size=16, shuffle=True, seed=5, weight="real")
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        layers.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        feed.load_state_dict(saved["feed"])
        print(f"resumed in epoch {feed.epoch} after step {saved['step']}")
    model = torch.nn.parallel.DistributedDataParallel(layers)
    loader = DataLoader(
        feed.torch(), batch_size=None, num_workers=1, multiprocessing_context="fork"
    )
    is_doomed = rank == ranks - 1 and treadle.task().attempt == 0
    for epoch in range(feed.epoch, 3):
        for step, batch in enumerate(loader, 1):
            if is_doomed and (epoch, str(step)) == (1, killed_step):
                os.kill(os.getpid(), signal.SIGKILL)
            x = batch["id"].float()[:, None].div_(1000)
            errors = (model(x) - torch.sin(6 * x))[:, 0]
            optimizer.zero_grad()
            (errors**2 * batch["real"]).mean().backward()
            optimizer.step()
            if rank == 0 and step % SAVE_EVERY == 0:
                saved = {"model": layers.state_dict(), "optimizer": optimizer.state_dict()}
                saved.update(feed=feed.state_dict(steps=step), step=step)
                torch.save(saved, checkpoint.with_suffix(".new"))
                checkpoint.with_suffix(".new").replace(checkpoint)
    weights = torch.nn.utils.parameters_to_vector(layers.parameters()).detach().numpy()
    print(f"weights {hashlib.sha256(weights.tobytes()).hexdigest()}")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
