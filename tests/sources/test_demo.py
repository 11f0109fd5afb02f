import gzip
import ipaddress
import json
import re
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from functools import cache
from urllib.parse import parse_qs, unquote

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from crawleruseragents import is_crawler

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.sources.demo import TrafficProfile, write_demo_logs

LAST_DAY = date(2026, 9, 30)
LAUNCH_DAY, OUTAGE_DAY = pd.Timestamp("2026-09-09"), pd.Timestamp("2026-09-21")
COLUMN_BY_FIELD = {
    "timestamp(ms)": "ms",
    "x-host-header": "host",
    "cs-method": "method",
    "cs-uri-stem": "path",
    "cs-uri-query": "parameters",
    "sc-status": "status",
    "sc-content-type": "type",
    "cs(Referer)": "referrer",
    "cs(User-Agent)": "agent",
    "x-edge-result-type": "result",
    "c-country": "country",
    "c-ip": "address",
}


def write_logs(directory, **arguments):
    write_demo_logs(directory, **{"requests": 4_000, "days": 2, "last_day": LAST_DAY, **arguments})
    return sorted(path for path in directory.rglob("*") if path.is_file())


def read_lines(path):
    return gzip.decompress(path.read_bytes()).decode("ascii").splitlines()


def read_json_records(files):
    return [json.loads(line) for path in files for line in read_lines(path)]


def read_legacy_records(files):
    return [
        dict(zip(text[1].split()[1:], line.split("\t"), strict=True))
        for text in map(read_lines, files)
        for line in text[2:]
    ]


