"""Delimited text: CSV with a header row, and the rows of W3C logs."""

import csv
import re

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rainlytics_nb.model.fields import ColumnMapping, map_columns
from rainlytics_nb.sources.formats.base import DELIMITERS, LogFormat, RowFormat, get_row_format
from rainlytics_nb.sources.read_stats import Rejection

# Every request has a time, whereas a header has no two consecutive digits and no NUL.
HEADER_ROW_PATTERN = re.compile(rb"(?:[^0-9\n\0]++|[0-9](?![0-9]))++\n")


class DelimitedFormat(LogFormat):
    def get_name(self, mapping: ColumnMapping, quoted: bool) -> str:
        return "CSV" if quoted else "real-time text" if mapping.is_real_time else "text"

    def parse_line(self, line: str, row_format: RowFormat) -> tuple[RowFormat, list[str]] | Rejection:
        values = _split_row(line, len(row_format.columns), row_format.delimiter, row_format.quoted)
        return (row_format, values) if values else Rejection.FIELD_COUNT

    def parse_bulk(self, text: bytes, row_format: RowFormat) -> tuple[RowFormat, pa.Table] | None:
        # Arrow continues an unclosed quote on the next line, and reads a quote after a space as text.
        if row_format.quoted and (text.count(b'"') % 2 or b' "' in text):
            return None
        required_columns = row_format.mapping.required_columns
        has_trailing_delimiter = _has_trailing_delimiter(text, row_format)
        names = [str(index) for index in range(len(row_format.columns) + has_trailing_delimiter)]
        selected = [names[row_format.columns.index(column)] for column in required_columns]
        if has_trailing_delimiter:
            selected.append(names[-1])
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(text),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text)),
                arrow_csv.ParseOptions(delimiter=row_format.delimiter, quote_char='"' if row_format.quoted else False),
                arrow_csv.ConvertOptions(
                    include_columns=selected, column_types=dict.fromkeys(selected, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        has_empty_time = pc.min(pc.binary_length(table[0])).as_py() == 0
        if has_empty_time or (has_trailing_delimiter and pc.max(pc.binary_length(table[-1])).as_py()):
            return None
        return row_format, pa.table(table.columns[: len(required_columns)], names=required_columns)


FORMAT = DelimitedFormat()


def parse_header_row(raw_line: bytes, line: str) -> tuple[str, ...] | None:
    """Return the column names in `line`, the decoded `raw_line`, or None if it is not a web log's header row."""
    if not HEADER_ROW_PATTERN.match(raw_line):
        return None
    for delimiter in DELIMITERS:
        if delimiter in line:
            columns = tuple(split_values(line, delimiter))
            mapping = map_columns(columns)
            if mapping.is_web_log and (mapping.timestamp_format or len(mapping.columns) > 1):
                return columns
    return None


def match_row_format(columns: tuple[str, ...], line: str) -> RowFormat | None:
    """Return the row format that splits `line` into `columns`. Rows may use another delimiter than their header."""
    if line.count("\t") == len(columns) - 1 and '"' not in line:
        return get_row_format(FORMAT, columns, "\t", False)
    for delimiter in DELIMITERS:
        # Values contain commas and semicolons, so with those delimiters a later row may be quoted.
        quoted = delimiter in ",;" or line.startswith('"') or f'{delimiter}"' in line
        if delimiter in line and _split_row(line, len(columns), delimiter, quoted):
            return get_row_format(FORMAT, columns, delimiter, quoted)
    return None


def _split_row(line: str, column_count: int, delimiter: str, quoted: bool) -> list[str] | None:
    """Return the values in `line`, or None unless there are `column_count` of them."""
    values = split_values(line, delimiter, quoted, min_count=column_count)
    if len(values) != column_count and delimiter.isspace():
        # Pasting turns tabs into runs of spaces. Logged values contain no spaces.
        values = line.split()
    elif len(values) > column_count and '"' not in line:
        # An unquoted delimiter, as in "(KHTML,%20like%20Gecko)". No value starts with an escaped space.
        values = re.split(rf"[{delimiter}](?!%20|%2520|\\x20)", line)
    return values if len(values) == column_count else None


def split_values(line: str, delimiter: str, quoted: bool = True, min_count: int = 0) -> list[str]:
    """Split `line`, dropping blank trailing values beyond `min_count`. Invalid quoting gives no values."""
    if not quoted or '"' not in line:
        values = line.split(delimiter)
    elif line.count('"') % 2:
        return []
    else:
        try:
            values = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return []
    while len(values) > min_count and not values[-1].strip():
        values.pop()
    return values


def _has_trailing_delimiter(text: bytes, row_format: RowFormat) -> bool:
    first_line = text[: text.index(b"\n")]
    delimiter = row_format.delimiter.encode()
    return first_line.endswith(delimiter) and first_line.count(delimiter) == len(row_format.columns)
