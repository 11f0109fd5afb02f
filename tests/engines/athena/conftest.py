from itertools import count

import pytest

import rainlytics_nb as rl
from tests.aws.sites import create_table_from_records


@pytest.fixture
def create_table(aws, tmp_path):
    indices = count()

    def create(*records, **options):
        return create_table_from_records(aws, tmp_path / f"table-{next(indices)}", records, **options)

    return create


@pytest.fixture
def open_table(aws):
    return lambda table, **settings: rl.athena(table=table.name, **{"now": "2026-12-01", **settings})


@pytest.fixture
def advance_clock(monkeypatch):
    """Return a function that advances the clock by which cached results and listings expire."""
    seconds = 0
    monkeypatch.setattr("rainlytics_nb.engines.athena.ttl_cache.monotonic", lambda: seconds)

    def advance(minutes):
        nonlocal seconds
        seconds += minutes * 60

    return advance
