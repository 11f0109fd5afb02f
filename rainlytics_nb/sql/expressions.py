"""SQL expressions with the same syntax and result on both engines."""

import re
from collections.abc import Collection, Iterable

from rainlytics_nb.periods import merge_intervals
from rainlytics_nb.sql.quoting import is_in, quote_literal
from rainlytics_nb.urls import list_path_spellings


def build_and(predicates: Iterable[str]) -> str:
    return " AND ".join(f"({predicate})" for predicate in dict.fromkeys(predicates)) or "TRUE"


def build_or(predicates: Iterable[str]) -> str:
    return f"({' OR '.join(f'({predicate})' for predicate in dict.fromkeys(predicates)) or 'FALSE'})"


def is_in_time_ranges(ranges: Iterable[tuple[int, int]]) -> str:
    """Test whether `time_ms` is in any of the half-open `ranges`."""
    return build_or(f"time_ms >= {start} AND time_ms < {end}" for start, end in merge_intervals(ranges))


def coalesce_false(predicate: str) -> str:
    return f"coalesce({predicate}, FALSE)"


def build_if(predicate: str, value: str, default: str = "NULL") -> str:
    return build_case([(predicate, value)], default)


def build_case(cases: Iterable[tuple[str, str]], default: str = "NULL") -> str:
    """Build a CASE expression from (predicate, value) pairs."""
    branches = " ".join(f"WHEN {predicate} THEN {value}" for predicate, value in cases)
    return f"CASE {branches} ELSE {default} END" if branches else default


def starts_with(text: str, prefix: str) -> str:
    return f"starts_with({text}, {quote_literal(prefix)})"


def contains(text: str, substring: str) -> str:
    return f"strpos({text}, {quote_literal(substring)}) > 0"


def matches_path(path: str, pattern: str) -> str:
    """Test whether `path` matches `pattern`, in which `*` stays within one segment or, at the end, is anything."""
    is_prefix = pattern.endswith("*")
    if "*" in pattern.rstrip("*"):
        return _matches_regex(path, build_path_regex(pattern) + ("" if is_prefix else r"\z"))
    spellings = list_path_spellings(pattern.rstrip("*"))
    return build_or(starts_with(path, prefix) for prefix in spellings) if is_prefix else is_in(path, spellings)


def build_path_regex(pattern: str) -> str:
    """Build an unanchored regular expression, with no capturing group, for `pattern` without its final `*`."""

    def translate_segment(segment: str) -> str:
        return "[^/]+" if segment == "*" else "[^/]*".join(map(_escape_regex, segment.split("*")))

    spellings = list_path_spellings(pattern.rstrip("*"))
    return f"(?:{'|'.join('/'.join(map(translate_segment, spelling.split('/'))) for spelling in spellings)})"


def matches_host(host: str, patterns: Collection[str]) -> str:
    """Test whether the normalized `host` matches any of `patterns`.

    `*.example.com` also matches `example.com`, because that is the normalized form of `www.example.com`.
    """
    is_listed = is_in(host, [pattern.removeprefix("*.") for pattern in patterns])
    suffixes = "|".join(_escape_regex(pattern[1:]) for pattern in patterns if pattern.startswith("*."))
    return build_or([is_listed, _matches_regex(host, rf".+(?:{suffixes})\z")]) if suffixes else is_listed


def _matches_regex(text: str, pattern: str) -> str:
    """Test whether `pattern` matches the start of `text`. Unlike `Dialect.matches`, both engines share the syntax."""
    return f"{extract_group(text, rf'\A({pattern})')} IS NOT NULL"


def _escape_regex(text: str) -> str:
    # re.escape also escapes whitespace, which RE2 rejects.
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def split_part(text: str, separator: str, position: int) -> str:
    """Select the part of `text` at the 1-based `position`, or NULL if it is empty or absent."""
    return f"nullif(split_part({text}, {quote_literal(separator)}, {position}), '')"


def extract_group(text: str, pattern: str) -> str:
    """Select the first group of `pattern`, or NULL if it is empty or nothing matches."""
    return f"nullif(regexp_extract({text}, {quote_literal(pattern)}, 1), '')"
