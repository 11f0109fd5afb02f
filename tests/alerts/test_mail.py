import asyncio
import shutil
import ssl
import subprocess
import sys
import threading

import boto3
import pytest
import trustme
from aiosmtpd.smtp import AuthResult

import rainlytics_nb as rl
from tests.alerts.config_files import make_rule
from tests.aws.environment import run_local_aws
from tests.logs import get_only_row, get_rows, make_request

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")

LOGIN = {"user": "me", "password": "env:MAIL_PASSWORD"}
CHECK_SCRIPT = """
import sys, rainlytics_nb as rl
alerts = rl.logs("logs", now="2026-09-01 12:15").alerts
print("ready", flush=True)
sys.stdin.readline()
print(*alerts.check()["outcome"], sep="\\n")
"""


def check_and_get_mail_status(project):
    """Return `mail` and `mail_detail`, and assert that the history recorded the same."""
    status = get_only_row(project.open_alerts().check(), "mail", "mail_detail")
    assert get_only_row(project.open_alerts().history(), "mail", "mail_detail") == status
    return status


def authenticate(server, session, envelope, mechanism, credentials):
    return AuthResult(success=(credentials.login, credentials.password) == (b"me", b"hunter2"), handled=False)


def start_check_process(project):
    """Start a process that runs a check when its stdin yields a line or closes."""
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-c", CHECK_SCRIPT], cwd=project.directory, stdin=pipe, stdout=pipe, text=True
    )


@pytest.fixture
def start_tls_server(start_mail_server, tmp_path):
    def start_server(security, name="127.0.0.1", **options):
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(context)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        starttls = {"tls_context": context, "require_starttls": True}
        mailbox = start_mail_server(**({"ssl_context": context} if security == "tls" else starttls), **options)
        mailbox.settings |= {"security": security, "ca_file": "ca.pem"}
        return mailbox

    return start_server


def test_firing_is_mailed_once(project, start_mail_server):
    mailbox = start_mail_server()
    project.configure(mailbox.settings, errors=make_rule(severity="critical"), not_firing=make_rule(above=9))
    assert get_rows(project.open_alerts(tz="Europe/London", time="13:15").check(), "mail") == [("sent",), (None,)]
    project.open_alerts("12:16").check()
    (message,) = mailbox.messages
    assert (message["From"], message["To"]) == ("alerts@example.com", "me@example.com")
    assert message["Subject"].startswith("[critical] errors: Server errors: 1 in 5 minutes")
    assert "1 Sep 2026 13:00 – 1 Sep 2026 13:05 (Europe/London)" in message.get_content()
    assert mailbox.envelopes[0].content.isascii()


def test_rule_overrides_the_default_recipients(project, start_mail_server):
    mailbox = start_mail_server()
    project.configure(
        mailbox.settings, custom=make_rule(to=["a@example.com", "b@example.com"]), no_recipients=make_rule(to=[])
    )
    assert project.open_alerts().check()["mail"].tolist() == ["sent", "none"]
    assert [envelope.rcpt_tos for envelope in mailbox.envelopes] == [["a@example.com", "b@example.com"]]


@pytest.mark.parametrize(
    "name", ["x\r\nBcc: you@example.com", "=?utf-8?q?x=0D=0ABcc:_you@example.com?=", "é\u2028Bcc: you@example.com"]
)
def test_rule_name_cannot_inject_a_header(project, start_mail_server, name):
    mailbox = start_mail_server()
    project.configure(mailbox.settings, **{name: make_rule()})
    assert check_and_get_mail_status(project) == ("sent", None)
    (message,) = mailbox.messages
    assert "you@example.com" in message["Subject"]
    assert (message["Bcc"], mailbox.envelopes[0].rcpt_tos) == (None, ["me@example.com"])


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_is_sent_with_tls_and_authentication(project, start_tls_server, monkeypatch, security):
    monkeypatch.setenv("MAIL_PASSWORD", "hunter2")
    mailbox = start_tls_server(security, authenticator=authenticate, auth_require_tls=security == "starttls")
    project.configure(mailbox.settings | LOGIN, errors=make_rule())
    assert (check_and_get_mail_status(project), len(mailbox.messages)) == (("sent", None), 1)


