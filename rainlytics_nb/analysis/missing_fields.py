"""Excludes from a query the days on which the logs lack a field that it requires, and reports those days."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.compiler.query import compile_dimension
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.base import MissingFieldRange, SourceMetadata, TimeRange
from rainlytics_nb.engines.ranges import expand_to_utc_days
from rainlytics_nb.errors import format_count
from rainlytics_nb.model.channels import DIRECT
from rainlytics_nb.model.dimensions import Dimension, Filter
from rainlytics_nb.model.fields import FIELDS, MISSING_FIELD_EFFECTS, VIEWER_HOST
from rainlytics_nb.model.notes import Note
from rainlytics_nb.periods import Calendar, Period
from rainlytics_nb.results.coverage import FieldRequirements, filter_missing_ranges
from rainlytics_nb.sql import quote_literal
from rainlytics_nb.sql.expressions import build_and, build_if, is_in_time_ranges

type MissingRanges = Sequence[MissingFieldRange]

_MAX_LISTED_RANGES = 4


def exclude_missing_ranges(query: AggregateQuery, requirements: FieldRequirements) -> AggregateQuery:
    """Return `query` without the rows and labels that a missing field would make wrong."""
    if not (missing := requirements.missing_ranges):
        return query
    filters = tuple(_mask_filter(dimension_filter, missing) for dimension_filter in query.selection.filters)
    return replace(
        query,
        selection=replace(query.selection, filters=filters),
        measures=tuple(
            replace(measure, predicate=restrict_predicate(measure.predicate, measure.required_fields, missing))
            for measure in query.measures
        ),
        dimensions=tuple(mask_dimension(dimension, missing) for dimension in query.dimensions),
        predicate=restrict_predicate(query.predicate, requirements.required_fields, missing),
    )


def restrict_predicate(predicate: str, fields: Collection[str], missing: MissingRanges) -> str:
    """Return `predicate`, excluding the days on which every record lacks one of `fields`."""
    excluded = [span for span in filter_missing_ranges(missing, fields) if span.affects_all_records]
    return build_and([predicate, _is_outside(excluded)]) if excluded else predicate


def exclude_unknown_hosts(predicate: str, settings: Settings, source: SourceMetadata) -> str:
    """Return `predicate`, excluding the records without a host if `hosts` is set: they may be another site's."""
    is_affected = settings.hosts and filter_missing_ranges(source.missing_field_ranges, [VIEWER_HOST])
    return build_and([predicate, "host IS NOT NULL"]) if is_affected else predicate


def mask_dimension(dimension: Dimension, missing: MissingRanges) -> Dimension:
    """Return `dimension` with NULL where "Direct", or a custom dimension's `other`, may be due to a missing field."""
    dimension = _mask_direct_channel(dimension, missing)
    if not dimension.groups or not filter_missing_ranges(missing, dimension.required_fields):
        return dimension
    is_logged = restrict_predicate("TRUE", dimension.required_fields, missing)
    return replace(dimension, column=build_if(is_logged, compile_dimension(dimension)), groups=())


def _mask_direct_channel(dimension: Dimension, missing: MissingRanges) -> Dimension:
    if dimension.column == "channel" and (no_referrer := filter_missing_ranges(missing, dimension.required_fields)):
        is_reliable = f"channel <> {quote_literal(DIRECT)} OR {_is_outside(no_referrer)}"
        return replace(dimension, column=build_if(is_reliable, "channel"))
    groups = tuple((label, _mask_filter(group_filter, missing)) for label, group_filter in dimension.groups)
    return replace(dimension, groups=groups)


def _mask_filter(dimension_filter: Filter, missing: MissingRanges) -> Filter:
    return replace(dimension_filter, dimension=_mask_direct_channel(dimension_filter.dimension, missing))


def _is_outside(missing: MissingRanges) -> str:
    return f"NOT {is_in_time_ranges((span.start, span.end) for span in missing)}"


def build_missing_field_notes(
    source: SourceMetadata, fields: Collection[str], ranges: Sequence[TimeRange], *, is_compared: bool = False
) -> list[Note]:
    suffix = " Changes that this would distort are missing." if is_compared else ""
    # `build_setting_notes` reports the days on which a host can't be selected.
    explained_field = "x_host_header" if VIEWER_HOST in fields else None
    return [
        Note(
            "field_missing_on_days",
            f"A field is missing from {days}, which means {effect}.",
            f"It is {FIELDS[field].log_name}.{suffix}",
            {"field": field, "is_compared": is_compared},
        )
        for field, effect in MISSING_FIELD_EFFECTS.items()
        if field in fields and field != explained_field and (days := describe_missing_days(source, field, ranges))
    ]


def describe_missing_days(source: SourceMetadata, field: str, ranges: Sequence[TimeRange]) -> str:
    """Return a phrase for the days in `ranges` whose logs lack `field`, or "" if there are none."""
    phrases = []
    for affects_all_records, subject in ((True, "the logs"), (False, "some of the logs")):
        day_ranges = expand_to_utc_days(
            (max(span.start, start), min(span.end, end))
            for span in filter_missing_ranges(source.missing_field_ranges, [field])
            for start, end in ranges
            if span.affects_all_records == affects_all_records and max(span.start, start) < min(span.end, end)
        )
        periods = [str(Period(*day_range, Calendar.utc())) for day_range in day_ranges[:_MAX_LISTED_RANGES]]
        if unlisted := day_ranges[_MAX_LISTED_RANGES:]:
            periods.append(format_count(len(unlisted), "later period"))
        if periods:
            phrases.append(f"{subject} for {' and '.join(periods)} (UTC)")
    return " and from ".join(phrases)
