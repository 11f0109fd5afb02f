"""The default chart for a result's dimensions, and the helpers' variations on it."""

from dataclasses import replace

import pandas as pd

from rainlytics_nb.analysis.server import describe_status
from rainlytics_nb.charts.bars import draw_bars
from rainlytics_nb.charts.distributions import draw_columns, draw_heat_map
from rainlytics_nb.charts.headlines import draw_headlines
from rainlytics_nb.charts.layers import build_layer
from rainlytics_nb.charts.layout import ROW_LABEL_STYLE, build_panel, build_spec
from rainlytics_nb.charts.lines import draw_lines
from rainlytics_nb.charts.plot import Plot, SharedScalePlot
from rainlytics_nb.charts.style import BLUE, GREY, ORANGE, PALETTE, PANEL_TITLE, PINK, RED, SKY, VegaSpec
from rainlytics_nb.model.content import CATEGORIES
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.model.rules import PEOPLE_RULES
from rainlytics_nb.results.format import format_label, format_period
from rainlytics_nb.results.metadata import MeasureColumn

_AUTOMATIC_EVENTS = (*PEOPLE_RULES.vitals, "engagement")
_STATUS_COLOURS = {
    "answered": BLUE,
    "redirected": SKY,
    "not found": ORANGE,
    "refused or bad": PINK,
    "server error": RED,
}
_MAX_PAGES_PER_CATEGORY = 10


class _FullPercentPlot(SharedScalePlot):
    """Percentages have a scale from 0 to 100."""

    def get_extent(self, measure: MeasureColumn) -> tuple[float, float]:
        return (0, 100) if measure.unit is Unit.PERCENT and not measure.base_name else super().get_extent(measure)


class _CountAndPercentPlot(Plot):
    """Formats a count together with its `percent`, as in "4 (25.0%)"."""

    def format_column(self, column: MeasureColumn) -> list[str]:
        count, percent = self.metadata.measures[0], self.get_column("percent")
        texts = super().format_column(column)
        if column != self.measures[0] or column not in (count, percent) or not percent or count.name not in self.frame:
            return texts
        details = super().format_column(percent if column == count else count)
        return [f"{text} ({detail})" for text, detail in zip(texts, details, strict=True)]


def draw_default(plot: Plot) -> VegaSpec:
    names = {dimension.name for dimension in plot.dimensions}
    if plot.metadata.granularity:
        return draw_lines(plot)
    if not names:
        return draw_headlines(plot)
    if names == {"hour_of_day", "weekday"}:
        return draw_heat_map(plot.with_default_measures(plot.measures[0].name))
    return draw_columns(plot) if _is_distribution(plot) else draw_bars(plot)


def _is_distribution(plot: Plot) -> bool:
    """Return True if a single dimension gives every row a position on an axis. Intervals require bars."""
    first, *others = plot.dimensions
    labels = plot.frame[first.name]
    has_positions = first.ordered and (first.name == "weekday" or labels.dtype.kind in "iu") and labels.notna().all()
    return has_positions and not others and not any(map(plot.get_interval, plot.measures))


def draw_first_measure(plot: Plot) -> VegaSpec:
    """Draw only the first measure by default. The tooltips have the others."""
    return draw_default(plot.with_default_measures(plot.measures[0].name))


def draw_on_shared_scale(plot: Plot, *default_measures: str) -> VegaSpec:
    plot = plot.with_default_measures(*default_measures)
    spec = draw_default(_FullPercentPlot(**vars(plot)))
    return spec if plot.is_explicit else set_helper_title(spec, plot)


def set_helper_title(spec: VegaSpec, plot: Plot, dimensions: slice = slice(None)) -> VegaSpec:
    """Use the helper's title, as in "Server times by cache", in place of a list of measures."""
    labels = " and ".join(dimension.label.lower() for dimension in plot.metadata.dimension_columns[dimensions])
    spec["title"]["text"] = [format_label(plot.metadata.title + (f" by {labels}" if labels else ""))]
    return spec


