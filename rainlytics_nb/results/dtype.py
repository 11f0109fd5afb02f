"""Dtypes for non-additive measures. They behave as `Int64` and `Float64`, but raise an error when summed.

The arrays subclass pandas' nullable arrays, which `merge` requires of a key with missing values. The dtypes don't
subclass the nullable dtypes: `Int64` would then be the common dtype whenever it came first in a `concat` or a row.
"""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype, register_extension_dtype
from pandas.arrays import FloatingArray, IntegerArray
from pandas.core.arrays.numeric import NumericArray
from pandas.core.dtypes.dtypes import PandasExtensionDtype

from rainlytics_nb.results.scalars import build_sum_error, to_nonadditive_scalar

_SUM_REDUCTIONS = frozenset({"sum", "cumsum"})
_SUM_FUNCTIONS = frozenset({np.dot, np.inner, np.vdot, np.nansum, np.nancumsum})
# The results of these are in the column's own unit, so they are non-additive too.
_PRESERVING_REDUCTIONS = frozenset({"min", "max", "first", "last", "cummin", "cummax", "ohlc", "mean", "median"})
_PRESERVING_UFUNCS = frozenset(
    {np.add, np.subtract, np.maximum, np.minimum, np.fmax, np.fmin, np.floor, np.ceil, np.rint, np.trunc}
    | {np.positive, np.negative, np.absolute, np.fabs}
)
_PRESERVING_OPERATORS = frozenset({"add", "radd", "sub", "rsub"})


def to_nonadditive(values: pd.Series | ExtensionArray) -> ExtensionArray:
    """Return a copy of nullable integers or floats that raises `NonAdditiveError` when it is summed."""
    return _mark_array(pd.array(values, copy=True))


def is_nonadditive(dtype: object) -> bool:
    return isinstance(dtype, NonAdditiveDtype)


class NonAdditiveIndex(pd.Index):
    """The index of a non-additive column, as after `set_index`, `groupby` or `value_counts` on it."""

    @property
    def _engine_type(self) -> type:
        # pandas selects the hash table for a nullable array by its dtype's name.
        return type(pd.Index([], dtype=self.dtype.nullable)._engine)


class NonAdditiveDtype(PandasExtensionDtype):
    """The base of both dtypes. `nullable` is the pandas dtype that each one behaves as."""

    nullable: ClassVar[ExtensionDtype]
    na_value = pd.NA
    index_class = NonAdditiveIndex
    # `convert_dtypes(dtype_backend="pyarrow")` keeps a dtype whose `base` has no Arrow type.
    base = np.dtype("V8")
    _is_numeric = True
    # The nullable arrays read these from their dtype.
    _internal_fill_value = _truthy_value = 1
    _falsey_value = 0

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        # DuckDB, Altair and Parquet readers identify a dtype by this string, and fail on an unknown one.
        return self.nullable.name

    def __eq__(self, other: object) -> bool:
        return other in (self.name, str(self)) if isinstance(other, str) else type(other) is type(self)

    def __hash__(self) -> int:
        return hash(self.name)

    def __from_arrow__(self, array: Any) -> NonAdditiveArray:
        return _mark_array(self.nullable.__from_arrow__(array))

    @property
    def numpy_dtype(self) -> np.dtype:
        return self.nullable.numpy_dtype

    def _get_common_dtype(self, dtypes: list[Any]) -> NonAdditiveDtype | None:
        # Treat booleans as numeric. Otherwise a trend's `partial` column would give its rows the object dtype.
        if any(dtype.kind not in "biuf" for dtype in dtypes):
            return None
        fits_int64 = all(np.can_cast(dtype.type, np.int64) for dtype in dtypes)
        return CountDtype() if fits_int64 else RateDtype()


@register_extension_dtype
class CountDtype(NonAdditiveDtype):
    """Distinct counts, such as visitors."""

    name = "nonadditive[int64]"
    nullable = pd.Int64Dtype()
    type = np.int64
    kind = "i"

    def construct_array_type(self) -> Any:
        return CountArray


@register_extension_dtype
class RateDtype(NonAdditiveDtype):
    """Rates, means and percentiles."""

    name = "nonadditive[float64]"
    nullable = pd.Float64Dtype()
    type = np.float64
    kind = "f"

    def construct_array_type(self) -> Any:
        return RateArray


def _mark_array(result: Any) -> Any:
    """Return a non-additive view of a numeric extension array. Return scalars and other arrays unchanged."""
    if not isinstance(result, ExtensionArray) or result.dtype.kind not in "iuf":
        return result
    array_class = RateArray if result.dtype.kind == "f" else CountArray
    nullable = result.astype(array_class.dtype.nullable, copy=False)
    return array_class(nullable._data, nullable._mask)


