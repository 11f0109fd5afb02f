import numpy as np
import pandas as pd
import pytest

from rainlytics_nb.analysis.statistics.bands import FALSE_ALARM_RATE, BucketSeries, build_time_model, compute_band

DAYS = np.arange(112)
TIME_MODEL = build_time_model("day", pd.date_range("2026-01-05", periods=len(DAYS)).to_numpy())
WEEKDAY_FACTORS = np.where(DAYS % 7 < 5, 1, 0.5)


def compute_count_band(counts, lengths=None):
    counts = np.asarray(counts, float)
    return compute_band(
        BucketSeries(counts, counts, counts, np.ones(len(DAYS)) if lengths is None else lengths),
        "count",
        TIME_MODEL,
        FALSE_ALARM_RATE,
    )


def find_anomalies(counts):
    return np.flatnonzero(compute_count_band(counts).excludes(counts)).tolist()


def test_fast_growth_and_weekends_are_expected():
    counts = (500 * WEEKDAY_FACTORS * 1.02**DAYS).round()
    assert compute_count_band(counts).expected == pytest.approx(counts, rel=0.02)


def test_large_spikes_mask_neither_themselves_nor_a_small_drop():
    counts = 1000 * WEEKDAY_FACTORS
    counts[[0, 70, 71, 77, 111]] *= 100
    counts[84] *= 0.8
    assert find_anomalies(counts) == [0, 70, 71, 77, 84, 111]


def test_a_step_change_is_anomalous_until_it_becomes_the_level():
    assert find_anomalies(1000 * WEEKDAY_FACTORS * np.where(DAYS < 70, 1, 3)) == list(range(70, 81))


def test_small_counts_get_a_relatively_wide_band():
    small, large = (compute_count_band(np.full(len(DAYS), size)) for size in (2, 2000))
    assert (small.low[-1], large.low[-1] > 1800) == (0, True)
    assert small.high[-1] >= 6


def test_an_all_zero_series_flags_only_a_large_count():
    assert find_anomalies(np.where(DAYS == 100, 1, 0)) == []
    assert find_anomalies(np.where(DAYS == 100, 12, 0)) == [100]


def test_excluded_buckets_are_neither_evaluated_nor_fitted():
    lengths = ((DAYS < 80) | (DAYS > 105)) * 1.0
    band = compute_count_band(300 * lengths, lengths)
    assert np.isnan(band.expected[80:106]).all()
    assert band.expected[106:] == pytest.approx(300, rel=0.01)


@pytest.mark.parametrize("size", [0.3, 5, 500, 50_000])
def test_false_alarms_are_rare_at_any_size(size):
    rng = np.random.default_rng(0)
    alarm_count = sum(
        len(find_anomalies(rng.poisson(size * WEEKDAY_FACTORS * rng.lognormal(0, 0.1, len(DAYS))))) for _ in range(60)
    )
    assert alarm_count / 60 / len(DAYS) < 0.01


@pytest.mark.parametrize("weeks", [3, 6])
def test_one_empty_day_on_a_sparse_site_does_not_lower_its_weekdays_other_hours(weeks):
    hours = pd.date_range("2026-01-05", periods=weeks * 7 * 24, freq="h")
    time_model = build_time_model("hour", hours.to_numpy())
    means = np.where(hours.hour < 11, 0.1, 5)
    is_outage, is_later_monday = hours < "2026-01-06", (hours.day_of_week == 0) & (hours >= "2026-01-06")
    rng, expected, observed, alarm_count = np.random.default_rng(0), 0, 0, 0
    for _ in range(20):
        counts = rng.poisson(means) * ~is_outage * 1.0
        band = compute_band(
            BucketSeries(counts, counts, counts, np.ones(len(hours))), "count", time_model, FALSE_ALARM_RATE / 24
        )
        expected += band.expected[is_later_monday].sum()
        observed += counts[is_later_monday].sum()
        alarm_count += band.excludes(counts)[is_later_monday].sum()
    assert expected == pytest.approx(observed, rel=0.03)
    assert alarm_count <= 1
