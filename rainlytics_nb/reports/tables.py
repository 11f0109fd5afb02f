"""Formats tables for the HTML and PDF templates: the top rows of a ranking with bars, or a user's DataFrame."""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from rainlytics_nb.charts.text import truncate_text
from rainlytics_nb.panels.format import format_change, format_dimension_value
from rainlytics_nb.reports.blocks import TableBlock
from rainlytics_nb.results.display import get_column_labels, get_declared_formatter, is_numeric
from rainlytics_nb.results.export import TOTAL_LABEL
from rainlytics_nb.results.format import (
    MAX_DISPLAY_ROWS,
    MISSING_TEXT,
    format_difference,
    format_label,
    format_measure,
    format_period,
)
from rainlytics_nb.results.metadata import MeasureColumn, ResultMetadata, get_metadata, require_metadata

_TOP_ROW_COUNT = 10
_MAX_COLUMNS = 8
# Wider than any column. The templates truncate further.
_MAX_CELL_WIDTH = 2_000
_DIFFERENCE_COLUMNS = ("change", "excess")
_SHORT_HEADINGS = {"Beyond the expected": "Difference", "Bounce rate": "Bounce", "Conversion rate": "Rate"}


def format_ranking(table: TableBlock) -> dict[str, Any]:
    panel, metadata = table.panel, require_metadata(table.frame)
    rows = table.frame.head(_TOP_ROW_COUNT)
    columns_by_name = {column.name: column for column in metadata.measure_columns}
    columns = [columns_by_name[name] for name in panel.columns if name in columns_by_name and _is_shown(rows, name)]
    rank_name = columns[0].name
    is_reconciliation = metadata.helper_name == "reconcile"
    if is_reconciliation:
        columns.reverse()  # The number next to "Bots" must be their count, not the remainder without them.
    change_column = columns_by_name.get(f"{rank_name}_change")
    change_column = change_column if change_column and rows[change_column.name].notna().any() else None
    label_names = panel.label_columns or [column.name for column in metadata.dimension_columns]
    max_value = max(rows[rank_name].abs().max(), 1e-9)

    def format_cells(row: dict[str, Any], currency: str | None) -> list[dict[str, str]]:
        cells = [{"text": _format_value(row.get(column.name), column, currency), "verdict": ""} for column in columns]
        if is_reconciliation and row["remaining"] == row["change"]:
            cells[0]["text"] = ""  # The first step is the starting count, not a change.
        if change_column:
            cells.insert(1, format_change(row, change_column))
        return cells

    def format_row(row: dict[str, Any]) -> dict[str, Any]:
        texts = (format_dimension_value(row["dimension"] if key == "value" else key, row[key]) for key in label_names)
        label, *details = (truncate_text(text, _MAX_CELL_WIDTH) for text in texts)
        return {
            "label": label,
            "detail": panel.label_separator + " · ".join(details),
            "bar": 0 if pd.isna(row[rank_name]) else round(abs(row[rank_name]) / max_value, 4),
            "cells": format_cells(row, row.get("currency", metadata.currency)),
        }

    total = dict(table.total or {})
    has_total = panel.chart == "ranking" and table.row_count > 1 and pd.notna(total.get(rank_name))
    total_label = f"All {table.row_count:,}" if table.row_count > len(rows) else TOTAL_LABEL
    headings = [columns[0].label, *(["Change"] if change_column else []), *(column.label for column in columns[1:])]
    return {
        "kind": "ranking",
        "title": format_label(panel.title),
        "headings": [_SHORT_HEADINGS.get(heading, heading) for heading in headings],
        "rows": list(map(format_row, rows.to_dict("records"))),
        "total": {"label": total_label, "cells": format_cells(total, metadata.currency)} if has_total else None,
        "caption": " ".join(filter(None, [panel.caption, "" if has_total else _describe_truncation(table, rows)])),
    }


def _is_shown(rows: pd.DataFrame, name: str) -> bool:
    # Without a currency, `value` may be in minor units, or may not be money.
    return rows[name].notna().any() and (name != "value" or "currency" in rows)


def _format_value(value: Any, column: MeasureColumn, currency: Any) -> str:
    if column.name in _DIFFERENCE_COLUMNS and pd.notna(value):
        return format_difference(value)
    currency = None if pd.isna(currency) else currency
    return MISSING_TEXT if column.name == "value" and not currency else format_measure(value, column, currency)


def format_user_table(table: TableBlock) -> dict[str, Any]:
    metadata, rows = get_metadata(table.frame), table.frame.head(MAX_DISPLAY_ROWS)
    labels = get_column_labels(metadata) if metadata else {}
    total = table.total if metadata and metadata.dimension_columns else None
    columns = []
    for name, values in rows.items():
        format_value = _get_formatter(str(name), values, metadata)
        cells = list(map(format_value, values.tolist()))
        if total:
            cells.append(format_value(total[str(name)]) if name in total else TOTAL_LABEL * (name == rows.columns[0]))
        columns.append([truncate_text(cell, _MAX_CELL_WIDTH) for cell in cells])

    def build_column_group(indices: list[int]) -> dict[str, Any]:
        lines = list(zip(*(columns[index] for index in indices), strict=True))
        return {
            "headings": [format_label(labels.get(str(name), name)) for name in rows.columns[indices]],
            "is_numeric": [is_numeric(rows.iloc[:, index]) for index in indices],
            "rows": lines[: len(rows)],
            "total": lines[-1] if total else None,
        }

    # Split a table that is too wide for the page into groups of columns, and repeat the first column in each.
    index_groups = np.array_split(np.arange(1, len(columns)), max(ceil((len(columns) - 1) / (_MAX_COLUMNS - 1)), 1))
    groups = [build_column_group([0, *indices.tolist()]) for indices in index_groups] if columns else []
    return {
        "kind": "table",
        "column_groups": groups,
        "is_long": len(rows) * len(groups) > _TOP_ROW_COUNT + 2,
        "caption": _describe_truncation(table, rows),
    }


def _describe_truncation(table: TableBlock, rows: pd.DataFrame) -> str:
    return f"The first {len(rows)} of {table.row_count:,} rows." if table.row_count > len(rows) else ""


def _get_formatter(name: str, column: pd.Series, metadata: ResultMetadata | None) -> Callable[[Any], str]:
    if declared_formatter := get_declared_formatter(name, column, metadata):
        return declared_formatter
    if column.dtype.kind == "M":
        has_only_dates = (column.dropna() == column.dropna().dt.normalize()).all()
        format_value: Callable[[Any], str] = partial(format_period, granularity="day" if has_only_dates else "hour")
    elif is_numeric(column):
        format_value = _get_number_formatter(column.dropna())
    else:
        format_value = format_label
    return lambda value: MISSING_TEXT if pd.api.types.is_scalar(value) and pd.isna(value) else format_value(value)


def _get_number_formatter(numbers: pd.Series) -> Callable[[Any], str]:
    """Use as few decimals as the column needs, and no thousands separator below 10,000, where values may be years."""
    if ((numbers != 0) & (numbers.abs() < 0.01)).any():
        return "{:,.6g}".format
    decimals = next((count for count in range(3) if (numbers.round(count) == numbers).all()), 3)
    return f"{{:{',' * bool((numbers.abs() >= 10_000).any())}.{decimals}f}}".format
