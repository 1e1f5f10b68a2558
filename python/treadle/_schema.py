"""The features of a feed, as the service, NumPy and TensorFlow each need them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from treadle import _task
from treadle._client import Loan
from treadle._errors import ArgumentError, Error
from treadle._feature import Context, Feature, FeatureList, ragged_rank, vocabularies
from treadle._output import Output, Place, Read


class Schema:
    """Checks a feed's `features` and `weight`.

    Attributes:
        described: The features' JSON for the feed service, without the weight.
    """

    def __init__(self, features: Mapping[str, Any], weight: str | None) -> None:
        if not isinstance(features, Mapping) or not features:
            raise ArgumentError(
                'features must be a dict such as {"label": treadle.Feature("int32")}'
            )
        self._outputs = {name: _checked_output(name, feature) for name, feature in features.items()}
        reads = [
            (f"{name}[{read.key}]" if index else name, read)
            for name, output in self._outputs.items()
            for index, read in enumerate(output.reads)
        ]
        self.described = [_described(name, read) for name, read in reads]
        self._vocabularies = {
            each.send(): each for _, read in reads for each in vocabularies(read.feature)
        }
        if weight is not None:
            if not isinstance(weight, str) or not weight or weight in features:
                raise ArgumentError(f"weight must be a name that no feature has, not {weight!r}")
            self._outputs[weight] = _checked_output(weight, Feature("float32"))

    def send_vocabularies(self) -> None:
        """Gives them to the feed service if it is a new one, as it may be in another process."""
        for each in self._vocabularies.values():
            each.send()

    def carried_vocabularies(self) -> list[dict[str, Any]]:
        """Returns those that a dataset carries, since with parameter servers other tasks run it."""
        if self._vocabularies and "ps" in _task.task().cluster:
            return [each.describe() for each in self._vocabularies.values()]
        return []

    def numpy_view(self) -> Callable[[Loan], dict[str, Any]]:
        """Returns a function that turns a borrowed batch into a dict of arrays."""
        from treadle import _numpy

        for name, output in self._outputs.items():
            if output.needs_tensorflow:
                raise ArgumentError(
                    f"feature {name!r} is put together by TensorFlow and has no NumPy form; use "
                    "feed.dataset(), or read each of its keys with shape=[None]"
                )
        return functools.partial(_numpy.view, self._outputs)

    def dataset(self, spec: bytes, rows: int | None, check: Callable[[], None] | None) -> Any:
        """Returns a tf.data.Dataset. `rows` is the size of every batch, or None if sizes vary."""
        from treadle import _tensorflow

        return _tensorflow.dataset(spec, self._outputs, rows, check)


def _described(name: str, read: Read) -> dict[str, Any]:
    try:
        return read.describe(name)
    except Error as error:
        raise ArgumentError(f"feature {name!r}: {error}") from None


def _checked_output(name: str, given: Any) -> Output:
    key, feature, place = name, given, Place.ANYWHERE
    if isinstance(given, Context):
        feature, place = given.feature, Place.CONTEXT
    elif isinstance(given, FeatureList):
        key = name if given.key is None else given.key
        feature, place = given.feature, Place.LISTS
    output = None
    if isinstance(name, str) and name:
        try:
            output = _to_output(key, feature, place)
        except ArgumentError as error:
            raise ArgumentError(f"feature {name!r}: {error}") from None
    if output is None:
        raise ArgumentError(
            "features maps names to treadle.Feature or to tf.io.FixedLenFeature and its like, "
            f"not {name!r} to {given!r}"
        )
    for read in output.reads:
        if not isinstance(read.key, str) or not read.key:
            raise ArgumentError(f"feature {name!r}: a key must be a name, not {read.key!r}")
    return output


def _to_output(key: str, feature: Any, place: Place) -> Output | None:
    if isinstance(feature, Feature):
        if place is Place.LISTS and ragged_rank(feature) == 0:
            raise ArgumentError("a feature list has any number of steps; start its shape with None")
        if place is Place.CONTEXT and ragged_rank(feature) > 1:
            raise ArgumentError("only a feature list can have two Nones in its shape")
        return Output((Read(key, feature, place),))
    if "tensorflow" not in sys.modules:  # so it cannot be a tf.io specification
        return None
    from treadle import _specification

    return _specification.to_output(key, feature, place)
