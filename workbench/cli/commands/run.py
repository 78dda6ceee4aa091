"""Repeat an algorithm of the catalogue, a Python function or any program.

examples:
  workbench run --list
  workbench run atomic_sum --set grid=8 --html sum.html
  workbench run model.py:step --args make_batch --rate 0.01
  workbench run model.py:step --over block=64,256
  workbench run --output result.bin --dtype float32 -- ./solver --steps 100
  workbench run --log --html drift.html -- python train.py
  workbench run --runs 3 -- python train.py
  workbench run --output out/checkpoint-500 -- python train.py
"""

from __future__ import annotations

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode
from workbench.core.errors import WorkbenchError
from workbench.core.phrases import counted

if TYPE_CHECKING:
    from workbench.core.tolerance import Tolerance
    from workbench.measure.study import Study
    from workbench.measure.sweep import Sweep

_PROGRAM_RUNS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "workbench run [options] (NAME | FILE.py:FUNCTION | -- COMMAND...)"
    parser.set_defaults(passes_on=True)
    parser.add_argument("target", nargs="?", help="a name in the catalogue, FILE.py:FUNCTION or MODULE:FUNCTION")
    parser.add_argument("--list", action="store_true", help="list the catalogue")
    often = parser.add_mutually_exclusive_group()
    often.add_argument("--runs", type=int, metavar="N", help="default: 100; for a sweep or a program, 20")
    often.add_argument("--rate", type=float, help="run often enough to exclude this rate, such as 0.01")
    options.add_function_options(parser)
    parser.add_argument(
        "--over", type=options.swept_setting, action="append", default=[], metavar="NAME=A,B", help="sweep these values"
    )
    restoring = parser.add_mutually_exclusive_group()
    restoring.add_argument("--restore", action="store_true", help="give each run of a function fresh arguments")
    restoring.add_argument("--restore-all", action="store_true", help="put back all that it can reach, before each run")
    parser.add_argument("--device", choices=("auto", "gpu", "cpu"), help="where an algorithm runs (default: auto)")
    parser.add_argument("--log", action="store_true", help="show a program's text as logs, with the gap by step")
    options.add_tolerance(parser)
    options.add_destinations(parser)

    options.add_program_options(parser)


def execute(given: argparse.Namespace) -> Answer:
    if [bool(given.target), bool(given.passed_on), given.list].count(True) != 1:
        raise WorkbenchError("Give one thing to run: a NAME from --list, FILE.py:FUNCTION, or -- COMMAND.")
    if given.list:
        return _catalogue()
    tolerance = options.tolerance_of(given)
    if given.passed_on:
        return _program(given, _how_often(given), tolerance)
    options.refuse(given, ("log",), "anything but a program")
    if given.over:
        options.refuse(given, ("rtol", "atol"), "a sweep")
    is_function = ":" in given.target or given.target.endswith(".py")
    return _answer((_function if is_function else _algorithm)(given, _how_often(given)), tolerance)


def _answer(result: Study | Sweep, tolerance: Tolerance | None) -> Answer:
    from workbench.cli.results import judged
    from workbench.measure.study import Study

    if isinstance(result, Study):
        differs, decided = result.distinct > 1, result.runs > 1 and not result.inconclusive
    else:
        differs, decided = not result.invariant, result.studies[0].runs > 1
    return judged(result, tolerance, differs=differs, decided=decided and not result.stopped)


