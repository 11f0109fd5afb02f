"""The two rule sets. Each supplies the SQL and values in which they differ, so callers never test which is active."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from rainlytics_nb.model import user_agents
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.periods import DAY_MS
from rainlytics_nb.sql import CteBuilder, Dialect, GroupAggregates, is_in, quote_literal
from rainlytics_nb.sql.expressions import (
    build_and,
    build_case,
    build_if,
    build_or,
    contains,
    extract_group,
    matches_path,
    split_part,
    starts_with,
)

DEFAULT_BEACON_PATH = "/_rainlytics"
VISIT_GAP_MS = 30 * 60_000
MAX_EVENTS_PER_HOUR = 60
# Rainlytics splits a batch at 8,000 characters, which is fewer events than this.
MAX_EVENTS_PER_BEACON = 500
#: A larger beacon is replaced by one passive event with this name, so that `beacon_events` shows the rejection.
REFUSED_BEACON = f"(refused: over {MAX_EVENTS_PER_BEACON} events)"
#: The event kinds that start or extend a visit.
ACTIVITY_KINDS = ("view", "search", "download", "outbound", "custom")
ERROR_EVENTS = ("error", "rejection")
#: A search with one of these statuses led directly to a page. A 301 or 308 only corrects the URL.
TEMPORARY_REDIRECTS = (302, 303, 307)
DOWNLOAD_EXTENSIONS = (
    "pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|epub|mobi|csv"
    "|zip|gz|tgz|bz2|xz|zst|7z|rar|tar|dmg|pkg|exe|msi|deb|rpm|apk|iso"
    "|mp3|m4a|wav|flac|ogg|opus|aac|mp4|m4v|mov|avi|mkv|webm|wmv"
)
# Fetched by a browser that renders the page, and rarely by a script.
RENDERING_EXTENSIONS = "css|js|mjs|woff2?|ttf|otf"

_SCHEME, _USER_INFO, _HOST_END = "[A-Za-z][A-Za-z0-9+.-]*://", "(?:[^/?#]*@)?", r"(?::[0-9]*)?(?:[/?#]|%23|\z)"
_OUTER_WHITESPACE = "\\A[\\s\u00a0\u3000]+|[\\s\u00a0\u3000]+\\z"


class RateLimit(NamedTuple):
    """Limits a visitor to MAX_EVENTS_PER_HOUR rows that match `predicate` and have the same `keys`."""

    predicate: str
    keys: tuple[str, ...]
    #: If True, the limit applies to the rows that remain after the query's period and filters.
    after_filters: bool


def build_normalized_host(dialect: Dialect, host: str) -> str:
    """Convert `host` to lower case, and remove its port and leading `www.`."""
    return dialect.replaced(f"lower({host})", r"\A(?:www\.)+|\.?(?::[0-9]*)?\z", "")


class Rules:
    """The default rule set, `people`. `RainlyticsRules` overrides each member to match Rainlytics' command line."""

    name = "people"

    # Parsing: compiler/requests.py and compiler/query_strings.py.
    user_agent_decode_passes = 2
    #: The column of compiler/visitors.py that, with the user agent, identifies a visitor.
    visitor_address_column = "address_prefix"
    #: The `protocol` values that mean one event per beacon.
    single_event_predicate = "protocol = '1'"
    #: Escapes for that protocol's fields, so that an unescaped separator does not shift the later fields.
    single_event_escapes: Mapping[str, str] = frozendict({",": "%2C", ";": "%3B"})
    #: The number of rows that a beacon request has before its events.
    beacon_request_parts = 0
    #: The requests whose query string is read for a search term and a campaign.
    page_query_predicate = "NOT is_beacon_request"
    #: Requests whose referrer is internal on any host. A beacon's referrer is only the page that sent it.
    internal_referrer_predicate = "path_kind = 'beacon'"

    # Classification: compiler/classify.py.
    device_patterns: Sequence[tuple[str, str]] = user_agents.DEVICES
    #: The kind of each reserved event name. Any other name is a custom event.
    event_kinds: Mapping[str, str] = frozendict(
        {"route": "view", "search": "search", "outbound": "outbound", "download": "download"}
        | dict.fromkeys(("cls", "fcp", "inp", "lcp", "ttfb", *ERROR_EVENTS, "engagement"), "passive")
    )
    redirect_statuses: tuple[int, ...] = (301, 302, 303, 307, 308)
    #: The responses that can be a search.
    search_candidate_predicate = "coalesce(is_html, TRUE) OR status BETWEEN 300 AND 399"
    #: A response without a content type can be a page. A single-page app serves HTML even for a missing icon.
    page_predicate = "path_kind NOT IN ('beacon', 'icon') AND coalesce(is_html, path_has_html, path_kind = 'page')"
    #: CASE branches for the `exclusion_reason` of a request that is not a duplicate.
    exclusion_cases: Sequence[tuple[str, str]] = (
        ("is_ignored", "'ignored'"),
        ("client = 'bot'", "'bot'"),
        ("client = 'unsure' AND beacon_count = 0", "'unsure'"),
    )
    #: CASE branches for the kind of a request that is not a beacon event. Part 2 of a request is its search.
    request_kind_cases: Sequence[tuple[str, str]] = (
        ("part > 1", build_if("is_page OR is_redirect", "'search'")),
        ("is_page", "'view'"),
        ("method = 'GET' AND status IN (200, 206) AND path_kind = 'file'", "'download'"),
    )

    # Tables: compiler/events.py, compiler/visits.py and compiler/tables.py.
    #: The events that the hourly limit removes from every measure.
    capped_predicate = "is_rate_limited"
    #: By kind, the milliseconds within which an identical event is a repeat.
    repeat_ms: Mapping[str, int] = frozendict(view=2_000, search=10_000, download=10_000)
    #: Every event of a visit gets the visit's first known country.
    country_sql = "coalesce(first_country, country)"
    is_beacon_sql = "path_kind = 'beacon'"

    # Queries.
    #: The dimensions whose filter values are compared without normalization.
    verbatim_dimensions: tuple[str, ...] = ()
    #: The dimensions whose filters also apply to a goal. Other filters only select the visitors.
    goal_filter_dimensions: tuple[str, ...] = ()
    #: The responses that the cache measures count.
    cache_predicate = "NOT is_beacon"
    #: The log fields that passive events require. The hourly limit is per visitor, so it needs the IP address.
    beacon_fields: tuple[str, ...] = ("c_ip", "cs_uri_query")
    #: None if the events table has already applied the limit.
    beacon_events_rate_limit: RateLimit | None = None
    beacon_totals_rate_limit = RateLimit("kind = 'custom' AND has_value", ("event",), after_filters=False)
    error_message_sql = "message"
    vitals: tuple[str, ...] = ("cls", "fcp", "inp", "lcp", "ttfb")
    #: The vitals that have a row even without samples.
    always_listed_vitals = vitals
    #: An LCP of 0 means that the browser measured nothing.
    vital_predicate = f"kind = 'passive' AND {is_in('event', vitals)} AND (value > 0 OR value = 0 AND event <> 'lcp')"

    def __init__(self, *, has_request_ids: bool = True) -> None:
        self._has_request_ids = has_request_ids

    def without_deduplication(self) -> Self:
        """Return these rules for logs without request ids, in which searching for duplicates only costs time."""
        return type(self)(has_request_ids=False)

    def add_decoded_columns(self, builder: CteBuilder, passes: int, **columns: str) -> None:
        """Add `columns`, percent-decoded `passes` times. Each pass is a step, so that no expression is repeated."""
        for remaining_passes in range(passes, 0, -1):
            inputs = {f"{name}_{remaining_passes}": self._prepare_for_decoding(sql) for name, sql in columns.items()}
            builder.add_columns("encoded", **inputs)
            columns = dict(zip(columns, map(builder.dialect.decoded, inputs), strict=True))
        builder.add_columns("decoded", **columns)

    def _prepare_for_decoding(self, text: str) -> str:
        return text

    def add_beacon_page(self, builder: CteBuilder, url: str) -> None:
        """Add `page_path`: the path in a beacon event's page `url`, written as that page's view is."""
        has_suffix = build_or(contains(url, separator) for separator in "?#")
        path = build_if(has_suffix, split_part(split_part(url, "?", 1), "#", 1), url)
        self.add_decoded_columns(builder, 1, page_path=path)

    def normalize_host(self, dialect: Dialect, host: str) -> str:
        return build_normalized_host(dialect, host)

    def normalize_search_term(self, dialect: Dialect, term: str) -> str:
        return f"lower({dialect.replaced(term, _OUTER_WHITESPACE, '')})"

    def extract_host(self, url: str) -> str:
        """Select the host in `url`, without its user name or port."""
        labels = r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)"
        with_scheme = extract_group(url, rf"\A(?:{_SCHEME}|//){_USER_INFO}({labels}*)\.?{_HOST_END}")
        without_scheme = extract_group(url, rf"\A({labels}+){_HOST_END}")
        return f"lower(coalesce({with_scheme}, {without_scheme}))"

    def normalize_text(self, dialect: Dialect, text: str) -> str:
        return dialect.normalize_unicode(text)

    def build_stored_text(self, dialect: Dialect, text: str, masked: str, digest: str) -> str:
        """Select what is stored for `text`. `masked` is NULL unless it has private parts, and `digest` is keyed."""
        return f"coalesce({masked}, {self.normalize_text(dialect, text)})"

    def build_html_predicate(self, content_type: str) -> str:
        return build_or(starts_with(f"lower({content_type})", html) for html in ("text/html", "application/xhtml+xml"))

    def build_beacon_path_predicate(self, beacon_path: str) -> str:
        path = beacon_path.rstrip("/")
        return build_or(matches_path("raw_path", spelling) for spelling in (path, f"{path}/"))

    def classify_client(self, dialect: Dialect, is_configured_bot: str) -> str:
        """Classify `agent` as 'bot', 'browser' or 'unsure'."""
        crawlers = user_agents.get_crawler_patterns()
        without_model = dialect.replaced("lower_agent", user_agents.PHONE_MODEL, "")
        has_bot_word = dialect.matches(without_model, user_agents.BOT_WORDS)
        has_browser_format = dialect.matches("agent", user_agents.BROWSER_FORMAT)
        cases = [
            ("agent IS NULL", "'browser'"),
            (build_or(["agent = '-'", has_bot_word, is_configured_bot]), "'bot'"),
            (
                f"{has_browser_format} AND NOT {dialect.matches('lower_agent', user_agents.CRAWLER_HINTS)}",
                build_if(dialect.matches("agent", crawlers.browser_like), "'bot'", "'browser'"),
            ),
            (dialect.matches("agent", crawlers.complete), "'bot'"),
            (has_browser_format, "'browser'"),
        ]
        return build_case(cases, "'unsure'")

    def build_context_aggregates(self, dialect: Dialect) -> list[GroupAggregates]:
        """Return the aggregates that the classification stage reads. None spans more than a UTC day."""
        utc_day, utc_second = (dialect.quotient("time_ms", length_ms) for length_ms in (DAY_MS, 1000))
        has_id = "request_id_hash IS NOT NULL"
        is_unsure_beacon = "client = 'unsure' AND beacon IS NOT NULL AND visitor IS NOT NULL"
        has_type = "status = 200 AND (is_html OR (NOT is_html AND path_kind = 'page'))"
        duplicates = GroupAggregates(("request_id_hash", utc_second), {"first_object": ("min", "object")}, has_id)
        return [
            *[duplicates] * self._has_request_ids,
            GroupAggregates(("visitor", utc_day), {"beacon_count": ("count", "1")}, is_unsure_beacon),
            GroupAggregates(("host", "path", utc_day), {"path_has_html": ("bool_or", "is_html")}, has_type),
        ]

    def build_duplicate_predicate(self, first_object: str) -> str:
        """Test whether a request is a duplicate, given the first log object that contains its id."""
        return f"object > {first_object}" if self._has_request_ids else "FALSE"

    def build_goal_request_predicate(self, goal: Goal) -> str | None:
        """Return the predicate for a `goal` that any request can meet, or None if it needs an event or a page view."""
        return _match_request(goal, matches_path("path", goal.path)) if goal.path and goal.is_request else None

    def get_search_sections(self, search_paths: Sequence[str]) -> Sequence[str]:
        """Return the paths by which `searches()` is split."""
        return ()


