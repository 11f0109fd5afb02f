"""Measures over time: a panel for each measure, a line for each series, and the site's annotations."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from rainlytics_nb.charts import axes, layers, layout
from rainlytics_nb.charts.layers import build_layer, encode_nominal, get_value_field
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import BACKGROUND, BLUE, GREY, LEGEND, MUTED, PALETTE, VegaSpec
from rainlytics_nb.charts.text import truncate_text
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.periods import Period
from rainlytics_nb.results.format import format_label, format_period
from rainlytics_nb.results.metadata import MeasureColumn, ResultMetadata

_MAX_NAME_WIDTH = 210
_MAX_BUCKETS_WITH_DOTS = 16
_MAX_BUCKETS_WITH_THICK_LINES = 200


@dataclass(frozen=True)
class _LineSeries:
    #: Has a row for every bucket of the first series, then for every bucket of the second, and so on.
    plot: Plot
    #: The legend's labels. Empty if time is the only dimension.
    names: list[str]
    #: The start of each bucket and the end of the last, in epoch milliseconds.
    edges: np.ndarray


def draw_lines(plot: Plot) -> VegaSpec:
    granularity = str(plot.metadata.granularity)
    series = _build_series(plot, granularity)
    plot, starts = series.plot, series.edges[:-1].tolist()
    # Each bucket's pointer target extends halfway to its neighbours.
    half_length = int(series.edges[-1] - series.edges[0]) // len(starts) // 2
    midpoints = [(left + right) // 2 for left, right in pairwise(starts)]
    bounds = [starts[0] - half_length, *midpoints, starts[-1] + half_length]
    axis = {**axes.build_time_axis(starts[0], starts[-1], granularity, plot.metadata.period.calendar), "labelFlush": 12}
    x = {"field": "at", "type": "temporal", "scale": {"type": "utc", "domain": [bounds[0], bounds[-1]]}, "axis": axis}
    by_bucket = {"at": starts, "at_left": bounds[:-1], "at_right": bounds[1:], **_format_periods(series, granularity)}
    columns = {name: values * max(len(series.names), 1) for name, values in by_bucket.items()}
    if series.names:
        columns["series"] = [name for name in series.names for _ in starts]
    height = 260 if len(plot.measures) == 1 else 150
    panels: list[VegaSpec] = []
    for measure in plot.measures:
        for column in filter(None, (measure, plot.get_previous(measure))):
            columns[_get_dot_field(column)] = _get_dot_mask(series, column)
        marks = _build_line_layers(series, measure, x)
        marks += _build_annotation_layers(plot.metadata, series.edges, with_labels=not panels)
        panels.append(layout.build_measure_panel(plot, measure, marks, height))
    records = layers.build_records(plot, partial=plot.frame["partial"].tolist(), **columns)
    plot = (
        plot.with_caption_if(plot.get_interval, "Band: 95% interval.")
        .with_caption_if(plot.get_previous, f"{'Faint' if series.names else 'Grey'}: {plot.metadata.compared_with}.")
        .with_caption_if(partial(_has_partial_bucket, plot), f"Hollow points: partial {granularity}s.")
    )
    return layout.build_spec(plot, layout.concat_vertically(panels), records)


def _build_series(plot: Plot, granularity: str) -> _LineSeries:
    """Select the largest series, and give each a row for every bucket."""
    frame, names = plot.frame, [dimension.name for dimension in plot.dimensions]
    starts = _get_bucket_starts(plot)
    period = Period(int(starts.min()), int(starts.max()) + 1, plot.metadata.period.calendar)
    edges = np.array(period.get_buckets(granularity).edges)
    buckets, bucket_count = np.searchsorted(edges, starts, side="right") - 1, len(edges) - 1
    groups = (frame.groupby(names, dropna=False, sort=False).ngroup() if names else frame.index * 0).to_numpy()
    row_keys = pd.Index(groups * bucket_count + buckets)
    if not row_keys.is_unique:
        raise QuestionError(
            f"Some rows share a {granularity} and labels, so they can't be drawn as lines. "
            "To merge labels, use site.with_dimension() and chart its result."
        )
    ranked_groups = _rank_groups(plot, groups)
    top_groups = ranked_groups[: len(PALETTE)]
    labels = frame[names].take(np.unique(groups, return_index=True)[1][top_groups])

    keys = (top_groups[:, None] * bucket_count + np.arange(bucket_count)).ravel()
    filled = frame[[column.name for column in plot.columns]].set_axis(row_keys).reindex(keys).reset_index(drop=True)
    is_absent = ~np.isin(keys, row_keys)
    for column in plot.columns:
        # An absent row is a gap, unless it must be zero: no row was removed, and other labels have that bucket.
        if column.unit is Unit.COUNT and (plot.previous_is_complete if column.base_name else plot.is_complete):
            filled.loc[is_absent & np.isin(keys % bucket_count, buckets[frame[column.name].notna()]), column.name] = 0
    filled["partial"] = np.isin(keys % bucket_count, buckets[frame["partial"].to_numpy(bool)])
    filled = filled.join(labels.take(np.arange(len(top_groups)).repeat(bucket_count)).reset_index(drop=True))
    if omitted_count := len(ranked_groups) - len(top_groups):
        plot = plot.with_captions(f"Showing the top {len(top_groups)}; {omitted_count:,} more left out.")
    return _LineSeries(replace(plot, frame=filled), _build_series_names(replace(plot, frame=labels)), edges)


def _get_bucket_starts(plot: Plot) -> np.ndarray:
    periods, calendar = pd.DatetimeIndex(plot.frame["period"]), plot.metadata.period.calendar
    if periods.tz:
        return periods.as_unit("ms").asi8
    indices, days = pd.factorize(periods)
    return np.array([calendar.to_epoch_ms(day) for day in days.to_pydatetime()])[indices]


def _rank_groups(plot: Plot, groups: np.ndarray) -> np.ndarray:
    """Return the group ids, largest first. Rank by a count if there is one: small groups have extreme rates."""
    counts = (column for column in (*plot.measures, *plot.columns) if column.unit in (Unit.COUNT, Unit.AMOUNT))
    sizes = np.bincount(groups, plot.frame[next(counts, plot.measures[0]).name].fillna(0).abs())
    return np.argsort(-sizes, kind="stable")


def _build_series_names(plot: Plot) -> list[str]:
    names: list[str] = []
    for labels in plot.format_labels():
        name = truncate_text(" · ".join(labels), _MAX_NAME_WIDTH)
        # Two series with the same name would be drawn as one line.
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names


def _format_periods(series: _LineSeries, granularity: str) -> dict[str, list[str]]:
    starts = pd.to_datetime(series.edges[:-1], unit="ms", utc=True).tz_convert(
        series.plot.metadata.period.calendar.zone
    )
    times = list(starts if granularity == "quarter" else starts.to_pydatetime())
    return {
        "period": [(time if granularity == "hour" else time.date()).isoformat() for time in times],
        "period_text": [
            format_period(time, granularity) + " (partial)" * is_partial
            for time, is_partial in zip(times, series.plot.frame["partial"], strict=False)
        ],
    }


def _get_dot_field(column: MeasureColumn) -> str:
    return f"{get_value_field(column)}_dot"


def _get_dot_mask(series: _LineSeries, column: MeasureColumn) -> list[bool]:
    """Select the values that get a dot: every value of a short series, and otherwise those without a neighbour."""
    mask = series.plot.frame[column.name].notna().to_numpy().reshape(-1, len(series.edges) - 1)
    if mask.shape[1] > _MAX_BUCKETS_WITH_DOTS or column not in series.plot.measures:
        padded = np.pad(mask, ((0, 0), (1, 1)))
        mask = mask & ~padded[:, :-2] & ~padded[:, 2:]
    return mask.ravel().tolist()


def _has_partial_bucket(plot: Plot, measure: MeasureColumn) -> bool:
    return bool((plot.frame["partial"] & plot.frame[measure.name].notna()).any())


def _build_line_layers(series: _LineSeries, measure: MeasureColumn, x: VegaSpec) -> list[VegaSpec]:
    plot, field = series.plot, get_value_field(measure)
    scale = axes.build_vertical_scale(plot, measure)
    colour = _encode_series_colour(series.names)
    stroke_width = 2 if len(series.edges) <= _MAX_BUCKETS_WITH_THICK_LINES else 1
    dot_size = 140 if len(series.edges) == 2 else 18 * stroke_width

    def encode_field(field: str, colour: VegaSpec = colour) -> VegaSpec:
        return {"x": x, "y": layers.encode_quantitative(field, **scale), "color": colour}

    def build_dots(column: MeasureColumn, encoding: VegaSpec, opacity: float) -> VegaSpec:
        has_dot = {"filter": f"datum.{_get_dot_field(column)}"}
        return build_layer("circle", encoding, has_dot, size=dot_size, opacity=opacity)

    marks, value = [], encode_field(field)
    if interval := plot.get_interval(measure):
        low, high = map(get_value_field, interval)
        band = {**encode_field(low), "y2": {"field": high}}
        has_dot = {"filter": f"datum.{_get_dot_field(measure)}"}
        marks.append(build_layer("area", band, opacity=0.18))
        marks.append(build_layer("rule", band, has_dot, opacity=0.3, strokeWidth=2))
    elif not series.names:
        marks.append(build_layer("area", value, opacity=0.1))
    if previous := plot.get_previous(measure):
        comparison = encode_field(get_value_field(previous), colour if series.names else {"value": GREY})
        opacity = 0.3 if series.names else 0.7
        marks.append(build_layer("line", comparison, strokeWidth=0.7 * stroke_width, opacity=opacity))
        marks.append(build_dots(previous, comparison, opacity))
    # The solid line hides the dashed line between complete buckets.
    if_complete = {"calculate": f"datum.partial ? null : datum.{field}", "as": "if_complete"}
    solid_line = encode_field("if_complete")
    marks.append(build_layer("line", solid_line, if_complete, strokeWidth=stroke_width, strokeJoin="round"))
    marks.append(build_dots(measure, value, 1))
    if _has_partial_bucket(plot, measure):
        hollow = {"size": dot_size + 6, "fill": BACKGROUND, "strokeWidth": 1.5, "opacity": 1}
        marks.append(build_layer("line", value, strokeWidth=0.75 * stroke_width, strokeDash=[3, 3]))
        marks.append(build_layer("point", value, {"filter": "datum.partial"}, **hollow))
    tooltip = layers.build_tooltip(plot, measure)
    if series.names:
        return [*marks, layers.build_pointer_target("circle", {"x": x, "y": value["y"], "tooltip": tooltip}, size=400)]
    x_range = {"x": {**x, "field": "at_left", "scale": {"type": "utc"}}, "x2": {"field": "at_right"}}
    return [*marks, layers.build_pointer_target("rect", {**x_range, "tooltip": tooltip})]


def _encode_series_colour(names: list[str]) -> VegaSpec:
    if not names:
        return {"value": BLUE}
    symbols = {"symbolType": "stroke", "symbolStrokeWidth": 3, "symbolOpacity": 1, "symbolDash": [1, 0]}
    legend = {**LEGEND, **symbols, "columns": len(names), "columnPadding": 16, "labelLimit": 0}
    return encode_nominal("series", scale={"domain": names, "range": list(PALETTE)}, legend=legend)


def _build_annotation_layers(metadata: ResultMetadata, edges: np.ndarray, *, with_labels: bool) -> list[VegaSpec]:
    """Draw a rule at each annotation's first bucket, and shade from there to its last bucket."""

    def floor_to_bucket(time_ms: int) -> int:
        return int(edges[np.clip(edges.searchsorted(time_ms, "right") - 1, 0, len(edges) - 2)])

    records: list[VegaSpec] = []
    for annotation in sorted(metadata.annotations, key=lambda annotation: annotation.start):
        end = annotation.end or annotation.start + 1
        if annotation.start < edges[-1] and end > edges[0]:
            start, label = floor_to_bucket(annotation.start), format_label(annotation.label)
            text = {"label": truncate_text(label, 160, 11), "full_label": label}
            # Labels cycle through three heights to avoid overlap, and those near the right edge extend to the left.
            is_near_end = bool(start > edges[0] + 0.75 * (edges[-1] - edges[0]))
            position = {"drop": 8 + 13 * (len(records) % 3), "leftward": is_near_end}
            records.append({"at": start, "until": floor_to_bucket(end - 1), **text, **position})
    x = {"field": "at", "type": "temporal", "scale": {"type": "utc"}}
    marks = [
        build_layer("rect", {"x": x, "x2": {"field": "until"}}, color=GREY, opacity=0.12),
        build_layer("rule", {"x": x}, color=MUTED, strokeDash=[2, 3]),
    ]
    if with_labels:
        encoding = {"x": x, "y": {"value": 0}, "text": encode_nominal("label"), "tooltip": encode_nominal("full_label")}
        align, dx = {"expr": "datum.leftward ? 'right' : 'left'"}, {"expr": "datum.leftward ? -5 : 5"}
        dy = {"expr": "datum.drop"}
        marks.append(build_layer("text", encoding, align=align, dx=dx, dy=dy, color=MUTED, fontSize=11))
    return [{**mark, "data": {"values": records}} for mark in marks] if records else []
