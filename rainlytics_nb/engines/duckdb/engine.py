"""Executes queries on embedded DuckDB, over the files in the cache."""

import logging
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from cachetools import LRUCache
from numpy.lib.stride_tricks import sliding_window_view

from rainlytics_nb.compiler.query import Query
from rainlytics_nb.compiler.requests import REQUEST_COLUMNS
from rainlytics_nb.compiler.tables import add_table
from rainlytics_nb.compiler.user_sql import RAW_TABLE, UserQuery
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.base import Engine, QueryResult, TimeRange
from rainlytics_nb.engines.duckdb.query_pool import run_interruptibly
from rainlytics_nb.engines.duckdb.raw_table import RawTable
from rainlytics_nb.engines.duckdb.request_cache import Manifest
from rainlytics_nb.engines.duckdb.store import CacheStore, DamagedCacheError, DirectoryStore, MemoryStore, hash_text
from rainlytics_nb.engines.duckdb.table_cache import CachedTable, remove_stale_tables
from rainlytics_nb.engines.progress import show_progress
from rainlytics_nb.errors import QuestionError, SourceError
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.periods import get_utc_days
from rainlytics_nb.sql import CteBuilder, DuckDBDialect, quote_literal
from rainlytics_nb.sql.expressions import build_and

_log = logging.getLogger("rainlytics_nb")
_MAX_ATTEMPTS = 4
# Enough to undo a dashboard's last few clicks without running a query.
_MAX_CACHED_RESULTS, _MAX_CACHED_RESULT_BYTES = 64, 500_000
_CONFIG: dict[str, Any] = {
    # Never spill to disk: spill files are unencrypted, and a load holds IP addresses.
    "temp_directory": "",
    "preserve_insertion_order": False,
    "autoinstall_known_extensions": False,
}
# Joins are written with the small side last, and DuckDB, which cannot estimate their sizes, would swap the sides.
# It also rewrites a single distinct count into a slower plan.
_DISABLED_OPTIMIZERS = "join_order,build_side_probe_side,distinct_aggregate_rewrite"
_NULL_COLUMNS = ", ".join(f"CAST(NULL AS {type_}) AS {name}" for name, type_ in REQUEST_COLUMNS.items())
_LIST_FIELD = "values to count"


