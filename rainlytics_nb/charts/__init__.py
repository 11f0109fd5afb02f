"""Altair charts for results."""

from rainlytics_nb.charts.export import charts_page, to_svg
from rainlytics_nb.charts.layout import fit_width
from rainlytics_nb.charts.registry import build_chart
from rainlytics_nb.charts.style import themed

__all__ = ["build_chart", "charts_page", "fit_width", "themed", "to_svg"]
