"""The prediction interval of each bucket of a series, estimated from the other buckets.

    expected = exposure * level * seasonality        variance = dispersion * expected + overdispersion * expected ** 2

The level is estimated from the weeks before the bucket, and extrapolated by the series' growth. Every average omits
the bucket itself and any outliers, so a spike neither masks itself nor raises the expected values after it.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from scipy import stats

from rainlytics_nb.analysis.statistics.shifts import NORMAL_MAD

type SeriesKind = Literal["count", "amount", "percent", "mean"]

#: The probability that a normal day, or week, is reported as an anomaly.
FALSE_ALARM_RATE = 0.007
#: With fewer visits, a single long one dominates the mean.
_MIN_UNITS_FOR_MEAN = 10
_ITERATIONS = 3
#: The distance from the median, in standard deviations, beyond which a bucket is an outlier.
_OUTLIER_THRESHOLD = 3.2
#: The variance of a standard normal variable that is truncated at `_OUTLIER_THRESHOLD`.
_TRUNCATED_VARIANCE = 0.985
_INITIAL_OVERDISPERSION, _MIN_OVERDISPERSION = 0.3**2, 0.015**2


@dataclass(frozen=True)
class BandSettings:
    #: The number of days before the period to read, if the logs cover them.
    history_days: int
    #: The number of complete buckets that a band requires.
    min_buckets: int
    #: The number of days, or weeks, in which a series must have a positive exposure.
    min_blocks: int
    #: The probability of a false alarm in one bucket.
    false_alarm_rate: float


BAND_SETTINGS = {
    "hour": BandSettings(42, 21 * 24, 14, FALSE_ALARM_RATE / 24),
    "day": BandSettings(84, 21, 14, FALSE_ALARM_RATE),
    "week": BandSettings(182, 8, 6, FALSE_ALARM_RATE),
}


@dataclass(frozen=True)
class Seasonality:
    #: Each bucket's index in the cycle, such as its weekday.
    slots: np.ndarray
    #: The prior standard deviation of a slot's factor. A factor with little data shrinks toward 1.
    prior_deviation: float


@dataclass(frozen=True)
class TimeModel:
    #: The index of each bucket's block, which is its day or its week. The level is constant within a block.
    blocks: np.ndarray
    #: The number of blocks from which a level is estimated, and across which growth is measured.
    level_window: int
    growth_lag: int
    seasonalities: tuple[Seasonality, ...] = ()


@dataclass(frozen=True)
class BucketSeries:
    """For each bucket: its number of visits or visitors, and the total and sum of squares of their contributions."""

    units: np.ndarray
    totals: np.ndarray
    squares: np.ndarray
    #: Each bucket's length relative to a normal one. 0 excludes a bucket from both fitting and evaluation.
    lengths: np.ndarray


@dataclass(frozen=True)
class Band:
    """Each array is NaN for a bucket that is not evaluated."""

    expected: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def excludes(self, observed: np.ndarray) -> np.ndarray:
        return (observed.clip(0) < self.low) | (observed > self.high)


@dataclass(frozen=True)
class _NoiseModel:
    dispersion: float
    overdispersion: float

    def get_precision(self, expected: np.ndarray) -> np.ndarray:
        """Return the inverse of the variance of `total / expected`."""
        return expected / (self.dispersion + self.overdispersion * expected)

    def get_distance(self, totals: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return standard deviations after the Anscombe transform, which makes small counts nearly normal."""
        offset = 3 / 8 * self.dispersion
        difference = np.sqrt(totals + offset) - np.sqrt(expected + offset)
        return 2 * np.abs(difference) / np.sqrt(self.dispersion + self.overdispersion * expected)


def build_time_model(granularity: str, starts: np.ndarray) -> TimeModel:
    """`starts` has each bucket's local start, as a naive datetime."""
    if granularity == "week":
        return TimeModel(np.arange(len(starts)), level_window=7, growth_lag=3)
    days, hours = np.divmod(starts.astype("datetime64[h]").astype(np.int64), 24)
    seasonalities = [Seasonality(days % 7, 1)]
    if granularity == "hour":
        seasonalities = [Seasonality(hours, 1), *seasonalities, Seasonality(days % 7 * 24 + hours, 0.2)]
    return TimeModel(days - days[0], level_window=21, growth_lag=14, seasonalities=tuple(seasonalities))


def get_exposure(series: BucketSeries, kind: SeriesKind) -> np.ndarray:
    """Return what each bucket's total is proportional to: its length or its visits. 0 excludes the bucket."""
    if kind in ("count", "amount"):
        return series.lengths
    return series.units * (series.lengths > 0) * (series.units >= (_MIN_UNITS_FOR_MEAN if kind == "mean" else 1))


