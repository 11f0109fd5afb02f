"""The fast paths of the first stage give the same rows as its plain SQL."""

import random

import duckdb
import pyarrow as pa
import pytest

from rainlytics_nb.compiler.requests import add_requests, build_request_lookups
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.duckdb import dictionary_arrays, scrubber
from rainlytics_nb.engines.duckdb.dictionary_arrays import deserialize_batch, flatten_struct_columns, serialize_batch
from rainlytics_nb.model.fields import FIELDS
from rainlytics_nb.model.rules import RULES
from rainlytics_nb.sources.files import LocalFiles
from rainlytics_nb.sources.reader import read_batches
from rainlytics_nb.sql import CteBuilder, DuckDBDialect
from tests.fuzz import make_fuzzed_records
from tests.logs import make_beacon, make_sample_day, write_object

pytestmark = pytest.mark.parametrize("rules", RULES.values(), ids=list(RULES))


def run_plain_sql(records, rules, settings):
    builder = CteBuilder(DuckDBDialect(), "records")
    add_requests(builder, rules, settings, "salt")
    with duckdb.connect() as connection:
        connection.register("records", records)
        return connection.sql(builder.build_query(f"FROM {builder.last_step} ORDER BY request, part")).to_arrow_table()


@pytest.mark.parametrize(("dictionary_size", "slots_per_row"), [(0, 0), (4_096, 8)])
def test_scrubber_equals_plain_sql(tmp_path, monkeypatch, rules, dictionary_size, slots_per_row):
    monkeypatch.setattr(scrubber, "_MAX_SMALL_DICTIONARY_SIZE", dictionary_size)
    monkeypatch.setattr(dictionary_arrays, "_MAX_BITMAP_SLOTS_PER_ROW", slots_per_row)
    log = [*make_sample_day(), *make_fuzzed_records(0), make_beacon("a", *"xyz")]
    source = LocalFiles(write_object(tmp_path / "log.gz", log))
    (batch,) = read_batches(source, [(1, *source.list_objects())])
    records = batch.table.append_column("request", pa.array(range(len(batch.table))))
    settings = Settings(ignore_paths=("/a*",), own_hosts=("a",))
    expected = run_plain_sql(records, rules, settings)
    lookups = build_request_lookups(DuckDBDialect(), rules, settings, "salt")
    with duckdb.connect() as connection:
        stored = serialize_batch(scrubber.Scrubber(lookups).scrub_records(connection, records))
    actual = flatten_struct_columns(deserialize_batch(stored)).select(expected.column_names)
    assert len(expected) > len(records)
    assert sorted(map(str, actual.to_pylist())) == sorted(map(str, expected.to_pylist()))


def test_canonical_batch_equals_batch_with_swapped_parameters(rules):
    rng = random.Random(3)
    tokens = [*"ab1.-@/=!(2", "%253B", "%252C", "%252C", "%2525", "%25252F", "%2525ff", "%252540", "25", "2C", "lcp"]
    batches = ["".join(rng.choices(tokens, k=rng.randint(1, 14))) for _ in range(3_000)]

    def parse_batches(template):
        fields = {**dict.fromkeys(FIELDS, "-"), "cs_method": "GET", "cs_uri_stem": "/_rainlytics"}
        records = [
            {**fields, "cs_uri_query": template.format(batch), "object": 0, "request": index, "timestamp_ms": 0}
            for index, batch in enumerate(batches)
        ]
        return run_plain_sql(pa.Table.from_pylist(records), rules, Settings()).to_pylist()

    canonical = parse_batches("v=2&b={}")
    assert len(canonical) > len(batches)
    assert canonical == parse_batches("b={}&v=2")