class RainlyticsRules(Rules):
    """Counts as Rainlytics' command line does. docs/rainlytics-rules.md explains each difference."""

    name = "rainlytics"

    user_agent_decode_passes = 0
    visitor_address_column = "address"
    single_event_predicate = "protocol IS NOT NULL"
    single_event_escapes = frozendict()
    # A beacon request can also be a page view.
    beacon_request_parts = 1
    page_query_predicate = "TRUE"
    internal_referrer_predicate = "FALSE"

    device_patterns = user_agents.RAINLYTICS_DEVICES
    event_kinds = frozendict.fromkeys(("cls", "fcp", "lcp", "ttfb", *ERROR_EVENTS), "passive")
    redirect_statuses = TEMPORARY_REDIRECTS
    search_candidate_predicate = "TRUE"
    page_predicate = "is_html"
    exclusion_cases = (("is_ignored", "'ignored'"), ("client = 'bot'", "'bot'"))
    request_kind_cases = (("part > 1", "'search'"), ("is_page", "'view'"))

    capped_predicate = "FALSE"
    repeat_ms = frozendict()
    country_sql = "country"
    # Rainlytics excludes its default path even if `beacon_path` differs.
    is_beacon_sql = starts_with("path", DEFAULT_BEACON_PATH)

    verbatim_dimensions = ("host", "referrer", "subject")
    goal_filter_dimensions = ("host", "country")
    cache_predicate = "TRUE"
    beacon_fields = ("cs_uri_query",)
    beacon_events_rate_limit = RateLimit("from_beacon", ("path", "event"), after_filters=True)
    beacon_totals_rate_limit = Rules.beacon_totals_rate_limit._replace(after_filters=True)
    error_message_sql = "coalesce(message, '')"
    vitals = ("cls", "fcp", "lcp", "ttfb")
    always_listed_vitals = ()
    vital_predicate = f"kind = 'passive' AND {is_in('event', vitals)} AND value >= 0"

    def _prepare_for_decoding(self, text: str) -> str:
        return f"replace({text}, '+', ' ')"

    def add_beacon_page(self, builder: CteBuilder, url: str) -> None:
        builder.add_columns("page_path", page_path=f"coalesce({url}, '')")

    def normalize_host(self, dialect: Dialect, host: str) -> str:
        return host

    def normalize_search_term(self, dialect: Dialect, term: str) -> str:
        return term

    def extract_host(self, url: str) -> str:
        # Rainlytics uses Athena's url_extract_host, which returns an empty string for a URL that it cannot parse.
        host = extract_group(url, rf"\A{_SCHEME}{_USER_INFO}([A-Za-z0-9.-]+){_HOST_END}")
        return build_if(f"{url} <> '-'", f"coalesce({host}, '')")

    def normalize_text(self, dialect: Dialect, text: str) -> str:
        return text

    def build_stored_text(self, dialect: Dialect, text: str, masked: str, digest: str) -> str:
        # Rainlytics counts each distinct text separately, so texts with the same mask must stay distinct.
        return build_if(f"{masked} IS NULL", text, f"{masked} || ' #' || lower(substr({digest}, 1, 12))")

    def build_html_predicate(self, content_type: str) -> str:
        return starts_with(content_type, "text/html")

    def build_beacon_path_predicate(self, beacon_path: str) -> str:
        return starts_with("cs_uri_stem", beacon_path)

    def classify_client(self, dialect: Dialect, is_configured_bot: str) -> str:
        return build_if("is_rainlytics_bot", "'bot'", "'browser'")

    def build_context_aggregates(self, dialect: Dialect) -> list[GroupAggregates]:
        return []

    def build_duplicate_predicate(self, first_object: str) -> str:
        return "FALSE"

    def build_goal_request_predicate(self, goal: Goal) -> str | None:
        if goal.event or not goal.path:
            return None
        return _match_request(goal, starts_with("path", goal.path.removesuffix("*")))

    def get_search_sections(self, search_paths: Sequence[str]) -> Sequence[str]:
        return search_paths if len(search_paths) > 1 else ()


def _match_request(goal: Goal, path_predicate: str) -> str:
    method = [f"method = {quote_literal(goal.method)}"] if goal.method else []
    status = [is_in("status", goal.statuses)] if goal.statuses else []  # type: ignore[arg-type]
    return build_and([path_predicate, *method, *status])


PEOPLE_RULES = Rules()
RULES = frozendict({rules.name: rules for rules in (PEOPLE_RULES, RainlyticsRules())})
