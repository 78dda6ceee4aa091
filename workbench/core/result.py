"""What every result can do: say where it came from, show itself, and be saved."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from workbench.core import records, storage
from workbench.core.files import PathLike, as_path
from workbench.core.privacy import tree_without_secrets
from workbench.core.provenance import Provenance, Source


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result(ABC):
    """Subclasses are dataclasses with these same options. Their fields are what `save` stores."""

    kind: ClassVar[str]
    """Names the result in a saved file, and its module in `workbench.views`."""

    provenance: Provenance

    @property
    def source(self) -> Source:
        """ "measured" (it ran here), "recorded" (a saved measurement) or "simulated"."""
        return self.provenance.source

    @property
    @abstractmethod
    def summary(self) -> str:
        """The finding, in one sentence."""

    def save(self, path: PathLike) -> Path:
        """Write one `.wb` file that `workbench.load` reads. An older file is replaced only by a whole one."""
        target = as_path(path)
        storage.write(target, self.kind, tree_without_secrets(records.to_tree(self)))
        return target

    def to_html(self, path: PathLike) -> Path:
        """Write a report: one HTML file that shows its figures with the network off."""
        return _views("report").write_report(self._view("page"), as_path(path))

    def show(self) -> None:
        """Display the whole report, with its figures, in a notebook."""
        _views("report").show(self._view("page"))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary} [{self.provenance.describe()}]>"

    def _repr_html_(self) -> str:
        return _views("report").card(self._view("page"))

    def _view(self, name: str, *args: Any, **options: Any) -> Any:
        """Call `workbench.views.<kind>.<name>(self, ...)`."""
        return getattr(_views(self.kind), name)(self, *args, **options)


def _views(module: str) -> Any:
    """The one upward import, made lazily so that measuring never loads plotly."""
    return importlib.import_module(f"workbench.views.{module}")
