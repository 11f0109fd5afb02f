"""The detection rate and the false alarm rate of `anomalies`."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.simulations.traffic import (
    DAILY_NOISE,
    START,
    Audience,
    draw_daily_means,
    draw_hourly_means,
    draw_visit_lengths,
    expand_to_views,
)
from rainlytics_nb.analysis.statistics.bands import BAND_SETTINGS, BucketSeries, build_time_model, compute_band
from rainlytics_nb.site import Site

#: The period asked about is the last four weeks.
PERIOD_DAYS = 28
_DAYS = PERIOD_DAYS + BAND_SETTINGS["day"].history_days
_STEPS = {"hour": "h", "day": "D", "week": "7D"}


def _detect_anomalies(
    rng: Generator, means: np.ndarray, granularity: str = "day", measure: str = "visits"
) -> np.ndarray:
    """The functions behind `anomalies`, on counts as its query would give them."""
    visits = rng.poisson(means)
    totals = squares = visits.astype(float)
    if measure != "visits":
        lengths = draw_visit_lengths(rng, visits.sum())
        amounts = 100.0 * (lengths == 1) if measure == "bounce_percent" else lengths
        bucket = np.arange(len(visits)).repeat(visits)
        totals, squares = (np.bincount(bucket, amounts**power, len(visits)) for power in (1, 2))
    kind = {"bounce_percent": "percent", "views_per_visit": "mean"}.get(measure, "count")
    starts = pd.date_range(pd.Timestamp(START, unit="ms"), periods=len(means), freq=_STEPS[granularity])
    clock = build_time_model(granularity, starts.to_numpy())
    found = compute_band(
        BucketSeries(visits, totals, squares, np.ones(len(means))),
        kind,
        clock,
        BAND_SETTINGS[granularity].false_alarm_rate,
    )
    return found.excludes(totals if kind == "count" else totals / visits.clip(1))


def _inject_daily_change(rng: Generator, size: int, move: float, noise: float) -> tuple[np.ndarray, int]:
    means, day = draw_daily_means(rng, size, _DAYS, noise), _DAYS - 1 - int(rng.integers(PERIOD_DAYS))
    means[day] *= 1 + move
    return means, day


def measure_detection_rate(rng: Generator, size: int, move: float, runs: int, noise: float = DAILY_NOISE) -> float:
    sites = (_inject_daily_change(rng, size, move, noise) for _ in range(runs))
    return float(np.mean([_detect_anomalies(rng, means)[day] for means, day in sites]))


def measure_false_alarm_rate(
    rng: Generator, size: int, runs: int, granularity: str = "day", measure: str = "visits", noise: float = DAILY_NOISE
) -> float:
    """For each quiet day, or by week for each quiet week."""
    count = 0
    for _ in range(runs):
        days = draw_daily_means(rng, size, PERIOD_DAYS + BAND_SETTINGS[granularity].history_days, noise)
        means = draw_hourly_means(rng, days) if granularity == "hour" else days
        means = days.reshape(-1, 7).sum(axis=1) if granularity == "week" else means
        count += _detect_anomalies(rng, means, granularity, measure)[-len(means) * PERIOD_DAYS // len(days) :].sum()
    return count / runs / (PERIOD_DAYS / 7 if granularity == "week" else PERIOD_DAYS)


def count_detections_end_to_end(
    rng: Generator, runs: int, open_site: Callable[[pd.DataFrame], Site]
) -> tuple[int, int]:
    """At 500 visits a day: how many days that moved by 30% are found, and how many others are flagged."""
    found = others = 0
    for run in range(runs):
        means, day = _inject_daily_change(rng, 500, (0.3, -0.3)[run % 2], DAILY_NOISE)
        dates = pd.date_range(pd.Timestamp(START, unit="ms"), periods=_DAYS)
        site = open_site(expand_to_views(rng, Audience(rng).visits(means))).during(dates[-PERIOD_DAYS], dates[-1])
        is_planted = site.anomalies("visits")["period"] == dates[day]
        found, others = found + is_planted.sum(), others + (~is_planted).sum()
    return int(found), int(others)
