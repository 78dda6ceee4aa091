"""CuPy itself as the right answer. The inputs are small whole numbers, so that its order does not matter."""

import numpy as np

import workbench as wb


def outcome(call):
    try:
        result = call()
    except (IndexError, TypeError, ValueError) as error:
        return type(error)
    return [array.get() for array in (result if isinstance(result, tuple) else [result])]


def assert_as_in_cupy(call, rerouted=None):
    """The same arrays or the same kind of error, with the switch and without. Returns which."""
    expected = outcome(call)
    with wb.deterministic() as switch:
        actual = outcome(call)
    if isinstance(expected, list) and isinstance(actual, list):
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert actual is expected
    if rerouted:
        assert isinstance(expected, list), f"CuPy raised {expected}"
        assert rerouted in switch.rerouted
    return expected
