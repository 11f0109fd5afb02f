"""Derives the logs' fields, coverage and health findings from the cache's manifest."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from operator import or_
from statistics import median_low

from rainlytics_nb.engines.base import Finding, MissingFieldRange, SourceMetadata, TimeRange
from rainlytics_nb.engines.duckdb.request_cache import Manifest, PartitionFile
from rainlytics_nb.errors import format_count
from rainlytics_nb.model.fields import FIELDS, VIEWER_HOST
from rainlytics_nb.model.notes import Note
from rainlytics_nb.periods import DAY_MS, HOUR_MS, MINUTE_MS, Calendar, Period
from rainlytics_nb.text import escape_control_characters

# A shorter interval without requests is normal at night on a small site.
_MIN_LISTED_EMPTY_HOURS = 6

_ALL_FIELDS = frozenset([*FIELDS, VIEWER_HOST])
_MINUTES_PER_DAY = DAY_MS // MINUTE_MS
_COMPARISON_DAYS = 14
# Requests come in bursts, so an interval is split into slices, and the slices that have a request are counted.
_SLICE_COUNT, _MAX_SLICE_MINUTES = 12, 30
# Traffic that usually fills this many slices is very rarely absent by chance.
_MIN_ACTIVE_SLICES = 6
# A short interval needs more, because one visit can fill several short slices.
_SHORT_INTERVAL_MINUTES, _MIN_ACTIVE_SHORT_SLICES = 180, 11
# With less traffic than this, the usual pattern cannot be estimated.
_MIN_ACTIVE_MINUTES = 24
_MIN_SINGLE_DAY_REQUESTS = 200

type FilesByDay = Mapping[int, Sequence[PartitionFile]]


def build_source_metadata(
    manifest: Manifest, days: Sequence[int], notes: tuple[Note, ...], coverage: TimeRange | None
) -> SourceMetadata:
    """Describe `days`. If it is empty, the fields and format are those of all days."""
    field_sets = {fields for day in days or manifest.days for fields in manifest.field_sets[day]} or {_ALL_FIELDS}
    fields, complete_fields = frozenset.union(*field_sets), frozenset.intersection(*field_sets)
    files = [file for day in days for file in manifest.days[day]]
    newest_files = manifest.days.get(max(days or manifest.days, default=0), [])
    return SourceMetadata(
        fields,
        complete_fields if all(file.has_all_addresses for file in files) else complete_fields - {"c_ip"},
        coverage,
        notes,
        may_have_multiple_hosts=len({host for file in files for host in file.hosts}) > 1,
        hosts=manifest.hosts,
        is_legacy=any(
            manifest.unique_records[id_].format == "text" for file in newest_files for id_ in file.object_ids
        ),
        missing_field_ranges=tuple(
            missing for field in sorted(fields - complete_fields) for missing in _find_missing_ranges(manifest, field)
        ),
    )


def _find_missing_ranges(manifest: Manifest, field: str) -> Iterator[MissingFieldRange]:
    """A day without requests does not split a range."""
    for presence, group in groupby(manifest.days, lambda day: {field in fields for fields in manifest.field_sets[day]}):
        if False in presence:
            days = list(group)
            start, end = days[0] * DAY_MS, (days[-1] + 1) * DAY_MS
            yield MissingFieldRange(field, start, end, affects_all_records=True not in presence)


def build_read_error_notes(manifest: Manifest) -> tuple[Note, ...]:
    failed = [record for record in manifest.unique_records.values() if record.problem]
    skipped_count = sum(not record.row_count for record in failed)
    losses = [
        (skipped_count, "object", "skipped"),
        (len(failed) - skipped_count, "damaged object", "read only in part"),
        (sum(record.rejected_row_count for record in failed), "row", "rejected"),
    ]
    summary = ", ".join(f"{format_count(count, noun)} {outcome}" for count, noun, outcome in losses if count)
    message = f"Not all of the logs could be read: {summary}."
    return (Note("unreadable_logs", message, "site.health() says which and why."),) if summary else ()


def build_object_findings(manifest: Manifest) -> list[Finding]:
    records = manifest.unique_records.values()
    readable = [record for record in records if record.row_count or not record.problem]
    formats = Counter(record.format or "empty" for record in readable)
    format_counts = ", ".join(f"{count:,} {name}" for name, count in formats.most_common())
    duplicate_count = sum(record.is_duplicate for record in manifest.records.values())
    return [
        Finding("objects read", len(readable), detail=format_counts),
        Finding("objects skipped", len(records) - len(readable)),
        Finding("objects repeated", duplicate_count, detail="The same content under another name counts once."),
        Finding("rows read", sum(record.row_count for record in records)),
        Finding("rows rejected", sum(record.rejected_row_count for record in records)),
        *(
            Finding(
                "damaged" if record.row_count else "skipped",
                record.rejected_row_count or None,
                escape_control_characters(name),
                record.problem,
            )
            for name, record in sorted(manifest.records.items())
            if record.problem and not record.is_duplicate
        ),
    ]


def build_time_findings(manifest: Manifest, time_range: TimeRange, calendar: Calendar) -> list[Finding]:
    """Report the oldest and newest records, and the hours between them in `time_range` that have no requests."""
    if not (files := manifest.files):
        return []
    oldest, newest = min(file.first_ms for file in files), max(file.last_ms for file in files)
    hour_mask = 2**60 - 1
    active_hours = {
        file.day * 24 + hour for file in files for hour in range(24) if file.active_minutes >> 60 * hour & hour_mask
    }
    hours = range(max(oldest, time_range[0]) // HOUR_MS, min(newest, time_range[1] - 1) // HOUR_MS + 1)
    empty_intervals = [list(group) for is_active, group in groupby(hours, active_hours.__contains__) if not is_active]
    longest = "; ".join(
        str(Period(interval[0] * HOUR_MS, (interval[-1] + 1) * HOUR_MS, calendar))
        for interval in sorted(sorted(empty_intervals, key=len, reverse=True)[:5])
        if len(interval) >= _MIN_LISTED_EMPTY_HOURS
    )
    return [
        Finding("oldest record", detail=calendar.to_local_datetime(oldest).isoformat(" ", "seconds")),
        Finding("newest record", detail=calendar.to_local_datetime(newest).isoformat(" ", "seconds")),
        Finding("silent hours", sum(map(len, empty_intervals)), detail=f"The longest: {longest}" if longest else None),
    ]


def trim_coverage(coverage: TimeRange, files_by_day: FilesByDay, now: int) -> TimeRange:
    """Trim whole UTC days to the first or last request, if the site is normally busy in the time beyond it."""
    start, end = coverage
    first_day, last_day = start // DAY_MS, end // DAY_MS - 1
    if first_day in files_by_day:
        start_minute = _get_minute_range(files_by_day[first_day]).start
        if _is_significant_gap(range(start_minute), first_day, 1, files_by_day):
            start += start_minute * MINUTE_MS
    if last_day in files_by_day:
        end_minute = _get_minute_range(files_by_day[last_day]).stop
        elapsed_minutes = min(_MINUTES_PER_DAY, now // MINUTE_MS - last_day * _MINUTES_PER_DAY)
        if _is_significant_gap(range(end_minute, elapsed_minutes), last_day, -1, files_by_day):
            end = last_day * DAY_MS + end_minute * MINUTE_MS
    return start, end


def _get_minute_range(files: Sequence[PartitionFile]) -> range:
    """Return the minutes of one day from its first request to its last."""
    first_ms, last_ms = min(file.first_ms for file in files), max(file.last_ms for file in files)
    return range(first_ms % DAY_MS // MINUTE_MS, last_ms % DAY_MS // MINUTE_MS + 1)


def _is_significant_gap(empty_minutes: range, day: int, direction: int, files_by_day: FilesByDay) -> bool:
    """Return True if the 14 days adjacent to `day` usually have requests during `empty_minutes`.

    `direction` is 1 to compare with later days and -1 to compare with earlier days.
    """
    if len(empty_minutes) < _SLICE_COUNT:
        return False
    nearby_days = files_by_day.keys() & {day + direction * offset for offset in range(_COMPARISON_DAYS + 1)}
    bitmaps = {each: reduce(or_, (file.active_minutes for file in files_by_day[each])) for each in nearby_days}
    if sum(bitmap.bit_count() for bitmap in bitmaps.values()) < _MIN_ACTIVE_MINUTES:
        return False
    slice_counts = {each: _count_active_slices(bitmaps[each], empty_minutes) for each in nearby_days - {day}}
    threshold = _MIN_ACTIVE_SHORT_SLICES if len(empty_minutes) < _SHORT_INTERVAL_MINUTES else _MIN_ACTIVE_SLICES
    if slice_counts and median_low(slice_counts.values()) >= threshold:
        # The gap is normal if the same weekday of the adjacent week has it too, as on a site that is idle on Sundays.
        return slice_counts.get(day + 7 * direction) != 0
    if len(slice_counts) > 1 or sum(file.row_count for file in files_by_day[day]) < _MIN_SINGLE_DAY_REQUESTS:
        return False
    # With no whole day to compare, the gap is significant if the same day's traffic next to it is continuous.
    logged_minutes = _get_minute_range(files_by_day[day])
    adjacent = logged_minutes[: len(empty_minutes)] if direction > 0 else logged_minutes[-len(empty_minutes) :]
    return len(adjacent) >= _SLICE_COUNT and _count_active_slices(bitmaps[day], adjacent) >= _SLICE_COUNT


def _count_active_slices(active_minutes: int, interval: range) -> int:
    length = min(len(interval) // _SLICE_COUNT, _MAX_SLICE_MINUTES)
    starts = range(interval.start, interval.stop - length + 1, length)
    return sum(bool(active_minutes >> start & (2**length - 1)) for start in starts)
