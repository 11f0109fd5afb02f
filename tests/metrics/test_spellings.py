"""Every spelling of a path, host or term matches, and patterns have one syntax."""

import pytest

import rainlytics_nb as rl
from tests.logs import IPHONE, get_only_row, get_rows, make_beacon, make_view

DECOMPOSED = "/prive\u0301/merci"
RECORDS = [
    make_view("a", "/priv%C3%A9/merci", "12:00", referrer="www.google.com"),
    make_view("a", "/u/7/reset/x", "12:01"),
    make_view("b", "/u/7/8/reset/x?utm_campaign=spring+sale", referrer="xn--fa-hia.de", agent=IPHONE),
    make_view("c", "/100%25", host="shop.example.com"),
    make_view("d", "/a%2541", host="a.b.example.com"),
    make_view("e", "/tags/c%23", host="notexample.com"),
    make_view("f", "/tags/c", host="xn--mnchen-3ya.example"),
    make_view("g", "/what%3F", host="WWW.www.Example.com:443"),
    make_view("h", "//tags/c"),
    make_view("n", "/%1B%5B2J", host="control.example"),
]


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "rainlytics.toml"
    path.touch()
    return path


def count_matches(site, *conditions):
    """Return the visitors for each of `conditions`. As saved segments, they take one query."""
    names = [f"segment {index}" for index in range(len(conditions))]
    for name, condition in zip(names, conditions, strict=True):
        site.save_segment(name, **condition)
    return site.segments(*names)["visitors"].tolist()


def test_every_spelling_of_a_filter_value_matches(create_site, config):
    conditions = [
        {"path": "/priv%C3%A9/merci"},
        {"path": "/priv%c3%a9/merci"},
        {"path": DECOMPOSED},
        {"path": " HTTPS://Example.com:443/priv%C3%A9/merci?utm_source=x#top"},
        {"path": rl.starts_with("https://example.com/priv%C3%A9/")},
        {"path": rl.contains("%C3%A9")},
        {"landing_page": DECOMPOSED},
        {"host": "https://user@WWW.Shop.Example.com.:8443/basket?x=1"},
        {"host": rl.starts_with("SHOP.")},
        {"host": "Mu\u0308nchen.example"},
        {"referrer": "google.com"},
        {"visit_referrer": "https://WWW.Google.com./search?q=rain"},
        {"referrer": "www.faß.de"},
        {"utm_campaign": "spring+sale"},
        {"utm_campaign": "spring%20sale"},
        {"channel": "organic search"},
        {"device": "MOBILE"},
        {"os": "ios"},
    ]
    assert count_matches(create_site(*RECORDS, config=config), *conditions) == [1] * len(conditions)


def test_value_copied_from_a_result_matches_only_its_own_row(create_site, config):
    site = create_site(*RECORDS, config=config)
    rows = get_rows(site.explore("visitors", by=["path", "host"]), "path", "host")
    assert {"/100%", "/a%41", "/tags/c#", "/what?", "//tags/c"} <= {path for path, _ in rows}
    assert count_matches(site, *({"path": path, "host": host} for path, host in rows)) == [1] * len(RECORDS)
    assert count_matches(site, {"path": "/tags/c#"}, {"path": "//tags/c"}, {"path": "/PRIVÉ/merci"}) == [1, 1, 0]


def test_subject_is_normalized_according_to_its_event(create_site, config):
    site = create_site(
        make_view("a", "/search?q=Caf%C3%A9"),
        make_beacon("b", ("basket", "/", "", "café")),
        make_beacon("c", ("outbound", "/", "", "https://www.other.example/caf%C3%A9?x=1")),
        make_view("d", "/files/caf%C3%A9.pdf", type="application/pdf"),
        config=config,
    )
    subjects = [
        " CAFE\u0301",
        "café",
        "https://other.example/caf%C3%A9?y=2",
        "https://www.example.com/files/caf%C3%A9.pdf",
        "https://other.example/files/caf%C3%A9.pdf",
    ]
    assert count_matches(site, *({"subject": subject} for subject in subjects)) == [1, 2, 1, 1, 0]


def test_goals_funnels_and_journeys_accept_every_spelling_and_pattern(create_site):
    site = create_site(*RECORDS)
    expected_counts = {
        "https://example.com/priv%C3%A9/merci?x=1": 1,
        "/prive\u0301/*": 1,
        "/priv%C3%A9/m*": 1,
        "/u/*/reset/*": 1,
        "/u/*/*/reset/x": 1,
        "/u/*": 2,
        "/*/c": 1,
        "/pr*é/merci": 1,
        "/a%41": 1,
        "/what%3F": 1,
    }
    assert site.goals(*expected_counts)["conversions"].tolist() == list(expected_counts.values())
    funnel = site.funnel("/priv%C3%A9/merci", "/u/*/reset/*")
    assert get_rows(funnel, "step", "visits") == [("/privé/merci", 1), ("/u/*/reset/*", 1)]
    journeys = site.journeys("https://example.com/priv%C3%A9/merci")
    assert ("/privé/merci", "/u/7/reset/x", 1) in get_rows(journeys, "path", "next_path", "views")


