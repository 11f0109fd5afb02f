"""Ctrl-C stops each stage that runs SQL, and leaves the site and its cache usable."""

import signal
import threading

import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.duckdb import engine, table_cache
from rainlytics_nb.engines.duckdb.scrubber import Scrubber
from tests.logs import get_only_row, make_view, write_delivery

ENDLESS_SQL = f"SELECT max(hash(range)) FROM range({10**15})"
JOIN_TIMEOUT_SECONDS = 60


@pytest.mark.parametrize(
    ("owner", "name", "cursor_index"),
    [(Scrubber, "scrub_records", 1), (table_cache, "TableRows", 0), (engine, "_fetch_table", 0)],
    ids=["load", "table build", "query"],
)
def test_ctrl_c_returns_before_the_worker_ends_and_interrupts_its_query(
    tmp_path, monkeypatch, owner, name, cursor_index
):
    site = rl.logs(write_delivery(tmp_path, [make_view("a")]))
    write_delivery(tmp_path, [make_view("b")])
    has_returned, workers = threading.Event(), []

    def run_endless_query(*args):
        workers.append(threading.current_thread())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if has_returned.wait(JOIN_TIMEOUT_SECONDS):
            args[cursor_index].sql(ENDLESS_SQL).fetchall()
        workers.append("the caller waited for the worker")

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, run_endless_query)
        with pytest.raises(KeyboardInterrupt):
            site.refresh().overview()
    has_returned.set()
    (worker,) = workers
    worker.join(JOIN_TIMEOUT_SECONDS)
    assert not worker.is_alive()
    assert [get_only_row(each.overview(), "views") for each in (site.refresh(), rl.logs(tmp_path))] == [2, 2]
