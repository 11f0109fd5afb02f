"""The difference between two groups' conversion rates, with its confidence interval."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rainlytics_nb.analysis.choices import get_visitor_predicate
from rainlytics_nb.analysis.context import QueryContext
from rainlytics_nb.analysis.goals import RATES
from rainlytics_nb.analysis.missing_fields import build_missing_field_notes, restrict_predicate
from rainlytics_nb.analysis.notes import build_unmatched_notes
from rainlytics_nb.analysis.runner import annotate_result
from rainlytics_nb.analysis.setting_notes import build_setting_notes
from rainlytics_nb.analysis.single_measure import build_arrays
from rainlytics_nb.analysis.statistics.proportions import compute_newcombe_interval, widen_for_small_counts
from rainlytics_nb.analysis.validation import check_fields, validate_selection
from rainlytics_nb.compiler.query import compile_filter
from rainlytics_nb.compiler.transforms.goals import build_goal_filter, compile_goal, get_goal_fields, get_goal_table
from rainlytics_nb.compiler.variance import ContrastQuery, IndependentPeriods
from rainlytics_nb.config.entries import find_key_ignoring_case
from rainlytics_nb.engines.base import SourceMetadata
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model.dimensions import has_event_dimension
from rainlytics_nb.model.fields import CORE_FIELDS
from rainlytics_nb.model.goals import Goal, resolve_goal
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.results.coverage import covers_period, overlaps_period
from rainlytics_nb.results.metadata import DimensionColumn, MeasureColumn
from rainlytics_nb.sql.expressions import build_and

_GROUP_COLUMNS = (
    MeasureColumn("percent", "Conversion rate", Unit.PERCENT, False),
    MeasureColumn("converted", "Converted", Unit.COUNT, False),
    MeasureColumn("visitors", "Visitors", Unit.COUNT, False),
)
_COLUMNS = (
    *(MeasureColumn(name, name.title(), Unit.POINTS, False) for name in ("difference", "low", "high")),
    *(replace(c, name=f"{group}_{c.name}", label=f"{c.label} ({group})") for group in "ab" for c in _GROUP_COLUMNS),
    MeasureColumn("shared", "Visitors in both", Unit.COUNT, False, lower_is_better=None),
)


def compare_conversions(context: QueryContext, goal: str | Goal, a: object, b: object) -> pd.DataFrame:
    """`a` and `b` are as in `Site.compare_conversions`, with a `QueryContext` in place of a narrowed site."""
    name, goal = resolve_goal(goal, context.saved.goals)
    groups = first, second = _parse_group(context, a), _parse_group(context, b)
    if len({(group.scope.include_bots, group.scope.rendered_only) for group in groups}) > 1:
        raise QuestionError("include_bots and rendered_only must be the same for both groups. Set them on the site.")
    if first.period == second.period and set(first.scope.filters) == set(second.scope.filters):
        raise QuestionError("The groups a and b are the same. Give them different filters or periods.")

    dimensions = [*first.filter_dimensions, *second.filter_dimensions]
    table = get_goal_table([goal], context.rules)
    table = replace(table, include_passive=table.include_passive or has_event_dimension(dimensions))
    timeline = IndependentPeriods(first.period, context.settings.get_current_time(), second.period)
    selection = replace(first.build_selection(table, timeline), filters=())
    source = validate_selection(context, selection, dimensions, "compare_conversions")
    check_fields(get_goal_fields([goal]), "compare_conversions()", source)
    member_predicates = tuple(_build_member_predicate(group, goal, source) for group in groups)
    goal_predicates = tuple(_build_goal_predicate(group, goal) for group in groups)
    query_result = context.engine.execute_query(ContrastQuery(selection, member_predicates, goal_predicates))

    (counts,) = query_result.table.to_pylist()
    has_data = [overlaps_period(source.coverage, query_period.period) for query_period in timeline.periods]
    converted = np.where(has_data, [counts["converted_0"], counts["converted_1"]], np.nan)
    visitors = np.where(has_data, [counts["visitors_0"], counts["visitors_1"]], np.nan)
    labels = [_describe_group(a, first, second), _describe_group(b, second, first)]
    frame, notes = _build_frame(labels, converted, visitors, counts["shared"])
    for group, label, query_period, visitor_count in zip(groups, labels, timeline.periods, visitors, strict=True):
        if not covers_period(source.coverage, query_period.period):
            notes.append(Note("group_not_covered", f"The logs don't cover all of {group.period}."))
        if visitor_count == 0:
            notes.append(Note("group_empty", f"There are no visitors for “{label}”."))
            notes += build_unmatched_notes(context, group.build_selection(table, group.build_timeline()))
    if visitors.sum() > 0 and not converted.any():
        notes += build_unmatched_notes(context, replace(selection, filters=(build_goal_filter(goal),)))
    fields = {*get_goal_fields([goal]), *first.filter_fields, *second.filter_fields, *CORE_FIELDS}
    notes += build_missing_field_notes(source, fields, timeline.ranges)
    notes += build_setting_notes(first, source, timeline.ranges)

    return annotate_result(
        context,
        frame,
        "compare_conversions",
        f"Conversions compared: {name}",
        # Coverage was reported above. The standard notes would refer to change columns, which this result lacks.
        first.build_timeline(),
        replace(source, coverage=timeline.ranges[0], missing_field_ranges=()),
        query_result,
        notes,
        dimension_columns=(DimensionColumn("a", "A"), DimensionColumn("b", "B")),
        measure_columns=_COLUMNS,
        compared_with=None if first.period == second.period else second.period,
        filters=tuple(text for text in first.scope.descriptions if text in second.scope.descriptions),
    )


def compute_rate_intervals(converted: np.ndarray, visitors: np.ndarray) -> list[np.ndarray]:
    """Return the rate and its lower and upper bounds, as `conversions()` computes them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return [rate.formula({"converted": converted, "visitors": visitors}) for rate in RATES if rate.formula]


