"""Parquet files, with string or typed columns."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from rainlytics_nb.sources.content import ObjectContent
from rainlytics_nb.sources.formats.base import LogFormat, Segment, get_row_format
from rainlytics_nb.sources.read_stats import ReadStats

_SEGMENT_ROWS = 32_768
_BUFFER_BYTES = 1024 * 1024


class ParquetFormat(LogFormat):
    name = "Parquet"
    magic = b"PAR1"

    def read_segments(self, content: ObjectContent, stats: ReadStats) -> Iterator[Segment]:
        # The footer needs seeking. Other streams are buffered in memory, to keep IP addresses out of temporary files.
        if content.stream.seekable() and not content.is_gzipped:
            content.compute_digest()
            source = content.stream
        else:
            source = pa.BufferReader(b"".join(content))
        try:
            file = pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            row_format = get_row_format(
                self, tuple(item.name for item in file.schema_arrow if not item.type.num_fields)
            )
            if row_format.error:
                stats.add_problem(row_format.error)
                return
            stats.format, stats.position_unit = self.name, "row"
            first_row, columns = 1, row_format.mapping.required_columns
            for batch in file.iter_batches(_SEGMENT_ROWS, columns=columns, use_threads=False):
                yield Segment(stats, row_format, pa.Table.from_batches([batch]), first_row, batch.num_rows)
                first_row += batch.num_rows
        except pa.ArrowException, OSError, UnicodeDecodeError:
            stats.add_problem("the Parquet data is cut short or damaged, so rows may be missing: download it again")


FORMAT = ParquetFormat()
