import pytest

from tests.logs import get_only_row, make_view


@pytest.mark.parametrize(
    "sql",
    [
        """SELECT count(*) AS "today's views" FROM events WHERE kind = 'view' -- it's from visits""",
        "WITH own AS (SELECT * FROM Events) SELECT count(*) AS visits FROM own;",
        "WITH own (n) AS (SELECT count(*) FROM \"events\") SELECT n FROM own WHERE 'from visits;' <> ''",
        """SELECT count(*) AS "it's" FROM rainlytics.cloudfront_logs WHERE cs_uri_stem IN ('/é', '/a')""",
    ],
)
def test_tables_are_found_outside_quotes_and_comments(create_site, sql):
    # With a path filter, a false reference to `visits` would be an error.
    site = create_site(make_view("a", "/a"), make_view("a", "/b", "12:01")).where(path="/a")
    assert get_only_row(site.sql(sql)) == 1


def test_recursive_query_can_read_events_on_duckdb(demo):
    sql = "WITH RECURSIVE own (n) AS (SELECT count(*) FROM events) SELECT n FROM own"
    day = demo.during("2026-09-01")
    assert get_only_row(day.sql(sql)) == len(day.events())
