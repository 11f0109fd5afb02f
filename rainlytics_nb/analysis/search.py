"""Site searches, their outcomes and their refinements."""

from dataclasses import replace

import pandas as pd

from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.notes import build_beacon_hint
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import parse_by
from rainlytics_nb.compiler.masks import HIDDEN
from rainlytics_nb.compiler.transforms.search import SearchTransform
from rainlytics_nb.model.dimensions import DIMENSIONS, Dimension, DimensionLevel
from rainlytics_nb.model.measures import ADDRESS_FIELDS, IS_SEARCH, Measure
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rules import TEMPORARY_REDIRECTS
from rainlytics_nb.results.metadata import require_metadata, update_result
from rainlytics_nb.sql import is_in, quote_literal
from rainlytics_nb.sql.expressions import build_case, build_if, matches_path


class _NullableCount(Measure):
    """A count that is missing, rather than 0, if no row matches its predicate."""

    @property
    def zero_when_empty(self) -> bool:
        return False


def _build_outcome_count(outcome: str, name: str, label: str, description: str) -> Measure:
    argument, is_failure = build_if(f"followed_by = {quote_literal(outcome)}", "1"), outcome != "page"
    return Measure(
        name, label, description, argument=argument, required_fields=ADDRESS_FIELDS, lower_is_better=is_failure
    )


SEARCHES = Measure("searches", "Searches", "Searches made. A visitor's same term within 10 seconds is one.")
REDIRECTED = Measure(
    "redirected", "Redirected", "Searches that sent their reader straight to a page.", lower_is_better=None
)
FOUND_NOTHING = _NullableCount(
    "found_nothing",
    "Found nothing",
    "Searches whose `search` event reported no results. Missing where none reported a count.",
    "results IS NOT NULL",
    "sum",
    "CASE WHEN results = 0 THEN 1 ELSE 0 END",
    lower_is_better=True,
)
OUTCOMES = (
    _build_outcome_count(
        "page", "followed_by_page", "Followed by a page", "Searches after which the reader opened another page."
    ),
    _build_outcome_count("search", "refined", "Refined", "Searches after which the reader first tried other words."),
    _build_outcome_count(
        "nothing", "followed_by_nothing", "Followed by nothing", "Searches with neither after them in their visit."
    ),
)
TERM = replace(DIMENSIONS["subject"], name="term", label="Term", description="What was searched for.")
NEXT_TERM = Dimension(
    "next_term", "Next term", "What the reader searched for instead.", DimensionLevel.EVENT, "next_term"
)
_HIDDEN_TERMS_NOTE = Note(
    "hidden_search_terms", f"{HIDDEN} stands for terms that may be private, such as long numbers and e-mail addresses."
)

REFINEMENTS = QuerySpec(
    "refinements",
    "Refined searches",
    (replace(SEARCHES, lower_is_better=True),),
    (TERM, NEXT_TERM),
    predicate=f"{IS_SEARCH} AND next_term IS NOT NULL",
    transform=SearchTransform(),
    required_fields=(*ADDRESS_FIELDS, "cs_uri_query"),
    empty_note=Note(
        "no_data", "No search was followed by another.", "searches() shows if there were any, or how to record them."
    ),
)


def query_searches(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    settings, beacon_hint = context.settings, build_beacon_hint("search")
    is_redirect = f"NOT from_beacon AND {is_in('status', settings.redirect_statuses or TEMPORARY_REDIRECTS)}"
    location = f" under {' or '.join(settings.search_paths)}" if settings.search_paths else ""
    hint = "Set search_param if yours has another name. If searches are answered in the browser, report them."
    spec = QuerySpec(
        "searches",
        "Searches",
        (SEARCHES, replace(REDIRECTED, predicate=is_redirect), FOUND_NOTHING, *OUTCOMES),
        (TERM, *_build_section_dimensions(context, by)),
        predicate=IS_SEARCH,
        transform=SearchTransform(),
        required_fields=("cs_uri_query",),
        empty_note=Note(
            "no_data", f"No request{location} had a {settings.search_param!r} parameter.", f"{hint} {beacon_hint}"
        ),
    )
    result = run_query(context, spec.with_arguments(by, compare, limit))
    if result["term"].str.startswith(HIDDEN).any():
        result = update_result(result, result, _HIDDEN_TERMS_NOTE)
    is_unreported = len(result) and pd.isna(require_metadata(result).total["found_nothing"])
    if is_unreported and "search" in context.rules.event_kinds:
        message = "No search reported how many results it had, so found_nothing is missing."
        return update_result(result, result, Note("search_results_unreported", message, beacon_hint))
    return result


def _build_section_dimensions(context: QueryContext, by: By) -> list[Dimension]:
    """Return a `section` dimension if the rules list searches by path, unless `by` has a dimension of that name."""
    paths = context.rules.get_search_sections(context.settings.search_paths)
    if not paths or any(dimension.name == "section" for dimension in parse_by(by, context.scope)[1]):
        return []
    column = build_case((matches_path("path", f"{path}*"), quote_literal(path)) for path in paths)
    return [Dimension("section", "Section", "The first of `search_paths` that matches.", DimensionLevel.EVENT, column)]
