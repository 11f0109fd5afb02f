import runpy
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import rainlytics_nb as rl
from benchmarks.simulations import main
from rainlytics_nb.model.measures import EVENT_MEASURES
from rainlytics_nb.sources.demo.source import LAST_DAY
from rainlytics_nb.sources.demo.timeline import LAUNCH_DAYS_AGO, OUTAGE_COUNTRY, OUTAGE_DAYS_AGO
from tests.charts.inspection import get_marks, get_records, get_texts

NOTEBOOK = Path(__file__).parents[3] / "notebooks" / "why-did-traffic-change.ipynb"


def test_the_notebook_finds_the_launch_and_the_outage_without_hints(tmp_path):
    code = "\n".join(cell.source for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code")
    assert [hint for hint in ("2026", OUTAGE_COUNTRY, "/blog/", "ycombinator") if hint in code] == []
    (tmp_path / "notebook.py").write_text(code)
    variables = runpy.run_path(str(tmp_path / "notebook.py"))

    assert [(pd.Timestamp(LAST_DAY) - variables[name]).days for name in ("spike", "dip")] == [
        LAUNCH_DAYS_AGO,
        OUTAGE_DAYS_AGO,
    ]
    assert variables["why_spike"]["value"][0] == "/blog/introducing-station-two/"
    assert "news.ycombinator.com" in variables["why_spike"]["also_seen_in"][0]
    assert variables["why_dip"]["value"][0] == OUTAGE_COUNTRY


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("measure", EVENT_MEASURES)
@pytest.mark.parametrize("filters", [{}, {"country": "ZA"}, {"country": "XX"}], ids=["all", "few", "none"])
def test_every_measure_gives_a_result_and_a_chart(demo, measure, filters):
    site = demo.during("2026-09").where(**filters)
    for result in (site.explain(measure), site.anomalies(measure), site.anomalies(measure, by=["hour", "device"])):
        assert len(result) or result.rl.notes
        assert any(EVENT_MEASURES[measure].label.lower() in text for text in result.rl.chart().title["text"])


def test_the_anomaly_chart_has_every_day_of_the_period(demo):
    result = demo.during("2026-09").anomalies()
    records = get_records(result.rl.chart().to_dict())
    assert 0 < len(result) < len(records) == 30
    assert [row["period"] for row in records if row["unusual"]] == result["period"].astype(str).tolist()
    assert all((row["low"] <= row["observed"] <= row["high"]) != row["unusual"] for row in records)


def test_a_period_without_anomalies_has_a_chart(demo):
    uneventful = demo.during("2026-08-03", "2026-08-06")
    assert uneventful.anomalies().empty
    assert len(get_marks(uneventful.anomalies().rl.chart(), "area")) == 1
    assert "Nothing stands out" in get_texts(uneventful.explain().rl.chart())


def test_compared_groups_are_drawn_by_name(demo):
    chart = demo.compare_conversions("signup", "2026-09", "2026-08").rl.chart()
    assert {"September 2026", "August 2026"} <= set(get_texts(chart))


@pytest.mark.parametrize(
    ("run_helper", "pattern"),
    [
        (lambda site: site.explain("veiws"), "Did you mean 'views'"),
        (lambda site: site.explain(compare=False), "needs a period"),
        (lambda site: site.where(path="/").explain("visits"), "landing_page"),
        (lambda site: site.anomalies(["views", "visits"]), "one measure"),
        (lambda site: site.anomalies(by="month"), "too few months"),
        (lambda site: site.compare_conversions("signup", "phones", "2026-09"), "saved segment"),
        (lambda site: site.compare_conversions("signup", {}, site), "the same"),
        (lambda site: site.compare_conversions("signup", {"include_bots": True}, "2026-09"), "both groups"),
        (lambda site: site.compare_conversions("signup", rl.demo(requests=500), "2026-09"), "this site"),
    ],
)
def test_invalid_arguments_raise_question_error(demo, run_helper, pattern):
    with pytest.raises(rl.QuestionError, match=pattern):
        run_helper(demo)


def test_the_simulations_run(capsys):
    main(seed=1, times=0.01, tuning=True)
    assert "the planted cause is first in 4 of 4 runs" in capsys.readouterr().out
