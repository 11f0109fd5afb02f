"""The dimension values that account for a measure's change between two periods."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.analysis.context import Compare, QueryContext
from rainlytics_nb.analysis.runner import EMPTY_RESULT, annotate_result
from rainlytics_nb.analysis.single_measure import build_arrays, build_columns, plan_measure
from rainlytics_nb.analysis.validation import check_limit
from rainlytics_nb.compiler.variance import BreakdownQuery
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.dimensions import DIMENSIONS, Dimension
from rainlytics_nb.model.measures import VISIT_SECONDS, Measure, Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.results.assemble import to_float_array, to_measure_value
from rainlytics_nb.results.coverage import covers_period
from rainlytics_nb.results.escaping import escape_strings
from rainlytics_nb.results.metadata import DimensionColumn, MeasureColumn

# These import SciPy, which is slow to load.
lazy from rainlytics_nb.analysis.statistics.causes import Cause, CauseInput, DimensionSums, find_causes, sum_by_slot
lazy from rainlytics_nb.analysis.statistics.shifts import TOTAL, UNITS, compute_rate_effects

# If two values select the same traffic, the earlier dimension is reported, so the most specific ones come first.
_CANDIDATES = ("utm_campaign", "path", "referrer", "country", "browser", "channel", "device")
_VISIT_EQUIVALENTS = {"path": "landing_page", "referrer": "visit_referrer"}


def explain_change(context: QueryContext, measure_name: str, compare: Compare, limit: int | None) -> pd.DataFrame:
    check_limit(limit)
    timeline = context.build_timeline(compare)
    if timeline.previous is None:
        raise QuestionError('explain() needs a period to compare with. Give compare=True, "year" or a period.')
    plan = plan_measure(context, "explain", measure_name, timeline)
    measure, source, timeline = plan.measure, plan.source, plan.selection.timeline
    incomplete_fields = {missing.field for missing in source.missing_field_ranges}
    is_covered = all(covers_period(source.coverage, query_period.period) for query_period in timeline.periods)
    if is_covered and incomplete_fields.isdisjoint(plan.required_fields):
        candidates, entry_dimensions, notes = _select_dimensions(measure, source.fields - incomplete_fields)
        query = BreakdownQuery(plan.selection, measure, (*candidates, *entry_dimensions), len(candidates))
        query_result = context.engine.execute_query(query)
        (previous, current), unit_counts, rows = _find_cause_rows(query_result.table, query)
        notes += _build_notes(measure, candidates, unit_counts, has_causes=bool(rows))
    else:
        query_result, previous, current, rows = EMPTY_RESULT, np.nan, np.nan, []
        hint = "Choose two periods that the logs cover, with during() and compare=."
        notes = [Note("no_change_to_explain", "There is no change to explain.", hint)]

    rows, columns = rows[:limit], _build_columns(measure)
    labels = {name: pd.array([row[name] for row in rows], dtype="str") for name in ("dimension", "value")}
    values = build_arrays(columns, {column.name: [row[column.name] for row in rows] for column in columns})
    also_seen_in = pd.array([row["also_seen_in"] for row in rows], dtype="str")
    totals = zip(columns, (previous, current, current - previous), strict=False)
    return annotate_result(
        context,
        pd.DataFrame({**labels, **values, "also_seen_in": also_seen_in}),
        "explain",
        f"What changed: {measure.label.lower()}",
        timeline,
        source,
        query_result,
        notes,
        plan.required_fields,
        dimension_columns=(DimensionColumn("dimension", "Dimension"), DimensionColumn("value", "Value")),
        measure_columns=columns,
        total={column.name: to_measure_value(total, column) for column, total in totals},
    )


def _select_dimensions(measure: Measure, fields: frozenset[str]) -> tuple[list[Dimension], list[Dimension], list[Note]]:
    """Return the candidate dimensions, the dimensions of how their visits began, and a note on skipped candidates."""

    def filter_available(names: Iterable[str]) -> list[Dimension]:
        return [DIMENSIONS[name] for name in names if fields.issuperset(DIMENSIONS[name].required_fields)]

    names = [_VISIT_EQUIVALENTS.get(name, name) if measure.is_visit_level else name for name in _CANDIDATES]
    candidates = filter_available(names)
    entry_dimensions = [] if measure.is_visit_level else filter_available(_VISIT_EQUIVALENTS.values())
    skipped = ", ".join(name for name in names if DIMENSIONS[name] not in candidates)
    note = Note("dimensions_skipped", f"Not looked at, for want of log fields in one period or both: {skipped}.")
    return candidates, entry_dimensions, [note] if skipped else []


def _build_columns(measure: Measure) -> tuple[MeasureColumn, ...]:
    differences = {"change": "Change", "excess": "Beyond the rest"}
    if measure.function == "mean":
        differences |= {"mix_effect": "From its share", "rate_effect": "From its own rate"}
    score = MeasureColumn("score", "Score", Unit.RATIO, False, lower_is_better=None)
    return *build_columns(measure, {"previous": "Before", "current": "Now"}, differences), score


def _find_cause_rows(table: pa.Table, query: BreakdownQuery) -> tuple[np.ndarray, np.ndarray, list[dict[str, Any]]]:
    """Return the measure's value and unit count in the previous and the current period, and a row for each cause."""
    cause_input, labels = _build_cause_input(table, query)

    def compute_values(sums: np.ndarray) -> np.ndarray:
        return sums[:, TOTAL] / (np.where(sums[:, UNITS] > 0, sums[:, UNITS], np.nan) if cause_input.is_rate else 1)

    def build_row(cause: Cause) -> dict[str, Any]:
        (dimension, value), *correlated = (
            (query.dimensions[dimension_index].name, labels[dimension_index][value_index].as_py())
            for dimension_index, value_index in (cause.value_index, *cause.correlated_values)
        )
        sums = cause_input.dimensions[cause.value_index.dimension].values[cause.value_index.value]
        previous, current = compute_values(sums)
        (mix_effect,), (rate_effect,) = compute_rate_effects(sums[None], cause_input.site_sums)
        return {
            **{"dimension": dimension, "value": value, "also_seen_in": "; ".join(map(" ".join, correlated)) or None},
            **{"previous": previous, "current": current, "change": current - previous, "excess": cause.excess},
            **{"mix_effect": mix_effect, "rate_effect": rate_effect, "score": cause.score},
        }

    unit_counts = cause_input.site_sums[:, UNITS]
    causes = [] if cause_input.is_rate and not unit_counts.all() else find_causes(cause_input)
    return compute_values(cause_input.site_sums), unit_counts, list(map(build_row, causes))


