import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.logs import get_rows, make_view
from tests.widgets.actions import get_chip_texts, get_marks, run_code, send_action


def test_frame_and_code_match_selection(demo):
    explorer = demo.during("2026-09").explorer()
    explorer.measures.value = ["visits", "bounce_percent"]
    explorer.splits.value = ["period", "device"]
    explorer.picker.granularity.value = "week"
    explorer.where(country="GB")
    site = demo.during("2026-09").where(country="GB")
    assert get_rows(explorer.frame) == get_rows(
        site.trend("visits", "bounce_percent", by=["week", "device"], compare=True)
    )
    pd.testing.assert_frame_equal(run_code(explorer.code, demo), explorer.frame)
    explorer.splits.value = []
    assert (len(explorer.frame), explorer.panel.message) == (1, "")


def test_total_counts_visitor_of_two_pages_once(create_site):
    table = create_site(make_view("a", "/"), make_view("a", "/b")).explorer().panel.drawer.value
    assert "Total</th><td>1</td><td>2</td>" in table
    assert ">Page</th>" in table
    assert "not additive" in table


def test_long_ranking_is_truncated_only_in_chart_and_clicked_bar_filters(demo):
    explorer = demo.explorer()
    bars = get_marks(explorer.panel.renderer)
    assert f"The first {len(bars)} of {len(demo.pageviews())} rows." in explorer.panel.caption_text.lines[0]
    send_action(explorer.panel.renderer, "select", bars[0]["labels"])
    assert get_chip_texts(explorer) == ["Page is /"]


def test_invalid_selections_show_a_message(demo):
    explorer = demo.explorer()
    explorer.measures.value = []
    assert explorer.panel.message == "Choose at least one measure."
    explorer.measures.value = ["bounce_percent"]
    assert isinstance(explorer.panel.error, rl.QuestionError)
    assert "path" in explorer.panel.message
    with pytest.raises(rl.QuestionError, match=r"'vists'.*'visits'"):
        explorer.measures.value = ["vists"]


def test_saves_filters_as_segment_without_overwriting(create_site, tmp_path):
    (config := tmp_path / "rainlytics.toml").write_text("")
    site = create_site(make_view("a", "/"), make_view("b", "/b"), config=config)
    explorer = site.explorer()
    explorer.segment.value = "b readers"
    explorer.save_button.click()
    assert (explorer.error_text.lines, config.read_text()) == (("Add a filter to save as a segment.",), "")
    explorer.where(path="/b")
    explorer.save_button.click()
    assert "Saved" in explorer.status_text.value
    explorer.where(path="/")
    explorer.save_button.click()
    assert "already" in explorer.error_text.value
    assert get_rows(site.where(segment="b readers").pageviews(), "path") == [("/b",)]
