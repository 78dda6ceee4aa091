"""Remakes `data/` on a GPU: `python -m workbench.recordings [NAME ...]`."""

from __future__ import annotations

import argparse
import functools
import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path

from workbench import cases
from workbench.catalogue import algorithms, atlas
from workbench.core.devices import require_cupy
from workbench.core.errors import WorkbenchError
from workbench.core.installation import bundled


def recorders() -> dict[str, Callable[[Path], None]]:
    """What can be recorded, by its place below `data/`. Each takes that place."""
    found: dict[str, Callable[[Path], None]] = {
        f"algorithms/{name}": functools.partial(_record_algorithm, name) for name in algorithms.names()
    }
    for case in pkgutil.iter_modules(cases.__path__):
        module = importlib.import_module(f"{cases.__name__}.{case.name}")
        if hasattr(module, "record"):
            found[f"cases/{case.name}"] = functools.partial(_record_case, module.record)
    return found | {"atlas": atlas.record}


def _record_algorithm(name: str, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    algorithms.get(name)._record().save(place.with_suffix(".wb"))


def _record_case(record: Callable[[Path], None], place: Path) -> None:
    place.mkdir(parents=True, exist_ok=True)
    record(place)


def main() -> None:
    parser = argparse.ArgumentParser(description="Remake the GPU recordings that the workbench ships.")
    parser.add_argument("names", nargs="*", help="beginnings of names, such as algorithms/atomic_sum or cases/")
    parser.add_argument("--into", type=Path, default=bundled("data"), help="the folder to write (default: data/)")
    options = parser.parse_args()
    available = recorders()
    for wanted in options.names:
        if not any(name.startswith(wanted) for name in available):
            parser.error(f"no recording begins with {wanted!r}: choose from {', '.join(available)}")
    try:
        require_cupy("Recording")
        for name, record in available.items():
            if name.startswith(tuple(options.names or [""])):
                record(options.into / name)
                print(f"recorded {name}")
    except WorkbenchError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
