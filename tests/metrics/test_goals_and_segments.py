import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.results.display import render_table
from rainlytics_nb.results.metadata import get_metadata
from tests.logs import get_only_row, get_rows, make_beacon, make_sample_day, make_view

GBP_GOAL = rl.Goal(event="buy", currency="GBP", minor_units=True)
CONFIG_TOML = """
[goals]
sale = {event = "buy", currency = "GBP", minor_units = true}
thanked = "/thanks"

[segments]
french = {country = "fr"}
buyers = {event = "buy"}
nobody = {country = "AQ"}

[dimensions.area]
path.Checkout = "/thanks"
"""


@pytest.fixture
def shop_site(create_site, tmp_path):
    (tmp_path / "shop.toml").write_text(CONFIG_TOML)
    return create_site(
        *(
            make_view("a", timestamp="09:00"),
            make_beacon("a", ("buy", "/", 1010), timestamp="09:01"),
            make_view("a", "/thanks", "09:02"),
        ),
        *(make_view("b", country="FR"), make_beacon("b", ("buy", "/", 2020), ("tip", "/", 300), country="FR")),
        *(make_view("c", country="FR"), make_view("d")),
        make_view("c", "/thanks", "2026-09-02 10:00", country="FR"),
        config=tmp_path / "shop.toml",
    )


def test_each_goal_has_a_rate_and_the_total_counts_distinct_visitors(shop_site):
    goals = shop_site.goals()
    assert get_rows(
        goals, "goal", "converted", "visitors", "converted_percent", "conversions", "value", "currency"
    ) == [
        ("sale", 2, 4, 50, 2, 30.30, "GBP"),
        ("thanked", 2, 4, 50, 2, 0, None),
    ]
    assert [goals.rl.total[name] for name in ("converted", "visitors", "conversions", "value")] == [3, 4, 4, 30.30]
    assert "£30.30" in render_table(goals, get_metadata(goals))


@pytest.mark.parametrize("by", ["day", "country", "path"])
def test_goals_row_equals_the_conversions_result(shop_site, by):
    goals = shop_site.during("2026-09-02").goals(by=by, compare=True)
    expected = shop_site.during("2026-09-02").conversions("thanked", by=by, compare=True)
    assert sorted(get_rows(goals[goals["goal"] == "thanked"], *expected.columns), key=str) == sorted(
        get_rows(expected), key=str
    )


def test_event_that_matches_two_goals_counts_once_in_the_total(shop_site):
    goals = shop_site.goals("/*", "/thanks")
    assert (goals["conversions"].tolist(), goals.rl.total["conversions"]) == ([6, 2], 6)
    with pytest.raises(rl.NonAdditiveError):
        goals["conversions"].sum()


def test_values_in_different_currencies_have_no_total(shop_site):
    goals = shop_site.goals(GBP_GOAL, rl.Goal(event="tip", currency="JPY", minor_units=True))
    assert get_rows(goals, "value", "currency") == [(30.30, "GBP"), (300, "JPY")]
    assert goals.rl.total["value"] is pd.NA
    assert "£" not in render_table(goals, get_metadata(goals))


def test_saved_goal_is_resolved_by_name(shop_site):
    assert get_only_row(shop_site.conversions("sale"), "converted", "value") == (2, 30.30)
    assert get_rows(shop_site.funnel("sale", "thanked"), "step", "visits") == [("sale", 2), ("thanked", 1)]


def test_each_segment_has_a_visitor_count_and_percentage(shop_site):
    segments = shop_site.segments()
    assert get_rows(segments) == [("french", 2, 50), ("buyers", 2, 50), ("nobody", 0, 0)]
    assert segments.rl.total == {"visitors": 3, "percent": 75}
    assert segments.rl.additive == {"visitors": False, "percent": False}
    assert get_rows(shop_site.segments("french", by="day"), "visitors", "percent") == [(2, 50), (1, 100)]
    assert get_only_row(shop_site.during("2026-09-02").segments("french", compare=True), "percent_change") == 50


def test_segment_filters_combine_with_site_filters(shop_site):
    assert get_only_row(shop_site.where(segment="french").overview(), "views", "visitors") == (3, 2)
    assert get_only_row(shop_site.where(segment="french", path="/thanks").overview(), "views") == 1
    assert get_only_row(shop_site.where(country="GB").segments("buyers"), "visitors", "percent") == (1, 50)


def test_saved_dimension_groups_and_filters(shop_site):
    assert get_rows(shop_site.explore(by="area")) == [("Other", 4, 4), ("Checkout", 2, 2)]
    assert get_only_row(shop_site.where(area="Checkout").overview(), "views") == 2


def test_sites_total_adds_views_and_counts_distinct_visitors(create_site):
    sites = create_site(*make_sample_day()).sites()
    assert get_rows(sites) == [("example.com", 8, 3, 5), ("other.example", 1, 1, 1)]
    assert sites.rl.total == {"views": 9, "visitors": 3, "visits": 6}
