import json

import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.model.vitals import VITALS
from rainlytics_nb.panels import DASHBOARD_TABS
from tests.engines.summaries.deployment import Deployment
from tests.logs import GOOGLEBOT, get_rows, make_beacon, make_sample_day, make_view
from tests.widgets.actions import click_row, get_list_rows, get_marks, open_dashboard, run_code


def get_cards(dashboard, panel="headlines"):
    return {card["name"]: card for card in dashboard.panels[panel].renderer.cards}


def get_title(dashboard, panel):
    return dashboard.panels[panel].heading.title


def iter_all_panels(dashboard):
    for tab in DASHBOARD_TABS:
        dashboard.tab.value = tab
        yield from (dashboard.panels[spec.name] for spec in DASHBOARD_TABS[tab])
    yield from (dashboard.panels[name] for name in ("headlines", "trend"))


@pytest.fixture
def executed_queries(demo, monkeypatch):
    """The queries that the demo's engine executes."""
    queries, execute_query = [], demo.context.engine.execute_query
    monkeypatch.setattr(
        demo.context.engine, "execute_query", lambda query: queries.append(query) or execute_query(query)
    )
    return queries


def test_opens_on_site_period_with_changes_and_sparklines(demo):
    site = demo.during("2026-09").where(country="GB")
    dashboard = site.dashboard()
    assert repr(dashboard.site) == repr(site)
    assert [(panel.message, panel.render_count) for panel in dashboard.panels.values()] == [("", 1)] * 5
    overview, card = site.overview(compare=True).rl.total, get_cards(dashboard)["visitors"]
    assert card["value"] == f"{overview['visitors']:,}"
    assert card["mark"]["text"] == f"{overview['visitors_change']:+.1f}%"
    assert card["sparkline"]["line"].count(",") == 30


def test_list_row_has_bar_value_and_change(create_site):
    previous_views = [make_view(client, "/", "2026-09-01 09:00") for client in "ab"]
    current_views = [
        *(make_view(client, "/", "2026-09-02 09:00") for client in "abc"),
        make_view("d", "/new", "2026-09-02 09:00"),
    ]
    rows = get_list_rows(create_site(*previous_views, *current_views).during("2026-09-02").dashboard().panels["pages"])
    assert [(label, row["bar_percent"], row["cells"], row["change"]["text"]) for label, row in rows.items()] == [
        ("/", 100, ["3"], "+50.0%"),
        ("/new", 33.3, ["1"], "new"),
    ]


def test_every_panel_renders_and_its_code_reproduces_its_frame(demo):
    dashboard = demo.dashboard()
    dashboard.picker.period.value = "2026-09"
    dashboard.where(country=rl.is_not(["FR", "DE"]))
    dashboard.groups.value, helpers = "periods", set()
    for panel in iter_all_panels(dashboard):
        if panel.spec.name == "server_times":
            assert "time-taken" in panel.message
            continue
        assert panel.message == "", panel.spec.name
        pd.testing.assert_frame_equal(run_code(panel.code, demo), panel.frame)
        helpers.add(panel.code.splitlines()[-3].strip(" .").partition("(")[0])
    assert helpers >= {"explain", "anomalies", "reconcile", "crawlers", "not_found", "journeys", "compare_conversions"}


def test_only_visible_panels_are_computed(demo, executed_queries):
    dashboard = demo.during("2026-09").dashboard()
    dashboard.tab.value = "Crawlers"
    dashboard.tab.value = "Goals"
    dashboard.tab.value = "Pages"
    executed_queries.clear()
    click_row(dashboard.panels["pages"], "/pricing/")
    assert len(executed_queries) == len(dashboard.panels) == 5
    assert {query.selection.source_table for query in executed_queries} == {executed_queries[0].selection.source_table}
    dashboard.tab.value = "Crawlers"
    assert "/pricing/" in dashboard.panels["crawlers"].code
    executed_queries.clear()
    dashboard.tab.value = "Pages"
    assert executed_queries == []
    with pytest.raises(rl.QuestionError, match=r"tab\.value = 'Crawlers'"):
        dashboard.panels["crawlers"]


