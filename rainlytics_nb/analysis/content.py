"""Outbound links, downloads, reading depth, and the classification of pages into content categories."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rainlytics_nb.analysis.beacons import BEACON_FIELDS, EVENTS, SENDERS
from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.notes import build_beacon_hint
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import check_limit
from rainlytics_nb.compiler.transforms.engagement import IS_ENGAGEMENT, EngagementTransform
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.content import CATEGORIES, ContentCategory
from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.model.measures import ADDRESS_FIELDS, IS_VIEW, VIEWS, Measure, Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.results.coverage import covers_period, trim_to_coverage
from rainlytics_nb.results.dtype import to_nonadditive
from rainlytics_nb.results.metadata import DimensionColumn, require_metadata, update_result
from rainlytics_nb.sql.expressions import build_if


def _build_share(name: str, label: str, description: str, condition: str, **fields: Any) -> Measure:
    measure = Measure(name, label, description, IS_ENGAGEMENT, "mean", build_if(condition, "100", "0"))
    return replace(measure, unit=Unit.PERCENT, **fields)


READINGS = Measure("readings", "Readings", "Views that reported how far their reader scrolled.", IS_ENGAGEMENT)
HALF_PERCENT = _build_share(
    "half_percent", "Reached half", "The share of readings that reached half the page.", "value >= 50"
)
END_PERCENT = _build_share(
    "end_percent", "Reached the end", "The share of readings that reached nine tenths.", "value >= 90"
)
ENGAGED_PERCENT = _build_share(
    "engaged_percent",
    "Engaged readings",
    "The share of readings that lasted 30 seconds and reached a quarter of the page.",
    "value >= 25 AND seconds_read >= 30",
)
SEARCH_PERCENT = _build_share(
    "search_percent",
    "Share of views from search",
    "The share of views whose own referrer was a search engine.",
    "referrer_channel = 'Organic search'",
    predicate=IS_VIEW,
    required_fields=("cs_referer",),
)
# Only views are compared with the earlier period, so visits are counted in the current period alone.
_IS_CURRENT_VIEW = f"period_index = 0 AND {IS_VIEW}"
# A visitor id is a random 60-bit number, so the sum serves as a composite key.
PAGE_VISITS = Measure(
    "visits", "Visits", "Visits that viewed the page.", _IS_CURRENT_VIEW, "distinct", "visitor + visit_ms"
)
_CONVERTING_VISITS = replace(PAGE_VISITS, name="converting_visits", predicate=f"{_IS_CURRENT_VIEW} AND has_event")
CONVERTING_PERCENT = Measure(
    "converted_percent",
    "Share of visits with an event",
    "The share of the visits that viewed the page which had a custom event.",
    unit=Unit.PERCENT,
    formula=lambda values: 100 * values["converting_visits"] / values["visits"],
)
TARGET = replace(
    DIMENSIONS["subject"], name="target", label="Target", description="The host and path that a link led to."
)

LINKS_OUT = QuerySpec(
    "links_out",
    "Links out",
    (replace(EVENTS, label="Clicks"), SENDERS),
    (TARGET,),
    predicate="kind = 'outbound'",
    required_fields=BEACON_FIELDS,
    empty_note=Note("no_data", "No links out were reported.", build_beacon_hint("outbound")),
)
DOWNLOADS = QuerySpec(
    "downloads",
    "Downloads",
    (replace(EVENTS, label="Downloads"), SENDERS),
    (TARGET,),
    predicate="kind = 'download'",
    required_fields=ADDRESS_FIELDS,
    empty_note=Note(
        "no_data", "No file was served, and no click on one elsewhere was reported.", build_beacon_hint("download")
    ),
)
READING_DEPTH = QuerySpec(
    "reading_depth",
    "Reading depth",
    (READINGS, HALF_PERCENT, END_PERCENT, ENGAGED_PERCENT),
    (DIMENSIONS["path"],),
    TableSpec(include_passive=True),
    transform=EngagementTransform(),
    required_fields=BEACON_FIELDS,
    empty_note=Note("no_data", "No readings were reported.", build_beacon_hint("engagement")),
)


class _SkipReason(NamedTuple):
    """Why a category is not evaluated."""

    message: str
    hint: str = ""


def run_event_query(context: QueryContext, event_kind: str, spec: QuerySpec) -> pd.DataFrame:
    """Run `spec`, which reads events of `event_kind`. Raise if the site's rules don't recognize that kind."""
    if event_kind not in context.rules.event_kinds:
        raise QuestionError(
            f"{spec.name}() reads {event_kind!r} events, which rules={context.rules.name!r} treats as custom events. "
            "Open the site without rules= to use it."
        )
    return run_query(context, spec)


def query_content(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    check_limit(limit)
    if compare is None or compare is False:
        raise QuestionError(f'content() always compares, so compare must be True, "year" or a period, not {compare}.')
    spec = QuerySpec(
        "content",
        "Content",
        (VIEWS, READINGS, ENGAGED_PERCENT, SEARCH_PERCENT, PAGE_VISITS, CONVERTING_PERCENT),
        (DIMENSIONS["path"],),
        TableSpec(include_passive=True),
        transform=EngagementTransform(passive_range=(context.period.start, context.period.end)),
        hidden_measures=(_CONVERTING_VISITS,),
        required_fields=BEACON_FIELDS,
        extra_columns=("category", "threshold"),
    )
    pages = run_event_query(context, "engagement", spec.with_arguments(by, compare))

    timeline, unavailable = context.build_timeline(compare), {}
    source = context.get_source_metadata(timeline.ranges)
    query_periods = trim_to_coverage(timeline, source.coverage).periods
    if not all(covers_period(source.coverage, query_period.period) for query_period in query_periods):
        hint = "Choose a shorter one with during()."
        unavailable["views_change"] = _SkipReason("the logs don't cover both periods.", hint)
    if "cs_referer" not in source.fields:
        unavailable["search_percent"] = _SkipReason("the logs have no referrers.")
    if pd.isna(require_metadata(pages).total["engaged_percent"]):
        hint = build_beacon_hint("engagement")
        unavailable["engaged_percent"] = _SkipReason("too few pages have readings, as none has any.", hint)
    return _categorize_pages(pages, unavailable, limit)


def _categorize_pages(pages: pd.DataFrame, unavailable: Mapping[str, _SkipReason], limit: int | None) -> pd.DataFrame:
    """Return a row for each page in each of its categories, except those whose measure is in `unavailable`."""
    metadata = require_metadata(pages)
    *group_columns, path_column = metadata.dimension_columns
    # A page can be in several categories, so even its views are non-additive.
    columns = tuple(
        replace(column, additive=False) for column in metadata.measure_columns if column.base_name in (None, "views")
    )
    values = pd.DataFrame({column.name: pages[column.name].to_numpy(float, na_value=np.nan) for column in columns})
    keys = [pages[column.name] for column in group_columns]
    groups = [group for _, group in values.groupby(keys, dropna=False, sort=False)] if keys and len(pages) else [values]

    matches = [
        (row, category.name, threshold)
        for group in groups
        for category in CATEGORIES
        if category.measure_name not in unavailable
        for row, threshold in _select_members(category, group)[:limit]
    ]
    members = pd.DataFrame(matches, columns=["row", "category", "threshold"]).astype("str").astype({"row": int})
    selected = pages.take(members["row"].to_numpy()).reset_index(drop=True)
    rows = selected[[column.name for column in group_columns]].assign(
        category=members["category"],
        path=selected["path"],
        **{column.name: to_nonadditive(selected[column.name].array) for column in columns},
        threshold=members["threshold"],
        **({"partial": selected["partial"]} if metadata.granularity else {}),
    )
    dimensions = (*group_columns, DimensionColumn("category", "Category"), path_column)
    total = {column.name: metadata.total[column.name] for column in columns}
    notes = _build_skip_notes(groups, unavailable)
    return update_result(pages, rows, *notes, dimension_columns=dimensions, measure_columns=columns, total=total)


def _select_members(category: ContentCategory, pages: pd.DataFrame) -> list[tuple[int, str]]:
    """Return the row index and the threshold of each page in `category`, in rank order."""
    eligible = category.eligibility.filter_pages(pages)
    if len(eligible) < category.eligibility.min_page_count:
        return []
    is_member, threshold = category.select_pages(eligible)
    # A page with no previous views has no percentage change, and ranks as the largest rise.
    values = eligible.loc[is_member, category.measure_name].fillna(np.inf)
    return [(row, threshold) for row in values.sort_values(ascending=category.ascending, kind="stable").index]


def _build_skip_notes(groups: list[pd.DataFrame], unavailable: Mapping[str, _SkipReason]) -> list[Note]:
    names_by_reason: defaultdict[_SkipReason, list[str]] = defaultdict(list)
    for category in CATEGORIES:
        if reason := unavailable.get(category.measure_name) or _check_page_count(category, groups):
            names_by_reason[reason].append(category.name)
    notes = []
    for reason, names in names_by_reason.items():
        quoted_names = ", ".join(f'"{name}"' for name in names)
        message = f"Can't judge {quoted_names}: {reason.message}"
        notes.append(Note("category_not_evaluated", message, reason.hint, {"categories": tuple(names)}))
    return notes


def _check_page_count(category: ContentCategory, groups: list[pd.DataFrame]) -> _SkipReason | None:
    eligibility = category.eligibility
    counts = [len(eligibility.filter_pages(group)) for group in groups]
    if not (small_count := sum(count < eligibility.min_page_count for count in counts)):
        return None
    required = f"{eligibility.min_page_count} pages" if eligibility.min_page_count > 1 else "a page"
    actual = f"{small_count:,} of {len(counts):,} groups have too few" if counts[1:] else f"found {counts[0] or 'none'}"
    return _SkipReason(f"too few pages. That needs {required} with {eligibility.description} or more; {actual}.")
