"""Run the documented beacon script in Chromium, and check the metrics computed from its logged requests."""

import re
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from rainlytics_nb.model.rules import DOWNLOAD_EXTENSIONS
from tests.logs import CHROME, get_only_row, get_rows, make_request, to_epoch_ms
from tests.widgets.lab import CHROMIUM_ARGS

(SCRIPT,) = re.findall(
    r"```js\n(.*?)```", (Path(__file__).parents[1] / "docs/beacon-script.md").read_text("utf-8"), re.S
)
TERM = "50% off, a;b c+d é"
# The viewport is 500 pixels high. "localhost" is the same server, used as an external host.
PAGES = {
    "/long": '<div style="height: 5000px"></div>',
    "/search": f'<ol data-search-term="{TERM}" data-search-results="0"></ol>',
    "/links": """
        <a href="http://me:pw@localhost:PORT/away?token=secret#top" onclick="return false"><b>away</b></a>
        <a href="http://localhost:PORT/tool.ZIP" onclick="return false">tool</a>
        <a href="/my%20guide.pdf?key=1">guide</a> <a href="/export" download onclick="return false">export</a>
        <a href="mailto:ann@mail.example" onclick="return false">mail</a> <a href="/long">inside</a>""",
}


class PageHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, port = self.path.partition("?")[0], str(self.server.server_port)
        page = (
            f'<!doctype html><script defer src="/site-events.js"></script><body style="margin: 0">{PAGES.get(path, "")}'
        )
        status, content_type, body = {
            "/_rainlytics": (204, "text/plain", ""),
            "/site-events.js": (200, "text/javascript", SCRIPT),
            "/my%20guide.pdf": (200, "application/octet-stream", "text"),
        }.get(path, (200, "text/html; charset=utf-8", page.replace("PORT", port)))
        timestamp = to_epoch_ms("12:00") + int(1000 * (time.monotonic() - self.server.started))
        options = {
            "host": self.headers["Host"],
            "agent": self.headers["User-Agent"],
            "referrer": self.headers["Referer"],
        }
        self.server.records.append(
            make_request("reader", self.path, timestamp, status=status, type=content_type, **options)
        )
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        # Headless Chromium's user agent counts as a bot, and a per-page override misses requests sent on unload.
        browser = playwright.chromium.launch(executable_path=chromium, args=[*CHROMIUM_ARGS, f"--user-agent={CHROME}"])
        yield browser
        browser.close()


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), PageHandler) as server:
        server.records, server.started = [], time.monotonic()
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        yield server
        server.shutdown()


@pytest.fixture
def page(browser, server):
    base_url = f"http://127.0.0.1:{server.server_port}"
    with browser.new_context(base_url=base_url, viewport={"width": 800, "height": 500}) as context:
        yield context.new_page()


@pytest.fixture
def wait_for_site(server, page, create_site):
    """Return a function that waits for `beacon_count` beacons, and opens the logged requests as a site."""

    def count_beacons():
        return sum(record["cs-uri-stem"] == "/_rainlytics" for record in server.records)

    def open_site(beacon_count):
        deadline = time.monotonic() + 30
        while count_beacons() < beacon_count and time.monotonic() < deadline:
            page.wait_for_timeout(20)
        assert count_beacons() == beacon_count
        return create_site(*server.records)

    return open_site


def scroll_to(page, top):
    page.evaluate("top => new Promise(done => { addEventListener('scroll', () => done()); scrollTo(0, top) })", top)


def test_engagement_reports_maximum_scroll_depth_and_duration(page, wait_for_site):
    page.clock.install()
    page.goto("/long")
    scroll_to(page, 2500)
    scroll_to(page, 0)
    page.clock.fast_forward(45_000)
    page.goto("/好")
    page.goto("about:blank")
    site = wait_for_site(2)
    assert get_rows(site.reading_depth()) == [("/long", 1, 100, 0, 100), ("/好", 1, 100, 100, 0)]
    assert get_only_row(site.where(event="engagement", path="/long").events(), "value") == 60


def test_single_page_app_reports_engagement_per_path(page, wait_for_site):
    page.goto("/long")
    page.evaluate("history.pushState(null, '', '#part'); history.pushState(null, '', '/next')")
    scroll_to(page, 4500)
    page.goto("about:blank")
    assert get_rows(wait_for_site(2).where(event="engagement").events(), "path", "value") == [
        ("/long", 10),
        ("/next", 100),
    ]


def test_searches_are_counted_once_with_their_result_counts(page, wait_for_site):
    page.goto("/search?q=50%25+off%2C+a%3Bb+c%2Bd+%C3%A9")
    wait_for_site(1)
    page.evaluate("for (const term of ['ann@mail.example', 'order 12345', ' ', 'Rain']) siteEvents.search(term, 4)")
    wait_for_site(2)
    page.goto("/long")
    site = wait_for_site(3)
    assert get_rows(site.searches()) == [(TERM, 1, 0, 1, 0, 1, 0), ("rain", 1, 0, 0, 1, 0, 0)]
    assert get_rows(site.refinements()) == [(TERM, "rain", 1)]


def test_outbound_links_and_downloads(page, wait_for_site, server):
    page.goto("/links")
    page.get_by_text("away").click(button="right")
    for text in ("away", "tool", "export", "mail"):
        page.get_by_text(text).click()
    with page.expect_download():
        page.get_by_text("guide").click()
    page.get_by_text("inside").click()
    site = wait_for_site(5)
    assert get_rows(site.links_out()) == [("localhost/away", 1, 1)]
    assert get_rows(site.downloads()) == [("/export", 1, 1), ("/my guide.pdf", 1, 1), ("localhost/tool.ZIP", 1, 1)]
    assert "secret" not in str(server.records)


def test_custom_events(page, wait_for_site):
    page.goto("/long")
    page.evaluate("siteEvents.send('purchase', 4995, 'SKU-1'); siteEvents.send('inp', 240)")
    site = wait_for_site(2)
    assert get_rows(site.beacon_totals(by="subject")) == [("SKU-1", "purchase", 1, 4995)]
    assert get_rows(site.where(event="inp").web_vitals()) == [("inp", 240, 1, "needs improvement")]


def test_nothing_is_sent_with_global_privacy_control(page, wait_for_site):
    page.goto("/long")
    page.evaluate("""
        navigator.globalPrivacyControl = true; siteEvents.send('refused');
        navigator.globalPrivacyControl = false; siteEvents.send('allowed')""")
    assert get_rows(wait_for_site(1).beacon_events(), "event") == [("allowed",)]


def test_script_and_log_rules_use_the_same_download_extensions():
    assert f"({DOWNLOAD_EXTENSIONS})" in re.sub(r'" \+\s+"', "", SCRIPT)
