"""Opens stored summaries and calendar reports, and evaluates queries from them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import boto3

from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.compiler.query import Query
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.base import (
    Engine,
    EngineCapabilities,
    Finding,
    QueryResult,
    SourceMetadata,
    SummaryQueryOptions,
    TimeRange,
    TransferMeter,
)
from rainlytics_nb.engines.overwrite_guard import protect_summaries
from rainlytics_nb.engines.summaries.executor import SummaryQueryExecutor
from rainlytics_nb.engines.summaries.rollup_index import get_time_range
from rainlytics_nb.engines.summaries.rollups import (
    LOG_ONLY_SETTINGS,
    USE_LOGS_HINT,
    build_unsupported_error,
    get_requested_filters,
    get_rollup_schema,
    reconcile_filters,
)
from rainlytics_nb.errors import QuestionError, SourceError, format_count
from rainlytics_nb.model.fields import FIELDS
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.model.notes import Note
from rainlytics_nb.periods import DAY_MS, HOUR_MS, WEEKDAYS, Period, parse_period
from rainlytics_nb.sources.summaries import CatalogEntry, SingleReportCatalog, SummaryCatalog, open_catalog
lazy from rainlytics_nb.sources.s3 import S3Bucket

_BUCKET_VARIABLE = "RAINLYTICS_SUMMARY_BUCKET"
# The logs' fields are unknown, so no query is rejected for a missing field.
_ASSUMED_FIELDS = frozenset(FIELDS) - {"x_edge_request_id"}


class SummariesEngine(Engine):
    capabilities = EngineCapabilities(supports_request_queries=False)

    def __init__(
        self, location: object, session: boto3.Session | None, region: str | None, keywords: Mapping[str, Any]
    ) -> None:
        """Open a directory, an s3:// URL or one report's file, with the settings in `keywords`."""
        super().__init__(_resolve_location(location), _parse_settings(keywords))
        bucket = S3Bucket(self.label, session, region) if self.label.startswith("s3://") else None
        self._location = bucket or Path(self.label).expanduser().resolve()
        if isinstance(self._location, Path):
            protect_summaries(self._location)
        self._meter = TransferMeter(bucket)
        self.refresh()
        #: None selects everything that is stored.
        self._default_period = "7d" if bucket and not isinstance(self.catalog, SingleReportCatalog) else None
        if not self.catalog.rollups:
            self.settings = _infer_settings_from_reports(self.catalog, keywords)

    def refresh(self) -> None:
        catalog = open_catalog(self._location)
        if not catalog.rollups and not catalog.list_reports():
            raise SourceError(
                f"There are no Rainlytics summaries or reports in {self.label}. Pass the bucket or directory that "
                "contains summaries/v1/ or reports/v1/, which is not the one that contains the logs."
            )
        self.catalog = catalog

    def get_default_period(self) -> Period:
        calendar = self.settings.calendar
        entries = [] if self._default_period else self._list_windows() or self.catalog.list_reports()
        if not entries:
            return parse_period(self._default_period or "7d", None, calendar, self.settings.get_current_time())
        period = Period(*get_time_range(entries), calendar)
        # Prefer an equal report's period, which has a calendar unit.
        matches = (entry.period for entry in entries if entry.period and replace(entry.period, unit=None) == period)
        return next(matches, period)

    def get_metadata(self, ranges: Sequence[TimeRange]) -> SourceMetadata:
        entries = [*self._list_windows(), *self.catalog.list_reports()]
        return SourceMetadata(_ASSUMED_FIELDS, _ASSUMED_FIELDS, get_time_range(entries) if entries else None)

    def get_findings(self, ranges: Sequence[TimeRange]) -> list[Finding]:
        def format_range(entries: Sequence[CatalogEntry]) -> str:
            return f"over {Period(*get_time_range(entries), self.settings.calendar)}"

        findings = []
        for rollup in self.catalog.rollups:
            if windows := self.catalog.list_windows(rollup):
                day_count = sum(window.end - window.start == DAY_MS for window in windows)
                counts = f"{format_count(day_count, 'day')} and {format_count(len(windows) - day_count, 'hour')}"
                findings.append(Finding("windows stored", len(windows), rollup, f"{counts}, {format_range(windows)}"))
        reports = self.catalog.list_reports()
        return [*findings, Finding("reports stored", len(reports), detail=format_range(reports) if reports else None)]

    def execute_query(self, query: Query) -> QueryResult:
        raise build_unsupported_error("a question about single requests, events or visits")

    def align_period(self, period: Period) -> Period:
        # Whole days stay as they are, because a report can cover a day that begins on a half hour.
        if period.is_whole_days:
            return period
        start, end = period.start + -period.start % HOUR_MS, period.end - period.end % HOUR_MS
        if start >= end:
            raise QuestionError(f"{period} holds no whole UTC hour, and no summary is shorter. Widen it with during().")
        return replace(period, start=start, end=end)

    def validate_goal(self, goal: Goal) -> None:
        if goal.is_request or (goal.event and goal.path):
            raise QuestionError(
                f"Stored summaries don't record a goal's page, method or statuses, so {goal} can't be matched to "
                'one. Give the name that it is stored under: conversions("checkout") reads conversions-checkout.'
            )

    def list_stored_goals(self) -> list[str]:
        reports = self.catalog.read_documents(self.catalog.list_reports()[-1:])
        rollups = sorted({*self.catalog.rollups, *(name for report in reports for name in report.rollups)})
        return [
            name.removeprefix("conversions-")
            for name in rollups
            if name.startswith("conversions-") and not name.endswith("-by-device")
        ]

    def query_summaries(
        self, query: AggregateQuery, options: SummaryQueryOptions
    ) -> tuple[AggregateQuery, SourceMetadata, QueryResult]:
        dimension_names = [each.name + (" (your own)" if each.groups else "") for each in query.dimensions]
        target = options.target_filter if query.helper_name == "conversions" else None
        goal = Goal(**{target.dimension.name: target.matcher.values[0]}) if target else None
        rollup = get_rollup_schema(query.helper_name, dimension_names, goal)
        requested_filters = get_requested_filters(options.scope, self.settings, rollup)
        executor = SummaryQueryExecutor(self.catalog, rollup, query)
        notes = reconcile_filters(requested_filters, list(executor.stored_rollups.values()), rollup)
        row_limit = executor.row_limit
        if options.limit and row_limit and options.limit > row_limit:
            raise QuestionError(
                f"limit={options.limit} is more than the {row_limit} rows that Rainlytics stores for "
                f"{rollup.name}. Ask for {row_limit} or fewer. {USE_LOGS_HINT}"
            )
        table = executor.build_table(limit=row_limit if options.is_ranking else None, fill_buckets=options.fill_buckets)
        if rollup.non_additive_columns and not executor.found_measures:
            raise QuestionError(str(executor.build_non_additive_note()))
        if options.requires_all_measures and (unstored := executor.list_unstored_measures()):
            by_clause = f" by {' and '.join(dimension_names)}" if dimension_names else ""
            raise QuestionError(f"Rainlytics doesn't store {' or '.join(unstored)}{by_clause}. {USE_LOGS_HINT}")
        notes += executor.build_notes()
        if ignored := tuple(name for name in LOG_ONLY_SETTINGS if getattr(self.settings, name)):
            message = f"Stored figures can't follow rainlytics.toml's {' and '.join(ignored)}."
            notes.append(Note("settings_not_applied", message, values={"settings": ignored}))
        keys = "\n".join(f"-- {stored.key}" for stored in executor.stored_rollups.values())
        result = QueryResult(table, f"-- No query ran. Read from:\n{keys}", self._meter.take_cost(), tuple(notes))
        return executor.query, SourceMetadata(_ASSUMED_FIELDS, _ASSUMED_FIELDS, executor.coverage), result

    def _list_windows(self) -> list[CatalogEntry]:
        return [window for rollup in self.catalog.rollups for window in self.catalog.list_windows(rollup)]


