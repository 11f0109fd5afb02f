"""Executes queries on a Glue table through Athena."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import boto3
import pyarrow as pa

from rainlytics_nb.compiler.query import Query
from rainlytics_nb.compiler.requests import add_requests
from rainlytics_nb.compiler.tables import add_table
from rainlytics_nb.compiler.user_sql import UserQuery, build_values_sql, count_table_references
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.athena.inventory import Inventory
from rainlytics_nb.engines.athena.sql import build_field_expressions, build_pull_sql, quote_table_name, select_records
from rainlytics_nb.engines.athena.ttl_cache import TtlCache
from rainlytics_nb.engines.athena.workgroup import QueryExecution, Workgroup
from rainlytics_nb.engines.base import (
    Cost,
    Engine,
    EngineCapabilities,
    Estimate,
    Finding,
    QueryResult,
    SourceMetadata,
    TimeRange,
)
from rainlytics_nb.engines.budget import Budget, compute_scan_usd, compute_transfer_usd, format_megabytes
from rainlytics_nb.engines.duckdb.pulled import PulledEngine
from rainlytics_nb.engines.ranges import get_scan_ranges
from rainlytics_nb.engines.secret import derive_salt, read_secret
from rainlytics_nb.model.fields import TimestampFormat
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rules import RULES
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import DAY_MS, WEEKDAYS, Calendar, Period, get_utc_days, parse_period
from rainlytics_nb.sources.aws import create_client
from rainlytics_nb.sources.glue import read_table
from rainlytics_nb.sources.s3 import S3Bucket
from rainlytics_nb.sql import AthenaDialect, CteBuilder

# The result file of a pull is about this many times the size of the compressed logs.
_PULL_SIZE_RATIO = 10
_CACHED_RESULT_NOTE = Note(
    "cached_result", "Remembered from an earlier query, so it cost nothing.", "site.refresh() asks Athena again."
)


class AthenaEngine(Engine):
    capabilities = EngineCapabilities(is_metered=True, is_remote=True)
    dialect = AthenaDialect()

    def __init__(
        self,
        session: boto3.Session,
        region: str | None,
        database: str,
        table: str,
        workgroup: str,
        budget: Budget,
        settings: Settings,
    ) -> None:
        super().__init__(f"{database}.{table} on Athena", settings)
        self._budget = budget
        self._workgroup = Workgroup(session, region, workgroup, database)
        self._read_table = partial(read_table, create_client(session, "glue", region), database, table)
        self._open_bucket = partial(S3Bucket, session=session, region=region)
        self._secret = read_secret(settings.secret, session, region)
        self._used_salts: list[str] = []
        self.refresh()

    def refresh(self) -> None:
        self._inventory = Inventory(self._open_bucket, self._read_table, self.settings.get_current_time)
        self._table = self._inventory.table
        self._results = TtlCache[QueryResult]()
        self._fields = frozenset(build_field_expressions(self._table)) | self._table.layout.derived_fields
        self.rules = RULES[self.settings.rules]
        if "x_edge_request_id" not in self._fields:
            # Duplicates cannot be found without request ids, and the search would sort every row on one worker.
            self.rules = self.rules.without_deduplication()

    def get_default_period(self) -> Period:
        return parse_period("7d", None, self.settings.calendar, self.settings.get_current_time())

    def get_metadata(self, ranges: Sequence[TimeRange]) -> SourceMetadata:
        table, notes = self._table, []
        if table.layout.is_real_time and (skipped_lines := int(table.parameters.get("skip.header.line.count", 0))):
            message = (
                f"{table} skips the first {skipped_lines} lines of every object, but real-time logs have no header, "
                "so requests are lost."
            )
            notes.append(Note("skipped_header_lines", message, "Remove skip.header.line.count from the table."))
        # Older objects may lack a column of the table, which only a query can detect.
        complete_fields = self._fields - {"c_ip"}
        coverage = self._inventory.get_coverage()
        is_legacy = table.layout.timestamp_format is TimestampFormat.DATE_AND_TIME
        return SourceMetadata(self._fields, complete_fields, coverage, tuple(notes), is_legacy=is_legacy)

    def get_findings(self, ranges: Sequence[TimeRange]) -> list[Finding]:
        stats, coverage = self._inventory.get_stats(get_scan_ranges(ranges)), self._inventory.get_coverage()
        key_names = ", ".join(key.name for key in self._inventory.time_keys)
        return [
            Finding("objects listed", stats.object_count, detail=f"{format_megabytes(stats.size)} for this period"),
            Finding("days covered", detail=f"{Period(*coverage, Calendar.utc())} (UTC)" if coverage else "None"),
            Finding("time partitions", detail=key_names or "None, so every question reads the whole table"),
        ]

    def estimate_cost(self, ranges: Sequence[TimeRange] | None) -> Estimate:
        """If `ranges` is None, estimate a scan of the whole table."""
        stats = self._inventory.get_stats(None if ranges is None else get_scan_ranges(ranges))
        usd = compute_scan_usd(stats.size) + compute_transfer_usd(0, stats.object_count)
        pull_usd = usd + compute_transfer_usd(stats.size * _PULL_SIZE_RATIO)
        return Estimate(stats.size, usd, stats.object_count, pull_usd, self._budget.remaining_usd)

    def execute_query(self, query: Query) -> QueryResult:
        # The cache key is the query, because the SQL for an unfinished period changes every minute.
        ranges = query.selection.timeline.ranges
        return self._execute_cached(query, ranges, lambda: self._start_execution(self._build_sql(query), ranges))

    def execute_sql(self, query: UserQuery) -> QueryResult:
        table_sql = {name: build_values_sql(frame) for name, frame in query.frames.items()}
        table_sql |= {name: self._build_sql(view) for name, view in query.views.items()}
        sql = query.build_sql(table_sql, quote_table_name(self._table))
        # How much of the raw table the SQL reads is unknown in advance, so it is priced as a full scan.
        ranges = None if query.raw_scan_count or not query.views else query.selection.timeline.ranges
        scan_count = query.raw_scan_count + sum(count_table_references(query.text)[name] for name in query.views)
        return self._execute_cached(
            sql, ranges, partial(self._start_execution, sql, ranges, scan_count=max(scan_count, 1))
        )

    def execute_saved_query(self, name: str) -> QueryResult:
        sql, database = self._workgroup.get_saved_query(name)
        return self._execute_cached((sql, database), None, partial(self._start_execution, sql, None, database))

    def pull(self, timeline: Timeline) -> Engine:
        ranges = timeline.ranges
        sql = build_pull_sql(self._select_requests(timeline), self.rules)
        stats = self._inventory.get_stats(get_scan_ranges(ranges))

        def download_requests() -> Iterator[pa.Table]:
            pull_usd = self.estimate_cost(ranges).pull_usd
            self._budget.require_funds(pull_usd, f"Pulling {format_megabytes(stats.size)} of logs")
            yield from self._start_execution(sql, ranges).read_batches()

        identity = f"{self._table.location} {self._table} {get_scan_ranges(ranges)}"
        key_input = f"{self._redact_salts(sql)} {stats.fingerprint}"
        return PulledEngine(self, timeline, identity=identity, cache_key_input=key_input, requests=download_requests())

    def _build_sql(self, query: Query) -> str:
        # This reads the timeline's ranges, not `query.ranges`: a visit is followed for the scan margin, not a day.
        selection = query.selection
        builder = self._select_requests(selection.timeline)
        builder.filter_rows("relevant", selection.source_table.input_predicate)
        add_table(builder, selection.source_table, self.rules, self.settings)
        return query.build_sql(builder)

    def _select_requests(self, timeline: Timeline) -> CteBuilder:
        salt = derive_salt(self._secret, build_salt_message(timeline.period))
        if salt not in self._used_salts:
            self._used_salts.append(salt)
        builder = select_records(self._table, self._inventory.time_keys, get_scan_ranges(timeline.ranges))
        add_requests(builder, self.rules, self.settings, salt)
        return builder

    def _execute_cached(
        self, cache_key: Hashable, ranges: Sequence[TimeRange] | None, execute: Callable[[], QueryExecution]
    ) -> QueryResult:
        is_cached = True

        def load_result() -> QueryResult:
            nonlocal is_cached
            is_cached, execution = False, execute()
            table = pa.concat_tables(execution.read_batches()).combine_chunks()
            message = f"{self._table} has no time partitions, so all of it was read, whatever the period."
            notes = () if self._inventory.time_keys else (Note("unpartitioned_table", message),)
            return QueryResult(table, self._redact_salts(execution.sql), execution.cost, notes)

        is_finished = ranges is not None and get_scan_ranges(ranges)[-1][1] <= self.settings.get_current_time()
        result = self._results.get_or_load(cache_key, load_result, is_immutable=is_finished)
        return replace(result, cost=Cost(), notes=(*result.notes, _CACHED_RESULT_NOTE)) if is_cached else result

    def _start_execution(
        self, sql: str, ranges: Sequence[TimeRange] | None, database: str | None = None, scan_count: int = 1
    ) -> QueryExecution:
        scan, cutoff = self.estimate_cost(ranges), self._workgroup.cutoff_bytes
        estimate = Estimate(scan.bytes_scanned * scan_count, scan.usd * scan_count, scan.objects * scan_count)
        if cutoff and estimate.bytes_scanned > cutoff:
            if ranges is not None and scan_count == 1 and not self._table.is_columnar:
                size = format_megabytes(estimate.bytes_scanned)
                raise self._workgroup.build_cutoff_error(f"Scanning {size} would exceed")
            # The estimate is only an upper bound here, and Athena stops the query at the cutoff.
            object_count = estimate.objects * cutoff // estimate.bytes_scanned
            estimate = Estimate(cutoff, compute_scan_usd(cutoff) + compute_transfer_usd(0, object_count), object_count)
        return QueryExecution(sql, estimate, database, self._workgroup, self._budget, self.settings)

    def _redact_salts(self, sql: str) -> str:
        for salt in self._used_salts:
            sql = sql.replace(salt, "<salt>")
        return sql


def build_salt_message(period: Period) -> str:
    """Return the HMAC message for `period`'s visitor salt. For a calendar period it matches Rainlytics' own."""
    calendar = period.calendar
    if len(days := get_utc_days(period.start, period.end)) == 1:
        return f"rainlytics/visitor-salt/1/{calendar.utc().to_local_datetime(days[0] * DAY_MS):%Y-%m-%d}"
    if period.unit not in ("day", "week", "month", "year"):
        return f"rainlytics_nb/visitor-salt/1/{period.start}/{period.end}"
    zone = quote(str(calendar.zone), safe="")
    start, end = calendar.to_local_datetime(period.start), calendar.to_local_datetime(period.end)
    week_start = WEEKDAYS[start.weekday()] if period.unit == "week" else "-"
    return f"rainlytics/report-visitor-salt/1/{period.unit}/{zone}/{week_start}/{start:%Y-%m-%d}/{end:%Y-%m-%d}"
