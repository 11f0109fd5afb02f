"""The PDF, Excel and JSON formats, and atomic saving."""

import json
import os
from datetime import datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

import pytest
import typst
from openpyxl import load_workbook

import rainlytics_nb as rl
from rainlytics_nb.panels import REPORT_SECTIONS
from tests.logs import get_only_row, get_rows, make_sample_day, make_view
from tests.reports.readers import FORMATS, export_blocks, export_json, read_pdf_pages


def test_no_pdf_page_ends_on_a_heading_or_splits_a_table(report, report_paths, tmp_path):
    pages = [page.splitlines()[:-1] for page in read_pdf_pages(report_paths["pdf"])]
    headings = {section.title for section in REPORT_SECTIONS} | {"About this report"}
    block_titles = (*headings, *export_blocks(report, tmp_path))
    assert len(pages) > 3
    assert [page[-1] for page in pages if page[-1] in headings] == []
    assert [page[0] for page in pages[1:] if not page[0].startswith((*block_titles, "Visitor"))] == []


def test_pdf_renders_non_latin_paths_and_truncates_long_ones_in_the_middle(create_site, tmp_path, monkeypatch):
    # PDF/A rejects a character that no font covers, where a plain PDF would show a box.
    monkeypatch.setattr(typst, "compile", partial(typst.compile, pdf_standards="a-2b"))
    with pytest.raises(typst.TypstError, match="could not be displayed"):
        create_site(make_view("a", quote("/\U0010fffd"))).report(sections="pages").save(tmp_path / "r.pdf")

    paths = ["/блог/дождь", "/βροχή"]
    if any("CJK" in family for family in typst.Fonts().families()):
        paths.append("/文档/雨量計")
    site = create_site(*(make_view(path, quote(path)) for path in [*paths, f"/start{'/long' * 300}/end"]))
    file = site.report(sections="pages").save(tmp_path / "r.pdf")

    (page,) = read_pdf_pages(file)
    assert all(path in page for path in paths)
    assert any(line.startswith("/start") and "…" in line and "/end" in line for line in page.splitlines())


def test_workbook_has_a_sheet_per_table_with_typed_values_and_exact_totals(report, report_paths, september, tmp_path):
    workbook = load_workbook(report_paths["xlsx"])
    tables = [title for title, block in export_blocks(report, tmp_path).items() if block["type"] == "table"]
    assert workbook.sheetnames == ["Report", *tables]

    day, visitors = workbook["Trend"][2][:2]
    assert (day.value, day.number_format) == (datetime(2026, 9, 1), "yyyy-mm-dd")
    assert (visitors.value, visitors.number_format) == (
        get_only_row(september.during("2026-09-01").overview(), "visitors"),
        "#,##0",
    )
    *daily, total = (cell.value for cell in workbook["Trend"]["B"][1:])
    assert total == get_only_row(september.overview(), "visitors") < sum(daily)


def test_long_ranking_is_truncated_but_its_total_is_complete(create_site, tmp_path):
    report = create_site(*(make_view(str(n), f"/{n}") for n in range(1_005))).report(sections=["pages"])
    workbook = load_workbook(report.save(tmp_path / "r.xlsx"))
    assert workbook["Top pages"].max_row == 1_002
    assert [cell.value for cell in workbook["Top pages"][1_002]] == ["Total", 1_005, 1_005]
    assert any("first 1,000 of 1,005" in str(cell.value) for cell in workbook["Report"]["B"])
    stored = rl.summaries(report.save(tmp_path / "r.json"))
    for result in (stored.overview(), stored.pageviews()):
        assert (result.rl.total["views"], result.rl.total["visitors"]) == (1_005, 1_005)
        assert not any("can run low" in note for note in result.rl.notes)
    assert len(stored.pageviews()) == 1_000


@pytest.mark.parametrize(("has_total", "expected_views"), [(True, 3), (False, 2)])
def test_json_of_truncated_summaries_keeps_their_total_or_its_note(create_site, tmp_path, has_total, expected_views):
    document = export_json(
        create_site(*(make_view(name, f"/{name}") for name in "abc")).report(sections="pages"), tmp_path
    )
    pages = document["sections"][0]
    pages["question"]["limit"] = 2
    pages["value"] |= {"rows": pages["value"]["rows"][:2], "total": {"views": "3"} if has_total else {}}
    (path := tmp_path / "truncated.json").write_text(json.dumps(document), encoding="utf-8")

    overview = rl.summaries(rl.summaries(path).report(sections="pages").save(tmp_path / "copy.json")).overview()
    assert overview.rl.total["views"] == expected_views
    assert any("can run low" in note for note in overview.rl.notes) is not has_total


