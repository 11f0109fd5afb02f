"""The widgets that render a panel's result: a chart, cards or a bar list."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import altair as alt
import anywidget
import numpy as np
import pandas as pd
import traitlets
import vl_convert

from rainlytics_nb.analysis.goals import CONVERSIONS, CONVERTED, GOAL_VALUE, RATES
from rainlytics_nb.charts import fit_width, themed
from rainlytics_nb.charts.layout import DEFAULT_WIDTH
from rainlytics_nb.charts.style import VegaSpec
from rainlytics_nb.model.measures import EVENT_MEASURES
from rainlytics_nb.panels.format import build_measure_card, format_change, format_dimension_value
from rainlytics_nb.panels.spec import Labels, PanelSpec
from rainlytics_nb.results.format import MAX_DISPLAY_ROWS, format_difference, format_label, format_measure
from rainlytics_nb.results.metadata import require_metadata, set_metadata
from rainlytics_nb.widgets.base import ActionWidget, read_script

_MEASURE_DESCRIPTIONS = {
    measure.name: measure.description
    for measure in (*EVENT_MEASURES.values(), CONVERTED, CONVERSIONS, GOAL_VALUE, *RATES)
}


class _VegaBundle(anywidget.AnyWidget):
    """Sends Vega's 900 kB to the browser once for all of a kernel's charts."""

    _esm = "export default {};\n"
    source = traitlets.Unicode().tag(sync=True)
    _instance: ClassVar[Self | None] = None

    @classmethod
    def get_instance(cls) -> Self:
        if cls._instance is None or cls._instance.comm is None:
            cls._instance = cls(source=vl_convert.javascript_bundle("export { vegaEmbed };"))
        return cls._instance


class LiveChart(ActionWidget):
    """An Altair chart that adapts to its pane's width and JupyterLab's theme, and needs no network."""

    _esm = read_script("live_chart")

    vega = anywidget.WidgetTrait().tag(sync=True)
    spec = traitlets.Dict().tag(sync=True)
    #: "labels": a click sends a mark's labels. "time": a drag sends its first and last buckets. "": neither.
    selection_mode = traitlets.Unicode().tag(sync=True)
    #: Set by the browser.
    width = traitlets.Int(DEFAULT_WIDTH).tag(sync=True)
    #: What each theme adds to the spec. The browser selects one without a round trip to the kernel.
    themes = traitlets.Dict({"light": themed({}, dark=False), "dark": themed({}, dark=True)}).tag(sync=True)

    def __init__(self) -> None:
        self._unsized_spec: VegaSpec = {}
        self._resize_lock = threading.Lock()
        super().__init__(vega=_VegaBundle.get_instance())
        self.add_class("rl-chart")

    def set_chart(self, chart: alt.TopLevelMixin | None) -> None:
        self._unsized_spec = {} if chart is None else chart.to_dict(validate=False)
        self._resize_spec()

    @traitlets.observe("width")
    def _resize_spec(self, _change: object = None) -> None:
        with self._resize_lock:
            self.spec = fit_width(self._unsized_spec, self.width) if self._unsized_spec else {}


class ChartText(NamedTuple):
    title: str = ""
    caption: str = ""


class Renderer(ActionWidget):
    _CSS_CLASS: ClassVar[str]

    def __init__(self, panel_spec: PanelSpec, is_selectable: Callable[[Labels], bool]) -> None:
        """`is_selectable` returns whether a click on a row with the given labels has any effect."""
        super().__init__()
        self._panel_spec, self._is_selectable = panel_spec, is_selectable
        self.add_class(self._CSS_CLASS)

    def render_frame(self, frame: pd.DataFrame) -> ChartText | None:
        """Display `frame`, and return any text that the panel should display for it."""
        raise NotImplementedError

    def clear(self) -> None:
        raise NotImplementedError


class PlotRenderer(Renderer, LiveChart):
    """`frame.rl.chart()`. The panel displays its title, subtitle and notes, in the same style as a list's."""

    _CSS_CLASS = "rl-chart"

    def render_frame(self, frame: pd.DataFrame) -> ChartText:
        metadata, panel_spec = require_metadata(frame), self._panel_spec
        is_ranking = not metadata.granularity and not all(column.ordered for column in metadata.dimension_columns)
        rows = frame.iloc[: panel_spec.max_plot_rows if is_ranking else None]
        # Without filters, the scope is exactly the subtitle's first line, and the other lines are the caption.
        chart = set_metadata(rows, replace(metadata, filters=(), notes=())).rl.chart()
        truncation = [f"The first {len(rows)} of {len(frame):,} rows."] if len(rows) < len(frame) else []
        text = ChartText(" ".join(chart.title["text"]), " ".join([*truncation, *chart.title["subtitle"][1:]]))
        chart.title = alt.Undefined
        if panel_spec.plot_height:
            chart.height = panel_spec.plot_height
        is_selectable = any("labels" in row and self._is_selectable(row["labels"]) for row in chart.data["values"][:1])
        with self.hold_sync():
            self.selection_mode = "time" if metadata.granularity else "labels" if is_selectable else ""
            self.set_chart(chart)
        return text

    def clear(self) -> None:
        self.set_chart(None)


class CardsRenderer(Renderer):
    """The result's totals, with their changes and sparklines."""

    _esm = read_script("cards")
    _CSS_CLASS = "rl-cards"

    cards = traitlets.List[dict[str, Any]]().tag(sync=True)
    #: The selected card's measure. While it is None, the cards are not buttons.
    value = traitlets.Unicode(None, allow_none=True).tag(sync=True)

    def render_frame(self, frame: pd.DataFrame) -> None:
        # Without a currency, "value" may be in minor units, or not be money.
        names = [name for name in self._panel_spec.columns if name != "value" or require_metadata(frame).currency]
        self.cards = [_build_card(frame, name) for name in names]

    def clear(self) -> None:
        self.cards = []


