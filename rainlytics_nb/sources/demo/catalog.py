"""The demo's static data: the site of a fictional maker of garden weather stations, and its visitors and bots."""

from io import StringIO
from urllib.parse import quote

import numpy as np
import pandas as pd

from rainlytics_nb.sources.demo.strings import encode_log_value, join_strings, map_strings

HOST = "www.example.com"
HTML = "text/html; charset=utf-8"
BEACON_PATH = "/_rainlytics"


def parse_table(text: str) -> pd.DataFrame:
    """Parse a table whose columns are separated by `|`."""
    return pd.read_csv(StringIO(text.strip()), sep=r"\s*\|\s*", engine="python", keep_default_na=False)


def parse_weights(text: str, names: pd.Index | None = None) -> pd.Series:
    """Parse `name=3 other=1` into weights indexed by name. Those of `names` that `text` omits get 0."""
    pairs = (pair.rsplit("=", 1) for pair in text.split())
    return pd.Series({name: float(weight) for name, weight in pairs}).reindex(names, fill_value=0)


# Each section's pages with their popularity. "broken" has the dead links that visitors follow.
PAGES = {
    "home": "/=1",
    "product": "/features/=9 /features/alerts/=4 /features/irrigation/=3 /compare/=3 /about/=2 /contact/=1",
    "pricing": "/pricing/=1",
    "blog": """/blog/=8 /blog/where-to-put-a-rain-gauge/=14 /blog/reading-a-barometer/=7 /blog/dew-point/=5
        /blog/first-frost-checklist/=12 /blog/watering-in-a-heatwave/=2 /blog/a-year-on-one-battery/=4
        /blog/how-tipping-buckets-work/=3 /blog/open-weather-data/=3 /blog/soil-moisture-myths/=2
        /blog/spiders-in-the-funnel/=2 /blog/cloud-atlas/=2 /blog/дождь-and-other-words-for-rain/=1""",
    "launch": "/blog/introducing-station-two/=1",
    "docs": """/docs/=12 /docs/quick-start/=14 /docs/mounting/=7 /docs/wifi/=8 /docs/calibration/=5
        /docs/api/=7 /docs/api/readings/=4 /docs/api/webhooks/=3 /docs/api/v1/=1 /docs/home-assistant/=9
        /docs/mqtt/=3 /docs/firmware/=3 /docs/export/=2 /docs/troubleshooting/=5""",
    "japanese": "/ja/はじめに/=3 /ja/料金/=2",
    "search": "/search/=1",
    "signup": "/signup/=1",
    "shop": "/shop/=1",
    "item": "/shop/station/=5 /shop/rain-gauge/=6 /shop/soil-probe/=3 /shop/mast-kit/=2",
    "checkout": "/checkout/=1",
    "thanks": "/thanks/=1",
    "broken": "/docs/setup/=6 /blog/rain-guage-placement/=3 /shop/wind-vane/=2 /pricing.html=1",
}
SECTIONS = pd.Index(list(PAGES))
MONTHLY_GROWTH = parse_weights("""/blog/first-frost-checklist/=2.6 /docs/home-assistant/=1.8
    /blog/watering-in-a-heatwave/=0.35 /docs/api/v1/=0.4""")
LATENCY_FACTORS = parse_weights("/blog/cloud-atlas/=2.4 /compare/=1.8 /shop/station/=1.6 /checkout/=1.4")
PRICES = parse_weights("/shop/station/=18900 /shop/rain-gauge/=5900 /shop/soil-probe/=3400 /shop/mast-kit/=2250")

