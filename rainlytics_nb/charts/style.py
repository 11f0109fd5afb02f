"""Colours, and the styles of axes, legends and titles.

Every style is set inline, because Altair can't combine charts that have a `config`.
"""

from typing import Any

type VegaSpec = dict[str, Any]

#: Okabe and Ito's palette for colour-blind readers, with a lighter blue that is also visible on dark backgrounds.
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE = ("#2b7bd6", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
GREY = "#8b949e"

#: The style name of invisible marks that only receive pointer events, for tooltips and clicks.
POINTER_TARGET_STYLE = "pointer-target"


def build_theme_colour(light: str, dark: str) -> VegaSpec:
    """Return a colour that the browser selects, because Python can't know the theme of the notebook's reader."""
    return {"expr": f"luminance(background) < 0.2 ? '{dark}' : '{light}'"}


FOREGROUND = build_theme_colour("#1f2328", "#f0f3f6")
MUTED = build_theme_colour("#59636e", "#b7bec7")
GRID_COLOUR = build_theme_colour("#1f232817", "#ffffff1f")
BACKGROUND = build_theme_colour("#ffffff", "#262626")
IMPROVED_COLOUR = build_theme_colour("#00785a", "#3fd0a4")
WORSENED_COLOUR = build_theme_colour("#b84a00", "#ff9a57")

AXIS = {
    "title": None,
    "domain": False,
    "ticks": False,
    "grid": False,
    "gridColor": GRID_COLOUR,
    "labelColor": MUTED,
    "labelFontSize": 11,
    "labelPadding": 8,
    "labelAngle": 0,
}
LEGEND = {"title": None, "orient": "bottom", "labelColor": FOREGROUND, "labelFontSize": 12, "offset": 14}
_SUBTITLE = {"subtitleColor": MUTED, "subtitleFontSize": 12, "subtitlePadding": 6, "subtitleLineHeight": 17}
_TITLE_FONT = {"color": FOREGROUND, "fontSize": 16, "fontWeight": 600}
TITLE = {"anchor": "start", "frame": "bounds", "offset": 16, **_TITLE_FONT, **_SUBTITLE}
PANEL_TITLE = {"anchor": "start", "frame": "group", "fontSize": 12, "color": FOREGROUND}


def themed(spec: VegaSpec, *, dark: bool) -> VegaSpec:
    """Return a copy of `spec` with a transparent background, for a light or dark page."""
    # A fully transparent colour has no luminance, which `build_theme_colour` reads.
    return {**spec, "background": "rgba(0,0,0,0.001)" if dark else "rgba(255,255,255,0.001)"}
