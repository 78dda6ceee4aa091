"""NumPy."""

from __future__ import annotations

import copy
import pickle
from functools import partial
from typing import Any

import numpy as np

from workbench.core.arrays import Array
from workbench.core.frameworks.framework import Framework, OpaqueState, Parts, Rebuilder
from workbench.core.references import Attributes, Origin, References

_LONGEST_CHOSEN_SEED_BITS = 96  # NumPy takes 128 bits from the system when it is given no seed


class NumPy(Framework):
    seeders = tuple((np.random, name) for name in ("seed", "default_rng", "RandomState", "PCG64", "SeedSequence"))
    unwritten_allocators = ((np, "empty"), (np, "empty_like"))
    zeroed_allocators = ((np, "zeros"), (np, "zeros_like"))

    def is_array(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    def view(self, array: Any) -> Array:
        return array

    def is_writable_memory(self, array: Any) -> bool:
        return not array.dtype.hasobject

    def rebuilder(self, array: Any) -> Rebuilder | None:
        """A subclass, such as a masked array, cannot be rebuilt around other memory."""
        return partial(_rebuilt, array.flags.writeable) if type(array) in (np.ndarray, np.memmap) else None

    def copy(self, array: Any, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(array) if array.dtype.hasobject or not self.rebuilder(array) else None

    def parts(self, value: Any) -> Parts | None:
        """Of an array that is not plain numbers. Padding and masked values are no part of it."""
        if not isinstance(value, np.ndarray):
            return None
        if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
            return [(".data", value.filled(0)), (".mask", np.ma.getmaskarray(value))]
        if value.dtype.names:
            return [(f"[{name!r}]", value[name]) for name in value.dtype.names]
        if value.dtype.kind in "OSUT":
            return [("", value.tolist())]
        return [("", value.astype(np.int64))] if value.dtype.kind in "mM" else None

    def references(self, value: Any, origin: Origin) -> References | None:
        if isinstance(value, np.ndarray) and value.dtype == object:
            return _Objects(value, origin)
        return Attributes(value, ["_mask"], origin) if isinstance(value, np.ma.MaskedArray) else None

    def state_of(self, value: Any) -> OpaqueState | None:
        if isinstance(value, np.random.RandomState):
            return _legacy_source(value, is_seeded=value._bit_generator.seed_seq is None)
        bits = value.bit_generator if isinstance(value, np.random.Generator) else value
        if not isinstance(bits, np.random.BitGenerator):
            return None
        return OpaqueState(
            bits,
            lambda: pickle.dumps(bits.state),
            lambda state: setattr(bits, "state", pickle.loads(state)),
            lambda seed: setattr(bits, "state", type(bits)(seed).state),
            has_chosen_seed(bits.seed_seq),
        )

    def global_sources(self) -> dict[str, OpaqueState]:
        return {"numpy.random": _legacy_source(np.random.mtrand._rand, is_seeded=False)}


class _Objects(References):
    def read(self) -> list[Any]:
        return list(self.owner.flat)

    def write(self, contents: list[Any]) -> None:
        for index, item in zip(np.ndindex(self.owner.shape), contents, strict=True):
            if self.owner[index] is not item and self.owner.flags.writeable:
                self.owner[index] = item


def has_chosen_seed(sequence: Any) -> bool:
    entropy = getattr(sequence, "entropy", 0)
    return not isinstance(entropy, int) or entropy.bit_length() <= _LONGEST_CHOSEN_SEED_BITS


def _rebuilt(writeable: bool, view: Array, _: Array) -> Array:
    view.flags.writeable &= writeable
    return view


def _legacy_source(generator: np.random.RandomState, *, is_seeded: bool) -> OpaqueState:
    def seed(number: int) -> None:  # the generator's own `seed` would mark it as seeded for good
        state = type(generator._bit_generator)(number).state
        generator.set_state({**state, "has_gauss": 0, "gauss": 0.0})

    return OpaqueState(
        generator,
        lambda: pickle.dumps(generator.get_state(legacy=False)),
        lambda state: generator.set_state(pickle.loads(state)),
        seed,
        is_seeded,
    )


FRAMEWORK = NumPy()
