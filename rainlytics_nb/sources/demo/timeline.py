"""The demo's traffic over time: daily and weekly cycles, growth, campaigns and incidents."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
from numpy.random import Generator

from rainlytics_nb.periods import DAY_MS, HOUR_MS
from rainlytics_nb.sources.demo.catalog import COUNTRIES, COUNTRY_CODES, parse_weights

# Counted back from the last day of the logs.
ADVERT_START_DAYS_AGO, ADVERT_END_DAYS_AGO, LAUNCH_DAYS_AGO, OUTAGE_DAYS_AGO, FLOOD_DAYS_AGO = 45, 25, 21, 9, 5
OUTAGE_COUNTRY, OUTAGE_HOURS = "US", 20

_SOURCE_SHARES = parse_weights("direct=26 search=47 social=8 assistant=5 webmail=2 workplace=2.5 referral=9.5") / 100
_WEEKDAY_WEIGHTS = np.array([1.08, 1.13, 1.11, 1.06, 0.96, 0.72, 0.78])  # Monday first.
_LOCAL_HOUR_WEIGHTS = np.interp(range(24), [0, 4, 7, 10, 13, 15, 18, 20, 23], [3, 1, 4, 10, 9, 10, 7, 8, 4.5])
COUNTRY_WEIGHTS_BY_UTC_HOUR = (
    _LOCAL_HOUR_WEIGHTS[(np.arange(24)[:, None] + COUNTRIES.utc_offset.to_numpy()) % 24] * COUNTRIES.weight.to_numpy()
)


class TrafficTimeline:
    """`visit_weights[hour, stream]` is a relative visit count. A stream is a traffic source with a query string."""

    def __init__(self, rng: Generator, last_day: date, days: int) -> None:
        self.end = ((last_day - date(1970, 1, 1)).days + 1) * DAY_MS
        self.start = self.end - days * DAY_MS
        self.hours = np.arange(self.start, self.end, HOUR_MS)
        days_ago = (self.end - 1 - self.hours) // DAY_MS
        weekday_weights = _WEEKDAY_WEIGHTS[(last_day.weekday() - days_ago) % 7]
        baseline = weekday_weights * 1.003**-days_ago * rng.lognormal(0, 0.03, days)[days_ago]

        streams = [(name, "-", share * baseline) for name, share in _SOURCE_SHARES.items()]
        is_advertised = (days_ago <= ADVERT_START_DAYS_AGO) & (days_ago >= ADVERT_END_DAYS_AGO)
        streams.append(("advert", _build_utm_query("google", "cpc", "garden-season"), 0.13 * baseline * is_advertised))
        launch = self.get_instant(LAUNCH_DAYS_AGO, hour=14)
        streams.append(("launch", "-", 5 * self._compute_decay(launch, 14) + 0.3 * self._compute_decay(launch, 100)))
        for tuesday in range((last_day.weekday() - 1) % 7, days, 14):
            query = _build_utm_query("newsletter", "email", f"field-notes-{last_day - timedelta(tuesday)}")
            streams.append(("newsletter", query, 0.3 * self._compute_decay(self.get_instant(tuesday, hour=9), 16)))

        sources, queries, weights = zip(*streams, strict=True)
        self.streams = pd.DataFrame({"source": sources, "query": queries})
        self.visit_weights = np.column_stack(weights) * np.tile(COUNTRY_WEIGHTS_BY_UTC_HOUR.sum(axis=1), days)[:, None]

    def get_instant(self, days_ago: int, hour: int) -> int:
        return self.end - (days_ago + 1) * DAY_MS + hour * HOUR_MS

    def is_in_outage(self, times: np.ndarray, countries: np.ndarray) -> np.ndarray:
        outage_end = self.get_instant(OUTAGE_DAYS_AGO, hour=24)
        is_during_outage = (times >= outage_end - OUTAGE_HOURS * HOUR_MS) & (times < outage_end)
        return is_during_outage & (countries == COUNTRY_CODES.get_loc(OUTAGE_COUNTRY))

    def compute_served_weights(self) -> np.ndarray:
        """Return each hour's relative visit count, excluding the visits that fail in the outage."""
        country_weights = COUNTRY_WEIGHTS_BY_UTC_HOUR[self.hours // HOUR_MS % 24]
        served_weights = country_weights * ~self.is_in_outage(self.hours[:, None], np.arange(len(COUNTRIES)))
        return self.visit_weights.sum(axis=1) * served_weights.sum(axis=1) / country_weights.sum(axis=1)

    def _compute_decay(self, start: int, decay_hours: int) -> np.ndarray:
        return (self.hours >= start) * np.exp(-np.abs(self.hours - start) / (decay_hours * HOUR_MS))


def _build_utm_query(source: str, medium: str, campaign: str) -> str:
    return f"utm_source={source}&utm_medium={medium}&utm_campaign={campaign}"
