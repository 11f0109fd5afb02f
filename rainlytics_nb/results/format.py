"""Text formatting of measures, labels and calls."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache
from keyword import iskeyword
from typing import Any

import pandas as pd
lazy from babel.numbers import get_currency_symbol

from rainlytics_nb.model.goals import get_currency_decimals
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.results.metadata import MeasureColumn
from rainlytics_nb.text import escape_control_characters

MISSING_TEXT = "–"
MISSING_LABEL = "(none)"
MAX_DISPLAY_ROWS = 100

# Other currencies are written with their code, as in "CAD 5.00".
_CURRENCIES_WITH_SYMBOL = ("EUR", "GBP", "INR", "JPY", "USD")
# Control characters, bidirectional overrides and noncharacters.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)


def format_measure(value: Any, column: MeasureColumn, currency: str | None = None) -> str:
    if pd.isna(value):
        return MISSING_TEXT
    if column.name.endswith("_change") and column.base_name:
        return f"{value:+z,.1f}{' pts' if column.unit is Unit.POINTS else '%'}"
    match column.unit:
        case Unit.COUNT:
            return f"{value:,.0f}" if value == int(value) else f"{value:,.1f}"
        case Unit.PERCENT:
            return f"{value:,.2f}%" if 0 < abs(value) < 1 else f"{value:,.1f}%"
        case Unit.SECONDS:
            minutes, seconds = divmod(round(value), 60)
            return f"{minutes:,}m {seconds:02}s" if minutes else f"{seconds}s"
        case Unit.MILLISECONDS:
            return f"{value:,.0f} ms"
        case Unit.RATIO:
            return f"{value:,.2f}"
    if currency:
        return f"{'-' if value < 0 else ''}{_get_prefix(currency)}{abs(value):,.{get_currency_decimals(currency)}f}"
    return f"{value:,.3f}".rstrip("0").rstrip(".") if abs(value) < 1e15 else f"{value:.3g}"


@cache
def _get_prefix(currency: str) -> str:
    return get_currency_symbol(currency, "en") if currency in _CURRENCIES_WITH_SYMBOL else f"{currency} "


def format_difference(count: float) -> str:
    """Format `count` with its sign. Zero gives an empty string."""
    return f"{count:+,.0f}".replace("-", "−") if count else ""


def format_list(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def format_call(function: str, arguments: Iterable[object], keywords: Mapping[str, object]) -> str:
    """Format a call as Python source. Values go through `repr`, so text from the logs can only be a string literal."""
    keyword_arguments = (
        f"{name}={value!r}" if name.isidentifier() and not iskeyword(name) else f"**{ {name: value}!r}"
        for name, value in keywords.items()
    )
    return f"{function}({', '.join([*map(repr, arguments), *keyword_arguments])})"


def format_period(start: pd.Timestamp, granularity: str) -> str:
    if granularity == "quarter":
        return f"{start.year}-Q{start.quarter}"
    if granularity == "hour":
        return start.strftime("%Y-%m-%d %H:%M %Z" if is_ambiguous_time(start) else "%Y-%m-%d %H:%M")
    return start.strftime({"month": "%Y-%m", "year": "%Y"}.get(granularity, "%Y-%m-%d"))


def is_ambiguous_time(time: datetime) -> bool:
    """Return True if the local time of `time` occurs twice in its zone, as it does when daylight saving time ends."""
    local = datetime.combine(time.date(), time.time(), time.tzinfo)
    return local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()


def format_label(label: Any) -> str:
    """Format a value from the logs, escaping unprintable characters."""
    if is_missing(label):
        return MISSING_LABEL
    return escape_control_characters(str(label), _UNPRINTABLE)
