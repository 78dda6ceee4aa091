"""Decides whether a kernel's float atomics can wait until its launch ends.

They can if nothing can tell: no thread uses what one returns, and no access to a target can be ordered after one.
What cannot be shown to be safe is an obstacle. So is an earlier access to a target, as when one block clears the
total: it may race with another block's atomics, and would then always come first, which hides the race.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from workbench.core.cuda import ptx
from workbench.core.cuda.cuda_source import UNNAMED
from workbench.core.cuda.exact_atomics.instructions import Function, Instruction, names_in
from workbench.core.cuda.exact_atomics.origins import NOT_GLOBAL_SPACES, Origin, Origins, Unnamed, may_overlap
from workbench.core.usercode import shown_path

_ATOMICS = ("atom", "red", "multimem")
_NARROW_TYPES = ("f16", "f16x2", "bf16", "bf16x2")
_FLOAT_TYPES = ("f32", "f64", *_NARROW_TYPES)
_BARRIERS = ("bar", "barrier", "mbarrier")
_FENCES = ("membar", "fence")
_THROUGH_A_HANDLE = ("suld", "sust", "sured")
# A texture must not be written while a kernel reads it, and tensor memory is not global.
_BESIDE_THE_TARGETS = ("prefetch", "prefetchu", "tex", "tld4", "txq", "tcgen05")
_HARMLESS_CALLS = ("vprintf", "__assertfail", "malloc", "free")
_MAY_ADD_FLOATS = re.compile(
    r"\b(?:(?:atom|red|multimem)\.[\w.:]*(?:f16|f32|f64|cas|exch)|cp\.reduce\.)"
    rf"|\.extern\s+\.func\s+(?:\([^)]*\)\s*)?+(?!(?:{'|'.join(_HARMLESS_CALLS)})\b)[\w$]"
)
_TOO_EARLY = "an atomic's target first, which may race with other blocks' atomics"


class Obstacle(NamedTuple):
    reason: str
    """It follows the kernel's name in a sentence."""
    place: ptx.Place = ptx.Place("", 0, 0)

    def __str__(self) -> str:
        file, line, _ = self.place
        if not line:
            return self.reason
        # The compiler puts the working folder before the name that a source without a file is given.
        return f"{self.reason} ({UNNAMED if Path(file).name == UNNAMED else shown_path(file)}:{line})"


@functools.lru_cache(maxsize=256)
def may_add_floats(text: str) -> bool:
    """A quick look at a whole module. If it is false, no kernel in it needs a review."""
    return bool(_MAY_ADD_FLOATS.search(text))


