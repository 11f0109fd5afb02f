"""Selects the chart for each helper's result."""

from collections.abc import Callable, Sequence

import altair as alt
import pandas as pd

from rainlytics_nb.charts import diagnosis, flows, presets, vitals
from rainlytics_nb.charts.export import enable_offline_renderer
from rainlytics_nb.charts.layout import build_empty_spec, to_altair
from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import VegaSpec
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.results.metadata import ResultMetadata

#: By helper name, the function that draws its result, or an error hint. Other helpers use `draw_default`.
CHARTS: dict[str, Callable[[Plot], VegaSpec] | str] = {
    "pageviews": presets.draw_first_measure,
    "referrers": presets.draw_first_measure,
    "browsers": presets.draw_first_measure,
    "conversions": presets.draw_conversions,
    "goals": presets.draw_conversions,
    "funnel": presets.draw_funnel,
    "segments": presets.draw_segments,
    "reconcile": flows.draw_reconciliation,
    "journeys": flows.draw_journeys,
    "crawlers": presets.draw_first_measure,
    "beacon_events": presets.draw_beacon_events,
    "beacon_totals": lambda plot: presets.draw_on_shared_scale(plot, "total"),
    "web_vitals": vitals.draw_web_vitals,
    "javascript_errors": presets.draw_javascript_errors,
    "searches": presets.draw_searches,
    "refinements": presets.draw_refinements,
    "links_out": lambda plot: presets.draw_on_shared_scale(plot, "events"),
    "downloads": lambda plot: presets.draw_on_shared_scale(plot, "events"),
    "reading_depth": lambda plot: presets.draw_on_shared_scale(plot, "half_percent", "end_percent", "engaged_percent"),
    "content": presets.draw_content,
    "status_codes": presets.draw_status_codes,
    "cache_hit_ratio": presets.draw_cache_hit_ratio,
    "server_times": lambda plot: presets.draw_on_shared_scale(plot, "p50_ms", "p95_ms", "p99_ms"),
    "explain": diagnosis.draw_causes,
    "anomalies": diagnosis.draw_anomalies,
    "compare_conversions": diagnosis.draw_conversion_comparison,
    "health": 'Read it as a table, or chart site.trend("views", by="hour") to see gaps in the logs.',
    "events": 'Chart a count instead, such as site.beacon_events() or site.explore(by="path").',
    "visits": 'Chart a count instead, such as site.trend("visits") or site.explore("visits", by="channel").',
}
#: For these helpers, a result without rows is meaningful.
_DRAWN_WHEN_EMPTY = ("explain", "anomalies")


def build_chart(frame: pd.DataFrame, metadata: ResultMetadata, measures: Sequence[str] = ()) -> alt.TopLevelMixin:
    """Return an Altair chart of `measures`, or by default of the result's main measures."""
    draw_chart = CHARTS.get(metadata.helper_name, presets.draw_default if metadata.measures else "It has no measures.")
    if isinstance(draw_chart, str):
        raise QuestionError(f"{metadata.helper_name}() has no chart. {draw_chart}")
    plot = Plot.from_result(frame, metadata, measures)
    enable_offline_renderer()
    has_no_data = plot.is_empty and metadata.helper_name not in _DRAWN_WHEN_EMPTY
    return to_altair(build_empty_spec(plot) if has_no_data else draw_chart(plot))
