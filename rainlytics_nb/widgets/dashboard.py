"""The dashboard: the headline cards and the trend, above tabs of panels."""

from itertools import combinations, islice
from typing import Any

import ipywidgets

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.panels.calls import EVENT_GROUPS
from rainlytics_nb.panels.catalog import DASHBOARD_HEADER, DASHBOARD_TABS
from rainlytics_nb.panels.spec import Labels, PanelSpec
from rainlytics_nb.site import Site
from rainlytics_nb.widgets.base import ButtonGroup, add_classes, create_box, set_visible
from rainlytics_nb.widgets.panel import Panel, distribute_notes
from rainlytics_nb.widgets.state import Subscriber
from rainlytics_nb.widgets.workspace import Workspace

# Anyone can send a beacon, so the number of event names is unbounded.
_MAX_OPTIONS = 50


class Dashboard(Workspace):
    """All of a site's panels, for the period and filters that you select. Only the open tab is computed.

    The controls are `picker`, `tab`, `measure`, `goal`, `funnel`, `groups` and `events`. Setting a control's `value`
    updates the panels. `site` is the site with the selected period and filters. Each of `panels` has a `frame`, and
    the `code` that reproduces it.

    >>> dashboard = site.dashboard()
    >>> dashboard.picker.period.value = "30d"
    >>> dashboard.where(device="Mobile")
    >>> dashboard.tab.value = "Sources"
    >>> dashboard.panels["channels"].frame
    """

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        store = self.picker.store
        self.tab = ButtonGroup("Sections", [(name, name) for name in DASHBOARD_TABS], next(iter(DASHBOARD_TABS)))
        self.goal, self.funnel, self.groups = GoalInput(site), _create_funnel_input(site), _create_groups_input(site)
        event_options = [(label, name) for name, (label, _) in EVENT_GROUPS.items()]
        self.events = ipywidgets.Dropdown(description="Show", options=event_options, value=store.state.events)
        self._controls_by_panel = {
            "conversions": self.goal,
            "funnel": self.funnel,
            "compare_conversions": self.groups,
            "beacon_trend": self.events,
        }
        self._header_panels = list(map(self._add_panel, DASHBOARD_HEADER))
        self._grids_by_tab: dict[str, ipywidgets.Box] = {}
        self._tab_container = create_box("rl-stack", self.tab)
        self._init_layout(create_box("rl-section", *self._header_panels), self._tab_container)
        self.measure = self._header_panels[0].renderer
        self.measure.value = store.state.measure

        self.measure.observe(lambda change: store.update(measure=change.new), "value")
        self.measure.observe(self._select_available_measure, "cards")
        self.goal.observe(self._publish_goals, ["value", "options"])
        self.funnel.observe(self._publish_goals, "value")
        self.groups.observe(lambda change: store.update(groups=change.new), "value")
        self.events.observe(lambda change: store.update(events=change.new), "value")
        self.tab.observe(self._open_tab, "value")
        self._publish_goals()
        store.subscribe(*self._header_panels)
        self._open_tab()

    @property
    def panels(self) -> dict[str, Panel]:
        """The panels of the header and the open tab, by name."""
        grid = self._grids_by_tab.get(self.tab.value)
        panels = (*self._header_panels, *(grid.children if grid else ()))
        return _VisiblePanels({panel.spec.name: panel for panel in panels})

    @property
    def notes(self) -> list[str]:
        """The notes that the visible panels display."""
        return [note for panel in self.panels.values() for note in panel.notes_text.lines]

    def is_selectable(self, labels: Labels) -> bool:
        return "goal" in labels or super().is_selectable(labels)

    def select_row(self, labels: Labels) -> None:
        if "goal" in labels:
            self.goal.value = labels["goal"]
        else:
            super().select_row(labels)

    def _add_panel(self, spec: PanelSpec) -> Panel:
        control = self._controls_by_panel.get(spec.name)
        panel = self._create_panel(spec, *([add_classes(control, "rl-inline")] if control else []))
        panel.observe(self._update_layout, "render_count")
        return panel

    def _open_tab(self, _change: object = None) -> None:
        tab, store = self.tab.value, self.picker.store
        subscribers: list[Subscriber] = []
        if tab not in self._grids_by_tab:
            panels = list(map(self._add_panel, DASHBOARD_TABS[tab]))
            self._grids_by_tab[tab] = create_box("rl-grid", *panels)
            # The goal input subscribes first, so that the panels are never rendered without its default goal.
            subscribers = [self.goal, *panels] if tab == "Goals" else [*panels]
        hidden_panels = [panel for name, grid in self._grids_by_tab.items() if name != tab for panel in grid.children]
        store.paused = hidden_panels if tab == "Goals" else [*hidden_panels, self.goal]
        self._tab_container.children = [self.tab, self._grids_by_tab[tab]]
        store.subscribe(*subscribers)
        self._update_layout()

    def _update_layout(self, _change: object = None) -> None:
        panels = self.panels
        distribute_notes(panels.values())
        if "conversions" in panels:
            # Without a goal, these panels would only repeat the prompt for one.
            for name in ("goals", "conversion_channels", "conversion_trend"):
                set_visible(panels[name], bool(self.goal.value.strip()))

    def _publish_goals(self, _change: object = None) -> None:
        goal, funnel = self.goal.value.strip(), self.funnel.value.strip()
        self.picker.store.update(goal=goal, goals=self.goal.options, funnel=funnel)

    def _select_available_measure(self, _change: object) -> None:
        """Deselect a measure with no value, such as visitors in logs without addresses, or a page's bounce rate."""
        available = [card["name"] for card in self.measure.cards if card["has_value"]]
        if available and self.measure.value not in available:
            self.measure.value = available[0]