class Review:
    """What one kernel does with float atomics. `array_parameters` are the PTX names of those that point to arrays."""

    def __init__(
        self, text: str, kernel: str, array_parameters: Collection[str], is_library: Callable[[str], bool]
    ) -> None:
        _, definitions = ptx.split(text)
        self._definitions = {definition.name: definition for definition in definitions}
        self._places = ptx.Places(text, is_library)
        self._variables = {variable.name for variable in ptx.variables(text, "global")}
        self.kernel = Function(self._definitions[kernel], self._places)
        self._origins = Origins(self.kernel, array_parameters, self._variables)
        self._callees = self._read_callees()

        self.atomics = [instruction for instruction in self.kernel.instructions if _adds_floats(instruction)]
        self.targets = {origin for atomic in self.atomics for origin in self._reach(atomic)}
        """Where the atomics add."""
        self._reads = _reads(self.kernel)
        self._waits = {each for each in self.kernel.instructions if self._may_wait(each)}
        self._obstacle = next(self._fixed_obstacles(), None)
        self._later_accesses: dict[Origin, ptx.Place] = {}
        for access in self._later_instructions():
            for origin in self._reach(access):
                self._later_accesses.setdefault(origin, access.place)
        self._fence = self._first_fence_after_an_atomic()
        self._first_accesses: dict[tuple[Origin, bool], ptx.Place] = {}
        for access in self.kernel.instructions:
            for origin in () if _adds_floats(access) else self._reach(access):
                self._first_accesses.setdefault((origin, self._does(access, _writes)), access.place)

    @property
    def names(self) -> set[str]:
        """All that the kernel and the functions that it calls refer to."""
        functions = [self.kernel, *(function for callees in self._callees.values() for function in callees or [])]
        return {name for each in _instructions_of(functions) for name in names_in(",".join(each.operands))}

    @property
    def may_wait(self) -> bool:
        """Whether a block may wait for another, so that all must be resident at once."""
        return bool(self._waits)

    @functools.cached_property
    def bytes_added_by_a_thread(self) -> int | None:
        """The most, in all its addends. None if an atomic is in a loop."""
        if self.kernel.has_in_a_loop(self.atomics):
            return None
        return sum(len(atomic.addends) * atomic.addend_bytes for atomic in self.atomics)

    def instructions_with_origins(self) -> Iterator[tuple[Instruction, Origins]]:
        """Those of the kernel and of the functions that it calls."""
        yield from ((each, self._origins) for each in self.kernel.instructions)
        for callee in {function for callees in self._callees.values() for function in callees or []}:
            origins = Origins(callee, (), self._variables)
            yield from ((each, origins) for each in callee.instructions)

    def obstacle(self, arrays: Mapping[str, range]) -> Obstacle | None:
        """For a launch whose array parameters cover these addresses."""
        if self._obstacle is not None or not self.atomics:
            return self._obstacle
        for origin in sorted(self._later_accesses, key=lambda origin: origin is Unnamed.UNKNOWN):
            if any(may_overlap(origin, target, arrays) for target in self.targets):
                reason = "may read or write an atomic's target later in the same launch"
                return Obstacle(reason, self._later_accesses[origin])
        if self._fence is not None:
            return Obstacle("has a fence after a float atomic, so another kernel may wait for it", self._fence.place)
        for (origin, is_a_write), place in self._first_accesses.items():
            # Nearly every kernel reads through some pointer, so here a read counts only where both arrays are known.
            targets = (each for each in self.targets if is_a_write or Unnamed.UNKNOWN not in (origin, each))
            if any(may_overlap(origin, target, arrays) for target in targets):
                return Obstacle(f"{'may write to' if is_a_write else 'reads'} {_TOO_EARLY}", place)
        return self._read_through_a_target

    @functools.cached_property
    def _read_through_a_target(self) -> Obstacle | None:
        """A pointer from a struct or a table has no known array, but it overlaps itself."""
        if Unnamed.UNKNOWN not in self.targets:
            return None
        loads = Origins(self.kernel, (), self._variables, names_loads=True)
        targets = {origin for atomic in self.atomics for origin in _accessed(atomic, loads) if isinstance(origin, str)}
        for access in self.kernel.instructions:
            if not _adds_floats(access) and not targets.isdisjoint(_accessed(access, loads)):
                return Obstacle(f"reads {_TOO_EARLY}", access.place)
        return None

    def _fixed_obstacles(self) -> Iterator[Obstacle]:
        """Those that hold for any arguments."""
        for atomic in self.atomics:
            if atomic.has(*_NARROW_TYPES):
                yield Obstacle("adds 16-bit floats atomically, and only float32 and float64 are exact", atomic.place)
            elif atomic.operation not in ("atom", "red") or atomic.has("async"):
                yield Obstacle("adds floats by an asynchronous or multi-GPU reduction", atomic.place)
            elif atomic.has("shared") or Unnamed.NOT_GLOBAL in self._origins.of_address(atomic.addresses[0]):
                yield Obstacle("adds floats atomically in shared memory", atomic.place)
            elif self._is_read(atomic):
                yield Obstacle("uses the value that a float atomic returns", atomic.place)
        for swap in _swaps_that_add_floats(self.kernel):
            yield Obstacle("adds floats in a loop of atomicCAS or atomicExch", swap.place)
        for call, callees in self._callees.items():
            if callees is None:
                yield Obstacle("calls a function whose code is not known", call.place)
            elif any(map(_adds_floats, _instructions_of(callees))) or any(map(_swaps_that_add_floats, callees)):
                yield Obstacle("has a float atomic in a function that is not inlined, as under -G", call.place)

    def _is_read(self, instruction: Instruction) -> bool:
        return any(self._reads[register] for register in instruction.results)

    def _may_wait(self, instruction: Instruction) -> bool:
        if instruction.operation == "atom":
            return self._is_read(instruction)
        return self._does(instruction, _observes)

    def _later_instructions(self) -> list[Instruction]:
        """Those that can be ordered after a float atomic, of their own thread or of another."""
        everything, atomics = self.kernel.instructions, set(self.atomics)
        later = self._waits | self.kernel.reachable_from(atomics | self._waits)
        barriers = {each for each in everything if self._does(each, lambda part: part.operation in _BARRIERS)}
        # A thread that has added can release a barrier from another instruction, or by exiting.
        if later.isdisjoint(barriers):
            barriers = {each for each in barriers if not atomics.isdisjoint(self.kernel.reachable_without(each))}
        later |= barriers | self.kernel.reachable_from(barriers)
        return [each for each in everything if each in later and each not in atomics]

    def _first_fence_after_an_atomic(self) -> Instruction | None:
        after = self.kernel.reachable_from(self.atomics).difference(self.atomics)
        return next((each for each in self.kernel.instructions if each in after and self._does(each, _releases)), None)

    def _does(self, instruction: Instruction, test: Callable[[Instruction], bool]) -> bool:
        """Whether it, or a function that it calls, passes the test."""
        return test(instruction) or any(map(test, _instructions_of(self._callees.get(instruction) or [])))

    def _reach(self, instruction: Instruction) -> set[Origin]:
        """The global memory that it, or a function that it calls, may read or write."""
        origins = _accessed(instruction, self._origins)
        for callee in self._callees.get(instruction) or []:
            in_callee = Origins(callee, (), self._variables)
            origins = origins.union(*(_accessed(each, in_callee) for each in callee.instructions))
        return origins - {Unnamed.NOT_GLOBAL}

    def _read_callees(self) -> dict[Instruction, list[Function] | None]:
        """For each call, all the functions that it can lead to, or None if the code of one is not known."""
        functions: dict[str, Function] = {}

        def behind(call: Instruction) -> list[Function] | None:
            pending, found = [call], dict[str, Function]()
            while pending:
                name = next(operand for operand in pending.pop().operands if not operand.startswith("("))
                if name in _HARMLESS_CALLS or name in found:
                    continue
                if name not in self._definitions:
                    return None
                if name not in functions:
                    functions[name] = Function(self._definitions[name], self._places)
                found[name] = functions[name]
                pending += _calls(found[name])
            return list(found.values())

        return {call: behind(call) for call in _calls(self.kernel)}


