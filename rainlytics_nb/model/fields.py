"""The log fields that are read. Readers, stages, tables, checks and notes derive their lists from FIELDS."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

from rainlytics_nb.model.rules import Rules
from rainlytics_nb.model.tables import ALL_TABLES, TableName
from rainlytics_nb.sql import Dialect
from rainlytics_nb.sql.expressions import build_if


class Column(NamedTuple):
    """A column of the stored requests that is computed from one log field."""

    name: str
    type: str
    #: In terms of the field's text, which is '-' if the value is empty and NULL if the log lacks the field.
    sql: str | Callable[[Dialect, Rules], str]
    #: The tables in which measures and dimensions can read it.
    tables: tuple[TableName, ...] = ()


@dataclass(frozen=True)
class Field:
    #: The name in Rainlytics' Glue table. Logs may write it with any case and punctuation.
    name: str
    #: Other names in logs and Athena tables, in order of preference.
    aliases: tuple[str, ...] = ()
    #: None for a field that may hold private text: compiler/requests.py parses and scrubs those.
    column: Column | None = None
    #: What results lose without the field, for notes and `health()`, which list fields by `importance`.
    missing_effect: str | None = None
    importance: int = 0
    #: The "low" fields are dictionary-encoded together, a "high" field alone, and a "unique" field not at all.
    cardinality: Literal["low", "high", "unique"] = "high"
    #: CloudFront's name, if it is not `name` with hyphens.
    header_name: str | None = None

    @property
    def log_name(self) -> str:
        return self.header_name or self.name.replace("_", "-")


_FIELDS = (
    Field(
        "x_host_header",
        # The last two are the distribution's domain name, a fallback for the viewer's host.
        ("host_header", "cs_host", "host"),
        Column(
            "host", "varchar", lambda sql, rules: rules.normalize_host(sql, "nullif(x_host_header, '-')"), ALL_TABLES
        ),
        "no hosts",
        importance=4,
        cardinality="low",
    ),
    Field(
        "cs_method",
        ("method",),
        Column("method", "varchar", "coalesce(cs_method, 'GET')", ALL_TABLES),
        cardinality="low",
    ),
    Field("cs_uri_stem", ("uri",)),
    Field("cs_uri_query", ("query_string",), None, "no beacon events, searches or campaigns", importance=8),
    Field(
        "sc_status",
        ("status",),
        Column("status", "integer", "try_cast(sc_status AS integer)", ALL_TABLES),
        "no statuses or page views",
        importance=6,
        cardinality="low",
    ),
    Field(
        "sc_content_type",
        (),
        Column(
            "is_html",
            "boolean",
            lambda _, rules: build_if("sc_content_type <> '-'", rules.build_html_predicate("sc_content_type")),
        ),
        "pages are told by their paths",
        importance=5,
        cardinality="low",
    ),
    Field(
        "cs_referer",
        ("cs_referrer", "referrer", "referer"),
        missing_effect="no referrers or channels",
        importance=7,
        header_name="cs(Referer)",
    ),
    Field(
        "cs_user_agent",
        ("user_agent",),
        missing_effect="no bots or browsers, and visitors go by address",
        importance=9,
        header_name="cs(User-Agent)",
    ),
    Field(
        "x_edge_result_type",
        ("result_type",),
        Column(
            "cache",
            "varchar",
            "CASE x_edge_result_type WHEN 'Hit' THEN 'hit' WHEN 'RefreshHit' THEN 'hit' WHEN 'Miss' THEN 'miss' END",
            ("responses",),
        ),
        "no cache hits",
        importance=2,
        cardinality="low",
    ),
    Field(
        "c_country",
        column=Column("country", "varchar", "nullif(c_country, '-')", ALL_TABLES),
        missing_effect="no countries",
        importance=3,
        cardinality="low",
    ),
    Field("c_ip", ("request_ip",), missing_effect="no visitors, visits, conversions or beacon events", importance=10),
    Field(
        "time_taken",
        column=Column("server_ms", "double", "1000 * try_cast(nullif(time_taken, '-') AS double)", ("responses",)),
        missing_effect="no server times",
        importance=1,
    ),
    Field(
        "x_edge_request_id",
        ("request_id",),
        Column("request_id_hash", "bigint", lambda sql, _: sql.hash_text("nullif(x_edge_request_id, '-')")),
        cardinality="unique",
    ),
    Field("x_forwarded_for"),
)
FIELDS: Mapping[str, Field] = frozendict({field.name: field for field in _FIELDS})
FIELD_COLUMNS = tuple(field.column for field in _FIELDS if field.column)
MISSING_FIELD_EFFECTS: Mapping[str, str] = frozendict(
    (field.name, field.missing_effect)
    for field in sorted(_FIELDS, key=lambda field: -field.importance)
    if field.missing_effect
)
#: These determine who is counted and what a view is, so every measure depends on them.
CORE_FIELDS = ("cs_user_agent", "sc_status")
#: Listed among a source's fields if `x_host_header` is the host that the viewer requested, and not a fallback.
VIEWER_HOST = "viewer_host"

# Real-time logs name these cs-host, cs-referer and cs-user-agent.
_STANDARD_LOG_COLUMN = re.compile(r"(?i:cs\()|cs_(Host|Referer|User_Agent)$")


class TimestampFormat(Enum):
    """How a log records time, most precise first. Each value lists the required columns."""

    MILLISECONDS = ("timestamp_ms",)
    SECONDS = ("timestamp",)
    DATE_AND_TIME = ("date", "time")


@dataclass(frozen=True)
class ColumnMapping:
    """Maps fields to a log's columns, which are named as in the log."""

    #: The column of each field that the log has.
    columns: frozendict[str, str]
    #: None if the log has no time column.
    timestamp_format: TimestampFormat | None
    #: The timestamp column, or the date and time columns.
    time_columns: tuple[str, ...]
    #: In a real-time log the path includes the query string. `columns` already allows for its swapped host fields.
    is_real_time: bool

    @property
    def is_web_log(self) -> bool:
        """Aliases such as `status` and `host` occur in any table, so they alone do not identify a log."""
        return "cs_uri_stem" in self.columns or any(
            normalize_column_name(column) == normalize_column_name(name) for name, column in self.columns.items()
        )

    @property
    def derived_fields(self) -> frozenset[str]:
        """VIEWER_HOST, unless the log has no host or only cs(Host), which is the distribution's domain name."""
        column = self.columns.get("x_host_header")
        has_viewer_host = column and (self.is_real_time or normalize_column_name(column) != "cshost")
        return frozenset([VIEWER_HOST] if has_viewer_host else [])

    @property
    def required_columns(self) -> tuple[str, ...]:
        return (*self.time_columns, *self.columns.values())


def normalize_column_name(name: str) -> str:
    """Remove case and punctuation, in which most log formats' names differ."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def map_columns(column_names: Iterable[str]) -> ColumnMapping:
    """Find the fields among `column_names`. Unknown columns are ignored, and the first duplicate is used."""
    columns: dict[str, str] = {}
    for name in column_names:
        columns.setdefault(normalize_column_name(name), name)

    def find_columns(*names: str) -> tuple[str, ...]:
        return tuple(columns[key] for key in map(normalize_column_name, names) if key in columns)

    formats = [option for option in TimestampFormat if len(find_columns(*option.value)) == len(option.value)]
    is_real_time = formats == [TimestampFormat.SECONDS] and not any(map(_STANDARD_LOG_COLUMN.match, columns.values()))
    candidates = {field.name: find_columns(field.name, *field.aliases) for field in _FIELDS}
    if is_real_time:
        candidates["x_host_header"] = find_columns("cs_host") + candidates["x_host_header"]
    return ColumnMapping(
        columns=frozendict({name: matches[0] for name, matches in candidates.items() if matches}),
        timestamp_format=formats[0] if formats else None,
        time_columns=find_columns(*formats[0].value) if formats else (),
        is_real_time=is_real_time,
    )
