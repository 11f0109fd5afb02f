"""The explorer: any measures by any dimensions, as a chart and a table."""

import ipywidgets
import pandas as pd

from rainlytics_nb.analysis.context import Compare
from rainlytics_nb.config import find_key_ignoring_case
from rainlytics_nb.errors import QuestionError, RainlyticsError
from rainlytics_nb.model.measures import EVENT_MEASURES
from rainlytics_nb.panels.calls import get_audience_measure
from rainlytics_nb.panels.spec import Call, InputRequiredError, PanelSpec, build_call
from rainlytics_nb.site import Site
from rainlytics_nb.widgets.base import ButtonGroup, TextLines, add_classes, create_box
from rainlytics_nb.widgets.panel import distribute_notes
from rainlytics_nb.widgets.workspace import Workspace, list_dimension_options

_TIME_SPLIT = "period"


def _call_selection(
    site: Site, measures: tuple[str, ...], splits: tuple[str, ...], granularity: str, compare: Compare
) -> Call:
    if not measures:
        raise InputRequiredError("Choose at least one measure.")
    by = [granularity if name == _TIME_SPLIT else name for name in splits]
    return build_call("trend" if _TIME_SPLIT in splits else "explore", *measures, by=by or None, compare=compare)


_PANEL_SPEC = PanelSpec("explore", "", _call_selection, chart="plot", width="wide", max_plot_rows=12)


class Explorer(Workspace):
    """A chart and a table of the measures, splits and filters that you select. Totals are counted, not summed.

    `measures.value` and `splits.value` are lists of names. The split "period" is time, at the picker's granularity.
    `frame` is the result, `code` reproduces it, and `site` is the site with the selected period and filters.

    >>> explorer = site.explorer()
    >>> explorer.measures.value = ["visits", "bounce_percent"]
    >>> explorer.splits.value = ["period", "device"]
    >>> explorer.where(country="GB")
    >>> explorer.frame
    """

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        # A metered site's fields are unknown without a request to the service.
        audience_measure = "visitors" if site.capabilities.is_metered else get_audience_measure(site)
        measure_options = [(measure.label, name) for name, measure in EVENT_MEASURES.items()]
        self.measures = ButtonGroup("Measures", measure_options, list(dict.fromkeys([audience_measure, "views"])))
        self.splits = ButtonGroup("Split by", [("Time", _TIME_SPLIT), *list_dimension_options(site)], ["path"])
        self.panel = self._create_panel(_PANEL_SPEC)
        self.panel.heading.drawer = "table"
        self.segment = ipywidgets.Text(description="Segment", placeholder="a name for these filters")
        self.save_button = ipywidgets.Button(description="Save segment")
        self.status_text, self.error_text = TextLines("rl-caption"), TextLines("rl-error", "alert")
        save_row = create_box("rl-row", add_classes(self.segment, "rl-inline"), self.save_button, self.status_text)
        self._init_layout(self.measures, self.splits, create_box("rl-section", self.panel), save_row, self.error_text)

        self.save_button.on_click(self._save_segment)
        self.panel.observe(lambda _: distribute_notes([self.panel]), "render_count")
        for button_group in (self.measures, self.splits):
            button_group.observe(self._publish_selection, "value")
        self._publish_selection()
        self.picker.store.subscribe(self.panel)

    @property
    def frame(self) -> pd.DataFrame | None:
        """The displayed result. If it is None, `panel.message` says why."""
        return self.panel.frame

    @property
    def code(self) -> str:
        """Python that reproduces `frame` from `site`, the site that the explorer was opened on."""
        return self.panel.code

    def _publish_selection(self, _change: object = None) -> None:
        self.picker.store.update(measures=tuple(self.measures.value), splits=tuple(self.splits.value))

    def _save_segment(self, _button: object) -> None:
        name = self.segment.value.strip()
        self.status_text.set_lines()
        self.error_text.set_lines()
        try:
            if not name:
                raise QuestionError("Give the segment a name.")
            if not self.site.scope.filters:
                raise QuestionError("Add a filter to save as a segment.")
            # save_segment() overwrites, and one click shouldn't destroy a segment.
            if find_key_ignoring_case(self.site.saved.segments, name) is not None:
                raise QuestionError(f"There is already a segment {name!r}. Choose another name.")
            self.site.save_segment(name)
        except RainlyticsError as error:
            self.error_text.set_lines(str(error))
        else:
            self.status_text.set_lines(f"Saved. Use it with site.where(segment={name!r}).")
