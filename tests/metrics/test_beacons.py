from tests.logs import encode_uri_component, get_only_row, get_rows, make_beacon, make_request, make_view, to_epoch_ms

MESSAGE = "x;y,z 9% 2+2 ü"


def test_both_protocols_preserve_every_field(create_site):
    fields = {"e": "crash", "p": "/%E9%9B%A8/", "n": "-12.5", "s": "SKU,7", "m": MESSAGE}
    protocol_1_query = "&".join(f"{name}={encode_uri_component(value)}" for name, value in fields.items())
    site = create_site(
        make_request("a", f"/_rainlytics?v=1&{protocol_1_query}", status=204), make_beacon("b", tuple(fields.values()))
    )
    assert get_rows(site.events(), "event", "path", "value", "subject", "message") == 2 * [
        ("crash", "/雨/", -12.5, "SKU,7", MESSAGE)
    ]


def test_batch_expands_to_events_and_drops_unnamed_ones(create_site):
    site = create_site(
        make_beacon("a", ("", "/x"), ("lcp", "/", 2400), ("cls", "/", 0.02), ("lcp", "/", 9, "", "", "extra"))
    )
    assert get_rows(site.beacon_events()) == [("/", "lcp", 2, 1, 0), ("/", "cls", 1, 1, 0)]


def test_events_require_a_known_protocol_and_the_beacon_path(create_site):
    site = create_site(
        make_request("a", "/main.js?v=3&e=x", type="text/javascript"),
        make_request("a", "/_rainlytics?v=3&e=x", status=204),
        make_request("a", "/_rainlytics?v=1&e=x", method="POST", status=204),
        make_request("a", "/_rainlytics-notes?v=1&e=x", status=204),
        make_request("a", "/_rainlytics?e=x"),
    )
    events = site.beacon_events()
    assert events.empty
    assert any("No beacon events" in note for note in events.rl.notes)
    assert get_only_row(site.overview(), "views") == 0


def test_beacon_path_is_configurable(create_site):
    site = create_site(make_beacon("a", "here", beacon_path="/_m"), make_beacon("a", "there"), beacon_path="/_m")
    assert get_rows(site.beacon_events(), "event") == [("here",)]
    assert get_only_row(site.status_codes(), "responses") == 1


def test_identical_events_are_capped_at_60_per_hour(create_site):
    flood = [make_beacon("a", ("vote", "/", 1), timestamp=to_epoch_ms("09:00") + 1000 * second) for second in range(61)]
    site = create_site(*flood, make_beacon("a", ("vote", "/", 1), timestamp="10:00"), make_view("a"))
    assert get_only_row(site.beacon_events(), "events", "visitors", "capped") == (61, 1, 1)
    assert get_only_row(site.overview(), "custom_events", "value") == (61, 61)
    assert get_only_row(site.conversions("vote"), "conversions") == 61


def test_cap_applies_per_visitor_page_and_event_name(create_site):
    site = create_site(
        *(make_beacon(client, *[(name, page)] * 70) for client in "ab" for name in "xy" for page in ("/1", "/2"))
    )
    assert site.beacon_events().rl.total == {"events": 480, "visitors": 2, "capped": 80}


def test_non_finite_and_malformed_values_are_ignored(create_site):
    values = ["5", "-2", "1e2", "NaN", "Infinity", "1e999", "1.7e308", "1.7e308", "12px", "0x10", " 7", ""]
    site = create_site(make_beacon("a", *(("buy", "/", value) for value in values)))
    assert get_only_row(site.overview(), "custom_events", "value") == (len(values), 103)


def test_visitors_are_event_senders_when_grouped_or_filtered_by_event(create_site):
    site = create_site(
        make_view("reader"), make_beacon("buyer", ("buy", "/", 5, "hat")), make_beacon("buyer", ("buy", "/", 7, "hat"))
    )
    assert get_rows(site.explore("visitors", "custom_events", "value", by="event")) == [("buy", 1, 2, 12)]
    assert get_only_row(site.where(subject="hat").overview(), "visitors", "views") == (1, 0)
