"""Lists and parses the JSON summaries and calendar reports that a Rainlytics deployment stores."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from rainlytics_nb.errors import SourceError
from rainlytics_nb.periods import DAY_MS, HOUR_MS, UNIT_LENGTHS, WEEKDAYS, Calendar, Period
lazy from rainlytics_nb.sources.s3 import S3Bucket, map_in_parallel

SCHEMA_VERSION = 1

SUMMARY_PREFIX, REPORT_PREFIX = "summaries/v1/", "reports/v1/"
_DATE = r"\d{4}-\d\d-\d\d"
_WINDOW_KEY = re.compile(rf"{SUMMARY_PREFIX}[^/]+/(?:daily/({_DATE})|hourly/({_DATE}T\d\d)Z)\.json")
_REPORT_KEY = re.compile(rf"{REPORT_PREFIX}([^/]+)/(day|month|year|week/(?:{'|'.join(WEEKDAYS)}))/({_DATE})\.json")
# This package's reports use "where" for the filters that Rainlytics has no key for.
_FILTER_KEYS = ("includeBots", "botUserAgents", "host", "paths", "countries", "renderedOnly", "where")
_SEARCH_FILTER_KEYS = ("param", "redirectStatuses")


@dataclass(frozen=True)
class LocalObjectStore:
    """A directory. Keys are relative to it and use forward slashes, and a `prefix` ends in a slash."""

    root: Path

    def list_directories(self, prefix: str) -> list[str]:
        """Return the names of the directories directly below `prefix`."""
        return sorted(path.name for path in (self.root / prefix).glob("*/"))

    def list_keys(self, prefix: str) -> list[str]:
        """Return the keys below `prefix`, at any depth."""
        return [path.relative_to(self.root).as_posix() for path in (self.root / prefix).rglob("*.json")]

    def read_objects(self, keys: list[str]) -> list[bytes]:
        try:
            return [(self.root / key).read_bytes() for key in keys]
        except OSError as error:
            raise SourceError(
                f"Can't read {error.filename}: {error.strerror}. Check the path, or call refresh() if it was removed."
            ) from None


class S3ObjectStore:
    # Not a dataclass, which would evaluate the annotation S3Bucket and so import boto3.
    def __init__(self, bucket: S3Bucket, root: str) -> None:
        self.bucket, self.root = bucket, root

    def list_directories(self, prefix: str) -> list[str]:
        return [url.split("/")[-2] for url in self.bucket.list_prefix(self.root + prefix, one_level=True).prefixes]

    def list_keys(self, prefix: str) -> list[str]:
        return [item.name.removeprefix(self.root) for item in self.bucket.list_prefix(self.root + prefix).objects]

    def read_objects(self, keys: list[str]) -> list[bytes]:
        return map_in_parallel(self.bucket.read_object, [self.root + key for key in keys])


@dataclass(frozen=True)
class StoredRollup:
    """One rollup's result for one window or calendar period."""

    key: str
    #: Only the filters that are set. Lists are sorted, since their order does not affect any count.
    filters: Mapping[str, Any]
    limit: int | None
    columns: tuple[str, ...] = ()
    #: None if a report has only the visitor count.
    rows: Sequence[Mapping[str, Any]] | None = None
    #: The additive columns' totals, including the rows beyond `limit`. Only this package's reports store them.
    total: Mapping[str, Any] | None = None
    visitors: int | None = None
    #: Rainlytics merged it from the top rows of shorter windows.
    is_merged: bool = False
    #: It was computed before its period ended, or from logs that cover only part of the period.
    is_incomplete: bool = False

    @property
    def is_truncated(self) -> bool:
        """Whether `limit` may have excluded rows."""
        return self.limit is not None and len(self.rows or ()) >= self.limit


@dataclass(frozen=True)
class SummaryDocument:
    start: int
    end: int
    rollups: Mapping[str, StoredRollup]
    #: Why a report has no result for a rollup, by rollup name.
    unavailable_reasons: Mapping[str, str]
    #: A report's `unit`, `timeZone` and so on. Empty for a summary.
    period: Mapping[str, Any]


