"""Runs DuckDB queries on worker threads, because the thread that runs a query can ignore Ctrl-C for minutes."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import duckdb

from rainlytics_nb.threads import InterruptiblePool

_INTERRUPT_INTERVAL_SECONDS = 0.01


class QueryPool(InterruptiblePool):
    """If an exception ends its `with` block, it also interrupts the running queries."""

    def __init__(self, thread_count: int) -> None:
        super().__init__(thread_count, thread_name_prefix="rainlytics-query")
        self._active_cursors: set[duckdb.DuckDBPyConnection] = set()
        self._cursor_lock = threading.Lock()
        self._is_cancelled = False

    def submit_query[T](self, function: Callable[..., T], cursor: duckdb.DuckDBPyConnection, *args: Any) -> Future[T]:
        """Call `function(cursor, *args)`. The worker closes `cursor`, since closing waits for a running query."""

        def run_task() -> T:
            with cursor:
                with self._cursor_lock:
                    if self._is_cancelled:
                        raise duckdb.InterruptException
                    self._active_cursors.add(cursor)
                try:
                    return function(cursor, *args)
                finally:
                    with self._cursor_lock:
                        self._active_cursors.remove(cursor)

        return self.submit(run_task)

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type:
            with self._cursor_lock:
                self._is_cancelled = True
            threading.Thread(target=self._interrupt_cursors, name="rainlytics-interrupt", daemon=True).start()
        super().__exit__(error_type, *details)

    def _interrupt_cursors(self) -> None:
        # DuckDB ignores an interrupt that arrives between two queries, so repeat it until the tasks have ended.
        while self._active_cursors:
            with self._cursor_lock:
                for cursor in self._active_cursors:
                    cursor.interrupt()
            time.sleep(_INTERRUPT_INTERVAL_SECONDS)


def run_interruptibly[T](function: Callable[..., T], cursor: duckdb.DuckDBPyConnection, *args: Any) -> T:
    """Return `function(cursor, *args)`, and close `cursor`."""
    with QueryPool(1) as pool:
        return pool.submit_query(function, cursor, *args).result()
