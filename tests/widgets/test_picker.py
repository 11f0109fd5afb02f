from datetime import date

import pytest

import rainlytics_nb as rl
from tests.logs import get_rows, make_view


def get_option_labels(control):
    return [label for label, _ in control.options]


def test_presets_overlap_coverage_of_old_logs(create_site):
    site = create_site(
        make_view("a", timestamp="2014-01-31 12:00"), make_view("a", timestamp="2014-03-02 12:00"), tz="Asia/Tokyo"
    )
    picker = rl.PeriodPicker(site)
    assert get_option_labels(picker.period) == [
        "All logs",
        "March 2014",
        "February 2014",
        "January 2014",
        "Custom dates",
    ]
    assert (picker.period.value, picker.site.period) == ("all", site.period)
    assert (picker.first.value, picker.last.value) == (date(2014, 1, 31), date(2014, 3, 2))


def test_period_of_hours_is_restored_by_own_preset(demo):
    site = demo.during("2026-09-01T06:00", "2026-09-01T18:30")
    picker = rl.PeriodPicker(site)
    picker.period.value = "7d"
    picker.period.value = "own"
    assert picker.site.period == site.period


@pytest.mark.parametrize(
    ("period", "expected_value", "expected_options"),
    [
        ("today", "hour", ["Hour", "Day"]),
        ("7d", "day", ["Hour", "Day", "Week"]),
        ("2026-Q3", "day", ["Hour", "Day", "Week", "Month", "Quarter"]),
        ("2026", "week", ["Day", "Week", "Month", "Quarter", "Year"]),
    ],
)
def test_default_granularity_depends_on_period(demo, period, expected_value, expected_options):
    picker = rl.PeriodPicker(demo)
    picker.during(period)
    assert (picker.granularity.value, get_option_labels(picker.granularity)) == (expected_value, expected_options)


def test_preferred_granularity_is_kept_if_readable(demo):
    picker = rl.PeriodPicker(demo)
    picker.granularity.value = "week"
    granularities = []
    for period in ("30d", "today", "2026-08"):
        picker.period.value = period
        granularities.append(picker.granularity.value)
    assert granularities == ["week", "hour", "week"]


def test_comparison_defaults_to_coverage_until_user_sets_it(demo):
    picker = rl.PeriodPicker(demo)
    assert picker.compare.value is False
    picker.period.value = "30d"
    assert picker.compare.value is True
    picker.compare.value = False
    picker.period.value = "7d"
    assert picker.compare.value is False


def test_dates_are_inclusive_and_invalid_dates_keep_period(demo):
    picker = rl.PeriodPicker(demo)
    picker.first.value, picker.last.value = date(2026, 9, 1), date(2026, 9, 14)
    expected_period = demo.during("2026-09-01", "2026-09-14").period
    assert (picker.site.period, picker.period.value) == (expected_period, "custom")
    for first, message in ((date(2026, 9, 20), "before it starts"), (None, "Give both"), (date(202, 1, 1), "202")):
        picker.first.value = first
        assert message in picker.error_text.value
        assert picker.site.period == expected_period
    picker.period.value = "7d"
    assert (picker.error_text.value, picker.first.value) == ("", date(2026, 10, 2))


def test_observer_is_notified_once_for_each_change(demo):
    picker, changes = rl.PeriodPicker(demo), []
    picker.observe(lambda change: changes.append((str(change.new[0].period), *change.new[1:])), "value")
    picker.period.value = "yesterday"
    picker.compare.value = "year"
    assert changes == [("7 Oct 2026", "hour", True), ("7 Oct 2026", "hour", "year")]


def test_function_panels_update_with_controls(demo):
    picker = rl.PeriodPicker(demo)
    chart = picker.show(lambda site, granularity: site.trend("views", by=granularity).rl.chart())
    table = picker.show(lambda site: site.pageviews(limit=3))
    picker.period.value = "today"
    assert chart.chart.spec["title"]["text"] == ["Views by hour"]
    assert get_rows(table.value) == get_rows(demo.during("today").pageviews(limit=3))
    assert len(table.output.outputs) == 1


def test_errors_in_function_are_reported(demo):
    picker = rl.PeriodPicker(demo)
    assert picker.show(lambda site: site.pageviews()["veiws"]).message == "KeyError: 'veiws'"
    with pytest.raises(rl.QuestionError, match=r"'granularty'.*'granularity'"):
        picker.show(lambda site, granularty: None)
    with pytest.raises(rl.QuestionError, match=r"function.*DataFrame"):
        picker.show(demo.pageviews())


@pytest.mark.parametrize("superseded_call_fails", [False, True])
def test_superseded_result_is_discarded(demo, superseded_call_fails):
    picker = rl.PeriodPicker(demo)

    def supersede_august(site):
        if picker.period.value == "2026-08":
            picker.period.value = "2026-09"
            assert not superseded_call_fails
        return str(site.period)

    panel = picker.show(supersede_august)
    picker.period.value = "2026-08"
    assert (panel.value, panel.error, panel.render_count) == ("September 2026", None, 2)
