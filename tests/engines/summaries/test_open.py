"""Opening stored summaries from a directory, a file or a bucket."""

import json

import pytest

import rainlytics_nb as rl
from tests.aws.environment import run_local_aws
from tests.engines.summaries.deployment import join_notes, make_section, make_visitor_section
from tests.logs import get_only_row, get_rows


def test_a_single_report_opens_under_any_file_name(deployment, tmp_path):
    pages = make_section("pageviews", ("/", 7), accuracy="approximate")
    unknown_section = {"question": {"name": "invented"}, "accuracy": "exact", "value": {"type": "histogram"}}
    path = deployment.write_report(
        "month", "2026-08-01", pages, make_visitor_section(4), unknown_section, zone="Europe/London"
    )
    site = rl.summaries(path.rename(tmp_path / "x.json"), now="2026-08-20")
    assert "August 2026 (Europe/London)" in repr(site)
    assert get_only_row(site.overview(), "views", "visitors") == (7, 4)
    assert "approximate" in join_notes(site.pageviews())


def test_extra_columns_of_a_report_are_read(deployment):
    pages = make_section("pageviews")
    pages["value"] |= {"columns": ["path", "views", "visitors"], "rows": [{"path": "/", "views": "7", "visitors": "3"}]}
    assert get_rows(rl.summaries(deployment.write_report("day", "2026-08-01", pages)).pageviews()) == [("/", 7, 3)]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda body: json.dumps(body)[:-9], "not a readable summary"),
        (lambda body: "[]", "not a readable summary"),
        (lambda body: json.dumps(body | {"rows": [1]}), "not a readable summary"),
        (lambda body: json.dumps(body | {"schemaVersion": 2}), "schemaVersion 2.*newer release"),
        (lambda body: json.dumps(body | {"columns": ["page"]}), "columns path, views"),
        (lambda body: json.dumps(body).replace("2026-09-0", "2026-08-0"), "not what its name says"),
    ],
)
def test_a_corrupt_document_raises_with_its_key(deployment, corrupt, message):
    path = deployment.write_window("2026-09-01", ("/", 5))
    path.write_text(corrupt(json.loads(path.read_text())))
    with pytest.raises(rl.SourceError, match=rf"daily/2026-09-01\.json.*{message}"):
        deployment.open_site().pageviews()


def test_an_invalid_location_or_setting_raises(deployment, tmp_path):
    with pytest.raises(rl.SourceError, match="RAINLYTICS_SUMMARY_BUCKET"):
        rl.summaries()
    with pytest.raises(rl.SourceError, match=r"my-bucket.*s3://"):
        rl.summaries("my-bucket")
    with pytest.raises(rl.SourceError, match="summaries/v1/"):
        rl.summaries(tmp_path)
    with pytest.raises(rl.SourceError, match="one summary, not a report"):
        rl.summaries(deployment.write_window("2026-09-01"))
    with pytest.raises(rl.QuestionError, match="ignore_paths and rules='people'"):
        deployment.open_site(rules="people", ignore_paths="/admin")


def test_health_lists_the_stored_documents(deployment):
    deployment.write_days("2026-09-01", "2026-09-02")
    assert get_rows(deployment.open_site().health(), "check", "count", "object") == [
        ("windows stored", 2, "pageviews"),
        ("reports stored", 0, None),
    ]


def test_only_the_required_keys_of_a_bucket_are_read(deployment, monkeypatch):
    deployment.write_days("2026-09-01", "2026-09-20", ("/", 1), visitors=1)
    deployment.write_hours("2026-09-19 00:00", "2026-09-20 23:00", ("/", 1))
    deployment.write_days("2026-09-01", "2026-09-20", ("a.example", 1), name="referrers")
    deployment.write_report("week", "2026-09-07", make_visitor_section(5), zone="Europe/London")
    deployment.write_report("week", "2026-09-14", make_visitor_section(6))
    with run_local_aws() as aws:
        bucket = aws.s3.create_bucket(deployment.directory)
        monkeypatch.setenv("RAINLYTICS_SUMMARY_BUCKET", bucket)
        site = rl.summaries(now="2026-09-20T23:59Z")
        assert "14 Sep – 20 Sep 2026" in repr(site)
        assert not aws.s3.fetched_keys
        site = rl.summaries(now="2026-09-21").during("last week")
        first, second = site.overview(), site.overview()
        assert get_only_row(first, "views", "visitors") == (7, 6)
        assert first.rl.cost.usd > second.rl.cost.usd == 0
        assert sorted(aws.s3.fetched_keys) == [
            "reports/v1/UTC/week/monday/2026-09-14.json",
            *(f"summaries/v1/pageviews/daily/2026-09-{day}.json" for day in range(14, 21)),
        ]
        assert {request.operation for request in aws.s3.requests} == {"ListObjectsV2", "GetObject"}
        aws.inject_error("s3:GetObject", "AccessDenied", times=None)
        with pytest.raises(rl.SourceError, match="denied to s3:GetObject"):
            site.referrers()
