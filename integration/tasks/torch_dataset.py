"""Checks feed.torch() in one process. Its argument is a folder that has the folder "rows"."""

import contextlib
import itertools
import sys
import warnings
from pathlib import Path

import torch
from torch.utils.data import DataLoader, IterableDataset

import treadle

ROWS, BATCH = 1041, 32
STEPS = -(-ROWS // BATCH)
FORK = {"multiprocessing_context": "fork"}
LOADERS = [{}, {"num_workers": 3, **FORK}, {"num_workers": 2, "persistent_workers": True, **FORK}]


def new_feed(**options):
    return treadle.Feed(
        ROOT / "rows", **{"batch_size": BATCH, "shuffle": True, "seed": 1} | options
    )


def ids_of(batches):
    return [batch["id"].tolist() for batch in batches]


def epochs_of(count, **options):
    feed = new_feed(**options)
    return [ids_of(feed) for _ in range(count)]


def loader_of(dataset, **options):
    return DataLoader(dataset, batch_size=None, **options)


@contextlib.contextmanager
def refused(text):
    try:
        yield
    except treadle.Error as error:
        if text not in str(error):
            raise
    else:
        raise AssertionError(f"nothing said {text!r}")


class Doubled(IterableDataset):
    def __init__(self, dataset):
        self.parts = {"only": [dataset]}

    def __iter__(self):
        return ({"id": batch["id"].mul_(2)} for batch in self.parts["only"][0])


class Divided(IterableDataset):
    """Gives each worker its own batches, as PyTorch's manual says that a dataset must."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return itertools.islice(self.dataset, worker.id, None, worker.num_workers)


class Repeated(IterableDataset):
    def __init__(self, dataset, times=None):
        self.dataset, self.times = dataset, times

    def __iter__(self):
        for _ in itertools.islice(itertools.count(), self.times):
            yield from self.dataset


def tensors_view_the_ring_and_may_be_changed():
    feed = new_feed(batch_size=8, weight="real", tail="pad", epochs=2)
    wanted = [{name: each.tolist() for name, each in batch.items()} for batch in feed]
    feed = new_feed(batch_size=8, weight="real", tail="pad", epochs=2)
    assert isinstance(feed.torch(), IterableDataset)
    for step, (batch, want) in enumerate(zip(feed.torch(), wanted, strict=True)):
        assert {name: each.tolist() for name, each in batch.items()} == want
        if step == 0:
            maps = Path("/proc/self/maps").read_text().splitlines()
            spans = [line.split()[0].split("-") for line in maps if "treadle-ring" in line]
            assert any(int(a, 16) <= batch["id"].data_ptr() < int(b, 16) for a, b in spans)
        for each in batch.values():
            assert each.untyped_storage().nbytes() == each.nbytes  # so it cannot reach the header
            each.untyped_storage().fill_(255)
    assert feed.stats()["copied_batches"] == 0
    assert not next(iter(feed))["id"].flags.writeable
    # These are more batches than the ring has slots.
    assert ids_of(list(new_feed().torch())) == epochs_of(1)[0]


def ragged_features_and_strings_keep_their_form():
    (ROOT / "lists").write_text("true\x01a\x011\x022\nfalse\x01bc\x01\\N\ntrue\x01\x013\n")
    features = {
        "flag": treadle.Feature("bool", columns=0),
        "word": treadle.Feature("string", columns=1),
        "code": treadle.Feature("string", columns=1, transform=treadle.Lookup(["bc", "a"])),
        "ids": treadle.Feature("int64", [None], columns=2),
    }
    dataset = treadle.Feed(ROOT / "lists", features, batch_size=3).torch()
    for batches in (dataset, loader_of(dataset), loader_of(dataset, num_workers=1, **FORK)):
        (batch,) = batches
        assert batch["flag"].dtype == torch.bool
        assert batch["word"].tolist() == [b"a", b"bc", b""]
        assert batch["code"].tolist() == [2, 1, 0]
        assert batch["ids"].values.add_(1).tolist() == [2, 3, 4]
        assert batch["ids"].row_splits.tolist() == [0, 2, 2, 3]
    # Pinning needs an accelerator, so only the walk over a batch is the real one.
    torch.Tensor.pin_memory = lambda tensor, *_: tensor + 0
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert pinned["ids"].values.tolist() == [2, 3, 4]
    assert pinned["ids"].values is not batch["ids"].values
    assert pinned["word"] is batch["word"]


def any_workers_give_the_batches_of_a_plain_loop():
    wanted = epochs_of(3)
    assert sorted(itertools.chain(*wanted[0])) == list(range(ROWS))
    assert wanted[0] != wanted[1]
    others = [
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
        {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "forkserver"},
    ]
    for options in LOADERS + others:
        feed = new_feed()
        loader = loader_of(feed.torch(), **options)
        assert [ids_of(loader) for _ in range(3)] == wanted, options
        assert (feed.epoch, feed.stats()["rows"]) == (3, 3 * ROWS)
    doubled = ids_of(loader_of(Doubled(new_feed().torch()), num_workers=2, **FORK))
    assert doubled == [[2 * i for i in batch] for batch in wanted[0]]
    for options in LOADERS[1:]:
        loader = loader_of(Divided(new_feed().torch()), **options)
        assert [ids_of(loader) for _ in range(3)] == wanted, options
    # A loader of other data keeps all of its workers.
    counted = lambda _: torch.utils.data.get_worker_info().num_workers  # noqa: E731
    assert list(loader_of(range(2), collate_fn=counted, **LOADERS[1])) == [3, 3]


def a_loader_resumes_at_the_step_that_was_trained():
    first, second = epochs_of(2)
    for options, stop in itertools.product(LOADERS, (1, 7, STEPS - 1, STEPS)):
        feed = new_feed()
        for step, _ in enumerate(loader_of(feed.torch(), **options), 1):
            if step == stop:
                with refused("a DataLoader may have fetched batches"):
                    feed.state_dict()
                state = feed.state_dict(steps=step)
                break
        feed = new_feed(seed=None)
        loader = loader_of(feed.torch(), **options)
        feed.load_state_dict(state)
        rest = [batch for _ in range(feed.epoch, 2) for batch in ids_of(loader)]
        assert rest == first[stop:] + second, (options, stop)
        assert feed.state_dict()["epoch"] == 2  # the loop has run to its end


def a_dataset_has_the_state_of_its_loop():
    (wanted,) = epochs_of(1)
    for wrap in (iter, loader_of):
        dataset, resumed = new_feed().torch(), new_feed().torch()
        for step, _ in enumerate(wrap(dataset), 1):
            if step == 5:
                resumed.load_state_dict(dataset.state_dict())
        assert ids_of(wrap(resumed)) == wanted[5:]
        assert dataset.state_dict()["epoch"] == 1


def a_dataset_forgets_its_loop_once_the_feed_has_another():
    feed = new_feed()
    dataset = feed.torch()
    next(iter(loader_of(dataset)))
    batches = iter(loader_of(feed.torch()))
    next(batches), next(batches)
    with refused("steps="):
        dataset.state_dict()
    del batches
    batches = iter(feed)
    next(batches), next(batches)
    assert dataset.state_dict() == feed.state_dict()


def a_peek_costs_no_rows_however_much_the_workers_fetch():
    for options, size in itertools.product(LOADERS, (BATCH, 400)):
        first, second = epochs_of(2, batch_size=size)
        feed = new_feed(batch_size=size)
        loader = loader_of(feed.torch(), **options)
        assert feed.epoch == 0
        assert next(iter(loader))["id"].tolist() == first[0]
        assert ids_of(loader) == first, (options, size)
        assert ids_of(itertools.islice(loader, 2)) == second[:2]
        assert feed.epoch == 2, (options, size)


def a_ledger_keeps_the_rows_that_a_worker_has_only_fetched():
    for number, options in enumerate(LOADERS[1:]):
        order = {"batch_size": 300, "shuffle": False, "ledger": ROOT / f"ledger-{number}"}
        fetched = torch.multiprocessing.get_context("fork").Event()

        class Watched(Repeated):
            def __iter__(self, fetched=fetched):
                yield from self.dataset
                fetched.set()

        feed = new_feed(**order)
        batches = iter(loader_of(Watched(feed.torch()), prefetch_factor=8, **options))
        trained = ids_of(itertools.islice(batches, 2))
        assert fetched.wait(60)
        feed.state_dict(steps=2)
        del batches
        rest = ids_of(loader_of(new_feed(**order).torch(), **options))
        assert sorted(itertools.chain(*trained, *rest)) == list(range(ROWS)), options
        assert ids_of(new_feed(**order)) == []


def persistent_workers_begin_each_loop_anew():
    feed = new_feed(shuffle=False, watch=True, batch_size=ROWS // 3, ledger=ROOT / "watched")
    loader = loader_of(feed.torch(), **LOADERS[2])
    seen = []
    for batch in loader:  # the worker ends up waiting for a file
        seen += batch["id"].tolist()
        if len(seen) == ROWS:
            break
    assert next(iter(loader))["id"][0] == 0


def a_dataset_may_repeat_the_feed():
    first, second = epochs_of(2)
    assert ids_of(loader_of(Repeated(new_feed().torch(), 2), **LOADERS[1])) == first + second
    endless = loader_of(Repeated(new_feed().torch()), **LOADERS[1])
    assert ids_of(itertools.islice(endless, 2 * STEPS)) == first + second
    stream = new_feed(ledger=ROOT / "repeated")
    with refused("twice in one loop"):
        list(loader_of(Repeated(stream.torch()), num_workers=1, **FORK))


def wrong_uses_are_refused():
    dataset = new_feed().torch()

    class Hidden(IterableDataset):
        def __iter__(self):
            return iter(dataset)

    class OfNumPy(IterableDataset):
        def __iter__(self):
            return iter(new_feed())

    for options in LOADERS[:2]:
        with refused("give it batch_size=None"):
            list(DataLoader(dataset, **options))
    with refused("one that has it as an attribute"):
        list(loader_of(Hidden(), num_workers=1, **FORK))
    with refused("or the dataset of feed.torch()"):
        list(loader_of(OfNumPy(), num_workers=1, **FORK))
    (ROOT / "bad.csv").write_text("id\n1\nx\n")
    bad = treadle.Feed(ROOT / "bad.csv", {"id": treadle.Feature("int64")}, batch_size=1)
    with refused("line 3"):
        list(loader_of(bad.torch(), num_workers=1, **FORK))


if __name__ == "__main__":
    ROOT = Path(sys.argv[1])
    warnings.simplefilter("error")
    warnings.filterwarnings(
        "ignore", "This DataLoader will create|This process .* is multi-threaded"
    )
    for check in (
        tensors_view_the_ring_and_may_be_changed,
        ragged_features_and_strings_keep_their_form,
        any_workers_give_the_batches_of_a_plain_loop,
        a_loader_resumes_at_the_step_that_was_trained,
        a_dataset_has_the_state_of_its_loop,
        a_dataset_forgets_its_loop_once_the_feed_has_another,
        a_peek_costs_no_rows_however_much_the_workers_fetch,
        a_ledger_keeps_the_rows_that_a_worker_has_only_fetched,
        persistent_workers_begin_each_loop_anew,
        a_dataset_may_repeat_the_feed,
        wrong_uses_are_refused,
    ):
        check()
        print("passed:", check.__name__, flush=True)
