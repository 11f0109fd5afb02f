"""Notes that depend on a query's totals: missing addresses, mixed hosts, and filters or groups that match nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.analysis.context import QueryContext, QuerySpec
from rainlytics_nb.compiler.aggregate import AggregateQuery, QueryTransform
from rainlytics_nb.compiler.query import Selection, compile_filter
from rainlytics_nb.engines.base import SourceMetadata
from rainlytics_nb.model.dimensions import Dimension, Filter
from rainlytics_nb.model.measures import IS_VIEW, Measure
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.results.assemble import MISSING_ADDRESS_COUNT, MISSING_HOST_COUNT
from rainlytics_nb.sql.expressions import build_or
from rainlytics_nb.urls import decode_text

USER_AGENT_MISSING = Note(
    "user_agent_missing", "These logs have no user agent, so nobody is taken for a bot and visitors go by address."
)
_ROW_COUNT = Measure("rows", "", "")
# The responses table also has the requests that the settings hide.
_IS_NOT_IGNORED = "exclusion_reason IS DISTINCT FROM 'ignored'"
_CHECK_SPELLING = "If you expected more, check the spelling."
# Fuzzy matching is slow, so only the most frequent values are candidates.
_MAX_CANDIDATES = 2_000
_HAS_MULTIPLE_HOSTS = "has_multiple_hosts"
_PROBE_NOTES = {
    MISSING_ADDRESS_COUNT: Note(
        "address_missing",
        "Some of these logs have no c-ip field. Their views count, but they add no visitors or visits, "
        "and a row with nothing else has those missing.",
    ),
    _HAS_MULTIPLE_HOSTS: Note(
        "multiple_hosts",
        "These figures cover several hosts, all together.",
        "sites() shows each, and where(host=) picks one.",
    ),
}


def build_probe_measures(
    context: QueryContext, measures: Sequence[Measure], source: SourceMetadata, table_name: str, *, uses_host: bool
) -> list[Measure]:
    """Return hidden measures that detect, in the same query, the problems that `source` could not rule out."""
    probes = []
    if "c_ip" not in source.complete_fields and any("c_ip" in measure.required_fields for measure in measures):
        predicate = build_or(IS_VIEW if measure.is_visit_level else measure.predicate for measure in measures)
        probes.append(Measure(MISSING_ADDRESS_COUNT, "", "", f"NOT has_address_field AND {predicate}"))
    predicate = build_or(measure.predicate for measure in measures)
    if context.settings.hosts:
        # Athena can't list each object's fields. Of all responses, some malformed requests never have a host.
        if (context.capabilities.is_metered or context.capabilities.is_snapshot) and table_name == "events":
            probes.append(Measure(MISSING_HOST_COUNT, "", "", f"host IS NULL AND {predicate}"))
    elif source.may_have_multiple_hosts and not uses_host:
        probes.append(Measure(_HAS_MULTIPLE_HOSTS, "", "", predicate, "varies", "host"))
    return probes


def build_total_notes(
    context: QueryContext, spec: QuerySpec, selection: Selection, totals: Mapping[str, float]
) -> list[Note]:
    """Return the notes of the probes that fired, and the likely cause if every total is zero."""
    positive = {name for name, total in totals.items() if total > 0}
    if MISSING_HOST_COUNT in positive:
        return []
    notes = [note for name, note in _PROBE_NOTES.items() if name in positive]
    if not positive:
        unmatched = build_unmatched_notes(context, selection)
        notes += unmatched
        if context.capabilities.is_metered and (hosts := context.settings.hosts):
            message = f"Nothing was found for {' or '.join(map(repr, hosts))} in the hosts setting."
            notes.append(Note("hosts_unmatched", message, _CHECK_SPELLING))
        # On a metered engine, the note on the filters is only a guess at the cause.
        if spec.empty_note and (not unmatched or context.capabilities.is_metered):
            notes.append(spec.empty_note)
    if spec.target_filter and not positive & {"conversions", "converted", "views"}:
        notes += build_unmatched_notes(context, replace(selection, filters=(spec.target_filter,)))
    return notes


def build_unmatched_notes(context: QueryContext, selection: Selection) -> list[Note]:
    """Return a note, with similar values, for each filter of `selection` that matches no row in the period."""
    if context.capabilities.is_metered:
        # Identifying the filter that matches nothing would take another billed query.
        filters = " and ".join(map(str, selection.filters))
        return [Note("filters_unmatched", f"Nothing was found where {filters}.", _CHECK_SPELLING)] if filters else []
    return [
        Note("filter_unmatched", f"Nothing matches: {dimension_filter}.", hint, {"filter": dimension_filter})
        for dimension_filter, hint in _find_unmatched_filters(context, selection, selection.filters)
    ]


def build_grouping_notes(
    context: QueryContext, spec: QuerySpec, selection: Selection, dimensions: Sequence[Dimension], table: pa.Table
) -> Iterator[Note]:
    """Yield a note for each group of a custom dimension that matches no row. `table` is the query's result."""
    # In a subset of the rows an empty group is normal, and not worth another query.
    is_subset = bool(selection.filters or spec.splits) or spec.transform != QueryTransform()
    for index, dimension in enumerate(dimensions):
        if not dimension.groups or pc.all(table["is_total"], min_count=0).as_py():
            continue
        found_labels = set(pc.unique(table[f"dimension_{index}"]).to_pylist())
        labels = {group_filter: label for label, group_filter in dimension.groups if label not in found_labels}
        if not labels or (is_subset and any(label in found_labels for label, _ in dimension.groups)):
            continue
        unmatched = (
            [(group_filter, _CHECK_SPELLING) for group_filter in labels]
            if context.capabilities.is_metered
            else _find_unmatched_filters(context, selection, list(labels))
        )
        for group_filter, hint in unmatched:
            yield Note(
                "group_unmatched",
                f"Nothing was found for the group {labels[group_filter]!r} of {dimension.name}.",
                f"Its filter is: {group_filter}. {hint}".strip(),
                {"dimension": dimension.name, "label": labels[group_filter]},
            )


