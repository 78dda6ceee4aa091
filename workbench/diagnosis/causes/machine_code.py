"""Reads from a function's x86-64 instructions that it cannot synchronize with another thread."""

from __future__ import annotations

import re
from pathlib import Path

from workbench.execution.programs.native_lines import functions_in, output_of

_INSTRUCTION = re.compile(r"^ *[0-9a-f]+:\t(.+)$", re.MULTILINE)
_SYNCHRONIZES = re.compile(r"\b(?:lock|xchg\w* .*\(|mfence|xbegin|syscall|rdtscp?|rdrand|rdseed)")
_BRANCH = re.compile(r"\b(?:callq?|j[a-z]+) +(?:([0-9a-f]+) <(.+)>$)?")
_MATH = r"(?:a?(?:sin|cos|tan)h?|atan2|sincos|exp2?|expm1|log(?:2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?|floor|ceil|round)"
_HARMLESS = re.compile(
    rf"(?:(?:{_MATH}|f(?:min|max|mod|abs))[fl]?|mem(?:cpy|move|set)|omp_get_(?:thread_num|num_threads)|GOMP_barrier"
    r"|__stack_chk_fail)@plt"
)
"""A barrier orders whole phases, and the same way in every run."""
_MOST_FUNCTIONS = 32


def never_synchronizes(binary: Path, offset: int) -> bool:
    """Whether it and all that it calls have no atomic, lock or dynamic schedule. False if any of it cannot be read."""
    functions = functions_in(binary)
    pending, seen = [offset], list[range]()
    while pending:
        address = pending.pop()
        if any(address in code for code in seen):
            continue
        code = next((code for code in functions if address in code), None)
        if code is None or len(seen) == _MOST_FUNCTIONS or (targets := _branch_targets(binary, code)) is None:
            return False
        seen.append(code)
        pending += targets
    return True


def _branch_targets(binary: Path, code: range) -> list[int] | None:
    """None if the code synchronizes, or branches to what is not known."""
    limits = f"--start-address={code.start}", f"--stop-address={code.stop}"
    listing = output_of("objdump", "--disassemble", "--no-show-raw-insn", *limits, str(binary))
    instructions = _INSTRUCTION.findall(listing)
    if "elf64-x86-64" not in listing or not instructions or any(map(_SYNCHRONIZES.search, instructions)):
        return None
    targets = []
    for branch in filter(None, map(_BRANCH.search, instructions)):
        address, name = branch.groups()
        if address is None:
            return None
        if not _HARMLESS.fullmatch(name):
            targets.append(int(address, 16))  # another library's function is in no known range
    return targets
