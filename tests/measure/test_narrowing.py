"""Float64 outputs that hold the values of a narrower type."""

import numpy as np
import pytest

import workbench as wb
from tests.measure import oracle
from workbench.views import leaves


def replay(*outputs):
    return wb.repeat(iter(outputs).__next__, runs=len(outputs))


def stepped(start, *steps, dtype="float32"):
    """Python floats, each so many representable values above `start`."""
    bits = oracle.lanes_of(np.array([start], oracle.dtype_of(dtype)))[1][0]
    return (bits + np.array(steps, bits.dtype)).view(oracle.dtype_of(dtype)).astype(np.float64).tolist()


def test_the_summary_gives_both_distances():
    a, b = stepped(2.5, 0, 1)
    words = "by up to 536,870,912 ULP (all values seen are float32 values, up to 1 float32 ULP apart)."
    for result in (replay(a, b), wb.compare(a, b)):
        assert result.summary.endswith(f"{words} Relative error: up to {2**-22 / 2.5:.2g}.")
        assert result.max_ulp == 2**29


@pytest.mark.parametrize(
    ("dtype", "start"),
    [*(("float32", start) for start in (2.3, -1e-30, 1e-40, 5e6, 3.3e12)), ("float16", 2.3), ("bfloat16", 2.3)],
)
def test_the_type_and_its_distance(dtype, start):
    narrow = replay(*stepped(start, 2, 0, 5, 3, dtype=dtype)).outputs[0].narrow
    assert (narrow.dtype, narrow.max_ulp) == (dtype, 5)


@pytest.mark.parametrize(
    "values",
    [
        (1.0, 2.0),
        (0.5, 0.75, 100.125),
        (1_000_003.0, 999_871.0),
        (16_777_215.0, 16_777_213.0),
        (1e9, 3e9),
        (2.0**-20, 2.0**-21),
        (0.0, -0.0),
        (np.inf, 1.0, np.nan),
        (0.1, 0.3),
        (float(np.float32(2.3)) * 2.0**200, float(np.float32(2.4)) * 2.0**200),
        (*stepped(2.3, 0, 9), stepped(2.3, 4)[0] + 2.0**-40),
        tuple(np.float32(stepped(2.3, 0, 1))),
    ],
    ids=str,
)
def test_nothing_is_claimed_of_round_numbers_or_of_other_values(values):
    study = replay(*values)
    assert study.outputs[0].narrow is None
    assert "values seen" not in study.summary


def test_a_run_between_the_extremes_can_rule_out_a_half():
    low, high = stepped(2.3, 0, 3, dtype="bfloat16")
    narrow = replay(low, high, *stepped(low, 1)).outputs[0].narrow
    assert (narrow.dtype, narrow.max_ulp) == ("float32", 3 << 16)


def test_an_array_with_nans_and_changes_of_sign(xp):
    runs = oracle.awkward_runs("float32", 600, 4, seed=0)
    with np.errstate(invalid="ignore"):
        narrow = replay(*(xp.asarray(run.astype(np.float64)) for run in runs)).outputs[0].narrow
    assert narrow.max_ulp == oracle.statistics(runs)["max_ulp"]
    assert narrow.ulp_histogram.tolist() == replay(*runs).outputs[0].spread.ulp_histogram.tolist()


def test_every_element_of_a_large_output_counts(xp):
    a, b = (np.full(300_001, value) for value in stepped(2.3, 0, 1))
    b[-2] = stepped(2.3, 7)[0]
    assert wb.compare(xp.asarray(a), xp.asarray(b)).outputs[0].narrow.max_ulp == 7
    a[-3] = b[-3] = 0.1
    assert wb.compare(xp.asarray(a), xp.asarray(b)).outputs[0].narrow is None


def test_among_several_outputs_it_is_named_and_saved(tmp_path):
    study = replay(*({"loss": loss, "step": step} for step, loss in enumerate(stepped(2.3, 0, 3))))
    study.excerpt(1).save(tmp_path / "study.wb")
    assert "in output['loss'] are float32 values, up to 3 float32 ULP" in wb.load(tmp_path / "study.wb").summary


def test_the_report_has_a_column_for_each_narrow_type():
    pairs = zip(stepped(2.3, 0, 3), stepped(2.3, 0, 1, dtype="float16"), strict=True)
    frame = leaves.table(replay(*({"a": a, "b": b} for a, b in pairs)).outputs).frame.sort("output")
    shown = frame.select("max float32 ULP", "max float16 ULP", "max absolute").rows()
    assert shown == [(3, None, 7.153e-07), (None, 1, 0.001953)]


def test_the_plots_count_in_the_narrow_type():
    figure = replay(*stepped(2.3, 0, 2, 2)).plot_ulp()
    assert "float32 ULPs" in figure.layout.xaxis.title.text
    assert list(figure.data[0].y) == [1, 0, 2]
    assert list(wb.compare(stepped(2.3, 0, 0), stepped(2.3, 0, 1)).plot_ulp().data[0].y[:3]) == [1, 1, 0]