def test_json_is_a_calendar_report(create_site, tmp_path):
    surrounding_views = [make_view("z", timestamp="2026-08-01 12:00"), make_view("z", timestamp="2026-10-01 12:00")]
    site = create_site(
        *surrounding_views, make_view("a"), make_view("a", "/a", "12:05"), make_view("b"), tz="Europe/London"
    )
    document = export_json(site.during("2026-W36").where(country="gb").report(sections=["pages", "sources"]), tmp_path)

    time_range = {"from": "2026-08-30T23:00:00.000Z", "until": "2026-09-06T23:00:00.000Z"}
    assert (document["schemaVersion"], document["report"]["formatVersion"]) == (1, 1)
    assert document["period"] == {
        "unit": "week",
        "timeZone": "Europe/London",
        "weekStartsOn": "monday",
        "startsOn": "2026-08-31",
        "endsBefore": "2026-09-07",
        **time_range,
    }
    assert document["sourceCoverage"] == {**time_range, "complete": True}
    pages, visitors, referrers, *_ = document["sections"]
    assert pages["value"] == {
        "type": "rows",
        "columns": ["path", "views"],
        "rows": [{"path": "/", "views": "2"}, {"path": "/a", "views": "1"}],
    }
    assert (pages["accuracy"], pages["composition"]) == ("exact", "period-query")
    assert pages["source"] == {**time_range, "complete": True, "summaries": 0, "queries": 1}
    assert (pages["question"]["name"], pages["question"]["countries"]) == ("pageviews", ["GB"])
    assert visitors["question"] == pages["question"]
    assert visitors["value"] == {"type": "visitor-count", "count": {"distinct": 2, "additive": False}}
    assert referrers["value"]["rows"] == []


def test_json_records_partial_coverage_and_unsupported_filters(create_site, tmp_path):
    document = export_json(create_site(*make_sample_day()).during("2026-09").where(device="Desktop").report(), tmp_path)
    assert document["sourceCoverage"]["complete"] is False
    assert {tuple(section["question"]["where"]) for section in document["sections"]} == {("device is Desktop",)}
    stored_path = (tmp_path / "report.json").rename(tmp_path / "stored.json")
    notes = export_blocks(rl.summaries(stored_path).report(), tmp_path)["Scope"]["facts"]["Notes"]
    assert "device is Desktop" in notes
    assert "A stored report was counted from only part of its period" in notes


@pytest.mark.parametrize("period", [("2026-09",), ("2026-09-03", "2026-09-20")], ids=str)
def test_json_round_trips_through_summaries(demo, report, tmp_path, period):
    site = demo.during(*period)
    report = report if period == ("2026-09",) else site.report()
    summaries_site = rl.summaries(report.save(tmp_path / "r.json"))

    assert summaries_site.period == site.period
    for helper, columns in {
        "overview": ("views", "visitors"),
        "pageviews": ("path", "views"),
        "referrers": ("referrer", "views"),
        "browsers": ("browser", "device", "views"),
        "status_codes": ("status", "responses"),
        "cache_hit_ratio": ("hits", "misses"),
        "searches": ("term", "searches"),
        "beacon_events": ("page", "event", "events"),
        "beacon_totals": ("event", "total"),
        "web_vitals": ("vital", "p75", "samples"),
        "javascript_errors": ("page", "message", "errors"),
    }.items():
        assert get_rows(getattr(summaries_site, helper)(), *columns) == get_rows(getattr(site, helper)(), *columns), (
            helper
        )
    assert get_only_row(summaries_site.conversions("signup"), "converted") == get_only_row(
        site.conversions("signup"), "converted"
    )
    assert {"summary", "pages", "goals", "speed"} <= set(summaries_site.report().sections)


@pytest.fixture(scope="module")
def pages_report(september):
    return september.report(sections="pages")


@pytest.mark.parametrize("suffix", FORMATS)
def test_failed_save_keeps_the_existing_file(pages_report, tmp_path, monkeypatch, suffix):
    existing_path = tmp_path / f"report.{suffix}"
    existing_path.write_text("previous report")

    def raise_disk_full(path, *_, **__):
        with path.open("wb") as file:
            file.write(b"half")
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    monkeypatch.setattr(Path, "write_text", raise_disk_full)
    with pytest.raises(rl.QuestionError, match="No space left"):
        pages_report.save(existing_path)
    assert existing_path.read_text() == "previous report"
    assert list(tmp_path.iterdir()) == [existing_path]
