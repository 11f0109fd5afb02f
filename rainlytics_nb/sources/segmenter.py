"""Splits a text object into segments: runs of whole lines that share a row format.

Concatenated logs can change header or format at any line, so `#Fields:` directives, header rows and JSON objects
are recognized throughout. Any other format is detected from a row that no header describes.
"""

import re
from collections.abc import Iterator

import numpy as np

from rainlytics_nb.sources.content import ObjectContent
from rainlytics_nb.sources.formats import csv, detect_row_format, jsonl, w3c
from rainlytics_nb.sources.formats.base import NOT_A_LOG, RowFormat, Segment, get_row_format, is_blank
from rainlytics_nb.sources.read_stats import MAX_LINE_BYTES, ReadStats, Rejection

_MAX_DETECTION_LINES = 1000
_MAX_NUMBERS_IN_TITLE = 8
_NUMPY_MIN_BYTES = 16 * 1024
_NEWLINE = ord("\n")
_VERSION_LINE = b"#Version: 1.0\n"
_NEWLINE_BEFORE_HEADER_ROW = re.compile(rb"\n(?=%s)" % csv.HEADER_ROW_PATTERN.pattern)
_NEWLINE_BEFORE_NON_JSON = re.compile(rb"\n(?!\{)")
# Concatenating files that lack a final newline puts a directive at the end of a row. No logged value has a space.
_INLINE_DIRECTIVE = re.compile(rb"#(Version|Fields): ")


