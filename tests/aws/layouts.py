"""CloudFront table schemas: Rainlytics', and those in AWS's documentation."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Format = Literal["json", "parquet", "text"]


@dataclass(frozen=True)
class Layout:
    format: Format
    columns: dict[str, str]  # Like `partitions`, maps each name to its Glue type.
    partitions: dict[str, str] = field(default_factory=dict)
    serde_parameters: dict[str, str] = field(default_factory=dict)
    header_lines: int = 0


_PARTITIONS = ["distributionid", "year", "month", "day", "hour"]

_RAINLYTICS_FIELDS = """
    timestamp(ms) x-host-header cs-method cs-uri-stem cs-uri-query sc-status sc-content-type cs(Referer)
    cs(User-Agent) x-edge-result-type c-country c-ip
"""

_STANDARD_FIELDS = """
    date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer)
    cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol
    cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type
    cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte
    x-edge-detailed-result-type sc-content-type sc-content-len sc-range-start sc-range-end
"""

_COLUMNS_SINCE_2019 = """
    fle_status fle_encrypted_fields:int c_port:int time_to_first_byte:float x_edge_detailed_result_type
    sc_content_type sc_content_len:bigint sc_range_start:bigint sc_range_end:bigint
"""


def build_rainlytics_layout(
    format: Format = "json", *, hourly: bool = True, addresses: bool = True, fields: Iterable[str] = ()
) -> Layout:
    keys = {_to_column_name(key): key for key in fields or _RAINLYTICS_FIELDS.split() if addresses or key != "c-ip"}
    mapping = {"case.insensitive": "FALSE"} | {f"mapping.{column}": key for column, key in keys.items()}
    return Layout(
        format,
        columns=dict.fromkeys(keys, "string"),
        partitions=dict.fromkeys(_PARTITIONS if hourly else _PARTITIONS[:-1], "string"),
        serde_parameters=mapping if format == "json" else {},
    )


def _to_column_name(key: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", key.lower()).rstrip("_")


def _build_text_layout(columns: str) -> Layout:
    """Build a tab-separated layout. Each of `columns` is `name:type`, or `name` for a string."""
    pairs = (column.partition(":") for column in columns.split())
    typed = {name: type_name or "string" for name, _, type_name in pairs}
    return Layout("text", typed, serde_parameters={"field.delim": "\t"}, header_lines=2)


RAINLYTICS = build_rainlytics_layout()

LEGACY_2018 = _build_text_layout("""
    date:date time location bytes:bigint requestip method host uri status:int referrer useragent querystring
    cookie resulttype requestid hostheader requestprotocol requestbytes:bigint timetaken:float xforwardedfor
    sslprotocol sslcipher responseresulttype httpversion filestatus encryptedfields:int
""")

LEGACY_2022 = _build_text_layout(f"""
    date:date time location bytes:bigint request_ip method host uri status:int referrer user_agent
    query_string cookie result_type request_id host_header request_protocol request_bytes:bigint
    time_taken:float xforwarded_for ssl_protocol ssl_cipher response_result_type http_version
    {_COLUMNS_SINCE_2019}
""")

LEGACY = _build_text_layout(f"""
    date:date time x_edge_location sc_bytes:bigint c_ip cs_method cs_host cs_uri_stem sc_status:int
    cs_referrer cs_user_agent cs_uri_query cs_cookie x_edge_result_type x_edge_request_id x_host_header
    cs_protocol cs_bytes:bigint time_taken:float x_forwarded_for ssl_protocol ssl_cipher
    x_edge_response_result_type cs_protocol_version {_COLUMNS_SINCE_2019}
""")

V2_JSON = Layout(
    "json",
    columns=dict.fromkeys(_STANDARD_FIELDS.lower().split(), "string"),
    partitions=dict.fromkeys(_PARTITIONS, "int") | {"distributionid": "string"},
)

V2_PARQUET = Layout("parquet", {_to_column_name(key): "string" for key in _STANDARD_FIELDS.split()})

# As AWS documents it, bugs included: it skips two header lines that the data lacks, and declares fractional
# columns as integers.
REAL_TIME = _build_text_layout("""
    timestamp c_ip time_to_first_byte:bigint sc_status:bigint sc_bytes:bigint cs_method cs_protocol cs_host
    cs_uri_stem cs_bytes:bigint x_edge_location x_edge_request_id x_host_header time_taken:bigint
    cs_protocol_version c_ip_version cs_user_agent cs_referer cs_cookie cs_uri_query
    x_edge_response_result_type x_forwarded_for ssl_protocol ssl_cipher x_edge_result_type
    fle_encrypted_fields fle_status sc_content_type sc_content_len:bigint sc_range_start sc_range_end
    c_port:bigint x_edge_detailed_result_type c_country cs_accept_encoding cs_accept
    cache_behavior_path_pattern cs_headers cs_header_names cs_headers_count:bigint primary_distribution_id
    primary_distribution_dns_name origin_fbl origin_lbl asn
""")
