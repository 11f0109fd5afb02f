"""Parses a block of segments into one table: in bulk where possible, and line by line around invalid rows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rainlytics_nb.sources.columns import SCHEMA, clear_invalid_durations, convert_to_schema, parse_timestamps
from rainlytics_nb.sources.formats import detect_row_format
from rainlytics_nb.sources.formats.base import RowFormat, Segment, is_blank
from rainlytics_nb.sources.read_stats import ObjectReport, ReadStats, Rejection

# Small enough that one invalid line sends few others to the slow path, and large enough to amortize a bulk call.
_RETRY_LINE_COUNT = 256
_INVALID_DURATIONS = "time-taken is not always a number of seconds, so some rows have no server time"


class Block:
    """A few megabytes of segments, from one object or thousands.

    The reader thread fills a block, a worker thread calls `parse_rows`, and the reader thread then calls
    `collect_reports`. A position is a line's zero-based index in the block, across all of its segments.
    """

    def __init__(self) -> None:
        self.byte_count = 0
        self.completed_objects: list[ReadStats] = []
        self._segments: list[Segment] = []
        self._row_counts: list[tuple[RowFormat, np.ndarray]] = []
        self._rejections: list[tuple[Segment, int, Rejection]] = []
        self._segments_with_invalid_durations: set[int] = set()

    def add_segment(self, segment: Segment) -> None:
        self._segments.append(segment)
        rows = segment.rows
        self.byte_count += len(rows) if isinstance(rows, bytes) else rows.get_total_buffer_size()

    def parse_rows(self) -> pa.Table:
        """Return the valid rows in their stored order. Does not modify any `ReadStats`."""
        line_counts = np.array([segment.line_count for segment in self._segments], np.int64)
        segment_starts = np.cumsum(line_counts) - line_counts
        segment_by_position = np.repeat(np.arange(len(line_counts)), line_counts)
        object_id_by_segment = np.array([segment.stats.id for segment in self._segments], np.int32)
        parser = self._parse_segments(segment_by_position, segment_starts)

        tables, table_positions = [], []
        for (row_format, _), parts in parser.tables.items():
            values = pa.concat_tables([table for table, _ in parts], promote_options="default").combine_chunks()
            positions = np.concatenate([part_positions for _, part_positions in parts])
            object_ids = object_id_by_segment[segment_by_position[positions]]
            timestamps, invalid_rows = parse_timestamps(values, row_format.mapping, object_ids)
            table = convert_to_schema(values, row_format, object_ids, timestamps)
            if invalid_rows:
                parser.rejections.update({int(positions[row]): reason for row, reason in invalid_rows.items()})
                valid_rows = np.delete(np.arange(len(positions)), list(invalid_rows))
                table, positions = table.take(valid_rows), positions[valid_rows]
            table, cleared_rows = clear_invalid_durations(table)
            self._segments_with_invalid_durations.update(segment_by_position[positions[cleared_rows]].tolist())
            tables.append(table)
            table_positions.append(positions)
            row_counts = np.bincount(segment_by_position[positions], minlength=len(line_counts))
            self._row_counts.append((row_format, row_counts))

        for position, reason in parser.rejections.items():
            index = segment_by_position[position]
            self._rejections.append((self._segments[index], int(position - segment_starts[index]), reason))
        if len(tables) > 1:
            return pa.concat_tables(tables).take(np.argsort(np.concatenate(table_positions)))
        return tables[0] if tables else SCHEMA.empty_table()

    def collect_reports(self) -> list[ObjectReport]:
        """Add the counts from `parse_rows` to each object's stats, and report on the objects that end in this block."""
        for row_format, row_counts in self._row_counts:
            for segment, row_count in zip(self._segments, row_counts.tolist(), strict=True):
                if row_count:
                    segment.stats.add_rows(row_count, row_format.fields)
        for segment, offset, reason in self._rejections:
            segment.stats.reject_row(reason, segment.first_line + offset)
        for index in self._segments_with_invalid_durations:
            self._segments[index].stats.add_problem(_INVALID_DURATIONS)
        return [stats.build_report() for stats in self.completed_objects]

    def _parse_segments(self, segment_by_position: np.ndarray, segment_starts: np.ndarray) -> _RowParser:
        parser = _RowParser()
        indices_by_format: dict[RowFormat, list[int]] = defaultdict(list)
        for index, segment in enumerate(self._segments):
            if isinstance(segment.rows, bytes):
                indices_by_format[segment.row_format].append(index)
            else:
                positions = segment_starts[index] + np.arange(segment.line_count)
                parser.add_binary_rows(segment.rows, segment.row_format, positions)
        for row_format, indices in indices_by_format.items():
            text = b"".join([self._segments[index].rows for index in indices])
            parser.add_text(text, row_format, np.flatnonzero(np.isin(segment_by_position, indices, kind="table")))
        return parser


