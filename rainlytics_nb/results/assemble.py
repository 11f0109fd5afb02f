"""Converts an engine's Arrow table for an aggregate query into a DataFrame with totals and comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.dimensions import Dimension
from rainlytics_nb.model.measures import Measure, Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.spellings import WEEKDAY_NAMES
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import HOUR_MS, Buckets, Calendar, Period
from rainlytics_nb.results.coverage import FieldRequirements, TimeSpans, covers_period, get_row_spans
from rainlytics_nb.results.dtype import to_nonadditive
from rainlytics_nb.results.escaping import escape_strings
from rainlytics_nb.results.metadata import DimensionColumn, MeasureColumn
from rainlytics_nb.text import escape_control_characters

#: By measure name: a value for each row and then the total, so that every rule applies to both. NaN is missing.
type MeasureValues = dict[str, np.ndarray]

#: A hidden measure that counts the rows without `c_ip`, where only some records have that field.
MISSING_ADDRESS_COUNT = "missing_address_count"
#: A hidden measure that counts the rows to which the `hosts` setting can't apply, because they have no host.
MISSING_HOST_COUNT = "missing_host_count"
_MISSING_HOST_NOTE = Note(
    "host_field_missing",
    "x-host-header is missing from some of these logs, so the figures that would include them are missing.",
    "The hosts setting requires that field. Choose a period that has it.",
)
MAX_FILLED_ROWS = 2_000_000
_NULLABLE_DTYPES = {
    **dict.fromkeys((pa.int8(), pa.int16(), pa.int32(), pa.int64()), pd.Int64Dtype()),
    **dict.fromkeys((pa.string(), pa.large_string()), pd.StringDtype(na_value=np.nan)),
    pa.float64(): pd.Float64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


@dataclass(frozen=True)
class ResultLayout:
    """The columns of a helper's result, and the order of its rows."""

    #: The measures to show. One that is not in the query and has no formula is missing in every row.
    measures: tuple[Measure, ...]
    #: The number of leading dimensions that partition the ranking. `limit` applies within each partition.
    group_count: int = 0
    limit: int | None = None
    rank_by: str | None = None
    #: True to give each combination of labels a row in every bucket, even an empty one.
    fill: bool = False
    ranked: bool = True


@dataclass(frozen=True)
class AssembledResult:
    frame: pd.DataFrame
    dimension_columns: tuple[DimensionColumn, ...]
    measure_columns: tuple[MeasureColumn, ...]
    total: dict[str, Any]
    #: The current period's total of every measure in the query, hidden ones included.
    all_totals: dict[str, float]
    notes: list[Note]


class _RowGrid:
    """A result's rows: each pair of bucket and labels that either period has, or with `fill` every possible pair."""

    def __init__(self, rows: pa.Table, dimension_count: int, bucket_count: int | None, fill: bool) -> None:
        labels = [rows[f"dimension_{index}"].combine_chunks() for index in range(dimension_count)]
        group_ids = np.zeros(len(rows), dtype=np.int64)
        for column in labels:
            encoded = pc.dictionary_encode(column, null_encoding="encode")
            group_ids = pd.factorize(group_ids * len(encoded.dictionary) + encoded.indices.to_numpy())[0]
        first_rows = np.unique(group_ids, return_index=True)[1]
        group_count = len(first_rows) if dimension_count else 1
        row_keys = group_ids + (0 if bucket_count is None else rows["bucket"].to_numpy().astype(np.int64) * group_count)
        if bucket_count is None:
            keys = np.arange(group_count)
        elif fill or not dimension_count:
            if bucket_count * group_count > MAX_FILLED_ROWS:
                raise QuestionError(
                    f"by= gives too many rows for a trend: {bucket_count:,} buckets for each of {group_count:,} values "
                    f"exceeds {MAX_FILLED_ROWS:,}. Filter with where(), or use explore(), which omits empty rows."
                )
            keys = np.arange(bucket_count * group_count)
        else:
            keys = np.unique(row_keys)
        #: For each of the engine's rows, its index in the result.
        self.row_indices = np.searchsorted(keys, row_keys)
        self.buckets, groups = np.divmod(keys, max(group_count, 1))
        self.labels = [column.take(first_rows[groups]) for column in labels]


