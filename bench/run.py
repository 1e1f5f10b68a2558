"""Times Treadle's feed beside the best tf.data pipeline, polars and pyarrow.

The tables go to standard output, every run's figures to results.json, and a chart to chart.svg.
With neither --workloads nor --figures, it measures all but the variants.
"""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import allocators
import chart
import comparisons
import corpus
import report
from races import Bench
from variants import VARIANTS
from worker import BenchmarkError
from workloads import PARQUET_WORKLOADS, WORKLOADS

_GROUPS = {"main": WORKLOADS, "parquet": PARQUET_WORKLOADS, "variants": VARIANTS}
_ALL_WORKLOADS = WORKLOADS | PARQUET_WORKLOADS | VARIANTS


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    results = options.folder / "results.json"
    if options.chart:
        _redraw(results, options.chart)
        return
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
        "figures": [],
    }

    def save() -> None:
        # Written as it grows, so that an interrupted run keeps what it has measured.
        results.write_text(json.dumps(figures, indent=2) + "\n")

    bench = Bench(options.folder, options.scale, options.pairs, options.seconds, usable_allocators)
    try:
        for name in options.workloads:
            result = bench.race(_ALL_WORKLOADS[name])
            figures["workloads"][name] = report.figures_of(result)
            save()
            if report.against_tfdata(figures["workloads"]):
                (options.folder / "chart.svg").write_text(chart.svg(figures))
        for figure in comparisons.measure_all(options.figures, bench):
            figures["figures"].append(figure)
            save()
    finally:
        print(report.markdown(figures))


def _redraw(results: Path, path: Path) -> None:
    figures = json.loads(results.read_text()) if results.exists() else {}
    if not report.against_tfdata(figures.get("workloads", {})):
        raise BenchmarkError(f"{results} has no ratios to tf.data; measure --workloads main first")
    path.write_text(chart.svg(figures))


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads",
        type=_some_of(_ALL_WORKLOADS, **_GROUPS),
        default=[],
        metavar="A,B",
        help="".join(f"{group} ({', '.join(names)}), " for group, names in _GROUPS.items())
        + "or some of those",
    )
    parser.add_argument(
        "--figures",
        type=_some_of(comparisons.FIGURES, all=comparisons.FIGURES),
        default=[],
        metavar="A,B",
        help=f"all, or some of {', '.join(comparisons.FIGURES)}",
    )
    parser.add_argument(
        "--chart", type=Path, metavar="PATH", help="only draw the chart of results.json, to PATH"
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
        help="for the data and the results (default: build/bench)",
    )
    options = parser.parse_args(arguments)
    if not options.workloads and not options.figures:
        options.workloads = [*WORKLOADS, *PARQUET_WORKLOADS]
        options.figures = list(comparisons.FIGURES)
    return options


def _some_of(known: Collection[str], **groups: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = [name for word in text.split(",") for name in groups.get(word, [word])]
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name} is not in {', '.join([*groups, *known])}")
        return list(dict.fromkeys(chosen))

    return names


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
