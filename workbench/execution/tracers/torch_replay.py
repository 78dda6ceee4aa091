"""Runs one of PyTorch's operations several times, on copies of its inputs."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from workbench.core.frameworks import global_sources
from workbench.core.frameworks.torch import FRAMEWORK
from workbench.execution.tracers.torch_mode import arguments_of, has_values, is_capturing, is_strided

RUNS = 4

_ALIGNMENT = 256
_FEW_OUTPUTS = 8
_WITH_SIDE_EFFECTS = ("c10d", "_c10d_functional", "c10d_functional", "_dtensor", "symm_mem", "profiler", "streams")
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_WITH_SCRATCH_OUTPUTS = ("batch_norm", "rnn", "_forward")


def is_foreach(operation: Any) -> bool:
    """Those that reduce each tensor are left out."""
    name = operation.name()
    return bool(name.startswith("aten::_foreach_") and not re.search(r"norm|sum|_max\b", name))


def why_not_replayed(operation: Any, args: Any, kwargs: Any) -> str | None:
    if operation.namespace in _WITH_SIDE_EFFECTS or not (operation._schema.returns or operation._schema.is_mutable):
        return "it has effects beyond its outputs"
    # Those of quantized layers are packed weights, which nothing changes.
    if operation.namespace != "quantized" and arguments_of(torch.ScriptObject, args, kwargs):
        return "it is given an object that cannot be copied"
    if is_capturing():
        return "a graph was being captured"
    return None


def distinct_results(operation: Any, args: Any, kwargs: Any) -> list[list[Any]]:
    """Every input is copied, since some operations write to one without saying so, as batch norm does."""
    resets = [(each.set_state, each.get_state()) for each in arguments_of(torch.Generator, args, kwargs)]
    if operation.namespace != "aten":
        resets += [(source.load, source.save()) for source in global_sources().values()]
    elif torch.Tag.nondeterministic_seeded in operation.tags:  # another thread may be drawing from NumPy meanwhile
        resets += [(source.load, source.save()) for source in FRAMEWORK.global_sources().values()]
    may_be_written = int(operation._schema.is_mutable) if is_foreach(operation) else len(args)
    results: list[list[Any]] = []
    for _ in range(RUNS):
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
        outputs = [part for each in tree_leaves((_meaningful(operation, returned), written)) for part in _dense(each)]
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
    if not has_values(tensor):
        return tensor
    if not (is_strided(tensor) and tensor.numel()) or tensor.is_conj() or tensor.is_neg():
        return tensor.clone()
    if tensor.is_contiguous() and not tensor.data_ptr() % _ALIGNMENT:
        return tensor.detach().clone()
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    lead = min(tensor.data_ptr() % _ALIGNMENT // tensor.element_size(), tensor.storage_offset())
    memory = tensor.detach().as_strided((lead + span,), (1,), tensor.storage_offset() - lead).clone()
    return memory.as_strided(tensor.shape, tensor.stride(), lead)


def _dense(output: Any) -> list[Any]:
    """The strided tensors that hold an output's values."""
    if isinstance(output, int | float | complex):
        return [torch.tensor(output, dtype=torch.float64 if isinstance(output, float) else None)]
    if not isinstance(output, torch.Tensor) or not has_values(output):
        return []
    if is_strided(output):
        return [output.resolve_conj().resolve_neg()]
    if output.is_quantized:
        return [output.int_repr()]
    return [part for _, part in FRAMEWORK.parts(output) or () if isinstance(part, torch.Tensor)] or [output.values()]


def bytes_of(tensor: Any) -> Any:
    flat = tensor.contiguous()
    return flat.as_strided((flat.numel(),), (1,)).view(torch.uint8)


def _are_equal(one: list[Any], other: list[Any]) -> bool:
    if [(each.shape, each.dtype, each.device) for each in one] != [
        (each.shape, each.dtype, each.device) for each in other
    ]:
        return False
    return all(_words_of(a).equal(_words_of(b)) for a, b in zip(one, other, strict=True))


def _words_of(tensor: Any) -> Any:
    """Wider integers compare faster."""
    if tensor.is_complex():
        return bytes_of(tensor)
    return tensor.view(_INTEGERS[tensor.element_size()])
