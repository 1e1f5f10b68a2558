"""The transforms that a feed applies to a feature, and the Keras layers that equal them."""

from __future__ import annotations

import abc
import array
import base64
import importlib
import math
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from treadle import _task, _vocabulary
from treadle._arguments import at_least
from treadle._dtypes import flatten, pack
from treadle._errors import ArgumentError
from treadle._vocabulary import Vocabulary


class Transform(abc.ABC):
    """What a `Feature` can take as its `transform`."""

    @abc.abstractmethod
    def layer(self) -> Any:
        """Returns the Keras layer that does the same, for serving."""

    @abc.abstractmethod
    def _check(self, dtype: str, shape: tuple[int, ...]) -> str:
        """Returns the dtype that it makes of this one, or raises. `shape` has no Nones."""

    @abc.abstractmethod
    def _describe(self, dtype: str) -> dict[str, Any]:
        """Returns its JSON for the feed service. See Transform in internal/data/batch."""


class Hash(Transform):
    """Hashes strings or numbers to int64 indices, as Keras's `Hashing` does.

    A number is hashed as its decimal text, without any fraction.

    Args:
        bins: The number of indices.
        salt: An integer or a pair of them, with which SipHash takes the place of FarmHash.
        mask: A value that gets the index 0, which no other value then gets.
    """

    def __init__(
        self,
        bins: int,
        *,
        salt: int | Sequence[int] | None = None,
        mask: str | bytes | float | None = None,
    ) -> None:
        self.bins = at_least(1, "bins", bins)
        self.salt = None if salt is None else _checked_salt(salt)
        self.mask = _plain(mask)

    def __repr__(self) -> str:
        return f"Hash({self.bins}{_keywords(salt=self.salt, mask=self.mask)})"

    @property
    def size(self) -> int:
        """The number of indices, which is an embedding's number of rows."""
        return self.bins

    def layer(self) -> Any:
        """Returns the equal `Hashing` layer."""
        return _keras().layers.Hashing(self.bins, mask_value=_as_text(self.mask), salt=self.salt)

    def _check(self, dtype: str, shape: tuple[int, ...]) -> str:
        _packed_mask(self.mask, dtype)
        return "int64"

    def _describe(self, dtype: str) -> dict[str, Any]:
        mask = _in_base64(_packed_mask(self.mask, dtype))
        return {"kind": "hash", "bins": self.bins, "salt": self.salt, "mask": mask}