# The weights of a visitor's next section, by current section.
TRANSITIONS = {
    "home": "exit=36 product=19 pricing=12 blog=7 docs=11 shop=12 search=3 signup=2",
    "product": "exit=40 product=14 pricing=18 shop=14 docs=6 signup=4 home=3",
    "pricing": "exit=40 item=24 signup=16 product=9 docs=5 broken=1",
    "blog": "exit=66 blog=13 home=6 product=5 item=5 search=2 broken=1",
    "launch": "exit=66 home=9 item=10 pricing=7 docs=5 signup=2",
    "docs": "exit=38 docs=45 search=9 pricing=3 signup=2 broken=1.5",
    "japanese": "exit=55 japanese=20 docs=13 shop=12",
    "search": "exit=20 docs=42 search=24 blog=9 item=5",
    "signup": "exit=55 docs=35 shop=10",
    "shop": "exit=24 item=70 pricing=6",
    "item": "exit=42 checkout=21 item=16 shop=9 docs=7",
    "checkout": "exit=36 thanks=52 shop=12",
    "thanks": "exit=75 docs=25",
    "broken": "exit=65 home=20 search=15",
}

# Files other than pages. Every page loads the "shared" ones, which are in descending order of revalidation rate.
FILES = parse_table(f"""
kind     | path                        | type                      | size    | weight
shared   | /assets/site.4f1c9a.css     | text/css                  | 18400   | 1
shared   | /assets/app.b82e07.js       | text/javascript           | 61200   | 1
shared   | /assets/vendor.09d3c5.js    | text/javascript           | 142800  | 1
shared   | /assets/beacon.7a61fe.js    | text/javascript           | 2100    | 1
shared   | /fonts/text-regular.woff2   | font/woff2                | 23600   | 1
shared   | /fonts/text-bold.woff2      | font/woff2                | 24300   | 1
shared   | /images/logo.svg            | image/svg+xml             | 3200    | 1
shared   | /images/icons.svg           | image/svg+xml             | 9700    | 1
shared   | /favicon.ico                | image/x-icon              | 4286    | 1
download | /files/station-manual.pdf   | application/pdf           | 4718592 | 5
download | /files/mounting-guide.pdf   | application/pdf           | 912400  | 3
download | /files/firmware-3.2.zip     | application/zip           | 2306867 | 3
feed     | /robots.txt                 | text/plain                | 112     | 5
feed     | /sitemap.xml                | application/xml           | 8800    | 2
feed     | /feed.xml                   | application/rss+xml       | 31500   | 3
probe    | /wp-login.php               | {HTML}                    | 1900    | 8
probe    | /.env                       | {HTML}                    | 1900    | 6
probe    | /.git/config                | {HTML}                    | 1900    | 4
probe    | /xmlrpc.php                 | {HTML}                    | 1900    | 4
probe    | /phpmyadmin/index.php       | {HTML}                    | 1900    | 2
beacon   | {BEACON_PATH}               | -                         | 0       | 1
""")
PHOTO_COUNT = 40

# `retry` is the next term of a visitor who searches again.
SEARCHES = parse_table("""
term           | weight | results | retry
wifi           | 14     | 9       | wifi 5ghz
calibrate      | 11     | 6       | rain gauge drift
battery        | 10     | 7       | battery life
home assistant | 9      | 4       | mqtt
api key        | 7      | 5       | webhooks
mqtt           | 5      | 3       | home assistant
export csv     | 4      | 2       | api key
webhooks       | 3      | 3       | mqtt
battery life   | 3      | 4       | solar panel
rain gauge drift | 2    | 2       | calibrate
wifi 5ghz      | 2      | 1       | wifi
homekit        | 5      | 0       | home assistant
solar panel    | 4      | 0       | battery life
callibrate     | 2      | 0       | calibrate
雨量計          | 1      | 2       | calibrate
""")
OUTBOUND_LINKS = parse_weights("""https://github.com/example/station-firmware=6 https://forum.example.org/c/stations=4
    https://www.home-assistant.io/integrations/mqtt/=3 https://en.wikipedia.org/wiki/Rain_gauge=2
    https://status.example.net/?from=footer=1""")
