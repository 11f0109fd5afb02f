"""Every helper, and the Athena notebook, on the demo's logs as a Rainlytics table."""

import secrets
from datetime import UTC, date, datetime
from operator import methodcaller
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import rainlytics_nb as rl
from rainlytics_nb.engines.athena.workgroup import MAX_QUERY_BYTES
from rainlytics_nb.sources.demo import write_demo_logs
from tests.aws import layouts

pytestmark = pytest.mark.athena

ROOT = Path(__file__).parents[3]
PERIOD = ("2026-09-10", "2026-09-14")
HELPER_CALLS = {
    "overview": lambda site: site.overview(compare=True),
    "trend": lambda site: site.during("2026-09-12", "2026-09-14").trend("visitors", rolling="3d"),
    "pageviews": lambda site: site.pageviews(by="day"),
    "referrers": lambda site: site.where(rendered_only=True).referrers(),
    "browsers": lambda site: site.where(include_bots=True).browsers(),
    "conversions": lambda site: site.conversions("purchase", by="channel"),
    "funnel": lambda site: site.funnel("/", "purchase"),
    "visits": lambda site: site.visits().drop(columns=["visitor", "visit"]),
    **{
        name: methodcaller(name)
        for name in (
            *("beacon_events", "beacon_totals", "web_vitals", "javascript_errors", "searches", "refinements"),
            *("links_out", "downloads", "reading_depth", "content", "status_codes", "cache_hit_ratio", "sites"),
        )
    },
}


@pytest.fixture(scope="module")
def deployment(aws_servers, tmp_path_factory):
    """Some of the logs end today, so that the notebook's queries about recent days have results."""
    directory, database = tmp_path_factory.mktemp("demo"), f"demo_{secrets.token_hex(4)}"
    write_demo_logs(directory, requests=12_000, days=16, last_day=date(2026, 9, 16), partitions="daily")
    write_demo_logs(directory, requests=6_000, days=16, last_day=datetime.now(UTC).date(), partitions="daily")
    table = aws_servers.create_table(
        directory, layouts.build_rainlytics_layout(hourly=False), name="cloudfront_logs", database=database
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAINLYTICS_DATABASE", database)
        yield directory, table


@pytest.fixture(scope="module")
def sites(deployment):
    opened = [rl.athena(tz="Europe/London"), rl.logs(deployment[0], tz="Europe/London")]
    athena, files = (site.during(*PERIOD) for site in opened)
    return athena, athena.pull(), files


@pytest.fixture
def saved_query(aws, deployment):
    sql = "SELECT cs_uri_stem AS path, count(*) AS views FROM cloudfront_logs GROUP BY 1 ORDER BY 2 DESC LIMIT 20"
    aws.athena.add_named_query("rainlytics-pageviews", sql, database=deployment[1].database)


@pytest.mark.parametrize("name", HELPER_CALLS)
def test_athena_a_pulled_copy_and_files_give_equal_results(sites, aws, name):
    athena, pulled, files = sites
    previous_count = len(aws.athena.queries)
    expected, actual = HELPER_CALLS[name](files), HELPER_CALLS[name](athena)

    assert len(expected)
    pd.testing.assert_frame_equal(actual, expected)
    pd.testing.assert_frame_equal(HELPER_CALLS[name](pulled), expected)
    (query,) = aws.athena.queries[previous_count:]
    assert query.bytes_scanned <= 1.1 * athena.estimate(compare=name in ("overview", "content")).bytes_scanned
    assert len(query.sql.encode()) < MAX_QUERY_BYTES / 2


def test_the_athena_notebook_runs(saved_query, aws, tmp_path):
    notebook = nbformat.read(ROOT / "notebooks/athena.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert sum("MB scanned" in output.get("data", {}).get("text/html", "") for output in outputs) == 3
    assert [query.state for query in aws.athena.queries] == ["SUCCEEDED"] * 4
