"""A site's calendar, time periods with their comparison periods and buckets, and the parser of period arguments.

Instants are epoch milliseconds, as in the logs, so SQL never needs a time zone.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil.relativedelta import relativedelta

from rainlytics_nb.errors import QuestionError

type PeriodLike = str | int | date | np.datetime64 | pd.Period | Period

SECOND_MS = 1_000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
GRANULARITIES = ("hour", "day", "week", "month", "quarter", "year")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MAX_BUCKETS = 100_000
UNIT_LENGTHS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "quarter": relativedelta(months=3),
    "year": relativedelta(years=1),
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_EXAMPLES = (
    'Try "2026-09-01", "2026-W36", "2026-09", "2026-Q3", "2026", "today", "last month", "14d" or "24h", '
    'or a first and a last day: during("2026-09-01", "2026-09-14").'
)
_YEARS = range(1970, 2200)
_DATE_FORMATS_BY_UNIT = {
    "day": ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d-%b-%Y"),
    "month": ("%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%b %Y"),
    "year": ("%Y",),
}


def get_utc_days(start: int, end: int) -> range:
    """Return the UTC days that overlap [`start`, `end`), counted from 1970-01-01."""
    return range(start // DAY_MS, (end - 1) // DAY_MS + 1)


def merge_intervals(intervals: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sort half-open `intervals`, and merge those that are adjacent or overlap."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


@dataclass(frozen=True)
class Calendar:
    """The time zone and first weekday in which a site's days and weeks are counted."""

    zone: ZoneInfo
    week_start: int = 0

    @classmethod
    def utc(cls) -> Calendar:
        return cls(ZoneInfo("UTC"))

    def to_local_datetime(self, instant: int) -> datetime:
        return (_EPOCH + instant * _MILLISECOND).astimezone(self.zone)

    def to_epoch_ms(self, value: date) -> int:
        """Convert a datetime, or the start of a date. A naive `value` is interpreted in this calendar's zone."""
        if not isinstance(value, datetime):
            value = datetime.combine(value, time())
        if value.tzinfo is None:
            value = value.replace(tzinfo=self.zone)
        return (value - _EPOCH) // _MILLISECOND

    def shift_wall_time(self, instant: int, delta: timedelta | relativedelta) -> int:
        """Add `delta` to the local time of `instant`, so that a DST change does not alter the time of day."""
        return self.to_epoch_ms(self.to_local_datetime(instant).replace(tzinfo=None) + delta)

    def get_wall_duration(self, earlier: int, later: int) -> timedelta:
        return self.to_local_datetime(later).replace(tzinfo=None) - self.to_local_datetime(earlier).replace(tzinfo=None)

    def floor_to_unit(self, instant: int, unit: str) -> int:
        """Return the start of the `unit`, one of GRANULARITIES, that contains `instant`."""
        if unit == "hour":
            return instant - (instant + self.get_utc_offset(instant)) % HOUR_MS
        day = self.to_local_datetime(instant).date()
        if unit == "week":
            day -= timedelta(days=(day.weekday() - self.week_start) % 7)
        elif unit != "day":
            months = {"month": 1, "quarter": 3, "year": 12}[unit]
            day = day.replace(month=day.month - (day.month - 1) % months, day=1)
        return self.to_epoch_ms(day)

    def add_units(self, start: int, unit: str, count: int = 1) -> int:
        """Return the start of the `unit` that is `count` units after the one that begins at `start`."""
        if unit == "hour":
            # The extra half hour handles zones whose clocks change by 30 minutes.
            return self.floor_to_unit(start + count * HOUR_MS + HOUR_MS // 2, unit)
        return self.to_epoch_ms(self.to_local_datetime(start).date() + UNIT_LENGTHS[unit] * count)

    def get_utc_offset(self, instant: int) -> int:
        return (self.to_local_datetime(instant).utcoffset() or timedelta()) // _MILLISECOND

    def list_utc_offsets(self, start: int, end: int) -> list[tuple[int, int]]:
        """Return (first instant, offset in ms) for each UTC offset that applies between `start` and `end`."""
        offsets = [(start, self.get_utc_offset(start))]
        for day_start in range(start, end, DAY_MS):
            if (new_offset := self.get_utc_offset(day_start + DAY_MS)) != offsets[-1][1]:
                instants = range(day_start, day_start + DAY_MS + 1)
                index = bisect_left(instants, True, key=lambda instant: self.get_utc_offset(instant) == new_offset)
                offsets.append((instants[index], new_offset))
        return offsets


@dataclass(frozen=True)
class Buckets:
    """Consecutive hours, days or longer units. Bucket `i` runs from `edges[i]` up to `edges[i + 1]`."""

    unit: str
    edges: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.edges) - 1


