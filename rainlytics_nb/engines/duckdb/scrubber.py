"""Runs the first stage on dictionary-encoded records, so that each lookup's SQL sees only its distinct keys."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from rainlytics_nb.compiler.masks import TextKind
from rainlytics_nb.compiler.requests import REQUEST_COLUMNS
from rainlytics_nb.compiler.scrub import build_scrub_stage
from rainlytics_nb.engines.duckdb.dictionary_arrays import build_dictionary_array, compact_indices, downcast_indices
from rainlytics_nb.model.rules import PEOPLE_RULES
from rainlytics_nb.sql import CteBuilder, DuckDBDialect
from rainlytics_nb.sql.builder import ColumnMap, Lookup

# Extending a dictionary of up to this size costs less than storing another index for every row.
_MAX_SMALL_DICTIONARY_SIZE = 4_096


@dataclass
class _ColumnGroup:
    """Columns that share a dictionary: row `i` has each column's value at `indices[i]`."""

    indices: np.ndarray
    columns: dict[str, pa.Array]
    #: True if the dictionary is known to have no duplicates, as for a single log field.
    is_distinct: bool = False

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))


class _Encoding(NamedTuple):
    """Equal items have equal `codes`. `representatives[code]` is the index of one item with that code."""

    codes: np.ndarray
    representatives: np.ndarray


class Scrubber:
    def __init__(self, lookups: Sequence[Lookup | ColumnMap]) -> None:
        self._steps = [(lookup, _build_query(lookup)) for lookup in lookups]
        self.cache_key_input = "\n".join(query for _, query in self._steps)

    def scrub_records(self, cursor: duckdb.DuckDBPyConnection, records: pa.Table) -> pa.RecordBatch:
        """Convert log records to scrubbed requests, in the format of `dictionary_arrays`."""
        row_indices = np.arange(len(records), dtype=np.int32)
        objects = records["object"].cast(pa.int64()).combine_chunks().dictionary_encode()
        per_record = _ColumnGroup(row_indices, {"request": records["request"].combine_chunks()})
        groups = [per_record, _ColumnGroup(objects.indices.to_numpy(), {"object": objects.dictionary})]
        for index, (lookup, query) in enumerate(self._steps):
            if isinstance(lookup, ColumnMap):
                _run_column_map(cursor, lookup, query, groups)
            else:
                _run_lookup(cursor, lookup, query, groups, records)
            required = {*REQUEST_COLUMNS, *(key for later, _ in self._steps[index + 1 :] for key in later.keys)}
            for group in groups:
                group.columns = {name: values for name, values in group.columns.items() if name in required}
            groups = [group for group in groups if group.columns]
        columns = {name: values.take(per_record.indices) for name, values in per_record.columns.items()}
        return pa.record_batch(columns | {" ".join(group.columns): _to_dictionary_array(group) for group in groups[1:]})


def scrub_texts(texts: Sequence[str], kind: TextKind, ignore_paths: Sequence[str] = ()) -> list[str]:
    """Apply the scrubbing stage to `texts` that did not come from the logs."""
    query = _build_query(build_scrub_stage(DuckDBDialect(), PEOPLE_RULES, ignore_paths, salt="", columns={}))
    with duckdb.connect() as connection:
        return _map_texts(connection, query, pa.array(texts, pa.string()), pa.repeat(kind, len(texts))).to_pylist()


def _run_lookup(
    cursor: duckdb.DuckDBPyConnection, lookup: Lookup, query: str, groups: list[_ColumnGroup], records: pa.Table
) -> None:
    owner: _ColumnGroup | None
    if lookup.has_unique_keys:
        owner, key_codes, keys = groups[0], np.arange(len(records), dtype=np.int32), records.select(lookup.keys)
    else:
        available = {name for group in groups for name in group.columns}
        groups += [_to_column_group(key, records[key]) for key in lookup.keys if key not in available]
        owner, key_codes, keys = _find_distinct_keys(groups, lookup.keys)
    groups += _join_result(_execute_query(cursor, query, keys), len(keys), key_codes, owner, groups)


def _run_column_map(
    cursor: duckdb.DuckDBPyConnection, column_map: ColumnMap, query: str, groups: list[_ColumnGroup]
) -> None:
    """Map the distinct values of all the input columns with one query, and add each output to its input's group."""
    owners = {name: group for group in groups for name in group.columns}
    inputs = [owners[name].columns[name].cast(pa.string()).dictionary_encode() for name in column_map.keys]
    sizes = [len(values.dictionary) for values in inputs]
    kinds = pa.array([kind for _, kind in column_map.columns.values()]).take(np.repeat(np.arange(len(sizes)), sizes))
    outputs = _map_texts(cursor, query, pa.concat_arrays([values.dictionary for values in inputs]), kinds)
    offsets = np.cumsum([0, *sizes])
    for (output, (name, _)), values, offset in zip(column_map.columns.items(), inputs, offsets, strict=False):
        owners[name].columns[output] = outputs.slice(offset).take(values.indices)
        owners[name].is_distinct = False


def _map_texts(cursor: duckdb.DuckDBPyConnection, query: str, texts: pa.Array, kinds: pa.Array) -> pa.Array:
    result = _execute_query(cursor, query, pa.table({"text": texts, "kind": kinds}))
    return result.sort_by("key_code").column(1).combine_chunks()


def _execute_query(cursor: duckdb.DuckDBPyConnection, query: str, keys: pa.Table) -> pa.Table:
    cursor.register("distinct_keys", keys.append_column("key_code", [np.arange(len(keys), dtype=np.int32)]))
    return cursor.sql(query).to_arrow_table()


