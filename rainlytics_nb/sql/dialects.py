"""SQL whose syntax or result differs between DuckDB and Athena."""

import string
from abc import ABC, abstractmethod
from collections.abc import Callable
from urllib.parse import quote

from rainlytics_nb.sql.expressions import build_case, build_if, contains
from rainlytics_nb.sql.quoting import quote_literal

# The patterns avoid (?i), with which Trino case-folds all of Unicode for each character class.
_HEX = "[0-9a-fA-F]"
_TAIL = f"%[89abAB]{_HEX}"  # A UTF-8 continuation byte.
# The escapes of one character in valid UTF-8. The engines decode all other escapes differently.
_VALID_ESCAPES = (
    rf"%[0-7]{_HEX}|%(?:[cC][2-9a-fA-F]|[dD]{_HEX}){_TAIL}"
    rf"|%[eE](?:0%[abAB]{_HEX}|[1-9abcefABCEF]{_TAIL}|[dD]%[89]{_HEX}){_TAIL}"
    rf"|%[fF](?:0%[9abAB]{_HEX}|[1-3]{_TAIL}|4%8{_HEX}){_TAIL}{_TAIL}"
)
_DECODABLE = rf"\A(?:[^%]|{_VALID_ESCAPES})*\z"
# Tested first, because it is twice as fast as _DECODABLE and rarely matches.
_NON_ASCII_ESCAPE = r"%(?:[^0-7]|[0-7][^0-9a-fA-F]|[0-7]?\z)"


class Dialect(ABC):
    """Each method returns SQL that gives the same result on every engine."""

    #: Whether a CTE may be referenced twice. Athena would scan, and bill, the logs again.
    can_reuse_steps: bool
    #: A pattern for the end of a word of ASCII letters, digits and underscores.
    word_end: str

    def decoded(self, text: str) -> str:
        """Percent-decode `text` once, leaving `+` unchanged. Text with an invalid escape is not decoded."""
        is_invalid = build_if(self.matches(text, _NON_ASCII_ESCAPE), f"NOT {self.matches(text, _DECODABLE)}", "FALSE")
        return build_case([(f"NOT {contains(text, '%')}", text), (is_invalid, text)], self._decode_url(text))

    def decode_valid_escapes(self, text: str) -> str:
        """Percent-decode `text` once, leaving `+` and each invalid escape unchanged."""
        # The replacement doubles the percent sign of an invalid escape only.
        doubled = self.replaced(text, f"({_VALID_ESCAPES})|(%)", r"\1\2\2")
        return self._decode_url(f"replace({doubled}, '%%', '%25')")

    def quote_text(self, text: str) -> str:
        """Quote a constant that may have non-ASCII characters, in the form that the engine parses fastest."""
        return quote_literal(text)

    def count_distinct(self, value: str, predicate: str, is_split: bool) -> str:
        """Count the distinct bigint values in rows that match `predicate`. `is_split` means the query has groups."""
        # With FILTER, DuckDB would hash every row's value before discarding most of them.
        return f"count(DISTINCT {value if predicate == 'TRUE' else build_if(predicate, value)})"

    @abstractmethod
    def _decode_url(self, text: str) -> str: ...

    @abstractmethod
    def normalize_unicode(self, text: str) -> str:
        """Convert `text` to Unicode's composed form, NFC."""

    @abstractmethod
    def zip_arrays(self, first: str, second: str, build_item: Callable[[str, str], str]) -> str:
        """Compute an array from the pairs of items in two arrays of equal length."""

    @abstractmethod
    def matches(self, text: str, pattern: str) -> str:
        """Test whether the regular expression `pattern` matches anywhere in `text`."""

    @abstractmethod
    def replaced(self, text: str, pattern: str, replacement: str) -> str:
        r"""Replace every match of `pattern`. In `replacement`, `\1` and `\2` refer to its groups."""

    @abstractmethod
    def quotient(self, dividend: str, divisor: int) -> str:
        """Integer division of a non-negative `dividend`."""

    @abstractmethod
    def to_timestamp(self, milliseconds: str) -> str:
        """Convert epoch milliseconds to a timestamp without a time zone."""

    @abstractmethod
    def sha256(self, text: str) -> str:
        """Compute the digest in upper-case hexadecimal."""

    @abstractmethod
    def from_hex(self, digits: str) -> str:
        """Parse up to 15 hexadecimal digits as a bigint."""

    @abstractmethod
    def hash_text(self, text: str) -> str:
        """Compute a fast bigint hash. Use it only for random ids: DuckDB's hash often collides on similar text."""

    @abstractmethod
    def lag_ignoring_nulls(self, value: str, window: str) -> str:
        """Select the last non-NULL `value` on an earlier row. `value` must not decrease along `window`."""

    @abstractmethod
    def percentile(self, value: str, percent: int, predicate: str) -> str:
        """Compute the exact nearest-rank percentile of `value` over the rows that match `predicate`."""

    @abstractmethod
    def build_unnest(self, source: str, array: str, item: str, position: str) -> str:
        """Build a SELECT with a row for each `item` of `array`, and its 1-based `position`."""

    @abstractmethod
    def find_last(self, array: str, predicate: str) -> str:
        """Select the last `item` of `array` for which `predicate` is true, or NULL."""


