"""The dispatch mode through which we see PyTorch's operations, and the rule for whose memory may be read there."""

from __future__ import annotations

from typing import Any

import torch
import torch._dynamo  # the first operation under a mode would import it, perhaps from within an import
from torch.utils._python_dispatch import TorchDispatchMode

from workbench.core.frameworks.torch import has_own_dispatch, lies_in_its_storage

_KEY, _excluding = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
_ITEM = torch.ops.aten._local_scalar_dense.default
_TRACING = [getattr(torch._C._TorchDispatchModeKey, name) for name in ("FAKE", "PROXY", "FUNCTIONAL")]


class WatchingMode(TorchDispatchMode):
    """Gives `watch` the operations that compute on real tensors."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or `torch.compile` would run its functions eagerly, with other kernels."""
        return True

    def watch(self, operation: Any, args: Any, kwargs: Any) -> Any:
        """Run it, and return its result."""
        raise NotImplementedError

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # PyTorch turns these off for a mode, though its kernels count on them. A kernel that calls another would read
        # through the null pointer of a zero tensor, or take a conjugate for the plain number.
        with _excluding(_KEY.ZeroTensor, False), _excluding(_KEY.Conjugate, False), _excluding(_KEY.Negative, False):
            return self._dispatch(operation, types, args, kwargs or {})

    def _dispatch(self, operation: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not isinstance(operation, torch._ops.OpOverload) or _is_tracing():
            return operation(*args, **kwargs)
        if operation is _ITEM and not isinstance(args[0], torch.Tensor):
            return args[0]  # `jit.trace` asks this of a wrapped number, which reaches a mode unwrapped
        if any(map(has_own_dispatch, types)):
            return NotImplemented  # the subclass goes first, and we see what it does with its plain tensors
        return self.watch(operation, args, kwargs)


def arguments_of(kind: Any, args: Any, kwargs: Any) -> list[Any]:
    """A schema nests arguments only in lists. PyTorch's pytree is too slow for every call."""
    lists = (each if isinstance(each, list | tuple) else (each,) for each in (*args, *kwargs.values()))
    return [each for items in lists for each in items if isinstance(each, kind)]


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


def _is_tracing() -> bool:
    """As in `make_fx` and `torch.export`, whose graphs would get our own operations too."""
    has_modes = torch._C._len_torch_dispatch_stack() > 0
    return has_modes and any(torch._C._get_dispatch_mode(key) is not None for key in _TRACING)
