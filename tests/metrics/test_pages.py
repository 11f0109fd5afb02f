import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_beacon, make_request, make_view


def get_path_views(site):
    return get_rows(site.pageviews(), "path", "views")


def test_304_without_content_type_is_a_view_only_for_a_page_path(create_site):
    site = create_site(
        *(make_request("a", path, status=304, type="-") for path in ("/", "/app.js", "/a.html", "/v1.2/b"))
    )
    assert get_path_views(site) == [("/", 1), ("/a.html", 1), ("/v1.2/b", 1)]


def test_missing_content_type_is_inferred_from_the_same_path_and_day(create_site):
    site = create_site(
        make_request("a", "/api/user", "09:00", type="application/json"),
        make_request("b", "/api/user", "10:00", status=304, type="-"),
        make_request("a", "/docs/v1.2", "09:00", type="text/html;%20charset=UTF-8"),
        make_request("b", "/docs/v1.2", "10:00", status=304, type="-"),
        make_request("b", "/docs/v1.2", "2026-09-02 10:00", status=304, type="-"),
    )
    assert get_path_views(site) == [("/docs/v1.2", 2)]


def test_only_a_successful_get_is_a_view(create_site):
    site = create_site(
        make_view("a", "/seen"),
        make_request("a", "/abandoned", status=0),
        make_request("a", "/gone", status=404),
        make_request("a", "/form", method="POST"),
        make_request("a", "/moved", status=301),
        make_request("a", "/favicon.ico"),
    )
    assert get_path_views(site) == [("/seen", 1)]
    assert get_rows(site.status_codes()) == [
        (200, 3, "answered"),
        (0, 1, "abandoned"),
        (301, 1, "redirected"),
        (404, 1, "not found"),
    ]


def test_paths_are_decoded_twice_if_valid(create_site):
    expected = {
        "/a%25E2%2580%25A6": "/a…",
        "/c++/": "/c++/",
        "/100%zz": "/100%zz",
        "/100%25": "/100%",
        "/latin%25E9": "/latin%E9",
        "/half%25ED%25A0%2580": "/half%ED%A0%80",
        "/plus%252B": "/plus+",
        "/%25e5%25a5%25bd/": "/好/",
        "/%25F0%259F%258C%25A7": "/🌧",
    }
    site = create_site(*(make_view("a", stem=stem) for stem in expected))
    assert sorted(site.pageviews()["path"]) == sorted(expected.values())


def test_campaign_is_decoded_twice_with_plus_as_space(create_site):
    site = create_site(
        make_view("a", query="utm_campaign=sale50%2525"), make_view("b", query="x=1&utm_campaign=big+c%252B%252B")
    )
    assert get_rows(site.explore("visits", by="utm_campaign")) == [("big c++", 1), ("sale50%", 1)]


def test_repeated_request_within_two_seconds_is_one_view(create_site):
    site = create_site(
        *(make_view("a", "/twice", timestamp) for timestamp in ("09:00:00", "09:00:02")),
        *(make_view("a", "/apart", timestamp) for timestamp in ("10:00:00", "10:00:02.001")),
        *(make_view("a", "/chain", timestamp) for timestamp in ("11:00:00", "11:00:01.500", "11:00:03")),
        make_view("a", "/routed", "12:00:00"),
        make_beacon("a", ("route", "/routed"), timestamp="12:00:01"),
    )
    assert get_path_views(site) == [("/apart", 2), ("/chain", 1), ("/routed", 1), ("/twice", 1)]


def test_route_event_and_server_request_have_the_same_path(create_site):
    site = create_site(make_view("a", "/%E5%A5%BD/"), make_beacon("b", ("route", "/%E5%A5%BD/?token=1#top")))
    assert get_rows(site.pageviews()) == [("/好/", 2, 2)]


def test_email_addresses_are_masked_and_file_names_are_not(create_site):
    expected = {
        "/u/ann@mail.example": "/u/[email]",
        "/v/ann%40mail.example/edit": "/v/[email]/edit",
        "/w/ann@163.example.png": "/w/[email]",
        "/x%zz/ann%40mail.example": "/x%zz/[email]",
        "/y/анна@почта.рф": "/y/[email]",
        "/logo@2x.png": "/logo@2x.png",
        "/lib@1.2.3/x@3x.min.js": "/lib@1.2.3/x@3x.min.js",
        "/@handle/post.html": "/@handle/post.html",
    }
    site = create_site(
        *(make_request("a", path, status=404) for path in expected), make_view("a", "/u/ann@mail.example")
    )
    assert sorted(site.where(status=404).status_codes(by="path")["path"]) == sorted(expected.values())
    assert get_path_views(site) == [("/u/[email]", 1)]