def _build_query(lookup: Lookup | ColumnMap) -> str:
    builder = CteBuilder(DuckDBDialect(), "distinct_keys")
    if isinstance(lookup, ColumnMap):
        lookup.add_row_steps(builder)
        return builder.build_query(f"SELECT key_code, {lookup.steps[-1].name} FROM {builder.last_step}")
    lookup.add_steps(builder)
    columns = (
        f"CAST({name} AS {REQUEST_COLUMNS[name]}) AS {name}" if name in REQUEST_COLUMNS else name
        for name in lookup.outputs
    )
    return builder.build_query(f"SELECT key_code, {', '.join(columns)} FROM {builder.last_step}")


def _to_column_group(name: str, field: pa.ChunkedArray) -> _ColumnGroup:
    encoded = field.combine_chunks()
    values, indices = encoded.dictionary, encoded.indices
    if indices.null_count:
        values, indices = pa.concat_arrays([values, pa.nulls(1, pa.string())]), indices.fill_null(len(values))
    indices, used = compact_indices(indices.to_numpy(), len(values))
    return _ColumnGroup(indices, {name: values.take(used) if len(used) < len(values) else values}, is_distinct=True)


def _find_distinct_keys(
    groups: list[_ColumnGroup], keys: Sequence[str]
) -> tuple[_ColumnGroup | None, np.ndarray, pa.Table]:
    """Return the owner of `keys`, each row's index into the distinct keys, and the distinct keys.

    If the keys vary in only one group, it is their owner. The indices then belong to its dictionary entries instead of
    to the rows, which need not be read.
    """
    encodings = [(group, _encode_group(group, keys)) for group in groups if not group.columns.keys().isdisjoint(keys)]
    varying = [(group, encoding) for group, encoding in encodings if len(encoding.representatives) > 1] or encodings[:1]
    if len(varying) == 1:
        ((owner, (codes, representatives)),) = varying
        entries = [representatives if group is owner else np.zeros_like(representatives) for group, _ in encodings]
    else:
        owner = None
        by_row = [encoding._replace(codes=encoding.codes.take(group.indices)) for group, encoding in varying]
        codes, representatives = _combine_encodings(by_row)
        entries = [group.indices[representatives] for group, _ in encodings]
    distinct_keys = {
        key: group.columns[key].take(indices)
        for (group, _), indices in zip(encodings, entries, strict=True)
        for key in keys
        if key in group.columns
    }
    return owner, codes, pa.table(distinct_keys)


def _encode_group(group: _ColumnGroup, keys: Collection[str]) -> _Encoding:
    """Encode the dictionary entries of `group` by its columns that are in `keys`."""
    if group.is_distinct:
        indices = np.arange(group.size, dtype=np.int32)
        return _Encoding(downcast_indices(indices, group.size), indices)
    arrays = (values.dictionary_encode("encode") for name, values in group.columns.items() if name in keys)
    return _combine_encodings([_build_encoding(array.indices.to_numpy(), len(array.dictionary)) for array in arrays])


def _build_encoding(codes: np.ndarray, code_count: int) -> _Encoding:
    representatives = np.empty(code_count, np.int32)
    representatives[codes.astype(np.intp)] = np.arange(len(codes), dtype=np.int32)
    return _Encoding(downcast_indices(codes, code_count), representatives)


def _combine_encodings(encodings: list[_Encoding]) -> _Encoding:
    """Return an encoding in which two items have equal codes only if they do in all of `encodings`."""
    if len(encodings) == 1:
        return encodings[0]
    combined, code_count = encodings[0].codes, len(encodings[0].representatives)
    for codes, representatives in encodings[1:]:
        if code_count * len(representatives) >= 1 << 62:
            combined, used = compact_indices(combined, code_count)
            code_count = len(used)
        code_count *= len(representatives)
        combined = downcast_indices(combined, code_count) * len(representatives) + codes
    combined, used = compact_indices(combined, code_count)
    return _build_encoding(combined, len(used))


def _join_result(
    result: pa.Table, key_count: int, key_codes: np.ndarray, owner: _ColumnGroup | None, groups: list[_ColumnGroup]
) -> list[_ColumnGroup]:
    """Add a lookup's `result` to the dictionary of `owner`, or else return it as a new group.

    If a key has several result rows, each row with that key is repeated in all `groups`.
    """
    result_codes = result["key_code"].to_numpy()
    order = downcast_indices(np.argsort(result_codes, kind="stable"), len(result))
    columns = {name: result[name].combine_chunks() for name in result.column_names[1:]}
    if owner and len(result) == key_count and owner.size <= max(key_count, _MAX_SMALL_DICTIONARY_SIZE):
        indices = order.take(key_codes)
        owner.columns |= {name: values.take(indices) for name, values in columns.items()}
        owner.is_distinct = False
        return []
    indices = key_codes.take(owner.indices) if owner else key_codes
    if len(result) > key_count:
        key_counts = np.bincount(result_codes)
        row_counts = key_counts.take(indices)
        source_rows = np.repeat(np.arange(len(indices)), row_counts)
        offsets = (key_counts.cumsum() - key_counts).take(indices) - (row_counts.cumsum() - row_counts)
        indices = np.arange(len(source_rows)) + offsets.take(source_rows)
        for group in groups:
            group.indices = group.indices.take(source_rows)
    return [_ColumnGroup(order.take(indices), columns)]


def _to_dictionary_array(group: _ColumnGroup) -> pa.Array:
    """Deduplicate the dictionary, so that indices do not distinguish two private values with the same mask."""
    codes, representatives = _encode_group(group, group.columns)
    if len(representatives) == group.size:
        return build_dictionary_array(group.indices, group.columns)
    columns = {name: values.take(representatives) for name, values in group.columns.items()}
    return build_dictionary_array(codes.take(group.indices), columns)
