"""Data quality: how completely the logs were read, and how their requests reconcile with the page views."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import NamedTuple

import numpy as np
import pandas as pd

from rainlytics_nb.analysis.context import By, QueryContext, QuerySpec
from rainlytics_nb.analysis.missing_fields import describe_missing_days
from rainlytics_nb.analysis.runner import EMPTY_RESULT, annotate_result, run_query
from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.engines.base import Finding, SourceMetadata
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.fields import FIELDS, MISSING_FIELD_EFFECTS
from rainlytics_nb.model.measures import Measure, Unit
from rainlytics_nb.model.tables import IS_PERSON, TableSpec
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.results.dtype import to_nonadditive
from rainlytics_nb.results.metadata import DimensionColumn, MeasureColumn, require_metadata, update_result

_REQUEST_COUNTS = (
    Measure("duplicates", "", "", "exclusion_reason = 'copy'"),
    Measure("people", "", "", IS_PERSON),
    Measure("proxied", "", "", f"{IS_PERSON} AND from_untrusted_proxy"),
)


def check_health(context: QueryContext) -> pd.DataFrame:
    timeline, is_metered = context.build_timeline(), context.capabilities.is_metered
    source = context.get_source_metadata(timeline.ranges)
    findings = context.engine.get_findings(timeline.ranges)
    is_query_free = context.capabilities.supports_request_queries and not is_metered
    if is_query_free and not source.fields.isdisjoint(("x_edge_request_id", "x_forwarded_for")):
        findings += _inspect_requests(context, timeline, source)
    total = {
        finding.check.replace(" ", "_"): finding.count
        for finding in findings
        if not finding.object and finding.count is not None
    }
    for field, effect in MISSING_FIELD_EFFECTS.items():
        log_name = FIELDS[field].log_name
        if field not in source.fields:
            findings.append(Finding("missing field", detail=f"{log_name}: {effect}"))
        elif field not in source.complete_fields and not is_metered:
            days = describe_missing_days(source, field, timeline.ranges) or "some objects"
            findings.append(Finding("missing field", detail=f"{log_name}, from {days}: for those, {effect}"))
    dtypes = {"check": "str", "count": "Int64", "object": "str", "detail": "str"}
    frame = pd.DataFrame(map(astuple, findings), columns=list(dtypes)).astype(dtypes)
    return annotate_result(context, frame, "health", "Data health", timeline, source, EMPTY_RESULT, total=total)


def _inspect_requests(context: QueryContext, timeline: Timeline, source: SourceMetadata) -> Iterator[Finding]:
    """Yield the findings that need a query."""
    query = AggregateQuery(Selection(TableSpec("responses"), timeline), _REQUEST_COUNTS)
    counts = context.engine.execute_query(query).table
    duplicates, people, proxied = (sum(counts[f"measure_{index}"].to_pylist()) for index in range(len(_REQUEST_COUNTS)))
    if "x_edge_request_id" in source.fields:
        yield Finding("rows repeated", duplicates, detail="Requests that two objects hold count once.")
    if proxied > people / 2:
        yield Finding(
            "requests through a proxy",
            proxied,
            detail=f"{proxied / people:.0%} of people's requests seem to come through a proxy, so visitors and visits "
            "are miscounted. List the proxy's addresses in the setting trusted_proxies.",
        )


class _ReconcileStep(NamedTuple):
    """A row of `reconcile()`. It adds or subtracts the rows that match `predicate`. A sign of 0 is a subtotal."""

    label: str
    sign: int = 0
    predicate: str = "FALSE"


_IS_REQUEST = "part = 1"
_IS_ROUTE_VIEW = "from_beacon AND is_view"
_IS_SERVED_VIEW = f"{_IS_REQUEST} AND request_category = 'view'"
_IS_RAINLYTICS_VIEW = f"{_IS_REQUEST} AND rainlytics_category = 'view'"
# Step labels by request category. Every request is in exactly one category, so the steps always balance.
_SUBTRACTED = {
    "copy": "logged twice",
    "ignored": "ignored traffic",
    "bot": "bots",
    "unsure": "unsure clients",
    "beacon": "beacons",
    "asset": "assets",
    "error": "errors and redirects",
    "repeat": "repeats",
}
_ADDED_BY_RAINLYTICS = {
    "copy": "pages logged twice",
    "ignored": "ignored pages",
    "bot": "bots that Rainlytics misses",
    "unsure": "unsure clients' pages",
    "beacon": "beacons answered with a page",
    "asset": "icons answered with a page",
    "repeat": "repeated pages",
}
_STEPS_TO_VIEWS = (
    _ReconcileStep("all requests", 1, _IS_REQUEST),
    *(
        _ReconcileStep(label, -1, f"{_IS_REQUEST} AND request_category = '{category}'")
        for category, label in _SUBTRACTED.items()
    ),
    _ReconcileStep("route views", 1, _IS_ROUTE_VIEW),
    _ReconcileStep("views"),
)
_STEPS_TO_RAINLYTICS = (
    *_STEPS_TO_VIEWS,
    _ReconcileStep("route views, which Rainlytics leaves out", -1, _IS_ROUTE_VIEW),
    _ReconcileStep("pages with no HTML type, such as 304s", -1, f"{_IS_SERVED_VIEW} AND rainlytics_category IS NULL"),
    _ReconcileStep("people that Rainlytics takes for bots", -1, f"{_IS_SERVED_VIEW} AND rainlytics_category = 'bot'"),
    *(
        _ReconcileStep(label, 1, f"{_IS_RAINLYTICS_VIEW} AND request_category = '{category}'")
        for category, label in _ADDED_BY_RAINLYTICS.items()
    ),
    _ReconcileStep("Rainlytics' page views"),
)


def reconcile_requests(context: QueryContext, to: str, by: By) -> pd.DataFrame:
    if to not in ("views", "rainlytics"):
        raise QuestionError(f'reconcile() takes to="views" or to="rainlytics", not {to!r}.')
    steps = _STEPS_TO_VIEWS if to == "views" else _STEPS_TO_RAINLYTICS
    measures = tuple(Measure(f"step_{index}", "", "", step.predicate) for index, step in enumerate(steps))
    table = TableSpec("responses", include_bots=context.scope.include_bots, include_categories=True)
    spec = QuerySpec("reconcile", "From requests to views", measures, (), table, extra_columns=("change", "remaining"))
    wide = run_query(context, spec.with_arguments(by))

    # The query has a column for each step, and the result has a row for each.
    metadata = require_metadata(wide)
    counts = wide[[measure.name for measure in measures]].to_numpy(float, na_value=np.nan)
    changes = counts * [step.sign for step in steps]
    rows = wide[[column.name for column in metadata.dimension_columns]].loc[wide.index.repeat(len(steps))]
    rows = rows.assign(
        step=[step.label for step in steps] * len(wide),
        change=pd.array(changes.ravel(), "Int64"),
        remaining=to_nonadditive(pd.array(changes.cumsum(axis=1).ravel(), "Int64")),
    )
    total = sum(metadata.total[measure.name] * step.sign for measure, step in zip(measures, steps, strict=True))
    return update_result(
        wide,
        rows,
        dimension_columns=(*metadata.dimension_columns, DimensionColumn("step", "Step", ordered=True)),
        measure_columns=(
            MeasureColumn("change", "Change", Unit.COUNT, additive=True, lower_is_better=None),
            MeasureColumn("remaining", "Remaining", Unit.COUNT, additive=False, lower_is_better=None),
        ),
        total={"change": total, "remaining": total},
    )
