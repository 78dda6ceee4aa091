"""Why does it vary? Start at `diagnose.py`."""

from workbench.diagnosis.diagnose import diagnose
from workbench.diagnosis.diagnosis import Diagnosis

__all__ = ["Diagnosis", "diagnose"]
