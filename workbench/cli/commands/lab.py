"""Copy the notebooks into a folder of yours, and open the tour in JupyterLab.

examples:
  workbench lab
  workbench lab ~/determinism -- --no-browser --port 8890

A notebook that is already there is never overwritten; delete one to get it afresh.
The notebooks as shipped are marked as trusted, so that their widgets outlast a reload.
Words after -- go to JupyterLab, which listens on 127.0.0.1 only.
"""

from __future__ import annotations

import argparse
import os
import re
import sqlite3
import sys
from pathlib import Path

from workbench.cli import terminal
from workbench.cli.answer import Answer, ExitCode
from workbench.core.errors import WorkbenchError
from workbench.core.installation import bundled

_TOUR = "00_tour.ipynb"
_OURS = re.compile(r"0\d_\w+|template")  # in a checkout, the folder may hold others
_SETTINGS = Path(__file__).parents[1] / "jupyter"
"""Defaults that turn off the pop-up about Jupyter's news, which no option of the command line does."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(passes_on=True)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("workbench-notebooks"), help="default: %(default)s"
    )
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")


def execute(given: argparse.Namespace) -> Answer:
    from workbench.core.files import replacing

    folder, copied, edited = given.folder, [], []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in sorted(bundled("notebooks").glob("*.ipynb")):
            target, content = folder / notebook.name, notebook.read_bytes()
            if not os.path.lexists(target):
                with replacing(target) as file:
                    file.write(content)
                copied.append(notebook.name)
            elif not target.is_file() or target.read_bytes() != content:
                edited.append(notebook.name)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot copy the notebooks to {folder}: {error.strerror}. Name another folder."
        ) from error
    summary = f"Notebooks copied to {folder}: {len(copied)}."
    if edited:
        summary += f" Kept your own {', '.join(edited)}."
    if not given.copy_only:
        _trust_our_notebooks()
        folders = os.environ.get("JUPYTER_CONFIG_PATH"), str(_SETTINGS)
        os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, folders))
        terminal.write(summary, sys.stderr)
        os.execv(sys.executable, jupyterlab_command(folder, given.passed_on))  # so that Ctrl-C is JupyterLab's
    return Answer(ExitCode.OK, summary, details={"folder": folder, "copied": copied, "kept": edited})


def _trust_our_notebooks() -> None:
    """JupyterLab shows no widget in a reopened notebook that has an unsigned output. An edited copy gets no trust."""
    import nbformat
    from nbformat.sign import NotebookNotary

    try:
        notary = NotebookNotary()
        for path in bundled("notebooks").glob("*.ipynb"):
            if _OURS.fullmatch(path.stem):
                notary.sign(nbformat.read(path, as_version=nbformat.NO_CONVERT))
        notary.store.close()
    except (OSError, ValueError, sqlite3.Error) as error:
        terminal.write(f"The notebooks could not be marked as trusted ({error}). Use Trust Notebook.", sys.stderr)


def jupyterlab_command(folder: Path, extra: list[str]) -> list[str]:
    defaults = {
        "--ip": "127.0.0.1",
        "--ServerApp.root_dir": folder.absolute(),
        "--LabApp.default_url": f"/lab/tree/{_TOUR}",
    }
    chosen = {word.partition("=")[0] for word in extra}  # JupyterLab refuses an option that is given twice
    words = [f"{name}={value}" for name, value in defaults.items() if name not in chosen]
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in chosen  # usual in a container
    return [sys.executable, "-m", "jupyterlab", *words, *(["--allow-root"] if as_root else []), *extra]
