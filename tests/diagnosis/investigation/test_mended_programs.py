import pytest

import workbench as wb
from tests.diagnosis.investigation.gallery import PROGRAMS


@pytest.mark.slow
@pytest.mark.parametrize("known", PROGRAMS, ids=lambda each: each.script)
def test_a_mended_program_raises_no_alarm(known, tmp_path):
    if not known.can_run:
        pytest.skip(f"needs {', '.join(known.libraries)}")
    case = wb.investigate(known.written(tmp_path, is_mended=True), progress=False)
    assert known.errors_in(case, tmp_path, is_mended=True) == [], case.evidence.rows()
