"""Validation of each setting, whether it comes from a keyword or from the file."""

import ipaddress
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.files import get_cache_directory
from rainlytics_nb.model.channels import CHANNELS
from rainlytics_nb.model.spellings import EnumFormat
from rainlytics_nb.periods import WEEKDAYS
from rainlytics_nb.urls import check_host_pattern, check_path_pattern, extract_path, normalize_host


def validate_setting(name: str, value: object) -> Any:
    """Return `value` converted to the type that `Settings` stores."""
    if name not in _PARSERS:
        raise QuestionError(f"There is no setting {name!r}. {suggest_name(name, [*_PARSERS, 'config'])}")
    try:
        return _PARSERS[name](value)
    except ValueError as error:
        setting = name if name == "secret" else f"{name}={value!r}"
        raise QuestionError(
            f"Invalid setting {setting}: {str(error).removesuffix('.')}" + "." * (str(error)[-1] != "?")
        ) from None


def find_pattern_errors(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message for each pattern in the validated `settings` that can never match."""
    for name, check_pattern in _PATTERN_CHECKS.items():
        for pattern in _list_patterns(name, settings[name]) if name in settings else ():
            try:
                check_pattern(pattern)
            except QuestionError as error:
                yield f"Invalid setting {name}: {error}"


def _list_patterns(name: str, value: Any) -> Iterable[str]:
    if name == "channels":
        # These two affixes are the syntax of the built-in list.
        return (host.removeprefix("=").removesuffix(".*") for _, hosts in value for host in hosts)
    return [value] if isinstance(value, str) else value


def _check_beacon_path(path: str) -> None:
    if wildcard := re.search(r"[*?#]", path):
        raise QuestionError(f"{path!r} must be one path, without {wildcard[0]!r}. Use {path[: wildcard.start()]!r}.")


def _check_parameter_name(name: str) -> None:
    if re.search(r"[?&=#]", name):
        raise QuestionError(f"{name!r} can never match. Give only the parameter's name: 'q' for /search?q=rain.")


def _parse_string(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("it must be text, and not empty")
    return value


def _parse_boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it must be true or false")
    return value


def _parse_status(value: object) -> int:
    if not re.fullmatch(r"\d{3}", str(value)):
        raise ValueError("a status has three digits, such as 302")
    return int(str(value))


def _parse_path(value: object) -> str:
    return _parse_path_prefix(value).rstrip()


def _parse_path_prefix(value: object) -> str:
    """A prefix can end in a space: under Rainlytics' rules, /c++ is stored as "/c  "."""
    if not (path := extract_path(_parse_string(value).lstrip())).startswith("/"):
        raise ValueError('a path starts with "/"')
    return path


def _parse_network(value: object) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    network = ipaddress.ip_network(_parse_string(value).strip(), strict=False)
    if isinstance(network, ipaddress.IPv6Network) and (address := network.network_address.ipv4_mapped):
        return ipaddress.IPv4Network((address, network.prefixlen - 96))
    return network


def _build_list_parser(parse: Callable[[object], Any]) -> Callable[[object], tuple[Any, ...]]:
    def parse_items(value: object) -> tuple[Any, ...]:
        items = value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
        return tuple(map(parse, sorted(items, key=str) if isinstance(items, set) else items))

    return parse_items


def _build_choice_parser(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (choice := _parse_string(value).strip().lower()) not in choices:
            raise ValueError(f"unknown value. {suggest_name(value, choices)}")
        return choice

    return parse


def _parse_time_zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(value))
    except ZoneInfoNotFoundError, ValueError, OSError:
        normalized = str(value).strip().lower().replace(" ", "_")
        zones = sorted(available_timezones())
    if matches := [zone for zone in zones if zone.lower() == normalized]:
        return ZoneInfo(matches[0])
    hint = suggest_name(value, [zone for zone in zones if zone.lower().endswith(f"/{normalized}")] or zones)
    raise ValueError(f"unknown time zone. {hint if len(hint) < 200 else 'Use a name such as Europe/London'}")


_parse_networks = _build_list_parser(_parse_network)
_parse_hosts = _build_list_parser(lambda host: normalize_host(_parse_string(host)))


def _parse_channels(value: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, Mapping):
        raise ValueError('it maps each channel to its hosts, as in {"Social": ["forum.example"]}')
    # A channel's host always matches its subdomains.
    return tuple(
        (
            EnumFormat(CHANNELS).normalize(_parse_string(channel), is_whole=True),
            tuple(host.removeprefix("*.") for host in _parse_hosts(hosts)),
        )
        for channel, hosts in value.items()
    )


def _parse_cache_directory(value: object) -> Path | None:
    if isinstance(value, bool):
        return get_cache_directory() if value else None
    if not isinstance(value, str | os.PathLike):
        raise ValueError("it must be a directory, or false to keep nothing on disk")
    return Path(value).expanduser().resolve()


_PARSERS: dict[str, Callable[[object], Any]] = {
    "tz": _parse_time_zone,
    "week_starts_on": _build_choice_parser(*WEEKDAYS),
    "now": lambda value: value,  # Parsed later, in the site's own time zone.
    "rules": _build_choice_parser("people", "rainlytics"),
    "beacon_path": _parse_path,
    "search_param": _parse_string,
    "search_paths": _build_list_parser(_parse_path_prefix),
    "redirect_statuses": _build_list_parser(_parse_status),
    "hosts": _parse_hosts,
    "own_hosts": _parse_hosts,
    "bot_agents": _build_list_parser(_parse_string),
    "ignore_addresses": _parse_networks,
    "trusted_proxies": _parse_networks,
    "ignore_paths": _build_list_parser(_parse_path),
    "channels": _parse_channels,
    "secret": _parse_string,
    "cache": _parse_cache_directory,
    "progress": _parse_boolean,
}
SETTING_NAMES = tuple(_PARSERS)
_PATTERN_CHECKS: dict[str, Callable[[str], None]] = {
    **dict.fromkeys(("ignore_paths", "search_paths"), check_path_pattern),
    **dict.fromkeys(("hosts", "own_hosts", "channels"), check_host_pattern),
    "beacon_path": _check_beacon_path,
    "search_param": _check_parameter_name,
}
