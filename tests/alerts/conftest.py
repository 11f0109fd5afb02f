import socket
from contextlib import ExitStack
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

import rainlytics_nb as rl
from tests.alerts.config_files import write_config
from tests.logs import DAY, make_request, write_delivery


class Project:
    """A directory with a rainlytics.toml and logs."""

    def __init__(self, directory):
        self.directory, self.history_path = directory, directory / "history.json"
        self.log_directory = directory / "logs"

    def write_logs(self, *records):
        write_delivery(self.log_directory, records)

    def configure(self, mail=None, **alerts):
        self.config_path = write_config(self.directory, alerts=alerts, **({"mail": mail} if mail else {}))

    def open_alerts(self, time="12:15", **settings):
        """Open the site's alerts with the clock at `time`. By default, a 5-minute window is 12:00 to 12:05."""
        now = time if "-" in time else f"{DAY} {time}"
        return rl.logs(self.log_directory, config=self.config_path, now=now, **settings).alerts

    def check_outcomes(self, *times):
        return [self.open_alerts(time).check()["outcome"].item() for time in times]


@pytest.fixture
def empty_project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def project(empty_project):
    """The logs contain a server error at 12:02."""
    empty_project.write_logs(make_request("ana", "/", "09:00"), make_request("ana", "/", "12:02", status=500))
    return empty_project


class Mailbox:
    def __init__(self, port, server_options):
        self.settings = {"host": "127.0.0.1", "port": port, "from": "alerts@example.com", "to": "me@example.com"}
        self._server_options = {"server_hostname": "localhost", "ready_timeout": 60, **server_options}
        self._controller = None
        self.envelopes = []
        self.rejected_addresses = set()
        #: If set, awaited for each message; its result is the server's reply.
        self.on_message = None

    @property
    def messages(self):
        return [message_from_bytes(envelope.content, policy=policy.default) for envelope in self.envelopes]

    def set_running(self, is_running):
        """Start or stop the server. While it is stopped, its port refuses connections."""
        if is_running and not self._controller:
            self._controller = Controller(self, "127.0.0.1", self.settings["port"], **self._server_options)
            self._controller.start()
        elif self._controller and not is_running:
            self._controller.stop()
            self._controller = None

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.rejected_addresses:
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.on_message:
            return await self.on_message()
        self.envelopes.append(envelope)
        return "250 OK"


@pytest.fixture
def start_mail_server():
    """Return a function that starts aiosmtpd on loopback. The mailbox's `settings` are a [mail] section for it."""
    with ExitStack() as exit_stack:

        def start_server(**options):
            with socket.create_server(("127.0.0.1", 0)) as probe_socket:
                port = probe_socket.getsockname()[1]
            mailbox = Mailbox(port, options)
            mailbox.set_running(True)
            exit_stack.callback(mailbox.set_running, False)
            return mailbox

        yield start_server
