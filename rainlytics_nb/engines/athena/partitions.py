"""A table's time partition keys: their date formats, and the predicate that selects a time range."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from dateutil.relativedelta import relativedelta

from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.periods import HOUR_MS
from rainlytics_nb.sources.glue import INTEGER_TYPES, GlueTable
from rainlytics_nb.sql import is_in, quote_identifier, quote_literal
from rainlytics_nb.sql.expressions import build_and, build_or

_UNITS = ("year", "month", "day", "hour")
_JAVA_PLACEHOLDERS = {"yyyy": "{year:04}", "MM": "{month:02}", "dd": "{day:02}", "HH": "{hour:02}"}
_JAVA_FORMAT = re.compile(r"(?:yyyy|MM|dd|HH|'T'|[-/_. ])+")
_DATE = re.compile(r"20\d\d([-/]?)[01]\d\1[0-3]\d(?:([-/_ T]?)[0-2]\d)?")
_PLACEHOLDER = re.compile(r"\{(year|month|day|hour):0(\d)\}")


@dataclass(frozen=True)
class DateFormat:
    """A pattern with placeholders for the units of a UTC time, such as `{year:04}/{month:02}`."""

    pattern: str

    @property
    def units(self) -> list[str]:
        return [unit for unit, _ in _PLACEHOLDER.findall(self.pattern)]

    def format_time(self, time_ms: int) -> str:
        timestamp = datetime.fromtimestamp(time_ms // 1000, UTC)
        return _PLACEHOLDER.sub(lambda match: str(getattr(timestamp, match[1])).zfill(int(match[2])), self.pattern)

    def truncate_before(self, unit: str) -> DateFormat:
        return DateFormat(self.pattern.partition(f"{{{unit}:")[0])

    def parse_units(self, text: str) -> dict[str, int]:
        """Return the value of each unit in `text`, or an empty dict if `text` does not match."""
        prefix, *tokens = _PLACEHOLDER.split(self.pattern)
        regex = re.escape(prefix) + "".join(
            (r"(\d\d?)" if width == "1" else rf"(\d{{{width}}})") + re.escape(separator)
            for width, separator in zip(tokens[1::3], tokens[2::3], strict=True)
        )
        match = re.fullmatch(regex, text)
        return dict(zip(self.units, map(int, match.groups()), strict=True)) if match else {}

    def parse_range(self, text: str) -> TimeRange | None:
        return to_time_range(self.parse_units(text))


def to_time_range(units: Mapping[str, int]) -> TimeRange | None:
    """Return the year, month, day or hour that `units` specifies, or None if it is not a valid time."""
    if "year" not in units:
        return None
    try:
        start = datetime(units["year"], units.get("month", 1), units.get("day", 1), units.get("hour", 0), tzinfo=UTC)
        end = start + relativedelta(**{f"{max(units, key=_UNITS.index)}s": 1})
    except ValueError:
        return None
    return int(start.timestamp()) * 1000, int(end.timestamp()) * 1000


@dataclass(frozen=True)
class TimeKey:
    """A partition key whose values are part of a time."""

    name: str
    type: str
    date_format: DateFormat

    def build_predicate(self, values: Sequence[str]) -> str:
        """Return a predicate on the uncast column that matches `values`, and may match the values between them."""
        column = quote_identifier(self.name)
        if self.type in INTEGER_TYPES:
            low, high = str(min(map(int, values))), str(max(map(int, values)))
        elif ":01}" in self.date_format.pattern:
            # Unpadded numbers do not sort as text: '10' is between '1' and '2'.
            return is_in(column, dict.fromkeys(values))
        else:
            prefix = "DATE " if self.type == "date" else ""
            low, high = prefix + quote_literal(min(values)), prefix + quote_literal(max(values))
        return f"{column} = {low}" if low == high else f"{column} BETWEEN {low} AND {high}"


def get_time_keys(table: GlueTable) -> list[TimeKey]:
    """Return the keys that specify the year and then each finer unit, up to the first unit that has no key."""
    all_keys = (TimeKey(name, type_, _infer_date_format(table, name)) for name, type_ in table.partition_keys.items())
    candidates = [key for key in all_keys if key.date_format.units]
    keys: list[TimeKey] = []
    for candidate in sorted(candidates, key=lambda key: _UNITS.index(key.date_format.units[0])):
        units = tuple(unit for key in (*keys, candidate) for unit in key.date_format.units)
        if units == _UNITS[: len(units)]:
            keys.append(candidate)
    return keys


def build_partition_predicate(keys: Sequence[TimeKey], ranges: Sequence[TimeRange]) -> str:
    """Return a predicate that selects exactly the partitions that overlap `ranges`."""
    if not keys:
        return "TRUE"
    hours_by_range = (range(start, end, HOUR_MS) for start, end in ranges)
    partitions_by_range = [
        list(dict.fromkeys(tuple(key.date_format.format_time(hour) for key in keys) for hour in hours))
        for hours in hours_by_range
    ]
    # Athena guarantees pruning only for simple predicates on uncast columns, so those are added to the exact one.
    bounds = [
        key.build_predicate([partition[index] for partitions in partitions_by_range for partition in partitions])
        for index, key in enumerate(keys)
    ]
    exact = build_or(term for partitions in partitions_by_range for term in _build_disjuncts(keys, partitions))
    return build_and([*bounds, exact])


def _build_disjuncts(keys: Sequence[TimeKey], partitions: Iterable[tuple[str, ...]]) -> list[str]:
    """Return OR terms for consecutive `partitions`. Adjacent values with equal subpartitions share their terms."""
    key, *finer_keys = keys
    if not finer_keys:
        return [key.build_predicate([partition[0] for partition in partitions])]
    terms_by_value = {
        value: _build_disjuncts(finer_keys, [partition[1:] for partition in group])
        for value, group in groupby(partitions, lambda partition: partition[0])
    }
    groups = groupby(terms_by_value, terms_by_value.__getitem__)
    predicates = ((key.build_predicate(list(values)), terms) for terms, values in groups)
    return [f"{predicate} AND {term}" for predicate, terms in predicates for term in terms]


def _infer_date_format(table: GlueTable, key_name: str) -> DateFormat:
    """The pattern is empty if the key's values are not times."""
    if table.get_projection_setting(key_name, "type").lower() == "date":
        java_format = table.get_projection_setting(key_name, "format")
        pattern = re.sub("|".join(_JAVA_PLACEHOLDERS), lambda match: _JAVA_PLACEHOLDERS[match[0]], java_format)
        return DateFormat(pattern.replace("'", "") if _JAVA_FORMAT.fullmatch(java_format) else "")
    index = list(table.partition_keys).index(key_name)
    values = [partition[index] for partition, _ in table.registered_partitions]
    values = values or table.get_projection_setting(key_name, "values").split(",")
    if key_name in _UNITS and all(re.fullmatch(r"\d{0,4}", value.strip()) for value in values):
        min_width = min(len(value.strip()) for value in values)
        width = 4 if key_name == "year" else int(table.get_projection_setting(key_name, "digits") or min_width or 1)
        return DateFormat(f"{{{key_name}:0{width}}}")
    if all(map(_DATE.fullmatch, values)) and (match := _DATE.fullmatch(values[0])):
        hour = "" if match[2] is None else f"{match[2]}{{hour:02}}"
        return DateFormat(match[1].join(["{year:04}", "{month:02}", "{day:02}"]) + hour)
    return DateFormat("")