@dataclass(frozen=True)
class Period:
    """The range [`start`, `end`) in epoch ms. `unit` is set if it is exactly one calendar day or longer unit."""

    start: int
    end: int
    calendar: Calendar
    unit: str | None = None

    def truncate_at(self, now: int) -> Period:
        """Return the part before `now`, which may be empty. A `now` in the last millisecond truncates nothing."""
        return replace(self, end=max(self.start, now), unit=None) if now < self.end - 1 else self

    @property
    def is_empty(self) -> bool:
        return self.start == self.end

    def get_previous(self) -> Period:
        """Return the previous calendar unit or, without a `unit`, the preceding range of equal length."""
        return replace(self, start=self._shift_by_length(self.start, -1), end=self.start)

    def get_next(self) -> Period:
        """Return the next calendar unit or, without a `unit`, the following range of equal length."""
        return replace(self, start=self.end, end=self._shift_by_length(self.end, 1))

    def _shift_by_length(self, edge: int, sign: int) -> int:
        if self.unit:
            return self.calendar.add_units(edge, self.unit, sign)
        if self.is_whole_days:
            return self.calendar.shift_wall_time(edge, sign * self.calendar.get_wall_duration(self.start, self.end))
        return edge + sign * (self.end - self.start)

    def get_year_earlier(self) -> Period:
        # A shift of 52 weeks preserves the weekdays.
        year = relativedelta(weeks=-52) if self.unit == "week" else relativedelta(years=-1)
        start, end = (self.calendar.shift_wall_time(edge, year) for edge in (self.start, self.end))
        if start == end:  # 28 and 29 February both map to 28 February.
            end = self.calendar.shift_wall_time(start, self.calendar.get_wall_duration(self.start, self.end))
        return replace(self, start=start, end=end)

    def truncate_to_duration_of(self, other: Period) -> Period:
        """Return this period, truncated to the wall-clock duration of `other`."""
        duration = self.calendar.get_wall_duration(other.start, other.end)
        return self.truncate_at(self.calendar.shift_wall_time(self.start, duration))

    def get_buckets(self, unit: str) -> Buckets:
        """Return the whole units that overlap this period."""
        edges = [self.calendar.floor_to_unit(self.start, unit)]
        while edges[-1] < self.end:
            edges.append(self.calendar.add_units(edges[-1], unit))
            if len(edges) > MAX_BUCKETS:
                raise QuestionError(
                    f"{self} has more than {MAX_BUCKETS:,} {unit}s. "
                    "Choose a shorter period with during(), or a coarser by=."
                )
        return Buckets(unit, tuple(edges))

    def get_aligned_buckets(self, other: Period, other_buckets: Buckets) -> Buckets:
        """Return buckets that start at the same offsets in this period as `other_buckets` do in `other`."""
        unit, other_edges = other_buckets.unit, other_buckets.edges
        edges = self.get_buckets(unit).edges
        if unit in ("hour", "day"):
            return Buckets(unit, edges)
        get_duration = self.calendar.get_wall_duration
        shift = get_duration(other.start, self.start)
        if get_duration(edges[0], self.start).days != get_duration(other_edges[0], other.start).days:
            edges = tuple(self.calendar.shift_wall_time(edge, shift) for edge in other_edges)
        if unit == "week" and other.end < other_edges[-1] and len(edges) >= len(other_edges):
            *earlier_edges, last_edge = edges[: len(other_edges)]
            last_edge = min(last_edge, self.calendar.shift_wall_time(other.end, shift))
            edges = (*earlier_edges, max(earlier_edges[-1] + 1, last_edge))
        return Buckets(unit, edges)

    def match_hours(self, other: Period) -> list[int | None]:
        """For each hour of `other`, return the index of the corresponding hour of this period, or None.

        Periods that are whole days apart are matched by wall-clock time, in which DST may skip or repeat an hour.
        """
        calendar = self.calendar
        hours, other_hours = (period.get_buckets("hour").edges[:-1] for period in (self, other))
        shifts = (calendar.get_wall_duration(self.start, other.start), timedelta(milliseconds=other.start - self.start))
        shift = next((shift for shift in shifts if not shift % timedelta(days=1)), None)
        if shift is None:
            return [index if index < len(hours) else None for index in range(len(other_hours))]

        def get_wall_time(instant: int, delta: timedelta) -> tuple[datetime, int]:
            local = calendar.to_local_datetime(instant)
            return local.replace(tzinfo=None) + delta, local.fold

        index_by_wall_time = {get_wall_time(start, shift): index for index, start in enumerate(hours)}
        return [index_by_wall_time.get(get_wall_time(start, timedelta())) for start in other_hours]

    @property
    def is_whole_days(self) -> bool:
        return all(self.calendar.floor_to_unit(edge, "day") == edge for edge in (self.start, self.end))

    def __str__(self) -> str:
        first, end = self.calendar.to_local_datetime(self.start), self.calendar.to_local_datetime(self.end)
        if self.unit == "year":
            return str(first.year)
        if self.unit == "quarter":
            return f"Q{(first.month + 2) // 3} {first.year}"
        if self.unit == "month":
            return f"{first:%B %Y}"
        if not self.is_whole_days:
            return f"{_format_date(first)} {first:%H:%M} – {_format_date(end)} {end:%H:%M}"
        last = end - timedelta(days=1)
        if first.date() == last.date():
            return _format_date(first)
        if first.year != last.year:
            return f"{_format_date(first)} – {_format_date(last)}"
        return f"{first.day} {first:%b} – {_format_date(last)}"


