"""Rankings: a row for each label, with a bar or a point and whisker, and its values as text."""

from collections.abc import Sequence
from itertools import batched
from math import ceil

from rainlytics_nb.charts import layers, layout
from rainlytics_nb.charts.axes import build_value_scale
from rainlytics_nb.charts.layers import ROW_COLOUR, build_layer, encode_nominal, get_value_field
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import BLUE, FOREGROUND, VegaSpec
from rainlytics_nb.charts.text import estimate_text_width, truncate_text
from rainlytics_nb.results.metadata import MeasureColumn

_ROW_HEIGHT = 24
_COLUMN_GAP = 14
_ROW_SCALE = {"type": "band", "paddingInner": 0, "paddingOuter": 0}
_ROW = {"field": "row", "type": "ordinal", "axis": None, "scale": _ROW_SCALE}


def draw_bars(plot: Plot, names: Sequence[str] = (), colours: Sequence[str] = ()) -> VegaSpec:
    """Draw a ranking. `names` and `colours`, with one item for each row, replace the row's labels and blue."""
    plot = plot.limit_rows()
    row_count = len(plot.frame)
    names = names[:row_count] or [" · ".join(labels) for labels in plot.format_labels()]
    label_layer, name_columns = build_row_labels(names, _ROW)
    panels_per_row = 2 if plot.get_previous(plot.measures[0]) or len(plot.measures) == 4 else 3
    panels = []
    for index, measure in enumerate(plot.measures):
        tooltip = layers.build_tooltip(plot, measure)
        target = layers.build_pointer_target("rect", {"y": _ROW, "tooltip": tooltip})
        panel_layers = [*_build_bar_layers(plot, measure), *_build_text_layers(plot, measure), target]
        if index % panels_per_row == 0:
            panel_layers.append({**label_layer, "encoding": {**label_layer["encoding"], "tooltip": tooltip}})
        panels.append(layout.build_measure_panel(plot, measure, panel_layers, row_count * _ROW_HEIGHT))
    rows = [layout.concat_horizontally(row) for row in batched(panels, panels_per_row, strict=False)]
    colours = colours[:row_count] or [BLUE] * row_count
    records = layers.build_records(plot, row=range(row_count), colour=colours, **name_columns)
    plot = plot.with_caption_if(plot.get_interval, "Whiskers: 95% interval.").with_tick_caption()
    return layout.build_spec(plot, layout.concat_vertically(rows), records)


def build_row_labels(names: Sequence[str], y: VegaSpec) -> tuple[VegaSpec, dict[str, list]]:
    """Return the layer that draws `names` to the left of the rows, and the data columns that it reads."""
    columns = {field: [truncate_text(name, width) for name in names] for width, field in layout.NAME_FIELDS.items()}
    width = ceil(max(map(estimate_text_width, columns[layout.WIDEST_NAME_FIELD])))
    encoding = {"x": {"value": 0}, "y": y, "text": encode_nominal(layout.WIDEST_NAME_FIELD)}
    properties = {"align": "right", "dx": -layout.LABEL_GAP, "fontSize": 12, "color": FOREGROUND}
    return build_layer("text", encoding, width=width, **properties, style=layout.ROW_LABEL_STYLE), columns


def _build_bar_layers(plot: Plot, measure: MeasureColumn) -> list[VegaSpec]:
    low, high = plot.get_extent(measure)
    interval = plot.get_interval(measure)
    # A bar has its value beside it, so only whiskers need an axis.
    hidden_scale = {"scale": {"domain": [low, high if high > low else 1], "nice": False}, "axis": None}
    scale = build_value_scale(plot, measure) if interval else hidden_scale

    def encode_position(column: MeasureColumn) -> VegaSpec:
        return {"x": layers.encode_quantitative(get_value_field(column), **scale), "y": _ROW}

    value = {**encode_position(measure), "color": ROW_COLOUR}
    if interval:
        whisker = {**encode_position(interval[0]), "x2": {"field": get_value_field(interval[1])}, "color": ROW_COLOUR}
        marks = [
            build_layer("rule", whisker, strokeWidth=4, strokeCap="round", opacity=0.5),
            build_layer("circle", value, size=90, opacity=1),
        ]
    else:
        track = {"x": {"value": 0}, "x2": {"value": "width"}, "y": _ROW, "color": ROW_COLOUR}
        shape = {"height": 14, "cornerRadius": 3, "orient": "horizontal"}
        marks = [build_layer("bar", track, opacity=0.12, **shape), build_layer("bar", value, **shape)]
    if previous := plot.get_previous(measure):
        tick = encode_position(previous)
        marks.append(build_layer("tick", tick, color=FOREGROUND, size=18, thickness=2, opacity=0.7, orient="vertical"))
    return marks


def _build_text_layers(plot: Plot, measure: MeasureColumn) -> list[VegaSpec]:
    """Return the value and its change, as columns of text to the right of the bars."""

    def build_column(column: MeasureColumn, offset: int, **properties: object) -> VegaSpec:
        encoding = {"x": {"value": "width"}, "y": _ROW, "text": encode_nominal(layers.get_text_field(column))}
        width = int(max(map(estimate_text_width, plot.format_column(column)))) + _COLUMN_GAP
        return build_layer("text", encoding, align="right", dx=offset + width, fontSize=12, **properties)

    value_layer = build_column(measure, 0, color=FOREGROUND, fontWeight=600)
    if not (change := plot.get_change(measure)):
        return [value_layer]
    change_layer = build_column(change, value_layer["mark"]["dx"])
    improvement = f"{layers.get_improvement_sign(change)} * datum.{get_value_field(change)}"
    change_layer["encoding"]["color"] = layers.encode_change_colour(improvement)
    return [value_layer, change_layer]
