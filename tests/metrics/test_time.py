import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_view


def make_daily_views(*days, client="a", month="2026-09"):
    return [make_view(client, timestamp=f"{month}-{day:02} 12:00") for day in days]


def test_hours_are_local_in_a_half_hour_timezone(create_site):
    site = create_site(make_view("a", timestamp="07:10"), make_view("a", timestamp="07:40"), tz="Asia/Tehran")
    hours = site.trend("views", by="hour")
    assert [f"{hour:%H:%M%z}" for hour in hours[hours["views"] > 0]["period"]] == ["10:00+0330", "11:00+0330"]
    assert get_rows(site.explore("views", by=["weekday", "hour_of_day"])) == [("Tuesday", 10, 1), ("Tuesday", 11, 1)]


def test_day_on_which_dst_ends_has_25_hours(create_site):
    site = create_site(
        *(make_view("a", timestamp=f"2026-{day} 20:00") for day in ("10-31", "11-01", "11-02")),
        tz="America/Los_Angeles",
    )
    assert get_rows(site.trend("views"), "period", "views") == [
        (pd.Timestamp(f"2026-{day}"), 1) for day in ("10-31", "11-01", "11-02")
    ]
    assert len(site.during("2026-11-01").trend("views", by="hour")) == 25
    assert get_rows(site.explore("views", by="hour_of_day")) == [(12, 2), (13, 1)]


def test_days_before_the_logs_are_null_and_empty_days_are_zero(create_site):
    days = create_site(*make_daily_views(10, 12, 30)).during("2026-09").trend("views", "bounce_percent", compare=True)
    assert get_rows(days[7:12], "views", "bounce_percent") == [
        (None, None),
        (None, None),
        (1, 100),
        (0, None),
        (1, 100),
    ]
    assert days["views"].isna().sum() == 9
    assert days["views_change"].isna().all()
    assert days["views_previous"].isna().all()
    assert any("changes are missing" in note for note in days.rl.notes)


def test_period_outside_the_logs_is_null_with_a_note(create_site):
    overview = create_site(*make_daily_views(1)).during("2026-07").overview()
    assert get_only_row(overview, "views", "visitors") == (None, None)
    assert any("leaves out July 2026" in note for note in overview.rl.notes)


def test_buckets_truncated_by_period_coverage_or_now_are_partial(create_site):
    site = create_site(*make_daily_views(2, 8, 15, 22), now="2026-09-22 18:00")
    assert site.during("2026-09-01", "2026-09-16").trend(by="week")["partial"].tolist() == [True, False, True]
    assert get_rows(site.during("2026-09-21", "2026-09-23").trend("views"), "views", "partial") == [
        (0, False),
        (1, True),
        (None, True),
    ]


def test_weeks_start_on_the_configured_day(create_site):
    weeks = create_site(*make_daily_views(5, 6), week_starts_on="Sunday").trend("views", by="week")
    assert get_rows(weeks, "period", "views") == [(pd.Timestamp("2026-08-30"), 1), (pd.Timestamp("2026-09-06"), 1)]


def test_month_is_compared_with_the_whole_month_before(create_site):
    site = create_site(*make_daily_views(1, 31, month="2026-08"), *make_daily_views(1, 2, 30)).during("2026-09")
    assert get_only_row(site.overview(compare=True), "views", "views_previous", "views_change") == (3, 2, 50)
    days = site.trend("views", compare=True)
    assert get_rows(days[:2], "views_previous", "views_change") == [(1, 0), (0, None)]
    assert (len(days), days.rl.total["views_previous"]) == (30, 2)


def test_weeks_are_compared_at_the_same_offset_in_the_previous_period(create_site):
    site = create_site(*make_daily_views(*range(1, 32), month="2026-08"), *make_daily_views(*range(1, 31))).during(
        "2026-09"
    )
    assert get_rows(site.trend("views", by="week", compare=True), "views", "views_previous") == [
        (6, 6),
        (7, 7),
        (7, 7),
        (7, 7),
        (3, 3),
    ]


def test_unfinished_period_is_compared_with_the_same_elapsed_time(create_site):
    site = create_site(
        *make_daily_views(1, 2, 3, 20, month="2026-08"), *make_daily_views(1, 2, 3), now="2026-09-03 09:00"
    )
    assert get_only_row(site.during("this month").overview(compare=True), "views", "views_previous") == (2, 2)


def test_rate_changes_are_in_points_and_periods_may_overlap(create_site):
    site = create_site(*make_daily_views(1, 2, 3), make_view("a", "/more", "2026-09-03 12:01")).during(
        "2026-09-02", "2026-09-03"
    )
    compared = site.overview(compare=("2026-09-01", "2026-09-02"))
    assert get_only_row(compared, "views", "views_previous", "bounce_percent", "bounce_percent_change") == (
        3,
        2,
        50,
        -50,
    )


def test_page_viewed_only_in_the_previous_period_has_a_row(create_site):
    site = create_site(make_view("a", "/old"), make_view("a", "/new", "2026-09-02 12:00")).during("2026-09-02")
    assert get_rows(site.pageviews(compare=True), "path", "views", "views_previous", "views_change") == [
        ("/new", 1, 0, None),
        ("/old", 0, 1, -100),
    ]


