"""The measures. Queries, column types, labels and the glossary all read these declarations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any, Literal

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.rules import ACTIVITY_KINDS, Rules
from rainlytics_nb.model.tables import IS_PERSON, IS_PERSON_OR_BOT, TableName


class Unit(Enum):
    COUNT = "count"
    PERCENT = "percent"
    POINTS = "points"
    SECONDS = "seconds"
    MILLISECONDS = "milliseconds"
    RATIO = "ratio"
    AMOUNT = "amount"


@dataclass(frozen=True)
class Measure:
    """The aggregate `function` of `argument` over the rows that match `predicate`, or a `formula` of measures."""

    name: str
    label: str
    description: str
    predicate: str = "TRUE"
    #: For "custom" and "custom_sum" (which is additive), `argument` is the user's whole aggregate expression.
    function: Literal["count", "distinct", "sum", "mean", "percentile", "varies", "custom", "custom_sum"] = "count"
    argument: str = "*"
    percent: int = 0
    #: Applied after aggregation, so that pence or milliseconds are summed exactly in any order.
    divisor: int = 1
    unit: Unit = Unit.COUNT
    table: TableName = "events"
    #: Computed from whole visits, so it cannot be split or filtered by an event-level dimension.
    is_visit_level: bool = False
    required_fields: tuple[str, ...] = ()
    #: Replaces `predicate` in the period's total.
    total_predicate: str | None = None
    formula: Callable[[Mapping[str, Any]], Any] | None = None
    #: The measures that `formula` reads.
    inputs: tuple[Measure, ...] = ()
    #: True for a distinct count per day, which can be summed over days but over no other dimension.
    is_additive_over_days: bool = False
    #: None if neither direction is better.
    lower_is_better: bool | None = False

    @property
    def is_additive(self) -> bool:
        return self.formula is None and self.function in ("count", "sum", "custom_sum")

    @property
    def zero_when_empty(self) -> bool:
        return self.is_additive or (self.formula is None and self.unit is Unit.COUNT)


ADDRESS_FIELDS = ("c_ip",)
IS_VIEW = "kind = 'view'"
IS_SEARCH = "kind = 'search'"
IS_CUSTOM = "kind = 'custom'"
IS_COUNTED = f"kind IN {(*ACTIVITY_KINDS, 'passive')}"
IS_TIMED_PAGE = "is_page AND status = 200 AND server_ms BETWEEN 0 AND 1e12"

VIEWS = Measure("views", "Views", "Pages shown to people.", IS_VIEW)
VISITORS = Measure(
    "visitors",
    "Visitors",
    "Distinct pairs of address and browser that viewed a page, each counted once per row.",
    IS_VIEW,
    "distinct",
    "visitor",
    required_fields=ADDRESS_FIELDS,
)
VISITOR_DAYS = replace(
    VISITORS,
    name="visitor_days",
    label="Visitor days",
    description="Visitors, each counted once for every day on which they came.",
    # A visitor is a random 60-bit number, so the sum identifies the (visitor, day) pair.
    argument="visitor + local_day",
    is_additive_over_days=True,
)
VISITS = Measure(
    "visits",
    "Visits",
    "Runs of one visitor's activity on one host with no gap of 30 minutes, counted where they began.",
    "is_visit_start",
    is_visit_level=True,
    required_fields=ADDRESS_FIELDS,
)
VIEWS_PER_VISIT = replace(
    VISITS,
    name="views_per_visit",
    label="Views per visit",
    description="The mean number of views in the visits begun.",
    function="mean",
    argument="visit_views",
    unit=Unit.RATIO,
)
BOUNCE_PERCENT = replace(
    VISITS,
    name="bounce_percent",
    label="Bounce rate",
    description="The share of visits that were one page view and nothing more.",
    function="mean",
    argument="CASE WHEN visit_events = 1 AND visit_views = 1 THEN 100 ELSE 0 END",
    unit=Unit.PERCENT,
    lower_is_better=True,
)
VISIT_SECONDS = replace(
    VISITS,
    name="visit_seconds",
    label="Visit length",
    description="The mean time from a visit's first event to its last, over visits of two or more requests.",
    function="mean",
    argument="CASE WHEN visit_is_timed THEN visit_length_ms END",
    divisor=1000,
    unit=Unit.SECONDS,
)
CUSTOM_EVENTS = Measure(
    "custom_events",
    "Custom events",
    "Beacon events with a name of the site's own.",
    IS_CUSTOM,
    required_fields=(*ADDRESS_FIELDS, "cs_uri_query"),
)
VALUE = replace(
    CUSTOM_EVENTS,
    name="value",
    label="Value",
    description="The sum of the custom events' values.",
    function="sum",
    argument="value",
    unit=Unit.AMOUNT,
)
#: For alerts. The search transform adds the column `results`.
FOUND_NOTHING = Measure(
    "found_nothing",
    "Searches that found nothing",
    "",
    f"{IS_SEARCH} AND results = 0",
    required_fields=("cs_uri_query",),
)

_declare_server_measure = partial(Measure, table="responses", lower_is_better=True)
_declare_cache_measure = partial(_declare_server_measure, required_fields=("x_edge_result_type",))
_declare_status_measure = partial(_declare_server_measure, required_fields=("sc_status",))
_declare_time_measure = partial(_declare_server_measure, predicate=IS_TIMED_PAGE, required_fields=("time_taken",))

RESPONSES = _declare_server_measure(
    "responses", "Responses", "Requests answered, for pages and everything else.", lower_is_better=None
)
HITS = _declare_cache_measure(
    "hits",
    "Hits",
    "Requests answered from CloudFront's cache: Hit and RefreshHit.",
    "cache = 'hit'",
    lower_is_better=False,
)
MISSES = _declare_cache_measure("misses", "Misses", "Requests that went to the origin: Miss.", "cache = 'miss'")
HIT_PERCENT = _declare_cache_measure(
    "hit_percent",
    "Hit ratio",
    "Hits as a share of hits and misses.",
    unit=Unit.PERCENT,
    formula=lambda values: 100 * values["hits"] / (values["hits"] + values["misses"]),
    inputs=(HITS, MISSES),
    lower_is_better=False,
)
TIMED_PAGES = _declare_time_measure(
    "pages", "Pages", "Pages served in full, whose time was logged.", lower_is_better=None
)
MEAN_MS = _declare_time_measure(
    "mean_ms",
    "Mean",
    "The mean time from a request reaching CloudFront to the last byte of its answer.",
    function="mean",
    # The log has seconds, and 1000 * 1.001 is not exactly 1001 in floating point.
    argument="round(server_ms, 3)",
    unit=Unit.MILLISECONDS,
)
PERCENTILES_MS = tuple(
    replace(
        MEAN_MS,
        name=f"p{percent}_ms",
        label=f"{percent}th percentile",
        description=f"The time within which {percent}% of pages were served.",
        function="percentile",
        percent=percent,
    )
    for percent in (50, 95, 99)
)
CACHE_MEASURES = (HITS, MISSES, HIT_PERCENT)
TIME_MEASURES = (TIMED_PAGES, MEAN_MS, *PERCENTILES_MS)
REFUSALS = _declare_status_measure("refusals", "Requests refused", "Status 403 or 429.", "status IN (403, 429)")
CHALLENGES = _declare_status_measure("challenges", "Challenges issued", "Status 202 or 405.", "status IN (202, 405)")
SERVER_ERRORS = _declare_status_measure("server_errors", "Server errors", "Status 5xx.", "status BETWEEN 500 AND 599")
NOT_FOUND = _declare_status_measure("not_found", "Requests not found", "Status 404.", "status = 404")

#: The measures that `explore` and `trend` accept by name.
MEASURES = {
    measure.name: measure
    for measure in (
        *(VIEWS, VISITORS, VISITOR_DAYS, VISITS, VIEWS_PER_VISIT, BOUNCE_PERCENT, VISIT_SECONDS, CUSTOM_EVENTS, VALUE),
        *(RESPONSES, *CACHE_MEASURES, *TIME_MEASURES, REFUSALS, CHALLENGES, SERVER_ERRORS, NOT_FOUND),
    )
}
EVENT_MEASURES = {name: measure for name, measure in MEASURES.items() if measure.table == "events"}


def get_common_table(measures: Sequence[Measure]) -> TableName:
    first = measures[0]
    if other := next((measure for measure in measures if measure.table != first.table), None):
        raise QuestionError(
            f"Can't combine the measures {first.name!r} and {other.name!r}: {first.name} is computed from "
            f"{first.table} and {other.name} from {other.table}. Request them in separate calls."
        )
    return first.table


def build_response_predicate(measures: Sequence[Measure], rules: Rules, *, include_bots: bool) -> str:
    """Return the predicate for the rows of the responses table that a query of `measures` reads."""
    is_cache_query = all(measure in CACHE_MEASURES for measure in measures)
    path_predicate = rules.cache_predicate if is_cache_query else "NOT is_beacon"
    return f"({IS_PERSON_OR_BOT if include_bots else IS_PERSON}) AND {path_predicate}"


def count_event_senders(measure: Measure) -> Measure:
    """Adapt a visitor count to a query by event: count the events' senders, even those without a page view."""
    return replace(measure, predicate=IS_COUNTED) if measure in (VISITORS, VISITOR_DAYS) else measure
