"""Random generators and iterators: things that move on when they are read, and can be wound back."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

import numpy as np

_LONGEST_CHOSEN_SEED_BITS = 96  # NumPy takes 128 bits from the system when it is given no seed
_LAZY_BUILTINS = (GeneratorType, map, zip, filter, enumerate)


@dataclass(frozen=True)
class Source:
    owner: object
    save: Callable[[], Any]
    """Returns a state that can be compared with `==`."""
    load: Callable[[Any], Any]
    seed: Callable[[int], Any] | None = None
    is_seeded: bool = False
    """Whether someone is known to have seeded it."""


class Rewindable:
    """Stands in for an iterator, and remembers what it gave."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self.iterator, self.position = iterator, 0
        self._given: list[Any] = []

    def __iter__(self) -> Rewindable:
        return self

    def __next__(self) -> Any:
        if self.position == len(self._given):
            self._given.append(next(self.iterator))
        self.position += 1
        return self._given[self.position - 1]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.iterator, name)


def is_plain_iterator(value: Any) -> bool:
    cls = type(value)
    is_builtin = cls.__module__ == "itertools" or (cls.__module__ == "builtins" and cls.__name__.endswith("iterator"))
    return isinstance(value, _LAZY_BUILTINS) or (is_builtin and hasattr(cls, "__next__"))


def source_of(value: Any) -> Source | None:
    if isinstance(value, Rewindable):
        return Source(value, lambda: value.position, lambda position: setattr(value, "position", position))
    if isinstance(value, np.random.Generator):
        return source_of(value.bit_generator)
    if isinstance(value, np.random.BitGenerator):
        return _numpy_source(value)
    if isinstance(value, np.random.RandomState):
        return _legacy_source(value, seeded=value._bit_generator.seed_seq is None)
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return Source(value, value.getstate, value.setstate, value.seed)
    if _is_a(value, "torch", "Generator"):
        return _torch_source(value, seeded=value.initial_seed() < 1 << 32)
    if _is_a(value, "cupy.random._generator", "RandomState"):
        return Source(value, lambda: None, lambda _: None, value.seed)  # cuRAND gives no way to read its state
    if _is_a(value, "cupy.random._bit_generator", "BitGenerator"):
        return _cupy_source(value)
    return None


def global_sources() -> dict[str, Source]:
    sources = {
        "numpy.random": _legacy_source(np.random.mtrand._rand, seeded=False),
        "random": Source(random._inst, random.getstate, random.setstate, random.Random.seed.__get__(random._inst)),
    }
    if (torch := sys.modules.get("torch")) is not None:
        sources["torch"] = _torch_source(torch.default_generator, seeded=False)
        for number, generator in enumerate(torch.cuda.default_generators):
            sources[f"torch (cuda:{number})"] = _torch_source(generator, seeded=False)
    return sources


def _is_a(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a class whose module is not loaded has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _numpy_source(bits: np.random.BitGenerator) -> Source:
    def load(state: bytes) -> None:
        bits.state = pickle.loads(state)

    def seed(number: int) -> None:
        bits.state = type(bits)(number).state

    return Source(bits, lambda: pickle.dumps(bits.state), load, seed, _is_seeded(bits.seed_seq))


def _cupy_source(bits: Any) -> Source:
    """Its state is an array, which is saved and put back like any other."""

    def seed(number: int) -> None:
        bits._state[...] = type(bits)(number, size=bits._size)._state
        bits._state.device.synchronize()

    return Source(bits, lambda: None, lambda _: None, seed, _is_seeded(bits._seed_seq))


def _is_seeded(sequence: Any) -> bool:
    entropy = getattr(sequence, "entropy", 0)
    return not isinstance(entropy, int) or entropy.bit_length() <= _LONGEST_CHOSEN_SEED_BITS


def _legacy_source(generator: np.random.RandomState, *, seeded: bool) -> Source:
    def seed(number: int) -> None:  # the generator's own `seed` would mark it as seeded for good
        state = type(generator._bit_generator)(number).state
        generator.set_state({**state, "has_gauss": 0, "gauss": 0.0})

    return Source(
        generator,
        lambda: pickle.dumps(generator.get_state(legacy=False)),
        lambda state: generator.set_state(pickle.loads(state)),
        seed,
        seeded,
    )


def _torch_source(generator: Any, *, seeded: bool) -> Source:
    torch = sys.modules["torch"]
    return Source(
        generator,
        lambda: generator.get_state().numpy().tobytes(),
        lambda state: generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)),
        lambda number: generator.manual_seed(number + (1 << 32)),
        seeded,
    )
