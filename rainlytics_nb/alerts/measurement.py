"""Measures each alert rule over the window that ends at every minute of a range. Rules on one table share a query."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rainlytics_nb.alerts.series import MinuteSeries
from rainlytics_nb.compiler.query import Query, Selection
from rainlytics_nb.compiler.transforms.search import add_result_counts
from rainlytics_nb.config.alerts import ALERT_MEASURES, AlertConfig, AlertRule
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.base import Cost, Engine, QueryResult, SourceMetadata, TimeRange
from rainlytics_nb.errors import BudgetError
from rainlytics_nb.model.fields import VIEWER_HOST
from rainlytics_nb.model.measures import FOUND_NOTHING, IS_SEARCH, build_response_predicate
from rainlytics_nb.model.tables import IS_PERSON_OR_BOT, TableSpec
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import DAY_MS, MINUTE_MS, Period
from rainlytics_nb.sql import CteBuilder
from rainlytics_nb.sql.expressions import build_and, build_if

ALL_EVENTS = TableSpec(include_passive=True)
_TABLES = {"responses": TableSpec("responses"), "events": ALL_EVENTS}
#: Standard logging v2 took at most 373 seconds to deliver any of 200,000 records.
_DEFAULT_DELAY_MS, _LEGACY_DELAY_MS = 10 * MINUTE_MS, 60 * MINUTE_MS
#: How long after a search its page may still report the number of results.
_RESULT_COUNT_LOOKAHEAD_MS = 10 * MINUTE_MS
#: A mean's values are summed as whole thousandths, so that differences of running totals are exact.
_MEAN_SCALE = 1000


@dataclass(frozen=True)
class Measurements:
    """The rules' values over a range of windows, and the requests that the logs hold for it."""

    #: Every minute of the range, in order. The last is the end of the latest window.
    window_ends: np.ndarray
    #: The value in each window, or NaN if it is unknown.
    values: dict[AlertRule, np.ndarray]
    #: For rules on a plain count, the rows that it counted.
    counted_rows: dict[AlertRule, MinuteSeries]
    #: The days on which the logs lack a field that the rule needs.
    missing_ranges: dict[AlertRule, list[TimeRange]]
    #: Requests that the settings don't ignore, up to the time of the check.
    requests: MinuteSeries
    busiest_host: str | None
    source: SourceMetadata
    results: list[QueryResult]


@dataclass(frozen=True)
class _GroupedQuery(Query):
    """Aggregates by `keys`, which may include `minute_ms`. Without keys it returns exactly one row."""

    #: Pairs of column name and SQL.
    aggregates: tuple[tuple[str, str], ...]
    keys: tuple[str, ...] = ()
    #: Columns that the aggregates read, as pairs of name and SQL.
    window_columns: tuple[tuple[str, str], ...] = ()
    needs_result_counts: bool = False

    @property
    def margins(self) -> tuple[int, int]:
        return 0, _RESULT_COUNT_LOOKAHEAD_MS * self.needs_result_counts

    def _build_sql(self, builder: CteBuilder) -> str:
        if self.needs_result_counts:
            add_result_counts(builder)
        in_range = self.selection.timeline.build_range_predicate()
        builder.select_columns("minutes", "*", where=in_range, minute_ms=f"time_ms - time_ms % {MINUTE_MS}")
        if self.window_columns:
            builder.add_columns("neighbors", **dict(self.window_columns))
        columns = ",\n  ".join([*self.keys, *(f"{sql} AS {name}" for name, sql in self.aggregates)])
        group_by = f"\nGROUP BY {', '.join(self.keys)}" if self.keys else ""
        return builder.build_query(f"SELECT {columns}\nFROM {builder.last_step}{group_by}")


def get_exact_time(settings: Settings) -> int:
    """Return epoch milliseconds. `Settings.get_current_time` rounds up to the minute, which would shorten the delay."""
    return int(time.time() * 1000) if settings.now is None else settings.now


def get_delay_ms(config: AlertConfig, engine: Engine, now: int) -> int:
    """Return how long a log record may take to be delivered."""
    if config.delay_ms is not None:
        return config.delay_ms
    return _LEGACY_DELAY_MS if engine.get_metadata([(now - _LEGACY_DELAY_MS, now)]).is_legacy else _DEFAULT_DELAY_MS


