"""The dtypes' names, errors, copies and conversions. `test_dtype_survey.py` covers pandas' methods."""

import io
import re
import subprocess
import sys

import altair as alt
import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from rainlytics_nb.errors import NonAdditiveError
from rainlytics_nb.results.dtype import is_nonadditive, to_nonadditive


@pytest.fixture(params=["Int64", "Float64"])
def nullable(request):
    """Four days of a trend, with a nullable `visitors` column. As Float64, the column represents a rate."""
    return pd.DataFrame(
        {
            "period": pd.date_range("2026-09-01", periods=4),
            "path": ["/", "/", "/about", "/about"],
            "views": pd.array([50, 20, 0, 70], dtype="Int64"),
            "visitors": pd.array([30, 10, None, 40], dtype=request.param),
            "partial": [False, False, False, True],
        }
    )


@pytest.fixture
def nonadditive(nullable):
    return nullable.assign(visitors=to_nonadditive(nullable.visitors))


@pytest.mark.parametrize(
    ("dtype", "name", "subject"),
    [("Int64", "nonadditive[int64]", "visitor counts"), ("Float64", "nonadditive[float64]", "rates, means")],
)
def test_each_dtype_has_its_own_name_and_error_message(dtype, name, subject):
    column = pd.Series(to_nonadditive(pd.array([1, None], dtype=dtype)))
    assert (column.dtype.name, str(column.dtype)) == (name, dtype)
    with pytest.raises(NonAdditiveError, match=f"^{subject}.* can't be added") as error:
        column.sum()
    with pytest.raises(NonAdditiveError, match=f"^{re.escape(str(error.value))}$"):
        sum(column.fillna(2))
    for hint in ("df.rl.total", "by=", "trend(rolling=", "site.with_dimension", f'.astype("{dtype}")'):
        assert hint in str(error.value)


def test_is_nonadditive_matches_only_converted_columns(nonadditive):
    assert [name for name, dtype in nonadditive.dtypes.items() if is_nonadditive(dtype)] == ["visitors"]


def test_nullable_columns_are_unaffected(nullable, nonadditive):
    column = pd.Series([1, 2], dtype=str(nonadditive.visitors.dtype))
    assert column.dtype == nullable.visitors.dtype != nonadditive.visitors.dtype
    assert column.sum() == 3


def test_a_ufunc_can_write_into_a_nonadditive_array(nullable):
    values = to_nonadditive(nullable.visitors)
    np.maximum(values, 35, out=values)
    assert values.tolist() == [35, 35, pd.NA, 40]


def test_setting_a_cell_or_a_row_keeps_the_dtype(nonadditive):
    frame = nonadditive[["views", "visitors"]]
    frame.loc[2, "visitors"] = 5
    frame.loc[4] = [1, 1]
    assert is_nonadditive(frame.visitors.dtype)
    assert frame.visitors.tolist() == [30, 10, 5, 40, 1]


def test_setting_fractions_in_a_count_column_raises_instead_of_truncating():
    values = to_nonadditive(pd.array([1, 2]))
    with pytest.raises(TypeError, match="cannot safely cast"):
        values[:] = pd.array([0.5, 1.5])


def test_to_nonadditive_copies_the_values(nullable):
    to_nonadditive(nullable.visitors)[0] = 99
    assert nullable.visitors[0] == 30


def test_to_nonadditive_is_idempotent(nonadditive):
    pd.testing.assert_extension_array_equal(to_nonadditive(nonadditive.visitors), nonadditive.visitors.array)


def test_editing_a_converted_column_does_not_change_the_result(nonadditive):
    converted = nonadditive.visitors.astype(str(nonadditive.visitors.dtype))
    converted.iloc[0] = 99
    assert nonadditive.visitors[0] == 30


def test_counts_beyond_the_precision_of_a_float_stay_exact():
    column = pd.Series(to_nonadditive(pd.array([2**53 + 1, None], dtype="Int64")))
    assert pd.concat([pd.Series([1], dtype="Int64"), column]).max() == 2**53 + 1
    assert column.astype("Int64")[0] == 2**53 + 1


def test_concat_with_text_gives_objects(nonadditive):
    assert pd.concat([nonadditive.visitors, nonadditive.path]).dtype == object


def test_pandas_assertions_accept_nullable_values(nonadditive, nullable):
    pd.testing.assert_frame_equal(nonadditive, nullable, check_dtype=False)
    pd.testing.assert_series_equal(
        nonadditive.visitors.head(2), pd.Series([30, 10], name="visitors"), check_dtype=False
    )


def test_altair_infers_a_quantity(nonadditive):
    spec = alt.Chart(nonadditive).mark_line().encode(y="visitors").to_dict()
    (rows,) = spec["datasets"].values()
    assert spec["encoding"]["y"]["type"] == "quantitative"
    assert [row["visitors"] for row in rows] == [30, 10, None, 40]


def test_duckdb_reads_numbers_and_nulls(nonadditive):
    with duckdb.connect() as connection:
        connection.register("trend", nonadditive)
        assert connection.sql("SELECT visitors FROM trend").fetchall() == [(30,), (10,), (None,), (40,)]


def test_arrow_gets_the_same_table(nonadditive, nullable):
    assert pa.Table.from_pandas(nonadditive).equals(pa.Table.from_pandas(nullable), check_metadata=True)


def test_arrow_can_convert_to_a_nonadditive_column(nonadditive):
    column = pa.table(nonadditive[["visitors"]]).to_pandas(types_mapper=lambda _: nonadditive.visitors.dtype).visitors
    pd.testing.assert_series_equal(column, nonadditive.visitors)


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
def test_excel_cells_hold_numbers(nonadditive, engine):
    workbook = io.BytesIO()
    nonadditive[["visitors"]].to_excel(workbook, engine=engine)
    cells = openpyxl.load_workbook(workbook).active["B"]
    assert [cell.value for cell in cells] == ["visitors", 30, 10, None, 40]


def test_parquet_reads_back_as_nullable_numbers(nonadditive, nullable):
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(nonadditive.to_parquet())), nullable)


def test_parquet_is_readable_without_this_package(nonadditive, nullable, tmp_path):
    nonadditive.to_parquet(tmp_path / "trend.parquet")
    script = "import pandas; column = pandas.read_parquet('trend.parquet').visitors; print(column)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == f"{nullable.visitors}\n"
