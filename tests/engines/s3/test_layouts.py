"""Finding the objects of a period in each bucket layout."""

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_view, write_object

HIVE = "rainlytics/distributionid={id}/{timestamp:year=%Y/month=%m/day=%d/hour=%H}/"
NAME = "{id}.{timestamp:%Y-%m-%d-%H}.a1b2.gz"
LAYOUTS = {
    "rainlytics": HIVE + "part.gz",
    "daily": "rainlytics/distributionid={id}/{timestamp:year=%Y/month=%m/day=%d}/" + NAME,
    "v2 hive": "AWSLogs/aws-account-id=123456789012/CloudFront/DistributionId={id}/{timestamp:year=%Y/month=%m/day=%d}/"
    + NAME,
    "v2 directories": "AWSLogs/205512345678/CloudFront/{id}/{timestamp:%Y/%m/%d/%H}/" + NAME,
    "date first": "{timestamp:%Y/%m/%d}/{id}/" + NAME,
    "month directories": "logs/{timestamp:%Y/%m}/" + NAME,
    "legacy": "cdn/" + NAME,
    "legacy at the root": NAME,
    "a dated copy": "copy-2027-03-01/" + NAME,
}
NEW_YEAR = ("2027-01-01",)
# Across the end of the logs, across their start, and before them.
BOUNDARY_PERIODS = (("2027-01-19", "2027-01-22"), ("2026-12-09", "2026-12-11"), ("2025-05",))


def list_timestamps(days):
    return [*days, *(days + pd.Timedelta(hours=23, minutes=50))]


def write_days(directory, layout, first="2026-12-10", last="2027-01-20"):
    """Write logs for two distributions, of which E2 ends 10 days early. A visit crosses each midnight."""
    for id_, days in (("E1", pd.date_range(first, last)), ("E2", pd.date_range(first, last)[:-10])):
        for timestamp in list_timestamps(days):
            write_object(
                directory / layout.format(id=id_, timestamp=timestamp),
                [make_view(id_, f"/{timestamp.day}", str(timestamp))],
            )
    return directory


def run_trend(site, period):
    result = site.during(*period).trend("views", "visits", "visit_seconds", compare=True)
    return get_rows(result), result.rl.total, result.rl.notes


@pytest.fixture(scope="module")
def local_results(tmp_path_factory):
    site = rl.logs(write_days(tmp_path_factory.mktemp("logs"), LAYOUTS["legacy"]), now="2027-02-01")
    return {period: run_trend(site, period) for period in (NEW_YEAR, *BOUNDARY_PERIODS)}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_period_fetches_only_its_days_and_equals_local_files(aws, tmp_path, local_results, layout):
    site = rl.logs(f"s3://{aws.s3.create_bucket(write_days(tmp_path, LAYOUTS[layout]))}", now="2027-02-01")

    assert run_trend(site, NEW_YEAR) == local_results[NEW_YEAR]
    timestamps = list_timestamps(pd.date_range("2026-12-29", "2027-01-02"))
    expected_keys = {LAYOUTS[layout].format(id=id_, timestamp=each) for id_ in ("E1", "E2") for each in timestamps}
    assert sorted(aws.s3.fetched_keys) == sorted(expected_keys)
    for period in BOUNDARY_PERIODS:
        assert run_trend(site, period) == local_results[period]
    assert len(aws.s3.fetched_keys) == len(set(aws.s3.fetched_keys))


def test_opening_makes_few_listings_and_a_query_lists_only_its_days(aws, tmp_path):
    bucket = aws.s3.create_bucket(write_days(tmp_path, LAYOUTS["rainlytics"], "2026-01-01", "2026-12-31"))
    site = rl.logs(f"s3://{bucket}/rainlytics", now="2026-12-31 12:00")
    assert len(aws.s3.requests) < 25
    aws.s3.requests.clear()
    assert "25 Dec – 31 Dec 2026" in repr(site)
    assert not aws.s3.requests
    assert get_only_row(site.during("2026-03-01").overview(), "views") == 4
    assert sorted(aws.s3.listed_prefixes) == [
        f"rainlytics/distributionid={id_}/year=2026/month={day}"
        for id_ in ("E1", "E2")
        for day in ("02/day=27", "02/day=28", "03/day=01", "03/day=02")
    ]


def test_a_day_of_more_than_a_thousand_objects(aws, tmp_path):
    for index in range(1005):
        write_object(tmp_path / f"E1.2026-09-01-12.{index}.gz", [make_view(str(index))])
    site = rl.logs(f"s3://{aws.s3.create_bucket(tmp_path)}/", now="2026-09-02")
    assert get_only_row(site.overview(), "visitors") == 1005


@pytest.mark.parametrize(
    ("prefix", "views"),
    [
        ("logs", 5),
        ("logs/E1", 3),
        ("logs/E1.2026-09-02", 1),
        ("logs/E2.2026-09-01-12.a.gz", 1),
        ("hive/year=2026/month=09/", 2),
        ("hive/year=2026/month=09/day=02", 1),
    ],
)
def test_a_url_selects_only_the_objects_under_its_prefix(aws, tmp_path, prefix, views):
    for key, day in {
        **{f"logs/E1.2026-09-0{day}-12.a.gz": f"09-0{day}" for day in (1, 2, 3)},
        "logs/E2.2026-09-01-12.a.gz": "09-01",
        "logs/undated.gz": "09-02",
        "logs-old/E1.2026-09-01-12.a.gz": "09-01",
        **{f"hive/year=2026/month={day[:2]}/day={day[3:]}/a.gz": day for day in ("08-31", "09-01", "09-02")},
    }.items():
        write_object(tmp_path / key, [make_view(key, timestamp=f"2026-{day} 12:00")])
    bucket = aws.s3.create_bucket(tmp_path)
    for ignored_key in ("logs/", "logs/.DS_Store", "hive/year=2026/month=09/", "hive/year=2026/month=09/day=02/"):
        aws.s3.put(bucket, ignored_key, b"")
    assert get_only_row(rl.logs(f"s3://{bucket}/{prefix}", now="2026-09-04").overview(), "views") == views
    assert len(aws.s3.fetched_keys) == views


def test_an_invalid_url_or_bucket_raises_a_source_error(aws):
    bucket = aws.s3.create_bucket()
    with pytest.raises(rl.SourceError, match="no objects under"):
        rl.logs(f"s3://{bucket}")
    aws.s3.put(bucket, "rainlytics/notes.txt", b"Not a log")
    with pytest.raises(rl.SourceError, match=f"Beside it are s3://{bucket}/rainlytics/"):
        rl.logs(f"s3://{bucket}/rain")
    with pytest.raises(rl.SourceError, match="No CloudFront access logs can be read"):
        rl.logs(f"s3://{bucket}").overview()
    with pytest.raises(rl.SourceError, match="no such bucket"):
        rl.logs("s3://not-a-bucket-here/logs")
    with pytest.raises(rl.SourceError, match="names no bucket"):
        rl.logs("s3://")
    with pytest.raises(rl.SourceError, match="one S3 URL"):
        rl.logs([f"s3://{bucket}/a", f"s3://{bucket}/b"])
    aws.inject_error("s3:*", "AccessDenied")
    with pytest.raises(rl.SourceError, match="denied to s3:ListBucket"):
        rl.logs(f"s3://{bucket}")
