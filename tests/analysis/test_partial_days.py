"""Logs that start or stop part of the way through a day."""

import pandas as pd
import pytest

from tests.logs import get_only_row, get_rows, make_view


def make_regular_views(first, last, interval="20min"):
    times = pd.date_range(first, last, freq=interval, inclusive="left")
    return [make_view(f"reader {timestamp}", timestamp=timestamp.value // 10**6) for timestamp in times]


def test_partial_day_is_compared_with_the_same_hours_of_the_previous_day(create_site):
    site = create_site(*make_regular_views("2026-09-01", "2026-09-03 10:00"), now="2026-09-03 16:00").during("today")
    compared = site.overview(compare=True)
    assert get_only_row(compared, "views", "views_previous", "views_change") == (30, 30, 0)
    assert "2 Sep 2026 00:00 – 2 Sep 2026 09:41" in compared.rl.notes[0]
    hours = site.trend("views", by="hour", compare=True)
    assert get_rows(hours[8:11], "views", "views_change", "partial") == [
        (3, 0, False),
        (3, 0, True),
        (None, None, True),
    ]


def test_first_and_last_days_are_partial(create_site):
    site = create_site(*make_regular_views("2026-09-01 15:00", "2026-09-04 10:00"))
    days = site.trend("views")
    assert get_rows(days, "views", "partial") == [(27, True), (72, False), (72, False), (30, True)]
    assert "1 Sep 2026 15:00 – 4 Sep 2026 09:41" in days.rl.notes[0]
    second_day = site.during("2026-09-02").overview(compare=True)
    assert get_only_row(second_day, "views_previous", "views_change") == (27, None)
    assert "changes are missing" in second_day.rl.notes[0]


def test_half_hour_gap_makes_a_high_traffic_day_partial(create_site):
    site = create_site(*make_regular_views("2026-09-01", "2026-09-02 23:30", "2min"))
    assert site.trend()["partial"].tolist() == [False, True]


def test_one_high_traffic_hour_is_not_a_complete_day(create_site):
    hours = create_site(*make_regular_views("2026-09-01 14:00", "2026-09-01 15:00", "15s")).trend("views", by="hour")
    assert get_rows(hours[13:16], "views", "partial") == [(None, True), (240, False), (None, True)]


@pytest.mark.parametrize(
    ("records", "now"),
    [
        pytest.param(make_regular_views("2026-09-01 00:40", "2026-09-09 22:41", "2h"), "2026-12-01", id="low traffic"),
        pytest.param(
            make_regular_views("2026-09-01", "2026-09-09 08:01", "2h"),
            "2026-09-09 10:30",
            id="low traffic in the morning",
        ),
        pytest.param(
            [
                view
                for day in (1, 2, 3)
                for view in make_regular_views(f"2026-09-0{day} 08:00", f"2026-09-0{day} 18:00", "2min")
            ],
            "2026-12-01",
            id="office hours",
        ),
        pytest.param(
            [
                view
                for day in range(7, 21)
                for view in make_regular_views(
                    f"2026-09-{day} 08:00", f"2026-09-{day} {8 if day % 7 in (5, 6) else 17}:30"
                )
            ],
            "2026-12-01",
            id="a weekend",
        ),
        pytest.param(make_regular_views("2026-09-01", "2026-09-02 03:00", "2h"), "2026-12-01", id="too few records"),
    ],
)
def test_usual_empty_interval_does_not_trim_coverage(create_site, records, now):
    assert create_site(*records, now=now).trend().rl.notes == []


def test_anomalies_and_report_do_not_treat_a_partial_day_as_a_drop(create_site, tmp_path):
    site = create_site(*make_regular_views("2026-08-10", "2026-09-06 10:00", "1h")).during("2026-W36")
    assert site.anomalies().empty
    site.report().save(tmp_path / "week.html")
    page = (tmp_path / "week.html").read_text()
    assert "154 visitors, level with" in page
    assert "unusually low" not in page


def test_explain_compares_only_the_covered_hours(create_site):
    site = create_site(*make_regular_views("2026-09-01", "2026-09-03 10:00"), now="2026-09-03 16:00").during("today")
    assert site.explain().rl.total == {"previous": 30, "current": 30, "change": 0}
