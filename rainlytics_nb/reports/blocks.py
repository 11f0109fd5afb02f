"""A report's contents after all queries have run. Every output format is written from these values alone."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
lazy import altair as alt
lazy import vl_convert
lazy from PIL import Image, ImageOps

from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.panels import PanelSpec
from rainlytics_nb.periods import Period
from rainlytics_nb.results.export import flatten_frame
from rainlytics_nb.results.metadata import get_total

# Enough resolution to print at the size at which the logo is shown.
_MAX_LOGO_PIXELS = (1200, 300)


@dataclass(frozen=True, eq=False)
class TableBlock:
    panel: PanelSpec
    frame: pd.DataFrame
    total: Mapping[str, Any] | None = None
    #: The number of rows before `frame` was truncated.
    row_count: int = 0


@dataclass(frozen=True)
class TextBlock:
    paragraphs: tuple[str, ...]


@dataclass(frozen=True)
class FactsBlock:
    title: str
    #: Text by label.
    facts: Mapping[str, str]
    is_wide: bool = True


@dataclass(frozen=True)
class ChartBlock:
    """A chart that the user added, as a Vega-Lite spec."""

    spec: dict[str, Any]


type Block = TableBlock | TextBlock | FactsBlock | ChartBlock


@dataclass(frozen=True)
class ReportSection:
    name: str
    title: str
    blocks: tuple[Block, ...]

    @property
    def visible_blocks(self) -> list[Block]:
        """The blocks of the HTML and PDF formats. "data" tables appear only in Excel and JSON."""
        return [block for block in self.blocks if not isinstance(block, TableBlock) or block.panel.chart != "data"]


@dataclass(frozen=True)
class Logo:
    png: bytes = field(repr=False)
    width: int
    height: int


@dataclass(frozen=True)
class ReportContents:
    title: str
    site_name: str
    period: Period
    compared_with: Period | None
    filters: tuple[str, ...]
    #: The part of the period that the logs cover.
    coverage: TimeRange | None
    created_at_ms: int
    #: The sections of Rainlytics' calendar report, including those with no rows.
    rollups: tuple[Mapping[str, Any], ...]
    logo: Logo | None
    sections: tuple[ReportSection, ...]
    #: The scope and the definitions, which end every report.
    about: ReportSection

    @property
    def all_sections(self) -> tuple[ReportSection, ...]:
        return (*self.sections, self.about)


def convert_to_block(title: str, item: object) -> Block:
    """Convert an item passed to `Report.add()`."""
    if isinstance(item, str):
        return TextBlock(tuple(" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", item.strip())))
    if isinstance(item, pd.DataFrame | pd.Series):
        frame = item.to_frame() if isinstance(item, pd.Series) else item
        panel = PanelSpec("custom", title, chart="table", width="wide")
        return TableBlock(panel, flatten_frame(frame).copy(), get_total(frame) or None, len(frame))
    if not isinstance(item, alt.TopLevelMixin):
        raise QuestionError(f"items must be strings, DataFrames or Altair charts, not {type(item).__name__}.")
    with alt.data_transformers.enable("default", max_rows=None):
        spec = item.to_dict(validate=False)
    if _references_url(spec):
        raise QuestionError(
            f"A chart in {title!r} loads a URL, but a report must work offline. Build the chart from a DataFrame."
        )
    return ChartBlock(spec)


def _references_url(node: object) -> bool:
    if isinstance(node, list):
        return any(map(_references_url, node))
    if not isinstance(node, dict):
        return False
    # Skip inline data, where "url" may be a column name.
    children = (child for key, child in node.items() if key not in ("values", "datasets"))
    return "url" in node or any(map(_references_url, children))


def load_logo(logo: str | os.PathLike[str]) -> Logo:
    """Convert the image to PNG, which every format can embed and which carries no script, link or EXIF data."""
    if not isinstance(logo, str | os.PathLike):
        raise QuestionError(f'logo must be the path of an image, such as "logo.png", not {type(logo).__name__}.')
    path = Path(logo).expanduser()
    try:
        is_svg = path.suffix.lower() == ".svg"
        content = vl_convert.svg_to_png(path.read_text(encoding="utf-8"), scale=4) if is_svg else path.read_bytes()
        image = ImageOps.exif_transpose(Image.open(BytesIO(content))).convert("RGBA")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is not a valid image"
        raise QuestionError(f"Failed to read logo {path}: {reason}. Pass a PNG, JPEG, GIF, WebP or SVG file.") from None
    image.thumbnail(_MAX_LOGO_PIXELS)
    image.save(png := BytesIO(), "PNG")
    return Logo(png.getvalue(), *image.size)
