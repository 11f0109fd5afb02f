import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_beacon, make_request, make_view, to_epoch_ms


def get_start_times(site):
    return [f"{time:%d %H:%M}" for time in site.visits()["time"]]


def test_unordered_records_form_one_visit(create_site):
    assert get_start_times(
        create_site(*(make_view("a", timestamp=timestamp) for timestamp in ("10:40", "10:00", "10:20")))
    ) == ["01 10:00"]


def test_gap_of_exactly_thirty_minutes_starts_a_visit(create_site):
    site = create_site(
        *(make_view("a", timestamp=timestamp) for timestamp in ("09:00", "09:29:59.999", "09:59:59.999"))
    )
    assert get_start_times(site) == ["01 09:00", "01 09:59"]


def test_passive_events_never_start_extend_or_unbounce_a_visit(create_site):
    site = create_site(
        make_view("a", timestamp="09:00", referrer="t.co"),
        make_beacon("a", ("engagement", "/", 80, 40), ("error", "/"), timestamp="09:20"),
        make_view("a", timestamp="09:40"),
        make_beacon("b", ("lcp", "/", 900)),
    )
    assert get_only_row(site.overview(), "visits", "bounce_percent", "visit_seconds") == (2, 100, None)
    assert get_rows(site.where(channel="Social").beacon_events(), "event") == [("engagement",), ("error",)]


def test_visit_crosses_one_midnight_and_is_split_at_each_later_one(create_site):
    every_20_minutes = range(to_epoch_ms("23:00"), to_epoch_ms("2026-09-05 00:30"), 20 * 60_000)
    site = create_site(*(make_view("a", timestamp=timestamp) for timestamp in every_20_minutes))
    assert get_start_times(site) == ["01 23:00", "03 00:00", "04 00:00", "05 00:00"]
    assert site.visits()["visit_views"].tolist() == [75, 72, 72, 2]


def test_visit_duration_requires_two_requests(create_site):
    site = create_site(
        make_beacon("batch", "route", "signup", timestamp="09:00"),
        make_view("quick", "/1", "09:00"),
        make_view("quick", "/2", "09:00"),
        make_view("slow", "/1", "09:00"),
        make_view("slow", "/2", "09:01"),
    )
    assert get_only_row(site.overview(), "visits", "bounce_percent", "visit_seconds") == (3, 0, 30)


def test_externally_referred_view_is_first_within_a_second(create_site):
    site = create_site(make_view("a", "/a", referrer="example.com"), make_view("a", "/z", referrer="duckduckgo.com"))
    assert get_only_row(site.visits(), "landing_page", "exit_page", "channel") == ("/z", "/a", "Organic search")


def test_direct_view_precedes_an_internally_referred_view_within_a_second(create_site):
    site = create_site(make_view("a", "/a", referrer="example.com"), make_view("a", "/z"))
    assert get_only_row(site.visits(), "landing_page", "exit_page") == ("/z", "/a")


def test_visit_country_is_the_first_known_country(create_site):
    site = create_site(
        *(make_view("a", timestamp=f"09:0{index}", country=code) for index, code in enumerate(["-", "IE", "GB"]))
    )
    assert get_rows(site.explore("views", "visits", by="country")) == [("IE", 3, 1)]


def test_visit_takes_its_source_from_its_first_view(create_site):
    site = create_site(
        make_beacon("a", ("signup", "/form"), timestamp="09:00"),
        make_view("a", "/b?utm_source=letter", "09:01", referrer="mail.google.com"),
        make_view("a", "/c?utm_source=other&utm_medium=cpc", "09:02", referrer="t.co"),
        make_request("b", "/guide.pdf", "10:00", type="application/pdf", referrer="www.bing.com"),
    )
    assert get_rows(site.visits(), "landing_page", "exit_page", "channel", "utm_source", "utm_medium", "has_event") == [
        ("/form", "/c", "Email", "letter", None, True),
        ("/guide.pdf", None, "Organic search", None, None, False),
    ]


def test_channels_match_whole_domain_labels(create_site):
    expected = {
        "mail.google.com": "Email",
        "www.cnet.com": "Referral",
        "www.example.com": "Direct",
        "shop.example.net": "Direct",
        "docs.google.com": "Referral",
        "google.evil.example": "Referral",
        "notgoogle.com": "Referral",
        "www.google.co.uk": "Organic search",
        "WWW.Google.COM.AU": "Organic search",
        "uk.search.yahoo.com": "Organic search",
        "android-app://com.google.android.googlequicksearchbox/": "Organic search",
        "android-app://com.google.android.gm/": "Email",
        "gemini.google.com": "AI assistants",
        "https://user:secret@app.slack.com:443/x": "Workplace apps",
        "l.facebook.com": "Social",
        "forum.example.org": "Community",
    }
    site = create_site(
        *(make_view(referrer, f"/{index:02}", referrer=referrer) for index, referrer in enumerate(expected)),
        own_hosts="shop.example.net",
        channels={"Community": ["example.org"]},
    )
    assert site.explore("views", by=["path", "channel"])["channel"].tolist() == list(expected.values())


def test_searches_and_downloads_are_events_of_their_visit(create_site):
    audio_options = {"status": 206, "type": "audio/mpeg"}
    site = create_site(
        make_view("searcher", "/find?q=+Rain+Gauge", "09:00:00"),
        make_beacon("searcher", ("search", "/find", 3, "rain gauge"), timestamp="09:00:01"),
        make_view("private", "/find?q=order+12345", "10:00"),
        *(
            make_request("listener", "/talk.mp3", timestamp, **audio_options)
            for timestamp in ("11:00", "11:05", "11:10", "12:00")
        ),
        make_request("resizer", "/image?q=75", "13:00", type="image/webp"),
        make_beacon("leaver", ("outbound", "/", "", "https://me:pw@Else.example:8/p?token=1#x"), timestamp="14:00"),
        make_beacon("leaver", ("download", "/", "", "https://www.example.com/a%20b.zip?key=1"), timestamp="14:01"),
    )
    assert get_rows(site.events(), "kind", "subject") == [
        ("view", None),
        ("search", "rain gauge"),
        ("view", None),
        ("search", "[hidden]"),
        ("download", "/talk.mp3"),
        ("download", "/talk.mp3"),
        ("outbound", "else.example/p"),
        ("download", "/a b.zip"),
    ]
    assert site.visits()["visit_events"].tolist() == [2, 2, 1, 1, 2]


def test_numeric_dimension_is_sorted_by_value(create_site):
    lengths = {"a": 10, "b": 2, "c": 2, "d": 1}
    site = create_site(
        *(make_view(client, f"/{page}", f"09:{page:02}") for client, pages in lengths.items() for page in range(pages))
    )
    assert get_rows(site.explore("visits", by="visit_views")) == [(1, 1), (2, 2), (10, 1)]
    assert get_only_row(site.where(visit_views=rl.at_least(2), visit_length=rl.at_most(60)).overview(), "visits") == 2


def test_visit_measures_by_an_event_dimension_are_rejected_or_null(create_site):
    site = create_site(make_view("a"))
    with pytest.raises(rl.QuestionError, match=r"path.*landing_page"):
        site.explore("bounce_percent", by="path")
    with pytest.raises(rl.QuestionError, match="path"):
        site.where(path="/").visits()
    overview = site.where(path="/").overview()
    assert get_only_row(overview, "views", "visits") == (1, None)
    assert any("no one path" in note for note in overview.rl.notes)
