import numpy as np
import pytest
from scipy import stats

from rainlytics_nb.analysis.statistics.shifts import compute_count_shifts, compute_rate_effects


def make_sums(previous, current, contribution=1):
    """Return the sums for visits that each add `contribution` to the total."""
    return np.array([previous, current], float).T[..., None] * [1, contribution, contribution**2]


def compute_shifts(values):
    return compute_count_shifts(values, values.sum(axis=0))


def test_the_score_is_the_root_of_the_g_statistic():
    table = [[100, 60], [900, 950]]
    g_statistic = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert compute_shifts(make_sums([100, 900], [60, 950])).score[0] == pytest.approx(np.sqrt(g_statistic))


def test_more_views_per_visit_do_not_raise_the_score():
    single, clustered = (compute_shifts(make_sums([100, 900], [60, 950], contribution)) for contribution in (1, 10))
    assert clustered.score == pytest.approx(single.score)
    assert clustered.excess == pytest.approx(10 * single.excess)


def test_the_adjusted_score_is_lower_when_all_values_vary():
    previous = np.full(21, 10_000)
    stable, volatile = (np.append(14_000, 10_000 * np.exp(np.linspace(-spread, spread, 20))) for spread in (0.02, 0.5))
    assert compute_shifts(make_sums(previous, stable)).adjusted_score[0] > 5
    assert compute_shifts(make_sums(previous, volatile)).adjusted_score[0] < 2


def test_mix_rate_and_remainder_effects_sum_to_the_change():
    value, rest = np.array([[100, 30, 30], [400, 240, 240]]), np.array([[300, 60, 60], [100, 25, 25]])
    (mix,), (rate,) = compute_rate_effects(value[None], value + rest)
    assert mix + rate + (0.75 + 0.2) / 2 * (0.25 - 0.2) == pytest.approx(265 / 500 - 90 / 400)
