"""Selects the stored windows and reports of one rollup that cover a period."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.engines.ranges import is_within, ranges_overlap
from rainlytics_nb.engines.summaries.rollups import USE_LOGS_HINT, RollupSchema
from rainlytics_nb.errors import QuestionError, RainlyticsError, SourceError, suggest_name
from rainlytics_nb.model.timeline import QueryPeriod
from rainlytics_nb.periods import DAY_MS, HOUR_MS, Calendar, Period
from rainlytics_nb.sources.summaries import CatalogEntry, StoredRollup, SummaryCatalog


class RollupIndex:
    def __init__(self, catalog: SummaryCatalog, rollup: RollupSchema) -> None:
        self._catalog = catalog
        self._rollup = rollup
        self._windows = catalog.list_windows(rollup.name)
        self._entries_by_range: dict[TimeRange, list[CatalogEntry]] = defaultdict(list)
        for entry in (*self._windows, *catalog.list_reports()):
            self._entries_by_range[entry.start, entry.end].append(entry)

    def select_entries(self, query_period: QueryPeriod) -> list[CatalogEntry]:
        """Return contiguous entries, each within one bucket. They may not reach either end of `query_period`."""
        candidates = self._list_candidates(_get_edges(query_period))
        entries = _find_longest_sequence(candidates)
        if entries and (gap := _find_adjacent_gap(entries, candidates)):
            raise self.build_gap_error(gap, query_period)
        return entries

    def read_rollups(self, entries: Sequence[CatalogEntry]) -> dict[CatalogEntry, StoredRollup]:
        return {entry: self._validate_columns(stored, entry) for entry, stored in self._read_entries(entries)}

    def read_exact_matches(self, ranges: Iterable[TimeRange], *, visitors: bool) -> dict[TimeRange, StoredRollup]:
        """Return the rollup for each range that equals one entry's. A report is read only if no window suffices.

        The rollup must have a visitor count if `visitors` is True, and rows otherwise.
        """
        pending = {each: list(self._entries_by_range[each]) for each in ranges if each in self._entries_by_range}
        matches = {}
        while pending:
            for entry, stored in self._read_entries([candidates.pop(0) for candidates in pending.values()]):
                if stored and (stored.visitors if visitors else stored.rows) is not None:
                    matches[entry.start, entry.end] = stored if visitors else self._validate_columns(stored, entry)
            pending = {each: candidates for each, candidates in pending.items() if candidates and each not in matches}
        return matches

    def build_gap_error(self, gap: TimeRange, query_period: QueryPeriod) -> RainlyticsError:
        entries = self._select_ignoring_buckets(query_period)
        if entries and is_within(gap, [get_time_range(entries)]):
            return self._build_granularity_error(query_period)
        return SourceError(
            f"The stored {self._rollup.name} summaries have a gap: {Period(*gap, Calendar.utc())} (UTC) is missing or "
            "incomplete, and counting it as 0 would be wrong. Fill it with `rainlytics backfill` and call refresh(), "
            "or ask about a period on one side of it."
        )

    def build_not_stored_error(self, query_period: QueryPeriod) -> RainlyticsError:
        name, period = self._rollup.name, query_period.period
        if self._select_ignoring_buckets(query_period):
            return self._build_granularity_error(query_period)
        all_reports, time_range = self._catalog.list_reports(), (period.start, period.end)
        overlapping = [entry for entry in all_reports if ranges_overlap((entry.start, entry.end), time_range)]
        reports = self._catalog.read_documents(overlapping[-1:])
        if reports and name in reports[0].unavailable_reasons:
            return SourceError(
                f"{overlapping[-1].key} has no figures for {name}: Rainlytics gives the reason "
                f"{reports[0].unavailable_reasons[name]!r}. Recount it with `rainlytics backfill`. {USE_LOGS_HINT}"
            )
        stored_names = sorted({*self._catalog.rollups, *(rollup for report in reports for rollup in report.rollups)})
        if stored_names and name not in stored_names:
            return QuestionError(
                f"No rollup called {name} is stored here. {suggest_name(name, stored_names)} "
                f"Add it to the Rainlytics deployment. {USE_LOGS_HINT}"
            )
        entries = self._windows or all_reports
        coverage = f" They run over {Period(*get_time_range(entries), period.calendar)}." if entries else ""
        return SourceError(
            f"No stored {name} summary or report fits within {period}.{coverage} Choose another period with during(), "
            "or call refresh() if Rainlytics has just written it."
        )

    def _read_entries(self, entries: Sequence[CatalogEntry]) -> list[tuple[CatalogEntry, StoredRollup | None]]:
        documents = zip(entries, self._catalog.read_documents(entries), strict=True)
        return [(entry, document.rollups.get(self._rollup.name)) for entry, document in documents]

    def _validate_columns(self, stored: StoredRollup | None, entry: CatalogEntry) -> StoredRollup:
        expected = (*self._rollup.label_columns, *self._rollup.additive_columns, *self._rollup.non_additive_columns)
        if not stored or not set(expected) <= set(stored.columns):
            raise SourceError(
                f"{entry.key} doesn't hold the {self._rollup.name} rollup with the columns {', '.join(expected)}. "
                f"Copy it again. {USE_LOGS_HINT}"
            )
        return stored

    def _list_candidates(self, edges: Sequence[int]) -> list[CatalogEntry]:
        """Return the windows that fit between `edges`, and the reports that fit and extend beyond those windows."""
        windows = _filter_between_edges(self._windows, edges)
        sequence = _find_longest_sequence(windows)
        reports = [
            entry
            for entry in _filter_between_edges(self._catalog.list_reports(), edges)
            if not sequence or entry.start < sequence[0].start or entry.end > sequence[-1].end
        ]
        return [*windows, *self._filter_reports_with_rows(reports)]

    def _filter_reports_with_rows(self, reports: list[CatalogEntry]) -> list[CatalogEntry]:
        """Return the `reports` that have rows for the rollup. A report inside a longer selected one is not read."""
        selected: list[CatalogEntry] = []
        for unit in ("year", "quarter", "month", None):
            batch = [entry for entry in reports if unit is None or (entry.period and entry.period.unit == unit)]
            selected += [entry for entry, stored in self._read_entries(batch) if stored and stored.rows is not None]
            covered = [(entry.start, entry.end) for entry in selected]
            reports = [each for each in reports if each not in batch and not is_within((each.start, each.end), covered)]
        return selected

    def _select_ignoring_buckets(self, query_period: QueryPeriod) -> list[CatalogEntry]:
        edges = (query_period.scan_start, query_period.period.end)
        return _find_longest_sequence(self._list_candidates(edges)) if query_period.buckets else []

    def _build_granularity_error(self, query_period: QueryPeriod) -> QuestionError:
        period, buckets = query_period.period, query_period.buckets
        assert buckets
        is_unaligned = any(edge % HOUR_MS for edge in buckets.edges)
        cause = "windows begin on UTC hours" if is_unaligned else "some are stored only in longer pieces"
        return QuestionError(
            f"The stored {self._rollup.name} summaries can't be split by {buckets.unit} in {period.calendar.zone} "
            f"for all of {period}: {cause}. "
            f"Use a coarser by=, or open them with the tz= that they are stored in. {USE_LOGS_HINT}"
        )


def get_time_range(entries: Sequence[CatalogEntry]) -> TimeRange:
    return min(entry.start for entry in entries), max(entry.end for entry in entries)


def _get_edges(query_period: QueryPeriod) -> list[int]:
    start, end, buckets = query_period.scan_start, query_period.period.end, query_period.buckets
    inner_edges = [edge for edge in (buckets.edges if buckets else ()) if start < edge < end]
    return sorted({start, query_period.period.start, *inner_edges, end})


def _filter_between_edges(entries: Iterable[CatalogEntry], edges: Sequence[int]) -> list[CatalogEntry]:
    """Return the entries that lie between two consecutive edges. Hours replace a whole day only if all 24 exist."""

    def is_between_edges(start: int, end: int) -> bool:
        next_index = bisect_right(edges, start)
        return 0 < next_index < len(edges) and end <= edges[next_index]

    inside = [entry for entry in entries if is_between_edges(entry.start, entry.end)]
    hour_counts = Counter(entry.start // DAY_MS for entry in inside if entry.end - entry.start == HOUR_MS)
    incomplete_days = {
        day for day, count in hour_counts.items() if count < 24 and is_between_edges(day * DAY_MS, (day + 1) * DAY_MS)
    }
    return [each for each in inside if each.end - each.start != HOUR_MS or each.start // DAY_MS not in incomplete_days]


def _find_longest_sequence(entries: Iterable[CatalogEntry]) -> list[CatalogEntry]:
    """Return the longest sequence with no gap or overlap. Prefer windows to reports, then long entries to short."""
    # For each start time: the end of the longest sequence from there, and its first entry.
    best: dict[int, tuple[int, CatalogEntry]] = {}
    for entry in sorted(entries, key=lambda entry: (-entry.start, entry.period is not None, -entry.end)):
        sequence_end = best[entry.end][0] if entry.end in best else entry.end
        if entry.start not in best or sequence_end > best[entry.start][0]:
            best[entry.start] = sequence_end, entry
    sequence: list[CatalogEntry] = []
    next_start = max(best, key=lambda start: best[start][0] - start, default=None)
    while next_start in best:
        sequence.append(best[next_start][1])
        next_start = sequence[-1].end
    return sequence


def _find_adjacent_gap(sequence: Sequence[CatalogEntry], candidates: Sequence[CatalogEntry]) -> TimeRange | None:
    """Return the range between `sequence` and the nearest candidate outside it, if there is one."""
    start, end = sequence[0].start, sequence[-1].end
    # In a half-hour time zone no window touches a report's edge, so the adjacent day's hours are ignored.
    if earlier := [entry.end for entry in candidates if entry.end <= start - (DAY_MS if start % HOUR_MS else 0)]:
        return max(earlier), start
    if later := [entry.start for entry in candidates if entry.start >= end + (DAY_MS if end % HOUR_MS else 0)]:
        return end, min(later)
    return None
