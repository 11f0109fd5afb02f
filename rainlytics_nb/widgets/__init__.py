"""The Jupyter widgets: the dashboard, the explorer and the period picker."""

from rainlytics_nb.widgets.dashboard import Dashboard
from rainlytics_nb.widgets.explorer import Explorer
from rainlytics_nb.widgets.picker import PeriodPicker

__all__ = ["Dashboard", "Explorer", "PeriodPicker"]
