"""`journeys()` as a flow chart, and `reconcile()` as a waterfall."""

import numpy as np
import pandas as pd

from rainlytics_nb.analysis.traffic import ENTRANCE, EXIT
from rainlytics_nb.charts import layout
from rainlytics_nb.charts.layers import ROW_COLOUR, build_layer, encode_nominal, encode_quantitative, encode_tooltip
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.presets import draw_first_measure
from rainlytics_nb.charts.style import AXIS, BLUE, FOREGROUND, GREEN, GREY, ORANGE, VegaSpec
from rainlytics_nb.charts.text import estimate_text_width, truncate_text
from rainlytics_nb.results.format import format_label

_MAX_NODES = 8
_OTHER_PAGES = "(other pages)"
_NODE_GAP = 0.05
_TEXT_STYLE = {"color": FOREGROUND, "fontSize": 12}


def draw_journeys(plot: Plot) -> VegaSpec:
    if len(plot.metadata.dimension_columns) > 2 or not plot.frame["views"].any():
        return draw_first_measure(plot)
    rows = plot.frame[plot.frame["views"] > 0]
    links = rows[["views"]].assign(source=rows["path"].map(format_label), target=rows["next_path"].map(format_label))
    page = format_label(plot.metadata.title.partition(": ")[2])
    stages = [links[links["source"] != page], links[links["source"] == page]] if page else [links]
    stages = [_merge_small_nodes(stage) for stage in stages]
    max_views = max(stage["views"].sum() for stage in stages)
    records = [row for i, stage in enumerate(stages) for row in _lay_out_stage(stage, i, len(stages), max_views)]

    def encode_position(field: str, domain: list[float]) -> VegaSpec:
        return encode_quantitative(field, axis=None, scale={"domain": domain, "nice": False, "zero": False})

    x = encode_position("x", [0, len(stages)])
    y = encode_position("top", [max(record["bottom"] for record in records) + _NODE_GAP, -_NODE_GAP])
    node = {"x": x, "y": y, "y2": {"field": "bottom"}, "color": ROW_COLOUR}
    tooltip = encode_tooltip({"source": "From", "target": "To", "count": "Views"})
    link = {**node, "detail": encode_nominal("link"), "tooltip": tooltip}
    label = {"x": x, "y": {**y, "field": "middle"}, "text": encode_nominal(layout.WIDEST_NAME_FIELD)}
    marks = [
        build_layer("area", link, {"filter": "datum.link"}, interpolate="monotone", opacity=0.3, orient="vertical"),
        build_layer("rule", node, {"filter": "datum.align"}, strokeWidth=7),
    ]
    for align, dx in (("right", -9), ("center", 0), ("left", 9)):
        properties = {"align": align, "dx": dx, **_TEXT_STYLE, "style": layout.SIDE_LABEL_STYLE}
        marks.append(build_layer("text", label, {"filter": f"datum.align == '{align}'"}, **properties))
    plot = plot.with_default_measures("views").with_captions("Grey: visits that began or ended here.")
    return layout.build_spec(plot, layout.build_panel(marks, 380), records)


def _merge_small_nodes(links: pd.DataFrame) -> pd.DataFrame:
    for end in ("source", "target"):
        largest = links.groupby(end)["views"].sum().nlargest(_MAX_NODES).index
        links = links.assign(**{end: links[end].where(links[end].isin(largest), _OTHER_PAGES)})
    return links.groupby(["source", "target"], as_index=False)["views"].sum()


