"""Runs each of a report's queries once, and records why any has no result."""

from dataclasses import replace
from functools import cached_property
from itertools import product

import pandas as pd

from rainlytics_nb.analysis.context import Compare
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.errors import MissingFieldError, QuestionError, SourceError
from rainlytics_nb.panels import PanelSpec
from rainlytics_nb.reports.blocks import TableBlock
from rainlytics_nb.reports.redaction import Redactor, find_hosts
from rainlytics_nb.results.metadata import require_metadata
from rainlytics_nb.site import Site

#: The row limit of a ranking in the Excel and JSON formats.
MAX_RANKING_ROWS = 1_000
_MAX_NAMED_HOSTS = 3


class ReportContext:
    def __init__(self, site: Site, compare: Compare) -> None:
        self.site = site = site.pull(compare)
        self.uses_summaries = not site.capabilities.supports_request_queries
        #: The reason for each omitted table, by title.
        self.left_out: dict[str, str] = {}
        self._tables: dict[PanelSpec, TableBlock | None] = {}
        # Without access to the raw logs, a SourceError means only that the data was not stored.
        is_partial = self.uses_summaries or site.capabilities.is_snapshot
        self._expected_errors = (MissingFieldError, QuestionError, *((SourceError,) if is_partial else ()))

        try:
            self.overview = site.overview(compare=compare)
        except self._expected_errors as error:
            self.left_out["Comparison"] = str(error)
            self.overview = site.overview()
        can_compare = any(pd.notna(self.overview[name].iloc[0]) for name in self.overview if name.endswith("_previous"))
        self.compare = compare if can_compare else False
        #: The measure that the summary text and the "changes" section describe.
        self.primary_measure = "views" if pd.isna(self.overview["visitors"].iloc[0]) else "visitors"
        own_hosts, other_hosts = find_hosts(site, self.compare)
        self.redactor = Redactor(own_hosts, other_hosts, site)
        unnamed_count = len(own_hosts) - _MAX_NAMED_HOSTS
        self.site_name = ", ".join(own_hosts[:_MAX_NAMED_HOSTS]) + f" and {unnamed_count} more" * (unnamed_count > 0)

    @cached_property
    def coverage(self) -> TimeRange | None:
        """The part of the period that the logs cover."""
        timeline = self.site.context.build_timeline()
        period = timeline.period.truncate_at(timeline.now)
        logs_start, logs_end = self.site.context.get_source_metadata(timeline.ranges).coverage or (0, 0)
        start, end = max(logs_start, period.start), min(logs_end, period.end)
        return (start, end) if start < end else None

    def get_table(self, panel: PanelSpec) -> TableBlock | None:
        """Return None if the site can't run the panel's query, and a table with no rows if it has no data."""
        if panel not in self._tables:
            frame = self._run_panel(panel)
            self._tables[panel] = None if frame is None else self._build_table(panel, frame)
        return self._tables[panel]

    def _run_panel(self, panel: PanelSpec) -> pd.DataFrame | None:
        # Summaries may have a rollup for this period but not for the comparison period.
        comparisons = [self.compare, False] if self.uses_summaries and self.compare else [self.compare]
        for call, compare in product(filter(None, (panel.call, panel.fallback)), comparisons):
            try:
                frame = replace(panel, call=call).run(self.site, compare=compare)
            except self._expected_errors as error:
                self.left_out[panel.title] = str(error)
            else:
                self.left_out.pop(panel.title, None)
                return frame
        return None

    def _build_table(self, panel: PanelSpec, frame: pd.DataFrame) -> TableBlock:
        metadata = require_metadata(frame)
        is_nonzero = frame[panel.list_available_columns(frame)].fillna(0).astype(bool).any(axis="columns")
        if not is_nonzero.any():
            self.left_out[panel.title] = " ".join(map(str, metadata.notes)) or "There is no data for this period."
            frame = frame.head(0)
        elif panel.chart in ("ranking", "data") and metadata.dimension_columns:
            # Drop rows that only the comparison period has, but keep a goal with no conversions.
            frame = panel.rank_rows(frame if metadata.helper_name == "goals" else frame[is_nonzero])
        rows = frame if panel.chart == "plot" else frame.head(MAX_RANKING_ROWS)
        return TableBlock(panel, self.redactor.redact_result(rows), metadata.total or None, len(frame))
