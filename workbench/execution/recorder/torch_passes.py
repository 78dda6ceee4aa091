"""Records the tensors of one call of a model, each once, and has their gradients recorded.

A small model's forward pass waits for the host, so each microsecond here shows in the time of a step.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch._dynamo.eval_frame import skip_code
from torch.compiler import is_compiling

from workbench.execution.recorder.torch_hooks import Hooks, Probe
from workbench.execution.recorder.torch_tensors import SCALARS, tensors_in
from workbench.formats.runs.layout import Kind, Site
from workbench.formats.runs.writing import Row

GradientHook = Callable[[list[Probe], int, Any], None]
_Recorded = tuple[Callable[[], Any], int, Row | None, list[Probe]]
"""A weak reference to a tensor, its version, its row, and the probes of its gradient."""


class Call(dict[str, tuple[Probe, Probe]]):
    """One place at which a module is called. It gives the probes of an output and of its gradient, by their path."""

    def __init__(self, hooks: Hooks, site: Site) -> None:
        self._hooks, self.site = hooks, site
        self.input_probe = functools.cache(self._input_probe)

    def __missing__(self, path: str) -> tuple[Probe, Probe]:
        output = self.site._replace(name=self.site.name + path)
        gradient = output._replace(kind=Kind.OUTPUT_GRADIENT, phase="backward")
        probes = self[path] = self._hooks.probe(output), self._hooks.probe(gradient)
        return probes

    def _input_probe(self, argument: int | str, path: str, is_batch: bool) -> Probe:
        kind = Kind.BATCH if is_batch else Kind.INPUT
        return self._hooks.probe(self.site._replace(kind=kind, name=f"{self.site.name} input {argument}{path}"))


class Pass:
    """One call of an outermost module. A module mostly takes, and often returns, what another has returned."""

    __slots__ = (
        "_hooks",
        "_on_gradient",
        "_recorded",
        "calls",
        "has_recorded",
        "is_fine",
        "outermost",
        "path",
        "phase",
    )

    def __init__(
        self, hooks: Hooks, outermost: Any, phase: str, calls: dict[Any, Call], on_gradient: GradientHook | None
    ) -> None:
        """`calls` has those of earlier passes from the same line. At a coarse level there is no `on_gradient`."""
        self._hooks, self._on_gradient, self.is_fine = hooks, on_gradient, on_gradient is not None
        self.outermost, self.phase, self.calls = outermost, phase, calls
        self.path: str | None = None
        """Of the innermost module that is being called."""
        self._recorded: dict[int, _Recorded] = {}
        check = hooks.speedups.has_recorded if hooks.speedups else has_recorded
        self.has_recorded = functools.partial(check, self._recorded)

    def add_inputs(self, call: Call, arguments: Iterable[tuple[int | str, Any]]) -> None:
        for argument, given in arguments:
            for path, tensor in tensors_in(given):
                if not self.has_recorded((tensor,)):
                    is_batch = call.site.is_outermost and not tensor.requires_grad
                    self._add(call.input_probe(argument, path, is_batch), tensor, [])

    def add_outputs(self, call: Call, returned: Any) -> None:
        if type(returned) is Tensor:
            self.add_output(call[""], returned)
            return
        for path, tensor in tensors_in(returned):
            self.add_output(call[path], tensor)

    def add_output(self, probes: tuple[Probe, Probe], tensor: Any, is_result: bool = False) -> None:
        """A model's result is read in any case, since a kernel may have changed it unseen by PyTorch."""
        known = self._recorded.get(id(tensor))
        if known is None or known[0]() is not tensor or known[1] != tensor._version:
            of_gradient: list[Probe] = []
            self._add(probes[0], tensor, of_gradient)
        else:
            _, _, row, of_gradient = known
            if is_result:
                self._hooks.add(probes[0], tensor)
            elif row is not None:
                self._hooks.add_again(probes[0], row)
        if of_gradient:
            of_gradient.append(probes[1])
        elif self._on_gradient is not None and (node := tensor.grad_fn) is not None:
            of_gradient.append(probes[1])
            # The node's hook runs after the tensor's, so it sees what the program's own have made of the gradient.
            node.register_prehook(functools.partial(self._on_gradient, of_gradient, tensor.output_nr))

    def _add(self, probe: Probe, tensor: Any, of_gradient: list[Probe]) -> None:
        """A tensor of inference mode does not count its changes, so it is read each time."""
        row = self._hooks.add(probe, tensor)
        if not tensor.is_inference():
            self._recorded[id(tensor)] = weakref.ref(tensor), tensor._version, row, of_gradient


def has_recorded(recorded: dict[int, _Recorded], values: Iterable[Any]) -> bool:
    """Whether they hold no tensor but those that have been recorded as they now are. False if in doubt."""
    for value in values:
        if (known := recorded.get(id(value))) is not None:
            if known[0]() is not value or known[1] != value._version:
                return False
        elif type(value) not in SCALARS and not (type(value) is tuple and has_recorded(recorded, value)):
            return False
    return True


def gradient_hook(hooks: Hooks) -> GradientHook:
    """`torch.compiler.disable` takes as long as the rest, so it is used only within a compiled function."""

    def add(probes: list[Probe], output: int, gradients: Any) -> None:
        """The outermost module that returned the tensor is the first that its gradient reaches."""
        if (gradient := gradients[output]) is not None and (row := hooks.add(probes[-1], gradient)):
            for probe in probes[-2::-1]:
                hooks.add_again(probe, row)

    plain, uncompiled = hooks.unseen(add), hooks.uncompiled(add)

    def hook(probes: list[Probe], output: int, gradients: Any) -> None:
        if not is_compiling():
            (plain if get_eval_frame_callback() is None else uncompiled)(probes, output, gradients)

    skip_code(hook.__code__)
    return hook