class Lookup(Transform):
    """Gives strings or integers their int64 indices in a vocabulary, as Keras's lookups do.

    The mask's index comes first, then those for unknown values, and then the tokens' in order.

    Args:
        vocabulary: A list of strings or of integers, or the path of a text file with one on each
            line. `treadle.path` says where a relative path leads.
        oov: The number of indices among which unknown values are spread. With 0, a row that has
            one is bad data.
        mask: A value that gets the index 0.
    """

    def __init__(
        self,
        vocabulary: Iterable[str | bytes | int] | str | os.PathLike[str],
        *,
        oov: int = 1,
        mask: str | bytes | int | None = None,
    ) -> None:
        self.oov = at_least(0, "oov", oov)
        self.mask = _plain(mask)
        self._source: str | bytes
        # Whether the tokens are integers. A file can serve features of either type.
        self._kinds: set[bool] = set()
        self._vocabularies: dict[bool, Vocabulary] = {}
        if isinstance(vocabulary, (str, os.PathLike)):
            self._source = _task.path(vocabulary)
            return
        if isinstance(vocabulary, _vocabulary.Counted) and self.mask is not None:
            masks = {self.mask, _as_text(self.mask), str(self.mask).encode()}
            vocabulary = [token for token in vocabulary if token not in masks]
        self._source, has_integers = _vocabulary.pack(_in_order(vocabulary))
        self._kinds.add(has_integers)
        self._vocabulary_of("int64" if has_integers else "string")

    def __repr__(self) -> str:
        source = repr(self._source) if isinstance(self._source, str) else "[...]"
        return (
            f"Lookup({source}{_keywords(oov=None if self.oov == 1 else self.oov, mask=self.mask)})"
        )

    @property
    def size(self) -> int:
        """The number of indices, which is an embedding's number of rows."""
        vocabulary = self._vocabulary_of(self._dtype())
        if self._may_be_either() and self.oov and next(vocabulary.tokens()) == b"-1":
            raise ArgumentError(
                f"{self._source!r} starts with -1, which is a token among strings and stands "
                "for unknown values among integers; give the Lookup to one Feature first"
            )
        return (self.mask is not None) + self.oov + len(vocabulary)

    def layer(self, dtype: str | None = None) -> Any:
        """Returns the equal `StringLookup` or `IntegerLookup` layer, which holds the vocabulary.

        Args:
            dtype: "string" or "int64". It is needed only for a file of numbers that no `Feature`
                has used yet, or that features of both types have.
        """
        import numpy as np

        if dtype not in (None, "string", "int64"):
            raise ArgumentError(f'dtype must be "string" or "int64", not {dtype!r}')
        chosen = dtype or self._dtype()
        self._check_tokens(chosen)
        tokens = [_as_text(token) for token in self._vocabulary_of(chosen).tokens()]
        if dtype is None and self._may_be_either() and _are_numbers(tokens):
            raise ArgumentError(
                f"the tokens in {self._source!r} may be strings or integers; "
                'call layer("string") or layer("int64")'
            )
        if any(isinstance(token, str) and token.endswith("\0") for token in tokens):
            raise ArgumentError("a token ends in a NUL, which Keras would lose in a saved model")
        mask, layers = _as_text(self.mask), _keras().layers
        kind, unknown = (
            (layers.StringLookup, "[UNK]") if chosen == "string" else (layers.IntegerLookup, -1)
        )
        # With the special tokens spelt out, Keras cannot take any others for them. An array of
        # objects keeps it from padding each string to the longest.
        specials = [mask] * (mask is not None) + [unknown] * self.oov
        vocabulary = np.array(specials + tokens, object if chosen == "string" else np.int64)
        given = vocabulary.tolist() if _uses_tf_keras() else vocabulary  # it cannot save an array
        return kind(vocabulary=given, num_oov_indices=self.oov, mask_token=mask)

    def _may_be_either(self) -> bool:
        return len(self._kinds) != 1 and self.mask is None

    def _dtype(self) -> str:
        return "int64" if self._kinds == {True} or isinstance(self.mask, int) else "string"

    def _vocabulary_of(self, dtype: str) -> Vocabulary:
        has_integers = dtype != "string"
        if has_integers not in self._vocabularies:
            mask = _packed_mask(self.mask, "int64" if has_integers else "string")
            self._vocabularies[has_integers] = Vocabulary(
                self._source, has_integers, mask, self.oov
            )
        return self._vocabularies[has_integers]

    def _check_tokens(self, dtype: str) -> None:
        if isinstance(self._source, bytes) and (dtype != "string") not in self._kinds:
            held = "integers" if dtype == "string" else "strings"
            raise ArgumentError(f"the vocabulary has {held}, so it cannot look up {dtype} values")

    def _check(self, dtype: str, shape: tuple[int, ...]) -> str:
        if dtype.startswith("float"):
            raise ArgumentError(f"Lookup takes strings or integers, not {dtype}; read it as int64")
        self._check_tokens(dtype)
        self._vocabulary_of(dtype)
        self._kinds.add(dtype != "string")
        return "int64"

    def _describe(self, dtype: str) -> dict[str, Any]:
        mask = _packed_mask(self.mask, "string" if dtype == "string" else "int64")
        digest = self._vocabulary_of(dtype).send()
        return {"kind": "lookup", "vocabulary": digest, "oov": self.oov, "mask": _in_base64(mask)}


