"""Sends a firing by SMTP."""

import hashlib
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import format_datetime
from functools import partial
from typing import NamedTuple

from rainlytics_nb.alerts.history import Firing
from rainlytics_nb.config.alerts import ALERT_MEASURES, format_exact_duration
from rainlytics_nb.config.mail import MailSettings
from rainlytics_nb.engines.secret import read_secret
from rainlytics_nb.errors import RainlyticsError
from rainlytics_nb.periods import Calendar, Period

#: The SMTP reply code and text for each refused recipient.
type Refusals = dict[str, tuple[int, bytes]]


class Delivery(NamedTuple):
    unsent_to: tuple[str, ...]
    #: Why, unless the server accepted every recipient.
    detail: str | None


def send_alert_mail(
    firing: Firing, settings: MailSettings | None, calendar: Calendar, site_name: str | None
) -> Delivery:
    """Send the mail to the recipients that have not had it."""
    fail = partial(Delivery, firing.unsent_to)
    if settings is None:
        return fail("rainlytics.toml names no mail server. Add a [mail] section with host and from.")
    try:
        refusals = _send_message(_build_message(firing, settings, calendar, site_name), firing.unsent_to, settings)
    except smtplib.SMTPRecipientsRefused as error:
        return fail(_format_refusals(error.recipients))
    except smtplib.SMTPResponseException as error:
        return fail(f"{settings.host}:{settings.port} answered {_format_reply(error.smtp_code, error.smtp_error)}")
    except UnicodeError:
        # The exception's own message would quote part of the password.
        return fail("The host must be a valid name, and the user and password must be ASCII.")
    except OSError as error:
        return fail(f"Can't send through {settings.host}:{settings.port}: {error}")
    except RainlyticsError as error:
        return fail(str(error))
    return Delivery(tuple(refusals), _format_refusals(refusals) or None)


def _send_message(message: EmailMessage, recipients: tuple[str, ...], settings: MailSettings) -> Refusals:
    login = settings.login and (settings.login[0], read_secret(settings.login[1]))
    ssl_context = ssl.create_default_context(cafile=settings.ca_file)
    if settings.ca_file:
        # Strict mode refuses an authority without a keyUsage extension, which `openssl req -x509` does not add.
        ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    connection_args = (settings.host, settings.port, _get_sender_domain(settings))
    with closing(
        smtplib.SMTP_SSL(*connection_args, timeout=settings.timeout, context=ssl_context)
        if settings.security == "tls"
        else smtplib.SMTP(*connection_args, timeout=settings.timeout)
    ) as client:
        if settings.security == "starttls":
            client.starttls(context=ssl_context)
        if login:
            client.login(*login)
        refusals = client.send_message(message, settings.sender, recipients)
        # The server has accepted the message, so a failed QUIT is not a failed delivery.
        with suppress(OSError):
            client.quit()
    return refusals


def _build_message(firing: Firing, settings: MailSettings, calendar: Calendar, site_name: str | None) -> EmailMessage:
    rule, name, site = firing.rule, _sanitize_text(firing.rule.name), _sanitize_text(site_name or "unknown host")
    window = format_exact_duration(rule.window_ms)
    summary = f"{ALERT_MEASURES[rule.figure].label}: {round(firing.count, 2):,} in {window}"
    # Every server accepts 7-bit encoding, whatever characters the names contain.
    message = EmailMessage(EmailMessage().policy.clone(cte_type="7bit"))
    message["Subject"] = f"[{rule.severity}] {name}: {summary} ({site})"
    message["From"] = settings.sender
    message["To"] = ", ".join(rule.to)
    message["Date"] = format_datetime(calendar.to_local_datetime(firing.fired_at))
    # Every attempt has the same id, so that a mailbox can drop the copy that follows a lost confirmation.
    digest = hashlib.sha256(ascii((firing.site, firing.id, firing.fired_at, rule.name)).encode()).hexdigest()[:32]
    message["Message-ID"] = f"<{digest}@{_get_sender_domain(settings)}>"
    message["Auto-Submitted"] = "auto-generated"
    lines = [
        f"{summary}, which is {rule.direction} {rule.threshold:,}.",
        *filter(None, [firing.note]),
        "",
        f"Alert: {name} ({rule.severity})",
        f"Site: {site}",
        f"Window: {Period(firing.window_start, firing.window_end, calendar)} ({calendar.zone})",
        f"Cooldown: {format_exact_duration(rule.cooldown_ms)}",
        "",
        f"To mark it seen: site.alerts.mark_seen({firing.id})",
    ]
    message.set_content("\n".join(lines))
    return message


def _sanitize_text(text: str) -> str:
    """Replace line breaks, and break up "=?...?=", which a header could decode into one."""
    return "".join(character if character.isprintable() else " " for character in text).replace("=?", "= ?")


def _get_sender_domain(settings: MailSettings) -> str:
    return settings.sender.partition("@")[2]


def _format_refusals(refusals: Refusals) -> str:
    return "; ".join(f"{address} was refused: {_format_reply(*reply)}" for address, reply in refusals.items())


def _format_reply(code: int, text: bytes | str) -> str:
    return _sanitize_text(f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}")