SCRIPT_ERRORS = parse_table("""
event     | weight | message
error     | 9      | TypeError: Cannot read properties of null (reading 'dataset')
error     | 4      | ReferenceError: drawChart is not defined
error     | 2      | RangeError: Invalid time value
rejection | 6      | TypeError: Failed to fetch
rejection | 2      | AbortError: The operation was aborted.
""")

COUNTRIES = parse_table("""
code | weight | utc_offset | edge
US   | 38     | -6         | ORD58-P4
GB   | 14     | 1          | LHR61-P2
DE   | 10     | 2          | FRA56-P7
CA   | 5      | -4         | YTO50-P1
FR   | 4.5    | 2          | CDG52-P3
AU   | 4.5    | 10         | SYD62-P2
NL   | 4      | 2          | AMS58-P5
IN   | 4      | 5          | BOM78-P6
JP   | 3.5    | 9          | NRT57-P3
BR   | 2.5    | -3         | GRU3-P4
SE   | 2      | 2          | ARN56-P1
ES   | 2      | 2          | MAD56-P2
PL   | 1.5    | 2          | WAW51-P3
NZ   | 1.2    | 12         | AKL50-C2
SG   | 0.8    | 8          | SIN2-P2
ZA   | 0.5    | 2          | JNB50-C1
""")
COUNTRY_CODES = pd.Index(COUNTRIES.code)

# For each traffic source: its share of returning visitors, their relative purchase intent, and the landing sections.
TRAFFIC_SOURCES = parse_table("""
name       | returning | intent | landing
direct     | 0.68      | 1.15   | home=46 docs=26 blog=10 pricing=6 shop=6 product=5 broken=1
search     | 0.34      | 0.95   | blog=40 docs=27 home=15 product=8 item=6 pricing=3 broken=1
social     | 0.25      | 0.45   | blog=66 home=20 product=8 item=5 broken=1
assistant  | 0.2       | 1.5    | docs=42 product=20 blog=16 pricing=10 item=8 broken=4
webmail    | 0.6       | 1.4    | home=25 blog=30 item=25 docs=20
workplace  | 0.5       | 1.1    | docs=55 pricing=25 product=20
referral   | 0.25      | 1.1    | home=34 docs=28 blog=20 item=11 broken=7
newsletter | 0.85      | 1.7    | blog=60 item=25 product=15
advert     | 0.05      | 1.25   | product=45 item=40 pricing=15
launch     | 0.08      | 0.55   | launch=90 home=10
""").set_index("name")
_REFERRERS = {
    "direct": "-=1",
    "search": """www.google.com=58 www.google.co.uk=6 www.google.de=5 www.google.com.au=2 www.google.co.jp=1
        android-app://com.google.android.googlequicksearchbox=7 www.bing.com=9 duckduckgo.com=8
        www.ecosia.org=2 search.brave.com=2 search.yahoo.com=1""",
    "social": """www.reddit.com=30 t.co=12 l.facebook.com=14 www.youtube.com=16 www.linkedin.com=9 bsky.app=8
        news.ycombinator.com=4 android-app://com.reddit.frontpage=5""",
    "assistant": "chatgpt.com=60 www.perplexity.ai=15 claude.ai=12 gemini.google.com=10",
    "webmail": "mail.google.com=5 android-app://com.google.android.gm=3 outlook.live.com=2 mail.yahoo.com=1",
    "workplace": "teams.microsoft.com=4 app.slack.com=3 android-app://com.slack=2 www.notion.so=1",
    "referral": """github.com=9 forum.example.org/t/which-weather-station/4127=8 en.wikipedia.org=2
        reviews.example.net/best-rain-gauges=6 allotment.example/links=3 docs.google.com=1""",
    "newsletter": "-=3 mail.google.com=4 android-app://com.google.android.gm=2 outlook.live.com=1",
    "advert": "www.google.com=1",
    "launch": "news.ycombinator.com=58 -=14 www.reddit.com=12 t.co=7 bsky.app=5 lobste.rs=4",
}


def _build_referrer_url(location: str) -> str:
    url = location if "://" in location else f"https://{location}"
    return "-" if location == "-" else url if url.count("/") > 2 else f"{url}/"


