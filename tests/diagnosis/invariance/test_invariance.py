"""Each function here is built to depend on known things, whatever the machine's libraries do."""

import dataclasses
import itertools
import sys

import numpy as np
import polars as pl
import pytest

import workbench as wb
from workbench.execution.tracers import lines


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def up(x):
    return np.nextafter(x, x.dtype.type(np.inf))


def check(fn, *args, **options):
    return wb.invariance(fn, args, progress=False, **options)


def trials(found, dependence, status):
    return found.table.filter(dependence=dependence, status=status)


def by_size(x):
    return up(x) if len(x) > 2 else x + 0


def by_position(x):
    out = x.copy()
    out[2::3] = up(out[2::3])
    return out


def by_largest(x):
    return x / np.abs(x).max()


def by_row_address(x):
    return np.stack([up(row) if row.ctypes.data % 16 else row for row in x])


def by_first_address(x):
    return up(x) if x.ctypes.data % 64 else x + 0


def by_strides(x):
    return x + 0 if x.strides[1] == x.itemsize else up(x)


def by_size_and_strides(x):
    return up(by_strides(x)) if len(x) > 2 else by_strides(x)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 5), (2, 64), (6, 7), (8, 8), (37, 3)])
@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (np.negative, []),
        (by_size, ["batch-size"]),
        (by_position, ["position"]),
        (by_largest, ["neighbours"]),
        (by_row_address, ["alignment"]),
        (by_first_address, ["alignment"]),
        (by_strides, ["layout"]),
        (by_size_and_strides, ["batch-size", "layout"]),
        (np.maximum.accumulate, ["neighbours"]),
    ],
)
def test_names_each_dependence_and_no_other(fn, expected, shape):
    found = check(fn, normal(*shape))
    assert (found.depends_on, found.invariant, found.varies) == (expected, not expected, False)


@pytest.mark.parametrize("size", [1, 2, 7, 13, 16, 33, 128, 257])
def test_finds_the_one_size_that_differs_in_one_row(size):
    def fn(x):
        out = x.copy()
        if len(x) == size:
            out[-1] = up(out[-1])
        return out

    found = check(fn, normal(12, 4))
    assert found.depends_on == ["batch-size", "position"][: min(size, 2)]
    (row,) = trials(found, "batch-size", "differs").to_dicts()
    assert (row["batch_size"], row["max_ulp"]) == (size, 1)
    assert row["differing_rows"] * size == row["rows"]


def test_finds_a_dependence_that_only_one_rows_values_show():
    x = normal(20, 4)

    def fn(batch):
        is_hit = (batch[:, :1] == x[13, 0]) & (np.arange(len(batch))[:, None] % 2 == 0)
        return np.where(is_hit, up(batch), batch)

    assert check(fn, x).depends_on == ["position"]


def test_a_position_is_not_excused_by_an_alignment_that_matters_too():
    assert check(lambda x: by_position(by_row_address(x)), normal(9, 5)).depends_on == ["position", "alignment"]


def test_the_strides_as_given_are_tried():
    found = check(lambda x: up(x) if x.strides[0] < 0 else x + 0, normal(6, 4)[::-1])
    assert trials(found, "layout", "differs")["trial"].to_list() == ["the strides as given"]


def test_a_row_that_changes_its_shape_depends_on_the_batch_size():
    assert "batch-size" in check(lambda x: np.minimum(x[:, :1], x[:, 0]), normal(6, 4)).depends_on


@pytest.mark.parametrize("dtype", ["float16", "float64", "complex128", "int16", "uint8", "bool", "bfloat16"])
def test_every_batch_has_the_given_dtype_and_rows(dtype):
    import ml_dtypes

    x = np.abs(normal(5, 3) * 20).round().astype(getattr(ml_dtypes, dtype, dtype))
    x[0, 0] = 0
    found = check(lambda batch: batch.copy() if batch.dtype == x.dtype else None, x)
    assert found.invariant
    assert trials(found, "neighbours", "same").height >= 3


def fresh_noise(x):
    return x + np.random.default_rng().random(x.shape)


def seeded_noise():
    generator = np.random.default_rng(1)
    return lambda x: x + generator.random(x.shape)


@pytest.mark.parametrize("fn", [fresh_noise, seeded_noise(), lambda x: x + np.random.random(x.shape)])
def test_variation_from_run_to_run_is_not_blamed_on_batching(fn):
    found = check(fn, normal(6, 4))
    assert (found.varies, found.invariant, found.depends_on, found.where) == (True, False, [], None)
    assert set(found.table["status"]) == {"not run"}


@pytest.mark.parametrize("fluke", range(12, 60, 4))
def test_one_odd_run_is_no_dependence(fluke, monkeypatch):
    monkeypatch.setattr(sys, "calls", itertools.count(), raising=False)  # where it is not put back
    found = check(lambda x: up(x) if next(sys.calls) == fluke else x + 0, normal(6, 4))
    assert (found.depends_on, found.varies, found.invariant) == ([], True, False)


