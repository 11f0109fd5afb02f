"""Tracks each rule from check to check: which windows to read again, and which outages are new."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rainlytics_nb.alerts.history import Firing, History, RuleState
from rainlytics_nb.alerts.measurement import Measurements
from rainlytics_nb.alerts.outages import (
    BURST_GAP_MS,
    LATE_FILE_TIMEOUT_MS,
    describe_silence,
    evaluate_rule,
    is_past_threshold,
)
from rainlytics_nb.alerts.series import estimate_max_silence_minutes
from rainlytics_nb.config.alerts import AlertRule
from rainlytics_nb.engines.base import EngineCapabilities, TimeRange
from rainlytics_nb.engines.ranges import ranges_overlap
from rainlytics_nb.errors import format_count
from rainlytics_nb.periods import DAY_MS, HOUR_MS, MINUTE_MS, Calendar, Period, merge_intervals

#: How far before the newest request of the previous check a check reads, to find files that arrive out of order.
_SHORT_LOOKBACK_MS, _LONG_LOOKBACK_MS = 3 * HOUR_MS, 7 * DAY_MS
#: Where reading costs money, the time between checks that use the long lookback.
_SWEEP_INTERVAL_MS = HOUR_MS
#: How far back a new `above` rule reports outages.
_FIRST_LOOKBACK_MS = HOUR_MS
_MAX_LISTED_OUTAGES = 10
_UNCONFIRMED_DETAIL = "The check stopped before the server answered, or is still waiting. The mail may not have gone."


@dataclass(frozen=True)
class RuleResult:
    """One rule's part of a check. `count` and `note` are about the latest window."""

    outcome: str
    count: float | None = None
    note: str | None = None
    firings: Sequence[Firing] = ()
    #: The window ends that the budget did not allow the check to read.
    skipped_range: TimeRange | None = None


