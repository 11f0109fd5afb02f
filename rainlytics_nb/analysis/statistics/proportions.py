"""The confidence interval of the difference between two rates."""

import numpy as np
lazy from scipy.stats import fisher_exact

#: Cochran's rule: the normal approximation is unreliable if a cell's expected count is below this.
_MIN_EXPECTED_COUNT = 5


def compute_newcombe_interval(
    rates: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `rates[0] - rates[1]` and its bounds, from each rate's Wilson interval (Newcombe's method 10)."""
    difference = rates[0] - rates[1]
    below, above = rates - lows, highs - rates
    return difference, difference - np.hypot(below[0], above[1]), difference + np.hypot(above[0], below[1])


def widen_for_small_counts(low: float, high: float, converted: np.ndarray, visitors: np.ndarray) -> tuple[float, float]:
    """Extend the interval to zero if the counts are small and Fisher's exact test is not significant at 5%."""
    if not (low > 0 or high < 0):
        return low, high
    table = np.array([converted, visitors - converted], int)
    if table.sum(axis=0).min() * table.sum(axis=1).min() / table.sum() >= _MIN_EXPECTED_COUNT:
        return low, high
    return (low, high) if fisher_exact(table).pvalue < 0.05 else (min(low, 0), max(high, 0))
