"""The last stage: groups events into visits, and adds the visit's attributes to each event."""

from collections.abc import Sequence

from rainlytics_nb.compiler.events import CLIENT_COLUMNS, EVENT_KEY, EVENT_ORDER, SORT_LAST_OFFSET
from rainlytics_nb.compiler.query_strings import CAMPAIGN_PARAMETERS
from rainlytics_nb.model.rules import ACTIVITY_KINDS, VISIT_GAP_MS, Rules
from rainlytics_nb.periods import DAY_MS
from rainlytics_nb.sql import CteBuilder, GroupAggregates, is_in
from rainlytics_nb.sql.expressions import build_if, coalesce_false

#: Each visit attribute that comes from the visit's first view, with the view's column.
_SOURCE_COLUMNS = {
    "channel": "referrer_channel",
    "visit_referrer": "referrer",
    **{name: f"event_{name}" for name in CAMPAIGN_PARAMETERS},
}
_NON_VIEW_OFFSET = 2**40
_IS_ACTIVITY = is_in("event_kind", ACTIVITY_KINDS)


def add_visits(builder: CteBuilder, rules: Rules, field_columns: Sequence[str]) -> None:
    with builder.join_window_subquery(EVENT_KEY, ["event_sequence", "visit_ms", "previous_visit_ms"]):
        _add_visit_start_times(builder)
    # A media player fetches one file with many range requests.
    is_later_range = "event_kind = 'download' AND status = 206 AND previous_identical_ms >= visit_ms"
    builder.add_columns(
        "grouped",
        is_first_activity=f"{_IS_ACTIVITY} AND visit_ms IS DISTINCT FROM previous_visit_ms",
        kind=build_if(is_later_range, "'repeat'", "event_kind"),
    )
    builder.materialize_step()
    is_view = "kind = 'view'"
    views_first = f"event_sequence + {build_if(is_view, '0', str(_NON_VIEW_OFFSET))}"
    aggregates = {
        # DuckDB's min_by skips NULL values, so NULL becomes an empty string.
        **{f"first_{name}": ("min_by", f"coalesce({sql}, '')", views_first) for name, sql in _SOURCE_COLUMNS.items()},
        "first_country": ("min_by", "country", build_if("country IS NOT NULL", "event_sequence")),
        "first_path": ("min_by", "coalesce(path, '')", "event_sequence"),
        "last_view_path": ("max_by", "coalesce(path, '')", build_if(is_view, "event_sequence")),
        "min_previous_visit_ms": ("min", "previous_visit_ms"),
        "last_ms": ("max", "time_ms"),
        "view_count": ("count", build_if(is_view, "1")),
        "event_count": ("count", "1"),
        "custom_count": ("count", build_if("kind = 'custom'", "1")),
        "min_request": ("min", "request"),
        "max_request": ("max", "request"),
    }
    by_visit = GroupAggregates(("sender", "host", "visit_ms"), aggregates, is_in("kind", ACTIVITY_KINDS))
    builder.add_group_aggregates("attributes", by_visit)
    visit_columns = {
        "visit_ms": "visit_ms",
        "visit_before_ms": "nullif(min_previous_visit_ms, visit_ms)",
        "landing_page": "nullif(first_path, '')",
        "exit_page": "nullif(last_view_path, '')",
        "visit_views": "CAST(view_count AS integer)",
        "visit_events": "CAST(event_count AS integer)",
        "visit_length_ms": "last_ms - visit_ms",
        "visit_is_timed": "min_request < max_request",
        "has_event": "custom_count > 0",
    }
    is_in_visit = "visitor IS NOT NULL AND visit_ms IS NOT NULL"
    builder.select_columns(
        "visits",
        *("time_ms", "event_sequence", "kind", *CLIENT_COLUMNS, *(name for name in field_columns if name != "country")),
        *("path", "referrer", "referrer_channel", "event", "subject", "value", "has_value", "message", "from_beacon"),
        *("is_rate_limited", "part", "path_kind", "is_page"),
        country=rules.country_sql,
        is_visit_start="is_first_activity AND visitor IS NOT NULL",
        **{name: f"nullif(first_{name}, '')" for name in _SOURCE_COLUMNS},
        **{name: build_if(is_in_visit, sql) for name, sql in visit_columns.items()},
    )


def _add_visit_start_times(builder: CteBuilder) -> None:
    """Add `visit_ms`, the start of the event's visit, and `previous_visit_ms`, the same for the previous activity.

    A run is a sequence of activity with no gap of VISIT_GAP_MS. It stays one visit across its first UTC midnight, and
    starts a new visit at each later midnight.
    """
    dialect = builder.dialect

    def get_day(time_ms: str) -> str:
        return dialect.quotient(time_ms, DAY_MS)

    def get_visit_start(run_start: str, day_start: str) -> str:
        return build_if(f"{get_day(day_start)} > {get_day(run_start)} + 1", day_start, run_start)

    # Activity sorts first within a millisecond, so that simultaneous passive events belong to its visit.
    window = f"PARTITION BY sender, host ORDER BY {build_if(_IS_ACTIVITY, '0', str(SORT_LAST_OFFSET))} + {EVENT_ORDER}"
    builder.add_columns(
        "gaps",
        event_sequence=f"row_number() OVER ({window})",
        previous_activity_ms=dialect.lag_ignoring_nulls(build_if(_IS_ACTIVITY, "time_ms"), window),
    )
    continues_run = coalesce_false(f"time_ms - previous_activity_ms < {VISIT_GAP_MS}")
    is_new_day = f"{get_day('time_ms')} > {get_day('previous_activity_ms')}"
    builder.add_columns(
        "boundaries",
        run_start_ms=build_if(f"{_IS_ACTIVITY} AND NOT {continues_run}", "time_ms"),
        day_start_ms=build_if(f"{_IS_ACTIVITY} AND {is_new_day}", "time_ms"),
    )
    window = "PARTITION BY sender, host ORDER BY event_sequence"
    builder.add_columns(
        "runs",
        previous_run_ms=dialect.lag_ignoring_nulls("run_start_ms", window),
        previous_day_ms=dialect.lag_ignoring_nulls("day_start_ms", window),
    )
    visit_start = get_visit_start("coalesce(run_start_ms, previous_run_ms)", "coalesce(day_start_ms, previous_day_ms)")
    builder.add_columns(
        "starts",
        previous_visit_ms=get_visit_start("previous_run_ms", "previous_day_ms"),
        visit_ms=build_if(f"{_IS_ACTIVITY} OR {continues_run}", visit_start),
    )
