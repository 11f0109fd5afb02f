"""Rainlytics' rollups in plain Python, as a reference implementation. It shares no code with the package."""

import math
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from urllib.parse import unquote_plus

from tests.logs import CHROME, GOOGLEBOT, IPHONE, encode_uri_component, make_beacon, make_request, to_epoch_ms

HOUR = 3_600_000
VITALS = ("cls", "fcp", "lcp", "ttfb")
ERRORS = ("error", "rejection")
BROWSERS = {
    "edg(e|a|ios)?/": "Edge",
    "(opr|opera|opios)/|opera(%20| )mini/": "Opera",
    "samsungbrowser/": "Samsung Internet",
    "(firefox|fxios)/": "Firefox",
    "(chrome|crios|chromium)/": "Chrome family",
    "safari/": "Safari family",
}
DEVICES = {
    "ipad|tablet|kindle|silk/|playbook": "Tablet",
    "mobile|iphone|ipod|windows(%20| )phone|blackberry|bb10": "Mobile",
    "android": "Tablet",
    "windows(%20| )nt|macintosh|x11|cros|linux": "Desktop",
}


def decode_twice(text):
    return unquote_plus(unquote_plus(text))


class ParsedRecord:
    def __init__(self, record):
        self.timestamp = int(record["timestamp(ms)"])
        self.host, self.method, self.stem = record["x-host-header"], record["cs-method"], record["cs-uri-stem"]
        self.query, self.status, self.type = record["cs-uri-query"], int(record["sc-status"]), record["sc-content-type"]
        self.referrer, self.result, self.country = (
            record[field] for field in ("cs(Referer)", "x-edge-result-type", "c-country")
        )
        self.address, self.agent = self.sender = record["c-ip"], record["cs(User-Agent)"]
        self.path = decode_twice(self.stem)
        self.is_pageview = self.method == "GET" and self.type.startswith("text/html") and self.status in (200, 304)

    def get_parameter(self, name):
        pairs = (pair.partition("=") for pair in self.query.split("&"))
        return next((value for key, _, value in pairs if key == name), "")

    def classify_agent(self, patterns):
        return next((name for pattern, name in patterns.items() if re.search(pattern, self.agent.lower())), "Other")

    def get_referrer_host(self):
        match = re.match(r"[a-z][a-z0-9+.-]*://(?:[^/@]*@)?([a-z0-9.-]+)(?::\d*)?(?:[/?]|$)", self.referrer, re.I)
        return match[1] if match else ""

    def get_events(self):
        """Return the beacon events, each as [name, page, value, subject, message]."""
        version = decode_twice(self.get_parameter("v"))
        if self.method != "GET" or not version:
            return []
        fields = ",".join(unquote_plus(self.get_parameter(name)) for name in "epnsm")
        packed = decode_twice(self.get_parameter("b")) if version == "2" else fields
        events = [[*map(unquote_plus, event.split(",")), "", "", "", ""][:5] for event in packed.split(";")]
        return [event for event in events if event[0]]


def rank_counts(counts):
    return sorted(((*key, count) for key, count in counts.items()), key=lambda row: (-row[-1], *row[:-1]))


