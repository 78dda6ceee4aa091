"""The one rule for whether a difference is within a relative and an absolute tolerance."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass

import numpy as np

from workbench.core.errors import WorkbenchError, brief


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
                raise WorkbenchError(f"{name}={brief(value)} is not allowed: give a number from 0 up, such as 1e-6.")

    @classmethod
    def given(cls, rtol: float | None, atol: float | None) -> Tolerance | None:
        """For options whose default, None, demands equal bits."""
        return None if rtol is None and atol is None else cls(*(0.0 if each is None else each for each in (rtol, atol)))

    def allows(self, magnitudes: np.ndarray, gaps: np.ndarray) -> bool:
        """`magnitudes` are of the smaller value of each pair, so that the order of two sides does not count."""
        return not self.excess(magnitudes, gaps).any()

    def excess(self, magnitudes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Each gap over the gap allowed: 0 if it is within the tolerance, and infinite if it is not finite."""
        with np.errstate(all="ignore"):
            allowed = float(self.atol) + float(self.rtol) * magnitudes
            is_within = (gaps == 0) | (np.isfinite(gaps) & (gaps <= allowed))
            return np.where(is_within, 0, np.nan_to_num(gaps / allowed, nan=np.inf, posinf=np.inf))

    def __str__(self) -> str:
        return f"rtol={float(self.rtol):g}, atol={float(self.atol):g}"