def test_setting_controls_from_python_updates_panels(demo):
    dashboard = open_dashboard(demo, "Goals")
    dashboard.picker.period.value = "2026-09"
    dashboard.picker.granularity.value = "week"
    dashboard.measure.value = "views"
    dashboard.goal.value = " /pricing/ "
    dashboard.funnel.value = "/pricing/ > signup"
    september = demo.during("2026-09")
    assert get_rows(dashboard.panels["trend"].frame) == get_rows(september.trend("views", by="week", compare=True))
    assert get_rows(dashboard.panels["conversions"].frame) == get_rows(september.conversions("/pricing/", compare=True))
    assert get_rows(dashboard.panels["funnel"].frame) == get_rows(september.funnel("/pricing/", "signup"))
    assert get_title(dashboard, "trend") == "Views by week"


def test_control_change_renders_only_dependent_panels(demo):
    dashboard = demo.dashboard()
    dashboard.where(country="GB")
    dashboard.picker.granularity.value = "week"
    assert [name for name, panel in dashboard.panels.items() if panel.render_count == 3] == ["headlines", "trend"]


def test_bounce_rate_increase_is_marked_bad(create_site):
    previous_views = [make_view("a", "/", "2026-09-01 09:00"), make_view("a", "/b", "2026-09-01 09:01")]
    current_views = [make_view(client, "/", "2026-09-02 09:00") for client in "ab"]
    cards = get_cards(create_site(*previous_views, *current_views).during("2026-09-02").dashboard())
    verdicts = [cards[name]["mark"]["verdict"] for name in ("visitors", "views", "bounce_percent")]
    assert verdicts == ["good", "level", "bad"]


def test_goal_options_are_custom_events(demo):
    dashboard = open_dashboard(demo, "Goals")
    assert set(dashboard.goal.options) == {"purchase", "signup", "add_to_cart"}
    assert dashboard.goal.value == "purchase"
    click_row(dashboard.panels["goals"], "signup")
    assert "conversions('signup'" in dashboard.panels["conversions"].code
    dashboard.goal.value = "purchse"
    assert any("'purchase'" in note for note in dashboard.notes)


def test_saved_goal_is_first_and_shows_its_value(create_site, tmp_path):
    config = tmp_path / "rainlytics.toml"
    config.write_text('[goals.Sale]\nevent = "buy"\ncurrency = "GBP"\nminor_units = true\n')
    dashboard = open_dashboard(
        create_site(make_view("a"), make_beacon("a", ("buy", "/", 1250)), config=config), "Goals"
    )
    assert dashboard.goal.options == ("Sale", "buy")
    assert get_cards(dashboard, "conversions")["value"]["value"] == "£12.50"
    dashboard.goal.value = "buy"
    assert "value" not in get_cards(dashboard, "conversions")


def test_page_vitals_are_ranked_by_sample_count(create_site):
    low_traffic = [make_beacon("a", (vital, f"/{page}", 100)) for page in "abcdefghijk" for vital in VITALS]
    high_traffic = [make_beacon(client, ("lcp", "/z", 100)) for client in "bcdefg"]
    chart_marks = get_marks(
        open_dashboard(create_site(*low_traffic, *high_traffic), "Speed").panels["page_vitals"].renderer
    )
    pages = {mark["row"]: mark["labels"]["path"] for mark in chart_marks}
    assert (len(pages), pages[0]) == (10, "/z")


def test_reconciliation_omits_steps_with_no_change(create_site):
    steps = get_list_rows(
        open_dashboard(create_site(make_view("a"), make_view("b", agent=GOOGLEBOT)), "Data").panels["reconcile"]
    )
    assert {label: row["cells"] for label, row in steps.items()} == {
        "All requests": ["", "2"],
        "Bots": ["−1", "1"],
        "Views": ["", "1"],
    }


def test_beacon_panels_exclude_vitals_by_default(create_site):
    dashboard = open_dashboard(create_site(*make_sample_day()), "Events")
    assert get_rows(dashboard.panels["beacon_ranking"].frame, "page", "event", "events") == [("/a", "signup", 1)]
    dashboard.events.value = "actions"
    assert set(dashboard.panels["beacon_trend"].frame["event"]) == {"signup"}
    dashboard.events.value = "all"
    assert set(dashboard.panels["beacon_trend"].frame["event"]) == {"signup", "lcp", "cls"}
    dashboard.events.value = "errors"
    assert "no beacon events of this kind" in dashboard.panels["beacon_trend"].message


