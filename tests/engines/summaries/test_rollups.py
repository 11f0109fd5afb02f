"""What each stored rollup can supply."""

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.engines.summaries.deployment import join_notes, make_section
from tests.logs import get_only_row, get_rows


@pytest.mark.parametrize(
    ("name", "window", "expected"),
    [
        ("pageviews", [("/b", 2), ("/a", 2)], [("/a", 4, None), ("/b", 4, None)]),
        ("referrers", [("a.example", 3)], [("a.example", 6, None)]),
        ("browsers", [("Firefox", "Mobile", 3)], [("Firefox", "Mobile", 6, None)]),
        ("status-codes", [("200", 3), ("000", 1)], [(200, 6, "answered"), (0, 2, "abandoned")]),
        ("cache-hit-ratio", [(3, 1, "75.0")], [(6, 2, 75)]),
        ("searches", [("tea", 3, None)], [("tea", 6, 0, None, None, None, None)]),
        ("beacon-events", [("/", "signup", 3)], [("/", "signup", 6, None, None)]),
        ("beacon-totals", [("buy", 1, "1.0E7"), ("refund", 5, "-2.5")], [("buy", 2, 2e7), ("refund", 10, -5)]),
        ("javascript-errors", [("/", "cut \ud83d", 3)], [("/", "cut \ufffd", 6, None)]),
    ],
)
def test_each_rollup_is_summed_across_windows_and_has_a_chart(deployment, name, window, expected):
    deployment.write_days("2026-09-01", "2026-09-02", *window, name=name)
    helper = getattr(deployment.open_site(), name.replace("-", "_"))
    assert get_rows(helper()) == expected
    assert ("approximate" in join_notes(helper())) == (name != "cache-hit-ratio")
    assert len(helper(by="day")) == 2 * len(window)
    assert helper().rl.chart().to_dict()


def test_a_ratio_is_recomputed_and_a_row_of_nulls_means_no_traffic(deployment):
    for day, row in enumerate([(9, 1, "90.0"), (None, None, None), (0, 90, "0.0")], 1):
        deployment.write_window(f"2026-09-0{day}", row, name="cache-hit-ratio")
    daily = deployment.open_site().cache_hit_ratio(by="day")
    assert get_rows(daily, "hits", "hit_percent") == [(9, 90), (0, None), (0, 0)]
    assert daily.rl.total["hit_percent"] == 9


def test_a_row_beyond_the_stored_limit_is_unknown_and_not_zero(deployment):
    deployment.write_window("2026-09-01", ("/", 9), ("/old", 5), limit=2)
    deployment.write_window("2026-09-02", ("/new", 8), ("/", 4), limit=2)
    deployment.write_window("2026-09-03", ("/", 1), limit=3)
    site = deployment.open_site()
    compared = site.during("2026-09-02").pageviews(compare=True)
    assert get_rows(compared, "path", "views", "views_previous") == [("/new", 8, None), ("/", 4, 9), ("/old", None, 5)]
    trend = site.trend("views", by=["day", "path"])
    assert get_rows(trend[trend["path"] == "/old"], "views") == [(5,), (None,), (0,)]
    assert get_rows(site.pageviews(), "path", "views") == [("/", 14), ("/new", 8)]
    assert "total of views is approximate" in join_notes(site.overview())
    assert "approximate" not in join_notes(site.during("2026-09-03").pageviews())
    with pytest.raises(rl.QuestionError, match=r"limit=3 .* 2 rows"):
        site.pageviews(limit=3)


@pytest.mark.parametrize(("filters", "views"), [({}, 30), ({"includeBots": True}, 14)])
def test_the_browsers_rollup_supplies_the_total_of_a_truncated_ranking(deployment, filters, views):
    deployment.write_window("2026-09-01", ("/", 9), ("/a", 5), limit=2)
    deployment.write_window("2026-09-01", ("Edge", "Desktop", 20), ("Edge", "Mobile", 10), name="browsers", **filters)
    overview = deployment.open_site().overview()
    assert get_only_row(overview, "views") == views
    assert ("approximate" in join_notes(overview)) == bool(filters)
    assert get_rows(deployment.open_site().explore("views", by="browser")) == [("Edge", 30)]


