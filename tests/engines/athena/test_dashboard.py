"""The widgets on a metered engine."""

import pytest

from rainlytics_nb.panels import DASHBOARD_TABS
from tests.logs import get_only_row, make_sample_day

pytestmark = pytest.mark.athena


def test_the_dashboard_runs_one_query_and_only_after_run_is_clicked(aws, create_table, open_table):
    site = open_table(create_table(*make_sample_day())).during("2026-09-01").where(host="example.com")
    dashboard = site.dashboard()
    dashboard.picker.compare.value = False
    assert str(site.estimate()) in dashboard.picker.run_bar.estimate.lines[0]
    dashboard.tab.value = "Goals"
    assert len(aws.athena.queries) == 0

    dashboard.picker.run_bar.button.click()
    dashboard.picker.granularity.value = "day"

    assert get_only_row(dashboard.panels["conversions"].frame, "converted", "visitors") == (1, 3)
    dashboard.picker.during("2026-09-01T09:00", "2026-09-01T12:00")
    dashboard.select_row({"host": "example.com"})
    for tab in DASHBOARD_TABS:
        dashboard.tab.value = tab
        assert {name: panel.message for name, panel in dashboard.panels.items() if panel.error_text.lines} == {}
        assert dashboard.panels["headlines"].frame is not None
    assert len(aws.athena.queries) == 1


def test_the_explorer_runs_one_query_and_only_after_run_is_clicked(aws, create_table, open_table):
    explorer = open_table(create_table(*make_sample_day())).during("2026-09-01").explorer()
    explorer.splits.value = ["device"]
    assert (explorer.frame, len(aws.athena.queries)) == (None, 0)
    explorer.picker.run_bar.button.click()
    explorer.splits.value = ["path"]
    assert (explorer.frame.rl.total["visitors"], len(aws.athena.queries)) == (3, 1)
