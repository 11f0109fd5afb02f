"""The DuckDB engine over requests that `pull()` copied from a metered engine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.compiler.query import Query
from rainlytics_nb.engines.base import Engine, EngineCapabilities, Finding, QueryResult, SourceMetadata, TimeRange
from rainlytics_nb.engines.duckdb.dictionary_arrays import dictionary_encode
from rainlytics_nb.engines.duckdb.engine import DuckDBEngine
from rainlytics_nb.engines.duckdb.metadata import build_time_findings, trim_coverage
from rainlytics_nb.engines.duckdb.request_cache import LoadedBatch, Manifest, sync_objects
from rainlytics_nb.engines.progress import show_progress
from rainlytics_nb.engines.ranges import expand_to_utc_days, is_within
from rainlytics_nb.errors import SourceError
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import Calendar, Period
from rainlytics_nb.sources.objects import LogObject
from rainlytics_nb.sources.read_stats import ObjectReport

# A request counts as a duplicate if another object also has it, so a pull is stored as two objects.
_OBJECTS = [LogObject("first deliveries", 0, ""), LogObject("second deliveries", 0, "")]


class PulledEngine(DuckDBEngine):
    capabilities = EngineCapabilities(is_snapshot=True)

    def __init__(
        self, source: Engine, timeline: Timeline, identity: str, cache_key_input: str, requests: Iterator[pa.Table]
    ) -> None:
        """`requests` is iterated only on a cache miss, and must yield at least one batch.

        Its `object` column is 1 for a duplicate, and otherwise 0.
        """
        # Fix the clock at the time of the pull, or later hours would count as hours without visitors.
        settings = replace(source.settings, now=timeline.now)
        super().__init__(f"a copy of {source.label}", settings, identity, cache_key_input)
        self.rules = source.rules
        self._period = timeline.period
        self._pulled_ranges = expand_to_utc_days(timeline.ranges)
        self._source_metadata = source.get_metadata(timeline.ranges)
        self._requests: Iterator[pa.Table] | None = requests
        self.refresh()
        self._requests = None

    def get_default_period(self) -> Period:
        return self._period

    def get_metadata(self, ranges: Sequence[TimeRange]) -> SourceMetadata:
        self._validate_ranges(ranges)
        metadata = replace(self._source_metadata, hosts=self._manifest.hosts)
        if metadata.coverage:
            # Exclude the adjacent days, of which only the scan margin was pulled.
            files_by_day = {day: self._manifest.days[day] for day in self._get_cached_days(self._pulled_ranges)}
            coverage = trim_coverage(metadata.coverage, files_by_day, self.settings.get_current_time())
            metadata = replace(metadata, coverage=coverage)
        if all(file.has_all_addresses for file in self._manifest.files):
            return replace(metadata, complete_fields=metadata.fields)
        return metadata

    def get_findings(self, ranges: Sequence[TimeRange]) -> list[Finding]:
        row_count = sum(file.row_count for file in self._manifest.files)
        return [
            Finding("rows pulled", row_count, detail=self._format_pulled_ranges()),
            *build_time_findings(self._manifest, ranges[0], self.settings.calendar),
        ]

    def execute_query(self, query: Query) -> QueryResult:
        self._validate_ranges(query.selection.timeline.ranges)
        return super().execute_query(query)

    def _format_pulled_ranges(self) -> str:
        return " and ".join(str(Period(start, end, Calendar.utc())) for start, end in self._pulled_ranges) + " (UTC)"

    def _validate_ranges(self, ranges: Sequence[TimeRange]) -> None:
        for time_range in ranges:
            if not is_within(time_range, self._pulled_ranges):
                raise SourceError(
                    f"This question needs {Period(*time_range, self.settings.calendar)}, "
                    f"but only {self._format_pulled_ranges()} was pulled. "
                    "Pull a period that includes it, with compare= for a comparison, or ask the Athena site."
                )

    def _sync_requests(self) -> Manifest:
        return sync_objects(self._store, lambda previous: _OBJECTS, self._load_objects)

    def _load_objects(self, objects: Sequence[tuple[int, LogObject]]) -> Iterator[LoadedBatch]:
        batches, self._requests = self._requests, None
        if batches is None:
            raise SourceError(
                f"The pulled requests could not be written to the cache, {self.settings.cache}, or were removed "
                "from it. Call pull() on the Athena site again, with cache=False in its settings if the disk is full."
            )
        ids = {obj: object_id for object_id, obj in objects}
        ids_by_index = pa.array([ids.get(obj) for obj in _OBJECTS], pa.int64())
        row_count = 0
        with show_progress(self.settings, "Pulling", " requests", None) as advance:
            for batch in batches:
                batch = batch.set_column(
                    batch.column_names.index("object"), "object", ids_by_index.take(batch["object"])
                )
                row_count += len(batch)
                advance(len(batch))
                yield dictionary_encode(batch.filter(pc.is_valid(batch["object"]))), ()
        fields = self._source_metadata.fields
        reports = [ObjectReport(object_id, "", row_count, 0, None, fields, obj.name) for object_id, obj in objects]
        yield dictionary_encode(batch.slice(0, 0)), reports
