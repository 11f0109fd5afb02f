"""The SQL that only Athena needs: reading a Glue table, and exporting requests."""

from collections.abc import Sequence

from rainlytics_nb.compiler.requests import REQUEST_COLUMNS
from rainlytics_nb.engines.athena.partitions import TimeKey, build_partition_predicate
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.model.fields import FIELDS, TimestampFormat
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.sources.glue import INTEGER_TYPES, GlueTable
from rainlytics_nb.sql import AthenaDialect, CteBuilder, quote_identifier
from rainlytics_nb.sql.expressions import build_if, build_or, extract_group, split_part


def quote_table_name(table: GlueTable) -> str:
    return f"{quote_identifier(table.database)}.{quote_identifier(table.name)}"


def select_records(table: GlueTable, keys: Sequence[TimeKey], ranges: Sequence[TimeRange]) -> CteBuilder:
    """Start a query on the records in `ranges`, with the columns and values that the file reader produces."""
    builder = CteBuilder(AthenaDialect(), quote_table_name(table))
    expressions = build_field_expressions(table)
    builder.select_columns(
        "log_records",
        where=build_partition_predicate(keys, ranges),
        object=builder.dialect.hash_text('"$path"'),
        request=f"random({2**60})",
        timestamp_ms=_build_timestamp_expression(table),
        **{name: expressions.get(name, "CAST(NULL AS varchar)") for name in FIELDS},
    )
    # This also drops headers and malformed lines, which have no timestamp.
    is_in_ranges = build_or(f"timestamp_ms >= {start} AND timestamp_ms < {end}" for start, end in ranges)
    builder.filter_rows("records_in_range", is_in_ranges)
    return builder


def build_field_expressions(table: GlueTable) -> dict[str, str]:
    """Return SQL for each field of `table`. Its value is NULL for an object that was written without the field."""
    column_names = table.layout.columns
    expressions = {field: _cast_to_varchar(column) for field, column in column_names.items()}
    # AWS's real-time table declares these fractions of a second as integers, so they cannot be read.
    if table.columns.get(column_names.get("time_taken", "")) in INTEGER_TYPES:
        del expressions["time_taken"]
    if table.columns.get(column_names.get("sc_status", "")) in INTEGER_TYPES:
        expressions["sc_status"] = f"lpad({expressions['sc_status']}, 3, '0')"
    if table.layout.is_real_time and (stem := expressions.get("cs_uri_stem")):
        expressions["cs_uri_stem"] = f"coalesce({split_part(stem, '?', 1)}, '')"
        expressions.setdefault("cs_uri_query", "coalesce(" + extract_group(stem, r"(?s)\?(.*)") + ", '')")
    return {field: build_if(f"{sql} = ''", "'-'", sql) for field, sql in expressions.items()}


def build_pull_sql(builder: CteBuilder, rules: Rules) -> str:
    """Export the scrubbed requests of `builder`'s last step. `object` becomes 1 for a duplicate, and otherwise 0."""
    # Request numbers are random, so one of a visitor's request numbers identifies them and reveals nothing.
    visitor_id = "first_value(request) OVER (PARTITION BY coalesce(visitor, -1 - request))"
    first_object = "min(object) OVER (PARTITION BY coalesce(request_id_hash, request), time_ms / 1000)"
    is_duplicate = rules.build_duplicate_predicate(first_object)
    overrides = {"visitor": build_if("visitor IS NOT NULL", visitor_id), "object": f"CAST({is_duplicate} AS bigint)"}
    builder.select_columns("pulled", **{name: overrides.get(name, name) for name in REQUEST_COLUMNS})
    # Without ORDER BY, the row order would reveal the order of the visitors' digests.
    return builder.build_query(f"SELECT * FROM {builder.last_step} ORDER BY time_ms, request, part")


def _cast_to_varchar(column: str) -> str:
    return f"CAST({quote_identifier(column)} AS varchar)"


def _build_timestamp_expression(table: GlueTable) -> str:
    """Return SQL for a record's time in epoch milliseconds."""
    columns = table.layout.time_columns
    if table.layout.timestamp_format is TimestampFormat.DATE_AND_TIME:
        timestamp = f"try_cast({_cast_to_varchar(columns[0])} || ' ' || {_cast_to_varchar(columns[1])} AS timestamp)"
    elif table.columns[columns[0]] == "timestamp":
        timestamp = quote_identifier(columns[0])
    else:
        unit_ms = 1000 if table.layout.timestamp_format is TimestampFormat.SECONDS else 1
        return f"try_cast(round(try_cast({quote_identifier(columns[0])} AS double) * {unit_ms}) AS bigint)"
    return f"date_diff('millisecond', TIMESTAMP '1970-01-01 00:00:00', {timestamp})"
