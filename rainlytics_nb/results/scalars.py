"""Scalar types for the values of a non-additive column. They are ordinary numbers, but two of them can't be added.

They guard the sums that never reach the column's array: Python's `sum()`, and sums after pandas has converted the
column to `object`, as it does in `.T`, `stack` and `pivot(values=[...])`.
"""

import re
from inspect import currentframe
from numbers import Integral
from traceback import walk_stack
from typing import Any

import numpy as np

from rainlytics_nb.errors import NonAdditiveError

_COUNT_REASON = "visitor counts can't be added: a visitor who appears in two rows would be counted twice."
_RATE_REASON = (
    "rates, means and percentiles can't be added: each describes only its own row, so two days at 60% don't make 120%."
)
_ALTERNATIVES = (
    'Query the value that you need instead: df.rl.total for all rows, a coarser by= such as by="month", '
    'trend(rolling="7d") for a moving window, or site.with_dimension(...) to merge rows.'
)
_AVERAGING_FUNCTION_PATTERN = re.compile(r"statistics:\w+|numpy\.[\w.]+:(_mean|_var|average|nanmean|nanvar)")


def build_sum_error(*, is_count: bool) -> NonAdditiveError:
    reason, dtype = (_COUNT_REASON, "Int64") if is_count else (_RATE_REASON, "Float64")
    return NonAdditiveError(f'{reason}\n{_ALTERNATIVES}\nTo sum it anyway, convert the column with .astype("{dtype}").')


def to_nonadditive_scalar(value: Any) -> Any:
    """Return a Python or NumPy number as its non-additive subclass. Return any other value unchanged."""
    subclass = _SUBCLASSES.get(type(value))
    return subclass(value) if subclass else value


def is_nonadditive_scalar(value: object) -> bool:
    return type(value) in _BASE_CLASSES


def _to_base_scalar(value: Any) -> Any:
    return _BASE_CLASSES[type(value)](value)


def _is_called_by_average() -> bool:
    """Return True inside a mean, median or variance of Python objects, as `DataFrame.boxplot` computes.

    They add the values before they divide, so only the call stack distinguishes them from a sum.
    """
    callers = (f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}" for frame, _ in walk_stack(currentframe()))
    return any(map(_AVERAGING_FUNCTION_PATTERN.fullmatch, callers))


def _add_values(self: Any, other: Any) -> Any:
    if is_nonadditive_scalar(other):
        if not _is_called_by_average():
            raise build_sum_error(is_count=isinstance(self, Integral))
        return _to_base_scalar(self) + _to_base_scalar(other)
    # Keep the type, because a sum starts with 0 + value.
    return to_nonadditive_scalar(_to_base_scalar(self) + other)


def _multiply_values(self: Any, other: Any) -> Any:
    # Keep the type, because `DataFrame.dot` multiplies each value before it adds.
    return to_nonadditive_scalar(_to_base_scalar(self) * other)


def _format_repr(self: Any) -> str:
    return repr(_to_base_scalar(self))


class PythonInt(int):
    __slots__ = ()
    __add__ = __radd__ = _add_values
    __mul__ = __rmul__ = _multiply_values


class PythonFloat(float):
    __slots__ = ()
    __add__ = __radd__ = _add_values
    __mul__ = __rmul__ = _multiply_values


# Iteration yields these. Their products are plain, so that a loop can compute a weighted sum.
class NumpyInt(np.int64):
    __add__ = __radd__ = _add_values
    __repr__ = _format_repr


class NumpyFloat(np.float64):
    __add__ = __radd__ = _add_values
    __repr__ = _format_repr


_SUBCLASSES: frozendict[type, type] = frozendict(
    {int: PythonInt, float: PythonFloat, np.int64: NumpyInt, np.float64: NumpyFloat}
)
_BASE_CLASSES = frozendict({subclass: base for base, subclass in _SUBCLASSES.items()})
