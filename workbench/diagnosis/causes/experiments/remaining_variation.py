"""With everything else fixed, what variation is left?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.core.cuda.cxx_names import short_name
from workbench.diagnosis.audit.rows import Symptom
from workbench.diagnosis.by_values import cause_of_outputs, cause_of_replay
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, not_run
from workbench.diagnosis.causes.experiments import exact_atomics
from workbench.diagnosis.causes.replays import place_of, replays
from workbench.diagnosis.causes.trials import explain_variation
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import TooFewRuns
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.runner import Runner

_ALL = "seeds, memory, state, threads and streams"
_OWN_THREADS = (
    "That is what threads give that add in any order. Those that the program asks for itself, as with "
    "`num_threads(4)` or `std::thread`, were not controlled. Keep a partial sum for each fixed piece of work, and add "
    "those up in order."
)
_ELSEWHERE = (
    "Look for seeds from the clock, the network, generators inside a library, threads that the program asks for "
    "itself, and containers that are ordered by pointers, which repeat under `setarch -R`. "
    "If what differs is no result, leave it out with `--mask`, `--ignore` or `--output`."
)
_TRACED_RUNS, _MOST_TRACED_RUNS = 4, 40
_MOST_RUNS = 2000


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    held, as_written = runner.held(), runner.as_written.count
    is_open = as_written.differing and not knowledge.causes
    wanted = runner.usual_runs
    if is_open:
        wanted = min(max(wanted, 12 * as_written.runs // as_written.differing), _MOST_RUNS)
    outcomes = list(runner.baseline())
    outcomes += runner.series([held], runner.affordable(wanted - len(outcomes), 0), enough=runner.usual_runs // 4)
    replayed = knowledge.explained_by(Cause.HIDDEN_STATE)
    paths = [path for path in varying_paths(outcomes) if path not in replayed]
    if paths and isinstance(runner, FunctionRunner):
        traced = min(max(_TRACED_RUNS * len(outcomes) // Count.of(outcomes).differing, _TRACED_RUNS), _MOST_TRACED_RUNS)
        yield from (replace(row, variants=(held,) * traced) for row in _explained(runner, outcomes, paths))
    elif paths:
        yield from filter(None, [exact_atomics.evidence(runner, outcomes, paths)])
        yield from _by_replays(runner, outcomes)
    elif is_open and not as_written.would_show_in(len(outcomes)) and len(outcomes) < wanted:
        rate = f"only {as_written.differing} of {as_written.runs:,} unmodified runs differed"
        yield not_run(TooFewRuns(f"{len(outcomes)} equal runs are too few to tell, since {rate}."))
    else:
        but = ", but for the state that cannot be put back" if replayed else ""
        yield Evidence(f"Nothing varies with {_ALL} fixed{but}.", as_written, Count.of(outcomes))


def _explained(runner: Runner, outcomes: list[Outcome], paths: list[str]) -> Iterator[Evidence]:
    """Exact atomics are the better evidence, unless a race itself was seen."""
    if (exact := exact_atomics.evidence(runner, outcomes, paths)) is not None:
        yield exact
    is_proven = exact is not None and exact.cause is Cause.ROUNDING_ORDER
    for row in explain_variation(runner, [runner.held()], outcomes, paths):
        if not is_proven or row.is_direct or row.cause is Cause.ROUNDING_ORDER:
            yield row


def _by_replays(runner: Runner, outcomes: list[Outcome]) -> Iterator[Evidence]:
    """A program's inputs cannot be changed, so only a kernel or operation that varies by itself gets a cause."""
    cause, reason = cause_of_outputs(outcomes)
    remedy = f"{reason} {_OWN_THREADS}" if cause is Cause.ROUNDING_ORDER else _ELSEWHERE
    yield Evidence(f"It varies with {_ALL} fixed.", runner.as_written.count, Count.of(outcomes), remedy=remedy)
    for row in replays(runner).culprits:
        if row.symptom is not Symptom.READS_SHARED and not row.stays_inside:
            cause, reason = cause_of_replay(row.values, has_type=row.has_type)
            name = f"`{row.place.operation or short_name(row.place.kernel or '')}`"
            conclusion = f"Replayed from equal inputs, {name} gives different results. {reason}"
            yield Evidence(
                conclusion, cause=cause, subject=name, title="replay each kernel", where=place_of(runner, row)
            )
