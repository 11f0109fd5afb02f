"""Converts a report to formatted plain values, so that the HTML and PDF templates show the same content."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched, groupby
from typing import Any

import pandas as pd

from rainlytics_nb.charts import build_chart, fit_width, to_svg
from rainlytics_nb.charts.style import VegaSpec
from rainlytics_nb.charts.text import truncate_text
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.vitals import GOOD, POOR, VITALS
from rainlytics_nb.panels.format import build_measure_card
from rainlytics_nb.reports.blocks import Block, ChartBlock, FactsBlock, ReportContents, TableBlock, TextBlock
from rainlytics_nb.reports.tables import format_ranking, format_user_table
from rainlytics_nb.results.format import format_label, format_measure
from rainlytics_nb.results.metadata import MeasureColumn, require_metadata

type Layout = dict[str, Any]

# The "about" section shows a longer filter in full.
_MAX_HEADER_ITEM_WIDTH = 600
_WIDE_CHART_PIXELS, _NARROW_CHART_PIXELS = 780, 360


def build_layout(contents: ReportContents) -> Layout:
    period = contents.period
    header_items = [
        contents.site_name if contents.site_name not in (contents.title, "Not recorded") else "",
        f"Compared with {contents.compared_with}" if contents.compared_with else "",
        f"Times in {period.calendar.zone}",
        "Only part of the period is covered" if contents.coverage not in (None, (period.start, period.end)) else "",
        *contents.filters,
    ]
    return {
        "title": format_label(contents.title),
        "period": str(period),
        "scope": [truncate_text(format_label(item), _MAX_HEADER_ITEM_WIDTH) for item in header_items if item],
        "sections": [
            {"title": format_label(section.title), "rows": list(_arrange_rows(section.visible_blocks))}
            for section in contents.all_sections
            if section.visible_blocks
        ],
    }


def _arrange_rows(blocks: Iterable[Block]) -> Iterator[list[Layout]]:
    """Pair adjacent narrow blocks. An unpaired one takes the full width."""
    for is_narrow, group in groupby(blocks, _is_narrow):
        yield from map(list, batched(map(_format_block, group), 2 if is_narrow else 1, strict=False))


def _is_narrow(block: Block) -> bool:
    if isinstance(block, TableBlock):
        return block.panel.chart in ("ranking", "steps") and block.panel.width != "wide"
    return isinstance(block, FactsBlock) and not block.is_wide


def _format_block(block: Block) -> Layout:
    match block:
        case TextBlock():
            return {"kind": "text", "paragraphs": list(map(format_label, block.paragraphs))}
        case FactsBlock():
            facts = [[label, format_label(text)] for label, text in block.facts.items()]
            return {"kind": "facts", "title": "" if block.is_wide else block.title, "facts": facts}
        case ChartBlock():
            return _format_user_chart(block.spec)
    return _TABLE_FORMATTERS[block.panel.chart](block)


def _format_headline_cards(table: TableBlock) -> Layout:
    row, metadata = table.frame.to_dict("records")[0], require_metadata(table.frame)
    cards = [build_measure_card(name, row, metadata) for name in table.panel.columns if pd.notna(row.get(name))]
    return {"kind": "cards", "column_count": len(cards) if 1 < len(cards) < 6 else 3, "cards": cards, "caption": ""}


def _format_vital_cards(table: TableBlock) -> Layout:
    rows = table.frame.dropna(subset="p75").set_index("vital").to_dict("index")
    cards = []
    for name, vital in VITALS.items():
        if row := rows.get(name):
            value = format_measure(row["p75"], MeasureColumn(name, vital.label, vital.unit, additive=False))
            verdict = {GOOD: "good", POOR: "bad"}.get(row["rating"], "warning")
            mark = {"text": row["rating"].capitalize(), "verdict": verdict}
            cards.append({"label": vital.label, "value": value, "mark": mark, "detail": f"· {name.upper()}"})
    return {"kind": "cards", "column_count": max(len(cards), 3), "cards": cards, "caption": table.panel.caption}


def _format_result_chart(table: TableBlock) -> Layout:
    # The report's header already states the filters.
    metadata = replace(require_metadata(table.frame), filters=())
    spec = build_chart(table.frame, metadata, table.panel.list_available_columns(table.frame)).to_dict(validate=False)
    title = spec.pop("title")
    subtitle = " ".join(title["subtitle"]).removeprefix(metadata.scope)
    wide_spec, narrow_spec = (fit_width(spec, width) for width in (_WIDE_CHART_PIXELS, _NARROW_CHART_PIXELS))
    return _format_chart(wide_spec, narrow_spec, f"{' '.join(title['text'])}.{subtitle}")


def _format_user_chart(spec: VegaSpec) -> Layout:
    try:
        return _format_chart(spec, None, "")
    except ValueError as error:
        reason = " ".join(str(error).splitlines()[:2])
        raise QuestionError(
            f"Failed to render a chart passed to add(). Display it alone to debug it. {reason}"
        ) from None


def _format_chart(wide_spec: VegaSpec, narrow_spec: VegaSpec | None, caption: str) -> Layout:
    """Return a static SVG, and the specs from which a browser redraws the chart with tooltips."""
    specs = {"wide": wide_spec, "narrow": narrow_spec}
    description = caption or str(wide_spec.get("description", "Chart"))
    return {"kind": "chart", "svg": to_svg(wide_spec), "specs": specs, "description": description, "caption": caption}


_TABLE_FORMATTERS = {
    "cards": _format_headline_cards,
    "vitals": _format_vital_cards,
    "plot": _format_result_chart,
    "ranking": format_ranking,
    "steps": format_ranking,
    "table": format_user_table,
}
