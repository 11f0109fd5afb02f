"""The `alerts` section of `rainlytics.toml`."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from rainlytics_nb.config.entries import ConfigEntry
from rainlytics_nb.config.file import Config
from rainlytics_nb.config.mail import MailSettings, parse_addresses, parse_mail_settings
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.errors import format_count, suggest_name
from rainlytics_nb.model import measures
from rainlytics_nb.periods import DAY_MS, HOUR_MS, MINUTE_MS

#: The measures that a rule's `figure` can name. Their labels appear in alert mail.
ALERT_MEASURES = {
    measure.name: measure
    for measure in (
        replace(measures.VIEWS, label="Page views"),
        measures.count_event_senders(measures.VISITORS),
        measures.FOUND_NOTHING,
        measures.REFUSALS,
        measures.CHALLENGES,
        measures.SERVER_ERRORS,
        measures.NOT_FOUND,
        replace(measures.MEAN_MS, name="server_ms", label="Mean server time in ms"),
    )
}
_DURATION_UNITS_MS = {"day": DAY_MS, "hour": HOUR_MS, "minute": MINUTE_MS, "second": 1000}
_DURATION_PATTERN = re.compile(r"(\d{1,6}) ?(m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?)")
_SEVERITIES = ("info", "warning", "critical")
_RULE_KEYS = ("figure", "window", "above", "below", "severity", "cooldown", "to")
_OPTION_KEYS = ("delay", "history")


@dataclass(frozen=True)
class AlertRule:
    """A threshold on one measure. The field names are part of the history's file format."""

    name: str
    #: A key of ALERT_MEASURES.
    figure: str
    window_minutes: int
    direction: str
    threshold: float
    severity: str
    cooldown_minutes: int
    to: tuple[str, ...]

    @property
    def window_ms(self) -> int:
        return self.window_minutes * MINUTE_MS

    @property
    def cooldown_ms(self) -> int:
        return self.cooldown_minutes * MINUTE_MS

    def __str__(self) -> str:
        return f"{self.figure} {self.direction} {self.threshold:,} in {format_exact_duration(self.window_ms)}"


@dataclass(frozen=True)
class AlertConfig:
    """One site's alert rules, options and mail settings."""

    rules: tuple[AlertRule, ...] = ()
    delay_ms: int | None = None
    history_path: Path | None = None
    mail: MailSettings | None = None


def load_alert_config(settings: Settings) -> AlertConfig:
    """Read the site's alerts from the file. Validates every site's, so that opening any site reports an error."""
    if settings.config is None:
        return AlertConfig()
    config = settings.config.load()
    return {site: _parse_alert_config(config.select_site(site)) for site in (None, *config.sites)}[config.site]


def format_exact_duration(duration_ms: int) -> str:
    """Format in the largest unit that divides `duration_ms`, such as "90 minutes"."""
    units = (unit for unit, unit_ms in _DURATION_UNITS_MS.items() if duration_ms % unit_ms == 0)
    unit = next(units) if duration_ms else "minute"
    return format_count(duration_ms // _DURATION_UNITS_MS[unit], unit)


def format_age(age_ms: int) -> str:
    """Round down to the largest unit that fits at least twice."""
    unit = next((unit for unit, unit_ms in _DURATION_UNITS_MS.items() if age_ms >= 2 * unit_ms), "second")
    return format_count(age_ms // _DURATION_UNITS_MS[unit], unit)


def _parse_alert_config(config: Config) -> AlertConfig:
    mail = parse_mail_settings(config)
    rules, options = [], {}
    for name, entry in config.get_entries("alerts").items():
        if isinstance(entry.value, dict):
            rules.append(_parse_rule(name, entry, mail.to if mail else ()))
        elif name.lower() in _OPTION_KEYS:
            options[name.lower()] = entry
        else:
            hint = "" if name.lower() in _RULE_KEYS else f" {suggest_name(name, _OPTION_KEYS)}"
            entry.fail(f"Unknown key {name!r}.{hint} Define a rule in its own table, such as [alerts.errors].")
    delay_ms = _parse_duration(options["delay"]) if "delay" in options else None
    history_path = options["history"].as_path() if "history" in options else None
    return AlertConfig(tuple(rules), delay_ms, history_path, mail)


def _parse_rule(name: str, entry: ConfigEntry, default_recipients: tuple[str, ...]) -> AlertRule:
    entries = entry.as_table(_RULE_KEYS, required=("figure", "window"))
    if ("above" in entries) == ("below" in entries):
        entry.fail("Set exactly one of 'above' and 'below'. For both thresholds, define two rules.")
    direction = "above" if "above" in entries else "below"
    threshold = entries[direction].as_number()
    if threshold < 0 or (direction, threshold) == ("below", 0):
        entries[direction].fail(
            f"{direction} = {threshold} is invalid: no figure is negative. To alert on a count of 0, set below = 1."
        )
    window_ms = _parse_duration(entries["window"])
    if not 5 * MINUTE_MS <= window_ms <= DAY_MS:
        entries["window"].fail(f'Expected a duration from "5m" to "1d", got {entries["window"].value!r}.')
    return AlertRule(
        name,
        entries["figure"].as_choice(ALERT_MEASURES),
        window_ms // MINUTE_MS,
        direction,
        threshold,
        entries["severity"].as_choice(_SEVERITIES) if "severity" in entries else "warning",
        (_parse_duration(entries["cooldown"]) if "cooldown" in entries else HOUR_MS) // MINUTE_MS,
        parse_addresses(entries["to"]) if "to" in entries else default_recipients,
    )


def _parse_duration(entry: ConfigEntry) -> int:
    """Return milliseconds, always a whole number of minutes."""
    match = _DURATION_PATTERN.fullmatch(str(entry.value).strip().lower())
    if not match:
        entry.fail(f'Expected whole minutes, hours or days, such as "15m", "2h" or "1d", got {entry.value!r}.')
    return int(match[1]) * next(unit_ms for unit, unit_ms in _DURATION_UNITS_MS.items() if unit[0] == match[2][0])