def _find_unmatched_filters(
    context: QueryContext, selection: Selection, filters: Sequence[Filter]
) -> Iterator[tuple[Filter, str]]:
    """Yield each of `filters` that matches no row in the period, with a hint. Runs one query per dimension."""
    unfiltered = replace(selection, filters=(), timeline=Timeline(selection.timeline.period, selection.timeline.now))
    filters_by_dimension = defaultdict(list)
    for dimension_filter in filters:
        filters_by_dimension[dimension_filter.dimension].append(dimension_filter)
    for dimension, same_dimension in filters_by_dimension.items():
        counts = (replace(_ROW_COUNT, predicate=compile_filter(each)) for each in same_dimension)
        query = AggregateQuery(unfiltered, (_ROW_COUNT, *counts), (dimension,), _IS_NOT_IGNORED)
        table = context.engine.execute_query(query).table
        for index, dimension_filter in enumerate(same_dimension, 1):
            if not pc.sum(table[f"measure_{index}"]).as_py():
                candidates = table.sort_by([("measure_0", "descending")])["dimension_0"].drop_null()[:_MAX_CANDIDATES]
                yield dimension_filter, _suggest_values(dimension_filter, candidates.to_pylist())


def _suggest_values(dimension_filter: Filter, candidates: list[object]) -> str:
    by_lower_case = {str(value).lower(): value for value in reversed(candidates)}
    terms = [decode_text(value).lower() for value in dimension_filter.matcher.values if isinstance(value, str)]
    similar = [by_lower_case[match] for term in terms for match in get_close_matches(term, by_lower_case, cutoff=0.5)]
    if similar:
        return f"Nearest values: {', '.join(map(repr, dict.fromkeys(similar)))}."
    return f"Commonest values: {', '.join(map(repr, candidates[:5]))}." if candidates else ""


def build_beacon_hint(event: str) -> str:
    return (
        f"Rainlytics' beacon doesn't send {event!r} events by itself: "
        "add the script in docs/beacon-script.md to your pages."
    )
