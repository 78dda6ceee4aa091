"""Makes the runs of one program, each from the user's files as they are."""

from __future__ import annotations

import logging
import os
import pickle
import select
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.execution.isolation import caches, services
from workbench.execution.isolation.messages import (
    EarlyEnd,
    Folders,
    Method,
    MethodUnsuitable,
    RunFailed,
    RunReport,
    RunRequest,
)
from workbench.execution.isolation.named_paths import named_paths
from workbench.execution.isolation.supervisor import remove
from workbench.execution.isolation.written_files import is_unchanged_copy

_LOG = logging.getLogger(__name__)
_STARTUP = Path(__file__).with_name("startup")
_SERVE = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from workbench.execution.isolation.supervisor import serve; serve(sys.argv[2])"
)
_ENDING_SECONDS = 1.4  # the supervisor goes on by itself after that


class Invocation(NamedTuple):
    words: Sequence[str]
    environment: Mapping[str, str]
    cwd: Path
    timeout: float | None = None
    outputs: Sequence[Path] = ()
    """Files and folders that it is known to write."""
    shared: Sequence[Path] = ()
    """The workbench's own folders, which it writes to for real."""
    early_end: EarlyEnd | None = None
    meanwhile: Callable[[], None] = lambda: None
    """It is called several times a second. What it raises ends the run."""


class FinishedRun(NamedTuple):
    report: RunReport
    stdout: Path
    stderr: Path
    folders: Folders
    links: dict[Path, Path]
    """The symbolic links that it made, with their targets. They are not among the report's files."""


class Workspace:
    def __init__(self, *, in_place: bool) -> None:
        self._methods = [Method.IN_PLACE] if in_place else [Method.OVERLAY, Method.MIRROR]
        self._unsuitable: dict[Method, str] = {}
        self._idle: list[_Supervisor] = []
        self._carried: Path | None = None
        self.in_place = in_place

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process starts supervisors of its own."""
        return _new_workspace, (self.in_place,)

    def release(self) -> None:
        """End the supervisors that wait for a run. A later run starts another."""
        idle, self._idle = self._idle, []
        for supervisor in idle:
            supervisor.dismiss()

    @contextmanager
    def carrying_files(self) -> Iterator[None]:
        """Within this block, each run finds what the runs before it wrote. The user's files still stay as they are."""
        self._carried = Path(tempfile.mkdtemp(prefix="workbench-")).resolve()
        try:
            yield
        finally:
            remove(self._carried)
            self._carried = None

    @contextmanager
    def run(self, invocation: Invocation) -> Iterator[FinishedRun]:
        """What it printed and wrote lasts until the end of the block."""
        if not invocation.cwd.is_dir():
            raise WorkbenchError(f"Cannot start {invocation.words[0]}: there is no folder {invocation.cwd}.")
        try:
            supervisor = self._idle.pop()
        except IndexError:  # the first run, or one beside another thread's
            supervisor = _Supervisor()
        try:
            yield self._run_by_any_method(supervisor, invocation)
        finally:
            if supervisor.is_alive:
                remove(supervisor.scratch / "run")
                self._idle.append(supervisor)

    def _run_by_any_method(self, supervisor: _Supervisor, invocation: Invocation) -> FinishedRun:
        for method in self._methods:
            if method not in self._unsuitable:
                _LOG.debug("Starting %s: %s", invocation.words[0], method.name)  # its arguments may hold secrets
                try:
                    return self._run(supervisor, invocation, method)
                except MethodUnsuitable as reason:
                    _LOG.debug("That does not work: %s", reason)
                    self._unsuitable[method] = str(reason)
                    remove(supervisor.scratch / "run")
        reasons = ", and ".join(self._unsuitable.values())
        self._unsuitable.clear()  # they may hold for this run alone
        raise WorkbenchError(
            f"{invocation.words[0]} cannot be run without changing your files: {reasons}. Nothing was changed. "
            "Have it write to a relative path or one that is named in the command; or, to let every run change "
            "the real files, give --in-place or in_place=True."
        )

    def _run(self, supervisor: _Supervisor, invocation: Invocation, method: Method) -> FinishedRun:
        scratch, environment = supervisor.scratch / "run", dict(invocation.environment)
        changes = (self._carried or scratch) / "changes"
        with ExitStack() as stack:
            try:
                (scratch / "tmp").mkdir(parents=True)
                changes.mkdir(exist_ok=True)
                environment["PYTHONPATH"] = os.pathsep.join(
                    filter(None, [str(_STARTUP), environment.get("PYTHONPATH")])
                )
                if method is not Method.IN_PLACE:
                    environment |= stack.enter_context(_kept_apart(invocation, scratch))
            except OSError as error:
                raise _no_room(error) from error
            folders = _folders(invocation, [supervisor.scratch, *filter(None, [self._carried])])
            words = list(invocation.words)
            limits = invocation.timeout, invocation.early_end
            request = RunRequest(words, environment, *limits, method, folders, scratch, changes)
            report = supervisor.ask(request, invocation.meanwhile)
            results, links = {}, {}
            for meant, path in report.written.items():
                if folders.is_left_alone(meant):
                    caches.keep_in_cache(path, meant)
                elif path.is_symlink():
                    links[meant] = Path(os.path.normpath(meant.parent / path.readlink()))
                elif not is_unchanged_copy(path, meant):
                    results[meant] = path
        return FinishedRun(report._replace(written=results), scratch / "stdout", scratch / "stderr", folders, links)


