"""The controls for the period, granularity and comparison, and the Run button of a metered site."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets
import traitlets

from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.engines.ranges import expand_to_utc_days, is_within
from rainlytics_nb.errors import QuestionError, RainlyticsError
from rainlytics_nb.model.dimensions import Filter
from rainlytics_nb.periods import DAY_MS, Period, PeriodLike
from rainlytics_nb.results.coverage import covers_period, overlaps_period
from rainlytics_nb.site import Site
from rainlytics_nb.widgets.base import TextLines, add_classes, create_box, init_root_box
from rainlytics_nb.widgets.panel import FunctionPanel, normalize_period
from rainlytics_nb.widgets.state import StateStore, ViewState

_RELATIVE_PRESETS = {
    "today": "Today",
    "yesterday": "Yesterday",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "90d": "Last 90 days",
    "this year": "This year",
}
_MONTH_PRESET_COUNT = 6
_CUSTOM_PRESET = "custom"
_COMPARISONS = [("Nothing", False), ("Previous period", True), ("Year before", "year")]
_MIN_DAYS_BY_GRANULARITY = {"hour": 1 / 24, "day": 1, "week": 7, "month": 28, "quarter": 89, "year": 365}
_MAX_BUCKETS = 2_500
_MAX_READABLE_BUCKETS = 400
_MAX_DEFAULT_BUCKETS = 125


class PeriodPicker(ipywidgets.Box):
    """Controls for a site's period, granularity and comparison, for use with your own cells.

    `site` is the site during the selected period. `period`, `first`, `last`, `granularity` and `compare` are the
    controls, each with a `value`. Until you set `granularity` and `compare`, their defaults depend on the period.

    >>> picker = rl.PeriodPicker(site)
    >>> picker.show(lambda site, granularity: site.trend("views", by=granularity).rl.chart())
    >>> picker.period.value = "30d"
    >>> picker.site.overview(compare=picker.compare.value)
    """

    site = traitlets.Any(read_only=True)
    #: The tuple (site, granularity, compare), so that an observer is notified once for each change.
    value = traitlets.Tuple(read_only=True)

    def __init__(self, site: Site) -> None:
        super().__init__()
        self._unfiltered_site, self._initial_period = site, site.period
        self._filters: tuple[Filter, ...] = ()
        #: The site and the filters from which `store.state.site` was built.
        self._site_key: tuple[Site, tuple[Filter, ...]] = (site, ())
        # A metered site's coverage is unknown without a request to the service.
        self._coverage = None if site.capabilities.is_metered else site.context.get_source_metadata().coverage
        self._presets = _build_presets(site, self._coverage)
        #: The values that the user set for `granularity` and `compare`.
        self._preferences: dict[ipywidgets.Dropdown, Any] = {}
        self._are_handlers_suppressed = False
        self.store = StateStore(ViewState(site))

        options = [(label, name) for name, (label, _) in self._presets.items()]
        self.period = ipywidgets.Dropdown(description="Period", options=[*options, ("Custom dates", _CUSTOM_PRESET)])
        self.first, self.last = ipywidgets.DatePicker(description="From"), ipywidgets.DatePicker(description="To")
        self.granularity = ipywidgets.Dropdown(description="By")
        self.compare = ipywidgets.Dropdown(description="Compare with", options=_COMPARISONS)
        self.earlier = self._create_arrow("Earlier period", Period.get_previous)
        self.later = self._create_arrow("Later period", Period.get_next)
        self.error_text = TextLines("rl-error", "alert")
        self.run_bar = RunBar(self._publish_state) if site.capabilities.is_metered else None

        arrows = create_box("rl-arrows", self.earlier, self.later)
        controls = create_box("rl-controls", arrows, self.period, self.first, self.last, self.granularity, self.compare)
        init_root_box(self, controls, self.error_text, *filter(None, [self.run_bar]))
        self._add_handler(self._on_preset_change, self.period)
        self._add_handler(self._on_date_change, self.first, self.last)
        self._add_handler(self._on_preference_change, self.granularity, self.compare)
        self.during(site.period)

    def during(self, first: PeriodLike, last: PeriodLike | None = None) -> None:
        """Select any period that `site.during()` takes.

        >>> rl.PeriodPicker(site).during("2026-W36")
        """
        self._set_site(self._unfiltered_site.during(first, last))

    def show(self, function: Callable[..., Any]) -> FunctionPanel:
        """Return a widget that displays `function(site)`, and calls it again when a control changes.

        `function` also gets `granularity` and `compare` if it has parameters with those names. It can return a
        chart, a DataFrame or anything else that a notebook can display.

        >>> rl.PeriodPicker(site).show(lambda site, compare: site.pageviews(limit=5, compare=compare))
        """
        panel = FunctionPanel(function)
        self.store.subscribe(panel)
        return panel

    def set_filters(self, filters: tuple[Filter, ...]) -> None:
        """Replace the filters that are applied in addition to the site's own."""
        self._filters = filters
        self._publish_state()

    def zoom_to_buckets(self, first_start: int, last_start: int, granularity: str) -> None:
        """Narrow the period to the buckets that start from `first_start` to `last_start`, inclusive."""
        period = self._unfiltered_site.period
        start, end = max(first_start, period.start), min(period.calendar.add_units(last_start, granularity), period.end)
        # A stale chart may still display another period.
        if start < end:
            self.during(Period(start, end, period.calendar))

    def _create_arrow(self, label: str, shift_period: Callable[[Period], Period]) -> ipywidgets.Button:
        button = ipywidgets.Button(description=label, tooltip=label)
        button.on_click(lambda _: None if button.disabled else self.during(shift_period(self._unfiltered_site.period)))
        return button

    def _add_handler(self, handler: Callable[[Any], None], *controls: ipywidgets.Widget) -> None:
        for control in controls:
            control.observe(lambda change: None if self._are_handlers_suppressed else handler(change.owner), "value")

    @contextmanager
    def _suppress_handlers(self) -> Iterator[None]:
        """Values that are set in this context don't count as user input."""
        self._are_handlers_suppressed = True
        try:
            yield
        finally:
            self._are_handlers_suppressed = False

    def _on_preset_change(self, control: ipywidgets.Dropdown) -> None:
        if control.value in self._presets:
            # Parse the name again, because "today" changes while a notebook stays open.
            period = self._presets[control.value][1] if control.value in ("all", "own") else control.value
            self._set_site(self._unfiltered_site.during(period), control.value)

    def _on_date_change(self, _control: object) -> None:
        first, last = self.first.value, self.last.value
        try:
            if first is None or last is None:
                raise QuestionError("Give both a first and a last day.")
            if last < first:
                raise QuestionError("The period ends before it starts.")
            site = self._unfiltered_site.during(first, last)
        except QuestionError as error:
            self.error_text.set_lines(f"{error} Still showing {self._unfiltered_site.period}.")
            with self._suppress_handlers():
                self.period.value = _CUSTOM_PRESET
        else:
            self._set_site(site, _CUSTOM_PRESET)

    def _on_preference_change(self, control: ipywidgets.Dropdown) -> None:
        self._preferences[control] = control.value
        self._publish_state()

    def _set_site(self, site: Site, preset: str | None = None) -> None:
        # Normalize every period but the initial one, so that generated code can select it by its dates.
        normalized = normalize_period(site.period)
        site = site if site.period == self._initial_period else site.during(normalized)
        self._unfiltered_site, period = site, site.period
        matching_presets = (name for name, (_, each) in self._presets.items() if normalize_period(each) == normalized)
        min_time, max_time = self._coverage or (0, site.settings.get_current_time())
        self.earlier.disabled, self.later.disabled = period.start <= min_time, period.end >= max_time
        can_compare = self._coverage is None or covers_period(self._coverage, period.get_previous())
        with self._suppress_handlers():
            self.period.value = preset or next(matching_presets, _CUSTOM_PRESET)
            self.first.value = period.calendar.to_local_datetime(period.start).date()
            self.last.value = period.calendar.to_local_datetime(period.end - 1).date()
            self.granularity.options = [(unit.title(), unit) for unit in _count_buckets(period)]
            self.granularity.value = _choose_granularity(period, self._preferences.get(self.granularity))
            self.compare.value = self._preferences.get(self.compare, can_compare)
        self.error_text.set_lines()
        self._publish_state()

    def _publish_state(self) -> None:
        granularity, compare = self.granularity.value, self.compare.value
        site = self.run_bar.resolve_site(self._unfiltered_site, compare) if self.run_bar else self._unfiltered_site
        # Reuse the same Site object if possible, because a new one refreshes every subscriber.
        if (site, self._filters) == self._site_key:
            site = self.store.state.site
        else:
            self._site_key = (site, self._filters)
            for each in self._filters:
                site = site.where(**{each.dimension.name: each.matcher})  # type: ignore[arg-type]
        self.store.update(site=site, granularity=granularity, compare=compare, filters=self._filters)
        self.set_trait("site", site)
        self.set_trait("value", (site, granularity, compare))

    def notify_change(self, change: dict[str, Any]) -> None:
        # An observer would query the site immediately, so it isn't notified of a metered one.
        if change["name"] not in ("site", "value") or not self.site.capabilities.is_metered:
            super().notify_change(change)

    def __repr__(self) -> str:
        return f"<PeriodPicker {self._unfiltered_site.period}>"


