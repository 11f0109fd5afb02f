"""Logs that arrive late, out of order or not at all, and checks at irregular times."""

import random
import re
import time

import boto3
import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.base import EngineCapabilities, Estimate
from rainlytics_nb.engines.duckdb.loader import LogsEngine
from rainlytics_nb.periods import DAY_MS, HOUR_MS, MINUTE_MS
from tests.alerts.config_files import make_rule
from tests.aws.environment import run_local_aws
from tests.logs import DAY, get_only_row, make_request, make_view, to_epoch_ms, write_delivery


def make_traffic(start, end, interval_minutes=1, status=200):
    times = range(to_epoch_ms(start), to_epoch_ms(end), interval_minutes * MINUTE_MS)
    return [make_request("bo", f"/{time_ms}", time_ms, status=status) for time_ms in times]


def make_burst(start, count=50):
    return [make_request("bo", "/", to_epoch_ms(start) + index, status=503) for index in range(count)]


@pytest.fixture
def project(empty_project):
    return empty_project


@pytest.mark.parametrize("earlier_checks", [[], ["12:15", "12:34"]])
def test_errors_delivered_half_an_hour_late_fire(project, earlier_checks):
    project.write_logs(*make_traffic("11:00", "12:35"))
    project.configure(errors=make_rule(window="15m", above=20))
    assert set(project.check_outcomes(*earlier_checks)) <= {"ok"}
    project.write_logs(*make_burst("12:05"))
    result = project.open_alerts("12:35").check()
    assert get_only_row(result, "outcome", "count", "window_start") == ("fired", 50, pd.Timestamp("2026-09-01 12:05Z"))
    assert project.check_outcomes("12:36") == ["ok"]


def test_file_that_arrives_days_after_newer_files_fires(project):
    project.write_logs(*make_traffic("00:00", "2026-09-04 12:00", 30))
    project.configure(errors=make_rule(window="1h"))
    assert project.check_outcomes("12:00", "2026-09-04 11:59") == ["ok", "ok"]
    project.write_logs(*make_burst("15:00"))
    assert project.check_outcomes("2026-09-04 12:00") == ["fired"]


def test_backlog_is_judged_when_delivery_resumes_after_weeks(project):
    project.write_logs(*make_traffic("11:00", "12:00"))
    project.configure(errors=make_rule())
    assert project.check_outcomes("12:00", "2026-09-20", "2026-09-30") == ["ok", "no logs", "no logs"]
    project.write_logs(*make_burst("2026-09-02 03:00"), *make_burst("2026-09-29 03:00"))
    result = project.open_alerts("2026-09-30 00:01").check()
    assert get_only_row(result, "outcome", "id") == ("fired", 2)
    assert any("also fired for 2 Sep 2026 03:00" in note for note in result.rl.notes)


def test_new_or_changed_rule_does_not_report_old_outages(project):
    project.write_logs(*make_traffic("06:00", "07:00"), *make_traffic("08:00", "13:00"), *make_burst("09:00"))
    project.configure(errors=make_rule(above=60), quiet=make_rule("views", below=1))
    assert project.open_alerts("08:30").check()["outcome"].tolist() == ["ok", "ok"]
    project.configure(errors=make_rule(above=20), new=make_rule())
    for now in ("12:15", "12:16"):
        assert project.open_alerts(now).check()["outcome"].tolist() == ["ok", "ok"]


def test_check_with_a_past_clock_does_not_make_old_outages_due(project):
    project.write_logs(*make_traffic("06:00", "13:00"), *make_burst("09:00"))
    project.configure(errors=make_rule())
    assert project.check_outcomes("12:15", "07:00", "12:16") == ["ok"] * 3


def test_separate_outages_in_a_cooldown_are_reported_when_it_ends(project):
    bursts = [*make_burst("12:00"), *make_burst("12:20", 7), *make_burst("12:40", 9)]
    project.write_logs(*make_traffic("11:00", "14:00"), *bursts)
    project.configure(errors=make_rule())
    assert project.check_outcomes("12:15", "12:25", "13:14") == ["fired", "ok", "cooling down"]
    outcome, count, note = get_only_row(project.open_alerts("13:15").check(), "outcome", "count", "note")
    assert (outcome, count, "2 separate outages" in note) == ("fired", 9, True)
    assert project.check_outcomes("13:16") == ["ok"]


