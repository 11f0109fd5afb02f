"""JSON lines: one object per line, whose keys are the column names."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from rainlytics_nb.sources.formats.base import LogFormat, RowFormat, get_row_format
from rainlytics_nb.sources.read_stats import Rejection

# Floats keep their original text. A control character is part of its value, as it is in a text log.
_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str, strict=False)
_QUOTE, _COLON = b'":'
_KEY_AND_VALUE = re.compile(rb'("[^"]*"[^"]*")[^"]*(")')
_FIRST_BIT_INDEX = np.array([8 - byte.bit_length() for byte in range(256)], np.int32)


class JsonLinesFormat(LogFormat):
    name = "JSON lines"

    def parse_line(self, line: str, row_format: RowFormat) -> tuple[RowFormat, list[str]] | Rejection:
        record = _decode_record(line)
        if record is None:
            return Rejection.INVALID_JSON
        row_format = get_row_format(self, tuple(record))
        if row_format.error:
            return Rejection.UNKNOWN_FORMAT if row_format.mapping.timestamp_format else Rejection.INVALID_TIME
        return row_format, [
            value if type(value) is str else "" if value is None else json.dumps(value) for value in record.values()
        ]

    def parse_bulk(self, text: bytes, row_format: RowFormat) -> tuple[RowFormat, pa.Table] | None:
        """Succeeds only if every line has the keys and value types of the first."""
        first_record = _decode_record(text[: text.index(b"\n")].decode())
        if first_record is None or (row_format := get_row_format(self, tuple(first_record))).error:
            return None
        required_columns = row_format.mapping.required_columns
        table = parse_uniform_lines(text, row_format.columns, required_columns)
        if table is None:
            table = _parse_with_arrow(text, first_record, required_columns)
        return None if table is None else (row_format, table)


FORMAT = JsonLinesFormat()


def read_row_format(line: str) -> RowFormat | None:
    """Return the row format that the keys in `line` define, or None if it is not a JSON object."""
    record = _decode_record(line)
    return None if record is None else get_row_format(FORMAT, tuple(record))


def _decode_record(line: str) -> dict[str, Any] | None:
    if "\0" in line:  # A failed write leaves a run of NULs in place of many lines.
        return None
    try:
        record = _DECODER.decode(line)
        if "\\u" in line:
            json.dumps(record, ensure_ascii=False).encode()  # Raises on an unpaired surrogate.
    except ValueError, RecursionError:
        return None
    return record if isinstance(record, dict) else None


def _parse_with_arrow(text: bytes, first_record: dict[str, Any], selected_keys: Sequence[str]) -> pa.Table | None:
    # Arrow ignores line ends, so a blank line and a line with two objects would still give the right row count.
    data = np.frombuffer(text, np.uint8)
    if (data[np.flatnonzero(data[:-1] == ord("\n")) + 1] != ord("{")).any():
        return None
    schema = pa.schema((key, pa.int64() if type(value) is int else pa.string()) for key, value in first_record.items())
    try:
        table = arrow_json.read_json(
            pa.BufferReader(text),
            arrow_json.ReadOptions(use_threads=False, block_size=len(text)),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        ).select(selected_keys)
    except pa.ArrowInvalid:
        return None
    # Arrow gives null for both an absent key and a null value, which must be distinguished.
    if any(column.null_count for column in table.columns):
        return None
    return table.cast(pa.schema((name, pa.string()) for name in table.column_names))


def parse_uniform_lines(text: bytes, keys: Sequence[str], selected_keys: Sequence[str]) -> pa.Table | None:
    """Return the `selected_keys` columns, or None unless every line has `keys` and strings without escapes.

    CloudFront writes such lines, and locating their values from the keys is three times faster than parsing them.
    A line with a newline inside a value is read as one row, so the caller must check the row count.
    """
    template = _KEY_AND_VALUE.sub(rb"\1\2", text[: text.index(b"\n") + 1])  # The first line, with empty values.
    expected_template = ("{" + ",".join(f'"{key}":""' for key in keys) + "}").encode()
    if b"\\" in text or b"\0" in text or template.replace(b" ", b"").rstrip() != expected_template:
        return None
    offsets = _find_value_offsets(np.frombuffer(text, np.uint8), template)
    if offsets is None:
        return None
    # A zero-copy array over `text`: odd items are the values, and even items are the syntax between them.
    items = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
    syntax = items.take(np.arange(0, len(items), 2, dtype=np.int32))
    row_starts = np.arange(1, len(items), 2 * len(keys), dtype=np.int32)
    if not syntax.buffers()[2].equals(pa.py_buffer(template * len(row_starts))):
        return None
    return pa.table({key: items.take(row_starts + 2 * keys.index(key)) for key in selected_keys})


def _find_value_offsets(data: np.ndarray, template: bytes) -> np.ndarray | None:
    """Return 0, the start and end of each value assuming that every line matches `template`, and `len(data)`."""
    # Bitmaps are eight times faster to search than boolean arrays.
    quote_bits = np.packbits(data[:-1] == _QUOTE)
    key_end_bits = quote_bits & np.packbits(data[1:] == _COLON)
    byte_indices = np.flatnonzero(key_end_bits != 0)
    key_ends = 8 * byte_indices.astype(np.int32) + _FIRST_BIT_INDEX.take(key_end_bits.take(byte_indices))

    template_quotes = np.flatnonzero(np.frombuffer(template, np.uint8) == _QUOTE).astype(np.int32)
    template_key_ends, template_values = template_quotes[1::4], template_quotes[3::4]
    line_count, remainder = divmod(len(key_ends), len(template_key_ends))
    # Values contain no quotes, so the template must account for all of them.
    if remainder or np.bitwise_count(quote_bits).sum(dtype=np.uint32) != line_count * len(template_quotes):
        return None
    to_value = np.tile(template_values - template_key_ends, line_count)
    from_previous_value = np.tile((template_key_ends - np.roll(template_values, 1)) % len(template), line_count)
    offsets = np.empty(2 * len(key_ends) + 2, np.int32)
    offsets[1:-1:2], offsets[2:-2:2] = key_ends + to_value, (key_ends - from_previous_value)[1:]
    offsets[0], offsets[-2], offsets[-1] = 0, len(data) - len(template) + template_values[-1], len(data)
    return offsets if (offsets[1:] >= offsets[:-1]).all() else None
