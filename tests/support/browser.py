"""Headless Chromium. A test module imports the `chromium` fixture, and opens pages with `visit`."""

import os
import shutil
from contextlib import contextmanager
from functools import cache as once
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from deploy.local import Unavailable, cache, conda

DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 800}

AXE = "axe-core@4.14.1"
_FLAGS = [
    "--disable-background-networking",
    "--no-proxy-server",
    # Not even the browser's own services can then leave this machine.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_CHARTS_ARE_DRAWN = "() => [...document.querySelectorAll('[data-figure]')].every(e => e.querySelector('.main-svg'))"


@contextmanager
def launched():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("there is no chromium on PATH; on Debian, `apt-get install chromium`")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


# Not for the session: while Playwright is open its event loop runs, and no other test could start one.
@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@contextmanager
def visit(browser, url, viewport=DESKTOP, headers=None, clock=False, **options):
    """Playwright's page, with its charts drawn. Fails afterwards on a console error, a dialog or an outside request."""
    faults = []

    def keep_to_the_server(route):
        if urlsplit(route.request.url).netloc == urlsplit(url).netloc:
            route.continue_()
        else:
            faults.append(f"outside request: {route.request.url}")
            route.abort()

    def on_console(message):
        if message.type == "error":
            faults.append(f"console: {message.text} at {message.location['url']}")

    def on_dialog(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with browser.new_context(viewport=viewport, extra_http_headers=headers or {}, **options) as context:
        context.route("**/*", keep_to_the_server)
        page = context.new_page()
        page.on("console", on_console)
        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        if clock:
            page.clock.install()
        page.goto(url)
        drawn(page)
        yield page
    if faults:
        pytest.fail("\n".join(faults))


def drawn(page):
    """Waits for the page and its charts, as after a click that loads another view."""
    page.wait_for_load_state()
    page.wait_for_function(_CHARTS_ARE_DRAWN)


def follow(page, target):
    """Clicks a locator, or the first match of a selector, and waits for the view that it opens."""
    with page.expect_navigation():
        (page.locator(target).first if isinstance(target, str) else target).click()
    drawn(page)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def serious_faults(page):
    """What axe-core finds, as the rule and the first element that breaks it."""
    page.evaluate(_axe_source())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [(each["id"], each["nodes"][0]["html"][:200]) for each in found if each["impact"] in ("serious", "critical")]


@once
def _axe_source():
    def install(folder):
        npm = Path(shutil.which("npm") or conda.provide("node", ["nodejs 22.*"]) / "bin/npm")
        command = [npm, "install", "--ignore-scripts", "--no-audit", "--prefix", folder, AXE]
        cache.run_step(command, {"PATH": f"{npm.parent}{os.pathsep}{os.environ['PATH']}"})

    try:
        return (cache.provide("axe", AXE, install) / "node_modules/axe-core/axe.min.js").read_text()
    except Unavailable as error:
        pytest.skip(str(error))
