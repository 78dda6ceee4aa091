import numpy as np
import pytest

import workbench as wb
from tests.execution.targets.test_kernel import TOTAL, total
from tests.widgets.screen import labelled, line_of, parts, press, text_of

ON_THE_HOST = np.ones(4, np.float32), np.zeros(1, np.float32), 4


def test_the_shape_and_the_defines_are_controls(bench_for):
    kernel = total(defines={"SCALE": 1, "MODE": "fast"})
    bench = bench_for(kernel, ON_THE_HOST, kwargs={"grid": (4, 2)}, over={"block": [64, 256]})
    assert list(bench.controls) == ["grid", "block", "shared_bytes", "SCALE", "MODE", "exact_atomics", "budget", "runs"]
    assert labelled(bench, "grid").get_state()["value"] == "4 x 2"
    for name, typed, value in [
        ("grid", "1e3", 1000),
        ("grid", "16x2 x 3", (16, 2, 3)),
        ("grid", "(8, 8)", (8, 8)),
        ("grid", "1,024", 1024),
        ("SCALE", "010", "010"),
        ("SCALE", "1e3", "1e3"),
        ("SCALE", " 2", 2),
    ]:
        bench.controls[name].value = typed
        assert bench.controls[name].value == value


@pytest.mark.parametrize(("typed", "message"), [("64 x 32", "the limit is 1,024"), ("1.5", "block='1.5' is not")])
def test_an_illegal_launch_names_the_limit(bench_for, typed, message):
    bench = bench_for(total(), ON_THE_HOST)
    labelled(bench, "block").value = typed
    press(bench, "Run")
    assert message in text_of(bench)
    assert "wb-illegal" in labelled(bench, "block")._dom_classes
    labelled(bench, "block").value = "64"
    assert "wb-illegal" not in labelled(bench, "block")._dom_classes


def test_the_order_tab_does_not_point_to_capture_order(bench_for):
    bench = bench_for(total(), ON_THE_HOST)
    bench.result = wb.repeat(float, runs=2)
    (remark,) = (part.value for part in parts(bench) if "holds no order" in str(getattr(part, "value", "")))
    assert "Capture" not in remark


def test_a_kernel_has_no_button_that_would_only_refuse(bench_for):
    with pytest.raises(wb.WorkbenchError, match=r"run.*sweep.*diagnose.*audit"):
        bench_for(total(), ON_THE_HOST, over={"block": [64, 256]}).run("invariance")


def test_an_illegal_value_to_sweep_is_refused_at_once():
    with pytest.raises(wb.WorkbenchError, match="the limit is 1,024"):
        wb.Workbench(total(), ON_THE_HOST, over={"block": [256, 2048]})


@pytest.mark.slow
@pytest.mark.nvrtc
def test_a_compile_error_shows_with_its_line(bench_for):
    bench = bench_for(total(defines={"SCALE": 1}), ON_THE_HOST)
    labelled(bench, "SCALE").value = "two"
    press(bench, "Run")
    with pytest.raises(wb.WorkbenchError):
        bench.wait()
    assert 'source.cu(7): error: identifier "two" is undefined' in text_of(bench)


@pytest.mark.gpu
def test_every_button_works_on_a_kernel(notebook):
    bench = notebook(f"""
        import cupy, workbench as wb
        kernel = wb.Kernel({TOTAL!r}, "total", grid=132, block=256, defines={{"SCALE": 1}})
        x, out = cupy.random.default_rng(0).standard_normal(1 << 18, "float32"), cupy.zeros(1, "float32")
        wb.Workbench(kernel, (x, out, x.size), over={{"block": [32, 256]}}, runs=30)
    """)
    press(bench, "Run")
    varying = bench.wait()
    assert (varying.reproducible, varying.order.size) == (False, 132)
    press(bench, "Pin")

    labelled(bench, "grid").value, labelled(bench, "SCALE").value = "1", "2"
    press(bench, "Run")
    steady = bench.wait()
    assert steady.reproducible
    assert steady.parameters == {"grid": 1, "block": 32, "shared_bytes": 0, "SCALE": 2}
    assert notebook(line_of(bench)).digest == steady.digest

    press(bench, "Sweep")
    assert bench.wait().table["reproducible"].to_list() == [True, False]
    labelled(bench, "grid").value = "132"
    press(bench, "Audit")
    audit = bench.wait()
    assert (audit.verdict, [name[:6] for name in audit.culprits["kernel"]]) == ("varies", ["total("])
    assert "is nondeterministic" in text_of(bench)
    assert notebook(line_of(bench)).verdict == "varies"
    press(bench, "Diagnose")
    assert "rounding-order" in bench.wait().causes
    assert notebook("float(out[0])") == 0


@pytest.mark.gpu
def test_the_checkbox_ends_the_spread_and_shows_the_cost(notebook):
    bench = notebook(f"""
        import cupy, workbench as wb
        kernel = wb.Kernel({TOTAL!r}, "total", grid=132, block=256)
        x, out = cupy.random.default_rng(0).standard_normal(1 << 18, "float32"), cupy.zeros(1, "float32")
        wb.Workbench(kernel, (x, out, x.size), runs=30)
    """)
    press(bench, "Run")
    assert bench.wait().max_ulp > 0
    press(bench, "Pin")
    labelled(bench, "exact atomics").value = True
    press(bench, "Run")
    exact = bench.wait()
    assert (exact.reproducible, exact.max_ulp) == (True, 0)
    assert "The pinned result varies, and the new one did not" in text_of(bench)
    assert "× the pinned" in text_of(bench)
    assert notebook(line_of(bench)).digest == exact.digest


@pytest.mark.gpu
def test_invariance_works_on_a_function_that_sizes_its_kernels_grid(notebook):
    source = """__global__ void row_sums(const float* x, float* out, int width) {
      float sum = 0;
      for (int j = 0; j < width; ++j) sum += x[blockIdx.x * width + (gridDim.x < 4 ? j : width - 1 - j)];
      out[blockIdx.x] = sum;
    }"""
    bench = notebook(f"""
        import cupy, workbench as wb
        kernel = wb.Kernel({source!r}, "row_sums", grid=1, block=1)
        def sums(x):
            out = cupy.zeros(len(x), "float32")
            kernel(cupy.ascontiguousarray(x), out, x.shape[1], grid=len(x))
            return out
        x = cupy.random.default_rng(0).standard_normal((16, 256), "float32")
        wb.Workbench(sums, (x,))
    """)
    press(bench, "Invariance")
    assert bench.wait().depends_on == ["batch-size"]
    assert "depends on batch size" in text_of(bench)
    assert notebook(line_of(bench)).depends_on == ["batch-size"]