@dataclass
class Rollups:
    records: list
    start: int
    end: int
    include_bots: bool = False
    bot_agents: tuple = ()
    host: str | None = None
    countries: tuple = ()
    rendered_only: bool = False
    beacon_path: str = "/_rainlytics"

    def get_rows(self, paths=()):
        rows = [row for row in map(ParsedRecord, self.records) if self.start <= row.timestamp < self.end]
        rendering_senders = {
            row.sender
            for row in rows
            if row.address != "-"
            and (
                row.stem.startswith(self.beacon_path) or re.search(r"\.(css|js|mjs|woff2?|ttf|otf)$", row.stem.lower())
            )
        }
        bot_words = ["bot", "crawl", "spider", "slurp", *map(str.lower, self.bot_agents)]
        return [
            row
            for row in rows
            if (self.include_bots or not any(word in row.agent.lower() for word in bot_words))
            and self.host in (None, row.host)
            and (not self.countries or row.country in self.countries)
            and (not paths or row.path.startswith(tuple(paths)))
            and (not self.rendered_only or row.sender in rendering_senders)
        ]

    def get_views(self, paths=()):
        return [row for row in self.get_rows(paths) if row.is_pageview]

    def get_events(self):
        return [(row, *event) for row in self.get_rows([self.beacon_path]) for event in row.get_events()]

    def count_pageviews(self, paths):
        return rank_counts(Counter((row.path,) for row in self.get_views(paths)))

    def count_visitors(self, paths):
        return len({row.sender for row in self.get_views(paths) if row.address != "-"})

    def count_referrers(self, paths):
        referred = [row for row in self.get_views(paths) if row.referrer != "-" and row.get_referrer_host() != row.host]
        return rank_counts(Counter((row.get_referrer_host(),) for row in referred))

    def count_browsers(self, paths):
        return rank_counts(
            Counter((row.classify_agent(BROWSERS), row.classify_agent(DEVICES)) for row in self.get_views(paths))
        )

    def count_status_codes(self, paths):
        return rank_counts(
            Counter((row.status,) for row in self.get_rows(paths) if not row.stem.startswith("/_rainlytics"))
        )

    def compute_cache_hit_ratio(self, paths):
        results = Counter(row.result for row in self.get_rows(paths))
        return results["Hit"] + results["RefreshHit"], results["Miss"]

    def count_searches(self, paths, param, statuses):
        searches, redirected = Counter(), Counter()
        for row in self.get_rows(paths):
            if row.method == "GET" and (term := decode_twice(row.get_parameter(param))):
                key = (term, next(filter(row.path.startswith, paths))) if len(paths) > 1 else (term,)
                searches[key] += 1
                redirected[key] += row.status in statuses
        return [(*row, redirected[row[:-1]]) for row in rank_counts(searches)]

    def count_beacon_events(self):
        by_sender_hour = Counter(
            (row.sender, row.timestamp // HOUR, page, name) for row, name, page, *_ in self.get_events()
        )
        counts = Counter()
        for (_, _, page, name), count in by_sender_hour.items():
            counts[page, name] += min(count, 60)
        return rank_counts(counts)

    def compute_beacon_totals(self):
        by_sender_hour, values_by_name = defaultdict(list), defaultdict(list)
        for row, name, _, value, *_ in self.get_events():
            if value and name not in (*VITALS, *ERRORS):
                by_sender_hour[row.sender, row.timestamp // HOUR, name].append((str(row.timestamp), value))
        for (*_, name), values in by_sender_hour.items():
            values_by_name[name] += [float(value) if is_number(value) else 0 for _, value in sorted(values)[:60]]
        return sorted(
            ((name, len(values), sum(values)) for name, values in values_by_name.items()),
            key=lambda row: (-row[2], row[0]),
        )

    def compute_web_vitals(self):
        samples = defaultdict(list)
        for _, name, _, value, *_ in self.get_events():
            if name in VITALS and is_number(value) and float(value) >= 0:
                samples[name].append(float(value))
        return sorted(
            (name, sorted(values)[math.ceil(0.75 * len(values)) - 1], len(values)) for name, values in samples.items()
        )

    def count_javascript_errors(self):
        return rank_counts(
            Counter((page, message) for _, name, page, _, _, message in self.get_events() if name in ERRORS)
        )

    def count_conversions(self, event=None, path=None, method=None, statuses=(), device=None):
        if event:
            goal_rows = [row for row, name, *_ in self.get_events() if name == event]
        else:
            goal_rows = [
                row
                for row in self.get_rows([path])
                if method in (None, row.method) and (not statuses or row.status in statuses)
            ]
        viewers = {
            row.sender
            for row in self.get_views()
            if row.address != "-" and device in (None, row.classify_agent(DEVICES))
        }
        return len(viewers & {row.sender for row in goal_rows}), len(viewers)


def is_number(text):
    return re.fullmatch(r"-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?", text)


AGENTS = [
    *(CHROME, CHROME, IPHONE, IPHONE, GOOGLEBOT, f"{CHROME} Edg/141.0", "curl/8.5.0", "-", "Uptime-Check/2"),
    "Mozilla/5.0 (Linux; Android 9; CUBOT P20) AppleWebKit/537.36 Chrome/99.0 Mobile Safari/537.36",
    "Mozilla/5.0 (Linux; Android 12; BRAVIA 4K) AppleWebKit/537.36 Chrome/99.0 Safari/537.36",
    "Microsoft Office/16.0",
    "Opera/9.80 (J2ME/MIDP; Opera Mini/9.80) Presto/2.5",
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
]
PATHS = [
    *(
        "/",
        "/_rainlytics-notes",
        "/",
        "/a",
        "/a/",
        "/A",
        "/c++/",
        "/c%2B%2B/",
        "/%E5%A5%BD/",
        "/50%25",
        "/u/ann@mail.example",
        "/favicon.ico",
    ),
    *("/docs/", "/docs/search", "/search", "/search/", "/thanks", "/thanksgiving", "/guide.pdf"),
]
REFERRERS = [
    *(None, None, "example.com", "www.example.com", "Example.com", "https://News.example:8443/x?y=1"),
    *("https://under_score.example/", "android-app://com.google.android.gm/", "https://me@www.google.com/"),
]
TERMS = ["wifi", "WiFi", "+wifi", "a+b", "a%2Bb", "%E9%9B%A8", "ann%40mail.example", "123456", "", "x=y"]
NAMES = ["route", "buy", "buy", "signup", "search", "engagement", "inp", *VITALS, *ERRORS, ""]
VALUES = ["", "", "0", "9", "10", "250", "-4995", "0.25", ".5", "1e2", "soon"]
# In JavaScript's number format. The cap orders other formats differently, which is documented.
FLOOD_VALUES = ["", "0", "9", "10", "250", "-4995", "-5", "0.25", "soon"]
MESSAGES = ["", "TypeError: x", "a,b;c 50% 1+1 é", "no user ann@mail.example"]


def generate_edge_case_traffic(seed, beacon_path):
    """Return records from 31 August to 2 September that cover the differences between the two rule sets."""
    rng = random.Random(seed)
    choose, records = rng.choice, []

    def make_event():
        return (
            choose(NAMES),
            choose(["/", "/a", "/%E5%A5%BD/", "/a?b=1", ""]),
            choose(VALUES),
            choose(["", "x"]),
            choose(MESSAGES),
        )

    def make_host_and_country():
        return {
            "host": choose(["example.com", "example.com", "www.example.com"]),
            "country": choose(["GB", "DE", "US", "-"]),
        }

    for index in range(200):
        client = {"agent": choose(AGENTS), "address": choose(["-", *(f"203.0.113.{last}" for last in range(20))])}
        timestamp, runs_scripts = to_epoch_ms("2026-08-31 20:00") + rng.randrange(34 * HOUR), rng.random() < 0.6
        for _ in range(rng.randrange(1, 16)):
            timestamp += choose([0, 1, 900, 5_000, 60_000, HOUR // 2])
            options, kind = {"timestamp": timestamp, **client, **make_host_and_country()}, rng.random()
            if runs_scripts and kind < 0.25:
                records.append(
                    make_beacon(
                        "", *(make_event() for _ in range(choose([1, 2, 5]))), beacon_path=beacon_path, **options
                    )
                )
            elif runs_scripts and kind < 0.35:
                query = "&".join(
                    f"{key}={encode_uri_component(field)}" for key, field in zip("epnsm", make_event(), strict=True)
                )
                path = f"{beacon_path}{choose(['', '', '/x'])}?v={choose(['1', '1', '3', ''])}&{query}"
                records.append(
                    make_request("", path, status=204, type="-", method=choose(["GET", "GET", "POST"]), **options)
                )
            elif runs_scripts and kind < 0.45:
                records.append(
                    make_request("", choose(["/app.JS", "/f.woff2", "/logo.png"]), type="text/plain", **options)
                )
            else:
                query = choose(
                    ["", "", f"?q={choose(TERMS)}", f"?page=2&term={choose(TERMS)}&q={choose(TERMS)}&q=later"]
                )
                response = {
                    "status": choose([200, 200, 200, 200, 304, 301, 302, 303, 404, 503, 0]),
                    "type": choose(
                        ["text/html", "text/html", "text/html; charset=utf-8", "-", "TEXT/HTML", "image/png"]
                    ),
                    "method": choose(["GET"] * 6 + ["POST", "HEAD"]),
                    "result": choose(["Hit", "RefreshHit", "Miss", "Error", "Redirect"]),
                }
                records.append(
                    make_request("", choose(PATHS) + query, referrer=choose(REFERRERS), **response, **options)
                )
        if index % 25 == 0 and client["address"] != "-":
            for _ in range(8):
                timestamp += choose([0, 1, 240_000])
                flood = [("buy", choose(["/", "/", "/", "/a"]), choose(FLOOD_VALUES)) for _ in range(25)]
                records.append(
                    make_beacon(
                        "",
                        *flood,
                        ("lcp", "/", 7),
                        timestamp=timestamp,
                        beacon_path=beacon_path,
                        **client,
                        **make_host_and_country(),
                    )
                )
    return records
