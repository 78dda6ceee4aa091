import numpy as np
import pytest

import workbench as wb
from workbench.widgets.number_field import NumberField


def typed(text):
    field = NumberField("size", 7, 1, 1 << 60)
    field.set_state({"value": text})
    return field


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1e6", 1_000_000),
        ("1.5E3", 1500),
        (" 1,048,576 ", 1_048_576),
        ("10_000", 10_000),
        ("2**20", 1_048_576),
        ("9007199254740993", 2**53 + 1),
        ("9.007199254740993e15", 2**53 + 1),
    ],
)
def test_a_number_is_read_as_typed(text, number):
    field = typed(text)
    assert field.checked() == number
    assert field.get_state()["value"] == f"{number:,}"
    assert "wb-illegal" not in field._dom_classes


@pytest.mark.parametrize(
    "text", ["1.5", "1,5", "1.000", "1.25e1", "1e-3", "", "12abc", "1 000", "0", "1e99", "9" * 5000]
)
def test_anything_else_is_marked_and_refused(text):
    field = typed(text)
    assert "wb-illegal" in field._dom_classes
    with pytest.raises(wb.WorkbenchError, match=r"size=.* is not allowed: give a whole number from 1 to"):
        field.checked()


@pytest.mark.parametrize("value", [1000, 1e3, np.int32(1000), "1000"])
def test_python_may_set_any_whole_number(value):
    field = typed("x")
    field.value = value
    assert (type(field.value), field.checked()) == (int, 1000)