def test_late_file_inside_an_outage_does_not_split_it(project):
    project.write_logs(*make_traffic("11:00", "12:00"), *make_traffic("12:00", "12:10", status=503))
    project.configure(errors=make_rule(cooldown="0m"))
    assert project.check_outcomes("12:15") == ["fired"]
    project.write_logs(*make_traffic("12:30", "13:40", status=503))
    assert project.check_outcomes("12:50") == ["already reported"]
    project.write_logs(*make_traffic("12:10", "12:30", status=503))
    assert project.check_outcomes("13:45") == ["already reported"]


def test_long_window_reports_a_second_burst_but_not_a_stray_error(project):
    bursts = [*make_burst("09:00"), *make_burst("13:00", 1), *make_burst("18:00")]
    project.write_logs(*make_traffic("00:00", "20:00", 10), *bursts)
    project.configure(errors=make_rule(window="1d", above=20))
    outcomes = project.check_outcomes("12:00", "13:30", "18:30", "19:50")
    assert outcomes == ["fired", "already reported", "fired", "already reported"]


def test_below_rule_waits_for_late_logs(project):
    project.write_logs(*make_traffic("11:00", "12:00"))
    project.configure(quiet=make_rule("views", "15m", below=10))
    assert project.check_outcomes("12:00", "12:20", "12:40") == ["ok", "nothing to measure", "no logs"]
    project.write_logs(*make_traffic("12:30", "13:30"))
    assert project.check_outcomes("13:00") == ["ok"]
    project.write_logs(*make_traffic("12:00", "12:30"))
    assert project.check_outcomes("13:30") == ["ok"]


def test_below_rule_fires_once_when_all_requests_stop(project):
    project.write_logs(*make_traffic("11:00", "12:00"))
    project.configure(quiet=make_rule("views", "15m", below=10))
    # The first low window ends at 12:06. The delay and the wait for late files add 70 minutes.
    outcomes = project.check_outcomes("12:00", "13:15", "13:16", "15:00", "2026-10-01")
    assert outcomes == ["ok", "no logs", "fired", "no logs", "no logs"]


def test_below_rule_does_not_wait_while_other_requests_are_logged(project):
    project.write_logs(*make_traffic("11:00", "12:00"), *make_traffic("12:00", "12:30", status=503))
    project.configure(quiet=make_rule("views", "15m", below=10))
    assert project.check_outcomes("12:15", "12:16") == ["ok", "fired"]


@pytest.mark.parametrize("field", ["c-ip", "x-host-header"])
def test_below_rule_ignores_days_that_lack_a_field(project, field):
    records = make_traffic("11:00", "2026-09-03 04:00", 10)
    for record in records:
        if int(record["timestamp(ms)"]) // DAY_MS == to_epoch_ms("2026-09-02") // DAY_MS:
            del record[field]
    project.write_logs(*records)
    project.configure(quiet=make_rule("visitors", "1h", below=1))
    for now in ("13:00", "2026-09-03 03:00"):
        assert get_only_row(project.open_alerts(now, hosts="example.com").check(), "outcome") == "ok"


def test_mistyped_host_gives_no_logs_and_a_note(project):
    project.write_logs(*make_traffic("11:00", "12:15"))
    project.configure(errors=make_rule())
    result = project.open_alerts(hosts="exmaple.com").check()
    assert get_only_row(result, "outcome") == "no logs"
    assert any("Nearest value: 'example.com'" in note for note in result.rl.notes)


def test_quiet_night_is_not_reported_as_missing_logs(project):
    for day in range(1, 6):
        project.write_logs(*make_traffic(f"2026-09-0{day} 07:00", f"2026-09-0{day} 23:00", 20))
    project.configure(errors=make_rule())
    outcomes = project.check_outcomes("2026-09-05 12:25", "2026-09-06 06:00", "2026-09-06 16:00")
    assert outcomes == ["ok", "nothing to measure", "no logs"]


def test_one_long_outage_does_not_make_silence_ordinary(project):
    project.write_logs(*make_traffic("00:00", "2026-09-03", 5), *make_traffic("2026-09-03 10:00", "2026-09-06", 5))
    project.configure(errors=make_rule())
    assert project.check_outcomes("2026-09-06 00:30") == ["no logs"]


