"""Every panel, and its position in the dashboard and the report.

To add a helper to both, define its `PanelSpec` and list it in `DASHBOARD_TABS` and `REPORT_SECTIONS`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from rainlytics_nb.panels import calls
from rainlytics_nb.panels.calls import call_compared, call_explore, call_helper, call_ranked
from rainlytics_nb.panels.format import HEADLINE_MEASURES
from rainlytics_nb.panels.spec import NO_VIEWS_TEXT, Call, Labels, PanelSpec, SectionSpec
from rainlytics_nb.site import Site

_NO_BEACONS_TEXT = "The logs hold no beacon events of this kind for this period."
_NO_VITALS_TEXT = "The logs hold no web vitals for this period."
_NO_REQUESTS_TEXT = "The logs hold no requests for this period."
_EVENT_COLUMNS = ("events", "visitors")
_MAX_MOVERS = 5


def _define_dimension(name: str, title: str, dimension: str) -> PanelSpec:
    """Rank the values of `dimension`. A campaign parameter's panel excludes the visits that lack it."""
    is_campaign = dimension.startswith("utm_")
    empty_text = f"No visit in this period had a {dimension}." if is_campaign else NO_VIEWS_TEXT
    return PanelSpec(name, title, call_explore(dimension, drop_missing=is_campaign), empty_text=empty_text)


def _define_ranking(helper: str, title: str, columns: tuple[str, ...], empty_text: str, **fields: Any) -> PanelSpec:
    """Rank the rows of a helper that takes `compare` and `limit`."""
    return PanelSpec(helper, title, call_ranked(helper), columns, empty_text=empty_text, **fields)


def _define_plot(name: str, title: str, call: Callable[..., Call], **fields: Any) -> PanelSpec:
    return PanelSpec(name, title, call, chart="plot", **fields)


def _make_compact(panel: PanelSpec) -> PanelSpec:
    """Count and display only the ranking column, in a third of the width."""
    return replace(panel, columns=panel.columns[:1], width="third")


def _get_path_filter(labels: Labels) -> Labels:
    return {"path": labels["path"]} if str(labels.get("path")).startswith("/") else {}


def _get_cause_filter(labels: Labels) -> Labels:
    return {labels["dimension"]: labels["value"]} if "dimension" in labels else {}


# Panels in both outputs.

