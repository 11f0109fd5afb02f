"""A plot's rows as a chart's data, and the layers and encodings that read them.

Text from the logs appears only as a value in the data, never in a field name or an expression.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from rainlytics_nb.charts.plot import Plot
from rainlytics_nb.charts.style import IMPROVED_COLOUR, MUTED, POINTER_TARGET_STYLE, WORSENED_COLOUR, VegaSpec
from rainlytics_nb.results.format import format_label
from rainlytics_nb.results.metadata import MeasureColumn

#: Reads each row's colour from its `colour` field.
ROW_COLOUR = {"field": "colour", "type": "nominal", "scale": None}
# Vega-Lite inserts a tooltip's titles into an expression without escaping them.
_TITLE_REPLACEMENTS = str.maketrans({'"': "”", "\\": "＼", "\u2028": " ", "\u2029": " "})


def get_value_field(column: MeasureColumn) -> str:
    """Return the name of `column`, escaping characters that Vega would parse as a path or an expression."""
    return re.sub(r"\W|^\d", lambda match: f"_{ord(match[0])}_", column.name, flags=re.ASCII)


def get_text_field(column: MeasureColumn) -> str:
    return f"{get_value_field(column)}_text"


def build_records(plot: Plot, **extra_columns: Iterable[Any]) -> list[VegaSpec]:
    """Return a record for each row, with its raw dimension values in `labels`, and each measure as number and text."""
    labels = {dimension.name: plot.get_values(dimension.name) for dimension in plot.dimensions}
    columns: dict[str, Iterable[Any]] = {
        "labels": [{name: values[index] for name, values in labels.items()} for index in range(len(plot.frame))],
        **{f"label_{index}": map(format_label, values) for index, values in enumerate(labels.values())},
        **{get_value_field(column): plot.get_values(column.name) for column in plot.columns},
        **{get_text_field(column): plot.format_column(column) for column in plot.columns},
        **extra_columns,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def build_tooltip(plot: Plot, measure: MeasureColumn) -> list[VegaSpec]:
    """List the row's labels, then `measure` with its comparison, then the other measures."""
    titles = [("period_text", plot.metadata.dimension_columns[0].label)] if plot.metadata.granularity else []
    titles += [(f"label_{index}", dimension.label) for index, dimension in enumerate(plot.dimensions)]
    columns = [column for column in plot.columns if column.base_name in (None, measure.base_name or measure.name)]
    columns.sort(key=lambda column: (column.base_name or column.name) != measure.name)
    titles += [(get_text_field(column), column.label) for column in columns]
    return [encode_nominal(field, title=format_label(title).translate(_TITLE_REPLACEMENTS)) for field, title in titles]


def encode_tooltip(titles: Mapping[str, str]) -> list[VegaSpec]:
    return [encode_nominal(field, title=title) for field, title in titles.items()]


def build_layer(mark: str, encoding: VegaSpec, *transforms: VegaSpec, **properties: Any) -> VegaSpec:
    # Vega-Lite's ARIA descriptions of marks would expose internal field names. The title and axes have their own.
    layer = {"mark": {"type": mark, "aria": False, **properties}, "encoding": encoding}
    return {**layer, "transform": list(transforms)} if transforms else layer


def build_pointer_target(mark: str, encoding: VegaSpec, *transforms: VegaSpec, **properties: Any) -> VegaSpec:
    """Return an invisible layer for a tooltip, which is easier to point at than the visible marks."""
    return build_layer(mark, encoding, *transforms, style=POINTER_TARGET_STYLE, opacity=0, **properties)


def encode_nominal(field: str, **properties: Any) -> VegaSpec:
    return {"field": field, "type": "nominal", **properties}


def encode_quantitative(field: str, **properties: Any) -> VegaSpec:
    # Bars and areas stack by default, which would sum visitors.
    return {"field": field, "type": "quantitative", "stack": None, **properties}


def encode_change_colour(expression: str) -> VegaSpec:
    """Colour text by `expression`, which is positive for an improvement and negative for the opposite."""
    improved = {"test": f"{expression} > 0", "value": IMPROVED_COLOUR}
    return {"condition": [improved, {"test": f"{expression} < 0", "value": WORSENED_COLOUR}], "value": MUTED}


def get_improvement_sign(column: MeasureColumn) -> int:
    return {False: 1, True: -1, None: 0}[column.lower_is_better]
