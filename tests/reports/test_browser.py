"""The HTML file in a browser, and a report in JupyterLab and in an exported notebook."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.reports.readers import read_pdf_pages
from tests.widgets.lab import start_jupyter_lab

_COUNT_RENDERED_IMAGES = "images => images.filter(image => image.complete && image.naturalWidth > 300).length"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with start_jupyter_lab(tmp_path_factory.mktemp("lab")) as jupyter_lab:
        yield jupyter_lab


@pytest.fixture
def open_offline(lab):
    """Return a function that opens a file offline, and returns the page with its errors and network requests."""
    with lab.browser.new_context(offline=True) as context:

        def open_file(path):
            page, errors = context.new_page(), []
            page.route("http*://**", lambda route: route.abort())
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or errors.append(request.url))
            page.on("console", lambda message: message.type == "error" and errors.append(message.text))
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.goto(path.as_uri())
            return page, errors

        yield open_file


def test_html_needs_no_network_and_shows_tooltips(report_paths, open_offline):
    page, errors = open_offline(report_paths["html"])
    page.locator(".rl-is-interactive svg").hover(position={"x": 400, "y": 100})
    expect(page.locator("#vg-tooltip-element")).to_contain_text("2026-09-1")
    expect(page.locator("#vg-tooltip-element")).to_be_visible()
    assert errors == []


def test_html_fits_a_360_pixel_viewport(report_paths, open_offline):
    page, _ = open_offline(report_paths["html"])
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_selector(".rl-is-interactive")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_html_prints_with_its_chart_and_no_orphaned_heading(report_paths, open_offline, tmp_path):
    page, _ = open_offline(report_paths["html"])
    headings = page.locator("h2").all_inner_texts()
    page.pdf(path=tmp_path / "printed.pdf", prefer_css_page_size=True)
    pages = read_pdf_pages(tmp_path / "printed.pdf")
    assert "14 Sep" in pages[0]
    for page_text in pages:
        lines = [line for line in page_text.splitlines() if not line.endswith(f"/ {len(pages)}")]
        assert lines[-1] not in headings


CELLS = [
    'import rainlytics_nb as rl\nsite = rl.demo(requests=60_000).during("2026-09")',
    "site.trend().rl.chart()",
    'site.report(sections=["summary", "trend", "pages"])',
]


def test_report_renders_in_jupyterlab_and_its_styles_are_scoped(lab):
    with lab.run_cells(CELLS[0], "site.pageviews(limit=2)", CELLS[2]) as notebook:
        report_element = notebook.page.locator(".rl-report")
        expect(report_element.locator("h1")).to_have_css("font-size", "36px")
        expect(report_element.locator("tbody tr").nth(1)).to_have_css("background-color", "rgba(0, 0, 0, 0)")
        is_inside_report = notebook.page.evaluate(
            """() => {
                const sheet = [...document.styleSheets].find(item => item.ownerNode.textContent.includes(".rl-report"));
                const selectors = rules => [...rules].flatMap(rule => rule.selectorText ?? selectors(rule.cssRules));
                return [...document.querySelectorAll(selectors(sheet.cssRules).join())]
                    .map(element => element.closest(".rl-report") !== null);
            }"""
        )
        assert set(is_inside_report) == {True}


def test_exported_notebook_shows_its_charts_offline(open_offline, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    (exported := tmp_path / "exported.html").write_text(
        HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8"
    )

    page, _ = open_offline(exported)

    assert page.locator(".jp-RenderedSVG img").evaluate_all(_COUNT_RENDERED_IMAGES) == 1
    assert page.locator(".rl-chart-block img:visible").evaluate_all(_COUNT_RENDERED_IMAGES) == 1