def _how_often(given: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `repeat` and its like, which have their own default numbers of runs."""
    from workbench.measure.loop import MAX_RUNS
    from workbench.measure.rates import runs_to_exclude

    runs = given.runs if given.rate is None else runs_to_exclude(given.rate, MAX_RUNS)
    return {"progress": terminal.is_watched()} | ({} if runs is None else {"runs": runs})


def _algorithm(given: argparse.Namespace, how_often: dict[str, Any]) -> Study | Sweep:
    from workbench.catalogue import algorithms

    options.refuse(given, (*options.FOR_PROGRAMS, "args", "restore", "restore_all"), "an algorithm of the catalogue")
    if given.target not in algorithms.names():
        raise WorkbenchError(
            f"The catalogue has no {given.target}. Choose one of {', '.join(algorithms.names())}; "
            "write FILE.py:FUNCTION for a function, or -- COMMAND for a program."
        )
    algorithm, parameters = algorithms.get(given.target), options.by_name("set", given.set)
    algorithm.checked(**parameters)
    keywords: dict[str, Any] = how_often | parameters | {"device": given.device or "auto"}
    over = options.by_name("over", given.over)
    return algorithm.sweep(over, **keywords) if over else algorithm.run(**keywords)


def _function(given: argparse.Namespace, how_often: dict[str, Any]) -> Study | Sweep:
    from workbench.cli.functions import find_call
    from workbench.measure.repeat import repeat
    from workbench.measure.sweep import sweep

    options.refuse(given, (*options.FOR_PROGRAMS, "device"), "a function")
    call = find_call(given)
    keywords: dict[str, Any] = how_often | {
        "kwargs": call.kwargs,
        "restore": "all" if given.restore_all else given.restore,
    }
    if given.over:
        return sweep(call.fn, call.args, over=options.by_name("over", given.over), **keywords)
    return repeat(call.fn, call.args, **keywords)


def _program(given: argparse.Namespace, how_often: dict[str, Any], tolerance: Tolerance | None) -> Answer:
    from workbench.cli.functions import find_command
    from workbench.cli.results import details, judged
    from workbench.execution.monitor import Monitor
    from workbench.measure.logs.printed import PrintedLogs
    from workbench.measure.loop import Plan, measure
    from workbench.measure.repeat import job_for

    options.refuse(given, ("args", "set", "over", "restore", "restore_all", "device"), "a program")
    if given.log:
        options.refuse(given, ("dtype", "numbers"), "a log")
        if len(given.output or ()) > 1:
            raise WorkbenchError("--log reads one output. Give one --output, or none for what the program prints.")
    command = find_command(given)
    logs = PrintedLogs()
    command.reader.on_text = logs.add
    plan = Plan(runs=how_often.get("runs", _PROGRAM_RUNS), monitor=Monitor(progress=how_often["progress"]))
    code = command.shell_code("run", "--runs", str(plan.runs))
    study = measure(dataclasses.replace(job_for(command, plan, False, None), code=code), plan)
    try:
        drift = logs.drift(study.provenance, with_steps_only=not given.log)
    except WorkbenchError:
        if given.log:
            raise
        drift = None  # the study stands without it
    if drift is None or (drift.equal and (study.distinct > 1 or not given.log)):
        return _answer(study, tolerance)
    if given.log and set(study.differences) <= command.reader.logged_labels:
        counts = f"{study.title} gave {counted(study.distinct, 'distinct result')} in {study.runs:,} runs."
        drift = dataclasses.replace(drift, notes=[counts, *drift.notes, *study.notes])
        differs = not (drift.equal or drift.inconclusive)
        is_whole = not (study.stopped or command.inconclusive or drift.inconclusive or logs.first_left_out)
        return judged(drift, tolerance, differs=differs, decided=is_whole)
    advice = "" if given.log else " With --log, a report plots the gap by step."
    study = dataclasses.replace(study, notes=[f"As logs: {drift.summary}{advice}", *drift.notes, *study.notes])
    answer = _answer(study, tolerance)
    return dataclasses.replace(answer, details=answer.details | {"drift": details(drift)})


def _catalogue() -> Answer:
    from workbench.catalogue import algorithms

    entries = [algorithms.get(name) for name in algorithms.names()]
    rows = [("name", "guarantee", "what it is"), *((each.name, each.guarantee, each.title) for each in entries)]
    listed = [
        {"name": each.name, "title": each.title, "guarantee": each.guarantee}
        | {"parameters": [dataclasses.asdict(parameter) for parameter in each.parameters]}
        for each in entries
    ]
    return Answer(ExitCode.OK, f"{len(entries)} algorithms.", terminal.columns(rows), {"algorithms": listed})
