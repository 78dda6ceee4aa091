"""Logs each of PyTorch's operations with its place, and replays a sample of them on copies of their inputs."""

from __future__ import annotations

import functools
import itertools
import os
import re
import threading
from collections import Counter
from typing import Any

import torch
import torch._dynamo  # the first operation under a mode would import it, perhaps from within an import
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from workbench.frameworks import global_sources
from workbench.injection.agent import Agent, Checked
from workbench.injection.torch_places import OperationPlace, Places
from workbench.usercode import UserCode

_RUNS = 4
_MOST_SAMPLED_BYTES = 4 << 20
_ALIGNMENT = 256
_FEW_OUTPUTS = 8
_WITH_SIDE_EFFECTS = ("c10d", "_c10d_functional", "c10d_functional", "_dtensor", "symm_mem", "profiler", "streams")
_NOT_COMPUTING = ("empty", "resize", "assert", "_print", "record_stream", "pin_memory", "_local_scalar_dense")
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_FILLING = {"copy_", "clone", "_to_copy", "fill_", "zero_", "uniform_", "normal_"}
_WITH_SCRATCH_OUTPUTS = ("batch_norm", "rnn", "_forward")


class OperationWatcher(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or `torch.compile` would run its functions eagerly, with other kernels."""
        return True

    def __init__(self, agent: Agent, user: UserCode | None, *, replays: bool) -> None:
        super().__init__()
        self._agent, self._replays, self._places = agent, replays, Places(user or UserCode())
        self._process: int | None = os.getpid()
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self._sites: dict[Any, int] = {}
        self._calls: Counter[int] = Counter()
        self._varying: set[int] = set()
        self._steady: set[int] = set()
        self._first_module: dict[Any, str | None] = {}
        self._by_module: set[Any] = set()

    def stop(self) -> None:
        self._process = None

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._process != os.getpid() or not isinstance(operation, torch._ops.OpOverload):  # as in a data loader
            return operation(*args, **kwargs)
        tensors = None if _only_rearranges(operation) else _arguments_of(torch.Tensor, args, kwargs)
        if tensors is None or _only_fills_host_memory(operation, tensors):
            self._places.follow()
            return operation(*args, **kwargs)
        place = self._places.here()
        shapes = tuple((each.dtype, None if each.is_nested else each.shape) for each in tensors[:4])
        # The layers of a model share one sample, until one of them varies.
        number, alike = next(self._numbers), (operation, place._replace(module=None), shapes)
        module = place.module if alike in self._by_module else self._first_module.setdefault(alike, place.module)
        site = self._site((alike, module), operation, place)
        is_due = self._replays and self._calls[site].bit_count() == 1 and site not in self._varying
        found = self._check(number, operation, args, kwargs, tensors) if is_due else {}
        if found.get("distinct", 1) > 1:
            self._by_module.add(alike)
            self._varying.add(site := self._site((alike, place.module), operation, place))
            found["lines"] = self._places.lines_under_way()
        checked = Checked.EARLIER if site in self._steady else Checked.NO
        if is_due:
            checked = _checked(operation, tensors) if found.get("distinct") == 1 else Checked.NO
            (self._steady.add if checked else self._steady.discard)(site)
        self._agent.log("call", number=number, site=site, **found)
        kernels_site = 2 * site + 1 + (site in self._varying)  # their sample starts again once it varies
        self._agent.set_operation(number, kernels_site, checked=checked)
        try:
            return operation(*args, **kwargs)
        finally:
            self._agent.set_operation()

    def _site(self, key: Any, operation: Any, place: OperationPlace) -> int:
        with self._lock:
            if key not in self._sites:
                self._sites[key] = len(self._sites)
                self._agent.log("site", operation=str(operation.overloadpacket), **place._asdict())
            self._calls[self._sites[key]] += 1
            return self._sites[key]

    def _check(self, number: int, operation: Any, args: Any, kwargs: Any, tensors: list[Any]) -> dict[str, Any]:
        if reason := _why_not_replayed(operation, tensors):
            return {"reason": reason}
        self._agent.set_operation(is_a_replay=True)
        try:
            results = _distinct_results(operation, args, kwargs)
            sample = self._write_sample(number, *results[:2]) if len(results) > 1 else {}
        except Exception as error:  # the program's own call follows, and raises whatever it should
            is_full = isinstance(error, torch.cuda.OutOfMemoryError)
            return {"reason": "there is too little room for a copy" if is_full else "it cannot be run on copies"}
        finally:
            self._agent.set_operation()
        return {"runs": _RUNS, "distinct": len(results), **sample}

    def _write_sample(self, number: int, one: list[Any], other: list[Any]) -> dict[str, Any]:
        """Two versions of the first output that varies; of a large one, a stretch from its first difference on."""
        for a, b in zip(one, other, strict=False):
            if (a.dtype, a.shape) == (b.dtype, b.shape) and (differs := _bytes_of(a) != _bytes_of(b)).any():
                start = int(differs.view(torch.uint8).argmax()) // 16 * 16 if len(differs) > _MOST_SAMPLED_BYTES else 0
                both = torch.cat([_bytes_of(each)[start : start + _MOST_SAMPLED_BYTES] for each in (a, b)])
                both.cpu().numpy().tofile(self._agent.folder / f"{os.getpid()}.{number}.outputs")
                return {"dtype": str(a.dtype).removeprefix("torch.")}
        return {}


def _arguments_of(kind: Any, args: Any, kwargs: Any) -> list[Any]:
    """A schema nests arguments only in lists. PyTorch's pytree is too slow for every call."""
    lists = (each if isinstance(each, list | tuple) else (each,) for each in (*args, *kwargs.values()))
    return [each for items in lists for each in items if isinstance(each, kind)]


@functools.cache
def _only_rearranges(operation: Any) -> bool:
    is_bookkeeping = operation.namespace == "aten" and any(word in operation.name() for word in _NOT_COMPUTING)
    return bool(is_bookkeeping or operation.is_view or torch.Tag.inplace_view in operation.tags) or (
        operation.namespace in ("profiler", "prim")
    )


def _only_fills_host_memory(operation: Any, tensors: list[Any]) -> bool:
    """As in setting up a model, where replays would take longer than all of its steps."""
    return operation.namespace == "aten" and operation._opname in _FILLING and all(each.is_cpu for each in tensors)


def _checked(operation: Any, tensors: list[Any]) -> Checked:
    """Copies share no memory, so they would hide a race between an operation's input and its output."""
    memories = {each.untyped_storage().data_ptr() for each in tensors}
    if operation._schema.is_mutable and len(memories) < len({id(each) for each in tensors}):
        return Checked.NO
    is_elementwise = torch.Tag.pointwise in operation.tags or _is_foreach(operation)
    return Checked.NOW_AND_ELEMENTWISE if operation.namespace == "aten" and is_elementwise else Checked.NOW


def _is_foreach(operation: Any) -> bool:
    """Those that reduce each tensor are left out."""
    name = operation.name()
    return bool(name.startswith("aten::_foreach_") and not re.search(r"norm|sum|_max\b", name))


def _why_not_replayed(operation: Any, tensors: list[Any]) -> str | None:
    if operation.namespace in _WITH_SIDE_EFFECTS or not (operation._schema.returns or operation._schema.is_mutable):
        return "it has effects beyond its outputs"
    if not all(map(_is_plain, tensors)):
        return "it is given a tensor that is not plain and dense"
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return "a graph was being captured"
    return None


def _is_plain(tensor: Any) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)
    return is_dense and type(tensor) in (torch.Tensor, torch.nn.Parameter)


