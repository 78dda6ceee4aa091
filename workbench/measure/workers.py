"""The workers of a study, and whether its results vary within them or differ between them."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import polars as pl

from workbench.core.phrases import counted
from workbench.core.provenance import Provenance
from workbench.measure.wording import CONFIDENCE

_TESTED_RESULTS = 8  # of each worker; rarer ones prove little


@dataclass(frozen=True)
class Worker:
    number: int
    machine: int
    """Workers with the same number shared a machine. Its name is not kept."""
    provenance: Provenance
    gpu_id: str | None = None
    """The start of the GPU's UUID, as `nvidia-smi -L` prints it."""


def worker_table(workers: list[Worker], runs: pl.DataFrame) -> pl.DataFrame:
    results = results_by_worker(runs)
    schema = {
        **dict.fromkeys(("worker", "machine"), pl.Int64),
        **dict.fromkeys(("device", "gpu_id"), pl.String),
        **dict.fromkeys(("runs", "distinct", "unlike_run_0"), pl.Int64),
        "digest": pl.String,
    }
    rows = []
    for worker in workers:
        own = results[worker.number]
        figures = own.total(), len(own), own.total() - own[runs["digest"][0]], own.most_common(1)[0][0]
        rows.append((worker.number, worker.machine, worker.provenance.device, worker.gpu_id, *figures))
    return pl.DataFrame(rows, schema, orient="row")


def results_by_worker(runs: pl.DataFrame) -> dict[int, Counter[str]]:
    """How often each worker gave each digest."""
    results: dict[int, Counter[str]] = {}
    if "worker" in runs.columns:
        for worker, digest, count in runs.group_by("worker", "digest", maintain_order=True).len().rows():
            results.setdefault(worker, Counter())[digest] = count
    return results


def varies_within(runs: pl.DataFrame) -> bool | None:
    repeated = [own for own in results_by_worker(runs).values() if own.total() > 1]
    return any(len(own) > 1 for own in repeated) if repeated else None


def differs_between(runs: pl.DataFrame) -> bool | None:
    results = list(results_by_worker(runs).values())
    distinct = runs["digest"].n_unique()
    if len(results) < 2:
        return None
    if distinct == 1:
        return False
    if all(len(own) == 1 for own in results):
        repeated = {digest for own in results for digest, count in own.items() if count > 1}
        if len(repeated) > 1:
            return True
    # Results that vary anyway may fall apart by chance; allow for every pair and result that could have.
    level = math.log((1 - CONFIDENCE) / (len(results) * (len(results) - 1) * distinct))
    sizes = [own.total() for own in results]
    for own, own_runs in zip(results, sizes, strict=True):
        for digest, count in own.most_common(_TESTED_RESULTS):
            without = (size for other, size in zip(results, sizes, strict=True) if digest not in other)
            if _log_chance_of_all_in(own_runs, max(without, default=0), count) < level:
                return True
    return None


def finding(runs: pl.DataFrame) -> str:
    """A clause for the summary of a study whose results were not all the same."""
    results = results_by_worker(runs)
    workers, between = counted(len(results), "worker"), differs_between(runs)
    if varying := sum(len(own) > 1 for own in results.values()):
        return f"it varies within {varying:,} of {workers}" + (", and workers differ too" if between else "")
    if between:
        return f"each of {workers} repeats its own result, but they differ from one another"
    return f"{workers} made too few runs each to tell variation from differences between them"


def _log_chance_of_all_in(own: int, other: int, count: int) -> float:
    """That `count` runs, drawn at random from two workers' runs, are all among the `own` of the first."""

    def log_draws(runs: int) -> float:
        return math.lgamma(runs + 1) - math.lgamma(runs - count + 1)

    return log_draws(own) - log_draws(own + other)
