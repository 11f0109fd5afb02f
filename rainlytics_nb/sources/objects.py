"""The interface that a directory or bucket of logs implements for the reader."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO, Protocol

# 2026-09-01-14, 2026/09/01/14 or year=2026/month=09/day=01/hour=14, each with or without the hour.
_DATE_IN_NAME = re.compile(r"(20\d\d)[-/\\](?:month=)?(\d\d?)[-/\\](?:day=)?(\d\d?)\b(?:[-/\\](?:hour=)?(\d\d?)\b)?")


@dataclass(frozen=True)
class LogObject:
    """One stored file. `name` is its resolved path or URL, and `version` changes when its content does."""

    name: str
    size: int
    version: str


class ObjectSource(Protocol):
    @property
    def label(self) -> str:
        """The source as the user specified it, for messages."""

    @property
    def identity(self) -> str:
        """A stable identifier of the location, from which the cache directory is derived."""

    def list_objects(self) -> list[LogObject]:
        """Return the current objects, approximately oldest first."""

    def open(self, log_object: LogObject, /) -> BinaryIO:
        """Return a stream of the stored bytes, which need not be seekable. Raises SourceError on failure."""


def sort_by_date(objects: Iterable[LogObject]) -> list[LogObject]:
    """Sort by the last date in each name, so that several distributions' logs for one day are adjacent."""
    return sorted(objects, key=_get_sort_key)


def _get_sort_key(log_object: LogObject) -> tuple[str, str]:
    dates = _DATE_IN_NAME.findall(log_object.name)
    return "{}{:0>2}{:0>2}{:0>2}".format(*dates[-1]) if dates else "", log_object.name
