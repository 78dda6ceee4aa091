"""Puts what the scans of all processes found into one result."""

from __future__ import annotations

import dataclasses
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from workbench.core.phrases import counted, listed
from workbench.core.provenance import Provenance
from workbench.formats.runs.layout import Kind, Level
from workbench.formats.runs.reading import RecordedRun
from workbench.measure.location import Location
from workbench.measure.runs import places
from workbench.measure.runs.processes import Unpaired
from workbench.measure.runs.result import RunComparison
from workbench.measure.runs.resuming import lost_state
from workbench.measure.runs.scanning import TABLE, ProcessScan

_SETTINGS = pl.Schema(dict.fromkeys(("setting", "a", "b"), pl.String))
_SEEN = {
    Level.STEP: "batches, outputs, gradients and parameters",
    Level.MODULE: "modules' inputs and outputs, gradients and parameters",
    Level.OPERATION: "all that operations read and wrote",
}


@dataclass
class Conclusion:
    runs: Sequence[RecordedRun]
    labels: list[str]
    provenance: Provenance
    scans: list[ProcessScan]
    workers: list[ProcessScan]
    """Those of loaders' workers. They only tell where a batch went wrong, since they run ahead of what is used."""
    unpaired: list[Unpaired]

    def result(self) -> RunComparison:
        scan = min((each for each in self.scans if each.first), key=_moment, default=None)
        first = self._first(scan) if scan else None
        beyond, rounding = self._beyond_rounding(scan, first) if scan and first else (None, "")
        resume = next((each.pair.resume for each in self.scans if each.pair.resume), None)
        lost = {name: words for each in self.scans for name, words in lost_state(each).items()}
        shortfall, inconclusive = (None, None) if first else (self._shortfall(), self._why_inconclusive())
        steps = _common_steps(self.scans)
        return RunComparison(
            provenance=self.provenance,
            labels=self.labels,
            equal=not (first or shortfall or inconclusive),
            first=first or shortfall,
            beyond_rounding=beyond,
            table=pl.concat([pl.DataFrame(schema=TABLE), *(each.table for each in self.scans)]),
            settings=self._settings(),
            verdict=self._verdict(first, shortfall, inconclusive, steps, list(lost.values())),
            rounding="" if lost else rounding,
            level=self._level.value,
            steps=steps,
            values=sum(each.values for each in self.scans),
            resumed_at=resume and resume.step,
            not_restored=list(lost),
            inconclusive=inconclusive,
            next_commands=list(self._next_commands(scan, beyond or first)) if scan and first else [],
            notes=list(dict.fromkeys(self._notes(scan))),
        )

    @property
    def _level(self) -> Level:
        return min((run.level for run in self.runs), key=list(Level).index)

    @property
    def _is_of_replicas(self) -> bool:
        return len(self.runs) == 1

    def _sides(self, scan: ProcessScan) -> list[str]:
        return [f"rank {scan.pair.a.rank}", f"rank {scan.pair.b.rank}"] if self._is_of_replicas else self._names

    @property
    def _names(self) -> list[str]:
        return [f"`{label}`" for label in self.labels]

    def _located(self, spot: places.Spot, row: dict[str, Any], scan: ProcessScan) -> Location:
        found = places.location(spot, row, scan.pair, " against ".join(self.labels), self.provenance)
        return dataclasses.replace(found, rank=scan.pair.b.rank) if self._is_of_replicas else found

    def _first(self, scan: ProcessScan) -> Location:
        assert scan.first is not None
        row = scan.first.row
        spot = places.first_spot(row, scan.first.step, scan.pair, self._sides(scan))
        if spot.is_from_outside and scan.pair.resume is None:
            own = [each for each in self.workers if each.pair.a.rank == scan.pair.a.rank and each.run().first]
            if (worker := min(own, key=lambda each: each.pair.a.order, default=None)) and worker.first:
                spot = places.first_spot(worker.first.row, worker.first.step, worker.pair, self._names)
                return self._located(spot, worker.first.row | {"step": row["step"]}, worker)
        generators = scan.first.step.filter(~pl.col("equal"), kind=Kind.GENERATOR)
        names = [f"`{name}`" for name in scan.pair.a.described(generators, "name")["name"]]
        if names and spot.site.kind not in (Kind.GENERATOR, Kind.DRAWN_FROM) and scan.pair.resume is None:
            spot = spot._replace(finding=f"{spot.finding}; that step draws other numbers from {listed(names)}")
        return self._located(spot, row, scan)

    def _beyond_rounding(self, scan: ProcessScan, first: Location) -> tuple[Location | None, str]:
        jumping = [(each.rounding.jump, each) for each in self.scans if each.rounding.jump]
        if first.kernel:  # its memory has no type
            return None, ""
        if not jumping:
            widest, gave_up_at = max(each.rounding.widest for each in self.scans), scan.rounding.gave_up_at
            if gave_up_at is not None:
                return (
                    None,
                    f"No jump is beyond rounding, until in step {gave_up_at:,} the runs grow too far apart to tell.",
                )
            return None, f"No jump is beyond rounding: the distance stays within {widest:.0e}." if widest else ""
        (row, before), at = min(jumping, key=lambda pair: (pair[0].row["step"], pair[0].row["order"]))
        site, distance = places.site_of(row, at.pair), row["distance"]
        size = f"{distance:.1e}" if distance is not None and math.isfinite(distance) else None
        if at is scan and not before:
            is_its_own = size is not None and (site.name == first.variable or first.operation is not None)
            return first, f"That is more than rounding: the distance is {size}." if is_its_own else ""
        if size is None:
            finding = f"{places.subject(site)} differs by more than rounding{places.at_line(site)}"
        else:
            subject = places.subject(site).rstrip(",")
            finding = f"the distance jumps from {before:.1e} to {size} at {subject}{places.at_line(site)}"
        found = self._located(places.Spot(site, finding), row, at)
        return found, f"Beyond rounding at {found.moment}: {finding}."

    def _shortfall(self) -> Location | None:
        """Give where one run lacks what the other has."""

        def located(finding: str, step: int | None, rank: int) -> Location:
            title, known_rank = " against ".join(self.labels), rank if rank >= 0 else None
            return Location(provenance=self.provenance, title=title, finding=finding, step=step, rank=known_rank)

        has_results = any(scan.pair.a.has_results for scan in self.scans)
        for side, process in self.unpaired:
            if process.worker < 0 and (process.has_results or not has_results):
                return located(
                    f"only {self._names[side]} has this {'rank' if process.rank > 0 else 'process'}", None, process.rank
                )
        for scan in self.scans:
            ends, errors = scan.reach(), [scan.pair.a.error, scan.pair.b.error]
            if errors[0] != errors[1] and not scan.pair.is_continued:
                side = 0 if errors[0] else 1
                return located(f"{self._sides(scan)[side]} ends with {errors[side]}", ends[side], scan.pair.a.rank)
            if ends[0] != ends[1] and not scan.pair.is_continued:
                short, long = sorted(zip(ends, self._sides(scan), strict=True))
                return located(
                    f"{short[1]} ends, and {long[1]} goes on until step {long[0] - 1:,}", short[0], scan.pair.a.rank
                )
            if row := scan.extra_output:
                run, name = self._sides(scan)[row["site"] is None], places.site_of(row, scan.pair).name
                verb = "saves" if row["kind"] == Kind.SAVED else "returns"
                return located(f"only {run} {verb} `{name}`", row["step"], scan.pair.a.rank)
        return None

    def _why_inconclusive(self) -> str | None:
        for scan in self.scans:
            for label, process in zip(self._sides(scan), (scan.pair.a, scan.pair.b), strict=True):
                if process.failure:
                    return f"the recording of {label} ended early ({process.failure})"
                if process.unread:
                    return f"{label} has no fingerprint of {listed(process.unread)}"
                is_helper = not process.has_results and any(each.pair.a.has_results for each in self.scans)
                if process.steps is None and not (scan.pair.is_continued or is_helper):
                    return f"{label} is still running, or was killed"
            if scan.uncompared_step is not None:
                return f"the values of step {scan.uncompared_step:,} could not be paired"
        return None

    def _verdict(
        self, first: Location | None, shortfall: Location | None, inconclusive: str | None, steps: int, lost: list[str]
    ) -> str:
        resume = next((each.pair.resume for each in self.scans if each.pair.resume), None)
        resumed = f"{self._names[resume.side]} resumes at step {resume.step:,}" if resume else ""
        if first is not None:
            where = f" at {first.moment}" if first.moment else ""
            if self._is_of_replicas:
                return f"The replicas drift apart{where}, against rank {self.scans[0].pair.a.rank}: {first.finding}."
            resumed += f", and has not restored {listed(lost, 7)}" if lost else ""
            return f"{resumed}. The runs diverge{where}: {first.finding}.".removeprefix(". ")
        values = counted(sum(scan.values for scan in self.scans), "recorded value")
        extent = f"{values} of {counted(steps, 'step')}" if steps else values
        ranks = len({scan.pair.b.rank for scan in self.scans}) + (1 if self._is_of_replicas else 0)
        extent += f" on {ranks} ranks" if ranks > 1 else ""
        if inconclusive:
            return f"Inconclusive: no difference in {extent}, but {inconclusive}."
        if shortfall:
            return (
                f"Different: no difference in {extent}, but at {shortfall.moment or 'the start'} {shortfall.finding}."
            )
        if self._is_of_replicas:
            return f"The replicas stay equal: {extent}."
        return f"Equal: no difference in {extent}." + (f" {resumed}." if resume else "")

    def _settings(self) -> pl.DataFrame:
        rows = {
            (name, *(None if each.get(name) is None else str(each[name]) for each in (a, b)))
            for a, b in ((scan.pair.a.settings, scan.pair.b.settings) for scan in self.scans)
            if a and b
            for name in a.keys() | b.keys()
            if a.get(name) != b.get(name) and name != "uses cuDNN"
        }
        return pl.DataFrame(sorted(rows, key=lambda row: str(row).lower()), _SETTINGS, orient="row")

    def _next_commands(self, scan: ProcessScan, where: Location | None) -> Iterator[str]:
        if where is None or where.step is None or where.operation or self._is_of_replicas:
            return
        if Kind.ADDED in scan.pair.a.kinds and Kind.OUTPUT not in scan.pair.a.kinds:
            return
        if all(run.level is Level.OPERATION and run.window.has(where.step) for run in self.runs):
            return
        for side, run in enumerate(self.runs):
            step, folder = where.step - scan.pair.offset(side), f"{run.folder.name}_fine"
            if run.command is None:
                yield f'with wb.record({folder!r}, level="operation", steps="{step}:{step + 1}"):'
            else:
                options = ["--level", "operation", "--steps", f"{step}:{step + 1}"]
                yield shlex.join(["workbench", "record", folder, *options, "--", *run.command])

    def _notes(self, first: ProcessScan | None) -> Iterator[str]:
        if first is None and not self._is_of_replicas and any(Kind.OUTPUT in each.pair.a.kinds for each in self.scans):
            is_throughout = all(run.window == (0, None) for run in self.runs)
            level = self._level if is_throughout else Level.STEP
            unseen = "" if level is Level.OPERATION else " What the script makes of those takes the level `operation`."
            yield f"Compared: {_SEEN[level]}.{unseen}"
        kinds = {kind for each in self.scans for kind in each.table.filter(~pl.col("equal"))["kind"]}
        if kinds == {Kind.GENERATOR} and not any(each.is_sampled for each in self.scans):
            yield "Only the states of generators differ, and no other recorded value."
        if unpaired := sum(scan.unpaired for scan in self.scans):
            yield f"{counted(unpaired, 'value')} that only one run has could not be compared."
        if unused := sum(scan.unused for scan in self.scans):
            yield f"{counted(unused, 'value')} differed, and nothing used them before they were overwritten."
        if any(scan.is_sampled for scan in self.scans):
            yield "The table and the figures hold the steps from the first difference on, and a sample of the others."


def _moment(scan: ProcessScan) -> tuple[Any, ...]:
    """A process without results of its own has no steps, and its difference may come from the others."""
    assert scan.first is not None
    return not scan.pair.a.has_results, scan.first.row["step"], scan.first.row["order"]


def _common_steps(scans: Sequence[ProcessScan]) -> int:
    """Count from the first step that any pair has to the last, since a job may be restarted on the way."""
    return max(max(min(scan.reach()) for scan in scans) - min(scan.pair.first_step for scan in scans), 0)
