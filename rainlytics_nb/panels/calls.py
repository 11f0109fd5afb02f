"""The functions that build the panels' calls and transform their results. `PanelSpec.call` describes the options."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from rainlytics_nb.analysis.context import Compare
from rainlytics_nb.analysis.traffic import EXIT
from rainlytics_nb.analysis.validation import check_fields
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.dimensions import DimensionLevel, Filter
from rainlytics_nb.model.filters import is_not
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.model.measures import ADDRESS_FIELDS
from rainlytics_nb.model.rules import ERROR_EVENTS, PEOPLE_RULES
from rainlytics_nb.panels.format import HEADLINE_MEASURES
from rainlytics_nb.panels.spec import Call, InputRequiredError, PanelSpec, build_call
from rainlytics_nb.periods import DAY_MS, Period
from rainlytics_nb.results.metadata import DimensionColumn, update_result
from rainlytics_nb.site import Site
from rainlytics_nb.urls import is_host_match, normalize_host

_AUTOMATIC_EVENTS = [name for name, kind in PEOPLE_RULES.event_kinds.items() if kind in ("passive", "view")]
#: The label and filters of each value of the `events` option. Every view sends vitals, which outnumber the rest.
EVENT_GROUPS: dict[str, tuple[str, dict[str, object]]] = {
    "custom": ("Custom events", {"event": is_not(list(PEOPLE_RULES.event_kinds))}),
    "actions": ("Custom events and actions", {"event": is_not(_AUTOMATIC_EVENTS)}),
    "errors": ("JavaScript errors", {"event": list(ERROR_EVENTS)}),
    "all": ("All, with web vitals", {}),
}
_MAX_DASHBOARD_GOALS = 8
_MAX_EVENT_GOALS = 10
_MAX_DAYS_BY_GRANULARITY = {"hour": 2, "day": 125, "week": 550}


def get_audience_measure(site: Site) -> str:
    """Return "visitors", or "views" if the logs have no client addresses."""
    return "visitors" if set(ADDRESS_FIELDS) <= site.context.get_source_metadata().fields else "views"


def build_period_args(period: Period) -> tuple[str, ...]:
    """Return the arguments of `site.during()` that select `period`."""
    first, last, end = map(period.calendar.to_local_datetime, (period.start, period.end - 1, period.end))
    if not period.is_whole_days:
        return first.isoformat(), end.isoformat()
    if period.unit == "month":
        return (f"{first:%Y-%m}",)
    return tuple(dict.fromkeys([first.date().isoformat(), last.date().isoformat()]))


def call_helper(helper: str, **kwargs: Any) -> Callable[..., Call]:
    """Call `helper` with `kwargs` and no options."""
    return lambda site: build_call(helper, **kwargs)


def call_compared(helper: str) -> Callable[..., Call]:
    """Call `helper` with the `compare` option, and by the `granularity` option if the output has one."""
    return lambda site, compare, granularity=None: build_call(helper, by=granularity, compare=compare)


def call_ranked(helper: str, **kwargs: Any) -> Callable[..., Call]:
    """Call `helper` with `kwargs` and the `compare` and `limit` options."""
    return lambda site, compare, limit=None: build_call(helper, **kwargs, compare=compare, limit=limit)


def call_explore(dimension: str, *, drop_missing: bool = False) -> Callable[..., Call]:
    """Count the panel's `columns` by `dimension`. `drop_missing` excludes the visits that have no value for it."""

    def build(site: Site, columns: tuple[str, ...], compare: Compare, limit: int | None = None) -> Call:
        # explore() refuses a named measure that the logs lack, but leaves a default measure missing.
        names = () if columns == PanelSpec.columns else columns
        measures = [get_audience_measure(site) if name == "visitors" else name for name in names]
        call = build_call("explore", *measures, by=dimension, compare=compare, limit=limit)
        return call.where(**{dimension: is_not(None)}) if drop_missing else call

    return build


def call_visits(dimension: str) -> Callable[..., Call]:
    """Count visits by `dimension`, or visitors if a filter such as a clicked page makes visits undefined."""
    return lambda site, compare, limit: call_explore(dimension)(
        site, ("visits",) if _can_count_visits(site) else ("visitors",), compare, limit
    )