class _VisiblePanels(dict[str, Panel]):
    def __missing__(self, name: str) -> Panel:
        tabs_by_panel = {spec.name: tab for tab, specs in DASHBOARD_TABS.items() for spec in specs}
        if tab := tabs_by_panel.get(name):
            raise QuestionError(f"Panel {name!r} is not visible. Open its tab with dashboard.tab.value = {tab!r}.")
        raise QuestionError(f"There is no panel {name!r}. {suggest_name(name, [*self, *tabs_by_panel])}")


class GoalInput(ipywidgets.Combobox):
    """A `Subscriber` that suggests the site's goals, and accepts any other goal that is typed."""

    value: str

    def __init__(self, site: Site) -> None:
        super().__init__(description="Goal", placeholder="event or /path", continuous_update=False)
        self.field_names: list[str] = []
        self._saved_goals = list(site.saved.goals)

    def fetch_result(self, site: Site, **state: Any) -> list[str]:
        """Return the saved goals, then the custom events in descending order of value and count."""
        events = site.explore("custom_events", "value", by="event")
        events = events[events["custom_events"] > 0]
        events = events.sort_values(["value", "custom_events"], ascending=False, kind="stable")
        return list(dict.fromkeys([*site.saved.goals, *events["event"].head(_MAX_OPTIONS)]))

    def show_busy(self) -> None:
        """Do nothing: the current options remain usable."""

    def show_result(self, result: list[str]) -> None:
        with self.hold_trait_notifications():
            self.options = result
            if result and not self.value:
                self.value = result[0]

    def show_error(self, error: Exception) -> None:
        """Suggest only the saved goals. The panels get the same error, and display it."""
        self.show_result(self._saved_goals)


def _create_funnel_input(site: Site) -> ipywidgets.Combobox:
    names = list(site.saved.funnels)
    value = next(iter(names), "")
    return ipywidgets.Combobox(
        value, description="Steps", placeholder="/pricing/ > signup", options=names, continuous_update=False
    )


def _create_groups_input(site: Site) -> ipywidgets.Dropdown:
    pairs = [(" and ".join(pair), pair) for pair in islice(combinations(site.saved.segments, 2), _MAX_OPTIONS)]
    options = [("Desktop and mobile", "devices"), ("This period and its comparison", "periods"), *pairs]
    return ipywidgets.Dropdown(description="Between", options=options)