def test_session_id_is_removed_from_the_path(create_site):
    sessions = [make_view(client, f"/cart.html;JSESSIONID={client}7F3.node1") for client in "ab"]
    site = create_site(
        *sessions, make_beacon("c", ("route", "/cart.html;jsessionid=C9")), make_view("d", "/cars;colour=red")
    )
    assert get_path_views(site) == [("/cart.html", 3), ("/cars;colour=red", 1)]


def test_ip_addresses_are_masked_in_referrer_and_subject(create_site):
    site = create_site(
        make_view("a", address="198.51.100.7", referrer="http://198.51.100.7:8080/"),
        make_beacon("a", ("login", "/", "", "198.51.100.7"), ("update", "/", "", "v2.4.1.0"), address="198.51.100.7"),
    )
    assert get_rows(site.referrers(), "referrer") == [("[address]",)]
    assert sorted(site.events()["subject"].dropna()) == ["[address]", "v2.4.1.0"]


def test_hosts_are_normalized_in_logs_and_filters(create_site):
    site = create_site(
        make_view("a", host="WWW.Example.com:443"), make_view("b"), make_view("c", host="blog.example.com")
    )
    assert get_rows(site.explore("views", by="host")) == [("example.com", 2), ("blog.example.com", 1)]
    assert get_only_row(site.where(host="www.EXAMPLE.com:8443").overview(), "views") == 2


@pytest.mark.parametrize("settings", [{"ignore_paths": ["/admin/*", "/me"]}, {"ignore_addresses": "192.0.2.128/26"}])
def test_ignored_paths_and_addresses_are_excluded(create_site, settings):
    site = create_site(
        make_view("owner", "/admin/posts", address="192.0.2.130"),
        make_beacon("owner", ("route", "/me"), address="192.0.2.191"),
        make_view("reader", "/media", address="192.0.2.192"),
        **settings,
    )
    assert get_path_views(site.where(include_bots=True)) == [("/media", 1)]


def test_ignored_ipv6_ranges_match_every_notation(create_site):
    inside = ["2001:db8::1", "2001:DB8:0:0:1:2:3:4", "2001:0db8:0:00ff::", "2001:db8:0:f::9", "2001:db8:aaaa::7"]
    outside = ["2001:db8:0:100::1", "2001:db8:1::", "2001:db80::1", "2001:db8:aaaa::70", "192.0.2.1"]
    site = create_site(
        *(make_view("a", "/inside", address=address) for address in inside),
        *(make_view("a", "/outside", address=address) for address in outside),
        ignore_addresses=["2001:db8::/56", "2001:db8:aaaa::7"],
    )
    assert get_path_views(site) == [("/outside", 5)]


def test_ignored_ipv4_range_matches_ipv4_mapped_addresses(create_site):
    records = (
        make_view("a", "/inside", address="::ffff:10.0.0.6"),
        make_view("b", "/outside", address="::ffff:110.0.0.6"),
    )
    assert get_path_views(create_site(*records, ignore_addresses=["10.0.0.0/8"])) == [("/outside", 1)]


def test_filters_match_literally(create_site):
    site = create_site(*(make_view("a", path) for path in ("/50%25_off", "/50x-off", "/it's", "/a\\b", "/nul%00")))
    assert get_path_views(site.where(path=rl.starts_with("/50%_"))) == [("/50%_off", 1)]
    assert get_path_views(site.where(path=["/it's", "/a\\b", "' OR '1'='1"])) == [("/a\\b", 1), ("/it's", 1)]
    assert get_path_views(site.where(path=rl.contains("\0"))) == [(r"/nul\x00", 1)]


def test_paths_with_colliding_hashes_are_not_deduplicated(create_site):
    paths = [f"/guides{first}/chapte{second}" for first in "abcdefgh" for second in "abcdefghijklmnop"]
    assert get_only_row(create_site(*(make_view("a", path) for path in paths)).overview(), "views") == len(paths)
