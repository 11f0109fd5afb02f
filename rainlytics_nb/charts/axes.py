"""Scales and axes. Ticks are computed here, so that counts are integers and times are in the site's time zone."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from math import ceil, floor, log10

from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import AXIS, VegaSpec
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.periods import DAY_MS, GRANULARITIES, HOUR_MS, Calendar, Period
from rainlytics_nb.results.format import format_measure
from rainlytics_nb.results.metadata import MeasureColumn

# Every panel reserves this many pixels for its axis labels, so that concatenated panels align.
_VALUE_AXIS_WIDTH = 56
_MAX_TIME_TICKS = 9
# For each granularity: its approximate length in milliseconds, and the allowed numbers of buckets between ticks.
_TIME_STEPS = {
    "hour": (HOUR_MS, (1, 2, 3, 6, 12)),
    "day": (DAY_MS, (1, 2, 3)),
    "week": (7 * DAY_MS, (1, 2)),
    "month": (30 * DAY_MS, (1, 2)),
    "quarter": (91 * DAY_MS, (1, 2)),
    "year": (365 * DAY_MS, (1, 2, 5, 10, 50, 1000)),
}
_SECOND_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


def build_axis(labels: Mapping[float, str] | Mapping[int, str]) -> VegaSpec:
    """Return an axis with a tick at each key of `labels`."""
    values = list(labels)
    expression = f"{json.dumps(list(labels.values()))}[indexof({json.dumps(values)}, +datum.value)]"
    return {**AXIS, "values": values, "labelExpr": expression, "labelOverlap": "parity", "labelSeparation": 8}


def get_round_ticks(low: float, high: float, unit: Unit, max_steps: int = 5) -> list[float]:
    """Return evenly spaced round numbers that span `low` to `high`."""
    high = high if high > low else low + 1
    is_integer = unit in (Unit.COUNT, Unit.SECONDS, Unit.MILLISECONDS)
    min_step = max((high - low) / max_steps, 1 if is_integer else 0)
    power = 10 ** floor(log10(min_step))
    steps = [*(_SECOND_STEPS if unit is Unit.SECONDS else ()), *(power * factor for factor in (1, 2, 2.5, 5, 10))]
    step = next(step for step in steps if step >= min_step and not (is_integer and step % 1))
    return [round(step * index, 12) for index in range(floor(low / step), ceil(high / step) + 1)]


def build_value_scale(plot: Plot, measure: MeasureColumn) -> VegaSpec:
    """Return the `scale` and `axis` properties of the channel that encodes `measure`."""
    ticks = get_round_ticks(*plot.get_extent(measure), measure.unit)
    axis = build_axis({tick: _format_value_tick(tick, measure, plot.metadata.currency) for tick in ticks})
    return {"scale": {"domain": [ticks[0], ticks[-1]], "nice": False}, "axis": {**axis, "grid": True}}


def build_vertical_scale(plot: Plot, measure: MeasureColumn) -> VegaSpec:
    scale = build_value_scale(plot, measure)
    return {**scale, "axis": {**scale["axis"], "minExtent": _VALUE_AXIS_WIDTH}}


def build_time_axis(first_ms: int, last_ms: int, granularity: str, calendar: Calendar) -> VegaSpec:
    unit, stride = next(
        (unit, stride)
        for unit in GRANULARITIES[GRANULARITIES.index(granularity) :]
        for stride in _TIME_STEPS[unit][1]
        if (last_ms - first_ms) / (stride * _TIME_STEPS[unit][0]) < _MAX_TIME_TICKS
    )
    edges = Period(first_ms, last_ms + 1, calendar).get_buckets(unit).edges
    times = {edge: calendar.to_local_datetime(edge) for edge in edges if first_ms <= edge <= last_ms}
    # Selecting hours by local time keeps a tick at midnight, even after a daylight saving transition.
    positions = {edge: times[edge].hour if unit == "hour" else index for index, edge in enumerate(times)}
    return build_axis({edge: _format_time_tick(times[edge], unit) for edge in times if positions[edge] % stride == 0})


def _format_time_tick(time: datetime, unit: str) -> str:
    if unit == "hour" and time.hour:
        return f"{time:%H:%M}"
    labels = {"month": f"{time:%b %Y}", "quarter": f"Q{(time.month + 2) // 3} {time:%Y}", "year": f"{time:%Y}"}
    return labels.get(unit, f"{time.day} {time:%b}")


def _format_value_tick(value: float, measure: MeasureColumn, currency: str | None) -> str:
    if measure.unit in (Unit.SECONDS, Unit.MILLISECONDS):
        return format_measure(value, measure).removesuffix(" 00s")
    divisor, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= pair[0]), (1, ""))
    # Formatting 1 gives a template with the sign and the unit's symbol in the right positions.
    template = format_measure(-1 if value < 0 else 1, measure, currency)
    return re.sub(r"1(\.0+)?", f"{abs(value) / divisor:g}{suffix}", template, count=1)
