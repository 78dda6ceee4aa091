"""The experiments on a program, in the order in which they are made. Each changes one control of the baseline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.core.errors import WorkbenchError
from workbench.core.phrases import listed
from workbench.diagnosis.causes import Cause
from workbench.diagnosis.evidence import Evidence, Experiment, not_needed
from workbench.diagnosis.experiments import sanitizer, shared_memory
from workbench.diagnosis.programs.runner import ProgramRunner
from workbench.diagnosis.reasoning.by_values import cause_of_outputs, cause_of_replay
from workbench.harness import outside
from workbench.harness.observation import Count
from workbench.harness.outcome import varying_paths
from workbench.harness.outside import OutsideControl
from workbench.harness.patterns import PATTERNS
from workbench.locating.location import Location
from workbench.locating.places import at_culprit
from workbench.locating.rows import Row, Symptom
from workbench.locating.signatures import short_name
from workbench.targets.target import CannotRun

_FILLS = {str(pattern.word & 0xFFFF_FFFF): pattern.name for pattern in PATTERNS}
_HOST_FILLS = {"1": "the byte 0xfe", "165": "the byte 0x5a"}
_NO_GPU, _NO_PYTHON = "The program does not use a GPU.", "The program runs no Python."
_MOST_CHECKED_KERNELS = 64
_OWN_THREADS = (
    "Only the last digits differ, as when threads add in any order. Threads that the program asks for itself, as with "
    "`num_threads(4)` or `std::thread`, were not held still. Keep a partial sum for each fixed piece of work, and add "
    "those up in order. If those digits are a clock's, leave it out with `--mask`."
)
_TIMINGS_FIRST = (
    "If the program prints timings, leave them out with `--ignore` or `--mask`, and diagnose it again. Otherwise look "
    "for files, the network, clocks, generators inside a library, and threads that the program asks for itself."
)


def remaining_variation(runner: ProgramRunner) -> Iterator[Evidence]:
    as_written, held = runner.knowledge.observation.count, Count.of(runner.baseline)
    if not held.differing:
        yield Evidence("Nothing varies with seeds, memory, files, threads and launches held still.", as_written, held)
        return
    remedy = _OWN_THREADS if cause_of_outputs(runner.baseline)[0] is Cause.ROUNDING_ORDER else _TIMINGS_FIRST
    yield Evidence(
        "It varies with seeds, memory, files, threads and launches held still.", as_written, held, remedy=remedy
    )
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
    if outside.FRESH_FOLDER not in runner.controls:
        yield not_needed(
            "It is steady from its first run on." if runner.changed_files else "It left no file in its folder."
        )
        return
    names = listed([f"`{name}`" for name in runner.changed_files])
    found, _ = runner.contrast(outside.FRESH_FOLDER, [None, None])
    if found.treatment is None:
        yield found.evidence(f"The program writes {names}, but the next run's output does not follow that.")
        return
    later = [runner.run({outside.FRESH_FOLDER: None}) for _ in range(2)]
    cause = Cause.HIDDEN_STATE if varying_paths([found.treated[-1], *later]) else Cause.FIRST_CALL
    remedy = "Start each run in a clean folder, or have the program remove or ignore what earlier runs left."
    conclusion = "The output changes when the folder is as the run before left it, and not in a fresh copy."
    yield found.evidence(conclusion, cause=cause, subject=names, remedy=remedy)


def threads(runner: ProgramRunner) -> Iterator[Evidence]:
    found, _ = runner.contrast(outside.ONE_THREAD, [None] * runner.affordable(3, 12))
    if found.treatment is None:
        yield found.evidence("Its usual number of threads brings no new variation.")
    elif not varying_paths(found.treated):
        yield found.evidence(
            "Threads: the output is another with one thread, but steady with either.", is_sensitivity=True
        )
    else:
        cause, reason = cause_of_outputs(found.treated)
        conclusion = f"The output varies with its usual number of threads, and not so with one. {reason}"
        yield found.evidence(conclusion, cause=cause, subject="the host's threads")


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
            runner.under({})._changed({}, wrapper=wrapper, timeout=max(runner.budget.left / 2, 1))()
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
    Experiment("files left by the run before", files),
    Experiment("fill fresh device memory", device_fill),
    Experiment("serialise the launches", launches, 2),
    Experiment("one thread", threads),
    Experiment("fill shared memory", shared_fill),
    Experiment("fill fresh host memory", host_fill),
    Experiment("compute-sanitizer", sanitize, is_essential=False),
)