def _new_workspace(in_place: bool) -> Workspace:
    return Workspace(in_place=in_place)


@contextmanager
def _kept_apart(invocation: Invocation, scratch: Path) -> Iterator[dict[str, str]]:
    """The variables that keep one run from passing anything on to the next, or to a service."""
    given = invocation.environment
    launchers = services.RemoteLaunchers(invocation.words[0], given, scratch)
    with caches.without_tuning_results(given, scratch.parent / "inductor") as for_caches:
        yield {"TMPDIR": str(scratch / "tmp")} | for_caches | services.offline_trackers(given) | launchers.variables
    launchers.require_unused()


def _folders(invocation: Invocation, own: list[Path]) -> Folders:
    working = invocation.cwd.resolve()
    own = [path.resolve() for path in (*own, *invocation.shared)]
    cached = caches.cache_folders(invocation.environment, working)
    named = {*named_paths(invocation.words, invocation.environment, working), *invocation.outputs}
    named = {path for path in named if path not in cached and not any(map(path.is_relative_to, own))}
    return Folders(working, sorted(named), own + cached)


def _no_room(error: OSError) -> WorkbenchError:
    return WorkbenchError(f"No temporary folder can be made ({error.strerror}). Set TMPDIR to one with room.")


class _Supervisor:
    """The process of supervisor.py. It removes `scratch` when it ends."""

    def __init__(self) -> None:
        try:
            self.scratch = Path(tempfile.mkdtemp(prefix="workbench-")).resolve()
        except OSError as error:
            raise _no_room(error) from error
        words = [sys.executable, "-I", "-S", "-c", _SERVE, str(Path(__file__).parents[3]), str(self.scratch)]
        # In a session of its own, it gets no Ctrl-C from the terminal, and can end the program in good order.
        self._process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/", start_new_session=True
        )
        self.dismiss = weakref.finalize(self, _dismiss, self._process, os.getpid())

    @property
    def is_alive(self) -> bool:
        return self.dismiss.alive

    def ask(self, request: RunRequest, meanwhile: Callable[[], None]) -> RunReport:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            while not select.select([self._process.stdout], [], [], 0.1)[0]:  # another thread may take the signal
                meanwhile()
            report = pickle.load(self._process.stdout)
        except BaseException as error:
            self.dismiss()
            if isinstance(error, EOFError | OSError):
                raise WorkbenchError(f"The process that watches {request.words[0]} was ended. Try again.") from error
            raise
        if isinstance(report, RunFailed):
            raise WorkbenchError(str(report))
        if isinstance(report, Exception):
            raise report
        return report


def _dismiss(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(pickle.dumps(None), _ENDING_SECONDS)  # a fork of ours may hold the pipe open
