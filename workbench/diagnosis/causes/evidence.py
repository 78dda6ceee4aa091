"""What an experiment is, what it reports, and what it is told."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from workbench.core.devices import context_is_alive
from workbench.diagnosis.invariance.result import Dependence
from workbench.diagnosis.known_causes import Cause
from workbench.execution.children.child import ChildFailed
from workbench.execution.contrast import Contrast
from workbench.execution.controls.control import Conditions, Control
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import OutOfTime
from workbench.execution.observation import Count
from workbench.execution.outcome import varying_paths
from workbench.execution.separation import counts
from workbench.execution.targets.target import CannotRun
from workbench.measure.location import Location


class Status(enum.StrEnum):
    RAN = "ran"
    NOT_NEEDED = "not needed"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Evidence:
    conclusion: str
    baseline: Count | None = None
    treated: Count | None = None
    """The table of evidence calls these two the control and the treatment."""
    cause: Cause | None = None
    subject: str = ""
    """The argument, variable, allocation or output concerned."""
    title: str = ""
    """In place of the experiment's."""
    status: Status = Status.RAN
    outputs: tuple[str, ...] = ()
    """The paths of the leaves that this explains."""
    hold: Control[Any] | None = None
    """Keeps the cause still in later experiments."""
    yields_to: Cause | None = None
    """A cause that, if it is found too, explains this one."""
    is_direct: bool = False
    """Whether a race itself was seen, and not only a variation too large for anything else."""
    remedy: str | None = None
    """In place of the cause's usual one. Without a cause: what to do if no experiment finds any."""
    is_sensitivity: bool = False
    depends_on: Dependence | None = None
    """A sensitivity that belongs in the headline."""
    variants: tuple[Conditions, ...] = ()
    """Runs between which the cause shows, from which its place is found later."""
    where: Location | None = None
    """Its place, if the experiment knows it."""
    lacked_time: bool = False
    """Whether it was not run for a reason that a larger budget would remove."""


def not_needed(reason: str) -> Evidence:
    return Evidence(reason, status=Status.NOT_NEEDED)


def not_run(reason: object, title: str = "") -> Evidence:
    lacked_time = isinstance(reason, CannotRun) and reason.lacked_time
    return Evidence(str(reason), title=title, status=Status.NOT_RUN, lacked_time=lacked_time)


def evidence_of(found: Contrast, conclusion: str, **details: Any) -> Evidence:
    if found.treatment is None and varying_paths(found.baseline):
        conclusion += " It varies without that too, which would hide a smaller change."
    variants = (found.untreated, found.treatment) if found.untreated and found.treatment else ()
    return Evidence(conclusion, *counts(found.baseline, found.treated), variants=variants, **details)


@dataclass(frozen=True)
class Experiment:
    """One question, answered by runs under controls."""

    title: str
    run: Callable[[Any, Knowledge], Iterator[Evidence]]
    """Takes a Runner, in whichever process that is."""
    needs: type[Control[Any]] | None = None
    """The control that the runner must be able to apply."""
    weight: float = 1.0
    """Its part of the time that is left."""
    is_essential: bool = True
    """Whether a target that was not put through all of it may not be called reproducible."""
    crash_means: Cause | None = None
    """The cause, should a treatment twice crash or hang a child that survived the control."""
    may_be_impossible: bool = False
    """Whether "reproducible" is only qualified, and not withheld, where no budget would let it be made."""


@dataclass(frozen=True, kw_only=True)
class ProcessExperiment(Experiment):
    """One that needs a function in processes of its own. It runs in this process, which has the children."""

    may_be_impossible: bool = True
    start: Callable[[FunctionRunner], None]
    """Starts them, so that they come up meanwhile. It is called before the first run, and after it."""


@dataclass
class Knowledge:
    """All that a diagnosis has found so far."""

    choice_of_process: Evidence | None = None
    """In which process the experiments are made, and why."""
    results: dict[Experiment, list[Evidence]] = field(default_factory=dict)
    places: dict[Cause, Location] = field(default_factory=dict)

    @property
    def evidence(self) -> list[Evidence]:
        return [row for rows in self.results.values() for row in rows]

    @property
    def causes(self) -> set[Cause]:
        return {row.cause for row in self.evidence if row.cause}

    @property
    def holds(self) -> list[Control[Any]]:
        return [row.hold for row in self.evidence if row.hold]

    def explained_by(self, *causes: Cause) -> set[str]:
        return {path for row in self.evidence if row.cause in causes for path in row.outputs}


def gather(rows: Iterator[Evidence], found: list[Evidence]) -> None:
    """Add the rows as they come, so that what an experiment found before it had to end still counts."""
    try:
        found.extend(rows)
    except (OutOfTime, ChildFailed):
        raise
    except CannotRun as error:
        found.append(not_run(error))
    except Exception as error:
        if not context_is_alive():
            raise
        found.append(not_run(CannotRun.because_of(error)))
