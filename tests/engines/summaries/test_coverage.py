"""Which stored windows and reports cover a period."""

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.engines.summaries.deployment import join_notes, make_section, make_visitor_section
from tests.logs import get_only_row, get_rows


def test_views_are_summed_across_windows_and_visitors_are_not(deployment):
    deployment.write_window("2026-09-01", ("/", 5), ("/a", 2), visitors=4)
    deployment.write_window("2026-09-02", ("/", 3), visitors=3)
    site = deployment.open_site()

    trend = site.trend("views", "visitors", "visitor_days")
    assert get_rows(trend, "views", "visitors", "partial") == [(7, 4, False), (3, 3, False)]
    assert (trend.rl.total["views"], trend.rl.total["visitor_days"]) == (10, 7)
    assert trend.rl.total["visitors"] is pd.NA
    with pytest.raises(rl.NonAdditiveError):
        trend["visitors"].sum()
    overview = site.overview()
    assert get_only_row(overview, "views", "visitors", "visits", "bounce_percent") == (10, None, None, None)
    assert "gives visitors for exactly 1 Sep – 2 Sep 2026" in join_notes(overview)
    assert "Left missing: visits" in join_notes(overview)


def test_a_report_supplies_the_visitors_of_its_period(deployment):
    deployment.write_days("2026-08-31", "2026-09-16", ("/", 2), visitors=2)
    deployment.write_report("week", "2026-08-31", make_section("pageviews", ("/", 14)), make_visitor_section(9))
    deployment.write_report("week", "2026-09-07", make_section("pageviews", ("/", 14)), make_visitor_section(12))
    site = deployment.open_site()

    assert get_rows(site.trend(by="week"), "visitors", "views", "partial") == [
        (9, 14, False),
        (12, 14, False),
        (None, 6, True),
    ]
    compared = site.during("2026-W37").overview(compare=True)
    assert get_only_row(compared, "visitors", "visitors_previous", "views_change") == (12, 9, 0)
    assert site.during("2026-W37").pageviews().rl.total["visitors"] == 12
    rolling = site.during("2026-09-12", "2026-09-13").trend(rolling="7d")
    assert get_rows(rolling, "visitors", "views") == [(None, 14), (12, 14)]
    assert rolling.rl.total["views"] == 4


def test_a_window_without_visitors_or_traffic(deployment):
    deployment.write_window("2026-09-01", ("/", 5))
    deployment.write_window("2026-09-02", visitors=0)
    assert get_rows(deployment.open_site().trend(), "visitors", "views") == [(None, 5), (0, 0)]


def test_daily_windows_are_preferred_to_hourly_windows(deployment):
    deployment.write_days("2026-09-01", "2026-09-03", ("/", 1000))
    deployment.write_hours("2026-09-01 00:00", "2026-09-03 23:00", ("/", 1))
    result = deployment.open_site().during("2026-09-01 21:30", "2026-09-03 02:59").overview()
    assert get_only_row(result, "views") == 2 + 1000 + 2
    assert "whole UTC hours" in join_notes(result)
    assert deployment.open_site().during("2026-09-02").trend("views", by="hour")["views"].tolist() == [1] * 24
    with pytest.raises(rl.QuestionError, match=r"21:10.*22:50"):
        deployment.open_site().during("2026-09-01 21:10", "2026-09-01 22:50").overview()


def test_hours_replace_a_missing_day_only_if_all_24_exist(deployment):
    deployment.write_window("2026-09-01", ("/", 100))
    deployment.write_window("2026-09-03", ("/", 100))
    deployment.write_hours("2026-09-02 00:00", "2026-09-02 22:00", ("/", 1))
    site = deployment.open_site()
    for run_helper in (site.overview, site.pageviews, site.trend):
        with pytest.raises(rl.SourceError, match=r"gap: 2 Sep 2026 \(UTC\).*backfill"):
            run_helper()
    deployment.write_window("2026-09-02T23", ("/", 1))
    assert get_only_row(site.refresh().overview(), "views") == 224


def test_uncovered_ends_of_a_period_are_missing_and_noted(deployment):
    deployment.write_days("2026-09-02", "2026-09-03", ("/", 5), visitors=1)
    site = deployment.open_site().during("2026-09-01", "2026-09-04")
    assert get_rows(site.trend("views"), "views") == [(None,), (5,), (5,), (None,)]
    compared = site.overview(compare=True)
    assert get_only_row(compared, "views", "views_previous", "views_change") == (10, None, None)
    assert "only part of 1 Sep – 4 Sep 2026" in join_notes(compared)
    with pytest.raises(rl.SourceError, match="2 Sep – 3 Sep 2026"):
        site.during("2026-10").overview()