class RunBar(ipywidgets.Box):
    """The estimated cost of pulling a metered site's period, and the button that pulls it."""

    def __init__(self, on_pulled: Callable[[], None]) -> None:
        self.button = ipywidgets.Button(description="Run", button_style="primary")
        self.estimate, self.error_text = TextLines("rl-estimate"), TextLines("rl-error", "alert")
        super().__init__([add_classes(self.button, "rl-primary"), self.estimate, self.error_text])
        self._on_pulled = on_pulled
        #: The days and the site of each earlier pull.
        self._snapshots: list[tuple[list[TimeRange], Site]] = []
        self._pending_pull: tuple[Site, bool | str] | None = None
        self.button.on_click(self._pull_site)
        add_classes(self, "rl-row", "rl-run-bar")

    def resolve_site(self, site: Site, compare: bool | str) -> Site:
        """Return a snapshot that covers the period and its comparison, or else show the cost and return `site`."""
        self._pending_pull, self.button.disabled = None, True
        self.estimate.set_lines()
        self.error_text.set_lines()
        for days, snapshot in self._snapshots:
            if all(is_within(time_range, days) for time_range in site.context.build_timeline(compare).ranges):
                self.estimate.set_lines("Fetched. Further questions about this period are free.")
                return snapshot if snapshot.period == site.period else snapshot.during(site.period)
        try:
            self.estimate.set_lines(f"Estimate: {site.estimate(compare=compare)}")
        except RainlyticsError as error:
            self.error_text.set_lines(str(error))
        else:
            self._pending_pull, self.button.disabled = (site, compare), False
        return site

    def _pull_site(self, _button: object) -> None:
        # The second click of a double click arrives after the first has completed the pull.
        if self._pending_pull is None:
            return
        site, compare = self._pending_pull
        self.button.disabled, self.button.description = True, "Running…"
        self.error_text.set_lines()
        try:
            snapshot = site.pull(compare=compare)
        except RainlyticsError as error:
            self.error_text.set_lines(str(error))
            return
        finally:
            self.button.disabled, self.button.description = False, "Run"
        self._snapshots.append((expand_to_utc_days(snapshot.context.build_timeline(compare).ranges), snapshot))
        self._on_pulled()


