"""Arranges panels into a titled chart, and fits it to a width. Vega-Lite's autosize can't fit concatenated views."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import altair as alt

from rainlytics_nb.charts.layers import build_layer, encode_nominal
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import MUTED, PANEL_TITLE, TITLE, VegaSpec
from rainlytics_nb.charts.text import estimate_text_width, truncate_text, wrap_text
from rainlytics_nb.results.format import format_label, format_list
from rainlytics_nb.results.metadata import MeasureColumn

DEFAULT_WIDTH = 760
#: Style names of the text marks that `fit_width` resizes.
ROW_LABEL_STYLE, SIDE_LABEL_STYLE, HEADLINE_STYLE = "row-label", "side-label", "headline"
HEADLINE_FONT_SIZE = 28
LABEL_GAP = 10
#: By width in pixels, the field with a row's truncated name. Vega's own `limit` can split an emoji, and then fails.
NAME_FIELDS = {width: f"name_{width}" for width in (270, 190, 130, 90)}
WIDEST_NAME_FIELD = NAME_FIELDS[max(NAME_FIELDS)]

_PADDING = 8
_MIN_PLOT_WIDTH = 24
_LEGEND_SYMBOL_WIDTH = 36
# Without this limit, a filter on hundreds of paths would push the chart off the page.
_MAX_TITLE_WIDTH = 3 * DEFAULT_WIDTH
_COMPOUND_CHARTS: dict[str, Any] = {"layer": alt.LayerChart, "vconcat": alt.VConcatChart, "hconcat": alt.HConcatChart}


def build_panel(layers: Sequence[VegaSpec], height: int) -> VegaSpec:
    return {"layer": list(layers), "height": height, "view": {"stroke": None}}


def build_measure_panel(plot: Plot, measure: MeasureColumn, layers: Sequence[VegaSpec], height: int) -> VegaSpec:
    """Return a panel, titled with the label of `measure` if `plot` has several measures."""
    title = {"text": format_label(measure.label), **PANEL_TITLE, "fontWeight": 600, "offset": 6}
    return build_panel(layers, height) | ({"title": title} if len(plot.measures) > 1 else {})


def concat_vertically(panels: Sequence[VegaSpec]) -> VegaSpec:
    return panels[0] if len(panels) == 1 else {"vconcat": list(panels), "spacing": 20}


def concat_horizontally(panels: Sequence[VegaSpec]) -> VegaSpec:
    return panels[0] if len(panels) == 1 else {"hconcat": list(panels), "spacing": 28}


def build_spec(plot: Plot, view: VegaSpec, records: list[VegaSpec]) -> VegaSpec:
    """Return the top-level spec: `view` with its data, title and subtitle."""
    text, scope = (truncate_text(format_label(s), _MAX_TITLE_WIDTH) for s in (_build_title(plot), plot.metadata.scope))
    subtitle = [scope, format_label(" ".join(plot.captions))] if plot.captions else [scope]
    title = {"text": [text], "subtitle": subtitle, **TITLE}
    spec = {**view, "title": title, "description": f"{text}. {scope}", "data": {"values": records}}
    return fit_width(spec, DEFAULT_WIDTH)


def build_empty_spec(plot: Plot, message: str = "No data for this period and these filters") -> VegaSpec:
    layer = build_layer("text", {"text": encode_nominal("message")}, color=MUTED, fontSize=14, aria=True)
    plot = plot.with_captions(*map(str, plot.metadata.notes))
    return build_spec(plot, build_panel([layer], 90), [{"message": message}])


def _build_title(plot: Plot) -> str:
    """Return a title such as "Conversion rate by channel: purchase"."""
    metadata = plot.metadata
    if plot.uses_result_title or not metadata.dimension_columns:
        return metadata.title
    prefix, colon, detail = metadata.title.partition(": ")
    measures = format_list(measure.label.lower() for measure in plot.measures)
    dimensions = format_list(dimension.label.lower() for dimension in metadata.dimension_columns)
    # Prefer the helper's title where it is more specific, as "Beacon events" is than "Events".
    subject = prefix if prefix.lower().endswith(f" {measures}") and " and " not in prefix else measures.capitalize()
    rolling = f", rolling {metadata.rolling}" if metadata.rolling else ""
    return f"{subject} by {dimensions}{rolling}{colon}{detail}"


def to_altair(spec: VegaSpec) -> Any:
    """Convert `spec` as `Chart.from_dict` does, but skip its schema matching, which takes seconds."""
    for key, chart_class in _COMPOUND_CHARTS.items():
        if key in spec:
            return chart_class(**{**spec, key: [to_altair(view) for view in spec[key]]})
    return alt.Chart(**{**spec, "encoding": alt.FacetedEncoding(**spec["encoding"])})


def fit_width(spec: VegaSpec, width: float) -> VegaSpec:
    """Return a copy of `spec` that is about `width` pixels wide, including its labels, legend and titles."""
    data: VegaSpec = {key: spec[key] for key in ("data", "datasets") if key in spec}
    view = deepcopy({key: value for key, value in spec.items() if key not in data})
    _fit_view(view, width - 2 * _PADDING)
    return {**view, **data}


def _fit_view(view: VegaSpec, width: float) -> None:
    if isinstance(title := view.get("title"), dict):
        for key, size_key in (("text", "fontSize"), ("subtitle", "subtitleFontSize")):
            if isinstance(texts := title.get(key), list):
                title[key] = [line for text in texts for line in wrap_text(text, width, title.get(size_key, 12))]
    if "vconcat" in view:
        for panel in view["vconcat"]:
            _fit_view(panel, width)
        return
    panels = view.get("hconcat", [view])
    margins = sum(
        max(get_margin(layer, width) for layer in panel.get("layer", [panel]))
        for panel in panels
        for get_margin in (_get_left_margin, _get_right_margin)
    )
    spacing = view.get("spacing", 20) * (len(panels) - 1)
    for panel in panels:
        panel["width"] = max(int((width - margins - spacing) / len(panels)), _MIN_PLOT_WIDTH)
        for layer in panel.get("layer", [panel]):
            _fit_text(layer, width)


def _get_mark(layer: VegaSpec) -> VegaSpec:
    return mark if isinstance(mark := layer.get("mark"), dict) else {}


def _get_label_width(style: str, width: float) -> int:
    # A flow chart has labels on both sides, so each side gets less.
    max_width = 0.4 * (0.7 * width if style == SIDE_LABEL_STYLE else width)
    return next((label_width for label_width in NAME_FIELDS if label_width <= max_width), min(NAME_FIELDS))


def _get_left_margin(layer: VegaSpec, width: float) -> float:
    style = _get_mark(layer).get("style")
    if style == ROW_LABEL_STYLE:
        return min(_get_mark(layer)["width"], _get_label_width(style, width)) + LABEL_GAP
    if style == SIDE_LABEL_STYLE:
        return _get_label_width(style, width) + LABEL_GAP
    return (layer.get("encoding", {}).get("y", {}).get("axis") or {}).get("minExtent", 0)


def _get_right_margin(layer: VegaSpec, width: float) -> float:
    if _get_mark(layer).get("style") == SIDE_LABEL_STYLE:
        return _get_left_margin(layer, width)
    return _get_mark(layer).get("dx", 0) if layer.get("encoding", {}).get("x") == {"value": "width"} else 0


def _fit_text(layer: VegaSpec, width: float) -> None:
    mark, colour = _get_mark(layer), layer.get("encoding", {}).get("color", {})
    if mark.get("style") in (ROW_LABEL_STYLE, SIDE_LABEL_STYLE):
        layer["encoding"]["text"]["field"] = NAME_FIELDS[_get_label_width(mark["style"], width)]
    if mark.get("style") == HEADLINE_STYLE:
        mark["fontSize"] = int(min(HEADLINE_FONT_SIZE, width / 19))
    if "columns" in (colour.get("legend") or {}):
        widths = [estimate_text_width(name) + _LEGEND_SYMBOL_WIDTH for name in colour["scale"]["domain"]]
        max_width = width - _get_left_margin(layer, width)
        colour["legend"]["columns"] = len(widths) if sum(widths) <= max_width else max(int(max_width / max(widths)), 1)
