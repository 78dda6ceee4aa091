"""Traces made in memory."""

import polars as pl

from workbench.core.provenance import Provenance
from workbench.formats.traces import tables
from workbench.formats.traces.trace import Trace


def trace_of(names, **columns):
    """`names` may be a string, with a letter for each launch."""
    names = pl.Series(list(names) if isinstance(names, str) else names, dtype=pl.String)
    launches = tables.launch_table(pl.DataFrame({"name": names, **columns}))
    return Trace(provenance=Provenance("recorded", "a test"), format="nsys", label="", launches=launches)
