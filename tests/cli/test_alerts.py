import socket

import pytest

from tests.logs import make_request, write_delivery

RULE = 'alerts.errors = { figure = "server_errors", window = "5m", above = 0 }'


@pytest.fixture
def configure(working_directory):
    """The window is 12:00 to 12:05."""
    return lambda *lines: (working_directory / "rainlytics.toml").write_text(
        "\n".join(['now = "2026-09-01 12:15"', 'sites.blog.source = "logs"', *lines])
    )


@pytest.fixture
def server_error(working_directory):
    write_delivery(working_directory / "logs", [make_request("ana", "/", "12:02", status=500)])


def test_a_check_is_quiet_when_nothing_fires(run_cli, configure, working_directory):
    configure(RULE)
    (working_directory / "logs/readme.txt").write_text("Not a log.")
    write_delivery(working_directory / "logs", [make_request("ana", "/", "12:02")])
    result = run_cli("alerts")
    assert (result.code, result.out, result.err) == (0, "", "")
    assert run_cli("alerts check blog --all").column("outcome") == ["ok"]


def test_a_firing_is_printed_once_and_then_marked_seen(run_cli, configure, server_error):
    configure(RULE)
    result = run_cli("alerts blog")
    assert result.code == 5
    assert "errors fired" in result.out
    assert "It was 1 from 2026-09-01 12:00 to 12:05 UTC" in result.out
    again = run_cli("alerts check")
    assert (again.code, again.out) == (0, "")

    assert run_cli("alerts history --unseen").column("id") == [1]
    assert "server_errors" in run_cli("alerts history --format table").out
    assert run_cli("alerts seen --only 7").code == 2
    assert run_cli("alerts seen --only 1").err == "Marked 1 as seen.\n"
    assert run_cli("alerts history --unseen").column("id") == []


def test_failed_mail_has_its_own_code_even_when_quiet(run_cli, configure, server_error):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        port = refusing.getsockname()[1]
        configure(RULE, f'mail = {{ host = "127.0.0.1", port = {port}, from = "a@example.com", to = "b@example.com" }}')
        result, retry = run_cli("alerts --quiet"), run_cli("alerts")
    assert (retry.code, retry.out, retry.err) == (6, "", result.err)
    assert (result.code, result.err.count("\n")) == (6, 1)
    assert "failed" in result.err


def test_a_rule_that_can_never_fire_is_an_error(run_cli, configure):
    configure('alerts.slow = { figure = "server_ms", window = "5m", above = 500 }')
    result = run_cli("alerts")
    assert result.code == 3
    assert "time-taken" in result.err


def test_logs_that_ended_months_ago_are_an_error(run_cli, working_directory):
    (working_directory / "rainlytics.toml").write_text(f'now = "2026-12-01"\n{RULE}')
    result = run_cli("alerts logs")
    assert (result.code, result.out) == (3, "")
    assert "'errors' has no logs" in result.err