def _build_cause_input(table: pa.Table, query: BreakdownQuery) -> tuple[CauseInput, list[pa.Array]]:
    """Convert the engine's table to arrays. Also return the sorted labels of each candidate dimension."""
    set_indices = to_float_array(table["part"], 0).astype(int)
    # The statistics put the previous period first, and the query puts it second.
    periods = 1 - to_float_array(table["period_index"], 0).astype(int)
    sums = np.column_stack([to_float_array(table[name], 0) for name in ("units", "total", "squares")])
    rows_by_set = [np.flatnonzero(set_indices == index) for index in range(len(query.grouping_sets))]
    joint_rows = rows_by_set[-1]
    if query.measure.function == "distinct":
        sums[joint_rows, 0] = sums[joint_rows, 1]
        sums[:, 1:] = sums[:, :1]
    columns = {
        dimension.name: table[f"dimension_{index}"].cast(pa.string())
        for index, dimension in enumerate(query.dimensions)
    }

    def sum_by_code(rows: np.ndarray, codes: np.ndarray, code_count: int) -> np.ndarray:
        return sum_by_slot(2 * (codes + 1) + periods[rows], sums[rows].T, code_count)

    def encode_column(name: str, labels: pa.Array) -> np.ndarray:
        return pc.index_in(columns[name], labels).fill_null(-1).to_numpy()

    dimension_sums, all_labels = [], []
    for index, dimension in enumerate(query.dimensions[: query.candidate_count]):
        rows = next(rows for rows, indices in zip(rows_by_set, query.grouping_sets, strict=True) if index in indices)
        # A missing referrer or campaign is not a cause: it is the complement of the other values.
        labels = columns[dimension.name].take(rows).unique().drop_null().sort()
        codes = encode_column(dimension.name, labels)
        entry_name = _VISIT_EQUIVALENTS.get(dimension.name, "")
        entry_codes = encode_column(entry_name, labels) if entry_name in columns else codes
        value_sums = sum_by_code(rows, codes[rows], len(labels))
        dimension_sums.append(DimensionSums(value_sums, codes[joint_rows], entry_codes[joint_rows]))
        all_labels.append(escape_strings(labels))
    site_sums = sum_by_code(rows_by_set[0], np.zeros(len(rows_by_set[0]), int), 1)[0]
    is_rate = query.measure.function == "mean"
    return CauseInput(site_sums, dimension_sums, periods[joint_rows], sums[joint_rows], is_rate), all_labels


def _build_notes(
    measure: Measure, candidates: Sequence[Dimension], unit_counts: np.ndarray, *, has_causes: bool
) -> list[Note]:
    if measure.function == "mean" and not unit_counts.all():
        visits = "visits of two or more requests" if measure == VISIT_SECONDS else "visits"
        period = "the earlier period" if unit_counts[1] else "this period" if unit_counts[0] else "either period"
        message = f"There is no change to explain: with no {visits} in {period}, {measure.name} is missing."
        return [Note("no_change_to_explain", message, "Try a longer period or fewer filters.")]
    if not unit_counts.any():
        message = "Nothing stands out: neither period has anything to count."
        return [Note("no_causes", message, "Check the period and any filters.")]
    if not has_causes:
        *others, last = (dimension.label.lower() for dimension in candidates)
        message = (
            f"Nothing stands out: no {', '.join(others)}{' or ' * bool(others)}{last} moved beyond the rest of the "
            "site by more than chance would. Any change is spread across the site, or is too small to trace."
        )
        return [Note("no_causes", message)]
    message = "One visitor can be in several rows, so the rows overlap and do not add up to the change."
    return [Note("rows_overlap", message)] if measure.function == "distinct" else []
