"""Loads log objects into the request cache: reads, scrubs and stores them in batches."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from importlib.metadata import version

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.compiler.requests import build_request_lookups
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.base import Finding, SourceMetadata, TimeRange
from rainlytics_nb.engines.duckdb.engine import DuckDBEngine
from rainlytics_nb.engines.duckdb.metadata import (
    build_object_findings,
    build_read_error_notes,
    build_source_metadata,
    build_time_findings,
    trim_coverage,
)
from rainlytics_nb.engines.duckdb.query_pool import QueryPool
from rainlytics_nb.engines.duckdb.raw_table import RawTable
from rainlytics_nb.engines.duckdb.request_cache import LoadedBatch, Manifest, sync_objects
from rainlytics_nb.engines.duckdb.scrubber import Scrubber
from rainlytics_nb.engines.duckdb.store import CACHE_DIRECTORY_NAME
from rainlytics_nb.engines.overwrite_guard import protect_logs
from rainlytics_nb.engines.progress import show_progress
from rainlytics_nb.engines.secret import derive_salt, read_secret
from rainlytics_nb.errors import SourceError
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rules import RULES
from rainlytics_nb.periods import DAY_MS, Period
from rainlytics_nb.sources.files import LocalFiles
from rainlytics_nb.sources.objects import LogObject, ObjectSource
from rainlytics_nb.sources.reader import LogBatch, read_batches
from rainlytics_nb.sql import DuckDBDialect

_log = logging.getLogger("rainlytics_nb")
# Larger batches repeat less work, but above this size they only use more memory.
_BATCH_ROWS = 1_000_000
_SCRUBBER_THREADS = 2
_MAX_BATCH_QUERY_BYTES, _LONG_QUERY_BYTES = 40_000_000, 500


class LogsEngine(DuckDBEngine):
    """The engine over a source of log objects."""

    def __init__(
        self, source: ObjectSource, settings: Settings, fields: Sequence[str] | None = None, secret: str | None = None
    ) -> None:
        self._source = source
        self._fields = fields
        if isinstance(source, LocalFiles):
            protect_logs(source, fields)
        salt = derive_salt(secret or read_secret(settings.secret), "rainlytics_nb/cache")
        self._scrubber = Scrubber(build_request_lookups(DuckDBDialect(), RULES[settings.rules], settings, salt))
        cache_key_input = f"{version('rainlytics-nb')} {duckdb.__version__} {fields} {self._scrubber.cache_key_input}"
        super().__init__(source.label, settings, source.identity, cache_key_input)
        self._notes: tuple[Note, ...] = ()

    def get_default_period(self) -> Period:
        calendar, files = self.settings.calendar, self._manifest.files
        first_day = calendar.floor_to_unit(min(file.first_ms for file in files), "day")
        last_day = calendar.floor_to_unit(max(file.last_ms for file in files), "day")
        return Period(first_day, calendar.add_units(last_day, "day"), calendar)

    def get_metadata(self, ranges: Sequence[TimeRange]) -> SourceMetadata:
        return self._build_metadata(ranges, self._manifest, self._notes)

    def get_findings(self, ranges: Sequence[TimeRange]) -> list[Finding]:
        return self._build_findings(ranges, self._manifest)

    def _build_metadata(
        self, ranges: Sequence[TimeRange], loaded: Manifest, notes: tuple[Note, ...], unloaded_days: Sequence[int] = ()
    ) -> SourceMetadata:
        """The coverage spans the days in `loaded` and `unloaded_days`, which are known to have logs."""
        coverage = None
        if days := [*loaded.days, *unloaded_days]:
            whole_days = (min(days) * DAY_MS, (max(days) + 1) * DAY_MS)
            coverage = trim_coverage(whole_days, loaded.days, self.settings.get_current_time())
        return build_source_metadata(self._manifest, self._get_cached_days(ranges), notes, coverage)

    def _build_findings(self, ranges: Sequence[TimeRange], loaded: Manifest) -> list[Finding]:
        return [*build_object_findings(loaded), *build_time_findings(loaded, ranges[0], self.settings.calendar)]

    def _open_raw_table(self) -> RawTable:
        objects = self._list_objects()
        return RawTable(objects, lambda: read_batches(self._source, list(enumerate(objects)), fields=self._fields))

    def _list_objects(self) -> list[LogObject]:
        return [obj for obj in self._source.list_objects() if CACHE_DIRECTORY_NAME not in obj.name]

    def _sync_requests(self) -> Manifest:
        objects = self._list_objects()
        manifest = sync_objects(self._store, lambda previous: objects, self._load_objects)
        if not manifest.files:
            raise self._build_no_requests_error(manifest)
        notes = build_read_error_notes(manifest)
        for note in set(notes) - set(self._notes):
            _log.warning("%s", note)
        self._notes = notes
        return manifest

    def _load_objects(self, objects: Sequence[tuple[int, LogObject]]) -> Iterator[LoadedBatch]:
        with (
            show_progress(self.settings, "Reading logs", "B", sum(obj.size for _, obj in objects)) as advance,
            QueryPool(_SCRUBBER_THREADS) as pool,
            closing(
                read_batches(self._source, objects, fields=self._fields, batch_rows=_BATCH_ROWS, on_progress=advance)
            ) as batches,
        ):
            pending: deque[Future[LoadedBatch]] = deque()
            row_offset = 0
            for batch in (part for whole in batches for part in _split_by_query_size(whole)):
                pending.append(pool.submit_query(self._scrub_batch, self._open_cursor(), batch, row_offset))
                row_offset += len(batch.table)
                if len(pending) >= _SCRUBBER_THREADS:
                    yield pending.popleft().result()
            for future in pending:
                yield future.result()

    def _scrub_batch(self, cursor: duckdb.DuckDBPyConnection, batch: LogBatch, row_offset: int) -> LoadedBatch:
        # A request's id includes its object's id, which makes it unique across loads.
        row_numbers = np.arange(row_offset, row_offset + len(batch.table))
        request_ids = (batch.table["object"].to_numpy().astype(np.int64) << 32) + row_numbers
        records = batch.table.append_column("request", pa.array(request_ids))
        return self._scrubber.scrub_records(cursor, records), batch.reports

    def _build_no_requests_error(self, manifest: Manifest) -> SourceError:
        problems = [(name, record.problem) for name, record in manifest.records.items() if record.problem]
        if not problems:
            return SourceError(
                f"The files at {self.label} hold no requests. CloudFront can take hours to deliver its first logs."
            )
        name, problem = problems[0]
        location = self.label if name == self.label else f"{self.label}. {name}"
        others = f" {len(problems) - 1:,} other files can't be read either." if problems[1:] else ""
        return SourceError(f"No CloudFront access logs can be read at {location}: {problem}.{others}")


def _estimate_query_bytes(query_strings: pa.DictionaryArray) -> int:
    """Long query strings count five times, which is how much they grow if they consist of unescaped separators."""
    lengths = pc.binary_length(query_strings.dictionary).take(query_strings.indices).drop_null().to_numpy()
    return int(lengths.sum() + 4 * lengths[lengths > _LONG_QUERY_BYTES].sum())


def _split_by_query_size(batch: LogBatch) -> list[LogBatch]:
    """Split `batch` until the beacon events in each part's query strings are certain to fit in memory."""
    query_strings = batch.table["cs_uri_query"]
    if sum(map(_estimate_query_bytes, query_strings.chunks)) <= _MAX_BATCH_QUERY_BYTES or len(query_strings) == 1:
        return [batch]
    half = len(query_strings) // 2
    first, second = LogBatch(batch.table.slice(0, half), []), LogBatch(batch.table.slice(half), batch.reports)
    return [*_split_by_query_size(first), *_split_by_query_size(second)]
