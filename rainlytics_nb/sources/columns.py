"""Converts the columns of any row format to one schema, undoing the changes that spreadsheets make to values."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.model.fields import FIELDS, ColumnMapping, TimestampFormat
from rainlytics_nb.sources.formats.base import RowFormat
from rainlytics_nb.sources.read_stats import Rejection

# Log values repeat, so each field is dictionary-encoded while its block is still in the CPU cache.
_FIELD_TYPE = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema([("object", pa.int32()), ("timestamp_ms", pa.int64()), *((name, _FIELD_TYPE) for name in FIELDS)])
_EMPTY_VALUE = "-"

# CloudFront launched in 2008. The upper bound is fixed, so that parsing does not depend on the current date.
_MIN_TIMESTAMP_MS = datetime(2008, 1, 1, tzinfo=UTC).timestamp() * 1000
_MAX_TIMESTAMP_MS = datetime(2100, 1, 1, tzinfo=UTC).timestamp() * 1000
# Timestamps are computed as floats, with these error codes. Each stays out of range when a date and a time are added.
_INVALID, _ROUNDED, _AMBIGUOUS = -1e15, -1e17, -1e19

_DURATION_PATTERN = r"^(-|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)$"
_GROUPED_DIGITS = re.compile(r"\d{1,3}(?:([,.'’\s])\d{3})(?:\1\d{3}){2,3}")
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]?\d*E\+?\d+", re.IGNORECASE)
_SPREADSHEET_SERIAL = re.compile(r"\d{5}([.,]\d+)?|0[.,]\d+")
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*([AP]M)?", re.IGNORECASE)
_YEAR_LAST_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_UNAMBIGUOUS_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")


def convert_to_schema(
    table: pa.Table, row_format: RowFormat, object_ids: np.ndarray, timestamps: np.ndarray
) -> pa.Table:
    """Return the rows of `table` in `SCHEMA`. Empty values become "-", and absent fields become null."""
    indices, values = {}, {}
    for name, column in row_format.mapping.columns.items():
        indices[name], dictionary = _encode_column(table[column], is_unique=FIELDS[name].cardinality == "unique")
        # Logged values contain no spaces, so any around a CSV value or at the end of a line came from an editor.
        may_be_padded = row_format.quoted or column == row_format.columns[-1]
        values[name] = _fill_empty(pc.ascii_trim_whitespace(dictionary) if may_be_padded else dictionary)
    if "sc_status" in values:
        values["sc_status"] = _normalize_statuses(values["sc_status"])
    if "time_taken" in values:
        values["time_taken"] = pc.replace_substring(values["time_taken"], ",", ".")
    if "cs_uri_stem" in values and row_format.mapping.is_real_time:
        parts = pc.extract_regex(values["cs_uri_stem"], r"(?s)^(?P<path>[^?]*)\??(?P<query>.*)")
        values["cs_uri_stem"] = _fill_empty(pc.struct_field(parts, "path"))
        values.setdefault("cs_uri_query", _fill_empty(pc.struct_field(parts, "query")))
        indices.setdefault("cs_uri_query", indices["cs_uri_stem"])
    arrays = {name: pa.DictionaryArray.from_arrays(indices[name], values[name], safe=False) for name in values}
    nulls = pa.nulls(table.num_rows, _FIELD_TYPE)
    return pa.table([object_ids, timestamps, *(arrays.get(name, nulls) for name in FIELDS)], schema=SCHEMA)


def clear_invalid_durations(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Empty each `time_taken` in `table` that is not a number, such as "#N/A", and return those rows' indices too."""
    (durations,) = table["time_taken"].chunks
    is_valid = pc.match_substring_regex(durations.dictionary, _DURATION_PATTERN)
    if not is_valid.false_count:
        return table, np.empty(0, np.int64)
    cleared = pa.DictionaryArray.from_arrays(
        durations.indices, pc.if_else(is_valid, durations.dictionary, _EMPTY_VALUE)
    )
    invalid_rows = pc.indices_nonzero(pc.invert(is_valid).take(durations.indices)).to_numpy()
    return table.set_column(SCHEMA.get_field_index("time_taken"), "time_taken", cleared), invalid_rows


def _encode_column(column: pa.ChunkedArray, is_unique: bool) -> tuple[pa.Array, pa.Array]:
    """Return the indices and dictionary of `column`. If `is_unique`, its values are not deduplicated."""
    (array,) = column.cast(pa.string()).chunks
    if array.null_count:
        array = array.fill_null(_EMPTY_VALUE)
    if is_unique:
        return pa.array(np.arange(len(array), dtype=np.int32)), array
    encoded = array.dictionary_encode()
    return encoded.indices, encoded.dictionary


def _fill_empty(values: pa.Array) -> pa.Array:
    lengths = pc.binary_length(values)
    return values if lengths.to_numpy().all() else pc.if_else(pc.equal(lengths, 0), _EMPTY_VALUE, values)


def _normalize_statuses(statuses: pa.Array) -> pa.Array:
    """Restore three-digit statuses that were stored as numbers, which turns 000 into 0 and 200 into 200.0."""
    if (pc.binary_length(statuses).to_numpy() == 3).all() and pc.all(pc.ascii_is_decimal(statuses)).as_py():
        return statuses
    integers = pc.replace_substring_regex(statuses, r"^(\d+)[.,]0+$", r"\1")
    return pc.if_else(pc.ascii_is_decimal(integers), pc.ascii_lpad(integers, 3, "0"), integers)


