"""Says what differs at a pair of rows, and on which line."""

from __future__ import annotations

from typing import Any, NamedTuple

import polars as pl

from workbench.core.cuda.cxx_names import short_name
from workbench.core.provenance import Provenance
from workbench.formats.runs.layout import Kind, Site
from workbench.formats.traces.names import without_folders
from workbench.measure.location import Location, place_in_words
from workbench.measure.runs.processes import ProcessPair

_SUBJECTS = {
    Kind.INITIAL: "`{}`, before its first use,",
    Kind.SAVED: "`{}`, as it is saved,",
    Kind.BATCH: "the batch (`{}`)",
    Kind.INPUT: "`{}`",
    Kind.OUTPUT: "the output of `{}`",
    Kind.LOSS: "the {}",
    Kind.OUTPUT_GRADIENT: "the gradient that reaches the output of `{}`",
    Kind.GRADIENT: "the gradient of `{}`",
    Kind.PARAMETER: "`{}`, after the optimizer's step,",
    Kind.BUFFER: "the buffer `{}`",
    Kind.LEARNING_RATE: "the {}",
    Kind.HYPERPARAMETERS: "one of the optimizer's {}",
    Kind.OPTIMIZER_STATE: "the {}",
    Kind.SCALER: "the {}",
    Kind.GENERATOR: "the state of the generator `{}`",
    Kind.ADDED: "`{}`",
}
_TOTALS = {
    Kind.INITIAL: "one of the parameters, before its first use,",
    Kind.GRADIENT: "one of the gradients",
    Kind.PARAMETER: "one of the parameters, after the optimizer's step,",
}
_COMPUTED = (Kind.OUTPUT, Kind.GRADIENT, Kind.PARAMETER, Kind.BUFFER)


class Spot(NamedTuple):
    site: Site
    finding: str
    inputs_equal: bool | None = None
    is_from_outside: bool = False
    """Whether the value was made by something that this process's rows do not show, such as a loader's worker."""


def first_spot(row: dict[str, Any], step: pl.DataFrame, pair: ProcessPair, labels: list[str]) -> Spot:
    """Describe the first difference, which `row` of `step` is."""
    site = site_of(row, pair)
    if row["call"] is not None or row["call_b"] is not None:
        return _of_operation(row, step, pair, labels)
    if row["equal"] is None:
        return Spot(site, f"only {labels[row['site'] is None]} has {subject(site).rstrip(',')}{at_line(site)}")
    if site.kind is Kind.OPTIMIZER_STATE and 0 in (row["size"], row["size_b"]):
        return Spot(site, f"{subject(site)} is empty in {labels[row['size_b'] == 0]}")
    if site.is_total and site.kind in _TOTALS and row["size"] != row["size_b"]:
        values = "gradients" if site.kind is Kind.GRADIENT else "parameters"
        sizes = f"{row['size']:,} elements in {labels[0]} and {row['size_b']:,} in {labels[1]}"
        return Spot(site, f"the {values} have {sizes}, as where a layer is added, resized, frozen or not tied")
    for source in step.filter(kind=Kind.READ, digest=row["digest"], equal=False)["source_site"].drop_nulls().head(1):
        if (writer := pair.a.sites[source]).kind is Kind.ALLOCATED:
            finding = f"{subject(site)} holds uninitialized memory, from `{writer.operation}`"
            return Spot(writer, finding + at_line(writer), False)
    finding = f"{subject(site)} differs{_values(row, site, pair)}"
    if site.kind is Kind.INPUT:
        finding = f"`{site.module}` is given another input, made by the code before its call{at_line(site)}"
        return Spot(site, finding, False)
    inputs_equal = True if site.kind in _COMPUTED else None
    finding += " from equal inputs" if site.kind is Kind.OUTPUT else ""
    return Spot(site, finding + at_line(site), inputs_equal, site.kind is Kind.BATCH)


def site_of(row: dict[str, Any], pair: ProcessPair) -> Site:
    return pair.b.sites[row["site_b"]] if row["site"] is None else pair.a.sites[row["site"]]


