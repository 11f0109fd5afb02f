"""Finds a rule's outages, which are runs of consecutive windows past its threshold, in its measurements."""

from bisect import bisect
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from rainlytics_nb.alerts.measurement import Measurements
from rainlytics_nb.alerts.series import MinuteSeries, overlaps_unusual_silence
from rainlytics_nb.config.alerts import ALERT_MEASURES, AlertRule, format_age
from rainlytics_nb.engines.base import TimeRange
from rainlytics_nb.periods import HOUR_MS, MINUTE_MS

#: How long, beyond `delay`, a minute without requests is suspected of being a late file.
LATE_FILE_TIMEOUT_MS = HOUR_MS
#: Counted rows that are this far apart belong to separate bursts, even if one window holds both.
BURST_GAP_MS = HOUR_MS
#: The quantile of a rule's values that stands for the traffic that a late file could hold.
_BUSY_QUANTILE = 0.9
#: By measure, the note for a window in which its value is unknown.
_UNKNOWN_VALUE_NOTES = {
    "found_nothing": "No search in the window reported how many results it had. docs/beacon-script.md says how to.",
    "server_ms": "No page was served in the window.",
}


@dataclass(frozen=True)
class Evaluation:
    """What the logs say about one rule, regardless of what has been reported."""

    #: Ranges of window ends. Those in one inner list are separated only by windows whose logs may be late.
    outage_groups: list[list[TimeRange]]
    #: The outcome of the latest window, or None if it is past the threshold.
    outcome: str | None
    count: float | None
    note: str | None


def evaluate_rule(rule: AlertRule, measurements: Measurements, max_silence_minutes: int) -> Evaluation:
    window_ends, values, requests = measurements.window_ends, measurements.values[rule], measurements.requests
    is_known = _get_known_mask(rule, measurements)
    is_triggered = is_known & is_past_threshold(rule, values)
    is_silent = overlaps_unusual_silence(requests, window_ends, rule.window_ms, max_silence_minutes)
    is_recent = window_ends > window_ends[-1] - LATE_FILE_TIMEOUT_MS
    if rule.direction == "below":
        is_pending = is_triggered & is_recent & _could_reach_threshold(rule, measurements, is_known)
        is_outage = is_triggered = is_triggered & ~is_pending
    else:
        is_pending, is_outage = is_silent & is_recent & ~is_triggered, is_triggered
        if rule in measurements.counted_rows:
            is_outage = is_triggered & _is_due_to_latest_burst(rule, measurements.counted_rows[rule], window_ends)
    outages = _find_runs(window_ends, is_outage)
    groups = _group_outages(outages, _find_runs(window_ends, is_outage | is_pending))

    count, window_start = float(values[-1]), window_ends[-1] - rule.window_ms
    is_empty = not requests.sum_windows(window_ends[-1:], rule.window_ms)[0]
    if is_empty and (is_silent[-1] or not len(requests.minutes)):
        return Evaluation(groups, "no logs", None, describe_silence(requests, int(window_ends[-1])))
    if is_triggered[-1]:
        return Evaluation(groups, None, count, None)
    if np.isnan(count):
        note = _UNKNOWN_VALUE_NOTES[rule.figure]
    elif not is_known[-1]:
        note = "The logs, or a field that the rule needs, begin after the window does."
    elif requests.minutes[-1] < window_start:
        note = "No request has been logged since before the window, which is ordinary for this site."
    elif rule.direction == "below" and is_pending[-1]:
        note = "The count is low, but some minutes have no logs. The rule waits up to an hour for them."
    else:
        return Evaluation(groups, "ok", count, None)
    return Evaluation(groups, "nothing to measure", None, note)


def describe_silence(requests: MinuteSeries, window_end: int) -> str:
    """Return the note for a window that has no requests."""
    earlier = requests.minutes[requests.minutes < window_end]
    if not len(earlier):
        return "The logs hold no recent request: either requests or their delivery have stopped."
    duration = format_age(window_end - int(earlier[-1]) - MINUTE_MS)
    return f"The logs hold no request for {duration}: either requests or their delivery have stopped."


def is_past_threshold(rule: AlertRule, values: np.ndarray) -> np.ndarray:
    return values > rule.threshold if rule.direction == "above" else values < rule.threshold


def _get_known_mask(rule: AlertRule, measurements: Measurements) -> np.ndarray:
    """Time before the logs begin is unknown. Time after they stop counts as 0, because a rule must detect that."""
    window_ends, values, source = measurements.window_ends, measurements.values[rule], measurements.source
    window_starts, is_known = window_ends - rule.window_ms, ~np.isnan(values)
    if rule.direction == "above":
        return is_known & ((window_starts >= (source.coverage or (0, 0))[0]) | is_past_threshold(rule, values))
    for start, end in measurements.missing_ranges[rule]:
        is_known &= (window_ends <= start) | (window_starts >= end)
    return is_known & (measurements.requests.sum_before(window_starts + MINUTE_MS) > 0)


def _could_reach_threshold(rule: AlertRule, measurements: Measurements, is_known: np.ndarray) -> np.ndarray:
    """Return a mask of the windows that would not be low if their minutes without requests had busy traffic."""
    window_ends, values, requests = measurements.window_ends, measurements.values[rule], measurements.requests
    if ALERT_MEASURES[rule.figure].function == "mean" or not is_known.any():
        return np.zeros_like(is_known)
    empty_share = requests.count_empty_minutes(window_ends, rule.window_ms) / rule.window_minutes
    logged_values = values[is_known & (empty_share < 1) & (window_ends <= requests.minutes[-1] + MINUTE_MS)]
    if not len(logged_values):
        return empty_share > 0
    return values + empty_share * np.quantile(logged_values, _BUSY_QUANTILE) >= rule.threshold


def _is_due_to_latest_burst(rule: AlertRule, rows: MinuteSeries, window_ends: np.ndarray) -> np.ndarray:
    """Return a mask of the windows with a current burst that passes the threshold, or is needed to pass it.

    A burst keeps a long window past the threshold for hours, which would otherwise hide the next burst.
    """
    gap_starts, gap_ends = rows.find_gaps()
    burst_starts = np.append(0, gap_ends[gap_ends - gap_starts >= BURST_GAP_MS])
    window_starts = window_ends - rule.window_ms
    latest_starts = np.maximum(burst_starts[np.searchsorted(burst_starts, window_ends) - 1], window_starts)
    before_window, before_burst, before_end = map(rows.sum_before, (window_starts, latest_starts, window_ends))
    is_decisive = (before_end - before_burst > rule.threshold) | (before_burst - before_window <= rule.threshold)
    return is_decisive & (rows.sum_windows(window_ends, BURST_GAP_MS) > 0)


def _find_runs(window_ends: np.ndarray, mask: np.ndarray) -> list[TimeRange]:
    edges = window_ends[0] + MINUTE_MS * np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _group_outages(outages: list[TimeRange], spans: list[TimeRange]) -> list[list[TimeRange]]:
    """Group `outages` by the span that contains each. Both lists are sorted."""
    span_starts = [start for start, _ in spans]
    return [list(group) for _, group in groupby(outages, lambda outage: bisect(span_starts, outage[0]))]
