"""The result of surveying CuPy."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.phrases import counted
from workbench.core.result import Result
from workbench.measure import wording

MEASUREMENTS: dict[str, Any] = {
    "call": pl.String,
    "family": pl.String,
    "dtype": pl.String,
    "size": pl.Int64,
    "distinct": pl.Int64,
    "max_ulp": pl.UInt64,
    "relative_spread": pl.Float64,
    "seconds": pl.Float64,
    "distinct_on": pl.Int64,
    "seconds_on": pl.Float64,
    "rerouted": pl.String,
    "error": pl.String,
}

STILL_VARIES, FIXED, IDENTICAL, NOT_RUN = "still varies", "fixed", "identical", "not run"

_VARIED, _VARIED_ON = pl.col("distinct") > 1, pl.col("distinct_on") > 1


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Atlas(Result):
    """What `atlas.run` and `atlas.recorded` return."""

    kind: ClassVar[str] = "atlas"

    runs: int
    """Of each call, dtype and size: this many with the switch off, and as many with it on."""
    measurements: pl.DataFrame
    """A row per `call` (of a `family`), `dtype` and `size`. With the switch off: `distinct` results, their spread
    as `max_ulp` and as `relative_spread` (against the output's largest value), and the median `seconds`. With it on:
    `distinct_on`, `seconds_on` and what was `rerouted`. A row that could not be measured has only its `error`."""
    stopped: str | None = None
    """Why some calls or sizes are missing."""

    @property
    def table(self) -> pl.DataFrame:
        """A row per call: its `verdict`, the size that it `varies_from`, and its `cost` on against off.

        The cost is that of the `largest` size measured, in float32 where the call takes it, and only if
        the switch rerouted the call with success.
        """
        measured = pl.col("error").is_null()
        verdict = (
            pl.when(_VARIED_ON.any())
            .then(pl.lit(STILL_VARIES))
            .when(_VARIED.any())
            .then(pl.lit(FIXED))
            .when(measured.any())
            .then(pl.lit(IDENTICAL))
            .otherwise(pl.lit(NOT_RUN))
        )
        cost = pl.when(pl.col("rerouted").is_not_null()).then(pl.col("seconds_on") / pl.col("seconds"))
        preference = measured, pl.col("size"), pl.col("dtype") == "float32"
        return self.measurements.group_by("call", "family", maintain_order=True).agg(
            verdict=verdict,
            varies_from=pl.col("size").filter(_VARIED | _VARIED_ON).min(),
            varies_in=pl.col("dtype").filter(_VARIED | _VARIED_ON).unique(maintain_order=True),
            max_ulp=pl.col("max_ulp").max(),
            relative_spread=pl.col("relative_spread").max(),
            largest=pl.col("size").filter(measured).max(),
            cost=pl.when(~_VARIED_ON.any()).then(cost.sort_by(*preference, maintain_order=True).last()),
            errors=pl.col("error").count(),
        )

    @property
    def varying(self) -> list[str]:
        """The calls that varied, with the switch off or on."""
        return self._calls(FIXED, STILL_VARIES)

    @property
    def unfixed(self) -> list[str]:
        """The calls that varied with the switch on."""
        return self._calls(STILL_VARIES)

    @property
    def summary(self) -> str:
        varying, unfixed, identical = len(self.varying), len(self.unfixed), len(self._calls(IDENTICAL))
        findings = []
        if varying:
            findings.append(f"{varying:,} of {counted(varying + identical, 'CuPy call')} varied")
            findings.append(f"with the switch on, {f'{unfixed:,} still' if unfixed else 'none'} did")
        elif identical:
            calls = counted(identical, "CuPy call")
            findings.append(f"{calls} gave, at each size and dtype, results {wording.identical_in(self.runs)}")
        if errors := self.measurements["error"].count():
            findings.append(f"{counted(errors, 'measurement')} could not be made")
        if self.stopped:
            findings.append(f"{self.stopped} before the end")
        return "; ".join(findings) + "."

    def search(self, words: str | Sequence[str]) -> Atlas:
        """The calls whose name or family contains the word, or one of the words, in any case."""
        calls = matching(words, self.measurements.select("call", "family").unique(maintain_order=True).rows())
        return dataclasses.replace(self, measurements=self.measurements.filter(pl.col("call").is_in(calls)))

    def to_text(self) -> str:
        """The table, for a terminal."""
        return self._view("text")

    def _calls(self, *verdicts: str) -> list[str]:
        return self.table.filter(pl.col("verdict").is_in(verdicts))["call"].to_list()


def matching(words: str | Sequence[str], calls_and_families: Iterable[tuple[str, str]]) -> list[str]:
    """The calls that some word finds. A word that finds none is an error."""
    rows = list(calls_and_families)
    wanted = [words] if isinstance(words, str) else words
    if not isinstance(wanted, Sequence) or not wanted or not all(isinstance(word, str) for word in wanted):
        raise WorkbenchError(f"{brief(words)} is not allowed: give a word or a list of words, such as 'cumsum'.")
    found: set[str] = set()
    for word in wanted:
        hits = {call for call, family in rows if word.lower() in call.lower() or word.lower() in family.lower()}
        if not hits:
            families = ", ".join(dict.fromkeys(family for _, family in rows))
            raise WorkbenchError(
                f"No call in the atlas matches {brief(word)}. Give part of a call's name, or a family: {families}. "
                "To measure any other call, use workbench.repeat."
            )
        found |= hits
    return [call for call, _ in rows if call in found]