@dataclass(frozen=True)
class CatalogEntry:
    """The key and time range of a stored window or report. Only a report has a `period`."""

    key: str
    start: int
    end: int
    period: Period | None = None


class SummaryCatalog:
    """Derives the stored windows and reports from their keys, and reads each document at most once."""

    def __init__(self, store: LocalObjectStore | S3ObjectStore) -> None:
        self._store = store
        self._entries_by_prefix: dict[str, list[CatalogEntry]] = {}
        self._documents: dict[str, SummaryDocument] = {}

    @cached_property
    def rollups(self) -> list[str]:
        return self._store.list_directories(SUMMARY_PREFIX)

    def list_windows(self, rollup: str) -> list[CatalogEntry]:
        return self._list_entries(f"{SUMMARY_PREFIX}{rollup}/") if rollup in self.rollups else []

    def list_reports(self) -> list[CatalogEntry]:
        return self._list_entries(REPORT_PREFIX)

    def read_documents(self, entries: Sequence[CatalogEntry]) -> list[SummaryDocument]:
        unread = {entry.key: entry for entry in entries if entry.key not in self._documents}
        for (key, entry), content in zip(unread.items(), self._store.read_objects(list(unread)), strict=True):
            document = _parse_document(key, content)
            if (document.start, document.end) != (entry.start, entry.end):
                period = Period(document.start, document.end, Calendar.utc())
                raise SourceError(f"{key} covers {period} (UTC), which is not what its name says. Copy it again.")
            self._documents[key] = document
        return [self._documents[entry.key] for entry in entries]

    def _list_entries(self, prefix: str) -> list[CatalogEntry]:
        if prefix not in self._entries_by_prefix:
            self._entries_by_prefix[prefix] = list(_parse_keys(self._store.list_keys(prefix)))
        return self._entries_by_prefix[prefix]


class SingleReportCatalog(SummaryCatalog):
    """One report under any `key`. Its period comes from its content."""

    def __init__(self, store: LocalObjectStore | S3ObjectStore, key: str) -> None:
        super().__init__(store)
        self.rollups = []
        self._documents[key] = document = _parse_document(key, *store.read_objects([key]))
        if not document.period:
            raise SourceError(f"{key} is one summary, not a report. Open the directory that contains summaries/.")
        zone, week_start = document.period.get("timeZone", "UTC"), document.period.get("weekStartsOn", WEEKDAYS[0])
        try:
            calendar = Calendar(ZoneInfo(zone), WEEKDAYS.index(week_start))
        except ZoneInfoNotFoundError, ValueError, TypeError:
            raise SourceError(
                f"{key} has an unknown timeZone or weekStartsOn: {zone!r}, {week_start!r}. Copy it again."
            ) from None
        unit = document.period.get("unit")
        period = Period(document.start, document.end, calendar, unit if unit in tuple(UNIT_LENGTHS) else None)
        self._entries_by_prefix[REPORT_PREFIX] = [CatalogEntry(key, period.start, period.end, period)]


def open_catalog(location: Path | S3Bucket) -> SummaryCatalog:
    """Open a directory, an S3 prefix, or one report's file in either."""
    if not isinstance(location, Path):
        if location.url.endswith(".json"):
            return SingleReportCatalog(S3ObjectStore(location, location.root), location.url.removeprefix(location.root))
        return SummaryCatalog(S3ObjectStore(location, location.url.rstrip("/") + "/"))
    if location.is_dir():
        return SummaryCatalog(LocalObjectStore(location))
    if location.exists():
        return SingleReportCatalog(LocalObjectStore(location.parent), location.name)
    raise SourceError(f"There is no file or directory at {location}. Check the path; a bucket needs the prefix s3://.")


