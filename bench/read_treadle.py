"""Treadle, through its public API."""

import tensorflow as tf

import treadle
from corpus import Corpus
from read_dataset import DatasetReader


class TreadleReader(DatasetReader):
    def __init__(self, corpus: Corpus, ordered: bool) -> None:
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
                ordered=ordered,
            ).dataset()

        super().__init__(build)
