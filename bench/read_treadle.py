"""Treadle, through its public API."""

from typing import Any

import numpy as np
import tensorflow as tf

import treadle
from corpus import Corpus
from read_dataset import DatasetReader


class TreadleReader(DatasetReader):
    def __init__(self, corpus: Corpus, **settings: Any) -> None:
        workload = corpus.workload
        features = {
            field.name: treadle.Feature(
                field.dtype,
                field.shape,
                columns=columns if workload.is_csv else None,
                default=field.default if field.may_be_blank else None,
            )
            for field, columns in workload.csv_columns().items()
        }

        def build(epochs: int | None) -> tf.data.Dataset:
            return treadle.Feed(
                corpus.paths,
                features,
                batch_size=workload.batch_size,
                epochs=epochs,
                **settings,
            ).dataset()

        super().__init__(build)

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
