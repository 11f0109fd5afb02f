"""A survey of pandas' public methods: each call on a non-additive column is compared with that on a nullable one.

A call has one of three outcomes. It RAISES `NonAdditiveError`, or it returns the nullable column's result, which is
either MARKED, so that it can't be summed, or PLAIN. In the tables, semicolons and line breaks separate calls.
"""

import inspect
import io
import pickle  # noqa: F401
import re
import sqlite3
import statistics  # noqa: F401
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from rainlytics_nb.errors import NonAdditiveError
from rainlytics_nb.results.dtype import is_nonadditive, to_nonadditive
from rainlytics_nb.results.scalars import is_nonadditive_scalar

RAISES, MARKED, PLAIN = "raises", "marked", "plain"

# Each table's calls run on each of its receivers that has the method. `other` is the receiver in reverse order.
SERIES_AND_FRAME_CALLS = {
    RAISES: """
        sum(); cumsum(); add(other); radd(other); add(other[:2], fill_value=0); agg("sum"); aggregate(["max", "sum"])
        agg(np.sum); pipe(np.sum); pipe(np.cumsum); pipe(np.add, other); pipe(np.add.reduce)
    """,
    MARKED: """
        abs(); add(1); radd(views, axis=0); sub(other); subtract(1); rsub(1); diff(); div(7); divide(7); truediv(7)
        round(-1); clip(upper=20); cummax(); cummin(); mode(); quantile([0.25, 0.5]); fillna(0); ffill(); bfill()
        interpolate(); dropna(); replace(10, 11); shift(); where(views > 20, 0); mask(views > 20); combine_first(other)
        compare(other); align(other[:2])[0]; copy(); convert_dtypes(); infer_objects(); explode(*labels)
        pipe(np.negative); pipe(np.floor); transform("abs"); head(); tail(); take([1, 0]); sample(3, random_state=0)
        squeeze(); drop(days[0]); drop_duplicates(); filter(days[:2], axis=0); get(slice(2)); truncate(days[1])
        asof(days); at_time("00:00"); between_time("00:00", "01:00"); nlargest(2, *labels); nsmallest(2, *labels)
        sort_index(); sort_values(*labels); reindex(days.shift(1)); reindex_like(other[:2]); asfreq("12h")
        rename(index=str); rename_axis("day"); set_axis(range(6)); set_flags(); reset_index(); add_prefix("a", axis=0)
        add_suffix("a", axis=0); to_period(); to_period().to_timestamp(); tz_localize("UTC").tz_convert("Asia/Tokyo")
        set_axis(pairs).droplevel(0); set_axis(pairs).swaplevel(); set_axis(pairs).reorder_levels([1, 0])
        set_axis(pairs).xs("/"); set_axis(pairs).unstack(); set_axis(pairs).unstack(fill_value=0); astype(object)
        update(other) or receiver
    """,
    PLAIN: """
        all(); any(); count(); nunique(); idxmax(); idxmin(); std(); var(); sem(); skew(); kurt(); kurtosis(); prod()
        product(); cumprod(); rank(); rank(method="min"); pct_change(); describe(); value_counts(); eq(10); ne(10)
        lt(other); le(views, axis=0); gt(10); ge(10); equals(other); isin([10]); duplicated(); isna(); isnull(); notna()
        notnull(); first_valid_index(); last_valid_index(); keys(); memory_usage(); mul(views, axis=0); multiply(0.5)
        rmul(2); div(other); rdiv(1); rtruediv(1); floordiv(7); rfloordiv(70); mod(7); rmod(7); pow(2); rpow(1)
        pipe(np.log); pipe(np.isnan); map(lambda count: count, na_action="ignore"); astype("Float64"); astype(float)
        astype(str); astype("category").astype(float); astype("float64[pyarrow]"); to_numpy(float); to_csv()
        to_json(date_format="iso"); to_string(); to_latex(); to_dict(); to_excel(file); to_pickle(file)
        info(buf=io.StringIO()); to_sql("trend", database) and list(database.iterdump())
    """,
}
SERIES_CALLS = {
    RAISES: """
        dot(views); dot(np.ones(6)); dot(views.to_frame()); pipe(views.dot); pipe(sum); head(0).sum(); array.sum()
        pipe(np.add.accumulate); values.reshape(-1, 1).sum(); astype(object).sum()
    """,
    MARKED: """
        case_when([(views > 20, 0)]); combine(other, np.fmax); pipe(np.maximum, 20); transpose(); head(1).item()
        factorize()[1]; repeat(2); to_frame(); unique(); values.reshape(-1, 1); values.reshape(-1, 1).ravel()
        value_counts().index; convert_dtypes(**ARROW)
    """,
    PLAIN: """
        min(); max(); mean(); median(); quantile(); argmax(); argmin(); dropna().argsort(); autocorr(); between(10, 30)
        corr(views); cov(views); divmod(7); rdivmod(70); dropna().searchsorted(20); pop(days[0]); tolist(); to_list()
        apply(pd.isna); items().__next__(); to_numpy(); dropna().astype(int)
    """,
}
FRAME_CALLS = {
    RAISES: """
        sum(axis=None); sum(numeric_only=True); apply(np.sum); apply(sum); agg({"visitors": "sum"}); T.sum(axis=1)
        combine(other, np.add); stack().sum(); eval("visitors + visitors"); query("visitors + visitors > 0")
        T.dot(views)
    """,
    MARKED: """
        min(); max(); mean(); median(); quantile(); min(axis=1); max(axis=1); mean(axis=1); median(axis=1)
        apply(lambda column: column); assign(a=1); eval("visitors - 1"); query("visitors > 10"); melt()
        join(views.rename("a")); merge(views.rename("a"), on="period"); select("visitors"); select_dtypes("number")
        set_index("visitors").reset_index(); pop("visitors"); insert(0, "a", 1) or receiver; iloc[0]
        isetitem(0, visitors) or receiver; itertuples().__next__()[-1]; assign(path="/").pivot(columns="path")
        pivot_table("visitors", "period"); convert_dtypes(**ARROW); iloc[:, -1:].items().__next__()[1]
    """,
    PLAIN: """
        corr(); cov(); corrwith(other); corrwith(views); std(axis=1); any(axis=1); count(axis=1); rank(axis=1)
        dropna().idxmax(axis=1); to_html(); to_xml(parser="etree"); to_dict("records"); dropna().to_dict("list")
        dropna().to_records().tolist()
        style.set_uuid("a").bar().highlight_max().background_gradient().format(precision=1).to_html()
        to_stata(file) or pd.read_stata(rewind(file)); to_parquet(file) or pd.read_parquet(rewind(file))
        to_feather(file) or pd.read_feather(rewind(file)); reset_index().to_orc(file) or pd.read_orc(rewind(file))
    """,
}
GROUP_CALLS = {
    RAISES: """
        sum(); cumsum(); agg("sum"); agg(sum); agg(np.sum); aggregate(["max", "sum"]); transform("sum"); apply(np.sum)
        transform(lambda rows: rows / rows.sum()); pipe(lambda groups: groups.sum())
    """,
    MARKED: """
        min(); max(); first(); last(); mean(); median(); quantile(); ohlc(); cummax(); cummin(); diff(); shift()
        agg(np.mean); agg(lambda rows: rows.iloc[0]); agg(["mean", "max"]); transform("mean"); transform("max")
        transform(lambda rows: rows - rows.min()); ffill(); bfill(); head(1); tail(1)
        take([0]); sample(1, random_state=0); filter(lambda rows: True); nlargest(1); nsmallest(1); asfreq(); nearest()
        interpolate(); get_group(next(iter(receiver.groups)))
    """,
    PLAIN: """
        all(); any(); count(); size(); nunique(); cumcount(); ngroup(); idxmax(); idxmin(); rank(); pct_change(); std()
        var(); sem(); skew(); kurt(); prod(); cumprod(); describe(); value_counts(); agg(len)
    """,
}
# Windows convert the column to float64 first, so even their sums are plain.
WINDOW_CALLS = {
    PLAIN: """
        sum(); mean(); median(); min(); max(); first(); last(); quantile(0.5); count(); nunique(); rank(); std(); var()
        sem(); skew(); kurt(); corr(); cov(); agg("mean"); aggregate("mean"); apply(len); pipe(repr)
    """
}
EXPRESSIONS = {
    RAISES: """
        daily.pivot_table(index="period", columns="path", values="visitors").sum()
        daily.pivot(index="period", columns="path", values=["visitors", "views"]).sum()
        daily.pivot_table("visitors", "path", aggfunc="sum"); daily.pivot_table("visitors", "path", aggfunc=sum)
        daily.pivot_table(["views", "visitors"], "path", "partial", "sum", margins=True)
        pd.crosstab(daily.path, daily.partial, daily.visitors, aggfunc="sum", margins=True)
        pd.crosstab(daily.path, daily.partial, daily.visitors, aggfunc="max", normalize=True)
        pd.concat([pd.DataFrame(columns=daily.columns), daily]).visitors.sum()
        pd.concat([pd.DataFrame(columns=daily.columns), daily]).groupby("path").visitors.sum()
        daily.assign(total=pd.col("visitors").sum()); daily.sum(axis=1, numeric_only=True); both.sum(axis=1)
        wide.cumsum(axis=1); both.iloc[0].sum(); wide.apply(sum, axis=1); wide.dot([1, 1, 1]); wide.to_numpy().sum()
        wide.T.sum(); np.ones(6) @ visitors; daily.groupby("path").sum(numeric_only=True)
        daily.groupby("path").agg(people=("visitors", "sum"))
        daily.groupby("path").apply(lambda rows: rows.visitors.sum())
        daily.groupby("path").resample("W", on="period").visitors.sum(); sum([visitors, visitors])
        views + visitors + visitors; pd.eval("visitors + visitors", local_dict=globals())
        sum(row.visitors for row in daily.itertuples()); sum(row.visitors for _, row in daily.iterrows())
        np.sum(visitors.values); np.nansum(visitors.values); np.add(visitors.values, visitors.values)
    """,
    MARKED: """
        both.groupby(paths).apply(lambda rows: rows.head(1)); visitors.groupby(paths).apply(lambda rows: rows - 1)
        pd.concat([daily, daily]); pd.concat([pd.DataFrame(), daily]); pd.concat([daily[:0], daily])
        pd.concat([daily[["path"]], daily]); pd.concat([views, visitors[:2]], axis=1); pd.concat([visitors, views])
        pd.concat([views, visitors]); pd.concat([views / 8, visitors]); pd.concat([views.astype(int), visitors])
        pd.concat([views.astype(float), visitors]); pd.concat([views.astype("uint64"), visitors])
        pd.concat([visitors, daily.path]); views[:1].combine_first(visitors); views - visitors; np.fmax(visitors, views)
        pd.merge(daily, pd.DataFrame({"path": ["/new"]}), how="outer")
        pd.merge_ordered(daily, both, on="period").visitors_y; daily.merge(daily[["visitors"]], on="visitors")
        daily.merge(keys, on="visitors"); daily.merge(keys.astype('int64[pyarrow]').dropna()).visitors.astype(object)
        daily.merge(keys, how="outer"); daily.merge(keys.dropna().astype(int))
        daily.merge(keys.astype(float), how="left"); daily.join(keys.set_index("visitors"), on="visitors")
        keys.merge(daily.assign(a=daily.visitors)).a; daily.set_index("visitors").join(keys.set_index("visitors")).index
        daily.set_index("visitors").loc[[10]].index; pd.merge_asof(daily, both, on="period").visitors_y
        pd.merge_asof(ranked, ranked, on="visitors"); daily.set_index(["path", "visitors"]).reset_index()
        daily.groupby("visitors").views.sum().index; pd.melt(daily, "period", ["views", "visitors"])
        pd.lreshape(daily, {"a": ["views", "visitors"]})
        pd.wide_to_long(daily.rename(columns={"views": "a1", "visitors": "a2"}), "a", "period", "index")
        pd.pivot(daily, index="period", columns="path", values="visitors"); wide.stack(); wide.T; wide.diff(axis=1)
        pd.pivot_table(daily, "visitors", "path", margins=True); daily.pivot_table("visitors", columns="path")
        daily.pivot_table("visitors", "path", "partial", fill_value=0, margins=True)
        daily.pivot_table(["views", "visitors"], "path", "partial", margins=True).astype(object)
        pd.crosstab(daily.path, daily.partial, daily.visitors, aggfunc="median", margins=True)
        daily.pivot_table("visitors", "path", aggfunc=np.mean); ranked.pivot_table("visitors", "path", aggfunc=max)
        both.quantile(0.75) + 1.5 * (both.quantile(0.75) - both.quantile(0.25)); both.mean() + 2 * both.std()
        wide - wide.mean(); visitors - views.convert_dtypes(**ARROW); daily.astype(daily.dtypes); pd.array(visitors)
        pd.unique(visitors); pd.factorize(visitors)[1]; pickle.loads(pickle.dumps(daily)); both.T.astype(object)
        both.stack().astype(object); next(both.iterrows())[1]; wide.transpose()
        pd.read_json(io.StringIO(daily.to_json(orient="table")), orient="table")
        by_visitors.sort_index().loc[10:30].index; by_visitors.index.union([5]); by_visitors.index.drop([10])
        by_visitors.index.insert(0, 5); pickle.loads(pickle.dumps(by_visitors)).index; by_visitors.index - 1
        daily.sort_values(["path", "visitors"]); daily.groupby("path").visitors.unique().iloc[0]
    """,
    PLAIN: """
        views / visitors; views.astype(int) / visitors; views > visitors; views.convert_dtypes(**ARROW) > visitors
        (visitors * views).sum(); sum(rate * weight for rate, weight in zip(visitors.dropna(), views))
        daily.groupby("path").views.sum()
        daily.pivot(index="period", columns="path", values=["visitors", "views"]).mean(); wide / wide.max()
        daily.apply(lambda row: row.views > 2 * row.visitors, axis=1); statistics.fmean(visitors.dropna())
        pd.cut(visitors, [0, 20, 50]); pd.cut(visitors, 2); pd.qcut(visitors, 2); pd.get_dummies(visitors)
        pd.crosstab(daily.path, daily.visitors); pd.isna(visitors); pd.isnull(visitors); pd.notna(visitors)
        pd.notnull(visitors); pd.to_timedelta(visitors, unit="s"); pd.to_datetime(visitors, unit="s")
        pd.to_pickle(daily, file); repr(daily); repr(visitors.tolist()); repr(list(visitors)); visitors.map({10: "ten"})
        views.isin(visitors); visitors.clip(upper=views).tolist(); daily.describe(include="all")
        np.percentile(visitors.dropna(), 50); np.median(visitors.values); np.histogram(visitors.dropna())[0]
        np.average(visitors, weights=views); np.where(views > 20, visitors, 0); np.polyfit(views[:2], visitors[:2], 1)
        both.groupby(paths).corr(); both.groupby(paths).cov()
        visitors.groupby(paths).corr(views); visitors.groupby(paths).rolling(2).mean()
        visitors.groupby(paths).expanding().max(); visitors.groupby(paths).ewm(2).mean(); np.mean(both.dropna().values)
        np.median(both.dropna()); np.std(both.dropna().values); np.average(both.dropna(), 0)
        np.nanmean(both.dropna().values); np.nanvar(both.dropna().values)
        statistics.quantiles(both.dropna().values[:, 1]); statistics.median(visitors[2:].dropna()[-2:])
        by_visitors.loc[45].path; by_visitors.index.get_indexer_for([45, 5]); by_visitors.index.map(str)
        by_visitors.to_csv(); by_visitors.views.unique(); by_visitors.views + by_visitors.views[::-1]
        visitors.value_counts().reindex(range(12)); ranked.pivot_table("views", "visitors", "path", "sum", margins=True)
        pd.concat([by_visitors.views, views])
        daily.groupby(["path", "visitors"], dropna=False).views.sum().unstack().to_csv()
    """,
}
PLOTS = [
    'daily.plot(x="period", y="visitors", ax=axes)',
    "both.plot.bar(ax=axes)",
    "visitors.hist(ax=axes, figure=axes.figure)",
    "daily.boxplot(ax=axes)",
    'daily.boxplot("visitors", by="path", ax=axes)',
    "axes.errorbar(ranked.views, ranked.visitors, yerr=ranked.visitors - 5)",
]

