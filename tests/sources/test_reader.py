import csv
import gzip
import io
import json
import random
import threading
from datetime import UTC, date, datetime, time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rainlytics_nb.errors import QuestionError, SourceError
from rainlytics_nb.sources import content, formats, reader
from rainlytics_nb.sources.columns import SCHEMA
from rainlytics_nb.sources.formats.base import LogFormat, get_row_format
from rainlytics_nb.sources.formats.csv import DelimitedFormat
from rainlytics_nb.sources.formats.jsonl import JsonLinesFormat
from rainlytics_nb.sources.objects import LogObject
from rainlytics_nb.sources.read_stats import MAX_LINE_BYTES, Rejection

NOON_MS = int(datetime(2026, 9, 13, 12, tzinfo=UTC).timestamp() * 1000)
USER_AGENT = "Mozilla/5.0%20(X11;%20Linux)%20(KHTML,%20like%20Gecko)"
ADDRESS = "203.0.113.9"
COLUMNS = ["date", "time", "c-ip", "cs-uri-stem", "cs(User-Agent)", "sc-status"]
HEADER = f"#Version: 1.0\n#Fields: {' '.join(COLUMNS)}\n"


def make_values(path, day="2026-09-13", time_of_day="12:00:00"):
    return [day, time_of_day, ADDRESS, path, USER_AGENT, "200"]


def make_row(path, **timestamp):
    return "\t".join(make_values(path, **timestamp)) + "\n"


def make_json_row(path, **extra_fields):
    return json.dumps({"timestamp(ms)": str(NOON_MS), "cs-uri-stem": path, "c-ip": ADDRESS, **extra_fields}) + "\n"


def make_csv(*rows, delimiter=","):
    return "".join(delimiter.join(f'"{value}"' for value in line) + "\n" for line in rows)


def make_parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def make_legacy_row(path, column_count=33):
    line = (
        f"2026-09-13 12:00:00 LHR3 512 {ADDRESS} GET d1.cloudfront.net {path} 200 - {USER_AGENT} a=1 - Hit id1 "
        "example.com https 90 0.002 - TLSv1.3 AES Hit HTTP/2.0 - - 4431 0.001 Hit text/html 400 - -"
    )
    return "\t".join(line.split()[:column_count]) + "\n"


def make_real_time_row(server_ip="", extra_columns=0):
    line = (
        f"{NOON_MS // 1000}.541 {ADDRESS} {server_ip} 0.001 200 512 GET https example.com /a?q=1 90 LHR3 id1 "
        f"d1.cloudfront.net 0.002 HTTP/2.0 IPv4 {USER_AGENT} - - q=1 Hit - TLSv1.3 AES Hit - - text/html 400 - - "
        "4431 Hit GB gzip */* * - - 0"
    )
    return "\t".join(line.split() + ["-"] * extra_columns) + "\n"


class UnseekableStream(io.BytesIO):
    def seekable(self):
        return False


class MemorySource:
    def __init__(self, files, stream=io.BytesIO):
        self.files = [file.encode() if isinstance(file, str) else file for file in files]
        self.objects = [(index, LogObject(str(index), len(file), "1")) for index, file in enumerate(self.files)]
        self.stream = stream

    def open(self, log_object):
        return self.stream(self.files[int(log_object.name)])

    def read_batches(self, **options):
        return reader.read_batches(self, self.objects, **options)


def read_files(*files, stream=io.BytesIO, **options):
    batches = list(MemorySource(files, stream).read_batches(**options))
    assert all(batch.table.schema == SCHEMA for batch in batches)
    rows = [record for batch in batches for record in batch.table.to_pylist()]
    return rows, [report for batch in batches for report in batch.reports]


def read_file(file, **options):
    rows, [report] = read_files(file, **options)
    assert report.row_count == len(rows)
    assert ADDRESS not in (report.problem or "")
    return rows, report


def get_column(rows, name="cs_uri_stem"):
    return [record[name] for record in rows]


