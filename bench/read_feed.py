"""Makes a workload's feed, and reads it into NumPy. Importing this leaves TensorFlow out."""

import functools
import itertools
import time
from collections.abc import Iterator
from typing import Any

import synthetic
import treadle
from contenders import Reader, Window
from corpus import Corpus
from synthetic import Batch
from workloads import BINS, HASH, LOG1P, LOOKUP

_TRANSFORMS = {
    None: lambda: None,
    LOG1P: treadle.Log1p,
    HASH: lambda: treadle.Hash(BINS),
    LOOKUP: lambda: treadle.Lookup(synthetic.criteo_vocabulary()),
}


def feed_of(corpus: Corpus, epochs: int | None, **settings: Any) -> treadle.Feed:
    workload = corpus.workload
    features = {}
    for field, span in workload.csv_columns().items():
        names = field.parquet_columns if workload.is_parquet and field.shape else None
        features[field.name] = treadle.Feature(
            field.dtype,
            [None] if field.ragged else field.shape,
            columns=span if workload.is_csv else names,
            default=field.default if field.may_be_blank else None,
            transform=_TRANSFORMS[field.transform](),
        )
    return treadle.Feed(
        corpus.paths, features, batch_size=workload.batch_size, epochs=epochs, **settings
    )


def shuffled_reader(corpus: Corpus, into: str) -> Reader:
    """`into` is "numpy" or "dataset"."""
    if into == "numpy":
        return NumpyReader(corpus, shuffle=True)

    from read_treadle import TreadleReader

    return TreadleReader(corpus, shuffle=True)


class NumpyReader:
    fewest_steps = 64  # more than a feed has ready when its first batch arrives

    def __init__(self, corpus: Corpus, **settings: Any) -> None:
        self._build = functools.partial(feed_of, corpus, **settings)
        self._endless = self._build(None)
        self._dense_name = next(field.name for field in corpus.workload.fields if not field.ragged)
        # The benchmark meters only the processes that exist before a run, so start the service.
        next(self.one_epoch())

    def one_epoch(self) -> Iterator[Batch]:
        return iter(self._build(1))

    def consume(self, steps: int) -> Window:
        """Times from the first batch to the last."""
        batches = iter(self._endless)
        next(batches)
        start = time.time()
        rows = sum(len(batch[self._dense_name]) for batch in itertools.islice(batches, steps))
        return Window(rows, start, time.time())
