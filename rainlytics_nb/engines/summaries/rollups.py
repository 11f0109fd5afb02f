"""The schema of each stored rollup, the helpers that it serves, and the filters that it was stored with."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rainlytics_nb.config.settings import Settings
from rainlytics_nb.errors import QuestionError, SourceError
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rules import TEMPORARY_REDIRECTS
from rainlytics_nb.model.scope import Scope
from rainlytics_nb.sources.summaries import StoredRollup

USE_LOGS_HINT = "To ask the logs themselves, use rl.athena() or rl.logs()."


@dataclass(frozen=True)
class RollupSchema:
    name: str
    label_columns: tuple[str, ...]
    #: The columns that can be summed across windows. Rows are ranked by the first.
    additive_columns: tuple[str, ...] = ()
    #: The columns that are valid only for their own window.
    non_additive_columns: tuple[str, ...] = ()
    #: True if the stored `paths` filter applies to pages, False if it applies to the beacon's collection path.
    paths_are_pages: bool = True

    @property
    def is_ranked(self) -> bool:
        return bool(self.label_columns and self.additive_columns)


PAGEVIEWS = RollupSchema("pageviews", ("path",), ("views",))
BROWSERS = RollupSchema("browsers", ("browser", "device"), ("views",))
_SCHEMAS_BY_HELPER = {
    rollup.name.replace("-", "_"): rollup
    for rollup in (
        PAGEVIEWS,
        RollupSchema("referrers", ("referrer",), ("views",)),
        BROWSERS,
        RollupSchema("status-codes", ("status",), ("responses",)),
        RollupSchema("cache-hit-ratio", (), ("hits", "misses")),
        RollupSchema("searches", ("term",), ("searches", "redirected")),
        RollupSchema("beacon-events", ("page", "event"), ("events",), paths_are_pages=False),
        RollupSchema("beacon-totals", ("event",), ("total", "events"), paths_are_pages=False),
        RollupSchema("web-vitals", ("vital",), non_additive_columns=("p75", "samples"), paths_are_pages=False),
        RollupSchema("javascript-errors", ("page", "message"), ("errors",), paths_are_pages=False),
    )
}
_PAGEVIEW_HELPERS = ("overview", "trend", "explore")
_SUPPORTED_HELPERS = (*_PAGEVIEW_HELPERS, *_SCHEMAS_BY_HELPER, "conversions")


def build_unsupported_error(subject: str) -> QuestionError:
    return QuestionError(
        f"Stored summaries can't answer {subject}. They answer {', '.join(_SUPPORTED_HELPERS)}. {USE_LOGS_HINT}"
    )


def get_rollup_schema(helper: str, dimension_names: Collection[str], goal: Goal | None) -> RollupSchema:
    if goal:
        rollup = _build_conversions_schema(goal, by_device="device" in dimension_names)
    elif helper in _PAGEVIEW_HELPERS:
        rollup = BROWSERS if dimension_names and set(dimension_names) <= set(BROWSERS.label_columns) else PAGEVIEWS
    elif helper == "searches" and "section" in dimension_names:
        rollup = replace(_SCHEMAS_BY_HELPER[helper], label_columns=("term", "section"))
    elif helper in _SCHEMAS_BY_HELPER:
        rollup = _SCHEMAS_BY_HELPER[helper]
    else:
        raise build_unsupported_error(f"{helper}()")
    if unstored := [name for name in dimension_names if name not in rollup.label_columns]:
        raise QuestionError(
            f"Stored summaries can't split {helper}() by {' and '.join(unstored)}: "
            f"the {rollup.name} rollup has no such column. {USE_LOGS_HINT}"
        )
    return rollup


def _build_conversions_schema(goal: Goal, *, by_device: bool) -> RollupSchema:
    name = goal.event or re.sub("[^a-z0-9]+", "-", (goal.path or "").lower()).strip("-")
    return RollupSchema(
        f"conversions-{name}{'-by-device' if by_device else ''}",
        ("device",) if by_device else (),
        non_additive_columns=("converted", "visitors"),
        paths_are_pages=False,
    )


#: Settings that change how requests are counted, and have no equivalent among Rainlytics' filters.
LOG_ONLY_SETTINGS = ("hosts", "own_hosts", "ignore_addresses", "ignore_paths", "trusted_proxies")
#: The filters that Rainlytics stores for searches by default.
DEFAULT_STORED_FILTERS = {"param": Settings.search_param, "redirectStatuses": list(map(str, TEMPORARY_REDIRECTS))}
_FILTER_TEMPLATES = {
    "includeBots": "bots included",
    "botUserAgents": "extra bot agents {}",
    "host": "host is {}",
    "paths": "path starts with {}",
    "countries": "country is {}",
    "renderedOnly": "rendered pages only",
    "where": "{}",
    "param": "search parameter {}",
    "redirectStatuses": "redirect statuses {}",
}
#: The stored filter's name for each supported dimension and operator.
_STORED_FILTER_NAMES = {("host", "is"): "host", ("country", "is"): "countries", ("path", "starts_with"): "paths"}


def get_requested_filters(scope: Scope, settings: Settings, rollup: RollupSchema) -> dict[str, Any]:
    """Return the filters in `scope` and `settings`, in the format in which Rainlytics stores them."""
    requested: dict[str, Any] = {
        "includeBots": scope.include_bots,
        "renderedOnly": scope.rendered_only,
        "botUserAgents": [] if scope.include_bots else sorted(set(settings.bot_agents)),
    }
    if rollup.name == "searches":
        requested["param"] = settings.search_param if settings.search_param != Settings.search_param else None
        requested["redirectStatuses"] = sorted(set(map(str, settings.redirect_statuses)))
        requested["paths"] = sorted(set(settings.search_paths))
    if not rollup.paths_are_pages and settings.beacon_path != Settings.beacon_path:
        requested["paths"] = [settings.beacon_path]
    for dimension_filter in scope.filters:
        name = _STORED_FILTER_NAMES.get((dimension_filter.dimension.name, dimension_filter.matcher.operator))
        values = sorted(set(map(str, dimension_filter.matcher.values)))
        if not name or not values or requested.get(name) or (name == "paths" and not rollup.paths_are_pages):
            raise QuestionError(
                f"Stored summaries can't be narrowed to where {dimension_filter}: they were counted before you asked. "
                f"Pick rows out of the result with pandas. {USE_LOGS_HINT}"
            )
        requested[name] = values[0] if name == "host" and len(values) == 1 else values
    return {name: value for name, value in requested.items() if value}


def reconcile_filters(
    requested: Mapping[str, Any], stored_rollups: Sequence[StoredRollup], rollup: RollupSchema
) -> list[Note]:
    """Raise an error unless the stored filters include `requested`, and return notes on any others.

    Stored filters cannot be changed, so those that the user did not request apply as well.
    """
    first = stored_rollups[0]
    if other := next((stored for stored in stored_rollups if stored.filters != first.filters), None):
        raise SourceError(
            f"The {rollup.name} rollup's filters changed, so its windows can't be combined: {first.key} has "
            f"{_format_filters(first.filters)}, and {other.key} has {_format_filters(other.filters)}. "
            "Ask about a period on one side of the change, or recount with `rainlytics backfill`."
        )
    for name, value in requested.items():
        if not (first.filters.get(name) if value is True else first.filters.get(name) == value):
            raise QuestionError(
                f"You asked for {_format_filters({name: value})}, but {rollup.name} was stored with "
                f"{_format_filters(first.filters)}. Leave that out to get what is stored. {USE_LOGS_HINT}"
            )
    implicit = {name: value for name, value in first.filters.items() if name not in requested}
    if not rollup.paths_are_pages:
        implicit.pop("paths", None)
    notes = []
    if any(DEFAULT_STORED_FILTERS.get(name) != value for name, value in implicit.items()):
        notes.append(Note("stored_filters", f"These figures were stored with filters: {_format_filters(implicit)}."))
    for key in (stored.key for stored in stored_rollups if stored.is_incomplete):
        notes.append(Note("incomplete_summary", f"{key} was counted from only part of its period.", "", {"key": key}))
    return notes


def _format_filters(filters: Mapping[str, Any]) -> str:
    phrases = []
    for name, value in filters.items():
        separator = " and " if name == "where" else " or "
        phrases.append(_FILTER_TEMPLATES[name].format(separator.join(value) if isinstance(value, list) else value))
    return "; ".join(phrases) or "no filters"
