import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.files import get_cache_directory, get_data_directory
from tests.alerts.config_files import make_rule, write_config
from tests.logs import get_only_row, get_rows

# Users have files in these formats. Never edit a fixture; add another for a new format version.
VERSION_1 = Path(__file__).with_name("history-version-1.json").read_text()
VERSION_2 = Path(__file__).with_name("history-version-2.json").read_text()


def test_version_1_history_opens_and_applies_its_cooldown(project):
    project.history_path.write_text(VERSION_1)
    config = write_config(project.directory, alerts={"errors": make_rule()}, sites={"blog": {"source": "logs"}})
    alerts = rl.open(config=config, now="2026-09-01 13:15", tz="Europe/London").alerts
    assert get_rows(alerts.history(), "id", "alert", "count", "rule", "severity", "seen", "mail", "to") == [
        (2, "errors", 1, "server_errors above 0 in 5 minutes", "critical", False, "failed", "me@example.com"),
        (1, "slow", 812.5, "server_ms above 500 in 1 hour", "info", True, "none", None),
    ]
    assert str(alerts.history()["fired_at"][0]) == "2026-09-01 13:14:01+01:00"
    assert get_only_row(alerts.check(), "outcome") == "cooling down"
    alerts.mark_seen(2)
    document, original = json.loads(project.history_path.read_text()), json.loads(VERSION_1)["firings"]
    assert (document["version"], document["firings"][0]) == (2, original[0] | {"unsent_to": []})


def test_version_1_mail_is_retried_for_the_refused_address(project, start_mail_server):
    mailbox = start_mail_server()
    history = VERSION_1.replace('"failed"', '"partly sent"').replace('["me@', '["e@example.com", "me@')
    project.history_path.write_text(history)
    config = write_config(project.directory, mail=mailbox.settings, sites={"blog": {"source": "logs"}})
    rl.open(config=config, now="2026-09-01 13:00").alerts.check()
    assert [envelope.rcpt_tos for envelope in mailbox.envelopes] == [["me@example.com"]]


def test_version_2_history_opens_and_is_rewritten_unchanged(project):
    project.history_path.write_text(VERSION_2)
    config = write_config(project.directory, alerts={"errors": make_rule()}, sites={"blog": {"source": "logs"}})
    alerts = rl.open(config=config, now="2026-09-01 12:15").alerts
    assert (get_only_row(alerts.check(), "outcome"), alerts.mark_seen()) == ("cooling down", 1)
    assert project.history_path.read_text() == VERSION_2.replace('"seen": false', '"seen": true')


def test_firing_stores_the_rule_as_defined_at_the_time(project):
    project.configure(errors=make_rule(severity="critical"))
    project.open_alerts().check()
    for changed_rules in ({"errors": make_rule("views", "1h", below=7)}, {}):
        project.configure(**changed_rules)
        assert get_only_row(project.open_alerts().history(), "count", "rule", "severity", "fired_at") == (
            1,
            "server_errors above 0 in 5 minutes",
            "critical",
            pd.Timestamp("2026-09-01 12:15Z"),
        )


def test_firings_are_marked_seen_by_id_by_name_or_all(project):
    project.configure(a=make_rule(), b=make_rule(), c=make_rule(), d=make_rule())
    alerts = project.open_alerts()
    alerts.check()
    assert alerts.mark_seen([]) == 0
    assert alerts.mark_seen(alerts.history()["id"].head(1), "B") == 2
    with pytest.raises(rl.QuestionError, match="id 9"):
        alerts.mark_seen(1, 9)
    with pytest.raises(rl.QuestionError, match="'aa'"):
        alerts.mark_seen("aa")
    assert project.open_alerts().history(unseen=True)["alert"].tolist() == ["c", "a"]
    assert (alerts.mark_seen(), alerts.mark_seen()) == (2, 0)


def test_history_persists_when_the_cache_is_deleted(project):
    project.configure(errors=make_rule(), history=None)
    project.open_alerts().check()
    shutil.rmtree(get_cache_directory())
    assert project.open_alerts().history_path.is_relative_to(get_data_directory())
    assert project.check_outcomes("12:16") == ["cooling down"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VERSION_1.replace('"version": 1', '"version": 3').replace("firings", "other"), "version 3"),
        (VERSION_1[:-40], "corrupt"),
        ("", "corrupt"),
        ("[]", "not an alert history"),
        ('{"format": "notes", "version": 1, "firings": []}', "not an alert history"),
        (VERSION_1.replace('"id": 2', '"id": "2"'), "id has the wrong type"),
        (VERSION_1.replace("2026-09-01T12:04", "noon"), "corrupt"),
        (VERSION_2.replace('"reported": [[', '"reported": [[1, '), "corrupt"),
    ],
    ids=["newer", "truncated", "empty", "a list", "other format", "wrong type", "invalid timestamp", "invalid state"],
)
def test_unreadable_history_is_not_modified(project, content, message):
    project.history_path.write_text(content)
    project.configure(errors=make_rule())
    alerts = project.open_alerts()
    for method in (alerts.check, alerts.history, alerts.mark_seen):
        with pytest.raises(rl.SourceError, match=f"history.json.*{message}"):
            method()
    assert project.history_path.read_text() == content


def test_failed_write_keeps_the_history_and_sends_no_mail(project, start_mail_server, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    mailbox = start_mail_server()
    project.history_path.write_text(VERSION_1)
    project.configure(mailbox.settings, errors=make_rule())
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", raise_disk_full)
        with pytest.raises(rl.SourceError, match=r"history.json: No space"):
            project.open_alerts().check()
    assert (project.history_path.read_text(), mailbox.messages) == (VERSION_1, [])
    assert get_only_row(project.open_alerts().check(), "id", "mail") == (3, "sent")
