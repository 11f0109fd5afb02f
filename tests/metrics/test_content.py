import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_beacon, make_request, make_view

PREVIOUS_DAY = "2026-08-31 12:00"


def make_engagement(client, path, scroll, seconds=0, timestamp="12:01", **options):
    return make_beacon(client, ("engagement", path, scroll, seconds), timestamp=timestamp, **options)


def make_page_traffic(path, views, *, previous_views=0, readings=0, engaged=0, searched=0, converted=0):
    """Return the records for one page. Each view is a separate visit."""
    clients = [f"{path} {index}" for index in range(views)]
    return [
        *(
            make_view(client, path, referrer="www.google.com" if index < searched else None)
            for index, client in enumerate(clients)
        ),
        *(
            make_engagement(client, path, 100, 60 * (index < engaged))
            for index, client in enumerate(clients[:readings])
        ),
        *(make_beacon(client, ("signup", "/elsewhere"), timestamp="12:02") for client in clients[:converted]),
        *(make_view(f"{path} {index}", path, PREVIOUS_DAY) for index in range(previous_views)),
    ]


def get_content(create_site, *pages, **arguments):
    return create_site(*(record for records in pages for record in records)).during("2026-09-01").content(**arguments)


def test_outbound_links_keep_only_host_and_path(create_site):
    site = create_site(
        make_beacon("a", ("outbound", "/", "", "https://me:pw@Other.example:8443/x?token=1#top")),
        make_beacon("a", ("outbound", "/a", "", "https://other.example/x")),
        make_beacon("b", ("outbound", "/", "", "https://third.example")),
    )
    assert get_rows(site.links_out()) == [("other.example/x", 2, 1), ("third.example/", 1, 1)]
    assert get_rows(site.where(path="/a").links_out(), "events") == [(1,)]
    assert get_only_row(site.overview(), "custom_events") == 0


def test_download_click_request_and_range_requests_are_deduplicated(create_site):
    site = create_site(
        make_beacon("a", ("download", "/", "", "https://example.com/guide.pdf?key=1")),
        make_request("a", "/guide.pdf", "12:00:01", type="application/pdf"),
        make_request("b", "/guide.pdf", type="application/pdf"),
        *(make_request("b", "/talk.mp3", f"12:{minute}", status=206, type="audio/mpeg") for minute in (10, 20, 30)),
        make_beacon("c", ("download", "/", "", "https://files.example/app.zip")),
        make_request("c", "/gone.pdf", status=404),
    )
    assert get_rows(site.downloads()) == [("/guide.pdf", 2, 2), ("/talk.mp3", 1, 1), ("files.example/app.zip", 1, 1)]
    assert site.downloads().rl.total == {"events": 4, "visitors": 3}


def test_reading_depth_at_each_threshold(create_site):
    depths = [(49, 0), (50, 29), (89, "long"), (90, 30), (25, 30), (24, 300), (0, ""), (100, 0)]
    invalid_depths = [(101, 60), (-1, 60), ("", 60)]
    site = create_site(
        *(make_engagement(str(index), "/a", *depth) for index, depth in enumerate(depths + invalid_depths))
    )
    assert get_rows(site.reading_depth()) == [("/a", 8, 50, 25, 25)]


def test_engagement_is_attributed_to_the_viewed_path(create_site):
    site = create_site(
        *(make_view("a", "/one/"), make_engagement("a", "/one", 10), make_engagement("unseen", "/one", 10)),
        *(
            make_view("b", "/two"),
            make_engagement("b", "/two/", 10),
            make_view("c", "/two/"),
            make_engagement("c", "/two", 100),
        ),
    )
    assert get_rows(site.reading_depth(), "path", "readings", "end_percent") == [
        ("/one/", 2, 0),
        ("/two", 1, 0),
        ("/two/", 1, 100),
    ]
    assert get_only_row(site.where(path="/one/").reading_depth(), "readings") == 2
    grouped = site.with_dimension("part", path={"First": "/one/"}).reading_depth(by="part", limit=1)
    assert get_rows(grouped, "part", "readings") == [("First", 2), ("Other", 1)]


@pytest.mark.parametrize("helper", ["links_out", "downloads", "reading_depth", "content"])
def test_missing_events_add_a_note(create_site, helper):
    result = getattr(create_site(make_view("a")), helper)()
    assert result.empty
    assert any("beacon-script.md" in note for note in result.rl.notes)


