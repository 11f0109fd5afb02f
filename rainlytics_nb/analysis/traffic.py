"""Traffic by page, referrer, browser, host and segment, and the transitions between pages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rainlytics_nb.analysis.choices import get_visitor_predicate, mark_overlapping, run_choice_query
from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec, get_required_fields
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import parse_by, remove_by_name, unpack_arguments
from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.query import compile_filter
from rainlytics_nb.compiler.transforms.goals import SegmentTransform
from rainlytics_nb.config.definitions import find_definition
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model.dimensions import DIMENSIONS, Filter, has_event_dimension
from rainlytics_nb.model.measures import (
    ADDRESS_FIELDS,
    EVENT_MEASURES,
    IS_VIEW,
    MEASURES,
    VIEWS,
    VISITORS,
    VISITS,
    Measure,
    Unit,
    build_response_predicate,
    get_common_table,
)
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.periods import DAY_MS, GRANULARITIES
from rainlytics_nb.results.format import format_list
from rainlytics_nb.sql import CteBuilder, quote_literal
from rainlytics_nb.sql.expressions import build_and, build_if, coalesce_false
from rainlytics_nb.urls import decode_text, extract_path

OVERVIEW = QuerySpec("overview", "Overview", tuple(EVENT_MEASURES.values()))
PAGEVIEWS = QuerySpec("pageviews", "Pages", (VIEWS, VISITORS), (DIMENSIONS["path"],))
BROWSERS = QuerySpec("browsers", "Browsers", (VIEWS, VISITORS), (DIMENSIONS["browser"], DIMENSIONS["device"]))
SITES = QuerySpec("sites", "Sites", (VIEWS, VISITORS, VISITS), (DIMENSIONS["host"],))
REFERRERS = QuerySpec(
    "referrers",
    "Referrers",
    (VIEWS, VISITORS),
    (DIMENSIONS["referrer"],),
    predicate="referrer IS NOT NULL",
    required_fields=DIMENSIONS["referrer"].required_fields,
)

SEGMENT_VISITORS = replace(VISITORS, description="The visitors who pass the segment's filters.", predicate="in_segment")
SEGMENT_PERCENT = Measure(
    "percent",
    "Share of visitors",
    "The segment's visitors as a share of all visitors.",
    unit=Unit.PERCENT,
    formula=lambda values: 100 * values["visitors"] / values["all_visitors"],
    lower_is_better=None,
)
ENTRANCE, EXIT = "(entrance)", "(exit)"


def query_measures(
    context: QueryContext, names: Sequence[str], by: By, compare: Compare, limit: int | None
) -> pd.DataFrame:
    spec = _build_measure_spec(context, "explore", names, (VIEWS, VISITORS))
    return run_query(context, spec.with_arguments(by, compare, limit))


def query_trend(
    context: QueryContext, names: Sequence[str], by: By, compare: Compare, rolling: str | None
) -> pd.DataFrame:
    spec = _build_measure_spec(context, "trend", names, (VISITORS, VIEWS))
    granularity, dimensions = parse_by(by, context.scope)
    spec = spec.with_arguments([granularity or "day", *(dimension.name for dimension in dimensions)], compare)
    return run_query(context, replace(spec, fill_buckets=True, is_ranked=False, rolling=rolling))


def _build_measure_spec(
    context: QueryContext, helper_name: str, arguments: Sequence[object], defaults: tuple[Measure, ...]
) -> QuerySpec:
    """Return a spec for the measures that `arguments` name, over the table that they belong to."""
    names = [name for argument in arguments for name in unpack_arguments([argument])]
    for name in names:
        if not isinstance(name, str) or name not in MEASURES:
            is_dimension = name in (*context.scope.dimensions, *GRANULARITIES)
            hint = f"To split by it, pass by={name!r}." if is_dimension else suggest_name(name, MEASURES)
            raise QuestionError(f"There is no measure {name!r}. {hint}")
    measures = tuple(MEASURES[name] for name in dict.fromkeys(names)) or defaults
    table = TableSpec(get_common_table(measures))
    title, predicate = format_list(measure.label for measure in measures).capitalize(), "TRUE"
    if table.name == "responses":
        predicate = build_response_predicate(measures, context.rules, include_bots=context.scope.include_bots)
    inputs = dict.fromkeys(operand for measure in measures for operand in measure.inputs if operand not in measures)
    spec = QuerySpec(helper_name, title, measures, table=table, predicate=predicate)
    return replace(spec, hidden_measures=tuple(inputs), requires_all_measures=bool(arguments))


def query_segments(context: QueryContext, names: Sequence[str], by: By, compare: Compare) -> pd.DataFrame:
    saved = context.saved.segments
    segments = dict(find_definition("segment", name, saved) for name in unpack_arguments(names) or saved)
    if not segments:
        raise QuestionError('No segments are saved. Save one, as in site.save_segment("uk", country="GB").')
    dimensions = []
    for name, filters in segments.items():
        for dimension in (segment_filter.dimension for segment_filter in filters):
            if "events" not in dimension.tables:
                raise QuestionError(
                    f"The segment {name!r} filters by {dimension.name}, which only server measures have. "
                    "Name the segments to count, as in segments('uk')."
                )
            dimensions.append(dimension)
    predicates = tuple(
        build_and([get_visitor_predicate(context, by, filters), *map(compile_filter, filters)])
        for filters in segments.values()
    )
    # A segment that filters by event can include visitors with no page view. Counting them keeps shares within 100.
    is_visitor = f"{get_visitor_predicate(context, by)} OR in_segment"
    spec = QuerySpec(
        "segments",
        "Segments",
        (SEGMENT_VISITORS, SEGMENT_PERCENT),
        hidden_measures=(replace(VISITORS, name="all_visitors", predicate=is_visitor),),
        table=TableSpec(include_passive=has_event_dimension(dimensions)),
        transform=SegmentTransform(predicates),
        required_fields=(*ADDRESS_FIELDS, *get_required_fields(dimensions)),
    )
    return run_choice_query(context, spec.with_arguments(by, compare), "segment", list(segments))


@dataclass(frozen=True)
class _JourneyTransform(QueryTransform):
    """Turns each view into its outgoing transition. With a `page`, it keeps that page's outgoing and incoming ones."""

    page: Filter | None

    @property
    def margins(self) -> tuple[int, int]:
        # The maximum length of a visit.
        return 2 * DAY_MS, 2 * DAY_MS

    def add_context_steps(self, builder: CteBuilder) -> None:
        builder.filter_rows("views", f"{IS_VIEW} AND visit_ms IS NOT NULL")
        window = "OVER (PARTITION BY visitor, host, visit_ms ORDER BY time_ms, event_sequence)"
        next_path = f"lead(path, 1, {quote_literal(EXIT)}) {window}"
        if self.page is None:
            builder.add_columns("transitions", from_path="path", to_path=next_path)
            return
        previous_path = f"lag(path, 1, {quote_literal(ENTRANCE)}) {window}"
        builder.add_columns("adjacent_paths", previous_path=previous_path, next_path=next_path)
        is_from_page = compile_filter(self.page, "previous_path")
        builder.repeat_rows("directions", "is_incoming", 2)
        builder.select_columns(
            "transitions",
            "*",
            # A transition from the page to itself counts only as outgoing.
            where=f"{compile_filter(self.page)} AND (is_incoming = 0 OR NOT {coalesce_false(is_from_page)})",
            from_path=build_if("is_incoming = 1", "previous_path", "path"),
            to_path=build_if("is_incoming = 1", "path", "next_path"),
        )


def query_journeys(
    context: QueryContext, page: str | None, by: By, compare: Compare, limit: int | None
) -> pd.DataFrame:
    if page is not None and not (isinstance(page, str) and extract_path(page).startswith("/")):
        raise QuestionError(f'journeys() takes a path such as "/pricing/", not page={page!r}.')
    path, page_filter = DIMENSIONS["path"], context.build_filter("path", page) if page else None
    spec = QuerySpec(
        "journeys",
        f"Journeys: {decode_text(extract_path(page))}" if page else "Journeys",
        # Each view of the page has one outgoing transition, and may also have an incoming one.
        (mark_overlapping(VIEWS, "is_incoming = 0") if page else VIEWS,),
        (replace(path, column="from_path"), replace(path, name="next_path", label="Next page", column="to_path")),
        transform=_JourneyTransform(page_filter),
        required_fields=ADDRESS_FIELDS,
        target_filter=page_filter,
    )
    return run_query(context, spec.with_arguments(remove_by_name(by, "path"), compare, limit))
