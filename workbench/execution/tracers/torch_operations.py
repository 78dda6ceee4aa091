"""Traces a run by PyTorch's operations: for each, the floats that it was given and those that it returned."""

from __future__ import annotations

from time import monotonic
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from workbench.core.leaf import Leaf
from workbench.core.usercode import UserCode
from workbench.execution.controls.control import Run
from workbench.execution.controls.patches import unpatched
from workbench.execution.tracers.torch_mode import (
    Observer,
    Operation,
    OperationMode,
    has_values,
    is_capturing,
    is_strided,
)
from workbench.execution.tracers.torch_places import Places
from workbench.execution.tracers.tracer import MOST_KEPT_BYTES, Recording, Step, Tracer, Value
from workbench.execution.tracers.variables import look_at


class OperationTracer(Tracer):
    def apply(self, run: Run, report: Recording) -> None:
        user = run.function.user
        run.during_call.enter_context(OperationMode(_OperationRecorder(self, user, report), Places(user)))


class _OperationRecorder(Observer):
    def __init__(self, limits: Tracer, user: UserCode, recording: Recording) -> None:
        self._limits, self._user, self._recording = limits, user, recording
        self._end, self._room = monotonic() + limits.seconds, MOST_KEPT_BYTES
        self._weights: set[int] = set()

    def is_watching(self) -> bool:
        return not (self._recording.is_cut_short or is_capturing())

    def pass_over(self, args: Any, kwargs: Any) -> None:
        """A weight may reach the next operation as a view."""
        self._weights |= {_storage(each) for each in _floats([args, kwargs]) if isinstance(each, torch.nn.Parameter)}

    def observe(self, operation: Operation) -> Any:
        recording = self._recording
        self.pass_over(operation.args, operation.kwargs)
        given = _floats([operation.args, {name: each for name, each in operation.kwargs.items() if name != "out"}])
        inputs = self._look({f"input {n}": each for n, each in enumerate(given) if _storage(each) not in self._weights})
        returned = operation.run()
        # What follows the first result is often a workspace, of which only a part is written.
        result = self._look(dict(zip(["output"], _floats(returned), strict=False)))
        place = operation.place.shown(self._user)
        recording.steps.append(Step(place, inputs | result, len(recording.steps), frozenset(inputs)))
        recording.is_cut_short = len(recording.steps) >= self._limits.most_steps or monotonic() > self._end
        return returned

    def _look(self, tensors: dict[str, Any]) -> dict[str, Value]:
        found = {}
        for name, tensor in tensors.items():
            with unpatched():
                value = look_at(tensor, None, self._room > 0 and len(self._recording.steps) >= self._limits.keep_from)
            if value is not None:
                found[name] = value
                self._room -= value.kept.nbytes if isinstance(value.kept, Leaf) else 0
        return found


def _floats(nested: Any) -> list[Any]:
    tensors = (each for each in tree_leaves(nested) if isinstance(each, torch.Tensor))
    dense = (each for each in tensors if is_strided(each) and has_values(each))
    return [each for each in dense if each.is_floating_point() or each.is_complex()]


def _storage(tensor: Any) -> int:
    return tensor.untyped_storage().data_ptr()
