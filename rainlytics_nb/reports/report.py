"""A computed report, which can be extended, displayed and saved."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
lazy import altair as alt

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.reports.blocks import ReportContents, ReportSection, convert_to_block
from rainlytics_nb.reports.json_document import write_json_report
from rainlytics_nb.reports.renderers import render_notebook_html, write_html, write_pdf
from rainlytics_nb.reports.workbook import write_workbook
from rainlytics_nb.results.export import save_atomically, select_by_suffix
from rainlytics_nb.results.format import format_label

REPORT_WRITERS = {".html": write_html, ".pdf": write_pdf, ".xlsx": write_workbook, ".json": write_json_report}


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of `site.report()`."""

    _contents: ReportContents
    #: The reason for each omitted table, by title. It is never saved with the report.
    left_out: Mapping[str, str]

    @property
    def sections(self) -> list[str]:
        """The names of the sections that have visible content, in order."""
        return [section.name for section in self._contents.sections if section.visible_blocks]

    def add(self, title: str, *items: str | pd.DataFrame | alt.TopLevelMixin, after: str | None = None) -> Report:
        """Return a new report with a section of your own text, DataFrames and Altair charts, last or `after` another.

        Text is plain, with a blank line between paragraphs. Added content is not redacted.

        >>> report = site.during("2026-09").report(sections=["summary", "pages"])
        >>> report.add("Our view", "The launch went well.", site.referrers(limit=5), after="summary")
        """
        if not isinstance(title, str) or not items:
            raise QuestionError('add() requires a string title and at least one item, as in add("Notes", "Text.").')
        sections = list(self._contents.sections)
        names = [section.name for section in sections]
        if after is not None and after not in names:
            raise QuestionError(f"after={after!r} is not a section of this report. {suggest_name(after, names)}")
        section = ReportSection(title, title, tuple(convert_to_block(title, item) for item in items))
        sections.insert(len(names) if after is None else names.index(after) + 1, section)
        return replace(self, _contents=replace(self._contents, sections=tuple(sections)))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Save as .html, .pdf, .xlsx or .json. If saving fails, an existing file is unchanged.

        >>> site.during("2026-09").report(sections="summary").save("september.html")
        """
        path = Path(path)
        write_report = select_by_suffix(path, REPORT_WRITERS)
        with save_atomically(path) as temporary_path:
            write_report(self._contents, temporary_path)
        return path

    def _repr_html_(self) -> str:
        return render_notebook_html(self._contents)

    def __repr__(self) -> str:
        return f"<Report {format_label(self._contents.title)} · {self._contents.period} · {', '.join(self.sections)}>"
