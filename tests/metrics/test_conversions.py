import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_beacon, make_request, make_view


def test_visitor_with_many_conversions_is_converted_once(create_site):
    site = create_site(make_view("a"), *(make_beacon("a", "signup", timestamp=f"12:0{minute}") for minute in range(6)))
    assert get_only_row(site.conversions("signup"), "conversions", "converted", "converted_percent") == (6, 1, 100)


def test_view_and_goal_must_be_in_the_same_bucket(create_site):
    site = create_site(make_view("a", timestamp="09:59"), make_beacon("a", "purchase", timestamp="10:01"))
    assert get_only_row(site.conversions("purchase", by="day"), "converted") == 1
    hours = site.conversions("purchase", by="hour")
    assert get_rows(hours[9:11], "converted", "visitors", "converted_percent", "conversions") == [
        (0, 1, 0, 0),
        (0, 0, None, 1),
    ]
    assert hours.rl.total["converted"] == 1


def test_visitor_converts_in_two_groups_but_the_value_counts_once(create_site):
    site = create_site(
        make_view("a", timestamp="09:00", referrer="www.google.com"),
        make_view("a", timestamp="10:00"),
        make_beacon("a", ("purchase", "/", 500), timestamp="10:05"),
    )
    by_channel = site.conversions("purchase", by="channel")
    assert get_rows(by_channel, "channel", "converted", "conversions", "value") == [
        ("Direct", 1, 1, 500),
        ("Organic search", 1, 0, 0),
    ]
    assert (by_channel.rl.total["converted"], by_channel["value"].sum()) == (1, 500)
    assert get_only_row(site.where(channel="Organic search").conversions("purchase"), "converted", "value") == (1, 0)
    assert get_only_row(site.conversions("purchase", by="path"), "converted", "conversions", "value") == (1, None, None)


def test_goal_path_is_exact_unless_it_ends_with_a_wildcard(create_site):
    site = create_site(
        make_view("a", "/thanks"),
        make_view("b", "/thanksgiving"),
        make_request("c", "/thanks", status=404),
        make_view("c"),
    )
    assert get_only_row(site.conversions("/thanks"), "conversions", "converted", "visitors") == (1, 1, 3)
    assert get_only_row(site.conversions("/thanks*"), "conversions") == 2


def test_goal_matches_method_and_status(create_site):
    site = create_site(
        make_view("a", timestamp="09:00", referrer="t.co"),
        make_request("a", "/order", "09:05", method="POST", status=303, type="-"),
        make_view("b"),
        make_request("b", "/order", method="POST", status=422),
    )
    orders = site.conversions(rl.Goal(path="/order", method="post", statuses=[303]), by="channel")
    assert get_rows(orders, "channel", "converted", "conversions") == [("Social", 1, 1), ("Direct", 0, 0)]
    assert get_only_row(site.overview(), "bounce_percent") == 100


def test_confidence_interval_is_the_wilson_interval(create_site):
    site = create_site(
        *(make_view(f"reader {index}") for index in range(20)),
        *(make_beacon(f"reader {index}", "join") for index in range(3)),
    )
    assert get_only_row(site.conversions("join"), "converted_percent", "low", "high") == pytest.approx(
        (15, 5.2369, 36.0419), abs=1e-4
    )


def test_minor_units_are_converted_to_major_units(create_site):
    site = create_site(make_view("a"), make_beacon("a", ("buy", "/", 1010), ("buy", "/shop", 2020)))
    assert get_only_row(site.conversions(rl.Goal(event="buy", currency="gbp", minor_units=True)), "value") == 30.30
    assert (
        get_only_row(site.conversions(rl.Goal(event="buy", path="/shop", currency="JPY", minor_units=True)), "value")
        == 2020
    )
