"""Writes a report as JSON: Rainlytics' calendar report, extended with the key `report`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from math import isclose
from pathlib import Path
from typing import Any

import pandas as pd

from rainlytics_nb.engines.summaries import rollups
from rainlytics_nb.engines.summaries.rollups import RollupSchema, get_requested_filters, get_rollup_schema
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.periods import WEEKDAYS, Calendar, Period
from rainlytics_nb.reports.blocks import Block, ChartBlock, FactsBlock, ReportContents, TableBlock, TextBlock
from rainlytics_nb.reports.context import MAX_RANKING_ROWS, ReportContext
from rainlytics_nb.results.export import build_json_table, write_json
from rainlytics_nb.results.metadata import require_metadata
from rainlytics_nb.sources.summaries import SCHEMA_VERSION

#: The version of the `report` key. Increment it when a key is removed or changes meaning, not when one is added.
FORMAT_VERSION = 1
#: By helper, the columns of Rainlytics' rollup, in order.
_ROLLUP_COLUMNS = {
    "pageviews": ["path", "views"],
    "referrers": ["referrer", "views"],
    "browsers": ["browser", "device", "views"],
    "status_codes": ["status", "responses"],
    "cache_hit_ratio": ["hits", "misses", "hit_percent"],
    "searches": ["term", "searches", "redirected"],
    "beacon_events": ["page", "event", "events"],
    "beacon_totals": ["event", "events", "total"],
    "web_vitals": ["vital", "p75", "samples"],
    "javascript_errors": ["page", "message", "errors"],
    "goals": ["converted", "visitors", "converted_percent"],
}
_EXACT = {"accuracy": "exact", "composition": "period-query"}
_APPROXIMATE = {"accuracy": "approximate", "composition": "ranked-summaries"}
_APPROXIMATE_NOTE_CODES = ("approximate_ranking", "approximate_total")


def write_json_report(contents: ReportContents, path: Path) -> None:
    period, coverage, sections = contents.period, None, []
    if contents.coverage:
        coverage = {**_serialize_range(*contents.coverage), "complete": contents.coverage == (period.start, period.end)}
        sections = [{**rollup, "source": {**coverage, "summaries": 0, "queries": 1}} for rollup in contents.rollups]
    document = {
        "schemaVersion": SCHEMA_VERSION,
        "period": _serialize_period(period),
        "sourceCoverage": coverage,
        "computedAt": _format_timestamp(contents.created_at_ms),
        "sections": sections,
        "report": {
            "formatVersion": FORMAT_VERSION,
            "title": contents.title,
            "site": contents.site_name,
            "comparedWith": contents.compared_with and _serialize_period(contents.compared_with),
            "filters": contents.filters,
            "sections": [
                {"name": section.name, "title": section.title, "blocks": list(map(_serialize_block, section.blocks))}
                for section in contents.all_sections
            ],
        },
    }
    write_json(document, path)


def _serialize_period(period: Period) -> dict[str, str]:
    calendar = period.calendar
    fields = {"unit": str(period.unit)} if period.unit in ("day", "week", "month", "year") else {}
    fields["timeZone"] = str(calendar.zone)
    if period.unit == "week":
        fields["weekStartsOn"] = WEEKDAYS[calendar.week_start]
    if period.is_whole_days:
        fields["startsOn"] = str(calendar.to_local_datetime(period.start).date())
        fields["endsBefore"] = str(calendar.to_local_datetime(period.end).date())
    return fields | _serialize_range(period.start, period.end)


def _serialize_range(start: int, end: int) -> dict[str, str]:
    return {"from": _format_timestamp(start), "until": _format_timestamp(end)}


def _format_timestamp(time_ms: int) -> str:
    return Calendar.utc().to_local_datetime(time_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _serialize_block(block: Block) -> dict[str, Any]:
    match block:
        case TextBlock():
            return {"type": "text", "paragraphs": block.paragraphs}
        case FactsBlock():
            return {"type": "facts", "title": block.title, "facts": block.facts}
        case ChartBlock():
            return {"type": "chart", "spec": block.spec}
    table = build_json_table(block.frame, block.total)
    return {"type": "table", "title": block.panel.title, "rowCount": block.row_count, **table}


def build_rollup_sections(context: ReportContext, tables: Iterable[TableBlock]) -> Iterator[dict[str, Any]]:
    """Convert the tables that are Rainlytics rollups to sections of its calendar report."""
    for table in tables:
        if not table.panel.is_rollup:
            continue
        metadata = require_metadata(table.frame)
        note_codes = {note.code for note in metadata.notes}
        accuracy = _EXACT if note_codes.isdisjoint(_APPROXIMATE_NOTE_CODES) else _APPROXIMATE
        for schema, rows in _split_into_rollups(table.frame, metadata.helper_name):
            query = _serialize_query(context, schema)
            value = _serialize_rows(rows[_ROLLUP_COLUMNS[metadata.helper_name]])
            total = {name: metadata.total[name] for name in schema.additive_columns}
            if "approximate_total" not in note_codes and schema.is_ranked and _is_truncated(rows, total):
                value["total"] = {name: str(number) for name, number in total.items()}
            if "approximate_total" in note_codes or ("total" in value and context.uses_summaries):
                # The source had a lower limit, and a reader detects missing rows by comparing their count with it.
                query["limit"] = len(rows)
            yield {"question": query, **accuracy, "value": value}
            if schema == rollups.PAGEVIEWS and pd.notna(visitors := context.overview["visitors"].iloc[0]):
                count = {"distinct": int(visitors), "additive": False}
                yield {"question": query, **_EXACT, "value": {"type": "visitor-count", "count": count}}


def _is_truncated(rows: pd.DataFrame, total: Mapping[str, Any]) -> bool:
    """Return True if `rows` reach the row limit, or don't sum to `total`."""
    is_complete = all(pd.isna(value) or isclose(rows[name].sum(), value) for name, value in total.items())
    return len(rows) >= MAX_RANKING_ROWS or not is_complete