WINDOWS = ["visitors.rolling(2)", "both.expanding()", "visitors.ewm(2)"]
GROUPS = ["visitors.groupby(paths)", "both.groupby(paths)", "both.resample('2D')"]
FRAMES = ["both", "both[['visitors']]"]
TABLES = [
    (["visitors", *FRAMES], SERIES_AND_FRAME_CALLS),
    (["visitors"], SERIES_CALLS),
    (FRAMES, FRAME_CALLS),
    (GROUPS, GROUP_CALLS),
    (WINDOWS, WINDOW_CALLS),
]
# These take no column, are deprecated, or need a package that is not installed.
UNSURVEYED = re.compile(
    r"(read|from)_.*|.*_(range|option)|to_(clipboard|hdf|iceberg|markdown|xarray)|online|infer_freq|json_normalize"
    r"|option_context|set_eng_float_format|show_versions|test|corrwith"
)
ARROW = {"dtype_backend": "pyarrow"}
# The dtype of `visitors`, and its third value.
VARIANTS = [("Int64", None), ("Int64", 25), ("Float64", None)]


def rewind(file):
    file.seek(0)
    return file


@cache
def build_variables(dtype, third_value, is_marked):
    """Six days of a trend. As Float64, `visitors` represents a rate."""
    values = pd.array([30, 10, third_value, 45, 10, 20], dtype=dtype)
    daily = pd.DataFrame(
        {
            "period": (days := pd.date_range("2026-09-01", periods=6)),
            "path": ["/", "/", "/a", "/a", "/b", "/b"],
            "views": pd.array([50, 20, 30, 70, 15, 40], dtype="Int64"),
            "visitors": to_nonadditive(values) if is_marked else values,
            "partial": [False, True] * 3,
        }
    )
    both = daily.set_index("period")[["views", "visitors"]]
    return {
        "daily": daily,
        "both": both,
        "views": both.views,
        "visitors": both.visitors,
        "wide": daily.pivot(index="partial", columns="path", values="visitors"),
        "ranked": daily.dropna().sort_values("visitors"),
        "keys": pd.DataFrame({"visitors": pd.array([10, None, 99], dtype="Int64"), "key_number": [1, 2, 3]}),
        "by_visitors": daily.set_index("visitors"),
        "days": days,
        "paths": daily.path.to_numpy(),
        "pairs": pd.MultiIndex.from_frame(daily[["path", "period"]]),
    }