def get_time(record):
    return datetime.fromtimestamp(int(record["timestamp(ms)"]) // 1000, UTC)


def decode_events(logged_query):
    parameters = {key: values[0] for key, values in parse_qs(unquote(logged_query)).items()}
    if parameters["v"] == "1":
        return [[parameters.get(key, "") for key in "epnsm"]]
    return [[*map(unquote, event.split(",")), "", "", ""][:5] for event in parameters["b"].split(";")]


@pytest.fixture(scope="module")
def get_logs(tmp_path_factory):
    """Return `write_logs` with shared results: logs with the same arguments are generated once."""
    return cache(lambda **arguments: write_logs(tmp_path_factory.mktemp("demo"), **arguments))


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    # The tests of purchases and of single pages need this many requests to be statistically stable.
    write_demo_logs(directory, requests=300_000, days=60, last_day=LAST_DAY)
    columns = ", ".join(f'"{field}" AS "{name}"' for field, name in COLUMN_BY_FIELD.items())
    with duckdb.connect() as connection:
        rows = connection.sql(f"SELECT {columns} FROM read_json('{directory}/**/*.gz')").df()
    time = pd.to_datetime(rows.ms.astype(int), unit="ms")
    bots = [agent for agent in rows.agent.unique() if agent == "-" or is_crawler(unquote(agent))]
    return rows.assign(time=time, day=time.dt.normalize(), visitor=rows.address + rows.agent, bot=rows.agent.isin(bots))


@pytest.fixture(scope="module")
def views(requests):
    pages = requests.path.str.endswith("/") & requests.status.isin(["200", "304"])
    return requests[pages & ~requests.bot & requests.agent.str.startswith("Mozilla")]


@pytest.fixture(scope="module")
def events(requests):
    rows = requests[requests.path == "/_rainlytics"]
    rows = rows.assign(fields=rows.parameters.map(cache(decode_events))).explode("fields", ignore_index=True)
    fields = pd.DataFrame(rows.fields.tolist(), columns=["event", "page", "value", "subject", "message"])
    return rows.join(fields.assign(value=pd.to_numeric(fields.value)))


@pytest.mark.parametrize("format", ["json", "legacy", "parquet"])
def test_the_same_arguments_give_the_same_bytes_and_another_seed_does_not(get_logs, tmp_path, format):
    runs = get_logs(format=format), write_logs(tmp_path, format=format), get_logs(format=format, seed=2)
    first, repeated, reseeded = ([(path.name, path.read_bytes()) for path in files] for files in runs)
    assert first == repeated != reseeded


@pytest.mark.parametrize(
    ("count", "days", "traffic"),
    [
        (1, 1, TrafficProfile()),
        (40, 400, TrafficProfile()),
        (3_000, 10, TrafficProfile(bot_share=1)),
        (3_000, 1, TrafficProfile(bot_share=0, beacon_weight=0, pages=13)),
    ],
)
def test_the_requested_row_count_is_written_within_the_requested_days(tmp_path, count, days, traffic):
    assert write_demo_logs(tmp_path, requests=count, days=days, last_day=LAST_DAY, traffic=traffic) == count
    dates = [get_time(record).date() for record in read_json_records(tmp_path.rglob("*.gz"))]
    assert len(dates) == count
    assert LAST_DAY - timedelta(days) < min(dates) <= max(dates) <= LAST_DAY


def test_no_row_is_lost_between_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("rainlytics_nb.sources.demo._CHUNK_REQUESTS", 3_000)
    files = write_logs(tmp_path, requests=20_000, days=1)
    assert len(files) > len({path.parent for path in files})
    assert len(read_json_records(files)) == 20_000


@pytest.mark.parametrize(("partitions", "hour"), [("hourly", "/hour=%H"), ("daily", "")])
def test_json_has_the_layout_that_rainlytics_delivers(tmp_path, partitions, hour):
    layout = f"rainlytics/distributionid=E2DEMO4EXAMPLE/year=%Y/month=%m/day=%d{hour}"
    for path in write_logs(tmp_path, partitions=partitions):
        for record in read_json_records([path]):
            assert list(record) == list(COLUMN_BY_FIELD)
            assert all(isinstance(value, str) and value for value in record.values())
            assert path.parent == tmp_path / get_time(record).strftime(layout)


def test_rows_in_an_object_are_not_sorted(get_logs):
    largest_file = max(get_logs(format="json"), key=lambda path: path.stat().st_size)
    times = [record["timestamp(ms)"] for record in read_json_records([largest_file])]
    assert times != sorted(times)


def test_every_format_has_the_same_requests(get_logs):
    records = read_json_records(get_logs(format="json"))
    tables = [pq.ParquetFile(path).read() for path in get_logs(format="parquet")]
    assert " ".join(tables[0].column_names) == (
        "timestamp_ms x_host_header cs_method cs_uri_stem cs_uri_query sc_status sc_content_type "
        "cs_Referer cs_User_Agent x_edge_result_type c_country c_ip"
    )
    from_parquet = [list(row.values()) for table in tables for row in table.to_pylist()]
    assert from_parquet == [list(record.values()) for record in records]

    shared = [field for field in COLUMN_BY_FIELD if field not in ("timestamp(ms)", "c-country")]
    legacy = read_legacy_records(get_logs(format="legacy"))
    assert [[f"{row['date']} {row['time']}", *map(row.get, shared)] for row in legacy] == [
        [f"{get_time(record):%Y-%m-%d %H:%M:%S}", *map(record.get, shared)] for record in records
    ]


def test_legacy_logs_have_realistic_values_in_all_33_columns(tmp_path):
    files = write_logs(tmp_path, format="legacy", requests=10_000)
    assert all(re.fullmatch(r"E\w{13}\.2026-09-\d\d-\d\d\.[0-9a-f]{8}\.gz", path.name) for path in files)
    assert {(path.parent, read_lines(path)[0]) for path in files} == {(tmp_path, "#Version: 1.0")}
    rows = pd.DataFrame(read_legacy_records(files))
    assert rows.shape == (10_000, 33)
    always_empty = {name for name in rows if (rows[name] == "-").all()}
    assert always_empty == {"cs(Cookie)", "x-forwarded-for", "fle-status", "fle-encrypted-fields"}
    assert rows["x-edge-request-id"].is_unique
    assert rows["x-edge-request-id"].str.fullmatch(r"[\w-]{54}==").all()
    assert rows["time-taken"].str.fullmatch(r"\d+\.\d{3}").all()
    median_seconds = rows["time-taken"].astype(float).groupby(rows["x-edge-result-type"]).median()
    assert median_seconds["Miss"] > 5 * median_seconds["Hit"]


def test_traffic_profile_changes_the_requested_paths(tmp_path):
    def count_paths(name, **parameters):
        records = read_json_records(write_logs(tmp_path / name, requests=10_000, traffic=TrafficProfile(**parameters)))
        return Counter(record["cs-uri-stem"] for record in records if record["sc-status"] in ("200", "204"))

    assert sum(path.endswith("/") for path in count_paths("few", pages=13)) <= 13
    assert sum(path.endswith("/") for path in count_paths("many", pages=20_000)) > 800
    assert count_paths("no-beacons", beacon_weight=0)["/_rainlytics"] == 0
    assert count_paths("many-beacons", beacon_weight=10)["/_rainlytics"] > 6_000
    assert count_paths("many-bots", bot_share=0.9)["/_rainlytics"] < 400


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"requests": 0}, "requests.*integer.*not 0"),
        ({"requests": "many"}, "requests.*integer.*many"),
        ({"days": 1.5}, r"days.*integer.*1\.5"),
        ({"seed": -1}, "seed.*integer.*-1"),
        ({"last_day": "2026-09-30"}, "last_day.*datetime.date"),
        ({"format": "parqet"}, "Did you mean 'parquet'"),
        ({"partitions": "weekly"}, "partitions='weekly'"),
    ],
)
def test_an_invalid_argument_is_named_in_the_error(tmp_path, arguments, message):
    with pytest.raises(QuestionError, match=message):
        write_logs(tmp_path, **arguments)


@pytest.mark.parametrize("parameter", ["pages", "bot_share", "beacon_weight"])
def test_an_invalid_profile_parameter_is_named_in_the_error(parameter):
    with pytest.raises(QuestionError, match=parameter):
        TrafficProfile(**{parameter: -1})


def test_the_host_and_addresses_are_reserved_ones(requests):
    ranges = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15", "2001:db8::/32"]
    networks = list(map(ipaddress.ip_network, ranges))
    for address in map(ipaddress.ip_address, requests.address.unique()):
        assert any(address in network for network in networks)
    assert set(requests.host) == {"www.example.com"}