HEADLINES = PanelSpec(
    "headlines",
    "Overview",
    calls.call_overview,
    HEADLINE_MEASURES,
    "cards",
    empty_text=f"{NO_VIEWS_TEXT} The Data tab shows what the requests were.",
)
TREND = _define_plot(
    "trend",
    "Trend",
    calls.call_trend,
    empty_text="This figure is zero or unknown all through.",
    plot_height=200,
    fallback=call_compared("trend"),  # Summaries may be stored by day and not by hour.
)
PAGES = PanelSpec("pages", "Top pages", calls.call_pages, ("views", "visitors"), width="wide", is_rollup=True)
LANDING_PAGES = PanelSpec("landing_pages", "Landing pages", call_explore("landing_page"), ("visits", "bounce_percent"))
EXIT_PAGES = PanelSpec("exit_pages", "Exit pages", call_explore("exit_page"), ("visits",))
CHANNELS = _define_dimension("channels", "Channels", "channel")
REFERRERS = PanelSpec(
    "referrers", "Referrers", calls.call_referrers, empty_text="No visit came from another site in this period."
)
CAMPAIGNS = _define_dimension("campaigns", "Campaigns", "utm_campaign")
CAMPAIGN_SOURCES = _define_dimension("campaign_sources", "Campaign sources", "utm_source")
COUNTRIES = _define_dimension("countries", "Countries", "country")
BROWSERS = _define_dimension("browsers", "Browsers", "browser")
SYSTEMS = _define_dimension("systems", "Operating systems", "os")
DEVICES = _define_dimension("devices", "Devices", "device")
GOALS = PanelSpec(
    "goals",
    "Conversions",
    calls.call_goals,
    ("converted", "converted_percent", "conversions", "value"),
    width="wide",
    caption="A goal's conversion rate is the share of all visitors who met it.",
    is_rollup=True,
)
FUNNEL = PanelSpec(
    "funnel",
    "Funnel",
    calls.call_funnel,
    ("visits", "percent"),
    "steps",
    empty_text="No visit took the funnel's first step.",
)
BEACON_RANKING = PanelSpec(
    "beacon_ranking",
    "Events by page",
    calls.call_beacon_ranking,
    _EVENT_COLUMNS,
    label_columns=("event", "page"),
    label_separator="on ",
    width="wide",
    empty_text=_NO_BEACONS_TEXT,
    fallback=call_ranked("beacon_events"),
)
BEACON_TOTALS = _define_ranking(
    "beacon_totals", "Event values", ("total", "events"), "No custom event had a value in this period.", is_rollup=True
)
LINKS_OUT = _define_ranking(
    "links_out", "Links out", _EVENT_COLUMNS, "Nobody followed a link to another site in this period."
)
DOWNLOADS = _define_ranking("downloads", "Downloads", _EVENT_COLUMNS, "Nobody downloaded a file in this period.")
SEARCHES = _define_ranking(
    "searches",
    "Search terms",
    ("searches", "followed_by_page", "found_nothing"),
    "Nobody searched the site in this period.",
    width="wide",
    is_rollup=True,
)
WEB_VITALS = PanelSpec(
    "web_vitals",
    "Web vitals",
    call_compared("web_vitals"),
    ("p75", "samples"),
    "vitals",
    caption="Three quarters of page loads were at least this good. Ratings use web.dev's thresholds.",
    empty_text=_NO_VITALS_TEXT,
    is_rollup=True,
).bind(granularity=None)
SERVER_TIMES = PanelSpec(
    "server_times",
    "Server times",
    call_helper("server_times"),
    ("pages", "p50_ms", "p95_ms"),
    width="wide",
    empty_text=_NO_REQUESTS_TEXT,
)
CACHE = PanelSpec(
    "cache_hit_ratio",
    "Cache",
    call_compared("cache_hit_ratio"),
    ("hits", "misses"),
    "data",
    empty_text=_NO_REQUESTS_TEXT,
    is_rollup=True,
)
STATUS_CODES = _define_ranking(
    "status_codes", "Responses", ("responses",), _NO_REQUESTS_TEXT, label_columns=("status", "outcome"), is_rollup=True
)
JAVASCRIPT_ERRORS = _define_ranking(
    "javascript_errors",
    "JavaScript errors",
    ("errors", "visitors"),
    "No page reported an error.",
    label_columns=("message", "page"),
    label_separator="on ",
    width="wide",
    is_rollup=True,
)
CRAWLERS = _define_ranking(
    "crawlers",
    "Bots",
    ("requests", "pages"),
    "No bot made a request in this period.",
    caption="A bot's name is its own claim.",
)
AI_COMPANIES = PanelSpec(
    "ai_companies",
    "AI companies",
    call_ranked("crawlers", by="company"),
    ("pages", "visits_referred"),
    empty_text="No AI company crawled the site or sent a visit in this period.",
)
EXPLAIN = PanelSpec(
    "explain",
    "Biggest movers",
    partial(calls.call_explain, limit=_MAX_MOVERS),
    ("change", "previous", "current"),
    "steps",
    label_columns=("value", "dimension"),
    empty_text=None,
    get_row_filters=_get_cause_filter,
)
ANOMALIES = PanelSpec(
    "anomalies", "Unusual days", calls.call_anomalies, ("observed", "expected", "excess"), "steps", empty_text=None
)
RECONCILE = PanelSpec(
    "reconcile",
    "From requests to views",
    calls.call_reconcile,
    ("remaining", "change"),
    "steps",
    empty_text=_NO_REQUESTS_TEXT,
)

#: The panels above the tabs.
DASHBOARD_HEADER = (replace(HEADLINES, width="wide"), replace(TREND, title="", width="wide"))

