"""The cache's first layer: scrubbed requests in files by UTC day, and the manifest that tracks their log objects."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from rainlytics_nb.engines.duckdb.dictionary_arrays import (
    deserialize_batch,
    dictionary_encode,
    flatten_struct_columns,
    get_column,
    serialize_batch,
    take_rows,
)
from rainlytics_nb.engines.duckdb.store import CacheStore
from rainlytics_nb.periods import DAY_MS, MINUTE_MS
from rainlytics_nb.sources.objects import LogObject
from rainlytics_nb.sources.read_stats import ObjectReport
from rainlytics_nb.threads import InterruptiblePool

_MANIFEST_NAME = "manifest"
_FILE_PREFIX = "requests-"
# Only small files are compacted: larger ones are fast to read, and merging them would hold a busy day in memory.
_SMALL_FILE_ROWS, _MAX_SMALL_FILES_PER_DAY = 100_000, 6
_MIN_ROWS_PER_DAY_FOR_THREADS = 1_000

#: Dictionary-encoded scrubbed requests, and the reports of the objects that are now completely read.
type LoadedBatch = tuple[pa.RecordBatch, Sequence[ObjectReport]]
#: Loads objects, each paired with its id.
type Loader = Callable[[Sequence[tuple[int, LogObject]]], Iterator[LoadedBatch]]


class ObjectRecord(NamedTuple):
    """The manifest's record of one log object. Records are stored by position, without the field names."""

    id: int
    size: int
    version: str
    format: str
    row_count: int
    rejected_row_count: int
    problem: str | None
    #: The object's log fields, separated by spaces.
    fields: str
    digest: str
    #: An object with another name has the same content, so this one's rows were not kept.
    is_duplicate: bool = False


class PartitionFile(NamedTuple):
    """The manifest's record of one file of scrubbed requests, all from one UTC day."""

    name: str
    day: int
    row_count: int
    object_ids: list[int]
    first_ms: int
    last_ms: int
    #: A bitmap of the minutes of the day that have a request.
    active_minutes: int
    #: Every row's object has the c-ip field.
    has_all_addresses: bool
    hosts: list[str]


@dataclass(frozen=True)
class Manifest:
    records: dict[str, ObjectRecord] = field(default_factory=dict)
    files: tuple[PartitionFile, ...] = ()

    @cached_property
    def days(self) -> dict[int, list[PartitionFile]]:
        """The files of each UTC day, in order."""
        files_by_day = defaultdict(list)
        for file in sorted(self.files, key=lambda file: (file.day, file.name)):
            files_by_day[file.day].append(file)
        return dict(files_by_day)

    @cached_property
    def hosts(self) -> frozenset[str]:
        return frozenset(host for file in self.files for host in file.hosts)

    @cached_property
    def unique_records(self) -> dict[int, ObjectRecord]:
        """The records that are not duplicates, by id."""
        return {record.id: record for record in self.records.values() if not record.is_duplicate}

    @cached_property
    def field_sets(self) -> dict[int, set[frozenset[str]]]:
        """For each day, the distinct sets of fields that its objects have."""
        field_lists = {
            day: {self.unique_records[object_id].fields for file in files for object_id in file.object_ids}
            for day, files in self.days.items()
        }
        return {day: {frozenset(fields.split()) for fields in lists} for day, lists in field_lists.items()}

    def list_objects(self) -> list[LogObject]:
        return [LogObject(name, record.size, record.version) for name, record in self.records.items()]

    def get_next_id(self) -> int:
        ids_in_files = (object_id for file in self.files for object_id in file.object_ids)
        return 1 + max([0, *ids_in_files, *(record.id for record in self.records.values())])

    def save(self, store: CacheStore) -> None:
        body = json.dumps([self.records, self.files], separators=(",", ":")).encode()
        store.write_file(_MANIFEST_NAME, xxhash.xxh3_64_hexdigest(body).encode() + b"\n" + body)

    @classmethod
    def load(cls, store: CacheStore) -> Self:
        """Return an empty manifest if the stored one is missing or damaged, so that the cache is rebuilt."""
        checksum, _, body = store.read_file(_MANIFEST_NAME).partition(b"\n")
        if checksum != xxhash.xxh3_64_hexdigest(body).encode():
            return cls()
        records, files = json.loads(body)
        records = {name: ObjectRecord(*values) for name, values in records.items()}
        return cls(records, tuple(PartitionFile(*values) for values in files))


def sync_objects(store: CacheStore, list_objects: Callable[[Manifest], Sequence[LogObject]], load: Loader) -> Manifest:
    """Load new and changed objects and drop removed ones. The files of unaffected days are not rewritten."""
    previous = Manifest.load(store)
    objects = list_objects(previous)
    existing_names = store.list_files()
    records = _get_valid_records(previous, objects, existing_names)
    files = [file for file in previous.files if file.name in existing_names]
    pending = dict(enumerate((obj for obj in objects if obj.name not in records), previous.get_next_id()))
    digests = {record.digest for record in records.values() if record.row_count}
    try:
        for requests, reports in load(list(pending.items())) if pending else ():
            files += _write_partitions(store, requests)
            for report in reports:
                obj, is_duplicate = pending[report.id], bool(report.row_count) and report.digest in digests
                records[obj.name] = _build_record(obj, report, is_duplicate=is_duplicate)
                digests.add(report.digest)
        files = _compact_partitions(store, Manifest(records, tuple(files)))
    finally:
        # Save after an interruption too, so that completed objects are not read again.
        manifest = Manifest(records, tuple(files))
        if manifest != previous:
            manifest.save(store)
    orphans = store.list_files() - {file.name for file in files}
    store.remove_files(name for name in orphans if name.startswith((_FILE_PREFIX, ".")))
    return manifest


