"""Treadle, through its public API."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

import synthetic
import treadle
from corpus import Corpus
from map_transforms import Batch, transformer
from read_dataset import DatasetReader
from read_feed import feed_of
from workloads import Field


class TreadleReader(DatasetReader):
    def __init__(self, corpus: Corpus, **settings: Any) -> None:
        super().__init__(lambda epochs: feed_of(corpus, epochs, **settings).dataset())

    def hold_in_memory(self, batches: int = -1) -> None:
        """From now on, timed runs go round so many batches (or all) as tensors of their own."""
        epoch = self._build(1).take(batches)
        copies = [tf.nest.map_structure(np.array, batch) for batch in epoch.as_numpy_iterator()]
        held = tf.data.Dataset.from_generator(lambda: copies, output_signature=epoch.element_spec)
        held = held.cache()
        for _ in held:
            pass
        self._endless = held.repeat()
        if batches < 0:
            self._build = held.repeat


class InferringReader(DatasetReader):
    """A feed that is given no features. It reads integers as int64, or float64 beside blanks."""

    def __init__(self, corpus: Corpus, **settings: Any) -> None:
        self._fields = corpus.workload.fields
        settings["batch_size"] = corpus.workload.batch_size
        super().__init__(
            lambda epochs: treadle.Feed(corpus.paths, epochs=epochs, **settings).dataset()
        )

    def one_epoch(self) -> Iterator[synthetic.Batch]:
        for batch in super().one_epoch():
            yield {
                field.name: _as_declared(batch[f"column_{number}"], field)
                for number, field in enumerate(self._fields)
            }


def _as_declared(column: synthetic.Column, field: Field) -> synthetic.Column:
    if field.dtype == "string":
        return column
    return np.nan_to_num(column, nan=field.default).astype(field.dtype)


class MapReader(DatasetReader):
    """A feed without transforms, followed by a `map` that applies them on every core."""

    def __init__(self, corpus: Corpus, columns: str, **settings: Any) -> None:
        """`columns` is "together" for a feature for each field, "apart" for each column."""
        workload, transform = corpus.workload, transformer(corpus.workload)
        read = {field: [replace(field, transform=None)] for field in workload.fields}
        if columns == "apart":
            read = {
                field: [replace(own, name=name, shape=()) for name in field.parquet_columns]
                for field, (own,) in read.items()
            }
        fields = tuple(each for parts in read.values() for each in parts)
        plain = replace(corpus, workload=replace(workload, fields=fields))

        def joined(batch: Batch) -> Batch:
            return {
                field.name: tf.stack([batch[each.name] for each in parts], 1)
                if len(parts) > 1
                else batch[field.name]
                for field, parts in read.items()
            }

        super().__init__(
            lambda epochs: (
                feed_of(plain, epochs, **settings)
                .dataset()
                .map(lambda batch: transform(joined(batch)), tf.data.AUTOTUNE, deterministic=False)
            )
        )