def test_error_is_confined_to_its_panel_and_cleared_on_success(demo, monkeypatch):
    dashboard = demo.where(path="/").dashboard()  # Its headlines come from `overview()`.

    def raise_source_error(*_, **__):
        raise rl.SourceError("The <disk> has gone.")

    with monkeypatch.context() as patch:
        patch.setattr(rl.Site, "trend", raise_source_error)
        dashboard.picker.period.value = "7d"
    trend = dashboard.panels["trend"]
    assert (trend.frame, trend.renderer.spec, type(trend.error)) == (None, {}, rl.SourceError)
    assert "The &lt;disk&gt; has gone." in trend.error_text.value
    assert [name for name, panel in dashboard.panels.items() if panel.message] == ["trend"]
    dashboard.picker.period.value = "30d"
    assert (len(trend.frame), trend.error, trend.message) == (30, None, "")


def test_logs_without_addresses_chart_views_and_name_the_missing_field(create_site):
    dashboard = create_site(make_view("a", address=None), make_view("b", "/b", address=None)).dashboard()
    assert (get_cards(dashboard)["visitors"]["value"], get_cards(dashboard)["views"]["value"]) == ("–", "2")
    assert get_title(dashboard, "trend") == "Views by hour"
    assert "c-ip" in dashboard.panels["headlines"].notes_text.value
    dashboard.tab.value = "Audience"
    assert get_list_rows(dashboard.panels["devices"])["Desktop"]["cells"] == ["2"]
    dashboard.tab.value = "Goals"
    assert "c-ip" in dashboard.panels["conversions"].message


def test_small_site_shows_data_or_a_message_in_every_panel(create_site):
    messages = {}
    for panel in iter_all_panels(create_site(make_view("a"), make_view("b"), make_view("c")).dashboard()):
        assert not panel.error_text.lines
        assert bool(panel.message) == (panel.renderer.layout.display == "none")
        assert "Nothing matches" not in panel.notes_text.value
        messages[panel.spec.name] = panel.message
    assert messages["headlines"] == messages["hours"] == ""
    assert "Choose a goal" in messages["conversions"]
    assert "Nobody searched" in messages["searches"]
    assert "Compare with" in messages["explain"]


def test_logs_with_only_bots_explain_empty_headlines(create_site):
    assert "Bots" in create_site(make_view("a", agent=GOOGLEBOT)).dashboard().panels["headlines"].message


def test_period_outside_coverage_shows_coverage_note(demo):
    dashboard = demo.during("2020").dashboard()
    assert all(panel.message and panel.error is None for panel in dashboard.panels.values())
    assert any("The logs cover 11 Jul" in note for note in dashboard.notes)


def test_summaries_list_pages_and_explain_unsupported_panels(tmp_path):
    deployment = Deployment(tmp_path / "stored")
    deployment.write_days("2026-09-01", "2026-09-02", ("/a", 3))
    panels = deployment.open_site().dashboard().panels
    assert get_list_rows(panels["pages"])["/a"]["cells"] == ["6"]
    assert "summaries" in panels["landing_pages"].message


def test_trend_shows_annotations(create_site, tmp_path):
    (config := tmp_path / "rainlytics.toml").write_text('[[annotations]]\ndate = 2026-09-02\nlabel = "Launch"')
    assert "Launch" in json.dumps(
        create_site(*make_sample_day(), config=config).dashboard().panels["trend"].renderer.spec
    )


def test_vega_bundle_is_shared_by_all_charts(demo):
    charts = [demo.dashboard().panels["trend"].renderer, demo.explorer().panel.renderer]
    assert len({chart.vega.model_id for chart in charts}) == 1
    assert not any(chart.vega.source[:200] in chart._esm + json.dumps(chart.spec) for chart in charts)


def test_unmatched_note_is_kept_for_user_filter_but_not_panel_filter(create_site):
    dashboard = create_site(make_view("a")).dashboard()
    dashboard.where(utm_campaign="spring")
    dashboard.tab.value = "Sources"
    unmatched = [str(note) for note in dashboard.panels["campaigns"].notes if note.code == "filter_unmatched"]
    assert unmatched == ["Nothing matches: utm_campaign is spring."]