def _resolve_location(location: object) -> str:
    if location is None and (bucket := os.environ.get(_BUCKET_VARIABLE)):
        return f"s3://{bucket.removeprefix('s3://')}"
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise SourceError(
            f"location={location!r} is not a directory, a report's file or an s3:// URL. "
            f'Pass one, as in rl.summaries("s3://my-summaries"), or set {_BUCKET_VARIABLE}.'
        )
    return os.fspath(location)


def _parse_settings(keywords: Mapping[str, Any]) -> Settings:
    settings = Settings.from_keywords({**keywords, "rules": keywords.get("rules") or "rainlytics"})
    unsupported = [name for name in LOG_ONLY_SETTINGS if keywords.get(name)]
    if settings.rules != "rainlytics":
        unsupported.append(f"rules={settings.rules!r}")
    if unsupported:
        raise QuestionError(
            f"Summaries were counted by Rainlytics' own rules, so {' and '.join(unsupported)} can't apply. "
            f"Omit that setting. {USE_LOGS_HINT}"
        )
    return settings


def _infer_settings_from_reports(catalog: SummaryCatalog, keywords: Mapping[str, Any]) -> Settings:
    """Default to the reports' calendar: without windows, no query in another calendar can be evaluated."""
    periods = [entry.period for entry in catalog.list_reports() if entry.period]
    candidates: dict[str, set[object]] = {
        "tz": {period.calendar.zone for period in periods},
        "week_starts_on": {WEEKDAYS[period.calendar.week_start] for period in periods if period.unit == "week"},
    }
    inferred = {name: values.pop() for name, values in candidates.items() if len(values) == 1}
    settings = _parse_settings(inferred | {name: value for name, value in keywords.items() if value is not None})
    # A report that was saved during its period ends in the future.
    end = max(period.end for period in periods)
    if isinstance(catalog, SingleReportCatalog) and settings.get_current_time() < end:
        return replace(settings, now=end)
    return settings
