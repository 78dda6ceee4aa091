"""The first screen of an investigation."""

import polars as pl
import pytest

from workbench.core.provenance import Provenance
from workbench.diagnosis.fixes.result import Fix
from workbench.diagnosis.investigation.result import EVIDENCE, Fault, Investigation


@pytest.mark.parametrize(("edits", "said"), [(0, "runs the unedited script"), (1, "Finding 2 still needs its edit")])
def test_a_command_that_cures_only_some_findings_is_not_called_the_fix(edits, said, tmp_path):
    command = "PYTHONHASHSEED=0 python train.py"
    fix = Fix("hash-seed", True, 5, 5, 1.5, None, "", False, {}, command, command)
    findings = [Fault("process-dependent", "", "", fix=fix), *[Fault("unseeded-rng", "", "")] * edits]
    facts = {"title": "train.py", "verdict": "varies", "runs": 9, "seconds": 1.0, "verification": "Verified."}
    case = Investigation(
        provenance=Provenance.here(), findings=findings, evidence=pl.DataFrame(schema=EVIDENCE), **facts
    )
    page = case.to_html(tmp_path / "case.html").read_text(encoding="utf-8")
    assert said in page
    assert ("with the fix" in page) == (not edits)
    assert page.count("No single line could be named") >= len(findings)
    assert "A run takes 1.50 times" in page  # it has no steps
