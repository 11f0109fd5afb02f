"""Saving never replaces a file that a site reads."""

from pathlib import Path

import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.cli import main
from tests.logs import make_view, write_object

LOG = pd.DataFrame([make_view("a")]).to_csv(index=False)
FRAME = pd.DataFrame({"path": ["/"], "views": [1]})


@pytest.fixture(autouse=True)
def _create_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    Path("logs/export.csv").write_text(LOG)


def assert_save_is_rejected(path, cause, save=FRAME.rl.save):
    content = Path(path).read_bytes()
    with pytest.raises(rl.QuestionError, match=cause):
        save(path)
    assert Path(path).read_bytes() == content


@pytest.mark.parametrize("source", ["logs/export.csv", "logs", "l*/*.csv", "links"])
def test_a_log_is_protected_under_every_name(tmp_path, source):
    Path("links").mkdir()
    Path("links/symbolic.json").symlink_to("../logs/export.csv")
    Path("hard.xlsx").hardlink_to("logs/export.csv")
    rl.logs(source)
    for path in ("logs/export.csv", tmp_path / "links/../logs/export.csv", "links/symbolic.json", "hard.xlsx"):
        assert_save_is_rejected(path, "a log file of the source")


def test_logs_that_are_new_damaged_or_headerless_are_protected():
    site = rl.logs("logs", fields="timestamp_ms cs-uri-stem")
    Path("logs/headerless.csv").write_text("1789300800000,/a\n")
    Path("logs/damaged.parquet").write_bytes(b"PAR1 truncated")
    assert_save_is_rejected("logs/headerless.csv", "a log file")
    assert_save_is_rejected("logs/damaged.parquet", "a log file")
    assert_save_is_rejected(
        write_object(Path("logs/new.json"), [make_view("b")]), "a log", site.report(sections=[]).save
    )


def test_an_earlier_export_can_be_replaced_even_in_the_source_directory():
    site = rl.logs("logs")
    frames = [site.pageviews(), site.events(), site.sql("SELECT cs_uri_stem, sc_status FROM cloudfront_logs")]
    for frame in frames * 2:
        for suffix in ("csv", "json", "parquet", "xlsx"):
            frame.rl.save(f"logs/result.{suffix}")
    Path("copy.csv").write_text(LOG)
    assert pd.read_csv(FRAME.rl.save("copy.csv")).equals(FRAME)


def test_the_files_that_the_config_names_are_protected():
    Path("other.csv").write_text(LOG)
    Path("history.json").write_text("{}")
    Path("rainlytics.toml").write_text('[sites.other]\nsource = "other.csv"\nalerts.history = "history.json"')
    Path("settings.json").symlink_to("rainlytics.toml")
    rl.logs("logs")
    assert_save_is_rejected("other.csv", "a log file")
    assert_save_is_rejected("history.json", "the alert history")
    assert_save_is_rejected("settings.json", "settings file")


def test_the_default_alert_history_is_protected(tmp_path, monkeypatch):
    monkeypatch.setenv("RAINLYTICS_NB_HOME", str(tmp_path / "home"))
    path = rl.logs("logs").alerts.history_path
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    assert_save_is_rejected(path, "an alert history")


def test_stored_summaries_are_protected_once_opened():
    report = rl.logs("logs").report(sections="pages")
    stored = Path("stored/reports/v1/UTC/day/2026-09-01.json")
    stored.parent.mkdir(parents=True)
    for location, path in [("stored", stored), ("report.json", "report.json")]:
        report.save(report.save(path))
        rl.summaries(location)
        assert_save_is_rejected(path, "summaries", report.save)
    FRAME.rl.save(FRAME.rl.save("stored/result.json"))


@pytest.mark.parametrize(
    "command", ["query logs/a.json pageviews -o logs/a.json", "report logs -o r.html -o logs/a.json"]
)
def test_a_command_saves_nothing_if_an_output_is_its_source(capsys, command):
    content = write_object(Path("logs/a.json"), [make_view("b")]).read_bytes()
    assert main(command.split()) == 2
    assert "a log file of the source" in capsys.readouterr().err
    assert (Path("logs/a.json").read_bytes(), Path("r.html").exists()) == (content, False)
