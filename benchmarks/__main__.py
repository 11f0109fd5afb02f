"""Runs the measurements and prints them, the worst first."""

import argparse
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import Any, NamedTuple

from benchmarks import timing
from benchmarks.logs import LOGS, generate_logs, get_log_directory
from benchmarks.queries import HELPERS

_MAX_SHOWN = 5
_LOAD_COUNT = 3


class WarmTiming(NamedTuple):
    """One query's durations in seconds. `ratio` is a month's scan time divided by `later`."""

    ratio: float
    logs: str
    query: str
    later: float
    first: float


def run_in_subprocess(function: Callable[..., Any], *arguments: object) -> Any:
    """Use a new process, so that no cache is warm and the peak memory is the function's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_logs(name: str, warm: list[WarmTiming]) -> Iterator[tuple[str, str]]:
    """Yield a label and a result per measurement of one set of logs, and append query timings to `warm`."""
    scan, month = run_in_subprocess(timing.time_scans, name)
    loads = [run_in_subprocess(timing.time_cold_load, name) for _ in range(1 if LOGS[name].loads_only else _LOAD_COUNT)]
    cold, peak = median(seconds for seconds, _ in loads), max(peak for _, peak in loads)
    yield "First overview", f"{cold / scan:.1f} scans ({cold:.2f} s; a scan {scan:.2f} s, of a month {month:.2f} s)"
    if LOGS[name].format == "legacy" and shutil.which("goaccess"):
        goaccess_seconds = run_in_subprocess(timing.time_goaccess, name)
        yield (
            "First overview, against GoAccess",
            f"{goaccess_seconds / cold:.1f}x faster (GoAccess {goaccess_seconds:.1f} s)",
        )
    yield "Peak memory", f"{peak:.2f} GB"
    if LOGS[name].loads_only:
        return
    updates = {"Reopening": timing.time_reopen}
    if LOGS[name].files != 1:
        updates["One new object"] = timing.time_new_object
    for label, function in updates.items():
        seconds = run_in_subprocess(function, name)
        yield f"{label}, against the first overview", f"{cold / seconds:.0f}x faster ({seconds:.2f} s)"

    timings, peak = run_in_subprocess(timing.time_warm_queries, name)
    timings |= {
        command: (seconds, seconds) for command, seconds in run_in_subprocess(timing.time_commands, name).items()
    }
    results = {query: WarmTiming(month / later, name, query, later, first) for query, (first, later) in timings.items()}
    warm += results.values()
    yield "Peak memory, after all queries", f"{peak:.2f} GB"
    for query in ("overview", "trend", "pageviews"):
        yield f"Warm {query}, against a month's scan", f"{results[query].ratio:.1f}x faster"
    others = sorted(item for query, item in results.items() if query in HELPERS and query != "overview")
    middle, worst = median(item.ratio for item in others), others[0]
    yield "Other warm helpers", f"median {middle:.1f}x, worst {worst.ratio:.1f}x ({worst.query})"
    if name == "10M" and shutil.which("chromium"):
        from benchmarks.dashboard import time_click

        seconds = time_click(get_log_directory(name), timing.CACHE)
        yield "A dashboard click, against a month's scan", f"{month / seconds:.1f}x faster ({seconds:.2f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("logs", nargs="*", metavar="LOGS", help=f"any of: {'; '.join(LOGS)} (default: all)")
    parser.add_argument(
        "--all", action="store_true", help=f"list every timing, not the worst {_MAX_SHOWN} of each kind"
    )
    options = parser.parse_args()
    if unknown := set(options.logs) - set(LOGS):
        parser.error(f"no such logs: {', '.join(unknown)}")

    print(f"{os.cpu_count()} cores. Importing adds {timing.measure_import_ratio():.0%} to pandas' own import.")
    warm: list[WarmTiming] = []
    for name in options.logs or LOGS:
        run_in_subprocess(generate_logs, name)
        print(f"\n{name}")
        for measured, outcome in measure_logs(name, warm):
            print(f"  {measured:<46}{outcome}", flush=True)

    for title, are_helpers in (("Helpers", True), ("Widgets, reports, commands and listings", False)):
        print(f"\n{title}, worst first against a month's scan\n{'warm':>64}{'first time':>13}")
        listed = sorted(item for item in warm if (item.query in HELPERS) == are_helpers)
        for index, item in enumerate(listed):
            if options.all or sum(worse.logs == item.logs for worse in listed[:index]) < _MAX_SHOWN:
                times = f"{item.later * 1000:>9,.0f} ms{item.first * 1000:>10,.0f} ms"
                print(f"{item.ratio:>9.2f}x  {item.logs:<15}{item.query:<25}{times}")


if __name__ == "__main__":
    main()
