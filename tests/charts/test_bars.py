"""Bars, distributions and headline cards."""

import pytest

import rainlytics_nb as rl
from rainlytics_nb.charts.axes import get_round_ticks
from rainlytics_nb.model.measures import Unit
from tests.charts.inspection import get_axis_labels, get_marks, get_records, get_subtitle, get_texts
from tests.logs import make_beacon, make_request, make_view


def test_only_the_first_hundred_rows_are_drawn(create_site):
    chart = create_site(*(make_view(f"client {n}", f"/{n}") for n in range(120))).pageviews().rl.chart()
    assert len(get_records(chart)) == 100
    assert "first 100 of 120 rows" in get_subtitle(chart)


def test_a_missing_label_is_shown_as_none_and_works_as_a_filter(create_site):
    site = create_site(make_view("ana"), make_view("bo", referrer="example.org"))
    chart = site.explore("views", by="referrer").rl.chart()
    assert "(none)" in get_texts(chart)
    assert [site.where(**row["labels"]).overview()["views"][0] for row in get_records(chart)] == [1, 1]


def test_a_long_label_is_complete_in_the_tooltip(create_site):
    path = f"/{'long/' * 60}end"
    chart = create_site(make_view("ana", path)).pageviews().rl.chart()
    (label,) = (text for text in get_texts(chart) if "…" in text)
    assert label.endswith("/end")
    assert get_records(chart)[0]["label_0"] == path


def test_a_comparison_adds_a_tick_and_the_change(create_site):
    site = create_site(
        make_view("ana", timestamp="00:00"),
        *(make_view(client, timestamp="2026-09-02 23:59") for client in ("ana", "bo")),
    )
    chart = site.during("2026-09-02").pageviews(compare=True).rl.chart()
    assert {"2", "+100.0%"} <= set(get_texts(chart))
    assert "Ticks: 1 Sep 2026" in get_subtitle(chart)


def test_statuses_with_the_same_outcome_share_a_colour(create_site):
    site = create_site(*(make_request("ana", status=status) for status in (200, 304, 404, 500)))
    chart = site.status_codes().rl.chart()
    colours = {row["labels"]["status"]: row["colour"] for row in get_records(chart)}
    assert colours[200] == colours[304]
    assert len(set(colours.values())) == 3
    assert "404 not found" in get_texts(chart)


def test_each_rate_has_a_point_and_a_whisker(create_site):
    site = create_site(make_view("ana"), make_beacon("ana", "signup"), make_view("bo", country="FR"))
    chart = site.conversions("signup", by="country").rl.chart()
    assert len(get_marks(chart, "rule")) == len(get_marks(chart, "symbol")) == 2


def test_a_rate_without_dimensions_shows_its_interval(create_site):
    chart = (
        create_site(make_view("ana"), make_beacon("ana", "signup"), make_view("bo")).conversions("signup").rl.chart()
    )
    assert "50.0%" in get_texts(chart)
    assert "9.5% to 90.5%" in get_subtitle(chart)


def test_a_currency_symbol_is_on_the_axis(create_site):
    site = create_site(make_view("ana"), make_beacon("ana", ("buy", "/", 2000)))
    chart = site.conversions(rl.Goal(event="buy", currency="GBP"), by="day").rl.chart("value")
    assert get_axis_labels(chart, "Y") == ["£0", "£500", "£1k", "£1.5k", "£2k"]


@pytest.mark.parametrize(("by", "channel"), [("weekday", "X"), (["hour_of_day", "weekday"], "Y")])
def test_weekdays_follow_week_starts_on(create_site, by, channel):
    chart = create_site(make_view("ana"), week_starts_on="sunday").explore("views", by=by).rl.chart()
    assert get_axis_labels(chart, channel) == ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"]


def test_a_lower_bounce_rate_is_an_improvement(create_site):
    second_day = [
        make_view("bo", path, timestamp=f"2026-09-02 23:5{minute}") for minute, path in enumerate(("/", "/a"))
    ]
    site = create_site(make_view("ana", timestamp="00:00"), *second_day).during("2026-09-02")
    cards = {card["measure"]: card for card in get_records(site.overview(compare=True).rl.chart())}
    assert cards["bounce_percent"]["change"] == "-100.0 pts"
    assert cards["bounce_percent"]["gain"] > 0


@pytest.mark.parametrize(
    ("low", "high", "unit", "expected_ticks"),
    [
        (0, 0, Unit.COUNT, [0, 1]),
        (0, 11, Unit.COUNT, [0, 5, 10, 15]),
        (0, 200, Unit.SECONDS, [0, 60, 120, 180, 240]),
        (-0.3, 0.5, Unit.PERCENT, [-0.4, -0.2, 0, 0.2, 0.4, 0.6]),
    ],
)
def test_ticks_are_round_in_their_unit(low, high, unit, expected_ticks):
    assert get_round_ticks(low, high, unit) == expected_ticks
