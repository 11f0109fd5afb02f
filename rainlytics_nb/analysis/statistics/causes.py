"""A greedy search for the causes of a change: select the most likely value, exclude its traffic, and repeat.

A cell is one combination of a value from every dimension, in one period. Cells record how the dimensions overlap.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from rainlytics_nb.analysis.statistics.shifts import TOTAL, UNITS, Shifts, compute_count_shifts, compute_rate_shifts

#: The maximum probability of reporting any cause on a site where nothing changed.
_FAMILY_ERROR_RATE = 0.05
#: A cause must change the site's measure by at least this fraction.
_MIN_RELATIVE_EFFECT = 0.01
_MAX_CAUSES = 10
_MAX_ALTERNATIVES = 5
#: An alternative replaces the best value only if excluding it leaves less than this fraction of that value's excess.
_MAX_RESIDUAL_FRACTION = 0.25
#: Values with fewer units can't be significant, so they don't count as tests in the Bonferroni correction.
_MIN_UNITS = 5
#: The relative rounding error below which a difference of sums is zero.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class DimensionSums:
    #: The sums of each of the dimension's values, in the shape that `shifts` describes.
    values: np.ndarray
    #: The index of each cell's value, or -1.
    cells: np.ndarray
    #: The index of the value with which each cell's visits began. A page's visits continue to other pages.
    entry_values: np.ndarray


@dataclass(frozen=True)
class CauseInput:
    site_sums: np.ndarray
    dimensions: Sequence[DimensionSums]
    #: Each cell's period (0 is previous, 1 is current), and its three sums.
    periods: np.ndarray
    sums: np.ndarray
    is_rate: bool


class ValueIndex(NamedTuple):
    dimension: int
    value: int


@dataclass(frozen=True)
class Cause:
    value_index: ValueIndex
    excess: float
    score: float
    #: Values of other dimensions that are significant mostly because of this cause.
    correlated_values: tuple[ValueIndex, ...]


def sum_by_slot(slots: np.ndarray, sums: Iterable[np.ndarray], count: int) -> np.ndarray:
    """Return the sums of each of `count` values. A row's slot is `2 * (value + 1) + period`; value -1 is dropped."""
    return np.stack([np.bincount(slots, weights, 2 * count + 2) for weights in sums], axis=-1).reshape(-1, 2, 3)[1:]


def find_causes(data: CauseInput) -> list[Cause]:
    """Return the causes. Each is tested on the traffic that remains after excluding the earlier ones."""
    search = _CauseSearch(data)
    state = search.build_initial_state()
    causes: list[Cause] = []
    while state.significant and len(causes) < _MAX_CAUSES:
        index, next_state = search.select_cause(state)
        strongest_by_dimension: dict[int, ValueIndex] = {}
        for other in state.significant:
            if _is_correlated(other, index, state, next_state):
                strongest_by_dimension.setdefault(other.dimension, other)
        correlated = tuple(strongest_by_dimension.values())
        causes.append(Cause(index, state.get_excess(index), state.get_score(index), correlated))
        # A correlated value's remaining excess has the same cause, so it is excluded without being reported.
        for other in correlated:
            if other in next_state.significant and _get_residual_fraction(other, state, next_state) > 0:
                next_state = search.exclude_value(other, next_state)
        state = next_state
    return causes


@dataclass(frozen=True)
class _SearchState:
    """The test results for the cells that have not been excluded."""

    cell_mask: np.ndarray
    #: The sums of those cells for the site, and then for each dimension's values.
    sums: list[np.ndarray]
    shifts: list[Shifts]
    #: The significant values, in descending order of score.
    significant: list[ValueIndex]

    def get_excess(self, index: ValueIndex) -> float:
        return float(self.shifts[index.dimension].excess[index.value])

    def get_score(self, index: ValueIndex) -> float:
        return float(self.shifts[index.dimension].score[index.value])

    def get_relative_change(self, index: ValueIndex) -> float:
        return float(self.shifts[index.dimension].relative_change[index.value])

    def has_own_change(self, index: ValueIndex) -> bool:
        """Return True if `index` is significant, and no value of its dimension changed more in the other direction."""
        return index in self.significant and not any(
            self.get_excess(other) * self.get_excess(index) < 0
            and self.get_relative_change(other) > self.get_relative_change(index)
            for other in self.significant
            if other.dimension == index.dimension
        )


def _get_residual_fraction(index: ValueIndex, before: _SearchState, after: _SearchState) -> float:
    """Return the fraction of a value's excess in `before` that remains in `after`."""
    return after.get_excess(index) / before.get_excess(index)


def _is_correlated(other: ValueIndex, cause: ValueIndex, before: _SearchState, after: _SearchState) -> bool:
    has_same_sign = before.get_excess(other) * before.get_excess(cause) > 0
    return other.dimension != cause.dimension and has_same_sign and _get_residual_fraction(other, before, after) < 0.5


