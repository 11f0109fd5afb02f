"""The sentences that open a report. They state only what a query found."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rainlytics_nb.errors import format_count
from rainlytics_nb.panels.catalog import CHANNELS, PAGES, build_movers_panel, build_unusual_days_panel
from rainlytics_nb.panels.format import format_dimension_value
from rainlytics_nb.reports.blocks import TextBlock
from rainlytics_nb.reports.context import ReportContext
from rainlytics_nb.results.format import format_list
from rainlytics_nb.results.metadata import require_metadata
lazy from rainlytics_nb.charts.text import truncate_text

_MAX_NAMED_DAYS = 3
_MAX_LABEL_WIDTH = 420
_CAUSE_TEMPLATES = {
    "path": "{measure} to {value}",
    "referrer": "{measure} from {value}",
    "channel": "{measure} from the {value} channel",
    "utm_campaign": "{measure} from the {value} campaign",
    "country": "{measure} from {value}",
    "browser": "{measure} using {value}",
    "device": "{measure} on {value} devices",
}


def build_summary_text(context: ReportContext) -> TextBlock:
    views = require_metadata(context.overview).total["views"]
    if pd.isna(views):
        return TextBlock((f"There are no logs for {context.site.period}.",))
    if not views:
        return TextBlock((f"No page views were counted for {context.site.period}.",))
    paragraphs = (
        [_describe_traffic(context), *_describe_top_rows(context)],
        list(filter(None, [_describe_top_cause(context), _describe_unusual_days(context)])),
    )
    return TextBlock(tuple(" ".join(sentences) for sentences in paragraphs if sentences))


def _describe_traffic(context: ReportContext) -> str:
    metadata, measure = require_metadata(context.overview), context.primary_measure
    count = format_count(int(metadata.total[measure]), "visitor" if measure == "visitors" else "page view")
    change, comparison = metadata.total.get(f"{measure}_change", pd.NA), ""
    if pd.notna(change):
        direction = f"{'up' if change > 0 else 'down'} {abs(change):,.1f}% on" if round(change, 1) else "level with"
        comparison = f", {direction} {metadata.compared_with}"
    return f"{'With these filters, the' if metadata.filters else 'The'} site had {count}{comparison}."


def _describe_top_rows(context: ReportContext) -> Iterator[str]:
    for panel, prefix in ((PAGES, "The most viewed page was"), (CHANNELS, "The largest channel was")):
        if (table := context.get_table(panel)) and table.row_count > 1:
            measure = panel.list_available_columns(table.frame)[0]
            first, second = table.frame[measure].head(2).tolist()
            if first > second:
                label = _format_inline_label(table.frame.iloc[0, 0])
                yield f"{prefix} {label}, with {format_count(first, measure.removesuffix('s'))}."


def _describe_top_cause(context: ReportContext) -> str | None:
    measure = context.primary_measure
    table = context.get_table(build_movers_panel(measure))
    if table is None or not table.total or pd.isna(table.total["change"]):
        return None
    if table.frame.empty:
        return "No one page, source, country, device or browser stood out from the rest by more than chance."
    row = table.frame.iloc[0]
    template = _CAUSE_TEMPLATES[row["dimension"]].replace(" to ", " of " if measure == "views" else " to ")
    cause = template.format(measure=measure, value=_format_inline_label(row["value"], row["dimension"]))
    return (
        f"The clearest change against the rest of the site was in {cause}: "
        f"{row['current']:,}, against {row['previous']:,} before."
    )


def _describe_unusual_days(context: ReportContext) -> str | None:
    table = context.get_table(build_unusual_days_panel(context.primary_measure))
    if table is None or table.frame.empty:
        return None
    days, excess = table.frame["period"], table.frame["excess"]
    days_by_direction = {"high": days[excess > 0], "low": days[excess < 0]}
    clauses = [f"{direction} on {_format_days(days)}" for direction, days in days_by_direction.items() if len(days)]
    return f"{context.primary_measure.capitalize()} were unusually {', and '.join(clauses)}."


def _format_days(days: pd.Series) -> str:
    if len(days) > _MAX_NAMED_DAYS:
        return format_count(len(days), "day")
    return format_list(f"{day.day} {day:%b}" for day in days)


def _format_inline_label(value: Any, dimension: str = "") -> str:
    label = truncate_text(format_dimension_value(dimension, value), _MAX_LABEL_WIDTH)
    return "the home page" if label == "/" else label
