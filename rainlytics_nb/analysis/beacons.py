"""Events that the beacon reports: custom events, JavaScript errors and web vitals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import check_limit
from rainlytics_nb.compiler.transforms.rate_limit import RateLimitTransform
from rainlytics_nb.model.dimensions import DIMENSIONS, PAGE, Dimension, DimensionLevel
from rainlytics_nb.model.measures import ADDRESS_FIELDS, VALUE, VISITORS, Measure, Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rules import ERROR_EVENTS
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.model.vitals import get_rating
from rainlytics_nb.results.metadata import require_metadata, update_result
from rainlytics_nb.sql import is_in

BEACON_FIELDS = (*ADDRESS_FIELDS, "cs_uri_query")
EVENTS = Measure(
    "events",
    "Events",
    "Beacon events, up to 60 an hour per visitor, page and name.",
    "NOT is_rate_limited",
    required_fields=ADDRESS_FIELDS,
)
SENDERS = replace(VISITORS, description="Distinct visitors who sent the events.", predicate="NOT is_rate_limited")
CAPPED = replace(
    EVENTS,
    name="capped",
    label="Capped",
    description="Events that the hourly cap left out.",
    predicate="is_rate_limited",
    lower_is_better=None,
)
VALUED_EVENTS = replace(EVENTS, description="Custom events that carry a value, up to 60 an hour per visitor and name.")
TOTAL = replace(VALUE, name="total", label="Total", description="The sum of those values that are finite numbers.")
ERRORS = Measure("errors", "Errors", "Uncaught exceptions and unhandled rejections.", lower_is_better=True)
MESSAGE = Dimension("message", "Message", "The error's text, as the browser reported it.", DimensionLevel.EVENT, "")
P75 = Measure(
    "p75",
    "75th percentile",
    "The reading that three quarters of page loads matched or beat: milliseconds, or a score for cls.",
    function="percentile",
    argument="value",
    percent=75,
    unit=Unit.AMOUNT,
    lower_is_better=True,
)
SAMPLES = Measure("samples", "Samples", "Readings of the vital.", lower_is_better=None)
VITAL = replace(DIMENSIONS["event"], name="vital", label="Vital", description="lcp, inp, cls, fcp or ttfb.")
# The column that RateLimitTransform adds.
_WITHIN_LIMIT = "is_within_limit"


def query_beacon_events(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    hint = "Add Rainlytics' beacon to your pages, or set beacon_path if it sends them elsewhere."
    spec = QuerySpec(
        "beacon_events",
        "Beacon events",
        (EVENTS, SENDERS, CAPPED),
        (PAGE, DIMENSIONS["event"]),
        TableSpec(include_passive=True),
        predicate="from_beacon",
        required_fields=BEACON_FIELDS,
        empty_note=Note("no_data", f"No beacon events reached {context.settings.beacon_path}.", hint),
    )
    if rate_limit := context.rules.beacon_events_rate_limit:
        measures = (*_apply_rate_limit(EVENTS, SENDERS), replace(CAPPED, predicate=f"NOT {_WITHIN_LIMIT}"))
        spec = replace(spec, measures=measures, transform=RateLimitTransform(*rate_limit))
    return run_query(context, spec.with_arguments(by, compare, limit))


def query_beacon_totals(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    rate_limit = context.rules.beacon_totals_rate_limit
    hint = "Send one with your own events, as docs/beacon-script.md shows."
    spec = QuerySpec(
        "beacon_totals",
        "Beacon totals",
        _apply_rate_limit(VALUED_EVENTS, TOTAL),
        (DIMENSIONS["event"],),
        predicate=rate_limit.predicate,
        transform=RateLimitTransform(*rate_limit),
        required_fields=BEACON_FIELDS,
        rank_by="total",
        empty_note=Note("no_data", "No custom event carried a value.", hint),
    )
    return run_query(context, spec.with_arguments(by, compare, limit))


def _apply_rate_limit(*measures: Measure) -> tuple[Measure, ...]:
    return tuple(replace(measure, predicate=_WITHIN_LIMIT) for measure in measures)


def query_javascript_errors(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    hint = (
        "If you expected some, check that your pages load Rainlytics' beacon with its error reporting, "
        "which sends 'error' and 'rejection' events."
    )
    spec = QuerySpec(
        "javascript_errors",
        "JavaScript errors",
        (ERRORS, replace(SENDERS, predicate="TRUE", lower_is_better=True)),
        (PAGE, replace(MESSAGE, column=context.rules.error_message_sql)),
        TableSpec(include_passive=True),
        predicate=f"kind = 'passive' AND {is_in('event', ERROR_EVENTS)}",
        required_fields=context.rules.beacon_fields,
        empty_note=Note("no_data", "No errors were reported.", hint),
    )
    return run_query(context, spec.with_arguments(by, compare, limit))


def query_web_vitals(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    check_limit(limit)
    hint = "Load Rainlytics' beacon with its web vitals on your pages; docs/beacon-script.md shows how to add inp."
    spec = QuerySpec(
        "web_vitals",
        "Web vitals",
        (P75, SAMPLES),
        (VITAL,),
        TableSpec(include_passive=True),
        predicate=context.rules.vital_predicate,
        required_fields=context.rules.beacon_fields,
        is_ranked=False,
        extra_columns=("rating",),
        empty_note=Note("no_data", "No web vitals were reported.", hint),
    )
    result = rows = run_query(context, spec.with_arguments(by, compare))
    metadata = require_metadata(result)
    total = dict(metadata.total)
    if result["vital"].nunique() > 1:
        # A percentile over vitals with different units is meaningless.
        total |= {name: pd.NA for name in total if name.startswith("p75")}
    filtered_names = {base.name for dimension in context.filter_dimensions for base in dimension.base_dimensions}
    if group_names := [column.name for column in metadata.dimension_columns[:-1]]:
        rows = _keep_largest_groups(result, [name for name in group_names if name != "period"], limit)
    elif context.rules.always_listed_vitals and "event" not in filtered_names:
        rows = _add_unreported_vitals(result, context.rules.always_listed_vitals, total)
    ratings = list(map(get_rating, rows["vital"], rows["p75"], strict=True))
    rows.insert(list(rows.columns).index("samples") + 1, "rating", pd.array(ratings, dtype="str"))
    return update_result(result, rows, total=total)


def _keep_largest_groups(result: pd.DataFrame, group_names: list[str], limit: int | None) -> pd.DataFrame:
    if limit is None or not group_names:
        return result
    grouped = result.groupby(group_names, dropna=False)
    largest = grouped["samples"].sum().reset_index(drop=True).nlargest(limit)
    return result[grouped.ngroup().isin(largest.index)]


def _add_unreported_vitals(result: pd.DataFrame, vitals: Sequence[str], total: Mapping[str, object]) -> pd.DataFrame:
    rows = result.set_index("vital").reindex(pd.Index(vitals, name="vital")).reset_index()
    # Outside the logs' coverage, the number of samples is missing rather than 0.
    return rows.fillna({name: 0 for name in ("samples", "samples_previous") if total.get(name, pd.NA) is not pd.NA})
