"""The path from a helper's `QuerySpec` to its DataFrame: validate, plan, execute, assemble, annotate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from rainlytics_nb.analysis.context import QueryContext, QuerySpec, get_required_fields
from rainlytics_nb.analysis.missing_fields import (
    build_missing_field_notes,
    exclude_missing_ranges,
    exclude_unknown_hosts,
)
from rainlytics_nb.analysis.notes import (
    USER_AGENT_MISSING,
    build_grouping_notes,
    build_probe_measures,
    build_total_notes,
)
from rainlytics_nb.analysis.setting_notes import build_setting_notes
from rainlytics_nb.analysis.validation import (
    check_column_names,
    check_limit,
    parse_by,
    select_available_measures,
    validate_selection,
)
from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.engines.base import QueryResult, SourceMetadata, SummaryQueryOptions
from rainlytics_nb.model.dimensions import Dimension, has_event_dimension
from rainlytics_nb.model.fields import CORE_FIELDS
from rainlytics_nb.model.measures import count_event_senders
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.timeline import Timeline, parse_rolling_window
from rainlytics_nb.results.assemble import AssembledResult, ResultLayout, assemble_result
from rainlytics_nb.results.coverage import FieldRequirements, build_coverage_notes, get_period_span, trim_to_coverage
from rainlytics_nb.results.display import register_html_formatter
from rainlytics_nb.results.metadata import ResultMetadata, set_metadata
from rainlytics_nb.sql.expressions import build_and

#: The `QueryResult` of a helper that executed no query.
EMPTY_RESULT = QueryResult(pa.table({}), "")


@dataclass(frozen=True)
class QueryPlan:
    """A query that the source can answer, with notes on how it differs from the spec."""

    query: AggregateQuery
    source: SourceMetadata
    requirements: FieldRequirements
    notes: Sequence[Note]


def run_query(context: QueryContext, spec: QuerySpec) -> pd.DataFrame:
    """Execute `spec` in `context`, and return a DataFrame with its totals and notes."""
    # 1. Validate the caller's arguments.
    groups, timeline = _validate_arguments(context, spec)
    dimensions = (*groups, *spec.splits)

    # 2. Plan, and 3. execute.
    if context.capabilities.supports_request_queries:
        plan = _plan_query(context, spec, dimensions, timeline)
        query_result = context.engine.execute_query(plan.query)
    else:
        plan, query_result = _query_summaries(context, spec, dimensions, timeline)

    # 4. Assemble the engine's rows into a DataFrame.
    group_count = len(groups) if spec.splits else 0
    layout = ResultLayout(spec.measures, group_count, spec.limit, spec.rank_by, spec.fill_buckets, spec.is_ranked)
    table = spec.relabel(query_result.table)
    assembled = assemble_result(table, plan.query, layout, plan.source.coverage, plan.requirements)

    # 5. Annotate it with metadata and notes.
    return annotate_result(
        context,
        assembled.frame,
        spec.name,
        spec.title,
        plan.query.selection.timeline,
        plan.source,
        query_result,
        _collect_notes(context, spec, plan, assembled, dimensions, table),
        (*plan.requirements.required_fields, *get_required_fields((*spec.splits, *plan.query.measures))),
        granularity=timeline.granularity,
        rolling=spec.rolling,
        dimension_columns=assembled.dimension_columns,
        measure_columns=assembled.measure_columns,
        total=assembled.total,
        currency=spec.currency,
        annotations=context.saved.annotations if timeline.granularity else (),
    )


def _validate_arguments(context: QueryContext, spec: QuerySpec) -> tuple[list[Dimension], Timeline]:
    """Return the dimensions that `spec.by` adds to the helper's own, and the timeline."""
    check_limit(spec.limit)
    granularity, groups = parse_by(spec.by, context.scope)
    check_column_names((group for group in groups if group not in spec.splits), spec.column_names, spec.name)
    split_columns = {split.column for split in spec.splits}
    timeline = context.build_timeline(
        spec.compare, granularity, parse_rolling_window(spec.rolling, granularity or "period")
    )
    return [group for group in groups if group.column not in split_columns], timeline


