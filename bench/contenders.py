"""Who competes. A side may have several candidates, of which a trial picks the fastest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from corpus import Corpus
from synthetic import Column
from workloads import Workload

BASELINE = "tf.data"
TREADLE = "Treadle"
TREADLE_ORDERED = "Treadle, file order"
POLARS = "polars"
PYARROW = "pyarrow"

_BUILT_IN = "its own"  # polars and pyarrow bring their allocators with them


@dataclass(frozen=True)
class Window:
    """The timed part of a run, in seconds since the epoch, and the rows that arrived in it."""

    rows: int
    start: float
    end: float


class Reader(Protocol):
    fewest_steps: int
    """A shorter run says nothing of the rate."""

    def one_epoch(self) -> Iterator[Mapping[str, Column]]:
        """Gives every row once, for checking."""

    def consume(self, steps: int) -> Window:
        """Reads so many batches or files, going round as needed."""


@dataclass(frozen=True)
class Contender:
    side: str
    allocator: str
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def variant(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.settings.items())

    def __str__(self) -> str:
        return f"{self.side} ({', '.join(filter(None, [self.variant, self.allocator]))})"

    def open(self, corpus: Corpus) -> Reader:
        # Imported late, so that each process carries only its own library.
        if self.side == BASELINE:
            from read_tfdata import TfDataReader as reader
        elif self.side in (TREADLE, TREADLE_ORDERED):
            from read_treadle import TreadleReader as reader
        elif self.side == POLARS:
            from read_polars import PolarsReader as reader
        else:
            from read_pyarrow import PyarrowReader as reader
        return reader(corpus, **self.settings)


def candidates(workload: Workload, allocators: Sequence[str]) -> list[Contender]:
    parsers = ("decode_csv", "split") if workload.is_csv else ("parse_example",)
    found = [
        Contender(BASELINE, allocator, {"pipeline": pipeline, "parse": parse})
        for pipeline in ("per-file", "autotuned")
        for parse in parsers
        for allocator in allocators
    ]
    found += [Contender(TREADLE, allocator, {"ordered": False}) for allocator in allocators]
    found += [Contender(TREADLE_ORDERED, allocator, {"ordered": True}) for allocator in allocators]
    if workload.is_csv:
        found += [Contender(POLARS, _BUILT_IN, {"call": call}) for call in ("read", "scan")]
        found += [Contender(PYARROW, _BUILT_IN, {"block_mib": size}) for size in (1, 8)]
    return found
