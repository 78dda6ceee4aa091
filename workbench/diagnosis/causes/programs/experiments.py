"""The experiments on a program, in the order in which they are made. Each changes one control of the baseline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.core.errors import WorkbenchError
from workbench.core.phrases import listed
from workbench.diagnosis.audit.rows import Row, Symptom
from workbench.diagnosis.audit.signatures import short_name
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Evidence, Experiment, not_needed
from workbench.diagnosis.causes.experiments import sanitizer, shared_memory
from workbench.diagnosis.causes.programs.leftovers import lost_results
from workbench.diagnosis.causes.programs.runner import ProgramRunner
from workbench.diagnosis.causes.reasoning.by_values import cause_of_outputs, cause_of_replay
from workbench.diagnosis.locate.places import at_culprit
from workbench.diagnosis.locate.result import Location
from workbench.execution import outside
from workbench.execution.controls.patterns import PATTERNS
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.outside import OutsideControl
from workbench.execution.targets.target import CannotRun

_FILLS = {str(pattern.word & 0xFFFF_FFFF): pattern.name for pattern in PATTERNS}
_HOST_FILLS = {"1": "the byte 0xfe", "165": "the byte 0x5a"}
_NO_GPU, _NO_PYTHON = "The program does not use a GPU.", "The program runs no Python."
_MOST_CHECKED_KERNELS = 64
_OWN_THREADS = (
    "That is what threads give that add in any order. Those that the program asks for itself, as with "
    "`num_threads(4)` or `std::thread`, were not held still. Keep a partial sum for each fixed piece of work, and add "
    "those up in order."
)
_ELSEWHERE = (
    "Look for seeds from the clock, the network, generators inside a library, and threads that the program asks for "
    "itself. If what differs is no result, leave it out with `--mask`, `--ignore` or `--output`."
)
_THREADS_UNCLEAR = (
    "Check that no thread reads what another writes in the same loop, as an update in place does. If none does, give "
    "each sum a fixed order. One thread would hide a race, and not cure it."
)


def remaining_variation(runner: ProgramRunner) -> Iterator[Evidence]:
    as_written, held = runner.knowledge.observation.count, Count.of(runner.baseline)
    if not held.differing:
        yield Evidence("Nothing varies with seeds, memory, threads and launches held still.", as_written, held)
        return
    cause, reason = cause_of_outputs(runner.baseline)
    remedy = f"{reason} {_OWN_THREADS}" if cause is Cause.ROUNDING_ORDER else _ELSEWHERE
    yield Evidence("It varies with seeds, memory, threads and launches held still.", as_written, held, remedy=remedy)
    for row in runner.replayed.culprits:
        if row.symptom is not Symptom.READS_SHARED and not row.stays_inside:
            cause, reason = cause_of_replay(row.values, has_type=row.has_type)
            name = f"`{row.operation or short_name(row.kernel or '')}`"
            conclusion = f"Replayed from equal inputs, {name} gives other bits. {reason}"
            yield Evidence(conclusion, cause=cause, subject=name, title="replay each kernel", where=_place(runner, row))


def seeds(runner: ProgramRunner) -> Iterator[Evidence]:
    if not runner.is_python:
        yield not_needed(_NO_PYTHON)
        return
    found, value = runner.contrast(outside.SEED, [str(2 + number) for number in range(runner.affordable(1, 6))])
    if value is None:
        yield found.evidence("The output is the same for other seeds of the global and the unseeded generators.")
        return
    remedy = "Seed each generator at the start: `random.seed(0)`, `np.random.default_rng(0)`, `torch.manual_seed(0)`."
    conclusion = "The output follows the seed that is given to the generators which the program does not seed."
    yield found.evidence(conclusion, cause=Cause.UNSEEDED_RNG, subject="the program's generators", remedy=remedy)


def hash_seed(runner: ProgramRunner) -> Iterator[Evidence]:
    if not runner.is_python or outside.HASH_SEED not in runner.controls:
        yield not_needed("PYTHONHASHSEED is set." if runner.is_python else _NO_PYTHON)
        return
    found, value = runner.contrast(outside.HASH_SEED, [str(2 + number) for number in range(runner.affordable(3, 8))])
    if value is None:
        yield found.evidence("The output is the same for other hash seeds.")
        return
    conclusion = "The output follows PYTHONHASHSEED: look for a set of strings, or a `hash()` of one."
    yield found.evidence(conclusion, cause=Cause.PROCESS_DEPENDENT, subject="the hash seed")


def device_fill(runner: ProgramRunner) -> Iterator[Evidence]:
    is_needed = runner.require_gpu_controls()
    yield _filled(runner, outside.DEVICE_FILL, _FILLS, "fresh device memory") if is_needed else not_needed(_NO_GPU)


def host_fill(runner: ProgramRunner) -> Iterator[Evidence]:
    yield _filled(runner, outside.HOST_FILL, _HOST_FILLS, "memory from malloc")


def shared_fill(runner: ProgramRunner) -> Iterator[Evidence]:
    if not runner.require_gpu_controls():
        yield not_needed(_NO_GPU)
        return
    row, culprits = _filled(runner, outside.SHARED_FILL, _FILLS, "shared memory"), runner.replayed.culprits
    reader = next((each for each in culprits if each.symptom is Symptom.READS_SHARED and not each.stays_inside), None)
    if row.cause is None and reader is not None:  # a fill is lost if another process takes its turn on the GPU then
        conclusion = (
            f"Replayed, `{short_name(reader.kernel or '')}` writes other bits when shared memory starts as NaN, not as "
            "zero. That was not seen to reach the output."
        )
        row = Evidence(conclusion, cause=Cause.UNINITIALIZED_MEMORY, subject="shared memory")
    if row.cause is not None:
        where = _place(runner, reader) if reader else None
        row = replace(row, where=where, yields_to=Cause.RACE, remedy=shared_memory.REMEDY)
    yield row


def files(runner: ProgramRunner) -> Iterator[Evidence]:
    if not (written := runner.command._reader.written_files):
        yield not_needed("It writes no file.")
        return
    if runner.command._workspace.in_place:
        raise CannotRun("In place, every run finds the files of the one before. Leave out --in-place or in_place=.")
    names, baseline = listed([f"`{name}`" for name in written]), Count.of(runner.baseline)
    assert runner.stable_results is not None
    with runner.command._carrying_files():
        runner.run({})
        if error := runner.run({}).error:
            yield Evidence(f"It refuses to run beside the files of an earlier run: {error}", baseline)
            return
        second = runner.latest_results
        if not lost_results(runner.stable_results, second):
            yield Evidence(
                f"The program writes {names}, but the next run's results do not follow that.", baseline, Count(1, 0)
            )
            return
        runner.run({})
        third = runner.latest_results
    for _ in range(2):  # a result that varies now and then is no longer among the stable ones after these
        runner.run_baseline()
    if not (changed := lost_results(runner.stable_results, second)):
        yield Evidence("Its results vary without the files of an earlier run too.", baseline, Count(2, 0))
        return
    goes_on = set(lost_results(second, third)) & set(changed)
    cause = Cause.HIDDEN_STATE if goes_on else Cause.FIRST_CALL
    remedy = "Start each run in a clean folder, or have the program remove or ignore what earlier runs left."
    conclusion = f"A run that finds the files of the one before gives other results, in {listed(changed)}."
    yield Evidence(conclusion, baseline, Count(2, 2), cause=cause, subject=names, remedy=remedy)


def threads(runner: ProgramRunner) -> Iterator[Evidence]:
    found, _ = runner.contrast(outside.ONE_THREAD, [None] * runner.affordable(3, 12))
    varied = found.treated if found.treatment is not None and varying_paths(found.treated) else []
    try:
        ordered = _in_other_orders(runner)
    except CannotRun as error:
        if not varied and (error.lacked_time or found.treatment is not None):
            raise
        ordered = []
    groups = [group for group in (varied, ordered) if group]
    if not groups:
        if found.treatment is None:
            yield found.evidence("Its usual number of threads brings no new variation, in any order that was tried.")
        else:
            conclusion = "Threads: the output is another with one thread, but steady with either, in any order tried."
            yield found.evidence(conclusion, is_sensitivity=True)
        return
    # Threads that nearly keep step make a race look like rounding, so the widest gap decides.
    cause, reason = max(map(cause_of_outputs, groups), key=lambda judged: judged[0] is Cause.UNKNOWN)
    how = "with its usual number of threads" if varied else "when its threads take turns in other orders"
    conclusion = f"The output varies {how}, and not so with one thread. {reason}"
    remedy = _THREADS_UNCLEAR if cause is Cause.UNKNOWN else None
    counts = Count.of(found.baseline), Count.of(groups[0])
    yield Evidence(conclusion, *counts, cause=cause, subject="the host's threads", remedy=remedy)


def _in_other_orders(runner: ProgramRunner) -> list[Outcome]:
    """Runs whose threads take turns in several orders, if those differ where the baseline never does."""

    def run(order: int) -> Outcome:
        try:
            variables = outside.thread_order(order, runner.command._environment)
        except WorkbenchError as error:
            raise CannotRun(str(error)) from error
        return runner.run({outside.ONE_THREAD: None}, variables)

    def differ(outcomes: list[Outcome], baseline: list[Outcome]) -> bool:
        return bool(set(varying_paths(outcomes)) - set(varying_paths(baseline)))

    outcomes = [run(order) for order in range(runner.affordable(3, 6))]
    if all(outcome.error for outcome in outcomes):
        raise CannotRun(f"The program fails when its threads take turns: {outcomes[0].error}")
    if not differ(outcomes, runner.baseline):
        return []
    again = [run(order) for order in range(len(outcomes))]
    runner.baseline = [*runner.baseline, *(runner.run_baseline() for _ in again)]
    return outcomes + again if differ(again, runner.baseline) else []


def launches(runner: ProgramRunner) -> Iterator[Evidence]:
    if runner.watcher.injection.why_no_kernels is None and not runner.require_gpu_controls():
        yield not_needed(_NO_GPU)
        return
    if not runner.watcher.injection.has_driver:
        yield not_needed(_NO_GPU)
        return
    found, _ = runner.contrast(outside.SERIAL_LAUNCHES, [None] * runner.affordable(3, 12))
    if found.treatment is None:
        yield found.evidence("Letting the launches overlap brings no new variation.")
        return
    cause, reason = cause_of_outputs([found.baseline[0], *found.treated])
    if cause is Cause.UNKNOWN:
        cause, reason = Cause.MISSING_SYNC, "More than rounding or order changes: some work does not wait for another."
    yield found.evidence(
        f"The output changes unless launches are serialised. {reason}", cause=cause, subject="the streams"
    )


def sanitize(runner: ProgramRunner) -> Iterator[Evidence]:
    if not runner.require_gpu_controls():
        yield not_needed(_NO_GPU)
        return
    rows = (row for row in runner.replayed.rows if row.grid and not row.operation)
    own = {row.symbol: row for row in rows if not sanitizer.is_library_kernel(row.kernel or "")}
    if not own:
        yield not_needed("The program launches only libraries' kernels.")
        return
    only = [word for symbol in own for word in ("--kernel-name", f"kne={symbol}")] * (len(own) <= _MOST_CHECKED_KERNELS)
    for tool in sanitizer.TOOLS:
        runner.budget.check(runner.knowledge.observation.seconds)
        log, trouble = runner.scratch / tool, None
        wrapper = [*sanitizer.command(tool, log), *only, "--target-processes", "all"]
        try:
            runner.under({})._changed(
                {}, wrapper=wrapper, shared=[runner.scratch], timeout=max(runner.budget.left / 2, 1)
            )()
        except WorkbenchError as error:
            trouble = CannotRun(f"Under the tool: {error}")
        report = log.read_text(errors="replace") if log.exists() else ""
        faulty = [name.partition("<")[0] for name in sanitizer.faulty_kernels(report)]
        places = (_place(runner, row) for row in own.values() if short_name(row.kernel or "") in faulty)
        yield replace(sanitizer.judge(tool, report, trouble), where=next(places, None))


def _filled(runner: ProgramRunner, control: OutsideControl, fills: dict[str, str], memory: str) -> Evidence:
    found, value = runner.contrast(control, list(fills))
    if value is None:
        return found.evidence(f"The output is the same whatever {memory} holds at first.")
    conclusion = f"The output changes when {memory} starts as {fills[value]}, not as zero."
    return found.evidence(conclusion, cause=Cause.UNINITIALIZED_MEMORY, subject=memory)


def _place(runner: ProgramRunner, row: Row) -> Location:
    return at_culprit(row, runner.command.name, runner.watcher.provenance(runner.replayed), runner.watcher.user)


EXPERIMENTS = (
    Experiment("hold everything still", remaining_variation, 2),
    Experiment("pin the generators", seeds),
    Experiment("other hash seeds", hash_seed),
    Experiment("files left by the run before", files, may_be_impossible=True),
    Experiment("fill fresh device memory", device_fill),
    Experiment("serialise the launches", launches, 2),
    Experiment("one thread", threads),
    Experiment("fill shared memory", shared_fill),
    Experiment("fill fresh host memory", host_fill),
    Experiment("compute-sanitizer", sanitize, is_essential=False),
)
