"""Filters, zooming, the period arrows, and the code that is generated for each state."""

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.logs import get_rows, make_view
from tests.widgets.actions import (
    click_row,
    get_chip_texts,
    get_list_rows,
    get_marks,
    open_dashboard,
    run_code,
    send_action,
)


@pytest.fixture
def september(demo):
    return demo.during("2026-09")


def test_clicked_row_filters_every_panel_and_its_chip_removes_the_filter(september):
    dashboard = open_dashboard(september, "Audience")
    click_row(dashboard.panels["countries"], "Germany")
    click_row(dashboard.panels["devices"], "Mobile")
    assert get_chip_texts(dashboard) == ["Country is Germany", "Device is Mobile"]
    dashboard.tab.value = "Pages"
    expected = september.where(country="DE", device="Mobile")
    assert repr(dashboard.site) == repr(expected)
    assert get_rows(dashboard.panels["pages"].frame) == get_rows(
        expected.explore("views", by="path", compare=True, limit=100)
    )
    assert all("country is DE" in panel.frame.rl.chart().title["subtitle"][0] for panel in dashboard.panels.values())

    send_action(dashboard.filters.chips, "remove", dashboard.filters.chips.chips[0]["key"])
    assert repr(dashboard.site) == repr(september.where(device="Mobile"))


def test_site_filters_are_never_removed(september):
    dashboard = september.where(country="GB").dashboard()
    dashboard.where(country="FR")
    assert "Nothing here passes the filters" in dashboard.panels["pages"].message
    dashboard.remove_filters("country")
    assert repr(dashboard.site) == repr(september.where(country="GB"))


def test_row_with_null_label_filters_by_null(create_site):
    dashboard = create_site(
        make_view("a", country="GB"), make_view("b", country=None), make_view("c", country=None)
    ).dashboard()
    dashboard.tab.value = "Audience"
    click_row(dashboard.panels["countries"], "Unknown")
    assert dashboard.panels["headlines"].frame.rl.total["visitors"] == 2


def test_panel_explains_unsupported_filter(september):
    dashboard = september.dashboard()
    dashboard.where(channel="Social")
    dashboard.tab.value = "Server"
    panel = dashboard.panels["status_codes"]
    assert isinstance(panel.error, rl.QuestionError)
    assert "channel" in panel.empty_text.lines[0]
    assert (panel.frame, panel.error_text.lines) == (None, ())


def test_path_filter_switches_trend_from_bounce_rate_to_visitors(september):
    dashboard = september.dashboard()
    dashboard.measure.value = "bounce_percent"
    click_row(dashboard.panels["pages"], "/pricing/")
    assert dashboard.panels["trend"].heading.title == "Visitors by day"
    assert any("A visit has no one path" in note for note in dashboard.notes)


def test_only_rows_with_dimensions_are_selectable(september):
    dashboard = open_dashboard(september, "Search")
    assert get_list_rows(dashboard.panels["searches"])["wifi"]["labels"] is None
    dashboard.tab.value = "Events"
    click_row(dashboard.panels["beacon_ranking"], "signup")
    assert get_chip_texts(dashboard) == ["Page is /signup/", "Event is signup"]


def test_clicked_cause_filters_by_its_dimension(september):
    dashboard = open_dashboard(september, "Changes")
    chart = dashboard.panels["explain"].renderer
    labels = get_marks(chart)[0]["labels"]
    send_action(chart, "select", labels)
    assert dashboard.site.scope.descriptions == (f"{labels['dimension']} is {labels['value']}",)


def test_form_adds_valid_filters_and_rejects_invalid_value(september):
    dashboard = september.dashboard()
    form = dashboard.filters
    form.dimension.value, form.operator.value, form.text.value = "visit_views", "is at least", "many"
    form.apply_button.click()
    assert (get_chip_texts(dashboard), form.error_text.lines) == ([], ("Type a whole number for views in the visit.",))
    form.text.value = "3"
    form.apply_button.click()
    form.dimension.value = "has_event"
    form.apply_button.click()
    assert repr(dashboard.site) == repr(september.where(visit_views=rl.at_least(3), has_event=True))


@pytest.mark.parametrize(
    ("granularity", "first", "last", "period"),
    [
        ("day", 6, 12, "7 Sep – 13 Sep 2026"),
        ("day", 16, 16, "17 Sep 2026"),
        ("week", 0, 1, "1 Sep – 13 Sep 2026"),
        ("hour", 9, 11, "1 Sep 2026 09:00 – 1 Sep 2026 12:00"),
    ],
)
def test_zoom_selects_whole_buckets_within_period(create_site, granularity, first, last, period):
    site = create_site(
        make_view("a", timestamp="2026-09-01 08:30"), make_view("a", timestamp="2026-09-30 12:00"), tz="Europe/London"
    )
    dashboard = site.dashboard()
    dashboard.picker.granularity.value = granularity
    chart = dashboard.panels["trend"].renderer
    send_action(chart, "zoom", [get_marks(chart)[index]["at"] for index in (first, last)])
    assert str(dashboard.site.period) == period
    pd.testing.assert_frame_equal(run_code(dashboard.panels["trend"].code, site), dashboard.panels["trend"].frame)


def test_arrows_shift_by_period_length_within_coverage(september):
    picker, presets = rl.PeriodPicker(september), []
    for arrow in (picker.later, picker.later, picker.earlier, picker.earlier):
        arrow.click()
        presets.append(picker.period.value)
    assert presets == ["2026-10", "2026-10", "2026-09", "2026-08"]
    picker.during("2026-09-01", "2026-09-10")
    picker.later.click()
    assert str(picker.site.period) == "11 Sep – 20 Sep 2026"


def test_generated_code_matches_30_day_period_that_equals_a_month(create_site):
    records = [make_view("a", timestamp=f"2026-{day} 12:00") for day in ("07-31", "08-01", "09-30")]
    site = create_site(*records, now="2026-09-30 23:59:59.999")
    for initial_site in (site, site.during("30d")):
        dashboard = initial_site.dashboard()
        dashboard.picker.period.value = "30d"
        dashboard.picker.compare.value = True
        pages = dashboard.panels["pages"]
        pd.testing.assert_frame_equal(run_code(pages.code, initial_site), pages.frame)


def test_log_text_is_escaped_in_generated_code(create_site):
    path = '/\'); raise SystemExit #"""\\ <b>雨\u202e'
    site = create_site(make_view("a", path), make_view("b", "/")).with_dimension("my part", path={"odd": path})
    dashboard = site.dashboard()
    pages = dashboard.panels["pages"]
    click_row(pages, next(label for label in get_list_rows(pages) if "SystemExit" in label))
    dashboard.where(**{"my part": rl.is_not("Other")})
    assert get_rows(run_code(pages.code, site), "path", "views") == [(path.replace("\u202e", r"\u202e"), 1)]
    pages.heading.drawer = "code"
    assert r"&lt;b&gt;雨\\u202e" in pages.drawer.value
