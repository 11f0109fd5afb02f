import pytest

from rainlytics_nb.model.fields import FIELDS, TimestampFormat, map_columns

COLUMN_NAMES = {
    "header": "x-host-header cs-method cs-uri-stem cs-uri-query sc-status sc-content-type cs(Referer) "
    "cs(User-Agent) x-edge-result-type c-country c-ip time-taken x-edge-request-id x-forwarded-for",
    "parquet": "x_host_header cs_method cs_uri_stem cs_uri_query sc_status sc_content_type cs_Referer "
    "cs_User_Agent x_edge_result_type c_country c_ip time_taken x_edge_request_id x_forwarded_for",
    "athena 2018": "hostheader method uri querystring status sc_content_type referrer useragent resulttype "
    "c_country requestip timetaken requestid xforwardedfor",
    "athena 2022": "host_header method uri query_string status sc_content_type referrer user_agent "
    "result_type c_country request_ip time_taken request_id x_forwarded_for",
    "athena now": "x_host_header cs_method cs_uri_stem cs_uri_query sc_status sc_content_type cs_referrer "
    "cs_user_agent x_edge_result_type c_country c_ip time_taken x_edge_request_id x_forwarded_for",
}


@pytest.mark.parametrize("convert_case", [str, str.upper, str.lower])
@pytest.mark.parametrize("style", COLUMN_NAMES)
def test_each_naming_style_maps_every_field(style, convert_case):
    names = convert_case(COLUMN_NAMES[style]).split()
    mapping = map_columns(["host", "cs_host", "date", "time", *names, "year"])
    assert mapping.columns == dict(zip(FIELDS, names, strict=True))


@pytest.mark.parametrize(
    ("names", "timestamp_format", "time_columns"),
    [
        ("timestamp Date Time timestamp(ms)", TimestampFormat.MILLISECONDS, ("timestamp(ms)",)),
        ("date time timestamp", TimestampFormat.SECONDS, ("timestamp",)),
        ("Time Date", TimestampFormat.DATE_AND_TIME, ("Date", "Time")),
        ("date c-ip", None, ()),
    ],
)
def test_most_precise_timestamp_format_is_selected(names, timestamp_format, time_columns):
    mapping = map_columns(names.split())
    assert (mapping.timestamp_format, mapping.time_columns) == (timestamp_format, time_columns)


@pytest.mark.parametrize(
    ("names", "is_real_time", "host"),
    [
        ("timestamp cs-host x-host-header", True, "cs-host"),
        ("timestamp cs_host x_host_header date", True, "cs_host"),
        ("timestamp x-host-header", True, "x-host-header"),
        ("timestamp cs(Host) x-host-header", False, "x-host-header"),
        ("timestamp cs_Host x_host_header", False, "x_host_header"),
        ("timestamp date time cs_host x_host_header", False, "x_host_header"),
        ("date time cs(Host)", False, "cs(Host)"),
    ],
)
def test_viewer_host_is_preferred_to_distribution_host(names, is_real_time, host):
    mapping = map_columns(names.split())
    assert (mapping.is_real_time, mapping.columns["x_host_header"]) == (is_real_time, host)


def test_generic_aliases_alone_do_not_identify_a_web_log():
    assert not map_columns(["date", "time", "host", "status"]).is_web_log
    assert map_columns(["date", "time", "uri"]).is_web_log
