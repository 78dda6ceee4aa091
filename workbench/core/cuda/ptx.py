"""Reads PTX, and inserts calls to kernels/diagnosis/instruments.cu into it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

NO_SITE, EVERY_SITE = 0, 0xFFFF_FFFF
MOST_SITES = 1 << 16

_ADDRESS_SIZE = re.compile(r"^\.address_size \d+$", re.MULTILINE)
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*[\s\S]*?\*/')
_FUNCTION = re.compile(r"\.(entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)([^;{]*)\{")
_DECLARATIONS = re.compile(r"(?:\s*\.(?:loc\s[^\n]*|(?:reg|local|shared|pragma)\b[^;]*;))*")
_DECLARED = (
    r"(?:\s+\.(?:attribute\(\.managed\)|align \d+))*(?:\s+\.v(\d))?\s+\.[a-z]+(\d+)"  # lanes and bits
    r"(?:\s+\.\w+|\s+\d+)*\s+([\w$]+)((?:\[\d*\])*)"  # name and extents
)
_GUARD = r"(?<![\w.$%@!])(@!?[%\w]+\s+)?"
_ACCESS = r"(?P<access>ld|ldu|ldmatrix|st|stmatrix|atom|red|cp\.async)(?P<suffixes>\.[\w.:]+)\s[^;\[]*\[[^;]*;"
LOCATION = r"\.loc\s+(?P<at>\d+ \d+ \d+)(?:[^\n]*inlined_at (?P<caller>\d+ \d+ \d+))?"
_PRIVATE_OR_READ_ONLY = re.compile(r"\.(?:param|local|const|nc)\b")
_KINDS = {"ld": "read", "st": "write", "cp": "copy", "at": "atomic", "re": "atomic"}
_FILE = re.compile(r'\.file\s+(\d+)\s+"((?:[^"\\]|\\.)*)"')
_VISITS = "%workbench_visits"


class Declaration(NamedTuple):
    name: str
    nbytes: int
    """0 for dynamic shared memory."""


class Access(NamedTuple):
    """The instructions of one kind that one place in the source compiles to."""

    function: str
    file: str
    line: int
    column: int
    kind: str


class Definition(NamedTuple):
    is_kernel: bool
    name: str
    head: str
    """Up to the opening brace, and without it."""
    body: str
    """From after that brace to the next definition."""

    @property
    def end(self) -> int:
        """The offset in the body that follows the closing brace."""
        depth = 1
        for brace in re.finditer(r"[{}]", self.body):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                return brace.end()
        return len(self.body)


class Place(NamedTuple):
    file: str
    line: int
    """0 if the PTX has no line information."""
    column: int


class Places:
    """Follows a function's `.loc` directives. Code from a library's header counts where the user calls it."""

    def __init__(self, ptx: str, is_library: Callable[[str], bool]) -> None:
        self._files = {number: re.sub(r"\\(.)", r"\1", name) for number, name in _FILE.findall(ptx)}
        self._is_library = is_library
        self._counted_at: dict[str, str] = {}
        self._here = "0 0 0"

    def start_function(self) -> None:
        self._counted_at, self._here = {}, "0 0 0"

    def follow(self, directive: re.Match[str]) -> None:
        """Take the next match of LOCATION."""
        at, caller = directive["at"], directive["caller"]
        is_called = caller and self._is_library(self._files.get(at.split()[0], ""))
        self._here = self._counted_at[at] = self._counted_at.get(caller, caller) if is_called else at

    @property
    def here(self) -> Place:
        file, line, column = self._here.split()
        return Place(self._files.get(file, ""), int(line), int(column))


def parameters(ptx: str, kernel: str) -> list[Declaration]:
    head = next(each.head for each in split(ptx)[1] if each.name == kernel)
    return list(_declared("param", head))


def kernels(ptx: str) -> list[str]:
    return [each.name for each in split(ptx)[1] if each.is_kernel]


def variables(ptx: str, spaces: str = "global|const") -> list[Declaration]:
    """Those that instructions use, but for tables of the module's own addresses."""
    top, definitions = split(ptx)
    used = {word for each in definitions for word in re.findall(r"[\w$]+", each.body)}
    plain = re.sub(r"[^\n]*=[^;]*(?<![\w$])[A-Za-z_$][^;]*;", "", top)
    return [each for each in _declared(spaces, plain) if each.name in used]


def with_delays(
    ptx: str, instruments: str, is_library: Callable[[str], bool], registers: Mapping[str, int]
) -> tuple[str, list[Access]]:
    """Site 2i + 1 lies before the accesses at index i, and 2i + 2 after them. Kernels first fill their shared memory.

    An access in a library's header counts where the user calls it. A kernel is held to its `registers`, so that as
    many of its blocks fit the GPU as before.
    """
    top, definitions = split(ptx)
    places = Places(ptx, is_library)
    accesses: dict[Access, int] = {}
    texts = []
    for each in definitions:
        start = _DECLARATIONS.match(each.body).end()  # type: ignore[union-attr]  # it matches the empty string too
        prologue = f"\n.reg .b32 {_VISITS};\nmov.b32 {_VISITS}, 0;\n" + (_fills(top, each) if each.is_kernel else "")
        body = each.body[:start] + prologue + each.body[start:]
        head = with_register_limit(each.head, registers[each.name]) if each.name in registers else each.head
        texts.append(f"{head}{{{_delayed(each.name, body, places, accesses)}")
    return joined(top, instruments, texts), list(accesses)


