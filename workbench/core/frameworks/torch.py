"""PyTorch."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch

from workbench.core.arrays import Array
from workbench.core.bits import FORMATS
from workbench.core.cuda.dlpack import cupy_from_dlpack
from workbench.core.devices import gpu_available, require_cupy
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks.framework import Framework, OpaqueState, Parts, Rebuilder
from workbench.core.leaf import LazyLeaf
from workbench.core.references import Attributes, Contents, Origin, References

_SETTERS = {
    "are_deterministic_algorithms_enabled": "use_deterministic_algorithms",
    "get_default_dtype": "set_default_dtype",
    "get_float32_matmul_precision": "set_float32_matmul_precision",
    "get_num_threads": "set_num_threads",
    "is_grad_enabled": "set_grad_enabled",
}
_CUDNN_FLAGS = ("benchmark", "deterministic")
_MODULE_INTERNALS = {name for name in vars(torch.nn.Module()) if name.startswith("_")}
_SPARSE_PARTS = {
    torch.sparse_coo: ("_values", "_indices"),
    **dict.fromkeys((torch.sparse_csr, torch.sparse_bsr), ("values", "col_indices", "crow_indices")),
    **dict.fromkeys((torch.sparse_csc, torch.sparse_bsc), ("values", "row_indices", "ccol_indices")),
}
_NAMES = {getattr(torch, name): name for name in FORMATS if isinstance(getattr(torch, name, 0), torch.dtype)}
_PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter}
_OUR_SEEDS = 1 << 32  # above those that people choose


class PyTorch(Framework):
    has_gpu_support = has_operation_replay = True
    seeders = ((torch, "manual_seed"),)
    unwritten_allocators = (
        (torch, "empty"),
        (torch, "empty_like"),
        (torch, "empty_strided"),
        (torch.Tensor, "new_empty"),
    )
    zeroed_allocators = ((torch, "zeros"), (torch, "zeros_like"))
    stream_switches = ((torch.cuda, "set_stream"),)
    out_of_memory = torch.cuda.OutOfMemoryError

    def is_array(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def view(self, array: Any) -> Array:
        if has_own_dispatch(type(array)):  # it may have no memory of its own, so its class must give the values
            return array.detach().cpu().numpy()
        if array._is_zerotensor():  # autograd gives one for a derivative that it knows to be zero; it has no memory
            array = torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        if array.layout == torch.strided and (array.is_cpu or array.is_cuda) and not lies_in_its_storage(array):
            raise ValueError("its storage has been freed")
        with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():  # the program may be tracing
            return self._view(array.detach().resolve_conj().resolve_neg())

    def _view(self, tensor: Any) -> Array:
        fmt = FORMATS.get(str(tensor.dtype).removeprefix("torch."))
        if fmt and fmt.is_ml_dtype:  # NumPy has no DLPack code for it
            return self._view(tensor.view(getattr(torch, f"int{fmt.width}"))).view(fmt.dtype)
        if not (tensor.is_cuda and gpu_available()):
            return tensor.cpu().numpy()
        import cupy

        with cupy.cuda.Device(tensor.device.index):
            return cupy_from_dlpack(tensor)

    @contextmanager
    def looking_at(self, value: Any) -> Iterator[Any]:
        """A storage that NumPy has viewed can never be resized again, so this gives another on the same memory."""
        if _is_wrapper(value) and value.is_nested:
            value = value._values
        if _is_wrapped(value):
            raise WorkbenchError("Only its own class, or a transform, can read this tensor.")
        with ExitStack() as unseen:
            for guard in (torch._C.DisableTorchFunction, torch._C._DisableTorchDispatch, torch._C._DisableFuncTorch):
                unseen.enter_context(guard())
            if (trace := torch._C._get_tracing_state()) is not None:
                unseen.callback(torch._C._set_tracing_state, trace)
                torch._C._set_tracing_state(None)
            if not value.is_cpu or value._is_zerotensor():
                yield value
            elif not (self.is_writable_memory(value) and value.numel()):
                yield value.detach().clone()
            elif lies_in_its_storage(value):
                layout = value.storage_offset(), value.shape, value.stride()
                yield value.detach().new_empty(0).set_(value.untyped_storage()[:], *layout)
            else:
                raise WorkbenchError("Its storage has been freed.")

    def lazy_leaves(self, paths: list[str], values: list[Any]) -> list[LazyLeaf] | None:
        if not (set(map(type, values)) <= _PLAIN_TYPES and values[0].is_cuda and gpu_available()):
            return None
        import cupy

        device, found = cupy.cuda.runtime.getDevice(), []
        for path, tensor in zip(paths, values, strict=True):
            name = _NAMES.get(tensor.dtype)
            if not (name and tensor.is_cuda and tensor.get_device() == device and (address := _address(tensor))):
                return None
            found.append(LazyLeaf(path, (path, name, tuple(tensor.shape)), address, device, tensor.untyped_storage()))
        return found

    def is_writable_memory(self, array: Any) -> bool:
        if array.is_cuda:
            require_cupy("Protecting CUDA tensors", "Install it beside PyTorch.")
        is_dense = array.layout == torch.strided and not (array.is_quantized or array.is_nested)
        if not is_dense or array.is_conj() or array.is_neg() or array._is_zerotensor() or _is_wrapped(array):
            return False
        return array.device.type in ("cpu", "cuda")

    def rebuilder(self, array: Any) -> Rebuilder | None:
        return None if array.requires_grad else partial(_rebuilt, array.dtype)

    def can_be_rearranged(self, array: Any) -> bool:
        return type(array) in _PLAIN_TYPES and self.is_writable_memory(array)

    def array_like(self, array: Any, view: Array, raw: Array) -> Any:
        return _rebuilt(array.dtype, view, raw).requires_grad_(array.requires_grad)

    def copy(self, array: Any, memo: dict[int, Any]) -> Any:
        """PyTorch's own deep copy keeps strides and shared storage, but refuses a tensor inside a graph."""
        new = copy.deepcopy(array if array.is_leaf else array.detach().requires_grad_(), memo)
        if new.is_cuda:
            torch.cuda.synchronize(new.device)
        return new

    def identity(self, value: Any) -> Any:
        """A plain tensor goes by its memory, since each `.data` is a new object."""
        if type(value) is torch.Tensor and not (value.requires_grad or value.is_conj() or value.is_neg()):
            with suppress(RuntimeError):  # sparse tensors have no address
                return value.data_ptr(), value.dtype, value.shape, value.stride()
        return id(value)

    def attached_arrays(self, array: Any) -> Parts:
        return [(".grad", array.grad)] if array.is_leaf and array.grad is not None else []

    def cast(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(torch, dtype))

    def parts(self, value: Any) -> Parts | None:
        if isinstance(value, torch.nn.Module):
            own = {name: item for name, item in vars(value).items() if name not in _MODULE_INTERNALS}
            named = value._parameters | value._buffers | value._modules | own
            return [(f"[{name}]" if name.isdigit() else f".{name}", item) for name, item in named.items()]
        if not isinstance(value, torch.Tensor):
            return None
        if value.is_meta or isinstance(value, torch._subclasses.FakeTensor):
            return [("", f"no values, for a {value.dtype} of shape {list(value.shape)}")]
        if value.is_nested:
            return [("", value.unbind())]
        if value.is_mkldnn:
            return [(".to_dense()", value.to_dense())]
        if value.is_quantized:
            return [(".int_repr()", value.int_repr()), (".dequantize()", value.dequantize())]
        if (methods := _SPARSE_PARTS.get(value.layout)) is None:
            return None
        return [(f".{name}()", getattr(value.detach(), name)()) for name in methods] + [(".shape", tuple(value.shape))]

    def references(self, value: Any, origin: Origin) -> References | None:
        if _is_wrapper(value):
            return Attributes(value, ["grad"] if value.is_leaf else [], origin)
        return _DataAndGrad(value, origin) if _is_trainable(value) else None

    def is_handle(self, value: Any) -> bool:
        return isinstance(value, torch.cuda.Stream | torch.cuda.Event | torch.cuda.CUDAGraph)

    def reduce(self, value: Any) -> Any:
        if type(value) in _PLAIN_TYPES and _is_trainable(value):
            grad = value.grad if value.is_leaf else None
            return _trainable, (value.data, value.requires_grad, type(value) is torch.nn.Parameter, grad)
        if type(value) is torch.cuda.Stream:
            return torch.cuda.default_stream if value.cuda_stream == 0 else torch.cuda.Stream, (value.device.index,)
        return (torch.cuda.Event, ()) if type(value) is torch.cuda.Event else None

    def state_of(self, value: Any) -> OpaqueState | None:
        if isinstance(value, torch.Generator):
            return _source(value, value.initial_seed() < _OUR_SEEDS)
        if isinstance(value, torch.nn.parameter.UninitializedTensorMixin):
            return OpaqueState(value, _refuse_lazy, lambda _: None)
        if not isinstance(value, torch.Tensor) or _is_wrapper(value) or value.is_nested or value.is_meta:
            return None
        if value.layout in _SPARSE_PARTS or value.is_quantized or value.is_conj() or value.is_neg():
            return OpaqueState(value, lambda: _Clone(value.detach().clone()), lambda saved: saved.write_to(value))
        if value.layout != torch.strided or _is_trainable(value):
            return None
        return OpaqueState(value, partial(_layout, value), partial(_set_layout, value, value.detach()))

    def global_sources(self) -> dict[str, OpaqueState]:
        on_gpus = {f"torch (cuda:{number})": each for number, each in enumerate(torch.cuda.default_generators)}
        return {name: _source(each, False) for name, each in {"torch": torch.default_generator, **on_gpus}.items()}

    def uses_gpu(self) -> bool:
        return torch.cuda.is_initialized()

    def cached_blocks(self) -> Iterator[tuple[int, int, int]]:
        has_blocks = self.uses_gpu() and torch.cuda.get_allocator_backend() == "native"  # the others do not tell
        for segment in torch.cuda.memory_snapshot() if has_blocks else ():
            start, belongs_to_a_graph = segment["address"], any(segment.get("segment_pool_id", ()))
            for block in () if belongs_to_a_graph else segment["blocks"]:
                if block["state"] == "inactive":
                    yield segment["device"], start, block["size"]
                start += block["size"]

    def stream_pointer(self, device: int) -> int | None:
        return torch.cuda.current_stream(device).cuda_stream if self.uses_gpu() else None

    def running_profiler(self) -> str | None:
        return "torch.profiler" if torch.autograd._profiler_enabled() else None

    def process_group(self) -> tuple[int, int] | None:
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return None
        return torch.distributed.get_rank(), torch.distributed.get_world_size()

    def settings(self) -> dict[str, Any]:
        found = {name: getattr(torch.backends.cudnn, name) for name in _CUDNN_FLAGS}
        for getter in _SETTERS:
            with suppress(RuntimeError):  # the precision was set through a newer interface
                found[getter] = getattr(torch, getter)()
        return found

    def apply_settings(self, settings: dict[str, Any]) -> None:
        for name, value in settings.items() - self.settings().items():  # some setters take seconds
            if name in _CUDNN_FLAGS:
                setattr(torch.backends.cudnn, name, value)
            else:
                getattr(torch, _SETTERS[name])(value)


