"""Prices, coverage and the budget, which are all known before any SQL runs."""

import threading

import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.budget import Budget, compute_scan_usd, compute_transfer_usd
from tests.aws import layouts
from tests.logs import get_rows, make_view, write_object

HOURS = ["2026-12-30 21", "2026-12-30 22", "2026-12-31 12", "2027-01-01 01", "2027-01-01 02", "2027-01-31 12"]


@pytest.fixture
def table(create_table):
    return create_table(*(make_view("a", timestamp=f"{hour}:30") for hour in HOURS))


def get_coverage(site):
    return dict(get_rows(site.health(), "check", "detail"))["days covered"]


def test_scan_and_transfer_prices():
    assert compute_scan_usd(0) == compute_scan_usd(10_000_000) == pytest.approx(0.00005)
    assert compute_scan_usd(10_000_001) == pytest.approx(0.000055)
    assert compute_scan_usd(10**12) == pytest.approx(5)
    assert compute_transfer_usd(2**30, request_count=1000) == pytest.approx(0.0904)


def test_an_estimate_lists_only_the_day_and_its_two_hour_margins(aws, table, open_table):
    estimate = open_table(table, now="2027-03-01").during("2026-12-31").estimate()

    assert (estimate.objects, estimate.bytes_scanned) == (3, table.get_size("hour=22", "12/day=31", "hour=01"))
    assert estimate.usd == pytest.approx(0.00005 + 3 * 0.0000004)
    assert "USD 0.00005 a question" in str(estimate)
    assert sorted(prefix.partition("year=")[2] for prefix in aws.s3.listed_prefixes) == [
        "2026/month=12/day=30/hour=22/",
        "2026/month=12/day=30/hour=23/",
        "2026/month=12/day=31/hour=",
        "2027/month=01/day=01/hour=00/",
        "2027/month=01/day=01/hour=01/",
    ]
    assert aws.athena.queries == []


def test_a_comparison_adds_its_own_days_and_not_those_between(table, open_table):
    site = open_table(table, now="2027-03-01").during("2027-01-31")
    assert [site.estimate(compare).objects for compare in (False, "2026-12-30", "2026-12")] == [1, 3, 5]


def test_coverage_spans_the_projected_distributions(aws, open_table, tmp_path):
    for distribution, day in [("E1", "2026/09/05"), ("E2", "2026/08/30"), ("E2", "2025/01/01"), ("E3", "2026/11/01")]:
        write_object(tmp_path / f"logs/{distribution}/{day}/04/a.gz", [make_view("a")])
    template = "logs/${distributionid}/${year}/${month}/${day}/${hour}"
    table = aws.create_table(tmp_path, template=template, distributions=["E1", "E2"], first_year=2026)
    site = open_table(table)

    assert get_coverage(site) == "30 Aug – 5 Sep 2026 (UTC)"
    assert site.during("2026-08-30", "2026-09-05").estimate().objects == 2
    assert site.during("2025-01-01").estimate().objects == 0


def test_coverage_without_partitions_comes_from_object_names(aws, open_table, tmp_path):
    for name in ("E1.2026-09-01-14.a.gz", "E1.2026-09-03-00.b.gz", "_hidden.2020-01-01-00.gz"):
        write_object(tmp_path / name, [make_view("a")])
    site = open_table(aws.create_table(tmp_path, layouts.LEGACY))

    assert get_coverage(site) == "1 Sep – 3 Sep 2026 (UTC)"
    assert site.during("2026-09-01").estimate().objects == 2


def test_recent_listings_expire_and_finished_ones_are_cached_until_refresh(aws, table, open_table, advance_clock):
    site = open_table(table, now="2027-01-31 13:00")
    finished_day, today = site.during("2026-12-31"), site.during("today")
    assert (finished_day.estimate().objects, today.estimate().objects) == (3, 1)
    for key in table.sizes:
        aws.s3.put(table.bucket, f"{key}.late", b"late")

    advance_clock(minutes=4)
    assert (finished_day.estimate().objects, today.estimate().objects) == (3, 1)
    advance_clock(minutes=2)
    assert (finished_day.estimate().objects, today.estimate().objects) == (3, 2)
    assert finished_day.refresh().estimate().objects == 6


def test_no_query_starts_above_the_budget(aws, table, open_table):
    site = open_table(table, budget=0.00004).during("2026-12-31")
    for run_helper in (site.overview, site.pull):
        with pytest.raises(rl.BudgetError, match=r"USD 0\.00005.*USD 0\.00004.*during\(\).*budget="):
            run_helper()
    assert aws.athena.queries == []


def test_no_query_starts_above_the_workgroup_cutoff(aws, table, open_table):
    aws.athena.add_workgroup("rainlytics", cutoff=100)
    with pytest.raises(rl.BudgetError, match=r"scan cutoff.*during\(\).*BytesScannedCutoffPerQuery"):
        open_table(table).during("2026-12-31").overview()
    assert aws.athena.queries == []


def test_reserved_funds_are_unavailable_to_other_threads():
    budget, errors = Budget(1), []

    def start_second_query():
        with pytest.raises(rl.BudgetError) as error:
            budget.require_funds(0.6, "The second")
        errors.append(error)

    with budget.reserve_funds(0.6, "The first"):
        thread = threading.Thread(target=start_second_query)
        thread.start()
        thread.join()
        budget.record_cost(0.1)
    assert len(errors) == 1
    assert budget.remaining_usd == pytest.approx(0.9)


def test_local_logs_are_free_and_pull_returns_the_same_site(create_site):
    site = create_site(make_view("a"))
    assert (site.estimate().usd, str(site.estimate())) == (0, "free")
    assert site.pull() is site
    with pytest.raises(rl.QuestionError, match=r"rl\.athena"):
        site.saved_query("pageviews")
