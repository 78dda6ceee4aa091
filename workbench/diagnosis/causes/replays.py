"""What a program's kernels and operations give when each is replayed, with everything else fixed."""

from __future__ import annotations

from workbench.core.errors import WorkbenchError
from workbench.diagnosis.audit.rows import Row, Tallied, tally
from workbench.diagnosis.audit.watching import provenance_of, watched
from workbench.diagnosis.locate.places import at_culprit
from workbench.execution.controls.shared_fill import SharedFill
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.injection.agent import Mode
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun
from workbench.measure.location import Location


def replays(runner: Runner) -> Tallied:
    """Make that run, once. A replay fills shared memory and orders the launches itself."""
    if replays not in runner.memo:
        controls = runner.held().minus(SharedFill).minus(StreamOrder).controls
        try:
            runner.memo[replays] = tally(watched(runner, Mode.REPLAY, *controls).logs, runner.user)
        except WorkbenchError as error:
            raise CannotRun(str(error)) from error
    return runner.memo[replays]


def place_of(runner: Runner, row: Row) -> Location:
    return at_culprit(row, runner.target.name, provenance_of(runner, replays(runner)), runner.user)


def has_watched_kernels(runner: Runner) -> bool:
    """Tell whether a program uses a GPU. Raises CannotRun if it does, and controls do not reach it."""
    situation = runner.situation()
    if situation.gpu and situation.why_unwatched:
        raise CannotRun(situation.why_unwatched)
    return situation.gpu