def test_rolling_window_counts_each_visitor_once(create_site):
    site = create_site(
        *make_daily_views(1, 2, 3, 4), *make_daily_views(1, client="b"), *make_daily_views(5, client="c")
    ).during("2026-09-02", "2026-09-05")
    rolling_trend = site.trend("visitors", "views", rolling="3d")
    assert get_rows(rolling_trend, "visitors", "views", "partial") == [
        (2, 3, True),
        (2, 4, False),
        (1, 3, False),
        (2, 3, False),
    ]
    assert rolling_trend.rl.total == {"visitors": 2, "views": 4}
    with pytest.raises(rl.NonAdditiveError):
        rolling_trend["views"].sum()


def test_visitor_days_are_additive_only_over_days(create_site):
    site = create_site(
        *make_daily_views(1, 2), make_view("a", "/b", "12:05"), make_view("a", timestamp="23:30"), tz="Europe/London"
    )
    assert site.trend("visitor_days")["visitor_days"].sum() == get_only_row(site.overview(), "visitor_days") == 2
    for by in ("hour", "path", ["day", "path"]):
        assert site.explore("visitor_days", by=by).rl.additive == {"visitor_days": False}


def test_grouped_trend_has_every_value_in_every_bucket(create_site):
    site = create_site(make_view("a", country="NA"), make_view("b", timestamp="2026-09-02 12:00"))
    assert get_rows(site.trend("views", by=["day", "country"]), "country", "views") == [
        ("GB", 0),
        ("NA", 1),
        ("GB", 1),
        ("NA", 0),
    ]


def make_hourly_views(first, last):
    """Return `hour + 1` views for each hour, where `hour` is the hour of the day in London."""
    hours = pd.date_range(first, last, freq="h", tz="Europe/London", inclusive="left")
    return [
        make_view(f"r{index}", timestamp=hour.value // 10**6 + index)
        for hour in hours
        for index in range(hour.hour + 1)
    ]


@pytest.mark.parametrize(
    ("day", "unpaired"),
    [("2026-03-29", []), ("2026-03-30", ["01:00+0100"]), ("2026-10-25", ["01:00+0000"]), ("2026-10-26", [])],
)
def test_hours_are_compared_by_local_time_across_dst_changes(create_site, day, unpaired):
    midnight, one_day = pd.Timestamp(day), pd.Timedelta(days=1)
    site = create_site(*make_hourly_views(midnight - one_day, midnight + one_day), tz="Europe/London").during(day)
    hours = site.trend("views", by="hour", compare=True)
    is_paired = hours["views_previous"].notna()
    assert [f"{hour:%H:%M%z}" for hour in hours["period"][~is_paired]] == unpaired
    assert set(hours["views_change"][is_paired]) == {0}


def test_last_24_hours_are_compared_by_local_time(create_site):
    site = create_site(*make_hourly_views("2026-10-24", "2026-10-27"), tz="Europe/London", now="2026-10-26 16:00")
    hours = site.during("24h").trend("views", by="hour", compare=True)
    assert get_rows(hours[:2], "views", "views_previous") == [(17, None), (18, 18)]
    assert set(hours["views_change"][1:]) == {0}


def make_june_to_october_views():
    return [make_view("a", timestamp=f"{day:%F} 12:00") for day in pd.date_range("2026-06-01", "2026-10-31")]


@pytest.mark.parametrize(
    ("period", "compare", "expected"),
    [(("2026-09-01", "2026-09-15"), "2026-08", (15, 31)), (("2026-09",), ("2026-06", "2026-08"), (30, 92))],
)
def test_one_bucket_is_compared_with_all_of_a_longer_period(create_site, period, compare, expected):
    month = create_site(*make_june_to_october_views()).during(*period).trend("views", by="month", compare=compare)
    assert get_only_row(month, "views", "views_previous") == expected
    assert get_only_row(month, "views", "views_previous", "views_change") == tuple(month.rl.total.values())


def test_months_cover_a_longer_comparison_period_or_add_a_note(create_site):
    site = create_site(*make_june_to_october_views()).during("2026-09-01", "2026-10-15")
    months = site.trend("views", by="month", compare=("2026-07", "2026-08"))
    assert get_rows(months, "views", "views_previous") == [(30, 31), (15, 31)]
    assert months.rl.total["views_previous"] == 62
    assert months["views_change"].isna().tolist() == [False, True]
    longer = site.trend("views", by="month", compare=("2026-06", "2026-08"))
    assert (longer["views_previous"].tolist(), longer.rl.total["views_previous"]) == ([30, 31], 92)
    assert any("No row is compared with 1 Aug – 31 Aug 2026" in note for note in longer.rl.notes)


def test_week_truncated_in_the_previous_period_has_null_change(create_site):
    weeks = create_site(*make_june_to_october_views()).during("2026-10").trend("views", by="week", compare=True)
    assert get_rows(weeks, "views", "views_previous", "views_change") == [(4, 4, 0), *[(7, 7, 0)] * 3, (6, 5, None)]
    assert any("cut shorter" in note for note in weeks.rl.notes)


def test_no_helper_counts_requests_after_now(create_site):
    site = create_site(*make_daily_views(1, 2, 3, 4), now="2026-09-02 18:00")
    assert get_rows(site.trend("views"), "views") == [(1,), (1,), (None,), (None,)]
    future_site = site.during("2026-09-03")
    assert get_only_row(future_site.overview(compare=True), "views", "views_previous", "views_change") == (
        None,
        1,
        None,
    )
    assert get_only_row(future_site.trend("views"), "views", "partial") == (None, True)
    for result in (future_site.pageviews(), future_site.events(), future_site.visits(), future_site.status_codes()):
        assert result.empty
        assert result.rl.notes == ["3 Sep 2026 has not begun: it is now 2 Sep 2026 18:00. Its figures are missing."]
