"""Reads a finished query's rows as Arrow, from its result file or from Athena's paginated API."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
from pyarrow import csv
from pyathena.converter import Converter
from pyathena.cursor import Cursor

from rainlytics_nb.sources.aws import translate_aws_errors

_BLOCK_BYTES = 2**25
_PAGED_BATCH_ROWS = 100_000
_UTC_TIMESTAMP = pa.timestamp("us", "UTC")
_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "real": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamp with time zone": _UTC_TIMESTAMP,
}


class StringConverter(Converter):
    """Leaves the API's values as strings, like those in a result file, so that the same code parses both."""

    def __init__(self) -> None:
        super().__init__(mappings={})

    def convert(self, type_: str, value: str | None, type_hint: str | None = None) -> str | None:
        return value


def get_result_schema(cursor: Cursor) -> pa.Schema:
    """Arrays, maps and rows are strings, because Athena returns them only as text."""
    return pa.schema(
        (name, pa.decimal128(precision, scale) if type_ == "decimal" else _ARROW_TYPES.get(type_, pa.string()))
        for name, type_, _, _, precision, scale, _ in cursor.description or ()
    )


def read_result_pages(cursor: Cursor) -> Iterator[pa.Table]:
    schema = get_result_schema(cursor)
    while rows := cursor.fetchmany(_PAGED_BATCH_ROWS):
        yield _cast_columns([pa.chunked_array([values], pa.string()) for values in zip(*rows, strict=True)], schema)


def read_result_file(s3_client: Any, url: str, schema: pa.Schema, on_size: Callable[[int], None]) -> Iterator[pa.Table]:
    """`on_size` is called with the file's size in bytes before it is downloaded."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    with translate_aws_errors(f"read the query's result, {url}"):
        response = s3_client.get_object(Bucket=bucket, Key=key)
        with closing(response["Body"]) as body:
            on_size(response["ContentLength"])
            for index, block in enumerate(_split_at_rows(body.iter_chunks(_BLOCK_BYTES))):
                header_rows = 0 if index else 1
                yield _cast_columns(_parse_csv(block, len(schema)).slice(header_rows).columns, schema)


def _split_at_rows(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split the stream at row boundaries. Arrow's streaming reader would read dozens of blocks ahead."""
    remainder = b""
    for chunk in chunks:
        buffer = remainder + chunk
        end = buffer.rfind(b"\n") + 1
        # After an odd number of quotes, a line break is part of a value.
        while buffer.count(b'"', 0, end) % 2:
            end = buffer.rfind(b"\n", 0, buffer.rfind(b'"', 0, end)) + 1
        if end:
            yield buffer[:end]
        remainder = buffer[end:]
    if remainder:
        yield remainder


def _parse_csv(block: bytes, column_count: int) -> pa.Table:
    names = [str(index) for index in range(column_count)]
    return csv.read_csv(
        pa.py_buffer(block),
        csv.ReadOptions(column_names=names, block_size=len(block) + 1),
        # A row whose only value is NULL is an empty line.
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        # Athena quotes every value, so only NULL is unquoted.
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _cast_columns(columns: list[pa.ChunkedArray], schema: pa.Schema) -> pa.Table:
    cast_columns = [
        _parse_zoned_timestamps(column) if field.type == _UTC_TIMESTAMP else column.cast(field.type)
        for column, field in zip(columns, schema, strict=True)
    ]
    return pa.table(cast_columns, schema=schema)


def _parse_zoned_timestamps(column: pa.ChunkedArray) -> pa.Array:
    """Parse text such as `2026-09-01 13:00:00.000 Europe/London`."""
    encoded = column.combine_chunks().dictionary_encode()
    parts = (text.rpartition(" ") for text in encoded.dictionary.to_pylist())
    timestamps = [datetime.fromisoformat(wall_time).replace(tzinfo=_parse_zone(zone)) for wall_time, _, zone in parts]
    return pa.array(timestamps, _UTC_TIMESTAMP).take(encoded.indices)


def _parse_zone(name: str) -> tzinfo | None:
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
