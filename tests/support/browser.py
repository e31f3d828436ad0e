"""A real Chromium with the outside world blocked, and a real JupyterLab to open in it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.kernel import wait_until

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    """Playwright's sync API keeps an event loop running, so this must end before tests that start their own."""
    path = os.environ.get("CHROMIUM") or next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        pytest.skip("Chromium is not on PATH, and CHROMIUM does not name it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-quic"]
        )


def offline_page(browser, **options):
    page = browser.new_context(viewport={"width": 1300, "height": 1000}, **options).new_page()
    page.errors, page.blocked = [], []
    page.on("pageerror", lambda error: "/static/" in str(error.stack) or page.errors.append(error))  # Not Lab's own.
    page.route(
        lambda url: url.startswith("http") and urlsplit(url).hostname != "127.0.0.1",
        lambda route: (page.blocked.append(route.request.url), route.abort()),
    )
    return page


def write_notebook(path, *cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel), path)


def write_outputs(path, *pages):
    """A notebook that was run, and whose cells each showed one of these texts of HTML."""
    outputs = (nbformat.v4.new_output("display_data", {"text/html": html}) for html in pages)
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[one]) for one in outputs]), path)


class Lab:
    def __init__(self, page, folder):
        self.page, self.folder, self._token = page, folder, secrets.token_hex()
        homes = {
            f"JUPYTER{name}_DIR": str(folder / ".jupyter")
            for name in ("_CONFIG", "_DATA", "_RUNTIME", "LAB_SETTINGS", "LAB_WORKSPACES")
        }
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
            *(
                f"--IdentityProvider.token={self._token}",
                "--LabApp.news_url=None",
                "--LabApp.extension_manager=readonly",
            ),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        command = [sys.executable, "-m", "jupyterlab", *options]
        self._process = subprocess.Popen(command, cwd=folder, env=os.environ | homes, stderr=subprocess.DEVNULL)
        wait_until(lambda: any(file.stat().st_size for file in folder.glob(".jupyter/jpserver-*.json")))
        self._url = json.loads(next(folder.glob(".jupyter/jpserver-*.json")).read_text())["url"]

    def open(self, *cells, name="test.ipynb"):
        if cells:
            write_notebook(self.folder / name, *cells)
        self.page.goto(f"{self._url}lab/tree/{name}?token={self._token}")
        self.wait_for_kernel()

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)", [name, arguments]
        )

    def run_cell(self, index):
        self.page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)
        self.command("notebook:run-cell")

    def start_cell(self, index):
        """Does not wait for it to end."""
        self.page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)
        self.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")

    def restart_kernel(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.wait_for_kernel()

    def close(self):
        self._process.terminate()
        self._process.wait()