def map_by_day[T](
    times: np.ndarray, function: Callable[[int, np.ndarray], T], extra_days: Iterable[int] = ()
) -> dict[int, T]:
    """Call `function` in threads with each UTC day and its indices in `times`. `extra_days` may have no indices."""
    days = (times // DAY_MS).astype(np.uint16)  # A 16-bit key sorts in two radix passes, and suffices until 2149.
    order = np.argsort(days, kind="stable")
    counts = np.bincount(days)
    nonempty_days = np.flatnonzero(counts)
    indices = dict.fromkeys(extra_days, order[:0])
    indices |= zip(nonempty_days.tolist(), np.split(order, counts[nonempty_days].cumsum()), strict=False)
    # Use one thread if the average day is small: small writes hold the GIL.
    thread_count = pa.cpu_count() if len(times) > _MIN_ROWS_PER_DAY_FOR_THREADS * len(indices) else 1
    with InterruptiblePool(thread_count) as pool:
        return dict(zip(indices, pool.map(function, indices, indices.values()), strict=True))


def _get_valid_records(
    manifest: Manifest, objects: Sequence[LogObject], existing_names: set[str]
) -> dict[str, ObjectRecord]:
    """Return the records of the unchanged `objects` whose rows are still in the cache."""
    lost_ids = {id_ for file in manifest.files if file.name not in existing_names for id_ in file.object_ids}
    records = {
        obj.name: record
        for obj in objects
        if (record := manifest.records.get(obj.name))
        and (record.size, record.version) == (obj.size, obj.version)
        and record.id not in lost_ids
    }
    # A duplicate must be read again once its original is gone.
    original_digests = {record.digest for record in records.values() if not record.is_duplicate}
    return {name: record for name, record in records.items() if record.digest in original_digests}


def _build_record(obj: LogObject, report: ObjectReport, *, is_duplicate: bool) -> ObjectRecord:
    outcome = (report.format, report.row_count, report.rejected_row_count, report.problem)
    fields = " ".join(sorted(report.fields))
    return ObjectRecord(report.id, obj.size, obj.version, *outcome, fields, report.digest, is_duplicate)


def _compact_partitions(store: CacheStore, manifest: Manifest) -> list[PartitionFile]:
    """Drop the rows of removed and duplicate objects, and merge a day's small files if there are too many."""
    valid_ids = manifest.unique_records

    def rewrite_files(files: Sequence[PartitionFile]) -> list[PartitionFile]:
        batches = (flatten_struct_columns(deserialize_batch(store.read_verified(file.name))) for file in files)
        rows = pa.Table.from_batches(batches)
        kept_ids = pa.array([id_ for file in files for id_ in file.object_ids if id_ in valid_ids], pa.int64())
        return _write_partitions(store, dictionary_encode(rows.filter(pc.is_in(rows["object"], kept_ids))))

    compacted = []
    for files in manifest.days.values():
        files = [
            file if all(id_ in valid_ids for id_ in file.object_ids) else rewrite_files([file])[0]
            for file in files
            if any(id_ in valid_ids for id_ in file.object_ids)
        ]
        small_files = [file for file in files if file.row_count < _SMALL_FILE_ROWS]
        if len(small_files) > _MAX_SMALL_FILES_PER_DAY:
            files = [*(file for file in files if file.row_count >= _SMALL_FILE_ROWS), *rewrite_files(small_files)]
        compacted += files
    return compacted


def _write_partitions(store: CacheStore, requests: pa.RecordBatch) -> list[PartitionFile]:
    def write_day(day: int, indices: np.ndarray) -> PartitionFile:
        rows = take_rows(requests, indices)
        times = rows["time_ms"].to_numpy()
        active_minutes = np.packbits(np.bincount((times - day * DAY_MS) // MINUTE_MS) > 0, bitorder="little")
        return PartitionFile(
            store.write_with_checksum(f"{_FILE_PREFIX}{day}-{uuid4().hex[:8]}", "arrow", serialize_batch(rows)),
            day,
            len(rows),
            get_column(rows, "object").dictionary.to_pylist(),
            int(times.min()),
            int(times.max()),
            int.from_bytes(active_minutes.tobytes(), "little"),
            pc.all(get_column(rows, "has_address_field").dictionary).as_py(),
            pc.unique(get_column(rows, "host").dictionary).drop_null().to_pylist(),
        )

    return list(map_by_day(requests["time_ms"].to_numpy(), write_day).values())
