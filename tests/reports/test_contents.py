"""A report's contents, independent of its format."""

import re
import subprocess
import sys
from base64 import b64encode
from functools import partial

import altair as alt
import pandas as pd
import pytest
from PIL import Image

import rainlytics_nb as rl
from rainlytics_nb.engines.duckdb.engine import DuckDBEngine
from rainlytics_nb.panels import REPORT_SECTIONS
from tests.engines.summaries.deployment import Deployment
from tests.logs import GOOGLEBOT, make_beacon, make_sample_day, make_view
from tests.reports.readers import export_blocks, export_summary_text, export_texts, extract_text, read_pdf_pages


def test_demo_fills_every_section_in_every_format(report, report_paths, september):
    assert report.sections == [section.name for section in REPORT_SECTIONS]
    visitors = september.overview().rl.total["visitors"]
    for suffix, path in report_paths.items():
        text = extract_text(path)
        assert [section.title for section in REPORT_SECTIONS if section.title not in text] == [], suffix
        assert f"{visitors:,} visitors" in text, suffix


def test_reconciliation_step_shows_its_count_before_the_remainder(create_site, tmp_path):
    site = create_site(make_view("a"), make_view("b"), make_view("c"), make_view("bot", agent=GOOGLEBOT))
    assert re.search(
        r"Bots\s+−1\s+3\b", " ".join(read_pdf_pages(site.report(sections="health").save(tmp_path / "a.pdf")))
    )


def test_docstring_lists_every_section():
    assert [
        section.name
        for section in REPORT_SECTIONS
        if section.name not in rl.Site.report.__doc__.partition("Sections:")[2]
    ] == []


def test_report_states_its_scope_and_definitions(create_site, tmp_path):
    site = (
        create_site(*make_sample_day(), tz="Asia/Kolkata").during("2026-09").where(host="example.com", device="Desktop")
    )
    for suffix, text in export_texts(site.report(sections="pages"), tmp_path).items():
        for expected_text in (
            "example.com",
            "September 2026",
            "Asia/Kolkata",
            "device is Desktop",
            "The logs cover only",
        ):
            assert expected_text in text, suffix
        assert "It is not a person" in text, suffix
        assert "Visitors do not add up" in text, suffix


def test_summary_compares_with_the_previous_period_by_default(create_site, tmp_path):
    days = {"2026-08-30": "abcdef", "2026-08-31": "ab", "2026-09-01": "abc"}
    site = create_site(
        *(make_view(client, timestamp=f"{day} 12:00") for day, clients in days.items() for client in clients)
    ).during("2026-09-01")
    create_report = partial(site.report, sections="summary")
    assert "3 visitors, up 50.0% on 31 Aug 2026." in export_summary_text(create_report(), tmp_path)
    assert "3 visitors, down 50.0% on 30 Aug 2026." in export_summary_text(
        create_report(compare="2026-08-30"), tmp_path
    )
    assert export_summary_text(create_report(compare=False), tmp_path) == "The site had 3 visitors."


def test_summary_names_a_synthetic_spike_and_its_day(create_site, tmp_path):
    baseline = [
        make_view(f"{day} {n}", f"/{n % 3}", f"{day:%Y-%m-%d} {n % 24:02}:30")
        for day in pd.date_range("2026-08-01", "2026-09-30")
        for n in range(24 + day.day % 3)
    ]
    spike = [make_view(f"spike {n}", "/launch", f"2026-09-17 {n % 24:02}:10") for n in range(200)]

    summary = export_summary_text(create_site(*baseline, *spike).during("2026-09").report(sections="summary"), tmp_path)
    assert "visitors to /launch: 200, against 0 before" in summary
    assert summary.endswith("Visitors were unusually high on 17 Sep.")

    baseline_summary = export_summary_text(
        create_site(*baseline).during("2026-09").report(sections="summary"), tmp_path
    )
    assert baseline_summary.endswith("stood out from the rest by more than chance.")


def test_short_history_reports_no_causes_or_anomalies(create_site, tmp_path):
    report = create_site(make_view("a", "/a"), make_view("b", "/b")).report(sections="summary")
    assert export_summary_text(report, tmp_path) == "The site had 2 visitors."
    assert "history is too short" in report.left_out["Unusual days"]