def with_block_log(ptx: str, instruments: str) -> str:
    top, definitions = split(ptx)
    texts = []
    for each in definitions:
        ends = re.compile(_GUARD + (r"(?:ret|exit)" if each.is_kernel else "exit") + r"(?:\.uni)?\s*;")
        texts.append(each.head + "{" + ends.sub(r"\1call workbench_log_block, ();\n\g<0>", each.body))
    return joined(top, instruments, texts)


def with_register_limit(head: str, registers: int) -> str:
    """A kernel's own limit stays."""
    if re.search(r"\.(maxntid|reqntid|maxnreg)", head):
        return head
    return f"{head}.maxnreg {max(-(-registers // 8) * 8, 32)}\n"


def split(ptx: str) -> tuple[str, list[Definition]]:
    """What comes before the first definition, and the definitions."""
    ptx = _COMMENT.sub(r"\1", ptx)
    found = list(_FUNCTION.finditer(ptx))
    starts = [each.start() for each in found] + [len(ptx)]
    definitions = [
        Definition(each[1] == "entry", each[2], each[0][:-1], ptx[each.end() : end])
        for each, end in zip(found, starts[1:], strict=True)
    ]
    return ptx[: starts[0]], definitions


def joined(top: str, instruments: str, texts: list[str]) -> str:
    header, rest = _ADDRESS_SIZE.split(top, 1)
    ours = _ADDRESS_SIZE.split(instruments, 1)[1]
    return f"{header}.address_size 64\n{ours}\n{rest}{''.join(texts)}"


def _declared(spaces: str, text: str) -> Iterator[Declaration]:
    for lanes, bits, name, extents in re.findall(rf"(?<![\w.])\.(?:{spaces}){_DECLARED}", text):
        size = int(lanes or 1) * int(bits) // 8
        for extent in re.findall(r"\[(\d*)\]", extents):
            size *= int(extent or 0)
        yield Declaration(name, size)


def _fills(top: str, kernel: Definition) -> str:
    used = set(re.findall(r"[\w$]+", kernel.body))
    calls = [
        f"{{\n.reg .b32 %workbench_at, %workbench_size;\nmov.u32 %workbench_at, {name};\n"
        f"mov.u32 %workbench_size, {nbytes or '%dynamic_smem_size'};\n"
        f"{_call('workbench_fill', '%workbench_at', '%workbench_size')}}}\n"
        for name, nbytes in _declared("shared", top + kernel.body)
        if name in used
    ]
    return "".join(calls) + ("bar.sync 0;\n" if calls else "")


def _delayed(function: str, body: str, places: Places, accesses: dict[Access, int]) -> str:
    places.start_function()

    def visit(found: re.Match[str]) -> str:
        if found["at"]:
            places.follow(found)
        if found["at"] or _PRIVATE_OR_READ_ONLY.search(found["suffixes"]) or 2 * len(accesses) + 4 >= MOST_SITES:
            return found[0]
        access = Access(function, *places.here, _KINDS[found["access"][:2]])
        before = 2 * accesses.setdefault(access, len(accesses)) + 1
        return f"\n{_delay(before, EVERY_SITE)}{found[0]}\n{_delay(before + 1, before + 1)}"

    return re.sub(f"{LOCATION}|{_GUARD}{_ACCESS}", visit, body)


def _delay(site: int, or_else: int) -> str:
    return (
        "{\n.reg .b32 %workbench_site;\n.reg .pred %workbench_skips;\n"
        "ld.const.u32 %workbench_site, [workbench_settings];\n"
        f"setp.ne.u32 %workbench_skips, %workbench_site, {site};\n"
        f"setp.ne.and.u32 %workbench_skips, %workbench_site, {or_else}, %workbench_skips;\n"
        "@%workbench_skips bra.uni workbench_skipped;\n"
        f"{_call('workbench_delay', str(site), _VISITS, result=_VISITS)}workbench_skipped:\n}}\n"
    )


def _call(function: str, first: str, second: str, result: str | None = None) -> str:
    passing = (
        ".param .b32 workbench_first;\n.param .b32 workbench_second;\n"
        f"st.param.b32 [workbench_first], {first};\nst.param.b32 [workbench_second], {second};\n"
    )
    if result is None:
        return f"{{\n{passing}call {function}, (workbench_first, workbench_second);\n}}\n"
    return (
        f"{{\n{passing}.param .b32 workbench_result;\n"
        f"call (workbench_result), {function}, (workbench_first, workbench_second);\n"
        f"ld.param.b32 {result}, [workbench_result];\n}}\n"
    )
