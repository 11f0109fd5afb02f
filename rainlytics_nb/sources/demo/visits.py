"""Generates the demo's visitors, and the page views of each visit."""

from dataclasses import dataclass
from urllib.parse import quote_plus

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from rainlytics_nb.periods import DAY_MS, HOUR_MS, SECOND_MS
from rainlytics_nb.sources.demo import catalog
from rainlytics_nb.sources.demo.catalog import BROWSERS, COUNTRIES, REFERRERS, SEARCHES, SECTIONS, TRAFFIC_SOURCES
from rainlytics_nb.sources.demo.sampling import sample_columns, sample_indices
from rainlytics_nb.sources.demo.strings import encode_log_value, join_strings, take_strings
from rainlytics_nb.sources.demo.timeline import COUNTRY_WEIGHTS_BY_UTC_HOUR, TrafficTimeline

_MAX_VIEWS_PER_VISIT = 14
_STATES = SECTIONS.append(pd.Index(["exit"]))
_TRANSITIONS = np.array([catalog.parse_weights(catalog.TRANSITIONS[name], _STATES) for name in SECTIONS])
_LANDING_WEIGHTS = np.array([catalog.parse_weights(text, SECTIONS) for text in TRAFFIC_SOURCES.landing])
_IS_PURCHASE_STEP = _STATES.isin(["signup", "item", "checkout"])
_SEARCH_QUERIES = [encode_log_value(f"q={quote_plus(term)}") for term in SEARCHES.term]
_RETRY_TERMS = pd.Index(SEARCHES.term).get_indexer(SEARCHES.retry)
_HEX_GROUPS = pa.array([f"{group:x}" for group in range(0x1000, 0x10000, 15)])


