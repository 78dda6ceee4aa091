"""`compare_runs`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.core.files import as_path, file_labels
from workbench.core.provenance import Provenance, Source
from workbench.core.values.outputs import LateOutput
from workbench.core.version import VERSION
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import as_function, as_target
from workbench.execution.targets.target import Target
from workbench.execution.tracers.tracer import RETURNED
from workbench.formats.runs.layout import Level, Window
from workbench.formats.runs.reading import RecordedRun, read_run
from workbench.measure.runs.conclusion import Conclusion
from workbench.measure.runs.kernels import launching_processes
from workbench.measure.runs.processes import ProcessPair, Unpaired, did_the_same_in_any_order, pair_processes
from workbench.measure.runs.record import level_of, recording_here, recording_variables
from workbench.measure.runs.result import RunComparison
from workbench.measure.runs.scanning import ProcessScan

_TABLE_ROWS = 200_000


def compare_runs(
    a: Any, b: Any = None, args: Sequence[Any] = (), *, level: str = "operation", steps: Any = None
) -> RunComparison:
    """Find where two runs diverge, and whether by more than rounding. A resumed run is aligned with the other.

    Parameters
    ----------
    a, b
        Folders that `record` has written, or Commands or functions, each of which is run once and recorded. Without
        `b`, the ranks of `a` are compared with each other, to see whether replicas drift apart.
    args
        For the functions. Each gets copies of its own.
    level, steps
        For what is recorded here, as in `record`.

    Examples
    --------
    >>> x = np.linspace(0, 1, 1000, dtype=np.float32)
    >>> gap = compare_runs(lambda x: x / 3, lambda x: x * np.float32(1 / 3), args=(x,))
    >>> gap.equal, gap.beyond_rounding
    (False, None)
    """
    given = [a] if b is None else [a, b]
    chosen_level, window = level_of(level), Window.of(steps)
    targets = [None if isinstance(each, str | os.PathLike) else as_target(each, args, None) for each in given]
    if not any(targets):
        if args:
            raise WorkbenchError("args are for functions, and these are folders. Leave them out.")
        folders = [as_path(each) for each in given]
        return compare_recordings([open_run(folder) for folder in folders], file_labels(folders), "recorded")
    with tempfile.TemporaryDirectory(prefix="workbench-") as scratch:
        runs, labels = [], []
        for name, each, target in zip(("run_a", "run_b"), given, targets, strict=False):
            folder = as_path(each) if target is None else Path(scratch, name)
            if target is not None:
                record_target(target, folder, chosen_level, window)
            labels.append(file_labels([folder])[0] if target is None else target.name)
            runs.append(open_run(folder, labels[-1]))
        if len(set(labels)) < len(labels):
            labels = [f"{label} ({name})" for label, name in zip(labels, "ab", strict=True)]
        return compare_recordings(runs, labels, "measured" if all(targets) else "recorded")


def record_target(target: Target, folder: Path, level: Level, window: Window) -> None:
    """Run it once. A program leaves the user's files as they were, and a function its arguments."""
    if isinstance(target, Command):
        variables = recording_variables(folder, level, window, target.words, target.environment)
        target.variant(variables, shared=[folder])()
        return
    function = as_function(target, "compare_runs").on_copies()
    with recording_here(folder, level, window, function.user) as recorder:
        output = function()
        recorder.add_result(RETURNED, output.gather() if isinstance(output, LateOutput) else output)


def open_run(folder: Path, label: str | None = None) -> RecordedRun:
    run = read_run(folder)
    if not any(each.rows for each in run.processes):
        for failure in filter(None, (each.failure for each in run.processes)):
            raise WorkbenchError(f"Nothing was recorded of {label or folder} ({failure}). Record it again.")
    try:
        run.processes = [each for each in run.processes if each.sites] + launching_processes(run)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise WorkbenchError(f"The kernels' logs in {folder} are damaged. Copy it again, or record anew.") from error
    if not run.processes:
        finer = "" if run.level is Level.OPERATION else " For PyTorch without modules, record at the level `operation`."
        raise WorkbenchError(
            f"Nothing was recorded of {label or folder}: it called no module of PyTorch's outside `torch.func`, "
            f"or was killed first.{finer} "
            "For NumPy, CuPy or JAX, write `with wb.record(folder) as run:` and call run.add and run.step."
        )
    return run


def compare_recordings(
    runs: Sequence[RecordedRun], labels: list[str], source: Source, *, counts_generators: bool = True
) -> RunComparison:
    found = _replica_pairs(runs[0], labels[0]) if len(runs) == 1 else list(pair_processes(*(r.processes for r in runs)))
    pairs = [each for each in found if isinstance(each, ProcessPair)]
    room = _TABLE_ROWS // max(sum(1 for pair in pairs if pair.a.worker < 0), 1)
    scans = [ProcessScan(pair, room, of_replicas=len(runs) == 1, counts_generators=counts_generators) for pair in pairs]
    own, workers = [scan.run() for scan in scans if scan.pair.a.worker < 0], [s for s in scans if s.pair.a.worker >= 0]
    if not any(scan.values or scan.first for scan in own):
        raise WorkbenchError(
            f"{' and '.join(labels)} have no recorded value in common, so they are not two runs of the same program. "
            "Check the folders, and the names given to `add`."
        )
    if len(runs) == 2:
        _excuse_pools(own)
    unpaired = [each for each in found if isinstance(each, Unpaired)]
    return Conclusion(runs, labels, _provenance(runs, source), own, workers, unpaired).result()


def _replica_pairs(run: RecordedRun, label: str) -> list[ProcessPair | Unpaired]:
    replicas = [each for each in run.processes if any(site.is_replicated for site in each.sites.values())]
    first_rank = [each for each in replicas if each.rank == replicas[0].rank]
    pairs: list[ProcessPair | Unpaired] = []
    for _, processes in groupby(replicas[len(first_rank) :], key=lambda each: each.rank):
        pairs += [ProcessPair(one, other) for one, other in zip(first_rank, processes, strict=False)]
    if not pairs:
        raise WorkbenchError(
            f"{label} has no replicas to compare: that takes several ranks, each with whole parameters. "
            "Name a second recording to compare it with."
        )
    return pairs


def _excuse_pools(scans: list[ProcessScan]) -> None:
    stepless = [scan for scan in scans if not scan.pair.a.steps and scan.pair.a.order and scan.pair.a.order[0]]
    for _, pool in groupby(stepless, key=lambda scan: (scan.pair.a.rank, scan.pair.a.has_results)):
        members = list(pool)
        is_suspect = len(members) > 1 and any(scan.first for scan in members)
        if is_suspect and did_the_same_in_any_order([scan.pair for scan in members]):
            for scan in members:
                scan.excuse()


def _provenance(runs: Sequence[RecordedRun], source: Source) -> Provenance:
    settings = [max((each.settings for each in run.processes), key=len) for run in runs]
    devices = [each.get("device") or f"CPU ({each.get('machine', 'unknown')})" for each in settings]
    versions = {name: str(settings[0][name]) for name in ("python", "numpy", "torch") if name in settings[0]}
    return Provenance(source, " and ".join(dict.fromkeys(devices)), runs[0].date, {"workbench": VERSION} | versions)
