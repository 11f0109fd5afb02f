"""Files that an earlier release wrote must still open.

Version 0.1.0 wrote the history, the report, the result and the saved definitions in `stored_formats/`, from
`logs.jsonl`. Never regenerate them: add new fixtures for a new format version.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.config.alerts import load_alert_config
from rainlytics_nb.config.mail import MailSettings
from tests.logs import get_only_row, get_rows

FIXTURE_DIRECTORY = Path(__file__).with_name("stored_formats")


@pytest.fixture
def open_site(tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    return lambda name, now="2026-12-01": rl.open(name, config=tmp_path / "rainlytics.toml", now=now)


@pytest.fixture
def blog(open_site):
    return open_site("blog").during("2026-09-01")


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_settings_and_sites_apply(blog, open_site):
    assert str(blog.settings.tz) == "Europe/London"
    assert str(blog.during("this week").period) == str(blog.during("2026-11-29", "2026-12-05").period)
    # Without hosts, ignore_addresses and ignore_paths there would be 7 views.
    assert get_rows(blog.explore("views", by="channel")) == [("Organic search", 2), ("Social", 2)]
    shop = open_site("shop").during("2026-09-01")
    assert (shop.settings.rules, get_only_row(shop.overview(), "views")) == ("rainlytics", 1)
    assert [annotation.label for annotation in blog.saved.annotations] == ["Launch"]


def test_saved_definitions_give_the_same_results(blog, open_site):
    assert blog.saved.goals == {
        "sale": rl.Goal(event="purchase", currency="GBP", minor_units=True),
        "docs": rl.Goal(path="/docs/*"),
        "order": rl.Goal(path="/orders", method="POST", statuses=[200, 303]),
    }
    assert list(open_site("shop").saved.goals) == ["sale"]
    assert get_rows(blog.goals(), "converted", "value") == [(1, 12.5), (1, 0), (0, 0)]
    assert get_rows(blog.funnel("checkout"), "step", "visits") == [("/", 2), ("/shop/*", 1), ("sale", 1)]
    assert get_rows(blog.segments(), "segment", "visitors") == [("phones", 1), ("referred", 2)]
    assert get_rows(blog.explore("views", by="section")) == [("Rest", 2), ("Docs", 1), ("Shop", 1)]


def test_alert_rules_and_mail_settings_load(blog, open_site):
    assert get_rows(blog.alerts.rules()) == [
        ("errors", "server_errors", "above", 0, 15, "critical", 120, None),
        ("quiet", "views", "below", 10, 60, "warning", 60, "me@example.com"),
    ]
    config = load_alert_config(blog.settings)
    assert config.delay_ms == 300_000
    sender, login = "alerts@example.com", ("alerts", "env:SMTP_PASSWORD")
    assert config.mail == MailSettings("localhost", 587, "starttls", sender, ("me@example.com",), login, 5, None)
    shop_mail = load_alert_config(open_site("shop").settings).mail
    assert shop_mail == MailSettings("127.0.0.1", 2525, "none", sender, ("shop@example.com",), None, 20, None)


def test_alert_history_opens_and_is_rewritten_without_loss(open_site, monkeypatch):
    # Without the password, the retried mail fails before it connects to the mail server.
    monkeypatch.delenv("SMTP_PASSWORD", raising=False)
    alerts = open_site("blog", now="2026-09-01 13:16").alerts
    fired_at = pd.Timestamp("2026-09-01 12:15Z")
    assert get_rows(alerts.history(), "id", "fired_at", "count", "rule", "seen", "mail") == [
        (2, fired_at, 0, "views below 10 in 1 hour", False, "failed"),
        (1, fired_at, 1, "server_errors above 0 in 15 minutes", True, "none"),
    ]
    assert alerts.check()["outcome"].tolist() == ["cooling down", "cooling down"]
    assert alerts.mark_seen() == 1
    original, rewritten = (
        json.loads(path.read_text())["firings"] for path in (FIXTURE_DIRECTORY / "history.json", alerts.history_path)
    )
    # The failed mail was retried, which replaces its detail.
    retried = {"seen": True, "unsent_to": ["me@example.com"], "mail_detail": ANY}
    assert rewritten == [original[0] | {"unsent_to": []}, original[1] | retried]


def test_json_report_opens_as_summaries(blog):
    summaries_site = rl.summaries(FIXTURE_DIRECTORY / "report.json", config=False)
    assert (summaries_site.period.start, summaries_site.period.end) == (blog.period.start, blog.period.end)
    assert get_only_row(summaries_site.overview(), "views", "visitors") == (4, 2)
    assert get_rows(summaries_site.pageviews(), "path", "views") == get_rows(blog.pageviews(), "path", "views")
    assert get_only_row(summaries_site.conversions("sale"), "converted", "visitors") == (1, 2)
    assert get_only_row(summaries_site.web_vitals().dropna(subset="p75"), "vital", "p75") == ("lcp", 900)
    assert get_only_row(summaries_site.cache_hit_ratio(), "hits", "misses") == (5, 0)
    assert summaries_site.report().sections == ["summary", "trend", "pages", "goals", "speed"]


def test_json_report_is_unchanged(blog, tmp_path):
    report = blog.report(sections=["summary", "pages", "goals", "speed", "health"])
    assert read_json(report.save(tmp_path / "new.json")) == read_json(FIXTURE_DIRECTORY / "report.json")


def test_json_result_is_unchanged(blog, tmp_path):
    result = blog.where(country=["GB", "IE"]).pageviews(compare=True)
    assert read_json(result.rl.save(tmp_path / "new.json", total=True)) == read_json(FIXTURE_DIRECTORY / "result.json")