class TextSegmenter:
    """Inspects an object's headers and the first line of each segment. Other lines are passed on unparsed."""

    def __init__(self, stats: ReadStats, fields: tuple[str, ...] | None) -> None:
        self._stats = stats
        self._fields = fields
        self._line_number = 1
        self._header_columns: tuple[str, ...] | None = None
        self._header_error: str | None = None
        self._has_fields_directive = False
        self._row_format: RowFormat | None = None
        self._possible_title_lines: list[int] = []
        self._has_unknown_lines = False
        self._hint: str | None = None

    def read_segments(self, content: ObjectContent) -> Iterator[Segment]:
        partial_line = b""
        for chunk in content.read_text():
            text = partial_line + chunk
            end = text.rfind(b"\n") + 1
            # Keep only enough of an overlong line to detect that it is too long.
            partial_line = text[end : end + MAX_LINE_BYTES + 1]
            yield from self._split_text(text[:end])
            if self._has_detection_failed():
                break
        if partial_line and content.error:
            self._stats.reject_row(Rejection.TRUNCATED, self._line_number)
        elif partial_line:
            yield from self._split_text(partial_line + b"\n")

        for line_number in self._possible_title_lines:  # No header followed them, so they were not titles.
            self._stats.reject_row(Rejection.UNKNOWN_FORMAT, line_number)
        if not (self._stats.format or self._header_error) and (self._has_unknown_lines or self._has_detection_failed()):
            self._stats.add_problem(self._hint or NOT_A_LOG)

    def _split_text(self, text: bytes) -> Iterator[Segment]:
        if len(text) > MAX_LINE_BYTES:
            text = self._clear_overlong_lines(text)
        start = 0
        while start < len(text) and not self._has_detection_failed():
            line_end = text.index(b"\n", start) + 1
            row_format = self._inspect_line(text[start:line_end])
            if row_format is None:
                start, self._line_number = line_end, self._line_number + 1
                continue
            end = self._find_segment_end(text, start, row_format)
            rows = text[start:end]
            newline_count = _count_newlines(rows)
            if rows[-1] == _NEWLINE:
                yield Segment(self._stats, row_format, rows, self._line_number, newline_count)
            else:
                yield Segment(self._stats, row_format, rows + b"\n", self._line_number, newline_count + 1)
            start, self._line_number = end, self._line_number + newline_count

    def _clear_overlong_lines(self, text: bytes) -> bytes:
        start = 0
        while start < len(text):
            if (newline := text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)) >= 0:
                start = newline + 1
            else:
                self._has_unknown_lines = True
                self._stats.reject_row(Rejection.TOO_LONG, self._line_number + text.count(b"\n", 0, start))
                text = text[:start] + text[text.index(b"\n", start) :]
        return text

    def _find_segment_end(self, text: bytes, start: int, row_format: RowFormat) -> int:
        """Return the offset of the first line after `start` that could change the row format."""
        end = _find_line_prefix(b"#", text, start + 1, len(text))
        if row_format.log_format is jsonl.FORMAT:
            boundary = None if row_format is self._row_format else _NEWLINE_BEFORE_NON_JSON
        else:
            end = _find_line_prefix(b"{", text, start + 1, end)
            boundary = None if self._has_fields_directive else _NEWLINE_BEFORE_HEADER_ROW
        match = boundary.search(text, start, end) if boundary else None
        return match.end() if match else end

    def _inspect_line(self, raw_line: bytes) -> RowFormat | None:
        """Return the row format if `raw_line` is a row. Otherwise record it as a header, title or rejected line."""
        if raw_line == _VERSION_LINE:
            return None  # A fast path for the comment that starts every legacy file.
        line = raw_line.decode(errors="replace").removesuffix("\n")
        if columns := w3c.parse_fields_directive(line):
            self._set_header(columns, is_directive=True)
        elif line.lstrip().startswith("{"):
            return self._inspect_json_row(line)
        elif not self._has_fields_directive and (columns := csv.parse_header_row(raw_line, line)):
            self._set_header(columns, is_directive=False)
        elif not (line.startswith(("#", '"#')) or is_blank(line) or self._header_error):
            return self._row_format or self._inspect_text_row(line)
        return None

    def _set_header(self, columns: tuple[str, ...], is_directive: bool) -> None:
        header_format = get_row_format(csv.FORMAT, columns)
        self._header_columns, self._header_error = columns, header_format.error
        self._row_format, self._has_fields_directive = None, is_directive
        self._possible_title_lines.clear()
        if header_format.error:
            self._stats.add_problem(header_format.error)
        elif not self._stats.format:
            self._stats.format = header_format.name

    def _inspect_json_row(self, line: str) -> RowFormat | None:
        if self._row_format and self._row_format.log_format is jsonl.FORMAT:
            return self._row_format
        row_format = jsonl.read_row_format(line)
        if row_format and not row_format.error:
            self._stats.format = self._stats.format or row_format.name
            self._row_format = self._row_format or row_format
            return row_format
        self._has_unknown_lines = True
        self._hint = self._hint or (row_format.error if row_format else None)
        self._stats.reject_row(Rejection.UNKNOWN_FORMAT if row_format else Rejection.INVALID_JSON, self._line_number)
        return None

    def _inspect_text_row(self, line: str) -> RowFormat | None:
        if columns := self._header_columns or self._fields:
            self._row_format = csv.match_row_format(columns, line)
        if not (self._row_format or self._header_columns):
            self._row_format = detect_row_format(line)
        if self._row_format:
            self._stats.format = self._row_format.name
        elif self._header_columns:
            self._stats.reject_row(Rejection.FIELD_COUNT, self._line_number)
        else:
            hint = w3c.describe_unknown_columns(line, self._fields)
            self._has_unknown_lines, self._hint = True, self._hint or hint
            if not hint and len(re.findall(r"\d+", line)) <= _MAX_NUMBERS_IN_TITLE:
                self._possible_title_lines.append(self._line_number)
            else:
                self._stats.reject_row(Rejection.UNKNOWN_FORMAT, self._line_number)
        return self._row_format

    def _has_detection_failed(self) -> bool:
        return not self._stats.format and self._line_number > _MAX_DETECTION_LINES


def _find_line_prefix(prefix: bytes, text: bytes, start: int, end: int) -> int:
    """Return the offset of the next line or inline directive that starts with the byte `prefix`, or else `end`.

    Logged values escape these bytes, and searching for one byte is many times faster than searching for two.
    """
    while (offset := text.find(prefix, start, end)) >= 0:
        if text[offset - 1] == _NEWLINE or _INLINE_DIRECTIVE.match(text, offset):
            return offset
        start = offset + 1
    return end


def _count_newlines(text: bytes) -> int:
    if len(text) < _NUMPY_MIN_BYTES:
        return text.count(b"\n")
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == _NEWLINE))
