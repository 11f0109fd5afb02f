"""Which periods and buckets the logs cover, and which of them lack a log field."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rainlytics_nb.engines.base import MissingFieldRange, TimeRange
from rainlytics_nb.model.fields import CORE_FIELDS
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.timeline import QueryPeriod, Timeline
from rainlytics_nb.periods import DAY_MS, Calendar, Period


class TimeSpans(NamedTuple):
    """For each bucket or row: the time range that is counted, and whether the logs cover any of it or all of it."""

    starts: np.ndarray
    ends: np.ndarray
    has_data: np.ndarray
    is_complete: np.ndarray


@dataclass(frozen=True)
class FieldRequirements:
    """The log fields that a query requires beyond those of its measures and dimensions, and when they are missing."""

    missing_ranges: tuple[MissingFieldRange, ...] = ()
    #: Without these fields, no row is counted.
    required_fields: tuple[str, ...] = ()
    #: Without these fields, different rows are counted, so a change between periods is invalid.
    classification_fields: tuple[str, ...] = CORE_FIELDS

    def get_partial_mask(self, fields: Collection[str], spans: TimeSpans) -> np.ndarray:
        """Return a mask of the `spans` in which any record lacks one of `fields`."""
        mask = np.zeros_like(spans.has_data)
        for missing in filter_missing_ranges(self.missing_ranges, fields):
            mask |= (spans.starts < missing.end) & (missing.start < spans.ends)
        return mask

    def get_missing_mask(self, fields: Collection[str], spans: TimeSpans) -> np.ndarray:
        """Return a mask of the `spans` in which every record lacks one of `fields`."""
        mask = np.zeros_like(spans.has_data)
        for missing in filter_missing_ranges(self.missing_ranges, fields):
            mask |= missing.affects_all_records & (missing.start <= spans.starts) & (spans.ends <= missing.end)
        return mask


def filter_missing_ranges(ranges: Iterable[MissingFieldRange], fields: Collection[str]) -> list[MissingFieldRange]:
    return [missing for missing in ranges if missing.field in fields]


def covers_period(coverage: TimeRange | None, period: Period) -> bool:
    return coverage is not None and coverage[0] <= period.start < period.end <= coverage[1]


def overlaps_period(coverage: TimeRange | None, period: Period) -> bool:
    return coverage is not None and max(coverage[0], period.start) < min(coverage[1], period.end)


def trim_to_coverage(timeline: Timeline, coverage: TimeRange | None) -> Timeline:
    """If `coverage` ends during the period's last UTC day, compare the period as if it were in progress until then."""
    if timeline.previous is None or coverage is None:
        return timeline
    period, end = timeline.periods[0].period, coverage[1]
    next_midnight = end + -end % DAY_MS
    return replace(timeline, coverage_end=end) if period.start < end < period.end <= next_midnight else timeline


def get_period_span(period: Period, coverage: TimeRange | None) -> TimeSpans:
    """Return a single span for all of `period`."""
    start, end = coverage or (0, 0)
    bounds = max(start, period.start), min(end, period.end)
    flags = overlaps_period(coverage, period), covers_period(coverage, period)
    return TimeSpans(*(np.array([value]) for value in (*bounds, *flags)))


def get_bucket_spans(query_period: QueryPeriod, timeline: Timeline, coverage: TimeRange | None) -> TimeSpans:
    """Return a span for each bucket. With a rolling window, a span starts where its window does."""
    assert query_period.buckets
    edges, window, period = np.array(query_period.buckets.edges), timeline.window, query_period.period
    start, end = coverage or (0, 0)
    window_starts, bucket_starts, ends = edges[:-window], edges[window - 1 : -1], edges[window:]
    data_start, data_end = max(start, query_period.scan_start), min(end, period.end)
    has_data = np.maximum(bucket_starts, max(start, period.start)) < np.minimum(ends, data_end)
    is_complete = (window_starts >= data_start) & (ends <= data_end)
    return TimeSpans(np.maximum(window_starts, data_start), np.minimum(ends, data_end), has_data, is_complete)


def get_row_spans(period_index: int, timeline: Timeline, coverage: TimeRange | None, buckets: np.ndarray) -> TimeSpans:
    """Return a span for each row, then one for the total. `buckets` has each row's bucket in the current period."""
    query_period = timeline.periods[period_index]
    total = get_period_span(query_period.period, coverage)
    if not query_period.buckets:
        return TimeSpans(*(array.repeat(len(buckets) + 1) for array in total))
    if period_index:
        buckets = np.array([-1 if index is None else index for index in timeline.comparison_indices])[buckets]
    by_bucket = get_bucket_spans(query_period, timeline, coverage)
    spans = TimeSpans(*(np.append(array[buckets], last) for array, last in zip(by_bucket, total, strict=True)))
    spans.has_data[:-1] &= buckets >= 0
    return spans


def build_coverage_notes(timeline: Timeline, coverage: TimeRange | None) -> list[Note]:
    """Return notes on the parts of the period, and of its comparison, that `coverage` lacks."""
    current, *previous = (query_period.period for query_period in timeline.periods)
    for requested, query_period in zip((timeline.period, timeline.previous), timeline.periods, strict=False):
        if query_period.period.is_empty:
            now = current.calendar.to_local_datetime(timeline.now)
            message = f"{requested} has not begun: it is now {now.day} {now:%b %Y %H:%M}. Its figures are missing."
            return [Note("period_not_started", message, values={"period": requested})]
    if all(covers_period(coverage, period) for period in (current, *previous)):
        if not timeline.coverage_end:
            return []
        message = f"The logs stop part of the way through a day, so {current} is compared with {previous[0]}."
        return [Note("comparison_trimmed", message, values={"period": current})]

    summary = f"The logs cover {Period(*coverage, Calendar.utc())} (UTC)" if coverage else "There are no logs"
    notes = []
    if timeline.coverage_end or not covers_period(coverage, current):
        if overlaps_period(coverage, current):
            code, message = "period_partly_covered", f"{summary}, which is only part of {timeline.period}."
        else:
            code = "period_not_covered"
            message = f"{summary}, which leaves out {timeline.period}. Its figures are missing."
        if any(edge % DAY_MS and current.start < edge < timeline.period.end for edge in coverage or ()):
            message += " They begin or end part of the way through a day."
        notes.append(Note(code, message, values={"period": timeline.period}))
    if previous:
        uncovered = timeline.period if covers_period(coverage, previous[0]) else timeline.previous
        prefix = "" if notes else f"{summary}. "
        message = f"{prefix}They don't cover all of {uncovered}, so the changes are missing."
        message = message if coverage else f"{summary} to compare with."
        notes.append(Note("comparison_not_covered", message, values={"period": uncovered}))
    return notes