def test_a_gap_between_a_period_and_its_comparison_is_an_error(deployment):
    deployment.write_days("2026-09-01", "2026-09-02", ("/", 5))
    deployment.write_window("2026-09-04", ("/", 5))
    with pytest.raises(rl.SourceError, match="gap: 3 Sep 2026"):
        deployment.open_site().during("2026-09-03", "2026-09-04").overview(compare=True)


def test_each_rollup_has_its_own_coverage(deployment):
    deployment.write_days("2026-09-01", "2026-09-02", ("/", 5))
    deployment.write_window("2026-09-02", (3, 1, "75.0"), name="cache-hit-ratio")
    assert get_rows(deployment.open_site().cache_hit_ratio(by="day"), "hits", "hit_percent") == [(None, None), (3, 75)]


def test_an_unfinished_period_is_compared_over_the_stored_duration(deployment):
    deployment.write_hours("2026-09-01 00:00", "2026-09-01 23:00", ("/", 1))
    deployment.write_hours("2026-09-02 00:00", "2026-09-02 08:00", ("/", 2))
    result = deployment.open_site(now="2026-09-02 10:10").during("today").overview(compare=True)
    assert get_only_row(result, "views", "views_previous", "views_change") == (18, 9, 100)
    assert "so far cover 2 Sep 2026 00:00 – 2 Sep 2026 09:00" in join_notes(result)


def test_local_days_take_views_from_hours_and_visitors_from_reports(deployment):
    deployment.write_hours("2026-10-23 23:00", "2026-10-25 23:00", ("/", 1), visitors=1)
    deployment.write_report("day", "2026-10-25", make_visitor_section(7), zone="Europe/London")
    trend = deployment.open_site(tz="Europe/London").trend()
    assert get_rows(trend, "visitors", "views") == [(None, 24), (7, 25)]
    assert "tz='Europe/London'" in join_notes(deployment.open_site().overview())


def test_half_hour_time_zones_use_their_reports(deployment):
    deployment.write_hours("2026-08-31 00:00", "2026-09-03 05:00", ("/", 1))
    site = deployment.open_site(tz="Asia/Kolkata", now="2026-09-03 12:00").during("this month")
    with pytest.raises(rl.QuestionError, match="day in Asia/Kolkata"):
        site.trend()
    for day in ("2026-09-01", "2026-09-02"):
        deployment.write_report(
            "day", day, make_section("pageviews", ("/", 30)), make_visitor_section(6), zone="Asia/Kolkata"
        )
    assert get_rows(site.refresh().trend(), "visitors", "views")[:3] == [(6, 30), (6, 30), (None, None)]


def test_daily_windows_cannot_be_split_by_hour(deployment):
    deployment.write_window("2026-09-01", ("/", 5))
    with pytest.raises(rl.QuestionError, match="by hour"):
        deployment.open_site().trend(by="hour")


def test_reports_alone_cover_a_period(deployment):
    for month, views in (("2026-07-01", 10), ("2026-08-01", 20)):
        deployment.write_report(
            "month", month, make_section("pageviews", ("/", views)), make_visitor_section(3), zone="Asia/Tokyo"
        )
    deployment.write_report("day", "2026-08-31", make_section("pageviews", ("/", 1)), zone="Asia/Tokyo")
    deployment.write_report("day", "2026-09-01", make_section("pageviews", ("/", 2)), zone="Asia/Tokyo")
    site = deployment.open_site()
    assert get_only_row(site.overview(), "views", "visitors") == (32, None)
    assert get_rows(site.trend(by="month"), "visitors", "views") == [(3, 10), (3, 20), (None, 2)]


def test_an_unavailable_section_raises_with_its_reason(deployment):
    unavailable = make_section("referrers") | {"accuracy": "unavailable", "reason": "incomplete-source", "value": None}
    deployment.write_report("month", "2026-08-01", make_section("pageviews", ("/", 1)), unavailable)
    with pytest.raises(rl.SourceError, match="incomplete-source"):
        deployment.open_site().referrers()


def test_every_hour_has_a_comparison_after_a_25_hour_day(deployment):
    deployment.write_hours("2026-10-24 23:00", "2026-10-26 23:00", ("/", 1), visitors=1)
    hours = deployment.open_site(tz="Europe/London").during("2026-10-26").trend("views", by="hour", compare=True)
    assert hours["views_previous"].tolist() == [1] * 24
