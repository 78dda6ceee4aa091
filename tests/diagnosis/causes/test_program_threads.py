"""Threads of a native program, which a busy machine may run in the same order every time."""

import platform
import shutil
import subprocess

import pytest

import workbench as wb

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")]

PROGRAM = """
#include <omp.h>
#include <cmath>
#include <cstdio>
#include <vector>
int main() {
  int size = 4000;
  std::vector<double> x(size), parts(omp_get_max_threads());
  for (int i = 0; i < size; ++i) x[i] = std::sin(i * 0.01) * std::exp(i %% 7);
  double total = 0;
  for (int step = 0; step < 6; ++step) {
    total = step / 3.0;
    %s
    std::printf("step %%d total %%.17g\\n", 1000 * step, total);
  }
}
"""
REDUCTION = """
#pragma omp parallel for reduction(+ : total)
    for (int i = 0; i < size; ++i) total += x[i];
"""
IN_PLACE = """
#pragma omp parallel for
    for (int i = 1; i < size - 1; ++i) x[i] += 1e-3 * (x[i - 1] + x[i + 1] - 2 * x[i]);
    for (double value : x) total += value;
"""
IN_ORDER = """
#pragma omp parallel for
    for (int i = 0; i < size; ++i) parts[omp_get_thread_num()] += x[i];
    for (double part : parts) total += part;
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def built(loop):
        (tmp_path / "solver.cpp").write_text(PROGRAM % loop)
        subprocess.run(["c++", "-g", "solver.cpp", "-fopenmp", "-o", "solver"], cwd=tmp_path, check=True)
        return wb.Command(["./solver"], cwd=tmp_path)

    return built


def test_a_reduction_is_never_reproducible(build):
    found = wb.diagnose(build(REDUCTION))
    assert found.causes == ["rounding-order"]
    assert "the relative gap is at most" in found.findings[0].explanation
    assert found.findings[0].where.text == "#pragma omp parallel for reduction(+ : total)"


def test_an_update_in_place_is_not_rounding_and_one_thread_is_no_fix(build):
    found = wb.diagnose(command := build(IN_PLACE))
    assert found.causes == ["race" if platform.machine() == "x86_64" else "unknown"]
    assert "last digits" not in found.findings[0].explanation
    assert found.findings[0].where.text == "#pragma omp parallel for"
    assert wb.try_fixes(command, diagnosis=found).best is None


def test_partial_sums_added_in_order_are_sound(build):
    assert wb.diagnose(build(IN_ORDER)).verdict == "reproducible"
