from functools import partial

import pytest

import rainlytics_nb as rl
from tests.logs import get_rows, make_view

HELPERS = {
    "conversions": ["signup"],
    "goals": [rl.Goal(event="purchase", currency="GBP")],
    "funnel": ["/", "/pricing/"],
    **{
        name: []
        for name in (
            *("searches", "refinements", "links_out", "downloads", "reading_depth", "content", "journeys"),
            *("beacon_events", "beacon_totals", "web_vitals", "javascript_errors", "status_codes"),
            *("cache_hit_ratio", "crawlers", "not_found", "reconcile", "anomalies"),
        )
    },
}


def add_custom_dimension(site, name):
    return site.with_dimension(name, country={"Home": "GB"}, other="Abroad")


@pytest.mark.parametrize("helper", HELPERS)
def test_custom_dimension_cannot_shadow_a_helper_column(demo, helper):
    def run_helper(site, **arguments):
        return getattr(site, helper)(*HELPERS[helper], **arguments)

    week = demo.during("2026-W38")
    for column in run_helper(week):
        with pytest.raises(rl.QuestionError, match=f"{column!r}.*another name"):
            run_helper(add_custom_dimension(week, column), by=column)


@pytest.mark.parametrize(
    ("helper", "name", "arguments"),
    [("pageviews", "views_change", {"compare": True}), ("crawlers", "company", {}), ("anomalies", "unusual", {})],
)
def test_custom_dimension_cannot_shadow_a_conditional_column(demo, helper, name, arguments):
    with pytest.raises(rl.QuestionError, match=f"by={name!r}"):
        getattr(add_custom_dimension(demo, name), helper)(by=name, **arguments)


def test_conflicting_name_still_works_in_filters_and_other_helpers(create_site):
    site = add_custom_dimension(create_site(make_view("a"), make_view("b", country="US")), "low")
    assert get_rows(site.explore("views", by="low")) == [("Abroad", 1), ("Home", 1)]
    assert get_rows(site.where(low="Home").conversions("/"), "converted", "visitors") == [(1, 1)]


@pytest.mark.parametrize("name", ["kind", "time", "visit", "Country", "time_ms"])
def test_listing_prefixes_a_conflicting_custom_dimension(create_site, name):
    site = add_custom_dimension(create_site(make_view("a")), name)
    assert get_rows(site.events(), "kind", "country", f"own_{name}") == [("view", "GB", "Home")]
    assert get_rows(site.sql(f"SELECT own_{name} FROM events")) == [("Home",)]


def test_rollup_by_a_custom_dimension_can_be_split_by_another(create_site):
    site = add_custom_dimension(add_custom_dimension(create_site(make_view("a")), "first"), "second")
    run_helper = partial(site.rollup, rl.Rollup("all", {"seen": "count(*)"}, by="first"))
    assert get_rows(run_helper(by="second")) == [("Home", "Home", 1)]
    assert get_rows(run_helper(by="first")) == [("Home", 1)]
