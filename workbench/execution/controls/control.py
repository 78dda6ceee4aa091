"""What a control is: one influence on a run, fixed or changed, in each form that it has.

`InProcess` acts on a function's call, and `AtStart` on a process as it starts. A `Setting` can also be pasted.
"""

from __future__ import annotations

import dataclasses
import enum
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from workbench.core.usercode import UserCode
from workbench.core.values.snapshot import Snapshot
from workbench.execution.controls.patches import Patches
from workbench.execution.injection.agent import PREFIX, Mode
from workbench.execution.targets.function import Function

Report = TypeVar("Report")
C = TypeVar("C", bound="Control[Any]")
LineHook = Callable[[], None]


class Phase(enum.IntEnum):
    """The order in which controls are applied."""

    STATE = enum.auto()
    ARRAYS = enum.auto()
    THREADS = enum.auto()
    LIBRARIES = enum.auto()
    ALLOCATORS = enum.auto()
    WATCHING = enum.auto()


class Control(ABC, Generic[Report]):
    """A frozen dataclass, whose fields say what to hold or change for one run."""

    phase: ClassVar[Phase] = Phase.LIBRARIES
    new_report: ClassVar[Callable[[], Any]] = list
    """Makes the plain data in which it says what it saw; `Outcome.report` gives that back."""
    slowdown: ClassVar[float] = 1.0
    """How much longer than usual a run may take under it, before it counts as hung."""


class InProcess(Control[Report]):
    @abstractmethod
    def apply(self, run: Run, report: Report) -> None: ...


class AtStart(Control[Report]):
    @abstractmethod
    def at_start(self, launch: Launch, report: Report) -> None: ...


class Lines(NamedTuple):
    """Python, as the user would write it. For a script, the whole run is the one call."""

    library: str
    """In a script, they run as soon as it has imported this."""
    imports: tuple[str, ...] = ()
    once: tuple[str, ...] = ()
    each_call: tuple[str, ...] = ()
    """Only for a function. They stand within the `with` statement."""
    around_the_call: tuple[str, ...] = ()
    """Expressions for a `with` statement."""
    acts_without_with: bool = False
    """Whether each of those, as a statement of its own, stays in force until a script ends."""


