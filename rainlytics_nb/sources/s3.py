"""Log objects in S3: listing and reading, parallel prefetching, and discovery of each day's key prefixes."""

import io
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import BinaryIO

import boto3
from botocore import exceptions

from rainlytics_nb.errors import SourceError
from rainlytics_nb.sources.aws import create_client, get_aws_session, get_error_code, translate_aws_errors
from rainlytics_nb.sources.files import is_ignored_file
from rainlytics_nb.sources.objects import LogObject
from rainlytics_nb.threads import InterruptiblePool

MAX_CONCURRENT_REQUESTS = 32
#: The limits of one fetch group. The next group is fetched while one is read, so two are in memory.
GROUP_BYTES = 32 * 1024 * 1024
GROUP_OBJECTS = 4_000

_READ_ATTEMPTS = 3
# boto3 retries a request, but not a failure while streaming its response.
_STREAMING_ERRORS = (exceptions.ResponseStreamingError, exceptions.IncompleteReadError, exceptions.ReadTimeoutError)
# year=2026/month=09/day=01, 2026/09/01 or 2026-09-01.
_DATE_IN_KEY = re.compile(r"(?<!\d)(20\d\d)([-/]|/month=)(\d\d)([-/]|/day=)(\d\d)(?!\d)")
_EPOCH = date(1970, 1, 1)
_MAX_DAY = (date(2100, 1, 1) - _EPOCH).days
_MAX_PAGE_SIZE = 1000
# The S3 console creates an empty object for each directory level, and those sort before a day's first log.
_PROBE_KEY_COUNT = 5


def map_in_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with InterruptiblePool(MAX_CONCURRENT_REQUESTS, thread_name_prefix="rainlytics-s3") as executor:
        return list(executor.map(function, items))


@dataclass(frozen=True)
class PrefixListing:
    objects: list[LogObject] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=list)


class S3Bucket:
    """Read-only access to a bucket. Objects and prefixes are identified by their full s3:// URLs."""

    def __init__(self, url: str, session: boto3.Session | None = None, region: str | None = None) -> None:
        self.name, _, prefix = url.removeprefix("s3://").partition("/")
        if not self.name:
            raise SourceError(f'{url!r} names no bucket. Pass a URL such as "s3://my-logs/rainlytics/".')
        self.root = f"s3://{self.name}/"
        self.url = self.root + prefix
        self.bytes_fetched = self.objects_fetched = 0
        self._counter_lock = threading.Lock()
        self._client = create_client(get_aws_session(session, region), "s3", region)

    def list_prefix(
        self, prefix: str, *, one_level: bool = False, after: str = "", limit: int | None = None
    ) -> PrefixListing:
        """List, in order, the entries that start with `prefix` and sort after the URL `after`."""
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name,
            Prefix=prefix.removeprefix(self.root),
            PaginationConfig={"PageSize": limit},
            **({"Delimiter": "/"} if one_level else {}),
            **({"StartAfter": after.removeprefix(self.root)} if after else {}),
        )
        listing = PrefixListing()
        with translate_aws_errors(f"list {prefix}"):
            for page in pages:
                listing.prefixes.extend(self.root + item["Prefix"] for item in page.get("CommonPrefixes", ()))
                listing.objects.extend(
                    LogObject(self.root + item["Key"], item["Size"], item["ETag"]) for item in page.get("Contents", ())
                )
                if limit and len(listing.objects) + len(listing.prefixes) >= limit:
                    break
        return listing

    def read_object(self, url: str) -> bytes:
        with translate_aws_errors(f"read {url}"):
            for _ in range(_READ_ATTEMPTS - 1):
                with suppress(*_STREAMING_ERRORS):
                    return self._read_once(url)
            return self._read_once(url)

    def _read_once(self, url: str) -> bytes:
        try:
            content: bytes = self._client.get_object(Bucket=self.name, Key=url.removeprefix(self.root))["Body"].read()
        except exceptions.ClientError as error:
            if get_error_code(error) != "NoSuchKey":
                raise
            raise SourceError(
                f"There is no object at {url}. Check the key, or call refresh() if it has just been removed."
            ) from None
        with self._counter_lock:
            self.bytes_fetched += len(content)
            self.objects_fetched += 1
        return content


