"""Decides whether a launch that ran out of room can be made again, so that its shadow may start small."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from workbench.core.cuda.exact_atomics.hazards import Review
from workbench.core.cuda.exact_atomics.origins import NOT_GLOBAL_SPACES, Origin, Unnamed, may_overlap

_CALLS_WITH_EFFECTS = ("vprintf", "malloc", "free")
_OTHER_IN_EACH_LAUNCH = ("%clock", "%globaltimer", "%smid", "%warpid", "%gridid", "%pm")
_TEXTURE_READS = ("tex", "tld4")
_SIGNALLING = ("volatile", "relaxed", "release", "mmio")


class PlainAccesses(NamedTuple):
    """All that a kernel does to global memory, its float atomics apart."""

    loaded: frozenset[Origin]
    stored: frozenset[Origin]

    def are_idempotent(self, arrays: Mapping[str, range]) -> bool:
        """Whether a second launch reads what the first did, and so stores the same again."""
        return not any(may_overlap(*pair, arrays) for pair in itertools.product(self.loaded, self.stored))


def plain_accesses(review: Review) -> PlainAccesses | None:
    """None if the kernel does more than load and store, as when it counts or prints, or stores by the clock."""
    if review.may_wait or review.names.intersection(_CALLS_WITH_EFFECTS):
        return None
    loaded, stored = set[Origin](), set[Origin]()
    for instruction, origins in review.instructions_with_origins():
        if not instruction.addresses or instruction in review.atomics:
            continue
        if instruction.operation in _TEXTURE_READS:
            loaded.add(Unnamed.UNKNOWN)
        elif instruction.has(*NOT_GLOBAL_SPACES) and not instruction.has("global"):
            continue
        elif instruction.operation in ("ld", "ldu"):
            loaded |= origins.of_address(instruction.addresses[0])
        elif instruction.operation == "cp" and instruction.has("ca", "cg"):  # from global to shared memory
            loaded |= origins.of_address(instruction.addresses[1])
        elif instruction.operation == "st" and not instruction.has(*_SIGNALLING):
            stored |= origins.of_address(instruction.addresses[0])
        else:
            return None
    stored.discard(Unnamed.NOT_GLOBAL)
    if stored and any(name.startswith(_OTHER_IN_EACH_LAUNCH) for name in review.names):
        return None
    return PlainAccesses(frozenset(loaded - {Unnamed.NOT_GLOBAL}), frozenset(stored))
