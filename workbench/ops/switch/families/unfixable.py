"""Calls that are known to vary, and for which we have no fixed order."""

from __future__ import annotations

from typing import Any, NoReturn

from workbench.ops.switch.route import AnyCallable, Route, Unfixable


def _neighbours(original: AnyCallable, triangulation: Any) -> NoReturn:
    raise Unfixable(
        "it lists each vertex's neighbours in the order in which threads arrive, and CloughTocher2DInterpolator "
        "adds them up in that order. SciPy has both on the host."
    )


ROUTES = (
    Route("Delaunay.vertex_neighbor_vertices", "cupyx.scipy.spatial:Delaunay.vertex_neighbor_vertices", _neighbours),
)
