"""The charts of individual helpers."""

import pytest

from tests.charts.inspection import get_records, get_texts
from tests.logs import IPHONE, make_beacon, make_view

HELPERS = [
    *("searches", "refinements", "links_out", "downloads", "reading_depth", "content"),
    *("beacon_totals", "web_vitals", "javascript_errors", "cache_hit_ratio"),
]


@pytest.mark.parametrize("helper", HELPERS)
@pytest.mark.parametrize("by", [None, "device", ["month", "device"]])
def test_chart_renders_with_any_dimensions(demo, helper, by):
    texts = get_texts(getattr(demo.during("2026-09"), helper)(by=by, compare=True, limit=3).rl.chart())
    assert any("September 2026" in text for text in texts)
    assert not any(word in text for text in texts for word in ("No data", "undefined", "NaN"))


@pytest.mark.parametrize("helper", HELPERS)
def test_an_empty_result_shows_a_message(demo, helper):
    texts = get_texts(getattr(demo.during("2020"), helper)().rl.chart())
    assert any("No data" in text for text in texts)


def test_a_vital_rating_is_readable_without_colour(create_site):
    site = create_site(make_beacon("a", ("lcp", "/", 4100), ("cls", "/", 0.02), agent=IPHONE))
    assert {"4,100 ms · poor", "0.02 · good", "not reported"} <= set(get_texts(site.web_vitals().rl.chart()))
    assert {"Mobile", "▲ 4,100 ms", "● 0.02"} <= set(get_texts(site.web_vitals(by="device").rl.chart()))


def test_content_has_a_heading_for_each_category(demo):
    content = demo.during("2026-09").content()
    headings = {text.partition(":")[0] for text in get_texts(content.rl.chart())}
    assert len(set(content["category"])) > 3
    assert set(content["category"]) <= headings


def test_server_times_show_their_percentiles(create_site):
    texts = get_texts(create_site(make_view("a", time_taken=0.25)).server_times().rl.chart())
    assert {"Server times by cache", "95th percentile", "250 ms"} <= set(texts)


@pytest.fixture
def funnel_site(create_site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # `save_segment` writes rainlytics.toml to the working directory.
    single_views = [make_view(client, "/a") for client in "bcd"]
    return create_site(make_view("a", "/a", "09:00"), make_view("a", "/b", "09:01"), *single_views)


def test_a_funnel_shows_each_step_and_its_dropped_visits(funnel_site):
    spec = funnel_site.funnel("/a", "/b", "/c").rl.chart().to_dict()
    assert {"4 (100.0%)", "1 (25.0%)", "0 (0.0%)"} <= set(get_texts(spec))
    assert [row["before"] for row in get_records(spec)] == [4, 4, 1]
    by_country = funnel_site.funnel("/a", "/b", "/c", by="country").rl.chart()
    assert [row["before"] for row in get_records(by_country)] == [100, 100, 25]


def test_steps_with_the_same_name_each_get_a_line(funnel_site):
    assert {"1. /*", "2. /*"} <= set(get_texts(funnel_site.funnel("/*", "/*", by="hour").rl.chart()))


def test_a_segment_shows_its_visitors_and_their_percentage(funnel_site):
    funnel_site.save_segment("continued", path="/b")
    assert {"continued", "1 (25.0%)"} <= set(get_texts(funnel_site.segments().rl.chart()))
