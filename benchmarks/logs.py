"""The generated logs that are timed, and the hand-written scan that they are timed against."""

import json
import shutil
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
from isal import igzip

OUTPUT_DIRECTORY = Path("build/bench")
LAST_DAY = date(2026, 9, 30)
_BROWSER = "Mozilla/5.0%20(X11;%20Linux%20x86_64;%20rv:140.0)%20Gecko/20100101%20Firefox/140.0"


@dataclass(frozen=True)
class LogSpec:
    requests: int
    format: Any = "json"
    traffic: dict[str, Any] = field(default_factory=dict)
    days: int = 90
    #: Only the first query is timed, to measure its memory.
    loads_only: bool = False
    #: How many files to put the requests in, rather than one an hour.
    files: int | None = None
    #: Fields to overwrite. `{}` in a value stands for the request's number.
    overwritten: dict[str, str] = field(default_factory=dict)


LOGS = {
    "10k": LogSpec(10_000),
    "1M": LogSpec(1_000_000),
    "10M": LogSpec(10_000_000),
    "30M": LogSpec(30_000_000, loads_only=True),
    "busy days": LogSpec(10_000_000, days=4, loads_only=True),
    "1M legacy": LogSpec(1_000_000, "legacy"),
    "few pages": LogSpec(1_000_000, traffic={"pages": 13}),
    "many pages": LogSpec(1_000_000, traffic={"pages": 1_000_000}),
    "many agents": LogSpec(1_000_000, files=2_000, overwritten={"cs(User-Agent)": _BROWSER + "%20Build/{}"}),
    "one client": LogSpec(1_000_000, files=2_000, overwritten={"cs(User-Agent)": _BROWSER, "c-ip": "192.0.2.1"}),
    "mostly bots": LogSpec(1_000_000, traffic={"bot_share": 0.9}),
    "heavy beacons": LogSpec(1_000_000, traffic={"beacon_weight": 8}),
    "one file": LogSpec(1_000_000, files=1),
    "50,000 files": LogSpec(1_000_000, files=50_000),
}


def get_log_directory(name: str) -> Path:
    return OUTPUT_DIRECTORY / "logs" / name.replace(" ", "-").replace(",", "")


def generate_logs(name: str) -> None:
    from rainlytics_nb.sources.demo import TrafficProfile, write_demo_logs

    logs, directory = LOGS[name], get_log_directory(name)
    if directory.exists():
        return
    draft = directory.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    traffic = TrafficProfile(**logs.traffic)
    size = {"requests": logs.requests, "days": logs.days}
    write_demo_logs(draft, **size, last_day=LAST_DAY, format=logs.format, seed=11, traffic=traffic)
    if logs.files:
        lines = (line for path in list_objects(draft) for line in igzip.decompress(path.read_bytes()).splitlines(True))
        if logs.overwritten:
            lines = (_overwrite_fields(line, number, logs.overwritten) for number, line in enumerate(lines))
        for number in range(logs.files):
            content = b"".join(islice(lines, logs.requests // logs.files))
            day = datetime.fromtimestamp(int(json.loads(content.partition(b"\n")[0])["timestamp(ms)"]) / 1000, UTC)
            (draft / f"{day:%Y-%m-%d}.{number:05}.part").write_bytes(igzip.compress(content, 1))
        shutil.rmtree(draft / "rainlytics")
        for path in list(draft.iterdir()):
            path.rename(path.with_suffix(".gz"))
    draft.rename(directory)


def _overwrite_fields(line: bytes, number: int, values: dict[str, str]) -> bytes:
    record = json.loads(line) | {name: value.format(number) for name, value in values.items()}
    return f"{json.dumps(record, separators=(',', ':'))}\n".encode()


def list_objects(directory: Path, month: str = "") -> list[Path]:
    """All objects, or one month's if their names have dates."""
    paths = sorted(directory.rglob("*.gz"))
    return [path for path in paths if month in path.name] or paths


def count_visitors(paths: list[Path], format: str = "json") -> int:
    """One visitor count over raw objects, in hand-written DuckDB SQL."""
    if format == "legacy":
        fields = igzip.decompress(paths[0].read_bytes()).decode().splitlines()[1].split()[1:]
        rows = "read_csv($paths, delim = '\t', quote = '', skip = 2, auto_detect = false, columns = $columns"
    else:
        fields = ["c-ip", "cs(User-Agent)", "cs-method", "sc-status", "sc-content-type"]
        rows = "read_json($paths, format = 'newline_delimited', columns = $columns"
    query = f"""
        SELECT count(DISTINCT ("c-ip", "cs(User-Agent)"))
        FROM {rows}, hive_partitioning = false)
        WHERE "cs-method" = 'GET' AND "sc-status" IN ('200', '304') AND "sc-content-type" LIKE 'text/html%'
          AND NOT regexp_matches(lower("cs(User-Agent)"), 'bot|crawl|spider|slurp')
    """
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        parameters = {"paths": list(map(str, paths)), "columns": dict.fromkeys(fields, "VARCHAR")}
        return connection.execute(query, parameters).fetchall()[0][0]