def call_overview(site: Site, compare: Compare, granularity: str | None = None) -> Call:
    # trend() is faster, because it counts only the displayed measures. It refuses those that overview() leaves missing.
    if granularity and site.capabilities.supports_request_queries and _can_count_visits(site):
        return build_call("trend", *HEADLINE_MEASURES, by=granularity, compare=compare)
    return build_call("overview", by=granularity, compare=compare)


def call_trend(site: Site, compare: Compare, granularity: str | None = None, measure: str | None = None) -> Call:
    day_count = round((site.period.end - site.period.start) / DAY_MS)
    default = next((unit for unit, max_days in _MAX_DAYS_BY_GRANULARITY.items() if day_count <= max_days), "month")
    return build_call("trend", *filter(None, [measure]), by=granularity or default, compare=compare)


def call_pages(site: Site, columns: tuple[str, ...], compare: Compare, limit: int | None = None) -> Call:
    # pageviews() also counts visitors, which takes several times as long.
    if "visitors" in columns:
        return build_call("pageviews", compare=compare, limit=limit)
    return build_call("explore", "views", by="path", compare=compare, limit=limit)


def call_referrers(site: Site, columns: tuple[str, ...], compare: Compare, limit: int | None = None) -> Call:
    """Credit a referrer with its whole visits, as channels and campaigns are, if the source has visits."""
    if site.capabilities.supports_request_queries and get_audience_measure(site) == "visitors":
        return call_explore("visit_referrer", drop_missing=True)(site, columns, compare, limit)
    return build_call("referrers", compare=compare, limit=limit)


def call_hours(site: Site) -> Call:
    return build_call("explore", get_audience_measure(site), by=["weekday", "hour_of_day"])


def call_goals(site: Site, compare: Compare, goals: tuple[str, ...] | None = None, goal: str = "") -> Call:
    """Count `goals` and the selected `goal`. The default is the saved goals, or else the most common custom events."""
    if goals is not None:
        names = dict.fromkeys([*goals[:_MAX_DASHBOARD_GOALS], _require_goal(site, goal)])
        return build_call("goals", *names, compare=compare)
    if not site.capabilities.supports_request_queries:
        return Call(_count_stored_goals, (compare,))
    if site.saved.goals:
        return build_call("goals", compare=compare)
    events = site.explore("custom_events", by="event", limit=_MAX_EVENT_GOALS)
    if event_names := events["event"][events["custom_events"] > 0].tolist():
        return build_call("goals", *(Goal(event=name) for name in event_names), compare=compare)
    raise QuestionError("No goals are saved, and no custom events were sent. Save a goal with save_goal().")


def _count_stored_goals(site: Site, compare: Compare) -> pd.DataFrame:
    """Summaries store one rollup for each goal, so concatenate their results."""
    names = site.context.engine.list_stored_goals()
    if not names:
        raise QuestionError("No conversions are stored. Add a conversions rollup to the Rainlytics deployment.")
    results = [site.conversions(Goal(event=name), compare=compare) for name in names]
    rows = pd.concat(results, ignore_index=True)
    rows.insert(0, "goal", pd.array(names, dtype="str"))
    dimension_columns = (DimensionColumn("goal", "Goal"),)
    return update_result(results[0], rows, helper_name="goals", dimension_columns=dimension_columns, total={})


def call_conversions(site: Site, goal: str, compare: Compare, by: str | None = None) -> Call:
    return build_call("conversions", _require_goal(site, goal), by=by, compare=compare)


def call_conversion_trend(site: Site, goal: str, compare: Compare, granularity: str) -> Call:
    return call_conversions(site, goal, compare, granularity)


def call_funnel(site: Site, funnel: str, compare: Compare, goal: str = "") -> Call:
    """`funnel` is a saved funnel's name or steps separated by ">". If it is empty, go from any page to `goal`."""
    steps = [funnel] if funnel in site.saved.funnels else [step.strip() for step in funnel.split(">")]
    return build_call("funnel", *(steps if funnel else ["/*", _require_goal(site, goal)]), compare=compare)


