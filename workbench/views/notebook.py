"""A notebook as one HTML file that shows its figures with the network off."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from workbench.core.errors import WorkbenchError
from workbench.core.files import PathLike, as_path, replacing
from workbench.views import palette, report, theme
from workbench.views.widget_stills import PLOTLY, WIDGET_FIGURES, replace_widgets

__all__ = ["STORED_FIGURE", "WIDGET_FIGURES", "export_notebook", "figure_outputs", "read", "replace_widgets", "run"]

STORED_FIGURE = {"determinism-workbench": "figure"}
"""The metadata of one of our figures that is stored as a PNG. Unlike a user's picture, it follows the dark theme."""

_TEMPLATE = """{% extends 'lab/index.html.j2' %}
{% block html_head_js %}{% endblock %}
{% block html_head_js_mathjax %}{% endblock %}
{% block html_head_js_mermaidjs %}{% endblock %}
{% block html_head_css %}{{ super() }}
<style media="screen and (prefers-color-scheme: dark)">
{% include 'static/theme-dark.css' %}
{{ resources.dark_figures | safe }}
.wb-stored-figure img { filter: {{ resources.darken }}; }
</style>
<style>{{ resources.styles | safe }}</style>
{% endblock %}
{% block data_png scoped %}
{% if output.metadata == resources.stored_figure %}<div class="wb-stored-figure">{{ super() }}</div>
{% else %}{{ super() }}{% endif %}
{% endblock %}
{% block body_footer %}<script>
for (const table of document.querySelectorAll(".jp-RenderedHTMLCommon table:not(.wb-table *)")) {
  const { width } = table.style, PAPER_WIDTH = 560;
  table.style.width = "min-content";
  table.style.setProperty("--zoom-on-paper", Math.min(1, PAPER_WIDTH / table.offsetWidth));
  table.style.width = width;
}
</script>
{{ resources.figure_scripts | safe }}{{ super() }}{% endblock %}"""


def export_notebook(notebook: PathLike, html_path: PathLike, *, execute: bool = False) -> Path:
    """Write a saved notebook as one HTML file that needs no network. The notebook is left as it is.

    A live widget appears as the result that it opened with; to export a later one, display
    `bench.result.show()` in a cell. With `execute=True` the cells are run first, in a fresh kernel.

    Examples
    --------
    >>> import nbformat
    >>> nbformat.write(nbformat.v4.new_notebook(), "notes.ipynb")
    >>> export_notebook("notes.ipynb", "notes.html").name
    'notes.html'
    """
    from nbconvert import HTMLExporter

    source, target = as_path(notebook), as_path(html_path)
    document = read(source)
    if target.suffix == ".ipynb" or target.resolve() == source.resolve():
        raise WorkbenchError(f"The export would overwrite the notebook {target}: name an .html file.")
    if execute:
        run(document, source.parent)
    replace_widgets(document)
    figures = figure_outputs(document)
    for output in figures:
        output.data = {"text/html": report.figure_element(json.dumps(output.data[PLOTLY]))}
    resources = {
        "figure_scripts": report.figure_scripts() if figures else "",
        "styles": report.style_sheet("tables.css") + report.style_sheet("notebook.css"),
        "dark_figures": theme.DARK_FIGURES_CSS,
        "darken": palette.DARKEN,
        "stored_figure": STORED_FIGURE,
        "metadata": {"name": source.stem, "path": str(source.parent)},
    }
    html, _ = HTMLExporter(raw_template=_TEMPLATE, embed_images=True).from_notebook_node(document, resources)
    with replacing(target) as file:
        file.write(html.encode("utf-8", errors="backslashreplace"))
    return target


def read(path: Path) -> NotebookNode:
    try:
        document = nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)
        nbformat.validate(document, relax_add_props=True)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}. Name a saved .ipynb file.") from error
    except Exception as error:  # nbformat lets all sorts of errors out on JSON of another shape
        raise WorkbenchError(
            f"{path} is not a notebook, or is damaged ({str(error).partition(chr(10))[0][:120]}). "
            "Name an .ipynb file that JupyterLab can open."
        ) from error
    return document


def run(document: NotebookNode, folder: Path) -> None:
    """Run the cells in a fresh kernel of this Python, in `folder`, and keep their outputs."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    with tempfile.TemporaryDirectory() as private:
        manager = AsyncKernelManager(
            # With no folders to search, a "python3" kernel of another environment cannot be picked up.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=os.path.join(private, "kernel.json"),
            transport="ipc" if os.name == "posix" else "tcp",
        )
        client = NotebookClient(document, km=manager, record_timing=False)
        try:
            client.execute(cwd=str(folder), cleanup_kc=True)
        except (CellExecutionError, DeadKernelError) as error:
            raise WorkbenchError(f"The notebook stopped early. Fix this and try again.\n{error}") from error


def figure_outputs(document: NotebookNode) -> list[Any]:
    outputs = (output for cell in document.cells for output in cell.get("outputs", []))
    return [output for output in outputs if PLOTLY in output.get("data", {})]
