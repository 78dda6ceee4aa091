"""Names PyTorch's modules and parameters alike, whether or not they are wrapped for DDP, FSDP or `torch.compile`."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import torch

_WRAPPED = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_forward_module")
_PARALLEL = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)


class ModuleNames:
    def __init__(self) -> None:
        self._paths: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._strays: set[tuple[type, type]] = set()
        """The classes that a model calls though it does not hold them, as where it makes a module for each call."""

    def known_path(self, module: Any) -> str | None:
        known = self._paths.get(id(module))
        return None if known is None else known[1]

    def path(self, module: Any, outermost: Any) -> str:
        """Give its name within the outermost module that is being called, or else that of its class."""
        if (known := self._paths.get(id(module))) is not None:
            return known[1]
        classes = type(module), type(outermost)
        if module is not outermost and not (classes in self._strays and self._knows_parts_of(outermost)):
            for name, each in named_modules(outermost):
                if name and id(each) not in self._paths:
                    self._paths[id(each)] = weakref.ref(each, self._forgetting(id(each))), name
            if id(module) in self._paths:
                return self._paths[id(module)][1]
            self._strays.add(classes)
        return class_name(module)

    def _knows_parts_of(self, model: Any) -> bool:
        return all(id(child) in self._paths for key, child in model._modules.items() if key != _wrapped_key(model))

    def _forgetting(self, identity: int) -> Any:
        paths = self._paths
        return lambda _: paths.pop(identity, None)


def class_name(module: Any) -> str:
    while (key := _wrapped_key(module)) is not None:
        module = module._modules[key]
    name = type(module).__name__
    return name.removeprefix("FSDP") if any(base.__name__ == "FSDPModule" for base in type(module).__mro__) else name


def named_modules(module: Any, name: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """A wrapper has the name of what it wraps."""
    seen = set() if seen is None else seen
    seen.add(id(module))
    yield name, module
    wrapped = _wrapped_key(module)
    for key, child in module._modules.items():
        if child is not None and id(child) not in seen:
            yield from named_modules(child, name if key == wrapped else f"{name}.{key}".lstrip("."), seen)


def _wrapped_key(module: Any) -> str | None:
    return (
        "module" if isinstance(module, _PARALLEL) else next((key for key in _WRAPPED if key in module._modules), None)
    )
