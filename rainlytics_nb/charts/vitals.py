"""Web vitals against their thresholds: gauges for the site, a grid by dimension, and a panel for each over time."""

from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd

from rainlytics_nb.charts import layers
from rainlytics_nb.charts.bars import build_row_labels
from rainlytics_nb.charts.layers import ROW_COLOUR, build_layer, encode_nominal
from rainlytics_nb.charts.layout import build_panel, build_spec
from rainlytics_nb.charts.lines import draw_lines
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.presets import draw_default, set_helper_title
from rainlytics_nb.charts.style import AXIS, FOREGROUND, GREEN, GREY, ORANGE, RED, VegaSpec
from rainlytics_nb.charts.text import estimate_text_width
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.model.vitals import GOOD, NEEDS_IMPROVEMENT, NOT_REPORTED, POOR, VITALS, get_rating
from rainlytics_nb.results.format import MAX_DISPLAY_ROWS, format_measure
from rainlytics_nb.results.metadata import MeasureColumn

_RATING_COLOURS = {GOOD: GREEN, NEEDS_IMPROVEMENT: ORANGE, POOR: RED, NOT_REPORTED: GREY}
# A rating must be readable without colour.
_RATING_SYMBOLS = {GOOD: "●", NEEDS_IMPROVEMENT: "■", POOR: "▲", NOT_REPORTED: ""}
_ROW = {"field": "row", "type": "ordinal", "axis": None, "scale": {"type": "band", "paddingInner": 0.1}}


def draw_web_vitals(plot: Plot) -> VegaSpec:
    plot = plot.with_default_measures("p75")
    if [measure.name for measure in plot.measures] != ["p75"]:
        return draw_default(plot)
    draw_chart = _draw_trends if plot.metadata.granularity else _draw_grid if plot.dimensions[1:] else _draw_gauges
    return set_helper_title(draw_chart(plot), plot, dimensions=slice(-1))


def _draw_gauges(plot: Plot) -> VegaSpec:
    """Draw each vital on a track whose thirds are the three ratings."""
    plot = replace(plot, frame=plot.frame.take(plot.frame["vital"].map(list(VITALS).index).argsort()))
    (p75,), frame = plot.measures, plot.frame

    def get_positions(column: MeasureColumn) -> list[float | None]:
        return list(map(_get_gauge_position, frame["vital"], frame[column.name], strict=True))

    def encode_position(field: str) -> VegaSpec:
        return {"x": layers.encode_quantitative(field, scale={"domain": [0, 3], "nice": False}, axis=None), "y": _ROW}

    marks = []
    for index, rating in enumerate((GOOD, NEEDS_IMPROVEMENT, POOR)):
        bounds = {"calculate": str(index), "as": "start"}, {"calculate": str(index + 0.99), "as": "end"}
        shape = {"opacity": 0.25, "height": 14, "cornerRadius": 3, "orient": "horizontal"}
        track = {**encode_position("start"), "x2": {"field": "end"}}
        marks.append(build_layer("bar", track, *bounds, color=_RATING_COLOURS[rating], **shape))
    columns = _build_rating_columns(plot) | {"position": get_positions(p75)}
    if previous := plot.get_previous(p75):
        columns["previous_position"] = get_positions(previous)
        tick = encode_position("previous_position")
        marks.append(build_layer("tick", tick, color=FOREGROUND, size=20, thickness=2, orient="vertical"))
    summaries = [
        rating if rating == NOT_REPORTED else f"{text} · {rating}"
        for text, rating in zip(columns["reading"], columns["rating"], strict=True)
    ]
    summary = {"x": {"value": "width"}, "y": _ROW, "text": encode_nominal("verdict")}
    summary_width = ceil(max(map(estimate_text_width, summaries))) + 20
    labels, name_columns = build_row_labels([f"{VITALS[name].label} ({name.upper()})" for name in frame["vital"]], _ROW)
    marks += [
        build_layer("circle", {**encode_position("position"), "color": ROW_COLOUR}, size=150, opacity=1),
        build_layer("text", summary, align="right", dx=summary_width, fontSize=12, color=FOREGROUND),
        labels,
        layers.build_pointer_target("rect", {"y": _ROW, "tooltip": layers.build_tooltip(plot, p75)}),
    ]
    plot = plot.with_captions("75th percentiles, on bands for good, needs improvement and poor.").with_tick_caption()
    records = layers.build_records(plot, row=range(len(frame)), verdict=summaries, **columns, **name_columns)
    return build_spec(plot, build_panel(marks, 30 * len(frame)), records)


def _get_gauge_position(name: str, value: float) -> float | None:
    vital = VITALS[name]
    edges = [0, vital.good_threshold, vital.poor_threshold, 2 * vital.poor_threshold]
    return None if pd.isna(value) else float(np.interp(value, edges, range(4)))


