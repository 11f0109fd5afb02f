"""Parsing of alert rules and mail settings. No test here runs a check or sends mail."""

import pytest

import rainlytics_nb as rl
from rainlytics_nb.config import ConfigFile
from rainlytics_nb.config.alerts import load_alert_config
from rainlytics_nb.config.settings import Settings
from tests.alerts.config_files import make_rule, write_config
from tests.logs import get_rows

MAIL = {"host": "mail.invalid", "from": "alerts@example.com"}
LOGIN = {"user": "me", "password": "env:MAIL_PASSWORD"}


def load_config(directory, site=None, **sections):
    return load_alert_config(Settings(config=ConfigFile(write_config(directory, **sections), site)))


def test_rules_are_listed_with_their_defaults(project):
    slow = make_rule(
        "Server_MS", "24 hours", above=1.5, severity="Info", cooldown="2h", to=["a@b.example", "c@d.example"]
    )
    project.configure(errors=make_rule(), slow=slow)
    assert get_rows(project.open_alerts().rules()) == [
        ("errors", "server_errors", "above", 0, 5, "warning", 60, None),
        ("slow", "server_ms", "above", 1.5, 1440, "info", 120, "a@b.example, c@d.example"),
    ]


@pytest.mark.parametrize(
    ("alerts", "message"),
    [
        ({"a": make_rule("veiws")}, "alerts.a.figure: .*'views'"),
        ({"a": make_rule(cooldwn="1h")}, "alerts.a.cooldwn: .*'cooldown'"),
        ({"a": make_rule(severity="critcal")}, "alerts.a.severity: .*'critical'"),
        ({"a": make_rule(window="4m")}, 'alerts.a.window: .*"5m" to "1d"'),
        ({"a": make_rule(window="25h")}, 'alerts.a.window: .*"5m" to "1d"'),
        ({"a": make_rule(window=5)}, 'alerts.a.window: .*such as "15m"'),
        ({"a": make_rule(above="5")}, "alerts.a.above: .*number"),
        ({"a": make_rule(below=0)}, "alerts.a.below: .*below = 1"),
        ({"a": make_rule(above=9, below=1)}, "alerts.a: .*'above'.*'below'"),
        ({"a": {"figure": "views", "window": "5m"}}, "alerts.a: .*'above'.*'below'"),
        ({"a": {"figure": "views", "above": 1}}, "alerts.a: .*'window'"),
        ({"a": make_rule(to="me@example.com\nBcc: you@example.com")}, "alerts.a.to: .*Bcc"),
        ({"dealy": "1h"}, "alerts.dealy: .*'delay'"),
        (make_rule(), r"alerts.figure: .*\[alerts.errors\]"),
    ],
)
def test_invalid_rule_error_names_the_file_and_key(tmp_path, alerts, message):
    with pytest.raises(rl.QuestionError, match=f"rainlytics.toml, {message}"):
        load_config(tmp_path, alerts=alerts)


@pytest.mark.parametrize(
    ("mail", "message"),
    [
        ({"from": "alerts@example.com"}, "mail: .*'host'"),
        (MAIL | {"user": "me"}, "mail: .*'password'"),
        (MAIL | LOGIN | {"password": "hunter2"}, "mail.password: .*env:NAME"),
        (MAIL | LOGIN | {"security": "none"}, "mail.security: .*unencrypted"),
        (MAIL | {"host": "mail.invalid:587"}, "mail.host: .*port"),
        (MAIL | {"port": 70_000}, "mail.port: .*70000"),
        (MAIL | {"timeout": 0}, "mail.timeout: .*got 0"),
        (MAIL | {"from": "a@example.com\r\nBcc: b@example.com"}, "mail.from: .*Bcc"),
    ],
)
def test_invalid_mail_setting_error_names_the_key(tmp_path, mail, message):
    with pytest.raises(rl.QuestionError, match=f"rainlytics.toml, {message}") as error_info:
        load_config(tmp_path, mail=mail)
    assert "hunter2" not in str(error_info.value)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ("starttls", 587)),
        ({"port": 25}, ("starttls", 25)),
        ({"port": 465}, ("tls", 465)),
        ({"security": "tls"}, ("tls", 465)),
        ({"host": "localhost"}, ("none", 25)),
        ({"host": "::1"}, ("none", 25)),
    ],
)
def test_mail_is_encrypted_by_default_except_on_loopback(tmp_path, overrides, expected):
    mail = load_config(tmp_path, mail=MAIL | overrides).mail
    assert (mail.security, mail.port) == expected


def test_site_with_its_own_host_does_not_inherit_the_password(tmp_path):
    sites = {"a": {"mail": {"to": "a@example.com"}}, "b": {"mail": {"host": "other.invalid"}}}
    a, b = (load_config(tmp_path, name, mail=MAIL | LOGIN, sites=sites).mail for name in sites)
    assert (a.host, a.to, a.login) == ("mail.invalid", ("a@example.com",), ("me", "env:MAIL_PASSWORD"))
    assert (b.host, b.sender, b.login) == ("other.invalid", "alerts@example.com", None)
