"""Notes on settings that have no effect: patterns that match nothing, and settings whose log field is missing."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import lru_cache

from rainlytics_nb.analysis.context import QueryContext
from rainlytics_nb.analysis.missing_fields import describe_missing_days
from rainlytics_nb.config.settings import SETTING_FIELDS
from rainlytics_nb.engines.base import SourceMetadata, TimeRange
from rainlytics_nb.model.fields import FIELDS, VIEWER_HOST
from rainlytics_nb.model.notes import Note
from rainlytics_nb.urls import is_host_match, normalize_host

_MAX_LISTED_HOSTS = 5


def build_setting_notes(context: QueryContext, source: SourceMetadata, ranges: Sequence[TimeRange]) -> list[Note]:
    """Runs no query. Logged hosts and ignored paths are only in the hints, which reports omit."""
    if not context.capabilities.supports_request_queries:
        return []
    message = "A pattern in the settings is invalid, so it may have no effect."
    notes = [Note("invalid_pattern", message, error) for error in context.settings.pattern_errors]
    notes += _build_field_notes(context, source, ranges)
    if context.settings.hosts and source.hosts and VIEWER_HOST in source.fields:
        notes += _build_host_notes(context.settings.hosts, source.hosts)
    return notes


def _build_field_notes(context: QueryContext, source: SourceMetadata, ranges: Sequence[TimeRange]) -> Iterator[Note]:
    def describe_logs_without(field: str) -> str:
        return describe_missing_days(source, field, ranges) if field in source.fields else "these logs"

    if VIEWER_HOST in context.filter_fields and (logs := describe_logs_without(VIEWER_HOST)):
        message = f"x-host-header is missing from {logs}, so the site's figures for them are missing or partial."
        hint = "Selecting a host requires that field."
        if context.settings.hosts:
            hint += " Remove the hosts setting to count every request, and name your own hosts in own_hosts."
        # Without `hosts`, logs that never have the field are filtered by the distribution's name.
        if context.settings.hosts or VIEWER_HOST in source.fields:
            yield Note("host_field_missing", message, hint)
    for setting, field in SETTING_FIELDS.items():
        if getattr(context.settings, setting) and (logs := describe_logs_without(field)):
            log_name = FIELDS[field].log_name
            yield Note(
                "setting_field_missing",
                f"{log_name} is missing from {logs}, so the setting {setting} has no effect on them.",
                f"Add {log_name} to the distribution's log fields.",
                {"setting": setting, "field": field},
            )


@lru_cache(maxsize=32)  # A site with wildcard subdomains can have thousands of hosts.
def _build_host_notes(patterns: tuple[str, ...], logged_hosts: frozenset[str]) -> tuple[Note, ...]:
    # Under Rainlytics' rules, the stored hosts are not normalized.
    hosts = sorted(set(map(normalize_host, logged_hosts)))

    def build_note(pattern: str) -> Note:
        nearest = get_close_matches(pattern, hosts, n=1, cutoff=0.5)
        values = ", ".join(map(repr, nearest or hosts[:_MAX_LISTED_HOSTS]))
        hint = f"Nearest value: {values}." if nearest else f"The logs' hosts include {values}."
        return Note("hosts_unmatched", f"No request in the logs matches {pattern!r} in the hosts setting.", hint)

    return tuple(build_note(each) for each in patterns if not any(is_host_match(host, [each]) for host in hosts))