PLAIN_LOG = HEADER + make_row("/a") + make_row("/b")
VARIANTS = {
    "gzip": gzip.compress(PLAIN_LOG.encode()),
    "gzip members": gzip.compress(PLAIN_LOG[:150].encode()) + gzip.compress(PLAIN_LOG[150:].encode()) + b"\0\0",
    "CRLF": PLAIN_LOG.replace("\n", "\r\n"),
    "CR": PLAIN_LOG.replace("\n", "\r"),
    "CR with a last LF": PLAIN_LOG.rstrip().replace("\n", "\r") + "\n",
    "UTF-16 LE": ("\ufeff" + PLAIN_LOG.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16 BE": ("\ufeff" + PLAIN_LOG).encode("utf-16-be"),
    "UTF-16, gzipped": gzip.compress(PLAIN_LOG.encode("utf-16")),
    "UTF-16, joined": b"".join((HEADER + make_row(path)).encode("utf-16") for path in ["/a", "/b"]),
    "byte-order marks": "\ufeff" + HEADER + make_row("/a") + "\ufeff" + HEADER + make_row("/b"),
    "blank lines": "\n" + PLAIN_LOG.replace("\n", "\n\n"),
    "no final newline": PLAIN_LOG.rstrip(),
    "joined without a newline": HEADER + make_row("/a").rstrip() + HEADER + make_row("/b"),
    "trailing tabs": PLAIN_LOG.replace("200\n", "200\t\n"),
    "trailing spaces": PLAIN_LOG.replace("\n", " \n"),
    "one trailing tab": PLAIN_LOG.rstrip() + "\t",
    "tabbed header": PLAIN_LOG.replace(" ", "\t"),
    "upper-case header": HEADER.upper() + make_row("/a") + make_row("/b"),
    "pasted": PLAIN_LOG.replace("\t", "    "),
    "spaces": PLAIN_LOG.replace("\t", " "),
    "pipes": PLAIN_LOG.replace("\t", "|"),
    "unquoted commas": PLAIN_LOG.replace("\t", ","),
    "header row": PLAIN_LOG.replace(HEADER, "\t".join(COLUMNS) + "\n"),
    "changing header": f"{HEADER}{make_row('/a')}#Fields: {' '.join(COLUMNS[::-1])}\n"
    + "\t".join(make_values("/b")[::-1]),
    "CSV": make_csv([*COLUMNS, "year"], [*make_values("/a"), "2026"], [*make_values("/b"), "2026"]),
    "CSV with a title": "Requests, 2026;;\n;;\n"
    + make_csv(COLUMNS, make_values("/a"), make_values("/b"), delimiter=";"),
    "CSV with an empty row": make_csv(COLUMNS, make_values("/a"), [""] * 6, make_values("/b")),
    "CSV with a changing header": make_csv(COLUMNS, make_values("/a"), COLUMNS[::-1], make_values("/b")[::-1]),
    "JSON": "".join(json.dumps(dict(zip(COLUMNS, make_values(path), strict=True))) + "\n" for path in ["/a", "/b"]),
    "Parquet": make_parquet(**dict(zip(COLUMNS, zip(make_values("/a"), make_values("/b"), strict=True), strict=True))),
}


def test_values_stay_as_logged_and_absent_fields_are_null():
    [record], report = read_file(HEADER + make_row("/%25E5"))
    logged = {"c_ip": ADDRESS, "cs_uri_stem": "/%25E5", "cs_user_agent": USER_AGENT, "sc_status": "200"}
    assert record == dict.fromkeys(SCHEMA.names) | {"object": 0, "timestamp_ms": NOON_MS} | logged
    assert (report.format, report.fields) == ("text", set(logged))


@pytest.mark.parametrize("stream", [io.BytesIO, UnseekableStream])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_parses_like_the_plain_log(variant, stream):
    rows, report = read_file(VARIANTS[variant], stream=stream)
    assert (rows, report.problem) == (read_file(PLAIN_LOG)[0], None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_chunk_may_end_inside_a_character_or_a_line_end(monkeypatch, encoding):
    monkeypatch.setattr(content, "_READ_BYTES", 1)
    rows, report = read_file((HEADER + make_row("/é🎉") + "short\n").replace("\n", "\r\n").encode(encoding))
    assert (get_column(rows), report.problem) == (["/é🎉"], "1 row with the wrong number of fields (line 4)")


def test_an_invalid_utf16_row_is_the_only_one_rejected():
    text = HEADER + make_row("/a") + make_row("/\ud800x") + make_row("/b")
    rows, report = read_file(text.encode("utf-16", "surrogatepass"))
    assert (get_column(rows), report.rejected_row_count) == (["/a", "/b"], 1)


def test_mixed_objects_keep_their_order_and_ids():
    rows, reports = read_files(*VARIANTS.values())
    assert get_column(rows) == ["/a", "/b"] * len(VARIANTS)
    assert get_column(rows, "object") == [report.id for report in reports for _ in range(2)]


def test_text_and_json_can_share_a_file():
    rows, report = read_file(make_json_row("/1") + HEADER + make_row("/2") + make_json_row("/3") + make_row("/4"))
    assert (get_column(rows), report.problem) == (["/1", "/2", "/3", "/4"], None)


@pytest.mark.parametrize("column_count", [12, 15, 18, 19, 23, 24, 26, 33])
def test_legacy_rows_need_no_header(column_count):
    [record], _ = read_file(make_legacy_row("/a", column_count))
    assert record["x_host_header"] == ("example.com" if column_count >= 18 else "d1.cloudfront.net")
    assert record["sc_content_type"] == ("text/html" if column_count == 33 else None)


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("line", [make_legacy_row("/a"), make_real_time_row()], ids=["legacy", "real-time"])
def test_headerless_rows_may_be_saved_by_a_spreadsheet(line, quoting, delimiter):
    localized = line.replace("2026-09-13", "13.09.2026").replace("0.002", "0,002").replace(".541", ",541")
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter, quoting=quoting).writerow(localized.split())
    rows, report = read_file(saved.getvalue())
    assert (len(rows), rows, report.problem) == (1, read_file(line)[0], None)


def test_time_taken_may_have_a_decimal_comma_and_other_text_is_reported():
    def make_log(*durations):
        return "timestamp_ms\turi\ttime-taken\n" + "".join(f"{NOON_MS}\t/\t{value}\n" for value in durations)

    rows, reports = read_files(make_log("0,012", "-", "1,2E-02"), make_log("#N/A", "inf", "2"))
    assert get_column(rows, "time_taken") == ["0.012", "-", "1.2E-02", "-", "-", "2"]
    assert ["time-taken" in (report.problem or "") for report in reports] == [False, True]


def test_headerless_rows_may_gain_fields():
    rows, _ = read_file(make_legacy_row("/a", 26) + make_legacy_row("/b", 33))
    assert get_column(rows, "sc_content_type") == [None, "text/html"]


@pytest.mark.parametrize("server_ip", ["", "192.0.2.1"])
@pytest.mark.parametrize("extra_columns", [0, 3, 5])
def test_real_time_rows_need_no_header(server_ip, extra_columns):
    [record], report = read_file(make_real_time_row(server_ip, extra_columns))
    names = ["timestamp_ms", "x_host_header", "cs_uri_stem", "cs_uri_query", "c_country"]
    assert [record[name] for name in names] == [NOON_MS + 541, "example.com", "/a", "q=1", "GB"]
    assert report.format == "real-time text"


def test_a_real_time_row_with_other_fields_is_rejected():
    rows, report = read_file(make_real_time_row(extra_columns=4).replace("\tgzip", "").replace("\tLHR3", ""))
    assert rows == []
    assert "pass fields=" in report.problem


def test_fields_names_the_columns_and_a_real_time_query_is_split_from_the_path():
    text = f"{NOON_MS // 1000}.5\t/a?q=1?2\n{NOON_MS // 1000}\t/b\n"
    rows, _ = read_files(text, PLAIN_LOG, fields=["timestamp", "cs-uri-stem"])
    assert get_column(rows) == ["/a", "/b", "/a", "/b"]
    assert get_column(rows, "cs_uri_query") == ["q=1?2", "-", None, None]


def test_fields_of_the_wrong_length_are_reported():
    _, report = read_file(f"{NOON_MS // 1000}.500\tGET\t/a\n", fields=["timestamp", "cs-uri-stem"])
    assert "3 columns but fields= names 2" in report.problem


def test_fields_without_a_time_raise_an_error():
    with pytest.raises(QuestionError, match="fields="):
        read_files(PLAIN_LOG, fields=["cs-uri-stem"])


def test_json_keys_and_types_may_differ_between_lines():
    text = (
        make_json_row("/a", **{"sc-status": 0})
        + make_json_row("/b")
        + make_json_row("/c", **{"sc-status": None, "x": []})
    )
    rows, report = read_file(text)
    assert get_column(rows, "sc_status") == ["000", None, "-"]
    assert report.fields == {"cs_uri_stem", "c_ip", "sc_status"}


def test_empty_values_in_an_athena_export_become_dashes():
    [record], _ = read_file('"date","time","uri","status","referrer"\n"2026-09-13","12:00:00","/a","0",\n')
    assert (record["sc_status"], record["cs_referer"]) == ("000", "-")


@pytest.mark.parametrize(
    "time_columns",
    [
        {"timestamp_ms": [NOON_MS]},
        {"timestamp_ms": [float(NOON_MS)]},
        {"timestamp": [NOON_MS / 1000]},
        {"timestamp": [datetime(2026, 9, 13, 12, tzinfo=UTC)]},
        {"date": [date(2026, 9, 13)], "time": [time(12)]},
    ],
)
def test_parquet_columns_may_be_typed(time_columns):
    file = make_parquet(**time_columns, sc_status=[0], cs_Referer=[None], c_ip=[b"::1"], time_taken=[0.25])
    [record], _ = read_file(file)
    names = ["timestamp_ms", "sc_status", "cs_referer", "c_ip", "time_taken"]
    assert [record[name] for name in names] == [NOON_MS, "000", "-", "::1", "0.25"]


def test_invalid_parquet_rows_are_the_only_ones_rejected():
    rows, report = read_file(make_parquet(timestamp_ms=[NOON_MS, None, NOON_MS], uri=[b"/\xff", b"/b", b"/c"]))
    assert (get_column(rows), report.rejected_row_count) == (["/c"], 2)


@pytest.mark.parametrize(
    ("day", "time_of_day"),
    [
        ("13/09/2026", "12:00:00"),
        ("9/13/2026", "12:00:00 PM"),
        ("13.09.2026", "12:00:00"),
        ("2026/9/13", "12:00:00"),
        ("13-Sep-26", "12:00:00"),
        ("September 13, 2026", "12:00:00"),
        ("2026-09-13 00:00:00", "12:00:00.000"),
    ],
)
def test_a_spreadsheets_unambiguous_dates_are_read(day, time_of_day):
    [record], _ = read_file(make_csv(COLUMNS, make_values("/a", day, time_of_day)))
    assert record["timestamp_ms"] == NOON_MS


def test_day_and_month_order_is_inferred_only_from_the_same_file():
    ambiguous = make_csv(COLUMNS, make_values("/a", "12/09/2026"))
    rows, reports = read_files(ambiguous + make_csv(make_values("/b", "13/09/2026")), ambiguous)
    assert get_column(rows, "timestamp_ms") == [NOON_MS - 86_400_000, NOON_MS]
    assert "either order" in reports[1].problem


@pytest.mark.parametrize(
    "text",
    [
        "timestamp_ms,uri\n1.79E+12,/a\n",
        'timestamp_ms;uri\n"1,79E+12";/a\n',
        "date,time,uri\n46278,12:00:00,/a\n",
        "date,time,uri\n2026-09-13,12:00,/a\n",
    ],
)
def test_times_rounded_by_a_spreadsheet_are_reported(text):
    rows, report = read_file(text)
    assert rows == []
    assert "spreadsheet" in report.problem


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("#Fields: date time c-ip x-event cs-uri-stem\n2010-03-12\t23:51:20\t::1\tplay\t/a\n", "RTMP"),
        ("#Fields: c-ip cs-uri-stem\n::1\t/a\n", "no time"),
        ("Remember the milk\n", "not a CloudFront log"),
        ("date,time,status\n2026-09-13,12:00:00,done\n", "not a CloudFront log"),
        (f'{ADDRESS} - - [13/Sep/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5\n', "not a CloudFront log"),
        ('{"level": "info"}\n', "not a CloudFront log"),
        (random.Random(1).randbytes(500_000), "not a CloudFront log"),
        (PLAIN_LOG.encode("utf-32"), "UTF-16"),
        (make_parquet(price=[1]), "not a CloudFront log"),
        (VARIANTS["Parquet"][:-20], "cut short"),
        (b"\x1f\x8bnot gzip after all", "damaged"),
    ],
    ids=lambda value: value if len(value) < 21 else "",
)
def test_an_unusable_object_is_reported_and_the_others_are_read(file, cause):
    rows, [_, report, _] = read_files(PLAIN_LOG, file, PLAIN_LOG)
    assert get_column(rows, "object") == [0, 0, 2, 2]
    assert (report.format, report.row_count, report.rejected_row_count) == ("", 0, 0)
    assert cause in report.problem