def _draw_grid(plot: Plot) -> VegaSpec:
    """Draw a row for each group, in descending order of samples, and a column for each vital."""
    groups = plot.frame.groupby([each.name for each in plot.dimensions[:-1]], dropna=False, sort=False).ngroup()
    is_ranking = "samples" in plot.frame and not any(dimension.ordered for dimension in plot.dimensions)
    sizes = plot.frame["samples"].groupby(groups).sum() if is_ranking else groups.groupby(groups).size() * 0
    rows = groups.map(sizes.rank(method="first", ascending=False).astype(int) - 1)
    if len(sizes) > MAX_DISPLAY_ROWS:
        plot = plot.with_captions(f"Showing the first {MAX_DISPLAY_ROWS} of {len(sizes):,} rows.")
    plot, rows = replace(plot, frame=plot.frame[rows < MAX_DISPLAY_ROWS]), rows[rows < MAX_DISPLAY_ROWS]

    domain = [name.upper() for name in VITALS if plot.frame["vital"].eq(name).any()]
    x = encode_nominal("column", scale={"domain": domain, "paddingInner": 0.04}, axis={**AXIS, "orient": "top"})
    columns = _build_rating_columns(plot)
    readings = zip(columns["rating"], columns["reading"], strict=True)
    cells = [f"{_RATING_SYMBOLS[rating]} {text}" for rating, text in readings]
    if change := plot.get_change(plot.measures[0]):
        cells = [f"{cell} ({text})" for cell, text in zip(cells, plot.format_column(change), strict=True)]
    label_rows = zip(plot.format_labels(), rows.duplicated(), strict=True)
    names = ["" if is_duplicate else " · ".join(labels[:-1]) for labels, is_duplicate in label_rows]
    label_layer, name_columns = build_row_labels(names, _ROW)
    cell = {"x": x, "y": _ROW}
    marks = [
        build_layer("rect", {**cell, "color": ROW_COLOUR}, opacity=0.25, cornerRadius=3),
        build_layer("text", {**cell, "text": encode_nominal("cell")}, fontSize=11 if change else 12, color=FOREGROUND),
        label_layer,
        layers.build_pointer_target("rect", {**cell, "tooltip": layers.build_tooltip(plot, plot.measures[0])}),
    ]
    vitals = plot.frame["vital"].str.upper()
    records = layers.build_records(plot, row=rows.tolist(), column=vitals, cell=cells, **columns, **name_columns)
    legend = ", ".join(f"{symbol} {rating}" for rating, symbol in _RATING_SYMBOLS.items() if symbol)
    plot = plot.with_captions(f"75th percentiles: {legend}.")
    return build_spec(plot, build_panel(marks, 26 * rows.nunique()), records)


class _ThresholdPlot(Plot):
    """Each axis extends at least to its vital's `good_threshold`."""

    def get_extent(self, measure: MeasureColumn) -> tuple[float, float]:
        low, high = super().get_extent(measure)
        return low, max(high, VITALS[measure.name].good_threshold)


def _draw_trends(plot: Plot) -> VegaSpec:
    """Pivot the vitals into columns, and draw a panel of lines for each."""
    keys = [*plot.metadata.dimension_names[:-1], "partial"]
    groups = plot.frame.groupby(keys, dropna=False, sort=False)
    frame = plot.frame[keys].drop_duplicates().reset_index(drop=True)
    columns = []
    for name in VITALS:
        is_vital = plot.frame["vital"].eq(name)
        for column in plot.columns if is_vital.any() else ():
            if "p75" in (column.name, column.base_name):
                pivoted = _build_vital_column(column, name)
                # `draw_lines` ranks series by the first count or amount, which must be `samples`.
                columns.append(replace(pivoted, unit=Unit.RATIO) if pivoted.unit is Unit.AMOUNT else pivoted)
                frame[pivoted.name] = plot.frame[column.name][is_vital].groupby(groups.ngroup()).first()
    measures = tuple(column for column in columns if not column.base_name)
    if samples := plot.get_column("samples"):
        columns.append(samples)
        frame["samples"] = groups["samples"].sum().to_numpy()
    dimensions = plot.metadata.dimension_columns[:-1]
    metadata = replace(plot.metadata, dimension_columns=dimensions, measure_columns=tuple(columns))
    subject = f"{measures[0].label}, 75th percentile" if len(measures) == 1 else "75th percentiles"
    caption = f"{subject}. Long dashes: the limit for good."
    spec = draw_lines(_ThresholdPlot(frame, metadata, measures, captions=(caption,)))
    for panel, measure in zip(spec.get("vconcat", [spec]), measures, strict=True):
        threshold = {"y": {"datum": VITALS[measure.name].good_threshold}}
        rule = build_layer("rule", threshold, color=GREEN, strokeDash=[6, 4])
        panel["layer"].insert(0, {**rule, "data": {"values": [{}]}})
    return spec


def _build_vital_column(column: MeasureColumn, name: str) -> MeasureColumn:
    """Return the metadata of `p75`, or of its comparison, for the vital `name`."""
    return replace(
        column,
        name=column.name.replace("p75", name),
        label=VITALS[name].label + column.label.removeprefix("75th percentile"),
        unit=column.unit if column.name.endswith("_change") else VITALS[name].unit,
        base_name=column.base_name and name,
    )


def _build_rating_columns(plot: Plot) -> dict[str, list]:
    readings = list(zip(plot.frame["vital"], plot.frame["p75"], strict=True))
    ratings = [get_rating(name, value) for name, value in readings]
    return {
        "rating": ratings,
        "colour": [_RATING_COLOURS[rating] for rating in ratings],
        "reading": [format_measure(value, _build_vital_column(plot.measures[0], name)) for name, value in readings],
    }