def assemble_result(
    table: pa.Table,
    query: AggregateQuery,
    layout: ResultLayout,
    coverage: TimeRange | None,
    requirements: FieldRequirements,
) -> AssembledResult:
    timeline = query.selection.timeline
    buckets = timeline.periods[0].buckets
    bucket_count = len(buckets) - timeline.window + 1 if buckets else None
    totals = table.filter(table["is_total"])
    rows = table.filter(pc.invert(table["is_total"])) if buckets or query.dimensions else totals
    if buckets:
        rows = _align_comparison_buckets(rows, timeline) if timeline.previous else rows
        rows = rows.filter(pc.less(rows["bucket"], bucket_count))
    grid = _RowGrid(rows, len(query.dimensions), bucket_count, layout.fill)

    spans = [get_row_spans(index, timeline, coverage, grid.buckets) for index in range(len(timeline.periods))]
    counts = [_read_values(rows, totals, index, grid, query, span, requirements) for index, span in enumerate(spans)]
    current = _apply_formulas(counts[0], layout, spans[0])
    measures = [_build_measure_column(measure, query) for measure in layout.measures]
    values = {measure.name: current[measure.name] for measure in measures}
    comparisons: list[MeasureColumn] = []
    notes: list[Note] = []
    if timeline.previous:
        previous = _apply_formulas(counts[1], layout, spans[1])
        is_comparable, notes = _find_comparable_rows(spans[0], spans[1], timeline, coverage)
        valid_current, valid_previous = (
            _apply_formulas(_mask_distorted_values(count, span, query, requirements), layout, span)
            for count, span in zip(counts, spans, strict=True)
        )
        for measure in measures:
            comparisons += _build_comparison_columns(measure)
            change = _compute_change(valid_current[measure.name], valid_previous[measure.name], measure.unit)
            values[f"{measure.name}_previous"] = previous[measure.name]
            values[f"{measure.name}_change"] = np.where(is_comparable, change, np.nan)

    if any(count[MISSING_HOST_COUNT][-1] > 0 for count in counts if MISSING_HOST_COUNT in count):
        notes.append(_MISSING_HOST_NOTE)

    columns: dict[str, Any] = {}
    dimensions = [DimensionColumn(each.name, each.label, _is_ordered(each)) for each in query.dimensions]
    if timeline.granularity and buckets:
        columns["period"] = build_period_index(buckets, timeline.period.calendar)[grid.buckets + timeline.window - 1]
        dimensions.insert(0, DimensionColumn("period", timeline.granularity.title(), ordered=True))
    labels = list(map(build_label_array, grid.labels, query.dimensions, strict=True))
    columns |= {dimension.name: array for dimension, array in zip(query.dimensions, labels, strict=True)}
    columns |= {column.name: build_measure_array(values[column.name][:-1], column) for column in measures}
    if buckets:
        columns["partial"] = _find_partial_rows(spans[0], query, layout, requirements)[:-1]
    columns |= {column.name: build_measure_array(values[column.name][:-1], column) for column in comparisons}
    frame = pd.DataFrame(columns, copy=False)
    if query.dimensions:
        rank_values = values[layout.rank_by or measures[0].name][:-1]
        frame = frame.take(_get_row_order(grid, labels, rank_values, query, layout)).reset_index(drop=True)

    measure_columns = (*measures, *comparisons)
    total = {column.name: to_measure_value(values[column.name][-1], column) for column in measure_columns}
    all_totals = {name: array[-1] for name, array in current.items()}
    return AssembledResult(frame, tuple(dimensions), measure_columns, total, all_totals, notes)


