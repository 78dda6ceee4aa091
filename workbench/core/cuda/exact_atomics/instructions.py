"""A PTX function as a list of instructions, and which of them can run after which."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.core.cuda import ptx

_STATEMENT = re.compile(
    rf"\s*(?:(?P<brace>[{{}}])|{ptx.LOCATION}[^\n]*|(?P<label>[\w$%]+)\s*:(?!:)|\.[^;]*;"
    r"|(?P<instruction>(?P<guard>@!?\s*[\w$%]+\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*);))"
)
_OPERAND = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\[{(])+")
_NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")


@dataclass(frozen=True, eq=False)
class Instruction:
    guard: str
    """Such as "@%p1 ", or empty."""
    operation: str
    """Such as "atom"."""
    qualifiers: tuple[str, ...]
    """Such as ("global", "add", "f32"). "shared::cta" is given as "shared"."""
    operands: tuple[str, ...]
    place: ptx.Place
    span: tuple[int, int]
    """In the function's body."""

    def has(self, *qualifiers: str) -> bool:
        """Whether it has any of them."""
        return not set(qualifiers).isdisjoint(self.qualifiers)

    @property
    def addresses(self) -> list[str]:
        """Its operands in brackets, without those."""
        return [operand[1:-1] for operand in self.operands if operand.startswith("[")]

    @property
    def sources(self) -> list[str]:
        """The names in its operands after the first."""
        return names_in(",".join(self.operands[1:]))

    @property
    def addends(self) -> list[str]:
        """Those of an atomic, which may be a vector."""
        return self.operands[self.operands.index(f"[{self.addresses[0]}]") + 1].strip("{}").split(",")

    @property
    def addend_bytes(self) -> int:
        return 8 if self.has("f64") else 4

    @property
    def results(self) -> list[str]:
        """The registers that it writes."""
        if not self.operands or self.operands[0].startswith("["):
            return []
        return [name for name in names_in(self.operands[0]) if name != "_"]


class Function:
    def __init__(self, definition: ptx.Definition, places: ptx.Places) -> None:
        self.definition = definition
        self.instructions: list[Instruction] = []
        self._labels: dict[str, list[int]] = defaultdict(list)  # inlined assembly may repeat a label
        self._read(places)

    def reachable_from(self, starts: Iterable[Instruction]) -> set[Instruction]:
        """What a thread can run after one of `starts`. In a loop, that includes the start."""
        starts = set(starts)
        pending = [at for at, instruction in enumerate(self.instructions) if instruction in starts]
        reached: set[int] = set()
        while pending:
            new = set(self._successors(pending.pop())) - reached
            reached |= new
            pending += new
        return {self.instructions[at] for at in reached}

    def has_in_a_loop(self, instructions: Iterable[Instruction]) -> bool:
        """Only one that a branch jumps back over can be, which spares most of the searches."""
        wanted, lowest_target = set(instructions), len(self.instructions)
        for at, instruction in reversed(list(enumerate(self.instructions))):
            lowest_target = min([lowest_target, *self._successors(at)])
            if instruction in wanted and lowest_target <= at and instruction in self.reachable_from([instruction]):
                return True
        return False

    def reachable_without(self, avoided: Instruction) -> set[Instruction]:
        """What a thread can run before it has run that instruction."""
        pending, reached = [0], {0}
        while pending:
            if self.instructions[at := pending.pop()] is not avoided or avoided.guard:
                new = set(self._successors(at)) - reached
                reached |= new
                pending += new
        return {self.instructions[at] for at in reached}

    def derived_from(self, registers: Iterable[str]) -> set[str]:
        """These registers, and all that are computed from them."""
        derived, before = set(registers), 0
        while len(derived) > before:
            before = len(derived)
            for instruction in self.instructions:
                if not instruction.addresses and not derived.isdisjoint(instruction.sources):
                    derived.update(instruction.results)
        return derived

    def _successors(self, at: int) -> list[int]:
        instruction, targets = self.instructions[at], [at + 1]
        if instruction.operation == "bra":
            targets = self._labels[instruction.operands[0]]
        elif instruction.operation == "brx":
            targets = [target for labelled in self._labels.values() for target in labelled]
        elif instruction.operation in ("ret", "exit", "trap"):
            targets = []
        if instruction.guard:
            targets = [*targets, at + 1]
        return [target for target in targets if target < len(self.instructions)]

    def _read(self, places: ptx.Places) -> None:
        places.start_function()
        body, offset, depth = self.definition.body, 0, 1
        while depth:
            if (statement := _STATEMENT.match(body, offset)) is None:
                raise UnreadablePtx(body[offset:].strip().partition("\n")[0])
            offset = statement.end()
            if statement["brace"]:
                depth += 1 if statement["brace"] == "{" else -1
            elif statement["at"]:
                places.follow(statement)
            elif statement["label"]:
                self._labels[statement["label"]].append(len(self.instructions))
            elif statement["instruction"]:
                self.instructions.append(_instruction(statement, places.here))


class UnreadablePtx(Exception):
    """Gives the line."""


def names_in(text: str) -> list[str]:
    """Those of registers, parameters, variables and functions."""
    return _NAME.findall(text)


def _instruction(statement: re.Match[str], place: ptx.Place) -> Instruction:
    operation, *qualifiers = (part.partition("::")[0] for part in statement["opcode"].split("."))
    operands = _OPERAND.findall(re.sub(r"\s", "", statement["operands"]))
    span = statement.span("instruction")
    return Instruction(statement["guard"] or "", operation, tuple(qualifiers), tuple(operands), place, span)