class DuckDBDialect(Dialect):
    can_reuse_steps = True
    word_end = r"\b"

    def quote_text(self, text: str) -> str:
        # DuckDB's Python client tokenizes SQL slowly unless it is all ASCII.
        if text.isascii():
            return quote_literal(text)
        return self._decode_url(quote_literal(quote(text, safe=string.punctuation.replace("%", " "))))

    def normalize_unicode(self, text: str) -> str:
        # nfc_normalize stops at a NUL, so the noncharacter U+FDD0 stands in for it.
        return f"replace(nfc_normalize(replace({text}, chr(0), chr(64976))), chr(64976), chr(0))"

    def zip_arrays(self, first: str, second: str, build_item: Callable[[str, str], str]) -> str:
        return f"list_transform({first}, lambda item, item_index: {build_item('item', f'{second}[item_index]')})"

    def _decode_url(self, text: str) -> str:
        return f"url_decode({text})"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, {self.quote_text(pattern)})"

    def replaced(self, text: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({text}, {self.quote_text(pattern)}, {self.quote_text(replacement)}, 'g')"

    def quotient(self, dividend: str, divisor: int) -> str:
        return f"(({dividend}) // {divisor})"

    def to_timestamp(self, milliseconds: str) -> str:
        return f"epoch_ms({milliseconds})"

    def sha256(self, text: str) -> str:
        return f"upper(sha256({text}))"

    def from_hex(self, digits: str) -> str:
        return f"CAST('0x' || {digits} AS bigint)"

    def hash_text(self, text: str) -> str:
        return build_if(f"{text} IS NOT NULL", f"CAST(hash({text}) >> 1 AS bigint)")

    def lag_ignoring_nulls(self, value: str, window: str) -> str:
        return f"lag({value} IGNORE NULLS) OVER ({window})"

    def percentile(self, value: str, percent: int, predicate: str) -> str:
        return f"quantile_disc({value}, {percent / 100}) FILTER (WHERE {predicate})"

    def build_unnest(self, source: str, array: str, item: str, position: str) -> str:
        return f"SELECT *, unnest({array}) AS {item}, generate_subscripts({array}, 1) AS {position} FROM {source}"

    def find_last(self, array: str, predicate: str) -> str:
        return f"list_filter({array}, lambda item: {predicate})[-1]"


class AthenaDialect(Dialect):
    can_reuse_steps = False
    # Trino's \b takes any Unicode letter for part of the word.
    word_end = "(?![0-9A-Za-z_])"

    def normalize_unicode(self, text: str) -> str:
        return f"normalize({text}, NFC)"

    def zip_arrays(self, first: str, second: str, build_item: Callable[[str, str], str]) -> str:
        return f"zip_with({first}, {second}, (item, other_item) -> {build_item('item', 'other_item')})"

    def _decode_url(self, text: str) -> str:
        # Without try(), an error fails the query even in a CASE branch that is not taken: Trino may evaluate it.
        return f"try(url_decode(replace({text}, '+', '%2B')))"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_like({text}, {quote_literal(pattern)})"

    def replaced(self, text: str, pattern: str, replacement: str) -> str:
        replacement = "\\$".join(part.replace("\\", "$") for part in replacement.split("$"))
        return f"regexp_replace({text}, {quote_literal(pattern)}, {quote_literal(replacement)})"

    def quotient(self, dividend: str, divisor: int) -> str:
        return f"(({dividend}) / {divisor})"

    def to_timestamp(self, milliseconds: str) -> str:
        # date_add takes a 32-bit amount, so add the days and the remainder separately.
        day = f"date_add('day', ({milliseconds}) / 86400000, TIMESTAMP '1970-01-01 00:00:00.000')"
        return f"date_add('millisecond', ({milliseconds}) % 86400000, {day})"

    def sha256(self, text: str) -> str:
        return f"to_hex(sha256(to_utf8({text})))"

    def from_hex(self, digits: str) -> str:
        return f"from_base({digits}, 16)"

    def hash_text(self, text: str) -> str:
        return f"from_big_endian_64(xxhash64(to_utf8({text})))"

    def lag_ignoring_nulls(self, value: str, window: str) -> str:
        return f"max({value}) OVER ({window} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"

    def percentile(self, value: str, percent: int, predicate: str) -> str:
        filter_clause = f"FILTER (WHERE ({predicate}) AND {value} IS NOT NULL)"
        rank = f"greatest(1, (count(*) {filter_clause} * {percent} + 99) / 100)"
        return f"element_at(array_sort(array_agg({value}) {filter_clause}), {rank})"

    def build_unnest(self, source: str, array: str, item: str, position: str) -> str:
        return f"SELECT * FROM {source} CROSS JOIN UNNEST({array}) WITH ORDINALITY AS items ({item}, {position})"

    def find_last(self, array: str, predicate: str) -> str:
        return f"element_at(filter({array}, item -> {predicate}), -1)"