def _plan_query(
    context: QueryContext, spec: QuerySpec, dimensions: tuple[Dimension, ...], timeline: Timeline
) -> QueryPlan:
    """Adapt `spec` to the fields and the time range that the logs have."""
    used_dimensions = [*dimensions, *context.filter_dimensions]
    is_by_event = has_event_dimension(used_dimensions)
    table = replace(spec.table, include_passive=True) if is_by_event else spec.table
    selection = context.build_selection(table, timeline)
    source = validate_selection(context, selection, dimensions, spec.name)
    selection = replace(selection, timeline=trim_to_coverage(timeline, source.coverage))

    measures, notes = select_available_measures(spec, used_dimensions, source)
    if is_by_event:
        measures = list(map(count_event_senders, measures))
    uses_host = any(base.name == "host" for dimension in used_dimensions for base in dimension.base_dimensions)
    measures += build_probe_measures(context, measures, source, table.name, uses_host=uses_host)

    predicate = build_and([spec.predicate, *(["event IS NOT NULL"] if requires_named_event(dimensions) else [])])
    predicate = exclude_unknown_hosts(predicate, context.settings, source)
    query = AggregateQuery(selection, tuple(measures), dimensions, predicate, spec.transform, spec.name)
    requirements = _get_field_requirements(context, spec, dimensions, source)
    return QueryPlan(exclude_missing_ranges(query, requirements), source, requirements, notes)


def _query_summaries(
    context: QueryContext, spec: QuerySpec, dimensions: tuple[Dimension, ...], timeline: Timeline
) -> tuple[QueryPlan, QueryResult]:
    """Plan and execute in one step: each stored rollup has its own coverage, which is known only once it is read."""
    selection = context.build_selection(spec.table, timeline)
    options = SummaryQueryOptions(
        context.scope, spec.target_filter, spec.limit, bool(spec.splits), spec.fill_buckets, spec.requires_all_measures
    )
    query = AggregateQuery(selection, spec.aggregates, dimensions, helper_name=spec.name)
    query, source, query_result = context.engine.query_summaries(query, options)
    rounded = Note("period_rounded", f"Summaries hold whole UTC hours, so this covers {timeline.period}.")
    notes = [] if timeline.period == context.period else [rounded]
    return QueryPlan(query, source, _get_field_requirements(context, spec, dimensions, source), notes), query_result


def requires_named_event(dimensions: Iterable[Dimension]) -> bool:
    """Return True if grouping by `dimensions` excludes rows with no event name. Custom ones label those `other`."""
    return has_event_dimension(dimension for dimension in dimensions if not dimension.groups)


def _get_field_requirements(
    context: QueryContext, spec: QuerySpec, dimensions: Sequence[Dimension], source: SourceMetadata
) -> FieldRequirements:
    event_fields = get_required_fields(dimension for dimension in dimensions if requires_named_event([dimension]))
    required_fields = (*spec.required_fields, *context.filter_fields, *event_fields)
    classification_fields = (*context.classification_fields, *get_required_fields(spec.splits))
    return FieldRequirements(source.missing_field_ranges, required_fields, classification_fields)


def _collect_notes(
    context: QueryContext,
    spec: QuerySpec,
    plan: QueryPlan,
    assembled: AssembledResult,
    dimensions: Sequence[Dimension],
    table: pa.Table,
) -> list[Note]:
    notes = [*plan.notes, *assembled.notes]
    selection, requirements = plan.query.selection, plan.requirements
    span = get_period_span(selection.timeline.periods[0].period, plan.source.coverage)
    has_totals = span.has_data.all() and not requirements.get_missing_mask(requirements.required_fields, span).any()
    # These notes may query the logs for similar values, which stored summaries can't do.
    if has_totals and context.capabilities.supports_request_queries:
        notes += build_total_notes(context, spec, selection, assembled.all_totals)
        notes += build_grouping_notes(context, spec, selection, dimensions, table)
    return notes


def annotate_result(
    context: QueryContext,
    frame: pd.DataFrame,
    name: str,
    title: str,
    timeline: Timeline,
    source: SourceMetadata,
    query_result: QueryResult,
    notes: Sequence[Note] = (),
    required_fields: Sequence[str] = (),
    **details: Any,
) -> pd.DataFrame:
    """Attach `ResultMetadata` to `frame`, with the notes that apply to every result. `details` sets its attributes.

    `required_fields` are the log fields that the result depends on, besides those of its filters and its columns.
    """
    notes = [*source.notes, *query_result.notes, *build_coverage_notes(timeline, source.coverage), *notes]
    if source.missing_field_ranges:
        dimensions = (dimension for column, dimension in context.scope.dimensions.items() if column in frame)
        fields = {*required_fields, *context.filter_fields, *get_required_fields(dimensions), *CORE_FIELDS}
        notes += build_missing_field_notes(source, fields, timeline.ranges, is_compared=bool(timeline.previous))
    notes += build_setting_notes(context, source, timeline.ranges)
    if "cs_user_agent" not in source.fields:
        notes.append(USER_AGENT_MISSING)
    attributes: dict[str, Any] = {
        "compared_with": timeline.periods[1].period if timeline.previous else None,
        "filters": context.scope.descriptions,
        "notes": tuple(dict.fromkeys(notes)),
        "sql": query_result.sql,
        "cost": query_result.cost,
    }
    register_html_formatter()
    return set_metadata(frame, ResultMetadata(name, title, timeline.period, **attributes | details))
