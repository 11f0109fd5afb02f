"""Reads log objects as a stream of Arrow tables.

A background thread decompresses each object (`content`), splits it into segments (`segmenter`, `formats`) and groups
those into blocks. Worker threads parse the blocks (`parser`) and convert them to one schema (`columns`). Both run
concurrently with the caller's processing of the previous batch.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rainlytics_nb.errors import QuestionError, SourceError
from rainlytics_nb.sources.content import ObjectContent
from rainlytics_nb.sources.formats import BINARY_FORMATS_BY_MAGIC, csv
from rainlytics_nb.sources.formats.base import Segment, get_row_format
from rainlytics_nb.sources.objects import LogObject, ObjectSource
from rainlytics_nb.sources.parser import Block
from rainlytics_nb.sources.read_stats import ObjectReport, ReadStats
from rainlytics_nb.sources.segmenter import TextSegmenter
from rainlytics_nb.threads import InterruptiblePool

# The one decompression thread can't keep more than four parsers busy, and the caller needs the other cores.
_PARSER_THREAD_COUNT = min(max((os.cpu_count() or 1) // 2, 1), 4)
_BLOCK_BYTES = 8 * 1024 * 1024
_MAX_BATCH_BYTES = 512 * 1024 * 1024
_MMAP_THRESHOLD_BYTES = 31 * 1024 * 1024
_PROGRESS_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class LogBatch:
    """Rows in `columns.SCHEMA`, and a report for each object that has no rows in a later batch."""

    table: pa.Table
    reports: list[ObjectReport]


def read_batches(
    source: ObjectSource,
    objects: Sequence[tuple[int, LogObject]],
    *,
    fields: Sequence[str] | None = None,
    batch_rows: int = 500_000,
    on_progress: Callable[[int], None] | None = None,
) -> Generator[LogBatch]:
    """Read `objects`, which are (id, object) pairs, in order and one batch ahead of the caller.

    A batch ends with the block that takes it to `batch_rows`. Corrupt data is described in the reports, whereas an
    I/O failure raises SourceError. `fields` names the columns of text that has no header. `on_progress` is called on
    the caller's thread, with the number of stored bytes read since its last call.
    """
    columns = None if fields is None else tuple(fields)
    if columns is not None and get_row_format(csv.FORMAT, columns).error:
        raise QuestionError(
            f"fields={list(columns)!r} does not describe a web log. List CloudFront's column names in logged order, "
            'including a time, such as ["timestamp", "c-ip", "sc-status", "cs-method", "cs-uri-stem"].'
        )
    reader = _BlockReader(source, columns)
    # glibc retains freed memory up to the size of the largest allocation freed so far. Without this untouched
    # allocation, it would return every block's memory to the system and then fault it in again.
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)
    batches = _merge_batches(_parse_blocks(reader.read_blocks(objects)), batch_rows)
    return _prefetch_batches(batches, reader, on_progress or (lambda _: None))


class _BlockReader:
    """Opens objects sequentially and groups their segments into blocks."""

    def __init__(self, source: ObjectSource, fields: tuple[str, ...] | None) -> None:
        self._source = source
        self._fields = fields
        self.bytes_read = 0
        self.is_cancelled = False

    def read_blocks(self, objects: Iterable[tuple[int, LogObject]]) -> Iterator[Block]:
        block = Block()
        for object_id, log_object in objects:
            stats = ReadStats(object_id)
            for segment in self._read_segments(log_object, stats):
                if block.byte_count >= _BLOCK_BYTES:
                    yield block
                    block = Block()
                block.add_segment(segment)
            block.completed_objects.append(stats)
        yield block

    def _read_segments(self, log_object: LogObject, stats: ReadStats) -> Iterator[Segment]:
        try:
            with self._source.open(log_object) as stream:
                content = ObjectContent(stream, self._count_bytes)
                if binary_format := BINARY_FORMATS_BY_MAGIC.get(content.magic):
                    yield from binary_format.read_segments(content, stats)
                else:
                    yield from TextSegmenter(stats, self._fields).read_segments(content)
                stats.digest = content.compute_digest()
        except OSError as error:
            raise SourceError(f"Can't read {log_object.name} to its end: {error}. Try again.") from error
        if content.error:
            stats.add_problem(content.error)

    def _count_bytes(self, byte_count: int) -> None:
        if self.is_cancelled:
            raise CancelledError
        self.bytes_read += byte_count


def _parse_blocks(blocks: Iterator[Block]) -> Iterator[LogBatch]:
    """Parse `blocks` on worker threads, and yield one small batch for each, in order."""
    pending: deque[tuple[Block, Future[pa.Table]]] = deque()

    def pop_oldest() -> LogBatch:
        block, future = pending.popleft()
        return LogBatch(future.result(), block.collect_reports())

    with ThreadPoolExecutor(_PARSER_THREAD_COUNT, thread_name_prefix="rainlytics-parse") as executor:
        for block in blocks:
            pending.append((block, executor.submit(block.parse_rows)))
            if len(pending) > _PARSER_THREAD_COUNT:
                yield pop_oldest()
        while pending:
            yield pop_oldest()


def _merge_batches(batches: Iterator[LogBatch], batch_rows: int) -> Iterator[LogBatch]:
    tables: list[pa.Table] = []
    reports: list[ObjectReport] = []
    row_count = byte_count = 0
    min_rows = batch_rows // 2  # The first batch is smaller, because the caller is idle until it arrives.
    for batch in batches:
        tables.append(batch.table)
        reports += batch.reports
        row_count, byte_count = row_count + len(batch.table), byte_count + batch.table.get_total_buffer_size()
        if row_count >= min_rows or byte_count > _MAX_BATCH_BYTES:
            yield LogBatch(pa.concat_tables(tables), reports)
            tables, reports, row_count, byte_count, min_rows = [], [], 0, 0, batch_rows
    if row_count or reports:
        yield LogBatch(pa.concat_tables(tables), reports)


def _prefetch_batches(
    batches: Iterator[LogBatch], reader: _BlockReader, on_progress: Callable[[int], None]
) -> Generator[LogBatch]:
    bytes_reported = 0
    with InterruptiblePool(1, thread_name_prefix="rainlytics-read") as executor:
        try:
            next_batch = executor.submit(next, batches, None)
            while True:
                is_ready = wait([next_batch], _PROGRESS_INTERVAL_SECONDS).done
                if new_bytes := reader.bytes_read - bytes_reported:
                    bytes_reported += new_bytes
                    on_progress(new_bytes)
                if is_ready:
                    if (batch := next_batch.result()) is None:
                        return
                    next_batch = executor.submit(next, batches, None)
                    yield batch
        finally:
            reader.is_cancelled = True
