"""Renders a report's layout as HTML with Jinja, or as PDF with Typst."""

import json
from base64 import b64encode
from functools import cache
from pathlib import Path

lazy import jinja2
lazy import typst
lazy import vl_convert

from rainlytics_nb.reports.blocks import Logo, ReportContents
lazy from rainlytics_nb.charts import to_svg
lazy from rainlytics_nb.reports.layout import build_layout

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
# Prefixes every CSS rule, so that none applies outside the report. Tripled for higher specificity than JupyterLab's.
_ROOT_SELECTOR = ".rl-report" * 3


def write_html(contents: ReportContents, path: Path) -> None:
    """Write one file that needs no network."""
    path.write_text(_render_template("page.html", contents), encoding="utf-8")


def render_notebook_html(contents: ReportContents) -> str:
    return _render_template("notebook.html", contents)


def write_pdf(contents: ReportContents, path: Path) -> None:
    # All text is passed as JSON, so that Typst never parses it as markup.
    report = json.dumps({**build_layout(contents), "logo": contents.logo and _serialize_logo(contents.logo)})
    template = str(_TEMPLATE_DIRECTORY / "report.typ")
    path.write_bytes(typst.compile(template, sys_inputs={"report": report}, format="pdf"))


def _serialize_logo(logo: Logo) -> dict[str, str | float]:
    """Embed the PNG in an SVG, because Typst inputs can only be text."""
    size = f'width="{logo.width}" height="{logo.height}"'
    image = f'<image {size} href="data:image/png;base64,{b64encode(logo.png).decode()}"/>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{image}</svg>'
    return {"svg": svg, "aspect_ratio": logo.width / logo.height}


def _render_template(name: str, contents: ReportContents) -> str:
    template = _get_environment().get_template(name)
    return template.render(
        report=build_layout(contents),
        logo=contents.logo,
        root_selector=_ROOT_SELECTOR,
        styles=(_TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8").replace("&", _ROOT_SELECTOR),
        bundle_script=_bundle_script,
    )


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(base64=lambda content: b64encode(content).decode(), svg=to_svg)
    return environment


@cache
def _bundle_script() -> str:
    """Cached because bundling Vega takes most of the time of rendering a page."""
    return vl_convert.javascript_bundle((_TEMPLATE_DIRECTORY / "tooltips.js").read_text(encoding="utf-8"))
