"""The panel definitions that the dashboard and the report share. Nothing here imports ipywidgets."""

from rainlytics_nb.panels.catalog import DASHBOARD_HEADER, DASHBOARD_TABS, REPORT_SECTIONS
from rainlytics_nb.panels.spec import Call, PanelSpec, SectionSpec

__all__ = ["DASHBOARD_HEADER", "DASHBOARD_TABS", "REPORT_SECTIONS", "Call", "PanelSpec", "SectionSpec"]