def _read_values(
    rows: pa.Table,
    totals: pa.Table,
    period_index: int,
    grid: _RowGrid,
    query: AggregateQuery,
    spans: TimeSpans,
    requirements: FieldRequirements,
) -> MeasureValues:
    """Read one period's values of the query's measures, with NaN where the logs can't give a value."""
    in_period = rows["period_index"].to_numpy() == period_index
    indices = grid.row_indices[in_period]
    total = totals.filter(pc.equal(totals["period_index"], period_index))
    # Where a dimension's field is not logged, a label without a row has an unknown value, not zero.
    is_unknown = requirements.get_missing_mask(_get_dimension_fields(query), spans)
    is_unknown[indices] = is_unknown[-1] = False
    is_unknown |= ~spans.has_data | requirements.get_missing_mask(requirements.required_fields, spans)
    values = {}
    for index, measure in enumerate(query.measures):
        default = 0.0 if measure.zero_when_empty else np.nan
        array = np.full(len(is_unknown), default)
        array[indices] = to_float_array(rows[f"measure_{index}"], default)[in_period]
        if len(total):
            total_name = f"total_{index}" if measure.total_predicate else f"measure_{index}"
            array[-1] = to_float_array(total[total_name], default)[0]
        array[is_unknown | requirements.get_missing_mask(measure.required_fields, spans)] = np.nan
        values[measure.name] = array / measure.divisor
    for measure in query.measures:
        if MISSING_ADDRESS_COUNT in values and "c_ip" in measure.required_fields:
            values[measure.name][(values[MISSING_ADDRESS_COUNT] > 0) & (values[measure.name] == 0)] = np.nan
        if MISSING_HOST_COUNT in values and measure.name != MISSING_HOST_COUNT:
            values[measure.name][values[MISSING_HOST_COUNT] > 0] = np.nan
    return values


def _get_dimension_fields(query: AggregateQuery) -> list[str]:
    return [field for dimension in query.dimensions for field in dimension.required_fields]


def _apply_formulas(values: MeasureValues, layout: ResultLayout, spans: TimeSpans) -> MeasureValues:
    values = dict(values)
    for measure in layout.measures:
        values.setdefault(measure.name, np.full(len(spans.starts), np.nan))
    with np.errstate(divide="ignore", invalid="ignore"):
        for measure in layout.measures:
            if measure.formula:
                values[measure.name] = measure.formula(values)
    return values


def _find_partial_rows(
    spans: TimeSpans, query: AggregateQuery, layout: ResultLayout, requirements: FieldRequirements
) -> np.ndarray:
    """A row is partial if its bucket is incomplete, or if a missing field affects all of its measures."""
    fields = set.intersection(*(set(measure.required_fields) for measure in layout.measures))
    fields.update(requirements.required_fields, _get_dimension_fields(query))
    return ~spans.is_complete | requirements.get_partial_mask(fields, spans)


def _build_measure_column(measure: Measure, query: AggregateQuery) -> MeasureColumn:
    timeline = query.selection.timeline
    is_by_days_only = timeline.granularity not in (None, "hour") and not query.dimensions
    additive = timeline.window == 1 and (measure.is_additive or (measure.is_additive_over_days and is_by_days_only))
    return MeasureColumn(measure.name, measure.label, measure.unit, additive, lower_is_better=measure.lower_is_better)


def _is_ordered(dimension: Dimension) -> bool:
    return dimension.name == "weekday" or (dimension.type in (int, bool) and dimension.name != "status")


