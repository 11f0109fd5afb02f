"""Writers for CSV, Excel, JSON and Parquet. Text from logs stays text, and a failed write keeps the existing file."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from xlsxwriter import Workbook

from rainlytics_nb.engines.overwrite_guard import check_not_source
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.files import write_atomically
from rainlytics_nb.model.measures import Unit
from rainlytics_nb.results.dtype import is_nonadditive
from rainlytics_nb.results.format import is_ambiguous_time, is_missing
from rainlytics_nb.results.metadata import MeasureColumn, ResultMetadata

#: The query's totals by column name, or None to omit them.
type Totals = Mapping[str, Any] | None

TOTAL_LABEL = "Total"

# The positions in a value at which a spreadsheet could start a formula. One that splits on another separator than the
# comma ignores a value's quotes, and starts a cell after each such separator or line break in the value.
_FORMULA_START = re.compile(r'(?:^|(?<=[;|\t\r\n]))(?=(?:"|[^\S\t\r\n])*+[=+\-@＝＋－＠])|^(?=[\t\r\n])')
_MAX_EXCEL_ROWS = 1_048_576
_MAX_EXCEL_CELL_LENGTH = 32_767
_TRUNCATION_MARK = "… [truncated]"
_EXCEL_NUMBER_FORMATS = {
    Unit.COUNT: "#,##0",
    Unit.PERCENT: '0.0"%"',
    Unit.POINTS: '0.0" pts"',
    Unit.SECONDS: '#,##0" s"',
    Unit.MILLISECONDS: '#,##0" ms"',
    Unit.RATIO: "0.00",
    Unit.AMOUNT: "#,##0.00#",
}


def save_result(frame: pd.DataFrame, metadata: ResultMetadata | None, total: Totals, path: Path) -> Path:
    write_file = select_by_suffix(path, WRITERS)
    with save_atomically(path) as temporary_path:
        write_file(flatten_frame(frame), metadata, total, temporary_path)
    return path


def select_by_suffix[T](path: Path, choices: Mapping[str, T]) -> T:
    if path.suffix.lower() not in choices:
        raise QuestionError(f"The path {path.name!r} has no supported suffix. Use one of {', '.join(choices)}.")
    return choices[path.suffix.lower()]


@contextmanager
def save_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` if the block succeeds. Raises an error if `path` is a source."""
    check_not_source(path)
    try:
        with write_atomically(path.expanduser()) as temporary_path:
            yield temporary_path
    except OSError as error:
        raise QuestionError(f"Can't save {path}: {error.strerror or error}. Choose a writable directory.") from None


