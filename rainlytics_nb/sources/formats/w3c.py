"""CloudFront's text logs: columns come from a `#Fields:` directive, or from a fixed legacy or real-time order."""

import re
from functools import lru_cache

from rainlytics_nb.sources.formats.base import DELIMITERS, LogFormat, RowFormat
from rainlytics_nb.sources.formats.csv import match_row_format, split_values

_LEGACY_HEADER = """
    date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer)
    cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol
    cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type
    cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte
    x-edge-detailed-result-type sc-content-type sc-content-len sc-range-start sc-range-end
"""
LEGACY_COLUMNS = tuple(_LEGACY_HEADER.split())
# CloudFront has only ever appended fields, so each older layout is a prefix of LEGACY_COLUMNS.
_LEGACY_COLUMN_COUNTS = (12, 15, 18, 19, 23, 24, 26, 33)

_REAL_TIME_HEADER = """
    timestamp c-ip time-to-first-byte sc-status sc-bytes cs-method cs-protocol cs-host cs-uri-stem cs-bytes
    x-edge-location x-edge-request-id x-host-header time-taken cs-protocol-version c-ip-version
    cs-user-agent cs-referer cs-cookie cs-uri-query x-edge-response-result-type x-forwarded-for ssl-protocol
    ssl-cipher x-edge-result-type fle-encrypted-fields fle-status sc-content-type sc-content-len
    sc-range-start sc-range-end c-port x-edge-detailed-result-type c-country cs-accept-encoding cs-accept
    cache-behavior-path-pattern cs-headers cs-header-names cs-headers-count
"""
_REAL_TIME_LAYOUTS = [tuple(_REAL_TIME_HEADER.replace("c-ip ", ips, 1).split()) for ips in ("c-ip ", "c-ip s-ip ")]

# These columns are spread along the row, so a field added or removed anywhere makes one of them fail to match.
# The patterns allow for a spreadsheet's formats of dates and numbers, which `columns` converts or rejects.
_NUMBER_PATTERN = re.compile(r"\d[\d.,'’\s]*([Ee][-+]?\d+)?|-")
_VALUE_PATTERNS = {
    "date": re.compile(r"\w+[-/. ]\w+,?[-/. ]\d+|\d{5}"),
    "time": re.compile(r"\d\d?:\d\d(:\d\d)?(\s[AP]M)?"),
    "timestamp": re.compile(r"\d[\d.,'’\s]{9,}|\d[.,]\d+[Ee]\+\d+"),
    "sc-bytes": _NUMBER_PATTERN,
    "cs-method": re.compile(r"[A-Z]+"),
    "cs-uri-stem": re.compile(r"/.*"),
    "sc-status": re.compile(r"(\d{3}|0)([.,]0+)?"),
    "cs-protocol": re.compile(r"https?|wss?|grpcs|-"),
    "time-taken": _NUMBER_PATTERN,
    "c-ip-version": re.compile(r"IPv[46]"),
    "x-edge-result-type": re.compile(r"[A-Z][A-Za-z]+|-"),
    "cs-protocol-version": re.compile(r"HTTP/[\d.]+|-"),
    "c-port": _NUMBER_PATTERN,
    "c-country": re.compile(r"[A-Z]{2}|-"),
}
_REQUEST_PATTERN = re.compile(r"^\d{10}\.\d{3}\t|\b(GET|HEAD|POST)\b.*\t|\t(GET|HEAD|POST)\b")
_FIELDS_DIRECTIVE = re.compile(r'"?#\s*fields\s*:', re.IGNORECASE)
_COLUMN_NAME = re.compile(rf'[^\s"{DELIMITERS}]+')


class W3cFormat(LogFormat):
    """Only identifies the columns. The rows are delimited text, which `csv.DelimitedFormat` parses."""

    def detect_row(self, line: str) -> RowFormat | None:
        for delimiter in DELIMITERS:
            values = line.split() if delimiter == " " else split_values(line, delimiter)
            if columns := _find_layout(values):
                return match_row_format(columns, line)
        return None


FORMAT = W3cFormat()


def _find_layout(values: list[str]) -> tuple[str, ...] | None:
    """Return the columns of the legacy or real-time layout that `values` match."""
    layouts = [columns for columns in _REAL_TIME_LAYOUTS if len(values) >= len(columns)]
    if len(values) in _LEGACY_COLUMN_COUNTS:
        layouts.append(LEGACY_COLUMNS[: len(values)])
    for columns in layouts:
        named_values = zip(columns, values, strict=False)
        if all(_VALUE_PATTERNS[name].fullmatch(value) for name, value in named_values if name in _VALUE_PATTERNS):
            # Newer real-time fields come last, and none of them is read.
            return columns + ("",) * (len(values) - len(columns))
    return None


@lru_cache(maxsize=64)
def parse_fields_directive(line: str) -> tuple[str, ...] | None:
    """Return the column names in a `#Fields:` line, or None for any other line."""
    directive = _FIELDS_DIRECTIVE.match(line)
    return tuple(_COLUMN_NAME.findall(line, directive.end())) if directive else None


def describe_unknown_columns(line: str, fields: tuple[str, ...] | None) -> str | None:
    """Return advice on the `fields` setting if `line` looks like a request whose columns are unknown."""
    if not _REQUEST_PATTERN.search(line[:2000]):
        return None
    column_count = len(line.rstrip().split("\t"))
    if fields:
        return f"its rows have {column_count} columns but fields= names {len(fields)}: name every column, in order"
    return f"no header, and its {column_count} columns are in no known order: pass fields= with their names"
