"""The metric of each alert rule. A check at 12:15 with a five-minute window covers 12:00 to 12:05."""

import pytest

from tests.alerts.config_files import make_rule, write_config
from tests.logs import GOOGLEBOT, get_only_row, get_rows, make_beacon, make_request, make_view


@pytest.fixture
def check_alerts(create_site, tmp_path):
    def check(records, now="2026-09-01 12:15", settings=None, **rules):
        config = write_config(tmp_path, alerts=rules)
        return create_site(*records, config=config, now=now, **settings or {}).alerts.check()

    return check


def get_counts(result):
    return dict(get_rows(result, "alert", "count"))


def test_people_metrics_share_one_query(check_alerts):
    records = [
        make_view("early", "/", "11:59:59.999"),
        make_view("ana", "/", "12:00"),
        make_view("ana", "/", "12:00:01"),
        make_view("ana", "/search?q=gone", "12:01"),
        make_beacon("ana", ("search", "/search", 0, "gone"), timestamp="12:01:01"),
        make_beacon("bo", ("search", "/", 3, "rain"), timestamp="12:02"),
        make_beacon("cy", ("lcp", "/", 900), timestamp="12:03"),
        make_view("di", "/search?q=last", "12:04:59"),
        make_beacon("di", ("search", "/search", 0, "last"), timestamp="12:05:01"),
        make_view("bot", "/", "12:03", agent=GOOGLEBOT),
        make_view("late", "/", "12:05"),
    ]
    alert_rules = {name: make_rule(name) for name in ("views", "visitors", "found_nothing")}
    result = check_alerts(records, **alert_rules, longer=make_rule("views", "1h"))
    assert get_counts(result) == {"views": 3, "visitors": 4, "found_nothing": 2, "longer": 4}
    # The other query finds the minutes that have logs.
    assert result.rl.sql.count(";\n\nWITH") == 1


def test_server_metrics_include_bots_and_exclude_beacons_and_ignored_addresses(check_alerts):
    statuses = (403, 429, 429, 202, 405, 500, 502, 503, 599, 404, 401, 410, 0)
    records = [
        *(make_request("bot", "/", "12:01", status=status, agent=GOOGLEBOT, time_taken=9) for status in statuses),
        make_view("ana", "/", "12:02", time_taken=0.1),
        make_view("bot", "/", "12:02", time_taken=0.201, agent=GOOGLEBOT),
        make_request("ana", "/a.css", "12:02", type="text/css", time_taken=9),
        make_beacon("ana", "signup", timestamp="12:03", status=503, time_taken=9),
        make_request("me", "/", "12:03", status=404, address="192.0.2.1", time_taken=9),
    ]
    expected = {"refusals": 3, "challenges": 2, "server_errors": 4, "not_found": 1, "server_ms": 150.5}
    rules = {name: make_rule(name) for name in expected}
    result = check_alerts(records, settings={"ignore_addresses": "192.0.2.1"}, **rules, views=make_rule("views"))
    assert get_counts(result) == expected | {"views": 1}
    assert result.rl.sql.count(";\n\nWITH") == 1


def test_window_without_samples_has_no_count_and_does_not_fire(check_alerts):
    records = [
        make_view("ana", "/", "10:00", time_taken=1),
        make_beacon("bo", ("search", "/", "", "rain"), time_taken=1),
    ]
    rules = {
        "fast": make_rule("server_ms", below=5),
        "slow": make_rule("server_ms"),
        "lost": make_rule("found_nothing", below=1),
    }
    assert get_rows(check_alerts(records, **rules), "outcome", "count") == [("nothing to measure", None)] * 3


@pytest.mark.parametrize("now", ["2026-09-01 12:16", "2026-10-20"])
def test_rules_report_logs_that_have_stopped(check_alerts, now):
    rules = {"quiet": make_rule("views", below=1), "errors": make_rule(), "slow": make_rule("server_ms", above=5000)}
    result = check_alerts([make_view("ana", time_taken=1)], now, **rules)
    assert get_rows(result, "outcome", "count") == [("no logs", None)] * 3


def test_visitors_are_distinct_in_each_sliding_window(check_alerts):
    # The last window with three visitors ends at 11:26. Ana has one gap as long as the window, and one longer.
    times = {
        "ana": ["11:10", "11:15", "11:21", "11:21:30"],
        "bo": ["11:14", "11:24"],
        "cy": ["11:19", "11:22", "11:30"],
    }
    records = [make_view(name, f"/{time}", time) for name in times for time in times[name]]
    result = check_alerts(records, three=make_rule("visitors", above=2), four=make_rule("visitors", "10m", above=3))
    assert get_rows(result, "fired", "count") == [(True, 3), (False, None)]
    assert f"{result['window_end'][0]:%H:%M}" == "11:26"


def test_one_day_window_counts_a_visitor_once_across_midnight(check_alerts):
    records = [
        make_view("bo", timestamp="12:04"),
        make_view("ana", timestamp="23:00"),
        make_view("ana", timestamp="2026-09-02 09:00"),
    ]
    result = check_alerts(
        records, "2026-09-02 12:15", views=make_rule("views", "1d"), visitors=make_rule("visitors", "1d")
    )
    assert get_counts(result) == {"views": 2, "visitors": 1}


def test_missing_field_disables_only_the_rule_that_requires_it(check_alerts, caplog):
    result = check_alerts([make_view("ana")], slow=make_rule("server_ms", below=5), busy=make_rule("views"))
    assert result["outcome"].tolist() == ["missing field", "fired"]
    assert "time-taken" in get_only_row(result.head(1), "note")
    assert "'slow'" in caplog.text


def test_hosts_setting_disables_rules_if_the_logs_have_no_viewer_host(check_alerts):
    result = check_alerts([make_view("ana", host=None)], settings={"hosts": "example.com"}, busy=make_rule("views"))
    assert result["outcome"].tolist() == ["missing field"]
    assert "x-host-header" in get_only_row(result, "note")


def test_distribution_domain_in_hosts_needs_no_viewer_host(check_alerts):
    record = make_view("ana", host=None) | {"cs(Host)": "d111111abcdef8.cloudfront.net"}
    result = check_alerts([record], settings={"hosts": record["cs(Host)"]}, busy=make_rule("views"))
    assert result["outcome"].tolist() == ["fired"]
