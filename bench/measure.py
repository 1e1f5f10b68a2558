"""Measures one workload: picks each side's best candidate, checks their values, times them."""

import contextlib
import itertools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from contenders import TREADLE, TREADLE_ORDERED, Contender
from corpus import Corpus, row_hashes
from digest import Digest
from prepared import FARMHASH
from worker import BenchmarkError, Run, Worker
from workloads import FILE_COUNT

# Shares of a timed run's length.
_HEAT = 0.15
_FINAL = 0.4
# A heat is too short to tell close candidates apart, and autotuning is slow to get going.
_FINALIST_SHARE_OF_BEST = 0.7
_MAX_FINALISTS = 3
# The median distance between successive rows, as a share of a file. Permuting a file gives 0.29.
_LEAST_SHUFFLED_DISTANCE = 0.05


@dataclass(frozen=True)
class Side:
    contender: Contender
    idle_bytes: int
    runs: list[Run]
    """One for each round."""


@dataclass(frozen=True)
class Result:
    corpus: Corpus
    trial_rates: dict[str, float]
    sides: dict[str, Side]


def measure(corpus: Corpus, candidates: Sequence[Contender], rounds: int, seconds: float) -> Result:
    """The candidates of one side must be next to each other."""
    trial_rates: dict[str, float] = {}
    with contextlib.ExitStack() as cleanup:
        entrants = start(candidates, corpus, cleanup)
        workers = [
            _trial(list(rivals), seconds, trial_rates)
            for _, rivals in itertools.groupby(entrants, lambda worker: worker.contender.side)
        ]
        decoding = [worker for worker in workers if worker.contender.decodes]
        check_values(decoding, corpus)
        if corpus.workload.is_parquet:
            check_shuffling(decoding, corpus)

        sides = {w.contender.side: Side(w.contender, w.idle_bytes, []) for w in workers}
        for round_number in range(1, rounds + 1):
            print(f"  round {round_number} of {rounds}", file=sys.stderr)
            for worker in workers:
                sides[worker.contender.side].runs.append(worker.run(seconds))
            workers.reverse()  # so that a drifting machine favours nobody
    return Result(corpus, trial_rates, sides)


def start(
    candidates: Sequence[Contender], corpus: Corpus, cleanup: contextlib.ExitStack
) -> list[Worker]:
    workers = []
    cores = len(os.sched_getaffinity(0))
    for first in range(0, len(candidates), cores):
        for contender in candidates[first : first + cores]:
            workers.append(cleanup.enter_context(contextlib.closing(Worker(contender, corpus))))
        for worker in workers[first:]:
            worker.await_ready()
    return workers


def check_values(workers: Sequence[Worker], corpus: Corpus) -> None:
    """Requires of each worker the very rows that the files were written from."""
    for worker in workers:
        worker.begin_digest()
    digests = [(worker.contender, worker.await_digest()) for worker in workers]
    wrong = [
        f"{who} delivers {digest}, not {_digest_for(who, corpus)}"
        for who, digest in digests
        if digest != _digest_for(who, corpus)
    ]
    if wrong:
        raise BenchmarkError(f"{corpus.workload.name}: {'; '.join(wrong)}")


def _digest_for(contender: Contender, corpus: Corpus) -> Digest:
    if contender.hashing == FARMHASH:
        return corpus.digest
    hashes = row_hashes(corpus.workload, contender.hashing)
    return Digest(len(hashes), int(hashes.sum()))


def check_shuffling(workers: Sequence[Worker], corpus: Corpus) -> None:
    """Requires that successive rows come from far apart in the files. Check the values first.

    Shuffling only the files, only whole batches, or only the rows within each batch falls short.
    """
    least = _LEAST_SHUFFLED_DISTANCE * corpus.digest.rows / FILE_COUNT
    for worker in workers:
        in_order = row_hashes(corpus.workload, worker.contender.hashing)
        hashes, places = np.unique(in_order, return_index=True)
        origins = places[np.searchsorted(hashes, worker.row_hashes())]
        distance = np.median(np.abs(np.diff(origins)))
        if distance < least:
            raise BenchmarkError(
                f"{worker.contender} does not shuffle {corpus.workload.name}: successive rows "
                f"come from {distance:,.0f} rows apart in the median, and {least:,.0f} are required"
            )


def _trial(workers: list[Worker], seconds: float, rates: dict[str, float]) -> Worker:
    """Returns the fastest worker, closes the others, and notes the latest rate of each."""

    def race(entrants: list[Worker], length: float) -> list[tuple[Worker, float]]:
        results = [(worker, worker.run(length).rate) for worker in entrants]
        rates.update((str(worker.contender), rate) for worker, rate in results)
        return sorted(results, key=lambda result: -result[1])

    if len(workers) == 1:
        return workers[0]
    heat = race(workers, seconds * _HEAT)
    winner, best_rate = heat[0]
    close = [worker for worker, rate in heat if rate >= best_rate * _FINALIST_SHARE_OF_BEST]
    # Treadle gets no final: a near miss there costs time to settle, and cannot flatter it.
    if len(close) > 1 and winner.contender.side not in (TREADLE, TREADLE_ORDERED):
        winner, _ = race(close[:_MAX_FINALISTS], seconds * _FINAL)[0]
    for worker in workers:
        if worker is not winner:
            worker.close()
    print(f"  picked {winner.contender}", file=sys.stderr)
    return winner
