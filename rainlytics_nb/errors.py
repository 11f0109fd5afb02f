"""The exception hierarchy, and phrases that messages share. Each message names the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches

from rainlytics_nb.text import escape_control_characters


class RainlyticsError(Exception):
    """Base class of the errors that this package raises."""

    def __str__(self) -> str:
        # A message can quote text from the logs, as a SQL engine's conversion error does.
        return escape_control_characters(super().__str__())


# Not a TypeError: pandas catches those and retries by slower routes that would do the sum after all.
class NonAdditiveError(RainlyticsError):
    """Distinct counts or rates were summed."""


class QuestionError(RainlyticsError):
    """A name, period, filter or setting is invalid, or the query has no meaning."""


class MissingFieldError(RainlyticsError):
    """The query requires a field that the logs lack."""


class SourceError(RainlyticsError):
    """The logs can't be found or read."""


class BudgetError(RainlyticsError):
    """The query would cost more than the site's remaining budget."""


def suggest_name(name: object, known: Iterable[str]) -> str:
    """Return a sentence that names the closest match in `known`, or lists all of them if none is close."""
    names = list(known)
    by_lower_case = {known_name.lower(): known_name for known_name in names}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from {', '.join(names)}." if names else "There are none to choose from."


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
