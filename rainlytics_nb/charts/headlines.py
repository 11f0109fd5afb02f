"""A result with one row, as cards with large values and their changes."""

from math import ceil

import numpy as np

from rainlytics_nb.charts import layers
from rainlytics_nb.charts.layout import HEADLINE_FONT_SIZE, HEADLINE_STYLE, build_panel, build_spec
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import FOREGROUND, GRID_COLOUR, MUTED, VegaSpec
from rainlytics_nb.results.format import MISSING_TEXT
from rainlytics_nb.results.metadata import MeasureColumn

_CARDS_PER_ROW = 3


def draw_headlines(plot: Plot) -> VegaSpec:
    is_compared = any(map(plot.get_change, plot.measures))
    cards = [
        {"column": index % _CARDS_PER_ROW, "row": index // _CARDS_PER_ROW, **_build_card(plot, measure)}
        for index, measure in enumerate(plot.measures)
    ]
    band, x_domain = {"type": "ordinal", "axis": None}, list(range(_CARDS_PER_ROW))
    x = {**band, "field": "column", "scale": {"type": "band", "domain": x_domain, "paddingInner": 0.04}}
    y = {**band, "field": "row", "scale": {"type": "band", "paddingInner": 0.1, "paddingOuter": 0}}
    comparison_titles = {"previous": "Before", "change": "Change"} if is_compared else {}
    tooltip = layers.encode_tooltip({"name": "Measure", "text": "Value", **comparison_titles})

    def build_text(field: str, dy: int, colour: VegaSpec, **properties: object) -> VegaSpec:
        encoding = {"x": x, "y": y, "text": layers.encode_nominal(field), "color": colour, "tooltip": tooltip}
        return layers.build_layer("text", encoding, dy=dy - 10 * is_compared, **{"fontSize": 12, **properties})

    background = {"x": x, "y": y, "tooltip": tooltip}
    value_font = {"style": HEADLINE_STYLE, "fontSize": HEADLINE_FONT_SIZE, "fontWeight": 600}
    marks = [
        layers.build_layer("rect", background, color=GRID_COLOUR, opacity=0.55, cornerRadius=8),
        build_text("name", -18, {"value": MUTED}),
        build_text("text", 10, {"value": FOREGROUND}, **value_font),
    ]
    if is_compared:
        marks.append(build_text("change", 38, layers.encode_change_colour("datum.gain"), fontWeight=600))
    for measure in plot.measures:
        if interval := plot.get_interval(measure):
            low, high = (plot.format_column(bound)[0] for bound in interval)
            plot = plot.with_captions(f"{measure.label}: {low} to {high} (95% interval).")
    height = ceil(len(cards) / _CARDS_PER_ROW) * (104 if is_compared else 84)
    return build_spec(plot, build_panel(marks, height), cards)


def _build_card(plot: Plot, measure: MeasureColumn) -> VegaSpec:
    card = {"measure": measure.name, "name": measure.label, "text": plot.format_column(measure)[0], "gain": 0}
    if change := plot.get_change(measure):
        rounded_change = float(np.nan_to_num(plot.frame[change.name].iloc[0]).round(1))
        card["gain"] = layers.get_improvement_sign(change) * rounded_change
    columns = {"previous": plot.get_previous(measure), "change": change}
    return card | {key: plot.format_column(column)[0] if column else MISSING_TEXT for key, column in columns.items()}
