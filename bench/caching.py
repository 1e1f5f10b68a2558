"""What the cache gains in later epochs, and what it costs in the first."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import object_stores
from allocators import GLIBC
from contenders import Contender, Window
from corpus import Corpus
from synthetic import Batch


@contextlib.contextmanager
def in_bucket(files: Corpus, programs: Path) -> Iterator[tuple[tuple[str, ...], dict[str, str]]]:
    """Gives the files' paths in a slow bucket, and the variables that lead to it."""
    folder = str(Path(files.paths[0]).parent)
    with object_stores.serving(programs, folder, object_stores.CONNECTION_RATE) as url:
        paths = tuple(f"s3://bench/{Path(path).name}" for path in files.paths)
        yield paths, object_stores.environment(url)


def pairs(
    source: str, paths: tuple[str, ...], environment: dict[str, str]
) -> Iterator[tuple[str, Contender, Contender]]:
    """Gives each figure's title, its side with the cache, and its side without."""
    for order, shuffle in ("in order", False), ("shuffled", True):
        plain = Contender(
            f"{source}, {order}",
            GLIBC,
            {"shuffle": shuffle, "cache": False, "earlier_epochs": 0},
            "caching.EpochReader",
            paths,
            environment=environment,
        )
        for epoch, earlier in ("A later epoch", 1), ("The first epoch", 0):
            without = replace(
                plain,
                side=f"{epoch.lower()} from {plain.side}",
                settings={**plain.settings, "earlier_epochs": earlier},
            )
            cached = replace(
                without,
                side=f"{without.side}, cached",
                settings={**without.settings, "cache": True},
            )
            yield f"{epoch} from {plain.side}, with the cache against without", cached, without


class EpochReader:
    """Times whole epochs into NumPy. Each step has a new process, and so an empty cache."""

    fewest_steps = 1

    def __init__(self, corpus: Corpus, earlier_epochs: int, **settings: Any) -> None:
        self._arguments = corpus, earlier_epochs, settings

    def one_epoch(self) -> Iterator[Batch]:
        return iter(_feed_after(*self._arguments))

    def consume(self, steps: int) -> Window:
        start = time.time()
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            epochs = [pool.apply(_time_epoch, self._arguments) for _ in range(steps)]
        rows, seconds = map(sum, zip(*epochs, strict=True))
        return Window(rows, start, time.time(), seconds)


def _feed_after(corpus: Corpus, earlier_epochs: int, settings: dict[str, Any]) -> Any:
    from read_feed import feed_of  # only a side's own process carries the library

    feed = feed_of(corpus, 1, **settings)
    feed.stats()  # This starts the service.
    for _ in range(earlier_epochs):
        for _ in feed:
            pass
    return feed


def _time_epoch(corpus: Corpus, earlier_epochs: int, settings: dict[str, Any]) -> tuple[int, float]:
    feed = _feed_after(corpus, earlier_epochs, settings)
    before, start = feed.stats()["rows"], time.perf_counter()
    for _ in feed:
        pass
    seconds = time.perf_counter() - start
    return feed.stats()["rows"] - before, seconds
