from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainlytics_nb import QuestionError
from rainlytics_nb.periods import GRANULARITIES, Calendar, parse_period

LONDON = Calendar(ZoneInfo("Europe/London"))
NOW_MS = LONDON.to_epoch_ms(datetime(2026, 10, 28, 15, 30))


def make_period(first, last=None, calendar=LONDON):
    return parse_period(first, last, calendar, NOW_MS)


def format_range(period):
    bounds = map(period.calendar.to_local_datetime, (period.start, period.end))
    return " to ".join(f"{bound:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for bound in bounds)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            ["2026-09-13", " 2026/9/13 ", "13 Sept 2026", "September 13, 2026", "13.09.2026", "9/13/2026"],
            "2026-09-13 to 2026-09-14",
        ),
        (
            [date(2026, 9, 13), pd.Timestamp("2026-09-13"), pd.Period("2026-09-13"), np.datetime64("2026-09-13")],
            "2026-09-13 to 2026-09-14",
        ),
        (["2026-W36", "2026w36", pd.Period("2026-09-02", "W")], "2026-08-31 to 2026-09-07"),
        (["2026-09", "Sep 2026", "last month", "Previous  Month", pd.Period("2026-09")], "2026-09-01 to 2026-10-01"),
        (["2026-Q3", "q3 2026", "last quarter", pd.Period("2026Q3")], "2026-07-01 to 2026-10-01"),
        (["2026", 2026, "this year"], "2026-01-01 to 2027-01-01"),
        (["today", "1d"], "2026-10-28 to 2026-10-29"),
        (["Yesterday"], "2026-10-27 to 2026-10-28"),
        (["last week"], "2026-10-19 to 2026-10-26"),
        (["14d", "2w", "last 14 days"], "2026-10-15 to 2026-10-29"),
        (["24h"], "2026-10-27 15:30 to 2026-10-28 15:30"),
        (["96h"], "2026-10-24 16:30 to 2026-10-28 15:30"),
    ],
)
def test_equivalent_arguments_give_the_same_period(arguments, expected):
    assert [format_range(make_period(argument)) for argument in arguments] == [expected] * len(arguments)


def test_dates_include_both_ends_and_instants_exclude_the_end():
    assert format_range(make_period("2026-08", date(2026, 9, 3))) == "2026-08-01 to 2026-09-04"
    assert (
        format_range(make_period("2026-09-01 09:00", datetime(2026, 9, 3, tzinfo=UTC)))
        == "2026-09-01 09:00 to 2026-09-03 01:00"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("01/02/2026",), "either way round"),
        (("lst month",), 'Try "2026-09-01"'),
        (("2026-02-30",), "not a date"),
        (("2026-W54",), "week"),
        (("0d",), "no length"),
        (("99999999999d",), "Can't read"),
        ((None,), "not text or a date"),
        ((pd.NaT,), "missing"),
        (("2026-09-01T10:00",), "an instant"),
        (("2026-09-02", "2026-08-31"), "before it starts"),
    ],
)
def test_an_invalid_period_raises_an_error_with_the_cause(arguments, cause):
    with pytest.raises(QuestionError, match=cause):
        make_period(*arguments)


def test_previous_period_and_year_earlier():
    assert format_range(make_period("2026-03").get_previous()) == "2026-02-01 to 2026-03-01"
    assert format_range(make_period("2026-03-01", "2026-03-31").get_previous()) == "2026-02-01 to 2026-03-01"
    assert format_range(make_period("2026-10-26", "2026-10-28").get_previous()) == "2026-10-23 to 2026-10-26"
    assert format_range(make_period("2026-W36").get_year_earlier()) == "2025-09-01 to 2025-09-08"
    assert format_range(make_period("2028-02").get_year_earlier()) == "2027-02-01 to 2027-03-01"
    assert format_range(make_period("2028-02-28").get_year_earlier()) == "2027-02-28 to 2027-03-01"


def test_period_labels():
    labels = {
        "2026-09": "September 2026",
        "2026-Q3": "Q3 2026",
        "2026-W36": "31 Aug – 6 Sep 2026",
        "today": "28 Oct 2026",
    }
    assert {text: str(make_period(text)) for text in labels} == labels


def test_too_many_buckets_raise_an_error():
    with pytest.raises(QuestionError, match="by="):
        make_period("2000", "2026").get_buckets("hour")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(max_size=30) | st.from_regex(r"\d{1,12}[-/ ]?[WQhdw]?\d{0,3}([-T ]\d{1,3}){0,3}Z?", fullmatch=True))
def test_any_text_is_a_period_or_a_question_error(text):
    try:
        period = make_period(text)
    except QuestionError:
        return
    assert period.get_previous().end == period.start < period.end
    assert str(period)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.sampled_from(["Australia/Lord_Howe", "America/Havana", "America/Santiago", "Asia/Kathmandu", "Europe/London"]),
    st.dates(date(2015, 1, 1), date(2030, 1, 1)),
    st.sampled_from(GRANULARITIES),
)
def test_buckets_cover_a_month_in_any_zone(zone, day, unit):
    calendar = Calendar(ZoneInfo(zone))
    month = make_period(f"{day:%Y-%m}", calendar=calendar)
    edges = month.get_buckets(unit).edges
    assert edges[0] <= month.start < edges[1]
    assert edges[-2] < month.end <= edges[-1]
    assert list(edges) == sorted(set(edges))
    assert unit == "hour" or all(
        calendar.to_local_datetime(edge).date() != calendar.to_local_datetime(edge - 1).date() for edge in edges
    )
