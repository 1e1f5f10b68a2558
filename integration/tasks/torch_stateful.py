"""Checks feed.torch() under torchdata's StatefulDataLoader. Its argument is a folder of rows."""

import itertools
import sys

from torch.utils.data import ChainDataset, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import treadle


def new_loader(epochs, **options):
    order = {"shuffle": True, "seed": 1, "epochs": epochs}
    feed = treadle.Feed(sys.argv[1], batch_size=200, weight="real", **order)
    return StatefulDataLoader(feed.torch(), batch_size=None, **options)


def ids_of(batches):
    return [batch["id"].tolist() for batch in batches]


def check(epochs, options):
    """Resumes from before the first loop, from every step of two, and from after each."""
    loader, loops, saved = new_loader(epochs, **options), [], []
    saved.append((0, 0, loader.state_dict()))
    for loop in range(3):
        loops.append([])
        for step, batch in enumerate(loader, 1):
            loops[-1].append(batch["id"].tolist())
            if loop < 2:
                saved.append((loop, step, loader.state_dict()))
        if loop < 2:
            saved.append((loop + 1, 0, loader.state_dict()))
    plain = new_loader(epochs).dataset
    assert loops == [ids_of(plain) for _ in range(3)]
    for loop, step, state in saved:
        resumed = new_loader(epochs, **options)
        resumed.load_state_dict(state)
        rest = [ids_of(resumed) for _ in range(loop, 3)]
        assert rest == [loops[loop][step:], *loops[loop + 1 :]], (epochs, options, loop, step)
    return len(saved)


class Wrapper(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        yield from self.rows

    def state_dict(self):
        return self.rows.state_dict()

    def load_state_dict(self, state):
        self.rows.load_state_dict(state)


def check_wrappers(workers):
    """A wrapper must pass the state on."""

    def wrapped(wrap):
        return StatefulDataLoader(wrap(new_loader(1).dataset), batch_size=None, num_workers=workers)

    loader, resumed, rest = wrapped(Wrapper), wrapped(Wrapper), []
    ids_of(loader)
    for step, batch in enumerate(loader, 1):
        if step == 2:
            resumed.load_state_dict(loader.state_dict())
        elif step > 2:
            rest.append(batch["id"].tolist())
    assert ids_of(resumed) == rest != []
    refusal = ""
    try:
        ids_of(wrapped(lambda rows: ChainDataset([rows])))
    except treadle.Error as error:
        refusal = str(error)
    assert "ChainDataset has no state" in refusal


if __name__ == "__main__":
    check_wrappers(0)
    check_wrappers(2)
    variants = [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "snapshot_every_n_steps": 4},
    ]
    print(f"resumed {sum(itertools.starmap(check, itertools.product((1, 2), variants)))}")
