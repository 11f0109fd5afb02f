"""The base class of the dashboard and the explorer, and its filter bar."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
import traitlets

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.dimensions import Filter, find_dimension
from rainlytics_nb.model.filters import at_least, at_most, contains, is_not, starts_with
from rainlytics_nb.panels.format import format_dimension_value
from rainlytics_nb.panels.spec import Labels, PanelSpec
from rainlytics_nb.results.format import format_label
from rainlytics_nb.results.metadata import require_metadata
from rainlytics_nb.site import Site
from rainlytics_nb.widgets.base import (
    ActionWidget,
    TextLines,
    add_classes,
    create_box,
    escape_label,
    init_root_box,
    read_script,
    set_visible,
)
from rainlytics_nb.widgets.panel import Panel
from rainlytics_nb.widgets.picker import PeriodPicker

_EQUALITY_OPERATORS: dict[str, Callable[[Any], object]] = {"is": lambda value: value, "is not": is_not}
_OPERATORS_BY_TYPE: dict[type, dict[str, Callable[[Any], object]]] = {
    str: _EQUALITY_OPERATORS
    | {"starts with": starts_with, "contains": contains, "lacks": lambda text: is_not(contains(text))},
    int: _EQUALITY_OPERATORS | {"is at least": at_least, "is at most": at_most},
    bool: {"is true": lambda _: True, "is false": lambda _: False},
}


class Workspace(ipywidgets.Box):
    """A period picker, a filter bar, and panels that subscribe to both."""

    def __init__(self, site: Site) -> None:
        super().__init__()
        self._initial_site = site
        self.picker = PeriodPicker(site)
        self.filters = FilterBar(site, self.picker.set_filters)

    @property
    def site(self) -> Site:
        """The site with the selected period and filters, for further queries."""
        return self.picker.site

    def where(self, **filters: object) -> None:
        """Add filters in the form that `site.where()` takes. They replace this widget's filters on those dimensions.

        >>> site.dashboard().where(country="GB", path=rl.starts_with("/docs/"))
        """
        self.filters.replace_filters(filters)

    def remove_filters(self, *dimensions: str) -> None:
        """Remove this widget's filters on `dimensions`, or all of them if none is named. The site's own remain.

        >>> site.dashboard().remove_filters("country")
        """
        self.filters.remove_filters(dimensions)

    def is_selectable(self, labels: Labels) -> bool:
        return bool(self._to_filters(labels))

    def select_row(self, labels: Labels) -> None:
        """Handle a click on a row that has `labels`."""
        self.filters.replace_filters(self._to_filters(labels))

    def _to_filters(self, labels: Labels) -> Labels:
        renamed = {"path" if name == "page" else name: value for name, value in labels.items()}
        return {name: value for name, value in renamed.items() if name in self._initial_site.scope.dimensions}

    def _create_panel(self, spec: PanelSpec, *controls: ipywidgets.Widget) -> Panel:
        def zoom_period(bucket_starts: list[int]) -> None:
            if panel.frame is not None and (granularity := require_metadata(panel.frame).granularity):
                self.picker.zoom_to_buckets(bucket_starts[0], bucket_starts[1], granularity)

        panel = Panel(spec, self.picker.store, lambda row: self.is_selectable(spec.get_row_filters(row)), *controls)
        panel.renderer.on_action("select", lambda row: self.select_row(spec.get_row_filters(row)))
        panel.renderer.on_action("zoom", zoom_period)
        return panel

    def _init_layout(self, *children: ipywidgets.Widget) -> None:
        site = self._initial_site
        subtitle = " · ".join([f"Times in {site.settings.tz}", *site.scope.descriptions])
        title = ipywidgets.HTML(f"<h2>{escape_label(site.label)}</h2><p>{escape_label(subtitle)}</p>")
        header = create_box("rl-top", add_classes(title, "rl-title"), self.picker)
        init_root_box(add_classes(self, "rl-workspace"), header, self.filters, *children)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.site!r}>"


def list_dimension_options(site: Site) -> list[tuple[str, str]]:
    """Return the label and name of each dimension of the events table."""
    return [(each.label, name) for name, each in site.scope.dimensions.items() if "events" in each.tables]


class FilterChips(ActionWidget):
    _esm = read_script("chips")

    chips = traitlets.List[dict[str, str]]().tag(sync=True)
    is_form_open = traitlets.Bool().tag(sync=True)


class FilterBar(ipywidgets.Box):
    """A chip for each filter that was added in the widget, and a form that adds another."""

    def __init__(self, site: Site, on_change: Callable[[tuple[Filter, ...]], None]) -> None:
        self._site, self._on_change = site, on_change
        self.filters: tuple[Filter, ...] = ()
        self.chips = add_classes(FilterChips(), "rl-chips")
        self.dimension = ipywidgets.Dropdown(description="Where", options=list_dimension_options(site))
        self.operator = ipywidgets.Dropdown(description="Test")
        self.text = ipywidgets.Text(description="Value", placeholder="empty for none")
        self.apply_button = add_classes(ipywidgets.Button(description="Apply"), "rl-primary")
        self.error_text = TextLines("rl-error", "alert")
        self._form = create_box("rl-controls rl-form", self.dimension, self.operator, self.text, self.apply_button)
        super().__init__([self.chips, self._form, self.error_text])
        self.add_class("rl-stack")

        self.chips.on_action("remove", self._remove_chip)
        self.chips.observe(self._update_form, "is_form_open")
        self.dimension.observe(self._update_form, "value")
        self.apply_button.on_click(self._submit_form)
        # `on_submit` is deprecated, but only its message distinguishes Enter from a loss of focus.
        self.text.on_msg(lambda *_: self._submit_form())
        self._update_form()

    def replace_filters(self, values: Mapping[str, object]) -> None:
        """Replace the filters on the dimensions that are the keys of `values`."""
        added = [self._site.context.build_filter(name, value) for name, value in values.items()]
        self._set_filters([*(each for each in self.filters if each.dimension.name not in values), *added])

    def remove_filters(self, dimensions: tuple[str, ...]) -> None:
        names = [find_dimension(name, self._site.scope.dimensions).name for name in dimensions]
        self._set_filters([each for each in self.filters if names and each.dimension.name not in names])

    def _remove_chip(self, key: str) -> None:
        self._set_filters([each for each in self.filters if _build_chip(each)["key"] != key])

    def _set_filters(self, filters: list[Filter]) -> None:
        self.filters = tuple(dict.fromkeys(filters))
        self.chips.chips = list(map(_build_chip, self.filters))
        self._on_change(self.filters)

    def _update_form(self, _change: object = None) -> None:
        value_type = self._site.scope.dimensions[self.dimension.value].type
        if self.operator.options != (operators := tuple(_OPERATORS_BY_TYPE[value_type])):
            self.operator.options, self.operator.index = operators, 0
        set_visible(self.text, value_type is not bool)
        set_visible(self._form, self.chips.is_form_open)
        self.error_text.set_lines()

    def _submit_form(self, _button: object = None) -> None:
        dimension, text = self._site.scope.dimensions[self.dimension.value], self.text.value.strip()
        try:
            value = _OPERATORS_BY_TYPE[dimension.type][self.operator.value](text or None)
            added = self._site.context.build_filter(dimension.name, value)
        except QuestionError as error:
            expected = "a whole number" if dimension.type is int else "a value"
            is_mistyped = dimension.type is int or not text
            self.error_text.set_lines(f"Type {expected} for {dimension.label.lower()}." if is_mistyped else str(error))
            return
        self.text.value, self.chips.is_form_open = "", False
        self.error_text.set_lines()
        self._set_filters([*self.filters, added])


def _build_chip(dimension_filter: Filter) -> dict[str, str]:
    dimension, matcher = dimension_filter.dimension, dimension_filter.matcher
    is_equality = matcher.operator == "is" and len(matcher.values) == 1
    condition = (
        f"is {format_dimension_value(dimension.name, *matcher.values)}" if is_equality else format_label(matcher)
    )
    return {"label": dimension.label, "condition": condition, "key": f"{dimension.name} {matcher!r}"}