def subject(site: Site) -> str:
    if site.operation or site.kernel:
        return f"the result of `{_called(site)}`"
    if site.phase == "end":
        return f"`{site.name}`, at the end,"
    return _TOTALS[site.kind] if site.is_total and site.kind in _TOTALS else _SUBJECTS[site.kind].format(site.name)


def at_line(site: Site) -> str:
    """Such as ", in the backward pass of `up`, at train.py:12 (timm/layers/mlp.py:44)"."""
    is_operation = site.operation is not None
    module = f"`{site.module}`" if is_operation and site.module else ""
    words = place_in_words(site.phase if is_operation else None, module, site.file, site.line)
    return f"{words} ({site.library_line})" if site.library_line else words


def location(spot: Spot, row: dict[str, Any], pair: ProcessPair, title: str, provenance: Provenance) -> Location:
    site, process = spot.site, pair.a
    return Location(
        provenance=provenance,
        title=title,
        file=site.file,
        line=site.line,
        function=site.function,
        text=site.text,
        variable=site.name,
        iterations=[row["call"]] if site.kernel and row["call"] is not None else [],
        kernel=site.kernel and without_folders(site.kernel),
        operation=site.operation,
        module=site.module,
        phase=site.phase or None,
        step=None if site.kernel else row["step"],
        rank=process.rank if process.rank >= 0 else None,
        worker=process.worker if process.worker >= 0 else None,
        library_line=site.library_line,
        inputs_equal=spot.inputs_equal,
        finding=spot.finding,
    )


def _of_operation(row: dict[str, Any], step: pl.DataFrame, pair: ProcessPair, labels: list[str]) -> Spot:
    site, side = site_of(row, pair), "" if row["site"] is not None else "_b"
    call = step.filter(pl.col(f"call{side}") == row[f"call{side}"])
    name, where = f"`{_called(site)}`", at_line(site)
    if site.kernel:
        name += f", launch {row[f'call{side}']:,},"
    if call["equal"].is_null().all():
        return Spot(site, f"only {labels[bool(side)]} calls {name.rstrip(',')}{where}")
    differing = call.filter(~pl.col("equal").fill_null(False))
    if (reads := differing.filter(kind=Kind.READ)).height:
        if site.kernel:
            return Spot(site, f"{name} finds other memory, so look at what the host copied to the GPU", False)
        source = reads[f"source_site{side}"][0]
        if source is None:
            return Spot(site, f"{name} reads a value that comes from outside PyTorch's operations{where}", False, True)
        writer = (pair.b if side else pair.a).sites[source]
        if writer.kind is Kind.ALLOCATED:
            finding = f"{name} reads uninitialized memory, from `{writer.operation}`{at_line(writer)}"
            return Spot(writer, finding, False)
        finding = f"{name} reads other values than `{writer.operation}` wrote, or another part of them{where}"
        return Spot(site, finding, False)
    if Kind.DRAWN_FROM in differing["kind"]:
        return Spot(site, f"{name} draws from a generator in another state{where}", False)
    if Kind.ARGUMENTS in differing["kind"]:
        return Spot(site, f"{name} is given other {'arguments' if site.kernel else 'Python numbers'}{where}", False)
    if site.operation == "aten.lift_fresh":
        return Spot(site, f"a tensor is made of other values from Python or NumPy{where}", False)
    return Spot(site, f"{name} is nondeterministic{where}", True)


def _called(site: Site) -> str:
    return site.operation or short_name(site.kernel or "")


def _values(row: dict[str, Any], site: Site, pair: ProcessPair) -> str:
    dtype_b = pair.b.sites[row["site_b"]].dtype
    if row["size"] != row["size_b"]:
        return f" in size ({row['size']:,} and {row['size_b']:,} elements)"
    if site.dtype != dtype_b:
        return f" in type ({site.dtype} and {dtype_b})"
    if site.inner_shape != pair.b.sites[row["site_b"]].inner_shape:
        return " in shape"
    if site.kind is Kind.GENERATOR or None in (row["value"], row["value_b"]):
        return ""
    digits = next((n for n in range(4, 17) if f"{row['value']:.{n}g}" != f"{row['value_b']:.{n}g}"), 17)
    return f" ({row['value']:.{digits}g} and {row['value_b']:.{digits}g})"