def evaluate(expression, receiver_expression, variables):
    scope = globals() | variables | {"file": io.BytesIO()}
    if receiver_expression:
        receiver = scope["receiver"] = eval(receiver_expression, scope)
        if isinstance(receiver, pd.Series | pd.DataFrame):
            is_frame = receiver.ndim == 2
            scope["receiver"] = receiver.copy()
            scope["other"] = receiver[::-1].set_axis(receiver.index)
            scope["labels"] = ["visitors"] if is_frame else []
        expression = f"receiver.{expression}"
    with closing(sqlite3.connect(":memory:")) as database:
        return eval(expression, scope | {"database": database})


def is_marked(result):
    if isinstance(result, pd.DataFrame):
        return is_marked(result["visitors"]) if "visitors" in result else any(is_marked(c) for _, c in result.items())
    dtype = getattr(result, "dtype", None)
    if dtype == np.dtype(object):
        return any(map(is_nonadditive_scalar, np.ravel(result)))
    return is_nonadditive(dtype) or is_nonadditive_scalar(result)


def to_comparable(result):
    """Return the labels, the values and the kind of each dtype, which are the same with and without the mark."""
    if isinstance(result, pd.DataFrame):
        return [repr(list(result.columns)), *(to_comparable(column) for _, column in result.items())]
    if isinstance(result, pd.Series):
        return [repr(result.name), to_comparable(result.index.to_numpy()), to_comparable(result.array)]
    if isinstance(result, pd.Index | pd.api.extensions.ExtensionArray | np.ndarray):
        return [result.dtype.kind, str(result.tolist())]
    return list(map(to_comparable, result)) if isinstance(result, tuple) else str(result)


