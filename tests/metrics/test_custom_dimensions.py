from tests.logs import get_rows, make_beacon, make_view


def test_event_dimension_puts_page_views_in_the_other_group(create_site):
    site = create_site(make_view("a"), make_view("b"), make_beacon("a", "signup", timestamp="12:01"))
    grouped = site.with_dimension("intent", event={"Joining": "signup"}, other="Rest")
    result = grouped.explore("views", "custom_events", by="intent")
    assert get_rows(result) == [("Rest", 2, 0), ("Joining", 0, 1)]
    assert result.rl.total["views"] == 2
    assert get_rows(site.explore("views", "custom_events", by="event")) == [("signup", 0, 1)]
