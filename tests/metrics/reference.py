"""A plain Python reference implementation of the metrics. It handles only the output of `generate_traffic`."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from statistics import mean

from tests.logs import CHROME, GOOGLEBOT, IPHONE, make_beacon, make_request, to_epoch_ms

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
CHANNELS = {None: "Direct", "www.example.com": "Direct", "www.google.de": "Organic search", "t.co": "Social"}
UNKNOWN_AGENT = "ReaderApp/2"


@dataclass
class Hit:
    client: tuple
    host: str
    timestamp: int
    name: str | None
    path: str
    value: int = 0
    referrer: str | None = None
    status: int = 200
    visit: Visit | None = None

    @property
    def is_view(self):
        return self.name in (None, "route")

    def to_record(self):
        options = {"agent": self.client[1], "host": self.host, "timestamp": self.timestamp}
        if self.name:
            return make_beacon(self.client[0], (self.name, self.path, self.value), **options)
        content_type = "-" if self.status == 304 else "text/html"
        return make_request(
            self.client[0], self.path, status=self.status, type=content_type, referrer=self.referrer, **options
        )


@dataclass
class Visit:
    hits: list = field(default_factory=list)

    @property
    def views(self):
        return [hit for hit in self.hits if hit.is_view]

    @property
    def channel(self):
        return CHANNELS[(self.views or self.hits)[0].referrer]


def generate_traffic(seed):
    """Return six days of hits, with gaps at and near every threshold. A client's timestamps are all distinct."""
    rng = random.Random(seed)
    gaps = [1, 1999, 2000, 2001, MINUTE, 10 * MINUTE, 30 * MINUTE - 1, 30 * MINUTE, 3 * HOUR, 20 * HOUR]
    hits = []
    for client in {
        (f"reader {rng.randrange(20)}", rng.choice([CHROME, CHROME, IPHONE, GOOGLEBOT, UNKNOWN_AGENT])): None
        for _ in range(30)
    }:
        timestamp = to_epoch_ms("2026-10-22 00:00") + rng.randrange(2 * DAY)
        pattern = rng.choice(["flood", "steady", *["mixed"] * 8])
        for _ in range({"flood": 200, "steady": 220, "mixed": rng.randrange(1, 25)}[pattern]):
            timestamp += {"flood": 9_000, "steady": 25 * MINUTE, "mixed": rng.choice(gaps)}[pattern]
            if timestamp >= to_epoch_ms("2026-10-28 00:00"):
                break
            host = "example.com" if pattern != "mixed" else rng.choice(["example.com"] * 4 + ["other.example"])
            name = {"flood": "buy", "steady": None, "mixed": rng.choice([None] * 6 + ["route", "buy", "lcp"])}[pattern]
            hit = Hit(
                client,
                host,
                timestamp,
                name,
                "/" if pattern == "flood" else rng.choice(["/", "/", "/a", "/b/"]),
                rng.randrange(99),
            )
            if name is None:
                hit.status = rng.choice([200, 200, 304] + [404] * (pattern == "mixed"))
                hit.referrer = rng.choice([*CHANNELS][: 4 if host == "example.com" else 1])
            hits.append(hit)
    rng.shuffle(hits)
    return hits


def get_counted_hits(hits):
    """Return the views and custom events that count, and set `visit` on each."""
    beacon_days = {(hit.client, hit.timestamp // DAY) for hit in hits if hit.name}
    event_counts, last_view_ms, open_visits, counted_hits = Counter(), {}, {}, []
    for hit in sorted(hits, key=lambda hit: hit.timestamp):
        if hit.client[1] == GOOGLEBOT or (
            hit.client[1] == UNKNOWN_AGENT and (hit.client, hit.timestamp // DAY) not in beacon_days
        ):
            continue
        key = hit.client, hit.path, hit.name, hit.timestamp // HOUR
        event_counts[key] += 1
        if hit.status == 404 or hit.name == "lcp" or (hit.name and event_counts[key] > 60):
            continue
        if hit.is_view:
            previous_view_ms, last_view_ms[hit.client, hit.host, hit.path] = (
                last_view_ms.get((hit.client, hit.host, hit.path), 0),
                hit.timestamp,
            )
            if hit.timestamp - previous_view_ms <= 2000:
                continue
        visit, start_day = open_visits.get((hit.client, hit.host), (None, None))
        if visit is None or hit.timestamp - visit.hits[-1].timestamp >= 30 * MINUTE:
            visit, start_day = Visit(), hit.timestamp // DAY
        elif hit.timestamp // DAY > max(start_day + 1, visit.hits[-1].timestamp // DAY):
            visit = Visit()
        open_visits[hit.client, hit.host] = visit, start_day
        visit.hits.append(hit)
        hit.visit = visit
        counted_hits.append(hit)
    return counted_hits


def get_local_day(hit, timezone):
    return datetime.fromtimestamp(hit.timestamp // 1000, timezone).date()


def compute_measures(hits, timezone):
    views = [hit for hit in hits if hit.is_view]
    visits = [hit.visit for hit in hits if hit is hit.visit.hits[0]]
    lengths = [(visit.hits[-1].timestamp - visit.hits[0].timestamp) / 1000 for visit in visits if len(visit.hits) > 1]
    return {
        "views": len(views),
        "visitors": len({hit.client for hit in views}),
        "visitor_days": len({(hit.client, get_local_day(hit, timezone)) for hit in views}),
        "visits": len(visits),
        "views_per_visit": mean(len(visit.views) for visit in visits) if visits else None,
        "bounce_percent": mean(100 * (len(visit.hits) == len(visit.views) == 1) for visit in visits)
        if visits
        else None,
        "visit_seconds": mean(lengths) if lengths else None,
        "custom_events": sum(not hit.is_view for hit in hits),
        "value": sum(hit.value for hit in hits if not hit.is_view),
    }


def group_hits(hits, key):
    groups = defaultdict(list)
    for hit in hits:
        groups[key(hit)].append(hit)
    return groups
