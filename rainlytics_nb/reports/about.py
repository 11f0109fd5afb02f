"""A report's statements about itself: its scope, its definitions, and the health of its logs."""

from collections.abc import Iterable, Iterator

import pandas as pd

from rainlytics_nb.model.fields import FIELDS
from rainlytics_nb.model.notes import Note
from rainlytics_nb.periods import Period
from rainlytics_nb.reports.blocks import FactsBlock, ReportSection, TableBlock
from rainlytics_nb.reports.context import ReportContext
from rainlytics_nb.results.metadata import require_metadata

_DEFINITIONS = {
    "Visitor": (
        "A distinct pair of network address and browser that viewed a page. It is not a person: someone on two "
        "devices or networks counts twice, and people who share a network and a kind of browser count once. "
        "No cookies are used."
    ),
    "Totals": (
        "Visitors do not add up across rows, days or reports, because one visitor can be in several. "
        "Each total was counted afresh."
    ),
    "Visit": "A visitor's activity with no gap of 30 minutes. A bounce is a visit of one page view and nothing more.",
}
# Only these totals of health() are shown: object names and the number of rows read would disclose other sites.
_HEALTH_LABELS = {
    "silent_hours": "Gaps, in hours",
    "objects_skipped": "Log files skipped",
    "rows_rejected": "Log lines rejected",
}
# These notes concern empty columns, which a report omits, or the author's configuration.
_HIDDEN_NOTE_CODES = ("measures_unavailable", "measures_not_stored", "non_additive_unavailable", "settings_not_applied")


def build_health_facts(context: ReportContext) -> FactsBlock | None:
    if context.uses_summaries:
        return None
    findings = context.site.health()
    total = require_metadata(findings).total
    facts = {
        label: f"{total[name]:,}" if total[name] else "None" for name, label in _HEALTH_LABELS.items() if name in total
    }
    for timestamp in findings["detail"][findings["check"] == "newest record"]:
        facts["Newest record"] = f"{pd.Timestamp(timestamp):%d %b %Y %H:%M}".lstrip("0")
    if missing_fields := findings["detail"][findings["check"] == "missing field"].tolist():
        facts["Fields not logged"] = "; ".join(missing_fields)
    return FactsBlock("State of the logs", facts, is_wide=False)


def build_about_section(
    context: ReportContext, site_name: str, filters: Iterable[str], tables: Iterable[TableBlock]
) -> ReportSection:
    period = context.site.period
    source = "Rainlytics' stored summaries" if context.uses_summaries else "The logs"
    if context.coverage == (period.start, period.end):
        coverage = f"{source} cover the whole period."
    elif context.coverage:
        coverage = f"{source} cover only {Period(*context.coverage, period.calendar)}."
    else:
        coverage = f"{source} cover none of this period."
    bots = "Included." if context.site.scope.include_bots else "Left out, where they can be told from people."
    results = [context.overview, *(table.frame for table in tables if table.panel.chart != "steps")]
    notes = (note for result in results for note in require_metadata(result).notes)
    sentences = dict.fromkeys(sentence for note in notes for sentence in _get_note_sentences(note))
    facts = {
        "Site": site_name,
        "Period": str(period),
        "Compared with": str(require_metadata(context.overview).compared_with) if context.compare else "",
        "Time zone": str(period.calendar.zone),
        "Filters": "; ".join(filters) or ("None beyond any in the notes" if context.uses_summaries else "None"),
        "Coverage": coverage,
        "Bots": "" if context.uses_summaries else bots,
        "Notes": context.redactor.redact_text(" ".join(sentences)),
    }
    scope = FactsBlock("Scope", {label: text for label, text in facts.items() if text})
    return ReportSection("about", "About this report", (scope, FactsBlock("Terms", _DEFINITIONS)))


def _get_note_sentences(note: Note) -> Iterator[str]:
    """Word `note` for the report's reader. Its hint addresses a programmer, and may suggest another site's values."""
    if note.code == "incomplete_summary":
        # The message contains an object key, which may name another site.
        yield "A stored report was counted from only part of its period."
    elif note.code not in _HIDDEN_NOTE_CODES:
        yield note.message
    if note.code == "field_missing_on_days":
        yield f"It is {FIELDS[note.values['field']].log_name}."
        if note.values["is_compared"]:
            yield "Changes that this would distort are missing."
