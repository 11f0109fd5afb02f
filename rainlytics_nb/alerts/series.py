"""Counts by minute, and the silences between a site's requests. Times are epoch milliseconds."""

import numpy as np
from numpy.typing import ArrayLike

from rainlytics_nb.periods import DAY_MS, HOUR_MS, MINUTE_MS


class MinuteSeries:
    """A sparse series of sums by minute."""

    def __init__(self, minutes: np.ndarray, values: np.ndarray) -> None:
        """`minutes` is sorted, and may repeat."""
        #: The start of each minute whose value is not 0.
        self.minutes = np.unique(minutes[values > 0])
        self._row_minutes, self._totals = minutes, np.cumulative_sum(values, include_initial=True)

    def sum_before(self, times: ArrayLike) -> np.ndarray:
        return self._totals[np.searchsorted(self._row_minutes, times)]

    def sum_windows(self, window_ends: np.ndarray, window_ms: int) -> np.ndarray:
        return self.sum_before(window_ends) - self.sum_before(window_ends - window_ms)

    def count_empty_minutes(self, window_ends: np.ndarray, window_ms: int) -> np.ndarray:
        first, last = np.searchsorted(self.minutes, [window_ends - window_ms, window_ends])
        return window_ms // MINUTE_MS - (last - first)

    def find_gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the end of the gap after each nonzero minute but the last. A gap may be empty."""
        return self.minutes[:-1] + MINUTE_MS, self.minutes[1:]


def estimate_max_silence_minutes(requests: MinuteSeries, end: int) -> int:
    """Return the longest silence that is ordinary for the site: twice the longest of a typical day, up to a day."""
    starts, ends = requests.find_gaps()
    # A gap that began in the last hour may be a late file.
    is_settled = starts < end - HOUR_MS
    ages, lengths = (end - starts[is_settled]) // DAY_MS, (ends - starts)[is_settled]
    daily_maxima = [lengths[ages == age].max() for age in np.unique(ages)]
    # The upper quartile includes a quiet weekend, but not one day's outage.
    return int(min(2 * np.quantile(daily_maxima or [0], 0.75, method="nearest"), DAY_MS)) // MINUTE_MS


def overlaps_unusual_silence(
    requests: MinuteSeries, window_ends: np.ndarray, window_ms: int, max_silence_minutes: int
) -> np.ndarray:
    """Return a mask of the windows that overlap a silence longer than `max_silence_minutes`."""
    starts = requests.minutes + MINUTE_MS
    ends = np.append(requests.minutes[1:], window_ends[-1])[: len(starts)]
    is_unusual = ends - starts > max_silence_minutes * MINUTE_MS
    begun_count = np.searchsorted(starts[is_unusual], window_ends)
    return begun_count > np.searchsorted(ends[is_unusual], window_ends - window_ms, side="right")
