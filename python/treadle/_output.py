"""What the feed service decodes for one name in a batch, and which kind of tensor it becomes."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

from treadle._feature import Feature, describe, ragged_rank


class Place(enum.Enum):
    """Where in a record a feature is looked for. See Place in internal/data/batch."""

    ANYWHERE = ""
    EXAMPLE = "example"
    CONTEXT = "context"
    LISTS = "lists"


@dataclass(frozen=True)
class Read:
    """One feature as the service decodes it. See Feature in internal/data/batch."""

    key: str
    feature: Feature
    place: Place
    strict: bool = False
    required: bool = False

    def describe(self, name: str) -> dict[str, Any]:
        return {
            **describe(name, self.feature),
            "key": "" if self.key == name else self.key,
            "place": self.place.value,
            "strict": self.strict,
            "required": self.required,
        }


@dataclass(frozen=True)
class Padded:
    """A dense tensor, as wide as the batch's longest row."""

    padding: Any


@dataclass(frozen=True)
class Sparse:
    """A SparseTensor whose indices are the values' positions."""


@dataclass(frozen=True)
class Indexed:
    """A SparseTensor whose indices are further reads, one for each dimension of `size`."""

    size: tuple[int, ...]
    already_sorted: bool


@dataclass(frozen=True)
class Partitioned:
    """A RaggedTensor. Each of TensorFlow's `partitions` that has a key is a further read."""

    partitions: tuple[Any, ...]
    splits_dtype: str


@dataclass(frozen=True)
class Output:
    """One entry of a batch.

    The first read holds the values. Without a `tensor_kind`, they are delivered as they are.
    """

    reads: tuple[Read, ...]
    tensor_kind: Padded | Sparse | Indexed | Partitioned | None = None

    @property
    def is_dense(self) -> bool:
        """Whether it is one tensor in the slot."""
        return ragged_rank(self.reads[0].feature) == 0

    @property
    def needs_tensorflow(self) -> bool:
        tensor_kind = self.tensor_kind
        return isinstance(tensor_kind, Indexed) or (
            isinstance(tensor_kind, Partitioned) and bool(tensor_kind.partitions)
        )