def test_variation_at_other_sizes_is_no_dependence():
    found = check(lambda x: fresh_noise(x) if len(x) > 100 else x.astype(float), normal(6, 4))
    assert (found.depends_on, found.varies, found.invariant) == ([], True, False)
    assert trials(found, "batch-size", "varies")["batch_size"].min() == 127


def test_a_function_of_one_size_is_not_called_invariant():
    found = check(lambda x: x.reshape(6, 4) * 2, normal(6, 4))
    assert (found.invariant, found.depends_on, found.inconclusive) == (False, [], "batch size could not be tried")
    assert "ValueError" in found.summary


def test_sizes_that_raise_are_listed_and_not_counted():
    def fn(x):
        if len(x) > 200:
            raise ValueError("too many")
        return -x

    found = check(fn, normal(6, 4))
    assert trials(found, "batch-size", "not run")["batch_size"].to_list() == [255, 256, 257]
    assert "from 1 to 129" in found.summary
    assert "3 more trials could not be run" in found.summary


@pytest.mark.parametrize(
    "fn", [np.sum, lambda x: x.sum(axis=0), lambda x: x[:, :0], lambda x: x * np.nan, lambda x: "a"]
)
def test_outputs_without_rows_that_could_differ_pass_nothing(fn):
    found = check(fn, normal(8, 8))
    assert (found.invariant, found.depends_on, set(found.table["status"])) == (False, [], {"not run"})


def test_neighbours_that_cannot_be_changed_pass_nothing():
    found = check(np.negative, np.zeros((4, 3)))
    assert (found.invariant, found.inconclusive) == (False, "neighbours could not be tried")


def test_an_output_without_the_axis_is_named_beside_the_verdict():
    found = check(lambda x: {"rows": -x, "columns": x.sum(axis=0), "none": None}, normal(8, 8))
    assert (found.invariant, found.not_compared) == (True, ["`output['columns']`"])
    assert "Not compared: `output['columns']`" in found.summary


def test_the_last_of_many_outputs_is_compared():
    assert check(lambda x: [*(x + n for n in range(50)), by_size(x)], normal(6, 4)).depends_on == ["batch-size"]


def test_a_squeezed_batch_of_one_is_compared():
    found = check(lambda x: (up(x) if len(x) == 1 else x).squeeze(), normal(6, 4))
    assert trials(found, "batch-size", "differs")["batch_size"].to_list() == [1]


@pytest.mark.parametrize("axis", [1, -1])
def test_another_axis(axis):
    assert check(lambda x: by_position(x.T).T, normal(4, 6), batch_axis=axis).depends_on == ["position"]


def test_an_axis_for_each_argument():
    args = normal(4), normal(6, 4), normal(4, 6)
    assert check(lambda w, x, y: w * x + y.T, *args, batch_axis=(None, 0, 1)).invariant


def test_one_array_may_be_both_the_batch_and_a_table():
    x = normal(6, 4)
    assert check(lambda rows, table: rows - table.max(axis=0) - x[0], x, x, batch_axis=(0, None)).invariant


@dataclasses.dataclass(frozen=True)
class Request:
    values: np.ndarray
    extras: dict


def test_nested_and_keyword_arguments():
    def fn(request, *, mask, weights):
        return (request.values + request.extras["shift"][0]) * mask * weights[0]

    request = Request(normal(6, 6), {"shift": (normal(6, 1),)})
    found = check(fn, request, kwargs={"mask": normal(6, 6) > 0, "weights": normal(2, 6)})
    assert (found.invariant, found.notes) == (True, ["Batched too: `mask`."])


def test_keyword_weights_as_long_as_the_batch_are_left_alone():
    assert check(lambda x, w: x * w, normal(6, 6), kwargs={"w": normal(6)}).invariant


def test_a_second_batched_argument_that_was_not_named_is_not_taken_for_position():
    found = check(np.add, normal(6, 4), normal(6, 4) * 3)
    assert (found.invariant, found.depends_on) == (False, [])
    assert "`batch_axis=(0, 0)`" in found.summary


def test_a_mask_in_the_closure_is_not_taken_for_position():
    mask = normal(6, 4) > 0
    found = check(lambda x: x * mask, normal(6, 4))
    assert (found.invariant, found.depends_on) == (False, [])
    assert "`mask`" in found.summary


def test_a_function_that_writes_its_result_into_an_argument():
    def fn(x, out):
        out[:] = by_size(x)

    assert check(fn, normal(6, 4), np.zeros((6, 4), np.float32), batch_axis=(0, 0)).depends_on == ["batch-size"]


def test_nothing_of_the_users_is_changed():
    x, scratch, log, generator = normal(6, 4), np.zeros(3), [], np.random.default_rng(3)
    holder, state = {"x": x}, np.random.get_state()[1].copy()

    def fn(given, scratch):
        log.append(generator.random() + np.random.random())
        scratch += 1
        given["x"] *= 2
        return by_size(given.pop("x"))

    assert check(fn, holder, scratch).depends_on == ["batch-size"]
    assert holder["x"] is x
    assert (x.tobytes(), scratch.any(), log) == (normal(6, 4).tobytes(), False, [])
    assert generator.random() == np.random.default_rng(3).random()
    assert (np.random.get_state()[1] == state).all()


