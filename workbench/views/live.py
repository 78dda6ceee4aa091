"""A terminal or a live widget is no file to pass around, so its line to paste must work as it stands."""

from __future__ import annotations

from dataclasses import replace

from workbench.core.result import Result
from workbench.diagnosis.fixes.result import Fix, Fixes
from workbench.diagnosis.investigation.result import Investigation


def with_whole_fixes(result: Result) -> Result:
    if isinstance(result, Fixes) and (best := _whole(result.best)) is not None:
        return replace(result, best=best, tried=[best if fix == result.best else fix for fix in result.tried])
    if isinstance(result, Investigation):
        return replace(result, findings=[replace(each, fix=_whole(each.fix)) for each in result.findings])
    return result


def _whole(fix: Fix | None) -> Fix | None:
    return fix and replace(fix, shareable_code=fix.code)