def _build_card(frame: pd.DataFrame, name: str) -> dict[str, Any]:
    metadata = require_metadata(frame)
    total, has_value = metadata.total, pd.notna(metadata.total.get(name))
    card = build_measure_card(name, total, metadata)
    card |= {"name": name, "description": _MEASURE_DESCRIPTIONS[name], "has_value": has_value}
    if name == "converted_percent" and has_value:
        low, high = (build_measure_card(bound, total, metadata)["value"] for bound in ("low", "high"))
        card["interval"] = f"95% interval {low} to {high}"
    if metadata.granularity:
        # A partial bucket would look like a decrease.
        card["sparkline"] = _build_sparkline(frame.loc[~frame["partial"], name].to_numpy(float, na_value=np.nan))
    return card


def _build_sparkline(values: np.ndarray) -> dict[str, str] | None:
    """Return SVG path data for a 100 by 100 view box, with zero at the bottom."""
    indices = np.flatnonzero(~np.isnan(values))
    if len(indices) < 2:
        return None
    xs, ys = 100 * indices / (len(values) - 1), 96 - 92 * values[indices] / (values[indices].max() or 1)
    line = "M" + "L".join(f"{x:.1f},{y:.0f}" for x, y in zip(xs, ys, strict=True))
    return {"line": line, "area": f"{line}V100H{xs[0]:.1f}Z"}


class BarListRenderer(Renderer):
    """One row for each label, over its bar. The ranking column comes last, next to its change."""

    _esm = read_script("bar_list")
    _CSS_CLASS = "rl-bar-list"

    table = traitlets.Dict().tag(sync=True)

    def render_frame(self, frame: pd.DataFrame) -> None:
        metadata, panel_spec = require_metadata(frame), self._panel_spec
        columns_by_name = {column.name: column for column in metadata.measure_columns}
        names = panel_spec.list_available_columns(frame) or [metadata.measures[0].name]
        ranking_name, columns = names[0], [columns_by_name[name] for name in reversed(names)]
        dimension_labels = {column.name: column.label for column in metadata.dimension_columns}
        label_name, *detail_names = panel_spec.label_columns or dimension_labels
        change_column = columns_by_name.get(f"{ranking_name}_change")
        has_change = bool(change_column and frame[f"{ranking_name}_previous"].notna().any())
        ordered = panel_spec.rank_rows(frame) if panel_spec.chart == "ranking" else frame
        head = ordered.head(MAX_DISPLAY_ROWS).astype(object)
        records: Any = head.where(head.notna(), None).to_dict("records")
        max_value = max(abs(record[ranking_name] or 0) for record in records) or 1

        def build_row(record: dict[str, Any]) -> dict[str, Any]:
            details = [format_dimension_value(name, record[name]) for name in detail_names if record[name] is not None]
            labels = {name: record[name] for name in dimension_labels}
            return {
                "label": format_dimension_value(label_name, record[label_name]),
                "detail": panel_spec.label_separator + " · ".join(details) if details else "",
                "bar_percent": round(100 * abs(record[ranking_name] or 0) / max_value, 1),
                "cells": [format_measure(record[column.name], column, metadata.currency) for column in columns],
                "change": format_change(record, change_column) if change_column and has_change else None,
                "labels": labels if self._is_selectable(labels) else None,
            }

        headings = [dimension_labels[label_name], *(column.label for column in columns)]
        self._set_table(headings, list(map(build_row, records)), has_change=has_change)

    def clear(self) -> None:
        self.table = {}

    def _set_table(self, headings: list[str], rows: list[dict[str, Any]], *, has_change: bool = False) -> None:
        expand_label = f"Show all {len(rows)}" if len(rows) < MAX_DISPLAY_ROWS else f"Show the first {len(rows)}"
        self.table = {"headings": headings, "rows": rows, "has_change": has_change, "expand_label": expand_label}


class ChecksRenderer(BarListRenderer):
    """The findings of `health()`, which have no ranking and so no bars."""

    def render_frame(self, frame: pd.DataFrame) -> None:
        rows = []
        for row in frame.head(MAX_DISPLAY_ROWS).to_dict("records"):
            detail = " · ".join(format_label(row[name]) for name in ("object", "detail") if pd.notna(row[name]))
            count = "" if pd.isna(row["count"]) else f"{row['count']:,}"
            rows.append({"label": row["check"].capitalize(), "detail": detail, "cells": [count]})
        self._set_table(["Check", "Count"], rows)


class WaterfallRenderer(BarListRenderer):
    """The first and last steps of `reconcile()`, and those between them that changed the count."""

    def render_frame(self, frame: pd.DataFrame) -> None:
        first, *steps, last = frame.to_dict("records")
        max_remaining, rows = frame["remaining"].max(), []
        for row in (first, *(step for step in steps if step["change"]), last):
            bar_percent = round(float(100 * row["remaining"] / max_remaining), 1)
            cells = ["" if row is first else format_difference(row["change"]), f"{row['remaining']:,}"]
            rows.append({"label": row["step"].capitalize(), "bar_percent": bar_percent, "cells": cells})
        self._set_table(["Step", "Change", "Remaining"], rows)


#: The renderer of each `PanelSpec.chart` that the dashboard supports.
RENDERERS: dict[str, type[Renderer]] = {
    "plot": PlotRenderer,
    "cards": CardsRenderer,
    "ranking": BarListRenderer,
    "steps": BarListRenderer,
    "checks": ChecksRenderer,
    "waterfall": WaterfallRenderer,
}
