"""Build CloudFront log records and files for tests, and read rows from results."""

import gzip
import json
import zlib
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import quote

import pandas as pd

CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36"
)
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "Version/18.5 Mobile/15E148 Safari/604.1"
)
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
DAY = "2026-09-01"


def escape_log_value(text):
    """Percent-encode `text` as CloudFront does when it logs a field."""
    return quote(text, safe="!$&()*+,/:;=?@")


def encode_uri_component(text):
    """Encode `text` as JavaScript's encodeURIComponent does."""
    return quote(str(text), safe="!'()*")


def get_ip_address(client):
    checksum = zlib.crc32(client.encode())
    return f"2001:db8:{checksum >> 16:x}:{checksum & 0xFFFF:x}::1"


def to_epoch_ms(timestamp):
    """Convert a UTC date and time, or a time on `DAY`, to epoch milliseconds."""
    if isinstance(timestamp, int):
        return timestamp
    parsed = datetime.fromisoformat(timestamp if "-" in timestamp else f"{DAY} {timestamp}")
    return round(parsed.replace(tzinfo=UTC).timestamp() * 1000)


def make_request(client, path="/", timestamp="12:00", *, status=200, type="text/html", method="GET", **options):
    """Return one log record. `client` is any name, and determines the IP address.

    `path` is the URL as the browser sent it. `stem=`, `query=` and `logged_agent=` set the logged text directly.
    Other keywords add fields: `time_taken=1` adds time-taken. None removes a field.
    """
    raw_path, _, raw_query = path.partition("?")
    referrer = options.pop("referrer", None)
    record = {
        "timestamp(ms)": str(to_epoch_ms(timestamp)),
        "x-host-header": options.pop("host", "example.com"),
        "cs-method": method,
        "cs-uri-stem": options.pop("stem", escape_log_value(raw_path)),
        "cs-uri-query": options.pop("query", escape_log_value(raw_query) or "-"),
        "sc-status": f"{status:03}",
        "sc-content-type": type,
        "cs(Referer)": "-"
        if referrer is None
        else escape_log_value(referrer if "//" in referrer else f"https://{referrer}/"),
        "cs(User-Agent)": options.pop("logged_agent", escape_log_value(options.pop("agent", CHROME))),
        "x-edge-result-type": options.pop("result", "Hit"),
        "c-country": options.pop("country", "GB"),
        "c-ip": options.pop("address", get_ip_address(client)),
    }
    record |= {name.replace("_", "-"): str(value) for name, value in options.items()}
    return {name: value for name, value in record.items() if value is not None}


make_view = make_request


def make_beacon(client, *events, timestamp="12:00", beacon_path="/_rainlytics", **options):
    """Return a protocol 2 beacon record. An event is a name, or a tuple (name, page, value, subject, message)."""
    events = [(event, "/") if isinstance(event, str) else event for event in events]
    batch = ";".join(",".join(map(encode_uri_component, event)).rstrip(",") for event in events)
    response = {"status": 204, "type": "-", "result": "FunctionGeneratedResponse"}
    return make_request(
        client, f"{beacon_path}?v=2&b={encode_uri_component(batch)}", timestamp, **{**response, **options}
    )


def write_delivery(directory, records):
    """Write `records` in Rainlytics' delivery layout: gzipped JSON lines in hourly partitions."""
    records_by_hour = defaultdict(list)
    for record in records:
        records_by_hour[datetime.fromtimestamp(int(record["timestamp(ms)"]) // 3_600_000 * 3600, UTC)].append(record)
    for hour, hour_records in records_by_hour.items():
        partition = directory / "rainlytics/distributionid=E1EXAMPLE1234" / f"{hour:year=%Y/month=%m/day=%d/hour=%H}"
        partition.mkdir(parents=True, exist_ok=True)
        write_object(partition / f"part-{len(list(partition.iterdir()))}.gz", hour_records)
    return directory


def write_object(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()
    path.write_bytes(gzip.compress(lines, mtime=0) if path.suffix == ".gz" else lines)
    return path


def get_rows(frame, *columns):
    """Return the rows as tuples, with None for missing values."""
    cells = frame[list(columns) or list(frame.columns)].astype(object)
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in cells.itertuples(index=False)]


def get_only_row(frame, *columns):
    """Return the only row of `frame` as a tuple, or as a scalar if there is one column."""
    (row,) = get_rows(frame, *columns)
    return row[0] if len(row) == 1 else row


def make_sample_day():
    """Return the records of three visitors on 1 September. One visit continues past midnight."""
    return [
        make_view("a", "/", "09:00:00", referrer="www.google.com"),
        make_view("a", "/a", "09:04:00", referrer="example.com"),
        make_view("a", "/a", "09:04:00", referrer="example.com"),
        make_view("a", "/", "09:10:00", host="other.example"),
        make_view("b", "/b", "09:29:50"),
        make_view("b", "/c", "09:30:10", referrer="example.com"),
        make_view("b", "/b", "10:10:00"),
        make_beacon("b", ("lcp", "/b", 1800), ("cls", "/b", 0), timestamp="10:10:05"),
        make_view("c", "/a", "11:00:00", referrer="news.ycombinator.com"),
        make_beacon("c", ("signup", "/a"), timestamp="11:00:30"),
        make_view("a", "/", "23:59:50"),
        make_view("a", "/a", "2026-09-02 00:00:10", referrer="example.com"),
    ]
