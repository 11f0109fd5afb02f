"""Escapes the control characters in a result's strings, because `print(df)` writes them to the terminal as they are."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.text import CONTROL_CHARACTERS, escape_control_characters


def escape_strings[T: (pa.Array, pa.ChunkedArray)](column: T) -> T:
    """Return `column` with its strings escaped, including those in lists, structs, maps and dictionaries."""
    if column.type in (pa.string(), pa.large_string()):
        candidates = pc.unique(column.filter(pc.invert(pc.ascii_is_printable(column))))
        if not (unsafe := list(filter(CONTROL_CHARACTERS.search, candidates.to_pylist()))):
            return column
        escaped = pa.array(map(escape_control_characters, unsafe), column.type)
        return pc.coalesce(escaped.take(pc.index_in(column, pa.array(unsafe, column.type))), column)
    if "string" not in str(column.type):
        return column
    values = column.to_pylist()
    escaped_values = _escape_nested(values)
    return column if escaped_values == values else pa.array(escaped_values, column.type)


def _escape_nested(value: Any) -> Any:
    match value:
        case str():
            return escape_control_characters(value)
        case list() | tuple():
            return type(value)(map(_escape_nested, value))
        case dict():
            return {key: _escape_nested(item) for key, item in value.items()}
    return value
