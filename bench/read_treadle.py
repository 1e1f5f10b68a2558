"""Treadle, through its public API."""

from typing import Any

import numpy as np
import tensorflow as tf

from corpus import Corpus
from read_dataset import DatasetReader
from read_feed import feed_of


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
