"""How often conversion intervals contain the true rate, on simulated counts."""

import numpy as np
from numpy.random import Generator

from rainlytics_nb.analysis.conversion_comparison import compute_rate_intervals
from rainlytics_nb.analysis.statistics.proportions import compute_newcombe_interval, widen_for_small_counts


def measure_coverage(rng: Generator, size: int, runs: int) -> tuple[float, float]:
    """For a week's visitors in two unequal groups: how often the intervals contain the rate and the difference."""
    share = rng.uniform(0.2, 0.8, runs)
    visitors = rng.poisson(7 * 0.8 * size * np.stack([share, 1 - share]))
    truth = rng.uniform(0.01, 0.1, runs) * np.stack([np.ones(runs), rng.uniform(0.5, 1.5, runs)])
    converted = rng.binomial(visitors, truth)
    rates, lows, highs = compute_rate_intervals(converted, visitors)
    _, *ends = compute_newcombe_interval(rates, lows, highs)
    low, high = np.transpose([widen_for_small_counts(*run) for run in zip(*ends, converted.T, visitors.T, strict=True)])
    percent = 100 * truth
    gap = percent[0] - percent[1]
    return float(np.mean((lows <= percent) & (percent <= highs))), float(np.mean((low <= gap) & (gap <= high)))
