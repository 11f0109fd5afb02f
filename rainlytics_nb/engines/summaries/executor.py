"""Evaluates an aggregate query from the stored windows and reports of one rollup."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.engines.summaries.rollup_index import RollupIndex, get_time_range
from rainlytics_nb.engines.summaries.rollups import BROWSERS, PAGEVIEWS, USE_LOGS_HINT, RollupSchema
from rainlytics_nb.errors import format_count
from rainlytics_nb.model.dimensions import Dimension
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.timeline import QueryPeriod
from rainlytics_nb.periods import Period
from rainlytics_nb.sources.summaries import CatalogEntry, StoredRollup, SummaryCatalog

_UNKNOWN = math.nan
_VISITOR_MEASURES = ("visitors", "visitor_days")

type Labels = tuple[Any, ...]
type MeasureValues = dict[str, float | None]


@dataclass
class _MergedRows:
    """The rows of one bucket or period, summed by label. A measure that a row omits is unknown."""

    rows: dict[Labels, MeasureValues] = field(default_factory=dict)
    #: The values for labels that have no row.
    defaults: MeasureValues = field(default_factory=dict)

    def add_rows(
        self, rows: Iterable[Mapping[str, Any]], dimensions: Sequence[Dimension], columns: Sequence[str]
    ) -> None:
        for row in rows:
            values = self.rows.setdefault(tuple(_parse_label(row.get(each.name), each) for each in dimensions), {})
            for column in columns:
                subtotal, number = values.get(column), _parse_number(row.get(column))
                values[column] = subtotal if number is None else (subtotal or 0) + number

    def get_top_labels(self, column: str, limit: int) -> list[Labels]:
        def get_sort_key(labels: Labels) -> tuple[float, list[str]]:
            value = self.rows[labels].get(column) or 0
            return math.inf if math.isnan(value) else -value, list(map(str, labels))

        return sorted(self.rows, key=get_sort_key)[:limit]

    def get_value(self, labels: Labels, measure_name: str) -> float | None:
        return self.rows.get(labels, self.defaults).get(measure_name, _UNKNOWN)


class _OutputRow(NamedTuple):
    period_index: int
    #: None for the period's total.
    bucket: int | None
    labels: Labels
    source: _MergedRows


class SummaryQueryExecutor:
    """Evaluates one query. Call `build_table` first: it records the inaccuracies that `build_notes` reports."""

    def __init__(self, catalog: SummaryCatalog, rollup: RollupSchema, query: AggregateQuery) -> None:
        self._catalog = catalog
        self._index = RollupIndex(catalog, rollup)
        self._rollup = rollup
        self.query = self._trim_query(query)
        self._timeline = self.query.selection.timeline
        self._measure_names = [measure.name for measure in query.measures]
        self._entries_by_period = [self._index.select_entries(period) for period in self._timeline.periods]
        entries = [entry for period_entries in self._entries_by_period for entry in period_entries]
        self.coverage = get_time_range(entries)
        self._validate_coverage()
        self.stored_rollups = self._index.read_rollups(entries)
        self._filters = next(iter(self.stored_rollups.values())).filters
        limits = [stored.limit for stored in self.stored_rollups.values() if stored.limit is not None]
        #: The smallest row limit of the stored rankings.
        self.row_limit = min(limits, default=None) if rollup.is_ranked else None

        #: The measures that at least one entry supplied.
        self.found_measures: set[str] = set()
        #: For each range that no entry matches exactly, the non-additive measures that are therefore unknown.
        self._unknown_measures: dict[TimeRange, set[str]] = defaultdict(set)
        self._is_merged = self._is_truncated = self._is_total_truncated = False

    def build_table(self, *, limit: int | None, fill_buckets: bool) -> pa.Table:
        """Return the result, with the columns that the query's SQL would have."""
        periods, dimensions = self._timeline.periods, self.query.dimensions
        rows = []
        for period_index, query_period in enumerate(periods):
            (total,) = self._merge_ranges(period_index, [(query_period.period.start, query_period.period.end)], ())
            rows.append(_OutputRow(period_index, None, (), total))
        if not dimensions and not self._timeline.granularity:
            return _build_arrow_table(self.query, rows)

        bucket_ranges = [self._get_bucket_ranges(period) for period in periods]
        merged = [self._merge_ranges(index, ranges, dimensions) for index, ranges in enumerate(bucket_ranges)]
        all_labels = list(dict.fromkeys(labels for period in merged for each in period for labels in each.rows))
        for bucket, current in enumerate(merged[0]):
            pair = [(bucket, current)]
            if merged[1:] and (comparison_bucket := self._timeline.comparison_indices[bucket]) is not None:
                pair.append((comparison_bucket, merged[1][comparison_bucket]))
            top_labels = dict.fromkeys(labels for _, each in pair for labels in self._limit_labels(each, limit))
            # An unknown bucket needs rows, or it would be read as an empty one.
            has_unknown_values = bucket_ranges[0][bucket] in self._unknown_measures
            is_unknown = has_unknown_values and self._rollup.non_additive_columns and not current.rows
            for labels in (all_labels if fill_buckets or is_unknown else top_labels) if dimensions else [()]:
                rows += [_OutputRow(index, number, labels, source) for index, (number, source) in enumerate(pair)]
        return _build_arrow_table(self.query, rows)

    def list_unstored_measures(self) -> list[str]:
        """Return the query's measures that the rollup cannot supply for the query's dimensions."""
        available = {*self._rollup.additive_columns, *self._rollup.non_additive_columns, *self.found_measures}
        if self._rollup == PAGEVIEWS and not self.query.dimensions:
            available.update(_VISITOR_MEASURES)
        return [name for name in self._measure_names if name not in available]

    def build_notes(self) -> Iterator[Note]:
        if self._timeline.now < self._timeline.period.end:
            message = f"The summaries so far cover {self._timeline.periods[0].period}."
            yield Note("summaries_in_progress", message, "refresh() finds any that were written since.")
        if self._is_merged:
            yield Note(
                "approximate_ranking",
                "This ranking is approximate: it is merged from windows that each keep only their top rows, "
                "so rows can be missing and counts can run low.",
            )
        elif self._is_truncated:
            yield Note(
                "approximate_ranking",
                f"This ranking is approximate in that only its top {self.row_limit} rows are stored. "
                "Others are unknown, not 0.",
            )
        if self._is_total_truncated:
            yield Note(
                "approximate_total",
                f"The total of {' and '.join(self._rollup.additive_columns)} is approximate and can run low: "
                f"it is added up from rankings that were cut to their top {self.row_limit} rows.",
            )
        if self._unknown_measures:
            yield self.build_non_additive_note()
        if unstored := self.list_unstored_measures():
            per_row = " for each row" if self.query.dimensions else ""
            message = f"Left missing: {', '.join(unstored)}. Rainlytics doesn't store that{per_row}."
            yield Note("measures_not_stored", message, USE_LOGS_HINT, {"measures": tuple(unstored)})

    def build_non_additive_note(self) -> Note:
        calendar = self._timeline.period.calendar
        unknown = set().union(*self._unknown_measures.values())
        names = " and ".join(name for name in self._measure_names if name in unknown)
        first, *others = self._unknown_measures
        periods = str(Period(*first, calendar))
        if others:
            periods += f" or for {format_count(len(others), 'other period')}"
        hint = 'Ask by="day", or about a whole day, week, month or year that is over.'
        zones = sorted({str(entry.period.calendar.zone) for entry in self._catalog.list_reports() if entry.period})
        if zones and str(calendar.zone) not in zones:
            hint += f" The reports follow tz={zones[0]!r}."
        message = (
            f"No stored window or report gives {names} for exactly {periods}, "
            "and such figures can't be added up from shorter ones."
        )
        return Note("non_additive_unavailable", message, hint)

    def _trim_query(self, query: AggregateQuery) -> AggregateQuery:
        """End an unfinished period where its summaries end, so that it is compared with the same elapsed time."""
        timeline = query.selection.timeline
        entries = self._index.select_entries(timeline.periods[0])
        if not entries or entries[-1].end <= timeline.period.start:
            raise self._index.build_not_stored_error(timeline.periods[0])
        if timeline.period.end <= timeline.now:
            return query
        return replace(query, selection=replace(query.selection, timeline=replace(timeline, now=entries[-1].end)))

    def _validate_coverage(self) -> None:
        """Raise an error if a period lacks entries at either end, within the overall coverage."""
        for query_period, entries in zip(self._timeline.periods, self._entries_by_period, strict=True):
            start, end = max(self.coverage[0], query_period.scan_start), min(self.coverage[1], query_period.period.end)
            for gap in ((start, entries[0].start), (entries[-1].end, end)) if entries else ((start, end),):
                if gap[0] < gap[1]:
                    raise self._index.build_gap_error(gap, query_period)

    def _limit_labels(self, merged: _MergedRows, limit: int | None) -> list[Labels]:
        if limit is None or len(merged.rows) <= limit:
            return list(merged.rows)
        self._is_truncated = True
        return merged.get_top_labels(self._rollup.additive_columns[0], limit)

    def _get_bucket_ranges(self, query_period: QueryPeriod) -> list[TimeRange]:
        if not query_period.buckets:
            return [(query_period.period.start, query_period.period.end)]
        edges = query_period.buckets.edges
        pairs = zip(edges, edges[self._timeline.window :], strict=False)
        return [(max(start, query_period.scan_start), min(end, query_period.period.end)) for start, end in pairs]

    def _merge_ranges(
        self, period_index: int, ranges: Sequence[TimeRange], dimensions: Sequence[Dimension]
    ) -> list[_MergedRows]:
        entries = self._entries_by_period[period_index]
        starts = [entry.start for entry in entries]
        covered = {
            (start, end): range_entries
            for start, end in ranges
            if (range_entries := entries[bisect_left(starts, start) : bisect_left(starts, end)])
        }
        if self._rollup.non_additive_columns:
            merged = self._read_non_additive(list(covered), dimensions)
        else:
            merged = {time_range: self._sum_entries(covered[time_range], dimensions) for time_range in covered}
        if self._rollup == PAGEVIEWS and not dimensions:
            self._add_visitors(merged)
        return [merged.get(time_range, _MergedRows()) for time_range in ranges]

    def _sum_entries(self, entries: Sequence[CatalogEntry], dimensions: Sequence[Dimension]) -> _MergedRows:
        rollups = [self.stored_rollups[entry] for entry in entries]
        columns = list(self._rollup.additive_columns)
        if self._rollup == PAGEVIEWS and not dimensions:
            rollups = [self._browser_rollups.get((each.start, each.end), self.stored_rollups[each]) for each in entries]
        elif len(rollups) == 1 and {dimension.name for dimension in dimensions} == set(self._rollup.label_columns):
            # A report saved from the logs has more columns, which are valid as long as no rows are merged.
            columns += [name for name in self._measure_names if name in rollups[0].columns and name not in columns]
        if not dimensions:
            rollups = [replace(each, rows=[each.total], limit=None) if each.total else each for each in rollups]
        is_truncated = self._rollup.is_ranked and any(stored.is_truncated for stored in rollups)
        merged = _MergedRows(defaults={} if is_truncated else dict.fromkeys(columns))
        for stored in rollups:
            merged.add_rows(stored.rows or (), dimensions, columns)
        self.found_measures.update(columns)
        self._is_truncated |= is_truncated and bool(dimensions)
        self._is_total_truncated |= is_truncated and not dimensions
        self._is_merged |= bool(dimensions) and (len(rollups) > 1 or rollups[0].is_merged)
        return merged

    @cached_property
    def _browser_rollups(self) -> dict[TimeRange, StoredRollup]:
        """The browsers rollup still sums to all views in the ranges whose pageviews rollup is truncated."""
        ranges = [(entry.start, entry.end) for entry, stored in self.stored_rollups.items() if stored.is_truncated]
        browsers = self._read_exact(RollupIndex(self._catalog, BROWSERS), ranges) if ranges else {}
        return {time_range: stored for time_range, stored in browsers.items() if not stored.is_truncated}

    def _read_non_additive(
        self, ranges: Sequence[TimeRange], dimensions: Sequence[Dimension]
    ) -> dict[TimeRange, _MergedRows]:
        columns, exact = self._rollup.non_additive_columns, self._read_exact(self._index, ranges)
        percentiles = [measure.name for measure in self.query.measures if measure.function == "percentile"]
        merged_by_range = {}
        for time_range in ranges:
            if time_range not in exact:
                self._unknown_measures[time_range].update(columns)
                continue
            rows = exact[time_range].rows or []
            merged_by_range[time_range] = merged = _MergedRows(defaults=dict.fromkeys(columns))
            # Within one window even visitor counts can be summed, because a visitor has only one device.
            merged.add_rows(rows, dimensions, columns)
            if not dimensions and len(rows) > 1:
                merged.rows[()] |= dict.fromkeys(percentiles, _UNKNOWN)
            self.found_measures.update(columns)
        return merged_by_range

    def _add_visitors(self, merged_by_range: dict[TimeRange, _MergedRows]) -> None:
        for name in _VISITOR_MEASURES:
            if name not in self._measure_names:
                continue
            parts = {each: [each] if name == "visitors" else self._split_by_day(each) for each in merged_by_range}
            exact = self._read_exact(self._index, [part for each in parts.values() for part in each], visitors=True)
            for time_range, merged in merged_by_range.items():
                if all(part in exact for part in parts[time_range]):
                    visitor_count = sum(exact[part].visitors or 0 for part in parts[time_range])
                    merged.rows.setdefault((), dict(merged.defaults))[name] = visitor_count
                else:
                    self._unknown_measures[time_range].add(name)

    def _split_by_day(self, time_range: TimeRange) -> list[TimeRange]:
        edges = Period(*time_range, self._timeline.period.calendar).get_buckets("day").edges
        return list(pairwise([time_range[0], *edges[1:-1], time_range[1]]))

    def _read_exact(
        self, index: RollupIndex, ranges: Sequence[TimeRange], *, visitors: bool = False
    ) -> dict[TimeRange, StoredRollup]:
        """Return the exact matches for `ranges` that were stored with the same filters as the query's entries."""
        matches = index.read_exact_matches(ranges, visitors=visitors)
        return {time_range: stored for time_range, stored in matches.items() if stored.filters == self._filters}