@pytest.mark.parametrize("file", ["", "\n", gzip.compress(b""), HEADER, make_csv(COLUMNS)])
def test_a_file_without_rows_reports_no_problem(file):
    rows, report = read_file(file)
    assert (rows, report.problem) == ([], None)


INVALID_TEXT_ROWS = {
    "number of fields": make_row("/x")[:30].encode() + b"\n",
    "number of fields (": make_row("/x\ty").encode(),
    "not UTF-8": make_row("/x").encode().replace(b"/x", b"/\xff"),
    "unreadable": make_row("/x", time_of_day="noon").encode(),
    "impossible": make_row("/x", day="1970-01-01").encode(),
    "impossible time": make_row("/x", day="2026-02-30").encode(),
    "KiB": make_row("/" + "x" * 5 * MAX_LINE_BYTES).encode(),
}


@pytest.mark.parametrize("preceding_rows", [0, 1, 600])
@pytest.mark.parametrize("cause", INVALID_TEXT_ROWS)
def test_an_invalid_text_row_is_the_only_one_rejected(cause, preceding_rows):
    rows, report = read_file(
        (HEADER + make_row("/a") * preceding_rows).encode() + INVALID_TEXT_ROWS[cause] + make_row("/b").encode()
    )
    assert (get_column(rows), report.rejected_row_count) == (["/a"] * preceding_rows + ["/b"], 1)
    assert cause in report.problem
    assert f"line {preceding_rows + 3}" in report.problem


