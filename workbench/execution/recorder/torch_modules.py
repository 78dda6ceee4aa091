"""Records what PyTorch's modules are given and return, the gradients of that, and their tensors before first use.

It wraps `Module.__call__`. A hook on a module would be pickled with it, and turns off some fast paths; a global hook
makes `torch.compile` warn.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch._C import _is_tracing as is_tracing
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.compiler import is_compiling
from torch.utils.weak import WeakIdKeyDictionary

from workbench.execution.recorder.recorder import Recorder, place_of
from workbench.execution.recorder.torch_hooks import Hooks, Probe
from workbench.execution.recorder.torch_passes import Call, Pass, gradient_hook
from workbench.execution.recorder.torch_results import is_timing, results_in
from workbench.execution.recorder.torch_tensors import is_dense_tensor, is_shard
from workbench.execution.tracers.torch_mode import is_capturing
from workbench.execution.tracers.torch_names import ModuleNames, class_name, named_modules
from workbench.execution.tracers.torch_stacks import StackReader
from workbench.formats.runs.layout import THREADED, Kind, Level, Site

_WITH_TF32 = (torch.nn.modules.conv._ConvNd, torch.nn.RNNBase)


class _Thread(threading.local):
    under_way: Pass | None = None


class ModuleWatcher:
    def __init__(self, recorder: Recorder, hooks: Hooks, names: ModuleNames) -> None:
        self._recorder, self._hooks, self._names = recorder, hooks, names
        self.parameter_names = WeakIdKeyDictionary()
        """For each, the path of its module and its own."""
        self._buffers_of_model = WeakIdKeyDictionary()
        self._calls: dict[tuple[Any, ...], dict[Any, Call]] = defaultdict(dict)
        self._first_thread = threading.get_ident()
        self._thread, self._stacks = _Thread(), StackReader(recorder.user)
        self._on_gradient = gradient_hook(hooks)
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
        recorder, thread, unseen = self._recorder, self._thread, self._hooks.unseen
        enter, enter_outermost = unseen(self._enter), unseen(self._enter_outermost)
        leave, leave_outermost = unseen(Pass.add_outputs), unseen(self._leave_outermost)

        @functools.wraps(original)
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_compiling() or get_eval_frame_callback() is not None or is_tracing():
                return original(module, *args, **kwargs)
            this = thread.under_way
            if this is None:
                try:
                    place = enter_outermost(module, args, kwargs, sys._getframe(1))
                    returned = original(module, *args, **kwargs)
                    if place is not None:
                        leave_outermost(place, returned)
                    return returned
                finally:
                    thread.under_way = None
            if not this.is_fine and recorder.step_number:
                return original(module, *args, **kwargs)
            outer_path = this.path
            try:
                place = enter(this, module, args, kwargs, sys._getframe(1))
                returned = original(module, *args, **kwargs)
                if place is not None:
                    leave(this, place, returned)
                return returned
            finally:
                this.path = outer_path

        return call

    def _enter_outermost(self, module: Any, args: Any, kwargs: Any, caller: FrameType) -> Call | None:
        if self._recorder.worker >= 0:
            return None
        is_outermost = torch._C._current_graph_task_id() < 0
        this = self._thread.under_way = self._begin_pass(module, caller, is_outermost)
        return self._enter(this, module, args, kwargs, caller, is_outermost)

    def _enter(
        self, this: Pass, module: Any, args: Any, kwargs: Any, caller: FrameType, is_outermost: bool = False
    ) -> Call | None:
        """Give the place of the call, if it is to be recorded. A wrapper has the path of what it wraps."""
        if self._recorder.step_number == 0:
            self._note_autocast()
        outer_path = this.path
        path = this.path = self._names.path(module, this.outermost)
        if path == outer_path or not (this.is_fine or is_outermost):
            return None
        code = caller.f_code
        key = path, code.co_filename, code.co_firstlineno, caller.f_lasti
        if (call := this.calls.get(key)) is None:
            stack = self._stacks.read(caller)
            site = Site(Kind.OUTPUT, path, this.phase, module=path, is_outermost=is_outermost, **place_of(stack.own))
            call = this.calls[key] = Call(self._hooks, site._replace(library_line=stack.library_line()))
        if not this.has_recorded(args):
            this.add_inputs(call, enumerate(args))
        if kwargs and not this.has_recorded(kwargs.values()):
            this.add_inputs(call, kwargs.items())
        return call

    def _leave_outermost(self, call: Call, returned: Any) -> None:
        this, results = self._thread.under_way, list(results_in(returned, "", is_timing))
        assert this is not None
        tensors = [(step, value) for step, value in results if isinstance(value, torch.Tensor)]
        for step, tensor in tensors:
            this.add_output(call[step], tensor, is_result=True)
        if not tensors and returned is not None:
            self._recorder.add_result(f"output of {this.path}", returned)
        elif not is_capturing():
            for step, value in results:
                if not is_dense_tensor(value):
                    self._recorder.add_at(call.site._replace(name=call.site.name + step), value)

    def _begin_pass(self, module: Any, caller: FrameType, is_outermost: bool) -> Pass:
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
        calls = self._calls[(phase, own.f_code.co_filename, own.f_lineno) if own else (phase,)]
        return Pass(self._hooks, module, phase, calls, None if recorder.level_now is Level.STEP else self._on_gradient)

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
