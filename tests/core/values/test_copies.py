import dataclasses
import random
import threading
from collections import UserDict, UserList, deque
from types import MappingProxyType

import numpy as np
import pytest

from workbench.core.values.copies import copy_arguments
from workbench.core.values.regions import ALIGNMENT, address


def test_copies_keep_strides_aliasing_and_alignment(xp):
    base = xp.arange(40, dtype=np.float32)
    views = [base[1:], base[30:2:-3], base.reshape(5, 8).T[1:], xp.arange(3)]
    copies = copy_arguments(views)
    for view, copy in zip(views, copies, strict=True):
        assert (copy.tolist(), copy.strides) == (view.tolist(), view.strides)
        assert address(copy) % ALIGNMENT == address(view) % ALIGNMENT
    copies[0][29] = -1
    assert (copies[1][0], base[30]) == (-1, 30)


def test_containers_are_rebuilt_and_other_objects_shared():
    @dataclasses.dataclass(frozen=True)
    class State:
        history: list
        lock: object

    array, rng = np.zeros(2), np.random.default_rng(0)
    state = State([array], threading.Lock())
    state.history.append(state.history)
    new_state, new_array, new_rng = copy_arguments((state, array, rng))
    assert new_state.history[0] is new_array is not array
    assert new_state.history[1] is new_state.history
    assert new_state.lock is state.lock
    assert new_rng.random() == rng.random()


@pytest.mark.parametrize(
    "wrap",
    [lambda x: deque([x]), lambda x: UserList([x]), lambda x: UserDict({0: x}), lambda x: MappingProxyType({0: x})],
)
def test_the_standard_library_s_other_containers_are_copied(wrap):
    original = wrap(np.zeros(2))
    (copied,) = copy_arguments((original,))
    copied[0][:] = 1
    assert (type(copied), copied[0].tolist(), original[0].tolist()) == (type(original), [1, 1], [0, 0])


def test_a_bit_generator_is_copied_and_system_entropy_is_shared():
    bits, entropy = np.random.PCG64(1), random.SystemRandom()
    new_bits, new_entropy = copy_arguments((bits, entropy))
    assert (new_bits.random_raw(), new_entropy) == (bits.random_raw(), entropy)