#: The first tab reads only the table that the header reads, so opening the dashboard builds no other.
DASHBOARD_TABS: dict[str, tuple[PanelSpec, ...]] = {
    "Pages": (
        _make_compact(PAGES),
        replace(_make_compact(LANDING_PAGES), call=calls.call_visits("landing_page")),
        replace(_make_compact(EXIT_PAGES), call=calls.call_visits("exit_page")),
    ),
    "Sources": (
        *map(_make_compact, (CHANNELS, REFERRERS, CAMPAIGNS, CAMPAIGN_SOURCES)),
        _make_compact(_define_dimension("campaign_media", "Campaign media", "utm_medium")),
        _make_compact(_define_dimension("hosts", "Hosts", "host")),
    ),
    "Audience": (
        *map(_make_compact, (COUNTRIES, BROWSERS, SYSTEMS, DEVICES)),
        _define_plot("hours", "By weekday and hour", calls.call_hours, width="two-thirds"),
    ),
    "Goals": (
        PanelSpec(
            "conversions",
            "Conversions",
            calls.call_conversions,
            ("converted_percent", "converted", "conversions", "value"),
            "cards",
            width="wide",
        ),
        replace(GOALS, title="Goals", columns=("converted", "converted_percent"), width="half"),
        PanelSpec(
            "conversion_channels",
            "Conversions by channel",
            calls.call_conversions,
            ("converted_percent", "converted"),
            "steps",
            caption="Someone who came by two channels and converted is in both rows.",
        ).bind(by="channel"),
        _define_plot("conversion_trend", "Conversion rate", calls.call_conversion_trend, width="wide", plot_height=180),
        replace(FUNNEL, chart="plot").bind(compare=False),
        _define_plot(
            "compare_conversions", "Conversions compared", calls.call_compare_conversions, get_row_filters=lambda _: {}
        ),
    ),
    "Events": (
        _define_plot(
            "beacon_trend", "Beacon events", calls.call_beacon_trend, width="wide", empty_text=_NO_BEACONS_TEXT
        ),
        replace(BEACON_RANKING, width="half"),
        BEACON_TOTALS,
    ),
    "Search": (
        replace(SEARCHES, columns=("searches", "found_nothing"), width="half"),
        _define_ranking(
            "refinements",
            "Searched, then searched again",
            (),
            "Nobody searched twice in a row in this period.",
            label_separator="→ ",
        ),
    ),
    "Content": (
        _define_plot("journeys", "Journeys", calls.call_journeys, width="wide"),
        PanelSpec(
            "content",
            "Pages worth a look",
            calls.call_content,
            ("views",),
            "steps",
            label_columns=("path", "category"),
            empty_text="No page stands out in this period.",
        ),
        _define_ranking(
            "reading_depth",
            "Reading depth",
            ("end_percent", "readings"),
            "No page sent engagement events.",
            chart="steps",
        ),
        LINKS_OUT,
        DOWNLOADS,
    ),
    "Speed": (
        replace(WEB_VITALS, chart="plot", caption="").bind(compare=False),
        replace(SERVER_TIMES, chart="plot", width="half"),
        _define_plot(
            "page_vitals",
            "Web vitals of the busiest pages",
            call_helper("web_vitals", by="path", limit=10),
            width="wide",
            empty_text=_NO_VITALS_TEXT,
        ),
        JAVASCRIPT_ERRORS,
    ),
    "Server": (
        STATUS_CODES,
        _define_ranking(
            "not_found",
            "Not found",
            ("requests",),
            "No request ended in “not found” in this period.",
            chart="steps",
            get_row_filters=_get_path_filter,
        ),
        replace(CACHE, title="Cache hit ratio", chart="plot", width="wide", plot_height=160),
    ),
    "Crawlers": (CRAWLERS, AI_COMPANIES),
    "Changes": (
        replace(EXPLAIN, title="", call=calls.call_explain_if_compared, chart="plot", width="wide"),
        replace(ANOMALIES, title="", chart="plot", width="wide"),
    ),
    "Data": (
        replace(RECONCILE, chart="waterfall"),
        PanelSpec("health", "Health of all the logs", call_helper("health"), chart="checks", empty_text=None),
    ),
}


