"""The rules that name a type and a cause from a kernel's name and from plain values."""

import numpy as np
import pytest

import workbench as wb
from workbench.core.cuda.cxx_names import short_name
from workbench.core.values.outputs import flatten
from workbench.diagnosis.audit.signatures import varying_argument
from workbench.diagnosis.by_values import cause_of_outputs, cause_of_replay
from workbench.execution.programs.outcome import ProgramOutcome

SUMS = np.float32([1234.567, 89.01234, 5.678901])


@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [
        ("loss 0.693147182", "loss 0.693147242", "rounding-order"),
        ("loss 0.693147182", "loss 0.75", "unknown"),
        ("loss 0.693147182 ok", "loss 0.693147242 diverged", "unknown"),
        ("kept 7 3 5", "kept 3 5 7", "output-order"),
        ("a b c", "c a b", "output-order"),
        ("kept 7 3 5", "kept 3 5 8", "unknown"),
    ],
)
def test_printed_text(one, other, cause):
    assert (
        cause_of_outputs([ProgramOutcome.of_a_run(wb.Command(["echo", text]), list) for text in (one, other)])[0]
        == cause
    )


@pytest.mark.parametrize(
    ("one", "other", "typed", "untyped"),
    [
        (SUMS, np.nextafter(SUMS, 0), "rounding-order", "rounding-order"),
        (SUMS, SUMS * np.float32([1, 0.5, 1]), "race", "unknown"),
        (np.int32([5, 9, 2]), np.int32([9, 2, 5]), "output-order", "output-order"),
        (np.int32([500, 900]), np.int32([501, 900]), "race", "unknown"),
    ],
)
def test_what_a_kernel_wrote(one, other, typed, untyped):
    assert cause_of_replay((*flatten(one), *flatten(other)), has_type=True)[0] == typed
    assert cause_of_replay((*flatten(one.view("u1")), *flatten(other.view("u1"))), has_type=False)[0] == untyped


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("total", "total"),
        ("__main__::weigh[abi:v2][abi:cw51](Array<int, 1>)", "__main__::weigh"),
        ("add(float const*, float*)", "add"),
        ("void at::(anonymous namespace)::run<4, f()::{lambda(int)#1}>(int, g<char>)", "at::run"),
    ],
)
def test_short_names(name, short):
    assert short_name(name) == short


@pytest.mark.parametrize(("changed", "expected"), [(3, ("int32", slice(0, 16))), (20, ("float64", slice(16, 32)))])
def test_the_argument_that_varied_lies_nearest_below_the_first_difference(changed, expected):
    replay = {"address": 4096, "end": 4128, "pointers": [4112, 0, 4096]}
    versions = bytes(32), bytes(changed) + b"\1" + bytes(31 - changed)
    assert varying_argument("k(double*, int, int volatile*)", replay, versions) == expected
    assert varying_argument("k", replay, versions) == (None, slice(None))
