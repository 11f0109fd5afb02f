"""The partition predicate, evaluated on every partition of three years."""

from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pytest

from rainlytics_nb.engines.athena.partitions import build_partition_predicate, get_time_keys
from rainlytics_nb.engines.ranges import get_scan_ranges
from rainlytics_nb.periods import DAY_MS, HOUR_MS
from rainlytics_nb.sources.glue import GlueTable
from tests.logs import to_epoch_ms

HOURS = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(3 * 365 * 24)]
PADDED = {"year": "{:%Y}", "month": "{:%m}", "day": "{:%d}", "hour": "{:%H}"}
UNPADDED = {unit: f"{{0.{unit}}}" for unit in PADDED}
TWO_DIGITS = {f"projection.{unit}.digits": "2" for unit in ("month", "day", "hour")}
# Each key's format, the keys' type, and their projection. With no projection, the partitions are registered.
SCHEMES = {
    "hourly": (PADDED, "string", TWO_DIGITS),
    "daily": ({unit: PADDED[unit] for unit in ("day", "month", "year")}, "string", TWO_DIGITS),
    "integers": (UNPADDED, "int", TWO_DIGITS),
    "unpadded": (UNPADDED, "string", {}),
    "one key": (
        {"at": "{:%Y/%m/%d/%H}"},
        "string",
        {"projection.at.type": "date", "projection.at.format": "yyyy/MM/dd/HH"},
    ),
    "registered": (PADDED, "string", None),
    "registered unpadded": (UNPADDED, "string", None),
    "registered dates": ({"dt": "{:%Y-%m-%d}"}, "date", None),
}
RANGES = {
    "an hour": [("2026-09-01 05:00", "2026-09-01 06:00")],
    "new year": [("2026-12-31", "2027-01-02")],
    "leap month": [("2028-02-01", "2028-03-01")],
    "far apart": [("2027-03-05", "2027-03-12"), ("2026-03-06", "2026-03-13")],
    "overlapping": [("2026-01-10", "2028-01-03"), ("2026-01-05", "2026-02-01")],
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_predicate_selects_exactly_the_overlapping_partitions(scheme):
    key_formats, type_, projection = SCHEMES[scheme]
    values = [tuple(pattern.format(hour) for pattern in key_formats.values()) for hour in HOURS]
    parameters = {} if projection is None else {"projection.enabled": "true", **projection}
    registered = tuple((row, "") for row in values) if projection is None else ()
    keys = get_time_keys(
        GlueTable("d", "t", "s3://b/", {}, dict.fromkeys(key_formats, type_), parameters, False, registered)
    )
    arrow_type = {"string": pa.string(), "int": pa.int32(), "date": pa.date32()}[type_]
    columns = {
        name: pa.array(column).cast(arrow_type)
        for name, column in zip(key_formats, zip(*values, strict=True), strict=True)
    }
    partitions = duckdb.from_arrow(pa.table({**columns, "row_index": range(len(HOURS))}))

    for name, dates in RANGES.items():
        ranges = [(to_epoch_ms(start), to_epoch_ms(end)) for start, end in dates]
        predicate = build_partition_predicate(keys, get_scan_ranges(ranges))
        expected = {
            row
            for row, hour in zip(values, HOURS, strict=True)
            for start, end in ranges
            if start // DAY_MS * DAY_MS - 2 * HOUR_MS
            <= hour.timestamp() * 1000
            < -(-end // DAY_MS) * DAY_MS + 2 * HOUR_MS
        }
        assert {
            values[index] for (index,) in partitions.filter(predicate).select("row_index").fetchall()
        } == expected, name
        assert len(predicate) < 20_000
