import subprocess
import sys

import pytest

import workbench

DRAWING = {"anywidget", "ipywidgets", "nbconvert", "plotly"}


def modules_after(code):
    script = f"import sys, workbench as wb; {code}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_importing_the_package_loads_nothing_heavy():
    assert not modules_after("pass") & {"cupy", "numpy", "polars", *DRAWING}


def test_measuring_host_code_loads_neither_cupy_nor_plots():
    assert not modules_after("repr(wb.repeat(float, runs=2))") & {"cupy", *DRAWING}


def test_starting_a_program_with_remedies_loads_neither_cupy_nor_polars():
    assert not modules_after("import workbench.cli.commands.fix, workbench.diagnosis.fixes.applying") & {
        "cupy",
        "polars",
    }


@pytest.mark.parametrize("name", workbench.__all__)
def test_every_public_name_exists(name):
    assert getattr(workbench, name) is not None