def _parse_keys(keys: Iterable[str]) -> Iterator[CatalogEntry]:
    for key in sorted(keys):
        try:
            if match := _WINDOW_KEY.fullmatch(key):
                start = Calendar.utc().to_epoch_ms(datetime.fromisoformat(match[1] or match[2]))
                yield CatalogEntry(key, start, start + (DAY_MS if match[1] else HOUR_MS))
            elif match := _REPORT_KEY.fullmatch(key):
                unit, _, week_start = match[2].partition("/")
                calendar = Calendar(ZoneInfo(unquote(match[1])), WEEKDAYS.index(week_start or WEEKDAYS[0]))
                start = calendar.to_epoch_ms(date.fromisoformat(match[3]))
                period = Period(start, calendar.add_units(start, unit), calendar, unit)
                yield CatalogEntry(key, period.start, period.end, period)
        except ValueError, ZoneInfoNotFoundError:
            continue  # The date or time zone is invalid, so Rainlytics did not write this key.


def _parse_document(key: str, content: bytes) -> SummaryDocument:
    """Validate and parse a summary or report. Unknown JSON keys are ignored."""
    try:
        body = json.loads(content)
        if (version := body["schemaVersion"]) != SCHEMA_VERSION:
            raise SourceError(
                f"{key} has schemaVersion {version!r}, and this rainlytics_nb reads only {SCHEMA_VERSION}. "
                "Install a newer release."
            )
        return _parse_summary(key, body) if "window" in body else _parse_report(key, body)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise SourceError(
            f"{key} is not a readable summary or report: {cause}. "
            "Copy it again, or have Rainlytics rewrite it with `rainlytics backfill`."
        ) from None


def _parse_summary(key: str, body: Mapping[str, Any]) -> SummaryDocument:
    rollup = _add_rows(_parse_question(key, body["question"]), body)
    if body.get("visitors") is not None:
        rollup = replace(rollup, visitors=int(body["visitors"]["distinct"]))
    return SummaryDocument(*_parse_time_range(body["window"]), {body["question"]["name"]: rollup}, {}, {})


def _parse_report(key: str, body: Mapping[str, Any]) -> SummaryDocument:
    rollups: dict[str, StoredRollup] = {}
    unavailable_reasons = {}
    for section in body["sections"]:
        name, value = section["question"]["name"], section.get("value")
        empty_rollup = _parse_question(key, section["question"])
        is_incomplete = (section.get("source") or {}).get("complete") is False
        rollup = rollups.get(name, replace(empty_rollup, is_incomplete=is_incomplete))
        if value is None or section.get("accuracy") == "unavailable":
            unavailable_reasons[name] = section.get("reason", "unavailable")
        elif rollup.filters != empty_rollup.filters:
            continue  # The same rollup with different filters. Only the first is used.
        elif value["type"] == "rows" and rollup.rows is None:
            rollups[name] = replace(_add_rows(rollup, value), is_merged=section.get("accuracy") == "approximate")
        elif value["type"] == "visitor-count":
            rollups[name] = replace(rollup, visitors=int(value["count"]["distinct"]))
    return SummaryDocument(*_parse_time_range(body["period"]), rollups, unavailable_reasons, body["period"])


def _parse_question(key: str, question: Mapping[str, Any]) -> StoredRollup:
    """Return a rollup without rows, with the filters and limit of a document's "question" object."""
    filters = {
        name: sorted(set(map(str, value))) if isinstance(value, list) else value
        for name in (*_FILTER_KEYS, *(_SEARCH_FILTER_KEYS if question["name"] == "searches" else ()))
        if (value := question.get(name))
    }
    limit = question.get("limit")
    return StoredRollup(key, filters, None if limit is None else int(limit))


def _add_rows(rollup: StoredRollup, table: Mapping[str, Any]) -> StoredRollup:
    rows, total = [dict(row.items()) for row in table["rows"]], dict(table.get("total", {}).items())
    return replace(rollup, columns=tuple(table["columns"]), rows=rows, total=total or None)


def _parse_time_range(period: Mapping[str, Any]) -> tuple[int, int]:
    start, end = (Calendar.utc().to_epoch_ms(datetime.fromisoformat(period[bound])) for bound in ("from", "until"))
    return start, end
