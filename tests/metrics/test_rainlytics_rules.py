"""`rules="rainlytics"` gives the same results as Rainlytics' command line."""

from functools import partial

import pytest

import rainlytics_nb as rl
from tests.logs import CHROME, get_only_row, get_rows, make_beacon, make_request, make_view, to_epoch_ms
from tests.metrics.rainlytics_reference import Rollups, generate_edge_case_traffic

CASES = {
    "no filters": {},
    "host and countries": {"host": "example.com", "countries": ("GB", "DE"), "paths": ["/search"]},
    "bots and paths": {"include_bots": True, "paths": ["/docs/", "/c ", "/search", "/"], "param": "term"},
    "rendered only": {"rendered_only": True, "bot_agents": ("UPTIME", "office"), "statuses": (301, 404)},
    "moved beacon": {"beacon_path": "/_m", "rendered_only": True, "host": "www.example.com"},
}
MASKS = {
    "/u/ann@mail.example": "/u/[email]",
    "no user ann@mail.example": "no user [email]",
    "/a?b=1": "/a?[hidden]",
    "ann@mail.example": "[hidden]",
    "123456": "[hidden]",
}


def assert_same_rows(actual, expected):
    """A private label is masked, and so may sort differently among equal counts. Its row's numbers are the same."""

    def sort_masked_rows(rows):
        return sorted(rows, key=lambda row: str(row) if set(row) & set(MASKS.values()) else "")

    actual = [tuple(cell.partition(" #")[0] if isinstance(cell, str) else cell for cell in row) for row in actual]
    expected = [tuple(MASKS.get(cell, cell) for cell in row) for row in expected]
    assert sort_masked_rows(actual) == sort_masked_rows(expected)


@pytest.fixture
def create_rainlytics_site(create_site):
    return partial(create_site, rules="rainlytics")


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
def test_every_rollup_matches_the_reference_implementation(create_rainlytics_site, seed, case):
    filters = dict(CASES[case])
    paths, param, statuses = filters.pop("paths", []), filters.pop("param", "q"), filters.pop("statuses", ())
    records = generate_edge_case_traffic(seed, filters.get("beacon_path", "/_rainlytics"))
    period = ("2026-08-31 22:20", "2026-09-02 03:40")
    expected = Rollups(records, *map(to_epoch_ms, period), **filters)
    settings = {"search_paths": paths, "search_param": param, "redirect_statuses": statuses}
    site = create_rainlytics_site(
        *records, beacon_path=expected.beacon_path, bot_agents=expected.bot_agents, **settings
    )
    site = site.during(*period).where(include_bots=expected.include_bots, rendered_only=expected.rendered_only)
    if expected.host:
        site = site.where(host=expected.host)
    if expected.countries:
        site = site.where(country=list(expected.countries))
    pages = site.where(path=[rl.starts_with(path) for path in paths]) if paths else site

    views = pages.pageviews()
    assert_same_rows(get_rows(views, "path", "views"), expected.count_pageviews(paths))
    assert views.rl.total["visitors"] == expected.count_visitors(paths) > 0
    assert get_rows(pages.referrers(), "referrer", "views") == expected.count_referrers(paths)
    assert get_rows(pages.browsers(), "browser", "device", "views") == expected.count_browsers(paths)
    assert get_rows(pages.status_codes(), "status", "responses") == expected.count_status_codes(paths)
    assert get_only_row(pages.cache_hit_ratio(), "hits", "misses") == expected.compute_cache_hit_ratio(paths)
    columns = ["term", *["section"] * (len(paths) > 1), "searches", "redirected"]
    assert_same_rows(
        get_rows(site.searches(), *columns), expected.count_searches(paths, param, statuses or (302, 303, 307))
    )
    assert_same_rows(get_rows(site.beacon_events(), "page", "event", "events"), expected.count_beacon_events())
    assert get_rows(site.beacon_totals()) == expected.compute_beacon_totals()
    assert get_rows(site.web_vitals(), "vital", "p75", "samples") == expected.compute_web_vitals()
    assert_same_rows(
        get_rows(site.javascript_errors(), "page", "message", "errors"), expected.count_javascript_errors()
    )
    for goal in (
        {"event": "signup"},
        {"event": "lcp"},
        {"path": "/thanks"},
        {"path": "/", "method": "POST", "statuses": (200, 303)},
    ):
        assert get_only_row(site.conversions(rl.Goal(**goal)), "converted", "visitors") == expected.count_conversions(
            **goal
        ), goal
    by_device = get_rows(site.conversions("/thanks", by="device"), "device", "converted", "visitors")
    assert by_device == [
        (device, *expected.count_conversions(path="/thanks", device=device)) for device, *_ in by_device
    ]
    assert sum(int(visitors) for *_, visitors in by_device) == expected.count_visitors([])