@pytest.mark.parametrize("preceding_rows", [0, 1])
@pytest.mark.parametrize(
    "invalid_line",
    [
        make_json_row("/x")[:30],
        "null",
        '{"cs-uri-stem": "/x"}',
        make_json_row("\ud800"),
        make_json_row("/x").replace(str(NOON_MS), "9" * 400),
        '{"a":' * 20_000,
        make_json_row("/x").rstrip() * 2 + "\n\n",
    ],
    ids=range(7),
)
def test_an_invalid_json_line_is_the_only_one_rejected(invalid_line, preceding_rows):
    rows, report = read_file(
        make_json_row("/a") * preceding_rows + invalid_line.removesuffix("\n") + "\n" + make_json_row("/b")
    )
    assert (get_column(rows), report.rejected_row_count) == (["/a"] * preceding_rows + ["/b"], 1)


def test_an_unclosed_quote_does_not_consume_the_next_row():
    rows, report = read_file(
        make_csv(COLUMNS, make_values("/a")) + make_csv(make_values("/x"))[:-3] + "\n" + make_csv(make_values("/b"))
    )
    assert (get_column(rows), report.rejected_row_count) == (["/a", "/b"], 1)


def test_a_truncated_gzip_keeps_every_complete_row():
    text = HEADER + "".join(make_row(f"/{index}") for index in range(100))
    uncompressed = gzip.compress(text.encode(), compresslevel=0)
    rows, report = read_file(uncompressed[: uncompressed.index(b"\t/60\t")])
    assert (get_column(rows), report.rejected_row_count) == ([f"/{index}" for index in range(60)], 1)
    assert "cut short" in report.problem


