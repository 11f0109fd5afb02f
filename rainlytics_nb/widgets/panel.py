"""The panel widgets, which display a result or the reason that there is none."""

import inspect
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import altair as alt
import ipywidgets
import pandas as pd
import traitlets

from rainlytics_nb.errors import MissingFieldError, QuestionError, RainlyticsError, suggest_name
from rainlytics_nb.model.notes import Note
from rainlytics_nb.panels.calls import build_period_args
from rainlytics_nb.panels.spec import NO_VIEWS_TEXT, Call, InputRequiredError, Labels, PanelSpec
from rainlytics_nb.periods import Period, parse_period
from rainlytics_nb.results.display import build_footer_lines, build_truncation_lines, render_labelled_table
from rainlytics_nb.results.format import MAX_DISPLAY_ROWS, format_call
from rainlytics_nb.results.metadata import require_metadata
from rainlytics_nb.site import Site
from rainlytics_nb.widgets.base import (
    ActionWidget,
    TextLines,
    add_classes,
    escape_label,
    init_root_box,
    read_script,
    set_visible,
)
from rainlytics_nb.widgets.renderers import RENDERERS, ChartText, LiveChart
from rainlytics_nb.widgets.state import STATE_FIELDS, StateStore, ViewState

_NO_MATCH_TEXT = "Nothing here passes the filters. Remove one, or choose a longer period."


class BasePanel(ipywidgets.Box):
    """A `Subscriber` that fades while its result is stale, and displays its own errors."""

    #: The errors that are displayed as the reason for an empty panel, and not as failures.
    _EXPECTED_ERRORS: tuple[type[Exception], ...] = (InputRequiredError, MissingFieldError)
    #: Observe this to be notified of each render.
    render_count = traitlets.Int()

    def __init__(self) -> None:
        super().__init__()
        self.error: Exception | None = None
        self.empty_text, self.error_text = TextLines("rl-empty"), TextLines("rl-error", "alert")
        self.add_class("rl-panel")

    @property
    def message(self) -> str:
        """Why the panel displays no result, or "" if it displays one."""
        return " ".join((*self.empty_text.lines, *self.error_text.lines))

    def show_busy(self) -> None:
        self.add_class("rl-busy")

    def show_error(self, error: Exception) -> None:
        self._clear_result()
        if isinstance(error, self._EXPECTED_ERRORS):
            self._finish_render(empty_text=str(error), error=error if isinstance(error, RainlyticsError) else None)
        else:
            prefix = "" if isinstance(error, RainlyticsError) else f"{type(error).__name__}: "
            self._finish_render(error_text=f"{prefix}{error}", error=error)

    def _clear_result(self) -> None:
        raise NotImplementedError

    def _finish_render(self, empty_text: str = "", error_text: str = "", error: Exception | None = None) -> None:
        self.error = error
        self.empty_text.set_lines(empty_text)
        self.error_text.set_lines(error_text)
        self.remove_class("rl-busy")
        self.render_count += 1


