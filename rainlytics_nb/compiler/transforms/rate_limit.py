"""The hourly limit on one visitor's beacon events, applied at query time."""

from dataclasses import dataclass

from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.model.rules import MAX_EVENTS_PER_HOUR
from rainlytics_nb.periods import HOUR_MS
from rainlytics_nb.sql import CteBuilder
from rainlytics_nb.sql.expressions import build_if

# Within a millisecond Rainlytics orders values as text, so 10 comes before 9.
_RANK_ORDER = "time_ms, CAST(try_cast(value AS decimal(38, 9)) AS varchar), value, path, event_sequence"


@dataclass(frozen=True)
class RateLimitTransform(QueryTransform):
    """Adds `is_within_limit`: whether the row is among a visitor's first with the same `keys` in its UTC hour."""

    predicate: str
    keys: tuple[str, ...]
    #: True ranks only the rows that pass the period and filters, as Rainlytics does. False ranks all rows.
    after_filters: bool

    @property
    def margins(self) -> tuple[int, int]:
        return (0 if self.after_filters else HOUR_MS), 0

    def add_context_steps(self, builder: CteBuilder) -> None:
        if not self.after_filters:
            self._add_limit(builder)

    def add_filter_steps(self, builder: CteBuilder, selection: Selection) -> None:
        super().add_filter_steps(builder, selection)
        if self.after_filters:
            self._add_limit(builder, "period_index")

    def _add_limit(self, builder: CteBuilder, *partition_keys: str) -> None:
        builder.filter_rows("limited", self.predicate)
        # Without an address, each request is a separate sender.
        sender = ("visitor", build_if("visitor IS NULL", "time_ms"))
        group = ", ".join([*partition_keys, *sender, *self.keys, builder.dialect.quotient("time_ms", HOUR_MS)])
        rank = f"row_number() OVER (PARTITION BY {group} ORDER BY {_RANK_ORDER})"
        builder.add_columns("ranked", is_within_limit=f"{rank} <= {MAX_EVENTS_PER_HOUR}")