def get_outcome(expression, receiver, variant):
    expected = evaluate(expression, receiver, build_variables(*variant, is_marked=False))
    try:
        result = evaluate(expression, receiver, build_variables(*variant, is_marked=True))
    except NonAdditiveError:
        return RAISES
    assert to_comparable(result) == to_comparable(expected), (receiver, variant)
    return MARKED if is_marked(result) else PLAIN


def split_calls(table):
    return [(call, outcome) for outcome, text in table.items() for call in re.split(r"\s*[;\n]\s*", text.strip())]


@cache
def get_public_members(expression):
    receiver = evaluate(expression, None, build_variables(*VARIANTS[0], is_marked=False))
    owner = receiver if receiver is pd else type(receiver)
    return {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}


def iter_cases():
    for receivers, table in TABLES:
        for call, outcome in split_calls(table):
            name = re.match(r"\w+", call)[0]
            applicable = [receiver for receiver in receivers if name in get_public_members(receiver)]
            yield pytest.param(call, applicable, outcome, id=f"{applicable[0]}.{call}")
    for expression, outcome in split_calls(EXPRESSIONS):
        yield pytest.param(expression, [None], outcome, id=expression)


def read_unguarded_examples():
    """Return the code in the last column of the docs' table of what gets past the guard."""
    page = (Path(__file__).parents[2] / "docs/results.md").read_text(encoding="utf-8")
    section = page.partition("### What gets past the guard")[2].partition("\n#")[0]
    cells = re.findall(r"([^|]+)\|$", section, flags=re.MULTILINE)
    examples = re.findall(r"`(.+?)`", "".join(cells))
    assert examples
    return examples


