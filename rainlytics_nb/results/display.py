"""HTML for a result in a notebook: its table, and a footer with the scope, totals and notes."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any

import pandas as pd

from rainlytics_nb.results.dtype import is_nonadditive
from rainlytics_nb.results.format import (
    MAX_DISPLAY_ROWS,
    MISSING_TEXT,
    format_label,
    format_measure,
    format_period,
    is_missing,
)
from rainlytics_nb.results.metadata import ResultMetadata, get_metadata, get_total

type CellFormatter = Callable[[Any], str]

_FOOTER_STYLE = "font-size:0.85em;line-height:1.5;margin:0.15em 0"


def build_truncation_lines(frame: pd.DataFrame, max_rows: int = MAX_DISPLAY_ROWS) -> list[str]:
    """Return one line if `frame` has more than `max_rows` rows, and otherwise none."""
    return [f"Showing the first {max_rows} of {len(frame):,} rows."] if len(frame) > max_rows else []


def build_footer_lines(frame: pd.DataFrame, metadata: ResultMetadata, *, with_total: bool = True) -> list[str]:
    """Return the lines between the table and the notes."""
    lines = [f"{metadata.title} · {metadata.scope}"]
    if with_total and metadata.dimension_columns and (total := get_total(frame)):
        totals = (
            f"{measure.name} {format_measure(total[measure.name], measure, metadata.currency)}"
            for measure in metadata.measures
            if measure.name in frame.columns and measure.name in total
        )
        lines.append(f"Total: {' · '.join(totals)}")
    compared = {column.name for column in metadata.measure_columns if column.base_name}
    if names := [str(name) for name, dtype in frame.dtypes.items() if is_nonadditive(dtype) and name not in compared]:
        lines.append(f"{', '.join(names)}: not additive, so don't sum {'them' if names[1:] else 'it'} across rows.")
    if metadata.cost.usd:
        lines.append(f"Cost: {metadata.cost}.")
    return lines


def get_formatter(name: object, column: pd.Series, metadata: ResultMetadata | None) -> CellFormatter:
    return get_declared_formatter(name, column, metadata) or _format_undeclared_cell


def get_declared_formatter(name: object, column: pd.Series, metadata: ResultMetadata | None) -> CellFormatter | None:
    """Return the formatter of a measure or dimension in `metadata`, or None for any other column."""
    if metadata is None:
        return None
    measure = next((measure for measure in metadata.measure_columns if measure.name == name), None)
    if measure and is_numeric(column):
        return partial(format_measure, column=measure, currency=metadata.currency)
    if name == "period" and metadata.granularity and column.dtype.kind == "M":
        return partial(format_period, granularity=metadata.granularity)
    return format_label if name in metadata.dimension_names else None


def _format_undeclared_cell(value: Any) -> str:
    if is_missing(value):
        return MISSING_TEXT
    return f"{value:,.6g}" if isinstance(value, float) and abs(value) < 1e6 else format_label(value)


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def get_column_labels(metadata: ResultMetadata) -> dict[str, str]:
    groups = metadata.dimension_columns, metadata.measure_columns
    return {column.name: column.label for columns in groups for column in columns}


def render_table(
    frame: pd.DataFrame, metadata: ResultMetadata, labels: Mapping[str, str] = frozendict(), footer: str = ""
) -> str:
    frame = frame.head(MAX_DISPLAY_ROWS)
    if isinstance(frame.index, pd.MultiIndex) or frame.index.name or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    headers, columns = [], []
    for name, column in frame.items():
        format_cell = get_formatter(name, column, metadata)
        style = "text-align:right" if is_numeric(column) else "text-align:left;max-width:40em;overflow-wrap:anywhere"
        headers.append(f'<th style="{style}">{escape(format_label(labels.get(str(name), name)))}</th>')
        columns.append([f'<td style="{style}">{escape(format_cell(cell))}</td>' for cell in column.tolist()])
    rows = "".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
    return f'<table class="dataframe"><thead><tr>{"".join(headers)}</tr></thead><tbody>{rows}</tbody>{footer}</table>'


def render_labelled_table(frame: pd.DataFrame, metadata: ResultMetadata) -> str:
    """Render a table for readers who see no code: headers are labels, and the last row is the query's total."""
    total = metadata.total if metadata.dimension_columns else {}
    texts = (get_formatter(key, frame[key], metadata)(total[key]) if key in total else "" for key in frame.columns[1:])
    cells = "".join(f"<td>{escape(text)}</td>" for text in texts)
    footer = f'<tfoot><tr><th scope="row">Total</th>{cells}</tr></tfoot>' if total else ""
    return render_table(frame, metadata, get_column_labels(metadata), footer)


def render_result(frame: pd.DataFrame, metadata: ResultMetadata) -> str:
    lines = [
        f'<p style="{_FOOTER_STYLE};opacity:0.75">{escape(format_label(line))}</p>'
        for line in (*build_truncation_lines(frame), *build_footer_lines(frame, metadata))
    ]
    lines += [f'<p style="{_FOOTER_STYLE}"><b>Note:</b> {escape(format_label(note))}</p>' for note in metadata.notes]
    # The classes stop MathJax from parsing a path with two dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f'<div style="max-height:32em;overflow:auto">{render_table(frame, metadata)}</div>{"".join(lines)}</div>'
    )


def register_html_formatter() -> None:
    """Register `render_result` with IPython, if it is running. Other DataFrames keep their formatter."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return
    formatter = shell.display_formatter.formatters["text/html"]
    registered = formatter.type_printers.get(pd.DataFrame)
    if not isinstance(registered, _HtmlFormatter):
        formatter.for_type(pd.DataFrame, _HtmlFormatter(registered))


@dataclass
class _HtmlFormatter:
    fallback: Callable[[pd.DataFrame], str | None] | None

    def __call__(self, frame: pd.DataFrame) -> str | None:
        metadata = get_metadata(frame)
        if metadata and _matches_metadata(frame, metadata):
            return render_result(frame, metadata)
        return self.fallback(frame) if self.fallback else frame._repr_html_()


def _matches_metadata(frame: pd.DataFrame, metadata: ResultMetadata) -> bool:
    """Return False for the output of `describe()`, pivots and the like, to which pandas also copies `attrs`."""
    has_row_index = pd.api.types.is_integer_dtype(frame.index) or frame.index.names[0] in metadata.dimension_names
    declared = set(metadata.column_names)
    return has_row_index and (not declared or not declared.isdisjoint([*frame.columns, *frame.index.names]))