def draw_conversions(plot: Plot) -> VegaSpec:
    # The bands of several lines would overlap, so only the tooltips have those intervals.
    if not (plot.metadata.granularity and plot.dimensions):
        plot = replace(plot, intervals={"converted_percent": ("low", "high")})
    if plot.metadata.dimension_columns:
        return draw_default(plot.with_default_measures("converted_percent"))
    value_measures = ("conversions", "value") if "value" in plot.frame and plot.frame["value"].any() else ()
    return draw_headlines(plot.with_default_measures("converted_percent", "converted", "visitors", *value_measures))


def draw_beacon_events(plot: Plot) -> VegaSpec:
    plot = plot.with_default_measures("events")
    if plot.metadata.granularity:
        return draw_lines(_drop_automatic_events(_sum_over_pages(plot)))
    colours = [PALETTE[code] if code < len(PALETTE) else GREY for code in pd.factorize(plot.frame["event"])[0]]
    return draw_bars(plot, [" · ".join(reversed(labels)) for labels in plot.format_labels()], colours)


def _drop_automatic_events(plot: Plot) -> Plot:
    """Drop the events that every view sends, which would use all the colours for overlapping lines."""
    is_automatic = plot.frame["event"].isin(_AUTOMATIC_EVENTS)
    if is_automatic.all() or not is_automatic.any() or plot.frame["event"].nunique() <= len(PALETTE):
        return plot
    return replace(plot, frame=plot.frame[~is_automatic]).with_captions("Web vitals and engagement are left out.")


def _sum_over_pages(plot: Plot) -> Plot:
    """Sum the additive measures over `page`, and drop the rest. Return `plot` if the sums would be wrong."""
    if not plot.is_complete or not all(measure.additive for measure in plot.measures):
        return plot
    plot = _drop_dimension(plot, "page")
    groups = plot.frame.groupby([*plot.metadata.dimension_names, "partial"], dropna=False, sort=False)
    additive_names = [column.name for column in plot.columns if column.additive]
    return replace(plot, frame=groups[additive_names].sum(min_count=1).reset_index())


def _drop_dimension(plot: Plot, name: str) -> Plot:
    remaining = tuple(dimension for dimension in plot.metadata.dimension_columns if dimension.name != name)
    return plot.with_metadata(dimension_columns=remaining)


def draw_status_codes(plot: Plot) -> VegaSpec:
    if plot.metadata.granularity:
        return draw_lines(plot)
    outcomes = ["unknown" if pd.isna(status) else describe_status(status) for status in plot.frame["status"]]
    names = [" · ".join(labels) + f" {outcome}" for labels, outcome in zip(plot.format_labels(), outcomes, strict=True)]
    return draw_bars(plot, names, [_STATUS_COLOURS.get(outcome, GREY) for outcome in outcomes])


def draw_searches(plot: Plot) -> VegaSpec:
    if plot.get_nonempty_column("found_nothing") and not plot.metadata.granularity:
        return draw_on_shared_scale(plot, "searches", "found_nothing")
    return draw_on_shared_scale(plot, "searches")


def draw_refinements(plot: Plot) -> VegaSpec:
    if plot.metadata.granularity:
        return draw_lines(plot)
    names = [" · ".join([*groups, f"{term} → {next_term}"]) for *groups, term, next_term in plot.format_labels()]
    return draw_bars(plot, names)


def draw_javascript_errors(plot: Plot) -> VegaSpec:
    plot = plot.with_default_measures("errors")
    return draw_lines(_sum_over_pages(plot)) if plot.metadata.granularity else draw_bars(plot)


def draw_cache_hit_ratio(plot: Plot) -> VegaSpec:
    if plot.metadata.granularity:
        return draw_on_shared_scale(plot, "hit_percent")
    return draw_on_shared_scale(plot, "hit_percent", *(["misses"] if plot.dimensions else ["hits", "misses"]))


