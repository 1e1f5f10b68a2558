"""Times Treadle's feed beside the best tf.data pipeline, polars and pyarrow.

The tables go to standard output, and every run's figures to results.json.
"""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import allocators
import corpus
import report
from measure import measure
from worker import BenchmarkError
from workloads import WORKLOADS, Workload


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    os.environ["NO_GCE_CHECK"] = "true"  # or TensorFlow may ask a metadata address for credentials
    usable_allocators = allocators.available()
    figures = {
        "machine": report.describe_machine(),
        "settings": {
            "pairs": options.pairs,
            "seconds": options.seconds,
            "scale": options.scale,
            "seed": corpus.SEED,
            "allocators": usable_allocators,
        },
        "workloads": {},
    }
    for workload in options.workloads:
        print(workload.name, file=sys.stderr)
        files = corpus.prepare(workload.scaled(options.scale), options.folder)
        result = measure(files, usable_allocators, options.pairs, options.seconds)
        figures["workloads"][workload.name] = report.figures_of(result)
        # Written as it grows, so that an interrupted run keeps what it has measured.
        (options.folder / "results.json").write_text(json.dumps(figures, indent=2) + "\n")
    print(report.markdown(figures))


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads",
        type=_workloads,
        default=list(WORKLOADS.values()),
        metavar="A,B",
        help=f"some of {', '.join(WORKLOADS)} (default: all)",
    )
    parser.add_argument(
        "--pairs", type=_positive(int), default=5, help="timed runs of each side (default: 5)"
    )
    parser.add_argument(
        "--seconds", type=_positive(float), default=2.0, help="shortest timed run (default: 2)"
    )
    parser.add_argument(
        "--scale", type=_positive(float), default=1.0, help="multiplies the data (default: 1)"
    )
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "build" / "bench",
        help="for the data and results.json (default: build/bench)",
    )
    return parser.parse_args(arguments)


def _workloads(names: str) -> list[Workload]:
    try:
        return [WORKLOADS[name] for name in names.split(",")]
    except KeyError as unknown:
        raise argparse.ArgumentTypeError(f"{unknown} is not in {', '.join(WORKLOADS)}") from None


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a positive number")
        return kind(text)

    return number


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"bench: {error}")
