"""A site's alerts: evaluates the rules, records each firing, and then mails it."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from rainlytics_nb.alerts.history import TIMESTAMP_FIELDS, AlertHistory, Firing
from rainlytics_nb.alerts.mail import send_alert_mail
from rainlytics_nb.alerts.measurement import get_delay_ms, get_exact_time, measure_rules, sum_costs
from rainlytics_nb.alerts.outbox import deliver_pending_mail
from rainlytics_nb.alerts.tracker import RuleResult, RuleTracker, list_read_starts
from rainlytics_nb.analysis.context import QueryContext
from rainlytics_nb.analysis.setting_notes import build_setting_notes
from rainlytics_nb.analysis.validation import check_fields
from rainlytics_nb.config import find_key_ignoring_case
from rainlytics_nb.config.alerts import ALERT_MEASURES, AlertConfig, AlertRule, format_exact_duration, load_alert_config
from rainlytics_nb.engines.base import Engine, SourceMetadata
from rainlytics_nb.errors import MissingFieldError, QuestionError, RainlyticsError, suggest_name
from rainlytics_nb.files import get_data_directory
from rainlytics_nb.model.fields import VIEWER_HOST
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.scope import Scope
from rainlytics_nb.periods import MINUTE_MS, Period, merge_intervals
from rainlytics_nb.results.display import register_html_formatter
from rainlytics_nb.results.metadata import ResultMetadata, set_metadata

_logger = logging.getLogger("rainlytics_nb")
_NO_RULES_NOTE = Note(
    "no_alert_rules",
    "This site has no alerts.",
    "Add rules to rainlytics.toml, under headings such as [alerts.errors].",
)
_RULE_COLUMNS = ("figure", "direction", "threshold", "window_minutes", "severity", "cooldown_minutes", "to")
_WINDOW_COLUMNS = ("window_start", "window_end")
_MAIL_COLUMNS = ("mail", "mail_detail")
_CHECK_COLUMNS = ("alert", "outcome", "fired", "count", "rule", "severity", *_WINDOW_COLUMNS, "id", *_MAIL_COLUMNS)
_HISTORY_COLUMNS = ("id", "fired_at", "alert", "count", "rule", "seen", *_MAIL_COLUMNS, *_WINDOW_COLUMNS)
#: Any other column is a timestamp or a string.
_DTYPES = {
    **dict.fromkeys(("id", "window_minutes", "cooldown_minutes"), "Int64"),
    **dict.fromkeys(("count", "threshold"), "Float64"),
    **dict.fromkeys(("fired", "seen"), "bool"),
}


class Alerts:
    """The rules in rainlytics.toml for one site, and their history. `during()` and `where()` don't affect them."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._settings = engine, engine.settings

    def rules(self) -> pd.DataFrame:
        """List the rules that the file currently defines.

        >>> site.alerts.rules()
        """
        rules = load_alert_config(self._settings).rules
        return self._build_frame(list(map(_get_rule_values, rules)), ("alert", *_RULE_COLUMNS))

    def check(self) -> pd.DataFrame:
        """Load new logs, record each outage that has not been reported, and send every mail that is due.

        It judges the window that ends at each minute since the previous check, and again where logs have arrived late.
        It is safe to run every minute, and from several processes. It runs at most two queries.

        >>> site.alerts.check()
        """
        config, now = load_alert_config(self._settings), get_exact_time(self._settings)
        history_file = self._open_history(config)
        # An unreadable history must fail before any query is billed.
        history = history_file.read_history()
        try:
            if config.rules:
                self._engine.refresh()
            delay_ms = get_delay_ms(config, self._engine, now)
            end = (now - delay_ms) // MINUTE_MS * MINUTE_MS
            results = self._find_missing_fields(config.rules, end)
            calendar, measurements = self._settings.calendar, None
            if rules := [rule for rule in config.rules if rule not in results]:
                trackers = [RuleTracker(self._site_key, rule, now, end, calendar) for rule in rules]
                starts = list_read_starts(trackers, history, self._engine.capabilities)
                measurements = measure_rules(self._engine, rules, starts, end, now)
                # Decide and record under one lock, so that only one process fires.
                with history_file.edit_history() as history:
                    results |= {tracker.rule: tracker.record_outages(history, measurements) for tracker in trackers}
        except RainlyticsError:
            # Earlier firings' mail does not depend on the logs.
            self._deliver_mail(config, now, None)
            raise
        attempted = self._deliver_mail(config, now, measurements.busiest_host if measurements else None)
        firings = history_file.read_history().list_firings(self._site_key)
        rows = [_build_check_row(rule, results[rule], end, attempted, firings) for rule in config.rules]

        query_results = measurements.results if measurements else []
        delay_message = f"Windows end {format_exact_duration(delay_ms)} before the check, to let the logs arrive."
        period = Period(min((row["window_start"] for row in rows), default=end - MINUTE_MS), end, calendar)
        notes = [
            Note("alert_delay", delay_message) if config.rules else _NO_RULES_NOTE,
            *self._build_check_notes(list(results.values()), attempted),
            *(self._list_source_notes(measurements.source, period) if measurements else ()),
            *(note for result in query_results for note in result.notes),
        ]
        metadata = ResultMetadata(
            "alerts.check",
            "Alerts",
            period,
            notes=tuple(dict.fromkeys(notes)),
            sql=";\n\n".join(result.sql for result in query_results),
            cost=sum_costs([result.cost for result in query_results]),
        )
        register_html_formatter()
        return set_metadata(self._build_frame(rows, (*_CHECK_COLUMNS, "note")), metadata)

    def history(self, *, unseen: bool = False) -> pd.DataFrame:
        """List this site's firings, newest first, each with its rule as defined at the time and its mail status.

        >>> site.alerts.history(unseen=True)
        """
        firings = self._open_history(load_alert_config(self._settings)).read_history().list_firings(self._site_key)
        selected = [firing for firing in reversed(firings) if not (unseen and firing.seen)]
        rows = [vars(firing) | _get_rule_values(firing.rule) for firing in selected]
        return self._build_frame(rows, (*_HISTORY_COLUMNS, *_RULE_COLUMNS, "note"))

    def mark_seen(self, *keys: int | str | Iterable[int | str]) -> int:
        """Mark firings as seen, by `id` or by alert name, or all of them if no key is given. Returns how many changed.

        >>> site.alerts.mark_seen()
        """
        config = load_alert_config(self._settings)
        with self._open_history(config).edit_history() as history:
            firings = history.list_firings(self._site_key)
            if keys:
                flat_keys = [key for arg in keys for key in (arg if pd.api.types.is_list_like(arg) else [arg])]  # type: ignore[union-attr]
                firings = [firing for key in flat_keys for firing in _find_firings(key, firings, config.rules)]
            changed_ids = {firing.id for firing in firings if not firing.seen}
            for firing in firings:
                firing.seen = True
        return len(changed_ids)

    @property
    def history_path(self) -> Path:
        """The path of the history file.

        >>> site.alerts.history_path
        """
        return self._open_history(load_alert_config(self._settings)).path

    def __repr__(self) -> str:
        return f"<Alerts of {self._site_key}: rules(), check(), history(), mark_seen()>"

    def _find_missing_fields(self, rules: Iterable[AlertRule], end: int) -> dict[AlertRule, RuleResult]:
        """Return a result for each rule whose latest window lacks a field that it needs."""
        results, requires_host = {}, VIEWER_HOST in QueryContext(self._engine, Scope()).filter_fields
        for rule in rules:
            measure, source = ALERT_MEASURES[rule.figure], self._engine.get_metadata([(end - rule.window_ms, end)])
            try:
                check_fields(measure.required_fields, measure.name, source)
                if requires_host and source.coverage and VIEWER_HOST not in source.fields:
                    raise MissingFieldError("The setting hosts needs the field x-host-header, which these logs lack.")
            except MissingFieldError as error:
                _logger.warning("The alert %r can never fire: %s", rule.name, error)
                results[rule] = RuleResult("missing field", note=str(error))
        return results

    def _deliver_mail(self, config: AlertConfig, now: int, logged_host: str | None) -> list[Firing]:
        # Not the site's key, which can hold a local path.
        config_file, hosts = self._settings.config, ", ".join(sorted(self._settings.hosts))
        site_name = (config_file and config_file.site) or hosts or logged_host
        send_mail = partial(
            send_alert_mail, settings=config.mail, calendar=self._settings.calendar, site_name=site_name
        )
        return deliver_pending_mail(self._open_history(config), self._site_key, now, send_mail)

    def _list_source_notes(self, source: SourceMetadata, period: Period) -> list[Note]:
        """These explain a rule that has no logs because of a setting, such as a mistyped host."""
        context = QueryContext(self._engine, Scope(period))
        return [*source.notes, *build_setting_notes(context, source, [(period.start, period.end)])]

    def _build_check_notes(self, results: Sequence[RuleResult], attempted: Iterable[Firing]) -> Iterator[Note]:
        """Yield what one row for each rule cannot show."""
        calendar = self._settings.calendar
        for firing in (firing for result in results for firing in result.firings[:-1]):
            window = Period(firing.window_start, firing.window_end, calendar)
            yield Note("earlier_firing", f"The alert {firing.rule.name!r} also fired for {window} (id {firing.id}).")
        for firing in attempted:
            if firing.unsent_to:
                message = f"The mail for {firing.rule.name!r} (id {firing.id}): {firing.mail}. {firing.mail_detail}"
                yield Note("unsent_mail", message)
        for skipped_range in merge_intervals(result.skipped_range for result in results if result.skipped_range):
            message = (
                f"The logs of {Period(*skipped_range, calendar)} have not been judged, because reading them would "
                "exceed the budget or the workgroup's scan cutoff."
            )
            note = Note("unjudged_logs", message, "Raise that limit for one check.")
            _logger.warning("%s", note)
            yield note

    def _open_history(self, config: AlertConfig) -> AlertHistory:
        config_path = str(self._settings.config.path.resolve()) if self._settings.config else ""
        digest = hashlib.sha256(config_path.encode(errors="surrogateescape")).hexdigest()[:16]
        return AlertHistory(config.history_path or get_data_directory() / "alerts" / f"{digest}.json")

    @property
    def _site_key(self) -> str:
        """Identifies this site's firings in a history that several sites share."""
        config_file, hosts = self._settings.config, ", ".join(sorted(self._settings.hosts))
        # The engine's label is the path as typed, which often differs between a notebook and a scheduler.
        source = self._engine.identity
        return (config_file and config_file.site) or (f"{hosts} in {source}" if hosts else source)

    def _build_frame(self, rows: Sequence[Mapping[str, Any]], column_names: Iterable[str]) -> pd.DataFrame:
        def build_column(name: str) -> Any:
            values = [row.get(name) for row in rows]
            if name in TIMESTAMP_FIELDS:
                return pd.to_datetime(values, unit="ms", utc=True).as_unit("us").tz_convert(self._settings.tz)
            return pd.array(values, dtype=_DTYPES.get(name, "str"))

        return pd.DataFrame({name: build_column(name) for name in column_names})