def parse_timestamps(
    table: pa.Table, mapping: ColumnMapping, object_ids: np.ndarray
) -> tuple[np.ndarray, dict[int, Rejection]]:
    """Return each row's epoch milliseconds, and the rejection of each row index whose time is unusable."""
    columns = [table[name] for name in mapping.time_columns]
    if mapping.timestamp_format is TimestampFormat.DATE_AND_TIME:
        timestamps = _parse_date_and_time(_cast_to_string(columns[0]), _cast_to_string(columns[1]), object_ids)
    else:
        timestamps = _parse_epoch_column(columns[0], 1000 if mapping.timestamp_format is TimestampFormat.SECONDS else 1)
    is_valid = (timestamps >= _MIN_TIMESTAMP_MS) & (timestamps < _MAX_TIMESTAMP_MS)
    rejections = {int(row): _get_rejection(timestamps[row]) for row in np.flatnonzero(~is_valid)}
    return np.rint(np.where(is_valid, timestamps, 0) if rejections else timestamps).astype(np.int64), rejections


def _get_rejection(timestamp: float) -> Rejection:
    if timestamp < _AMBIGUOUS / 2:
        return Rejection.AMBIGUOUS_DATE
    return Rejection.ROUNDED_TIME if timestamp < _ROUNDED / 2 else Rejection.INVALID_TIME


def _cast_to_string(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.date32())
    return column.cast(pa.string()).fill_null("")


def _cast_to_float(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _map_distinct(column: pa.ChunkedArray, parse: Callable[[str], float]) -> np.ndarray:
    encoded = column.combine_chunks().dictionary_encode()
    return np.array([parse(text) for text in encoded.dictionary.to_pylist()])[encoded.indices.to_numpy()]


def _parse_epoch_column(column: pa.ChunkedArray, unit_ms: int) -> np.ndarray:
    if pa.types.is_timestamp(column.type):
        return _cast_to_float(column.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()))
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _cast_to_float(column) * unit_ms
    strings = _cast_to_string(column)
    digits = strings if unit_ms == 1 else pc.replace_substring(strings, ".", "", max_replacements=1)
    if pc.all(pc.ascii_is_decimal(digits)).as_py():
        return _cast_to_float(strings) * unit_ms
    return _map_distinct(strings, lambda text: _parse_epoch(text.strip(), unit_ms))


def _parse_epoch(text: str, unit_ms: int) -> float:
    if match := _GROUPED_DIGITS.match(text):
        text = match[0].replace(match[1], "") + text[match.end() :]
    if re.fullmatch(r"[0-9]+([.,][0-9]+)?", text):
        return float(text.replace(",", ".")) * unit_ms
    return _ROUNDED if _SCIENTIFIC_NOTATION.fullmatch(text) else _INVALID


def _parse_date_and_time(dates: pa.ChunkedArray, times: pa.ChunkedArray, object_ids: np.ndarray) -> np.ndarray:
    """Read a date such as 01/09/2026 only if other dates in its object show whether the day or month comes first."""
    datetimes = pc.binary_join_element_wise(dates, times, " ")
    if pc.min(pc.binary_length(datetimes)).as_py() == len("2026-09-01 14:00:00"):
        with suppress(pa.ArrowInvalid):
            return _cast_to_float(datetimes.cast(pa.timestamp("ms")).cast(pa.int64()))
    day_first = _map_distinct(dates, lambda text: _parse_date(text.strip(), is_day_first=True))
    month_first = _map_distinct(dates, lambda text: _parse_date(text.strip(), is_day_first=False))
    object_is_day_first = np.isin(object_ids, object_ids[(day_first > 0) & (month_first < 0)])
    object_is_month_first = np.isin(object_ids, object_ids[(month_first > 0) & (day_first < 0)])
    conditions = [day_first == month_first, object_is_day_first == object_is_month_first, object_is_day_first]
    midnights = np.select(conditions, [day_first, _AMBIGUOUS, day_first], month_first)
    return midnights + _map_distinct(times, _parse_time_of_day)


def _parse_time_of_day(text: str) -> float:
    match = _TIME_OF_DAY.fullmatch(text.strip())
    if not match:
        return _ROUNDED if _SPREADSHEET_SERIAL.fullmatch(text) else _INVALID
    hour, minute, second, meridiem = match.groups()
    if second is None:
        return _ROUNDED
    if int(hour) > (12 if meridiem else 23):
        return _INVALID
    hours = int(hour) % 12 + 12 * (meridiem.upper() == "PM") if meridiem else int(hour)
    return (hours * 3600 + int(minute) * 60 + float(second)) * 1000


@lru_cache(maxsize=4096)
def _parse_date(text: str, is_day_first: bool) -> float:
    text = re.sub(r"[ T]0?0:00(:00(\.0+)?)?$", "", text)
    if _SPREADSHEET_SERIAL.fullmatch(text):
        return _ROUNDED
    date_formats: Sequence[str] = _UNAMBIGUOUS_DATE_FORMATS
    if match := _YEAR_LAST_DATE.fullmatch(text):
        if len(match[4]) == 2:
            return _AMBIGUOUS
        # No locale puts the month first when the separator is a dot.
        date_formats = ["%d %m %Y" if is_day_first or match[2] == "." else "%m %d %Y"]
    for date_format in date_formats:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/., ]+", " ", text), date_format).replace(tzinfo=UTC).timestamp() * 1000
    return _INVALID
