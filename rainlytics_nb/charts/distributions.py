"""Charts of ordered dimensions: columns for one dimension, and a heat map for hour by weekday."""

from rainlytics_nb.charts import axes, layers, layout
from rainlytics_nb.charts.layers import build_layer, encode_quantitative, get_value_field
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import AXIS, BLUE, FOREGROUND, GRID_COLOUR, LEGEND, MUTED, VegaSpec, build_theme_colour
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.model.spellings import WEEKDAY_NAMES
from rainlytics_nb.results.metadata import MeasureColumn

_HOURS = range(24)
_HOUR_TICKS = {hour: f"{hour:02}:00" for hour in _HOURS[::3]}


def draw_columns(plot: Plot) -> VegaSpec:
    plot = plot.limit_rows()
    (dimension,) = plot.dimensions
    positions = plot.frame[dimension.name].tolist()
    if dimension.name == "weekday":
        weekdays = _get_weekdays(plot)
        positions = list(map(weekdays.index, positions))
        first, last, ticks = 0, 6, {index: day[:3] for index, day in enumerate(weekdays)}
    elif dimension.name == "hour_of_day":
        first, last, ticks = 0, 23, _HOUR_TICKS
    else:
        first, last = min(positions), max(positions)
        values = axes.get_round_ticks(first, last, Unit.COUNT, max_steps=16)
        ticks = {int(value): f"{value:,.0f}" for value in values if value <= last}
    # Pad the domain to at least five columns, so that a single column doesn't fill the chart.
    padding = max(0.5, (5 - last + first) / 2)
    scale = {"domain": [first - padding, last + padding], "nice": False, "zero": False}
    x = encode_quantitative("left", scale=scale, axis=axes.build_axis(ticks))
    height = 240 if len(plot.measures) == 1 else 140
    panels = [
        layout.build_measure_panel(plot, measure, _build_column_layers(plot, measure, x), height)
        for measure in plot.measures
    ]
    records = layers.build_records(plot, position=positions)
    return layout.build_spec(plot.with_tick_caption(), layout.concat_vertically(panels), records)


def _build_column_layers(plot: Plot, measure: MeasureColumn, x: VegaSpec) -> list[VegaSpec]:
    scale = axes.build_vertical_scale(plot, measure)
    x_range = {"x": x, "x2": {"field": "right"}}
    column = {**x_range, "y": encode_quantitative(get_value_field(measure), **scale), "y2": {"datum": 0}}
    marks = [build_layer("rect", column, *_calculate_edges(0.38), color=BLUE, cornerRadius=2)]
    if previous := plot.get_previous(measure):
        tick = {**x_range, "y": encode_quantitative(get_value_field(previous), **scale)}
        marks.append(build_layer("rule", tick, *_calculate_edges(0.44), color=FOREGROUND, opacity=0.7, strokeWidth=2))
    target = {**x_range, "tooltip": layers.build_tooltip(plot, measure)}
    return [*marks, layers.build_pointer_target("rect", target, *_calculate_edges(0.5))]


def _calculate_edges(half_width: float) -> list[VegaSpec]:
    offsets = {"left": -half_width, "right": half_width}
    return [{"calculate": f"datum.position + {offset}", "as": field} for field, offset in offsets.items()]


def draw_heat_map(plot: Plot) -> VegaSpec:
    weekday_axis = {**AXIS, "labelExpr": "slice(datum.value, 0, 3)", "minExtent": 36}
    cell = {
        "x": _encode_band("hour", list(_HOURS), axes.build_axis(_HOUR_TICKS)),
        "y": _encode_band("weekday", _get_weekdays(plot), weekday_axis),
    }
    grid = build_layer("rect", cell, color=GRID_COLOUR, opacity=0.4, cornerRadius=3)
    grid["data"] = {"values": [{"hour": hour, "weekday": day} for day in WEEKDAY_NAMES for hour in _HOURS]}
    colour_range = [build_theme_colour("#e9f1fb", "#26364a"), build_theme_colour("#0f559f", "#7dbbff")]
    panels = []
    for measure in plot.measures:
        scale = axes.build_value_scale(plot, measure)
        ticks = {key: scale["axis"][key] for key in ("values", "labelExpr")}
        colour = {
            "field": get_value_field(measure),
            "type": "quantitative",
            "scale": {**scale["scale"], "range": colour_range, "interpolate": "rgb"},
            "legend": {**LEGEND, **ticks, "labelColor": MUTED, "labelFontSize": 11, "gradientThickness": 8},
        }
        encoding = {**cell, "color": colour, "tooltip": layers.build_tooltip(plot, measure)}
        cells = build_layer("rect", encoding, cornerRadius=3)
        panels.append(layout.build_measure_panel(plot, measure, [grid, cells], 196))
    view = {**layout.concat_vertically(panels), "resolve": {"scale": {"color": "independent"}}}
    hours, weekdays = plot.frame["hour_of_day"].tolist(), plot.frame["weekday"].tolist()
    return layout.build_spec(plot, view, layers.build_records(plot, hour=hours, weekday=weekdays))


def _encode_band(field: str, domain: list[int] | list[str], axis: VegaSpec) -> VegaSpec:
    return {"field": field, "type": "ordinal", "scale": {"domain": domain, "paddingInner": 0.1}, "axis": axis}


def _get_weekdays(plot: Plot) -> list[str]:
    first_index = plot.metadata.period.calendar.week_start
    return [*WEEKDAY_NAMES[first_index:], *WEEKDAY_NAMES[:first_index]]