def _get_rule_values(rule: AlertRule) -> dict[str, Any]:
    return vars(rule) | {"alert": rule.name, "rule": str(rule), "to": ", ".join(rule.to) or None}


def _build_check_row(
    rule: AlertRule, result: RuleResult, end: int, attempted: Sequence[Firing], stored: Sequence[Firing]
) -> dict[str, Any]:
    """A row describes the rule's last new firing, or else its latest window and any mail that was retried."""
    row: dict[str, Any] = {"window_start": end - rule.window_ms, "window_end": end, **vars(result)}
    if result.firings:
        # Read the stored firing, because another process may have sent its mail.
        row |= vars(next(firing for firing in stored if firing.id == result.firings[-1].id))
    elif retried := [firing for firing in attempted if firing.is_for_alert(rule.name)]:
        row |= {name: getattr(retried[-1], name) for name in ("id", *_MAIL_COLUMNS)}
    return row | _get_rule_values(rule) | {"fired": bool(result.firings)}


def _find_firings(key: object, firings: Sequence[Firing], rules: Sequence[AlertRule]) -> list[Firing]:
    if isinstance(key, str):
        names = dict.fromkeys(rule.name for rule in (*rules, *(firing.rule for firing in firings)))
        if find_key_ignoring_case(names, key) is None:
            raise QuestionError(f"There is no alert {key!r}. {suggest_name(key, names)}")
        return [firing for firing in firings if firing.is_for_alert(key)]
    is_id = isinstance(key, Integral) and not isinstance(key, bool)
    if matches := [firing for firing in firings if is_id and firing.id == key]:
        return matches
    raise QuestionError(f"This site has no firing with the id {key!r}. site.alerts.history() lists the ids.")
