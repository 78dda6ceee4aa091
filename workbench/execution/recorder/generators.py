"""Reads the state of the global generators, and tells which have been drawn from."""

from __future__ import annotations

import marshal
import random
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from workbench.core.digest import short_hash

_TWISTER_WORDS = 624


class State(NamedTuple):
    name: str
    digest: int
    is_newly_seeded: bool

    @classmethod
    def of(cls, name: str, state: bytes, *, is_newly_seeded: bool) -> State:
        return cls(name, int.from_bytes(short_hash(state), "little"), is_newly_seeded)


class Generators:
    def __init__(self) -> None:
        self.readers: list[Callable[[], Iterator[State]]] = []
        self._before: dict[str, int] = {}
        self.add(_of_python_and_numpy)

    def add(self, reader: Callable[[], Iterator[State]]) -> None:
        self.readers.append(reader)
        self._before |= {state.name: state.digest for state in reader()}

    def since_last_time(self) -> Iterator[tuple[State, bool]]:
        """Give each state, and whether numbers have been drawn. A seed alone draws none."""
        for state in (state for reader in self.readers for state in reader()):
            has_changed = self._before.get(state.name) != state.digest
            self._before[state.name] = state.digest
            yield state, has_changed and not state.is_newly_seeded


def _of_python_and_numpy() -> Iterator[State]:
    """Each way of seeding a Mersenne Twister leaves a mark in its first words, which the first draw removes."""
    numbers = random.getstate()[1]
    is_new = numbers[-1] == _TWISTER_WORDS and numbers[0] == 2**31
    yield State.of("random", marshal.dumps(numbers, 2), is_newly_seeded=is_new)
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        state = get_state(legacy=False)["state"]
        if "pos" not in state:  # the program has set another kind of generator
            yield State.of("numpy.random", repr(state).encode(), is_newly_seeded=False)
            return
        key, position = state["key"], state["pos"]
        first, second = key[:2].tolist()
        is_from_a_number = position == _TWISTER_WORDS and second == (1812433253 * (first ^ first >> 30) + 1) % 2**32
        is_from_entropy = position == _TWISTER_WORDS - 1 and first == 2**31
        words = key.tobytes() + position.to_bytes(2)
        yield State.of("numpy.random", words, is_newly_seeded=is_from_a_number or is_from_entropy)