@dataclass(frozen=True)
class RuleTracker:
    """One check's view of one site's rule. `end` is the end of the latest window."""

    site: str
    rule: AlertRule
    now: int
    end: int
    calendar: Calendar

    def get_state(self, history: History) -> RuleState:
        """Return the stored state, or a new one if the rule is new or its condition has changed."""
        rule = self.rule
        state = next(filter(self._owns_state, history.states), None)
        if state and state.condition == str(rule):
            return state
        reported = [
            (firing.window_end - self._burst_tail_ms, firing.window_end + MINUTE_MS)
            for firing in self._list_firings(history)
            if (firing.rule.figure, firing.rule.direction) == (rule.figure, rule.direction)
        ]
        reports_from = self.end - _FIRST_LOOKBACK_MS * (rule.direction == "above")
        return RuleState(self.site, rule.name.lower(), str(rule), reports_from, self.end, 0, 0, reported)

    def record_outages(self, history: History, measurements: Measurements) -> RuleResult:
        """Add a firing to `history` for each outage that is due, and update the rule's state."""
        state = self.get_state(history)
        updated = replace(state)
        if self.is_sweep_due(state):
            updated.swept_at = self.now
            updated.max_silence_minutes = estimate_max_silence_minutes(measurements.requests, self.end)
        evaluation = evaluate_rule(self.rule, measurements, updated.max_silence_minutes)
        reported, new_outages = self._split_outages(state, evaluation.outage_groups)
        is_cooling = any(
            abs(self.now - firing.fired_at) < self.rule.cooldown_ms for firing in self._list_firings(history)
        )
        firings, held = [], []
        for batch in self._batch_outages(new_outages):
            nearby = (batch[0][0] - self.rule.cooldown_ms, batch[-1][1] + self.rule.cooldown_ms)
            if is_cooling and any(ranges_overlap(nearby, each) for each in reported):
                held += batch
            else:
                firings.append(self._add_firing(history, batch, measurements))
                reported += batch

        read_start = int(measurements.window_ends[0])
        is_caught_up = read_start <= state.judged_until
        if is_caught_up and len(minutes := measurements.requests.minutes):
            # Logs after the newest request may still arrive, and a held outage must be found again.
            updated.judged_until = min(self.end, int(minutes[-1]), *(start for start, _ in held))
        # A check with an earlier clock must not make later checks read, and report, everything since then.
        updated = replace(state) if self.now < state.judged_until else updated
        horizon = updated.judged_until - _LONG_LOOKBACK_MS - DAY_MS
        updated.reported = [each for each in merge_intervals(reported) if each[1] > horizon]
        history.states = sorted(
            [updated, *(each for each in history.states if not self._owns_state(each))],
            key=lambda each: (each.site, each.alert),
        )

        outcome, note = evaluation.outcome, evaluation.note
        if firings:
            outcome = "fired"
        elif held and outcome != "no logs":
            outcome, note = "cooling down", "A separate outage will be reported when the cooldown ends."
        elif outcome is None:
            outcome = "cooling down" if is_cooling else "already reported"
        skipped_range = None if is_caught_up else (state.judged_until, read_start)
        return RuleResult(outcome, evaluation.count, note, firings, skipped_range)

    def is_sweep_due(self, state: RuleState) -> bool:
        return abs(self.now - state.swept_at) >= _SWEEP_INTERVAL_MS

    @property
    def _burst_tail_ms(self) -> int:
        """How long a burst stays in the window after its outage has ended."""
        return max(0, self.rule.window_ms - BURST_GAP_MS) if self.rule.direction == "above" else 0

    def _owns_state(self, state: RuleState) -> bool:
        return (state.site, state.alert) == (self.site, self.rule.name.lower())

    def _list_firings(self, history: History) -> list[Firing]:
        return [firing for firing in history.list_firings(self.site) if firing.is_for_alert(self.rule.name)]

    def _split_outages(
        self, state: RuleState, groups: Sequence[Sequence[TimeRange]]
    ) -> tuple[list[TimeRange], list[TimeRange]]:
        """Return the reported outages, extended to where they now reach, and the outages that are new."""
        # A state that was created with a clock in the future must not suppress the rule until then.
        reports_from = state.reports_from if state.reports_from <= self.now else self.end - LATE_FILE_TIMEOUT_MS
        reported, new_outages = list(state.reported), []
        for group in groups:
            known = [outage for outage in group if any(ranges_overlap(outage, each) for each in state.reported)]
            reported += known
            if not known:
                # The rest of the group is reported later, if the logs between turn out to separate it.
                new_outages += [outage for outage in group if outage[1] + self._burst_tail_ms > reports_from][:1]
        return reported, new_outages

    def _batch_outages(self, outages: Sequence[TimeRange]) -> list[list[TimeRange]]:
        """Outages that are less than a cooldown apart share a firing."""
        batches: list[list[TimeRange]] = []
        for outage in outages:
            if batches and outage[0] - batches[-1][-1][1] < self.rule.cooldown_ms:
                batches[-1].append(outage)
            else:
                batches.append([outage])
        return batches

    def _add_firing(self, history: History, outages: Sequence[TimeRange], measurements: Measurements) -> Firing:
        """The firing shows the latest window if the outage keeps that past the threshold, or else its worst window."""
        rule, window_ends, values = self.rule, measurements.window_ends, measurements.values[self.rule]
        indices = np.concat([np.arange(*np.searchsorted(window_ends, outage)) for outage in outages])[::-1]
        find_worst = np.argmax if rule.direction == "above" else np.argmin
        is_current = outages[-1][1] + self._burst_tail_ms > self.end and is_past_threshold(rule, values)[-1]
        index = -1 if is_current else indices[find_worst(values[indices])]
        window_end, notes = int(window_ends[index]), []
        if not measurements.requests.sum_windows(window_ends[index], rule.window_ms):
            notes.append(describe_silence(measurements.requests, window_end))
        if len(outages) > 1:
            notes.append(self._describe_outages(outages))
        firing = Firing(
            id=max((firing.id for firing in history.firings), default=0) + 1,
            site=self.site,
            fired_at=self.now,
            window_start=window_end - rule.window_ms,
            window_end=window_end,
            count=int(value) if (value := float(values[index])).is_integer() else value,
            rule=rule,
            note=" ".join(notes) or None,
            seen=False,
            mail="unconfirmed" if rule.to else "none",
            mail_detail=_UNCONFIRMED_DETAIL if rule.to else None,
            unsent_to=rule.to,
        )
        history.firings.append(firing)
        return firing

    def _describe_outages(self, outages: Sequence[TimeRange]) -> str:
        periods = [
            str(Period(start - self.rule.window_ms, end - MINUTE_MS, self.calendar))
            for start, end in outages[:_MAX_LISTED_OUTAGES]
        ]
        suffix = "; and later ones" if len(outages) > _MAX_LISTED_OUTAGES else ""
        return f"This covers {format_count(len(outages), 'separate outage')}: {'; '.join(periods)}{suffix}."


def list_read_starts(trackers: Sequence[RuleTracker], history: History, capabilities: EngineCapabilities) -> list[int]:
    """Return the window ends from which a check could read. It uses the earliest that the budget allows."""
    end, states = trackers[0].end, [tracker.get_state(history) for tracker in trackers]
    starts = [end - LATE_FILE_TIMEOUT_MS]
    if not capabilities.is_snapshot:
        judged_until = min(end, *(state.judged_until for state in states))
        starts.append(judged_until - _SHORT_LOOKBACK_MS)
        if not capabilities.is_remote or any(map(RuleTracker.is_sweep_due, trackers, states, strict=True)):
            starts.append(judged_until - _LONG_LOOKBACK_MS)
    return starts
