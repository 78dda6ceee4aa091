"""A report of compute-sanitizer is clean only if all of it was understood."""

import pytest

from workbench.diagnosis.causes.evidence import Status
from workbench.diagnosis.causes.experiments.sanitizer import judge
from workbench.diagnosis.known_causes import Cause

READ = "Invalid __global__ read of size 4"
RACE = "Race reported between Write access at"
NO_ERRORS, ONE_ERROR = "ERROR SUMMARY: 0 errors", "ERROR SUMMARY: 1 error"
ONE_HAZARD = "RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)"
IN_A_LIBRARY = f"Error: {RACE} void cub::Scan<(int)8>(int *)+0x20"


def judged(lines, tool="memcheck"):
    return judge(tool, "".join(f"========= {line}\n" for line in ["COMPUTE-SANITIZER", *lines]))


@pytest.mark.parametrize(
    ("place", "kernel"),
    [
        ("gather(float *)+0x70 in /src/a.cu:3", "gather"),
        ("0x70 in gather", "gather"),
        ("0x00000070 in gather(float*, int)", "gather"),
        ("0x70 in /src/cublas_test/a.cu:3:void ns::gather<float>(float *)", "ns::gather<float>"),
        (r"0x70 in C:\src\a.cu:3:gather(float *)", "gather"),
        ("void (anonymous namespace)::gather<(int)8>(float *)+0x70", "gather"),
        ("mat::gather(float *)+0x70", "mat::gather"),
    ],
)
def test_the_kernel_is_read_in_every_layout(place, kernel):
    found = judged([READ, f"    at {place}", "    by thread (0,0,0) in block (0,0,0)", ONE_ERROR])
    assert (found.cause, found.subject) == (Cause.OUT_OF_BOUNDS, f"the kernel `{kernel}`")
    for severity in ("Error: ", "ERROR: ", ""):
        found = judged([f"{severity}{RACE} {place}", ONE_HAZARD], "racecheck")
        assert (found.cause, found.subject) == (Cause.RACE, f"the kernel `{kernel}`")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([], "without a summary"),
        (["A layout to come", "ERROR SUMMARY: 12 errors"], "12 errors that could not be read"),
        ([ONE_HAZARD], "1 error that"),
        ([ONE_ERROR, NO_ERRORS], "1 error that"),
        ([IN_A_LIBRARY, "RACECHECK SUMMARY: 1 hazard displayed (9 errors, 0 warnings)"], "8 errors that"),
        ([READ, "    somewhere", NO_ERRORS], READ),
        (["Target application returned an error", NO_ERRORS], "returned an error"),
        (["Internal Sanitizer Error: no memory", NO_ERRORS], "Internal Sanitizer Error"),
        (["Error: Device not supported.", ONE_ERROR], "does not support"),
    ],
)
def test_what_was_not_understood_is_not_clean(lines, words):
    found = judged(lines)
    assert (found.status, found.cause) == (Status.NOT_RUN, None)
    assert words in found.conclusion


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        ([NO_ERRORS], "in shared memory."),
        ([f"WARN: {RACE} 0x10 in k", "RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)"], "shared memory."),
        ([IN_A_LIBRARY, "    and Read access at void cub::Scan<(int)8>(int *)+0x30", ONE_HAZARD], "`cub::Scan`."),
    ],
)
def test_a_clean_report(lines, ending):
    found = judged(lines, "racecheck")
    assert (found.status, found.cause) == (Status.RAN, None)
    assert found.conclusion.endswith(ending)
