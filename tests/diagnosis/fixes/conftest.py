import dataclasses
from pathlib import Path

import pytest

import workbench as wb
from workbench.diagnosis.causes.result import Finding


@pytest.fixture(scope="session")
def naming():
    """Makes a diagnosis with these causes, which spares a test the experiments."""
    stored = wb.load(Path(__file__).parents[2] / "released" / "v1" / "diagnosis.wb")

    def make(*causes, **fields):
        findings = [Finding(cause, "the output", "It varies.", f"Mend the {cause}.") for cause in causes]
        return dataclasses.replace(stored, findings=findings, **fields)

    return make