def _get_row_order(
    grid: _RowGrid, labels: Sequence[Any], rank_values: np.ndarray, query: AggregateQuery, layout: ResultLayout
) -> np.ndarray:
    """Return the indices of the rows to keep, sorted by bucket, partition, ordered dimension, rank and label."""
    ranked = list(zip(query.dimensions, labels, strict=True))[layout.group_count :]
    partitions = [grid.buckets, *labels[: layout.group_count]]
    keys = [(column, "ascending") for column in partitions]
    keys += [(column, "ascending") for dimension, column in ranked if _is_ordered(dimension)]
    keys += [(rank_values, "descending")] * layout.ranked + [(column, "ascending") for _, column in ranked]
    # `from_pandas` converts NaN to null, which sorts last.
    arrays = [pa.array(key.codes if isinstance(key, pd.Categorical) else key, from_pandas=True) for key, _ in keys]
    sort_keys = [(str(index), direction) for index, (_, direction) in enumerate(keys)]
    order = pc.sort_indices(pa.table(arrays, [name for name, _ in sort_keys]), sort_keys).to_numpy()
    if layout.limit is None:
        return order
    frame = pd.DataFrame(dict(enumerate(partitions))).take(order)
    return order[frame.groupby(list(frame), dropna=False, sort=False).cumcount().to_numpy() < layout.limit]


def _align_comparison_buckets(rows: pa.Table, timeline: Timeline) -> pa.Table:
    """Give each comparison bucket the index of the current bucket that it pairs with, or null if there is none."""
    buckets = rows["bucket"].cast(pa.int64())
    paired = pc.index_in(buckets, pa.array(timeline.comparison_indices, pa.int64()), skip_nulls=True)
    aligned = pc.if_else(pc.equal(rows["period_index"], 0), buckets, paired.cast(pa.int64()))
    return rows.set_column(rows.column_names.index("bucket"), "bucket", aligned)


def _build_comparison_columns(measure: MeasureColumn) -> tuple[MeasureColumn, MeasureColumn]:
    name, label = measure.name, measure.label
    previous = replace(measure, name=f"{name}_previous", label=f"{label} before", base_name=name)
    change_unit = Unit.POINTS if measure.unit is Unit.PERCENT else Unit.PERCENT
    return previous, replace(previous, name=f"{name}_change", label=f"{label} change", unit=change_unit, additive=False)


def _compute_change(current: np.ndarray, previous: np.ndarray, unit: Unit) -> np.ndarray:
    if unit is Unit.PERCENT:
        return current - previous
    return 100 * (current - previous) / np.where(previous == 0, np.nan, np.abs(previous))


def _mask_distorted_values(
    values: MeasureValues, spans: TimeSpans, query: AggregateQuery, requirements: FieldRequirements
) -> MeasureValues:
    """Return `values` with NaN wherever a missing log field would distort the change between periods."""
    is_distorted = requirements.get_partial_mask(_get_dimension_fields(query), spans)
    is_distorted[-1] = False  # The total doesn't depend on the dimensions.
    query_fields = (*requirements.required_fields, *requirements.classification_fields)
    is_distorted |= requirements.get_partial_mask(query_fields, spans)
    masked = {}
    for measure in query.measures:
        is_undercounted = requirements.get_partial_mask(measure.required_fields, spans)
        if MISSING_ADDRESS_COUNT in values and "c_ip" in measure.required_fields:
            is_undercounted |= values[MISSING_ADDRESS_COUNT] > 0
        masked[measure.name] = np.where(is_distorted | is_undercounted, np.nan, values[measure.name])
    return masked


def _find_comparable_rows(
    current: TimeSpans, previous: TimeSpans, timeline: Timeline, coverage: TimeRange | None
) -> tuple[np.ndarray, list[Note]]:
    """Return a mask of the rows that may have a change, and notes on the time that is not compared."""
    is_unequal = np.zeros_like(current.has_data)
    if not all(covers_period(coverage, each.period) for each in timeline.periods):
        return np.zeros_like(current.has_data), []
    # A single bucket is the whole period, so it is compared as the total is.
    if timeline.granularity and not len(timeline.comparison_indices) == timeline.window == 1:
        difference_ms = np.abs((current.ends - current.starts) - (previous.ends - previous.starts))
        dst_tolerance_ms = 0 if timeline.granularity == "hour" else HOUR_MS
        is_truncated = ~(current.is_complete & previous.is_complete)
        is_unequal = current.has_data & previous.has_data & is_truncated & (difference_ms > dst_tolerance_ms)
        is_unequal[-1] = False
    notes = []
    if is_unequal.any():
        message = "A row has no change where its time is cut shorter in one period than in the other."
        notes.append(Note("unequal_bucket_lengths", message))
    if unpaired := _find_unpaired_period(timeline):
        message = f"No row is compared with {unpaired}, which only the total counts."
        notes.append(Note("unpaired_comparison_buckets", message, values={"period": unpaired}))
    return ~is_unequal, notes