def _build_presets(site: Site, coverage: TimeRange | None) -> dict[str, tuple[str, Period]]:
    """Return the label and period of each preset that overlaps `coverage`, and of the site's own period, by name."""
    presets = {"all": ("All logs", _get_full_period(site, coverage))} if coverage else {}
    presets |= {name: (label, site.during(name).period) for name, label in _RELATIVE_PRESETS.items()}
    calendar, last_time = site.period.calendar, presets["all"][1].end - 1 if coverage else None
    last_month = calendar.floor_to_unit(last_time or site.settings.get_current_time(), "month")
    for offset in range(_MONTH_PRESET_COUNT):
        name = f"{calendar.to_local_datetime(calendar.add_units(last_month, 'month', -offset)):%Y-%m}"
        month = site.during(name).period
        presets[name] = (str(month), month)
    presets = {name: each for name, each in presets.items() if coverage is None or overlaps_period(coverage, each[1])}
    if all(period != site.period for _, period in presets.values()):
        return {"own": (str(site.period), site.period), **presets}
    return presets


def _get_full_period(site: Site, coverage: TimeRange) -> Period:
    default, (start, end) = site.context.default_period, coverage
    # Coverage is in UTC days. For log files, the default period is exactly the first to the last local day.
    if abs(default.start - start) <= DAY_MS and abs(default.end - end) <= DAY_MS:
        return default
    return site.during(*(default.calendar.to_local_datetime(time).date() for time in (start, end - 1))).period


def _count_buckets(period: Period) -> dict[str, float]:
    """Return the bucket count of each granularity that fits in `period` and gives at most `_MAX_BUCKETS`."""
    counts = {unit: (period.end - period.start) / DAY_MS / days for unit, days in _MIN_DAYS_BY_GRANULARITY.items()}
    return {unit: count for unit, count in counts.items() if 0.95 <= count <= _MAX_BUCKETS} or {"hour": counts["hour"]}


def _choose_granularity(period: Period, preferred: str | None) -> str:
    """Return `preferred` if its chart is readable, or else the finest with at most `_MAX_DEFAULT_BUCKETS`."""
    counts = _count_buckets(period)
    if preferred in counts and 2 <= counts[preferred] <= _MAX_READABLE_BUCKETS:
        return preferred
    return next((unit for unit, count in counts.items() if count <= _MAX_DEFAULT_BUCKETS), list(counts)[-1])
