"""For analyses that no helper covers: rows of events and visits, the user's SQL and rollups, and saved queries."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import duckdb

from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.missing_fields import exclude_unknown_hosts, mask_dimension
from rainlytics_nb.analysis.runner import annotate_result, run_query
from rainlytics_nb.analysis.validation import check_fields, validate_selection
from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.listing import ListingQuery, SqlViewQuery
from rainlytics_nb.compiler.query import compile_dimension
from rainlytics_nb.compiler.user_sql import RAW_TABLE, UserQuery, count_table_references, validate_user_sql
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.dimensions import DIMENSIONS, PAGE, Dimension, DimensionLevel, find_dimension
from rainlytics_nb.model.measures import ADDRESS_FIELDS, IS_COUNTED, VISITORS, Measure, Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rollups import Expression, Rollup
from rainlytics_nb.model.tables import IS_PERSON, IS_PERSON_OR_BOT, TableSpec
from rainlytics_nb.periods import Period
from rainlytics_nb.results.assemble import mark_visitor_columns, to_dataframe
from rainlytics_nb.results.display import register_html_formatter
from rainlytics_nb.results.metadata import ResultMetadata, set_metadata
from rainlytics_nb.sql import CteBuilder

_RESERVED_COLUMNS = ("time", "visitor", "visit", "time_ms", "visit_ms", "visitor_number", "event_sequence")
_SHARED_COLUMNS = (
    *("host", "country", "browser", "os", "device"),
    *("channel", "visit_referrer", "utm_source", "utm_medium", "utm_campaign", "landing_page"),
)
_VISIT_COLUMNS = ("exit_page", "visit_views", "visit_events", "visit_length", "has_event", "returning_same_day")
_LISTING_COLUMNS = {
    "events": ("kind", "path", "event", "subject", "value", "message", "referrer", *_SHARED_COLUMNS),
    "visits": (*_SHARED_COLUMNS, *_VISIT_COLUMNS),
}


def list_rows(context: QueryContext, name: str) -> pd.DataFrame:
    """Return one row for each event or each visit. `name` is "events" or "visits"."""
    query = _plan_listing(context, name, ListingQuery)
    timeline = query.selection.timeline
    source = context.get_source_metadata(timeline.ranges)
    query_result = context.engine.execute_query(query)
    rows = to_dataframe(query_result.table)
    frame = rows.drop(columns=["time_ms", "visitor", "visit_ms"])
    times = pd.to_datetime(rows["time_ms"].to_numpy("int64"), unit="ms", utc=True)
    frame.insert(0, "time", times.tz_convert(timeline.period.calendar.zone))
    frame.insert(1, "visitor", _hash_ids(rows[["visitor"]], timeline.period))
    frame.insert(2, "visit", _hash_ids(rows[["visitor", "visit_ms"]], timeline.period, rows["host"]))
    return annotate_result(context, frame, name, name.title(), timeline, source, query_result)


def _plan_listing(context: QueryContext, name: str, query_class: type[ListingQuery]) -> ListingQuery:
    is_visits = name == "visits"
    for dimension in context.filter_dimensions:
        if is_visits and dimension.level is DimensionLevel.EVENT:
            raise QuestionError(
                f"Can't filter visits by {dimension.name}: a visit has no one {dimension.name}. "
                "Use a visit's dimension, such as landing_page, or list events() instead."
            )
    # Visits read passive events too, so that both listings number their visitors in the same way.
    selection = context.build_selection(TableSpec(include_passive=True), context.build_timeline())
    source = validate_selection(context, selection, (), name)
    check_fields(ADDRESS_FIELDS if is_visits else (), f"{name}()", source)
    columns = {column: column for column in _LISTING_COLUMNS[name]}
    columns["channel"] = compile_dimension(mask_dimension(DIMENSIONS["channel"], source.missing_field_ranges))
    for grouping in context.scope.groupings:
        if not is_visits or grouping.level is not DimensionLevel.EVENT:
            column = grouping.name
            # SQL identifiers are case-insensitive.
            while column.lower() in (*_RESERVED_COLUMNS, *map(str.lower, columns)):
                column = f"own_{column}"
            columns[column] = compile_dimension(mask_dimension(grouping, source.missing_field_ranges))
    predicate = exclude_unknown_hosts("is_visit_start" if is_visits else "TRUE", context.settings, source)
    return query_class(selection, predicate, tuple(columns.items()))


def _hash_ids(ids: pd.DataFrame, period: Period, host: pd.Series | int = 0) -> pd.Series:
    """Return `ids` as hex strings salted with `period`, which can't be matched across periods or used as numbers."""
    salted = ids.assign(start=period.start, end=period.end, host=host)
    digits = pd.util.hash_pandas_object(salted, index=False).to_numpy().tobytes().hex().encode()
    labels = pd.Series(pa.array(np.frombuffer(digits, dtype="S16")).cast(pa.large_string()), dtype="str")
    return labels.where(ids.notna().all(axis=1))