def _build_arrow_table(query: AggregateQuery, rows: Sequence[_OutputRow]) -> pa.Table:
    columns = {
        "period_index": pa.array([row.period_index for row in rows], pa.int64()),
        "bucket": pa.array([row.bucket for row in rows], pa.int64()),
        "is_total": pa.array([row.bucket is None for row in rows], pa.bool_()),
    }
    for index, dimension in enumerate(query.dimensions):
        labels = [row.labels[index] if row.labels else None for row in rows]
        columns[f"dimension_{index}"] = pa.array(labels, pa.int64() if dimension.type is int else pa.string())
    for index, measure in enumerate(query.measures):
        values = pa.array([row.source.get_value(row.labels, measure.name) for row in rows], pa.float64())
        columns[f"measure_{index}"] = columns[f"total_{index}"] = values
    return pa.table(columns)


def _parse_label(value: Any, dimension: Dimension) -> Any:
    if dimension.type is int:
        return int(value) if str(value).isdecimal() else None
    # JavaScript can write a lone surrogate when it truncates a message, and Arrow cannot store one.
    return None if value is None else str(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _parse_number(value: Any) -> float | None:
    try:
        number = float(value)
    except TypeError, ValueError:
        return None
    return number if math.isfinite(number) else _UNKNOWN
