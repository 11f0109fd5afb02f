"""When a rule fires, and when it is suppressed."""

import time

import boto3
import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.alerts.config_files import make_rule, write_config
from tests.aws.environment import run_local_aws
from tests.logs import get_only_row, get_rows, make_request, make_view, to_epoch_ms, write_delivery


def make_views_every_minute(first, last):
    return [make_view("bo", f"/{time_ms}", time_ms) for time_ms in range(to_epoch_ms(first), to_epoch_ms(last), 60_000)]


def make_server_errors(*timestamps):
    return [make_request("bo", "/", timestamp, status=503) for timestamp in timestamps]


def test_count_equal_to_threshold_does_not_fire(project):
    project.configure(a=make_rule(above=0), b=make_rule(above=1), c=make_rule(below=1), d=make_rule(below=2))
    assert project.open_alerts().check()["outcome"].tolist() == ["fired", "ok", "ok", "fired"]


def test_default_delay_covers_the_slowest_measured_delivery(project):
    project.write_logs(*make_views_every_minute("13:00", "13:23:47"))
    project.configure(quiet=make_rule("views", below=5))
    result = project.open_alerts("13:30").check()
    assert get_only_row(result, "outcome", "count", "window_end") == ("ok", 5, pd.Timestamp("2026-09-01 13:20Z"))


def test_delay_moves_the_window(project):
    project.write_logs(*make_views_every_minute("13:00", "13:30"))
    project.configure(delay="1h", quiet=make_rule("views", below=5))
    assert get_only_row(project.open_alerts("14:30").check(), "outcome", "count") == ("ok", 5)


def test_continuing_outage_fires_once(project):
    project.write_logs(*make_server_errors(*range(to_epoch_ms("12:03"), to_epoch_ms("13:00"), 60_000)))
    project.configure(errors=make_rule(cooldown="30m"))
    assert project.check_outcomes("12:15", "12:16", "12:44", "12:45") == [
        "fired",
        "cooling down",
        "cooling down",
        "already reported",
    ]


def test_repeated_window_fires_once_with_zero_cooldown(project):
    project.configure(quiet=make_rule("views", below=1, cooldown="0m"))
    assert project.check_outcomes("12:15:01", "12:15:59", "12:16") == ["fired", "already reported", "already reported"]


def test_burst_fires_once_while_it_stays_in_the_window(project):
    project.configure(errors=make_rule(window="2h", cooldown="5m"))
    assert project.check_outcomes("12:15", "12:22", "13:10") == ["fired", "already reported", "already reported"]
    project.write_logs(*make_server_errors("13:05"))
    assert project.check_outcomes("13:20") == ["fired"]


def test_later_check_of_an_older_window_does_not_fire(project):
    project.configure(errors=make_rule(cooldown="0m"), quiet=make_rule("views", below=1))
    project.open_alerts("12:16").check()
    assert project.open_alerts("12:15").check()["outcome"].tolist() == ["already reported", "cooling down"]


def test_check_with_a_future_clock_does_not_suppress_the_rule(project):
    project.configure(quiet=make_rule("views", below=1))
    assert project.check_outcomes("2026-12-01", "12:15") == ["no logs", "fired"]


def test_time_before_the_logs_begin_is_unknown_not_zero(project):
    project.configure(quiet=make_rule("views", "1d", below=100), errors=make_rule(window="1d"))
    assert get_rows(project.open_alerts().check(), "outcome", "count") == [("nothing to measure", None), ("fired", 1)]


def test_check_rereads_the_clock_logs_and_config(project, monkeypatch):
    project.configure(errors=make_rule(above=5))
    alerts = rl.logs(project.log_directory, config=project.config_path).alerts
    monkeypatch.setattr(time, "time", lambda: to_epoch_ms("12:15:30") / 1000)
    assert get_only_row(alerts.check(), "outcome", "count", "window_end") == (
        "ok",
        1,
        pd.Timestamp("2026-09-01 12:05Z"),
    )
    project.write_logs(*make_server_errors("12:03"))
    project.configure(errors=make_rule(above=1))
    assert get_only_row(alerts.check(), "outcome", "count") == ("fired", 2)


