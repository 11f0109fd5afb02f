"""The types that declare a panel: which `Site` method it calls, and how its result is displayed."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import pandas as pd

from rainlytics_nb.site import Site

#: A row's unformatted dimension values, by column name.
type Labels = Mapping[str, Any]

NO_VIEWS_TEXT = "The logs hold no page views by people for this period. Bots, redirects, errors and files don't count."


class InputRequiredError(Exception):
    """A panel has no result until the user sets a control. The message says which."""


@dataclass(frozen=True)
class Call:
    """A helper call as a value, so that the call that runs and the code that is shown can't differ."""

    #: The name of a `Site` method. A report-only panel, whose code is never shown, may give a function of the site.
    method: str | Callable[..., pd.DataFrame]
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = frozendict()
    #: The keywords of a `site.where()` call that precedes the method.
    filters: Mapping[str, Any] = frozendict()

    def where(self, **filters: object) -> Self:
        return replace(self, filters=filters)

    def run(self, site: Site) -> pd.DataFrame:
        function = getattr(Site, self.method) if isinstance(self.method, str) else self.method
        return function(site.where(**self.filters) if self.filters else site, *self.args, **self.kwargs)


def build_call(method: str, /, *args: Any, **kwargs: Any) -> Call:
    """Return a `Call` without the keywords that are None or False, which are the helpers' defaults."""
    return Call(method, args, {name: value for name, value in kwargs.items() if value not in (None, False)})


@dataclass(frozen=True)
class PanelSpec:
    """One table, chart or row of cards. An output adapts a shared spec with `replace()` and `bind()`."""

    name: str
    #: If empty, the dashboard uses the chart's title.
    title: str
    #: Takes the site, then by name the options that it needs: `columns`, `limit` and the fields of the widgets'
    #: `ViewState`. The report passes only `columns` and `compare`. None for a table that the user adds to a report.
    call: Callable[..., Call] | None = None
    #: The measure columns to display. The first that has data is the ranking column, which draws the bars.
    columns: tuple[str, ...] = ("visitors", "views")
    #: "ranking" is a bar list sorted by the ranking column, and "steps" is one in the result's order. "plot" is
    #: `df.rl.chart()`. "data" appears only in a report's workbook and JSON. Only the dashboard has the last two.
    chart: Literal["cards", "vitals", "plot", "ranking", "steps", "table", "data", "waterfall", "checks"] = "ranking"
    #: The columns that label a row. The default is the result's dimensions.
    label_columns: tuple[str, ...] = ()
    #: Goes between the first label and the others.
    label_separator: str = ""
    width: Literal["third", "half", "two-thirds", "wide"] = "half"
    caption: str = ""
    #: Replaces a dashboard panel whose measures are all zero or missing. If None, such a result is displayed.
    empty_text: str | None = NO_VIEWS_TEXT
    #: A plot's height in pixels, and the most rows that it draws of a ranking.
    plot_height: int | None = None
    max_plot_rows: int | None = None
    #: Maps a clicked row's labels to filters. The dashboard ignores keys that are not dimensions.
    get_row_filters: Callable[[Labels], Labels] = dict
    #: The call that the report tries if the site refuses `call`.
    fallback: Callable[..., Call] | None = None
    #: Applied to the result by `run()`. For the report only: a dashboard panel's code must reproduce its frame.
    transform: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    #: The result is also a section of Rainlytics' calendar report.
    is_rollup: bool = False
    #: Options that override the output's.
    bound_options: Mapping[str, Any] = frozendict()

    @property
    def option_names(self) -> list[str]:
        """The options that an output can pass to `call`."""
        assert self.call
        return [name for name in list(inspect.signature(self.call).parameters)[1:] if name not in self.bound_options]

    def bind(self, **options: Any) -> Self:
        return replace(self, bound_options=frozendict(self.bound_options, **options))

    def build_call(self, site: Site, **options: Any) -> Call:
        """Return the panel's call. Options that `call` doesn't take are ignored."""
        assert self.call
        options["columns"] = self.columns
        accepted = {name: options[name] for name in self.option_names if name in options}
        return self.call(site, **accepted, **self.bound_options)

    def run(self, site: Site, **options: Any) -> pd.DataFrame:
        frame = self.build_call(site, **options).run(site)
        return self.transform(frame) if self.transform else frame

    def list_available_columns(self, frame: pd.DataFrame) -> list[str]:
        """Return the `columns` that have data in `frame`."""
        return [name for name in self.columns if name in frame and frame[name].notna().any()]

    def rank_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Sort `frame` by the ranking column, in descending order."""
        ranking_column = self.list_available_columns(frame)[:1]
        return frame.sort_values(ranking_column, ascending=False, kind="stable", ignore_index=True)


@dataclass(frozen=True)
class SectionSpec:
    """A section of the report."""

    name: str
    title: str
    #: Panels, or functions that build them from the site and the report's main measure.
    entries: tuple[PanelSpec | Callable[[Site, str], Iterable[PanelSpec]], ...]

    def list_panels(self, site: Site, measure: str) -> list[PanelSpec]:
        groups = ([entry] if isinstance(entry, PanelSpec) else entry(site, measure) for entry in self.entries)
        return [panel for group in groups for panel in group]
