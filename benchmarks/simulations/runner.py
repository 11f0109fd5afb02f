"""Runs every simulation, and prints its rates beside their targets."""

from collections.abc import Iterable
from functools import partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator

from benchmarks.simulations import anomalies, causes, intervals
from benchmarks.simulations.faults import FOR_TUNING, REPORTED, Kinds
from benchmarks.simulations.sites import open_from_logs
from benchmarks.simulations.traffic import SIZES

SEED = 20_270_102


def main(seed: int = SEED, times: float = 1, tuning: bool = False) -> None:
    """`times` multiplies the number of runs."""
    rngs = np.random.default_rng(seed).spawn(4)
    kinds, move = (FOR_TUNING, 0.25) if tuning else (REPORTED, 0.3)
    print(f"Seed {seed}. A star marks a rate that misses its target.")
    _print_line("Visits a day", (f"{size:,} " for size in SIZES))
    _simulate_causes(rngs[0], kinds, times)
    _simulate_anomalies(rngs[1], move, ceil(1000 * times))
    _simulate_intervals(rngs[2], ceil(20_000 * times))
    _simulate_end_to_end(rngs[3], kinds, ceil(3 * times))


def _print_line(label: str, cells: Iterable[str]) -> None:
    print(f"  {label:<52}{''.join(f'{cell:>10}' for cell in cells)}", flush=True)


def _print_rates(label: str, rates: Iterable[float], minimum: float = 0, maximum: float = 1, digits: int = 0) -> None:
    _print_line(label, (f"{rate:.{digits}%}{' ' if minimum <= rate <= maximum else '*'}" for rate in rates))


def _simulate_causes(rng: Generator, kinds: Kinds, times: float) -> None:
    runs = {size: ceil(count * times) for size, count in zip(SIZES, (45, 24, 6), strict=True)}
    print("explain: the planted cause is the first row (target 90%)")
    _print_line("runs", (f"{count} " for count in runs.values()))
    for name, kind in kinds.items():
        _print_rates(name, (causes.measure_first_row_rate(rng, size, kind, runs[size]) for size in SIZES), minimum=0.9)
    print("explain, with no target")
    for name, kind in list(kinds.items())[:2]:
        _print_rates(
            f"{name}, for 3 of the 7 days",
            (causes.measure_first_row_rate(rng, size, kind, runs[size], 3) for size in SIZES),
        )
    _print_rates(
        "a row, though nothing was planted", (causes.measure_false_cause_rate(rng, size, runs[size]) for size in SIZES)
    )


def _simulate_anomalies(rng: Generator, move: float, runs: int) -> None:
    print(f"anomalies: a moved day is found ({runs:,} runs; target 90% at 500 visits a day)")
    for signed in (move, -move):
        rates = {size: anomalies.measure_detection_rate(rng, size, signed, runs) for size in SIZES}
        cells = (f"{rate:.1%}{'*' if size == 500 and rate < 0.9 else ' '}" for size, rate in rates.items())
        _print_line(f"{signed:+.0%}", cells)
    for noise in (0.02, 0.08):
        rates_by_size = (
            np.mean(
                [
                    anomalies.measure_detection_rate(rng, size, signed, ceil(runs / 10), noise)
                    for signed in (move, -move)
                ]
            )
            for size in SIZES
        )
        _print_rates(f"either way, if ordinary days differ by {noise:.0%}", map(float, rates_by_size))
    print("anomalies: false alarms for each quiet day (target at most 1%)")
    for label, part, more in (
        ("visits", 2, {}),
        ("visits, if ordinary days differ by 8%", 5, {"noise": 0.08}),
        ("visits by hour, all of a day's together", 10, {"granularity": "hour"}),
        ("visits by week, for each week", 2, {"granularity": "week"}),
        *((measure, 20, {"measure": measure}) for measure in ("views", "bounce_percent", "views_per_visit")),
    ):
        alarms = (anomalies.measure_false_alarm_rate(rng, size, ceil(runs / part), **more) for size in SIZES)
        _print_rates(label, alarms, maximum=0.01, digits=2)


def _simulate_intervals(rng: Generator, runs: int) -> None:
    print(f"Conversion intervals hold the truth ({runs:,} runs; target 93% to 97%)")
    covered = zip(*(intervals.measure_coverage(rng, size, runs) for size in SIZES), strict=True)
    for label, rates in zip(("one rate (Wilson)", "a difference (Newcombe)"), covered, strict=True):
        _print_rates(label, rates, 0.93, 0.97, digits=1)


def _simulate_end_to_end(rng: Generator, kinds: Kinds, runs: int) -> None:
    print("From log files, at 500 visits a day")
    with TemporaryDirectory() as directory:
        open_site = partial(open_from_logs, directory=Path(directory))
        first = sum(
            runs * causes.measure_first_row_rate(rng, 500, kind, runs, open_site=open_site) for kind in kinds.values()
        )
        print(f"  the planted cause is first in {first:.0f} of {runs * len(kinds)} runs")
        found, others = anomalies.count_detections_end_to_end(rng, runs, open_site)
    quiet_days = runs * (anomalies.PERIOD_DAYS - 1)
    print(f"  the moved day is found in {found} of {runs} runs, with {others} false alarms in {quiet_days} quiet days")
