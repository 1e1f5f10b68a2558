"""Who competes. A side may have several candidates, of which a trial picks the fastest."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from corpus import Corpus
from synthetic import Column
from workloads import Workload

BASELINE = "tf.data"
TREADLE = "Treadle"
TREADLE_ORDERED = "Treadle, file order"
POLARS = "polars"
PYARROW = "pyarrow"

# Imported late, so that each process carries only its own library.
_READERS = {
    BASELINE: "read_tfdata.TfDataReader",
    TREADLE: "read_treadle.TreadleReader",
    TREADLE_ORDERED: "read_treadle.TreadleReader",
    POLARS: "read_polars.PolarsReader",
    PYARROW: "read_pyarrow.PyarrowReader",
}

_BUILT_IN = "its own"  # polars and pyarrow bring their allocators with them


@dataclass(frozen=True)
class Window:
    """The timed part of a run, in seconds since the epoch, and the rows that arrived in it."""

    rows: int
    start: float
    end: float
    timed_seconds: float | None = None
    """Where the rows arrived in bursts, what those took."""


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
    reader: str | None = None
    """A module and its class, for a side that is not in the main table."""
    paths: tuple[str, ...] | None = None
    """Other files that hold the same rows."""
    cores: int | None = None
    environment: dict[str, str] = field(default_factory=dict)
    decodes: bool = True
    """False for a side that only moves bytes, and so has no values to check."""

    @property
    def variant(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.settings.items())

    def __str__(self) -> str:
        return f"{self.side} ({', '.join(filter(None, [self.variant, self.allocator]))})"

    def open(self, corpus: Corpus) -> Reader:
        module, name = (self.reader or _READERS[self.side]).split(".")
        reader = getattr(importlib.import_module(module), name)
        return reader(replace(corpus, paths=self.paths or corpus.paths), **self.settings)


def candidates(workload: Workload, allocators: Sequence[str]) -> list[Contender]:
    parsers = ["decode_csv" if workload.is_csv else "parse_example"]
    if workload.is_csv and not workload.quoted:
        parsers.append("split")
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
