"""Web vitals, JavaScript errors and the totals of custom events."""

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.logs import IPHONE, get_only_row, get_rows, make_beacon, make_view, to_epoch_ms


def make_samples(name, *values, page="/", client="a", **options):
    return make_beacon(client, *((name, page, value) for value in values), **options)


def test_percentile_uses_the_nearest_rank(create_site):
    site = create_site(make_samples("lcp", 400, 100, 300, 200), make_samples("fcp", 10, 20, 30, 40, 50))
    vitals = site.where(event=["lcp", "fcp"]).web_vitals()
    assert get_rows(vitals, "vital", "p75", "samples") == [("fcp", 40, 5), ("lcp", 300, 4)]
    assert vitals.rl.additive == {"p75": False, "samples": True}
    assert pd.isna(vitals.rl.total["p75"])


def test_vital_without_samples_is_not_reported(create_site):
    site = create_site(make_samples("lcp", 0), make_samples("cls", 0), make_samples("inp", -1, "NaN", "slow", ""))
    unreported = [(name, None, 0, "not reported") for name in ("fcp", "inp", "lcp", "ttfb")]
    assert get_rows(site.web_vitals()) == [("cls", 0, 1, "good"), *unreported]


def test_each_threshold_belongs_to_the_better_rating(create_site):
    limits = {"lcp": (2500, 4000), "inp": (200, 500), "cls": (0.1, 0.25), "fcp": (1800, 3000), "ttfb": (800, 1800)}
    site = create_site(
        *(
            make_samples(name, value, page=f"/{index}")
            for name, (good, poor) in limits.items()
            for index, value in enumerate([good, good + 0.001, poor, poor + 0.001])
        )
    )
    expected = ["good", "needs improvement", "needs improvement", "poor"]
    assert site.web_vitals(by="path")["rating"].tolist() == [rating for rating in expected for _ in limits]


def test_vitals_by_device_compared_with_the_previous_day(create_site):
    site = create_site(
        make_samples("lcp", 1000),
        make_samples("lcp", 4500, client="b", agent=IPHONE),
        make_samples("lcp", 3000, client="b", agent=IPHONE, timestamp="2026-08-31 12:00"),
    )
    vitals = site.during("2026-09-01").web_vitals(by="device", compare=True)
    assert get_rows(vitals, "device", "rating", "p75_change") == [("Desktop", "good", None), ("Mobile", "poor", 50)]
    assert vitals.rl.total["p75"] == 4500


def test_limit_keeps_the_pages_with_most_samples(create_site):
    site = create_site(
        make_samples("lcp", 1, page="/a"), make_samples("lcp", 1, 2, page="/b"), make_samples("cls", 0, page="/b")
    )
    vitals = site.web_vitals(by="path", limit=1)
    assert get_rows(vitals, "path", "vital") == [("/b", "cls"), ("/b", "lcp")]
    assert vitals.rl.total["samples"] == 4


def test_vitals_and_errors_are_capped(create_site):
    site = create_site(make_beacon("a", *[("lcp", "/", 9000), ("error", "/")] * 70))
    assert (
        get_only_row(site.where(event="lcp").web_vitals(), "samples")
        == get_only_row(site.javascript_errors(), "errors")
        == 60
    )


def test_query_strings_are_removed_from_urls_in_messages(create_site):
    messages = ["failed: /reset?k7Qx9 (403)", "failed: /reset?token=k7Qx9 (403)", "failed: /reset#token=k7Qx9 (403)"]
    site = create_site(
        make_beacon("a", *(("error", "/", "", "", message) for message in [*messages, "on/off? neither"]))
    )
    assert get_rows(site.javascript_errors(), "message", "errors") == [
        ("failed: /reset (403)", 3),
        ("on/off? neither", 1),
    ]


def test_errors_and_rejections_are_grouped_by_page_and_message(create_site):
    site = create_site(
        make_beacon("a", ("error", "/", "", "", "x is null"), ("rejection", "/", "", "", "x is null")),
        make_beacon("b", ("error", "/b", "", "", "x is null"), ("error", "/", "", "", "no user ann@mail.example")),
    )
    errors = site.javascript_errors()
    assert get_rows(errors) == [("/", "x is null", 2, 1), ("/", "no user [email]", 1, 1), ("/b", "x is null", 1, 1)]
    assert errors.rl.total == {"errors": 4, "visitors": 2}


def test_totals_cover_custom_events_that_carry_a_value(create_site):
    reserved = [(name, "/", 50, "x") for name in ("inp", "engagement", "search", "route")]
    site = create_site(
        make_samples("buy", 5, -2, "NaN", ""), make_samples("tip", 9), make_beacon("a", "signup", *reserved)
    )
    assert get_rows(site.beacon_totals()) == [("tip", 1, 9), ("buy", 3, 3)]


def test_totals_are_capped_per_visitor_event_name_and_utc_hour(create_site):
    flood = [
        make_samples("buy", 1, page=f"/{minute % 2}", timestamp=to_epoch_ms("09:00") + 50_000 * minute)
        for minute in range(70)
    ]
    site = create_site(
        *flood, make_samples("buy", 100, timestamp="10:00"), make_samples("buy", 1000, client="b", timestamp="09:59")
    )
    assert get_rows(site.beacon_totals()) == [("buy", 62, 1160)]
    # The cap is applied before the period and the filters, so the last ten events are always excluded.
    assert get_only_row(site.during("2026-09-01 09:30", "2026-09-01 09:59").beacon_totals(), "events") == 24
    assert get_only_row(site.where(path="/0").beacon_totals(), "events") == 30


@pytest.mark.parametrize("helper", ["web_vitals", "javascript_errors", "beacon_totals"])
def test_missing_events_add_a_note_and_missing_addresses_raise(create_site, helper):
    assert any("beacon" in note for note in getattr(create_site(make_view("a")), helper)().rl.notes)
    with pytest.raises(rl.MissingFieldError, match="c-ip"):
        getattr(create_site(make_view("a", address=None)), helper)()
