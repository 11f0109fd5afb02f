"""Queries with one row for each of several goals, funnel steps or segments, which the SQL column `choice` indexes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from rainlytics_nb.analysis.context import By, QueryContext, QuerySpec
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import parse_by
from rainlytics_nb.model.dimensions import Dimension, DimensionLevel, Filter, has_event_dimension
from rainlytics_nb.model.measures import VISITORS, Measure, count_event_senders
from rainlytics_nb.results.metadata import require_metadata, set_metadata


class _OverlappingCount(Measure):
    @property
    def is_additive(self) -> bool:
        return False

    @property
    def zero_when_empty(self) -> bool:
        return True


def mark_overlapping(measure: Measure, total_predicate: str) -> Measure:
    """Return `measure` as non-additive, because several rows of the result can count the same event."""
    return _OverlappingCount(**vars(replace(measure, total_predicate=total_predicate)))


def get_visitor_predicate(context: QueryContext, by: By = None, extra_filters: Iterable[Filter] = ()) -> str:
    """Return the predicate of the rows whose visitors count: page views, or all events if a dimension needs them."""
    dimensions = [*parse_by(by, context.scope)[1], *context.filter_dimensions]
    dimensions += [dimension_filter.dimension for dimension_filter in extra_filters]
    return (count_event_senders(VISITORS) if has_event_dimension(dimensions) else VISITORS).predicate


def run_choice_query(context: QueryContext, spec: QuerySpec, column: str, labels: Sequence[str]) -> pd.DataFrame:
    """Run `spec`, whose transform adds `choice`, and return `labels[choice]` in `column`."""
    choice = Dimension(column, column.title(), "", DimensionLevel.VISIT, "choice", int)
    has_groups = bool(parse_by(spec.by, context.scope)[1])
    frame = run_query(context, replace(spec, splits=(choice,), fill_buckets=not has_groups))
    metadata = require_metadata(frame)
    if frame.empty and len(metadata.dimension_columns) == 1:
        # No row matched, so each choice gets the total's values, which are zero or missing.
        values = {column: range(len(labels))} | {name: [total] * len(labels) for name, total in metadata.total.items()}
        frame = pd.DataFrame({name: pd.array(values[name], dtype=dtype) for name, dtype in frame.dtypes.items()})
    frame[column] = pd.array(labels, dtype="str").take(frame[column].to_numpy(int))
    return set_metadata(frame, metadata)