def test_the_digest_does_not_depend_on_compression():
    _, reports = read_files(PLAIN_LOG, VARIANTS["gzip"], VARIANTS["gzip members"], PLAIN_LOG + make_row("/c"))
    assert [report.digest == reports[0].digest for report in reports] == [True, True, True, False]


@pytest.mark.parametrize("batch_rows", [1, 7, 100])
def test_an_object_is_reported_after_its_last_row_is_yielded(monkeypatch, batch_rows):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(content, "_READ_BYTES", 200)
    row_counts = [3, 0, 40, 7, 0]
    source, progress = MemorySource([HEADER + make_row("/a") * size for size in row_counts]), []
    object_ids, reported = [], []
    for batch in source.read_batches(batch_rows=batch_rows, on_progress=progress.append):
        assert len(batch.table) < batch_rows + 10
        object_ids += batch.table["object"].to_pylist()
        reported += [(report.row_count, object_ids.count(report.id)) for report in batch.reports]
    assert reported == [(size, size) for size in row_counts]
    assert sum(progress) == sum(map(len, source.files))


def test_closing_the_iterator_stops_reading_a_large_object(monkeypatch):
    class RecordingStream(io.BytesIO):
        def read(self, size=-1):
            offsets.append(self.tell())
            return super().read(size)

    monkeypatch.setattr(reader, "_BLOCK_BYTES", 1000)
    source, offsets = MemorySource([HEADER + make_row("/a") * 100_000], RecordingStream), []
    batches = source.read_batches(batch_rows=100)
    assert 0 < len(next(batches).table) < 10_000
    batches.close()
    for thread in threading.enumerate():
        if thread.name.startswith("rainlytics-read"):
            thread.join()
    assert max(offsets) < len(source.files[0]) / 5