def _distinct_results(operation: Any, args: Any, kwargs: Any) -> list[list[Any]]:
    """Every input is copied, since some operations write to one without saying so, as batch norm does."""
    generators = _arguments_of(torch.Generator, args, kwargs)
    resets = [(each.set_state, each.get_state()) for each in generators]
    if operation.namespace != "aten" or torch.Tag.nondeterministic_seeded in operation.tags:
        resets += [(source.load, source.save()) for source in global_sources().values()]
    may_be_written = int(operation._schema.is_mutable) if _is_foreach(operation) else len(args)
    results: list[list[Any]] = []
    for _ in range(_RUNS):
        copied_args = [*_copied(args[:may_be_written]), *args[may_be_written:]]
        copied_kwargs = {name: _copied(each) for name, each in kwargs.items()}
        try:
            returned = operation(*copied_args, **copied_kwargs)
        finally:
            for load, state in resets:
                load(state)
        given = (
            dict(zip((each.name for each in operation._schema.arguments), copied_args, strict=False)) | copied_kwargs
        )
        written = [
            given.get(each.name) for each in operation._schema.arguments if each.alias_info and each.alias_info.is_write
        ]
        outputs = [
            _dense(each) for each in tree_leaves((_meaningful(operation, returned), written)) if each is not None
        ]
        if len(outputs) > _FEW_OUTPUTS and len({(each.dtype, each.device) for each in outputs}) == 1:
            outputs = [torch._utils._flatten_dense_tensors(outputs)]  # one comparison, and one wait for the GPU
        if not any(_are_equal(outputs, earlier) for earlier in results):
            results.append(outputs)
    return results


def _meaningful(operation: Any, returned: Any) -> Any:
    """Some operations also return a workspace for their backward pass, of which they write only a part."""
    name = operation.name()
    has_scratch = name.startswith("aten::_") or any(word in name for word in _WITH_SCRATCH_OUTPUTS)
    is_forward = operation.namespace == "aten" and "backward" not in name
    return returned[0] if isinstance(returned, tuple) and has_scratch and is_forward else returned


def _copied(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return list(map(_copied, argument))
    return _copy(argument) if isinstance(argument, torch.Tensor) else argument


def _copy(tensor: Any) -> Any:
    """With the same strides and alignment, by which kernels are chosen."""
    if not tensor.numel() or tensor.is_conj() or tensor.is_neg():
        return tensor.clone()
    if tensor.is_contiguous() and not tensor.data_ptr() % _ALIGNMENT:
        return tensor.detach().clone()
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    lead = min(tensor.data_ptr() % _ALIGNMENT // tensor.element_size(), tensor.storage_offset())
    memory = tensor.detach().as_strided((lead + span,), (1,), tensor.storage_offset() - lead).clone()
    return memory.as_strided(tensor.shape, tensor.stride(), lead)


def _dense(output: Any) -> Any:
    if not isinstance(output, torch.Tensor):
        return torch.tensor(output, dtype=torch.float64 if isinstance(output, float) else None)
    return output if output.layout == torch.strided else output._values()


def _bytes_of(tensor: Any) -> Any:
    flat = tensor.resolve_conj().resolve_neg().contiguous()
    return flat.as_strided((flat.numel(),), (1,)).view(torch.uint8)


def _are_equal(one: list[Any], other: list[Any]) -> bool:
    if [(each.shape, each.dtype, each.device) for each in one] != [
        (each.shape, each.dtype, each.device) for each in other
    ]:
        return False
    return all(_words_of(a).equal(_words_of(b)) for a, b in zip(one, other, strict=True))


def _words_of(tensor: Any) -> Any:
    """Wider integers compare faster."""
    if tensor.is_complex() or tensor.is_neg():
        return _bytes_of(tensor)
    return tensor.view(_INTEGERS[tensor.element_size()])
