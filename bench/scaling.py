"""Shows whether memory and the time to the first batch grow with the data."""

import contextlib
import gzip
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import synthetic
import treadle

RUNS = 5
COPIES = 40
FEATURES = {
    "label": treadle.Feature("int32", columns=0),
    "image": treadle.Feature("uint8", [784], columns=range(1, 785)),
}
HIGGS_COLUMNS = [f"x{i}" for i in range(29)]
HIGGS_FEATURES = {"x": treadle.Feature("float32", [29], columns=HIGGS_COLUMNS)}


@contextlib.contextmanager
def fresh_service(warm_up: Path) -> Iterator[psutil.Process]:
    """A process's peak never falls, so each run gets a new one."""
    treadle.Feed(warm_up, FEATURES, batch_size=1).stats()
    (service,) = psutil.Process().children()
    yield service
    service.kill()
    service.wait(30)


def peak_mib(service: psutil.Process) -> float:
    status = Path(f"/proc/{service.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure(path: Path, runs: int, **options: Any) -> tuple[float, float]:
    """Gives the median milliseconds to the first batch or the refusal, and the highest peak."""
    waits, peaks = [], []
    features = HIGGS_FEATURES if path.suffix == ".parquet" else FEATURES
    for run in range(runs):
        with fresh_service(path) as service:
            started = time.perf_counter()
            batches = iter(treadle.Feed(path, features, batch_size=1024, **options))
            refused = False
            try:
                next(batches)
            except treadle.DataError:
                refused = True
            waits.append(1000 * (time.perf_counter() - started))
            if refused != path.name.startswith("endless"):
                raise RuntimeError(f"{path.name} was {'refused' if refused else 'accepted'}")
            if run == 0 and not refused:
                for _ in batches:
                    pass
            peaks.append(peak_mib(service))
    return statistics.median(waits), max(peaks)


def write(path: Path, piece: bytes, copies: int) -> Path:
    with path.open("wb") as file:
        for _ in range(copies):
            file.write(piece)
    return path


def write_row_groups(path: Path, count: int) -> Path:
    """Each row group has 1 GB."""
    (values,) = synthetic.higgs_matrix(np.random.default_rng(0), 500_000)
    table = pa.concat_tables([pa.table(list(values.T), HIGGS_COLUMNS)] * 17)
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(count):
            writer.write_table(table, row_group_size=len(table))
    return path


def print_rows(kind: str, files: list[Path]) -> None:
    for shuffle in (False, True):
        waits, peaks = zip(*(measure(f, RUNS, shuffle=shuffle) for f in files), strict=True)
        cells = " | ".join(f"{value:.0f}" for value in (*waits, *peaks))
        print(f"| {kind}{', shuffled' * shuffle} | {cells} |", flush=True)
    for each in files:
        each.unlink()


def main() -> None:
    rows = np.column_stack(synthetic.mnist(np.random.default_rng(0), 4096))
    text = "".join(",".join(map(str, row)) + "\n" for row in rows.tolist()).encode()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"One file of {len(text) * COPIES / 1e6:.0f} MB, and one of ten times that.\n")
        print("| Input | First batch, ms | At 10 times | Peak MiB | At 10 times |")
        print("|---|---|---|---|---|")
        for kind, piece in (("CSV", text), ("gzip", gzip.compress(text))):
            print_rows(kind, [write(folder / f"{n}", piece, COPIES * n) for n in (1, 10)])
        print_rows("Parquet", [write_row_groups(folder / f"{n}.parquet", n) for n in (1, 10)])

        quote = write(folder / "endless quote", text[: text.index(b"\n", 100_000) + 1] + b'"', 1)
        os.truncate(quote, 10 << 30)
        line = write(folder / "endless line", gzip.compress(b"1," * (16 << 20)), 1000)
        for path in (quote, line):
            wait, peak = measure(path, RUNS)
            print(f"\nAn {path.name} is refused after {wait:.0f} ms, at {peak:.0f} MiB.", end="")
        print()


if __name__ == "__main__":
    main()