def draw_segments(plot: Plot) -> VegaSpec:
    plot = plot.with_default_measures("visitors")
    return draw_lines(plot) if plot.metadata.granularity else draw_bars(_CountAndPercentPlot(**vars(plot)))


def draw_funnel(plot: Plot) -> VegaSpec:
    frame, (*groups, step), keys = plot.frame, plot.dimensions, plot.metadata.dimension_names[:-1]
    step_numbers = (frame.groupby(keys, dropna=False).cumcount() if keys else frame.index.to_series()) + 1
    if plot.metadata.granularity:
        # Two steps can have the same name, and each needs its own line.
        if frame.duplicated([*keys, step.name]).any():
            plot = replace(plot, frame=frame.assign(step=step_numbers.astype(str) + ". " + frame["step"]))
        return draw_lines(plot.with_default_measures("visits"))
    # Groups differ in size, so only their percentages are comparable.
    plot = plot.with_default_measures("percent" if groups else "visits")
    names = [measure.name for measure in plot.measures]
    if names not in (["visits"], ["percent"]) or not {"visits", "percent", "dropped"} <= set(frame):
        return draw_bars(plot)
    spec = draw_bars(_CountAndPercentPlot(**vars(plot.with_captions("Orange: dropped since the step before."))))
    previous_step = frame["visits"] + frame["dropped"]
    if names == ["percent"]:
        follows_previous_step = (frame["visits"].shift() == previous_step) & (step_numbers > 1)
        previous_step = frame["percent"].shift().where(follows_previous_step, frame["percent"])
    for record, value in zip(spec["data"]["values"], previous_step.fillna(0), strict=False):
        record["before"] = value
    bar = spec["layer"][1]["encoding"]
    dropped = {"x": bar["x"], "x2": {"field": "before"}, "y": bar["y"]}
    spec["layer"].insert(1, build_layer("bar", dropped, color=ORANGE, opacity=0.45, height=14, orient="horizontal"))
    return spec


def draw_content(plot: Plot) -> VegaSpec:
    """Draw a panel for each category, with the measure that selected its pages."""
    frame = plot.frame
    if granularity := plot.metadata.granularity:
        frame = frame.assign(period=[format_period(start, granularity) for start in frame["period"]])
    plot = _drop_dimension(replace(plot, frame=frame), "category").with_metadata(granularity=None)
    panels, records = [], []
    for index, category in enumerate(CATEGORIES):
        pages = frame[frame["category"] == category.name]
        if pages.empty:
            continue
        measure = plot.with_default_measures(category.measure_name.removesuffix("_change")).measures[0]
        top_pages = replace(plot, frame=pages.head(_MAX_PAGES_PER_CATEGORY), measures=(measure,))
        spec = draw_bars(_FullPercentPlot(**vars(top_pages)))
        text = f"{category.name}: {measure.label.lower()}"
        if len(pages) > _MAX_PAGES_PER_CATEGORY:
            text += f" (first {_MAX_PAGES_PER_CATEGORY} of {len(pages):,})"
        title = {**PANEL_TITLE, "fontSize": 13, "fontWeight": 600, "offset": 8, "text": text}
        transforms = [{"filter": f"datum.panel == {index}"}]
        panels.append({**build_panel(spec["layer"], spec["height"]), "title": title, "transform": transforms})
        records += [{**record, "panel": index} for record in spec["data"]["values"]]
    # The panels are aligned, so each must reserve the width of the longest name.
    marks = [layer["mark"] for panel in panels for layer in panel["layer"]]
    labels = [mark for mark in marks if mark.get("style") == ROW_LABEL_STYLE]
    for label in labels:
        label["width"] = max(other["width"] for other in labels)
    if frame["category"].isin(["Falling", "Rising"]).any():
        plot = plot.with_captions(f"Ticks: {plot.metadata.compared_with}.")
    return build_spec(plot.with_metadata(dimension_columns=()), {"vconcat": panels, "spacing": 20}, records)
