import re

import pytest
from playwright.sync_api import expect

import rainlytics_nb as rl
from tests.logs import get_rows, make_beacon, make_view, write_delivery
from tests.widgets.actions import (
    run_code,
)
from tests.widgets.lab import start_jupyter_lab, wait_until


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with start_jupyter_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def shared_notebook(lab):
    """One page and one kernel for all the tests, because each takes seconds to start."""
    # Sites use progress=False: ipywidgets raises a page error if a progress bar closes before it has rendered.
    with lab.run_cells("import rainlytics_nb as rl\ndemo = rl.demo(requests=60_000, progress=False)") as notebook:
        yield notebook


@pytest.fixture
def notebook(shared_notebook):
    """The shared notebook. Afterwards, asserts that the page stayed on loopback and raised no error."""
    viewport = shared_notebook.page.viewport_size
    yield shared_notebook
    shared_notebook.page.set_viewport_size(viewport)
    assert any(url.startswith("ws://127.0.0.1") for url in shared_notebook.urls)
    assert (shared_notebook.external_urls, shared_notebook.errors) == ([], []), "\n".join(shared_notebook.errors)


def expect_point_count(panel, count):
    """Assert that the panel's last line has `count` points."""
    expect(panel.locator(".mark-line path").last).to_have_attribute(
        "d", re.compile(rf"^M[^L]+(L[^L]+){{{count - 1}}}$")
    )


def get_center(mark):
    box = mark.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_pointer_shifts_period_zooms_and_filters(notebook, demo):
    notebook.run_code("demo.dashboard()")
    page, trend = notebook.page, notebook.page.locator(".rl-trend")

    def expect_visitors(site):
        visitors = site.overview()["visitors"].iloc[0]
        expect(page.locator("[data-name=visitors] .rl-value")).to_have_text(f"{visitors:,}")
        notebook.wait_until_rendered()

    expect_point_count(trend, 90)
    page.get_by_label("Period", exact=True).select_option(label="August 2026")
    expect_point_count(trend, 31)
    page.get_by_role("button", name="Later period").click()
    expect_point_count(trend, 30)
    expect_visitors(demo.during("2026-09"))

    days = trend.locator(".mark-rect path")
    page.mouse.move(*get_center(days.nth(19)))
    expect(page.locator("#vg-tooltip-element")).to_contain_text("2026-09-20")
    page.mouse.down()
    page.mouse.move(*get_center(days.nth(9)))
    page.mouse.up()
    expect_point_count(trend, 11)
    zoomed_site = demo.during("2026-09-10", "2026-09-20")
    expect_visitors(zoomed_site)

    page.locator(".rl-pages").get_by_role("button", name="/pricing/").click()
    expect_visitors(zoomed_site.where(path="/pricing/"))
    page.get_by_role("button", name="Remove filter: Page is /pricing/").click()
    expect_visitors(zoomed_site)

    notebook.open_tab("Audience")
    page.mouse.click(*get_center(page.locator(".rl-hours .role-mark.mark-rect").last.locator("path").first))
    expect(page.locator(".rl-chip")).to_have_text([re.compile("^Weekday"), re.compile("^Hour of day")])


def test_keyboard_navigation_theme_and_width(notebook):
    notebook.run_code("demo.dashboard()")
    page, title = notebook.page, notebook.page.locator(".rl-trend h3")
    expect(title).to_have_text("Visitors by day")

    def press_keys(control, *keys):
        notebook.wait_until_rendered()
        control.focus()
        for key in keys:
            page.keyboard.press(key)

    press_keys(page.get_by_label("Period", exact=True), "ArrowDown")
    expect(title).to_have_text("Visitors by hour")
    press_keys(page.locator("[data-name=visitors]"), "Tab", "Enter")
    expect(title).to_have_text("Visits by hour")
    expect(page.locator("[data-name=visits]")).to_be_focused()
    press_keys(page.get_by_role("tab", name="Pages"), "ArrowRight", "Enter")
    press_keys(page.locator(".rl-channels").get_by_role("button", name="Direct"), "Enter")
    expect(page.locator(".rl-channels button.rl-list-row")).to_have_count(1)
    expect(page.locator(".rl-channels button.rl-list-row")).to_be_focused()
    press_keys(page.get_by_role("button", name="Add a filter"), "Enter")
    press_keys(page.get_by_role("textbox", name="Value"), "/", "Enter")
    expect(page.locator(".rl-chip")).to_have_text(["Channelis Direct", "Pageis /"])

    trend = page.locator(".rl-trend svg")
    expect(trend.locator("text").first).to_have_attribute("fill", "#59636e")
    notebook.set_theme("Dark")
    expect(trend.locator("text").first).to_have_attribute("fill", "#b7bec7")
    page.set_viewport_size({"width": 520, "height": 1900})
    expect(trend).to_have_attribute("width", re.compile(r"^[23]\d\d$"))
    assert page.locator(".rl-workspace").evaluate("box => box.scrollWidth <= box.clientWidth")
    notebook.set_theme("Light")


def test_log_text_is_escaped_in_lists_chips_code_and_downloads(notebook, lab):
    markup = "=<img src=x onerror=alert(1)>"
    path = f"/$a$/{markup}"
    logs = write_delivery(lab.directory / "logs", [make_view("a", path), make_beacon("a", (markup, path))])
    notebook.run_code("site = rl.logs('logs', progress=False)\ndisplay(site.dashboard(), site.explorer())")
    page, events = notebook.page, notebook.page.locator(".rl-beacon_ranking")
    notebook.open_tab("Events")
    events.get_by_role("button", name="Show code").click()
    events.get_by_role("button", name=markup).click()
    expect(page.locator(".rl-chip bdi")).to_have_text([f"is {path}", f"is {markup}"])
    expect(events.locator("pre")).to_contain_text(path)
    assert get_rows(run_code(events.locator("pre").inner_text(), rl.logs(logs)), "page", "event") == [(path, markup)]

    page.get_by_role("group", name="Split by").get_by_role("button", name="Event", exact=True).click()
    expect(page.locator(".rl-explore table")).to_contain_text(markup)
    with page.expect_download() as download:
        page.locator(".rl-explore").get_by_role("button", name="CSV").click()
    expected_path = (
        rl.logs(logs).explore("visitors", "views", by=["path", "event"]).rl.save(lab.directory / "saved.csv")
    )
    assert download.value.path().read_bytes() == expected_path.read_bytes()
    expect(page.locator(".rl-workspace :is(img, mjx-container)")).to_have_count(0)


def test_later_changes_supersede_slow_result(notebook, lab):
    cell = """
import pathlib, time
picker, periods = rl.PeriodPicker(demo), []

def block_on_august(site):
    periods.append(str(site.period))
    if periods[-1] == "August 2026":
        pathlib.Path("started").touch()
        while picker.site.period != site.during("2026-09").period:
            time.sleep(0.01)
    return " then ".join(periods[1:])

display(picker, picker.show(block_on_august))"""
    notebook.run_code(cell)
    page = notebook.page
    period = page.get_by_label("Period", exact=True)
    period.select_option(label="August 2026")
    wait_until((lab.directory / "started").exists)
    expect(page.locator(".rl-panel.rl-busy")).to_have_count(1)
    period.select_option(label="July 2026")
    expect(page.get_by_label("From", exact=True)).to_have_value("2026-07-01")
    period.select_option(label="September 2026")
    expect(page.locator(".rl-panel")).to_have_text("'August 2026 then September 2026'")
