"""Engagement events, under the path of the view that they belong to."""

from dataclasses import dataclass

from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.model.measures import IS_VIEW
from rainlytics_nb.periods import HOUR_MS
from rainlytics_nb.sql import CteBuilder, GroupAggregates
from rainlytics_nb.sql.expressions import build_case, build_if, is_in_time_ranges

IS_ENGAGEMENT = "kind = 'passive' AND event = 'engagement' AND value BETWEEN 0 AND 100"

_TIMELINE_COLUMNS = ("period_index", "bucket", "in_total")
_MEASURE_INPUTS = ("kind", "visitor", "has_address_field", "visit_ms", "referrer_channel", "value", "seconds_read")


def strip_trailing_slash(path: str) -> str:
    return f"rtrim({path}, '/')"


@dataclass(frozen=True)
class EngagementTransform(QueryTransform):
    """Adds `seconds_read`, and corrects an event's `path` if the views differ from it only by a trailing slash.

    The visitor's own views decide the path. If the visitor has none, all views do.
    """

    @property
    def margins(self) -> tuple[int, int]:
        return 2 * HOUR_MS, 0

    def add_context_steps(self, builder: CteBuilder) -> None:
        # A predicate on one column is pushed down to the file scan.
        builder.filter_rows("named", "event IS NULL OR event IN ('route', 'engagement')")
        is_reading, is_view = IS_ENGAGEMENT, IS_VIEW
        if self.passive_range:
            start, end = self.passive_range
            is_reading += f" AND {is_in_time_ranges([(start, end)])}"
            is_view += f" AND {is_in_time_ranges([(start - self.margins[0], end)])}"
        is_number = builder.dialect.matches("subject", r"\A[0-9]+(?:\.[0-9]+)?\z")
        columns = {"bare_path": strip_trailing_slash("path")}
        columns["seconds_read"] = build_if(is_number, "try_cast(subject AS double)")
        builder.select_columns("pages", "*", where=f"{IS_VIEW} OR ({is_reading})", **columns)
        path_variants = {"any_short": ("min", "path"), "any_long": ("max", "path")}
        builder.add_group_aggregates("path_variants", GroupAggregates(("host", "bare_path"), path_variants, is_view))
        visitor_variants = {"visitor_short": ("min", "path"), "visitor_long": ("max", "path")}
        keys, has_variants = ("visitor", "host", "bare_path"), f"{is_view} AND any_short < any_long"
        builder.add_group_aggregates("visitor_variants", GroupAggregates(keys, visitor_variants, has_variants))
        cases = [(IS_VIEW, "path")]
        for scope in ("visitor", "any"):
            cases += [(f"path = {scope}_long", "path"), (f"{scope}_short IS NOT NULL", f"{scope}_short")]
        builder.add_columns("viewed", viewed_path=build_case(cases, "path"))

    def add_filter_steps(self, builder: CteBuilder, selection: Selection) -> None:
        # Filters and groupings read `path`, so that column itself is replaced.
        dimensions = [item.column for item in DIMENSIONS.values() if "events" in item.tables and item.column != "path"]
        columns = dict.fromkeys([*_TIMELINE_COLUMNS, *_MEASURE_INPUTS, *dimensions])
        builder.select_columns("readings", *columns, path="viewed_path")
        super().add_filter_steps(builder, selection)
