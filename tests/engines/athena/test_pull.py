"""Copying a period out of Athena."""

import io
import shutil
from hashlib import sha256

import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.secret import derive_salt
from tests.logs import CHROME, get_ip_address, get_only_row, make_sample_day, make_view, to_epoch_ms

pytestmark = pytest.mark.athena


@pytest.fixture
def table(create_table):
    others = [
        make_view("x", timestamp="2026-08-31 12:00"),
        make_view("y", timestamp="2026-08-20 12:00"),
        make_view("z", country="FR"),
    ]
    return create_table(*make_sample_day(), *others, make_view("nobody", address="-"))


def test_a_pulled_site_keeps_the_filters_and_settings_and_is_free(aws, table, open_table, monkeypatch):
    monkeypatch.setattr("rainlytics_nb.engines.athena.result_reader._BLOCK_BYTES", 500)
    site = open_table(table, tz="Europe/London").during("2026-09-01").where(country="GB")
    expected = site.overview(compare=True)

    pulled = site.pull()
    actual = pulled.refresh().overview(compare=True)

    pd.testing.assert_frame_equal(actual, expected)
    assert get_only_row(actual, "visitors", "visitors_previous") == (3, 1)
    assert (actual.rl.cost.usd, pulled.estimate().usd, pulled.period) == (0, 0, site.period)
    assert "c-ip" not in pulled.health().to_string()
    assert len(aws.athena.queries) == 2


def test_a_query_outside_the_pulled_days_raises(aws, table, open_table):
    pulled = open_table(table).during("2026-09-01").pull(compare="2026-08-20")

    assert get_only_row(pulled.during("2026-08-20").overview(), "views") == 1
    for run_helper in (
        lambda: pulled.overview(compare=True),
        lambda: pulled.trend(rolling="7d"),
        pulled.during("2026-09-02").pageviews,
        pulled.during("2026-08-20", "2026-09-01").events,
    ):
        with pytest.raises(rl.SourceError, match=r"20 Aug 2026 and 1 Sep 2026 \(UTC\)"):
            run_helper()
    assert len(aws.athena.queries) == 1


def test_the_result_file_reveals_nothing_about_addresses(aws, create_table, open_table):
    names = [f"reader {number}" for number in range(200)]
    table = create_table(
        *(make_view(name, f"/{name}", timestamp) for name in names for timestamp in ("12:00", "13:00"))
    )
    open_table(table, secret="s").during("2026-09-01").pull(compare=False)

    text = aws.s3.get(aws.athena.results_bucket, aws.athena.queries[0].result_key).decode()
    result = pd.read_csv(io.StringIO(text))
    salt = derive_salt("s", "rainlytics/visitor-salt/1/2026-09-01")
    digests = result["path"].map(
        lambda path: sha256(f"{salt}|{get_ip_address(path[1:])}|{CHROME}".encode()).hexdigest()
    )
    assert "2001:db8" not in text
    assert "Mozilla" not in text
    assert result.groupby("visitor")["path"].nunique().tolist() == [1] * 200
    assert result["visitor"].between(0, 2**60 - 1).all()
    # Five standard deviations from zero correlation.
    assert abs(digests.rank().corr(result["visitor"].rank())) < 0.36
    assert result[["time_ms", "request"]].equals(result[["time_ms", "request"]].sort_values(["time_ms", "request"]))


def test_pulling_again_is_free_until_the_objects_change(aws, table, open_table):
    for _ in range(2):
        assert get_only_row(open_table(table).during("2026-09-01").pull().overview(), "visitors") == 4
    assert len(aws.athena.queries) == 1

    aws.s3.put(table.bucket, f"{max(table.sizes)}.late", b"late")
    open_table(table).during("2026-09-01").pull()
    assert len(aws.athena.queries) == 2


def test_a_deleted_cache_raises_instead_of_running_a_query(aws, table, open_table, tmp_path):
    pulled = open_table(table, cache=tmp_path / "cache").during("2026-09-01").pull()
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(rl.SourceError, match=r"pull\(\)"):
        pulled.overview()
    assert len(aws.athena.queries) == 1


@pytest.mark.parametrize("has_managed_results", [False, True])
def test_a_day_without_requests_can_be_pulled(aws, table, open_table, has_managed_results):
    aws.athena.add_workgroup("rainlytics", managed_results=has_managed_results)
    assert get_only_row(open_table(table, cache=False).during("2026-08-25").pull().overview(), "views") == 0


def test_the_download_counts_against_the_budget(aws, create_table, open_table):
    table = create_table(*(make_view("a", f"/{'long' * 500}", to_epoch_ms("12:00") + n) for n in range(1000)))
    site = open_table(table, budget=0.0002).during("2026-09-01")
    with pytest.raises(rl.BudgetError, match="Downloading the query's result"):
        site.pull()


def test_pulled_logs_that_end_in_the_morning_give_a_partial_day(create_table, open_table):
    records = [make_view(str(hour), timestamp=to_epoch_ms("00:00") + hour * 3_600_000) for hour in range(58)]
    pulled = open_table(create_table(*records)).during("2026-09-01", "2026-09-03").pull()
    assert pulled.trend()["partial"].tolist() == [False, False, True]
