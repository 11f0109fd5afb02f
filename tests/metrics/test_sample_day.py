import pytest

from tests.logs import get_only_row, get_rows, make_sample_day


@pytest.fixture
def site(create_site):
    return create_site(*make_sample_day())


@pytest.fixture
def day_site(site):
    return site.where(host="example.com").during("2026-09-01")


def test_counts_for_each_period_and_host(site):
    host_site, columns = site.where(host="example.com"), ("views", "visits", "visitors", "visitor_days")
    assert get_only_row(host_site.during("2026-09-01").overview(), *columns) == (7, 5, 3, 3)
    assert get_only_row(host_site.during("2026-09-02").overview(), *columns) == (1, 0, 1, 1)
    assert get_only_row(host_site.during("2026-09-01", "2026-09-02").overview(), *columns) == (8, 5, 3, 4)
    assert get_only_row(site.during("2026-09-01").overview(), *columns) == (8, 6, 3, 3)


def test_visit_metrics(day_site):
    metrics = get_only_row(day_site.overview(), "bounce_percent", "visit_seconds", "views_per_visit", "custom_events")
    assert metrics == pytest.approx((20, 77.5, 1.6, 1))


def test_conversions_landing_pages_and_referrers(day_site):
    assert get_only_row(day_site.conversions("signup"), "converted", "visitors") == (1, 3)
    assert get_rows(day_site.explore("visits", by="landing_page")) == [("/", 2), ("/b", 2), ("/a", 1)]
    assert get_rows(day_site.referrers(), "referrer", "views") == [("news.ycombinator.com", 1), ("www.google.com", 1)]


def test_visits_that_cross_midnight_are_listed_in_full(day_site):
    assert get_rows(
        day_site.visits(), "landing_page", "exit_page", "visit_views", "visit_length", "returning_same_day"
    ) == [
        ("/", "/a", 2, 240, False),
        ("/b", "/c", 2, 20, False),
        ("/b", "/b", 1, 0, True),
        ("/a", "/a", 1, 30, False),
        ("/", "/a", 2, 20, True),
    ]


def test_visit_and_visitor_ids_are_consistent_only_within_a_period(site, day_site):
    events, visits = day_site.events(), day_site.visits()
    assert events["kind"].value_counts().to_dict() == {"view": 7, "passive": 2, "custom": 1}
    assert set(events["visit"]) == set(visits["visit"])
    assert set(events["visitor"]) == set(visits["visitor"])
    assert events["visitor"].nunique() == 3
    assert not set(events["visitor"]) & set(site.during("2026-09-02").events()["visitor"])
