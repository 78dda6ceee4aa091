"""JupyterLab as `workbench lab` starts it, and what a user does there."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager

from tests.browser import _KERNEL_IS_IDLE, _wait_for_address

_NOTEBOOK = "jupyterapp.shell.currentWidget"


@contextmanager
def workbench_lab(folder):
    """With none of the user's settings. Yields a function from a notebook's name to its address."""
    private, token = folder / ".jupyter", secrets.token_hex(16)
    private.mkdir()
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_SETTINGS_DIR")
    options = [
        "--no-browser",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with (private / "log").open("w") as log:
        command = [sys.executable, "-m", "workbench", "lab", folder, "--", *options]
        environment = os.environ | dict.fromkeys(names, str(private))
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        address = _wait_for_address(private, server)
        yield lambda name: f"{address}doc/tree/{name}?token={token}"
    finally:
        server.terminate()
        server.wait(60)


def open_notebook(page, address):
    page.goto(address)
    page.wait_for_function(_KERNEL_IS_IDLE)


def command(page, name, **arguments):
    page.evaluate("async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, arguments])


def run_cell(page, index, source=None):
    page.wait_for_function(_KERNEL_IS_IDLE)
    if source is not None:
        script = f"([at, text]) => {_NOTEBOOK}.content.model.cells.get(at).sharedModel.setSource(text)"
        page.evaluate(script, [index, source])
    page.evaluate(f"at => {{ {_NOTEBOOK}.content.activeCellIndex = at }}", index)
    command(page, "notebook:run-cell")


def clear_cell(page, index):
    page.evaluate(f"at => {_NOTEBOOK}.content.model.cells.get(at).outputs.clear()", index)


def save_and_reload(page):
    command(page, "docmanager:save")
    page.reload()
    page.wait_for_function(_KERNEL_IS_IDLE)


def click(bench, label):
    bench.get_by_role("button", name=label, exact=True).click()


def evaluate_in_kernel(page, expression):
    script = f"""async (value) => {{
        const {{ kernel }} = {_NOTEBOOK}.sessionContext.session;
        const reply = await kernel.requestExecute({{ code: '', user_expressions: {{ value }} }}).done;
        const answer = reply.content.user_expressions.value;
        return answer.data?.['text/plain'] ?? `${{answer.ename}}: ${{answer.evalue}}`;
    }}"""
    return page.evaluate(script, expression)
