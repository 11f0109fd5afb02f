"""Charts in notebooks and pages, and text from logs in both."""

import shutil
from urllib.parse import quote

import altair as alt
import pytest
from playwright.sync_api import expect, sync_playwright

import rainlytics_nb as rl
from rainlytics_nb.charts import charts_page, fit_width
from rainlytics_nb.charts.export import enable_offline_renderer
from tests.charts.inspection import get_axis_labels, get_records, get_texts
from tests.logs import make_view, write_delivery

MARKUP = "/</script><img src=x>"
SPECIAL_PATHS = [MARKUP, "/a.b[0]", "/\"'\\", "/${datum}", "/ブログ"]
MIME_TYPE = "application/vnd.vegalite.v5+json"
CHROMIUM = shutil.which("chromium")
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    records = [make_view("ana", quote(path)) for path in [*SPECIAL_PATHS, "/\x01"]]
    return rl.logs(write_delivery(tmp_path_factory.mktemp("logs"), records), now="2026-12-01", tz="Asia/Tokyo")


@pytest.mark.parametrize("by", [None, "day"])
def test_paths_with_special_characters_render_as_text(site, by):
    assert {*SPECIAL_PATHS, "/\\x01"} <= set(get_texts(site.pageviews(by=by).rl.chart()))


@pytest.mark.parametrize("name", ["a.b[0]", 'say "hi" \\', "series", "row"])
@pytest.mark.parametrize("time_dimensions", [[], ["day"]])
def test_a_dimension_may_have_any_name(site, name, time_dimensions):
    chart = site.with_dimension(name, path={"Blog": "/ブログ"}).explore("views", by=[*time_dimensions, name]).rl.chart()
    assert "Blog" in get_texts(chart)
    assert {row["labels"][name] for row in get_records(chart)} == {"Blog", "Other"}


def test_truncation_does_not_split_emoji(create_site):
    spec = create_site(make_view("ana", quote(f"/{'😀' * 60}"))).pageviews().rl.chart().to_dict()
    assert "/😀😀😀😀😀…😀😀😀" in get_texts(fit_width(spec, 400))


@pytest.fixture
def default_renderer():
    with alt.renderers.enable("default"):
        enable_offline_renderer.cache_clear()
        yield


@pytest.mark.usefixtures("default_renderer")
def test_a_notebook_gets_a_vega_lite_5_spec_and_svg(site):
    bundle, _ = site.trend().rl.chart()._repr_mimebundle_()
    assert bundle[MIME_TYPE]["$schema"].endswith("v5.json")
    assert bundle["image/svg+xml"].startswith("<svg")
    assert alt.theme.active == "default"


@pytest.mark.usefixtures("default_renderer")
def test_a_renderer_that_the_user_enabled_is_kept(site):
    alt.renderers.enable("png")
    site.trend().rl.chart()
    assert alt.renderers.active == "png"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_page_renders_offline_with_tooltips_in_the_site_time_zone(site, tmp_path):
    hours = site.during("2026-09-01").trend("views", by="hour").rl.chart()
    page_path = tmp_path / "charts.html"
    page_path.write_text(charts_page("<b>Title</b>", [site.where(path=MARKUP).pageviews().rl.chart(), hours]), "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*OFFLINE_FLAGS, "--no-first-run"])
        page = browser.new_page(offline=True, timezone_id="America/Los_Angeles")
        page.goto(page_path.as_uri())
        page.get_by_text(MARKUP, exact=True).hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text(MARKUP)
        expect(page.locator("h1")).to_have_text("<b>Title</b>")
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator("[aria-label^=X-axis] text")).to_have_text(get_axis_labels(hours, "X"))
