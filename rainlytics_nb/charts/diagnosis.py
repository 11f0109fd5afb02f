"""The charts of `explain()`, `anomalies()` and `compare_conversions()`."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from rainlytics_nb.analysis.anomalies import AnomalyMetadata
from rainlytics_nb.analysis.conversion_comparison import compute_rate_intervals
from rainlytics_nb.charts.bars import draw_bars
from rainlytics_nb.charts.layers import build_layer, get_value_field
from rainlytics_nb.charts.layout import build_empty_spec, build_panel, build_spec, concat_vertically
from rainlytics_nb.charts.lines import draw_lines
from rainlytics_nb.charts.plot import Plot, SharedScalePlot
from rainlytics_nb.charts.style import BACKGROUND, BLUE, GREY, ORANGE, PANEL_TITLE, RED, VegaSpec
from rainlytics_nb.charts.text import truncate_text
from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.results.format import format_measure
from rainlytics_nb.results.metadata import DimensionColumn, MeasureColumn

_MAX_PANELS = 4
_MAX_PANEL_TITLE_WIDTH = 400


def draw_causes(plot: Plot) -> VegaSpec:
    plot, metadata = replace(plot, uses_result_title=True), plot.metadata
    if plot.frame.empty:
        has_change = pd.notna(metadata.total["change"])
        return build_empty_spec(plot, "Nothing stands out") if has_change else build_empty_spec(plot)
    is_rate = plot.get_column("mix_effect") is not None
    plot = plot.with_default_measures(*(("mix_effect", "rate_effect") if is_rate else ("excess",)))
    previous, current = (format_measure(metadata.total[each.name], each) for each in metadata.measure_columns[:2])
    plot = plot.with_captions(f"From {previous} to {current} in all.")
    if not plot.is_explicit:
        text = "what each did to the site's figure" if is_rate else "how far each moved beyond the rest of the site"
        plot = plot.with_captions(f"Bars: {text}.")
    names = [f"{DIMENSIONS[key].label if key in DIMENSIONS else key}: {value}" for key, value in plot.format_labels()]
    effects = plot.frame[[measure.name for measure in plot.measures]].sum(axis="columns")
    colours = [ORANGE if effect < 0 else BLUE for effect in effects]
    return draw_bars(SharedScalePlot(**vars(plot)), names, colours)


def draw_anomalies(plot: Plot) -> VegaSpec:
    plot, metadata = replace(plot, uses_result_title=True), cast(AnomalyMetadata, plot.metadata)
    series, names = metadata.series, [dimension.name for dimension in plot.dimensions]
    if series["observed"].isna().all():
        return build_empty_spec(plot)
    groups = [group for _, group in series.groupby(names, dropna=False, sort=False)] if names else [series]
    groups.sort(key=lambda group: -group["excess"][group["unusual"]].astype(float).abs().sum())
    panels: list[VegaSpec] = []
    records: list[VegaSpec] = []
    for index, group in enumerate(groups[:_MAX_PANELS]):
        group_plot = Plot.from_result(group, metadata, [plot.with_default_measures("observed").measures[0].name])
        spec = _draw_line_with_band(group_plot.with_metadata(dimension_columns=metadata.dimension_columns[:1]))
        for record, is_unusual in zip(spec["data"]["values"], group["unusual"].tolist(), strict=True):
            records.append({**record, "panel": index, "unusual": is_unusual})
        panel = build_panel(spec["layer"], 130 if names else spec["height"])
        if names:
            text = truncate_text(" · ".join(group_plot.format_labels()[0]), _MAX_PANEL_TITLE_WIDTH)
            panel |= {"title": {"text": text, **PANEL_TITLE}, "transform": [{"filter": f"datum.panel == {index}"}]}
        panels.append(panel)
    captions = [
        "Band and grey line: what was expected.",
        "Red: unusual." if series["unusual"].any() else f"No single {metadata.granularity} is outside it.",
    ]
    if (series["partial"] & series["observed"].notna()).any():
        captions.append("Hollow: partial, and not judged.")
    if len(groups) > _MAX_PANELS:
        captions.append(f"Showing the {_MAX_PANELS} most unusual of {len(groups)} series.")
    return build_spec(plot.with_captions(*captions), concat_vertically(panels), records)


def _draw_line_with_band(plot: Plot) -> VegaSpec:
    spec = draw_lines(replace(plot, intervals={"observed": ("low", "high")}))
    base = spec["layer"][0]["encoding"]

    def encode_field(field: str, colour: str) -> VegaSpec:
        return {"x": base["x"], "y": {**base["y"], "field": field}, "color": {"value": colour}}

    if plot.measures[0].name == "observed":
        spec["layer"].insert(1, build_layer("line", encode_field("expected", GREY), strokeWidth=1))
    dots, size = encode_field(get_value_field(plot.measures[0]), RED), 70 if len(plot.frame) < 200 else 30
    is_unusual = {"filter": "datum.unusual"}
    spec["layer"].append(build_layer("circle", dots, is_unusual, size=size, opacity=1, stroke=BACKGROUND))
    return spec


def draw_conversion_comparison(plot: Plot) -> VegaSpec:
    count_names = ["a_converted", "b_converted", "a_visitors", "b_visitors"]
    if plot.is_explicit or not set(count_names) <= set(plot.frame):
        return draw_bars(replace(plot.with_default_measures("difference"), intervals={"difference": ("low", "high")}))
    converted, visitors = plot.frame[count_names].to_numpy()[0].reshape(2, 2)
    columns = (
        MeasureColumn("rate", "Conversion rate", Unit.PERCENT, False),
        *(MeasureColumn(name, name.title(), Unit.PERCENT, False) for name in ("low", "high")),
        *(MeasureColumn(name, name.title(), Unit.COUNT, False) for name in ("converted", "visitors")),
    )
    values = np.array([*compute_rate_intervals(converted, visitors), converted, visitors])
    frame = pd.DataFrame(values.T, columns=[column.name for column in columns])
    frame["group"] = plot.frame[["a", "b"]].to_numpy()[0]
    dimensions = (DimensionColumn("group", "Group"),)
    metadata = replace(plot.metadata, dimension_columns=dimensions, measure_columns=columns, total={})
    rates = Plot.from_result(frame, metadata, ["rate"]).with_captions(*map(str, metadata.notes))
    return draw_bars(replace(rates, intervals={"rate": ("low", "high")}, uses_result_title=True))
