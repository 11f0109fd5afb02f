"""Memoize the scrubber's lookup queries across tests.

Planning those queries is most of the cost of opening a small site, and most tests log the same user agent, referrer
and host. A lookup is a pure function of its SQL and its input table, and each distinct pair still runs once.
"""

from types import SimpleNamespace

from rainlytics_nb.engines.duckdb.scrubber import Scrubber

MAX_RECORD_COUNT = 5_000

_scrub_records = Scrubber.scrub_records
_results = {}


def scrub_records_with_cache(scrubber, cursor, records):
    """Replaces `Scrubber.scrub_records`."""
    return _scrub_records(scrubber, _CachingCursor(cursor) if len(records) <= MAX_RECORD_COUNT else cursor, records)


class _CachingCursor:
    """The methods of a DuckDB cursor that the scrubber calls."""

    def __init__(self, cursor):
        self._cursor = cursor

    def register(self, name, table):
        self._name, self._table = name, table

    def sql(self, query):
        key = query, self._table.schema, repr(self._table.to_pydict())
        if key not in _results:
            self._cursor.register(self._name, self._table)
            _results[key] = self._cursor.sql(query).to_arrow_table()
        return SimpleNamespace(to_arrow_table=lambda: _results[key])