class ObjectFetcher:
    """Fetches objects into memory in parallel. It is an `ObjectSource` of those fetched and not yet released."""

    def __init__(self, bucket: S3Bucket) -> None:
        self._bucket = bucket
        self._contents: dict[LogObject, bytes] = {}
        self.label = bucket.url
        self.identity = bucket.url.removesuffix("/")

    def list_objects(self) -> list[LogObject]:
        return list(self._contents)

    def open(self, log_object: LogObject) -> BinaryIO:
        return io.BytesIO(self._contents[log_object])

    def get_missing(self, objects: Iterable[LogObject]) -> list[LogObject]:
        return [log_object for log_object in objects if log_object not in self._contents]

    def release(self, objects: Iterable[LogObject]) -> None:
        for log_object in objects:
            del self._contents[log_object]

    def fetch_groups(
        self, objects: Sequence[LogObject], on_progress: Callable[[int], object]
    ) -> Iterator[list[LogObject]]:
        """Yield groups of fetched objects. On an error, yield those already fetched, then raise.

        Ctrl-C raises at once, and the fetched objects stay in memory for the next call.
        """
        stop_event = threading.Event()

        def fetch_object(log_object: LogObject) -> None:
            if log_object in self._contents or stop_event.is_set():
                return
            try:
                self._contents[log_object] = self._bucket.read_object(log_object.name)
            except SourceError:
                stop_event.set()
                raise

        def submit_next_group() -> dict[LogObject, Future[None]]:
            return {log_object: executor.submit(fetch_object, log_object) for log_object in next(groups, [])}

        groups = _split_into_groups(objects)
        with InterruptiblePool(MAX_CONCURRENT_REQUESTS, thread_name_prefix="rainlytics-s3") as executor:
            try:
                next_futures = submit_next_group()
                while next_futures:
                    futures, next_futures = next_futures, submit_next_group()
                    for log_object, future in futures.items():
                        future.result()
                        on_progress(log_object.size)
                    yield [log_object for log_object in futures if log_object in self._contents]
            except SourceError:
                stop_event.set()
                executor.shutdown()
                yield [log_object for log_object in objects if log_object in self._contents]
                raise
            finally:
                stop_event.set()


def _split_into_groups(objects: Iterable[LogObject]) -> Iterator[list[LogObject]]:
    group: list[LogObject] = []
    byte_count = 0
    for log_object in objects:
        if group and (byte_count + log_object.size > GROUP_BYTES or len(group) == GROUP_OBJECTS):
            yield group
            group, byte_count = [], 0
        group.append(log_object)
        byte_count += log_object.size
    yield group


@dataclass(frozen=True)
class KeySeries:
    """Keys that are identical up to their date, and so sort by time. Days are counted from 1970-01-01."""

    stem: str
    separators: tuple[str, str]
    first_day: int
    last_day: int

    def get_prefix(self, day: int) -> str:
        key_date = _EPOCH + timedelta(day)
        return f"{self.stem}{key_date:%Y}{self.separators[0]}{key_date:%m}{self.separators[1]}{key_date:%d}"

    def __contains__(self, url: str) -> bool:
        day = parse_key_day(url)
        return day is not None and url.startswith(self.get_prefix(day))


