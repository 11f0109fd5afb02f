import gzip

import pytest

import rainlytics_nb as rl
from tests.logs import CHROME, escape_log_value, get_only_row, get_rows, make_view, write_delivery, write_object

HEADER = "#Version: 1.0\n#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent)\n"


def make_legacy_log(*times):
    return HEADER + "".join(
        f"2026-09-01\t{time}\t192.0.2.1\tGET\t/\t200\t{escape_log_value(CHROME)}\n" for time in times
    )


def test_directory_may_mix_formats_and_concatenated_files(tmp_path):
    write_delivery(tmp_path, [make_view("a")])
    (tmp_path / "joined.log").write_text(make_legacy_log("09:00:00") + make_legacy_log("15:00:00"))
    (tmp_path / ".DS_Store").write_bytes(b"\0\0")
    overview = rl.logs(tmp_path).overview()
    assert get_only_row(overview, "views", "visitors") == (3, 2)
    assert ["cs-uri-query" in note for note in overview.rl.notes] == [True]


def test_corrupt_data_is_skipped_counted_and_noted_on_every_result(tmp_path, caplog):
    (tmp_path / "bad-row.log").write_text(make_legacy_log("09:00:00") + "2026-09-01\tcut\n")
    (tmp_path / "notes.txt").write_text("Remember the milk\n")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(make_legacy_log("10:00:00").encode())[:-6])
    site = rl.logs(tmp_path)
    health = site.health()
    counts = {"objects_read": 2, "objects_skipped": 1, "rows_read": 2, "rows_rejected": 1}
    assert counts.items() <= health.rl.total.items()
    reasons = {
        name.rsplit("/")[-1]: detail for name, detail in get_rows(health.dropna(subset="object"), "object", "detail")
    }
    assert "line 4" in reasons["bad-row.log"]
    assert "cut short" in reasons["cut.gz"]
    assert "not a CloudFront" in reasons["notes.txt"]
    for opened in (site, rl.logs(tmp_path)):
        for result in (opened.overview(), opened.status_codes(), opened.events()):
            assert "1 object skipped, 2 damaged objects read only in part, 1 row rejected" in result.rl.notes[0]
    assert "site.health()" in caplog.text


def test_health_reports_gaps_newest_record_and_missing_fields(create_site):
    health = create_site(
        make_view("a", timestamp="01:30"), make_view("a", timestamp="09:10"), tz="Europe/Paris"
    ).health()
    assert health.rl.total["silent_hours"] == 7
    details = dict(get_rows(health, "check", "detail"))
    assert details["newest record"] == "2026-09-01 11:10:00+02:00"
    assert "04:00 – 1 Sep 2026 11:00" in details["silent hours"]
    assert details["missing field"].startswith("time-taken")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no file"),
        (HEADER, "hold no requests"),
        ("name,price\nhat,3\n", "not a CloudFront"),
        (
            "#Fields: date time c-ip x-event x-cf-status cs-uri-stem\n2010-01-02\t03:04:05\t192.0.2.1\tplay\tOK\t/v\n",
            "RTMP",
        ),
    ],
)
def test_source_without_web_logs_raises_with_the_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "file.log").write_text(content)
    with pytest.raises(rl.SourceError, match=cause):
        rl.logs(tmp_path)


def test_file_is_read_again_when_it_grows(tmp_path):
    path = write_object(tmp_path / "growing.json", [make_view("a"), make_view("b")])
    content = path.read_bytes()
    path.write_bytes(content[:-30])
    site = rl.logs(tmp_path)
    assert (get_only_row(site.overview(), "views"), len(site.overview().rl.notes)) == (1, 1)
    path.write_bytes(content)
    assert (get_only_row(site.refresh().overview(), "views"), site.overview().rl.notes) == (2, [])


@pytest.mark.parametrize(
    ("forwarded_count", "trusted_proxies", "expected"),
    [(3, [], [3]), (3, ["198.51.100.0/24"], [3]), (3, ["203.0.113.0/24"], []), (2, [], [])],
)
def test_health_reports_an_untrusted_proxy_before_most_requests(
    create_site, forwarded_count, trusted_proxies, expected
):
    forwarded = [make_view("a", address="203.0.113.1", x_forwarded_for="192.0.2.1")] * forwarded_count
    direct = [make_view("b", x_forwarded_for="-")] * 2
    health = create_site(*forwarded, *direct, trusted_proxies=trusted_proxies).health()
    assert health.query("check == 'requests through a proxy'")["count"].tolist() == expected
