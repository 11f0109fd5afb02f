"""The measurements. Each runs in a process of its own, after its imports."""

import compileall
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from statistics import median

import tqdm.auto  # noqa: F401

import rainlytics_nb as rl
import rainlytics_nb.engines.duckdb.loader
from benchmarks.logs import LAST_DAY, LOGS, OUTPUT_DIRECTORY, count_visitors, get_log_directory, list_objects

CACHE = OUTPUT_DIRECTORY / "cache"
_CONFIG = Path(__file__).with_name("site.toml")
_REPEATS = 3
_ALERT_FIRED = 5


def time_call(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _open_site(name: str) -> rl.Site:
    return rl.logs(get_log_directory(name), cache=CACHE, config=_CONFIG, progress=False)


def _get_peak_memory_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def time_cold_load(name: str) -> tuple[float, float]:
    """Seconds from raw logs to an overview of them all, and the peak memory."""
    shutil.rmtree(CACHE, ignore_errors=True)
    return time_reopen(name), _get_peak_memory_gb()


def time_reopen(name: str) -> float:
    return time_call(lambda: _open_site(name).overview())


def time_scans(name: str) -> list[float]:
    """Seconds for a scan of everything, and for one of the last month."""
    return [
        min(time_call(lambda paths=paths: count_visitors(paths, LOGS[name].format)) for _ in range(2))
        for paths in (list_objects(get_log_directory(name)), list_objects(get_log_directory(name), f"{LAST_DAY:%Y-%m}"))
    ]


def time_new_object(name: str) -> float:
    """Seconds for an open site to take in the newest hour's object and give that day's overview."""
    newest = list_objects(get_log_directory(name))[-1]
    hidden = newest.rename(newest.with_name(f".{newest.name}"))
    try:
        site = _open_site(name).during(LAST_DAY)
        site.overview()
    finally:
        hidden.rename(newest)
    return time_call(lambda: site.refresh().overview())


def time_warm_queries(name: str) -> tuple[dict[str, tuple[float, float]], float]:
    """For each query, its first time over all the logs and its median over 30 days not queried before."""
    from benchmarks.queries import COMPOSITES, HELPERS

    site, timings = _open_site(name), {}
    months = [
        site.during(LAST_DAY - timedelta(29 + offset), LAST_DAY - timedelta(offset)) for offset in range(_REPEATS + 1)
    ]
    for query, run_query in HELPERS.items():
        if query == "server_times" and LOGS[name].format != "legacy":
            continue  # Rainlytics doesn't deliver the field.
        first = time_call(lambda run_query=run_query: run_query(site))
        timings[query] = (
            first,
            median(time_call(lambda run_query=run_query, month=month: run_query(month)) for month in months[1:]),
        )
    peak = _get_peak_memory_gb()
    for query, run_query in COMPOSITES.items():
        site.refresh()  # These share queries, whose results the site would cache.
        first, second = (time_call(lambda run_query=run_query, month=month: run_query(month)) for month in months[:2])
        timings[query] = first, second
    return timings, peak


def time_commands(name: str) -> dict[str, float]:
    """Whole commands, imports and all, on a warm cache. `lab` is timed up to where JupyterLab would start."""
    shutil.rmtree(OUTPUT_DIRECTORY / "notebooks", ignore_errors=True)
    source = [str(get_log_directory(name)), "--cache", str(CACHE), "--config", str(_CONFIG)]
    month = ["--period", f"{LAST_DAY:%Y-%m}"]
    lines = {
        "query": [source[0], "overview", *source[1:], *month],
        "report": [*source, *month, "--output", str(OUTPUT_DIRECTORY / "report.pdf")],
        "alerts": ["check", *source],
        "lab": [*source, "--copy-only", "--folder", str(OUTPUT_DIRECTORY / "notebooks")],
        "cache": ["size", "--cache", str(CACHE)],
    }

    def run(command: str) -> None:
        process = subprocess.run([sys.executable, "-m", "rainlytics_nb", command, *lines[command]], capture_output=True)
        if process.returncode not in (0, _ALERT_FIRED):
            raise RuntimeError(process.stderr.decode())

    return {f"rainlytics-nb {command}": time_call(lambda command=command: run(command)) for command in lines}


def time_goaccess(name: str) -> float:
    """Seconds for GoAccess to write its report, with decompression on another core."""
    report = [
        "goaccess",
        "-",
        "--log-format=CLOUDFRONT",
        "--no-progress",
        "-o",
        str(OUTPUT_DIRECTORY / "goaccess.html"),
    ]

    def run() -> None:
        with subprocess.Popen(
            ["gzip", "-dc", *list_objects(get_log_directory(name))], stdout=subprocess.PIPE
        ) as decompressor:
            subprocess.run(report, stdin=decompressor.stdout, check=True, capture_output=True)

    return time_call(run)


def measure_import_ratio() -> float:
    """What importing this package adds to importing pandas, as a share of the latter."""
    compileall.compile_dir(Path(rl.__file__).parent, quiet=1)  # As installing does.
    program = (
        "from time import perf_counter as now; a = now(); import pandas; b = now(); import rainlytics_nb; "
        "print((now() - b) / (b - a))"
    )
    return median(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(7))