def call_compare_conversions(site: Site, goal: str, groups: str | tuple[str, str], compare: Compare) -> Call:
    goal = _require_goal(site, goal)
    if groups == "devices":
        return build_call("compare_conversions", goal, {"device": "Desktop"}, {"device": "Mobile"})
    if groups == "periods":
        previous = site.context.build_timeline(_require_comparison(compare)).previous
        assert previous
        periods = [args if len(args) > 1 else args[0] for args in map(build_period_args, (site.period, previous))]
        return build_call("compare_conversions", goal, *periods)
    return build_call("compare_conversions", goal, *groups)


def call_beacon_trend(site: Site, events: str, granularity: str) -> Call:
    return build_call("beacon_events", by=granularity).where(**EVENT_GROUPS[events][1])


def call_beacon_ranking(site: Site, compare: Compare, events: str = "custom", limit: int | None = None) -> Call:
    return build_call("beacon_events", compare=compare, limit=limit).where(**EVENT_GROUPS[events][1])


def call_content(site: Site, compare: Compare) -> Call:
    # content() always compares, but a snapshot holds the previous period only if it was pulled with a comparison.
    if site.capabilities.is_snapshot:
        _require_comparison(compare)
    return build_call("content", compare=compare or True)


def call_journeys(site: Site, filters: tuple[Filter, ...]) -> Call:
    """If `filters` select exactly one path, show the journeys to and from it."""
    matchers = [each.matcher for each in filters if each.dimension.name == "path" and each.matcher.operator == "is"]
    paths = [path for matcher in matchers for path in matcher.values if str(path).startswith("/")]
    return build_call("journeys", *(paths if len(paths) == 1 else ()))


def call_explain(site: Site, measure: str, compare: Compare, **kwargs: Any) -> Call:
    # explain() compares by default, so compare=False must be passed explicitly.
    return Call("explain", (measure,), {"compare": compare, **kwargs})


def call_explain_if_compared(site: Site, measure: str, compare: Compare) -> Call:
    return call_explain(site, measure, _require_comparison(compare))


def call_anomalies(site: Site, measure: str, granularity: str = "day") -> Call:
    return build_call("anomalies", measure, by=granularity if granularity in ("hour", "day") else "week")


def call_reconcile(site: Site) -> Call:
    # Without the filter, other sites' requests in the same logs would appear as ignored traffic.
    call, hosts = build_call("reconcile"), site.settings.hosts
    if any(pattern.startswith("*.") for pattern in hosts):
        logged_hosts = sorted(site.context.get_source_metadata().hosts)
        hosts = tuple(host for host in logged_hosts if is_host_match(normalize_host(host), hosts)) or hosts
    return call.where(host=list(hosts)) if hosts else call


def _can_count_visits(site: Site) -> bool:
    has_event_filter = any(each.dimension.level is DimensionLevel.EVENT for each in site.scope.filters)
    return not has_event_filter and get_audience_measure(site) == "visitors"


def _require_goal(site: Site, goal: str) -> str:
    if not goal:
        # Without client addresses no goal can be counted, so report that first.
        check_fields(ADDRESS_FIELDS, "A conversion rate", site.context.get_source_metadata())
        raise InputRequiredError("Choose a goal: the name of a custom event, or a page such as /thanks/ or /docs/*.")
    return goal


def _require_comparison(compare: Compare) -> Compare:
    if not compare:
        raise InputRequiredError(
            "This needs two periods. Choose one under “Compare with”, and one that the logs go back to."
        )
    return compare


def rename_referrer_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Name the column `referrer` whichever helper counted it, because it is a key of the JSON report."""
    rows = frame.rename(columns={"visit_referrer": "referrer"})
    return update_result(frame, rows, dimension_columns=(DimensionColumn("referrer", "Referrer"),))


def drop_exits(frame: pd.DataFrame) -> pd.DataFrame:
    """Exits have their own panel."""
    return update_result(frame, frame[frame["next_path"] != EXIT], total={})


def keep_followed_links(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop scanners' probes, which the site's owner can't fix."""
    return update_result(frame, frame[frame["kind"] == "followed link"], total={})


def drop_unchanged_steps(frame: pd.DataFrame) -> pd.DataFrame:
    is_kept = (frame["change"] != 0) | (frame["step"] == "views")
    return update_result(frame, frame[is_kept].assign(step=frame["step"].str.capitalize()), total={})
