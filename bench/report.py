"""Turns results into figures, and figures into Markdown."""

import importlib.metadata
import os
import platform
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from allocators import TCMALLOC, TCMALLOC_PACKAGE
from contenders import BARE_READS, BASELINE, POLARS, PYARROW, TREADLE, TREADLE_ORDERED
from measure import Result, Side

Figures = dict[str, Any]
"""What results.json holds, or a part of it."""

_MIB = 1 << 20


def describe_machine() -> Figures:
    cpuinfo = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in cpuinfo}
    return {
        "cpu": cpu.get("model name", platform.machine()),
        "vectors": [name for name in ("avx2", "avx512f") if name in cpu.get("flags", "").split()],
        "cores": len(os.sched_getaffinity(0)),
        "memory_bytes": psutil.virtual_memory().total,
        "versions": {
            "Treadle": _revision(),
            platform.system(): platform.release(),
            "glibc": platform.libc_ver()[1],
            "Python": platform.python_version(),
            **{
                name: importlib.metadata.version(name)
                for name in ("tensorflow-cpu", "polars", "pyarrow")
            },
        },
    }


def _revision() -> str:
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    try:
        return subprocess.check_output(
            command, text=True, stderr=subprocess.DEVNULL, timeout=30
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return importlib.metadata.version("treadle")


def figures_of(result: Result) -> Figures:
    corpus, sides = result.corpus, result.sides
    if corpus.workload.is_parquet:
        comparisons = {
            "vs the better peer": (TREADLE, _fastest(sides, [POLARS, PYARROW])),
            "vs the faster bare read": (TREADLE, _fastest(sides, BARE_READS.values())),
        }
    else:
        comparisons = {
            "vs tf.data": (TREADLE, BASELINE),
            "In file order, vs tf.data": (TREADLE_ORDERED, BASELINE),
        }
    comparisons |= {"vs polars": (TREADLE, POLARS), "vs pyarrow": (TREADLE, PYARROW)}
    return {
        "records": corpus.digest.rows,
        "bytes": corpus.size,
        "ratios": {
            title: ratio(sides[ours], sides[theirs]) if theirs in sides else None
            for title, (ours, theirs) in comparisons.items()
        },
        "sides": sides_of(result),
        "trial_records_per_second": result.trial_rates,
    }


def _fastest(sides: dict[str, Side], names: Iterable[str]) -> str:
    return max(names, key=lambda name: statistics.median(run.rate for run in sides[name].runs))


def against_tfdata(workloads: Figures) -> Figures:
    return {name: each for name, each in workloads.items() if BASELINE in each["sides"]}


def ratio(ours: Side, theirs: Side) -> Figures:
    return spread([a.rate / b.rate for a, b in zip(ours.runs, theirs.runs, strict=True)])


def spread(values: Sequence[float]) -> Figures:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def sides_of(result: Result) -> Figures:
    bytes_per_record = result.corpus.size / result.corpus.digest.rows
    return {name: _side_figures(side, bytes_per_record) for name, side in result.sides.items()}


def _side_figures(side: Side, bytes_per_record: float) -> Figures:
    rate = statistics.median(run.rate for run in side.runs)
    return {
        "variant": side.contender.variant,
        "allocator": side.contender.allocator,
        "records_per_second": rate,
        "megabytes_per_second": rate * bytes_per_record / 1e6,
        "cpu_seconds_per_million_records": statistics.median(
            run.cpu_seconds / max(run.rows, 1) * 1e6 for run in side.runs
        ),
        "cores_busy": statistics.median(run.cpu_seconds / run.seconds for run in side.runs),
        "start_up_seconds": statistics.median(run.start_up_seconds for run in side.runs),
        "peak_bytes": max(run.peak_bytes for run in side.runs),
        "feed_peak_bytes": max(run.feed_peak_bytes for run in side.runs),
        "idle_bytes": side.idle_bytes,
        "runs": [asdict(run) for run in side.runs],
    }


def markdown(figures: Figures) -> str:
    sections = ["# Feed benchmark", _conditions(figures["machine"], figures["settings"])]
    if figures["workloads"]:
        sections += _workload_sections(figures["workloads"])
    if figures["figures"]:
        sections += [
            "## Other figures",
            "A multiple is the first side's speed over the second's.",
            table(map(_figure_row, figures["figures"])),
        ]
    return "\n\n".join(sections)


def _workload_sections(workloads: Figures) -> list[str]:
    records = against_tfdata(workloads)
    parquet = {name: each for name, each in workloads.items() if name not in records}
    summaries = [
        table(row(name, workload) for name, workload in group.items())
        for row, group in ((_summary_row, records), (_parquet_row, parquet))
        if group
    ]
    return [
        "## Treadle's speed as a multiple of the others'",
        "The median over the pairs, with the range.",
        *summaries,
        "## Each side",
        table(
            _side_row(name, side_name, side)
            for name, workload in workloads.items()
            for side_name, side in workload["sides"].items()
        ),
        "Rates are timed from the first batch to the last; start-up is what came before. "
        "MB/s counts bytes on disk.\n"
        "CPU and memory cover all of a side's processes. Idle memory is what its imports took.\n"
        "The feed's own memory is the peak of its service, ring included.\n"
        "On CSV and in a bare read, polars and pyarrow stop at their own tables. "
        "On Parquet, they make shuffled NumPy batches.",
    ]


def hardware(machine: Figures) -> str:
    cpu = ", ".join([machine["cpu"], *machine["vectors"]])
    return f"{cpu}; {machine['cores']} cores; {machine['memory_bytes'] / 2**30:.0f} GiB"


def _conditions(machine: Figures, settings: Figures) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    lines = [
        f"Machine: {hardware(machine)}",
        f"Versions: {versions}",
        f"Pairs: {settings['pairs']}, of runs of at least {settings['seconds']:g} s; "
        f"data at scale {settings['scale']:g}",
    ]
    if TCMALLOC not in settings["allocators"]:
        lines.append(
            f"**The baseline lacked tcmalloc**, so these ratios may flatter Treadle. "
            f"Install {TCMALLOC_PACKAGE}."
        )
    return "\n".join(f"- {line}" for line in lines)


def _summary_row(name: str, workload: Figures) -> dict[str, str]:
    return {
        "Workload": name,
        "MB": f"{workload['bytes'] / 1e6:,.0f}",
        "Best tf.data, records/s": _rate(workload["sides"][BASELINE]),
        "Treadle, records/s": _rate(workload["sides"][TREADLE]),
        **_ratio_cells(workload),
    }


def _parquet_row(name: str, workload: Figures) -> dict[str, str]:
    sides = workload["sides"]
    return {
        "Shuffled workload": name,
        "MB": f"{workload['bytes'] / 1e6:,.0f}",
        **{
            f"{peer} (bare read), records/s": f"{_rate(sides[peer])} ({_rate(sides[bare])})"
            for peer, bare in BARE_READS.items()
        },
        "Treadle, records/s": f"{_rate(sides[TREADLE])} ({sides[TREADLE]['variant']})",
        **_ratio_cells(workload),
    }


def _ratio_cells(workload: Figures) -> dict[str, str]:
    return {
        title: "{median:.2f}x ({min:.2f}-{max:.2f})".format(**ratio) if ratio else ""
        for title, ratio in workload["ratios"].items()
    }


def _side_row(workload_name: str, side_name: str, side: Figures) -> dict[str, str]:
    return {
        "Workload": workload_name,
        "Side": side_name,
        "Variant": side["variant"],
        "Allocator": side["allocator"],
        "Records/s": _rate(side),
        "MB/s": f"{side['megabytes_per_second']:,.0f}",
        "CPU s per 1M records": f"{side['cpu_seconds_per_million_records']:.2f}",
        "Cores busy": f"{side['cores_busy']:.2f}",
        "Peak MiB (idle)": f"{side['peak_bytes'] / _MIB:,.0f} ({side['idle_bytes'] / _MIB:,.0f})",
        "Feed's own MiB": f"{side['feed_peak_bytes'] / _MIB:,.0f}"
        if side["feed_peak_bytes"]
        else "",
        "Start-up ms": f"{side['start_up_seconds'] * 1000:.0f}",
    }


def _figure_row(figure: Figures) -> dict[str, str]:
    return {
        "Figure": figure["title"],
        "Workload": figure["workload"],
        "Median (range)": "{median:.3g}{unit} ({min:.3g}-{max:.3g})".format(**figure),
        "Aim": figure["aim"],
        "Sides": "; ".join(
            f"{name}: {_rate(side)} records/s, {side['megabytes_per_second']:,.0f} MB/s"
            for name, side in figure["sides"].items()
            if len(figure["sides"]) > 1
        )
        + figure.get("remark", ""),
    }


def _rate(side: Figures) -> str:
    rate = side["records_per_second"]
    return f"{rate / 1e6:.2f}M" if rate >= 1e6 else f"{rate / 1e3:.1f}k"


def table(rows: Iterable[dict[str, str]]) -> str:
    """Pads the cells, so that the table reads as well in a terminal."""
    first, *rest = rows
    titles, *body = [list(first), *(list(row.values()) for row in (first, *rest))]
    widths = [max(map(len, column)) for column in zip(titles, *body, strict=True)]

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(str.ljust, cells, widths))} |"

    return "\n".join(map(line, [titles, ["-" * width for width in widths], *body]))