def _find_unpaired_period(timeline: Timeline) -> Period | None:
    """Return the end of a longer comparison period, which is in the total but in no row."""
    if not timeline.previous or not (buckets := timeline.periods[1].buckets):
        return None
    if timeline.period.unit and timeline.period.unit == timeline.previous.unit:
        return None  # Readers expect calendar periods, such as months, to differ in length.
    period = timeline.periods[1].period
    paired_end = buckets.edges[max(index or 0 for index in timeline.comparison_indices) + timeline.window]
    # A daylight saving transition can leave one extra hour.
    return Period(paired_end, period.end, period.calendar) if paired_end + HOUR_MS < period.end else None


def build_period_index(buckets: Buckets, calendar: Calendar) -> pd.DatetimeIndex:
    """Return each bucket's local start. Only hours keep the time zone, so that days can be merged with naive dates."""
    starts = pd.to_datetime(np.array(buckets.edges[:-1]), unit="ms", utc=True).as_unit("us").tz_convert(calendar.zone)
    return starts if buckets.unit == "hour" else starts.tz_localize(None).normalize()


def build_label_array(labels: pa.Array, dimension: Dimension) -> ExtensionArray:
    if dimension.name == "weekday":
        return pd.Categorical(labels.to_pylist(), categories=WEEKDAY_NAMES, ordered=True)
    arrow_type = {str: pa.large_string(), bool: pa.bool_(), int: pa.int64()}.get(dimension.type, labels.type)
    return escape_strings(labels.cast(arrow_type)).to_pandas(types_mapper=_NULLABLE_DTYPES.get).array


def build_measure_array(values: np.ndarray, column: MeasureColumn) -> ExtensionArray:
    is_missing = np.isnan(values)
    if column.unit is Unit.COUNT:
        array = pd.arrays.IntegerArray(np.where(is_missing, 0, values).astype(np.int64), is_missing)
    else:
        array = pd.arrays.FloatingArray(values.copy(), is_missing)
    return array if column.additive else to_nonadditive(array)


def to_measure_value(value: float, column: MeasureColumn) -> Any:
    if np.isnan(value):
        return pd.NA
    return int(value) if column.unit is Unit.COUNT else float(value)


def to_float_array(column: pa.ChunkedArray, null_value: float) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).fill_null(null_value).to_numpy()


def to_dataframe(table: pa.Table) -> pd.DataFrame:
    """Convert `table` to a DataFrame with nullable dtypes, and escape its control characters."""
    # DuckDB returns a sum of integers as a decimal.
    columns = [
        column.cast(pa.float64() if column.type.scale else pa.int64()) if pa.types.is_decimal(column.type) else column
        for column in table.columns
    ]
    names = list(map(escape_control_characters, table.column_names))
    return pa.table(list(map(escape_strings, columns)), names).to_pandas(types_mapper=_NULLABLE_DTYPES.get)


def mark_visitor_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Make `visitors` and `*_visitors` non-additive. In the user's SQL, only its name identifies a distinct count."""
    for index, (name, column) in enumerate(frame.items()):
        if f"_{name}".endswith("_visitors") and column.dtype == "Int64":
            frame.isetitem(index, to_nonadditive(column))
    return frame
