"""The classes that say what to read from each row, and their JSON for the feed service."""

from __future__ import annotations

import base64
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

from treadle._dtypes import DTYPE_NAMES, DTYPES, dtype_name, flatten, pack, unpack
from treadle._errors import ArgumentError
from treadle._transforms import Chain, Transform
from treadle._vocabulary import Vocabulary

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Ragged:
    """Rows of varying length, as a feed delivers them to NumPy.

    Row `i` is `values[row_splits[i]:row_splits[i + 1]]`, as in a `tf.RaggedTensor`.
    """

    values: NDArray[Any] | Ragged
    """All rows' values, end to end. With two variable dimensions, a `Ragged` of all their steps."""
    row_splits: NDArray[Any]
    """The index in `values` at which each row starts, and finally the number of values."""


class Feature:
    """Says how to read one tensor of a batch from each row.

    Its name is its key in a feed's `features`. Its arguments are also its attributes.

    Args:
        dtype: "bool", "uint8", "int32", "int64", "float32", "float64" or "string", or TensorFlow's
            or NumPy's dtype for one of those. A value that does not fit is bad data. Strings come
            out as bytes.
        shape: The shape of one row's value. The default is a scalar. `[None]` is a list of any
            length, and `[None, 3]` a list of triples. `[None, None]` is a list of lists, or a
            SequenceExample's feature list whose steps vary in length.
        columns: The column to read: a name, a CSV index from 0, or the key of `key=value` folders.
            In Parquet, "a.b" is a struct's field. With a `shape`, a column of lists, or a sequence
            of one column for each element. By default the feature reads the column or key of its
            own name.
        default: The value for an empty cell, a null, or a missing key or Parquet column. Give one
            value, or one for each element of the shape. A list of any length may have `[]`, which
            allows its column to be missing and its elements no nulls.
        transform: A `Hash`, `Lookup`, `Bucketize`, `Normalize` or `Log1p`, or a list of them to
            apply in order. `dtype` and `default` are of what is read, and the last transform
            decides the dtype in the batch.
    """

    def __init__(
        self,
        dtype: Any,
        shape: Sequence[int | None] = (),
        *,
        columns: int | str | Iterable[int | str] | None = None,
        default: Any = None,
        transform: Transform | Sequence[Transform] | None = None,
    ) -> None:
        self.dtype = dtype_name(dtype)
        self.shape = _checked_shape(shape)
        self.columns = None if columns is None else _checked_columns(columns)
        self.default = default
        self._transform = transform
        self._chain = Chain(transform, self.dtype, item_shape(self))
        width = math.prod(size or 1 for size in self.shape)
        is_ragged = None in self.shape
        # One column may hold lists. Only the file can tell.
        if self.columns is not None and len(self.columns) not in (1, 1 if is_ragged else width):
            raise ArgumentError(
                f"columns names {len(self.columns)} columns, but shape {list(self.shape)} "
                f"{'takes one' if is_ragged else f'holds {width}'}; "
                f"did you mean shape=[{len(self.columns)}]?"
            )
        values = [] if default is None else flatten(default)
        if default is not None and len(values) not in (0 if is_ragged else 1, 1, width):
            raise ArgumentError(f"default has {len(values)} values, but the shape holds {width}")
        self._packed_default = [pack(value, self.dtype, "default") for value in values]

    @property
    def transform(self) -> Transform | Sequence[Transform] | None:
        """As it was given. For another one, make another `Feature`."""
        return self._transform

    def __repr__(self) -> str:
        optional = {"columns": self.columns, "default": self.default, "transform": self.transform}
        given = "".join(
            f", {key}={value!r}" for key, value in optional.items() if value is not None
        )
        return f"Feature({self.dtype!r}, shape={list(self.shape)}{given})"


class _Partition(Feature):
    """A feature that was inferred from key=value folders."""


@dataclass(frozen=True)
class Context:
    """Reads a feature from a SequenceExample's context, and never from its feature lists.

    Args:
        feature: A `Feature`, or one of `tf.io.parse_sequence_example`'s `context_features`.
    """

    feature: Any


@dataclass(frozen=True)
class FeatureList:
    """Reads a feature from a SequenceExample's feature lists, and never from its context.

    Args:
        feature: A variable-length `Feature`, or one of `tf.io.parse_sequence_example`'s
            `sequence_features`.
        key: The list's name in the records. By default it is the feature's name in the batch.
    """

    feature: Any
    key: str | None = None


def ragged_rank(feature: Feature) -> int:
    return feature.shape.count(None)


def item_shape(feature: Feature) -> tuple[int, ...]:
    """Returns the shape without its variable dimensions."""
    return tuple(size for size in feature.shape if size is not None)


def delivered_dtype(feature: Feature) -> str:
    """Returns the dtype that the feature has in a batch."""
    return feature._chain.dtype


def vocabularies(feature: Feature) -> list[Vocabulary]:
    return feature._chain.vocabularies()


def describe(name: str, feature: Feature) -> dict[str, Any]:
    """Returns the feature's JSON for the feed service."""
    return {
        "name": name,
        "dtype": DTYPES[feature.dtype].number,
        "shape": item_shape(feature),
        "ragged": ragged_rank(feature) > 0,
        "nested": ragged_rank(feature) > 1,
        "columns": [
            {"name" if isinstance(column, str) else "index": column}
            for column in feature.columns or ()
        ],
        "default": [base64.b64encode(value).decode() for value in feature._packed_default],
        "may_be_absent": feature.default is not None and not feature._packed_default,
        "partition": isinstance(feature, _Partition),
        "transform": feature._chain.describe(),
    }


def from_description(described: Mapping[str, Any]) -> tuple[str, Feature | Context | FeatureList]:
    """Returns the name and the feature in the service's JSON, which leaves out empty fields."""
    dtype = DTYPE_NAMES[described["dtype"]]
    variable = [None for field in ("ragged", "nested") if described.get(field)]
    columns = [each.get("name") or each.get("index", 0) for each in described.get("columns", ())]
    default = [unpack(base64.b64decode(each or ""), dtype) for each in described.get("default", ())]
    no_default: list[Any] | None = [] if described.get("may_be_absent") else None
    kind = _Partition if described.get("partition") else Feature
    feature = kind(
        dtype,
        [*variable, *described.get("shape", ())],
        columns=columns or None,
        default=default[0] if len(default) == 1 else default or no_default,
    )
    if described.get("place") == "context":
        return described["name"], Context(feature)
    if described.get("place") == "lists":
        return described["name"], FeatureList(feature, described.get("key"))
    return described["name"], feature


def _checked_shape(shape: Sequence[int | None]) -> tuple[int | None, ...]:
    problem = f"shape must be a list of positive sizes, after at most two Nones, not {shape!r}"
    try:
        sizes = tuple(None if size is None else operator.index(size) for size in shape)
    except TypeError:
        raise ArgumentError(problem) from None
    fixed = sizes[min(sizes.count(None), 2) :]
    if not all(size is not None and size > 0 for size in fixed):
        raise ArgumentError(problem)
    return sizes


def _checked_columns(columns: int | str | Iterable[int | str]) -> tuple[int | str, ...]:
    many = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    checked: list[int | str] = []
    for column in many:
        if isinstance(column, str) and column:
            checked.append(column)
        elif isinstance(column, SupportsIndex) and operator.index(column) >= 0:
            checked.append(operator.index(column))
        else:
            raise ArgumentError(f"a column is a header name or an index from 0, not {column!r}")
    return tuple(checked)