def flatten_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Move index labels to columns, and give each column one string name, as a pivot or `describe()` requires."""
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis([" ".join(map(str, levels)).strip() for levels in frame.columns], axis="columns")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    names = pd.Index(map(str, frame.columns))
    if names.has_duplicates:
        raise QuestionError(f"Two columns are called {names[names.duplicated()][0]!r}. Rename or drop one of them.")
    return frame.set_axis(names, axis="columns")


def _append_total_row(frame: pd.DataFrame, metadata: ResultMetadata | None, total: Totals) -> pd.DataFrame:
    if total is None or metadata is None or not metadata.dimension_columns:
        return frame
    row = {frame.columns[0]: TOTAL_LABEL} | {name: value for name, value in total.items() if name in frame.columns}
    return pd.concat([frame.astype(object), pd.DataFrame([row], dtype=object)], ignore_index=True)


def _to_builtin(value: Any) -> Any:
    """Convert `value` to a built-in type. A missing value becomes None, and a naive midnight becomes a date."""
    if is_missing(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime(warn=False) if value.tz or value != value.normalize() else value.date()
    if isinstance(value, Decimal):
        return float(value)
    return value.item() if isinstance(value, np.generic) else value


def _save_csv(frame: pd.DataFrame, metadata: ResultMetadata | None, total: Totals, path: Path) -> None:
    rows = _append_total_row(frame, metadata, total).astype(object)
    rows = rows.apply(lambda column: pd.Series(map(_to_csv_value, column), dtype=object))
    # Excel reads a file as UTF-8 only if it has a byte order mark.
    rows.rename(columns=_to_csv_value).to_csv(path, index=False, encoding="utf-8-sig")


def _to_csv_value(value: Any) -> Any:
    if isinstance(value, pd.Timestamp) and not value.tz and value == value.normalize():
        return value.date()
    is_text = isinstance(value, str | bytes) or not pd.api.types.is_scalar(value)
    return _FORMULA_START.sub("'", str(value)) if is_text else value


def _save_parquet(frame: pd.DataFrame, metadata: ResultMetadata | None, total: Totals, path: Path) -> None:
    # Readers of the file would sum a total row with the other rows, so the total goes in the file's metadata.
    frame = frame.copy(deep=False)
    frame.attrs = {} if total is None else {"total": build_json_total(frame, total)}
    try:
        frame.to_parquet(path, index=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise QuestionError(
            f'Parquet requires one type in each column. {error.args[-1]}. Convert the column, as with astype("str").'
        ) from None


def _save_json(frame: pd.DataFrame, metadata: ResultMetadata | None, total: Totals, path: Path) -> None:
    document: dict[str, Any] = {"schemaVersion": 1}
    if metadata:
        period = metadata.period
        start, end = (period.calendar.to_local_datetime(edge).isoformat() for edge in (period.start, period.end))
        document |= {
            "title": metadata.title,
            "period": {"from": start, "until": end, "timeZone": str(period.calendar.zone)},
            "filters": metadata.filters,
            "notes": list(map(str, metadata.notes)),
        }
    write_json(document | build_json_table(frame, total), path)


def write_json(document: Mapping[str, Any], path: Path) -> None:
    path.write_text(json.dumps(document, ensure_ascii=False, indent=2, default=str), encoding="utf-8")


def build_json_table(frame: pd.DataFrame, total: Totals) -> dict[str, Any]:
    """Convert a table to JSON values. A distinct count becomes an object, so that programs can't sum it by mistake."""
    distinct = {name for name, dtype in frame.dtypes.items() if is_nonadditive(dtype) and dtype.kind == "i"}
    columns = {
        str(name): [_to_json_value(cell, name in distinct) for cell in cells.tolist()] for name, cells in frame.items()
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    table = {"columns": list(columns), "rows": rows}
    return table if total is None else {**table, "total": build_json_total(frame, total)}


def build_json_total(frame: pd.DataFrame, total: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _to_json_value(value, is_nonadditive(frame[name].dtype) and isinstance(value, int))
        for name, value in total.items()
        if name in frame
    }


def _to_json_value(value: Any, is_distinct_count: bool) -> Any:
    value = _to_builtin(value)
    # JSON has no infinity.
    if value is None or (isinstance(value, float) and math.isinf(value)):
        return None
    if is_distinct_count:
        return {"distinct": value, "additive": False}
    return value.isoformat() if isinstance(value, date) else value


def _save_excel(frame: pd.DataFrame, metadata: ResultMetadata | None, total: Totals, path: Path) -> None:
    with create_workbook(path) as workbook:
        write_sheet(workbook, metadata.helper_name if metadata else "result", frame, metadata, total)


@contextmanager
def create_workbook(path: Path) -> Iterator[Any]:
    # The workbook is built in memory, because XlsxWriter would wrap a full disk's OSError in its own exception.
    buffer = BytesIO()
    with Workbook(buffer, {"remove_timezone": True, "in_memory": True}) as workbook:
        yield workbook
    path.write_bytes(buffer.getvalue())


def write_sheet(workbook: Any, name: str, frame: pd.DataFrame, metadata: ResultMetadata | None, total: Totals) -> None:
    """Write `frame` with typed numbers and dates. The total row has the values in `total`, never a formula."""
    frame = _add_utc_offsets(frame)
    rows = _append_total_row(frame, metadata, total)
    if len(rows) >= _MAX_EXCEL_ROWS:
        raise QuestionError(f"{len(rows):,} rows don't fit in an Excel sheet. Use limit=, or save as CSV or Parquet.")
    sheet = workbook.add_worksheet(name)
    measures = {measure.name: measure for measure in metadata.measure_columns} if metadata else {}
    for column_index, (title, column) in enumerate(rows.items()):
        values = list(map(_to_builtin, column.tolist()))
        number_format = _get_number_format(values, measures.get(str(title)))
        body_style = workbook.add_format({"num_format": number_format})
        total_style = workbook.add_format({"num_format": number_format, "bold": True, "top": 1})
        align = "right" if frame[title].dtype.kind in "iufM" else "left"
        header_style = workbook.add_format({"bold": True, "bottom": 1, "bg_color": "#f3f5f9", "align": align})
        write_text(sheet, 0, column_index, str(title), header_style)
        for row_index, value in enumerate(values, 1):
            style = total_style if row_index > len(frame) else body_style
            if value is None:
                sheet.write_blank(row_index, column_index, None, style)
            elif isinstance(value, date):
                sheet.write_datetime(row_index, column_index, value, style)
            elif isinstance(value, bool | int | float) and math.isfinite(value):
                sheet.write(row_index, column_index, value, style)
            else:
                write_text(sheet, row_index, column_index, str(value), style)
    sheet.freeze_panes(1, 0)
    sheet.autofit(420)


def _add_utc_offsets(frame: pd.DataFrame) -> pd.DataFrame:
    """Excel has no time zones, so insert a column of UTC offsets after each column that has an ambiguous local time."""
    frame = frame.copy(deep=False)
    for name, times in frame.select_dtypes("datetimetz").items():
        offset_name = f"{name}_utc_offset"
        if offset_name not in frame and any(map(is_ambiguous_time, times.dropna().unique())):
            offsets = times.map(lambda time: f"UTC{time:%:z}", na_action="ignore")
            frame.insert(list(frame).index(name) + 1, offset_name, offsets)
    return frame


def _get_number_format(values: list[Any], measure: MeasureColumn | None) -> str:
    if dates := [value for value in values if isinstance(value, date)]:
        return "yyyy-mm-dd hh:mm:ss" if any(isinstance(value, datetime) for value in dates) else "yyyy-mm-dd"
    return _EXCEL_NUMBER_FORMATS[measure.unit] if measure else "General"


def write_text(sheet: Any, row_index: int, column_index: int, text: str, style: Any) -> None:
    text = truncate_for_excel(text, _MAX_EXCEL_CELL_LENGTH, _TRUNCATION_MARK)
    # XlsxWriter copies a string of the form <r>...</r> into the file as unescaped XML.
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row_index, column_index, text, style)


def truncate_for_excel(text: str, max_length: int, mark: str = "") -> str:
    """Truncate `text` to `max_length` UTF-16 code units, `mark` included. Excel counts an emoji as two."""
    encoded = text.encode("utf-16-le")
    if len(encoded) <= 2 * max_length:
        return text
    return encoded[: 2 * (max_length - len(mark))].decode("utf-16-le", errors="ignore") + mark


WRITERS = {".csv": _save_csv, ".xlsx": _save_excel, ".json": _save_json, ".parquet": _save_parquet}