class FunctionPanel(BasePanel):
    """Displays `value`, the return value of a user's function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.fetch_result, self.field_names = function, _list_state_parameters(function)
        super().__init__()
        self.value: Any = None
        self.chart, self.output = LiveChart(), ipywidgets.Output()
        init_root_box(self, self.empty_text, self.error_text, self.chart, self.output)

    def show_result(self, result: Any) -> None:
        self.value, self.output.outputs = result, ()
        is_chart = isinstance(result, alt.TopLevelMixin)
        self.chart.set_chart(result if is_chart else None)
        if result is not None and not is_chart:
            self.output.append_display_data(result)
        self._finish_render()

    def _clear_result(self) -> None:
        self.value, self.output.outputs = None, ()
        self.chart.set_chart(None)


def _list_state_parameters(function: Callable[..., Any]) -> list[str]:
    """Return the `STATE_FIELDS` that `function` takes after the site."""
    parameters = list(inspect.signature(function).parameters.values()) if callable(function) else []
    if not parameters:
        raise QuestionError(
            f"function must be a callable that takes the site, and this {type(function).__name__} is not. "
            "Pass one such as lambda site: site.pageviews()."
        )
    for parameter in parameters[1:]:
        is_required = parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
        if is_required and parameter.name not in STATE_FIELDS:
            hint = suggest_name(parameter.name, ("granularity", "compare"))
            raise QuestionError(f"function has a parameter {parameter.name!r} that the picker can't pass. {hint}")
    return [parameter.name for parameter in parameters[1:] if parameter.name in STATE_FIELDS]


class PanelHeading(ActionWidget):
    _esm = read_script("heading")

    title = traitlets.Unicode().tag(sync=True)
    has_frame = traitlets.Bool().tag(sync=True)
    #: What the drawer below the panel displays.
    drawer = traitlets.Enum(["", "table", "code"], "").tag(sync=True)


class Panel(BasePanel):
    """Displays a `PanelSpec`. `frame` is its DataFrame, and `code` is Python that reproduces `frame`."""

    _EXPECTED_ERRORS = (InputRequiredError, MissingFieldError, QuestionError)

    def __init__(
        self, spec: PanelSpec, store: StateStore, is_selectable: Callable[[Labels], bool], *controls: ipywidgets.Widget
    ) -> None:
        super().__init__()
        self.spec, self._store = spec, store
        self.field_names = [name for name in spec.option_names if name in STATE_FIELDS]
        self._default_title = spec.title or spec.name.capitalize()
        self.frame: pd.DataFrame | None = None
        self.code = ""
        #: The result's notes, including those that an earlier panel displays.
        self.notes: list[Note] = []
        self.heading = add_classes(PanelHeading(title=self._default_title), "rl-heading")
        self.renderer: Any = RENDERERS[spec.chart](spec, is_selectable)
        self.caption_text, self.notes_text = TextLines("rl-caption", "note"), TextLines("rl-notes", "note")
        self.drawer = add_classes(ipywidgets.HTML(), "rl-drawer")
        body = (self.empty_text, self.error_text, self.renderer, self.caption_text, self.notes_text, self.drawer)
        self.children = [self.heading, *controls, *body]
        add_classes(self, f"rl-{spec.name}", f"rl-{spec.width}")

        self.heading.on_action("download", self._send_csv)
        self.heading.observe(self._render_drawer, "drawer")

    def fetch_result(self, site: Site, **state: Any) -> tuple[Call, pd.DataFrame]:
        # Stored summaries have a lower row limit of their own, and refuse a higher one.
        limit = MAX_DISPLAY_ROWS if site.capabilities.supports_request_queries else None
        call = self.spec.build_call(site, limit=limit, **state)
        return call, call.run(site)

    def show_result(self, result: tuple[Call, pd.DataFrame]) -> None:
        call, frame = result
        state, metadata, empty_text = self._store.state, require_metadata(frame), self.spec.empty_text
        if empty_text is None or frame[[each.name for each in metadata.measures]].to_numpy(float, na_value=0).any():
            chart_text, empty_text = self.renderer.render_frame(frame) or ChartText(), ""
            self.heading.title = self.spec.title or chart_text.title
            self.caption_text.set_lines(chart_text.caption, self.spec.caption)
            set_visible(self.renderer, True)
        else:
            self._clear_result()
        self.frame, self.code = frame, _generate_code(call, state)
        # `empty_text` already explains why no row passes a filter that belongs to the panel's own call.
        own_filters = set(state.site.where(**call.filters).scope.filters) - set(state.site.scope.filters)
        unmatched = (note for note in metadata.notes if note.code == "filter_unmatched")
        redundant_notes = [note for note in unmatched if note.values["filter"] in own_filters]
        self.notes = [note for note in metadata.notes if note not in redundant_notes]
        if empty_text and state.filters:
            is_default = empty_text.startswith(NO_VIEWS_TEXT)
            empty_text = _NO_MATCH_TEXT if is_default else f"{empty_text.removesuffix('.')}, with these filters."
        self._finish_render(empty_text)

    def _clear_result(self) -> None:
        self.frame, self.code, self.notes, self.heading.title = None, "", [], self._default_title
        self.caption_text.set_lines()
        set_visible(self.renderer, False)
        self.renderer.clear()

    def _finish_render(self, empty_text: str = "", error_text: str = "", error: Exception | None = None) -> None:
        self.heading.has_frame = self.frame is not None
        self._render_drawer()
        super()._finish_render(empty_text, error_text, error)

    def _render_drawer(self, _change: object = None) -> None:
        if self.frame is None or not self.heading.drawer:
            self.drawer.value = ""
        elif self.heading.drawer == "table":
            self.drawer.value = _render_table(self.frame)
        else:
            self.drawer.value = f'<pre tabindex="0">{escape(self.code)}</pre>'
        set_visible(self.drawer, bool(self.drawer.value))

    def _send_csv(self, _value: None) -> None:
        """Send the browser the file that `frame.rl.save()` writes."""
        if self.frame is not None:
            with TemporaryDirectory() as directory:
                path = self.frame.rl.save(Path(directory) / f"{self.spec.name}.csv")
                self.heading.send({"name": path.name}, [path.read_bytes()])


def distribute_notes(panels: Iterable[Panel]) -> None:
    """Display each note once, under the first of `panels` that has it."""
    seen: set[Note] = set()
    for panel in panels:
        panel.notes_text.set_lines(*(str(note) for note in panel.notes if note not in seen))
        seen.update(panel.notes)


def normalize_period(period: Period) -> Period:
    """Return the period that `period`'s start and end select. For example, "30d" may become a calendar month."""
    start, end = map(period.calendar.to_local_datetime, (period.start, period.end))
    return parse_period(start, end, period.calendar, period.end)


def _generate_code(call: Call, state: ViewState) -> str:
    """Return Python that runs `call` on `site`, the site that the widget was opened on."""
    period = state.site.period
    # The picker normalizes every period except the site's own, which needs no during().
    steps = [format_call("during", build_period_args(period), {})] if period == normalize_period(period) else []
    steps += [format_call("where", (), {each.dimension.name: each.matcher}) for each in state.filters]
    steps += [format_call("where", (), call.filters)] if call.filters else []
    steps += [format_call(str(call.method), call.args, call.kwargs)]
    chain = "".join(f"    .{step}\n" for step in steps)
    return f"import rainlytics_nb as rl\n\nframe = (\n    site\n{chain})\nframe"


def _render_table(frame: pd.DataFrame) -> str:
    metadata = require_metadata(frame)
    lines = [*build_truncation_lines(frame), *build_footer_lines(frame, metadata, with_total=False)]
    footer = "".join(f"<p>{escape_label(line)}</p>" for line in lines)
    return f'<div tabindex="0">{render_labelled_table(frame, metadata)}</div>{footer}'
