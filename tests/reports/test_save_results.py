"""`df.rl.save()`."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pytest
from openpyxl import load_workbook

import rainlytics_nb as rl
from tests.logs import encode_uri_component, make_sample_day, make_view
from tests.reports.readers import export_texts, extract_text

FORMULAS = ["=1+1", "-1", "@a"]


def test_each_format_contains_the_rows_and_the_exact_total(create_site, tmp_path):
    pages = create_site(make_view("a"), make_view("a", "/a", "12:05")).pageviews()
    paths = {
        suffix: pages.rl.save(tmp_path / f"p.{suffix}", total=True) for suffix in ("csv", "xlsx", "json", "parquet")
    }
    expected = [["/", 1, 1], ["/a", 1, 1], ["Total", 2, 1]]
    assert pd.read_csv(paths["csv"]).to_numpy().tolist() == expected
    assert pd.read_excel(paths["xlsx"]).to_numpy().tolist() == expected
    assert pd.read_parquet(paths["parquet"]).to_numpy().tolist() == expected[:2]
    assert json.loads(paths["json"].read_text())["total"] == {
        "views": 2,
        "visitors": {"distinct": 1, "additive": False},
    }


def test_formula_from_the_logs_is_saved_as_text(create_site, tmp_path):
    site = create_site(*(make_view(text, f"/?utm_campaign={encode_uri_component(text)}") for text in FORMULAS))
    campaigns = site.explore(by="utm_campaign")
    with campaigns.rl.save(tmp_path / "c.csv").open(encoding="utf-8-sig") as file:
        assert {row["utm_campaign"] for row in csv.DictReader(file)} == {"'=1+1", "'-1", "'@a"}
    cells = load_workbook(campaigns.rl.save(tmp_path / "c.xlsx")).active["A"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {("=1+1", "s"), ("-1", "s"), ("@a", "s")}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json"])
def test_events_are_saved_without_ip_addresses(create_site, tmp_path, suffix):
    text = extract_text(create_site(*make_sample_day()).events().rl.save(tmp_path / f"e.{suffix}"))
    assert "www.google.com" in text
    assert "2001:db8" not in text


def test_dates_decimals_and_infinity_are_converted(tmp_path):
    frame = pd.DataFrame({"day": [date(2026, 9, 1)], "pence": [Decimal("1.5")], "ratio": [float("inf")]}, index=["x"])
    assert list(load_workbook(frame.rl.save(tmp_path / "f.xlsx")).active.values)[1] == (
        "x",
        datetime(2026, 9, 1),
        1.5,
        "inf",
    )
    (row,) = json.loads(frame.rl.save(tmp_path / "f.json").read_text())["rows"]
    assert row == {"index": "x", "day": "2026-09-01", "pence": 1.5, "ratio": None}


@pytest.mark.parametrize(
    ("frame", "name", "expected_text"),
    [
        (pd.DataFrame({"mixed": [1, "a"]}), "old.parquet", "[Pp]arquet"),
        (pd.DataFrame([[1, 2]], columns=["n", "n"]), "old.json", "'n'"),
    ],
)
def test_rejected_save_keeps_the_existing_file(tmp_path, frame, name, expected_text):
    (existing_path := tmp_path / name).write_text("kept")
    with pytest.raises(rl.QuestionError, match=expected_text):
        frame.rl.save(existing_path)
    assert (existing_path.read_text(), list(tmp_path.iterdir())) == ("kept", [existing_path])


@pytest.mark.parametrize("separator", ",;\t|")
def test_no_cell_is_a_formula_under_any_separator(tmp_path, separator):
    texts = ["x;=1+2;", "x\t@a", "x| -1", "x\n=1", 'x;"=1', "x,=1", " =1", ["x;=1"]]
    frame = pd.DataFrame({"first": texts, "a;=b": texts})
    with frame.rl.save(tmp_path / "f.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell.lstrip(' "') for row in csv.reader(file, delimiter=separator) for cell in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == []


def test_ordinary_text_and_negative_numbers_are_unchanged_in_csv(tmp_path):
    frame = pd.DataFrame({"text": ["a = b; c - d", "/a?x=1;y=-2", "Home | Shop"], "change": [-1, -2.5, 3]})
    assert pd.read_csv(frame.rl.save(tmp_path / "f.csv")).equals(frame)


@pytest.mark.parametrize("text", ["x" * 40_000, "🎉" * 20_000, "x" + "🎉" * 20_000], ids=range(3))
def test_a_long_excel_cell_is_truncated_with_a_mark(tmp_path, text):
    cell = load_workbook(pd.DataFrame({"text": [text]}).rl.save(tmp_path / "f.xlsx")).active["A2"].value
    assert cell.endswith("… [truncated]")
    assert text.startswith(cell.removesuffix("… [truncated]"))
    assert len(cell.encode("utf-16-le")) // 2 in (32_766, 32_767)


def test_sheet_names_are_truncated_as_excel_counts_them(empty_report, tmp_path):
    title, frame = "🎉 Autumn campaign #1 landing pages by week", pd.DataFrame({"n": [1]})
    workbook = load_workbook(empty_report.add(title, frame, frame).add("🎉" * 16, frame).save(tmp_path / "r.xlsx"))
    names = ["🎉 Autumn campaign #1 landing p", "🎉 Autumn campaign #1 landing 2", "🎉" * 15]
    assert workbook.sheetnames[1:4] == names
    links = [cell.hyperlink.location for cell in workbook["Report"]["A"] if cell.hyperlink]
    assert links[:3] == [f"'{name}'!A1" for name in names]


def test_the_repeated_hour_of_a_clock_change_is_distinct_in_every_format(create_site, empty_report, tmp_path):
    records = [make_view("a", timestamp=f"2026-10-25 0{hour}:30") for hour in range(3)]
    hours = create_site(*records, tz="Europe/London").during("2026-10-25").trend("views", by="hour")
    for suffix, read in {"csv": pd.read_csv, "parquet": pd.read_parquet}.items():
        assert read(hours.rl.save(tmp_path / f"h.{suffix}"))["period"].is_unique
    assert list(load_workbook(hours.rl.save(tmp_path / "h.xlsx", total=True)).active.values)[2:4] == [
        (datetime(2026, 10, 25, 1), "UTC+01:00", 1, False),
        (datetime(2026, 10, 25, 1), "UTC+00:00", 1, False),
    ]
    texts = export_texts(empty_report.add("Hours", hours), tmp_path)
    expected = {"json": ["T01:00:00+01:00", "T01:00:00+00:00"], "xlsx": ["UTC+01:00", "UTC+00:00"]}
    for suffix, text in texts.items():
        assert all(label in text for label in expected.get(suffix, ["01:00 BST", "01:00 GMT"])), suffix
    assert "02:00 GMT" not in texts["html"]