def compute_band(series: BucketSeries, kind: SeriesKind, time_model: TimeModel, false_alarm_rate: float) -> Band:
    """Return a band that excludes a normal bucket with the probability `false_alarm_rate`."""
    exposure = get_exposure(series, kind)
    is_evaluated = exposure > 0
    units, totals, squares = (sums[is_evaluated] for sums in (series.units, series.totals, series.squares))
    dispersion = _estimate_dispersion(units, totals, squares, kind)
    expected, variance, sample_size = _fit_model(series.totals, exposure, dispersion, time_model)
    expected, variance = expected[is_evaluated], variance[is_evaluated]
    # The variance is an estimate, so the tail probability comes from Student's t distribution.
    tail = stats.norm.sf(stats.t.isf(false_alarm_rate / 2, max(sample_size - 1, 3)))
    quantiles = np.array([[tail], [1 - tail]])

    band = np.full((3, len(exposure)), np.nan)
    if kind == "percent":
        band[:, is_evaluated] = _compute_percent_band(expected, variance, units, quantiles)
    elif kind == "mean":
        band[:, is_evaluated] = _compute_mean_band(expected, variance, quantiles) / units
    else:
        # An amount is modelled as a count of typical contributions.
        is_positive = totals > 0
        step = np.median(totals[is_positive] / units[is_positive]) if kind == "amount" and is_positive.any() else 1
        band[:, is_evaluated] = step * _compute_count_band(expected / step, variance / step**2, quantiles)
    return Band(band[0], np.minimum(band[0], band[1]), np.maximum(band[0], band[2]))


