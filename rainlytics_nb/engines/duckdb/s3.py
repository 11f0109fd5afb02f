"""The DuckDB engine over logs in S3, which fetches the days that each query needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rainlytics_nb.compiler.query import Query
from rainlytics_nb.compiler.user_sql import UserQuery
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.base import (
    Engine,
    EngineCapabilities,
    Estimate,
    Finding,
    QueryResult,
    SourceMetadata,
    TimeRange,
    TransferMeter,
)
from rainlytics_nb.engines.budget import Budget, compute_transfer_usd, format_megabytes, format_usd
from rainlytics_nb.engines.duckdb.loader import LogsEngine
from rainlytics_nb.engines.duckdb.metadata import build_read_error_notes
from rainlytics_nb.engines.duckdb.raw_table import RawTable
from rainlytics_nb.engines.duckdb.request_cache import LoadedBatch, Manifest, sync_objects
from rainlytics_nb.engines.progress import show_progress
from rainlytics_nb.errors import format_count
from rainlytics_nb.model.tables import VISIT_LOOKAHEAD_DAYS, VISIT_LOOKBACK_DAYS
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import DAY_MS, MINUTE_MS, Period, get_utc_days, parse_period
from rainlytics_nb.sources.objects import LogObject, sort_by_date
from rainlytics_nb.sources.reader import LogBatch, read_batches
from rainlytics_nb.sources.s3 import BucketLayout, ObjectFetcher, S3Bucket, parse_key_day

# Recent days are listed again after this long. Otherwise a kernel left open overnight would miss yesterday's end.
_RECENT_LISTING_TTL_MS = 5 * MINUTE_MS


class FetchEstimate(Estimate):
    def _format_price(self) -> str:
        size = f"{format_megabytes(self.bytes_scanned)} in {format_count(self.objects, 'object')}"
        return f"about {format_usd(self.usd)}, once, to fetch {size}"


class S3Engine(LogsEngine):
    """It is not metered: each object is paid for once, and queries about it are then free."""

    capabilities = EngineCapabilities(is_remote=True)

    def __init__(
        self, bucket: S3Bucket, budget: Budget, settings: Settings, fields: Sequence[str] | None, secret: str
    ) -> None:
        self._fetcher = ObjectFetcher(bucket)
        super().__init__(self._fetcher, settings, fields, secret)
        self._bucket, self._budget = bucket, budget
        self._budget_meter, self._result_meter = TransferMeter(bucket), TransferMeter(bucket)
        #: The days that the current query needs.
        self._required_days: set[int] = set()
        #: The object names of each day that is up to date in the cache. The key None has the names without a date.
        self._synced_names: dict[int | None, list[str]] = {}
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            self._read_layout()
            self._synced_names = {}

    def get_default_period(self) -> Period:
        return parse_period("7d", None, self.settings.calendar, self.settings.get_current_time())

    def get_metadata(self, ranges: Sequence[TimeRange]) -> SourceMetadata:
        with self._lock:
            self._load_ranges(ranges)
            manifest, boundary_days = self._get_required_manifest(), [*self._layout.days[:1], *self._layout.days[-1:]]
            return self._build_metadata(ranges, manifest, build_read_error_notes(manifest), boundary_days)

    def get_findings(self, ranges: Sequence[TimeRange]) -> list[Finding]:
        with self._lock:
            self._load_ranges(ranges)
            return self._build_findings(ranges, self._get_required_manifest())

    def execute_query(self, query: Query) -> QueryResult:
        with self._lock:
            self._load_ranges(query.ranges)
            return replace(super().execute_query(query), cost=self._result_meter.take_cost())

    def execute_sql(self, query: UserQuery) -> QueryResult:
        with self._lock:
            self._load_ranges(query.selection.timeline.ranges)
            return replace(super().execute_sql(query), cost=self._result_meter.take_cost())

    def estimate_cost(self, ranges: Sequence[TimeRange]) -> Estimate:
        with self._lock:
            cached = set(Manifest.load(self._store).list_objects())
            days = self._resolve_days(ranges)
            missing = self._fetcher.get_missing(set(self._layout.list_objects(days)) - cached)
        size = sum(obj.size for obj in missing)
        usd = compute_transfer_usd(size, len(missing))
        return FetchEstimate(size, usd, objects=len(missing), pull_usd=usd, budget_left=self._budget.remaining_usd)

    def pull(self, timeline: Timeline) -> Engine:
        with self._lock:
            self._load_ranges(timeline.ranges)
        return self

    def _read_layout(self) -> None:
        now = self.settings.get_current_time()
        self._layout, self._listed_at = BucketLayout(self._bucket, now // DAY_MS), now

    def _resolve_days(self, ranges: Sequence[TimeRange]) -> set[int]:
        """Return the days that a query of `ranges` needs. If it needs a stale recent day, read the layout again."""
        lookback_ms, lookahead_ms = VISIT_LOOKBACK_DAYS * DAY_MS, VISIT_LOOKAHEAD_DAYS * DAY_MS
        day_ranges = [get_utc_days(start - lookback_ms, end + lookahead_ms) for start, end in ranges]
        first_recent_day = self._listed_at // DAY_MS - 1
        is_stale = self.settings.get_current_time() - self._listed_at > _RECENT_LISTING_TTL_MS
        if is_stale and any(days.stop > first_recent_day for days in day_ranges):
            self._read_layout()
            self._synced_names = {
                day: names for day, names in self._synced_names.items() if day is not None and day < first_recent_day
            }
        return {day for days in day_ranges for day in days}

    def _load_ranges(self, ranges: Sequence[TimeRange]) -> None:
        self._required_days = self._resolve_days(ranges)
        if not {*self._required_days, None} <= self._synced_names.keys():
            super().refresh()

    def _sync_requests(self) -> Manifest:
        listed = sort_by_date(self._layout.list_objects(self._required_days))
        listed_set = set(listed)

        def add_other_days(previous: Manifest) -> list[LogObject]:
            return [*listed, *(obj for obj in previous.list_objects() if obj not in listed_set and is_retained(obj))]

        def is_retained(obj: LogObject) -> bool:
            # Days before the layout's first have expired. Days after its last may have been loaded by another process.
            day = parse_key_day(obj.name)
            return day is not None and day not in self._required_days and day >= self._layout.days.start

        def load_listed(objects: Sequence[tuple[int, LogObject]]) -> Iterator[LoadedBatch]:
            # Objects of other days that the cache has lost are loaded when a query needs them.
            ids = {obj: object_id for object_id, obj in objects if obj in listed_set}
            self._fetcher.release([obj for obj in self._fetcher.list_objects() if obj not in ids])
            for group in self._fetch_groups(self._fetcher, ids):
                yield from self._load_objects(group)

        previous_names, self._synced_names = self._synced_names, {}
        manifest = sync_objects(self._store, add_other_days, load_listed)
        if listed and not manifest.files:
            raise self._build_no_requests_error(manifest)
        listed_names: dict[int | None, list[str]] = {day: [] for day in (*self._required_days, None)}
        for obj in listed:
            listed_names.get(parse_key_day(obj.name), []).append(obj.name)
        still_synced = {day: names for day, names in previous_names.items() if manifest.records.keys() >= set(names)}
        self._synced_names = still_synced | listed_names
        return manifest

    def _open_raw_table(self) -> RawTable:
        """Fetch every object regardless of the period, as with files. The cache has no raw records."""
        objects = sort_by_date(self._layout.list_objects(set(self._layout.days)))

        def read_all() -> Iterator[LogBatch]:
            fetcher = ObjectFetcher(self._bucket)
            for group in self._fetch_groups(fetcher, {obj: index for index, obj in enumerate(objects)}):
                yield from read_batches(fetcher, group, fields=self._fields)

        return RawTable(objects, read_all)

    def _fetch_groups(self, fetcher: ObjectFetcher, ids: dict[LogObject, int]) -> Iterator[list[tuple[int, LogObject]]]:
        """Fetch the objects in `ids` within the budget. Each group is released when the next one is requested."""
        missing = fetcher.get_missing(ids)
        size = sum(obj.size for obj in missing)
        action = f"Fetching {format_count(len(missing), 'object')} ({format_megabytes(size)}) from S3"
        self._budget.require_funds(compute_transfer_usd(size, len(missing)), action)
        try:
            with show_progress(self.settings, "Fetching logs", "B", sum(obj.size for obj in ids)) as advance:
                for group in fetcher.fetch_groups(list(ids), advance):
                    yield [(ids[obj], obj) for obj in group]
                    fetcher.release(group)
        finally:
            self._budget.record_cost(self._budget_meter.take_cost().usd)

    def _get_required_manifest(self) -> Manifest:
        """Return the part of the manifest for the days that the current query needs."""
        names = [name for day in (*self._required_days, None) for name in self._synced_names[day]]
        records = {name: self._manifest.records[name] for name in names}
        ids = {record.id for record in records.values()}
        return Manifest(records, tuple(file for file in self._manifest.files if not ids.isdisjoint(file.object_ids)))
