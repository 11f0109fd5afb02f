"""Response statuses, cache hits and server times."""

from dataclasses import replace

import pandas as pd

from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.model.dimensions import DIMENSIONS, Dimension, DimensionLevel
from rainlytics_nb.model.measures import CACHE_MEASURES, RESPONSES, TIME_MEASURES, TIMED_PAGES, build_response_predicate
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.results.metadata import update_result
from rainlytics_nb.sql.expressions import build_and

CACHE = Dimension(
    "cache",
    "Cache",
    "Whether the answer was a cache hit, a miss, or other.",
    DimensionLevel.EVENT,
    "coalesce(cache, 'other')",
    tables=("responses",),
)

STATUS_CODES = QuerySpec(
    "status_codes", "Status codes", (RESPONSES,), (DIMENSIONS["status"],), extra_columns=("outcome",)
)
CACHE_HIT_RATIO = QuerySpec(
    "cache_hit_ratio", "Cache hit ratio", CACHE_MEASURES, required_fields=("x_edge_result_type",), rank_by="misses"
)
SERVER_TIMES = QuerySpec(
    "server_times",
    "Server times",
    TIME_MEASURES,
    (CACHE,),
    predicate=TIMED_PAGES.predicate,
    required_fields=("time_taken",),
    is_ranked=False,
)


def run_response_query(context: QueryContext, spec: QuerySpec) -> pd.DataFrame:
    """Run `spec` over the responses that its measures count under the site's rules."""
    predicate = build_response_predicate(spec.measures, context.rules, include_bots=context.scope.include_bots)
    spec = replace(spec, table=TableSpec("responses"), predicate=build_and([predicate, spec.predicate]))
    return run_query(context, spec)


def query_status_codes(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    frame = run_response_query(context, STATUS_CODES.with_arguments(by, compare, limit))
    outcomes = frame["status"].map(describe_status, na_action="ignore").astype("str")
    frame.insert(list(frame.columns).index("responses") + 1, "outcome", outcomes)
    return update_result(frame, frame)


def describe_status(status: int) -> str:
    by_class = {0: "abandoned", 3: "redirected", 4: "refused or bad", 5: "server error"}
    # A 304 is not a redirect: it confirms the client's cached copy.
    return {304: "answered", 404: "not found"}.get(status) or by_class.get(status // 100, "answered")
