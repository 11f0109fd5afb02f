"""How the text in a filter is matched with each kind of stored text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.periods import WEEKDAYS
from rainlytics_nb.sql import quote_literal
from rainlytics_nb.urls import (
    decode_text,
    extract_host,
    extract_path,
    is_url,
    list_path_spellings,
    normalize_host,
    normalize_text,
)

WEEKDAY_NAMES = tuple(day.title() for day in WEEKDAYS)


class Spelling(NamedTuple):
    """A stored value that a filter's text means, in the rows that match `predicate`."""

    text: str
    predicate: str = "TRUE"


@dataclass(frozen=True)
class TextFormat:
    """Text that is stored as it was sent. In each method, `is_whole` is False for a prefix or a substring."""

    def normalize(self, text: str, is_whole: bool) -> str:
        """Return the form of `text` that is shown and saved. A value copied from a result is unchanged."""
        return text

    def list_spellings(self, text: str, is_whole: bool) -> Iterable[Spelling]:
        """Return the stored values, besides itself, that the normalized `text` also means."""
        return [Spelling(normalize_text(text))]


@dataclass(frozen=True)
class EnumFormat(TextFormat):
    """Text from a known list, in any letter case."""

    values: tuple[str, ...]

    def normalize(self, text: str, is_whole: bool) -> str:
        if not is_whole or text in self.values:
            return text
        key = normalize_text(text).strip().casefold()
        return next((value for value in self.values if normalize_text(value).casefold() == key), text)


class PathFormat(TextFormat):
    def normalize(self, text: str, is_whole: bool) -> str:
        return extract_path(text)

    def list_spellings(self, text: str, is_whole: bool) -> Iterable[Spelling]:
        return map(Spelling, list_path_spellings(text))


class HostFormat(TextFormat):
    def normalize(self, text: str, is_whole: bool) -> str:
        # The dot in starts_with("shop.") ends a label, and is not that of a fully qualified name.
        suffix = "." if text.endswith(".") and not is_whole else ""
        return self._normalize_host(text) + suffix or text

    def _normalize_host(self, text: str) -> str:
        return normalize_host(text)


class ReferrerFormat(HostFormat):
    """A host that is stored with its `www.`."""

    def _normalize_host(self, text: str) -> str:
        return extract_host(text)

    def list_spellings(self, text: str, is_whole: bool) -> Iterable[Spelling]:
        domain = text.removeprefix("www.")
        return [Spelling(domain), Spelling(f"www.{domain}")] if is_whole else []


class ParameterFormat(TextFormat):
    """The value of a query parameter, in which `+` is a space."""

    def list_spellings(self, text: str, is_whole: bool) -> Iterable[Spelling]:
        return [Spelling(normalize_text(text)), Spelling(decode_text(text.replace("+", " ")))]


class SubjectFormat(TextFormat):
    """A search term is stored in lower case, a link without its scheme, and any other subject as it was sent."""

    def list_spellings(self, text: str, is_whole: bool) -> Iterable[Spelling]:
        term, is_link = normalize_text(text.strip() if is_whole else text), "event IN ('outbound', 'download')"
        # The engines convert each character alone, without Python's rules for a final sigma and a dotted capital I.
        terms = (term.lower(), "".join(character.lower()[0] for character in term))
        yield Spelling(normalize_text(text))
        yield from (Spelling(term, "event = 'search'") for term in terms)
        path = decode_text(extract_path(text))
        if is_url(text):
            host = normalize_host(text)
            yield from (Spelling(f"{prefix}{host}{path}", is_link) for prefix in ("", "www."))
            yield Spelling(path, f"{is_link} AND host = {quote_literal(host)}")
        else:
            yield Spelling(path, is_link)


class CountryFormat(TextFormat):
    def normalize(self, text: str, is_whole: bool) -> str:
        return text.strip().upper()


class WeekdayFormat(TextFormat):
    def normalize(self, text: str, is_whole: bool) -> str:
        for day in WEEKDAY_NAMES:
            if len(text) >= 3 and day.startswith(text.title()):
                return day
        raise QuestionError(f"There is no weekday {text!r}. {suggest_name(text, WEEKDAY_NAMES)}")
