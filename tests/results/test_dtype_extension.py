"""Pandas' own tests for extension arrays, run on both non-additive dtypes."""

from contextlib import nullcontext

import pandas as pd
import pytest
from pandas.tests.extension import base
from pandas.tests.extension.conftest import *  # noqa: F403

from rainlytics_nb.errors import NonAdditiveError
from rainlytics_nb.results.dtype import CountDtype, RateDtype, is_nonadditive


@pytest.fixture(params=[CountDtype(), RateDtype()], ids=repr)
def dtype(request):
    return request.param


@pytest.fixture
def data(dtype):
    return pd.array([1, 2, 3, 4, None, 10, 11, None, 9, 12], dtype=dtype)


@pytest.fixture
def data_for_twos(dtype):
    return pd.array([2] * 10, dtype=dtype)


@pytest.fixture
def data_missing(dtype):
    return pd.array([None, 1], dtype=dtype)


@pytest.fixture
def data_for_sorting(dtype):
    return pd.array([1, 2, 0], dtype=dtype)


@pytest.fixture
def data_missing_for_sorting(dtype):
    return pd.array([1, None, 0], dtype=dtype)


@pytest.fixture
def data_for_grouping(dtype):
    return pd.array([1, 1, None, None, 0, 0, 1, 2], dtype=dtype)


def to_nullable(values):
    return values.astype(values.dtype.nullable)


def expect_error_if(is_sum):
    return pytest.raises(NonAdditiveError) if is_sum else nullcontext()


class TestExtension(base.ExtensionTests):
    # Hooks that tell pandas' tests what to expect.

    _combine_le_expected_dtype = "boolean"

    def _supports_reduction(self, ser, op_name):
        return True

    def _supports_accumulation(self, ser, op_name):
        return True

    def _get_expected_exception(self, op_name, obj, other):
        are_nonadditive = all(is_nonadditive(getattr(operand, "dtype", None)) for operand in (obj, other))
        return NonAdditiveError if are_nonadditive and op_name == "__add__" else None

    def _cast_pointwise_result(self, op_name, obj, other, pointwise_result):
        is_rescaled = op_name == "__truediv__" and pd.api.types.is_scalar(other)
        if is_rescaled or op_name in ("__add__", "__radd__", "__sub__", "__rsub__"):
            return pointwise_result
        return pointwise_result.astype(str(pd.DataFrame(pointwise_result).dtypes.item()))

    def _construct_for_combine_add(self, left, right):
        return left + (to_nullable(right) if isinstance(right, type(left)) else right)

    def _get_expected_reduction_dtype(self, arr, op_name, skipna):
        dtypes = {"min": arr.dtype, "max": arr.dtype, "mean": RateDtype(), "median": RateDtype()}
        return (dtypes | {"prod": arr.dtype.nullable}).get(op_name, "Float64")

    def check_reduce(self, ser, op_name, skipna):
        # The inherited check compares with float64, where a missing result is NaN and not NA.
        options = {} if op_name == "count" else {"skipna": skipna}
        with expect_error_if(op_name == "sum"):
            result = getattr(ser, op_name)(**options)
            pd._testing.assert_almost_equal(result, getattr(to_nullable(ser), op_name)(**options))

    def check_accumulate(self, ser, op_name, skipna):
        with expect_error_if(op_name == "cumsum"):
            result = getattr(ser, op_name)(skipna=skipna)
            expected = getattr(to_nullable(ser), op_name)(skipna=skipna)
            pd.testing.assert_series_equal(result, expected, check_dtype=False)

    # Tests that sum the column, which must raise.

    @pytest.mark.parametrize("skipna", [True, False])
    def test_reduce_frame(self, data, all_numeric_reductions, skipna):
        with expect_error_if(all_numeric_reductions == "sum"):
            super().test_reduce_frame(data, all_numeric_reductions, skipna)

    @pytest.mark.parametrize("skipna", [True, False])
    def test_reduce_array(self, request, data, all_reductions, skipna):
        with expect_error_if(all_reductions == "sum"):
            super().test_reduce_array(request, data, all_reductions, skipna)

    def test_in_numeric_groupby(self, data_for_grouping):
        with pytest.raises(NonAdditiveError):
            super().test_in_numeric_groupby(data_for_grouping)

    # Deliberate differences.

    @pytest.mark.xfail(strict=True, reason="str() is the nullable dtype's name, for DuckDB and Parquet readers")
    def test_str(self, dtype):
        super().test_str(dtype)

    @pytest.mark.xfail(strict=True, reason="str() is the nullable dtype's name, which must give a nullable column")
    def test_from_dtype(self, data):
        super().test_from_dtype(data)

    @pytest.mark.parametrize("na_action", [None, "ignore"])
    def test_map(self, data_missing, na_action):
        # A function's results can be additive (such as 0 or 1 for each day), so they have a nullable dtype.
        result = data_missing.map(lambda value: value, na_action=na_action)
        pd.testing.assert_extension_array_equal(result, to_nullable(data_missing))
