"""Trains with Lightning, and writes what each rank has seen to ROOT/NAME-RANK.json.

    torch_lightning.py ROOT NAME DEVICES WORKERS [CHECKPOINT]

With WORKERS above 0 a DataLoader wraps the dataset. There is a checkpoint of every step and epoch.
The NAME "each" resumes from each of those in turn.
"""

import json
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import treadle


class Model(lightning.LightningModule):
    def __init__(self, root, workers):
        super().__init__()
        self.root, self.workers = root, workers
        self.rows = treadle.Feed(root / "rows", batch_size=100, shuffle=True, weight="real").torch()
        self.line = torch.nn.Linear(1, 1)
        self.epochs = [[], []]

    def loader_of(self, dataset):
        if self.workers:
            return torch.utils.data.DataLoader(dataset, None, num_workers=self.workers)
        return dataset

    def train_dataloader(self):
        return self.loader_of(self.rows)

    def on_save_checkpoint(self, checkpoint):
        if not self.workers:
            checkpoint["feed"] = self.rows.state_dict()

    def on_load_checkpoint(self, checkpoint):
        self.rows.load_state_dict(checkpoint["feed"])

    def val_dataloader(self):
        features = {
            "word": treadle.Feature("string", columns=0),
            "ids": treadle.Feature("int64", [None], columns=1),
        }
        return self.loader_of(treadle.Feed(self.root / "lists", features, batch_size=4).torch())

    def training_step(self, batch):
        self.epochs[self.current_epoch].append(batch["id"][batch["real"] == 1].tolist())
        return (self.line(batch["x"].float()[:, None])[:, 0] ** 2 * batch["real"]).mean()

    def validation_step(self, batch):
        assert batch["word"][0] == b"a"
        assert len(batch["ids"].values) == batch["ids"].row_splits[-1] == 2 * len(batch["word"])
        self.log("loss", 0.0, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def fit(root, name, devices, workers, checkpoint=None):
    nodes = treadle.task().num_workers
    saving = {"dirpath": root / name, "save_top_k": -1}
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp" if nodes * devices > 1 else "auto",
        devices=devices,
        num_nodes=nodes,
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[
            ModelCheckpoint(filename="{step}", every_n_train_steps=1, **saving),
            ModelCheckpoint(filename="{epoch}", every_n_epochs=1, **saving),
        ],
    )
    model = Model(root, workers)
    trainer.fit(model, ckpt_path=checkpoint)
    (root / f"{name}-{trainer.global_rank}.json").write_text(json.dumps(model.epochs))
    return model.epochs


def resume_from_each(root, name):
    whole = fit(root, name, 1, 0)
    steps = whole[0] + whole[1]
    for checkpoint in sorted((root / name).iterdir()):
        done = torch.load(checkpoint)["global_step"]
        first, second = fit(root, "resumed", 1, 0, checkpoint)
        assert first + second == steps[done:], (checkpoint.name, len(first), len(second))
        assert second == whole[1][max(done - len(whole[0]), 0) :], checkpoint.name
        print("resumed from", checkpoint.name)


if __name__ == "__main__":
    root, name, devices, workers, *checkpoint = sys.argv[1:]
    if name == "each":
        resume_from_each(Path(root), name)
    else:
        fit(Path(root), name, int(devices), int(workers), *checkpoint)