def test_password_is_read_from_ssm(project, start_tls_server):
    mailbox = start_tls_server("starttls", authenticator=authenticate, auth_required=True)
    project.configure(mailbox.settings | LOGIN | {"password": "ssm:/mail"}, errors=make_rule())
    with run_local_aws():
        boto3.Session().client("ssm").put_parameter(Name="/mail", Value="hunter2", Type="SecureString")
        assert check_and_get_mail_status(project) == ("sent", None)


@pytest.mark.parametrize(("password", "reason"), [(None, "MAIL_PASSWORD"), ("wrong1", "535"), ("wrøng1", "ASCII")])
def test_authentication_failure_is_recorded_without_the_password(
    project, start_tls_server, monkeypatch, password, reason
):
    if password:
        monkeypatch.setenv("MAIL_PASSWORD", password)
    project.configure(start_tls_server("starttls", authenticator=authenticate).settings | LOGIN, errors=make_rule())
    status, detail = check_and_get_mail_status(project)
    assert (status, reason in detail, "ng1" in project.history_path.read_text()) == ("failed", True, False)


@pytest.mark.parametrize("security", ["starttls", "tls"])
@pytest.mark.parametrize("defect", ["unknown authority", "wrong hostname"])
def test_certificates_are_verified(project, start_tls_server, security, defect):
    mailbox = start_tls_server(security, "other.invalid" if defect == "wrong hostname" else "127.0.0.1")
    if defect == "unknown authority":
        del mailbox.settings["ca_file"]
    project.configure(mailbox.settings, errors=make_rule())
    status, detail = check_and_get_mail_status(project)
    assert (status, "CERTIFICATE_VERIFY_FAILED" in detail, mailbox.messages) == ("failed", True, [])


def test_server_without_starttls_receives_no_plaintext_mail(project, start_mail_server):
    mailbox = start_mail_server()
    project.configure(mailbox.settings | {"security": "starttls"}, errors=make_rule())
    status, detail = check_and_get_mail_status(project)
    assert (status, "STARTTLS" in detail, mailbox.messages) == ("failed", True, [])


def test_refused_recipient_does_not_block_other_mail(project, start_mail_server, caplog):
    mailbox = start_mail_server()
    mailbox.rejected_addresses = {"gone@example.com"}
    two_recipient_rule = make_rule(to=["gone@example.com", "me@example.com"])
    project.configure(mailbox.settings, a=make_rule(to="gone@example.com"), b=two_recipient_rule, c=make_rule())
    refusal = "gone@example.com was refused: 550 No such mailbox"
    assert get_rows(project.open_alerts().check(), "mail", "mail_detail") == [
        ("failed", refusal),
        ("partly sent", refusal),
        ("sent", None),
    ]
    assert refusal in caplog.text


def test_mail_fails_without_a_configured_server(project):
    project.configure(errors=make_rule(to="me@example.com"))
    status, detail = check_and_get_mail_status(project)
    assert (status, "[mail]" in detail) == ("failed", True)


def test_unresponsive_server_times_out(project, start_mail_server):
    mailbox = start_mail_server()
    mailbox.on_message = lambda: asyncio.Event().wait()
    project.configure(mailbox.settings | {"timeout": 0.5}, errors=make_rule())
    status, detail = check_and_get_mail_status(project)
    assert (status, "timed out" in detail) == ("failed", True)


def test_two_processes_send_one_mail_for_each_firing(project, start_mail_server):
    mailbox = start_mail_server()
    project.configure(mailbox.settings, **{f"rule {number}": make_rule() for number in range(20)})
    with start_check_process(project) as first, start_check_process(project) as second:
        assert [process.stdout.readline() for process in (first, second)] == ["ready\n"] * 2
        for process in (first, second):
            process.stdin.close()
        outcome_pairs = [sorted(pair) for pair in zip(first.stdout, second.stdout, strict=True)]
    assert outcome_pairs == [["cooling down\n", "fired\n"]] * 20
    assert len(mailbox.messages) == 20
    assert get_rows(project.open_alerts().history(), "id", "mail") == [(number, "sent") for number in range(20, 0, -1)]