def _lay_out_stage(links: pd.DataFrame, stage_index: int, stage_count: int, max_views: float) -> list[VegaSpec]:
    """Return the records of a stage's source nodes, target nodes and links. Heights are fractions of `max_views`."""
    records: list[VegaSpec] = []
    ranks, tops = {}, {}
    for end in ("source", "target"):
        totals = links.groupby(end)["views"].sum().sort_values(ascending=False)
        totals = totals.iloc[np.argsort(totals.index == _OTHER_PAGES, kind="stable")]
        ranks[end] = links[end].map({name: rank for rank, name in enumerate(totals.index)})
    for x, (end, other_end) in enumerate((("source", "target"), ("target", "source")), stage_index):
        ordered = links.loc[pd.DataFrame(ranks).sort_values([end, other_end]).index]
        padding = (_MAX_NODES - ranks[end].max()) * _NODE_GAP / 2
        tops[end] = (ordered["views"].cumsum() - ordered["views"]) / max_views + ranks[end] * _NODE_GAP + padding
        align = "right" if x == 0 else "left" if x == stage_count else "center"
        # A later stage's sources are the previous stage's targets, which already have labels.
        is_labelled = end == "target" or stage_index == 0
        for name, node_links in ordered.groupby(end):
            top, views = float(tops[end][node_links.index].min()), float(node_links["views"].sum())
            middle = top - _NODE_GAP / 1.5 if align == "center" else top + views / max_views / 2
            # The left-to-right mark stops a right-to-left name from reordering the count.
            suffix = f"\u200e  {views:,.0f}"
            labels = {
                field: truncate_text(str(name), width - estimate_text_width(suffix)) + suffix if is_labelled else ""
                for width, field in layout.NAME_FIELDS.items()
            }
            node = {"x": x, "top": top, "bottom": top + views / max_views, "middle": middle, "align": align}
            records.append({**node, **labels, "colour": _get_flow_colour(str(name))})
    for index, source, target, views in links.itertuples():
        details = {"source": source, "target": target, "count": f"{views:,.0f}"}
        colour = _get_flow_colour(source, target)
        # Two points at the same height on each end make the curve S-shaped.
        for offset, end in ((0, "source"), (0.15, "source"), (0.85, "target"), (1, "target")):
            top = float(tops[end][index])
            point = {"x": stage_index + offset, "top": top, "bottom": top + views / max_views}
            records.append({"link": f"{stage_index}-{index}", **point, **details, "colour": colour})
    return records


def _get_flow_colour(*names: str) -> str:
    return GREY if {ENTRANCE, EXIT} & set(names) else BLUE


def draw_reconciliation(plot: Plot) -> VegaSpec:
    if len(plot.metadata.dimension_columns) > 1 or not {"change", "remaining"} <= set(plot.frame):
        return draw_first_measure(plot)
    records = []
    for index, step, change, remaining in plot.frame[["step", "change", "remaining"]].itertuples():
        is_total = index == 0 or step in ("views", "Rainlytics' page views")
        if is_total or change:
            start = 0 if is_total else remaining - change
            colour = BLUE if is_total else GREEN if change > 0 else ORANGE
            bar = {"start": start, "end": remaining, "far": max(start, remaining), "colour": colour}
            name = step.capitalize().replace("rainlytics", "Rainlytics").replace("html", "HTML")
            text = f"{remaining:,.0f}" if is_total else f"{change:+,.0f}"
            records.append({**bar, "step": name, "text": text, "left": f"{remaining:,.0f}"})
    domain = [0, 1.3 * max([1, *(record["far"] for record in records)])]
    x = encode_quantitative("start", axis=None, scale={"domain": domain, "nice": False})
    axis_width = layout.LABEL_GAP + max(estimate_text_width(record["step"]) for record in records)
    axis = {**AXIS, "labelColor": FOREGROUND, "labelFontSize": 12, "labelLimit": 0, "minExtent": axis_width}
    y = encode_nominal("step", sort=None, axis=axis)
    tooltip = encode_tooltip({"step": "Step", "text": "Change", "left": "Remaining"})
    bars = {"x": x, "x2": {"field": "end"}, "y": y, "color": ROW_COLOUR, "tooltip": tooltip}
    labels = {"x": {**x, "field": "far"}, "y": y, "text": encode_nominal("text")}
    marks = [build_layer("bar", bars, height=16), build_layer("text", labels, align="left", dx=6, **_TEXT_STYLE)]
    panel = layout.build_panel(marks, 26 * len(records))
    return layout.build_spec(plot.with_metadata(dimension_columns=()), panel, records)