def _format_date(value: datetime) -> str:
    return f"{value.day} {value:%b %Y}"


def parse_period(first: PeriodLike, last: PeriodLike | None, calendar: Calendar, now: int) -> Period:
    """Parse `first` alone, or the range from the start of `first` to the end of `last`. An instant has no duration."""
    first_period = _parse_argument(first, calendar, now)
    if last is None:
        if first_period.is_empty:
            raise QuestionError(f"{first!r} is an instant, not a period. Pass a second instant as the end.")
        return first_period
    last_period = _parse_argument(last, calendar, now)
    if last_period.end <= first_period.start:
        raise QuestionError(f"The period ends ({last!r}) before it starts ({first!r}). Pass the earlier value first.")
    period = Period(first_period.start, last_period.end, calendar)
    units = (_get_enclosing_unit(period.start, unit, calendar) for unit in UNIT_LENGTHS)
    # A range that equals a calendar unit becomes that unit, so that 1 to 31 March is compared with February.
    return next((unit for unit in units if (unit.start, unit.end) == (period.start, period.end)), period)


def parse_instant(value: PeriodLike, calendar: Calendar, now: int) -> int:
    """Return the epoch milliseconds of an instant, or of the start of a period."""
    return _parse_argument(value, calendar, now).start


def _parse_argument(value: object, calendar: Calendar, now: int) -> Period:
    try:
        period = _parse_value(value, calendar, now)
        if calendar.to_local_datetime(period.start).year not in _YEARS:
            raise ValueError(f"supported years are {_YEARS[0]} to {_YEARS[-1]}")
    except (ValueError, OverflowError) as error:
        raise QuestionError(f"Can't read {value!r} as a period: {error}. {_EXAMPLES}") from None
    return period


