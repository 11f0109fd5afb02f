from itertools import pairwise

import rainlytics_nb as rl
from rainlytics_nb.charts import fit_width, to_svg
from tests.charts.inspection import render_svg
from tests.logs import make_view


def test_a_page_has_inbound_and_outbound_flows_with_escaped_labels(create_site):
    site = create_site(
        make_view("a", "/<b>in", "09:00"),
        make_view("a", "/mid", "09:01"),
        make_view("b", "/mid"),
        make_view("b", "/out", "12:01"),
    )
    svg = to_svg(site.journeys("/mid").rl.chart())
    for label in ("/&lt;b&gt;in", "(entrance)", "/mid\u200e  2", "/out", "(exit)"):
        assert label in svg


def test_the_waterfall_runs_from_requests_to_views(demo):
    steps = demo.reconcile()
    bars = steps.rl.chart().to_dict()["datasets"].popitem()[1]
    assert (bars[0]["end"], bars[-1]["end"]) == (60_000, demo.overview().rl.total["views"])
    assert all(previous_bar["end"] == bar["start"] for previous_bar, bar in pairwise(bars[:-1]))


def test_flows_fit_the_requested_width(demo):
    for result in (demo.reconcile(), demo.journeys(), demo.journeys("/pricing/")):
        spec = result.rl.chart().to_dict()
        for width in (380, 1100):
            assert 0.6 * width <= float(render_svg(fit_width(spec, width)).get("width")) <= width


def test_other_dimensions_and_empty_results_render(demo):
    for site in (demo.during("2026-W38"), demo.during("2020")):
        for run_helper in (site.reconcile, site.journeys, site.crawlers, site.not_found):
            for by in (None, "day", "device", "path"):
                assert "2026" in (svg := to_svg(run_helper(by=by).rl.chart())) or "No data" in svg


def test_annotations_in_the_period_show_on_every_trend(tmp_path):
    config = tmp_path / "rainlytics.toml"
    config.write_text(
        '[[annotations]]\ndate = 2026-09-17\nlabel = "Launch <b>"\n'
        '[[annotations]]\ndate = 2026-08-30\nend = 2026-09-03\nlabel = "Sale"\n'
        '[[annotations]]\ndate = 2026-08-02\nlabel = "Earlier"\n'
    )
    month = rl.demo(requests=60_000, config=config).during("2026-09")
    for result in (month.trend(), month.trend("views", by=["week", "device"]), month.conversions("signup", by="day")):
        svg = to_svg(result.rl.chart())
        assert (svg.count(">Launch &lt;b&gt;<"), svg.count(">Sale<"), svg.count("Earlier")) == (1, 1, 0)
