"""The settings of one run of the benchmark, and the candidates that have won in it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import contenders
import corpus
from contenders import Contender
from corpus import Corpus
from measure import Result, measure
from workloads import Workload


@dataclass(frozen=True)
class Bench:
    folder: Path
    scale: float
    pairs: int
    seconds: float
    allocators: Sequence[str]
    _raced: dict[str, Result] = field(default_factory=dict)

    def files(self, workload: Workload) -> Corpus:
        return corpus.prepare(workload.scaled(self.scale), self.folder)

    def race(self, workload: Workload) -> Result:
        """Measures a row of the main table."""
        print(workload.name, file=sys.stderr)
        everyone = contenders.candidates(workload, self.allocators)
        result = measure(self.files(workload), everyone, self.pairs, self.seconds)
        self._raced[workload.name] = result
        return result

    def candidates(self, workload: Workload, side: str) -> list[Contender]:
        """Spares a second trial where this run has held one."""
        if workload.name in self._raced:
            return [self._raced[workload.name].sides[side].contender]
        return [one for one in contenders.candidates(workload, self.allocators) if one.side == side]
