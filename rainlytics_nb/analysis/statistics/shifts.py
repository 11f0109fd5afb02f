"""Tests whether each value of a dimension changed between two periods more than the rest of the site did.

The inputs are arrays of sums. Their last two axes are the period (previous, current) and the statistic (the number
of units, which are visits or visitors; the total of their contributions; and the sum of squares of those).
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import xlogy

UNITS, TOTAL, SQUARES = range(3)
#: The median absolute deviation of a standard normal variable.
NORMAL_MAD = 0.6745

#: Even on a large site, a value's count and rate vary this much relative to the rest without a specific cause.
_MIN_COUNT_DRIFT, _MIN_RATE_DRIFT = 0.05, 0.02
_CANDIDATE_DRIFTS = np.geomspace(_MIN_COUNT_DRIFT, 1, 40)
_MIN_VALUES_FOR_DRIFT = 8
#: The mean of fewer visits is too skewed for a normal test.
_MIN_UNITS_FOR_RATE = 15


@dataclass(frozen=True)
class Shifts:
    """Arrays with an element for each value."""

    #: The value's contribution to the site's change, beyond changing as the rest did.
    excess: np.ndarray
    #: The z-score against sampling error. The highest is the most likely single cause.
    score: np.ndarray
    #: The z-score against both sampling error and normal drift.
    adjusted_score: np.ndarray
    #: The size of the value's own change, relative to its level.
    relative_change: np.ndarray


def compute_count_shifts(value_sums: np.ndarray, site_sums: np.ndarray) -> Shifts:
    """Run a likelihood-ratio test of each value's share, with Rao and Scott's correction for clustering."""
    totals = value_sums[..., TOTAL].clip(0)
    rest = (site_sums[..., TOTAL] - value_sums[..., TOTAL]).clip(0)
    table = np.stack([totals, rest], axis=1)
    row_totals, period_totals = table.sum(axis=2), table.sum(axis=1)
    period_shares = _divide_or_zero(period_totals, period_totals.sum(axis=1, keepdims=True))
    expected = row_totals[:, :, None] * period_shares[:, None, :]
    deviance = 2 * xlogy(table, _divide_or_zero(table, expected)).sum(axis=(1, 2))

    share = _divide_or_zero(row_totals[:, 0], row_totals.sum(axis=1))
    dispersion = (1 - share) * _get_dispersion(value_sums) + share * _get_dispersion(site_sums)
    score = np.sqrt(_divide_or_zero(deviance.clip(0), dispersion))
    # A pseudocount of half a visit gives a finite log ratio to a value that appeared or disappeared.
    smoothed = table + np.where(dispersion > 0, dispersion, 1)[:, None, None] / 2
    log_ratios = np.diff(np.log(smoothed), axis=2)[..., 0]
    drift = _estimate_drift(log_ratios[:, 0], dispersion * (1 / smoothed[:, 0]).sum(axis=1))
    adjusted_score = _combine_scores(score, np.abs(log_ratios[:, 0] - log_ratios[:, 1]) / drift)
    rest_growth = np.where(rest[:, 0] > 0, _divide_or_zero(rest[:, 1], rest[:, 0]), 1)
    excess = value_sums[:, 1, TOTAL] - rest_growth * value_sums[:, 0, TOTAL]
    return Shifts(excess, score, adjusted_score, _divide_or_zero(np.abs(totals[:, 1] - totals[:, 0]), row_totals[:, 0]))


def compute_rate_shifts(value_sums: np.ndarray, site_sums: np.ndarray) -> Shifts:
    """Test for a change in each value's own rate, and for a change in its share while its rate is unlike the rest's."""
    rest_sums = (site_sums - value_sums).clip(0)
    mix_effect, rate_effect = compute_rate_effects(value_sums, site_sums)
    means, rest_means = _get_means(value_sums), _get_means(rest_sums)
    share = _divide_or_zero(value_sums[..., UNITS], site_sums[..., UNITS]).mean(axis=1)
    excess_change = np.diff(means - rest_means)[:, 0]
    drift_variance = (_MIN_RATE_DRIFT * _get_means(site_sums).mean()) ** 2
    groups, site_variance = np.stack([value_sums, rest_sums]), _get_variance(site_sums)
    variance = _divide_or_zero(np.maximum(_get_variance(groups), site_variance), groups[..., UNITS]).sum(axis=(0, 2))
    is_testable = groups[..., UNITS].min(axis=(0, 2)) >= _MIN_UNITS_FOR_RATE
    rate_score = is_testable * _divide_or_zero(np.abs(excess_change), np.sqrt(variance))
    adjusted_rate_score = is_testable * _divide_or_zero(np.abs(excess_change), np.sqrt(variance + drift_variance))

    visits = compute_count_shifts(value_sums[..., [UNITS] * 3], site_sums[..., [UNITS] * 3])
    difference_variance = site_variance.mean() * _divide_or_zero(1, groups[..., UNITS].sum(axis=2)).sum(axis=0)
    difference_score = _divide_or_zero(np.abs(means - rest_means).mean(axis=1), np.sqrt(difference_variance))
    mix_score = _combine_scores(visits.score, difference_score)
    relative_rate_change = _divide_or_zero(np.abs(rate_effect), share * means.mean(axis=1))
    return Shifts(
        mix_effect + is_testable * share * excess_change,
        np.hypot(rate_score, mix_score),
        np.maximum(adjusted_rate_score, np.minimum(visits.adjusted_score, difference_score)),
        np.where(rate_score > mix_score, relative_rate_change, visits.relative_change),
    )


def compute_rate_effects(value_sums: np.ndarray, site_sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the effects of each value's share and of its own rate on the site's rate (Kitagawa's decomposition).

    The two effects, plus the change in the rest's rate weighted by the rest's share, equal the site's change.
    """
    shares, means = _divide_or_zero(value_sums[..., UNITS], site_sums[..., UNITS]), _get_means(value_sums)
    difference = (means - _get_means((site_sums - value_sums).clip(0))).mean(axis=1)
    return np.diff(shares)[:, 0] * difference, shares.mean(axis=1) * np.diff(means)[:, 0]