def test_period_and_filters_do_not_apply_to_alerts(project):
    project.configure(errors=make_rule())
    site = rl.logs(project.log_directory, config=project.config_path, now="2026-09-01 12:15")
    assert get_only_row(site.during("2025").where(country="FR").alerts.check(), "count") == 1


def test_relative_and_absolute_source_paths_share_a_cooldown(project, monkeypatch):
    project.configure(errors=make_rule(), history=None)
    assert project.check_outcomes("12:15") == ["fired"]
    monkeypatch.chdir(project.directory)
    assert get_only_row(rl.logs("logs/", now="2026-09-01 12:15").alerts.check(), "outcome") == "cooling down"


def test_sites_share_a_rule_but_not_its_firings(project):
    project.write_logs(make_request("bo", "/", "12:01", status=500, host="shop.example"))
    sites = {
        "blog": {"source": "logs", "hosts": "example.com"},
        "shop": {"source": "logs", "hosts": "shop.example"},
        "all": {"source": "logs", "alerts": {"errors": make_rule(above=1, severity="critical")}},
    }
    config = write_config(project.directory, now="2026-09-01 12:15", alerts={"errors": make_rule()}, sites=sites)
    site_alerts = [rl.open(name, config=config).alerts for name in sites]
    assert [get_only_row(alerts.check(), "outcome") for alerts in site_alerts] == ["fired"] * 3
    assert site_alerts[0].mark_seen() == 1
    assert [get_only_row(alerts.history(), "id", "count", "severity", "seen") for alerts in site_alerts] == [
        (1, 1, "warning", True),
        (2, 1, "warning", False),
        (3, 2, "critical", False),
    ]


def test_check_without_rules_explains_how_to_add_them(project):
    alerts = rl.logs(project.log_directory, config=False).alerts
    assert "[alerts.errors]" in alerts.check().rl.notes[0]
    assert [len(table) for table in (alerts.check(), alerts.rules(), alerts.history())] == [0, 0, 0]


@pytest.mark.parametrize(("now", "expected_counts"), [("2026-09-01 12:15", [2, 1]), ("2026-09-20", [None, None])])
def test_check_lists_s3_again_and_detects_stopped_logs(project, now, expected_counts):
    bucket = f"watched-{now[:10]}"

    def upload_logs(directory):
        for path in directory.rglob("*.gz"):
            s3.upload_file(path, bucket, path.relative_to(directory).as_posix().replace("part-", f"{directory.name}-"))

    project.configure(errors=make_rule(), quiet=make_rule("views", below=1))
    with run_local_aws():
        s3 = boto3.Session().client("s3", "us-east-1")
        s3.create_bucket(Bucket=bucket)
        upload_logs(project.log_directory)
        site = rl.logs(f"s3://{bucket}/", config=project.config_path, now=now, cache=False)
        site.alerts.check()
        upload_logs(
            write_delivery(project.directory / "later", [*make_server_errors("12:03"), make_view("cy", "/", "12:04")])
        )
        assert [count for (count,) in get_rows(site.alerts.check(), "count")] == expected_counts
        assert get_only_row(site.live(), "views", "until") == (1, pd.Timestamp("2026-09-01 12:04Z"))


def test_legacy_logs_have_a_default_delay_of_one_hour(project):
    lines = "".join(f"2026-09-01\t13:{minute:02}:00\t192.0.2.1\tGET\t/{minute}\t200\n" for minute in range(30))
    (project.log_directory / "legacy.log").write_text(
        f"#Fields: date time c-ip cs-method cs-uri-stem sc-status\n{lines}"
    )
    project.configure(quiet=make_rule("views", below=5))
    result = project.open_alerts("14:30").check()
    assert get_only_row(result, "outcome", "window_end") == ("ok", pd.Timestamp("2026-09-01 13:30Z"))
