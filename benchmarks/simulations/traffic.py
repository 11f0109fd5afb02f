"""Imaginary sites: how many visits come, and who makes them. Nothing here is shared with the methods under test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from rainlytics_nb.periods import DAY_MS, HOUR_MS

#: Visits a day.
SIZES = (100, 500, 5_000)
#: Monday 5 January 2026.
START = 20_458 * DAY_MS
#: How much whole days differ beyond sampling: weather, news, a mention somewhere.
DAILY_NOISE = 0.04

_HOURS = np.interp(range(24), [0, 4, 9, 14, 20, 23], [3, 1, 8, 10, 8, 4])
_SOURCES = {
    (None, "Direct"): 28,
    ("www.google.com", "Organic search"): 32,
    ("www.bing.com", "Organic search"): 8,
    ("www.reddit.com", "Social"): 7,
    ("duckduckgo.com", "Organic search"): 4,
    ("github.com", "Referral"): 4,
    ("chatgpt.com", "AI assistants"): 3,
    ("mail.google.com", "Email"): 3,
    ("t.co", "Social"): 2,
    ("news.ycombinator.com", "Social"): 1,
    **{(f"blog-{number}.example", "Referral"): 2 / number for number in range(1, 31)},
}
_SOFTWARE = {
    ("Chrome family", "Desktop"): 33,
    ("Chrome family", "Mobile"): 19,
    ("Safari family", "Mobile"): 19,
    ("Safari family", "Desktop"): 7,
    ("Firefox", "Desktop"): 10,
    ("Firefox", "Mobile"): 2,
    ("Edge", "Desktop"): 10,
}
COUNTRIES = np.array(["US", "GB", "DE", "CA", "FR", "AU", "NL", "IN", "JP", "BR", "SE", "ES", "PL", "NZ", "SG", "ZA"])
PAGES = np.array(["/", *(f"/page-{number}/" for number in range(1, 200))])
SOURCES = pd.DataFrame(list(_SOURCES), columns=["visit_referrer", "channel"])
SOFTWARE = pd.DataFrame(list(_SOFTWARE), columns=["browser", "device"])


def draw_daily_means(rng: Generator, size: int, days: int, noise: float = DAILY_NOISE) -> np.ndarray:
    """A site with its own weekend, growth and slow wandering, at `size` visits a day over its last four weeks."""
    day = np.arange(days)
    week = np.array([1, 1.04, 1.03, 1, 0.92, *[rng.uniform(0.55, 1.1)] * 2]) * rng.lognormal(0, 0.03, 7)
    means = week[day % 7] * np.exp(rng.uniform(-0.002, 0.005) * day + rng.normal(0, 0.005, days).cumsum())
    return size * means / means[-28:].mean() * rng.lognormal(0, noise, days)


def draw_hourly_means(rng: Generator, days: np.ndarray) -> np.ndarray:
    return np.outer(days, _HOURS / _HOURS.sum()).ravel() * rng.lognormal(0, 0.08, 24 * len(days))


def draw_visit_lengths(rng: Generator, count: int) -> np.ndarray:
    """Half of visits are one view, and a few run to dozens."""
    return 1 + rng.negative_binomial(0.7, 0.36, count).clip(max=100)


@dataclass(frozen=True)
class Audience:
    """Draws visits. Each value's popularity drifts from week to week, and the dimensions lean on one another."""

    rng: Generator

    def _draw_indices(
        self, weights: np.ndarray, drift: float, week: np.ndarray, correlated_with: np.ndarray
    ) -> np.ndarray:
        weeks = self.rng.lognormal(0, drift / np.sqrt(2), (week.max() + 1, len(weights)))
        preferences = self.rng.lognormal(0, 0.3, (3, len(weights)))
        drawn = np.zeros(len(week), int)
        for number, preference in np.ndindex(len(weeks), len(preferences)):
            chosen, probabilities = (
                (week == number) & (correlated_with % 3 == preference),
                weights * weeks[number] * preferences[preference],
            )
            drawn[chosen] = self.rng.choice(len(weights), chosen.sum(), p=probabilities / probabilities.sum())
        return drawn

    def visits(self, means: np.ndarray) -> pd.DataFrame:
        rng = self.rng
        day = np.arange(len(means)).repeat(rng.poisson(means))
        count, week = len(day), day // 7
        country = self._draw_indices(1 / np.arange(1, len(COUNTRIES) + 1) ** 1.15, 0.04, week, day * 0)
        software = self._draw_indices(np.array(list(_SOFTWARE.values())), 0.03, week, country)
        source = self._draw_indices(np.array(list(_SOURCES.values())), 0.08, week, software)
        page = self._draw_indices(1 / np.arange(1, len(PAGES) + 1), 0.15, week, source)
        hour = rng.choice(24, count, p=_HOURS / _HOURS.sum())
        # A third of visits are made by regulars, who keep their country and software.
        regular = (country * len(SOFTWARE) + software) * 10**6 + rng.integers(0, 1 + count // 300, count)
        own = pd.DataFrame(
            {
                "day": day,
                "visit_ms": START + day * DAY_MS + hour * HOUR_MS + rng.integers(0, HOUR_MS, count),
                "person": np.where(rng.random(count) < 1 / 3, regular, 10**9 + np.arange(count)),
                "country": COUNTRIES[country],
                "landing_page": PAGES[page],
                "utm_campaign": pd.array(["spring", "summer", None], "str").take(
                    rng.choice(3, count, p=[0.04, 0.02, 0.94])
                ),
                "visit_views": draw_visit_lengths(rng, count),
            }
        )
        return own.join([SOFTWARE.take(software).reset_index(drop=True), SOURCES.take(source).reset_index(drop=True)])


def expand_to_views(rng: Generator, visits: pd.DataFrame) -> pd.DataFrame:
    """A row for each view, in the shape of the events table."""
    views = visits.take(np.arange(len(visits)).repeat(visits["visit_views"])).reset_index(drop=True)
    lengths = visits["visit_views"].to_numpy()
    index = np.arange(len(views)) - (lengths.cumsum() - lengths).repeat(lengths)
    popularity = 1 / np.arange(1, len(PAGES) + 1)
    onward = pd.array(PAGES, "str").take(rng.choice(len(PAGES), len(views), p=popularity / popularity.sum()))
    return views.assign(
        time_ms=views["visit_ms"] + 20_000 * index,
        visitor=(pd.util.hash_array(views["person"].to_numpy()) >> 4).astype(np.int64),
        is_visit_start=index == 0,
        path=views["landing_page"].where(index == 0, onward),
        referrer=views["visit_referrer"].where(index == 0),
        visit_events=views["visit_views"],
        visit_length_ms=20_000 * (views["visit_views"] - 1),
        visit_before_ms=0,
        kind="view",
        has_address_field=True,
    )
