"""A result's metadata, its storage in `DataFrame.attrs`, and the check that its totals still match its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pandas as pd

from rainlytics_nb.config.definitions import Annotation
from rainlytics_nb.engines.base import Cost
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.periods import Period
from rainlytics_nb.results.dtype import is_nonadditive, to_nonadditive

_ATTRS_KEY = "rainlytics_nb"
_MAX_ROUNDING_DECIMALS = 6


@dataclass(frozen=True)
class DimensionColumn:
    """The metadata of a group-by column."""

    name: str
    label: str
    #: True if the values have a natural order, so that the rows are not a ranking.
    ordered: bool = False


@dataclass(frozen=True)
class MeasureColumn:
    """The metadata of a measure's column."""

    name: str
    label: str
    unit: Unit
    additive: bool
    #: For a `_previous` or `_change` column, the name of the measure that it compares.
    base_name: str | None = None
    lower_is_better: bool | None = False


@dataclass(frozen=True)
class ResultMetadata:
    helper_name: str
    title: str
    period: Period
    compared_with: Period | None = None
    granularity: str | None = None
    rolling: str | None = None
    filters: tuple[str, ...] = ()
    dimension_columns: tuple[DimensionColumn, ...] = ()
    measure_columns: tuple[MeasureColumn, ...] = ()
    total: Mapping[str, Any] = frozendict()
    currency: str | None = None
    annotations: tuple[Annotation, ...] = ()
    notes: tuple[Note, ...] = ()
    sql: str = ""
    cost: Cost = Cost()  # noqa: RUF009

    @property
    def measures(self) -> tuple[MeasureColumn, ...]:
        """`measure_columns` without the `_previous` and `_change` columns."""
        return tuple(column for column in self.measure_columns if column.base_name is None)

    @property
    def dimension_names(self) -> list[str]:
        return [column.name for column in self.dimension_columns]

    @property
    def column_names(self) -> list[str]:
        """The names of the dimension columns, then of the measure columns."""
        return self.dimension_names + [column.name for column in self.measure_columns]

    @property
    def scope(self) -> str:
        """The period, time zone, comparison and filters as one line."""
        comparison = f", against {self.compared_with}" if self.compared_with else ""
        return " · ".join([f"{self.period} ({self.period.calendar.zone}){comparison}", *self.filters])


class _MetadataTag(str):
    """Holds the metadata in `attrs`, which pandas deep-copies in every operation and writes to Parquet as JSON."""

    metadata: ResultMetadata
    original_frame: pd.DataFrame

    def __deepcopy__(self, memo: object) -> Self:
        return self


def set_metadata(frame: pd.DataFrame, metadata: ResultMetadata) -> pd.DataFrame:
    """Attach `metadata` to `frame` in place, and return `frame`."""
    tag = _MetadataTag(uuid4().hex)
    tag.metadata, tag.original_frame = metadata, frame.copy(deep=False)
    frame.attrs = {_ATTRS_KEY: tag}
    return frame


def get_metadata(frame: pd.DataFrame) -> ResultMetadata | None:
    tag = frame.attrs.get(_ATTRS_KEY)
    return tag.metadata if isinstance(tag, _MetadataTag) else None


def get_total(frame: pd.DataFrame) -> dict[str, Any] | None:
    """Return the query's totals by current column name, or None if `frame` no longer has the query's rows."""
    tag = frame.attrs.get(_ATTRS_KEY)
    if not isinstance(tag, _MetadataTag):
        return None
    names = _match_columns(frame, tag.original_frame, tag.metadata)
    return None if names is None else {names.get(name, name): total for name, total in tag.metadata.total.items()}


def _match_columns(frame: pd.DataFrame, original: pd.DataFrame, metadata: ResultMetadata) -> dict[str, Any] | None:
    """Map original column names to their names in `frame`. Return None if the rows differ from those of `original`.

    Rows may be reordered, and columns may be added, dropped, renamed, moved to the index, converted or rounded.
    """
    if len(frame) != len(original):
        return None
    declared = [name for name in metadata.column_names if name in original]
    if not declared or frame.equals(original):
        return {}
    levels = {name: frame.index.get_level_values(i).to_series() for i, name in enumerate(frame.index.names) if name}
    columns = levels | dict(frame.items())
    new_names = [name for name in columns if name not in original]
    names = {name: name for name in declared if name in columns}
    for new_name in new_names:
        column = columns[new_name]
        candidates = [name for name in declared if name not in names and _hash_if_equal(column, original[name])]
        if original_name := _select_original_name(candidates, column, frame, original):
            names[original_name] = new_name
    # An unmatched new column may be a missing dimension that was renamed and then modified.
    if not names or (set(metadata.dimension_names) - set(names) and set(new_names) - set(names.values())):
        return None
    hash_pairs = [_hash_if_equal(columns[new_name], original[name]) for name, new_name in names.items()]
    if not all(hash_pairs):
        return None
    actual, expected = (pd.DataFrame(np.column_stack(each)) for each in zip(*filter(None, hash_pairs), strict=True))
    return names if _hash_rows(actual).sum() == _hash_rows(expected).sum() else None


def _select_original_name(
    candidates: Sequence[str], column: pd.Series, frame: pd.DataFrame, original: pd.DataFrame
) -> str | None:
    """Break a tie by dtype, then by position: views and visitors can be equal in every row and differ in total."""
    if len(candidates) > 1:
        is_marked = is_nonadditive(column.dtype)
        candidates = [name for name in candidates if is_nonadditive(original[name].dtype) == is_marked]
    if len(candidates) > 1:
        names_by_position = dict(zip(original.columns[::-1], frame.columns[::-1], strict=False))
        candidates = [name for name in candidates if names_by_position.get(name) == column.name]
    return candidates[0] if candidates else None


def _hash_if_equal(column: pd.Series, original: pd.Series) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the hashes of both columns' values if they are equal in some order, allowing for rounding."""
    hashes = _hash_rows(_normalize_dtype(column))
    candidates = map(_hash_rows, _iter_roundings(original))
    return next(((hashes, candidate) for candidate in candidates if hashes.sum() == candidate.sum()), None)


def _iter_roundings(column: pd.Series) -> Iterator[pd.Series]:
    yield (normalized := _normalize_dtype(column))
    if column.dtype.kind == "f":
        yield from map(normalized.round, range(_MAX_ROUNDING_DECIMALS + 1))


def _normalize_dtype(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.categories.array.take(column.cat.codes.to_numpy(), allow_fill=True))
    if column.dtype.kind in "iuf":
        return pd.Series(column.to_numpy(float, na_value=np.nan))
    return column if column.dtype.kind == "M" else column.astype("str")


def _hash_rows(values: pd.Series | pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(values, index=False).to_numpy()


def require_metadata(result: pd.DataFrame) -> ResultMetadata:
    metadata = get_metadata(result)
    assert metadata
    return metadata


def update_result(result: pd.DataFrame, rows: pd.DataFrame, *notes: Note, **changes: Any) -> pd.DataFrame:
    """Return `rows` with the metadata of `result`, after appending `notes` and replacing the fields in `changes`.

    Only a declared measure can be additive, so undeclared numeric columns become non-additive.
    """
    metadata = require_metadata(result)
    metadata = replace(metadata, notes=tuple(dict.fromkeys([*metadata.notes, *notes])), **changes)
    rows = rows.reset_index(drop=True)
    for name in rows.columns:
        if name not in metadata.column_names and rows[name].dtype.kind in "iuf":
            rows[name] = to_nonadditive(rows[name])
    return set_metadata(rows, metadata)
