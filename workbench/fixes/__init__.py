"""What makes it repeat, and at what cost? Start at `verb.py`."""

from workbench.fixes.result import Fixes
from workbench.fixes.verb import try_fixes

__all__ = ["Fixes", "try_fixes"]
