"""Records what PyTorch's modules are given and return, the gradients of that, and their tensors before first use.

It wraps `Module.__call__`. A hook on a module would be pickled with it, and turns off some fast paths; a global hook
makes `torch.compile` warn.
"""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch._C import _is_tracing as is_tracing
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch._dynamo.eval_frame import skip_code
from torch.compiler import is_compiling
from torch.utils.weak import WeakIdKeyDictionary

from workbench.execution.recorder.recorder import Recorder, place_of
from workbench.execution.recorder.torch_hooks import Hooks, Probe, Taken
from workbench.execution.recorder.torch_results import is_timing, results_in
from workbench.execution.recorder.torch_tensors import is_dense_tensor, is_shard, tensors_in
from workbench.execution.tracers.torch_mode import is_capturing
from workbench.execution.tracers.torch_names import ModuleNames, class_name, named_modules
from workbench.execution.tracers.torch_stacks import StackReader
from workbench.formats.runs.layout import THREADED, Kind, Level, Site

_OUTPUT, _GRADIENT = Kind.OUTPUT, Kind.OUTPUT_GRADIENT
_WITH_TF32 = (torch.nn.modules.conv._ConvNd, torch.nn.RNNBase)


@dataclass(slots=True)
class _Recorded:
    """A module often returns what its last part has returned. Such a tensor is read once, as is its gradient."""

    tensor: weakref.ref[Any]
    version: int
    taken: Taken | None = None
    gradient_probes: list[Probe] | None = None


@dataclass
class _Pass:
    """One call of an outermost module."""

    outermost: Any
    phase: str
    caller: tuple[Any, ...]
    is_fine: bool
    paths: list[str] = field(default_factory=list)
    """Of the modules that are being called."""
    recorded: dict[int, _Recorded] = field(default_factory=dict)
    """By the id of the tensor."""

    def find(self, tensor: Any) -> _Recorded:
        """Give what this pass has recorded of the tensor as it now is; at first, nothing."""
        version = 0 if tensor.is_inference() else tensor._version
        known = self.recorded.get(id(tensor))
        if known is None or known.tensor() is not tensor or known.version != version:
            known = self.recorded[id(tensor)] = _Recorded(weakref.ref(tensor), version)
        return known


class _Call(dict[tuple[Kind, str], Probe]):
    """The probes of one place at which a module is called, by their kind and the end of their name."""

    def __init__(self, hooks: Hooks, site: Site) -> None:
        self._hooks, self.site = hooks, site

    def __missing__(self, key: tuple[Kind, str]) -> Probe:
        site, (kind, suffix) = self.site, key
        phase = "backward" if kind is Kind.OUTPUT_GRADIENT else site.phase
        probe = self[key] = self._hooks.probe(site._replace(kind=kind, name=site.name + suffix, phase=phase))
        return probe


class _Thread(threading.local):
    under_way: _Pass | None = None


