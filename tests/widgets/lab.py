"""Runs JupyterLab on loopback, and controls it with Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from rainlytics_nb.panels import DASHBOARD_TABS

BROWSER_TIMEOUT_MS = 90_000

CHROMIUM_ARGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_OFFLINE_LAB_ARGS = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
_PLUGIN_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
}
_SET_SOURCE_JS = "(source) => jupyterapp.shell.currentWidget.model.sharedModel.cells[0].setSource(source)"
_IS_RENDERED_JS = """
!document.querySelector(".rl-busy") && [...document.querySelectorAll(".rl-chart")].every((chart) => {
  const width = chart.querySelector("svg")?.getAttribute("width");
  return !chart.clientWidth || (width && Math.abs(width - chart.clientWidth) < 90);
})"""


@dataclass
class Notebook:
    """One open notebook, with its own kernel."""

    page: Page
    #: The URL of every request and socket that the page has tried to open.
    urls: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def external_urls(self):
        return [url for url in self.urls if not _is_local_url(url)]

    def execute_command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, arguments]
        )

    def run_code(self, source):
        """Replace the source of the notebook's only cell, and run it in the same kernel."""
        self.execute_command("notebook:clear-all-cell-outputs")
        self.page.evaluate(_SET_SOURCE_JS, source)
        self.execute_command("notebook:run-all-cells")

    def wait_until_rendered(self):
        """Wait until no panel is busy and every chart is rendered at its container's width."""
        expect(self.page.locator(".rl-workspace .rl-heading h3").first).to_be_visible()
        self.page.wait_for_function(_IS_RENDERED_JS)

    def open_tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()
        expect(self.page.locator(f".rl-{DASHBOARD_TABS[name][0].name} h3")).to_be_attached()
        self.wait_until_rendered()

    def set_theme(self, name):
        self.execute_command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


@dataclass
class JupyterLab:
    directory: Path
    url: str
    token: str
    browser: Browser
    _notebook_ids: count = field(default_factory=count)

    @contextmanager
    def run_cells(self, *cells, width=1300, height=1900, scale=1):
        """Open a new notebook with the code cells `cells`, and run them."""
        name = f"notebook-{next(self._notebook_ids)}"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        document = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel)
        nbformat.write(document, self.directory / f"{name}.ipynb")
        viewport = {"width": width, "height": height}
        with self.browser.new_context(viewport=viewport, device_scale_factor=scale, locale="en-GB") as context:
            context.set_default_timeout(BROWSER_TIMEOUT_MS)
            notebook = Notebook(page := context.new_page())
            context.on("request", lambda request: notebook.urls.append(request.url))
            context.route(lambda url: not _is_local_url(url), lambda route: route.abort())
            page.on("websocket", lambda socket: notebook.urls.append(socket.url))
            page.on("pageerror", lambda error: notebook.errors.append(error.stack or str(error)))
            page.goto(f"{self.url}lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
            page.wait_for_function(
                "globalThis.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
            )
            page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
            notebook.execute_command("notebook:run-all-cells")
            yield notebook
            page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")


@contextmanager
def start_jupyter_lab(directory):
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no `chromium` on PATH to drive JupyterLab.")
    expect.set_options(timeout=BROWSER_TIMEOUT_MS)
    token = secrets.token_hex()
    with _start_server(directory, token) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGS)
        yield JupyterLab(directory, url, token, browser)
        browser.close()


@contextmanager
def _start_server(directory, token):
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_SETTINGS_DIR", "IPYTHONDIR")
    directories = {name: directory / f".{name.lower()}" for name in names}
    for plugin, settings in _PLUGIN_SETTINGS.items():
        path = directories["JUPYTERLAB_SETTINGS_DIR"] / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += ["--expose-app-in-browser", *_OFFLINE_LAB_ARGS]
    environment = {**os.environ, **{name: str(path) for name, path in directories.items()}, "JUPYTER_TOKEN": token}
    log_path = directory / "server.log"
    with log_path.open("w") as output:
        server = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=output)
    try:
        # The server writes its URL to a JSON file, and then this HTML file.
        ready_path = directories["JUPYTER_RUNTIME_DIR"] / f"jpserver-{server.pid}-open.html"
        wait_until(lambda: ready_path.exists() or server.poll() is not None, log_path.read_text)
        assert server.poll() is None, log_path.read_text()
        yield json.loads((directories["JUPYTER_RUNTIME_DIR"] / f"jpserver-{server.pid}.json").read_text())["url"]
    finally:
        server.terminate()
        server.wait()


def wait_until(predicate, get_message=str):
    deadline = time.monotonic() + BROWSER_TIMEOUT_MS / 1000
    while not predicate():
        assert time.monotonic() < deadline, f"Timed out after {BROWSER_TIMEOUT_MS} ms. {get_message()}"
        time.sleep(0.02)


def _is_local_url(url):
    parts = urlsplit(url)
    return parts.scheme in ("blob", "data") or parts.hostname == "127.0.0.1"