def _estimate_drift(log_ratios: np.ndarray, variance: np.ndarray) -> float:
    """Return the smallest drift that explains the spread of `log_ratios` among a dimension's values."""
    is_informative = (variance > 0) & (variance < 0.5)
    if is_informative.sum() < _MIN_VALUES_FOR_DRIFT:
        return _MIN_COUNT_DRIFT
    log_ratios, variance = log_ratios[is_informative], variance[is_informative]
    deviations = np.abs(log_ratios - np.median(log_ratios)) / np.sqrt(variance + _CANDIDATE_DRIFTS[:, None] ** 2)
    # The median of a few values is often high by chance, so the threshold has a margin.
    is_sufficient = np.median(deviations, axis=1) <= NORMAL_MAD * (1 + 1 / np.sqrt(len(log_ratios)))
    return float(_CANDIDATE_DRIFTS[is_sufficient.argmax() if is_sufficient.any() else -1])


def _combine_scores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the z-score against two sources of error, given the z-score against each. It is lower than both."""
    return _divide_or_zero(first * second, np.hypot(first, second))


def _get_dispersion(sums: np.ndarray) -> np.ndarray:
    """Return the variance of a total divided by the total. It is 1 if each unit contributes 1."""
    return _divide_or_zero(sums[..., SQUARES].sum(axis=-1), np.abs(sums[..., TOTAL]).sum(axis=-1))


def _get_means(sums: np.ndarray) -> np.ndarray:
    """A period without units gets the other's mean, so that a value's appearance or loss is a pure mix effect."""
    means = _divide_or_zero(sums[..., TOTAL], sums[..., UNITS])
    return np.where(sums[..., UNITS] > 0, means, means[..., ::-1])


def _get_variance(sums: np.ndarray) -> np.ndarray:
    return (_divide_or_zero(sums[..., SQUARES], sums[..., UNITS]) - _get_means(sums) ** 2).clip(0)


def _divide_or_zero(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or 0 where `denominator` is not positive."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), 0)
