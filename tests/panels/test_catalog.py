import json
import subprocess
import sys

import rainlytics_nb as rl
from rainlytics_nb.panels import DASHBOARD_HEADER, DASHBOARD_TABS, REPORT_SECTIONS
from rainlytics_nb.panels.catalog import LANDING_PAGES, REFERRERS
from rainlytics_nb.results.export import build_json_table
from rainlytics_nb.results.metadata import require_metadata
from tests.logs import get_rows, make_view
from tests.widgets.actions import click_row, get_list_rows, open_dashboard

DASHBOARD_SPECS = [*DASHBOARD_HEADER, *(spec for specs in DASHBOARD_TABS.values() for spec in specs)]
#: The columns that identify a row, for the results whose dimension columns don't.
KEY_COLUMNS = {"explain": ["dimension", "value"]}


def get_report_tables(site, directory):
    """Return the tables of the site's JSON report, by panel name."""
    path = site.report().save(directory / "report.json")
    sections = json.loads(path.read_text(encoding="utf-8"))["report"]["sections"]
    tables = {block["title"]: block for section in sections for block in section["blocks"] if block["type"] == "table"}
    specs = [spec for section in REPORT_SECTIONS for spec in section.list_panels(site, "visitors")]
    return {spec.name: (spec, tables.get(spec.title)) for spec in specs}


def get_dashboard_frames(site):
    dashboard, frames = site.dashboard(), {}
    for tab in DASHBOARD_TABS:
        dashboard.tab.value = tab
        frames |= {name: panel.frame for name, panel in dashboard.panels.items() if not panel.message}
    return frames


def round_float(value):
    """DuckDB adds floats in any order, so the last digits vary between runs."""
    return float(f"{value:.9g}") if isinstance(value, float) else value


def assert_same_values(spec, table, frame):
    """Assert that the dashboard's `frame` has the values of every row in the report's `table`."""
    frame = spec.transform(frame) if spec.transform else frame
    metadata = require_metadata(frame)
    dashboard_table = json.loads(json.dumps(build_json_table(frame, metadata.total), default=str))
    keys = KEY_COLUMNS.get(spec.name) or [column.name for column in metadata.dimension_columns]
    columns = [name for name in table["columns"] if name in frame and name not in keys]
    assert set(columns) & set(spec.columns), spec.name

    def index_rows(rows, keys):
        return {tuple(row[key] for key in keys): [round_float(row[name]) for name in columns] for row in rows}

    if set(keys) <= set(table["columns"]):
        expected, actual = index_rows(table["rows"], keys), index_rows(dashboard_table["rows"], keys)
        assert {key: actual.get(key) for key in expected} == expected, spec.name
    else:
        # The dashboard splits this panel by time, and the report has only its total.
        assert index_rows([dashboard_table["total"]], ()) == index_rows(table["rows"], ()), spec.name


def compare_outputs(site, directory):
    """Assert that the shared panels have equal values, and return the names of those that have data."""
    tables, frames = get_report_tables(site, directory), get_dashboard_frames(site)
    names = {name for name, (_, table) in tables.items() if table and name in frames}
    for name in names:
        assert_same_values(*tables[name], frames[name])
    return names


def test_dashboard_and_report_have_equal_values_in_every_shared_panel(create_site, tmp_path):
    config = tmp_path / "rainlytics.toml"
    config.write_text('[funnels]\nsignups = ["/pricing/", "signup"]\n')
    demo = rl.demo(requests=60_000, config=config).during("2026-09")
    # The demo has no server times.
    timed_site = create_site(make_view("a", time_taken=0.2), make_view("b", "/b", time_taken=0.4))
    compared = compare_outputs(demo, tmp_path) | compare_outputs(timed_site, tmp_path)
    report_names = {spec.name for section in REPORT_SECTIONS for spec in section.list_panels(demo, "visitors")}
    assert compared == report_names & {spec.name for spec in DASHBOARD_SPECS}


def test_referrer_is_credited_with_every_view_of_its_visit(create_site, tmp_path):
    site = create_site(
        make_view("a", "/", "09:00", referrer="news.example"), make_view("a", "/b", "09:01", referrer="example.com")
    )
    tables = get_report_tables(site, tmp_path)
    assert [(row["referrer"], row["views"]) for row in tables["referrers"][1]["rows"]] == [("news.example", 2)]
    assert [row["views"] for row in tables["referred_views"][1]["rows"]] == [1]
    dashboard = open_dashboard(site, "Sources")
    click_row(dashboard.panels["referrers"], "news.example")
    assert dashboard.panels["headlines"].frame.rl.total["views"] == 2


def test_referrers_count_referred_views_if_logs_have_no_addresses(create_site):
    site = create_site(make_view("a", referrer="news.example", address=None))
    assert get_rows(REFERRERS.run(site, compare=False), "referrer", "views") == [("news.example", 1)]
    assert get_list_rows(open_dashboard(site, "Sources").panels["referrers"])["news.example"]["cells"] == ["1"]


def test_landing_pages_count_visits_unless_filtered_by_page(create_site):
    site = create_site(make_view("a", "/", "09:00"), make_view("a", "/", "15:00"))
    assert get_rows(LANDING_PAGES.run(site, compare=False), "visits") == [(2,)]
    dashboard = site.dashboard()
    assert get_rows(dashboard.panels["landing_pages"].frame, "visits") == [(2,)]
    dashboard.where(path="/")
    assert get_rows(dashboard.panels["landing_pages"].frame, "visitors") == [(1,)]


def test_dashboard_panel_names_are_unique():
    assert len({spec.name for spec in DASHBOARD_SPECS}) == len(DASHBOARD_SPECS)


def test_importing_panels_does_not_import_ipywidgets():
    code = "import sys, rainlytics_nb.panels; assert 'ipywidgets' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
