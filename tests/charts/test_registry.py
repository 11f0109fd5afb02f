"""Properties of every kind of chart, and charts of results that the user has modified."""

import altair as alt
import pandas as pd
import pytest
import vl_convert

import rainlytics_nb as rl
from rainlytics_nb.charts import fit_width, themed, to_svg
from tests.charts.inspection import get_layers, get_records, get_subtitle, get_texts, render_svg

QUERIES_BY_TITLE = {
    "Visitors and views by day": lambda site: site.trend(compare=True),
    "Visitors by week and channel": lambda site: site.trend("visitors", by=["week", "channel"], compare=True),
    "Visitors by day, rolling 7d": lambda site: site.trend("visitors", rolling="7d"),
    "Views by page": lambda site: site.pageviews(limit=10, compare=True),
    "Views by browser and device": lambda site: site.browsers(),
    "Visits and bounce rate by channel": lambda site: site.explore("visits", "bounce_percent", by="channel"),
    "Views and visitors by weekday": lambda site: site.explore(by="weekday", compare=True),
    "Views by weekday and hour of day": lambda site: site.explore(by=["weekday", "hour_of_day"]),
    "Conversion rate by device: signup": lambda site: site.conversions("signup", by="device", compare=True),
    "Conversion rate by week: signup": lambda site: site.conversions("signup", by="week"),
    "Conversions: purchase": lambda site: site.conversions("purchase"),
    "Beacon events by page and event": lambda site: site.beacon_events(limit=10),
    "Beacon events by day and event": lambda site: site.beacon_events(by="day"),
    "Responses by status": lambda site: site.status_codes(),
    "Overview": lambda site: site.overview(compare=True),
}


@pytest.fixture(scope="module")
def september(demo):
    return demo.during("2026-09")


@pytest.fixture(scope="module", params=QUERIES_BY_TITLE)
def title(request):
    return request.param


@pytest.fixture(scope="module")
def result(september, title):
    return QUERIES_BY_TITLE[title](september)


@pytest.fixture(scope="module")
def spec(result):
    return result.rl.chart().to_dict(validate=True)


def test_chart_has_a_title_a_period_and_tooltips(spec, title):
    texts = get_texts(spec)
    assert title in texts
    assert any(text.startswith("September 2026 (UTC)") for text in texts)
    assert any("tooltip" in layer["encoding"] for layer in get_layers(spec))


def test_vega_lite_neither_stacks_nor_aggregates(spec):
    compiled = vl_convert.vegalite_to_vega(spec)
    transform_types = {transform["type"] for source in compiled["data"] for transform in source.get("transform", ())}
    assert not transform_types & {"stack", "aggregate", "joinaggregate", "window", "impute"}


@pytest.mark.parametrize("width", [380, 1100])
def test_chart_fits_the_requested_width(spec, width):
    assert 0.88 * width <= float(render_svg(fit_width(spec, width)).get("width")) <= width


def test_an_empty_result_shows_a_message(result):
    assert "No data for this period and these filters" in get_texts(result.head(0).rl.chart())


def test_a_period_without_logs_has_no_data(demo):
    assert "No data for this period and these filters" in get_texts(demo.during("2020").trend().rl.chart())


def test_fit_width_and_themed_do_not_mutate_the_spec(september):
    chart = september.trend().rl.chart()
    spec = chart.to_dict(validate=False)
    themed(fit_width(spec, 300), dark=True)
    assert spec == chart.to_dict(validate=False)


def test_text_is_light_on_a_dark_page(september):
    spec = september.pageviews(limit=3).rl.chart().to_dict()
    dark, light = (to_svg(themed(spec, dark=is_dark)) for is_dark in (True, False))
    assert 'fill="#f0f3f6"' in dark
    assert 'fill="#f0f3f6"' not in light


def test_a_chart_can_be_extended_combined_and_saved(september, tmp_path):
    trend, pages = september.trend("views").rl.chart(), september.pageviews(limit=3).rl.chart()
    goal = alt.Chart(pd.DataFrame({"goal": [50], "note": "Goal"})).mark_text().encode(y="goal", text="note")
    combined = (trend + goal).properties(title="Custom", width=300) & pages
    combined.save(tmp_path / "chart.svg")
    assert {"Custom", "Goal", "Views by page"} <= set(get_texts(combined))
    assert "Custom" in (tmp_path / "chart.svg").read_text()


def test_a_sorted_and_truncated_result_keeps_its_order(september):
    pages = september.pageviews().sort_values("path").head(4)
    assert [row["labels"]["path"] for row in get_records(pages.rl.chart())] == pages["path"].tolist()


def test_a_reordered_or_indexed_trend_has_the_same_records(september):
    trend = september.trend()
    assert get_records(trend.sort_values("views").rl.chart()) == get_records(trend.rl.chart())
    assert get_records(trend.set_index("period").rl.chart()) == get_records(trend.rl.chart())


def test_dropped_measures_are_omitted(september):
    assert "Views by day" in get_texts(september.trend()[["period", "views"]].rl.chart())


def test_the_subtitle_names_filters_and_wraps(september):
    chart = september.where(country="GB", path=rl.is_not([f"/page-{n}" for n in range(20)])).trend().rl.chart()
    assert "country is GB" in get_subtitle(chart)
    assert float(render_svg(chart).get("width")) <= 760


@pytest.mark.parametrize(
    ("build_chart", "pattern"),
    [
        (lambda site: site.trend().rl.chart("veiws"), "Did you mean 'views'"),
        (lambda site: site.pageviews().drop(columns="path").rl.chart(), "needs path"),
        (lambda site: site.pageviews()[["path"]].rl.chart(), "needs views, visitors"),
        (lambda site: site.pageviews().drop(columns="visitors").rl.chart("visitors"), "needs visitors"),
        (lambda site: site.trend().astype({"period": str}).rl.chart(), "needs period"),
        (lambda site: site.trend().take([0, 0]).rl.chart(), "share a day"),
        (lambda site: site.health().rl.chart(), "has no chart.*site.trend"),
        (lambda site: site.events().rl.chart(), "has no chart.*site.beacon_events"),
        (lambda site: site.visits().rl.chart(), "has no chart.*site.explore"),
    ],
)
def test_an_invalid_chart_request_names_the_cause(september, build_chart, pattern):
    with pytest.raises(rl.QuestionError, match=pattern):
        build_chart(september)