def test_view_and_engagement_categories_use_quartiles(create_site):
    # Views range from 20 to 27. The engagement quartiles are 20%, 50% and 70%.
    engaged = [9, 1, 5, 5, 5, 7, 2, 8]
    pages = [
        make_page_traffic(f"/{index}", 20 + index, readings=10, engaged=count) for index, count in enumerate(engaged)
    ]
    below_minimum = [
        make_page_traffic("/few-views", 19, readings=10, engaged=10),
        make_page_traffic("/few-readings", 40, readings=9),
    ]
    content = get_content(create_site, *pages, *below_minimum)
    assert get_rows(content, "category", "path", "views", "engaged_percent", "threshold") == [
        ("Many views, little engagement", "/6", 26, 20, "views ≥ 25 and engaged ≤ 20.0%"),
        ("Many views, much engagement", "/7", 27, 80, "views ≥ 25 and engaged ≥ 70.0%"),
        ("Many views, much engagement", "/5", 25, 70, "views ≥ 25 and engaged ≥ 70.0%"),
        ("Few views, much engagement", "/0", 20, 90, "views ≤ 21 and engaged ≥ 70.0%"),
    ]


def test_identical_pages_have_no_quartile_category(create_site):
    content = get_content(
        create_site, *(make_page_traffic(f"/{index}", 20, readings=10, engaged=5, converted=2) for index in range(8))
    )
    assert content.empty
    assert not any("too few" in note for note in content.rl.notes)


def test_quartile_categories_require_eight_pages(create_site):
    content = get_content(
        create_site,
        *(
            make_page_traffic(f"/{index}", 20 + index, readings=10, engaged=index, converted=index)
            for index in range(7)
        ),
    )
    assert content.empty
    for category in ("Few views, much engagement", "Converts"):
        assert any(category in note and "too few pages" in note and "found 7" in note for note in content.rl.notes)


def test_falling_and_rising_thresholds(create_site):
    views = {
        **{"/third": (30, 20), "/less": (30, 21), "/gone": (20, 0), "/was-small": (19, 0)},
        **{"/half": (20, 30), "/under": (20, 29), "/new": (0, 20), "/still-small": (1, 19)},
    }
    pages = [
        make_page_traffic(path, current_views, previous_views=previous_views)
        for path, (previous_views, current_views) in views.items()
    ]
    content = get_content(create_site, *pages)
    assert get_rows(content, "category", "path", "views_previous", "views") == [
        ("Falling", "/gone", 20, 0),
        ("Falling", "/third", 30, 20),
        ("Rising", "/new", 0, 20),
        ("Rising", "/half", 20, 30),
    ]
    assert content.rl.total["views"] == 139
    assert not content.rl.additive["views"]
    assert get_rows(get_content(create_site, *pages, limit=1), "path") == [("/gone",), ("/new",)]


def test_no_trend_category_if_the_previous_period_is_not_covered(create_site):
    content = get_content(create_site, make_page_traffic("/a", 30))
    assert content.empty
    assert any('"Falling", "Rising": the logs don\'t cover' in note for note in content.rl.notes)


def test_search_category_uses_the_referrer_of_each_view(create_site):
    next_views = [make_view(f"/half {index}", "/next", "12:05", referrer="example.com") for index in range(20)]
    pages = (
        make_page_traffic("/half", 20, searched=10),
        make_page_traffic("/under", 21, searched=10),
        make_page_traffic("/small", 19, searched=19),
    )
    assert get_rows(get_content(create_site, *pages, next_views), "category", "path", "search_percent") == [
        ("Arrives from search", "/half", 50)
    ]


def test_conversion_category_counts_visits_with_a_custom_event_on_any_page(create_site):
    repeat_views = [make_view("/7 0", "/7", "12:10")]
    pages = [make_page_traffic(f"/{index}", 20, converted=index) for index in range(8)]
    content = get_content(create_site, *pages, make_page_traffic("/small", 19, converted=19), repeat_views)
    assert get_rows(content, "category", "path", "visits", "converted_percent") == [
        ("Converts", "/7", 20, 35),
        ("Converts", "/6", 20, 30),
        ("Converts", "/5", 20, 25),
    ]


def test_each_group_is_categorized_separately(create_site):
    german_views = [make_view(str(index), "/a", country="DE") for index in range(25)]
    content = get_content(create_site, make_page_traffic("/a", 20, searched=20), german_views, by="country")
    assert get_rows(content, "country", "category", "path") == [("GB", "Arrives from search", "/a")]
    assert any("2 of 2 groups have too few" in note for note in content.rl.notes)


def test_content_rejects_compare_false(create_site):
    with pytest.raises(rl.QuestionError, match="compare"):
        create_site(make_view("a")).content(compare=False)