def test_beacon_sections_are_omitted_without_beacons(create_site):
    report = create_site(make_view("a")).report()
    assert report.sections == ["summary", "trend", "pages", "sources", "audience", "server", "health"]
    assert "No web vitals" in report.left_out["Web vitals"]


def test_report_uses_views_without_ip_addresses(create_site, tmp_path):
    records = [{name: value for name, value in record.items() if name != "c-ip"} for record in make_sample_day()]
    site = create_site(*records)
    report = site.report(sections=["summary", "trend", "pages"])
    assert f"had {site.overview().rl.total['views']} page views" in export_summary_text(report, tmp_path)
    assert "c-ip" in report.left_out["Landing pages"]
    first_page = read_pdf_pages(report.save(tmp_path / "r.pdf"))[0]
    assert "Views" in first_page
    assert "Visitors" not in first_page


@pytest.mark.parametrize(
    ("narrow_site", "expected_text"),
    [
        (lambda site: site.during("2025-01"), "There are no logs for January 2025."),
        (lambda site: site.where(country="AQ"), "No page views were counted"),
    ],
)
def test_report_without_data_states_the_reason(create_site, tmp_path, narrow_site, expected_text):
    report = narrow_site(create_site(*make_sample_day())).report()
    assert report.sections == ["summary", "health"]
    assert all(expected_text in text for text in export_texts(report, tmp_path).values())


@pytest.mark.parametrize(
    "filters",
    [
        {"path": rl.starts_with("/docs/")},
        {"channel": "Social"},
        {"event": "signup"},
        {"include_bots": True},
        {"rendered_only": True, "country": ["GB", "US"]},
    ],
    ids=str,
)
def test_filtered_report_matches_the_overview(september, tmp_path, filters):
    site = september.where(**filters)
    report = site.report()
    (row,) = export_blocks(report, tmp_path)["Overview"]["rows"]
    assert row["visitors"]["distinct"] == site.overview().rl.total["visitors"]
    assert "Summary" in read_pdf_pages(report.save(tmp_path / "r.pdf"))[0]


def test_summaries_fill_only_the_sections_that_they_store(tmp_path):
    deployment = Deployment(tmp_path / "stored")
    deployment.write_days("2026-09-01", "2026-09-02", ("/", 5), ("/a", 2), visitors=4)
    deployment.write_window("2026-09-02", ("news.example", 3), name="referrers")
    deployment.write_window("2026-09-02", (1, 4, 25.0), name="conversions-signup")

    report = deployment.open_site().during("2026-09-02").report()

    assert report.sections == ["summary", "trend", "pages", "sources", "goals"]
    for suffix, text in export_texts(report, tmp_path).items():
        assert "4 visitors, level with 1 Sep 2026" in text, suffix
        assert "news.example" in text, suffix
        assert "signup" in text, suffix
        assert str(tmp_path) not in text, suffix
        assert "rl.athena" not in text, suffix
    assert export_summary_text(deployment.open_site().report(sections="summary"), tmp_path).startswith(
        "The site had 14 page views."
    )


def test_goals_default_to_custom_events_if_none_are_saved(create_site, tmp_path):
    records = [
        make_view("a"),
        make_view("b"),
        make_beacon("a", "signup", ("buy", "/", 1250), ("lcp", "/", 900), timestamp="12:01"),
    ]
    goals = export_blocks(create_site(*records).report(sections="goals"), tmp_path)["Conversions"]["rows"]
    assert {row["goal"]: row["converted_percent"] for row in goals} == {"buy": 50, "signup": 50}

    config = tmp_path / "rainlytics.toml"
    config.touch()
    site = create_site(*records, config=config)
    site.save_goal("Sale", rl.Goal(event="buy", currency="GBP", minor_units=True))
    site.save_goal("Unmet", "/thanks")
    site.save_funnel("Buying", "/", "buy")
    report = site.report(sections="goals")
    blocks = export_blocks(report, tmp_path)
    assert [row["goal"] for row in blocks["Conversions"]["rows"]] == ["Sale", "Unmet"]
    assert [row["visits"]["distinct"] for row in blocks["Funnel: Buying"]["rows"]] == [2, 1]
    assert "£12.50" in extract_text(report.save(tmp_path / "r.pdf"))


