"""Adds to a module a copy of a kernel whose float atomics call kernels/exact_atomics/add.cu."""

from __future__ import annotations

import re

from workbench.core.cuda import ptx
from workbench.core.cuda.exact_atomics.hazards import Review
from workbench.core.cuda.exact_atomics.instructions import Instruction

KERNEL = "workbench_exact"
"""The copy. It takes the kernel's parameters, and then the shadow's address and number of tiles."""

_REGISTERS_OF_ADDERS, _REGISTERS_FOR_ANY_BLOCK = 6, 64
_VERSION = re.compile(r"\.version (\d+\.\d)")
_TARGET = re.compile(r"\.target sm_(\d+)\w*")
_SHADOW_PARAMETERS = ".param .u64 workbench_shadow,\n.param .u32 workbench_tiles\n"


def with_exact_copy(text: str, review: Review, adders: str, registers: int) -> str:
    """The kernel itself stays, and shares the module's variables with the copy.

    `adders` is the PTX of add.cu, and `registers` are those that the kernel takes.
    """
    definition = review.kernel.definition
    body = definition.body[: definition.end]
    for atomic in reversed(review.atomics):
        start, end = atomic.span
        body = body[:start] + _calls_in_place_of(atomic) + body[end:]
    top, definitions = ptx.split(text)
    texts = [f"{each.head}{{{each.body}" for each in definitions]
    copy = f"\n.visible {ptx.with_register_limit(_head_of_copy(definition), _register_limit(registers))}{{{body}\n"
    return ptx.joined(_new_enough(top, adders), adders, [*texts, copy])


def _new_enough(top: str, adders: str) -> str:
    """The program may have been compiled for an older GPU, or by an older CUDA, than the adders."""
    for directive in (_VERSION, _TARGET):
        theirs, ours = (next(directive.finditer(text)) for text in (top, adders))
        if float(theirs[1]) < float(ours[1]):
            top = top.replace(theirs[0], ours[0], 1)
    return top


def _register_limit(of_kernel: int) -> int:
    """Few, so that many warps hide the atomics' latency, and never so many that a block no longer fits."""
    return min(of_kernel + _REGISTERS_OF_ADDERS, max(of_kernel, _REGISTERS_FOR_ANY_BLOCK))


def _head_of_copy(kernel: ptx.Definition) -> str:
    declared, _, directives = kernel.head.partition(")")
    parameters = declared.partition("(")[2].strip()
    return f".entry {KERNEL}(\n{parameters}{',' if parameters else ''}\n{_SHADOW_PARAMETERS}){directives}"


def _calls_in_place_of(atomic: Instruction) -> str:
    """A vector is added element by element, as the hardware does."""
    kind, nbytes = f"f{8 * atomic.addend_bytes}", atomic.addend_bytes
    base, offset = re.findall(r"([^+-]+)\+?(.*)", atomic.addresses[0])[0]
    is_generic = not atomic.has("global") and base.startswith("%")
    lines = [
        ".reg .b64 %workbench_memory, %workbench_address;",
        ".reg .b32 %workbench_count;",
        f".reg .{kind} %workbench_addend;",
        "ld.param.u64 %workbench_memory, [workbench_shadow];",
        "ld.param.u32 %workbench_count, [workbench_tiles];",
        f"{'mov' if is_generic else 'cvta.global'}.u64 %workbench_address, {base};",
        f"add.s64 %workbench_address, %workbench_address, {offset or 0};",
    ]
    for addend in atomic.addends:
        lines += [
            f"mov.{kind} %workbench_addend, {addend};",
            f"{atomic.guard}call workbench_add_{kind},"
            " (%workbench_memory, %workbench_count, %workbench_address, %workbench_addend);",
            f"add.s64 %workbench_address, %workbench_address, {nbytes};",
        ]
    return "\n".join(["{", *lines, "}"])
