"""The storage format of requests: correlated columns share one Arrow dictionary array of structs.

Each row holds one index per array, so forty columns cost about as much to copy and store as fifteen small integers.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

# A bitmap is faster than hashing while there are at most this many possible indices per row.
_MAX_BITMAP_SLOTS_PER_ROW = 8


def compact_indices(indices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumber `indices`, which are below `size`, without gaps. Return the new indices and the used old ones."""
    if size > _MAX_BITMAP_SLOTS_PER_ROW * len(indices):
        new_indices, used = pd.factorize(indices)
        return downcast_indices(new_indices, len(used)), used
    wide_indices = indices.astype(np.intp, copy=False)
    is_used = np.zeros(size, bool)
    is_used[wide_indices] = True
    used = np.flatnonzero(is_used)
    if len(used) == size:
        return downcast_indices(indices, size), used
    return downcast_indices(is_used.cumsum(dtype=np.int32) - 1, len(used)).take(wide_indices), used


def downcast_indices(indices: np.ndarray, size: int) -> np.ndarray:
    """Convert `indices` to the smallest signed integer type that can hold `size`."""
    return indices.astype(np.min_scalar_type(-1 - size), copy=False)


def build_dictionary_array(indices: np.ndarray, columns: dict[str, pa.Array]) -> pa.DictionaryArray:
    """Row `i` is a struct of each column's value at `indices[i]`."""
    return pa.DictionaryArray.from_arrays(indices, pa.StructArray.from_arrays(columns.values(), columns), safe=False)


def dictionary_encode(table: pa.Table) -> pa.RecordBatch:
    """Convert each text column to a dictionary array of single-field structs."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.string() or pa.types.is_dictionary(column.type):
            encoded = column.cast(pa.string()).combine_chunks().dictionary_encode(null_encoding="encode")
            indices = downcast_indices(encoded.indices.to_numpy(), len(encoded.dictionary))
            columns[name] = build_dictionary_array(indices, {name: encoded.dictionary})
        else:
            columns[name] = column.combine_chunks()
    return pa.record_batch(columns)


def take_rows(requests: pa.RecordBatch, row_indices: np.ndarray) -> pa.RecordBatch:
    """Select rows, and drop the dictionary values that they do not use."""

    def take_column(column: pa.Array) -> pa.Array:
        if not pa.types.is_dictionary(column.type):
            return column.take(row_indices)
        indices, used = compact_indices(column.indices.to_numpy().take(row_indices), len(column.dictionary))
        return pa.DictionaryArray.from_arrays(indices, column.dictionary.take(used), safe=False)

    return pa.record_batch(list(map(take_column, requests.columns)), requests.column_names)


def get_column(requests: pa.RecordBatch, name: str) -> pa.DictionaryArray:
    for column in requests.columns:
        if pa.types.is_dictionary(column.type) and name in column.type.value_type.names:
            return pa.DictionaryArray.from_arrays(column.indices, column.dictionary.field(name), safe=False)
    return requests[name].dictionary_encode()


def flatten_struct_columns(requests: pa.RecordBatch) -> pa.RecordBatch:
    """Return a column for each struct field, sorted by name. Text stays dictionary-encoded."""
    columns = {}
    for name, column in zip(requests.column_names, requests.columns, strict=True):
        if not pa.types.is_dictionary(column.type):
            columns[name] = column
            continue
        indices = column.indices.cast(pa.int32())
        for field, values in zip(column.type.value_type, column.dictionary.flatten(), strict=True):
            is_text = field.type == pa.string()
            columns[field.name] = (
                pa.DictionaryArray.from_arrays(indices, values, safe=False) if is_text else values.take(indices)
            )
    return pa.record_batch(dict(sorted(columns.items())))


def serialize_batch(requests: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, requests.schema, options=options) as writer:
        writer.write_batch(requests)
    return sink.getvalue()


def deserialize_batch(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
