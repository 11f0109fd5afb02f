"""Lists a table's objects in S3, to price a query and to find the days that the table covers."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial

import xxhash

from rainlytics_nb.engines.athena.partitions import DateFormat, get_time_keys, to_time_range
from rainlytics_nb.engines.athena.ttl_cache import TtlCache
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.engines.ranges import SCAN_MARGIN_MS, expand_to_utc_days, is_within, ranges_overlap
from rainlytics_nb.periods import DAY_MS, HOUR_MS
from rainlytics_nb.sources.glue import GlueTable
from rainlytics_nb.sources.s3 import PrefixListing, S3Bucket, map_in_parallel

_ALL_TIME = (0, 2**62)
_CLOUDFRONT_LAUNCH_MS = int(datetime(2008, 1, 1, tzinfo=UTC).timestamp()) * 1000
_HOUR_IN_NAME = re.compile(r"(?P<year>20\d\d)-(?P<month>\d\d)-(?P<day>\d\d)-(?P<hour>\d\d)[.-][^/]*\Z")


@dataclass(frozen=True)
class PrefixStats:
    """Totals for the objects under some S3 prefixes."""

    object_count: int = 0
    size: int = 0
    #: Changes when an object is added, changed or removed.
    fingerprint: int = 0
    #: The times that the records can have, according to the objects' names.
    time_range: TimeRange | None = None

    def __add__(self, other: PrefixStats) -> PrefixStats:
        return PrefixStats(
            self.object_count + other.object_count,
            self.size + other.size,
            self.fingerprint ^ other.fingerprint,
            _get_enclosing_range([self.time_range, other.time_range]),
        )


class Inventory:
    def __init__(
        self, open_bucket: Callable[[str], S3Bucket], read_table: Callable[[], GlueTable], clock: Callable[[], int]
    ) -> None:
        self._open_bucket, self._session_lock = cache(open_bucket), threading.Lock()
        self._clock = clock
        # The definition expires, because the catalog gains partitions over time.
        self._get_latest_table = partial(TtlCache[GlueTable]().get_or_load, "table", read_table)
        self.table = self._get_latest_table()
        self.time_keys = get_time_keys(self.table)
        self._path_formats = self._get_projected_paths()
        self._projected_range = self._get_projected_range()
        self._stats_cache = TtlCache[PrefixStats]()
        self._coverage_cache = TtlCache[TimeRange | None]()

    def get_stats(self, ranges: Sequence[TimeRange] | None = None) -> PrefixStats:
        """Return totals for the objects that a query of `ranges` reads. None means the whole table."""
        now, end_by_prefix = self._clock(), dict(self._list_prefixes(ranges))

        def get_prefix_stats(prefix: str) -> PrefixStats:
            is_finished = end_by_prefix[prefix] + SCAN_MARGIN_MS <= now
            return self._stats_cache.get_or_load(prefix, partial(self._compute_stats, prefix), is_immutable=is_finished)

        return sum(map_in_parallel(get_prefix_stats, end_by_prefix), PrefixStats())

    def get_coverage(self) -> TimeRange | None:
        """Return the UTC days from the first object to the last."""
        time_range = self._coverage_cache.get_or_load("coverage", self._find_object_range)
        return expand_to_utc_days([time_range])[0] if time_range else None

    def _list_registered_partitions(self) -> Iterator[tuple[TimeRange | None, str]]:
        """Yield the time range and location of each partition in the Glue catalog."""
        date_format = DateFormat("/".join(key.date_format.pattern for key in self.time_keys))
        for values, location in self._get_latest_table().registered_partitions:
            values_by_key = dict(zip(self.table.partition_keys, values, strict=True))
            yield date_format.parse_range("/".join(values_by_key[key.name] for key in self.time_keys)), location

    def _find_object_range(self) -> TimeRange | None:
        if self.time_keys and self.table.registers_partitions:
            return _get_enclosing_range(time_range for time_range, _ in self._list_registered_partitions())
        if not self._path_formats:
            return self.get_stats().time_range
        searches = [(path.pattern, newest) for path in self._path_formats for newest in (False, True)]
        return _get_enclosing_range(map_in_parallel(lambda search: self._find_boundary_day(*search), searches))

    def _list_prefixes(self, ranges: Sequence[TimeRange] | None) -> Iterator[tuple[str, int]]:
        """Yield each prefix that a query of `ranges` reads, with an upper bound on its records' times."""
        if self.table.registers_partitions:
            for time_range, location in self._list_registered_partitions():
                if time_range is None or ranges is None or any(ranges_overlap(time_range, each) for each in ranges):
                    yield location, (time_range or _ALL_TIME)[1]
        elif not self._path_formats:
            yield _get_literal_prefix(self._get_location_template()), _ALL_TIME[1]
        elif ranges is None:
            yield from ((path.truncate_before("year").pattern, _ALL_TIME[1]) for path in self._path_formats)
        else:
            for hour in (hour for start, end in ranges for hour in range(start, end, HOUR_MS)):
                day = (hour - hour % DAY_MS, hour - hour % DAY_MS + DAY_MS)
                if is_within((hour, hour + HOUR_MS), [self._projected_range]):
                    for path in self._path_formats:
                        prefix_format = path.truncate_before("hour") if is_within(day, ranges) else path
                        yield prefix_format.format_time(hour), day[1]

    def _compute_stats(self, prefix: str) -> PrefixStats:
        stats = PrefixStats()
        for obj in self._list_prefix(prefix).objects:
            # Athena skips empty and hidden objects.
            if obj.size and not obj.name.rpartition("/")[2].startswith(("_", ".")):
                match = _HOUR_IN_NAME.search(obj.name)
                hour = match and to_time_range({unit: int(value) for unit, value in match.groupdict().items()})
                fingerprint = xxhash.xxh3_64_intdigest(f"{obj.name} {obj.version}".encode())
                stats += PrefixStats(1, obj.size, fingerprint, hour or (_CLOUDFRONT_LAUNCH_MS, self._clock()))
        return stats

    def _find_boundary_day(self, pattern: str, newest: bool, prefix: str = "") -> TimeRange | None:
        """Return the oldest or newest day under `prefix`, with one listing for each level of `pattern`."""
        levels = [f"{level}/" for level in pattern.split("/")[:-1]]
        depth = prefix.count("/")
        while depth < len(levels) and not DateFormat(levels[depth]).units:
            prefix, depth = prefix + levels[depth], depth + 1
        units = DateFormat("".join(levels[:depth])).parse_units(prefix)
        if "day" in units or depth == len(levels):
            return to_time_range(units)
        child_format = DateFormat("".join(levels[: depth + 1]))
        children = self._list_prefix(prefix, one_level=True).prefixes
        dated_children = [(time_range, child) for child in children if (time_range := child_format.parse_range(child))]
        for time_range, child in sorted(dated_children, reverse=newest):
            is_projected = ranges_overlap(time_range, self._projected_range)
            if is_projected and (day := self._find_boundary_day(pattern, newest, child)):
                return day
        return None

    def _list_prefix(self, url: str, *, one_level: bool = False) -> PrefixListing:
        # Opening a bucket creates a client, which is not thread-safe in a boto3 session.
        with self._session_lock:
            bucket = self._open_bucket("/".join(url.split("/")[:3]))
        return bucket.list_prefix(url, one_level=one_level)

    def _get_location_template(self) -> str:
        table = self.table
        template = table.is_projected and table.parameters.get("storage.location.template")
        hive_template = table.location + "".join(f"{key}=${{{key}}}/" for key in table.partition_keys)
        return (template or hive_template).rstrip("/") + "/"

    def _get_projected_paths(self) -> list[DateFormat]:
        """Return the partitions' path format for each distribution, or [] if a time does not determine the path."""
        if not self.table.is_projected or not self.time_keys:
            return []
        time_patterns = {key.name: [key.date_format.pattern] for key in self.time_keys}
        paths = [self._get_location_template()]
        for name in self.table.partition_keys:
            enum_values = filter(None, map(str.strip, self.table.get_projection_setting(name, "values").split(",")))
            if values := time_patterns.get(name, list(enum_values)):
                variable = re.compile(re.escape(f"${{{name}}}"), re.IGNORECASE)
                paths = [value.join(variable.split(path)) for path in paths for value in values]
        formats = [DateFormat(path) for path in dict.fromkeys(map(_get_literal_prefix, paths))]
        return formats if formats[0].units[:1] == ["year"] else []

    def _get_projected_range(self) -> TimeRange:
        """Return the range of the partition projection. Athena ignores objects outside it."""
        if not self.time_keys:
            return _ALL_TIME
        key = self.time_keys[0]
        first, _, last = self.table.get_projection_setting(key.name, "range").partition(",")
        first_range, last_range = (key.date_format.parse_range(bound.strip()) or _ALL_TIME for bound in (first, last))
        return first_range[0], last_range[1]


def _get_literal_prefix(template: str) -> str:
    return template.partition("${")[0]


def _get_enclosing_range(ranges: Iterable[TimeRange | None]) -> TimeRange | None:
    known = [time_range for time_range in ranges if time_range]
    return (min(start for start, _ in known), max(end for _, end in known)) if known else None
