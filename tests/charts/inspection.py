"""Reads a chart's spec and its rendered SVG."""

import json
from functools import lru_cache
from xml.etree import ElementTree

from rainlytics_nb.charts import to_svg

SVG = "{http://www.w3.org/2000/svg}"


def to_spec(chart):
    # Schema validation is slow, so test_registry.py does it once for each kind of chart.
    return chart if isinstance(chart, dict) else chart.to_dict(validate=False)


def get_records(chart):
    spec = to_spec(chart)
    return spec["datasets"][spec["data"]["name"]]


def get_subtitle(chart):
    return " ".join(to_spec(chart)["title"]["subtitle"])


def get_layers(view):
    children = [child for key in ("layer", "vconcat", "hconcat") for child in view.get(key, ())]
    return [layer for child in children for layer in get_layers(child)] if children else [view]


def render_svg(chart):
    """Return the root SVG element. Consecutive calls for the same chart render it once."""
    return _render_json(json.dumps(to_spec(chart)))


@lru_cache(maxsize=1)
def _render_json(spec_json):
    return ElementTree.fromstring(to_svg(json.loads(spec_json)))


def get_texts(chart):
    return [text for element in render_svg(chart).iter(f"{SVG}text") for text in element.itertext()]


def get_marks(chart, mark_type):
    """Return the visible SVG elements of one type of Vega mark."""
    groups = render_svg(chart).iter(f"{SVG}g")
    return [mark for group in groups if f"mark-{mark_type} role-mark" in group.get("class", "") for mark in group]


def get_axis_labels(chart, channel):
    groups = render_svg(chart).iter(f"{SVG}g")
    axis = next(group for group in groups if group.get("aria-label", "").startswith(f"{channel}-axis"))
    return [text.text for text in axis.iter(f"{SVG}text") if text.get("opacity") != "0"]
