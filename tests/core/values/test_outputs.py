import collections
import dataclasses

import numpy as np
import pytest

import workbench as wb
from workbench.core.values.outputs import flatten


@dataclasses.dataclass
class Step:
    loss: float
    grads: dict


def test_nested_outputs_get_python_paths():
    pair = collections.namedtuple("Pair", "a b")(np.zeros((2, 3), np.float16), "ok")
    assert [leaf.layout for leaf in flatten([Step(0.5, {"w": pair, 3: None}), [1, 2], ()])] == [
        ("[0].loss", "float64", ()),
        ("[0].grads['w'][0]", "float16", (2, 3)),
        ("[0].grads['w'][1]", "text", ()),
        ("[0].grads[3]", "text", ()),
        ("[1]", "int64", (2,)),
        ("[2]", "text", ()),
    ]


def record(padding):
    dtype = np.dtype([("key", "u1"), ("value", "f8")], align=True)
    array = np.full(2 * dtype.itemsize, padding, np.uint8).view(dtype)
    array["key"], array["value"] = 1, 2
    return array


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.arange(3, dtype=">f4"), np.arange(3, dtype="<f4")),
        (np.asfortranarray(np.arange(6).reshape(2, 3)), np.arange(6).reshape(2, 3)),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 9], mask=[0, 1])),
        (record(0), record(255)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (np.zeros((0, 3)), np.zeros((0, 3))),
    ],
)
def test_layout_in_memory_is_no_difference(a, b):
    assert wb.compare(a, b).equal


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (10**5000, 10**5000 + 1),
        (2**63, 2**63 + 1),
        ([1, 2.0], [1, 2.5]),
        (b"a", b"b"),
        (None, "None"),
        ([], {}),
        ("\ud800", "\ud801"),
        (np.array(["x", "y"]), np.array(["x", "z"])),
        (np.datetime64("2020-01-01"), np.datetime64("2020-01-02")),
    ],
    ids=range(9),
)
def test_other_values_differ_in_one_element(a, b):
    assert wb.compare(a, b).differing == 1


def test_an_output_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(wb.WorkbenchError, match="contains itself"):
        flatten(loop)


def test_an_unsupported_dtype_is_named():
    with pytest.raises(wb.WorkbenchError, match=r"dtype \|V3.*Cast"):
        flatten(np.zeros(2, "V3"))
