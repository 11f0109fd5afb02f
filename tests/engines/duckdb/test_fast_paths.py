"""Cached tables and sort-based distinct counts give the same results as their plain SQL."""

import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rainlytics_nb as rl
from rainlytics_nb.compiler.tables import add_table
from rainlytics_nb.engines.duckdb import table_cache, table_rows
from rainlytics_nb.engines.duckdb.dictionary_arrays import deserialize_batch, flatten_struct_columns
from rainlytics_nb.engines.duckdb.engine import DistinctListDialect, count_distinct_lists
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.sql import CteBuilder, DuckDBDialect
from tests.fuzz import make_fuzzed_records
from tests.logs import get_only_row, make_sample_day, make_view, write_delivery
from tests.metrics.reference import generate_traffic

TABLES = [
    TableSpec(),
    TableSpec(include_passive=True, include_bots=True),
    TableSpec(request_predicates=("method = 'POST'", "path_kind = 'rendering'")),
    TableSpec("responses"),
    TableSpec("responses", include_categories=True),
]


def normalize_rows(table):
    """Drop `event_sequence`, which only orders a sender's events and depends on the first day that was read."""
    return sorted(map(str, table.select([name for name in table.column_names if name != "event_sequence"]).to_pylist()))


@pytest.mark.parametrize("rules", ["people", "rainlytics"])
@pytest.mark.parametrize("min_dictionary_rows", [0, 1_000_000])
def test_cached_tables_equal_plain_sql_over_all_requests(tmp_path, monkeypatch, rules, min_dictionary_rows):
    monkeypatch.setattr(table_rows, "_MIN_DICTIONARY_ROWS", min_dictionary_rows)
    monkeypatch.setattr(table_cache, "_MAX_BATCH_REQUESTS", 3_000)
    records = [*make_sample_day(), *make_fuzzed_records(1), *(hit.to_record() for hit in generate_traffic(3))]
    engine = rl.logs(write_delivery(tmp_path / "logs", records), cache=tmp_path / "cache", rules=rules).context.engine
    (directory,) = tmp_path.glob("cache/*/*")
    batches = (deserialize_batch(path.read_bytes()) for path in directory.glob("requests-*"))
    requests = pa.Table.from_batches(map(flatten_struct_columns, batches))
    for table in TABLES:
        builder = CteBuilder(DuckDBDialect(), "requests")
        add_table(builder, table, engine.rules, engine.settings)
        with duckdb.connect() as connection:
            connection.from_arrow(requests).create("requests")
            expected = connection.sql(builder.build_query(f"FROM {builder.last_step}")).to_arrow_table()
        file_names = engine._get_table_files(table, list(engine._manifest.days))
        actual = pa.concat_tables(pq.read_table(directory / name) for name in file_names)
        assert len(expected) > 100
        assert normalize_rows(actual) == normalize_rows(expected)


@pytest.mark.parametrize(("group_count", "limit"), [(1, 50), (7, 3), (3_000, 4), (40, 2**62)])
def test_sorted_distinct_counts_equal_hashed_counts(group_count, limit):
    rng = random.Random(group_count)
    rows = [
        {"key": int(rng.random() ** 3 * group_count), "value": rng.choice([None, *[rng.randrange(-limit, limit)] * 5])}
        for _ in range(20_000)
    ]

    def count_distinct(dialect):
        columns = ", ".join(
            f"{dialect.count_distinct('value', predicate, is_split=True)} AS count_{index}"
            for index, predicate in enumerate(["TRUE", "key % 3 = 1", "FALSE"])
        )
        with duckdb.connect() as connection:
            connection.register("source", pa.Table.from_pylist(rows))
            query = f"SELECT key, {columns} FROM source GROUP BY ROLLUP (key) ORDER BY key"
            return connection.sql(query).to_arrow_table(batch_size=500)

    lists = count_distinct(DistinctListDialect())
    assert lists != count_distinct(DuckDBDialect()) == count_distinct_lists(lists)


def test_rollup_can_select_an_optional_column_by_pattern(tmp_path):
    site = rl.logs(write_delivery(tmp_path, [make_view("a", timestamp="17:30")]))
    assert get_only_row(site.rollup(rl.Rollup("latest", {"last": "max(COLUMNS('^hour_of'))"})), "last") == 17
