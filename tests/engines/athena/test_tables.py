"""Each documented table layout gives the same results as its files."""

import gzip
from datetime import UTC, datetime

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rainlytics_nb as rl
from rainlytics_nb.model.fields import normalize_column_name
from tests.aws import layouts
from tests.logs import get_only_row, get_rows, make_request, make_sample_day, make_view, write_delivery, write_object

pytestmark = pytest.mark.athena

RECORDS = [
    record | {"x-edge-request-id": f"id-{index}", "time-taken": "0.001"}
    for index, record in enumerate(
        [*make_sample_day(), make_request("d", "/left?utm_source=x", status=0), make_view("e", "/?utm_source=x")]
    )
]
STANDARD_FIELDS = list(layouts.V2_JSON.columns)


def get_timestamp(record):
    return datetime.fromtimestamp(int(record["timestamp(ms)"]) / 1000, UTC)


def get_values(record, names):
    values = {normalize_column_name(key): value for key, value in record.items()}
    values |= {"date": f"{get_timestamp(record):%Y-%m-%d}", "time": f"{get_timestamp(record):%H:%M:%S}"}
    return {name: values.get(normalize_column_name(name), "-") for name in names}


def write_text(path, header, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in [*header, *lines]).encode()))


def write_legacy_logs(directory, layout):
    header = ["#Version: 1.0", f"#Fields: {' '.join(STANDARD_FIELDS)}"]
    lines = ["\t".join(get_values(record, STANDARD_FIELDS).values()) for record in RECORDS]
    write_text(directory / "E1.2026-09-01-09.a.gz", header, [*lines[:5], *header, "junk", "", *lines[5:]])
    write_text(directory / "E1.2026-09-02-00.again.gz", header, lines[4:7])


def write_real_time_logs(directory, layout):
    def format_line(record):
        query = record["cs-uri-query"]
        overrides = {
            "timestamp": f"{get_timestamp(record).timestamp():.3f}",
            "cs_host": record["x-host-header"],
            "x_host_header": "d1.cloudfront.net",
            "cs_uri_stem": record["cs-uri-stem"] + ("" if query == "-" else f"?{query}"),
        }
        return "\t".join((get_values(record, layout.columns) | overrides).values())

    write_text(directory / "stream", ["lost", "lost"], map(format_line, RECORDS))
    (directory / "stream").rename(directory / "stream.gz")


def write_v2_logs(directory, layout):
    for index, record in enumerate(RECORDS):
        keys = {"distributionid": "E1"} | {
            unit: f"{getattr(get_timestamp(record), unit):02}" for unit in ("year", "month", "day", "hour")
        }
        path = directory.joinpath(*(f"{key}={keys[key]}" for key in layout.partitions), f"{index}.{layout.format}")
        row = get_values(record, layout.columns)
        if layout.format == "json":
            write_object(path, [row])
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.Table.from_pylist([row]), path)


@pytest.mark.parametrize(
    ("layout", "write"),
    [
        pytest.param(layouts.LEGACY_2018, write_legacy_logs, id="legacy 2018"),
        pytest.param(layouts.LEGACY_2022, write_legacy_logs, id="legacy 2022"),
        pytest.param(layouts.LEGACY, write_legacy_logs, id="legacy"),
        pytest.param(layouts.V2_JSON, write_v2_logs, id="v2 json"),
        pytest.param(layouts.V2_PARQUET, write_v2_logs, id="v2 parquet"),
        pytest.param(layouts.REAL_TIME, write_real_time_logs, id="real-time"),
        pytest.param(
            layouts.build_rainlytics_layout("parquet", hourly=False), write_v2_logs, id="rainlytics daily parquet"
        ),
    ],
)
def test_each_table_layout_gives_the_same_results_as_files(aws, open_table, create_site, tmp_path, layout, write):
    write(tmp_path / "table", layout)
    site = open_table(aws.create_table(tmp_path / "table", layout)).during("2026-09-01")
    files = create_site(*RECORDS).during("2026-09-01")

    columns = ("time", "host", "kind", "path", "event", "value", "referrer", "browser", "utm_source")
    events = site.events()
    assert get_rows(events, *columns) == get_rows(files.events(), *columns)
    assert get_rows(site.status_codes()) == get_rows(files.status_codes())
    notes = " ".join(events.rl.notes)
    assert ("no time partitions" in notes) == (not layout.partitions)
    assert ("skip.header.line.count" in notes) == (write is write_real_time_logs)
    if layout is layouts.LEGACY:
        assert get_rows(site.server_times()) == get_rows(files.server_times())
        assert get_rows(site.pull().status_codes()) == get_rows(files.status_codes())
    if write is write_real_time_logs:
        with pytest.raises(rl.MissingFieldError, match="time-taken"):
            site.server_times()


def test_a_table_without_addresses_has_no_visitor_count(aws, open_table, tmp_path):
    table = aws.create_table(
        write_delivery(tmp_path, make_sample_day()), layouts.build_rainlytics_layout(addresses=False)
    )
    assert get_only_row(open_table(table).during("2026-09-01").overview(), "views", "visitors") == (9, None)


def test_newly_registered_partitions_are_found(aws, create_table, open_table, advance_clock):
    table, glue = (
        create_table(make_view("a"), make_view("b", timestamp="2026-09-05 12:00")),
        boto3.Session().client("glue"),
    )
    names = {"DatabaseName": table.database, "TableName": table.name}
    definition = glue.get_table(DatabaseName=table.database, Name=table.name)["Table"]
    table_input = {key: definition[key] for key in ("Name", "StorageDescriptor", "PartitionKeys")}
    glue.update_table(DatabaseName=table.database, TableInput=table_input)

    def register_partition(key):
        segments = key.split("/")[:-1]
        values, location = (
            [segment.split("=")[1] for segment in segments[1:]],
            "/".join([f"s3://{table.bucket}", *segments]),
        )
        glue.create_partition(**names, PartitionInput={"Values": values, "StorageDescriptor": {"Location": location}})

    first, second = table.sizes
    register_partition(first)
    site = open_table(table)
    assert site.during("2026-09").estimate().objects == 1
    register_partition(second)
    advance_clock(minutes=6)
    result = site.during("2026-09-05").overview()
    assert (get_only_row(result, "views"), result.rl.cost.bytes_scanned) == (1, table.sizes[second])