class _CauseSearch:
    def __init__(self, data: CauseInput) -> None:
        self._data = data
        # The site is treated as a first dimension with one value.
        self._group_sums = [data.site_sums[None], *(dimension.values for dimension in data.dimensions)]
        cell_values = [np.zeros(len(data.periods), int), *(dimension.cells for dimension in data.dimensions)]
        self._slots = [2 * (values + 1) + data.periods for values in cell_values]
        self._weights = np.ascontiguousarray(data.sums.T)
        self._all_cell_sums = self._sum_cells(slice(None))

        # The Bonferroni correction is split equally among the dimensions, so that many pages can't mask a country.
        test_counts = [(each.values[..., UNITS].sum(axis=1) >= _MIN_UNITS).sum() for each in data.dimensions]
        family_count = len(test_counts) * (2 if data.is_rate else 1)
        self._thresholds = [-ndtri(_FAMILY_ERROR_RATE / 2 / family_count / max(count, 1)) for count in test_counts]
        totals = np.abs(data.site_sums[:, TOTAL])
        levels = totals / data.site_sums[:, UNITS].clip(1) if data.is_rate else totals
        self._min_excess = _MIN_RELATIVE_EFFECT * levels.max()

    def build_initial_state(self) -> _SearchState:
        return self._build_state(np.ones(len(self._data.periods), bool), self._all_cell_sums)

    def select_cause(self, state: _SearchState) -> tuple[ValueIndex, _SearchState]:
        """Return the next cause, and the state that excludes it."""
        best, *others = state.significant
        next_state = self.exclude_value(best, state)
        # If mobile traffic halves, desktop's share rises just as significantly. Prefer the value that itself changed.
        siblings = (other for other in others if other.dimension == best.dimension)
        sibling = next((other for other in siblings if state.get_score(other) > state.get_score(best) / 2), None)
        if (
            sibling is not None
            and sibling not in next_state.significant
            and state.get_relative_change(sibling) > state.get_relative_change(best)
        ):
            best, next_state = sibling, self.exclude_value(sibling, state)
        # Prefer a broader value that contains this one's change and more, such as a page over one of its referrers.
        residuals = {
            other: _get_residual_fraction(other, state, next_state)
            for other in others
            if next_state.has_own_change(other)
        }
        for other in [other for other, residual in residuals.items() if residual > 0][:_MAX_ALTERNATIVES]:
            other_state = self.exclude_value(other, state)
            if abs(_get_residual_fraction(best, state, other_state)) < min(_MAX_RESIDUAL_FRACTION, residuals[other]):
                return other, other_state
        return best, next_state

    def exclude_value(self, index: ValueIndex, state: _SearchState) -> _SearchState:
        dimension = self._data.dimensions[index.dimension]
        is_excluded = state.cell_mask & ((dimension.cells == index.value) | (dimension.entry_values == index.value))
        remaining = list(map(np.subtract, state.sums, self._sum_cells(np.flatnonzero(is_excluded)), strict=True))
        for sums, all_sums in zip(remaining, self._all_cell_sums, strict=True):
            sums[np.abs(sums) < _TOLERANCE * np.abs(all_sums)] = 0
        return self._build_state(state.cell_mask & ~is_excluded, remaining)

    def _build_state(self, cell_mask: np.ndarray, cell_sums: list[np.ndarray]) -> _SearchState:
        # Scale proportionally, because visitors and squares are not additive over cells. For other sums this is exact.
        site, *dimensions = (
            group_sums * np.divide(sums, all_sums, out=np.zeros(all_sums.shape), where=all_sums != 0)
            for group_sums, sums, all_sums in zip(self._group_sums, cell_sums, self._all_cell_sums, strict=True)
        )
        compute_shifts = compute_rate_shifts if self._data.is_rate else compute_count_shifts
        shifts = [compute_shifts(value_sums, site[0]) for value_sums in dimensions]
        significant = [
            ValueIndex(dimension, int(value))
            for dimension, (shift, threshold) in enumerate(zip(shifts, self._thresholds, strict=True))
            for value in np.flatnonzero((shift.adjusted_score > threshold) & (np.abs(shift.excess) > self._min_excess))
        ]
        significant.sort(key=lambda index: -round(shifts[index.dimension].score[index.value], 6))
        return _SearchState(cell_mask, cell_sums, shifts, significant)

    def _sum_cells(self, cells: np.ndarray | slice) -> list[np.ndarray]:
        weights = [array[cells] for array in self._weights]
        groups = zip(self._slots, self._group_sums, strict=True)
        return [sum_by_slot(slots[cells], weights, len(group_sums)) for slots, group_sums in groups]
