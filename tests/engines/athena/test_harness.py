"""The mock AWS services, as the real PyAthena and boto3 see them."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pyathena
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from pyathena.error import DatabaseError, OperationalError

from tests.aws import layouts

pytestmark = pytest.mark.athena

MONTH = "rainlytics/distributionid=E1/year=2026/month=09"
JSON_RECORD = {"timestamp(ms)": "1788271200000", "cs(User-Agent)": "Firefox", "c-ip": "192.0.2.1"}
PARQUET_RECORD = {"timestamp_ms": "1788271200000", "cs_User_Agent": "Firefox", "c_ip": "192.0.2.1"}
LONG_RUNNING_SQL = """
    SELECT sum(a * b + c) FROM UNNEST(sequence(1, 9999)) x (a), UNNEST(sequence(1, 9999)) y (b),
    UNNEST(sequence(1, 9999)) z (c)
"""


@pytest.fixture
def cursor(aws):
    with pyathena.connect(work_group="rainlytics", schema_name="rainlytics") as connection:
        yield connection.cursor()


@pytest.fixture
def three_day_table(aws, tmp_path):
    for day in ("01", "02", "03"):
        records = [{"cs-uri-stem": f"/{day}/{number}"} for number in range(500)]
        write_json(tmp_path / MONTH / f"day={day}/hour=14/a.gz", *records)
    return aws.create_table(tmp_path)


def write_lines(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode()))


def write_json(path, *records):
    write_lines(path, *map(json.dumps, records))


def write_parquet(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(list(records)), path)


def create_client(service):
    return boto3.Session().client(service, config=Config(retries={"total_max_attempts": 1}))


def test_rainlytics_json_table(aws, cursor, tmp_path):
    write_json(tmp_path / MONTH / "day=01/hour=04/a.gz", JSON_RECORD)
    table = aws.create_table(tmp_path)

    cursor.execute(f"SELECT timestamp_ms, cs_user_agent, c_ip, c_country, month, hour FROM {table.name}")
    assert cursor.fetchall() == [("1788271200000", "Firefox", "192.0.2.1", None, "09", "04")]

    metadata = cursor.get_table_metadata(table.name)
    assert [key.name for key in metadata.partition_keys] == ["distributionid", "year", "month", "day", "hour"]
    assert metadata.location == f"s3://{table.bucket}/rainlytics/"
    assert metadata.parameters["projection.distributionid.values"] == "E1"
    assert metadata.parameters["storage.location.template"].endswith("/day=${day}/hour=${hour}")
    assert create_client("glue").get_table(DatabaseName="rainlytics", Name=table.name)["Table"]["Name"] == table.name


def test_daily_parquet_table_without_addresses(aws, cursor, tmp_path):
    write_parquet(tmp_path / MONTH / "day=01/a.parquet", PARQUET_RECORD)
    table = aws.create_table(tmp_path, layouts.build_rainlytics_layout("parquet", hourly=False, addresses=False))

    assert cursor.execute(f"SELECT cs_user_agent, day FROM {table.name}").fetchall() == [("Firefox", "01")]
    with pytest.raises(OperationalError, match="COLUMN_NOT_FOUND"):
        cursor.execute(f"SELECT c_ip FROM {table.name}")


@pytest.mark.parametrize(
    ("layout", "columns"),
    [
        (layouts.LEGACY_2018, "requestip, status"),
        (layouts.LEGACY_2022, "request_ip, status"),
        (layouts.LEGACY, "c_ip, sc_status"),
    ],
)
def test_legacy_tables(aws, cursor, tmp_path, layout, columns):
    row = "2026-09-01 14:00:00 LHR3 512 192.0.2.1 GET d1.cloudfront.net / 000".replace(" ", "\t")
    write_lines(tmp_path / "E1.2026-09-01-14.a.gz", "#Version: 1.0", "#Fields: date time", row)
    table = aws.create_table(tmp_path, layout)

    cursor.execute(f"SELECT date, {columns} FROM {table.name}")
    assert cursor.fetchall() == [(date(2026, 9, 1), "192.0.2.1", 0)]


def test_v2_json_table_with_its_own_path(aws, cursor, tmp_path):
    write_json(tmp_path / "AWSLogs/E1/2026/09/01/04/a.gz", JSON_RECORD)
    template = "AWSLogs/${distributionid}/${year}/${month}/${day}/${hour}/"
    table = aws.create_table(tmp_path, layouts.V2_JSON, template=template)

    cursor.execute(f'SELECT "cs(user-agent)", "c-ip", hour FROM {table.name} WHERE month = 9')
    assert cursor.fetchall() == [("Firefox", "192.0.2.1", 4)]


def test_v2_parquet_table(aws, cursor, tmp_path):
    write_parquet(tmp_path / "a.parquet", PARQUET_RECORD)
    table = aws.create_table(tmp_path, layouts.V2_PARQUET)

    assert cursor.execute(f"SELECT cs_user_agent FROM {table.name}").fetchall() == [("Firefox",)]


def test_real_time_table_loses_two_rows_of_each_file(aws, cursor, tmp_path):
    write_lines(tmp_path / "a.gz", *(f"178827120{n}.500\t192.0.2.1\t0.002\t200" for n in range(3)))
    table = aws.create_table(tmp_path, layouts.REAL_TIME)

    cursor.execute(f"SELECT timestamp, sc_status FROM {table.name}")
    assert cursor.fetchall() == [("1788271202.500", 200)]


def test_files_outside_the_projection_are_not_read(aws, cursor, tmp_path):
    write_json(tmp_path / MONTH / "day=01/hour=04/a.gz", JSON_RECORD)
    table = aws.create_table(tmp_path, distributions=["E2"])

    assert cursor.execute(f"SELECT count(*) FROM {table.name}").fetchall() == [(0,)]


def test_bytes_scanned_are_those_of_the_partitions_read(aws, cursor, three_day_table):
    cursor.execute(f"SELECT max(cs_uri_stem) FROM {three_day_table.name} WHERE day = '02'")
    assert cursor.data_scanned_in_bytes == three_day_table.get_size("day=02/")

    cursor.execute(f"SELECT max(cs_uri_stem) FROM {three_day_table.name}")
    assert aws.athena.queries[-1].bytes_scanned == three_day_table.get_size()


def test_workgroup_cutoff_cancels_the_query(aws, cursor, three_day_table):
    aws.athena.add_workgroup("rainlytics", cutoff=three_day_table.get_size("day=02/"))

    with pytest.raises(OperationalError, match="Bytes scanned limit was exceeded"):
        cursor.execute(f"SELECT max(cs_uri_stem) FROM {three_day_table.name}")
    assert aws.athena.queries[-1].state == "CANCELLED"


def test_cancelled_query_reports_what_it_scanned(aws, three_day_table):
    athena = create_client("athena")
    aws.athena.hold_next_query()
    with pyathena.connect(work_group="rainlytics", poll_interval=0.01) as connection:
        cursor = connection.cursor()
        with ThreadPoolExecutor() as pool:
            future = pool.submit(cursor.execute, f"SELECT max(cs_uri_stem) FROM {three_day_table.full_name}")
            query = aws.athena.wait_for_held_query()
            athena.stop_query_execution(QueryExecutionId=query.id)

    assert isinstance(future.exception(), OperationalError)
    assert (query.state, query.bytes_scanned) == ("CANCELLED", three_day_table.get_size())


def test_cancelling_reaches_trino(aws):
    athena = create_client("athena")
    started = athena.start_query_execution(QueryString=LONG_RUNNING_SQL, WorkGroup="rainlytics")
    athena.stop_query_execution(QueryExecutionId=started["QueryExecutionId"])

    assert aws.athena.queries[-1].trino_finished.wait(20)
    assert aws.athena.queries[-1].state == "CANCELLED"


def test_result_file_distinguishes_null_from_empty(aws, cursor):
    cursor.execute("""SELECT '' a, NULL b, 'say "é"' c, 1e10 d, true e, ARRAY[1, NULL] f, ROW(1, 'x') g""")

    result = aws.s3.get(aws.athena.results_bucket, aws.athena.queries[-1].result_key).decode()
    assert result.splitlines() == [
        '"a","b","c","d","e","f","g"',
        '"",,"say ""é""","1.0E10","true","[1, null]","{field0=1, field1=x}"',
    ]
    assert cursor.fetchone()[:5] == ("", None, 'say "é"', 1e10, True)


