"""Matchers: the conditions that a filter applies to a dimension's values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from rainlytics_nb.errors import QuestionError


@dataclass(frozen=True)
class Matcher:
    """Matches if `operator` is true for any of `values`. For "any" and "not", `values` are nested matchers."""

    operator: Literal["is", "starts_with", "contains", "at_least", "at_most", "matches", "any", "not"]
    values: tuple[Any, ...]

    def map_values(self, convert: Callable[[str, Any], Any]) -> Matcher:
        if self.operator in ("any", "not"):
            return Matcher(self.operator, tuple(inner.map_values(convert) for inner in self.values))
        return Matcher(self.operator, tuple(convert(self.operator, value) for value in self.values))

    def __str__(self) -> str:
        if self.operator == "not":
            inner = str(self.values[0])
            return f"is not {inner[3:]}" if self.values[0].operator == "is" else f"not ({inner})"
        text = " or ".join("missing" if value is None else str(value) for value in self.values) or "nothing"
        prefixes = {"any": "", "at_least": "is at least ", "at_most": "is at most "}
        return prefixes.get(self.operator, f"{self.operator.replace('_', ' ')} ") + text

    def __repr__(self) -> str:
        """Return the code that builds this matcher."""
        text = ", ".join(map(repr, self.values))
        if self.operator in ("is", "any"):
            return text if len(self.values) == 1 else f"[{text}]"
        return f"rl.{'is_not' if self.operator == 'not' else self.operator}({text})"


def to_matcher(value: object) -> Matcher:
    """Convert a value, or a collection of values or matchers, to a matcher."""
    if isinstance(value, Matcher):
        return value
    items = _flatten_values(value)
    if any(isinstance(item, Matcher) for item in items):
        return Matcher("any", tuple(map(to_matcher, items)))
    return Matcher("is", tuple(items))


def starts_with(*prefixes: str) -> Matcher:
    """Match text that starts with any of `prefixes`. They are literal: `%` and `_` are not wildcards.

    >>> site.where(path=rl.starts_with("/docs/")).overview()
    """
    return Matcher("starts_with", _require_values(prefixes))


def contains(*substrings: str) -> Matcher:
    """Match text that contains any of `substrings`, which are literal.

    >>> site.where(referrer=rl.contains("google")).referrers()
    """
    return Matcher("contains", _require_values(substrings))


def at_least(number: float) -> Matcher:
    """Match this number or more.

    >>> site.where(visit_views=rl.at_least(3)).overview()
    """
    return Matcher("at_least", (number,))


def at_most(number: float) -> Matcher:
    """Match this number or less.

    >>> site.where(visit_length=rl.at_most(10)).overview()
    """
    return Matcher("at_most", (number,))


def is_not(*excluded: object) -> Matcher:
    """Match whatever a value, list or other matcher doesn't, missing values included.

    >>> site.where(path=rl.is_not(rl.starts_with("/blog/"))).pageviews()
    """
    return Matcher("not", (to_matcher(excluded[0] if len(excluded) == 1 else _require_values(excluded)),))


def _flatten_values(value: object) -> list[Any]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        # A value taken from a result may be pd.NA or a NumPy scalar.
        return [None if pd.isna(value) else value.item() if hasattr(value, "item") else value]
    return [*_flatten_values(item) for item in (sorted(value, key=str) if isinstance(value, set) else value)]


def _require_values(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    if not arguments:
        raise QuestionError('A matcher needs at least one value, as in rl.starts_with("/docs/").')
    return tuple(_flatten_values(arguments))