REFERRERS = pd.concat(
    {name: parse_weights(text).rename(_build_referrer_url) for name, text in _REFERRERS.items()},
    names=["source", "url"],
).reset_index(name="weight")
NO_REFERRER = REFERRERS.url.tolist().index("-")

_WINDOWS, _MAC = "Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7"
_ANDROID, _IPHONE = "Linux; Android 10; K", "iPhone; CPU iPhone OS {ios} like Mac OS X"
_BLINK, _WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)", "AppleWebKit/605.1.15 (KHTML, like Gecko)"
_CHROME, _FIREFOX = _BLINK + " Chrome/{chrome}.0.0.0", "Gecko/20100101 Firefox/{chrome}.0"
_SAFARI = _WEBKIT + " Version/{safari}"
_BROWSERS = parse_table(f"""
weight | mobile | platform | engine
23  | 0 | {_WINDOWS} | {_CHROME} Safari/537.36
7   | 0 | {_WINDOWS} | {_CHROME} Safari/537.36 Edg/{{chrome}}.0.0.0
1   | 0 | {_WINDOWS} | {_CHROME} Safari/537.36 OPR/{{opera}}.0.0.0
4   | 0 | {_WINDOWS}; rv:{{chrome}}.0 | {_FIREFOX}
10  | 0 | {_MAC} | {_CHROME} Safari/537.36
7   | 0 | {_MAC} | {_SAFARI} Safari/605.1.15
2   | 0 | X11; Linux x86_64 | {_CHROME} Safari/537.36
2.5 | 0 | X11; Linux x86_64; rv:{{chrome}}.0 | {_FIREFOX}
0.7 | 0 | X11; CrOS x86_64 14541.0.0 | {_CHROME} Safari/537.36
18  | 1 | {_IPHONE} | {_SAFARI} Mobile/15E148 Safari/604.1
2.5 | 1 | {_IPHONE} | {_WEBKIT} CriOS/{{chrome}}.0.0.0 Mobile/15E148 Safari/604.1
16  | 1 | {_ANDROID} | {_CHROME} Mobile Safari/537.36
2.5 | 1 | {_ANDROID} | {_BLINK} SamsungBrowser/29.0 Chrome/{{chrome}}.0.0.0 Mobile Safari/537.36
2   | 1 | iPad; CPU OS {{ios}} like Mac OS X | {_SAFARI} Mobile/15E148 Safari/604.1
1.3 | 1 | {_ANDROID} | {_CHROME} Safari/537.36
""")
# Newest first. From Safari 26 on, the iOS version in the user agent is frozen.
_RELEASES = [
    {"chrome": 152 - age, "opera": 136 - age, "safari": safari, "ios": min(safari, "18.6").replace(".", "_")}
    for age, safari in enumerate(f"{major}.{minor}" for major in (26, 18, 17) for minor in range(6, -1, -1))
]
BROWSERS = pd.DataFrame(
    [
        (f"Mozilla/5.0 ({platform}) {engine}".format(**release), mobile, weight / (age + 1) ** 1.8)
        for weight, mobile, platform, engine in _BROWSERS.itertuples(index=False)
        for age, release in enumerate(_RELEASES)
    ]
    # The maker's own app. It matches no browser, so only its beacons identify it as a person.
    + [("GardenPanel/4.1 (iOS 18.6)", 1, 0.8)],
    columns=["agent", "mobile", "weight"],
)

