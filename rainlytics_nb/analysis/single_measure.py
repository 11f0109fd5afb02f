"""What `explain()` and `anomalies()` share: planning a query of one named measure, and building its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rainlytics_nb.analysis.context import QueryContext, QuerySpec, get_required_fields
from rainlytics_nb.analysis.runner import requires_named_event
from rainlytics_nb.analysis.validation import select_available_measures, validate_selection
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.engines.base import SourceMetadata
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model.dimensions import Dimension, has_event_dimension
from rainlytics_nb.model.measures import EVENT_MEASURES, Measure, Unit, count_event_senders
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.results.assemble import build_measure_array
from rainlytics_nb.results.coverage import trim_to_coverage
from rainlytics_nb.results.metadata import MeasureColumn


@dataclass(frozen=True)
class MeasurePlan:
    measure: Measure
    selection: Selection
    source: SourceMetadata
    required_fields: tuple[str, ...]


def plan_measure(
    context: QueryContext, helper_name: str, name: str, timeline: Timeline, dimensions: Sequence[Dimension] = ()
) -> MeasurePlan:
    """Validate the measure called `name`, grouped by `dimensions`, against the source."""
    if not isinstance(name, str) or name not in EVENT_MEASURES:
        suggestion = suggest_name(name, EVENT_MEASURES)
        raise QuestionError(f"{helper_name}() takes one measure of events or visits, not {name!r}. {suggestion}")
    used_dimensions = [*dimensions, *context.filter_dimensions]
    is_by_event = has_event_dimension(used_dimensions)
    selection = context.build_selection(TableSpec(include_passive=is_by_event), timeline)
    source = validate_selection(context, selection, dimensions, helper_name)
    selection = replace(selection, timeline=trim_to_coverage(timeline, source.coverage))
    spec = QuerySpec(helper_name, "", (EVENT_MEASURES[name],), requires_all_measures=True)
    (measure,), _ = select_available_measures(spec, used_dimensions, source)
    if is_by_event:
        measure = count_event_senders(measure)
    if requires_named_event(dimensions):
        measure = replace(measure, predicate=f"{measure.predicate} AND event IS NOT NULL")
    required_fields = (
        *context.classification_fields,
        *context.filter_fields,
        *get_required_fields([measure, *dimensions]),
    )
    return MeasurePlan(measure, selection, source, required_fields)


def build_columns(measure: Measure, labels: Mapping[str, str], differences: Mapping[str, str]) -> list[MeasureColumn]:
    """Return non-additive columns for values of `measure`, then for `differences` of two values. Keys are names."""
    difference_unit = {Unit.PERCENT: Unit.POINTS, Unit.SECONDS: Unit.RATIO}.get(measure.unit, measure.unit)
    build_column = partial(MeasureColumn, additive=False, lower_is_better=measure.lower_is_better)
    columns = [build_column(name, label, measure.unit) for name, label in labels.items()]
    return columns + [build_column(name, label, difference_unit) for name, label in differences.items()]


def build_arrays(columns: Sequence[MeasureColumn], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` as one pandas array for each column, with the column's dtype."""
    floats = {column: np.asarray(values[column.name], float) for column in columns}
    return {
        column.name: build_measure_array(array.round() if column.unit is Unit.COUNT else array, column)
        for column, array in floats.items()
    }