def measure_rules(
    engine: Engine, rules: Sequence[AlertRule], starts: Sequence[int], end: int, now: int
) -> Measurements:
    """Measure the windows that end from the earliest of `starts` that the budget allows, up to and including `end`."""
    logs_end = (engine.get_metadata([(end - MINUTE_MS, end)]).coverage or (0, 0))[1]
    longest_window_ms = max(rule.window_ms for rule in rules)
    query_count = len(_list_tables(rules)) if engine.capabilities.is_metered else 1

    def get_read_range(start: int) -> TimeRange:
        # Stop where the logs do, so that a source that is no longer written doesn't cost a listing for every day since.
        return start - longest_window_ms, max(start, min(now, logs_end))

    *preferred_starts, last_start = sorted(set(starts))
    for start in preferred_starts:
        # Price all queries first: otherwise the first could use up the budget that a shorter range needs.
        estimate = engine.estimate_cost([get_read_range(start)])
        if estimate.budget_left is None or query_count * estimate.usd <= estimate.budget_left:
            try:
                return _measure_range(engine, rules, get_read_range(start), start, end)
            except BudgetError:
                continue  # The range exceeds the workgroup's scan cutoff.
    return _measure_range(engine, rules, get_read_range(last_start), last_start, end)


def find_newest_request(engine: Engine, before: int) -> tuple[int | None, Cost]:
    """Return the time of the last request of any kind, and the cost of searching backwards for it."""
    logs_start, logs_end = engine.get_metadata([(before - MINUTE_MS, before)]).coverage or (0, 0)
    end, lookback_days, costs, newest_ms = min(logs_end, before), 0, [], None
    while newest_ms is None and end > logs_start:
        start = max(logs_start, ((end - 1) // DAY_MS - lookback_days) * DAY_MS)
        selection = _build_selection(engine, "responses", start, end)
        result = engine.execute_query(_GroupedQuery(selection, (("newest_ms", "max(time_ms)"),)))
        newest_ms, end, lookback_days = result.table["newest_ms"][0].as_py(), start, 8 * lookback_days + 1
        costs.append(result.cost)
    return newest_ms, sum_costs(costs)


def sum_costs(costs: Sequence[Cost]) -> Cost:
    return Cost(sum(cost.bytes_scanned for cost in costs), sum(cost.usd for cost in costs))


def _list_tables(rules: Sequence[AlertRule]) -> list[str]:
    """`responses` is always read, because only it shows which minutes have logs."""
    return list(dict.fromkeys(["responses", *(ALERT_MEASURES[rule.figure].table for rule in rules)]))


def _measure_range(
    engine: Engine, rules: Sequence[AlertRule], read_range: TimeRange, start: int, end: int
) -> Measurements:
    source = engine.get_metadata([read_range])
    results = {
        name: engine.execute_query(_build_query(engine, name, rules, read_range)) for name in _list_tables(rules)
    }
    tables = {name: result.table.sort_by("minute_ms") for name, result in results.items()}
    window_ends = np.arange(start, end + 1, MINUTE_MS)
    host_fields = (VIEWER_HOST,) if engine.settings.hosts else ()
    values, counted_rows, missing_ranges = {}, {}, {}
    for index, rule in enumerate(rules):
        measure = ALERT_MEASURES[rule.figure]
        table = tables[measure.table]
        series = {name: _read_series(table, f"{name}_{index}") for name in _build_aggregates(engine, rule, index)}
        values[rule] = _compute_values(series, window_ends, rule.window_ms)
        fields = (*measure.required_fields, *host_fields)
        missing_ranges[rule] = [(each.start, each.end) for each in source.missing_field_ranges if each.field in fields]
        if measure.function == "count":
            counted_rows[rule] = series["count"]
    requests = _read_series(tables["responses"], "request_count")
    host = _find_busiest_host(tables["responses"])
    return Measurements(
        window_ends, values, counted_rows, missing_ranges, requests, host, source, list(results.values())
    )


def _build_selection(engine: Engine, table_name: str, start: int, end: int) -> Selection:
    return Selection(_TABLES[table_name], Timeline(Period(start, end, engine.settings.calendar), end))


def _build_query(engine: Engine, table_name: str, rules: Sequence[AlertRule], read_range: TimeRange) -> _GroupedQuery:
    aggregates, window_columns = {}, {}
    if table_name == "responses":
        # Ignored requests include other hosts', whose logs may continue after this site's have stopped.
        aggregates["request_count"] = f"count({build_if(IS_PERSON_OR_BOT, '1')})"
    for index, rule in enumerate(rules):
        if (measure := ALERT_MEASURES[rule.figure]).table != table_name:
            continue
        aggregates |= {f"{name}_{index}": sql for name, sql in _build_aggregates(engine, rule, index).items()}
        if measure.function == "distinct":
            window = f"OVER (PARTITION BY {measure.argument}, {build_if(measure.predicate, '1')} ORDER BY minute_ms)"
            window_columns[f"gap_before_{index}"] = f"minute_ms - lag(minute_ms) {window}"
            window_columns[f"gap_after_{index}"] = f"lead(minute_ms) {window} - minute_ms"
    return _GroupedQuery(
        _build_selection(engine, table_name, *read_range),
        tuple(aggregates.items()),
        ("minute_ms", "host") if table_name == "responses" else ("minute_ms",),
        tuple(window_columns.items()),
        needs_result_counts=table_name == "events" and any(rule.figure == FOUND_NOTHING.name for rule in rules),
    )


def _build_aggregates(engine: Engine, rule: AlertRule, index: int) -> dict[str, str]:
    """Return the sums by minute from which `_compute_values` derives the value of any window."""
    measure = ALERT_MEASURES[rule.figure]
    predicates = [measure.predicate]
    if measure.table == "responses":
        # Include bots: errors served to them are still errors, and they make most of the requests that a WAF blocks.
        predicates.append(build_response_predicate([measure], engine.rules, include_bots=True))

    def build_count(*conditions: str) -> str:
        return f"count({build_if(build_and(conditions), '1')})"

    if measure.function == "distinct":
        # A visitor enters the sliding window with a row that follows a gap longer than the window, and leaves it with
        # a row that precedes one. Unlike distinct counts, entries and exits can be summed over minutes.
        predicates.append(f"{measure.argument} IS NOT NULL")
        return {
            name: build_count(*predicates, f"coalesce({gap}_{index} > {rule.window_ms}, TRUE)")
            for name, gap in (("entries", "gap_before"), ("exits", "gap_after"))
        }
    aggregates = {"count": build_count(*predicates)}
    if measure.function == "mean":
        scaled = f"round(CAST({measure.argument} AS double) * {_MEAN_SCALE})"
        aggregates["sum"] = f"sum({build_if(build_and(predicates), scaled, '0')})"
    if measure == FOUND_NOTHING:
        aggregates |= {"searches": build_count(IS_SEARCH), "reports": build_count(IS_SEARCH, "results IS NOT NULL")}
    return aggregates


def _read_series(table: pa.Table, column_name: str) -> MinuteSeries:
    return MinuteSeries(table["minute_ms"].to_numpy(), table[column_name].to_numpy().astype(float))


def _compute_values(series: dict[str, MinuteSeries], window_ends: np.ndarray, window_ms: int) -> np.ndarray:
    if "entries" in series:
        return series["entries"].sum_before(window_ends) - series["exits"].sum_before(window_ends - window_ms)
    sums = {name: each.sum_windows(window_ends, window_ms) for name, each in series.items()}
    if "sum" in sums:
        return sums["sum"] / np.where(sums["count"] > 0, sums["count"] * _MEAN_SCALE, np.nan)
    if "searches" in sums:
        return np.where((sums["searches"] > 0) & (sums["reports"] == 0), np.nan, sums["count"])
    return sums["count"]


def _find_busiest_host(responses: pa.Table) -> str | None:
    totals = responses.group_by("host").aggregate([("request_count", "sum")]).to_pylist()
    counts = {row["host"]: row["request_count_sum"] for row in totals if row["host"] not in (None, "", "-")}
    return max(sorted(counts), key=counts.__getitem__, default=None)