class DuckDBEngine(Engine):
    """A subclass implements `_sync_requests`, which fills the request cache from its source."""

    def __init__(self, label: str, settings: Settings, identity: str, cache_key_input: str) -> None:
        """`identity` names the source. `cache_key_input` has everything else that determines the cached requests."""
        super().__init__(label, settings)
        self.identity = identity
        self._connection = duckdb.connect(config={**_CONFIG, "disabled_optimizers": _DISABLED_OPTIMIZERS})
        self._connection.execute("SET GLOBAL parquet_metadata_cache = true")
        self._lock = threading.RLock()
        self._manifest = Manifest()
        self._tables: dict[TableSpec, CachedTable] = {}
        self._results_by_sql: LRUCache[str, pa.Table] = LRUCache(_MAX_CACHED_RESULTS)
        self._store: CacheStore = MemoryStore()
        if settings.cache:
            try:
                self._store = DirectoryStore(settings.cache, hash_text(identity), hash_text(cache_key_input))
            except OSError as error:
                self._fall_back_to_memory(error)

    def refresh(self) -> None:
        self._run_with_retry(lambda: None, sync_first=True)

    def execute_query(self, query: Query) -> QueryResult:
        return self._run_with_retry(partial(self._run_query, query))

    def execute_sql(self, query: UserQuery) -> QueryResult:
        return self._run_with_retry(partial(self._run_user_query, query))

    @abstractmethod
    def _sync_requests(self) -> Manifest:
        """Bring the request cache up to date. The caller holds the store's lock."""

    def _open_raw_table(self) -> RawTable:
        raise QuestionError(f"{self.label.capitalize()} holds no raw records. Query the site that it was pulled from.")

    def _run_query(self, query: Query) -> QueryResult:
        cursor = self._open_cursor()
        sql = self._build_sql(cursor, query)
        # File names contain checksums, so the same SQL always has the same result.
        table = self._results_by_sql.get(sql)
        if table is None:
            table = run_interruptibly(lambda cursor: count_distinct_lists(_fetch_table(cursor, sql)), cursor)
            if table.nbytes <= _MAX_CACHED_RESULT_BYTES:
                self._results_by_sql[sql] = table
        return QueryResult(table, query.build_sql(CteBuilder(DuckDBDialect(), query.selection.source_table.name)))

    def _run_user_query(self, query: UserQuery) -> QueryResult:
        raw_table = self._open_raw_table() if query.raw_scan_count else None
        # A separate database, so that the user's SQL cannot affect later results.
        connection = duckdb.connect(config=_CONFIG)
        timezone = quote_literal(str(self.settings.tz))
        connection.execute(f"SET TimeZone = {timezone}; SET enable_progress_bar = false")
        for name, table in {**query.frames, RAW_TABLE: raw_table}.items():
            if table is not None:
                connection.register(name, table)
        views = {name: self._build_sql(connection, view) for name, view in query.views.items()}
        try:
            return QueryResult(
                run_interruptibly(_fetch_table, connection, query.build_sql(views, RAW_TABLE)), query.text
            )
        except duckdb.IOException as error:
            raise QuestionError(f"The query can't read a file. {error}") from None
        finally:
            if raw_table and raw_table.error:
                raise raw_table.error

    def _open_cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._connection.cursor()
        cursor.execute("SET enable_progress_bar = false")
        return cursor

    def _build_sql(self, cursor: duckdb.DuckDBPyConnection, query: Query) -> str:
        """Return the SQL of `query`, with its source table bound to the cache's files."""
        table_name = query.selection.source_table.name
        sql = query.build_sql(CteBuilder(DistinctListDialect(), table_name))
        relation = self._build_relation(cursor, query)
        return f"WITH {table_name} AS NOT MATERIALIZED (FROM {relation}), {sql.removeprefix('WITH ')}"

    def _build_relation(self, cursor: duckdb.DuckDBPyConnection, query: Query) -> str:
        days = {*self._get_cached_days(query.ranges)}
        table = query.selection.source_table
        if not days:
            builder = self._build_table_steps(table, "TRUE")
            table_sql = builder.build_query(f"FROM {builder.last_step}")
            return f"(WITH requests AS (SELECT {_NULL_COLUMNS} LIMIT 0) FROM ({table_sql}))"
        passive_days = days.intersection(self._get_cached_days(query.passive_ranges))
        files = self._get_table_files(table, sorted(passive_days))
        files += self._get_table_files(replace(table, include_passive=False), sorted(days - passive_days))
        return self._store.build_relation(cursor, files)

    def _get_table_files(self, table: TableSpec, days: Sequence[int]) -> list[str]:
        if not days:
            return []
        if table not in self._tables:
            build_steps = partial(self._build_table_steps, table)
            self._tables[table] = CachedTable(self._store, self._manifest, table, build_steps, self._open_cursor)
        progress = partial(show_progress, self.settings, f"Finding {table.name}", " requests")
        return self._tables[table].get_files(days, progress)

    def _build_table_steps(self, table: TableSpec, sender_predicate: str) -> CteBuilder:
        builder = CteBuilder(DuckDBDialect(), "requests")
        add_table(builder, table, self.rules, self.settings, sender_predicate)
        return builder

    def _get_cached_days(self, ranges: Sequence[TimeRange]) -> list[int]:
        day_ranges = [get_utc_days(*time_range) for time_range in ranges]
        return [day for day in self._manifest.days if any(day in days for days in day_ranges)]

    def _run_with_retry[T](self, operation: Callable[[], T], *, sync_first: bool = False) -> T:
        """Run `operation`, and rebuild the cache if its files are damaged or another process has replaced them."""
        with self._lock:
            for attempt in range(_MAX_ATTEMPTS):
                try:
                    if attempt or sync_first:
                        self._sync_cache()
                    return operation()
                except (DamagedCacheError, duckdb.IOException, FileNotFoundError) as error:
                    last_error = str(error)
                except OSError as error:
                    last_error = str(error)
                    self._fall_back_to_memory(error)
                except duckdb.OutOfMemoryException:
                    raise SourceError("The query ran out of memory. Choose a shorter period with during().") from None
        raise SourceError(
            f"Failed to read the cache directory {self.settings.cache} after {_MAX_ATTEMPTS} attempts: {last_error}. "
            "Retry, or pass cache=False."
        )

    def _sync_cache(self) -> None:
        with self._store.acquire_lock():
            self._tables.clear()
            self._results_by_sql.clear()
            self._manifest = self._sync_requests()
            remove_stale_tables(self._store, self._manifest)

    def _fall_back_to_memory(self, error: OSError) -> None:
        _log.warning(
            "Can't write the cache in %s (%s), so this site is kept in memory. Pass another directory as cache=.",
            self.settings.cache,
            error.strerror or error,
        )
        self._store = MemoryStore()


def _fetch_table(cursor: duckdb.DuckDBPyConnection, sql: str) -> pa.Table:
    return cursor.sql(sql).to_arrow_table()


class DistinctListDialect(DuckDBDialect):
    """Returns each group's values as a list instead of a distinct count. `count_distinct_lists` then counts them."""

    def count_distinct(self, value: str, predicate: str, is_split: bool) -> str:
        if not is_split:  # Without group keys, DuckDB's hash aggregate is as fast as sorting.
            return super().count_distinct(value, predicate, is_split)
        predicate = build_and([predicate, f"{value} IS NOT NULL"])
        return f"{{'{_LIST_FIELD}': list({value}) FILTER (WHERE {predicate})}}"


def count_distinct_lists(table: pa.Table) -> pa.Table:
    """Replace each list column from `DistinctListDialect` with its exact distinct counts."""
    names = [field.name for field in table.schema if pa.types.is_struct(field.type) and _LIST_FIELD in field.type.names]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        futures = {
            name: [pool.submit(_count_distinct_values, chunk.field(_LIST_FIELD)) for chunk in table[name].chunks]
            for name in names
        }
    counts = {name: pa.chunked_array([future.result() for future in futures[name]], pa.int64()) for name in names}
    return pa.table({name: counts.get(name, table[name]) for name in table.column_names})


def _count_distinct_values(lists: pa.ListArray) -> np.ndarray:
    values, offsets = lists.values.to_numpy(), lists.offsets.to_numpy()
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    counts = lengths.astype(np.int64)
    # Lists of equal length are sorted together as the rows of a matrix, so many short lists cost as little as one long.
    order = np.argsort(lengths)
    for indices in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        if len(indices) and (length := lengths[indices[0]]) > 1:
            matrix = sliding_window_view(values, length)[offsets[indices]]
            matrix.sort()
            counts[indices] = 1 + np.count_nonzero(matrix[:, 1:] != matrix[:, :-1], axis=1)
    return counts