def test_page_view_differences_between_rule_sets(create_site):
    records = [
        make_view("typeless", status=304, type="-"),
        make_view("twice", "/twice"),
        make_view("twice", "/twice"),
        make_beacon("app", ("route", "/inner")),
        make_view("icon", "/favicon.ico"),
        make_view("script", "/curl", agent="curl/8.5.0"),
        make_view(
            "phone", "/cubot", agent=CHROME.replace("Windows NT 10.0; Win64; x64", "Linux; Android 9; CUBOT P20")
        ),
        make_view("plus", "/c++"),
    ]
    assert get_rows(create_site(*records).pageviews(), "path", "views") == [
        (path, 1) for path in ("/", "/c++", "/cubot", "/inner", "/twice")
    ]
    assert get_rows(create_site(*records, rules="rainlytics").pageviews(), "path", "views") == [
        ("/twice", 2),
        ("/c  ", 1),
        ("/curl", 1),
        ("/favicon.ico", 1),
    ]


def test_hosts_are_not_normalized(create_rainlytics_site):
    site = create_rainlytics_site(
        make_view("a", host="www.example.com", referrer="example.com"), make_view("b", referrer="example.com")
    )
    assert get_rows(site.referrers(), "referrer", "views") == [("example.com", 1)]
    assert get_only_row(site.where(host="www.example.com").overview(), "views") == 1


def test_invalid_percent_escape_is_preserved(create_rainlytics_site):
    site = create_rainlytics_site(make_request("a", stem="/100%zz", query="q=50%"))
    assert get_rows(site.pageviews(), "path") == [("/100%zz",)]
    assert get_rows(site.searches(), "term") == [("50%",)]


def test_search_belongs_to_the_first_section_that_matches(create_rainlytics_site):
    paths = ["/docs/api/search", "/docs/search", "/blog/search"]
    site = create_rainlytics_site(
        *(make_view("a", f"{path}?q=Rain") for path in paths), search_paths=["/docs/api/", "/docs/"]
    )
    assert get_rows(site.searches(), "term", "section", "searches") == [
        ("Rain", "/docs/", 1),
        ("Rain", "/docs/api/", 1),
    ]


def test_cap_applies_only_to_beacon_events_and_totals(create_rainlytics_site):
    site = create_rainlytics_site(make_beacon("a", *[("error", "/"), ("lcp", "/", 0), ("inp", "/", 2)] * 61))
    assert get_rows(site.beacon_events(), "event", "events") == [("error", 60), ("inp", 60), ("lcp", 60)]
    assert get_rows(site.javascript_errors(), "message", "errors") == [("", 61)]
    assert get_rows(site.web_vitals(), "vital", "p75", "samples") == [("lcp", 0, 61)]
    assert get_rows(site.beacon_totals()) == [("inp", 60, 120)]


def test_values_with_equal_timestamps_are_capped_in_text_order(create_rainlytics_site):
    site = create_rainlytics_site(make_beacon("a", ("buy", "/", 9), *[("buy", "/", 10)] * 60))
    assert get_rows(site.beacon_totals()) == [("buy", 60, 600)]


def test_only_capped_rollups_require_the_address(create_rainlytics_site):
    site = create_rainlytics_site(
        make_view("a", "/?q=x", address=None), make_beacon("a", ("lcp", "/", 5), "error", address=None)
    )
    assert get_only_row(site.searches(), "searches") == get_only_row(site.web_vitals(), "samples") == 1
    assert get_only_row(site.javascript_errors(), "errors", "visitors") == (1, None)
    for helper in (site.beacon_events, site.beacon_totals):
        with pytest.raises(rl.MissingFieldError, match="c-ip"):
            helper()


@pytest.mark.parametrize("helper", ["links_out", "downloads", "reading_depth", "content"])
def test_helpers_without_rainlytics_events_are_rejected(create_rainlytics_site, helper):
    with pytest.raises(rl.QuestionError, match="rules"):
        getattr(create_rainlytics_site(make_view("a")), helper)()
