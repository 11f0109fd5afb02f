"""Fetching log objects from S3: each once, within the budget, and despite errors."""

import shutil
import subprocess
import sys
import threading
from collections import Counter

import boto3
import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.duckdb.loader import LogsEngine
from rainlytics_nb.sources import s3
from tests.logs import get_ip_address, get_only_row, make_view, to_epoch_ms, write_object

OBJECT_COUNT = 60


class LogBucket:
    """A bucket with six objects per day from 1 to 10 September. Each object has one view."""

    def __init__(self, aws, directory):
        self._aws, self._directory, self.cache = aws, directory, directory / "cache"
        self.bucket = aws.s3.create_bucket()
        for index in range(OBJECT_COUNT):
            self.put_object(f"2026-09-{index // 6 + 1:02}-1{index % 6}")

    def put_object(self, hour, view_count=1):
        records = [make_view(f"{hour} {index}", timestamp=f"{hour[:10]} {hour[11:]}:00") for index in range(view_count)]
        self._aws.s3.put(self.bucket, self.get_key(hour), write_object(self._directory / "a.gz", records).read_bytes())

    def get_key(self, hour):
        return f"E1.{hour}.a.gz"

    def open_site(self, **settings):
        return rl.logs(f"s3://{self.bucket}", **{"now": "2026-09-11", "cache": self.cache, **settings}).during(
            "2026-09"
        )


@pytest.fixture
def logs(aws, tmp_path):
    return LogBucket(aws, tmp_path)


def count_views(site):
    return get_only_row(site.overview(), "views")


def test_concurrent_processes_fetch_each_object_once_and_store_no_raw_object(aws, logs):
    open_call = f"rl.logs('s3://{logs.bucket}', now='2026-09-11', cache={str(logs.cache)!r})"
    program = f"import rainlytics_nb as rl; print({open_call}.during('2026-09').overview().views[0])"
    processes = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) for _ in range(2)]
    assert [int(process.communicate()[0]) for process in processes] == [OBJECT_COUNT] * 2
    assert count_views(logs.open_site()) == len(aws.s3.fetched_keys) == OBJECT_COUNT
    cache_files = [path for path in logs.cache.rglob("*") if path.is_file()]
    assert {path.name for path in cache_files if path.suffix not in (".arrow", ".parquet")} <= {"manifest", "lock"}
    assert not any(get_ip_address("2026-09-01-10 0").encode() in path.read_bytes() for path in cache_files)


def test_refresh_and_reopen_pick_up_late_changed_and_removed_objects(aws, logs):
    site = logs.open_site()
    assert count_views(site) == OBJECT_COUNT
    logs.put_object("2026-09-02-20", view_count=100)
    logs.put_object("2026-09-03-10", view_count=11)
    boto3.client("s3").delete_object(Bucket=logs.bucket, Key=logs.get_key("2026-09-04-10"))
    aws.s3.requests.clear()
    assert count_views(site) == OBJECT_COUNT
    assert count_views(site.refresh()) == OBJECT_COUNT + 109
    logs.put_object("2026-08-31-10")
    assert count_views(logs.open_site().during("2026")) == OBJECT_COUNT + 110
    assert sorted(aws.s3.fetched_keys) == [
        logs.get_key(hour) for hour in ("2026-08-31-10", "2026-09-02-20", "2026-09-03-10")
    ]


def test_expired_days_are_missing_and_not_zero(logs):
    assert count_views(logs.open_site()) == OBJECT_COUNT
    for hour in range(10, 16):
        boto3.client("s3").delete_object(Bucket=logs.bucket, Key=logs.get_key(f"2026-09-01-{hour}"))
    assert count_views(logs.open_site().during("2026-09-01")) is None


def test_recent_days_are_listed_again_after_the_ttl(logs, monkeypatch):
    def set_clock(timestamp):
        monkeypatch.setattr("rainlytics_nb.config.settings.Settings.get_current_time", lambda _: to_epoch_ms(timestamp))

    set_clock("2026-09-10 16:00")
    site = logs.open_site(now=None)
    assert count_views(site) == OBJECT_COUNT
    logs.put_object("2026-09-10-20")
    logs.put_object("2026-09-11-08")
    set_clock("2026-09-11 09:00")
    assert count_views(site) == OBJECT_COUNT + 2


