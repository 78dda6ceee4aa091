"""Which of the values that are set aside no clock can have given."""

import pytest

from workbench.formats.logs.results import Results
from workbench.formats.logs.timings import changed_date_of_another_year, differing


def changed_date(line, old, new):
    one, other = (Results([f"loss 0.5\n{line.format(value)}\n"]).timings for value in (old, new))
    assert differing(one, other)
    return changed_date_of_another_year(one, other)


@pytest.mark.parametrize(
    ("line", "form"),
    [
        ("evaluation: {{'eval_runtime': {}}}", "0.{}"),
        ("train_runtime = {}", "0:00:01.{}"),
        ("elapsed {} ms", "{}.5"),
        ("{} step 3", "I0104 14:04:50.123456 {}"),
    ],
)
def test_no_digits_of_a_duration_or_a_thread_are_a_year(line, form):
    for digits in range(1900, 2100, 7):
        assert changed_date(line, form.format(digits), form.format(digits + 1)) is None


@pytest.mark.parametrize(
    "form", ["1999-03-0{} 10:00:00", "0{}.03.1999 10:00:00", "03/0{}/1999 10:00", "{} Mar 1999 10:00:00"]
)
def test_a_date_of_another_year_is_found_however_it_is_spelled(form):
    dates = form.format(4), form.format(5)
    assert changed_date("order 7 arrives at {}", *dates) == dates
