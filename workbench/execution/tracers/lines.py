"""Traces a run line by line: for each statement of the user's code, the variables that it changed."""

from __future__ import annotations

import inspect
import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from types import CodeType, FrameType
from typing import Any

from workbench.core.leaf import Leaf
from workbench.core.values.reachable import names_in
from workbench.execution.controls.control import LineHook, Run, each_line, tracing
from workbench.execution.controls.patches import unpatched
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.tracers.place import Place
from workbench.execution.tracers.statements import Statement, statement_at
from workbench.execution.tracers.tracer import MOST_KEPT_BYTES, RETURNED, Recording, Step, Tracer, Value
from workbench.execution.tracers.variables import data_in, look_at

_COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
_FULL_LOOKS = 8  # after these, a statement is checked only for what it names or has been seen to change
_MOST_STEPS = 500_000


class LineTracer(Tracer):
    def apply(self, run: Run, report: Recording) -> None:
        run.trace = _LineRecorder(self, run, report).follow


@dataclass(slots=True)
class _Frame:
    number: int
    frame: FrameType
    callers: tuple[str, ...]
    outer_iterations: tuple[int, ...]
    statement: Statement | None = None
    loops: dict[int, int] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    task_steps: int = 0
    """As of the last look. If tasks have run since, any variable may have changed."""

    @property
    def iterations(self) -> tuple[int, ...]:
        loops = self.statement.loops if self.statement else ()
        return (*self.outer_iterations, *(self.loops.get(loop, 0) for loop in loops))


class _LineRecorder:
    def __init__(self, limits: Tracer, run: Run, recording: Recording) -> None:
        self._limits, self._run, self._recording = limits, run, recording
        self._user, self._end = run.function.user, monotonic() + limits.seconds
        self._room = MOST_KEPT_BYTES
        self._frames = itertools.count()
        self._looks: Counter[tuple[CodeType, int]] = Counter()
        self._also_changes: dict[Statement, set[str]] = defaultdict(set)
        self._suspended: dict[FrameType, dict[int, int]] = {}
        self._digests: set[Any] = set()

    @contextmanager
    def follow(self, hooks: list[LineHook]) -> Iterator[None]:
        user, threads = self._user, self._run.conditions.get(ThreadOrder)
        is_caller = threading.current_thread() is self._run.during_call.caller
        if not is_caller and threads is not None and not threads.one_at_a_time:
            with each_line(user, hooks):
                yield
            return
        stack: list[_Frame] = []

        def on_call(frame: FrameType, *_: Any) -> Any:
            code = frame.f_code
            if self._recording.is_cut_short or code.co_name in _COMPREHENSIONS or not user.owns_frame(frame):
                return None
            with unpatched():
                self._enter(stack, frame, is_caller)
            return on_event

        def on_event(frame: FrameType, event: str, returned: Any) -> Any:
            for hook in hooks:
                hook()
            if not self._recording.is_cut_short and event != "exception":
                with unpatched():
                    self._advance(stack, event, returned, is_caller)
            return on_event

        with tracing(on_call):
            yield

    def _enter(self, stack: list[_Frame], frame: FrameType, is_caller: bool) -> None:
        number = next(self._frames) if is_caller else -1
        outer = stack[-1] if stack and stack[-1].statement else None
        if outer is None:
            stack.append(_Frame(number, frame, (), ()))
        else:
            stack.append(_Frame(number, frame, (*outer.callers, str(self._step(outer, None).place)), outer.iterations))
        stack[-1].loops = self._suspended.pop(frame, {})
        known = self._digests
        changed = self._look(stack[-1], None, {}, is_caller)
        code = frame.f_code
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if outer else ()
        # An argument that no variable held before was computed by the calling line.
        made = {name for name, value in (changed or {}).items() if name in parameters and value.digest not in known}
        step = self._step(outer or stack[-1], changed)
        step.scope, step.inherited, step.callee = number, frozenset(changed or ()) - made, code.co_name
        self._add(step, is_caller)

    def _advance(self, stack: list[_Frame], event: str, returned: Any, is_caller: bool) -> None:
        top = stack[-1]
        frame, last = top.frame, top.statement
        statement = statement_at(frame.f_code, frame.f_lineno) if event == "line" else None
        if statement is not None and last is not None and statement.line == last.line and not last.is_whole_loop:
            return  # another line of the same statement
        if last is not None:
            extra = {RETURNED: returned} if event == "return" and returned is not None else {}
            self._add(self._step(top, self._look(top, last, extra, is_caller)), is_caller)
        if statement is None:
            if frame.f_code.co_flags & inspect.CO_GENERATOR:
                self._suspended[frame] = top.loops
            stack.pop()
            return
        top.statement = statement
        if statement.loops[-1:] == (statement.line,):
            top.loops[statement.line] = top.loops.get(statement.line, -1) + 1
        if statement.loops or top.loops:  # a loop's header is outside it, but must not reset its count
            top.loops = {loop: n for loop, n in top.loops.items() if loop in statement.loops or loop == statement.opens}

    def _look(
        self, top: _Frame, ran: Statement | None, extra: dict[str, Any], is_caller: bool
    ) -> dict[str, Value] | None:
        if is_caller and self._run.threads_at_work():
            top.task_steps = -1
            return None
        namespace = top.frame.f_globals
        variables = dict(top.frame.f_locals)
        variables |= {
            name: namespace[name]
            for name in names_in(top.frame.f_code)[0]
            if name in namespace and name not in variables
        }
        if ran is not None and ran.names is not None:
            self._looks[top.frame.f_code, ran.line] += 1
            is_full = self._looks[top.frame.f_code, ran.line] <= _FULL_LOOKS or top.task_steps != len(
                self._recording.task_steps
            )
            chosen = [name for name in variables if name in ran.names]  # of two names for one array, the one in use
            chosen += [name for name in variables if is_full or name in self._also_changes[ran]]
            variables = {name: variables[name] for name in chosen}
        top.task_steps = len(self._recording.task_steps)
        changed = {}
        for variable, value in (variables | extra).items():
            for name, data in data_in(variable, value, self._user):
                keep = is_caller and self._room > 0 and len(self._recording.steps) >= self._limits.keep_from
                if (now := look_at(data, top.values.get(name), keep)) is not None:
                    changed[name] = top.values[name] = now
                    self._room -= now.kept.nbytes if isinstance(now.kept, Leaf) else 0
                    if ran is not None:
                        self._also_changes[ran].add(variable)
        return changed

    def _step(self, top: _Frame, changed: dict[str, Value] | None) -> Step:
        code = top.frame.f_code
        statement = top.statement or statement_at(code, code.co_firstlineno)
        file = self._user.shown_path(code.co_filename)
        place = Place(file, statement.line, code.co_name, statement.text, top.callers, top.iterations)
        return Step(place, changed, top.number)

    def _add(self, step: Step, is_caller: bool) -> None:
        step.task_steps = len(self._recording.task_steps)
        (self._recording.steps if is_caller else self._recording.task_steps).append(step)
        if is_caller:
            self._digests.update(value.digest for value in (step.changed or {}).values())
        self._recording.is_cut_short = (
            len(self._recording.steps) >= min(self._limits.most_steps, _MOST_STEPS) or monotonic() > self._end
        )
