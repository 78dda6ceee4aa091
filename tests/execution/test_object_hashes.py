import subprocess
import sys

import pytest

SCRIPT = """import dataclasses, sys
from workbench.execution.injection.object_hashes import ObjectHashes
ObjectHashes()
class Node:
    def __init__(self, name): self.name = name
class Slotted:
    __slots__ = ("name",)
    def __init__(self, name): self.name = name
class Frozen(type):
    def __setattr__(cls, name, value): raise TypeError("immutable")
class Sentinel(metaclass=Frozen): pass
class Mixin: pass
class Word(Mixin, str): pass
@dataclasses.dataclass(frozen=True)
class Point:
    x: int
assert len({Word("a"), Word("a"), "a"}) == len({Point(1), Point(1)}) == 1
names = range(40)
for kind in (Node, Slotted):
    made = {name: kind(name) for name in sorted(names, reverse=sys.argv[1] == "other addresses")}
    print([each.name for each in {made[name] for name in names}])
"""
OF_PYTORCH = """import torch
made = {name: torch.nn.Linear(2, name + 1) for name in sorted(names, reverse=sys.argv[1] == "other addresses")}
print([len(each) for each in {made[name].bias for name in names}], list({made[name] for name in names}))
"""


@pytest.mark.parametrize("has_pytorch", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_set_of_objects_keeps_its_order_and_equal_values_stay_equal(has_pytorch, tmp_path):
    if has_pytorch:
        pytest.importorskip("torch")
    text = SCRIPT + OF_PYTORCH if has_pytorch else SCRIPT

    def outputs(source):
        (tmp_path / "sets.py").write_text(source)
        return {
            subprocess.check_output([sys.executable, tmp_path / "sets.py", each]) for each in ("", "other addresses")
        }

    assert len(outputs(text)) == 1
    assert len(outputs(text.replace("\nObjectHashes()", ""))) == 2
