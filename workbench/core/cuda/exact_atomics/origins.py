"""Which array an address in a PTX function points into.

As C++ requires, a pointer plus an offset is taken to stay within the pointer's array.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Collection, Mapping

from workbench.core.cuda.exact_atomics.instructions import Function, Instruction, names_in


class Unnamed(enum.Enum):
    CONSTANT = enum.auto()
    """A number in the code, such as a null pointer."""
    OFFSET = enum.auto()
    """A narrow or scaled integer."""
    UNKNOWN = enum.auto()
    """64 bits from memory or from another parameter, which may point anywhere."""
    NOT_GLOBAL = enum.auto()
    """Shared, local, constant or parameter memory."""


Origin = str | Unnamed
"""A str names a kernel's parameter or a variable of the module."""

NOT_GLOBAL_SPACES = ("shared", "local", "const", "param")

_OFFSETTING = ("add", "sub", "and", "or", "xor")
_NO_POINTER = (Unnamed.CONSTANT, Unnamed.OFFSET)
_SCALING = ("mul", "shl", "shr", "div", "rem", "cvt", "bfe")


class Origins:
    """Gives each register all that any instruction may write to it, whatever the path through the function.

    With `names_loads`, each 64 bits that are loaded are an origin, named by their register. That shows which addresses
    come from one pointer, but not which lie apart.
    """

    def __init__(
        self,
        function: Function,
        array_parameters: Collection[str],
        variables: Collection[str],
        *,
        names_loads: bool = False,
    ) -> None:
        self._array_parameters, self._variables, self._names_loads = array_parameters, variables, names_loads
        self._written = {name for instruction in function.instructions for name in instruction.results}
        self._of_register: dict[str, set[Origin]] = defaultdict(set)
        while self._propagate(function.instructions):
            pass

    def of_address(self, address: str) -> set[Origin]:
        """For an address such as "%rd4+8"."""
        origins = self._of_operand(address) - {Unnamed.CONSTANT} or {Unnamed.UNKNOWN}
        return {Unnamed.UNKNOWN if origin is Unnamed.OFFSET else origin for origin in origins}

    def _propagate(self, instructions: list[Instruction]) -> bool:
        """Make one pass, and return whether a register gained an origin."""
        has_grown = False
        for instruction in instructions:
            for register in instruction.results:
                if new := self._of_result(instruction, register) - self._of_register[register]:
                    self._of_register[register] |= new
                    has_grown = True
        return has_grown

    def _of_result(self, instruction: Instruction, register: str) -> set[Origin]:
        operation, operands = instruction.operation, instruction.operands
        if operation == "cvta" and instruction.has(*NOT_GLOBAL_SPACES):
            return {Unnamed.NOT_GLOBAL}
        if not instruction.has("u64", "s64", "b64", "wide") or operation in _SCALING:
            return {Unnamed.OFFSET}
        if operation == "ld" and self._names_loads:
            return {register}
        if any("{" in operand for operand in operands):
            return {Unnamed.UNKNOWN}
        if operation == "ld" and instruction.has("param") and instruction.addresses[0] in self._array_parameters:
            return {instruction.addresses[0]}
        if operation in ("mov", "cvta", "neg", "not"):
            return self._of_operand(operands[1])
        if operation in ("selp", "min", "max"):
            return self._of_operand(operands[1]) | self._of_operand(operands[2])
        if operation in _OFFSETTING:
            return _of_sum(self._of_operand(operands[1]), self._of_operand(operands[2]), subtracts=operation == "sub")
        if operation == "mad":
            return _of_sum({Unnamed.OFFSET}, self._of_operand(operands[3]))
        return {Unnamed.UNKNOWN}

    def _of_operand(self, operand: str) -> set[Origin]:
        if not (names := names_in(operand)):
            return {Unnamed.CONSTANT}
        if names[0] in self._written:
            return self._of_register[names[0]]
        return {names[0] if names[0] in self._variables else Unnamed.UNKNOWN}


def may_overlap(first: Origin, second: Origin, arrays: Mapping[str, range]) -> bool:
    if first == second or isinstance(first, Unnamed) or isinstance(second, Unnamed):
        return True
    if first not in arrays or second not in arrays:
        return False
    return max(arrays[first].start, arrays[second].start) < min(arrays[first].stop, arrays[second].stop)


def _of_sum(firsts: set[Origin], seconds: set[Origin], *, subtracts: bool = False) -> set[Origin]:
    """Two pointers both stay: a compiler may reach one array by its distance from another."""
    origins: set[Origin] = set()
    for first in firsts:
        for second in seconds:
            if subtracts and first == second and first not in (Unnamed.CONSTANT, Unnamed.UNKNOWN):
                origins.add(Unnamed.OFFSET)
            elif pointers := {origin for origin in (first, second) if origin not in _NO_POINTER}:
                origins |= pointers
            else:
                origins.add(Unnamed.CONSTANT if first is second is Unnamed.CONSTANT else Unnamed.OFFSET)
    return origins
