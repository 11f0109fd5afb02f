"""The base of every query: which rows it selects, and the SQL of its dimensions and filters.

Queries are frozen, so refining one returns another and any of them can be a cache key.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from rainlytics_nb.model.dimensions import Dimension, Filter
from rainlytics_nb.model.filters import Matcher
from rainlytics_nb.model.spellings import WEEKDAY_NAMES, Spelling
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import DAY_MS, HOUR_MS
from rainlytics_nb.sql import CteBuilder, GroupAggregates, is_in, quote_literal
from rainlytics_nb.sql.expressions import (
    build_and,
    build_case,
    build_if,
    build_or,
    coalesce_false,
    contains,
    is_in_time_ranges,
    matches_path,
    starts_with,
)
from rainlytics_nb.text import unescape_control_characters

_IS_RENDERING = "path_kind IN ('beacon', 'rendering')"


@dataclass(frozen=True)
class Selection:
    """The rows that a query reads."""

    table: TableSpec
    timeline: Timeline
    filters: tuple[Filter, ...] = ()
    rendered_only: bool = False

    @property
    def source_table(self) -> TableSpec:
        """`table`, with the requests that `rendered_only` needs."""
        if not self.rendered_only or self.table.name != "events":
            return self.table
        predicates = (*self.table.request_predicates, _IS_RENDERING)
        return replace(self.table, include_passive=True, request_predicates=predicates)

    @property
    def predicate(self) -> str:
        return build_and(map(compile_filter, self.filters))

    def add_rendering_counts(self, builder: CteBuilder) -> None:
        """Count each visitor's rendering requests in each range, before a later step drops those rows."""
        if self.rendered_only:
            counts = {
                f"renderings_{index}": ("count", build_if(is_in_time_ranges([time_range]), "1"))
                for index, time_range in enumerate(self.timeline.ranges)
            }
            predicate = f"{_IS_RENDERING} AND visitor IS NOT NULL"
            builder.add_group_aggregates("rendering", GroupAggregates(("visitor",), counts, predicate))

    def add_steps(self, builder: CteBuilder) -> None:
        """Keep the rows in range and add every dimension's column. The query applies `filters` itself."""
        self.timeline.add_steps(builder)
        if self.rendered_only:
            indices = range(len(self.timeline.ranges))
            builder.filter_rows("rendered", build_or(f"period_index = {i} AND renderings_{i} > 0" for i in indices))
        self._add_local_time_columns(builder)

    def _add_local_time_columns(self, builder: CteBuilder) -> None:
        """These dimensions depend on the site's time zone, so they are not stored."""
        quotient, to_local_time = builder.dialect.quotient, self.timeline.to_local_time

        def to_local_day(time_ms: str) -> str:
            return quotient(to_local_time(time_ms), DAY_MS)

        # 1 January 1970 was a Thursday.
        weekday = f"({to_local_day('time_ms')} + 3) % 7 + 1"
        columns = {
            "local_day": to_local_day("time_ms"),
            "hour_of_day": f"{quotient(to_local_time('time_ms'), HOUR_MS)} % 24",
            "weekday": f"ARRAY[{', '.join(map(quote_literal, WEEKDAY_NAMES))}][{weekday}]",
        }
        if self.table.name == "events":
            is_returning = coalesce_false(f"{to_local_day('visit_before_ms')} = {to_local_day('visit_ms')}")
            columns["returning_same_day"] = build_if("visit_ms IS NOT NULL", is_returning)
            columns["visit_length"] = quotient("visit_length_ms", 1000)
        builder.add_optional_columns("local", **columns)


@dataclass(frozen=True)
class Query(ABC):
    selection: Selection

    @property
    def margins(self) -> tuple[int, int]:
        """Milliseconds before and after the period whose rows the query also reads."""
        return 0, 0

    @property
    def ranges(self) -> list[tuple[int, int]]:
        before, after = self.margins
        return [(start - before, end + after) for start, end in self.selection.timeline.ranges]

    @property
    def passive_ranges(self) -> list[tuple[int, int]]:
        """The ranges whose passive events are needed. They take three times as long to build as the other events."""
        return self.ranges

    def build_sql(self, builder: CteBuilder) -> str:
        """Return the whole query. The last step of `builder` must be the selection's table."""
        builder.filter_rows("in_margins", self.selection.timeline.build_range_predicate(*self.margins))
        self.selection.add_rendering_counts(builder)
        return self._build_sql(builder)

    @abstractmethod
    def _build_sql(self, builder: CteBuilder) -> str: ...


def compile_dimension(dimension: Dimension) -> str:
    if not dimension.groups:
        return dimension.column
    cases = [(compile_filter(group_filter), quote_literal(label)) for label, group_filter in dimension.groups]
    return build_case(cases, quote_literal(dimension.default_label))


def compile_filter(dimension_filter: Filter, expression: str | None = None) -> str:
    """Return the filter's predicate on `expression`, which defaults to the filter's dimension."""
    expression = f"({expression or compile_dimension(dimension_filter.dimension)})"

    def compile_matcher(matcher: Matcher) -> str:
        match matcher.operator:
            case "any":
                return build_or(map(compile_matcher, matcher.values))
            case "not":
                return f"NOT {coalesce_false(compile_matcher(matcher.values[0]))}"
        predicates = (
            _compile_operator(expression, matcher.operator, values) + f" AND {predicate}" * (predicate != "TRUE")
            for predicate, values in _group_spellings(dimension_filter, matcher).items()
        )
        return build_or(predicates)

    return compile_matcher(dimension_filter.matcher)


def _group_spellings(dimension_filter: Filter, matcher: Matcher) -> dict[str, list[Any]]:
    """Return the stored values that `matcher` means, by the predicate of the rows in which they apply."""
    spellings = list(map(Spelling, matcher.values))
    for label in (value for value in matcher.values if isinstance(value, str)):
        # Results show control characters as escape sequences.
        text = unescape_control_characters(label)
        spellings.append(Spelling(text))
        if not dimension_filter.is_verbatim:
            spellings += dimension_filter.dimension.text_format.list_spellings(text, matcher.operator == "is")
    unique_spellings = dict.fromkeys(spellings)
    values_by_predicate = defaultdict(list)
    for value, predicate in unique_spellings:
        if predicate == "TRUE" or Spelling(value) not in unique_spellings:
            values_by_predicate[predicate].append(value)
    return values_by_predicate


def _compile_operator(expression: str, operator: str, values: list[Any]) -> str:
    match operator:
        case "is":
            is_listed = is_in(expression, [value for value in values if value is not None])
            return build_or([is_listed, f"{expression} IS NULL"]) if None in values else is_listed
        case "at_least" | "at_most":
            return f"{expression} {'>=' if operator == 'at_least' else '<='} {quote_literal(values[0])}"
    compile_value = {"starts_with": starts_with, "contains": contains, "matches": matches_path}[operator]
    return build_or(compile_value(expression, value) for value in values)
