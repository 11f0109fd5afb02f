"""Each search's result count, and the next action in its visit."""

from dataclasses import dataclass

from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.transforms.engagement import strip_trailing_slash
from rainlytics_nb.compiler.transforms.funnels import BY_VISIT, EVENT_ORDER, VISIT_KEY
from rainlytics_nb.model.measures import IS_SEARCH
from rainlytics_nb.periods import DAY_MS
from rainlytics_nb.sql import CteBuilder, GroupAggregates
from rainlytics_nb.sql.expressions import build_case, build_if, coalesce_false


@dataclass(frozen=True)
class SearchTransform(QueryTransform):
    """Adds `results`, `followed_by` (page, search or nothing) and `next_term`. Each is NULL if it is unknown."""

    @property
    def margins(self) -> tuple[int, int]:
        # A visit may last until its second midnight.
        return 0, 2 * DAY_MS

    def add_context_steps(self, builder: CteBuilder) -> None:
        builder.filter_rows("relevant", "kind = 'view' OR event = 'search'")
        first_search = GroupAggregates(VISIT_KEY, {"first_search_ms": ("min", "time_ms")}, "event = 'search'")
        builder.add_group_aggregates("searchers", first_search)
        builder.filter_rows("since_searching", "time_ms >= first_search_ms")
        add_result_counts(builder)
        _add_follow_ups(builder)


def add_result_counts(builder: CteBuilder) -> None:
    """Add `results`. The search is the results page's request, but its count arrives in a beacon marked as a repeat."""
    same_term = "PARTITION BY visitor, host, subject"
    running_window = f"OVER ({same_term} ORDER BY time_ms, event_sequence ROWS UNBOUNDED PRECEDING)"
    builder.add_columns(
        "attempts",
        attempt=f"count({build_if(IS_SEARCH, '1')}) {running_window}",
        reported=build_if("event = 'search' AND kind IN ('search', 'repeat') AND value >= 0", "value"),
    )
    results = build_if("visitor IS NULL", "reported", f"max(reported) OVER ({same_term}, attempt)")
    builder.add_columns("results", results=results)


def _add_follow_ups(builder: CteBuilder) -> None:
    """Add `followed_by` and `next_term`, skipping views of the search's own path and repeats of its term."""
    following_window = f"OVER ({BY_VISIT} ORDER BY step DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    # Empty strings and zeros replace NULL, which DuckDB's min_by skips.
    builder.add_columns("pages", bare_path=f"coalesce({strip_trailing_slash('path')}, '')")
    target = build_if(IS_SEARCH, "subject", "bare_path")
    builder.add_columns(
        "steps",
        step=f"row_number() OVER ({BY_VISIT} {EVENT_ORDER})",
        is_new=f"{target} IS DISTINCT FROM lag({target}) OVER ({BY_VISIT}, kind {EVENT_ORDER})",
    )
    new_search, view = build_if(f"{IS_SEARCH} AND is_new", "step"), build_if("kind = 'view'", "step")
    builder.add_columns(
        "ahead",
        search_step=f"min({new_search}) {following_window}",
        later_term=f"min_by(subject, {new_search}) {following_window}",
        view_step=f"min({view}) {following_window}",
        view_page=f"min_by(bare_path, {view}) {following_window}",
        new_view_step=f"min({build_if('is_new', view)}) {following_window}",
    )
    next_page_step = f"nullif(min_by(coalesce(new_view_step, 0), {view}) {following_window}, 0)"
    builder.add_columns("other_pages", page_step=build_if("view_page = bare_path", next_page_step, "view_step"))
    is_search_next = f"search_step IS NOT NULL AND NOT {coalesce_false('page_step < search_step')}"
    cases = [("visitor IS NULL", "NULL"), (is_search_next, "'search'"), ("page_step IS NOT NULL", "'page'")]
    followed_by = build_case(cases, "'nothing'")
    next_term = build_if(f"{followed_by} = 'search'", "later_term")
    builder.add_columns("follow_ups", followed_by=followed_by, next_term=next_term)