class ModuleWatcher:
    def __init__(self, recorder: Recorder, hooks: Hooks, names: ModuleNames) -> None:
        self._recorder, self._hooks, self._names = recorder, hooks, names
        self.parameter_names = WeakIdKeyDictionary()
        """For each, the path of its module and its own."""
        self._buffers_of_model = WeakIdKeyDictionary()
        self._calls: dict[tuple[Any, ...], _Call] = {}
        self._first_thread = threading.get_ident()
        self._thread, self._stacks = _Thread(), StackReader(recorder.user)
        self._on_gradients = self._gradient_hook()
        hooks.replace(torch.nn.Module, "__call__", self._wrapped(torch.nn.Module.__call__))
        hooks.around(torch.nn.Module, "load_state_dict", after=lambda *_: self._buffers_of_model.clear())

    def models(self) -> list[Any]:
        """Give those that have been called, and are alive."""
        return list(self._buffers_of_model)

    def buffers(self) -> Iterator[tuple[Probe, Any]]:
        for buffers in list(self._buffers_of_model.values()):
            for site, owner, key in buffers:
                if key in owner and owner[key] is not None:
                    yield site, owner[key]

    def _wrapped(self, original: Any) -> Any:
        recorder, thread = self._recorder, self._thread
        enter, leave = self._hooks.unseen(self._enter), self._hooks.unseen(self._leave)

        @functools.wraps(original)
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_compiling() or get_eval_frame_callback() is not None or is_tracing():
                return original(module, *args, **kwargs)
            outer = thread.under_way
            if outer is not None and not outer.is_fine and recorder.step_number:
                return original(module, *args, **kwargs)
            depth = len(outer.paths) if outer else 0
            try:
                place = enter(module, args, kwargs, sys._getframe(1))
                returned = original(module, *args, **kwargs)
                if place is not None:
                    leave(place, thread.under_way, returned)
                return returned
            finally:
                thread.under_way = outer
                if outer:
                    del outer.paths[depth:]

        return call

    def _enter(self, module: Any, args: Any, kwargs: Any, caller: FrameType) -> _Call | None:
        """Give the place of the call, if it is to be recorded."""
        recorder, this = self._recorder, self._thread.under_way
        if recorder.step_number == 0:
            self._note_autocast()
        is_outermost = this is None and torch._C._current_graph_task_id() < 0
        if this is None:
            if recorder.worker >= 0:
                return None
            this = self._thread.under_way = self._begin_pass(module, caller, is_outermost)
        path, paths = self._names.path(module, this.outermost), this.paths
        paths.append(path)
        is_wrapped = len(paths) > 1 and paths[-2] == path
        if is_wrapped or not (this.is_fine or is_outermost):
            return None
        key = path, this.caller, caller.f_code.co_filename, caller.f_code.co_firstlineno, caller.f_lasti
        if (call := self._calls.get(key)) is None:
            stack = self._stacks.read(caller)
            fields: dict[str, Any] = place_of(stack.own) | {
                "library_line": stack.library_line(),
                "is_outermost": is_outermost,
            }
            call = self._calls[key] = _Call(self._hooks, Site(Kind.OUTPUT, path, this.phase, module=path, **fields))
        for name, given in (*enumerate(args), *kwargs.items()):
            for step, tensor in tensors_in(given):
                if (known := this.find(tensor)).taken is None:
                    kind = Kind.BATCH if is_outermost and not tensor.requires_grad else Kind.INPUT
                    known.taken = self._hooks.add(call[kind, f" input {name}{step}"], tensor)
        return call

    def _leave(self, call: _Call, this: _Pass, returned: Any) -> None:
        if len(this.paths) > 1:
            self._add_outputs(call, this, tensors_in(returned))
            return
        results = list(results_in(returned, "", is_timing))
        tensors = [(step, value) for step, value in results if isinstance(value, torch.Tensor)]
        self._add_outputs(call, this, tensors)
        if not tensors and returned is not None:
            self._recorder.add_result(f"output of {this.paths[0]}", returned)
        elif not is_capturing():
            for step, value in results:
                if not is_dense_tensor(value):
                    self._recorder.add_at(call.site._replace(name=call.site.name + step), value)

    def _add_outputs(self, call: _Call, this: _Pass, outputs: list[tuple[str, Any]]) -> None:
        for step, tensor in outputs:
            if (known := this.find(tensor)).taken is None:
                known.taken = self._hooks.add(call[_OUTPUT, step], tensor)
            else:
                self._hooks.add_again(call[_OUTPUT, step], known.taken)
            if known.gradient_probes is not None:
                known.gradient_probes.insert(0, call[_GRADIENT, step])
            elif this.is_fine and (node := tensor.grad_fn) is not None:
                known.gradient_probes = [call[_GRADIENT, step]]
                node.register_prehook(functools.partial(self._on_gradients, known.gradient_probes, tensor.output_nr))

    def _gradient_hook(self) -> Any:
        """`torch.compiler.disable` takes as long as the rest, so it is used only within a compiled function."""

        def add(probes: list[Probe], output: int, gradients: Any) -> None:
            if gradients[output] is not None and (taken := self._hooks.add(probes[0], gradients[output])):
                for probe in probes[1:]:
                    self._hooks.add_again(probe, taken)

        plain, uncompiled = self._hooks.unseen(add), self._hooks.uncompiled(add)

        def hook(probes: list[Probe], output: int, gradients: Any) -> None:
            if not is_compiling():
                (plain if get_eval_frame_callback() is None else uncompiled)(probes, output, gradients)

        skip_code(hook.__code__)
        return hook

    def _begin_pass(self, module: Any, caller: FrameType, is_outermost: bool) -> _Pass:
        """A module that is called within a backward pass is being recomputed, as checkpointing does."""
        recorder, phase = self._recorder, "recomputation"
        if is_outermost:
            phase = "forward" if torch.is_grad_enabled() else "evaluation"
            recorder.note_model_call()
            if threading.get_ident() != self._first_thread:
                recorder.facts[THREADED] = True
            if module not in self._buffers_of_model and not is_capturing():
                self._meet(module, caller)
        own = recorder.own_frame(caller)
        is_fine = recorder.level_now is not Level.STEP
        return _Pass(module, phase, (phase, own.f_code.co_filename, own.f_lineno) if own else (phase,), is_fine)

    def _meet(self, module: Any, caller: FrameType) -> None:
        """Name a model's tensors, and record them as they are before their first use."""
        # A method such as `training_step` or `generate` calls only parts of its model.
        owner: Any = caller.f_locals.get("self") if caller.f_code.co_varnames[:1] == ("self",) else None
        is_a_part = isinstance(owner, torch.nn.Module) and any(each is module for each in owner.modules())
        model = owner if is_a_part else module
        is_known = model in self._buffers_of_model
        self._buffers_of_model.setdefault(module, [])
        if is_known:
            return
        tensors, buffers, probe = [], [], self._hooks.probe
        for site, holder, key in self.tensors_of(model):
            is_parameter = key in holder._parameters
            tensor = (holder._parameters if is_parameter else holder._buffers)[key]
            if is_parameter:
                self.parameter_names.setdefault(tensor, (site.module, site.name))
            else:
                buffers.append((probe(site._replace(kind=Kind.BUFFER, phase="optimizer")), holder._buffers, key))
            tensors.append((probe(site._replace(is_replicated=is_parameter and not is_shard(tensor))), tensor))
            if tensor.is_cuda and isinstance(holder, _WITH_TF32):
                self._recorder.facts["uses cuDNN"] = True
        if any("_orig_mod" in each._modules or each._compiled_call_impl is not None for each in model.modules()):
            self._recorder.facts["torch.compile"] = True
        self._buffers_of_model[model] = buffers
        self._recorder.write(self._hooks.rows_of(tensors))

    def tensors_of(self, model: Any) -> Iterator[tuple[Site, Any, str]]:
        """Give each parameter and buffer as its site, its module and its key there."""
        own_name = class_name(model)
        for _, module in named_modules(model):
            path = self._names.path(module, model)
            is_bare = path == own_name and len(module._modules) > 0
            for key, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is not None:
                    yield Site(Kind.INITIAL, key if is_bare else f"{path}.{key}", "start", module=path), module, key

    def _note_autocast(self) -> None:
        for device in ("cuda", "cpu"):
            if torch.is_autocast_enabled(device):
                self._recorder.facts["autocast"] = str(torch.get_autocast_dtype(device)).removeprefix("torch.")
