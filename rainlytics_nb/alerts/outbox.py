"""Delivers the mail of recorded firings, and retries what failed."""

import logging
from collections.abc import Callable

from rainlytics_nb.alerts.history import AlertHistory, Firing
from rainlytics_nb.alerts.mail import Delivery
from rainlytics_nb.periods import DAY_MS

_logger = logging.getLogger("rainlytics_nb")
_RETRY_PERIOD_MS = DAY_MS


def deliver_pending_mail(
    history_file: AlertHistory, site: str, now: int, send_mail: Callable[[Firing], Delivery]
) -> list[Firing]:
    """Try once to send each of the site's unsent mails. Returns the firings that were tried, with their new status."""

    def list_pending() -> list[Firing]:
        return [firing for firing in history_file.read_history().list_firings(site) if _is_pending(firing, now)]

    if not list_pending():
        return []
    # The operating system releases the lock of a killed process, so that the next check takes over its mail.
    with history_file.lock_outbox() as is_locked:
        pending = list_pending() if is_locked else []
        return [_record_delivery(history_file, firing.id, send_mail(firing)) for firing in pending]


def _is_pending(firing: Firing, now: int) -> bool:
    # An unconfirmed mail may never have been tried, so it doesn't expire.
    return bool(firing.unsent_to) and (firing.mail == "unconfirmed" or now - firing.fired_at <= _RETRY_PERIOD_MS)


def _record_delivery(history_file: AlertHistory, firing_id: int, delivery: Delivery) -> Firing:
    with history_file.edit_history() as history:
        firing = next(firing for firing in history.firings if firing.id == firing_id)
        firing.unsent_to, firing.mail_detail = delivery
        is_partial = len(firing.unsent_to) < len(firing.rule.to)
        firing.mail = "sent" if not firing.unsent_to else "partly sent" if is_partial else "failed"
    if firing.unsent_to:
        _logger.warning("The alert %r fired. Mail: %s. %s", firing.rule.name, firing.mail, firing.mail_detail)
    return firing