def _adds_floats(instruction: Instruction) -> bool:
    if instruction.operation == "cp":  # a reduction into a tensor takes its type from a descriptor
        return instruction.has("add") and instruction.has("tensor", *_FLOAT_TYPES)
    return instruction.operation in _ATOMICS and instruction.has("add") and instruction.has(*_FLOAT_TYPES)


def _swaps_that_add_floats(function: Function) -> list[Instruction]:
    """Those that store a float sum of what a swap has returned, or of the value that it expects."""
    swaps = [each for each in function.instructions if each.operation == "atom" and each.has("cas", "exch")]
    expected = {register for swap in swaps if swap.has("cas") for register in names_in(swap.operands[-2])}
    casts = [each for each in function.instructions if each.operation == "mov" and expected.intersection(each.results)]
    expected.update(register for cast in casts for register in cast.sources)
    old = function.derived_from([*expected, *(register for swap in swaps for register in swap.results)])
    sums = function.derived_from(
        register
        for each in function.instructions
        if each.operation in ("add", "sub", "fma") and each.has(*_FLOAT_TYPES) and not old.isdisjoint(each.sources)
        for register in each.results
    )
    return [swap for swap in swaps if not sums.isdisjoint(names_in(swap.operands[-1]))]


def _observes(instruction: Instruction) -> bool:
    """Whether it can show a thread how far another has come."""
    if instruction.operation == "ld":
        return instruction.has("volatile", "relaxed", "acquire", "cv", "cg")
    return instruction.operation in ("atom", "multimem") or instruction.operation in _FENCES


def _writes(instruction: Instruction) -> bool:
    """Whether it may change global memory. A copy names its destination first."""
    if instruction.operation == "cp":
        return next((each for each in instruction.qualifiers if each in ("shared", "global")), "") == "global"
    return instruction.operation in ("st", "sust", "sured", *_ATOMICS) and not instruction.has(*NOT_GLOBAL_SPACES)


def _releases(instruction: Instruction) -> bool:
    """Whether it orders a thread's writes for threads beyond its block."""
    if instruction.has("cta", "cluster", "proxy", "shared") or instruction.operation in _BARRIERS:
        return False
    return instruction.operation in _FENCES or instruction.has("release", "acq_rel")


def _accessed(instruction: Instruction, origins: Origins) -> set[Origin]:
    addresses = instruction.addresses
    if not addresses or instruction.operation in _BESIDE_THE_TARGETS:
        return set()
    if instruction.operation in _THROUGH_A_HANDLE or instruction.has("tensor"):
        return {Unnamed.UNKNOWN}
    if instruction.operation == "cp":  # its qualifiers give the spaces of the destination and then of the source
        spaces = [qualifier for qualifier in instruction.qualifiers if qualifier in ("shared", "global")]
        addresses = [address for address, space in zip(addresses, spaces, strict=False) if space == "global"]
    elif instruction.has(*NOT_GLOBAL_SPACES):
        return set()
    reached = {origin for address in addresses for origin in origins.of_address(address)}
    if instruction.has("nc"):  # the kernel has promised not to write there, unless the arguments break the promise
        reached.discard(Unnamed.UNKNOWN)
    return reached


def _reads(function: Function) -> Counter[str]:
    """How often each register is read. Only moves and atomics are trusted not to read their first operand."""
    reads: Counter[str] = Counter()
    for instruction in function.instructions:
        skipped = 1 if instruction.operation in ("mov", "atom") else 0
        reads.update(names_in(",".join(instruction.operands[skipped:])))
    return reads


def _calls(function: Function) -> list[Instruction]:
    return [instruction for instruction in function.instructions if instruction.operation == "call"]


def _instructions_of(functions: list[Function]) -> Iterator[Instruction]:
    for function in functions:
        yield from function.instructions
