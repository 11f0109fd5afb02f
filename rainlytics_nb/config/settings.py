"""A site's settings, validated once when it is opened."""

import ipaddress
import math
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

from rainlytics_nb.config.file import ConfigFile
from rainlytics_nb.config.values import find_pattern_errors, validate_setting
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.files import get_cache_directory
from rainlytics_nb.model.rules import DEFAULT_BEACON_PATH
from rainlytics_nb.periods import WEEKDAYS, Calendar, PeriodLike, parse_instant

type Network = ipaddress.IPv4Network | ipaddress.IPv6Network

#: The log field without which each setting has no effect.
SETTING_FIELDS = frozendict(ignore_addresses="c_ip", bot_agents="cs_user_agent", trusted_proxies="x_forwarded_for")
#: Every level adds to these, so that setting one never exposes what another hides.
_CUMULATIVE_SETTINGS = ("ignore_paths", "ignore_addresses")


class SettingKeywords(TypedDict, total=False):
    """The settings as keyword arguments. The settings page of the docs describes each."""

    tz: str | ZoneInfo
    week_starts_on: str
    now: PeriodLike
    rules: str
    beacon_path: str
    search_param: str
    search_paths: str | Iterable[str]
    redirect_statuses: Iterable[int]
    hosts: str | Iterable[str]
    own_hosts: str | Iterable[str]
    bot_agents: str | Iterable[str]
    ignore_addresses: str | Iterable[str]
    trusted_proxies: str | Iterable[str]
    ignore_paths: str | Iterable[str]
    channels: Mapping[str, str | Iterable[str]]
    secret: str
    cache: str | os.PathLike[str] | bool
    progress: bool
    config: str | os.PathLike[str] | bool | ConfigFile


@dataclass(frozen=True)
class Settings:
    tz: ZoneInfo = ZoneInfo("UTC")  # noqa: RUF009
    week_starts_on: str = "monday"
    now: int | None = None
    rules: str = "people"
    beacon_path: str = DEFAULT_BEACON_PATH
    search_param: str = "q"
    search_paths: tuple[str, ...] = ()
    redirect_statuses: tuple[int, ...] = ()
    #: The site's hosts. If empty, every host in the logs is included.
    hosts: tuple[str, ...] = ()
    own_hosts: tuple[str, ...] = ()
    bot_agents: tuple[str, ...] = ()
    ignore_addresses: tuple[Network, ...] = field(default=(), repr=False)
    trusted_proxies: tuple[Network, ...] = field(default=(), repr=False)
    ignore_paths: tuple[str, ...] = ()
    channels: tuple[tuple[str, tuple[str, ...]], ...] = ()
    secret: str | None = field(default=None, repr=False)
    #: None keeps everything in memory.
    cache: Path | None = field(default_factory=get_cache_directory)
    progress: bool = True
    #: None for `config=False`. The file need not exist yet.
    config: ConfigFile | None = None
    #: The file's patterns that can never match. They are not raised, which would stop its scheduled alerts and reports.
    pattern_errors: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def from_keywords(cls, arguments: Mapping[str, Any], *, counts_by_file: bool = True) -> Settings:
        """Keywords override the site's table in the file, which overrides the file's top level.

        `ignore_paths` and `ignore_addresses` are combined instead.
        If `counts_by_file` is False, only `cache` and `progress` are read from the file.
        """
        keywords = {name: value for name, value in arguments.items() if value is not None}
        file = ConfigFile.find(keywords.pop("config", None))
        levels = [
            {name: value for name, value in level.items() if counts_by_file or name in ("cache", "progress")}
            for level in (file.load().settings_by_level if file else ())
        ]
        *stored, given = (
            {name: validate_setting(name, value) for name, value in level.items()} for level in (*levels, keywords)
        )
        if error := next(find_pattern_errors(given), None):
            raise QuestionError(error)
        values: dict[str, Any] = {}
        for name, value in (item for level in (*stored, given) for item in level.items()):
            is_cumulative = name in _CUMULATIVE_SETTINGS
            values[name] = tuple(dict.fromkeys((*values.get(name, ()), *value))) if is_cumulative else value
        values["pattern_errors"] = tuple(find_pattern_errors(values))
        values["config"] = file
        if "now" in values:
            now = values.pop("now")
            settings = cls(**values)
            values["now"] = parse_instant(now, settings.calendar, settings.get_current_time())
        return cls(**values)

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.tz, WEEKDAYS.index(self.week_starts_on))

    def get_current_time(self) -> int:
        """Return `now`, or else the end of the current minute, so that repeating "24h" gives the same query."""
        return math.ceil(time.time() / 60) * 60_000 if self.now is None else self.now
