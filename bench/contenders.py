"""Who competes. A side may have several candidates, of which a trial picks the fastest."""

import importlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from allocators import GLIBC, TCMALLOC
from corpus import Corpus
from prepared import FARMHASH, MULTIPLY_SHIFT, POLARS_HASH
from synthetic import Batch
from workloads import Workload

BASELINE = "tf.data"
TREADLE = "Treadle"
TREADLE_ORDERED = "Treadle, file order"
POLARS = "polars"
PYARROW = "pyarrow"
BARE_READS = {POLARS: "polars, bare read", PYARROW: "pyarrow, bare read"}

# Imported late, so that each process carries only its own library.
_READERS = {
    BASELINE: "read_tfdata.TfDataReader",
    TREADLE: "read_treadle.TreadleReader",
    TREADLE_ORDERED: "read_treadle.TreadleReader",
    POLARS: "read_polars.PolarsReader",
    PYARROW: "read_pyarrow.PyarrowReader",
}

_BUILT_IN = "its own"  # polars and pyarrow bring their allocators with them

# Those allocators otherwise return freed memory to the kernel, and fault it in for the next file.
_KEEP_MEMORY = {
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:-1,muzzy_decay_ms:-1",
    "MIMALLOC_PURGE_DELAY": "-1",
}
_OWN_HASHES = {POLARS: POLARS_HASH, PYARROW: MULTIPLY_SHIFT}
_CORES = len(os.sched_getaffinity(0))
_PARQUET_READERS = {POLARS: "read_polars.PolarsParquet", PYARROW: "read_pyarrow.PyarrowParquet"}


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

    def one_epoch(self) -> Iterator[Batch]:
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
    """False for a side that stops short of batches, and so has no values to check."""
    hashing: str = FARMHASH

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
    if workload.is_parquet:
        return _parquet_candidates(workload, allocators)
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
    if workload.is_csv and not workload.has_transforms:
        found += [Contender(POLARS, _BUILT_IN, {"call": call}) for call in ("read", "scan")]
        found += [Contender(PYARROW, _BUILT_IN, {"block_mib": size}) for size in (1, 8)]
    return found


def _parquet_candidates(workload: Workload, allocators: Sequence[str]) -> list[Contender]:
    def peer(side: str, library: str, **settings: Any) -> Contender:
        # NumPy's arrays come from this allocator, and the peers are faster with tcmalloc.
        allocator = TCMALLOC if TCMALLOC in allocators else GLIBC
        reader, decodes = _PARQUET_READERS[library], side == library
        made = Contender(
            side, allocator, settings, reader, environment=_KEEP_MEMORY, decodes=decodes
        )
        return replace(made, hashing=_OWN_HASHES[library]) if workload.has_transforms else made

    has_lists = any(field.ragged for field in workload.fields)
    fastest = "take-bytes" if has_lists else "scatter"
    found = [
        Contender(TREADLE, allocator, {"into": into}, "read_feed.shuffled_reader")
        for into in ("dataset", "numpy")
        for allocator in allocators
    ]
    found += [
        peer(library, library, shuffle=shuffle, files=files)
        for library in (POLARS, PYARROW)
        for shuffle, files in ((fastest, _CORES), (fastest, _CORES + 1), ("take", _CORES))
    ]
    found += [
        peer(side, library, files=files)
        for library, side in BARE_READS.items()
        for files in (_CORES, _CORES + 1)
    ]
    return found
