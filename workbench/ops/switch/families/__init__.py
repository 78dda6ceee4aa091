"""The calls that the switch intercepts. A family is one file with a tuple `ROUTES`, named below."""

import importlib

from workbench.ops.switch.route import Route

_FAMILIES = (
    "scans",
    "add_at",
    "assignment",
    "histograms",
    "labels",
    "sparse_products",
    "sparse_duplicates",
    "unfixable",
)

ROUTES: tuple[Route, ...] = tuple(
    route for family in _FAMILIES for route in importlib.import_module(f"{__name__}.{family}").ROUTES
)