class BucketLayout:
    """Finds where each day's logs are in a bucket, without listing all of them."""

    def __init__(self, bucket: S3Bucket, today: int) -> None:
        self._bucket = bucket
        self._today = today
        self._series: list[KeySeries] = []
        #: Listed objects that are in no series, by day. The key None has those with no date.
        self._other_objects: dict[int | None, list[LogObject]] = {}
        # "logs" means the directory logs/ and excludes logs-old/. If that is empty, it is a file name prefix.
        directory = bucket.url.removesuffix("/") + "/"
        self._url = directory if bucket.list_prefix(directory, limit=1).objects else bucket.url
        self._discover_series()
        days = [day for series in self._series for day in (series.first_day, series.last_day)]
        days += [day for day in self._other_objects if day is not None]
        #: From the first day that has an object to the last.
        self.days = range(min(days), max(days) + 1) if days else range(0)
        if not days and not self._other_objects:
            raise self._build_no_objects_error()

    def list_objects(self, days: set[int]) -> list[LogObject]:
        """Return the objects whose keys have one of `days`, or no date."""
        prefixes = [
            max(series.get_prefix(day), self._url, key=len)
            for series in self._series
            for day in days
            if series.first_day <= day <= series.last_day
        ]
        listings = map_in_parallel(self._bucket.list_prefix, prefixes)
        objects = [log_object for listing in listings for log_object in filter(self._is_log, listing.objects)]
        objects += [log_object for day in (*days, None) for log_object in self._other_objects.get(day, ())]
        return list(dict.fromkeys(objects))

    def _discover_series(self) -> None:
        """List the first keys, skip to the end of the series that they start, and repeat from there."""
        after, page_size, is_name_prefix = "", 1, not self._url.endswith("/")
        while page := self._bucket.list_prefix(
            self._url, after=after, limit=page_size, one_level=is_name_prefix
        ).objects:
            after, logs = page[-1].name, list(filter(self._is_log, page))
            if len(page) >= page_size and page[-1] in logs[-1:] and (series := self._detect_series(after)):
                first_day = min(parse_key_day(log.name) or series.first_day for log in logs if log.name in series)
                series = replace(series, first_day=first_day, last_day=self._find_last_day(series))
                self._series.append(series)
                logs = [log for log in logs if log.name not in series]
                after = series.get_prefix(series.last_day) + "\U0010ffff"
            for log in logs:
                self._other_objects.setdefault(parse_key_day(log.name), []).append(log)
            page_size = min(4 * page_size, _MAX_PAGE_SIZE)

    def _detect_series(self, url: str) -> KeySeries | None:
        dates = list(_find_dates(url))
        for day, match in dates:
            # A date within the source's own URL may be the date of a copy, which can contain any day's logs.
            if day == dates[-1][0] and match.end() > len(self._url):
                return KeySeries(url[: match.start()], (match[2], match[4]), day, day)
        return None

    def _find_last_day(self, series: KeySeries) -> int:
        """Bisect for the last day of `series`. Most series end today, so probe today and the next day first."""
        low, high = series.last_day, _MAX_DAY
        has_probed_next_day = False
        while low + 1 < high:
            if low < self._today < high:
                probe_day = self._today
            elif low >= self._today and not has_probed_next_day:
                probe_day, has_probed_next_day = low + 1, True
            else:
                probe_day = (low + high) // 2
            prefix = max(series.stem, self._url, key=len)
            listing = self._bucket.list_prefix(prefix, after=series.get_prefix(probe_day), limit=_PROBE_KEY_COUNT)
            url = next((log.name for log in listing.objects if self._is_log(log)), "")
            if url in series and (day := parse_key_day(url) or 0) >= probe_day:
                low = day
            else:
                high = probe_day
        return low

    def _is_log(self, log_object: LogObject) -> bool:
        relative_key = log_object.name[self._url.rfind("/") + 1 :]
        return not log_object.name.endswith("/") and not any(map(is_ignored_file, relative_key.split("/")))

    def _build_no_objects_error(self) -> SourceError:
        parent = self._bucket.url.removesuffix("/").rpartition("/")[0] + "/"
        is_bucket_root = len(parent) < len(self._bucket.root)
        siblings = [] if is_bucket_root else self._bucket.list_prefix(parent, one_level=True, limit=5).prefixes
        suggestion = f" Beside it are {', '.join(siblings)}." if siblings else ""
        return SourceError(
            f"There are no objects under {self._bucket.url}.{suggestion} Check the prefix, which is case-sensitive and "
            "takes no wildcards. CloudFront can take some hours to deliver its first logs."
        )


def parse_key_day(url: str) -> int | None:
    """Return the last date in the key of the object at `url`, as a number of days since 1970-01-01."""
    dates = list(_find_dates(url))
    return dates[-1][0] if dates else None


def _find_dates(url: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield the day number and regex match of each valid date after the bucket name."""
    for match in _DATE_IN_KEY.finditer(url, url.find("/", len("s3://"))):
        try:
            yield (date(int(match[1]), int(match[3]), int(match[5])) - _EPOCH).days, match
        except ValueError:
            continue
