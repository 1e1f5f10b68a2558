"""Measures a trivial job on the sandbox, under Treadle and under TonY: time and memory.

The tables go to standard output, and every run's figures to launch.json.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import report
import sandbox
from report import Figures
from trivial_job import TrivialJob
from worker import BenchmarkError

_REPOSITORY = Path(__file__).resolve().parents[1]
_TONY_VERSION = "0.5.3"
_TONY_ARTIFACT = f"com.linkedin.tony:tony-cli:{_TONY_VERSION}:jar:uber"
_MAVEN_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
_MAIN_CLASS = "com.linkedin.tony.cli.ClusterSubmitter"
_MEMORY_PAIRS = 3

_TONY, _JAR, _COMMAND = "TonY, yarn jar", "Treadle, yarn jar", "treadle submit"


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    jars = {_TONY: options.tony_jar or _fetch_tony(), _JAR: options.jar}
    by_jar = {side: _yarn_jar(jar) for side, jar in jars.items() if jar}
    submitters = by_jar | {_COMMAND: [str(options.command), "submit"]}
    footprints, seconds = {side: [] for side in by_jar}, {side: [] for side in submitters}
    with sandbox.running() as environment, tempfile.TemporaryDirectory() as folder:
        job = TrivialJob(Path(folder), environment)
        # These runs come first, and so warm up the daemons and the caches for the timed ones.
        for _ in range(min(options.pairs, _MEMORY_PAIRS)):
            for side, submitter in by_jar.items():
                footprints[side].append(asdict(job.footprint(submitter)))
        for _ in range(options.pairs):
            for side, submitter in submitters.items():
                seconds[side].append(job.seconds(submitter))
    figures = {"machine": report.describe_machine(), "seconds": seconds, "memory": footprints}
    options.folder.mkdir(parents=True, exist_ok=True)
    (options.folder / "launch.json").write_text(json.dumps(figures, indent=2) + "\n")
    print(_markdown(figures))


def _yarn_jar(jar: Path) -> list[str]:
    # TonY uploads whatever its classes were loaded from. Without the variable, that is the folder
    # into which `yarn jar` has unpacked them, file by file.
    return ["env", f"HADOOP_CLASSPATH={jar}", "yarn", "jar", str(jar), _MAIN_CLASS]


def _fetch_tony() -> Path | None:
    jar = _REPOSITORY / ".tools" / "tony" / f"tony-cli-{_TONY_VERSION}-uber.jar"
    if not jar.exists():
        flags = [f"-Dartifact={_TONY_ARTIFACT}", f"-DoutputDirectory={jar.parent}"]
        try:
            sandbox.run(["mvn", "--batch-mode", "--quiet", _MAVEN_COPY, *flags], os.environ)
        except BenchmarkError as error:
            print(f"bench: going on without TonY, since {error}", file=sys.stderr)
            return None
    return jar


def _markdown(figures: Figures) -> str:
    seconds, memory = figures["seconds"], figures["memory"]
    notes = [
        f"Machine: {report.hardware(figures['machine'])}",
        f"Treadle {figures['machine']['versions']['Treadle']}",
        f"Pairs: {len(seconds[_JAR])} for time and {len(memory[_JAR])} for memory. "
        "Figures are medians, with the range.",
    ]
    if _TONY not in seconds:
        notes.append(
            f"**There are no ratios**: Maven could not fetch {_TONY_ARTIFACT}. "
            "Give a copy with --tony-jar, or with TONY_JAR to make."
        )
    times = (
        {
            "Side": side,
            "Seconds": _spread(values, ".2f"),
            "TonY's over this": _ratio(seconds.get(_TONY), values) if side != _TONY else "",
        }
        for side, values in seconds.items()
    )
    sizes = (
        _memory_row(memory, part, kind)
        for kind in ("typical", "resident", "private")
        for part in ("master", "runner")
    )
    return "\n\n".join(
        [
            "# Launch benchmark",
            "\n".join(f"- {note}" for note in notes),
            "## From submission to exit",
            report.table(times),
            "## Memory",
            report.table(sizes),
        ]
    )


def _memory_row(memory: Figures, part: str, kind: str) -> dict[str, str]:
    tony, treadle = (
        [run[part][f"{kind}_bytes"] / 2**20 for run in memory.get(side, [])]
        for side in (_TONY, _JAR)
    )
    return {
        "Memory": f"{part}, {kind}" + ("" if kind == "typical" else " peak"),
        "TonY, MiB": _spread(tony, ".1f") if tony else "",
        "Treadle, MiB": _spread(treadle, ".1f"),
        "TonY's over Treadle's": _ratio(tony, treadle),
    }


def _ratio(theirs: Sequence[float] | None, ours: Sequence[float]) -> str:
    if not theirs:
        return ""
    return _spread([a / b for a, b in zip(theirs, ours, strict=True)], ".1f", unit="x")


def _spread(values: Sequence[float], form: str, unit: str = "") -> str:
    return f"{statistics.median(values):{form}}{unit} ({min(values):{form}}-{max(values):{form}})"


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, help="timed runs of each side (default: 5)")
    parser.add_argument(
        "--tony-jar", type=_file, help=f"TonY's uber jar (default: {_TONY_VERSION}, from Maven)"
    )
    for flag, default in (("--jar", "dist/treadle.jar"), ("--command", "bin/treadle")):
        parser.add_argument(
            flag,
            type=_file,
            default=str(_REPOSITORY / default),
            help=f"Treadle's (default: {default})",
        )
    parser.add_argument(
        "--folder",
        type=Path,
        default=_REPOSITORY / "build" / "bench",
        help="for the results (default: build/bench)",
    )
    options = parser.parse_args(arguments)
    if options.pairs < 1:
        parser.error(f"--pairs: {options.pairs} is not a positive number")
    return options


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).resolve()


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"bench: {error}")