def _parse_group(context: QueryContext, value: Any) -> QueryContext:
    if isinstance(value, QueryContext):
        if value.engine is not context.engine:
            raise QuestionError("The groups a and b must come from this site. Narrow it with where() or during().")
        return value
    if isinstance(value, Mapping):
        return context.with_filters({str(name): item for name, item in value.items()})
    if _is_segment(context, value):
        return context.with_filters({"segment": value})
    try:
        return context.with_period(*(value if isinstance(value, tuple | list) and len(value) == 2 else [value]))
    except QuestionError as error:
        suggestion = f" {suggest_name(value, context.saved.segments)}" if context.saved.segments else ""
        raise QuestionError(
            f'A group is a period, a narrowed site, filters such as {{"device": "Mobile"}} or a saved segment, '
            f"and {value!r} is none of those.{suggestion} As a period: {error}"
        ) from None


def _is_segment(context: QueryContext, value: object) -> bool:
    return isinstance(value, str) and find_key_ignoring_case(context.saved.segments, value) is not None


def _build_member_predicate(group: QueryContext, goal: Goal, source: SourceMetadata) -> str:
    predicate = build_and([get_visitor_predicate(group), *map(compile_filter, group.scope.filters)])
    return restrict_predicate(predicate, (*get_goal_fields([goal]), *group.filter_fields), source.missing_field_ranges)


def _build_goal_predicate(group: QueryContext, goal: Goal) -> str:
    """Include those of the group's filters that also apply to the goal, as in `conversions()`."""
    filters = (item for item in group.scope.filters if item.dimension.name in group.rules.goal_filter_dimensions)
    return build_and([compile_goal(goal, group.rules), *map(compile_filter, filters)])


def _describe_group(value: object, group: QueryContext, other: QueryContext) -> str:
    """Return the segment, filters and period that distinguish `group` from `other`."""
    filters = [text for text in group.scope.descriptions if text not in other.scope.descriptions]
    period = [] if group.period == other.period else [str(group.period)]
    return ", ".join([*([str(value)] if _is_segment(group, value) else filters), *period]) or "everyone"


def _build_frame(
    labels: Sequence[str], converted: np.ndarray, visitors: np.ndarray, shared_count: int
) -> tuple[pd.DataFrame, list[Note]]:
    """Return the result's only row, and the notes that interpret it."""
    rates, lows, highs = compute_rate_intervals(converted, visitors)
    difference, low, high = map(float, compute_newcombe_interval(rates, lows, highs))
    low, high = widen_for_small_counts(low, high, converted, visitors)
    values = {"difference": [difference], "low": [low], "high": [high], "shared": [shared_count]}
    for name, (value_a, value_b) in {"percent": rates, "converted": converted, "visitors": visitors}.items():
        values |= {f"a_{name}": [value_a], f"b_{name}": [value_b]}
    frame = pd.DataFrame({"a": labels[:1], "b": labels[1:], **build_arrays(_COLUMNS, values)})
    frame.insert(5, "could_be_chance", pd.array([None if np.isnan(low) else low <= 0 <= high], dtype="boolean"))

    if np.isnan(difference):
        verdict = "The rates can't be compared, because a group has no visitors."
    else:
        verdict = (
            f"The rate is {abs(difference):.2f} points {'lower' if difference < 0 else 'higher'} for “{labels[0]}” "
            f"than for “{labels[1]}” (95% interval {low:+.2f} to {high:+.2f}). "
            f"That {'could be' if low <= 0 <= high else 'is unlikely to be'} chance."
        )
    overlap = Note(
        "groups_overlap",
        f"The two groups share visitors: {shared_count or 0:,} in both. "
        "The interval takes them for separate people, so it is only approximate.",
    )
    return frame, [Note("conversion_verdict", verdict), *([overlap] if shared_count else [])]
