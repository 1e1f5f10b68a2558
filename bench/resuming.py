"""Shows what a feed's state costs to take, and how soon a resumed feed gives a batch."""

import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import mixing
import treadle

RUNS, BATCH_SIZE, STEPS_BETWEEN_STATES = 9, 1024, 20


def make_feed(folder: Path, suffix: str, *, shuffle: bool) -> treadle.Feed:
    label = (
        treadle.Feature("int64") if suffix == "tfrecord" else treadle.Feature("int64", columns=0)
    )
    return treadle.Feed(folder, {"label": label}, batch_size=BATCH_SIZE, shuffle=shuffle, seed=1)


def take_states(feed: treadle.Feed) -> tuple[list[dict[str, Any]], list[float]]:
    """Gives states from all through an epoch, and the milliseconds that each took."""
    states, costs = [], []
    for step, _ in enumerate(feed, 1):
        if step % STEPS_BETWEEN_STATES == 0:
            started = time.perf_counter()
            states.append(feed.state_dict())
            costs.append(1000 * (time.perf_counter() - started))
    return states, costs


def time_to_first_batch(feed: treadle.Feed, state: dict[str, Any]) -> float:
    started = time.perf_counter()
    feed.load_state_dict(state)
    next(iter(feed))
    return 1000 * (time.perf_counter() - started)


def measure(folder: Path, suffix: str, *, shuffle: bool) -> str:
    states, costs = take_states(make_feed(folder, suffix, shuffle=shuffle))
    waits: dict[int, list[float]] = {10: [], 90: []}
    for _ in range(RUNS):
        for percent, measured in waits.items():
            feed = make_feed(folder, suffix, shuffle=shuffle)
            measured.append(time_to_first_batch(feed, states[len(states) * percent // 100]))
    early, late = map(statistics.median, waits.values())
    size = max(len(json.dumps(state)) for state in states)
    cost = f"{statistics.median(costs):.2f} ({statistics.quantiles(costs, n=100)[-1]:.1f})"
    return f"{cost} | {size} | {early:.0f} | {late:.0f}"


def main() -> None:
    print("| Files | A state, ms | Its bytes | First batch at 10%, ms | At 90% |")
    print("|---|---|---|---|---|")
    for suffix, files in (("csv", 1), ("tfrecord", 1), ("csv.gz", 1), ("csv.gz", 200)):
        with tempfile.TemporaryDirectory() as folder:
            mixing.write_sorted(Path(folder), suffix, files)
            for shuffle in (False, True):
                cells = measure(Path(folder), suffix, shuffle=shuffle)
                print(f"| {files} {suffix}{', shuffled' * shuffle} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
