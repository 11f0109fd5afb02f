"""The time ranges that a query reads."""

from collections.abc import Iterable

from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.periods import DAY_MS, HOUR_MS, get_utc_days, merge_intervals

#: Athena also reads this much on each side of a range, so that a shorter visit across midnight is complete.
SCAN_MARGIN_MS = 2 * HOUR_MS


def expand_to_utc_days(ranges: Iterable[TimeRange], margin_ms: int = 0) -> list[TimeRange]:
    """Return the UTC days that `ranges` overlap, widened by `margin_ms`, sorted and merged."""
    day_ranges = (get_utc_days(*time_range) for time_range in ranges)
    return merge_intervals((days.start * DAY_MS - margin_ms, days.stop * DAY_MS + margin_ms) for days in day_ranges)


def get_scan_ranges(ranges: Iterable[TimeRange]) -> list[TimeRange]:
    return expand_to_utc_days(ranges, SCAN_MARGIN_MS)


def is_within(inner: TimeRange, ranges: Iterable[TimeRange]) -> bool:
    return any(start <= inner[0] and inner[1] <= end for start, end in ranges)


def ranges_overlap(first: TimeRange, second: TimeRange) -> bool:
    return first[0] < second[1] and second[0] < first[1]