def test_settings_accept_every_spelling_and_pattern(create_site):
    site = create_site(
        *RECORDS,
        make_view("i", "/from-payment", referrer="eu.pay.example"),
        make_view("j", "/from-forum", referrer="m.forum.example"),
        make_view("k", "/office", address="192.0.2.1"),
        make_view("l", "/fr/ch%C3%A9rcher/all?q=rain"),
        make_view("m", "/other?q=snow"),
        make_beacon("m", "signup", beacon_path="/%C3%A9v"),
        hosts=["*.Example.com", "https://www.MÜNCHEN.example./"],
        own_hosts="*.pay.example",
        ignore_paths=["https://example.com/priv%C3%A9/*", "/u/*/reset/*"],
        ignore_addresses="::ffff:192.0.2.1",
        channels={"social": "*.forum.example"},
        search_paths="/*/che\u0301rcher",
        beacon_path="https://example.com/%C3%A9v",
    )
    channels = dict(get_rows(site.explore("views", by=["path", "channel"]), "path", "channel"))
    assert {path for path in channels if not path.startswith(("/from", "/fr/", "/other"))} == {
        *("/u/7/8/reset/x", "/100%", "/a%41", "/tags/c", "/what?", "//tags/c")
    }
    assert (channels["/from-payment"], channels["/from-forum"]) == ("Direct", "Social")
    assert get_only_row(site.searches(), "term") == "rain"
    assert get_only_row(site.beacon_events(), "event") == "signup"


def test_search_param_matches_its_escaped_names(create_site):
    records = [make_view("a", "/?filter%5Bq%5D=rain"), make_view("b", "/?filter[q]=rain")]
    assert get_rows(create_site(*records, search_param="filter[q]").searches(), "term", "searches") == [("rain", 2)]


def test_own_hosts_is_normalized_under_rainlytics_rules(create_site):
    records = [make_view("a", referrer="www.pay.example"), make_view("b", referrer="t.co")]
    site = create_site(*records, rules="rainlytics", own_hosts="www.pay.example")
    assert get_only_row(site.referrers(), "referrer") == "t.co"


def test_hosts_setting_that_matches_nothing_has_a_note(create_site):
    site = create_site(*RECORDS, hosts="exmaple.com")
    result = site.overview()
    (note,) = result.rl.notes
    assert get_only_row(result, "views") == 0
    assert "'exmaple.com' in the hosts setting" in note
    assert ("Nearest value: 'example.com'" in note) != site.capabilities.is_metered


def test_group_that_matches_nothing_has_a_note(create_site):
    site = create_site(*RECORDS[:2]).with_dimension(
        "section", path={"Private": rl.starts_with("/priv%C3%A9/"), "Reset": "/u/7/rest/x"}
    )
    result = site.explore("views", by="section")
    assert get_rows(result) == [("Other", 1), ("Private", 1)]
    (note,) = (note for note in result.rl.notes if "group" in note)
    assert "'Reset' of section" in note
    assert ("Nearest values: '/u/7/reset/x'" in note) != site.capabilities.is_metered
    assert site.where(section="private").explore("views", by="section").rl.notes == []


def test_day_without_hosts_is_missing_if_hosts_is_set(create_site):
    site = create_site(
        make_view("a", "/", "2026-09-01 12:00"),
        make_view("a", "/", "2026-09-02 12:00", host=None),
        make_view("a", "/", "2026-09-03 12:00"),
        hosts="example.com",
    )
    days = site.during("2026-09-01", "2026-09-03").trend("views")
    assert get_rows(days, "views") == [(1,), (None,), (1,)]
    compared = site.during("2026-09-03").overview(compare=True)
    assert get_only_row(compared, "views", "views_previous", "views_change") == (1, None, None)
    for result in (days, compared):
        assert sum("x-host-header" in note for note in result.rl.notes) == 1


@pytest.mark.parametrize("pattern", ["/checkout?step=done", "/#/thanks", "/a/**/b", r"/a/\d+"])
def test_goal_pattern_that_can_never_match_is_an_error(demo, pattern):
    with pytest.raises(rl.QuestionError, match="The pattern"):
        demo.conversions(pattern)


def test_goal_matches_a_path_with_an_escaped_control_character(create_site):
    site = create_site(make_view("a", "/a%1Bb"))
    (path,) = site.pageviews()["path"]
    assert site.conversions(path)["converted"].tolist() == [1]
