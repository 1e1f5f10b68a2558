"""Checks feed.torch() under torchdata's StatefulDataLoader. Its argument is a folder of rows."""

import itertools
import sys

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


if __name__ == "__main__":
    variants = [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "snapshot_every_n_steps": 4},
    ]
    print(f"resumed {sum(itertools.starmap(check, itertools.product((1, 2), variants)))}")