def test_remote_source_is_read_further_back_once_an_hour(project):
    def upload_logs(name, records):
        for path in write_delivery(directory := project.directory / name, records).rglob("*.gz"):
            s3.upload_file(path, "late-logs", path.relative_to(directory).as_posix().replace("part", name))

    def check_at(now):
        site = rl.logs("s3://late-logs/", config=project.config_path, now=f"{DAY} {now}")
        return get_only_row(site.alerts.check(), "outcome")

    project.configure(errors=make_rule(window="1h"))
    with run_local_aws():
        s3 = boto3.Session().client("s3", "us-east-1")
        s3.create_bucket(Bucket="late-logs")
        upload_logs("first", [make_view("bo", "/", timestamp) for timestamp in ("05:30", "11:30", "12:30")])
        assert [check_at("06:00"), check_at("12:00")] == ["ok", "ok"]
        upload_logs("second", make_burst("06:30"))
        assert [check_at("12:59"), check_at("13:00")] == ["ok", "fired"]


def test_backlog_beyond_the_budget_is_reported_and_judged_later(project, monkeypatch):
    def estimate_one_dollar_a_day(engine, ranges):
        return Estimate(usd=(ranges[0][1] - ranges[0][0]) / DAY_MS, budget_left=1)

    project.write_logs(*make_traffic("00:00", "2026-09-04 12:00", 30), *make_burst("2026-09-02 03:00"))
    project.configure(errors=make_rule(window="1h"))
    assert project.check_outcomes("12:00") == ["ok"]
    with monkeypatch.context() as patch:
        patch.setattr(LogsEngine, "estimate_cost", estimate_one_dollar_a_day)
        patch.setattr(LogsEngine, "capabilities", EngineCapabilities(is_metered=True, is_remote=True))
        result = project.open_alerts("2026-09-04 12:00").check()
    assert get_only_row(result, "outcome") == "ok"
    assert any("have not been judged" in note for note in result.rl.notes)
    assert project.check_outcomes("2026-09-04 12:01") == ["fired"]


def test_every_outage_is_mailed_exactly_once(project, start_mail_server, monkeypatch):
    generator, start = random.Random(1), to_epoch_ms("18:00")
    file_ms, end = 5 * MINUTE_MS, start + 16 * HOUR_MS
    # Each outage is a rule's name, a start and an end. All requests stop during the outage of the rule "quiet".
    outages = [("quiet", start + 7 * HOUR_MS, start + 9 * HOUR_MS)]
    for hour, minutes in ((1, 5), (2, 100), (5, 5), (10, 5), (11, 40)):
        outage_start = start + hour * HOUR_MS + generator.randrange(3) * file_ms
        outages.append(("errors", outage_start, outage_start + minutes * MINUTE_MS))
    undelivered = []
    for file_start in range(start, end, file_ms):
        records = make_traffic(file_start, file_start + file_ms)
        lateness_minutes = generator.choice([0, 3, 8, generator.randrange(10, 55)])
        for name, outage_start, outage_end in outages:
            if outage_start <= file_start < outage_end:
                records = [] if name == "quiet" else [*records, *make_burst(file_start, 25)]
                if outage_end - outage_start == file_ms:
                    lateness_minutes = generator.randrange(20, 240)
        undelivered.append((file_start + file_ms + lateness_minutes * MINUTE_MS, records))

    mailbox = start_mail_server()
    errors = make_rule(window="15m", above=20, cooldown="20m")
    project.configure(mailbox.settings, errors=errors, quiet=make_rule("views", "30m", below=20))
    project.write_logs(*make_traffic(start - HOUR_MS, start))
    alerts, now, mail_statuses = rl.logs(project.log_directory, config=project.config_path).alerts, start, []
    monkeypatch.setattr(time, "time", lambda: now / 1000)
    while now < end:
        project.write_logs(*(record for arrival, records in undelivered if arrival <= now for record in records))
        undelivered = [(arrival, records) for arrival, records in undelivered if arrival > now]
        mailbox.set_running(now > end - 2 * HOUR_MS or generator.random() < 0.5)
        mail_statuses += alerts.check()["mail"].tolist()
        now += generator.choice([1, 7, 25, 50, 80]) * MINUTE_MS + generator.randrange(MINUTE_MS)

    windows = {
        row.id: (row.alert, row.window_start.timestamp() * 1000, row.window_end.timestamp() * 1000)
        for row in alerts.history().itertuples()
    }
    mailed = [windows[int(re.search(r"mark_seen\((\d+)", message.get_content())[1])] for message in mailbox.messages]
    mailed_outages = [
        outage
        for name, window_start, window_end in mailed
        for outage in outages
        if name == outage[0] and window_start < outage[2] and outage[1] < window_end
    ]
    assert (sorted(mailed_outages), len(mailed)) == (sorted(outages), len(outages))
    assert "failed" in mail_statuses
