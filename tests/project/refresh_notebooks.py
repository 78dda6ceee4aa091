"""Runs notebooks and stores them as they are committed: figures as PNG, so that GitHub shows them."""

import argparse
import base64
import shutil
import tempfile
from pathlib import Path

import nbformat

from workbench.core.files import replacing
from workbench.views import notebook

FIGURE_WIDTH = 860
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def draw_as_png(outputs):
    import kaleido

    with tempfile.TemporaryDirectory() as folder:
        jobs = [
            {
                "fig": (figure := output.data[notebook.PLOTLY]),
                "path": Path(folder, f"{number}.png"),
                "opts": {"width": FIGURE_WIDTH, "height": figure["layout"].get("height", 400)},
            }
            for number, output in enumerate(outputs)
        ]
        browser = {"mathjax": False, "path": shutil.which("chromium")}
        kaleido.write_fig_from_object_sync(jobs, kopts=browser, cancel_on_error=True)
        for output, job in zip(outputs, jobs, strict=True):
            output.data = {"image/png": base64.b64encode(job["path"].read_bytes()).decode()}
            output.metadata = dict(notebook.STORED_FIGURE)


def refresh(path, *, run, draw):
    document = notebook.read(path)
    if run:
        with tempfile.TemporaryDirectory() as folder:  # what the cells save stays out of the checkout
            notebook.run(document, Path(folder))
    notebook.replace_widgets(document)
    if draw and (figures := notebook.figure_outputs(document)):
        draw_as_png(figures)
    document.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    with replacing(path) as file:
        file.write(f"{nbformat.writes(nbformat.from_dict(document))}\n".encode())
    print(f"{path}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--only", choices=["run", "draw"], help="run where the GPU is, draw where Chromium is")
    options = parser.parse_args()
    for path in options.notebooks:
        refresh(path, run=options.only != "draw", draw=options.only != "run")
