"""Runs a table's SQL over stored requests, and writes the resulting rows as Parquet."""

from collections.abc import Collection, Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rainlytics_nb.engines.duckdb.dictionary_arrays import deserialize_batch, flatten_struct_columns, get_column

# Every table has this column and no stage reads it, so it can carry each request's row index through the SQL.
_ROW_INDEX_COLUMN = "device"
_MIN_DICTIONARY_ROWS = 1_000


class _ArrowStream:
    """Hides a table from DuckDB's filter pushdown, for which Arrow would decode every dictionary."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)


def read_relevant_requests(data: bytes, relevances: Sequence[str]) -> pa.RecordBatch:
    """Return the requests in a stored file whose `event_relevance` is one of `relevances`."""
    requests = deserialize_batch(data)
    relevance = get_column(requests, "event_relevance")
    is_relevant = pc.is_in(relevance.dictionary, pa.array(relevances, pa.string())).take(relevance.indices)
    return flatten_struct_columns(requests.take(pc.indices_nonzero(is_relevant)))


class TableRows:
    """The result of `sql` over `requests`.

    Columns that are not in `derived_columns` bypass DuckDB and are taken from `requests`. That avoids most of the
    copying, and keeps their text dictionary-encoded.
    """

    def __init__(
        self, cursor: duckdb.DuckDBPyConnection, sql: str, derived_columns: Collection[str], requests: pa.Table
    ) -> None:
        row_indices = [np.arange(len(requests), dtype=np.int32)]
        indexed_requests = requests.drop_columns(_ROW_INDEX_COLUMN).append_column(_ROW_INDEX_COLUMN, row_indices)
        cursor.register("requests", _ArrowStream(indexed_requests))
        self._names = cursor.sql(sql).columns
        unchanged = [name for name in self._names if name in requests.column_names and name not in derived_columns]
        selected = [*(name for name in self._names if name not in unchanged), _ROW_INDEX_COLUMN]
        self._computed = cursor.sql(f"SELECT {', '.join(selected)} FROM ({sql})").to_arrow_table().combine_chunks()
        self._request_indices = self._computed[_ROW_INDEX_COLUMN].to_numpy()
        self._unchanged = pa.record_batch({name: _combine_chunks(requests[name]) for name in unchanged})
        # Clustering similar rows lets a filtered scan skip the others.
        sort_columns = ("event", "is_visit_start", "visitor") if "event" in self._names else ("path_kind",)
        self._sort_keys = [_to_sort_key(self._get_column(name)) for name in reversed(sort_columns)]

    @property
    def timestamps(self) -> np.ndarray:
        return self._get_column("time_ms").to_numpy()

    def to_parquet(self, row_indices: np.ndarray) -> pa.Buffer:
        sorted_indices = row_indices[np.lexsort([key[row_indices] for key in self._sort_keys])]
        unchanged = self._unchanged.take(self._request_indices[sorted_indices])
        computed = self._computed.take(sorted_indices)
        columns = dict(zip(computed.column_names, computed.columns, strict=True))
        columns |= zip(unchanged.column_names, map(_drop_unused_values, unchanged.columns), strict=True)
        sink = pa.BufferOutputStream()
        pq.write_table(
            pa.table({name: columns[name] for name in self._names}),
            sink,
            use_dictionary=[name for name in columns if name != "time_ms"],
            column_encoding={"time_ms": "DELTA_BINARY_PACKED"},
            compression="none",
            write_statistics=False,
            store_schema=False,
        )
        return sink.getvalue()

    def _get_column(self, name: str) -> pa.Array:
        if name in self._unchanged.column_names:
            return self._unchanged[name].take(self._request_indices)
        return self._computed[name].combine_chunks()


def _combine_chunks(column: pa.ChunkedArray) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column.combine_chunks()
    # Arrow can unify dictionaries only if they contain no NULL.
    return pa.concat_arrays([chunk.dictionary.dictionary_encode().take(chunk.indices) for chunk in column.chunks])


def _drop_unused_values(column: pa.Array) -> pa.Array:
    """Remove dictionary values that only other days use. They would remain after those days' logs were deleted."""
    if not pa.types.is_dictionary(column.type):
        return column
    if len(column) < _MIN_DICTIONARY_ROWS:
        return column.dictionary_decode()
    is_used = np.bincount(column.indices.drop_null().to_numpy(), minlength=len(column.dictionary)) > 0
    if is_used.all():
        return column
    indices = pa.array(is_used.cumsum(dtype=np.int32) - 1).take(column.indices)
    return pa.DictionaryArray.from_arrays(indices, column.dictionary.filter(is_used), safe=False)


def _to_sort_key(column: pa.Array) -> np.ndarray:
    if pa.types.is_int64(column.type):
        return column.fill_null(-1).to_numpy()
    # NumPy radix-sorts 16-bit integers. If two values get the same key, their rows are merely interleaved.
    return column.dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.int16)