def _parse_value(value: object, calendar: Calendar, now: int) -> Period:
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    match value:
        case Period():
            return value
        case pd.Period():
            edges = (value.start_time.to_pydatetime(), (value + 1).start_time.to_pydatetime())
            start, end = (calendar.to_local_datetime(calendar.to_epoch_ms(edge)) for edge in edges)
            return parse_period(start, end, calendar, now)
        case datetime() if value is pd.NaT:
            raise ValueError("it is missing")
        case datetime() if value.tzinfo or value.time() != time():
            value = value.to_pydatetime(warn=False) if isinstance(value, pd.Timestamp) else value
            return _create_empty_period(value, calendar)
        case date():
            return _get_enclosing_unit(calendar.to_epoch_ms(date(value.year, value.month, value.day)), "day", calendar)
        case str() | int() | np.integer():
            return _parse_text(" ".join(str(value).lower().replace(",", " ").split()), calendar, now)
    raise ValueError("it is not text or a date")


def _parse_text(text: str, calendar: Calendar, now: int) -> Period:
    text = {"today": "this day", "yesterday": "last day"}.get(text, text)
    if match := re.fullmatch(rf"(this|last|previous) ({'|'.join(UNIT_LENGTHS)})", text):
        current = _get_enclosing_unit(now, match[2], calendar)
        return current if match[1] == "this" else current.get_previous()
    if match := re.fullmatch(r"(?:last |past )?(\d+) ?(h|hours?|d|days?|w|weeks?)", text):
        return _get_recent_period(int(match[1]), match[2][0], calendar, now)
    if week := re.fullmatch(r"(\d{4})[- ]?w(\d\d?)", text):
        monday = date.fromisocalendar(int(week[1]), int(week[2]), 1)
        return _get_enclosing_unit(calendar.to_epoch_ms(monday), "week", calendar)
    if quarter := re.fullmatch(r"(\d{4})[- ]?q([1-4])", re.sub(r"^(q\d)[- ](\d{4})$", r"\2\1", text)):
        last_month = date(int(quarter[1]), 3 * int(quarter[2]), 1)
        return _get_enclosing_unit(calendar.to_epoch_ms(last_month), "quarter", calendar)
    if re.match(r"\d{4}-\d\d-\d\d[t ]\d", text):
        return _create_empty_period(datetime.fromisoformat(text.upper()), calendar)
    if match := re.fullmatch(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", text):
        day, month = sorted(map(int, match.groups()[:2]), reverse=True)
        if day <= 12 and day != month:
            raise ValueError("the day and the month could be either way round, so put the year first")
        text = f"{match[3]}-{month}-{day}"
    for unit, date_formats in _DATE_FORMATS_BY_UNIT.items():
        for date_format in date_formats:
            try:
                start = datetime.strptime(re.sub(r"\bsept\b", "sep", text), date_format)
            except ValueError:
                continue
            return _get_enclosing_unit(calendar.to_epoch_ms(start), unit, calendar)
    raise ValueError("it is not a date or a name for one")


def _get_recent_period(count: int, unit: str, calendar: Calendar, now: int) -> Period:
    if count == 0:
        raise ValueError("it has no length")
    if unit == "h":
        return Period(now - count * HOUR_MS, now, calendar)
    tomorrow = calendar.to_local_datetime(now).date() + timedelta(days=1)
    first = tomorrow - timedelta(days=count * (7 if unit == "w" else 1))
    return Period(calendar.to_epoch_ms(first), calendar.to_epoch_ms(tomorrow), calendar)


def _get_enclosing_unit(instant: int, unit: str, calendar: Calendar) -> Period:
    start = calendar.floor_to_unit(instant, unit)
    return Period(start, calendar.add_units(start, unit), calendar, unit)


def _create_empty_period(value: datetime, calendar: Calendar) -> Period:
    instant = calendar.to_epoch_ms(value)
    return Period(instant, instant, calendar)
