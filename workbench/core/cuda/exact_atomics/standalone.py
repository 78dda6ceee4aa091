"""Makes the exact copy a module of its own, which uses the variables of the module that the program has loaded."""

from __future__ import annotations

import re
from collections.abc import Sequence

from workbench.core.cuda import ptx
from workbench.core.cuda.exact_atomics.rewriting import KERNEL
from workbench.core.cuda.exact_atomics.variables import VARIABLE

_COUNTS_ITS_START = """
{
.reg .b32 %workbench_index, %workbench_part;
.reg .pred %workbench_is_first;
mov.b32 %workbench_index, 0;
INDICES
setp.eq.b32 %workbench_is_first, %workbench_index, 0;
@%workbench_is_first red.global.add.u32 [%workbench_address_0], 1;
}
""".replace(
    "INDICES",
    "\n".join(
        f"mov.u32 %workbench_part, %{index}.{axis};\nor.b32 %workbench_index, %workbench_index, %workbench_part;"
        for index in ("ctaid", "tid")
        for axis in "xyz"
    ),
)


def standalone(text: str, variables: Sequence[str], unused: Sequence[str]) -> str:
    """`text` has the copy. Whoever loads it fills `workbench_addresses`: a counter of its starts, then the `variables`.

    The other kernels are emptied, and the copy has no variables of its own, so it is quick to load.
    """
    ours = {*variables, *unused}
    text = VARIABLE.sub(lambda found: f".global .b8 {found['name']};" if found["name"] in ours else found[0], text)
    top, definitions = ptx.split(_without_constant_space(text))
    texts = []
    for each in definitions:
        end = each.end
        body = "\nret;\n}" if each.is_kernel and each.name != KERNEL else each.body[:end]
        prologue = _COUNTS_ITS_START if each.name == KERNEL else ""
        texts.append(f"{each.head}{{{_through_addresses(prologue + body, variables)}{each.body[end:]}")
    table = f".address_size 64\n.visible .const .align 8 .u64 workbench_addresses[{len(variables) + 1}];\n"
    return ptx.joined(top, table, texts)


def _without_constant_space(text: str) -> str:
    """Another module's constants can be read only as global memory."""
    return re.sub(r"\.const\b", ".global", re.sub(r"\bld\.const\b", "ld.global.nc", text))


def _through_addresses(body: str, variables: Sequence[str]) -> str:
    for slot, name in enumerate(variables, 1):
        body = re.sub(rf"(?<![\w$%.]){re.escape(name)}(?![\w$.])", f"%workbench_address_{slot}", body)
    slots = sorted({int(slot) for slot in re.findall(r"%workbench_address_(\d+)", body)})
    loads = [
        f"\n.reg .b64 %workbench_address_{slot};\n"
        f"ld.const.u64 %workbench_address_{slot}, [workbench_addresses+{8 * slot}];"
        for slot in slots
    ]
    return "".join(loads) + body
