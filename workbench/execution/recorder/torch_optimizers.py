"""Records the loss, and at each step of an optimizer its settings, the gradients and the new parameters."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from workbench.core.fingerprints.fingerprint import Slot
from workbench.core.fingerprints.taking import fingerprints, memory_of
from workbench.core.usercode import frames_of_the_call
from workbench.execution.recorder.recorder import Recorder, place_of
from workbench.execution.recorder.torch_hooks import Hooks, Probe
from workbench.execution.recorder.torch_modules import ModuleWatcher
from workbench.execution.recorder.torch_tensors import is_shard, tensors_in
from workbench.execution.tracers.torch_mode import is_capturing
from workbench.formats.runs.layout import Kind, Site
from workbench.formats.runs.writing import SKETCH

_STEP = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__
_HYPERPARAMETERS = ("betas", "eps", "weight_decay", "momentum", "dampening", "alpha")


@dataclass
class _Known:
    """What is kept of one optimizer."""

    suffix: str
    """Tells its rows from those of the first optimizer."""
    last_step: int = -1
    is_state_due: bool = True
    shares_its_step: bool = False
    parameters: list[weakref.ref[Any]] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    gradient_probes: list[Probe] = field(default_factory=list)


class OptimizerWatcher:
    def __init__(self, recorder: Recorder, hooks: Hooks, modules: ModuleWatcher) -> None:
        self._recorder, self._hooks, self._modules = recorder, hooks, modules
        self._known = WeakIdKeyDictionary()
        self._on_gradients, self._on_save = hooks.uncompiled(self._add_gradients), hooks.uncompiled(self._add_state)
        self._on_load = hooks.uncompiled(self._expect_state)
        recorder.callback(register_optimizer_step_pre_hook(hooks.uncompiled(self._before_step)).remove)
        recorder.callback(register_optimizer_step_post_hook(hooks.uncompiled(self._after_step)).remove)
        hooks.around(torch.optim.Optimizer, "__init__", after=self._note_optimizer)
        hooks.around(torch.autograd, "backward", before=self._add_loss)
        hooks.around(torch.amp.GradScaler, "scale", after=self._add_scale)

    def _note_optimizer(self, args: Any, kwargs: Any) -> None:
        self._recorder.probing.has_an_optimizer = True

    def _add_loss(self, args: Any, kwargs: Any) -> None:
        if torch._C._current_graph_task_id() >= 0:  # checkpointing's own
            return
        self._recorder.note_work()
        place, losses = self._place(), tensors_in(args[0] if args else kwargs.get("tensors"))
        self._write([(Site(Kind.LOSS, f"loss{step}", "forward", **place), loss) for step, loss in losses])

    def _add_scale(self, args: Any, kwargs: Any) -> None:
        if (scale := getattr(args[0], "_scale", None)) is not None:
            self._write([(Site(Kind.SCALER, "loss scale", "forward", **self._place()), scale)])

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> Any:
        if _is_within_another_step() or is_capturing():
            return None
        recorder = self._recorder
        if is_first := optimizer not in self._known:
            self._known[optimizer] = _Known(f" of optimizer {len(self._known) + 1}" if self._known else "")
            recorder.callback(optimizer.register_state_dict_pre_hook(self._on_save).remove)
            recorder.callback(optimizer.register_load_state_dict_post_hook(self._on_load).remove)
        known = self._known[optimizer]
        has_just_stepped = not is_first and known.last_step == recorder.step_number - 1
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        known.shares_its_step = not (has_just_stepped or callable(closure)) and recorder.reopen_step()
        if is_first:
            site = Site(Kind.INITIAL, "all parameters", "start")
            self._write_total(site, _parameters(optimizer))
        if known.is_state_due:
            known.is_state_due = False
            self._add_state(optimizer)
        self._add_settings(optimizer)
        if not callable(closure):
            self._add_gradients(optimizer)
            return None
        watched = self._then_gradients(closure, optimizer)
        return ((args[0], watched, *args[2:]), kwargs) if len(args) > 1 else (args, kwargs | {"closure": watched})

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if is_capturing():
            self._recorder.note_unread("what a CUDA graph computes")
        elif not _is_within_another_step() and (known := self._known.get(optimizer)):
            total = Site(Kind.PARAMETER, "all parameters", "optimizer", **self._place())
            parameters = self._parameters_with_probes(optimizer)
            self._write_all(total, list(zip(known.probes, parameters, strict=True)))
            self._recorder.write(self._hooks.rows_of(list(self._modules.buffers()), are_many=True))
            known.last_step = self._recorder.step_number
            self._recorder.end_step(by_optimizer=True, was_reopened=known.shares_its_step)

    def _then_gradients(self, closure: Callable[..., Any], optimizer: Any) -> Callable[..., Any]:
        """Lightning and L-BFGS compute the gradients within the step."""

        def watched(*args: Any, **kwargs: Any) -> Any:
            loss = closure(*args, **kwargs)
            self._on_gradients(optimizer)
            return loss

        return watched

    def _add_gradients(self, optimizer: Any) -> None:
        """Last layer first, as the backward pass makes them."""
        gradients = map(operator.attrgetter("grad"), self._parameters_with_probes(optimizer))
        pairs = zip(self._known[optimizer].gradient_probes, gradients, strict=True)
        present = [pair for pair in pairs if pair[1] is not None]
        self._write_all(Site(Kind.GRADIENT, "all gradients", "backward"), present[::-1])

    def _add_settings(self, optimizer: Any) -> None:
        recorder, place = self._recorder, self._place()
        for number, group in enumerate(optimizer.param_groups):
            suffix = f" of group {number}" if number else ""
            rate = Site(Kind.LEARNING_RATE, f"learning rate{suffix}", "optimizer", "float64", **place)
            values = {rate._replace(kind=Kind.HYPERPARAMETERS, name=f"hyperparameters{suffix}"): _floats(group)}
            if isinstance(group.get("lr"), torch.Tensor):
                self._write([(rate, group["lr"])])
            elif group.get("lr") is not None:
                values = {rate: [group["lr"]], **values}
            for site, floats in values.items():
                slot = _fingerprint_of_floats(np.array(floats, np.float64).tobytes())
                row = recorder.step_number, recorder.number_of(site), len(floats), *slot, SKETCH, None, None, None
                recorder.write([row])

    def _expect_state(self, optimizer: Any) -> None:
        self._known[optimizer].is_state_due = True

    def _add_state(self, optimizer: Any) -> None:
        state = [value for each in optimizer.state.values() for _, value in tensors_in(each)]
        name = f"optimizer state{self._known[optimizer].suffix}"
        self._write_total(Site(Kind.OPTIMIZER_STATE, name, "optimizer"), state)

    def _parameters_with_probes(self, optimizer: Any) -> list[Any]:
        """Give them, and renew what is known of them if the program has added or exchanged one."""
        known, parameters = self._known[optimizer], _parameters(optimizer)
        earlier = list(map(operator.call, known.parameters))
        if len(parameters) == len(earlier) and all(map(operator.is_, parameters, earlier)):
            return parameters
        known.parameters, known.probes, known.gradient_probes = list(map(weakref.ref, parameters)), [], []
        place = self._place()
        for number, parameter in enumerate(parameters):
            module, name = self._modules.parameter_names.get(parameter, (None, f"parameter {number}"))
            own = Site(Kind.PARAMETER, name, "optimizer", module=module, is_replicated=not is_shard(parameter), **place)
            known.probes.append(self._hooks.probe(own))
            known.gradient_probes.append(self._hooks.probe(Site(Kind.GRADIENT, name, "backward", module=module)))
        return parameters

    def _write(self, tensors: list[tuple[Site, Any]]) -> None:
        for site, tensor in tensors:
            self._hooks.add(self._hooks.probe(site), tensor)

    def _write_all(self, total: Site, tensors: list[tuple[Probe, Any]]) -> None:
        rows = self._hooks.rows_of(tensors, are_many=True)
        if len(rows) < len(tensors):
            self._recorder.note_unread(f"some of the {total.name.removeprefix('all ')}")
        self._recorder.write([*rows, self._recorder.total_of(total, rows)])

    def _write_total(self, total: Site, tensors: list[Any]) -> None:
        probe = self._hooks.probe(total)
        rows = self._hooks.rows_of([(probe, tensor) for tensor in tensors])
        self._recorder.write([self._recorder.total_of(total, rows)])

    def _place(self) -> dict[str, Any]:
        return place_of(self._recorder.own_frame(sys._getframe(1)))


def _parameters(optimizer: Any) -> list[Any]:
    return list(itertools.chain.from_iterable(group["params"] for group in optimizer.param_groups))


@functools.lru_cache(maxsize=256)
def _fingerprint_of_floats(packed: bytes) -> Slot:
    """Most settings are the same in every step."""
    return fingerprints([memory_of(np.frombuffer(packed))])[0]


def _floats(group: dict[str, Any]) -> list[float]:
    given = [group[name] for name in _HYPERPARAMETERS if name in group]
    flat = [each for value in given for each in (value if isinstance(value, tuple | list) else [value])]
    return [each for each in flat if isinstance(each, int | float)]


def _is_within_another_step() -> bool:
    """As where a subclass calls its parent's step, or one optimizer wraps another."""
    return sum(frame.f_code is _STEP for frame in frames_of_the_call(sys._getframe(1))) > 1