class _DataAndGrad(References):
    """Autograd and optimisers know a trainable tensor by its identity, so it stays, and its data is exchanged."""

    holds_the_array = True

    def read(self) -> Contents:
        with torch._C.DisableTorchFunctionSubclass():  # a subclass's `.data` would be of that class again, for ever
            return [self.owner.data, self.owner.grad if self.owner.is_leaf else None]

    def write(self, contents: Contents) -> None:
        self.owner.grad = None
        self.owner.data, self.owner.grad = contents

    def steps(self, contents: Contents) -> Iterator[str]:
        return iter(("", ".grad"))

    def holds(self, contents: Contents) -> bool:
        data, grad = self.read()
        return grad is contents[1] and FRAMEWORK.identity(data) == FRAMEWORK.identity(contents[0])


class _Clone:
    """The saved state of a tensor that is no plain memory."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __eq__(self, other: Any) -> bool:
        return self._contents() == other._contents()

    def write_to(self, tensor: Any) -> None:
        with torch.no_grad():
            (tensor.resize_as_sparse_(self._tensor) if tensor.layout in _SPARSE_PARTS else tensor).copy_(self._tensor)

    def _contents(self) -> list[Any]:
        parts = (part for _, part in FRAMEWORK.parts(self._tensor) or [("", self._tensor)])
        return [FRAMEWORK.view(part.cpu()).tobytes() if torch.is_tensor(part) else part for part in parts]


def has_own_dispatch(cls: Any) -> bool:
    return cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def lies_in_its_storage(tensor: Any) -> bool:
    """For a strided tensor. FSDP and others free a storage, and keep the tensors on it."""
    if not tensor.numel():
        return True
    last = tensor.storage_offset() + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return bool((last + 1) * tensor.element_size() <= tensor.untyped_storage().nbytes())


def _address(tensor: torch.Tensor) -> int:
    """0 unless its value is just the bytes there."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_conj() or tensor.is_neg() or vars(tensor):
        return 0
    try:
        return tensor.data_ptr() if tensor.is_contiguous() else 0
    except RuntimeError:  # a wrapper, as under vmap, has no storage
        return 0


