"""Input far beyond real use is rejected clearly, and does not affect other requests."""

import gzip
import json

import rainlytics_nb as rl
from rainlytics_nb.engines.duckdb import loader
from tests.logs import get_only_row, get_rows, make_beacon, make_sample_day, make_view, write_delivery
from tests.metrics.reference import generate_traffic


def test_a_beacon_with_too_many_events_is_rejected(create_site):
    site = create_site(make_beacon("a", *(f"allowed {n}" for n in range(500))), make_beacon("b", *["vote"] * 501))
    assert get_only_row(site.overview(), "custom_events") == 500
    assert (
        get_only_row(site.where(event=rl.is_not(rl.starts_with("allowed"))).beacon_events(), "event")
        == "(refused: over 500 events)"
    )


def test_a_decompression_bomb_is_truncated(tmp_path):
    line = f"{json.dumps(make_view('a'))}\n".encode()
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(line) + gzip.compress(b"0" * 2**24) * 2_000)
    site = rl.logs(tmp_path)
    assert get_only_row(site.overview(), "views") == 1
    assert "inflates over 500 times" in get_only_row(site.health().dropna(subset="object"), "detail")


def test_a_highly_compressible_log_is_read_completely(tmp_path):
    (tmp_path / "flood.gz").write_bytes(gzip.compress(f"{json.dumps(make_beacon('a', 'vote'))}\n".encode() * 60_000))
    events = rl.logs(tmp_path).beacon_events()
    assert (get_only_row(events, "events", "capped"), events.rl.notes) == ((60, 59_940), [])


def test_small_batches_give_the_same_results(tmp_path, monkeypatch):
    directory = write_delivery(tmp_path, [*make_sample_day(), *(hit.to_record() for hit in generate_traffic(2))])

    def run_queries():
        site = rl.logs(directory, cache=False, secret="fixed")
        helpers = (site.visits, site.beacon_events, site.reconcile, site.health)
        return [sorted(map(str, get_rows(helper()))) for helper in helpers]

    expected = run_queries()
    monkeypatch.setattr(loader, "_BATCH_ROWS", 300)
    monkeypatch.setattr("rainlytics_nb.sources.reader._BLOCK_BYTES", 20_000)
    monkeypatch.setattr(loader, "_MAX_BATCH_QUERY_BYTES", 3_000)
    monkeypatch.setattr("rainlytics_nb.engines.duckdb.table_cache._MAX_BATCH_REQUESTS", 1)
    assert run_queries() == expected
