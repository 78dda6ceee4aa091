"""Whether a parallel region can synchronize, read from a library that is never run."""

import platform
import shutil
import subprocess

import pytest

from workbench.diagnosis.causes.machine_code import never_synchronizes
from workbench.execution.programs.native_lines import function_names, functions_in

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(shutil.which, ["gcc", "nm", "objdump"])), reason="needs GCC"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64"),
]

HEAD = """
#include <math.h>
#include <stdlib.h>
static double x[999], total, other, (*volatile callback)(double);
static int count, last;
static __attribute__((noinline)) void add(int i) { total += x[i]; }
static __attribute__((noinline)) void add_atomically(int i) {
#pragma omp atomic
  total += x[i];
}
double use(void) { return total + other + count + last + x[5]; }
"""
PLAIN = {
    "in_place": ("", "x[i] = sin(x[i - 1]);"),
    "lost_update": ("", "count += x[i] > 0;"),
    "plain_callee": ("", "add(i);"),
}
SYNCHRONIZING = {
    "reduction": ("reduction(+ : total)", "total += x[i];"),
    "two_reductions": ("reduction(+ : total, other)", "total += x[i], other -= x[i];"),
    "critical": ("", '_Pragma("omp critical") total += x[i];'),
    "exchange": ("", "x[i] = __atomic_exchange_n(&last, i, __ATOMIC_RELAXED);"),
    "dynamic": ("schedule(dynamic)", "x[i] += 1;"),
    "atomic_callee": ("", "add_atomically(i);"),
    "library_call": ("", "x[i] = rand();"),
    "indirect_call": ("", "x[i] = callback(i);"),
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_only_plain_reads_and_writes_count_as_never_synchronizing(level, tmp_path):
    source = HEAD + "".join(
        f"void {name}(void) {{\n#pragma omp parallel for {clause}\nfor (int i = 1; i < 999; ++i) {{ {body} }} }}\n"
        for name, (clause, body) in (PLAIN | SYNCHRONIZING).items()
    )
    library = tmp_path / "loops.so"
    words = ["gcc", level, "-fopenmp", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(words, input=source, text=True, check=True)
    regions = [code.start for code, name in functions_in(library).items() if "_omp_fn" in name]
    found = {function_names(library, [start])[0]: never_synchronizes(library, start) for start in regions}
    assert found == dict.fromkeys(PLAIN, True) | dict.fromkeys(SYNCHRONIZING, False)
