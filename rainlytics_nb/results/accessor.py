"""The `df.rl` accessor."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
lazy import altair as alt

from rainlytics_nb.engines.base import Cost
from rainlytics_nb.errors import NonAdditiveError, QuestionError
from rainlytics_nb.results.dtype import is_nonadditive
from rainlytics_nb.results.metadata import ResultMetadata, get_metadata, get_total
lazy from rainlytics_nb.charts import build_chart
lazy from rainlytics_nb.results.export import save_result


@pd.api.extensions.register_dataframe_accessor("rl")
class ResultAccessor:
    """The totals, notes, chart and SQL of a DataFrame that a helper returned."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    @property
    def total(self) -> dict[str, Any]:
        """Each measure counted over all the filtered rows. It is never a sum of the result's rows."""
        total = get_total(self._frame)
        if total is None:
            raise NonAdditiveError(
                "df.rl.total is unknown: rows were dropped, merged or overwritten after the query, or this DataFrame "
                "is not a helper's result. Filter the site with where() or during(), and call the helper again."
            )
        return total

    @property
    def additive(self) -> dict[str, bool]:
        """For each numeric column that is not a dimension, whether its rows may be summed."""
        metadata = get_metadata(self._frame)
        dimension_names = metadata.dimension_names if metadata else []
        return {
            name: not is_nonadditive(dtype)
            for name, dtype in self._frame.dtypes.items()
            if dtype.kind in "iuf" and name not in dimension_names
        }

    @property
    def notes(self) -> list[str]:
        """Warnings to read before relying on the result."""
        return list(map(str, self._metadata.notes))

    @property
    def sql(self) -> str:
        """The query that ran, with any salt redacted."""
        return self._metadata.sql

    @property
    def cost(self) -> Cost:
        """The query's `bytes_scanned` and `usd`. Local queries are free."""
        return self._metadata.cost

    def chart(self, *measures: str) -> alt.TopLevelMixin:
        """Return an Altair chart of `measures`, or by default of the result's main measures.

        >>> site.trend(compare=True).rl.chart()
        """
        return build_chart(self._frame, self._metadata, measures)

    def save(self, path: str | os.PathLike[str], *, total: bool = False) -> Path:
        """Save as .csv, .xlsx, .json or .parquet. `total=True` adds `df.rl.total`.

        >>> site.pageviews().rl.save("pages.xlsx", total=True)
        """
        return save_result(self._frame, get_metadata(self._frame), self.total if total else None, Path(path))

    @property
    def _metadata(self) -> ResultMetadata:
        if metadata := get_metadata(self._frame):
            return metadata
        raise QuestionError(
            "This DataFrame has no metadata: it is not a helper's result, or a merge or groupby has dropped it. "
            "Use .rl on the original result."
        )
