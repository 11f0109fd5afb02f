import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.base import Engine, EngineCapabilities, Estimate
from rainlytics_nb.periods import DAY_MS


class FakeMeteredEngine(Engine):
    """Estimates a cent for each day, and records the calls that would reach a service."""

    capabilities = EngineCapabilities(is_metered=True)

    def __init__(self, local_engine):
        super().__init__("metered", local_engine.settings)
        self.local_engine, self.calls, self.pull_error = local_engine, [], None

    def get_default_period(self):
        return self.local_engine.get_default_period()

    def estimate_cost(self, ranges):
        return Estimate(usd=round(sum(end - start for start, end in ranges) / DAY_MS) / 100)

    def pull(self, timeline):
        if self.pull_error:
            raise self.pull_error
        self.calls.append("pull")
        return self.local_engine

    def _record_call(self, *_):
        self.calls.append("other")

    execute_query = get_metadata = get_findings = refresh = execute_saved_query = _record_call


@pytest.fixture
def metered_site(demo):
    return rl.Site(FakeMeteredEngine(demo.context.engine), demo.scope).during("2026-09")


def test_no_query_before_run_and_estimate_tracks_controls(metered_site):
    dashboard, explorer = metered_site.dashboard(), metered_site.explorer()
    dashboard.tab.value = "Goals"
    dashboard.where(country="GB")
    picker, changes = dashboard.picker, []
    picker.observe(changes.append, ["site", "value"])
    function_panel = picker.show(lambda site: site.pageviews())
    assert str(metered_site.estimate(compare=True)) in picker.run_bar.estimate.value
    picker.period.value, picker.compare.value, dashboard.goal.value = "7d", False, "signup"
    assert str(metered_site.during("7d").estimate()) in picker.run_bar.estimate.value
    assert all("Press Run" in panel.message for panel in (*dashboard.panels.values(), function_panel, explorer.panel))
    assert (metered_site.context.engine.calls, changes) == ([], [])


def test_one_pull_serves_every_panel_and_every_subperiod(metered_site):
    dashboard = metered_site.where(country="GB").dashboard()
    picker = dashboard.picker
    picker.run_bar.button.click()
    picker.run_bar.button.click()
    picker.granularity.value, picker.compare.value, dashboard.goal.value = "week", False, "signup"
    dashboard.tab.value = "Goals"
    dashboard.select_row({"device": "Mobile"})
    picker.during("2026-09-07", "2026-09-20")
    dashboard.remove_filters()
    assert [panel.message for panel in dashboard.panels.values()] == [""] * 8
    assert "GB" in repr(dashboard.site)
    assert len(dashboard.site.pageviews()) > 0

    picker.period.value = "2026-07"
    assert all(panel.frame is None for panel in dashboard.panels.values())
    picker.period.value = "2026-09"
    assert (picker.run_bar.button.disabled, dashboard.panels["trend"].message) == (True, "")
    assert metered_site.context.engine.calls == ["pull"]


def test_failed_pull_shows_error_and_can_be_retried(metered_site):
    run_bar = rl.PeriodPicker(metered_site).run_bar
    metered_site.context.engine.pull_error = rl.BudgetError("Over budget.")
    run_bar.button.click()
    assert (run_bar.error_text.lines, run_bar.button.disabled) == (("Over budget.",), False)
    metered_site.context.engine.pull_error = None
    run_bar.button.click()
    assert (run_bar.error_text.lines, metered_site.context.engine.calls) == ((), ["pull"])