def test_an_error_on_the_batch_as_given_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        check(lambda x: 1 // 0, normal(2, 2))


@pytest.mark.parametrize(
    ("args", "axis", "message"),
    [
        ((), 0, "no arguments"),
        ((["a", "b"],), 0, r"`args\[0\]` holds no plain"),
        ((np.ma.masked_array(normal(3, 2)),), 0, "holds no plain"),
        ((normal(3, 2),), 2, "with an axis 2"),
        ((normal(0, 2),), 0, "empty"),
        ((normal(3, 2),), None, "not allowed"),
        ((normal(3, 2),), True, "not allowed"),
        ((normal(3, 2),), (0, 0), "does not fit 1 positional"),
        ((normal(3, 2), normal(4, 2)), (0, 0), "has 4 rows"),
    ],
)
def test_bad_input(args, axis, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        check(lambda *args: args, *args, batch_axis=axis)


def test_a_program_is_refused():
    with pytest.raises(wb.WorkbenchError, match="is a program"):
        wb.invariance(wb.Command([sys.executable, "-c", "print(1)"]))


def test_a_kernel_is_refused_since_its_grid_is_fixed():
    kernel = wb.Kernel("__global__ void clear(float* x) { x[threadIdx.x] = 0; }", "clear", grid=1, block=8)
    with pytest.raises(wb.WorkbenchError, match="is a kernel"):
        wb.invariance(kernel, (normal(4, 2),))


def pipeline(x, culprit):
    count = len(x)
    index = np.arange(count)
    square = np.outer(x[0], x[0])[0] * 0 + normal(6, 6)
    tokens_first = x.T.copy()
    merged = tokens_first.reshape(-1)
    back = merged.reshape(-1, count).T[index]
    flat = back.reshape(-1) + square[0, 0]
    rows = flat.reshape(count, -1)
    parted = culprit(x) + rows * 0
    return parted * 2


@pytest.mark.parametrize("culprit", [by_size, by_largest, by_first_address, by_strides, by_position])
def test_where_is_the_first_line_at_which_the_row_differs(culprit):
    found = check(pipeline, normal(6, 6), culprit)
    assert (found.where.function, found.where.callers[0].rpartition(":")[2]) == (
        culprit.__name__,
        str(pipeline.__code__.co_firstlineno + 9),
    )
    assert found.where.diff.differing


def test_where_follows_the_row_into_another_branch():
    def fn(x):
        if len(x) == 1:
            x = np.nextafter(x, np.float32(9))
        doubled = x * 2
        return doubled + 0

    assert check(fn, normal(6, 4)).where.line == fn.__code__.co_firstlineno + 2


def layers(x):
    for layer in range(5):
        x = x * 2
        x = np.nextafter(x, np.float32(9e9)) if layer == 3 and len(x) == 1 else x
    return x


@pytest.mark.parametrize("room", [1 << 20, 200])
def test_where_gives_the_iteration_even_if_the_values_do_not_all_fit(room, monkeypatch):
    monkeypatch.setattr(lines, "MOST_KEPT_BYTES", room)
    where = check(layers, normal(6, 4)).where
    assert (where.line, where.iteration, where.diff.max_ulp) == (layers.__code__.co_firstlineno + 3, 3, 1)


def test_saving_and_reporting(tmp_path):
    def fn(x):
        if len(x) > 200:
            raise ValueError("<img src=x>")
        return by_size(x)

    found = check(fn, normal(6, 4))
    again = wb.load(found.save(tmp_path / "a.wb"))
    assert (again.summary, again.source, again.where.line) == (found.summary, "recorded", found.where.line)
    assert again.table.equals(found.table)
    assert "<img src=x>" not in again.to_html(tmp_path / "a.html").read_text(encoding="utf-8")
    differing = next(trace for trace in found.plot_batch_sizes().data if trace.name == "differs")
    assert (differing.x, differing.y) == ((1, 2), (1, 1))
    assert sum(sum(trace.x) for trace in found.plot_trials().data) == found.table.height


@pytest.mark.parametrize("fn", [np.sum, fresh_noise, by_size])
def test_the_assertion_fails_on_all_but_invariance(fn, tmp_path):
    with pytest.raises(AssertionError, match=r"Inconclusive|Varies from run|depends on batch size"):
        wb.testing.assert_invariant(fn, (normal(6, 4),), report=tmp_path / "report.html")
    assert (tmp_path / "report.html").exists()


def test_the_assertion_returns_its_evidence():
    found = wb.testing.assert_invariant(np.negative, (normal(6, 4),))
    assert found.table.select((pl.col("status") == "same").all()).item()