def _unmark_array(value: Any) -> Any:
    """Return a nullable view of a non-additive array. Return any other value unchanged."""
    if not isinstance(value, NonAdditiveArray):
        return value
    return value.dtype.nullable.construct_array_type()(value._data, value._mask)


class NonAdditiveArray(NumericArray):
    """The base of both arrays. The inherited methods that select or reorder values keep the dtype."""

    # Higher than other arrays' priority, so that this class evaluates `views + visitors`.
    __pandas_priority__ = ExtensionArray.__pandas_priority__ + 1

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        if isinstance(scalars, NumericArray):
            # Truncate floats as `Float64.astype("Int64")` does. `merge` relies on that to compare keys.
            scalars = scalars.astype(cls.dtype.nullable, copy=False)
        return super()._from_sequence(scalars, dtype=dtype, copy=copy)

    @classmethod
    def _coerce_to_array(cls, value: Any, *, dtype: Any, copy: bool = False) -> tuple[np.ndarray, np.ndarray]:
        return super()._coerce_to_array(value, dtype=cls.dtype.nullable, copy=copy)

    def _raise_sum_error(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise build_sum_error(is_count=self.dtype.kind == "i")

    sum = cumsum = _raise_sum_error

    def _apply_reduction(self, name: str, reduce: Callable[[ExtensionArray], Any]) -> Any:
        if name in _SUM_REDUCTIONS:
            self._raise_sum_error()
        result = reduce(_unmark_array(self))
        return _mark_array(result) if name in _PRESERVING_REDUCTIONS else result

    def _reduce(self, name: str, **kwargs: Any) -> Any:
        return self._apply_reduction(name, lambda array: array._reduce(name, **kwargs))

    def _accumulate(self, name: str, **kwargs: Any) -> ExtensionArray:
        return self._apply_reduction(name, lambda array: array._accumulate(name, **kwargs))

    def _groupby_op(self, *, how: str, **kwargs: Any) -> Any:
        return self._apply_reduction(how, lambda array: array._groupby_op(how=how, **kwargs))

    def _quantile(self, *args: Any, **kwargs: Any) -> ExtensionArray:
        return _mark_array(super()._quantile(*args, **kwargs))

    def _groupby_quantile(self, **kwargs: Any) -> ExtensionArray:
        return _mark_array(super()._groupby_quantile(**kwargs))

    def interpolate(self, **kwargs: Any) -> ExtensionArray:
        return _mark_array(super().interpolate(**kwargs))

    def round(self, *args: Any, **kwargs: Any) -> ExtensionArray:
        return _mark_array(super().round(*args, **kwargs))

    def _cast_pointwise_result(self, values: Any) -> Any:
        """Convert the results of a function in `agg` or `combine`, such as `np.mean`, to a non-additive array."""
        result = _unmark_array(self)._cast_pointwise_result(values)
        # Python ints are row counts, as from `len`. Values computed from the column are NumPy scalars.
        return result if all(type(value) is int for value in values) else _mark_array(result)

    def map(self, *args: Any, **kwargs: Any) -> Any:
        # A function's results can be additive, such as 0 or 1 for each day.
        return _unmark_array(self).map(*args, **kwargs)

    def _arith_method(self, other: Any, op: Callable[[Any, Any], Any]) -> Any:
        if op.__name__ in ("add", "radd") and isinstance(other, NonAdditiveArray):
            self._raise_sum_error()
        result = op(_unmark_array(self), _unmark_array(other))
        # Products are plain, because weighted sums such as (rate * visits).sum() and q3 + 1.5 * iqr are valid.
        is_rescaled = op.__name__ == "truediv" and pd.api.types.is_number(other)
        return _mark_array(result) if is_rescaled or op.__name__ in _PRESERVING_OPERATORS else result

    def _cmp_method(self, other: Any, op: Callable[[Any, Any], Any]) -> Any:
        # The inherited method defers to an Arrow array, which defers to this class's priority.
        return op(_unmark_array(self), _unmark_array(other))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc in (np.matmul, np.vecdot) or (ufunc is np.add and method != "__call__"):
            self._raise_sum_error()
        result = super().__array_ufunc__(ufunc, method, *inputs, **kwargs)
        return _mark_array(result) if ufunc in _PRESERVING_UFUNCS else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        # `Series.dot` passes the array to `np.dot`.
        if function in _SUM_FUNCTIONS:
            self._raise_sum_error()
        return function.__wrapped__(*args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        return map(to_nonadditive_scalar, super().__iter__())

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        result = super().astype(dtype, copy=copy)
        # pandas converts to objects when it combines columns of different dtypes.
        return np.frompyfunc(to_nonadditive_scalar, 1, 1)(result) if result.dtype == object else result


class CountArray(NonAdditiveArray, IntegerArray):
    dtype = CountDtype()


class RateArray(NonAdditiveArray, FloatingArray):
    dtype = RateDtype()