def _compute_count_band(expected: np.ndarray, variance: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    probability = (expected / variance).clip(max=0.999)
    return np.vstack([expected, stats.nbinom.ppf(quantiles, expected * probability / (1 - probability), probability)])


def _compute_mean_band(expected: np.ndarray, variance: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    log_variance = np.log1p(variance / expected**2)
    bounds = stats.lognorm.ppf(quantiles, np.sqrt(log_variance), scale=expected * np.exp(-log_variance / 2))
    return np.vstack([expected, bounds])


def _compute_percent_band(
    expected: np.ndarray, variance: np.ndarray, visits: np.ndarray, quantiles: np.ndarray
) -> np.ndarray:
    """Use a binomial distribution, with the number of independent visits that would have this `variance`."""
    share = (expected / 100 / visits).clip(0.005, 0.995)
    effective_size = np.floor(share * (1 - share) * (100 * visits) ** 2 / variance).clip(1, visits)
    bounds = stats.binom.ppf(quantiles, effective_size, share) / effective_size
    return 100 * np.vstack([(expected / 100 / visits).clip(0, 1), bounds])


def _estimate_dispersion(units: np.ndarray, totals: np.ndarray, squares: np.ndarray, kind: SeriesKind) -> float:
    """Return the sampling variance of a total divided by the total."""
    is_positive = totals > 0
    if not is_positive.any():
        return 100 if kind == "percent" else 1
    ratios = squares[is_positive] / totals[is_positive]
    # Clip the ratios, so that one scraper's very long visit doesn't widen every bucket's band.
    dispersion = np.average(ratios.clip(max=3 * np.quantile(ratios, 0.9, method="lower")), weights=units[is_positive])
    mean = min(totals.sum() / units.sum(), np.median(totals[is_positive] / units[is_positive]))
    return float(dispersion if kind in ("count", "amount") else max(dispersion - mean, 0.02 * mean))


def _fit_model(
    totals: np.ndarray, exposure: np.ndarray, dispersion: float, time_model: TimeModel
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return each bucket's expected total and variance, and the number of buckets behind the variance."""
    totals = np.where(exposure > 0, totals.clip(0), 0)
    noise, factors = _NoiseModel(dispersion, _INITIAL_OVERDISPERSION), np.ones(len(totals))
    for _ in range(_ITERATIONS):
        level, fit_variance = _estimate_level(totals, exposure * factors, noise, time_model)
        factors, is_inlier = np.ones(len(totals)), exposure > 0
        for seasonality in time_model.seasonalities:
            base = exposure * level * factors * is_inlier
            factor, factor_variance, in_outlier_day = _estimate_seasonal_factor(
                totals * is_inlier, base, noise, seasonality, time_model.blocks
            )
            is_inlier &= ~in_outlier_day
            factors, fit_variance = factors * factor, fit_variance + factor_variance
        expected = exposure * level * factors
        noise, sample_size = _estimate_noise(totals, expected, fit_variance, dispersion)
    return expected, dispersion * expected + (noise.overdispersion + fit_variance) * expected**2, sample_size


def _estimate_level(
    totals: np.ndarray, base: np.ndarray, noise: _NoiseModel, time_model: TimeModel
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bucket's level, and the relative variance of that estimate."""
    sums, bases = np.bincount(time_model.blocks, totals), np.bincount(time_model.blocks, base)
    growth = _estimate_growth(sums, bases, noise, time_model.growth_lag)
    blocks = np.flatnonzero(bases > 0)
    window = min(time_model.level_window, len(blocks) - 1)
    # The first blocks have too few predecessors, so their windows include later blocks.
    positions = np.arange(len(blocks))[:, None]
    neighbours = (positions - window).clip(0) + np.arange(window)
    neighbours = blocks[neighbours + (neighbours >= positions)]
    sums, bases = sums[neighbours], bases[neighbours] * np.exp(growth * (neighbours - blocks[:, None]))

    distance = noise.get_distance(sums, np.median(sums / bases, axis=1, keepdims=True) * bases)
    # Just after a step change, the median of an even number of blocks can be far from all of them.
    is_inlier = distance <= np.maximum(_OUTLIER_THRESHOLD, distance.min(axis=1, keepdims=True))
    # A window without traffic gets a pseudocount of half a unit.
    level = np.maximum((sums * is_inlier).sum(axis=1), noise.dispersion / 2) / (bases * is_inlier).sum(axis=1)
    variance = 1 / (noise.get_precision(level[:, None] * bases) * is_inlier).sum(axis=1)
    indices = np.searchsorted(blocks, time_model.blocks).clip(max=len(blocks) - 1)
    return level[indices], variance[indices]


def _estimate_growth(sums: np.ndarray, bases: np.ndarray, noise: _NoiseModel, lag: int) -> float:
    """Return the typical change in log level per block. Few pairs span a step change, so they are outliers."""
    log_levels = np.log((sums + noise.dispersion / 2) / np.where(bases > 0, bases, np.nan))
    changes = log_levels[lag:] - log_levels[:-lag]
    changes = changes[~np.isnan(changes)]
    if not len(changes):
        return 0
    deviations = np.abs(changes - np.median(changes))
    return float(changes[deviations <= _OUTLIER_THRESHOLD * np.median(deviations) / NORMAL_MAD].mean() / lag)


def _estimate_seasonal_factor(
    totals: np.ndarray, base: np.ndarray, noise: _NoiseModel, seasonality: Seasonality, blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each bucket's factor, estimated from the other buckets in its slot, and the factor's relative variance.

    The third array marks the hours of days that are outliers for their weekday. Finer seasonalities must omit them.
    """
    slots, slot_count, has_base = seasonality.slots, seasonality.slots.max() + 1, base > 0
    # Pool a weekday's hours by day. On a sparse site the hourly median is 0, so an empty hour is never an outlier.
    _, first_buckets, pools = np.unique(blocks * slot_count + slots, return_index=True, return_inverse=True)
    sums, bases = np.bincount(pools, totals), np.bincount(pools, base)
    is_used = bases > 0
    median = _compute_medians(sums[is_used] / bases[is_used], slots[first_buckets][is_used], slot_count)[slots]
    is_pooled = np.bincount(pools)[pools] > 1
    in_outlier_day = is_pooled & (noise.get_distance(sums[pools], median * bases[pools]) > _OUTLIER_THRESHOLD)
    is_inlier = has_base & ~in_outlier_day & (noise.get_distance(totals, median * base) <= _OUTLIER_THRESHOLD)
    weights = is_inlier * base / (noise.dispersion + noise.overdispersion * median * base)

    def sum_others_with_prior(values: np.ndarray) -> np.ndarray:
        return (np.bincount(slots, values)[slots] - values).clip(0) + seasonality.prior_deviation**-2

    precision = sum_others_with_prior(weights * (totals / np.where(has_base, base, 1)))
    return precision / sum_others_with_prior(weights), 1 / precision, in_outlier_day


def _compute_medians(values: np.ndarray, slots: np.ndarray, slot_count: int) -> np.ndarray:
    sorted_values = np.append(values[np.lexsort((values, slots))], 1)
    sizes = np.bincount(slots, minlength=slot_count)
    starts = sizes.cumsum() - sizes
    return (sorted_values[starts + (sizes - 1) // 2] + sorted_values[starts + sizes // 2]) / 2


def _estimate_noise(
    totals: np.ndarray, expected: np.ndarray, fit_variance: np.ndarray, dispersion: float
) -> tuple[_NoiseModel, int]:
    """Estimate the overdispersion from the median residual, then refine it on the inliers. Also return their count."""
    totals, fit_variance, expected = (values[expected > 0] for values in (totals, fit_variance, expected))
    sampling_variance = dispersion / expected + fit_variance
    residuals = 2 * (np.sqrt(totals / expected) - 1) / NORMAL_MAD
    overdispersion = max(float(np.median(residuals**2 - sampling_variance)), _MIN_OVERDISPERSION)
    excess_variance = (totals / expected - 1) ** 2 / _TRUNCATED_VARIANCE - sampling_variance
    for _ in range(3):
        noise = _NoiseModel(dispersion, overdispersion + float(np.median(fit_variance)))
        is_inlier = noise.get_distance(totals, expected) <= _OUTLIER_THRESHOLD
        if not is_inlier.any():
            break
        weights = is_inlier / (sampling_variance + overdispersion) ** 2
        overdispersion = max(float(np.average(excess_variance, weights=weights)), _MIN_OVERDISPERSION)
    return _NoiseModel(dispersion, overdispersion), int(is_inlier.sum())