class _RowParser:
    """Collects one block's tables with their rows' positions, by row format and column types, and its rejections."""

    def __init__(self) -> None:
        self.tables: dict[tuple[RowFormat, tuple], list[tuple[pa.Table, np.ndarray]]] = defaultdict(list)
        self.rejections: dict[int, Rejection] = {}

    def add_text(self, text: bytes, row_format: RowFormat, positions: np.ndarray) -> None:
        if self._try_parse_bulk(text, row_format, positions):
            return
        lines = text.split(b"\n")
        for start in range(0, len(positions), _RETRY_LINE_COUNT):
            retry_positions = positions[start : start + _RETRY_LINE_COUNT]
            retry_lines = lines[start : start + len(retry_positions)]
            if not self._try_parse_bulk(b"\n".join([*retry_lines, b""]), row_format, retry_positions):
                self._parse_lines(retry_lines, row_format, retry_positions)

    def add_binary_rows(self, table: pa.Table, row_format: RowFormat, positions: np.ndarray) -> None:
        if not _is_valid_utf8(table):  # The Parquet reader does not validate strings.
            is_valid = np.array([_is_valid_utf8(table.slice(row, 1)) for row in range(table.num_rows)])
            self.rejections.update(dict.fromkeys(positions[~is_valid].tolist(), Rejection.NOT_UTF8))
            table, positions = table.filter(is_valid), positions[is_valid]
        self._add_table(row_format, table, positions)

    def _add_table(self, row_format: RowFormat, table: pa.Table, positions: np.ndarray) -> None:
        if len(positions):
            self.tables[row_format, tuple(table.schema.types)].append((table, positions))

    def _try_parse_bulk(self, text: bytes, row_format: RowFormat, positions: np.ndarray) -> bool:
        result = row_format.log_format.parse_bulk(text, row_format) if text.isascii() or _decode_utf8(text) else None
        if result is None or result[1].num_rows != len(positions):
            return False
        self._add_table(*result, positions)
        return True

    def _parse_lines(self, raw_lines: Sequence[bytes], row_format: RowFormat, positions: np.ndarray) -> None:
        rows_by_format: dict[RowFormat, dict[int, list[str]]] = defaultdict(dict)
        for position, raw_line in zip(positions.tolist(), raw_lines, strict=True):
            line = _decode_utf8(raw_line)
            if line is not None and is_blank(line):
                continue
            result = Rejection.NOT_UTF8 if line is None else _parse_line(line, row_format)
            if isinstance(result, Rejection):
                self.rejections[position] = result
            else:
                rows_by_format[result[0]][position] = result[1]
        for line_format, rows_by_position in rows_by_format.items():
            columns = list(zip(*rows_by_position.values(), strict=True))
            names = line_format.mapping.required_columns
            arrays = [pa.array(columns[line_format.columns.index(name)], pa.string()) for name in names]
            self._add_table(line_format, pa.table(arrays, names=names), np.array(list(rows_by_position)))


def _parse_line(line: str, row_format: RowFormat) -> tuple[RowFormat, list[str]] | Rejection:
    result = row_format.log_format.parse_line(line, row_format)
    # In a log without headers, fields can be appended at any row. A row with fewer fields may just be truncated.
    detected = detect_row_format(line) if result is Rejection.FIELD_COUNT else None
    if detected and len(detected.columns) > len(row_format.columns):
        return detected.log_format.parse_line(line, detected)
    return result


def _decode_utf8(text: bytes) -> str | None:
    try:
        return text.decode()
    except UnicodeDecodeError:
        return None


def _is_valid_utf8(table: pa.Table) -> bool:
    try:
        for column in table.columns:
            column.cast(pa.string()).validate(full=True)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return False
    return True
