"""The alert history: user data, in one JSON file that is replaced atomically."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from rainlytics_nb.config.alerts import AlertRule
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.errors import SourceError
from rainlytics_nb.files import write_durably

FORMAT_NAME = "rainlytics_nb alert history"
FORMAT_VERSION = 2
TIMESTAMP_FIELDS = ("fired_at", "window_start", "window_end")
_STATE_TIMESTAMP_FIELDS = ("reports_from", "judged_until", "swept_at")
_LOCK_TIMEOUT_SECONDS = 30
#: What isinstance() checks for the annotations that it can't use directly.
_RUNTIME_TYPES: dict[Any, Any] = {float: int | float, tuple[str, ...]: tuple, list[TimeRange]: list}


@dataclass
class Firing:
    """The field names are part of the file format. Timestamps are epoch milliseconds here and ISO 8601 in the file."""

    id: int
    site: str
    fired_at: int
    window_start: int
    window_end: int
    count: float
    rule: AlertRule
    note: str | None
    seen: bool
    #: The delivery status: none, unconfirmed, sent, partly sent or failed.
    mail: str
    mail_detail: str | None
    #: The recipients for which the server has not accepted the mail.
    unsent_to: tuple[str, ...]

    def is_for_alert(self, name: str) -> bool:
        return self.rule.name.lower() == name.lower()


@dataclass
class RuleState:
    """What the checks of one site's rule have done so far. The field names are part of the file format."""

    site: str
    #: The rule's name, in lower case.
    alert: str
    #: The rule's figure, threshold and window. A rule whose condition changes starts again.
    condition: str
    #: Outages that ended before this time predate the rule.
    reports_from: int
    #: The next check reads from before this time.
    judged_until: int
    #: The last check that was due to read the long lookback.
    swept_at: int
    max_silence_minutes: int
    #: The window ends of the recent outages that have fired.
    reported: list[TimeRange]


@dataclass
class History:
    """The contents of the file, for all sites."""

    #: Oldest first.
    firings: list[Firing]
    states: list[RuleState]

    def list_firings(self, site: str) -> list[Firing]:
        return [firing for firing in self.firings if firing.site == site]


class AlertHistory:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def read_history(self) -> History:
        try:
            return self._parse_document(json.loads(self.path.read_bytes()))
        except FileNotFoundError:
            return History([], [])
        except OSError as error:
            raise SourceError(
                f"Failed to read the alert history {self.path}: {error.strerror}. Check its path and permissions."
            ) from None
        except (ValueError, TypeError, KeyError) as error:
            raise SourceError(
                f"{self.path} is corrupt or is not an alert history ({type(error).__name__}: {error}). It was not "
                "modified. Repair or restore it, or move it to start a new history."
            ) from None

    @contextmanager
    def edit_history(self) -> Iterator[History]:
        """Lock the file against other processes, yield its contents to modify in place, and save any change."""
        with self._translate_write_errors():
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with self._create_lock("lock"):
                history = self.read_history()
                original = History(list(map(copy, history.firings)), list(map(copy, history.states)))
                yield history
                if history != original:
                    write_durably(self.path, _serialize_history(history), private=not self.path.exists())

    @contextmanager
    def lock_outbox(self) -> Iterator[bool]:
        """Exclude other senders, but not writers, who must not wait for a mail server. Yields False on a timeout."""
        with ExitStack() as stack:
            lock = self._create_lock("mail.lock")
            with self._translate_write_errors(), suppress(Timeout):
                stack.enter_context(lock)
            yield lock.is_locked

    def _create_lock(self, suffix: str) -> BaseFileLock:
        return FileLock(self.path.with_name(f".{self.path.name}.{suffix}"), timeout=_LOCK_TIMEOUT_SECONDS)

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SourceError(
                f"Failed to write the alert history {self.path}: {error.strerror or error}. Make it writable, or set "
                "history under [alerts] to another file."
            ) from None

    def _parse_document(self, document: Any) -> History:
        if document["format"] != FORMAT_NAME:
            raise ValueError(f"format is {document['format']!r}")
        if document["version"] > FORMAT_VERSION:
            raise SourceError(
                f"The alert history {self.path} has format version {document['version']}, but this release reads "
                f"up to version {FORMAT_VERSION}. It was not modified. Upgrade rainlytics-nb."
            )
        if document["version"] == 1:
            document = _migrate_version_1(document)
        firings, states = document["firings"], document["rules"]
        if document["version"] != FORMAT_VERSION or not isinstance(firings, list) or not isinstance(states, list):
            raise ValueError("version is invalid, or firings or rules is not a list")
        return History(list(map(_deserialize_firing, firings)), list(map(_deserialize_state, states)))


def _migrate_version_1(document: Any) -> Any:
    def list_unsent_recipients(record: Any) -> list[str]:
        if record["mail"] == "partly sent":
            refused = re.findall(r"(?:^|; )(\S+) was refused: ", record["mail_detail"])
            return [address for address in record["rule"]["to"] if address in refused]
        # An unconfirmed mail is not retried: it may be of any age, and may have been delivered.
        return record["rule"]["to"] if record["mail"] == "failed" else []

    if not isinstance(document["firings"], list):
        raise TypeError("firings is not a list")
    firings = [record | {"unsent_to": list_unsent_recipients(record)} for record in document["firings"]]
    return {"version": 2, "firings": firings, "rules": []}


def _serialize_history(history: History) -> str:
    """Write one record on each line."""
    firings = [_convert_fields(asdict(firing), TIMESTAMP_FIELDS, _format_instant) for firing in history.firings]
    states = [_convert_state_times(asdict(state), _format_instant) for state in history.states]
    firing_lines, state_lines = (",\n".join(map(json.dumps, records)) for records in (firings, states))
    header = f'"format": "{FORMAT_NAME}", "version": {FORMAT_VERSION}'
    return f'{{{header}, "firings": [\n{firing_lines}\n], "rules": [\n{state_lines}\n]}}\n'


def _deserialize_firing(record: Any) -> Firing:
    rule = _check_types(AlertRule(**record["rule"] | {"to": tuple(map(str, record["rule"]["to"]))}))
    values = _convert_fields(record, TIMESTAMP_FIELDS, _parse_instant)
    values.update(rule=rule, unsent_to=tuple(map(str, record["unsent_to"])))
    return _check_types(Firing(**values))


def _deserialize_state(record: Any) -> RuleState:
    return _check_types(RuleState(**_convert_state_times(record, _parse_instant)))


def _convert_state_times(record: Any, convert: Callable[[Any], Any]) -> dict[str, Any]:
    reported = [(convert(start), convert(end)) for start, end in record["reported"]]
    return _convert_fields(record, _STATE_TIMESTAMP_FIELDS, convert) | {"reported": reported}


def _convert_fields(record: Any, names: Iterable[str], convert: Callable[[Any], Any]) -> dict[str, Any]:
    return record | {name: convert(record[name]) for name in names}


def _format_instant(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms // 1000, UTC).isoformat()


def _parse_instant(text: str) -> int:
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def _check_types[T: (AlertRule, Firing, RuleState)](instance: T) -> T:
    for field in fields(instance):
        if not isinstance(getattr(instance, field.name), _RUNTIME_TYPES.get(field.type, field.type)):
            raise TypeError(f"a record's {field.name} has the wrong type")
    return instance
