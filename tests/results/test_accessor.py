import json
import pickle

import openpyxl
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell

import rainlytics_nb as rl
from rainlytics_nb.results.metadata import get_metadata
from tests.logs import get_rows, make_beacon, make_sample_day, make_view, write_delivery

SCRIPT = "/<script>alert(1)</script>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return rl.logs(write_delivery(tmp_path_factory.mktemp("logs"), make_sample_day()), now="2026-12-01")


@pytest.fixture
def pages(site):
    return site.pageviews()


@pytest.fixture(scope="module")
def untrusted(tmp_path_factory):
    """A result whose labels look like formulas and markup, and its sorted subjects."""
    subjects = ["=1+1", "{=1+1}", " @SUM(A1)", "<r><t>x</t></r>", "http://x.example/", "007"]
    events = [("note", SCRIPT, -1, subject) for subject in subjects]
    records = [make_view("a", SCRIPT, country="NA"), make_beacon("a", *events, country="NA")]
    site = rl.logs(write_delivery(tmp_path_factory.mktemp("logs"), records), now="2026-12-01")
    return site.explore("visitors", "value", by=["subject", "country", "path"]), sorted(subjects)


@pytest.fixture
def render_html():
    shell = InteractiveShell.instance()
    yield lambda frame: shell.display_formatter.format(frame)[0]["text/html"]
    InteractiveShell.clear_instance()


def test_views_can_be_summed_but_visitors_cannot(pages):
    assert pages["views"].sum() == 9
    assert pages.rl.additive == {"views": True, "visitors": False}
    labelled = pages.merge(pd.DataFrame({"path": ["/", "/a"], "group": "x"})).rename(columns={"visitors": "people"})
    assert labelled.rl.additive == {"views": True, "people": False}
    with pytest.raises(rl.NonAdditiveError):
        labelled.groupby("group")["people"].sum()


def test_the_total_is_kept_after_sorting_and_pickling_but_not_after_dropping_rows(pages):
    for equivalent in (
        pages.sort_values("path", ascending=False),
        pages.set_index("path"),
        pages.set_index("visitors"),
        pages.convert_dtypes(dtype_backend="pyarrow"),
        pages.assign(change=pages["visitors"].diff()),
        pickle.loads(pickle.dumps(pages)),
    ):
        assert equivalent.rl.total == {"views": 9, "visitors": 3}
    for modified in (
        pages.head(2),
        pd.concat([pages, pages]),
        pages.iloc[[0, 0, 1, 2]],
        pages.assign(path="x"),
        pages.assign(visitors=pages["visitors"] / 2),
        pd.DataFrame(),
    ):
        with pytest.raises(rl.NonAdditiveError, match="total is unknown"):
            _ = modified.rl.total


def test_the_total_is_unknown_after_values_are_overwritten(pages):
    edited = pages.copy()
    edited.loc[0, "views"] = 100
    for modified in (edited, pages.assign(visitors=0), pages.assign(views=pages["views"].to_numpy()[::-1])):
        with pytest.raises(rl.NonAdditiveError, match="total is unknown"):
            _ = modified.rl.total
    pages.loc[0, "visitors"] = 100
    with pytest.raises(rl.NonAdditiveError, match="total is unknown"):
        _ = pages.rl.total


def test_replaced_rows_are_detected_after_a_dimension_is_renamed_or_indexed(create_site):
    equal_rows = create_site(make_view("a", "/a"), make_view("b", "/b")).pageviews()
    for relabelled in (equal_rows.rename(columns={"path": "page"}), equal_rows.set_index("path")):
        assert relabelled.iloc[[1, 0]].rl.total == {"views": 2, "visitors": 2}
        with pytest.raises(rl.NonAdditiveError, match="total is unknown"):
            _ = relabelled.iloc[[0, 0]].rl.total


def test_the_total_is_kept_after_rounding_converting_and_selecting_columns(site):
    hosts = site.explore("visitors", "views_per_visit", by="host")
    for equivalent in (
        hosts.round(0),
        hosts.astype({"visitors": "Int64", "host": "category", "views_per_visit": float}).iloc[::-1],
        hosts[["visitors"]],
        hosts.drop(columns="visitors").assign(extra=7),
    ):
        assert equivalent.rl.total == hosts.rl.total


def test_a_renamed_measure_keeps_its_total_when_another_has_equal_values(create_site, tmp_path):
    equal_rows = create_site(make_view("a", "/a"), make_view("a", "/b")).pageviews()
    renamed = equal_rows.rename(columns={"path": "Page", "views": "Hits", "visitors": "People"})[
        ["Page", "People", "Hits"]
    ]
    assert renamed.rl.total == {"Hits": 2, "People": 1}
    assert get_rows(pd.read_csv(renamed.rl.save(tmp_path / "out.csv", total=True)))[-1] == ("Total", 1, 2)