def test_the_mix_of_requests_is_that_of_a_real_site(requests):
    assert requests.path.str.match("/(assets|fonts|images)/").mean() > 0.5
    assert 0.1 < requests.bot.mean() < 0.13
    assert {"206", "301", "304", "403", "404", "429", "503"} < set(requests.status)
    assert set(requests.type[requests.status == "304"]) == {"-"}
    assert set(requests.bot[requests.status == "404"]) == {True, False}
    assert requests.agent.nunique() > 200


def test_cloudfront_adds_its_layer_of_encoding(requests, events):
    assert "/ja/%25E6%2596%2599%25E9%2587%2591/" in set(requests.path)
    assert "q=%25E9%259B%25A8%25E9%2587%258F%25E8%25A8%2588" in set(requests.parameters)
    assert "v=2&b=route%252C%25252Fdocs%25252F" in set(requests.parameters)
    assert "v=1&e=route&p=%252Fdocs%252F" in set(requests.parameters)
    assert "/ja/%E6%96%99%E9%87%91/" in set(events.page)
    assert "TypeError: Cannot read properties of null (reading 'dataset')" in set(events.message)
    for name in COLUMN_BY_FIELD.values():
        assert not requests[name].drop_duplicates().str.contains(r"""[ "'<>\[\]~]""").any()


def test_weekends_and_local_nights_have_less_traffic(views):
    by_weekday = views[views.day < LAUNCH_DAY].groupby("day").size().groupby(lambda day: day.weekday()).mean()
    assert by_weekday[[5, 6]].max() < by_weekday[[0, 1, 2, 3]].min()
    night_share = (views.time.dt.hour < 6).groupby(views.country).mean()
    assert night_share["GB"] < 0.15 < 0.3 < night_share["AU"]


def test_monthly_visitors_are_fewer_than_the_sum_of_daily_visitors(views):
    september = views[views.day >= "2026-09-01"]
    assert september.visitor.nunique() < 0.85 * september.groupby("day").visitor.nunique().sum()
    assert september.groupby("visitor").day.nunique().max() >= 14


def test_the_launch_is_the_busiest_day_and_its_traffic_decays(views):
    daily = views.groupby("day").visitor.nunique()
    assert daily.idxmax() == LAUNCH_DAY
    assert daily[LAUNCH_DAY] > 2.5 * daily.median()
    post = views[views.path == "/blog/introducing-station-two/"]
    assert post.day.min() == LAUNCH_DAY
    assert post.referrer.mode()[0] == "https://news.ycombinator.com/"
    assert (post.day > LAUNCH_DAY + timedelta(7)).mean() < 0.1


def test_the_outage_affects_one_country_on_one_day(requests):
    failed = requests.status.str.startswith("5").groupby([requests.day, requests.country]).sum()
    assert failed[failed > 10].index.tolist() == [(OUTAGE_DAY, "US")]


def test_campaigns_are_tagged_and_page_popularity_changes(views):
    sources = views.parameters.str.extract(r"utm_source=(\w+)&utm_medium=\w+&utm_campaign=(.+)").dropna()
    assert sources.groupby(0)[1].nunique().to_dict() == {"google": 1, "newsletter": 5}
    monthly = pd.crosstab(views.path, views.day.dt.month)
    change = monthly[9] / monthly[8]
    assert change["/blog/watering-in-a-heatwave/"] < 0.6
    assert change["/blog/first-frost-checklist/"] > 1.8


def test_beacons_include_every_kind_of_event_mostly_in_protocol_2(events):
    assert set(zip(events.status, events.result, strict=True)) == {("204", "FunctionGeneratedResponse")}
    assert 0.9 < events.parameters.str.startswith("v=2").mean() < 1
    assert set(events.event) == {
        *("route", "ttfb", "fcp", "lcp", "cls", "inp", "error", "rejection", "engagement"),
        *("search", "outbound", "download", "signup", "add_to_cart", "purchase"),
    }
    assert events.value[events.event == "engagement"].between(0, 100).all()
    assert 0 < (events.value[events.event == "search"] == 0).mean() < 0.3
    purchases = events[events.event == "purchase"]
    assert 3 < len(purchases) / 60 < 10
    assert purchases.groupby("subject").value.min()["WX-STATION"] == 18_900


def test_phones_are_slower_and_buy_less(events):
    mobile = events.agent.str.contains("Mobile")
    lcp = events.value[events.event == "lcp"].groupby(mobile).median()
    assert lcp[True] > 1.3 * lcp[False]
    purchase_rate = (events.event == "purchase").groupby(mobile).mean()
    assert purchase_rate[True] < 0.7 * purchase_rate[False]


def test_one_client_exceeds_the_hourly_rate_limit(events):
    counts = events.groupby(["address", "page", "event", events.time.dt.floor("h")]).size()
    assert counts[counts > 60].index.tolist() == [
        ("198.51.100.77", "/shop/station/", "add_to_cart", pd.Timestamp("2026-09-25 11:00"))
    ]