def _split_into_rollups(frame: pd.DataFrame, helper_name: str) -> Iterator[tuple[RollupSchema, pd.DataFrame]]:
    if helper_name == "goals":
        for name in frame["goal"]:
            goal = Goal(path=name) if name.startswith("/") else Goal(event=name)
            yield get_rollup_schema(helper_name, (), goal), frame[frame["goal"] == name]
        return
    schema = get_rollup_schema(helper_name, (), None)
    if schema.is_ranked:
        sort_columns = [schema.additive_columns[0], *schema.label_columns]
        frame = frame.sort_values(sort_columns, ascending=[name in schema.label_columns for name in sort_columns])
    yield schema, frame.dropna(subset=list(schema.non_additive_columns))


def _serialize_query(context: ReportContext, schema: RollupSchema) -> dict[str, Any]:
    """Store each filter under Rainlytics' key for it, or else as text under `where`."""
    scope, settings = context.site.scope, context.site.settings
    supported_scope, unsupported_filters = replace(scope, filters=()), []
    for dimension_filter in scope.filters:
        candidate_scope = replace(supported_scope, filters=(*supported_scope.filters, dimension_filter))
        try:
            is_supported = not isinstance(get_requested_filters(candidate_scope, settings, schema).get("host"), list)
        except QuestionError:
            is_supported = False
        if is_supported:
            supported_scope = candidate_scope
        else:
            unsupported_filters.append(context.redactor.redact_text(str(dimension_filter)))
    search_defaults = {**rollups.DEFAULT_STORED_FILTERS, "param": settings.search_param}
    defaults = {"includeBots": False, "limit": MAX_RANKING_ROWS, **search_defaults}
    extensions = {"rules": settings.rules, **({"where": unsupported_filters} if unsupported_filters else {})}
    return {"name": schema.name, **defaults, **get_requested_filters(supported_scope, settings, schema), **extensions}


def _serialize_rows(frame: pd.DataFrame) -> dict[str, Any]:
    """Every cell is a string or null, as Athena returns it to Rainlytics."""
    rows = [
        {name: None if pd.isna(cell) else str(cell) for name, cell in zip(frame.columns, row, strict=True)}
        for row in frame.astype(object).itertuples(index=False)
    ]
    return {"type": "rows", "columns": list(frame.columns), "rows": rows}
