"""Chart output that needs no network: SVG, a self-contained HTML page, and a notebook renderer."""

import json
from collections.abc import Sequence
from functools import cache
from html import escape
from string import Template
from typing import Any

import altair as alt
import vl_convert

from rainlytics_nb.charts.style import POINTER_TARGET_STYLE, VegaSpec

_PAGE_TEMPLATE = Template("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>$title</title>
<style>
body { margin: 0; padding: 24px 12px; background: #f4f6f8; color: #1f2328; font-family: system-ui, sans-serif }
main { max-width: 810px; margin: auto }
h1 { font-size: 24px; overflow-wrap: anywhere }
figure { margin: 16px 0; padding: 20px; background: white; border: 1px solid #dfe3e8; border-radius: 10px }
figure { break-inside: avoid }
figure svg { max-width: 100%; height: auto }
</style>
</head>
<body>
<main><h1>$title</h1>$figures</main>
<script type="application/json" id="specs">$specs</script>
<script type="module">$vega</script>
</body>
</html>
""")
_EMBED_SCRIPT = """
const containers = document.querySelectorAll("figure > div");
JSON.parse(document.getElementById("specs").textContent).forEach((spec, index) =>
  vegaEmbed(containers[index], spec, { actions: false, renderer: "svg" }));
"""


def to_svg(chart: alt.TopLevelMixin | VegaSpec) -> str:
    """Render a chart or its spec as SVG."""
    return vl_convert.vegalite_to_svg(_remove_pointer_targets(_to_spec(chart)))


def charts_page(title: str, charts: Sequence[alt.TopLevelMixin]) -> str:
    """Return a self-contained HTML page that draws `charts`, with their tooltips."""
    # Escaping "<" stops text in the data from closing the script element.
    specs = json.dumps([_to_spec(chart) for chart in charts], separators=(",", ":")).replace("<", "\\u003c")
    figures = "<figure><div></div></figure>" * len(charts)
    script = vl_convert.javascript_bundle(_EMBED_SCRIPT)
    return _PAGE_TEMPLATE.substitute(title=escape(title), figures=figures, specs=specs, vega=script)


def _to_spec(chart: alt.TopLevelMixin | VegaSpec) -> VegaSpec:
    return chart if isinstance(chart, dict) else chart.to_dict(validate=False)


def _remove_pointer_targets(view: VegaSpec) -> VegaSpec:
    """A static image has no tooltips, and their invisible marks would be most of a long trend's SVG."""
    children: VegaSpec = {
        key: [_remove_pointer_targets(child) for child in view[key] if not _is_pointer_target(child)]
        for key in ("layer", "vconcat", "hconcat")
        if key in view
    }
    return {**view, **children}


def _is_pointer_target(view: VegaSpec) -> bool:
    return isinstance(mark := view.get("mark"), dict) and mark.get("style") == POINTER_TARGET_STYLE


_RENDERER_NAME = "rainlytics_nb"
# JupyterLab bundles Vega-Lite 5, and doesn't render the MIME type of version 6.
_MIME_TYPE = "application/vnd.vegalite.v5+json"
_SCHEMA = "https://vega.github.io/schema/vega-lite/v5.json"


@cache
def enable_offline_renderer() -> None:
    """Replace Altair's default renderer, which loads Vega from a CDN, once. Keep a renderer that the user enabled."""
    alt.renderers.register(_RENDERER_NAME, _build_mime_bundle)
    if alt.renderers.active == "default":
        alt.renderers.enable(_RENDERER_NAME, **alt.renderers.options)


def _build_mime_bundle(spec: VegaSpec, **options: Any) -> Any:
    """Return the spec for JupyterLab, and SVG for nbconvert, GitHub and other viewers."""
    embed_options = {"renderer": "svg", **(options.get("embed_options") or {})}
    bundle = {_MIME_TYPE: {**spec, "$schema": _SCHEMA}, "image/svg+xml": to_svg(spec), "text/plain": "<Chart>"}
    return bundle, {_MIME_TYPE: {"embed_options": embed_options}}