def test_the_budget_is_checked_before_fetching_and_the_cost_is_reported_once(aws, logs):
    with pytest.raises(rl.BudgetError, match="Fetching 60 objects"):
        logs.open_site(budget=0.00001).overview()
    site = logs.open_site()
    estimate = site.estimate()
    assert (estimate.objects, aws.s3.fetched_keys) == (OBJECT_COUNT, [])
    cost = site.overview().rl.cost
    assert (cost.bytes_scanned, cost.usd) == (estimate.bytes_scanned, estimate.usd)
    assert site.pageviews().rl.cost.usd == site.estimate().usd == 0
    assert site.estimate().budget_left == 1 - cost.usd < 1
    assert count_views(logs.open_site(budget=0)) == OBJECT_COUNT


def test_user_sql_reads_the_events_of_the_period(logs):
    assert get_only_row(logs.open_site().during("2026-09-01").sql("SELECT count(*) FROM events")) == 6


def test_user_sql_reads_every_raw_object_within_the_budget(logs):
    raw_sql = "SELECT count(*) FROM rainlytics.cloudfront_logs"
    site = logs.open_site().during("2026-09-01")
    result = site.sql(raw_sql)
    assert get_only_row(result) == OBJECT_COUNT
    assert result.rl.cost.usd > 0
    with pytest.raises(rl.BudgetError, match="Fetching 60 objects"):
        logs.open_site(budget=0).during("2026-09-01").sql(raw_sql)


@pytest.mark.parametrize("error_code", ["SlowDown", "InternalError"])
def test_a_transient_error_is_retried(aws, logs, error_code):
    site = logs.open_site().during("2026-09-01")
    aws.inject_error("s3:GetObject", error_code)
    assert count_views(site) == 6
    assert len(aws.s3.fetched_keys) == 13


def test_a_failed_fetch_raises_and_keeps_completed_downloads(aws, logs):
    site = logs.open_site()
    aws.inject_error("s3:GetObject", "AccessDenied")
    with pytest.raises(rl.SourceError, match="denied to s3:GetObject"):
        site.overview()
    assert count_views(logs.open_site()) == count_views(site) == OBJECT_COUNT
    assert len(aws.s3.fetched_keys) == OBJECT_COUNT + 1


@pytest.mark.parametrize("stage", ["fetching", "reading"])
def test_an_interrupt_loses_no_downloads(aws, logs, monkeypatch, stage):
    def interrupt(*_):
        raise KeyboardInterrupt

    site = logs.open_site()
    with monkeypatch.context() as patch:
        if stage == "reading":
            patch.setattr(LogsEngine, "_load_objects", interrupt)
        else:
            fetch_groups = s3.ObjectFetcher.fetch_groups
            patch.setattr(
                s3.ObjectFetcher, "fetch_groups", lambda self, objects, _: fetch_groups(self, objects, interrupt)
            )
        with pytest.raises(KeyboardInterrupt):
            site.overview()
    for thread in threading.enumerate():
        if thread.name.startswith("rainlytics-s3"):
            thread.join()
    assert aws.s3.fetched_keys
    assert count_views(site) == OBJECT_COUNT
    assert set(Counter(aws.s3.fetched_keys).values()) == {1}


def test_fetching_is_at_most_one_group_ahead_of_reading(aws, logs, monkeypatch):
    monkeypatch.setattr(s3, "GROUP_OBJECTS", 10)
    load, fetch_counts = LogsEngine._load_objects, []

    def load_and_record(self, objects):
        yield from load(self, objects)
        fetch_counts.append(len(aws.s3.fetched_keys))

    monkeypatch.setattr(LogsEngine, "_load_objects", load_and_record)
    assert count_views(logs.open_site()) == OBJECT_COUNT
    assert len(fetch_counts) == 6
    assert all(count <= 10 * (group + 2) for group, count in enumerate(fetch_counts))


def test_a_deleted_cache_is_rebuilt_for_each_period(logs):
    site = logs.open_site()
    assert count_views(site) == OBJECT_COUNT
    shutil.rmtree(logs.cache)
    assert count_views(site.during("2026-09-02")) == 6
    assert count_views(site) == OBJECT_COUNT


def test_logs_that_end_in_the_morning_give_a_partial_day(logs):
    for hour in range(82):
        logs.put_object(f"2026-09-{11 + hour // 24}-{hour % 24:02}")
    days = logs.open_site(now="2026-09-20").during("2026-09-14").trend("views")
    assert get_only_row(days, "views", "partial") == (10, True)
