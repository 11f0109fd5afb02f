"""Traffic in the latest five minutes of the logs."""

from dataclasses import replace

import pandas as pd

from rainlytics_nb.alerts.measurement import ALL_EVENTS, find_newest_request, get_delay_ms, get_exact_time, sum_costs
from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import check_limit, parse_by
from rainlytics_nb.config.alerts import format_age, load_alert_config
from rainlytics_nb.engines.base import Engine
from rainlytics_nb.model.measures import VIEWS, VISITORS, count_event_senders
from rainlytics_nb.model.notes import Note
from rainlytics_nb.periods import MINUTE_MS, Period
from rainlytics_nb.results.metadata import require_metadata, update_result

_WINDOW_MS = 5 * MINUTE_MS
_VISITORS = replace(count_event_senders(VISITORS), description="People with any event, each counted once per row.")
_SPEC = QuerySpec(
    "live", "Latest five minutes", (_VISITORS, VIEWS), table=ALL_EVENTS, extra_columns=("until", "age_seconds")
)


def get_live_traffic(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    """Count visitors and views in the five minutes that end at the newest request."""
    # Validate the arguments before any query is billed.
    check_limit(limit)
    parse_by(by, context.scope)
    engine, settings = context.engine, context.settings
    now = get_exact_time(settings)
    engine.refresh()
    newest_ms, search_cost = find_newest_request(engine, now)
    end = now if newest_ms is None else newest_ms + 1
    title = _SPEC.title if newest_ms is None else f"{_SPEC.title}, {format_age(now - newest_ms)} old"
    spec = replace(_SPEC, title=title, by=by, compare=compare, limit=limit)
    result = run_query(context.with_scope(period=Period(end - _WINDOW_MS, end, settings.calendar)), spec)

    until = pd.to_datetime([newest_ms], unit="ms", utc=True).as_unit("us").tz_convert(settings.tz)
    age_seconds = pd.array([None if newest_ms is None else (now - newest_ms) // 1000], "Int64")
    rows = result.assign(until=until.repeat(len(result)), age_seconds=age_seconds.repeat(len(result)))
    cost = sum_costs([search_cost, require_metadata(result).cost])
    return update_result(result, rows, _build_age_note(engine, newest_ms, now), cost=cost)


def _build_age_note(engine: Engine, newest_ms: int | None, now: int) -> Note:
    if newest_ms is None:
        return Note("no_requests", "The logs hold no request before now.")
    message = f"The newest request in the logs is {format_age(now - newest_ms)} old."
    if now - newest_ms < get_delay_ms(load_alert_config(engine.settings), engine, now):
        message += " More from these minutes may still arrive."
    return Note("newest_request_age", message)
