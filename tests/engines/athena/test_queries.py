"""What a query scans, costs and stores."""

import _thread
import io
import threading
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.secret import derive_salt
from rainlytics_nb.results.metadata import get_metadata
from rainlytics_nb.sql import quote_literal
from tests.logs import get_only_row, get_rows, make_sample_day, make_view

pytestmark = pytest.mark.athena

SECRET = "0123456789abcdef" * 4


@pytest.fixture
def table(create_table):
    return create_table(*make_sample_day())


@pytest.fixture
def site(table, open_table):
    return open_table(table, secret=SECRET).during("2026-09-01")


def test_a_query_scans_only_its_partitions_once_across_new_year(aws, create_table, open_table):
    scanned_hours = [
        "2026-12-30 22",
        "2026-12-31 12",
        "2027-01-01 12",
        "2027-01-02 01",
        "2026-11-01 00",
        "2026-10-31 23",
    ]
    other_hours = ["2026-12-30 21", "2027-01-02 02", "2026-12-01 12", "2027-01-31 12", "2026-01-01 12", "2026-11-15 12"]
    table = create_table(
        *(make_view(f"{hour} {n}", timestamp=f"{hour}:30") for hour in scanned_hours + other_hours for n in range(20))
    )
    site = open_table(table, now="2027-03-01").during("2026-12-31", "2027-01-01")

    result = site.overview(by="channel", compare=("2026-11-01", "2026-11-02"))

    size = table.get_size(
        *(f"{datetime.fromisoformat(hour):year=%Y/month=%m/day=%d/hour=%H}" for hour in scanned_hours)
    )
    (query,) = aws.athena.queries
    assert get_only_row(result, "visitors", "visitors_previous") == (40, 20)
    assert size <= query.bytes_scanned <= 1.1 * size
    assert result.rl.cost.bytes_scanned == query.bytes_scanned
    assert "MB scanned, USD 0.00005" in str(result.rl.cost)


def test_a_visit_is_truncated_at_the_scan_margin(create_table, open_table):
    start = int(datetime(2026, 9, 1, 23, 50, tzinfo=UTC).timestamp()) * 1000
    table = create_table(*(make_view("a", f"/{n}", start + n * 1_200_000) for n in range(10)))
    assert get_only_row(open_table(table).during("2026-09-01").visits(), "visit_views") == 7


def test_derived_sites_share_the_budget_and_cached_results_are_free(aws, table, open_table):
    site = open_table(table, budget=0.00008).during("2026-09-01")
    first, second = site.pageviews(), site.during("2026-09-01").pageviews()

    assert get_rows(first) == get_rows(second)
    assert (second.rl.cost.usd, second.rl.cost.bytes_scanned) == (0, 0)
    assert ["cached_result" in {note.code for note in get_metadata(each).notes} for each in (first, second)] == [
        False,
        True,
    ]
    assert site.estimate().budget_left == pytest.approx(0.00008 - first.rl.cost.usd)
    with pytest.raises(rl.BudgetError):
        site.where(country="GB").pageviews()
    assert len(aws.athena.queries) == 1


def test_a_result_is_cached_for_five_minutes_or_until_refresh_if_its_period_is_finished(
    aws, table, open_table, advance_clock
):
    site = open_table(table, now="2026-09-02 03:00")

    def run_and_count_queries():
        site.during("yesterday").status_codes(), site.during("today").status_codes()
        return len(aws.athena.queries)

    assert run_and_count_queries() == 2
    advance_clock(minutes=4)
    assert run_and_count_queries() == 2
    advance_clock(minutes=2)
    assert run_and_count_queries() == 3
    site.refresh()
    assert run_and_count_queries() == 5


def test_an_interrupt_cancels_the_query_and_records_its_cost(aws, site):
    aws.athena.hold_next_query()
    interrupter = threading.Thread(target=lambda: (aws.athena.wait_for_held_query(), _thread.interrupt_main()))
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        site.status_codes()
    interrupter.join()

    assert [query.state for query in aws.athena.queries] == ["CANCELLED"]
    assert site.estimate().budget_left == pytest.approx(1 - site.estimate().usd)
    assert get_only_row(site.status_codes().head(1), "responses") == 9


def test_a_running_query_shows_progress(aws, site, monkeypatch):
    class FakeTerminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "Running on Athena" in text:
                aws.athena.queries[0].finish("CANCELLED", "The bar was seen")
            return super().write(text)

    monkeypatch.setattr("sys.stderr", FakeTerminal())
    aws.athena.hold_next_query()
    timeout = threading.Timer(60, lambda: aws.athena.queries[0].finish("CANCELLED", "No bar"))
    timeout.start()
    with pytest.raises(rl.SourceError, match="The bar was seen"):
        site.status_codes()
    timeout.cancel()


def test_a_query_that_cannot_be_polled_is_cancelled(aws, site):
    aws.athena.hold_next_query()
    aws.inject_error("athena:GetQueryExecution", "AccessDeniedException")
    with pytest.raises(rl.SourceError, match="denied to GetQueryExecution"):
        site.status_codes()
    assert [query.state for query in aws.athena.queries] == ["CANCELLED"]


