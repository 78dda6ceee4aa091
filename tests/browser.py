"""Headless Chromium, and a real JupyterLab for it to drive."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

# JupyterLab may first show the notebook that was open last.
_KERNEL_IS_IDLE = """path => {
    const shown = window.jupyterapp?.shell.currentWidget;
    const isLoaded = shown?.context?.isReady && (path ?? location.pathname).endsWith(shown.context.path);
    return isLoaded && shown.sessionContext?.session?.kernel?.status === 'idle';
}"""
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def chromium(width=1280, height=800):
    """A page whose `outside` lists the requests that tried to leave this machine, and `errors` its errors."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(120_000)
        page.outside, page.errors = [], []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.route(
            lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
            lambda route: (page.outside.append(route.request.url), route.abort()),
        )
        yield page
        browser.close()


@contextmanager
def jupyterlab(folder):
    """Serves `folder`, and yields a function from a notebook's name to its address."""
    private, token = folder / ".jupyter", secrets.token_hex(16)
    for plugin, settings in _SETTINGS.items():
        file = private / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    folders = {f"JUPYTER_{name}_DIR": str(private) for name in ("CONFIG", "DATA", "RUNTIME")}
    folders["JUPYTERLAB_SETTINGS_DIR"] = str(private / "settings")
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with (private / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=os.environ | folders, stdout=log, stderr=log)
    try:
        address = _wait_for_address(private, server)
        yield lambda name: f"{address}doc/tree/{name}?token={token}"
    finally:
        server.terminate()
        server.wait(60)


def _wait_for_address(private, server):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        if "is running at" in (private / "log").read_text():
            return json.loads(next(private.glob("jpserver-*.json")).read_text())["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(private / 'log').read_text()}")


def write_notebook(path, *sources):
    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


def run_all_cells(page, address):
    page.goto(address)
    page.wait_for_function(_KERNEL_IS_IDLE, arg=address.partition("?")[0])
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