def test_mail_of_a_killed_check_is_sent_by_the_next(project, start_mail_server):
    mailbox, message_received = start_mail_server(), threading.Event()

    async def block_forever():
        message_received.set()
        await asyncio.Event().wait()

    mailbox.on_message = block_forever
    project.configure(mailbox.settings | {"timeout": 300}, errors=make_rule())
    with start_check_process(project) as process:
        process.stdin.close()
        message_received.wait(120)
        process.kill()
    assert get_only_row(project.open_alerts().history(), "count", "mail") == (1, "unconfirmed")
    mailbox.on_message = None
    assert get_only_row(project.open_alerts("12:16").check(), "outcome", "mail") == ("cooling down", "sent")
    assert len(mailbox.messages) == 1


@pytest.mark.parametrize(("time", "expected_count"), [("12:16", 1), ("2026-09-02 12:15", 1), ("2026-09-02 12:16", 0)])
def test_failed_mail_is_retried_for_a_day(project, start_mail_server, time, expected_count):
    mailbox = start_mail_server()
    mailbox.set_running(False)
    project.configure(mailbox.settings, errors=make_rule())
    assert check_and_get_mail_status(project)[0] == "failed"
    mailbox.set_running(True)
    project.check_outcomes(time, time)
    assert len(mailbox.messages) == expected_count


def test_partly_sent_mail_is_retried_for_the_refused_address_only(project, start_mail_server):
    mailbox = start_mail_server()
    mailbox.rejected_addresses = {"b@example.com"}
    project.configure(mailbox.settings, errors=make_rule(to=["a@example.com", "b@example.com"]))
    assert [check_and_get_mail_status(project)[0] for _ in range(2)] == ["partly sent"] * 2
    mailbox.rejected_addresses = set()
    assert check_and_get_mail_status(project) == ("sent", None)
    assert [envelope.rcpt_tos for envelope in mailbox.envelopes] == [["a@example.com"], ["b@example.com"]]
    assert len({message["Message-ID"] for message in mailbox.messages}) == 1


def test_mail_is_retried_when_the_logs_cannot_be_read(project, start_mail_server):
    mailbox = start_mail_server()
    mailbox.set_running(False)
    project.configure(mailbox.settings, errors=make_rule())
    alerts = project.open_alerts()
    alerts.check()
    mailbox.set_running(True)
    shutil.rmtree(project.log_directory)
    with pytest.raises(rl.SourceError):
        alerts.check()
    assert len(mailbox.messages) == 1


@pytest.mark.parametrize(("settings", "host"), [({}, "example.com"), ({"hosts": "shop.example"}, "shop.example")])
def test_mail_for_an_unnamed_site_names_the_host_and_no_path(project, start_mail_server, settings, host):
    mailbox = start_mail_server()
    project.write_logs(make_request("bo", "/", "12:01", status=500, host="shop.example"))
    project.configure(mailbox.settings, errors=make_rule())
    project.open_alerts(**settings).check()
    (message,) = mailbox.messages
    assert message["Subject"].endswith(f"({host})")
    assert project.directory.name not in f"{message.items()} {message.get_content()}"


@pytest.mark.parametrize(("name", "expected_status"), [("localhost", "sent"), ("other.invalid", "failed")])
def test_authority_without_key_usage_is_accepted_and_the_name_is_checked(
    project, start_mail_server, name, expected_status
):
    def run_openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=project.directory, check=True, capture_output=True)

    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    run_openssl(f"req -x509 {new_key} -subj /CN=authority -keyout ca.key -out ca.pem")
    run_openssl(f"req -x509 {new_key} -subj /CN={name} -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(project.directory / "server.pem", project.directory / "server.key")
    settings = start_mail_server(tls_context=context, require_starttls=True).settings
    project.configure(settings | {"host": "localhost", "security": "starttls", "ca_file": "ca.pem"}, errors=make_rule())
    status, detail = check_and_get_mail_status(project)
    assert status == expected_status
    assert status == "sent" or "Hostname mismatch" in detail
