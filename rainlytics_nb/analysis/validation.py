"""Checks of a helper's arguments against the source's metadata. They run before any query is executed or billed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from rainlytics_nb.analysis.context import By, QueryContext, QuerySpec
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.engines.base import SourceMetadata
from rainlytics_nb.errors import MissingFieldError, QuestionError
from rainlytics_nb.model.dimensions import Dimension, DimensionLevel, find_dimension
from rainlytics_nb.model.fields import FIELDS
from rainlytics_nb.model.measures import ADDRESS_FIELDS, Measure
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.scope import Scope
from rainlytics_nb.periods import GRANULARITIES

_TABLE_MISMATCHES = {
    "responses": "it counts requests, most of which are part of no visit or event. Use path, host, country or device",
    "events": "it counts events, not responses. Use status_codes()",
}
_VISIT_ALTERNATIVES = {"path": "landing_page or exit_page", "referrer": "visit_referrer or channel"}


def unpack_arguments(arguments: Sequence[Any]) -> list[Any]:
    """Return variadic `arguments` as a list, whether the caller passed them separately or as one list."""
    return list(arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple) else arguments)


def list_by_names(by: By) -> list[Any]:
    return [] if by is None else list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [by]


def remove_by_name(by: By, name: str) -> list[Any]:
    """Return `by` without `name`, for a helper that has its own dimension of that name."""
    return [other for other in list_by_names(by) if other != name]


def parse_by(by: By, scope: Scope) -> tuple[str | None, tuple[Dimension, ...]]:
    """Return the granularity and the dimensions that `by` names."""
    names = list_by_names(by)
    granularities = [str(name) for name in names if name in GRANULARITIES]
    if len(granularities) > 1:
        raise QuestionError(f"by= takes one granularity, not {' and '.join(granularities)}. Choose one.")
    dimensions = (find_dimension(name, scope.dimensions, GRANULARITIES) for name in names if name not in GRANULARITIES)
    return (granularities[0] if granularities else None), tuple(dimensions)


def check_column_names(dimensions: Iterable[Dimension], column_names: Sequence[str], helper_name: str) -> None:
    """Raise if a dimension has the name of one of the helper's own columns."""
    for dimension in dimensions:
        if dimension.name in column_names:
            raise QuestionError(
                f"Can't use by={dimension.name!r}: {helper_name}() already has a column of that name. "
                "Give your dimension another name."
            )


def check_limit(limit: object) -> None:
    if limit is not None and (not isinstance(limit, Integral) or isinstance(limit, bool) or int(limit) < 1):
        raise QuestionError(f"limit must be a number of rows, 1 or more, not {limit!r}. Omit it to get all rows.")


def check_fields(fields: Iterable[str], subject: str, source: SourceMetadata) -> None:
    """Raise if the logs lack any of `fields`. `subject` is the helper, measure or dimension that requires them."""
    if description := _describe_missing_field(fields, source):
        raise MissingFieldError(f"{subject} needs {description}. Add it to the distribution's log fields.")


def validate_selection(
    context: QueryContext, selection: Selection, dimensions: Sequence[Dimension], helper_name: str
) -> SourceMetadata:
    """Check that the source has `dimensions` and the selection's filters, and return its metadata."""
    source = context.get_source_metadata(selection.timeline.ranges)
    for dimension in (*dimensions, *(dimension_filter.dimension for dimension_filter in selection.filters)):
        if selection.table.name not in dimension.tables:
            reason = _TABLE_MISMATCHES[selection.table.name]
            raise QuestionError(f"Can't split or filter {helper_name}() by {dimension.name}: {reason} instead.")
        check_fields(dimension.required_fields, dimension.name, source)
    if selection.rendered_only:
        check_fields(ADDRESS_FIELDS, "rendered_only", source)
    return source


def select_available_measures(
    spec: QuerySpec, dimensions: Sequence[Dimension], source: SourceMetadata
) -> tuple[list[Measure], list[Note]]:
    """Return the aggregates of `spec` that can be computed, and notes on the others."""
    check_fields(spec.required_fields, f"{spec.name}()", source)
    event_dimension = next((dimension for dimension in dimensions if dimension.level is DimensionLevel.EVENT), None)
    available: list[Measure] = []
    names_by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for measure in spec.aggregates:
        if spec.requires_all_measures:
            check_fields(measure.required_fields, measure.name, source)
        if description := _describe_missing_field(measure.required_fields, source):
            names_by_reason[f"That needs {description}."].append(measure.name)
        elif measure.is_visit_level and event_dimension:
            alternative = _VISIT_ALTERNATIVES.get(event_dimension.base_dimensions[0].name, "has_event")
            reason = f"A visit has no one {event_dimension.name}. Use a visit's dimension, such as {alternative}."
            if spec.requires_all_measures:
                raise QuestionError(f"Can't split or filter {measure.name} by {event_dimension.name}. {reason}")
            names_by_reason[reason].append(measure.name)
        else:
            available.append(measure)
    return available, [
        Note("measures_unavailable", f"Left missing: {', '.join(names)}.", reason, {"measures": tuple(names)})
        for reason, names in names_by_reason.items()
    ]


def _describe_missing_field(fields: Iterable[str], source: SourceMetadata) -> str | None:
    missing = [field for field in fields if field not in source.fields]
    return f"the field {FIELDS[missing[0]].log_name}, which these logs don't have" if missing else None
