"""The mended twins have a file of their own, so that another worker can take them."""

import pytest

import workbench as wb
from tests.diagnosis.investigation.gallery import PROGRAMS


@pytest.mark.slow
@pytest.mark.parametrize(
    "known", [each for each in PROGRAMS if not each.needs_idle_cores], ids=lambda each: each.script
)
def test_a_program_gets_its_cause_line_and_fix(known, tmp_path):
    if not known.can_run:
        pytest.skip(f"needs {', '.join(known.libraries)}")
    case = wb.investigate(known.written(tmp_path), progress=False)
    assert known.errors_in(case, tmp_path) == [], case.evidence.rows()
