"""Tells the injected library what to do with a kernel that may have float atomics.

The library runs this with the kernel's symbol, the GPU's architecture and the kernel's registers, and with the PTX as
its input. The answer is a series of items, each a line with a key and a length, and then that many bytes:

    refusal         why the kernel must run as it is, whatever its arguments
    copy            the PTX of its exact copy; a kernel without float atomics has none
    folding         the cubin of the kernels that follow the copy
    pointer         a parameter, and the offset in it of 64 bits that may be a pointer
    variable        the name of a variable that the copy uses
    target          a pointer or variable to which atomics add, counting through the pointers and then the variables
    unknown_target  they also add elsewhere
    conflict        two pointers or variables that must not overlap, and why the kernel must run as it is if they do
    may_wait        its blocks may wait for each other
    can_run_twice   a launch that ran out of room may be made again
    in_place        two pointers or variables that forbid this if they overlap
    room            a shadow's tiles and bytes, and the bytes of targets and the threads for each of which it always
                    suffices; rising
    end
"""

from __future__ import annotations

import bisect
import itertools
import re
import sys
from collections.abc import Iterator

from workbench.core.cuda import nvrtc, ptx
from workbench.core.cuda.exact_atomics import rewriting, shadow
from workbench.core.cuda.exact_atomics.exact_kernel import adders
from workbench.core.cuda.exact_atomics.hazards import Review
from workbench.core.cuda.exact_atomics.instructions import UnreadablePtx
from workbench.core.cuda.exact_atomics.relaunching import plain_accesses
from workbench.core.cuda.exact_atomics.standalone import standalone
from workbench.core.cuda.exact_atomics.variables import program_variables
from workbench.core.cuda.instrumented import is_library

Item = tuple[str, str | bytes]

_MOST_TILES = 1 << 31


def plan(text: str, symbol: str, arch: str, registers: int) -> Iterator[Item]:
    pointers = _possible_pointers(text, symbol)
    try:
        review = Review(text, symbol, pointers, is_library)
    except UnreadablePtx as line:
        yield "refusal", f"its PTX has a line that is not understood: {line}"
        return
    declared, used = program_variables(text), review.names
    variables = [name for name in declared if name in used]
    arrays = [*pointers, *variables]
    apart = {name: range(at, at + 1) for at, name in enumerate(arrays)}
    if obstacle := review.obstacle(apart):
        yield "refusal", f"it {obstacle}"
        return
    if not review.atomics:
        return

    with_copy = rewriting.with_exact_copy(text, review, adders(arch), registers)
    yield "copy", standalone(with_copy, variables, [name for name in declared if name not in used])
    yield "folding", nvrtc.compile_cubin("injection/exact/settle.cu", arch, {})
    yield from (("pointer", f"{parameter} {offset}") for parameter, offset in pointers.values())
    yield from (("variable", name) for name in variables)
    targets = [at for at, name in enumerate(arrays) if name in review.targets]
    yield from (("target", str(target)) for target in targets)
    if len(targets) < len(review.targets):
        yield "unknown_target", ""
    for target, other in itertools.product(targets, range(len(arrays))):
        if obstacle := review.obstacle(apart | {arrays[other]: apart[arrays[target]]}):
            yield "conflict", f"{target} {other} it {obstacle}, as two of its pointers may be into one allocation"
    if review.may_wait:
        yield "may_wait", ""
    if (accesses := plain_accesses(review)) and accesses.are_idempotent(apart):
        yield "can_run_twice", ""
        for first, second in itertools.combinations(range(len(arrays)), 2):
            if not accesses.are_idempotent(apart | {arrays[second]: apart[arrays[first]]}):
                yield "in_place", f"{first} {second}"
    yield from _rooms(review)


def _possible_pointers(text: str, symbol: str) -> dict[str, tuple[int, int]]:
    """The parameter and offset of each 64 bits that the kernel loads, by their address, such as "k_param_0+8"."""
    positions = {parameter.name: position for position, parameter in enumerate(ptx.parameters(text, symbol))}
    loads = re.findall(r"\bld\.param\S*\.[usb]64\s[^;\[]*\[(([\w$]+)(?:\+(\d+))?)\]", text)
    return {address: (positions[name], int(offset or 0)) for address, name, offset in loads if name in positions}


def _rooms(review: Review) -> Iterator[Item]:
    target_sizes = {atomic.addend_bytes for atomic in review.atomics}
    for power in itertools.count():
        tiles = shadow.tiles_that_always_suffice([1 << power], target_sizes)
        if tiles > _MOST_TILES:
            return
        yield "room", f"{tiles} {shadow.bytes_for(tiles)} {1 << power} {_most_threads(review, tiles)}"


def _most_threads(review: Review, tiles: int) -> int:
    if (added := review.bytes_added_by_a_thread) is None:
        return 0
    return bisect.bisect(range(1, tiles), tiles, key=lambda threads: shadow.tiles_for_addends(added * threads))


def main(symbol: str, arch: str, registers: str) -> None:
    text = sys.stdin.buffer.read().decode(errors="replace")
    for key, value in [*plan(text, symbol, arch, int(registers)), ("end", "")]:
        payload = value.encode() if isinstance(value, str) else value
        sys.stdout.buffer.write(b"%s %d\n%s" % (key.encode(), len(payload), payload))


if __name__ == "__main__":
    main(*sys.argv[1:])
