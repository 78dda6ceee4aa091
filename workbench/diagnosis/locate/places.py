"""Makes a Location of the first line that differs, of a kernel or operation that varies, or of both."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from workbench.core.folds.tally import structure_change
from workbench.core.frameworks import loaded_frameworks
from workbench.core.privacy import scrub
from workbench.core.provenance import Provenance
from workbench.core.usercode import UserCode
from workbench.core.values.snapshot import Snapshot
from workbench.diagnosis.audit.rows import Row, tally
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.watch import Watcher
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import read_logs
from workbench.execution.runner import Runner
from workbench.execution.tracers.divergence import Divergence
from workbench.measure.comparing.diff import Diff
from workbench.measure.location import Location

_LABELS = ("one run", "another")


def at_divergence(
    found: Divergence, title: str, provenance: Provenance, notes: list[str], labels: tuple[str, str] = _LABELS
) -> Location:
    step, diff, notes = found.step, None, list(notes)
    if step.callee is not None:
        notes.append(f"The value is an argument that this line computes for `{step.callee}`.")
    if found.seen_at is not None:
        notes.append(f"This line runs in another thread. The values are those after {found.seen_at.place}.")
    if found.leaves is not None:
        a, b = ([replace(leaf.on_host(), path="")] for leaf in found.leaves)
        if change := structure_change(a, b):
            notes.append(f"{change.replace('output', 'The value', 1)}.")
        else:
            diff = Diff.between(a, b, provenance, labels)
    where = Location.at(step.place, title, provenance)
    return replace(where, variable=found.variable and scrub(found.variable), diff=diff, notes=notes)


def at_culprit(row: Row, title: str, provenance: Provenance, user: UserCode) -> Location:
    where = Location.at(row.place.shown(user), title, provenance)
    if row.values is None or not row.has_type:
        return where
    return replace(where, diff=Diff.between([row.values[0]], [row.values[1]], provenance, _LABELS))


def with_culprit(where: Location, culprits: list[Row], user: UserCode) -> Location:
    """Adds the first culprit that ran within the statement at which the runs differ, if there is one."""
    culprits = sorted(culprits, key=lambda row: row.stays_inside)
    row = next((row for row in culprits if where.line is None or _may_be_within(row, where, user)), None)
    if row is None:
        return where
    own = at_culprit(row, where.title, where.provenance, user)
    if where.line is None:
        return own
    where = replace(where, kernel=own.kernel, operation=own.operation, module=own.module, phase=own.phase)
    if own.line is None or (own.file == where.file and own.line in _lines_of(where)):
        return where
    note = f"It first shows in `{where.variable}`, after {where.file}:{where.line}."
    return replace(
        own, variable=where.variable, iterations=where.iterations, diff=where.diff, notes=[*where.notes, note]
    )


def can_replay(state: Snapshot) -> bool:
    """Whether the function reaches a library whose operations can be replayed."""
    return any(framework.has_operation_replay for framework in loaded_frameworks(state.reachable.modules))


def replay_here(runner: Runner, conditions: Conditions, logs: Path) -> list[Row]:
    """Give the culprits of one call in this process. Controls that launch kernels of their own are left out."""
    watcher = Watcher(logs, Mode.REPLAY)
    runner.run(conditions.minus(Fill).minus(StreamOrder).plus(watcher, treatment="replays of its kernels"))
    return tally(read_logs(logs), runner.user).culprits


def _may_be_within(row: Row, where: Location, user: UserCode) -> bool:
    is_there = (user.shown_path(file) == where.file and line in _lines_of(where) for file, line in row.lines)
    return not row.lines or any(is_there) or row.place.phase == "backward"  # gradients may show only later


def _lines_of(where: Location) -> range:
    return range(where.line or 0, (where.line or 0) + where.text.count("\n") + 1)