@dataclass(frozen=True)
class Setting(AtStart[Any]):
    """Variables and lines of Python. A run under it executes the very text that the user is given to paste."""

    slowdown = 5.0

    variables: tuple[tuple[str, str], ...] = ()
    lines: tuple[Lines, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()
    """For the launch of a `Kernel`, which takes them in place of the rest."""

    @staticmethod
    def combined(controls: Iterable[Control[Any]]) -> Setting:
        """Join those that are settings."""
        parts = [each for each in controls if isinstance(each, Setting)]
        variables = tuple(pair for part in parts for pair in part.variables)
        keywords = tuple(pair for part in parts for pair in part.keywords)
        return Setting(variables, tuple(lines for part in parts for lines in part.lines), keywords)

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.variables.update(self.variables)
        launch.lines += self.lines


@dataclass(frozen=True)
class Situation:
    """What a target uses, which decides whether a control is of any use."""

    libraries: frozenset[str]
    """By the names of their files in `frameworks`. Empty for a program that runs no Python."""
    gpu: bool
    returns_none: bool = False
    why_unwatched: str | None = None
    """Why controls do not reach into a program."""
    listing_lines: tuple[tuple[str, int], ...] = ()
    """The files and lines of a program's own code that list a folder."""

    def uses_on_gpu(self, library: str) -> bool:
        return self.gpu and library in self.libraries


@dataclass(frozen=True)
class Conditions:
    """At most one control of each type. With none, the target runs unmodified, on whatever the last call left."""

    controls: tuple[Control[Any], ...] = ()
    treatment: Treatment | None = None

    def plus(self, *controls: Control[Any], treatment: str | None = None) -> Conditions:
        """Each replaces the one of its type. `treatment` describes, to the user, the change that the first makes."""
        by_type = {type(control): control for control in (*self.controls, *controls)}
        ordered = sorted(by_type.values(), key=lambda control: (control.phase, type(control).__name__))
        return Conditions(tuple(ordered), Treatment(type(controls[0]), treatment) if treatment else self.treatment)

    def minus(self, kind: type[Control[Any]], treatment: str | None = None) -> Conditions:
        others = tuple(control for control in self.controls if type(control) is not kind)
        return Conditions(others, Treatment(kind, treatment) if treatment else self.treatment)

    def changed(self, kind: type[Control[Any]], treatment: str | None = None, **fields: Any) -> Conditions:
        control: Any = self[kind]
        return self.plus(dataclasses.replace(control, **fields), treatment=treatment)

    def get(self, kind: type[C]) -> C | None:
        return next((control for control in self.controls if isinstance(control, kind)), None)

    def __getitem__(self, kind: type[C]) -> C:
        if (control := self.get(kind)) is None:
            raise KeyError(kind)
        return control


@dataclass(frozen=True)
class Treatment:
    """What an experiment changed. Unlike the controls, it means the same in every process."""

    control: type[Control[Any]]
    description: str

    def __str__(self) -> str:
        return self.description


@dataclass
class Launch:
    """One start of a program, as the controls see it."""

    given: Mapping[str, str]
    """The unmodified environment."""
    gpu: bool
    variables: dict[str, str] = field(default_factory=dict)
    lines: list[Lines] = field(default_factory=list)
    mode: Mode | None = None
    """For the injected library and the agent, which None leaves out."""
    wrapper: list[str] = field(default_factory=list)
    """A tool to run it under, which takes the injected library's place."""
    shared: list[Path] = field(default_factory=list)
    """The folders to which it really writes."""
    timeout: float | None = None
    finds_leftovers: bool = False
    reports: dict[type, Any] = field(default_factory=dict)

    @property
    def is_injected(self) -> bool:
        return self.mode is not None and not self.wrapper

    def tell_the_agent(self, name: str, value: object) -> None:
        """Set one of the variables that `injection/agent.py` lists."""
        self.variables[f"{PREFIX}{name}"] = str(value)
        self.mode = self.mode or Mode.PAUSED


@dataclass
class Run:
    """One call under way, as the controls see it."""

    function: Function
    cold: Snapshot
    conditions: Conditions
    gpu: bool
    call_seconds: float
    is_disposable: bool
    """Whether this is a child process, in which a control may do what could crash it."""
    during_call: Patches
    until_read: Patches
    """Ends once the output has been copied: a late thread must stay late until then."""
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    line_hooks: list[LineHook] = field(default_factory=list)
    """Called before each line of the user's code, in every thread of the call."""
    task_contexts: list[Callable[..., AbstractContextManager[Any]]] = field(default_factory=list)
    """Entered around each of the call's threads and pool tasks, with its number, function, args and kwargs."""
    threads_at_work: Callable[[], int] = int
    merges_leaves: bool = True
    """Whether an output of many arrays may be read as a few flat ones, which is quicker."""
    trace: Callable[[list[LineHook]], AbstractContextManager[Any]] | None = None
    """Set by a tracer that follows the lines itself, and then calls the hooks too."""

    def following_lines(self, *own_hooks: LineHook) -> AbstractContextManager[Any]:
        """Entered by each thread of the call."""
        hooks = [*self.line_hooks, *own_hooks]
        return self.trace(hooks) if self.trace else each_line(self.function.user, hooks)


@contextmanager
def each_line(user: UserCode, hooks: list[LineHook]) -> Iterator[None]:
    def on_line(*_: Any) -> Any:
        for hook in hooks:
            hook()
        return on_line

    with tracing(lambda frame, *_: on_line if user.owns_frame(frame) else None) if hooks else nullcontext():
        yield


@contextmanager
def tracing(on_call: Callable[..., Any]) -> Iterator[None]:
    previous = sys.gettrace()  # a debugger's, or that of a coverage tool
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)
