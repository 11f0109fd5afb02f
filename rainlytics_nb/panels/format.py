"""Display text for the dashboard and the report: dimension values, changes and headline cards."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy from babel import Locale

from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.results.format import format_difference, format_label, format_measure
from rainlytics_nb.results.metadata import MeasureColumn, ResultMetadata
lazy from rainlytics_nb.charts.layers import get_improvement_sign

HEADLINE_MEASURES = ("visitors", "visits", "views", "views_per_visit", "bounce_percent", "visit_seconds")
_VERDICT_BY_SIGN = {1: "good", -1: "bad", 0: "level"}


def format_change(row: Mapping[Any, Any], change_column: MeasureColumn) -> dict[str, str]:
    """Return the `text` of a row's change, and a `verdict` that says whether it is an improvement."""
    name = change_column.name.removesuffix("_change")
    change: Any = row.get(change_column.name)
    current, previous = row.get(name), row.get(f"{name}_previous")
    if pd.isna(change) and pd.notna(current) and pd.notna(previous) and previous == 0 and current != 0:
        return {"text": "new", "verdict": "level"}
    sign = 0 if pd.isna(change) else get_improvement_sign(change_column) * np.sign(round(change, 1))
    text = format_measure(change, change_column).replace("-", "−").replace("+0.0", "0.0")
    if pd.notna(change) and abs(change) >= 100 and "%" in text:
        # A change of 100% or more needs no decimal place.
        text = f"{format_difference(change)}%"
    return {"text": text, "verdict": _VERDICT_BY_SIGN[sign]}


def build_measure_card(name: str, row: Mapping[Any, Any], metadata: ResultMetadata) -> dict[str, Any]:
    """Return the card for the measure `name`. Its `mark` is the change, or None if `row` has none."""
    columns = {column.name: column for column in metadata.measure_columns}
    values = (row.get(name), row.get(f"{name}_previous"))
    current, previous = (format_measure(value, columns[name], metadata.currency) for value in values)
    card = {"label": columns[name].label, "value": current, "mark": None, "detail": ""}
    if pd.notna(row.get(change_name := f"{name}_change")):
        return {**card, "mark": format_change(row, columns[change_name]), "detail": f"from {previous}"}
    return card


def format_dimension_value(dimension: str, value: Any) -> str:
    if dimension == "country":
        return "Unknown" if pd.isna(value) else Locale("en").territories.get(value, format_label(value))
    if dimension == "cache":
        return f"Cache {value}"
    if dimension == "period":
        return f"{value:%a} {value.day} {value:%b}"
    if dimension == "dimension":
        return "campaign" if value == "utm_campaign" else DIMENSIONS[value].label.lower()
    return format_label(value)