def _layout(tensor: Any) -> tuple[Any, ...]:
    """What `t_`, `resize_`, `requires_grad_` and an assignment to `.data` change."""
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.requires_grad


def _set_layout(tensor: Any, alias: Any, _: Any) -> None:
    if tensor.requires_grad:
        tensor.detach_().grad = None
    tensor.data = alias


def _refuse_lazy() -> None:
    raise WorkbenchError("The first call of a lazy PyTorch module cannot be undone. Call the module once beforehand.")


def _is_wrapper(value: Any) -> bool:
    """Whether it is a tensor, such as a DTensor, whose data is in the tensors among its attributes."""
    return isinstance(value, torch.Tensor) and has_own_dispatch(type(value))


def _is_wrapped(tensor: Any) -> bool:
    """Whether a subclass, or a transform such as `vmap`, keeps its values elsewhere."""
    return _is_wrapper(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def _is_trainable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.requires_grad or type(value) is not torch.Tensor)


def _trainable(data: Any, requires_grad: bool, is_parameter: bool, grad: Any) -> Any:
    tensor = torch.nn.Parameter(data, requires_grad) if is_parameter else data.detach().requires_grad_(requires_grad)
    tensor.grad = grad
    return tensor


def _rebuilt(dtype: Any, view: Array, raw: Array) -> Any:
    size = view.itemsize
    flat = torch.from_dlpack(raw[: raw.size // size * size]).view(dtype)
    return flat.as_strided(view.shape, [stride // size for stride in view.strides]).detach()


def _source(generator: Any, is_seeded: bool) -> OpaqueState:
    return OpaqueState(
        generator,
        lambda: generator.get_state().numpy().tobytes(),
        lambda state: generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)),
        lambda number: generator.manual_seed(_OUR_SEEDS + number),
        is_seeded,
    )


FRAMEWORK = PyTorch()
