"""Logs whose field list changed: 1 and 2 September lack a field that 3 and 4 September have."""

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.logs import GOOGLEBOT, get_only_row, get_rows, make_beacon, make_view, write_delivery


@pytest.fixture
def create_site_without(tmp_path):
    """Runs on local files only: Athena cannot report which fields each object has."""

    def open_site(field, missing_on_day_3=False):
        for day in (1, 2, 3, 4):
            timestamp = f"2026-09-0{day} 12:00"
            records = [
                make_view("a", "/?utm_source=news", timestamp, referrer="www.google.com"),
                make_beacon("a", "signup", timestamp=f"{timestamp}:30"),
                make_view("b", "/", timestamp, country="FR"),
                make_view("crawler", "/", timestamp, agent=GOOGLEBOT),
            ]
            write_delivery(tmp_path, [drop_field(field, record) if day < 3 else record for record in records])
        if missing_on_day_3:
            write_delivery(tmp_path, [drop_field(field, make_view("c", "/", "2026-09-03 01:00"))])
        return rl.logs(tmp_path, now="2026-12-01")

    return open_site


def drop_field(field, record):
    return {name: value for name, value in record.items() if name != field}


def select_last_two_days(site):
    return site.during("2026-09-03", "2026-09-04")


def has_note(result, *words):
    return any(all(word in note for word in words) for note in result.rl.notes)


def test_filtered_days_without_the_field_are_null(create_site_without):
    site = create_site_without("c-country")
    for filtered in (site.where(country="GB"), site.where(country=rl.is_not("FR"))):
        days = filtered.trend("views")
        assert get_rows(days, "views", "partial") == [(None, True), (None, True), (1, False), (1, False)]
        assert days.rl.total == {"views": 2}
        assert has_note(days, "c-country", "1 Sep – 2 Sep 2026")
    compared = select_last_two_days(site).where(country="GB").overview(compare=True)
    assert get_only_row(compared, "views", "views_previous", "views_change") == (2, None, None)


def test_group_changes_are_null_but_the_total_change_is_not(create_site_without):
    countries = select_last_two_days(create_site_without("c-country")).explore("views", by="country", compare=True)
    assert get_rows(countries) == [("FR", 2, None, None), ("GB", 2, None, None), (None, 0, 4, None)]
    assert countries.rl.total == {"views": 4, "views_previous": 4, "views_change": 0}
    assert has_note(countries, "c-country", "1 Sep – 2 Sep 2026")


def test_result_that_does_not_require_the_field_is_unaffected(create_site_without):
    site = select_last_two_days(create_site_without("c-country"))
    compared = site.overview(compare=True)
    assert (get_only_row(compared, "views_change", "visits_change"), compared.rl.notes) == ((0, 0), [])
    assert site.explore(by="country").rl.notes == []


def test_views_without_the_referrer_field_are_not_direct(create_site_without):
    site = create_site_without("cs(Referer)", missing_on_day_3=True)
    assert get_rows(site.explore("views", by="channel")) == [(None, 6), ("Organic search", 2), ("Direct", 1)]
    assert get_only_row(site.where(channel="Direct").overview(), "views") == 1
    assert get_rows(select_last_two_days(site).referrers(compare=True), "views", "views_previous", "views_change") == [
        (2, None, None)
    ]


def test_custom_dimension_is_null_on_days_without_the_field(create_site_without):
    site = create_site_without("c-country").with_dimension("market", country={"Home": "GB"}, other="Abroad")
    assert get_rows(site.explore("views", by="market")) == [(None, 4), ("Abroad", 2), ("Home", 2)]


def test_conversion_rate_is_null_on_days_without_the_query_field(create_site_without):
    days = create_site_without("cs-uri-query").conversions("signup", by="day")
    assert get_rows(days, "converted_percent") == [(None,), (None,), (50,), (50,)]
    assert has_note(days, "cs-uri-query", "1 Sep – 2 Sep 2026")


def test_day_with_mixed_fields_is_partial_and_has_null_change(create_site_without):
    site = create_site_without("c-country", missing_on_day_3=True).where(country="GB")
    assert get_only_row(site.during("2026-09-03").trend("views"), "views", "partial") == (1, True)
    compared = site.during("2026-09-04").overview(compare=True)
    assert get_only_row(compared, "views", "views_previous", "views_change") == (1, 1, None)
    assert has_note(compared, "some of the logs for 3 Sep 2026")


@pytest.mark.parametrize(("field", "previous_views"), [("cs(User-Agent)", 6), ("sc-status", 0)])
def test_missing_classification_field_makes_every_change_null(create_site_without, field, previous_views):
    compared = select_last_two_days(create_site_without(field)).overview(compare=True)
    assert get_only_row(compared, "views", "views_previous", "views_change") == (4, previous_views, None)
    assert has_note(compared, field)


def test_visitor_change_is_null_if_some_days_lack_addresses(create_site_without):
    compared = (
        create_site_without("c-ip").during("2026-09-02", "2026-09-03").overview(compare=("2026-09-03", "2026-09-04"))
    )
    assert get_only_row(compared, "views_change", "visitors", "visitors_change") == (0, 2, None)


def test_events_and_health_report_the_affected_days(create_site_without):
    site = create_site_without("c-country")
    assert has_note(site.events(), "c-country", "1 Sep – 2 Sep 2026")
    assert any("c-country, from the logs for 1 Sep – 2 Sep 2026" in str(detail) for detail in site.health()["detail"])


def test_custom_events_are_null_without_the_query_field(create_site_without):
    site = create_site_without("cs-uri-query")
    assert get_rows(site.trend("views", "custom_events"), "views", "custom_events") == [(2, None)] * 2 + [(2, 1)] * 2
    compared = select_last_two_days(site).overview(compare=True)
    assert get_only_row(compared, "views_change", "custom_events_previous") == (0, None)
    assert has_note(compared, "cs-uri-query")
    rates = site.compare_conversions("signup", ("2026-09-03", "2026-09-04"), ("2026-09-01", "2026-09-02"))
    assert get_only_row(rates, "a_percent", "b_percent") == (50, None)
    assert has_note(rates, "cs-uri-query", "1 Sep – 2 Sep 2026")


def test_referrers_and_visit_channels_are_null_without_the_referrer_field(create_site_without):
    site = create_site_without("cs(Referer)")
    assert select_last_two_days(site).referrers(compare=True).rl.total["views_previous"] is pd.NA
    assert site.visits()["channel"].isna().tolist() == [True] * 4 + [False] * 4


def test_explain_reports_no_change_for_a_missing_field(create_site_without):
    result = select_last_two_days(create_site_without("c-country")).where(country="GB").explain()
    assert result.rl.total["change"] is pd.NA
    assert has_note(result, "c-country")


def test_missing_field_is_not_an_anomaly(tmp_path):
    for day in range(1, 31):
        country = "GB" if day < 29 else None
        write_delivery(
            tmp_path, [make_view(str(n), timestamp=f"2026-09-{day:02} 12:00", country=country) for n in range(40)]
        )
    site = rl.logs(tmp_path, now="2026-12-01")
    for result in (site.anomalies(by=["day", "country"]), site.where(country="GB").anomalies()):
        assert result.empty
        assert has_note(result, "c-country", "29 Sep – 30 Sep 2026")
