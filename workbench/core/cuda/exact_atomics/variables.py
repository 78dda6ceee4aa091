"""Finds the variables that a program has declared in a module. A copy of the module would have its own."""

from __future__ import annotations

import re

from workbench.core.cuda import ptx

VARIABLE = re.compile(
    r"^[ \t]*(?:\.(?:visible|extern|weak|common)\s+)*\.(?:global|const)\s[^;=]*?"
    r"(?<![\w.$])(?P<name>[A-Za-z_$][\w$]*)(?:\[\d*\])*\s*(?:=[^;]*)?;",
    re.MULTILINE,
)
_COMPILERS_OWN = ("$str", "__cudart", "__unnamed", "__const_")


def program_variables(text: str) -> list[str]:
    """The names of the module's `__device__`, `__managed__` and `__constant__` variables."""
    top, definitions = ptx.split(text)
    between = [each.body[each.end :] for each in definitions]
    names = [found["name"] for part in (top, *between) for found in VARIABLE.finditer(part)]
    return [name for name in dict.fromkeys(names) if not name.startswith(_COMPILERS_OWN)]
