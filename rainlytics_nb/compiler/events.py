"""The third stage: selects the requests that are events, and marks rate-limited and repeated ones.

An event's kind is one of ACTIVITY_KINDS; or passive or request, which belong to a visit but do not extend it; or
capped, repeat or blank (a search with no term), which are not counted.
"""

from collections.abc import Sequence

from rainlytics_nb.compiler.query_strings import CAMPAIGN_PARAMETERS
from rainlytics_nb.model.rules import MAX_EVENTS_PER_HOUR, Rules
from rainlytics_nb.periods import HOUR_MS
from rainlytics_nb.sql import CteBuilder, GroupAggregates, is_in, quote_literal
from rainlytics_nb.sql.expressions import build_case, build_if

#: `sort_key` packs the time and the first tie-breakers, because engines sort one integer much faster than six columns.
EVENT_ORDER = "sort_key, path, event, subject, value, request"
#: Added to `sort_key`, this sorts an event after the others in its millisecond.
SORT_LAST_OFFSET = 2**13
EVENT_KEY = ("request", "part")
#: Every table has these.
CLIENT_COLUMNS = ("visitor", "has_address_field", "browser", "os", "device", "bot_agent", "exclusion_reason")


def add_events(
    builder: CteBuilder, rules: Rules, field_columns: Sequence[str], predicate: str, is_counted: str = "TRUE"
) -> None:
    """Add `event_kind` to the requests that match `predicate`. A row that is not `is_counted` affects no other row."""
    is_action = "request_kind IN ('search', 'download')"
    builder.select_columns(
        "candidates",
        *("time_ms", *EVENT_KEY, *CLIENT_COLUMNS, *field_columns, "referrer", "referrer_channel"),
        *("value", "has_value", "message", "path_kind", "is_page", "from_own_page", "rainlytics_category"),
        "hidden_term_hash",
        where=predicate,
        candidate_kind="coalesce(request_kind, 'request')",
        # Without an IP address each request is a separate sender, so it is never a repeat, capped or in a visit.
        sender=f"coalesce({build_if(is_counted, 'visitor')}, -1 - request)",
        sort_key=_build_sort_key(),
        from_beacon="beacon IS NOT NULL",
        event=f"coalesce(beacon, {build_if(is_action, 'request_kind')})",
        path=build_if("beacon IS NOT NULL", "page", "path"),
        subject=build_if("beacon IS NULL AND request_kind = 'download'", "path", "subject"),
        **{f"event_{name}": name for name in CAMPAIGN_PARAMETERS},
    )
    builder.materialize_step()

    utc_hour = builder.dialect.quotient("time_ms", HOUR_MS)
    hourly_count = GroupAggregates(("sender", utc_hour), {"hourly_count": ("count", "1")}, "from_beacon")
    builder.add_group_aggregates("senders", hourly_count)
    may_exceed_limit = f"from_beacon AND hourly_count > {MAX_EVENTS_PER_HOUR}"
    with builder.join_window_subquery(EVENT_KEY, ["hourly_rank"], may_exceed_limit):
        window = f"PARTITION BY sender, {utc_hour}, path, event, from_beacon ORDER BY {EVENT_ORDER}"
        builder.add_columns("ranked", hourly_rank=f"row_number() OVER ({window})")
    builder.add_columns("rate_limited", is_rate_limited=f"{may_exceed_limit} AND hourly_rank > {MAX_EVENTS_PER_HOUR}")

    with builder.join_window_subquery(EVENT_KEY, ["previous_identical_ms"], is_in("candidate_kind", rules.repeat_ms)):
        target = build_if("candidate_kind = 'view'", "path", "subject")
        keys = f"sender, host, candidate_kind, is_rate_limited, {target}, hidden_term_hash"
        window = f"PARTITION BY {keys} ORDER BY {EVENT_ORDER}"
        builder.add_columns("repeats", previous_identical_ms=f"lag(time_ms) OVER ({window})")

    uncounted_cases = [
        (rules.capped_predicate, "'capped'"),
        ("candidate_kind = 'search' AND subject IS NULL", "'blank'"),
        *(
            (f"candidate_kind = {quote_literal(kind)} AND time_ms - previous_identical_ms <= {window_ms}", "'repeat'")
            for kind, window_ms in rules.repeat_ms.items()
        ),
    ]
    builder.add_columns("events", event_kind=build_case(uncounted_cases, "candidate_kind"))


def _build_sort_key() -> str:
    # Legacy logs have whole seconds and no order. Within a second, sort a landing page first, and a page before its
    # beacons.
    offsets = {"beacon IS NOT NULL": SORT_LAST_OFFSET // 2, "referrer IS NULL": 2, "from_own_page": 1}
    terms = (build_if(predicate, str(offset), "0") for predicate, offset in offsets.items())
    return " + ".join([f"time_ms * {2 * SORT_LAST_OFFSET}", "part * 4", *terms])
