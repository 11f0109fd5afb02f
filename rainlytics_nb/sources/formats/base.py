"""The interface of a log format, and the types that formats share with the reader."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from rainlytics_nb.model.fields import ColumnMapping, map_columns, normalize_column_name
from rainlytics_nb.sources.content import ObjectContent
from rainlytics_nb.sources.read_stats import ReadStats, Rejection

DELIMITERS = "\t,;| "
NOT_A_LOG = "not a CloudFront log in a known format (UTF-8 or UTF-16 text, JSON lines or Parquet, gzipped or not)"
NO_TIME_COLUMN = "the rows have no time: include timestamp(ms), or date and time, among the fields"


class LogFormat:
    """A text format overrides `detect_row` and `parse_line`, and for speed `parse_bulk`.

    A binary format sets `magic` and overrides `read_segments`. Either kind gives its columns names that
    `map_columns` recognizes, and leaves values encoded as CloudFront logs them.
    """

    name = ""
    magic = b""
    """The first four bytes of a binary format's decompressed content."""

    def get_name(self, mapping: ColumnMapping, quoted: bool) -> str:
        """Return the format name that `health()` shows for rows with this column `mapping`."""
        return self.name

    def detect_row(self, line: str) -> RowFormat | None:
        """Return the row format of a `line` that no header describes, or None if it is not in this format."""
        return None

    def parse_line(self, line: str, row_format: RowFormat) -> tuple[RowFormat, list[str]] | Rejection:
        """Return the line's actual row format and one value for each of its columns, or why it is invalid."""
        raise NotImplementedError

    def parse_bulk(self, text: bytes, row_format: RowFormat) -> tuple[RowFormat, pa.Table] | None:
        """Return the required columns of the lines in `text` as strings, or None to fall back to `parse_line`."""
        return None

    def read_segments(self, content: ObjectContent, stats: ReadStats) -> Iterator[Segment]:
        """Yield the rows of a binary object, and record its format and problems in `stats`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class RowFormat:
    """The columns and syntax of a row. `get_row_format` interns instances, so equal rows are parsed in one call."""

    log_format: LogFormat
    name: str
    columns: tuple[str, ...]
    mapping: ColumnMapping
    fields: frozenset[str]
    error: str | None
    """Why rows with these columns are unusable, if they are."""
    delimiter: str
    quoted: bool


class Segment(NamedTuple):
    """Consecutive rows of one object: newline-terminated lines, or a table from a binary format."""

    stats: ReadStats
    row_format: RowFormat
    rows: bytes | pa.Table
    first_line: int
    line_count: int


@lru_cache(maxsize=1024)
def get_row_format(
    log_format: LogFormat, columns: tuple[str, ...], delimiter: str = "\t", quoted: bool = False
) -> RowFormat:
    mapping = map_columns(columns)
    fields = frozenset(mapping.columns) | mapping.derived_fields
    if mapping.is_real_time and "cs_uri_stem" in fields:
        fields |= {"cs_uri_query"}
    name, error = log_format.get_name(mapping, quoted), _get_column_error(columns, mapping)
    return RowFormat(log_format, name, columns, mapping, fields, error, delimiter, quoted)


def _get_column_error(columns: tuple[str, ...], mapping: ColumnMapping) -> str | None:
    if "xevent" in map(normalize_column_name, columns) and "sc_status" not in mapping.columns:
        return "an RTMP streaming log, not a web log: use the logs of a web distribution"
    if not mapping.is_web_log:
        return NOT_A_LOG
    if mapping.timestamp_format is None:
        return NO_TIME_COLUMN
    return None


def is_blank(line: str) -> bool:
    """Return True if `line` has no values. Spreadsheets save an empty row as its delimiters."""
    return not line.strip(DELIMITERS + '"')