class Bucketize(Transform):
    """Gives each number the int32 count of the boundaries at or below it, as `Discretization` does.

    Numbers and boundaries are compared as float32, and NaN goes to the last bucket.

    Args:
        boundaries: Numbers in ascending order.
    """

    def __init__(self, boundaries: Iterable[float]) -> None:
        shape, self.boundaries = _floats("boundaries", _in_order(boundaries))
        if len(shape) != 1 or self.boundaries != sorted(self.boundaries):
            raise ArgumentError(f"boundaries must be a list in ascending order: {self.boundaries}")

    def __repr__(self) -> str:
        return f"Bucketize({self.boundaries})"

    @property
    def size(self) -> int:
        """The number of buckets, which is an embedding's number of rows."""
        return len(self.boundaries) + 1

    def layer(self) -> Any:
        """Returns the equal `Discretization` layer."""
        return _keras().layers.Discretization(bin_boundaries=list(self.boundaries))

    def _check(self, dtype: str, shape: tuple[int, ...]) -> str:
        _require_numbers(self, dtype)
        return "int32"

    def _describe(self, dtype: str) -> dict[str, Any]:
        return {"kind": "bucketize", "boundaries": _packed_floats(self.boundaries)}


class Normalize(Transform):
    """Gives `(x - mean) / sqrt(variance)` as float32, as Keras's `Normalization` does.

    Args:
        mean: One number, or one for each element of the feature's shape or of its last dimensions.
        variance: The same for the variance. A divisor under 1e-7 is raised to that.
    """

    def __init__(self, mean: Any, variance: Any) -> None:
        self._shape, self._means = _floats("mean", mean)
        shape, self._variances = _floats("variance", variance)
        if shape != self._shape or not self._means:
            raise ArgumentError(
                f"mean and variance must have one shape, not {list(self._shape)} and {list(shape)}"
            )
        as_float32 = array.array("f", self._means + self._variances)
        if min(self._variances) < 0 or not all(map(math.isfinite, as_float32)):
            raise ArgumentError(
                "mean and variance must be finite as float32, and variance not negative: "
                f"{mean!r} and {variance!r}"
            )
        if len(self._means) == 1:
            self._shape = ()
        self.mean, self.variance = (
            _nested(each, self._shape) for each in (self._means, self._variances)
        )

    def __repr__(self) -> str:
        return f"Normalize({self.mean}, {self.variance})"

    def layer(self) -> Any:
        """Returns the equal `Normalization` layer."""
        axis = tuple(range(-len(self._shape), 0)) or None
        return _keras().layers.Normalization(
            axis=axis, mean=self.mean, variance=self.variance, dtype="float32"
        )

    def _check(self, dtype: str, shape: tuple[int, ...]) -> str:
        _require_numbers(self, dtype)
        if self._shape and shape[-len(self._shape) :] != self._shape:
            raise ArgumentError(
                f"Normalize's mean has the shape {list(self._shape)}, "
                f"and the feature's does not end in that: {list(shape)}"
            )
        return "float32"

    def _describe(self, dtype: str) -> dict[str, Any]:
        mean, variance = _packed_floats(self._means), _packed_floats(self._variances)
        return {"kind": "normalize", "mean": mean, "variance": variance}


class Log1p(Transform):
    """Gives `log(1 + x)` as float32, as `keras.ops.log1p` does: -inf for -1, and NaN below that."""

    def __repr__(self) -> str:
        return "Log1p()"

    def layer(self) -> Any:
        """Returns a layer that applies `keras.ops.log1p`."""
        keras = _keras()
        # This only casts. The dtypes keep a policy of mixed precision from rounding the values.
        cast = keras.layers.Rescaling(1, dtype="float32")
        if not _uses_tf_keras():
            log1p = keras.layers.Activation(keras.ops.log1p, dtype="float32")
            return keras.layers.Pipeline([cast, log1p])
        import tensorflow as tf

        # tf-keras can save a layer that it has made from an op, but no function.
        traced = keras.Input(())
        return keras.Sequential([cast, keras.Model(traced, tf.math.log1p(traced)).layers[-1]])

    def _check(self, dtype: str, shape: tuple[int, ...]) -> str:
        _require_numbers(self, dtype)
        return "float32"

    def _describe(self, dtype: str) -> dict[str, Any]:
        return {"kind": "log1p"}


