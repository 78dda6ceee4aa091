"""Seeds, saves and restores the libraries' global generators, without importing a library."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple


class GlobalGenerator(NamedTuple):
    """Each function takes the library's module."""

    seed: Callable[[Any, int], object]
    save: Callable[[Any], Any]
    load: Callable[[Any, Any], object]
    is_as_saved: Callable[[Any, Any], bool]


def _seed_numpy(module: Any, number: int) -> None:
    """As `np.random.seed`, but without its mark, by which `is_seeded_by_the_program` knows."""
    bits = module.get_bit_generator()
    if not isinstance(bits, module.MT19937):
        bits.state = type(bits)(number).state
        return
    words = [number >> shift & 0xFFFF_FFFF for shift in range(0, number.bit_length(), 32)]
    # Given the same words, NumPy would draw the very numbers that Python's generator does.
    _scratch(module).seed([*words, 0] if len(words) > 1 else number)
    module.set_state(_scratch(module).get_state())


@functools.cache
def _scratch(module: Any) -> Any:
    return module.RandomState(module.MT19937(0))  # `RandomState(0)` would first draw a seed


def is_seeded_by_the_program(numpy_random: Any) -> bool:
    return numpy_random.get_bit_generator().seed_seq is None


def _numpy_is_as_saved(module: Any, saved: Any) -> bool:
    return pickle.dumps(module.get_state(legacy=False)) == pickle.dumps(saved) and not is_seeded_by_the_program(module)


def _save_torch(torch: Any) -> Any:
    return torch.get_rng_state(), torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []


def _load_torch(torch: Any, saved: Any) -> None:
    torch.set_rng_state(saved[0])
    torch.cuda.set_rng_state_all(saved[1])


def _load_cupy(module: Any, states: dict[int, Any]) -> None:
    module._generator._random_states = states


GLOBAL_GENERATORS = {
    "random": GlobalGenerator(
        lambda module, number: module._inst.seed(number),
        lambda module: module.getstate(),
        lambda module, saved: module.setstate(saved),
        lambda module, saved: module.getstate() == saved,
    ),
    "numpy.random": GlobalGenerator(
        _seed_numpy,
        lambda module: module.get_state(legacy=False),
        lambda module, saved: module.set_state(saved),
        _numpy_is_as_saved,
    ),
    "torch": GlobalGenerator(
        lambda torch, number: torch.manual_seed(number % 2**64),
        _save_torch,
        _load_torch,
        lambda torch, saved: torch.get_rng_state().equal(saved[0]),
    ),
    # Seeding would start CUDA before the script has chosen its GPU. CuPy makes new ones when it needs them.
    "cupy.random": GlobalGenerator(
        lambda module, _: _load_cupy(module, {}),
        lambda module: module._generator._random_states,
        _load_cupy,
        lambda module, _: not module._generator._random_states,
    ),
}
"""By the name of the module."""
