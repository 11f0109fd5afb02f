"""Two ways to put simulated views before the real helpers."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import duckdb
import pandas as pd
import pyarrow as pa

import rainlytics_nb as rl
from benchmarks.simulations.traffic import START
from rainlytics_nb.compiler.query import Query
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.base import Engine, Finding, QueryResult, SourceMetadata, TimeRange
from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.periods import DAY_MS, Period
from rainlytics_nb.site import Site
from rainlytics_nb.sql import CteBuilder, DuckDBDialect

_NOW = "2026-12-01"
_FIELDS = frozenset(field for dimension in DIMENSIONS.values() for field in dimension.required_fields)
_CHROME = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0"
_SAFARI = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.5"
_AGENTS = {
    "Chrome family Desktop": f"(Windows NT 10.0; Win64; x64) {_CHROME} Safari/537.36",
    "Chrome family Mobile": f"(Linux; Android 10; K) {_CHROME} Mobile Safari/537.36",
    "Safari family Mobile": f"(iPhone; CPU iPhone OS 18_5 like Mac OS X) {_SAFARI} Mobile/15E148 Safari/604.1",
    "Safari family Desktop": f"(Macintosh; Intel Mac OS X 10_15_7) {_SAFARI} Safari/605.1.15",
    "Firefox Desktop": "(X11; Linux x86_64; rv:141.0) Gecko/20100101 Firefox/141.0",
    "Firefox Mobile": "(Android 15; Mobile; rv:141.0) Gecko/141.0 Firefox/141.0",
    "Edge Desktop": f"(Windows NT 10.0; Win64; x64) {_CHROME} Safari/537.36 Edg/141.0.0.0",
}


class _EventsEngine(Engine):
    def __init__(self, views: pd.DataFrame) -> None:
        super().__init__("a simulation", Settings.from_keywords({"now": _NOW}))
        self._events = pa.Table.from_pandas(views)
        self._coverage = (START, START + (int(views["day"].max()) + 1) * DAY_MS)

    def get_default_period(self) -> Period:
        return Period(*self._coverage, self.settings.calendar)

    def get_metadata(self, ranges: Sequence[TimeRange]) -> SourceMetadata:
        return SourceMetadata(_FIELDS, _FIELDS, self._coverage, may_have_multiple_hosts=False)

    def execute_query(self, query: Query) -> QueryResult:
        sql = query.build_sql(CteBuilder(DuckDBDialect(), "events"))
        with duckdb.cursor() as cursor:
            return QueryResult(cursor.register("events", self._events).sql(sql).to_arrow_table(), sql)

    def get_findings(self, ranges: Sequence[TimeRange]) -> list[Finding]:
        return []

    def refresh(self) -> None:
        """The events never change."""


def open_from_events(views: pd.DataFrame) -> Site:
    """The helpers and their SQL, without the reading of logs."""
    return Site(_EventsEngine(views))


def open_from_logs(views: pd.DataFrame, directory: Path) -> Site:
    """End to end: the views as CloudFront would log them."""
    agents = {software: quote(f"Mozilla/5.0 {agent}", safe="()/;:,") for software, agent in _AGENTS.items()}
    records = {
        "timestamp(ms)": views["time_ms"].astype(str),
        "c-ip": views["person"].map(lambda person: f"2001:db8:{person >> 16:x}:{person & 0xFFFF:x}::1"),
        "c-country": views["country"],
        "x-host-header": "example.com",
        "cs-method": "GET",
        "cs-uri-stem": views["path"],
        "cs-uri-query": ("utm_campaign=" + views["utm_campaign"].where(views["is_visit_start"])).fillna("-"),
        "cs(Referer)": ("https://" + views["referrer"] + "/").fillna("-"),
        "cs(User-Agent)": (views["browser"] + " " + views["device"]).map(agents),
        "sc-status": "200",
        "sc-content-type": "text/html",
    }
    pd.DataFrame(records).to_json(directory / "logs.json", orient="records", lines=True)
    return rl.logs(directory, now=_NOW, cache=False, secret="simulation")
