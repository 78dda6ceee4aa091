"""The line of an OpenMP region, read from a binary that is never run."""

import shutil
import subprocess

import pytest

from workbench.diagnosis.recorded.native_lines import only_parallel_region

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ["g++", "readelf", "addr2line"])), reason="needs GCC")

LOOP = "#pragma omp parallel for reduction(+ : total)\nfor (int i = 0; i < n; ++i) total += 1.f / (i + 1);\n"
THREAD = "pthread_t other; pthread_create(&other, 0, 0, 0);\n"


@pytest.mark.parametrize(
    ("body", "options", "line"),
    [(LOOP, ["-g"], 3), (LOOP, [], None), (LOOP + LOOP, ["-g"], None), (LOOP + THREAD, ["-g"], None)],
    ids=["one region", "no debug information", "two regions", "a thread of its own"],
)
def test_a_region_is_named_only_where_no_other_threads_can_be_to_blame(body, options, line, tmp_path):
    source = f"#include <pthread.h>\nint main(int n, char**) {{ float total = 0;\n{body}return total; }}"
    (tmp_path / "sum.cpp").write_text(source)
    subprocess.run(["g++", "-O2", "-fopenmp", *options, "sum.cpp", "-o", "sum"], cwd=tmp_path, check=True)
    found = only_parallel_region(tmp_path / "sum")
    assert (found and found[1]) == line