def test_notes_have_codes_and_the_accessor_returns_their_text(site):
    result = site.during("2026-09").pageviews(compare=True)
    notes = get_metadata(result).notes
    assert [(note.code, str(note.values["period"])) for note in notes if "period" in note.values] == [
        ("period_partly_covered", "September 2026"),
        ("comparison_not_covered", "August 2026"),
    ]
    assert [(type(text), text) for text in result.rl.notes] == [(str, str(note)) for note in notes]


def test_a_local_result_shows_its_sql_and_is_free(pages):
    assert "count(DISTINCT" in pages.rl.sql
    assert pages.rl.cost.usd == 0


def test_a_notebook_shows_the_period_the_totals_and_the_nonadditive_columns(render_html, pages):
    html = render_html(pages)
    for expected_text in ("1 Sep – 2 Sep 2026 (UTC)", "Total: views 9 · visitors 3", "visitors: not additive"):
        assert expected_text in html
    assert "Total:" not in render_html(pages.head(1))
    assert render_html(pd.DataFrame({"a": [1]})) == pd.DataFrame({"a": [1]})._repr_html_()
    assert render_html(pages.describe()) == pages.describe()._repr_html_()


def test_a_long_table_shows_its_first_hundred_rows(render_html, create_site):
    html = render_html(create_site(*(make_view("a", f"/{index}") for index in range(130))).pageviews())
    assert html.count("<tr>") == 101
    assert "first 100 of 130 rows" in html


def test_markup_from_the_logs_is_shown_as_text(render_html, untrusted):
    html = render_html(untrusted[0])
    assert "<script>" not in html
    assert "&lt;script&gt;alert(1)" in html


def test_a_workbook_stores_text_as_strings_and_has_the_query_total(untrusted, tmp_path):
    frame, subjects = untrusted
    sheet = openpyxl.load_workbook(frame.rl.save(tmp_path / "out.xlsx", total=True)).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(text, "s") for text in [*subjects, "Total"]]
    assert [cell.value for cell in sheet[2]][1:] == ["NA", SCRIPT, 1, -1]
    assert [cell.value for cell in sheet[8]][3:] == [1, -6]


def test_a_csv_escapes_formulas(untrusted, tmp_path):
    frame, _ = untrusted
    saved = pd.read_csv(frame.rl.save(tmp_path / "out.CSV"), keep_default_na=False, dtype={"subject": str})
    assert {"'=1+1", "' @SUM(A1)", "007"} <= set(saved["subject"])
    assert get_rows(saved, "country", "visitors", "value")[0] == ("NA", 1, -1)


def test_json_marks_visitors_and_parquet_keeps_every_value(untrusted, tmp_path):
    frame, _ = untrusted
    saved = json.loads(frame.rl.save(tmp_path / "out.json", total=True).read_text())
    assert saved["total"] == {"visitors": {"distinct": 1, "additive": False}, "value": -6}
    assert saved["rows"][0]["visitors"] == {"distinct": 1, "additive": False}
    assert get_rows(pd.read_parquet(frame.rl.save(tmp_path / "out.parquet"))) == get_rows(frame)
    frame.to_parquet(tmp_path / "plain.parquet")
    assert get_rows(pd.read_parquet(tmp_path / "plain.parquet")) == get_rows(frame)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "parquet"])
def test_a_trend_saves_with_its_times(create_site, tmp_path, suffix):
    hours = create_site(make_view("a"), tz="Asia/Tehran").trend(by="hour", compare=True)
    path = hours.rl.save(tmp_path / f"hours.{suffix}")
    readers = {"csv": pd.read_csv, "xlsx": pd.read_excel, "parquet": pd.read_parquet}
    saved = readers[suffix](path) if suffix in readers else pd.DataFrame(json.loads(path.read_text())["rows"])
    assert pd.to_datetime(saved["period"][saved["views"] == 1]).dt.hour.tolist() == [15]


def test_a_failed_save_keeps_the_existing_file(pages, tmp_path):
    directory = tmp_path / "saved"
    directory.mkdir()
    path = pages.rl.save(directory / "pages.parquet")
    original_bytes = path.read_bytes()
    with pytest.raises(rl.QuestionError, match="one type in each column"):
        pages.assign(unsupported=[object()] * len(pages)).rl.save(path)
    assert (path.read_bytes(), list(directory.iterdir())) == (original_bytes, [path])
    with pytest.raises(rl.QuestionError, match="nowhere"):
        pages.rl.save(directory / "nowhere" / "pages.csv")
    with pytest.raises(rl.QuestionError, match="xlsx"):
        pages.rl.save(directory / "pages.doc")
