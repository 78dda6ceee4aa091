"""The rules on outputs that have fewer digits than a float32, or than their own dtype."""

import ml_dtypes
import numpy as np
import pytest

from tests.diagnosis.causes.test_rules import EXACT, PERTURBED, GivenTrials, outcomes
from tests.measure import oracle
from tests.measure.test_narrowing import stepped
from workbench.core.values.outputs import flatten
from workbench.diagnosis.causes.reasoning.variation import explain
from workbench.execution.samples import Samples


def causes(values, trials):
    return [row.cause for row in explain(outcomes(values), [""], GivenTrials(trials))]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_python_float_is_judged_in_the_type_that_it_came_from(dtype):
    last_digits, far_apart = stepped(2.3, 0, 1, 2, dtype=dtype) * 3, stepped(2.3, 0, dtype=dtype) * 2
    far_apart += stepped(1.3, 1, dtype=dtype)
    assert causes(last_digits, {EXACT: [3.0] * 9}) == ["rounding-order"]
    assert causes(last_digits, {}) == ["rounding-order"]
    assert causes(far_apart * 3, {PERTURBED: far_apart * 3}) == ["race"]


@pytest.mark.parametrize(("name", "next_up"), [("float8_e4m3fn", 4.5), ("float8_e5m2fnuz", 5), ("float8_e8m0fnu", 8)])
def test_one_step_of_a_float8_is_rounding_and_many_are_not(name, next_up):
    dtype = getattr(ml_dtypes, name)
    assert causes([dtype(4), dtype(next_up)] * 4, {EXACT: [dtype(4)] * 8}) == ["rounding-order"]
    far_apart = [dtype(4), dtype(64)] * 4
    assert causes(far_apart, {PERTURBED: far_apart}) == ["race"]


def test_a_large_float8_output_is_sampled_by_value(xp):
    first = np.full(100_000, 2.0**-6, ml_dtypes.float8_e4m3fn)
    second = first.copy()
    second[:2] = -(2.0**-6), 3  # the first moves further as bits, the second as a number
    samples = Samples.of_leaves([flatten(oracle.to(xp, run))[0] for run in (first, second)])
    assert (samples.spread.max(), samples.changed_share) == (3 - 2.0**-6, 2e-5)
