"""Writes a report as an Excel workbook: an index sheet with its text, and one sheet for each table or chart."""

import re
from io import BytesIO
from itertools import count
from math import ceil
from pathlib import Path
from typing import Any

lazy import vl_convert

from rainlytics_nb.reports.blocks import ChartBlock, FactsBlock, ReportContents, ReportSection, TableBlock, TextBlock
from rainlytics_nb.results.export import create_workbook, truncate_for_excel, write_sheet, write_text
from rainlytics_nb.results.metadata import get_metadata

_MAX_SHEET_NAME_LENGTH = 31
_LABEL_WIDTH, _TEXT_WIDTH = 26, 100
_LINE_HEIGHT_POINTS, _MAX_ROW_HEIGHT_POINTS = 15, 409
_LOGO_HEIGHT_PIXELS = 48


def write_workbook(contents: ReportContents, path: Path) -> None:
    with create_workbook(path) as workbook:
        writer = _WorkbookWriter(workbook, contents)
        for section in contents.all_sections:
            writer.write_section(section)


class _WorkbookWriter:
    """Writes the index sheet, and adds a link there for every other sheet."""

    def __init__(self, workbook: Any, contents: ReportContents) -> None:
        self._workbook = workbook
        self._index_sheet = sheet = workbook.add_worksheet("Report")
        self._row_numbers = rows = count()
        self._label_format = workbook.add_format({"font_color": "#59636e", "valign": "top", "text_wrap": True})
        self._text_format = workbook.add_format({"text_wrap": True, "valign": "top"})
        self._heading_format = workbook.add_format({"bold": True, "font_size": 13})
        workbook.set_properties({"title": contents.title})
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        sheet.set_column(0, 0, _LABEL_WIDTH)
        sheet.set_column(1, 1, _TEXT_WIDTH)
        if logo := contents.logo:
            sheet.set_row_pixels(row := next(rows), _LOGO_HEIGHT_PIXELS + 8)
            scale = _LOGO_HEIGHT_PIXELS / logo.height
            options = {"image_data": BytesIO(logo.png), "x_scale": scale, "y_scale": scale}
            sheet.insert_image(row, 0, "logo.png", options)
        write_text(sheet, next(rows), 0, contents.title, workbook.add_format({"bold": True, "font_size": 20}))
        write_text(sheet, next(rows), 0, str(contents.period), workbook.add_format({"font_size": 13}))

    def write_section(self, section: ReportSection) -> None:
        next(self._row_numbers)
        write_text(self._index_sheet, next(self._row_numbers), 0, section.title, self._heading_format)
        for block in section.blocks:
            match block:
                case TextBlock():
                    for paragraph in block.paragraphs:
                        self._write_row("", paragraph)
                case FactsBlock():
                    for label, text in block.facts.items():
                        self._write_row(label, text)
                case ChartBlock():
                    self._write_chart(block)
                case TableBlock():
                    self._write_table(block)

    def _write_row(self, label: str, text: str) -> int:
        row = next(self._row_numbers)
        line_count = max(ceil(len(text) / _TEXT_WIDTH), 1)
        self._index_sheet.set_row(row, min(_LINE_HEIGHT_POINTS * line_count, _MAX_ROW_HEIGHT_POINTS))
        write_text(self._index_sheet, row, 0, label, self._label_format)
        write_text(self._index_sheet, row, 1, text, self._text_format)
        return row

    def _write_table(self, table: TableBlock) -> None:
        name = self._choose_sheet_name(table.panel.title)
        write_sheet(self._workbook, name, table.frame, get_metadata(table.frame), table.total)
        caption = f"The first {len(table.frame):,} of {table.row_count:,} rows. The total counts them all."
        row = self._write_row("", caption if table.row_count > len(table.frame) else "")
        self._index_sheet.write_url(row, 0, f"internal:'{name}'!A1", string=name)

    def _write_chart(self, chart: ChartBlock) -> None:
        name = self._choose_sheet_name("Chart")
        png = BytesIO(vl_convert.vegalite_to_png(chart.spec, ppi=192))
        self._workbook.add_worksheet(name).insert_image(0, 0, "chart.png", {"image_data": png})
        self._index_sheet.write_url(next(self._row_numbers), 0, f"internal:'{name}'!A1", string=name)

    def _choose_sheet_name(self, title: str) -> str:
        """Return a unique name that Excel accepts. Excel reserves "History"."""
        used_names = {"history", *(sheet.name.lower() for sheet in self._workbook.worksheets())}
        stem = " ".join(re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", title).split()) or "Table"
        suffixes = ("" if number == 1 else f" {number}" for number in count(1))
        names = (
            truncate_for_excel(stem, _MAX_SHEET_NAME_LENGTH - len(suffix)).rstrip() + suffix for suffix in suffixes
        )
        return next(name for name in names if name.lower() not in used_names)
