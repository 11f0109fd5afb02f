"""Queries that return one row for each event or visit."""

from collections.abc import Mapping
from dataclasses import dataclass

from rainlytics_nb.compiler.query import Query
from rainlytics_nb.model.measures import IS_COUNTED
from rainlytics_nb.sql import CteBuilder, GroupAggregates, quote_identifier
from rainlytics_nb.sql.expressions import build_and, build_if


@dataclass(frozen=True)
class ListingQuery(Query):
    """Returns `time_ms`, `visitor`, `visit_ms` and `columns`, ordered by time.

    `visitor` numbers the period's visitors in order of arrival, so no digest leaves the engine. The numbers are
    assigned before filtering, so they are equal in all listings of a period.
    """

    predicate: str
    columns: tuple[tuple[str, str], ...]

    def _build_sql(self, builder: CteBuilder) -> str:
        key_columns = {"time_ms": "time_ms", "visitor": "visitor_number", "visit_ms": "visit_ms"}
        return f"{self._build_select(builder, key_columns)}\nORDER BY time_ms, visitor_number, event_sequence"

    def _build_select(self, builder: CteBuilder, key_columns: Mapping[str, str]) -> str:
        self.selection.add_steps(builder)
        builder.filter_rows("counted", IS_COUNTED)
        builder.add_group_aggregates("arrivals", GroupAggregates(("visitor",), {"arrived_ms": ("min", "time_ms")}))
        number = "dense_rank() OVER (ORDER BY visitor IS NULL, arrived_ms, visitor)"
        builder.add_columns("numbered", visitor_number=build_if("visitor IS NOT NULL", number))
        columns = (f"{sql} AS {quote_identifier(name)}" for name, sql in (*key_columns.items(), *self.columns))
        predicate = build_and([self.predicate, self.selection.predicate])
        return builder.build_query(f"SELECT {', '.join(columns)}\nFROM {builder.last_step}\nWHERE {predicate}")


@dataclass(frozen=True)
class SqlViewQuery(ListingQuery):
    """A listing as the user's own SQL sees it: with the local `time`, a `visitor` and a `visit`."""

    def _build_sql(self, builder: CteBuilder) -> str:
        parts = ("CAST(visitor_number AS varchar)", "CAST(visit_ms AS varchar)", "coalesce(host, '')")
        time = builder.dialect.to_timestamp(self.selection.timeline.to_local_time("time_ms"))
        visit = " || '/' || ".join(parts)
        return self._build_select(builder, {"time": time, "visitor": "visitor_number", "visit": visit})