def test_managed_results_are_paginated(aws, cursor):
    aws.athena.add_workgroup("rainlytics", managed_results=True)

    cursor.execute("SELECT n FROM UNNEST(sequence(1, ?)) t (n) ORDER BY n", ["2500"], paramstyle="qmark")
    assert cursor.fetchall() == [(n,) for n in range(1, 2501)]
    assert aws.athena.calls.count("GetQueryResults") == 3
    assert cursor.output_location is None


def test_errors_match_those_of_athena(aws, cursor):
    with pytest.raises(DatabaseError, match=r"InvalidRequestException.*mismatched input"):
        cursor.execute("SELEC 1")
    with pytest.raises(DatabaseError, match="less than or equal to 262144"):
        cursor.execute(f"SELECT '{'é' * 140_000}'")
    with pytest.raises(DatabaseError, match="WorkGroup is not found"):
        cursor.execute("SELECT 1", work_group="missing")
    with pytest.raises(OperationalError, match="EntityNotFoundException"):
        cursor.get_table_metadata("missing")
    aws.athena.fail_next_query()
    with pytest.raises(OperationalError, match="Access Denied"):
        cursor.execute("SELECT 1")


@pytest.mark.parametrize(
    ("service", "operation", "code"),
    [
        ("athena", "list_named_queries", "ExpiredTokenException"),
        ("glue", "get_databases", "AccessDeniedException"),
        ("ssm", "describe_parameters", "ThrottlingException"),
        ("s3", "list_buckets", "SlowDown"),
    ],
)
def test_an_injected_error_fails_only_the_next_request(aws, service, operation, code):
    call = getattr(create_client(service), operation)
    aws.inject_error(f"{service}:*", code)

    with pytest.raises(ClientError, match=rf"\({code}\)"):
        call()
    assert call()["ResponseMetadata"]["HTTPStatusCode"] == 200


def test_named_queries(aws):
    athena = create_client("athena")
    query_id = aws.athena.add_named_query("rainlytics-pageviews", "SELECT 1")

    assert athena.list_named_queries(WorkGroup="rainlytics")["NamedQueryIds"] == [query_id]
    named_query = athena.get_named_query(NamedQueryId=query_id)["NamedQuery"]
    assert named_query["QueryString"] == "SELECT 1"
    assert athena.batch_get_named_query(NamedQueryIds=[query_id])["NamedQueries"] == [named_query]


def test_s3_requests_are_recorded(aws, three_day_table):
    s3 = create_client("s3")
    [listed_object] = s3.list_objects_v2(Bucket=three_day_table.bucket, Prefix=f"{MONTH}/day=02/")["Contents"]
    s3.get_object(Bucket=three_day_table.bucket, Key=listed_object["Key"])["Body"].read()

    assert aws.s3.listed_prefixes == [f"{MONTH}/day=02/"]
    assert aws.s3.fetched_keys == [f"{MONTH}/day=02/hour=14/a.gz"]