def test_sql_that_exceeds_its_estimate_is_cancelled_at_the_budget(aws, table, open_table):
    aws.athena.add_named_query("elsewhere", "SELECT 1")
    aws.athena.hold_next_query()
    threading.Thread(target=lambda: setattr(aws.athena.wait_for_held_query(), "bytes_scanned", 10**12)).start()
    with pytest.raises(rl.BudgetError, match="cancelled after"):
        open_table(table).saved_query("elsewhere")
    assert aws.athena.queries[0].state == "CANCELLED"


def test_reaching_the_workgroup_cutoff_raises_a_budget_error(aws, site):
    aws.athena.workgroups["rainlytics"].cutoff = 100
    with pytest.raises(rl.BudgetError, match=r"stopped the query.*scan cutoff"):
        site.status_codes()


def test_transient_throttling_is_retried(aws, site):
    aws.inject_error("athena:StartQueryExecution", "ThrottlingException")
    assert site.status_codes().rl.total["responses"] == 9


def test_the_daily_salt_appears_only_in_the_sql_sent_to_athena(aws, site):
    result, salt = site.events(), derive_salt(SECRET, "rainlytics/visitor-salt/1/2026-09-01")
    (query,) = aws.athena.queries

    assert salt in query.sql
    assert SECRET not in query.sql
    assert result.rl.sql == query.sql.replace(salt, "<salt>")
    assert "2001:db8" not in aws.s3.get(aws.athena.results_bucket, query.result_key).decode()


@pytest.mark.parametrize("has_managed_results", [False, True])
def test_results_keep_their_types_and_strings(aws, table, open_table, monkeypatch, has_managed_results):
    monkeypatch.setattr("rainlytics_nb.engines.athena.result_reader._BLOCK_BYTES", 97)
    aws.athena.add_workgroup("rainlytics", managed_results=has_managed_results)
    site = open_table(table)

    def run_sql(sql):
        aws.athena.add_named_query(name := f"query-{len(aws.athena.queries)}", sql)
        return site.engine.execute_saved_query(name)

    texts = ["", None, "NULL", 'say "é", 100%\n\n"\r\nthen ?', "007", " "]

    literals = ", ".join(map(quote_literal, texts))
    result = run_sql(f"SELECT t FROM UNNEST(ARRAY[{literals}]) x (t), UNNEST(sequence(1, 200)) y (n)")
    assert Counter(result.table["t"].to_pylist()) == dict.fromkeys(texts, 200)
    assert (aws.s3.fetched_keys == []) == has_managed_results

    result = run_sql("""
        SELECT 1 a, 9007199254740993 b, 1e10 c, -infinity() d, true e, 1.50 f, DATE '2026-09-01' g,
        TIMESTAMP '2026-09-01 12:00:00.5' h, TIMESTAMP '2026-09-01 12:00 Europe/London' i, ARRAY[1] j
    """).table
    assert list(result.to_pylist()[0].values()) == [
        *(1, 9007199254740993, 1e10, float("-inf"), True, Decimal("1.50"), date(2026, 9, 1)),
        *(datetime(2026, 9, 1, 12, 0, 0, 500_000), datetime(2026, 9, 1, 11, tzinfo=UTC), "[1]"),
    ]
    assert run_sql("SELECT count(*) n WHERE false GROUP BY 1 = 1").table == pa.schema({"n": pa.int64()}).empty_table()


def test_a_workgroup_without_a_result_location_uses_the_staging_variable(aws, table, open_table, monkeypatch):
    monkeypatch.setenv("AWS_ATHENA_S3_STAGING_DIR", f"s3://{aws.athena.results_bucket}/mine/")
    open_table(table, workgroup="primary").during("2026-09-01").status_codes()
    assert aws.s3.fetched_keys == [f"mine/{aws.athena.queries[0].id}.csv"]


def test_saved_queries_run_by_name(aws, table, site):
    for number in range(60):
        aws.athena.add_named_query(f"other-{number}", "SELECT nothing")
    sql = f"SELECT count(*) AS views, 2e0 AS p75 FROM {table.name} WHERE sc_content_type LIKE 'text/%'"
    aws.athena.add_named_query("rainlytics-pageviews", sql)

    result = site.saved_query("pageviews")
    assert get_rows(result) == get_rows(site.saved_query("rainlytics-pageviews")) == [(10, 2)]
    assert result.dtypes.astype(str).tolist() == ["Int64", "Float64"]
    assert (result.rl.sql, result.rl.cost.bytes_scanned) == (sql, table.get_size())
    assert "Sep 2026" not in get_metadata(result).scope
    with pytest.raises(rl.QuestionError, match="Did you mean 'pageviews'"):
        site.saved_query("pageview")
    with pytest.raises(rl.QuestionError, match="COLUMN_NOT_FOUND"):
        site.saved_query("other-1")
