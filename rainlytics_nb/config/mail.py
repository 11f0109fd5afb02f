"""The `mail` section of `rainlytics.toml`."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

from rainlytics_nb.config.entries import ConfigEntry
from rainlytics_nb.config.file import Config

_DEFAULT_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_KEYS = ("host", "port", "security", "from", "to", "user", "password", "timeout", "ca_file")
_ADDRESS_PATTERN = re.compile(r"[\w.%+'=-]+@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class MailSettings:
    host: str
    port: int
    security: str
    sender: str
    #: The default recipients, for rules without `to`.
    to: tuple[str, ...]
    #: The user name, and a reference to the password ("env:NAME" or "ssm:/name").
    login: tuple[str, str] | None
    timeout: float
    ca_file: Path | None


def parse_mail_settings(config: Config) -> MailSettings | None:
    sections = config.get_sections("mail")
    entries: dict[str, ConfigEntry] = {}
    for section in sections:
        overrides = section.as_table(_KEYS)
        if "host" in overrides:
            # Inherit only the addresses: one server's password must never be sent to another.
            entries = {key: entries[key] for key in ("from", "to") if key in entries}
        entries |= overrides
    if not entries:
        return None
    for key in ("host", "from", *(("user", "password") if entries.keys() & {"user", "password"} else ())):
        if key not in entries:
            sections[-1].fail(f"The required key {key!r} is missing. Add it.")
    host = entries["host"].as_string().strip()
    if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F]*(:[0-9a-fA-F.]*){2,7}", host):
        # The value is not quoted, because a URL may contain a password.
        entries["host"].fail("Expected only a host name or an IP address. Set the port with the key 'port'.")
    port = _parse_port(entries["port"]) if "port" in entries else None
    default_security = "tls" if port == _DEFAULT_PORTS["tls"] else "none" if _is_loopback(host) else "starttls"
    security = entries["security"].as_choice(_DEFAULT_PORTS) if "security" in entries else default_security
    login = (entries["user"].as_string(), entries["password"].as_secret_reference()) if "user" in entries else None
    if login and security == "none" and not _is_loopback(host):
        entries["security"].fail(f'"none" would send the password to {host} unencrypted. Use "starttls" or "tls".')
    timeout = entries["timeout"].as_number() if "timeout" in entries else 20
    if not 0 < timeout <= 600:
        entries["timeout"].fail(f"Expected a number of seconds above 0 and at most 600, got {timeout}.")
    return MailSettings(
        host,
        port or _DEFAULT_PORTS[security],
        security,
        _parse_address(entries["from"]),
        parse_addresses(entries["to"]) if "to" in entries else (),
        login,
        timeout,
        entries["ca_file"].as_path() if "ca_file" in entries else None,
    )


def parse_addresses(entry: ConfigEntry) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_parse_address, entry.as_list())))


def _parse_address(entry: ConfigEntry) -> str:
    if not _ADDRESS_PATTERN.fullmatch(address := entry.as_string()):
        entry.fail(f'Expected one email address without a display name, such as "me@example.com", got {address!r}.')
    return address


def _parse_port(entry: ConfigEntry) -> int:
    if (port := entry.as_number()) not in range(1, 65_536):
        entry.fail(f"Expected an integer from 1 to 65535, got {port}.")
    return int(port)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
