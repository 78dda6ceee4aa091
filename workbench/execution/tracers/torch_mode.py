"""The one dispatch mode through which we see PyTorch's operations, and whose memory may be read there."""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
import torch._dynamo  # the first operation under a mode would import it, perhaps from within an import
from torch.utils._python_dispatch import TorchDispatchMode

from workbench.core.frameworks.torch import has_own_dispatch, lies_in_its_storage
from workbench.execution.tracers.place import Place
from workbench.execution.tracers.torch_places import Places

_BOOKKEEPING = re.compile("resize|assert|check_errors|_print|record_stream|is_pinned")
_NOT_COMPUTING = re.compile("empty|pin_memory|_local_scalar_dense|lift_fresh$")
_LISTS = (list, tuple)
_FILLING = {"copy_", "clone", "_to_copy", "fill_", "zero_", "uniform_", "normal_"}
_KERNELS_KEYS = [getattr(torch._C.DispatchKey, name) for name in ("ZeroTensor", "Conjugate", "Negative")]
_is_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
_set_excluded = torch._C._dispatch_tls_set_dispatch_key_excluded
_ITEM = torch.ops.aten._local_scalar_dense.default
_TRACING = [getattr(torch._C._TorchDispatchModeKey, name) for name in ("FAKE", "PROXY", "FUNCTIONAL")]


class Operation(NamedTuple):
    """One call of an operation that computes on real tensors."""

    function: Any
    args: Any
    kwargs: Any
    tensors: list[Any]
    place: Place

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


class Observer(ABC):
    def is_watching(self) -> bool:
        return True

    def wants(self, operation: Any, tensors: list[Any]) -> bool:
        """Whether to observe this one, which is no view. Host fills are many, and would take longer than all steps."""
        if operation.namespace != "aten":
            return True
        is_host_fill = operation._opname in _FILLING and all(each.is_cpu for each in tensors)
        return not (is_host_fill or _only_allocates_or_fetches(operation))

    def pass_over(self, args: Any, kwargs: Any) -> None:
        """Hear of an operation that computes nothing."""
        return

    @abstractmethod
    def observe(self, operation: Operation, /) -> Any:
        """Run it, and return its result."""


class OperationMode(TorchDispatchMode):
    """Finds the place of each operation that computes, and hands that to an observer."""

    supports_higher_order_operators = True

    def __init__(self, observer: Observer, places: Places) -> None:
        super().__init__()
        self._observer, self._places = observer, places

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or `torch.compile` would run its functions eagerly, with other kernels."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """PyTorch would wrap each call in `torch.compiler.disable`. The mark below does the same at no cost."""
        return False

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(operation, "is_view", False):  # it runs no kernel
            return self._dispatch(operation, types, args, kwargs or {})
        # PyTorch turns these off for a mode, though its kernels count on them. A kernel that calls another would read
        # through the null pointer of a zero tensor, or take a conjugate for the plain number.
        excluded = list(filter(_is_excluded, _KERNELS_KEYS))
        try:  # PyTorch's guards do the same, but are slow to make
            for key in excluded:
                _set_excluded(key, False)
            return self._dispatch(operation, types, args, kwargs or {})
        finally:
            for key in excluded:
                _set_excluded(key, True)

    def _dispatch(self, operation: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not isinstance(operation, torch._ops.OpOverload) or _is_tracing():
            return operation(*args, **kwargs)
        if operation is _ITEM and not isinstance(args[0], torch.Tensor):
            return args[0]  # `jit.trace` asks this of a wrapped number, which reaches a mode unwrapped
        if types and any(map(has_own_dispatch, types)):
            return NotImplemented  # the subclass goes first, and we see what it does with its plain tensors
        if not self._observer.is_watching():
            return operation(*args, **kwargs)
        name = _name_if_computing(operation)
        tensors = None if name is None else arguments_of(torch.Tensor, args, kwargs)
        if tensors is None or not self._observer.wants(operation, tensors) or (tensors and tensors[0].is_meta):
            self._places.follow()
            self._observer.pass_over(args, kwargs)
            return operation(*args, **kwargs)
        place = _of_operation(self._places.here(), name)
        return self._observer.observe(Operation(operation, args, kwargs, tensors, place))


if hasattr(TorchDispatchMode, "_should_skip_dynamo"):  # an older PyTorch has neither the wrapper nor the mark
    from torch._dynamo.eval_frame import set_code_exec_strategy
    from torch._dynamo.types import FrameAction, FrameExecStrategy

    _WITH_ALL_IT_CALLS = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    set_code_exec_strategy(OperationMode.__torch_dispatch__.__code__, _WITH_ALL_IT_CALLS)


def arguments_of(kind: Any, args: Any, kwargs: Any) -> list[Any]:
    """A schema nests arguments only in lists. PyTorch's pytree is too slow for every call."""
    found = []
    for given in (*args, *kwargs.values()):
        if isinstance(given, kind):
            found.append(given)
        elif isinstance(given, _LISTS):
            found += [each for each in given if isinstance(each, kind)]
    return found


def is_strided(tensor: Any) -> bool:
    """Whether its address and strides say where its values are."""
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)


def has_values(tensor: Any) -> bool:
    """Autograd's zero tensors have no memory, nor have the parameters whose storage FSDP has freed."""
    if tensor.is_meta or tensor._is_zerotensor() or has_own_dispatch(type(tensor)):
        return False
    return not is_strided(tensor) or lies_in_its_storage(tensor)


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


@functools.lru_cache(maxsize=1 << 15)
def _of_operation(place: Place, name: str) -> Place:
    return place._replace(operation=name)


@functools.cache
def _name_if_computing(operation: Any) -> str | None:
    return None if _only_rearranges(operation) else str(operation.overloadpacket)


def _only_rearranges(operation: Any) -> bool:
    """`lift_fresh` counts as a view, but is how a list or a NumPy array becomes a tensor."""
    if operation is torch.ops.aten.lift_fresh.default:
        return False
    is_bookkeeping = operation.namespace == "aten" and _BOOKKEEPING.search(operation.name())
    return bool(is_bookkeeping or operation.is_view or torch.Tag.inplace_view in operation.tags) or (
        operation.namespace in ("profiler", "prim")
    )


@functools.cache
def _only_allocates_or_fetches(operation: Any) -> bool:
    return bool(_NOT_COMPUTING.search(operation.name()))


def _is_tracing() -> bool:
    """As in `make_fx` and `torch.export`, whose graphs would get our own operations too."""
    has_modes = torch._C._len_torch_dispatch_stack() > 0
    return has_modes and any(torch._C._get_dispatch_mode(key) is not None for key in _TRACING)
