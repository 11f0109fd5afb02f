"""The two tables that queries read. compiler/tables.py builds their SQL."""

from dataclasses import dataclass
from typing import Literal

from rainlytics_nb.sql import is_in
from rainlytics_nb.sql.expressions import build_and, build_or

type TableName = Literal["events", "responses"]

ALL_TABLES: tuple[TableName, ...] = ("events", "responses")
IS_PERSON = "exclusion_reason IS NULL"
IS_PERSON_OR_BOT = "exclusion_reason IS NULL OR exclusion_reason IN ('bot', 'unsure')"
#: The visits of a day's events depend on this many earlier and later days.
VISIT_LOOKBACK_DAYS, VISIT_LOOKAHEAD_DAYS = 2, 1


@dataclass(frozen=True)
class TableSpec:
    """`responses` has a row for every request. `events` has people's events, with their visits."""

    name: TableName = "events"
    include_bots: bool = False
    #: Vitals, errors and engagement outnumber all other events, and few queries need them.
    include_passive: bool = False
    #: For `events`: predicates for additional requests that are not events.
    request_predicates: tuple[str, ...] = ()
    #: For `responses`: add `request_category`, and a row for each `route` event after a beacon's first event.
    include_categories: bool = False

    @property
    def margin_days(self) -> tuple[int, int]:
        """The number of earlier and later days on which one day's rows depend."""
        if self.name == "events":
            return VISIT_LOOKBACK_DAYS, VISIT_LOOKAHEAD_DAYS
        return int(self.include_categories), 0

    @property
    def event_relevances(self) -> tuple[str, ...]:
        """The `event_relevance` values of the requests that the table reads."""
        if self.name == "responses":
            return "active", "passive", "none"
        return "active", *["passive"] * self.include_passive, *["none"] * bool(self.request_predicates)

    @property
    def input_predicate(self) -> str:
        """Matches the requests that the table reads. An engine may skip any of the others."""
        is_required = build_or(["event_relevance <> 'none'", *(self.request_predicates or ["TRUE"])])
        return build_and([is_in("event_relevance", self.event_relevances), is_required])