def test_sections_can_be_selected_and_added(september, tmp_path):
    logo = tmp_path / "logo.jpg"
    Image.new("RGB", (90, 30), "orange").save(logo)
    spend = pd.DataFrame({"outlet": ["Radio", "Leaflets"], "pounds": [120.5, 80.25]})
    chart = alt.Chart(spend, title="Outlay").mark_bar().encode(x="outlet", y="pounds")
    base_report = september.report(title="Acme in autumn", logo=logo, sections=["pages", "summary"])

    report = base_report.add("Our view", "It rained.\n\nSales rose.", spend, chart, after="pages")

    assert (base_report.sections, report.sections) == (["pages", "summary"], ["pages", "Our view", "summary"])
    texts = export_texts(report, tmp_path)
    for suffix, text in texts.items():
        assert all(custom_text in text for custom_text in ("Acme in autumn", "Sales rose.", "Leaflets", "80.25")), (
            suffix
        )
        assert "Countries" not in text, suffix
    assert all("Outlay" in texts[suffix] for suffix in ("html", "pdf", "json"))
    assert b64encode(report._contents.logo.png).decode() in texts["html"]
    assert b"/Subtype/Image" in (tmp_path / "report.pdf").read_bytes().replace(b" ", b"")
    assert "media/image2.png" in texts["xlsx"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(),
        pd.DataFrame({"nothing": []}),
        pd.DataFrame({"a": [1.5, None, float("inf")], "b": [True, None, "x"], "c": pd.to_timedelta([1, 2, None], "h")}),
        pd.DataFrame({"k": ["x", "y"], "n": [1, 2]}).groupby("k").agg({"n": ["min", "max"]}),
        pd.DataFrame({"n": [1, 2]}).describe(),
        pd.DataFrame([range(30)] * 150),
        pd.Series([1, 2], ["x", "y"]),
    ],
    ids=["empty", "no rows", "mixed cells", "two levels", "labelled rows", "wide and long", "series"],
)
def test_any_dataframe_can_be_added(empty_report, tmp_path, frame):
    texts = export_texts(empty_report.add("Mine", frame), tmp_path)
    assert all("Mine" in text for text in texts.values())


@pytest.mark.parametrize(
    ("make_invalid_call", "expected_text"),
    [
        (lambda site: site.report(sections=["page"]), "Did you mean 'pages'"),
        (lambda site: site.report(sections=[pd.DataFrame()]), "report.add"),
        (lambda site: site.report(logo="nowhere.png"), "logo nowhere.png"),
        (lambda site: site.report(logo=__file__), "logo .*test_contents.py"),
        (lambda site: site.report(title=2026), "title .*int"),
        (lambda site: site.report(compare="soon"), "compare"),
        (lambda site: site.report(sections=[]).add("Mine", 3), "not int"),
        (lambda site: site.report(sections="pages").add("Mine", "x", after="page"), "Did you mean 'pages'"),
        (lambda site: site.report(sections=[]).add("Mine", alt.Chart("rows.json").mark_bar()), "'Mine' loads a URL"),
        (lambda site: site.report(sections=[]).save("report.docx"), r"\.html, \.pdf, \.xlsx, \.json"),
    ],
)
def test_invalid_argument_error_names_the_argument(september, make_invalid_call, expected_text):
    with pytest.raises(rl.QuestionError, match=expected_text):
        make_invalid_call(september)


def test_displaying_and_saving_run_no_query(report, tmp_path, monkeypatch):
    monkeypatch.setattr(DuckDBEngine, "execute_query", lambda *_: pytest.fail("A query ran."))
    assert "September 2026" in repr(report)
    assert "Top pages" in report._repr_html_()
    export_texts(report, tmp_path)


def test_package_import_loads_no_report_library():
    code = "import sys, rainlytics_nb; print({'typst', 'jinja2', 'babel', 'PIL', 'altair'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
