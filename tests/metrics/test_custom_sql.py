from datetime import date

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.logs import (
    GOOGLEBOT,
    get_ip_address,
    get_only_row,
    get_rows,
    make_beacon,
    make_request,
    make_sample_day,
    make_view,
)


@pytest.fixture
def site(create_site):
    return create_site(*make_sample_day(), make_view("bot", agent=GOOGLEBOT), tz="Europe/Paris")


@pytest.fixture
def shop_site(create_site):
    return create_site(
        make_beacon("a", ("purchase", "/hats", 1000, "H1"), ("purchase", "/hats", 500, "H2"), ("lcp", "/hats", 900)),
        make_beacon("a", ("purchase", "/caps", 200), timestamp="2026-09-02 12:00"),
        make_beacon("b", ("purchase", "/hats", -100), country="FR"),
        make_beacon("bot", ("purchase", "/hats", 9), agent=GOOGLEBOT),
        make_request("a", "/gone", status=404),
    )


def test_events_and_visits_tables_follow_site_filters(site):
    filtered_site = site.where(host="example.com").during("2026-09-01")
    result = filtered_site.sql("""
        -- visits; with 'quotes'
        WITH long AS (SELECT visit, landing_page FROM visits WHERE visit_views > 1)
        SELECT landing_page, min(time) AS first, count(*) AS events, count(DISTINCT visitor) AS visitors
        FROM events JOIN long USING (visit, landing_page) GROUP BY 1 ORDER BY 1 DESC;
    """)
    assert get_rows(result) == [
        ("/b", pd.Timestamp("2026-09-01 11:29:50"), 2, 1),
        ("/", pd.Timestamp("2026-09-01 11:00"), 2, 1),
    ]
    assert result.rl.additive == {"events": True, "visitors": False}


def test_raw_table_has_the_glue_columns_and_partitions(site):
    count_sql = "SELECT count(*) FROM rainlytics.cloudfront_logs WHERE year = '2026' AND month = '09' AND day = '01'"
    assert get_only_row(site.sql(f"{count_sql} AND cs_uri_stem = '/_rainlytics'")) == 2
    assert get_only_row(site.where(country="FR").sql(count_sql)) == 12
    second_day = site.sql(
        "SELECT c_ip, timestamp_ms, distributionid, hour, 'cloudfront_logs' AS label "
        "FROM cloudfront_logs WHERE day = '02'"
    )
    assert get_only_row(second_day) == (get_ip_address("a"), "1788307210000", "E1EXAMPLE1234", "00", "cloudfront_logs")
    assert (
        get_only_row(
            site.sql("SELECT count(*) FROM cloudfront_logs a JOIN rainlytics.cloudfront_logs b ON a.day < b.day")
        )
        == 12
    )


def test_joined_dataframes_preserve_types_and_text(site):
    notes = pd.DataFrame(
        {"path": ["/c", "/it's"], "note": ["'); --", None], "cost": [1.5, 2], "n": [1, 2], "day": date(2026, 9, 1)}
    )
    result = site.sql(
        "SELECT n.*, (SELECT count(*) FROM nothing) AS zero FROM notes n "
        "JOIN events e ON e.path = n.path AND day = CAST(time AS date)",
        tables={"notes": notes, "nothing": notes.head(0)},
    )
    assert get_only_row(result) == ("/c", "'); --", 1.5, 1, date(2026, 9, 1), 0)


@pytest.mark.parametrize("text", ["DROP TABLE cloudfront_logs", "SELECT 1; SELECT 2", "", "SELECT nothing FROM events"])
def test_sql_rejects_anything_but_one_valid_query(site, text):
    with pytest.raises(rl.QuestionError, match=r"(?i)query|statement|nothing"):
        site.sql(text)


def test_rollup_has_filters_totals_and_declared_additivity(shop_site):
    columns = {"purchases": "count(*)", "pence": "sum(value)", "largest": "max(value) -- in pence"}
    revenue = rl.Rollup(
        "revenue", columns, by="page", where="event = 'purchase'", additive=["purchases", "pence"], counts_visitors=True
    )
    result = shop_site.rollup(revenue)
    assert get_rows(result) == [("/hats", 3, 1400, 1000, 2), ("/caps", 1, 200, 200, 1)]
    assert result.rl.total == {"purchases": 4, "pence": 1600, "largest": 1000, "visitors": 2}
    assert result.rl.additive == {"purchases": True, "pence": True, "largest": False, "visitors": False}
    assert get_only_row(shop_site.where(country="FR").rollup(revenue), "pence") == -100
    second_day = shop_site.during("2026-09-02").rollup(revenue, compare=True)
    assert get_rows(second_day, "page", "pence", "pence_previous", "largest") == [
        ("/caps", 200, 0, 200),
        ("/hats", 0, 1400, None),
    ]


def test_rollup_counts_requests_and_uses_the_dialect(shop_site):
    classes = rl.Rollup(
        "classes", {"requests": "count(*)"}, by={"class": lambda sql: sql.quotient("status", 100)}, over="requests"
    )
    assert get_rows(shop_site.rollup(classes)) == [(2, 3), (4, 1)]
    with pytest.raises(rl.QuestionError, match="prize"):
        shop_site.rollup(rl.Rollup("typo", {"paid": "sum(prize)"}))


@pytest.mark.parametrize(
    ("aggregate", "expected"),
    [
        ("count(*) * max(value)", 1.5),
        ("count(*) + sum(value)", 3.25),
        ("count(*) FILTER (WHERE page <> ')') - min(value)", 1.5),
        ("COUNT(DISTINCT lower(page)) + count(*)", 3),
        ("count(*) FILTER (WHERE page <> '/a.html')", 2),
    ],
)
def test_rollup_column_is_an_integer_only_if_built_from_counts(create_site, aggregate, expected):
    site = create_site(make_beacon("a", ("tip", "/", "0.5")), make_beacon("b", ("tip", "/", "0.75")))
    total = site.rollup(rl.Rollup("tips", {"metric": aggregate})).rl.total["metric"]
    assert (total, type(total)) == (expected, type(expected))