_COMPATIBLE = "Mozilla/5.0 (compatible;"
_WEBKIT_COMPATIBLE = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible;"
# `target` is what each bot requests; "burst" is throttled. The last two are neither known bots nor browsers.
BOTS = parse_table(f"""
weight | country | target | agent
17  | US | pages  | {_COMPATIBLE} Googlebot/2.1; +http://www.google.com/bot.html)
9   | US | pages  | {_COMPATIBLE} bingbot/2.0; +http://www.bing.com/bingbot.htm)
2   | US | pages  | DuckDuckBot/1.1; (+http://duckduckgo.com/duckduckbot.html)
6   | FR | pages  | {_COMPATIBLE} AhrefsBot/7.0; +http://ahrefs.com/robot/)
11  | US | pages  | {_WEBKIT_COMPATIBLE} GPTBot/1.2; +https://openai.com/gptbot)
8   | US | pages  | {_WEBKIT_COMPATIBLE} ClaudeBot/1.0; +claudebot@anthropic.com)
2   | US | pages  | CCBot/2.0 (https://commoncrawl.org/faq/)
5   | SG | burst  | {_COMPATIBLE} Bytespider; spider-feedback@bytedance.com)
5   | US | pages  | {_WEBKIT_COMPATIBLE} ChatGPT-User/1.0; +https://openai.com/bot)
2   | US | pages  | {_WEBKIT_COMPATIBLE} OAI-SearchBot/1.0; +https://openai.com/searchbot)
3   | US | pages  | {_WEBKIT_COMPATIBLE} PerplexityBot/1.0; +https://perplexity.ai/perplexitybot)
9   | DE | home   | {_COMPATIBLE} UptimeRobot/2.0; http://www.uptimerobot.com/)
2   | US | pages  | facebookexternalhit/1.1 (+http://www.facebook.com/externalhit_uatext.php)
1.5 | US | pages  | Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)
1   | DE | pages  | Mozilla/5.0 (X11; Linux x86_64) {_BLINK} HeadlessChrome/148.0.0.0 Safari/537.36
2   | GB | pages  | curl/8.14.1
4   | NL | probe  | python-requests/2.32.4
3   | SG | probe  | Go-http-client/1.1
1   | BR | probe  | -
1.5 | GB | feed   | MorningDigest/2.3
1   | CA | pages  | ShelfReader/0.9 (offline copy)
""")
USER_AGENTS = pd.concat([BROWSERS.agent, BOTS.agent], ignore_index=True)


def build_resources(page_count: int) -> pd.DataFrame:
    """Return every requestable resource, including `page_count` working pages. A page's `kind` is its section."""
    listed = pd.concat({kind: parse_weights(text) for kind, text in PAGES.items()}, names=["kind", "path"])
    listed = listed.reset_index(name="weight")
    # A small site keeps the first page of every section, and a large one adds a long tail of reference pages.
    broken = listed[listed.kind == "broken"]
    working = listed.drop(broken.index).assign(rank=listed.groupby("kind").cumcount()).nsmallest(page_count, "rank")
    numbers = np.arange(1, page_count - len(working) + 1)
    tail = {"kind": "docs", "path": join_strings("/docs/codes/e", numbers, "/").to_pandas(), "weight": numbers**-0.5}
    pages = pd.concat([working.drop(columns="rank"), pd.DataFrame(tail), broken], ignore_index=True)

    rng = np.random.default_rng(0)  # The site does not depend on the traffic's seed.
    pages = pages.assign(
        type=HTML,
        size=rng.integers(9_000, 60_000, len(pages)),
        mean_scroll=rng.uniform(0.25, 0.85, len(pages)),
        growth=pages.path.map(MONTHLY_GROWTH).fillna(1),
        latency_factor=pages.path.map(LATENCY_FACTORS).fillna(1),
        price=pages.path.map(PRICES),
    )
    photos = pd.DataFrame({"path": [f"/images/photo-{number:02}.webp" for number in range(PHOTO_COUNT)]})
    photos = photos.assign(kind="photo", type="image/webp", size=rng.integers(15_000, 240_000, PHOTO_COUNT))
    resources = pd.concat([pages, photos, FILES], ignore_index=True).astype({"kind": "category"})
    paths = map_strings(resources.path, quote)
    return resources.assign(path=paths.to_pandas(), logged_path=map_strings(paths, encode_log_value).to_pandas())