def test_vitals_need_an_entry_that_matches_the_period_exactly(deployment):
    deployment.write_days("2026-08-31", "2026-09-06", ("cls", "0.02", 4), ("lcp", "2180.0", 5), name="web-vitals")
    site = deployment.open_site()
    assert get_rows(site.during("2026-09-01").web_vitals()) == [("cls", 0.02, 4, "good"), ("lcp", 2180, 5, "good")]
    assert len(site.web_vitals(by="day")) == 14
    assert site.web_vitals(by="day").rl.total["samples"] is pd.NA
    with pytest.raises(rl.QuestionError, match="p75 and samples for exactly"):
        site.web_vitals()
    deployment.write_report("week", "2026-08-31", make_section("web-vitals", ("lcp", 4100, 35)))
    deployment.write_days("2026-09-07", "2026-09-08", ("lcp", 1, 1), name="web-vitals")
    assert get_rows(site.refresh().web_vitals(by="week"), "p75", "samples") == [(4100, 35), (None, None)]


def test_conversions_are_found_by_event_path_and_device(deployment):
    deployment.write_days("2026-09-01", "2026-09-02", (1, 4, "25.0"), name="conversions-signup")
    deployment.write_window("2026-09-01", (3, 10, "30.0"), name="conversions-thank-you")
    deployment.write_window(
        "2026-09-01", ("Desktop", 2, 4, 50), ("Mobile", 1, 6, 16.7), name="conversions-thank-you-by-device"
    )
    site, day = deployment.open_site(), deployment.open_site().during("2026-09-01")
    daily = site.conversions("signup", by="day")
    assert get_rows(daily, "converted", "visitors", "converted_percent", "conversions") == [(1, 4, 25, None)] * 2
    assert daily.rl.total["converted"] is pd.NA
    assert get_only_row(day.conversions("/Thank-You/"), "converted_percent") == 30
    by_device = day.conversions("/thank-you/", by="device")
    assert get_rows(by_device, "device", "converted") == [("Desktop", 2), ("Mobile", 1)]
    assert by_device.rl.total["visitors"] == 10
    with pytest.raises(rl.QuestionError, match="converted and visitors for exactly"):
        site.conversions("signup")
    with pytest.raises(rl.QuestionError, match=r"conversions-singup.*'conversions-signup'"):
        day.conversions("singup")
    with pytest.raises(rl.QuestionError, match=r"signup.*/a"):
        day.conversions(rl.Goal(event="signup", path="/a"))


def test_stored_filters_apply_implicitly_and_requested_filters_must_match(deployment):
    deployment.write_window("2026-09-01", ("/docs/a", 5), host="a.example", countries=["IE", "GB"], paths=["/docs/"])
    site = deployment.open_site()
    assert "host is a.example; path starts with /docs/; country is GB or IE" in join_notes(site.pageviews())
    filtered = site.where(host="a.example", country=["gb", "ie"], path=rl.starts_with("/docs/")).overview()
    assert get_only_row(filtered, "views") == 5
    assert "with filters" not in join_notes(filtered)
    for filters in ({"country": "GB"}, {"host": "b.example"}, {"include_bots": True}, {"rendered_only": True}):
        with pytest.raises(rl.QuestionError, match=r"pageviews was stored with host is a\.example"):
            site.where(**filters).overview()
    with pytest.raises(rl.QuestionError, match="extra bot agents curl"):
        deployment.open_site(bot_agents="curl").overview()


def test_windows_with_different_filters_are_not_combined(deployment):
    deployment.write_window("2026-09-01", ("/", 5))
    deployment.write_window("2026-09-02", ("/", 5), includeBots=True)
    with pytest.raises(rl.SourceError, match=r"2026-09-02\.json has bots included"):
        deployment.open_site().pageviews()
    with pytest.raises(rl.SourceError, match="filters changed"):
        deployment.open_site().during("2026-09-02").overview(compare=True)


@pytest.mark.parametrize(
    "run_helper",
    [
        lambda site: site.trend("visits"),
        lambda site: site.explore("visitors", by="path"),
        lambda site: site.pageviews(by="country"),
        lambda site: site.where(device="Mobile").overview(),
        lambda site: site.where(path="/").overview(),
        lambda site: site.with_dimension("part", path={"Home": "/"}).explore(by="part"),
        lambda site: site.events(),
        lambda site: site.funnel("/", "signup"),
        lambda site: site.server_times(),
        lambda site: site.referrers(),
    ],
)
def test_an_unsupported_query_suggests_opening_the_logs(deployment, run_helper):
    deployment.write_window("2026-09-01", ("/", 5), visitors=2)
    with pytest.raises(rl.QuestionError, match=r"rl\.athena\(\) or rl\.logs\(\)"):
        run_helper(deployment.open_site())