@pytest.mark.parametrize("error", [SourceError("throttled"), OSError("throttled")])
@pytest.mark.parametrize("variant", ["gzip", "Parquet"])
def test_a_failing_source_raises_instead_of_returning_fewer_rows(variant, error):
    class FailingStream(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise error
            return super().read(40)

    with pytest.raises(SourceError, match="throttled"):
        read_files(VARIANTS[variant], stream=FailingStream)


def make_corrupt_files(seed):
    rng = random.Random(seed)
    insertions = [b"", b"\t", b"\n", b"\r", b'"', b",", b" ", b"\xff", b"\\", b"#", b"{", b"}", b"\0", b"9"]
    for header, build_row in [
        (HEADER, make_row),
        ("", make_legacy_row),
        ("", make_json_row),
        (make_csv(COLUMNS), lambda path: make_csv(make_values(path))),
    ]:
        lines = [build_row(f"/good{index}").encode() for index in range(6)]
        invalid_line = build_row("/bad").encode()
        offset = rng.randrange(len(invalid_line))
        invalid_line = (
            invalid_line[:offset] + rng.choice(insertions) + invalid_line[offset + rng.choice([0, 1, 500]) : -1] + b"\n"
        )
        lines.insert(rng.randrange(7), invalid_line)
        yield header.encode() + b"".join(lines)


@pytest.mark.parametrize("seed", range(150))
def test_corruption_affects_one_row_and_bulk_parsing_equals_line_parsing(monkeypatch, seed):
    files = list(make_corrupt_files(seed))
    rows, reports = read_files(*files)
    assert [path for path in get_column(rows) if "good" in (path or "")] == [f"/good{index}" for index in range(6)] * 4
    monkeypatch.setattr(DelimitedFormat, "parse_bulk", lambda *_: None)
    monkeypatch.setattr(JsonLinesFormat, "parse_bulk", lambda *_: None)
    assert read_files(*files) == (rows, reports)


def test_valid_rows_are_parsed_in_bulk(monkeypatch):
    monkeypatch.delattr(DelimitedFormat, "parse_line")
    monkeypatch.delattr(JsonLinesFormat, "parse_line")
    rows, _ = read_files(*(VARIANTS[variant] for variant in ["gzip", "CRLF", "CSV", "JSON"]))
    assert len(rows) == 8


def test_a_run_of_nuls_is_rejected_even_if_the_line_is_valid_json():
    text = "".join(make_json_row(f"/page{number}") for number in range(8))
    start, end = text.index("page2"), text.index("page6")
    (batch,) = MemorySource([text[:start] + "\0" * (end - start) + text[end:]]).read_batches()
    assert batch.table["cs_uri_stem"].to_pylist() == ["/page0", "/page1", "/page7"]
    assert batch.reports[0].rejected_row_count == 1


def test_a_new_format_needs_only_detect_row_and_parse_line(monkeypatch):
    class ArrowSeparatedFormat(LogFormat):
        name = "arrows"

        def detect_row(self, line):
            return get_row_format(self, ("timestamp_ms", "cs-uri-stem")) if "->" in line else None

        def parse_line(self, line, row_format):
            return (row_format, line.split("->")) if "->" in line else Rejection.UNKNOWN_FORMAT

    monkeypatch.setattr(formats, "LOG_FORMATS", (*formats.LOG_FORMATS, ArrowSeparatedFormat()))
    rows, report = read_file(f"{NOON_MS}->/a\n{NOON_MS}\n{NOON_MS}->/b\n")
    assert (get_column(rows), report.format, report.rejected_row_count) == (["/a", "/b"], "arrows", 1)