def build_movers_panel(measure: str) -> PanelSpec:
    caption = f"{measure.capitalize()} that moved beyond the rest of the site. Rows can overlap."
    return replace(EXPLAIN, caption=caption).bind(measure=measure)


def build_unusual_days_panel(measure: str) -> PanelSpec:
    caption = f"{measure.capitalize()} outside the usual range for that weekday."
    return replace(ANOMALIES, caption=caption).bind(measure=measure)


def _build_change_panels(site: Site, measure: str) -> list[PanelSpec]:
    return [build_movers_panel(measure), build_unusual_days_panel(measure)]


def _build_funnel_panels(site: Site, measure: str) -> list[PanelSpec]:
    return [replace(FUNNEL, title=f"Funnel: {name}").bind(funnel=name) for name in site.saved.funnels]


def _define_rollup(name: str, title: str, call: Callable[..., Call], columns: tuple[str, ...]) -> PanelSpec:
    """Define a table that isn't displayed, but that Rainlytics' calendar report needs."""
    return PanelSpec(name, title, call, columns, "data", is_rollup=True)


# Panels in the report alone.

_NEXT_PAGES = PanelSpec(
    "next_pages",
    "Where people went next",
    call_compared("journeys"),
    ("views",),
    label_separator="→ ",
    width="wide",
    transform=calls.drop_exits,
)
_BROKEN_LINKS = PanelSpec(
    "broken_links",
    "Broken links",
    call_helper("not_found"),
    ("requests",),
    label_columns=("path", "referrer"),
    label_separator="from ",
    transform=calls.keep_followed_links,
)
_REFERRERS = replace(REFERRERS, transform=calls.rename_referrer_column)
_REFERRED_VIEWS = _define_rollup("referred_views", "Views by referrer", call_ranked("referrers"), ("visitors", "views"))
_BROWSERS_BY_DEVICE = _define_rollup("browsers_by_device", "Browsers by device", call_helper("browsers"), ("views",))
_ALL_EVENTS = _define_rollup("all_beacon_events", "All beacon events", call_helper("beacon_events"), _EVENT_COLUMNS)
_EVENT_VALUES = replace(BEACON_TOTALS, chart="data").bind(compare=False)

REPORT_SECTIONS = (
    SectionSpec("summary", "Summary", (HEADLINES,)),
    SectionSpec("trend", "Trend", (TREND,)),
    SectionSpec("changes", "What changed", (_build_change_panels,)),
    SectionSpec("pages", "Pages", (PAGES, LANDING_PAGES, EXIT_PAGES, _NEXT_PAGES)),
    SectionSpec("sources", "Sources", (CHANNELS, _REFERRERS, CAMPAIGNS, CAMPAIGN_SOURCES, _REFERRED_VIEWS)),
    SectionSpec("audience", "Audience", (COUNTRIES, BROWSERS, DEVICES, SYSTEMS, _BROWSERS_BY_DEVICE)),
    SectionSpec("goals", "Goals", (GOALS, _build_funnel_panels)),
    SectionSpec("events", "Beacon events", (BEACON_RANKING, LINKS_OUT, DOWNLOADS, _ALL_EVENTS, _EVENT_VALUES)),
    SectionSpec("searches", "Searches", (SEARCHES,)),
    SectionSpec("speed", "Speed", (WEB_VITALS, SERVER_TIMES, CACHE)),
    SectionSpec("server", "Responses and errors", (STATUS_CODES, _BROKEN_LINKS, JAVASCRIPT_ERRORS)),
    SectionSpec("crawlers", "Crawlers", (CRAWLERS.bind(compare=False), AI_COMPANIES.bind(compare=False))),
    SectionSpec("health", "Data health", (replace(RECONCILE, transform=calls.drop_unchanged_steps),)),
)
