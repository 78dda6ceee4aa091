"""Parses the command line, runs the command, and prints what came of it."""

from __future__ import annotations

import argparse
import dataclasses
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext, redirect_stdout, suppress
from typing import NoReturn

from workbench.cli import failures, options, terminal
from workbench.cli.answer import Answer, ExitCode, Successor
from workbench.cli.commands import COMMANDS
from workbench.cli.verbose import logging_to_stderr
from workbench.core.errors import WorkbenchError
from workbench.core.version import VERSION

_LOG = logging.getLogger(__name__)
_EXIT_CODES = "exit codes: 0 no difference, 1 a difference, 2 an error, 3 inconclusive"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default this process's, and return its exit code."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    own = words[: words.index("--")] if "--" in words else words
    given = argparse.Namespace(passed_on=words[len(own) + 1 :])
    try:
        _parser().parse_args(own or ["--help"], given)
    except WorkbenchError as error:
        answer = failures.answer_for(error)
    else:
        with logging_to_stderr() if given.verbose else nullcontext():
            answer = _execute(given)
    if answer.successor is not None:
        answer = _hand_over(answer.successor)
    try:
        _print(answer, as_json="--json" in own)
    except OSError as error:
        answer = Answer(ExitCode.ERROR, f"Cannot print the result ({error.strerror}). It was: {answer.summary}")
        with suppress(OSError):
            _print(answer, as_json=False)
    if arguments is None:  # the process is ours, and the user's threads and exit handlers may yet print
        os.dup2(2, 1)
    return int(answer.status)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WorkbenchError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    description = "Find out whether, where and why results change from run to run."
    parser = _Parser(prog="workbench", description=description, epilog=_EXIT_CODES, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"determinism-workbench {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        headline, _, rest = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=headline.rstrip("."),
            description=headline,
            epilog=f"{rest}\n{_EXIT_CODES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object instead of text")
        command.add_argument("--traceback", action="store_true", help="show where an error came from")
        command.add_argument("--verbose", action="store_true", help="log each step to stderr, for a bug report")
        command.set_defaults(command=module)
    return parser


def _execute(given: argparse.Namespace) -> Answer:
    try:
        if given.passed_on and not getattr(given, "passes_on", False):
            raise WorkbenchError("This command takes no words after `--`. Write a file named -x as ./-x.")
        options.check_destinations(given)
        with _printing_to_stderr(), chdir(os.curdir):  # the user's code may move, but our files must not
            answer = given.command.execute(given)
    except BaseException as error:  # the user's code may call sys.exit, and its code is not our verdict
        answer = _failed(error, given)
    try:
        return _with_files(answer, given)
    except (Exception, KeyboardInterrupt) as error:
        found = f" The result was: {answer.summary}"
        failure = _failed(error, given)
        return dataclasses.replace(failure, summary=failure.summary + found)


def _hand_over(successor: Successor) -> Answer:
    """Returns only if the program cannot be started."""
    ignored_by_python = signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(successor.words[0], successor.words, successor.environment)
    except OSError as error:
        signal.signal(signal.SIGPIPE, ignored_by_python)
        return Answer(ExitCode.ERROR, f"Cannot start {successor.words[0]}: {error.strerror}. Check the path.")


def _failed(error: BaseException, given: argparse.Namespace) -> Answer:
    if given.traceback:
        traceback.print_exception(error)
    else:
        _LOG.debug("The command failed", exc_info=error)
    return failures.answer_for(error)


def _with_files(answer: Answer, given: argparse.Namespace) -> Answer:
    written = options.write_destinations(given, answer.result)
    lines = "".join(f"\nWrote {path}" for path in written.values())
    if answer.status is ExitCode.DIFFERENT and answer.result is None and (given.html or given.save):
        lines = "\nNo file was written: outputs of different structures have no elements to compare."
    text = (answer.text or answer.summary) + lines
    return dataclasses.replace(answer, text=text, details=answer.details | written)


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What the user's code prints, from Python or from C, must not get into our JSON."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        terminal.flush_c_streams()
        os.dup2(stdout, 1)
        os.close(stdout)


def _print(answer: Answer, *, as_json: bool) -> None:
    if as_json:
        from workbench.core.privacy import tree_without_secrets

        head = {"status": answer.status.name.lower(), "exit_code": int(answer.status), "summary": answer.summary}
        terminal.write(json.dumps(terminal.jsonable(tree_without_secrets(head | answer.details)), indent=2), sys.stdout)
    elif answer.status is ExitCode.ERROR:
        terminal.write(f"workbench: {answer.text or answer.summary}", sys.stderr)
    else:
        terminal.write(answer.text or answer.summary, sys.stdout)
