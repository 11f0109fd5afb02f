"""The cache's second layer: the tables that queries read, built for each UTC day on first use.

A file's name contains hashes of its SQL and of its input files, so a stale file is never read.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager

import duckdb
import numpy as np
import pyarrow as pa

from rainlytics_nb.engines.duckdb.query_pool import QueryPool
from rainlytics_nb.engines.duckdb.request_cache import Manifest, PartitionFile, map_by_day
from rainlytics_nb.engines.duckdb.store import CacheStore, hash_text
from rainlytics_nb.engines.duckdb.table_rows import TableRows, read_relevant_requests
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.periods import DAY_MS
from rainlytics_nb.sql import CteBuilder
from rainlytics_nb.sql.expressions import is_in_time_ranges

_FILE_PREFIX = "table-"
_MAX_BATCH_REQUESTS = 1_800_000
_CONCURRENT_BATCHES = 2

type ProgressFactory = Callable[[int], AbstractContextManager[Callable[[int], object]]]


class CachedTable:
    def __init__(
        self,
        store: CacheStore,
        manifest: Manifest,
        table: TableSpec,
        build_steps: Callable[[str], CteBuilder],
        open_cursor: Callable[[], duckdb.DuckDBPyConnection],
    ) -> None:
        """`build_steps` takes a predicate that selects senders, and returns the CTEs from `requests` to `table`."""
        self._store = store
        self._manifest = manifest
        self._table = table
        self._build_steps = build_steps
        self._open_cursor = open_cursor
        # Memory use depends on the rows that reach the window functions: most requests in these tables, else a tenth.
        is_dense = table.include_passive or table.request_predicates or table.include_categories or table.include_bots
        self._max_batch_requests = _MAX_BATCH_REQUESTS // (3 if is_dense else 1)
        self._sql_hash = hash_text(build_steps("TRUE").build_query(""))
        self._file_by_day: dict[int, str] = {}

    def get_files(self, days: Sequence[int], progress: ProgressFactory) -> list[str]:
        """Return the file for each of `days`, building any that are missing. Each day must have requests."""
        if any(day not in self._file_by_day for day in days):
            with self._store.acquire_lock():
                names = {name.split(".")[0]: name for name in self._store.list_files()}
                self._file_by_day |= {day: names[stem] for day in days if (stem := self._get_stem(day)) in names}
                if missing_days := [day for day in days if day not in self._file_by_day]:
                    self._build_days(missing_days, progress)
        return [self._file_by_day[day] for day in days]

    def _get_stem(self, day: int) -> str:
        return f"{_get_input_stem(self._manifest, day, *self._table.margin_days)}-{self._sql_hash}"

    def _count_requests(self, days: Iterable[int]) -> int:
        return sum(file.row_count for day in days for file in self._manifest.days[day])

    def _list_input_files(self, days: list[int]) -> list[PartitionFile]:
        files = (file for day in days for file in _get_input_files(self._manifest, day, *self._table.margin_days))
        return list({file.name: file for file in files}.values())

    def _split_into_batches(self, days: list[int]) -> Iterator[list[int]]:
        """Yield groups of days that fit in memory together."""
        batch: list[int] = []
        request_count = 0
        for day in days:
            if batch and request_count + self._count_requests([day]) > self._max_batch_requests:
                yield batch
                batch, request_count = [], 0
            batch.append(day)
            request_count += self._count_requests([day])
        yield batch

    def _build_days(self, days: list[int], progress: ProgressFactory) -> None:
        # One batch can execute while another plans or writes, unless a busy day leaves no memory for that.
        max_day_requests = max(self._count_requests([day]) for day in {f.day for f in self._list_input_files(days)})
        is_concurrent = _CONCURRENT_BATCHES * max_day_requests <= self._max_batch_requests
        thread_count = _CONCURRENT_BATCHES if is_concurrent else 1
        with progress(self._count_requests(days)) as advance, QueryPool(thread_count) as pool:
            batches = self._split_into_batches(days)
            for future in [pool.submit_query(self._build_batch, self._open_cursor(), batch) for batch in batches]:
                files = future.result()
                self._file_by_day |= files
                advance(self._count_requests(files))

    def _build_batch(self, cursor: duckdb.DuckDBPyConnection, days: list[int]) -> dict[int, str]:
        def read_requests(file: PartitionFile) -> pa.RecordBatch:
            relevances = [each for each in self._table.event_relevances if file.day in days or each != "passive"]
            return read_relevant_requests(self._store.read_verified(file.name), relevances)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            requests = pa.Table.from_batches(pool.map(read_requests, self._list_input_files(days)))
        is_in_batch = is_in_time_ranges((day * DAY_MS, (day + 1) * DAY_MS) for day in days)
        # The margin days are needed only for the visitors who have a request in the batch.
        builder = self._build_steps(f"{is_in_batch} OR visitor IN (SELECT visitor FROM requests WHERE {is_in_batch})")
        sql = builder.build_query(f"FROM {builder.last_step} WHERE {is_in_batch}")
        rows = TableRows(cursor, sql, builder.derived_columns, requests)

        def write_day(day: int, indices: np.ndarray) -> str:
            return self._store.write_with_checksum(self._get_stem(day), "parquet", rows.to_parquet(indices))

        return map_by_day(rows.timestamps, write_day, extra_days=days)


def remove_stale_tables(store: CacheStore, manifest: Manifest) -> None:
    def is_stale(name: str) -> bool:
        day, days_before, days_after = map(int, name.split("-")[1:4])
        return not name.startswith(_get_input_stem(manifest, day, days_before, days_after))

    store.remove_files([name for name in store.list_files() if name.startswith(_FILE_PREFIX) and is_stale(name)])


def _get_input_files(manifest: Manifest, day: int, days_before: int, days_after: int) -> list[PartitionFile]:
    input_days = range(day - days_before, day + days_after + 1)
    return [file for input_day in input_days for file in manifest.days.get(input_day, ())]


def _get_input_stem(manifest: Manifest, day: int, days_before: int, days_after: int) -> str:
    names = " ".join(file.name for file in _get_input_files(manifest, day, days_before, days_after))
    return f"{_FILE_PREFIX}{day}-{days_before}-{days_after}-{hash_text(names)}"