def run_sql(context: QueryContext, text: str, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    validate_user_sql(text)
    arrow_tables = {name: _to_arrow_table(context, name, frame) for name, frame in tables.items()}
    selection = context.build_selection(TableSpec(), context.build_timeline())
    references = count_table_references(text)
    views = {name: _plan_listing(context, name, SqlViewQuery) for name in _LISTING_COLUMNS if name in references}
    source = context.get_source_metadata(selection.timeline.ranges)
    with _translate_sql_errors("The query"):
        query_result = context.engine.execute_sql(UserQuery(text, selection, views, arrow_tables))
    frame = mark_visitor_columns(to_dataframe(query_result.table))
    return annotate_result(context, frame, "sql", "Your query", selection.timeline, source, query_result)


def _to_arrow_table(context: QueryContext, name: str, frame: pd.DataFrame) -> pa.Table:
    if not isinstance(name, str) or name.lower() in (*_LISTING_COLUMNS, RAW_TABLE):
        raise QuestionError(f"A table in tables= can't be called {name!r}. Give it another name.")
    if not isinstance(frame, pd.DataFrame) or frame.columns.empty:
        raise QuestionError(f"tables= takes DataFrames with columns, and {name!r} is not one.")
    frame = frame.reset_index(drop=not any(frame.index.names))
    for column in frame.select_dtypes("datetimetz"):
        # `time` is a naive timestamp in the site's time zone, so the user's timestamps must be too.
        frame[column] = frame[column].dt.tz_convert(context.settings.tz).dt.tz_localize(None)
    try:
        return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    except (pa.ArrowException, ValueError) as error:
        raise QuestionError(f"Can't use {name!r} as a table: {error}. Give each column one type.") from None


@dataclass(frozen=True)
class _PageAliasTransform(QueryTransform):
    def add_context_steps(self, builder: CteBuilder) -> None:
        builder.add_columns("pages", page="path")


def query_rollup(context: QueryContext, rollup: Rollup, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    if not isinstance(rollup, Rollup):
        raise QuestionError(f"rollup() takes an rl.Rollup, not {rollup!r}. For plain SQL, use sql().")

    def compile_expression(expression: Expression) -> str:
        # The line break terminates a trailing SQL comment.
        return f"{expression if isinstance(expression, str) else expression(context.engine.dialect)}\n"

    if isinstance(rollup.by, Mapping):
        splits = tuple(_build_dimension(name, compile_expression(value)) for name, value in rollup.by.items())
    else:
        splits = tuple(find_dimension(name, {"page": PAGE, **context.scope.dimensions}) for name in rollup.by)
    measures = [
        _build_measure(name, compile_expression(value), is_additive=name in rollup.additive)
        for name, value in rollup.columns.items()
    ]
    if rollup.counts_visitors:
        measures.append(replace(VISITORS, predicate="TRUE"))
    if rollup.over == "events":
        table, is_counted = TableSpec(include_passive=True), IS_COUNTED
    else:
        table, is_counted = TableSpec("responses"), IS_PERSON_OR_BOT if context.scope.include_bots else IS_PERSON
    title = _format_label(rollup.name.replace("-", " "))
    predicate = f"({is_counted}) AND ({compile_expression(rollup.where)})"
    spec = QuerySpec(
        "rollup", title, tuple(measures), splits, table, predicate, _PageAliasTransform(), requires_all_measures=True
    )
    with _translate_sql_errors(f"The rollup {rollup.name!r}"):
        return run_query(context, spec.with_arguments(by, compare, limit))


def _build_dimension(name: str, sql: str) -> Dimension:
    tables = ("events", "responses")
    return Dimension(name, _format_label(name), "", DimensionLevel.EVENT, f"({sql})", object, tables=tables)


def _build_measure(name: str, aggregate: str, *, is_additive: bool) -> Measure:
    unit = Unit.COUNT if _is_count(aggregate) else Unit.AMOUNT
    measure = Measure(name, _format_label(name), "", argument=aggregate, unit=unit)
    return replace(measure, function="custom_sum" if is_additive else "custom")


def _is_count(aggregate: str) -> bool:
    """Return True if `aggregate` combines only counts. Any other may have a fraction, which an integer column drops."""
    outline = re.sub(r"""'[^']*'|"[^"]*\"""", "_", aggregate)
    while (shorter := re.sub(r"\([^()]*\)", "#", outline)) != outline:
        outline = shorter
    return all(re.fullmatch(r"(?i)\s*count(_if)?\s*#\s*(filter\s*#\s*)?", term) for term in re.split("[-+*]", outline))


def _format_label(name: str) -> str:
    return name.replace("_", " ").capitalize()


@contextmanager
def _translate_sql_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError, pa.ArrowInvalid) as error:
        cause = str(error).partition("\n\nLINE ")[0]
        hint = "The docs on your own SQL list the tables and columns."
        raise QuestionError(f"{subject} can't run. {cause}\n{hint}") from None


class _SavedQueryMetadata(ResultMetadata):
    @property
    def scope(self) -> str:
        return "over the period that its SQL chooses"


def run_saved_query(context: QueryContext, name: str) -> pd.DataFrame:
    result = context.engine.execute_saved_query(name)
    message = "The query ran as it was saved, so this site's period, filters and rules don't apply."
    notes = (Note("saved_query_unscoped", message), *result.notes)
    metadata = _SavedQueryMetadata("saved_query", name, context.period, notes=notes, sql=result.sql, cost=result.cost)
    register_html_formatter()
    return set_metadata(mark_visitor_columns(to_dataframe(result.table)), metadata)
