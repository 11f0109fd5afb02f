import pytest

import rainlytics_nb as rl
from tests.logs import GOOGLEBOT, get_only_row, get_rows, make_beacon, make_request, make_view


def test_each_status_has_an_outcome(create_site):
    statuses = [0, 200, 206, 301, 304, 403, 404, 503]
    site = create_site(*(make_request("a", status=status) for status in statuses), make_beacon("a", "signup"))
    assert site.status_codes()["outcome"].tolist() == [
        *("abandoned", "answered", "answered", "redirected", "answered", "refused or bad", "not found", "server error")
    ]


def test_hit_ratio_counts_only_hits_and_misses(create_site):
    results = ["Hit", "Hit", "RefreshHit", "Miss", "Error", "Redirect"]
    site = create_site(
        *(make_request("a", "/app.js", type="text/javascript", result=result) for result in results),
        make_view("crawler", result="Miss", agent=GOOGLEBOT),
        make_beacon("a", "signup", result="Miss"),
    )
    assert get_rows(site.cache_hit_ratio()) == [(3, 1, 75)]
    assert get_rows(site.where(include_bots=True).cache_hit_ratio()) == [(3, 2, 60)]


def test_total_ratio_is_recomputed_and_an_empty_day_is_null(create_site):
    last_day = "2026-09-03 12:00"
    site = create_site(
        make_view("a", result="Miss"),
        make_view("a", timestamp=last_day),
        make_view("b", timestamp=last_day),
        make_view("c", timestamp=last_day),
    )
    daily = site.cache_hit_ratio(by="day")
    assert get_rows(daily, "hits", "misses", "hit_percent") == [(0, 1, 0), (0, 0, None), (3, 0, 100)]
    assert daily.rl.total["hit_percent"] == 75
    with pytest.raises(rl.NonAdditiveError):
        daily["hit_percent"].sum()


def test_server_times_cover_only_pages_with_status_200(create_site):
    site = create_site(
        *(make_view(str(ms), time_taken=ms / 1000) for ms in range(1, 21)),
        make_view("a", result="Miss", time_taken=1.001),
        make_view("a", result="LambdaGeneratedResponse", time_taken=0.05),
        make_view("a", status=304, time_taken=9),
        make_view("a", status=500, time_taken=9),
        make_view("a", method="POST", time_taken=9),
        make_request("a", "/app.js", type="text/javascript", time_taken=9),
        make_view("a", time_taken="-"),
    )
    times = site.server_times()
    assert get_rows(times) == [("hit", 20, 10.5, 10, 19, 20), ("miss", 1, *[1001] * 4), ("other", 1, *[50] * 4)]
    assert (times.rl.total["pages"], times.rl.total["p95_ms"]) == (22, 50)


def test_server_metrics_require_no_address_but_times_require_time_taken(create_site):
    site = create_site(make_view("a", address=None))
    assert get_only_row(site.cache_hit_ratio(), "hit_percent") == 100
    with pytest.raises(rl.MissingFieldError, match="time-taken"):
        site.server_times()
