"""Exposes log objects with the columns of Rainlytics' Glue table. Each scan reads them again; nothing is cached."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.errors import RainlyticsError
from rainlytics_nb.model.fields import FIELDS
from rainlytics_nb.sources.objects import LogObject
from rainlytics_nb.sources.reader import LogBatch

_PARTITION_WIDTHS = {"year": 4, "month": 2, "day": 2, "hour": 2}
_DISTRIBUTION_ID = re.compile(r"(?i:distributionid=)([^/\\]+)|(?<![A-Z0-9])(E[A-Z0-9]{5,})\.\d{4}-")
_SCHEMA = pa.schema((name, pa.string()) for name in ("timestamp_ms", *FIELDS, "distributionid", *_PARTITION_WIDTHS))


class RawTable:
    """A restartable Arrow stream. `read_batches` yields batches whose object ids are indices into `objects`."""

    def __init__(self, objects: Sequence[LogObject], read_batches: Callable[[], Iterable[LogBatch]]) -> None:
        self._distribution_ids = pa.array([_parse_distribution_id(obj.name) for obj in objects], pa.string())
        self._read_batches = read_batches
        #: The error that ended the stream. DuckDB propagates only its message.
        self.error: RainlyticsError | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(_SCHEMA, self._generate_batches()).__arrow_c_stream__(requested_schema)

    def _generate_batches(self) -> Iterator[pa.RecordBatch]:
        try:
            # Convert one block at a time, because decoded strings use much more memory than dictionary arrays.
            for records in (block for batch in self._read_batches() for block in batch.table.to_batches()):
                times = records["timestamp_ms"].cast(pa.timestamp("ms"))
                partitions = [
                    pa.array([f"{number:0{width}}" for number in range(2200)]).take(getattr(pc, unit)(times))
                    for unit, width in _PARTITION_WIDTHS.items()
                ]
                columns = [records[name].cast(pa.string()) for name in ("timestamp_ms", *FIELDS)]
                columns += [self._distribution_ids.take(records["object"]), *partitions]
                yield pa.record_batch(columns, schema=_SCHEMA)
        except RainlyticsError as error:
            self.error = error
            raise


def _parse_distribution_id(name: str) -> str | None:
    match = _DISTRIBUTION_ID.search(name)
    return match and (match[1] or match[2])