@dataclass(frozen=True)
class DemoContext:
    """The state that every stage of the generator shares. A row's `resource` is an index into `resources`."""

    rng: Generator
    timeline: TrafficTimeline
    resources: pd.DataFrame
    visits_per_day: float
    beacon_weight: float

    def find_resources(self, *kinds: str) -> np.ndarray:
        return np.flatnonzero(self.resources.kind.isin(kinds))

    def sample_resources(self, count: int, *kinds: str, uniformity: float = 0) -> np.ndarray:
        indices = self.find_resources(*kinds)
        return indices[sample_indices(self.rng, self.resources.weight.to_numpy()[indices] ** (1 - uniformity), count)]

    def get_resource_attribute(self, name: str, rows: pd.DataFrame) -> np.ndarray:
        return self.resources[name].to_numpy()[rows.resource]

    def add_server_errors(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Set a 5xx status on the `rows` in the outage, and on a small random share of the others."""
        is_in_outage = self.timeline.is_in_outage(rows.time.to_numpy(), rows.country.to_numpy())
        has_failed = is_in_outage | (self.rng.random(len(rows)) < 0.0015)
        statuses = self.rng.choice([502, 503, 503, 503, 504], len(rows))
        return rows.assign(status=np.where(has_failed, statuses, rows.status))


def get_internal_referrer(resource: pd.Series) -> pd.Series:
    """Return the referrer index of a page of the site. These indices follow those of the external REFERRERS."""
    return len(REFERRERS) + resource


def generate_views(context: DemoContext, hours: slice, visit_count: int) -> pd.DataFrame:
    """Return the page views of `visit_count` visits that start in `hours`, ordered by visit and step."""
    rng, visits = context.rng, _generate_visits(context, hours, visit_count)
    steps = _generate_steps(rng, visits)
    views = visits.take(steps.visit).reset_index(drop=True).assign(**steps)
    views["resource"] = _sample_pages(context, views)
    is_first, view_count = views.step == 0, len(views)

    mean_scroll = context.get_resource_attribute("mean_scroll", views)
    views["scroll"] = np.minimum(rng.beta(2.5 * mean_scroll, 2.5 * (1 - mean_scroll)) * 110 + 5, 100).astype(int)
    views["duration_ms"] = np.clip(rng.lognormal(2.3 + views.scroll / 45, 0.7), 3, 1200).astype(int) * SECOND_MS
    interval_ms = views.duration_ms + rng.integers(300, 1500, view_count)
    views["time"] += interval_ms.groupby(views.visit).cumsum() - interval_ms
    views["referrer"] = views.referrer.where(is_first, get_internal_referrer(views.resource.shift(fill_value=0)))

    is_search = views.section == "search"
    terms = sample_indices(rng, SEARCHES.weight, view_count)
    views["term"] = np.where(is_search & is_search.shift(fill_value=False), _RETRY_TERMS[np.roll(terms, 1)], terms)
    search_queries = take_strings(_SEARCH_QUERIES, views.term).to_pandas()
    views["query"] = views["query"].where(is_first, "-").mask(is_search, search_queries)

    is_within_docs = (views.section == "docs") & (views.section.shift() == "docs") & ~is_first
    views["is_route_change"] = is_within_docs & (rng.random(view_count) < 0.5)
    is_revalidated = views.has_warm_cache & ~is_search & (rng.random(view_count) < 0.3)
    views["status"] = np.select([views.section == "broken", is_revalidated], [404, 304], 200)
    views = context.add_server_errors(views)
    has_failed = views.status >= 500
    return views[has_failed.groupby(views.visit).cumsum() == has_failed].reset_index(drop=True)


def _generate_visits(context: DemoContext, hours: slice, count: int) -> pd.DataFrame:
    rng, timeline = context.rng, context.timeline
    hour, stream = np.divmod(sample_indices(rng, timeline.visit_weights[hours].ravel(), count), len(timeline.streams))
    time = timeline.hours[hours][hour] + rng.integers(HOUR_MS, size=count)
    country = sample_columns(rng, COUNTRY_WEIGHTS_BY_UTC_HOUR[time // HOUR_MS % 24])
    source = TRAFFIC_SOURCES.index.get_indexer(timeline.streams.source)[stream]
    referrer_weights = (TRAFFIC_SOURCES.index.to_numpy()[:, None] == REFERRERS.source.to_numpy()) * [REFERRERS.weight]

    # Returning visitors are ranked by frequency within their country: a few visit on most days, and most rarely.
    is_returning = rng.random(count) < TRAFFIC_SOURCES.returning.to_numpy()[source]
    rank = rng.pareto(2, count) * context.visits_per_day * COUNTRIES.weight.to_numpy()[country] / 100
    visitor = np.where(is_returning, rank.astype(int) * len(COUNTRIES) + country, rng.integers(2**62, size=count))
    cumulative_weights = BROWSERS.weight.cumsum().to_numpy()
    agent = cumulative_weights.searchsorted(_hash_ids(visitor, 0x9E3779B97F4A7C15) / 2**48 * cumulative_weights[-1])
    is_mobile = BROWSERS.mobile.to_numpy()[agent] == 1
    return pd.DataFrame(
        {
            "time": time,
            "address": _format_addresses(_hash_ids(visitor, 0xC2B2AE3D27D4EB4F)).to_pandas(),
            "agent": agent,
            "country": country,
            "referrer": sample_columns(rng, referrer_weights[source]),
            "query": timeline.streams["query"].array.take(stream),
            "source": source,
            "is_mobile": is_mobile,
            "intent": TRAFFIC_SOURCES.intent.to_numpy()[source] * np.where(is_mobile, 0.7, 1.15),
            "has_warm_cache": is_returning & (rng.random(count) < 0.65),
            "protocol": sample_indices(rng, [10, 4, 86], count),  # 0 means that the visitor blocks the beacon.
        }
    )


def _hash_ids(visitor_ids: np.ndarray, multiplier: int) -> np.ndarray:
    """Hash each id to 48 bits. A visitor's attributes derive from these, so no table of visitors is needed."""
    return ((visitor_ids.astype(np.uint64) + 1) * np.uint64(multiplier) >> 16).astype(np.int64)


def _format_addresses(hashes: np.ndarray) -> pa.Array:
    groups = [_HEX_GROUPS.take(hashes >> shift & 0xFFF) for shift in (0, 12, 24)]
    ipv6 = join_strings("2001:db8", *groups[:2], "", groups[2], separator=":")
    ipv4 = join_strings("198", 18 + (hashes >> 16 & 1), hashes >> 8 & 255, 1 + hashes % 254, separator=".")
    return pc.if_else(hashes >> 46 == 0, ipv6, ipv4)


def _generate_steps(rng: Generator, visits: pd.DataFrame) -> pd.DataFrame:
    """Return the section of each step of each visit, from a Markov chain that advances all visits together."""
    visit, intent = np.arange(len(visits)), visits.intent.to_numpy()[:, None]
    section = sample_columns(rng, _LANDING_WEIGHTS[visits.source])
    is_japanese = (visits.country == catalog.COUNTRY_CODES.get_loc("JP")) & (rng.random(len(visits)) < 0.5)
    section[is_japanese] = SECTIONS.get_loc("japanese")
    section_matrix = np.full((len(visits), _MAX_VIEWS_PER_VISIT), -1)
    for step in range(_MAX_VIEWS_PER_VISIT):
        section_matrix[visit, step] = section
        section = sample_columns(rng, _TRANSITIONS[section] * np.where(_IS_PURCHASE_STEP, intent[visit], 1))
        visit, section = visit[section < len(SECTIONS)], section[section < len(SECTIONS)]
    visit, steps = np.nonzero(section_matrix >= 0)
    sections = pd.Categorical.from_codes(section_matrix[visit, steps], SECTIONS)
    return pd.DataFrame({"visit": visit, "step": steps, "section": sections})


def _sample_pages(context: DemoContext, views: pd.DataFrame) -> np.ndarray:
    """Draw a page from each view's section, weighted by its popularity in that week."""
    pages = np.zeros(len(views), dtype=int)
    weight, growth = context.resources.weight.to_numpy(), context.resources.growth.to_numpy()
    pages_by_section = {section: context.find_resources(section) for section in SECTIONS}
    weeks_ago = np.minimum((context.timeline.end - views.time) // (7 * DAY_MS), 13)
    for (section, weeks), rows in views.groupby([views.section, weeks_ago]).indices.items():
        candidates = pages_by_section[section]
        weights = weight[candidates] * growth[candidates] ** (-weeks * 7 / 30)
        pages[rows] = candidates[sample_indices(context.rng, weights, len(rows))]
    return pages
