"""The hours, days or weeks in which a measure is outside its expected band."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.analysis.context import By, QueryContext
from rainlytics_nb.analysis.runner import annotate_result
from rainlytics_nb.analysis.single_measure import MeasurePlan, build_arrays, build_columns, plan_measure
from rainlytics_nb.analysis.validation import check_column_names, parse_by
from rainlytics_nb.compiler.variance import HistoryQuery
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.errors import QuestionError, SourceError
from rainlytics_nb.model.dimensions import Dimension
from rainlytics_nb.model.measures import Measure, Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import DAY_MS, HOUR_MS, Period
from rainlytics_nb.results.assemble import build_label_array, build_period_index, to_float_array
from rainlytics_nb.results.coverage import FieldRequirements, get_bucket_spans
from rainlytics_nb.results.metadata import DimensionColumn, ResultMetadata, require_metadata, set_metadata

# This imports SciPy, which is slow to load.
lazy from rainlytics_nb.analysis.statistics import bands

_MAX_SERIES = 50
_BAND_COLUMNS = ("observed", "expected", "low", "high")
_SUM_COLUMNS = ("units", "total", "squares")


@dataclass(frozen=True)
class AnomalyMetadata(ResultMetadata):
    #: Every bucket of the period, with the result's columns, `partial` and `unusual`.
    series: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False, repr=False)


def find_anomalies(context: QueryContext, measure_name: str, by: By) -> pd.DataFrame:
    granularity, dimensions = parse_by(by, context.scope)
    check_column_names(dimensions, (*_BAND_COLUMNS, "excess", "unusual"), "anomalies")
    granularity = granularity or "day"
    if granularity not in bands.BAND_SETTINGS:
        raise QuestionError(f'There are too few {granularity}s to estimate a band. Use by="hour", "day" or "week".')
    settings, requested = bands.BAND_SETTINGS[granularity], context.build_timeline(granularity=granularity)
    requested_plan = plan_measure(context, "anomalies", measure_name, requested, dimensions)
    history = _extend_timeline(context, requested, settings.history_days, requested_plan.source.coverage)
    plan = plan_measure(context, "anomalies", measure_name, history, dimensions)
    complete_count = get_bucket_spans(history.periods[0], history, plan.source.coverage).is_complete.sum()
    if complete_count < settings.min_buckets:
        raise QuestionError(
            f"The history is too short to tell what is usual: anomalies() needs {settings.min_buckets} whole "
            f"{granularity}s up to the period's end, and this site has {complete_count}. Choose a later period, "
            "open or pull more logs, or look at trend(compare=True)."
        )

    query_result = context.engine.execute_query(HistoryQuery(plan.selection, plan.measure, dimensions))
    series, notes = _compute_bands(query_result.table, plan, dimensions, requested.period)
    labels = {name: name.title() for name in _BAND_COLUMNS}
    columns = tuple(build_columns(plan.measure, labels, {"excess": "Beyond the expected"}))
    series = series.assign(**build_arrays(columns, series.assign(excess=series["observed"] - series["expected"])))
    frame = series[series["unusual"]].drop(columns=["partial", "unusual"]).reset_index(drop=True)
    if frame.empty and series["expected"].notna().any():
        message = f"Nothing is unusual: every {granularity} that could be judged is inside its band."
        notes.append(Note("no_anomalies", message))
    elif frame.empty:
        message = f"No {granularity} could be judged: each is partial, outside the logs or has too few visits."
        notes.append(Note("no_buckets_evaluated", message))
    label_columns = (DimensionColumn(dimension.name, dimension.label) for dimension in dimensions)
    frame = annotate_result(
        context,
        frame,
        "anomalies",
        f"Unusual {granularity}s: {plan.measure.label.lower()}",
        requested_plan.selection.timeline,
        plan.source,
        query_result,
        notes,
        plan.required_fields,
        granularity=granularity,
        dimension_columns=(DimensionColumn("period", granularity.title(), True), *label_columns),
        measure_columns=columns,
    )
    return set_metadata(frame, AnomalyMetadata(**vars(require_metadata(frame)), series=series))


def _extend_timeline(context: QueryContext, timeline: Timeline, days: int, coverage: TimeRange | None) -> Timeline:
    """Move the start of `timeline` back by up to `days`, as far as the source can be read."""
    period, end = timeline.period, timeline.ranges[0][1]

    def is_readable(start: int) -> bool:
        try:
            context.get_source_metadata([(start, end)])
        except SourceError:  # A pulled site has only some of the days that its source covers.
            return False
        return True

    earliest = max(period.start - days * DAY_MS, coverage[0] if coverage else period.start)
    starts = [*range(earliest - earliest % DAY_MS, period.start, DAY_MS), period.start]
    start = starts[0] if is_readable(starts[0]) else starts[bisect_left(starts, True, key=is_readable)]
    return replace(timeline, period=Period(start, period.end, period.calendar))


def _compute_bands(
    table: pa.Table, plan: MeasurePlan, dimensions: tuple[Dimension, ...], period: Period
) -> tuple[pd.DataFrame, list[Note]]:
    """Return a row for each series and each bucket of `period`, with the observed value and its band."""
    timeline, coverage, kind = plan.selection.timeline, plan.source.coverage, _get_series_kind(plan.measure)
    buckets = timeline.periods[0].buckets
    assert buckets
    edges, settings = np.array(buckets.edges), bands.BAND_SETTINGS[buckets.unit]
    rows = table.filter(pc.is_null(table["day"]))
    spans = get_bucket_spans(timeline.periods[0], timeline, coverage)
    trimmed_coverage = _trim_edge_days(table.filter(pc.is_valid(table["day"])), coverage)
    is_complete = get_bucket_spans(timeline.periods[0], timeline, trimmed_coverage).is_complete
    is_trimmed = spans.is_complete & ~is_complete
    requirements = FieldRequirements(plan.source.missing_field_ranges, plan.required_fields)
    has_data = spans.has_data & ~requirements.get_missing_mask(plan.required_fields, spans)
    is_complete &= ~requirements.get_partial_mask(plan.required_fields, spans)
    if "c_ip" in plan.measure.required_fields:
        lacks_address = to_float_array(rows["missing_address_count"], 0) > 0
        is_complete[to_float_array(rows["bucket"], 0)[lacks_address].astype(int)] = False
    rows = rows.filter(to_float_array(rows["units"], 0) > 0)
    labels, sums, series_count = _select_largest_series(rows, dimensions, len(buckets))

    bucket_starts = build_period_index(buckets, period.calendar)
    time_model = bands.build_time_model(buckets.unit, bucket_starts.tz_localize(None).to_numpy())
    lengths = is_complete * np.diff(edges) / np.median(np.diff(edges))
    values = np.full((len(_BAND_COLUMNS), len(sums), len(buckets)), np.nan)
    is_unusual = np.zeros(values.shape[1:], bool)
    for index, (units, totals, squares) in enumerate(sums):
        divisor = 1 if kind in ("count", "amount") else np.where(units > 0, units, np.nan)
        values[0, index] = observed = np.where(has_data, totals / divisor, np.nan)
        series = bands.BucketSeries(units, totals, squares, lengths)
        if len(np.unique(time_model.blocks[bands.get_exposure(series, kind) > 0])) >= settings.min_blocks:
            band = bands.compute_band(series, kind, time_model, settings.false_alarm_rate / len(sums))
            values[1:, index], is_unusual[index] = (band.expected, band.low, band.high), band.excludes(observed)

    # As in a trend, a bucket that begins before the period is partial.
    is_partial = ~is_complete | (edges[:-1] < period.start)
    values[1:, :, is_partial], is_unusual[:, is_partial] = np.nan, False
    is_in_period = edges[1:] > period.start
    bucket_indices, series_indices = np.nonzero(is_in_period[:, None].repeat(len(sums), axis=1))
    frame = pd.DataFrame(
        {
            "period": bucket_starts[bucket_indices],
            **{name: column.array.take(series_indices) for name, column in labels.items()},
            **dict(zip(_BAND_COLUMNS, values[:, series_indices, bucket_indices], strict=True)),
            "partial": is_partial[bucket_indices],
            "unusual": is_unusual[series_indices, bucket_indices],
        }
    )
    notes = []
    if series_count > _MAX_SERIES:
        message = f"Only the {_MAX_SERIES} largest of {series_count:,} series were looked at."
        notes.append(Note("series_limited", message))
    if (is_trimmed & is_in_period).any():
        message = "The logs begin or end part of the way through a day, so what they miss of it is not judged."
        notes.append(Note("partial_day_not_evaluated", message))
    return frame, notes


def _get_series_kind(measure: Measure) -> bands.SeriesKind:
    if measure.function == "mean":
        return "percent" if measure.unit is Unit.PERCENT else "mean"
    return "count" if measure.unit is Unit.COUNT else "amount"


def _trim_edge_days(days: pa.Table, coverage: TimeRange | None) -> TimeRange | None:
    """Return `coverage` without an unusually long empty interval at its start or its end.

    Coverage is in whole days, but logging can start and a download can end at any hour, which is not an outage.
    """
    if coverage is None or not len(days):
        return coverage
    day, first_ms, last_ms = (to_float_array(days[name], 0) for name in ("day", "first_ms", "last_ms"))
    day_start, day_end = day * DAY_MS, (day + 1) * DAY_MS

    def get_trim_ms(empty_ms: np.ndarray, is_edge: np.ndarray) -> int:
        return int(empty_ms[is_edge & (empty_ms > np.median(empty_ms) + HOUR_MS)].sum())

    start, end = coverage
    start += get_trim_ms(first_ms - day_start, day_start == start)
    return start, end - get_trim_ms(day_end - last_ms, day_end == end)


def _select_largest_series(
    rows: pa.Table, dimensions: tuple[Dimension, ...], bucket_count: int
) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Return the largest series' labels, their sums indexed by series, sum and bucket, and the number of all series."""
    labels = pd.DataFrame()
    for index, dimension in enumerate(dimensions):
        labels[dimension.name] = build_label_array(rows[f"dimension_{index}"].combine_chunks(), dimension)
    series_ids, order = np.zeros(len(rows), int), np.zeros(1, int)
    if dimensions:
        series_ids = labels.groupby(list(labels), dropna=False).ngroup().to_numpy()
        order = np.argsort(-np.bincount(series_ids, to_float_array(rows["units"], 0)), kind="stable")
        labels = labels.take(np.unique(series_ids, return_index=True)[1][order[:_MAX_SERIES]])
    ranks = np.argsort(order)[series_ids]
    is_kept = ranks < _MAX_SERIES
    bucket_indices = to_float_array(rows["bucket"], 0).astype(int)
    row_sums = np.column_stack([to_float_array(rows[name], 0) for name in _SUM_COLUMNS])
    sums = np.zeros((min(len(order), _MAX_SERIES), len(_SUM_COLUMNS), bucket_count))
    sums[ranks[is_kept], :, bucket_indices[is_kept]] = row_sums[is_kept]
    return labels, sums, len(order)
