"""The input of every chart builder: a result's rows, validated against its metadata."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.results.format import MAX_DISPLAY_ROWS, format_label, format_measure
from rainlytics_nb.results.metadata import DimensionColumn, MeasureColumn, ResultMetadata


@dataclass(frozen=True)
class Plot:
    #: The dimension columns, `partial`, and the measure columns as NumPy floats.
    frame: pd.DataFrame
    metadata: ResultMetadata
    #: The measures to draw. Tooltips show the others too.
    measures: tuple[MeasureColumn, ...]
    #: True if the user named the measures.
    is_explicit: bool = False
    #: True if no limit or filter removed a row, so that a label without a row has a count of zero.
    is_complete: bool = False
    previous_is_complete: bool = False
    #: By measure name, the columns with the bounds of its 95% interval.
    intervals: Mapping[str, tuple[str, str]] = frozendict()
    #: Sentences for the subtitle.
    captions: tuple[str, ...] = ()
    #: True to use the result's title, instead of one that is derived from the measures and dimensions.
    uses_result_title: bool = False

    @classmethod
    def from_result(cls, frame: pd.DataFrame, metadata: ResultMetadata, measure_names: Sequence[str]) -> Self:
        if any(name in frame.index.names and name not in frame for name in metadata.dimension_names):
            frame = frame.reset_index(allow_duplicates=True)
        frame = frame.loc[:, ~frame.columns.duplicated()].reset_index(drop=True)
        arrays = {
            column.name: frame[column.name].to_numpy(float, na_value=np.nan)
            for column in metadata.measure_columns
            if column.name in frame and frame[column.name].dtype.kind in "iuf"
        }
        available = [measure for measure in metadata.measures if measure.name in arrays]
        measures = _resolve_measures(metadata, measure_names) or available
        missing = [name for name in metadata.dimension_names if name not in frame]
        missing += [measure.name for measure in measures or metadata.measures if measure.name not in arrays]
        if metadata.granularity and "period" in frame and frame["period"].dtype.kind != "M":
            missing.append("period")
        if missing:
            raise QuestionError(
                f"The chart needs {', '.join(missing)} as {metadata.helper_name}() returned it. "
                "Call chart() before dropping, renaming or converting columns."
            )
        finite_arrays = {name: np.where(np.isfinite(array), array, np.nan) for name, array in arrays.items()}
        rows = frame[metadata.dimension_names].assign(**finite_arrays)
        if metadata.granularity:
            rows["partial"] = frame.get("partial", False)
        first_name = metadata.measures[0].name
        completeness = [_sums_to_total(rows, metadata, name) for name in (first_name, f"{first_name}_previous")]
        return cls(rows, metadata, tuple(measures), bool(measure_names), completeness[0], completeness[1])

    @property
    def dimensions(self) -> list[DimensionColumn]:
        """The dimension columns other than `period`."""
        return list(self.metadata.dimension_columns[1 if self.metadata.granularity else 0 :])

    @property
    def columns(self) -> list[MeasureColumn]:
        """The measure columns that `frame` still has, comparisons included."""
        return [column for column in self.metadata.measure_columns if column.name in self.frame]

    @property
    def is_empty(self) -> bool:
        names = [column.name for measure in self.measures for column in (measure, self.get_previous(measure)) if column]
        return not self.frame[names].notna().any(axis=None)

    def get_column(self, name: str) -> MeasureColumn | None:
        return next((column for column in self.columns if column.name == name), None)

    def get_nonempty_column(self, name: str) -> MeasureColumn | None:
        return self.get_column(name) if name in self.frame and self.frame[name].notna().any() else None

    def get_previous(self, measure: MeasureColumn) -> MeasureColumn | None:
        return self.get_nonempty_column(f"{measure.name}_previous")

    def get_change(self, measure: MeasureColumn) -> MeasureColumn | None:
        return self.get_nonempty_column(f"{measure.name}_change")

    def get_interval(self, measure: MeasureColumn) -> list[MeasureColumn]:
        """Return the columns with the lower and upper bounds of `measure`, or an empty list."""
        bounds = [column for name in self.intervals.get(measure.name, ()) if (column := self.get_column(name))]
        return bounds if len(bounds) == 2 else []

    def get_extent(self, measure: MeasureColumn) -> tuple[float, float]:
        """Return the range that includes zero and every value drawn for `measure`."""
        columns = (measure, self.get_previous(measure), *self.get_interval(measure))
        values = self.frame[[column.name for column in columns if column]].to_numpy()
        return float(np.nanmin(values, initial=0)), float(np.nanmax(values, initial=0))

    def get_values(self, name: str) -> list[Any]:
        """Return a column as built-in values, with None for missing ones."""
        return self.frame[name].astype(object).where(self.frame[name].notna(), None).tolist()

    def format_column(self, column: MeasureColumn) -> list[str]:
        values, indices = np.unique(self.frame[column.name], return_inverse=True)
        texts = [format_measure(value, column, self.metadata.currency) for value in values.tolist()]
        return [texts[index] for index in indices.tolist()]

    def format_labels(self) -> list[tuple[str, ...]]:
        """Return each row's dimension values as text."""
        return list(zip(*(map(format_label, self.get_values(each.name)) for each in self.dimensions), strict=True))

    def with_default_measures(self, *names: str) -> Self:
        """Draw the measures in `names`, unless the user named others or dropped all of these."""
        defaults = tuple(filter(None, map(self.get_column, names)))
        return self if self.is_explicit or not defaults else replace(self, measures=defaults)

    def with_metadata(self, **changes: Any) -> Self:
        return replace(self, metadata=replace(self.metadata, **changes))

    def with_captions(self, *captions: str) -> Self:
        return replace(self, captions=(*self.captions, *captions))

    def with_caption_if(self, predicate: Callable[[MeasureColumn], object], caption: str) -> Self:
        """Add `caption` if `predicate` is true for any of `measures`."""
        return self.with_captions(caption) if any(map(predicate, self.measures)) else self

    def with_tick_caption(self) -> Self:
        return self.with_caption_if(self.get_previous, f"Ticks: {self.metadata.compared_with}.")

    def limit_rows(self) -> Self:
        if len(self.frame) <= MAX_DISPLAY_ROWS:
            return self
        caption = f"Showing the first {MAX_DISPLAY_ROWS} of {len(self.frame):,} rows."
        return replace(self, frame=self.frame.head(MAX_DISPLAY_ROWS)).with_captions(caption)


class SharedScalePlot(Plot):
    """Measures of the same unit share a scale, so that their panels can be compared visually."""

    def get_extent(self, measure: MeasureColumn) -> tuple[float, float]:
        extents = [Plot.get_extent(self, other) for other in self.measures if other.unit is measure.unit]
        return min(low for low, _ in extents), max(high for _, high in extents)


def _sums_to_total(frame: pd.DataFrame, metadata: ResultMetadata, name: str) -> bool:
    is_count = any(each.name == name and each.additive and each.unit is Unit.COUNT for each in metadata.measure_columns)
    total = metadata.total.get(name)
    return is_count and name in frame and pd.notna(total) and bool(frame[name].sum() == total)


def _resolve_measures(metadata: ResultMetadata, names: Sequence[str]) -> list[MeasureColumn]:
    columns = {column.name: column for column in metadata.measure_columns}
    for name in names:
        if not isinstance(name, str) or name not in columns:
            raise QuestionError(f"This result has no measure {name!r} to chart. {suggest_name(name, columns)}")
    return [columns[name] for name in dict.fromkeys(names)]