@pytest.mark.parametrize(("call", "receivers", "expected"), list(iter_cases()))
def test_call_has_the_expected_outcome(call, receivers, expected):
    outcomes = {(each, variant): get_outcome(call, each, variant) for each in receivers for variant in VARIANTS}
    assert set(outcomes.values()) == {expected}, outcomes


@pytest.mark.parametrize("expression", PLOTS)
def test_plot_draws_the_same_lines(expression):
    def get_lines(is_marked):
        axes = Figure().subplots()
        evaluate(expression, None, build_variables(*VARIANTS[0], is_marked=is_marked) | {"axes": axes})
        return [line.get_xydata() for line in axes.lines] + [patch.get_bbox().bounds for patch in axes.patches]

    expected = get_lines(is_marked=False)
    assert expected
    np.testing.assert_equal(get_lines(is_marked=True), expected)


@pytest.mark.parametrize("expression", read_unguarded_examples())
def test_documented_example_gets_past_the_guard(expression):
    assert get_outcome(expression, None, ("Int64", 25)) == PLAIN


@pytest.mark.parametrize("receiver", ["pd", "visitors", "both", *GROUPS, *WINDOWS])
def test_survey_covers_every_public_method(receiver):
    tables = [table for receivers, table in TABLES if receiver in receivers] + [EXPRESSIONS]
    calls = [call for table in tables for call, _ in split_calls(table)] + PLOTS + read_unguarded_examples()
    surveyed = set(re.findall(r"(\w+)\(", "\n".join(calls)))
    methods = {name for name, member in get_public_members(receiver).items() if inspect.isfunction(member)}
    assert {name for name in methods - surveyed if not UNSURVEYED.fullmatch(name)} == set()


def test_transform_reports_the_sum_as_the_cause_of_its_own_error():
    with pytest.raises(ValueError, match="Transform function failed") as error:
        build_variables(*VARIANTS[0], is_marked=True)["visitors"].transform("cumsum")
    assert isinstance(error.value.__cause__, NonAdditiveError)