class Chain:
    """A feature's transforms, each with the dtype that it takes.

    Attributes:
        dtype: What the last one gives.
    """

    def __init__(self, given: Any, dtype: str, shape: tuple[int, ...]) -> None:
        listed = [] if given is None else given if isinstance(given, (list, tuple)) else [given]
        self._steps: list[tuple[Transform, str]] = []
        self.dtype = dtype
        for transform in listed:
            if not isinstance(transform, Transform):
                raise ArgumentError(
                    "transform takes treadle.Hash(...), Lookup(...), Bucketize(...), "
                    f"Normalize(...), Log1p() or a list of them, not {transform!r}"
                )
            self._steps.append((transform, self.dtype))
            self.dtype = transform._check(self.dtype, shape)

    def describe(self) -> list[dict[str, Any]]:
        return [transform._describe(dtype) for transform, dtype in self._steps]

    def vocabularies(self) -> list[Vocabulary]:
        return [
            each._vocabulary_of(dtype) for each, dtype in self._steps if isinstance(each, Lookup)
        ]


def _uses_tf_keras() -> bool:
    return os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")


def _keras() -> Any:
    """Returns the Keras that `tf.keras` stands for."""
    return importlib.import_module("tf_keras" if _uses_tf_keras() else "keras")


def _require_numbers(transform: Transform, dtype: str) -> None:
    if dtype == "string":
        raise ArgumentError(f"{type(transform).__name__} takes numbers; read the column as float32")


def _keywords(**given: Any) -> str:
    return "".join(f", {name}={value!r}" for name, value in given.items() if value is not None)


def _plain(value: Any) -> Any:
    """Returns a tensor or an array as Python's own lists and numbers."""
    value = value.numpy() if hasattr(value, "numpy") else value
    value = value.to_pylist() if hasattr(value, "to_pylist") else value
    return value.tolist() if hasattr(value, "tolist") else value


def _in_order(values: Any) -> Iterable[Any]:
    if isinstance(values, (set, frozenset)):
        raise ArgumentError("a set has another order in each process; give sorted(...) of it")
    if isinstance(values, Mapping):
        raise ArgumentError("a dict's values would be ignored; give a list, in the indices' order")
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise ArgumentError(f"a list is needed, not {values!r}")
    listed: Iterable[Any] = _plain(values)
    return listed


def _as_text(value: Any) -> Any:
    """Keras cannot save bytes."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def _are_numbers(tokens: Iterable[Any]) -> bool:
    return all(
        isinstance(token, str) and token.strip().lstrip("+-").isdecimal() for token in tokens
    )


def _checked_salt(salt: Any) -> list[int]:
    numbers = flatten(salt)
    is_integer = all(isinstance(each, int) and -(2**63) <= each < 2**63 for each in numbers)
    if not is_integer or len(numbers) not in (1, 2):
        raise ArgumentError(f"salt must be an int64 or a pair of them, not {salt!r}")
    return [operator.index(numbers[0]), operator.index(numbers[-1])]


def _packed_mask(mask: Any, dtype: str) -> bytes | None:
    return None if mask is None else pack(mask, dtype, "mask")


def _in_base64(packed: bytes | None) -> str | None:
    return None if packed is None else base64.b64encode(packed).decode()


def _floats(argument: str, given: Any) -> tuple[tuple[int, ...], list[float]]:
    """Returns the shape and the elements of a number or an array."""
    import numpy as np

    given = _plain(given)
    try:
        numbers = np.array(list(given) if isinstance(given, Iterable) else given, np.float64)
    except (TypeError, ValueError):
        numbers = None
    if numbers is None or isinstance(given, (str, bytes)) or np.isnan(numbers).any():
        raise ArgumentError(f"{argument} must be numbers, not {given!r}")
    return numbers.shape, numbers.ravel().tolist()


def _nested(elements: list[float], shape: tuple[int, ...]) -> Any:
    import numpy as np

    return np.reshape(elements, shape).tolist()


def _packed_floats(numbers: list[float]) -> str | None:
    return _in_base64(array.array("f", numbers).tobytes())
