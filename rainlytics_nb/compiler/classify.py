"""Classifies requests: the client, the kind of path and event, and whether the request is counted.

The lookups need only one request, so the first stage runs them and stores their outputs. `add_classification` is the
second stage, which compares requests within a UTC day.
"""

from collections.abc import Iterable

from rainlytics_nb.compiler.masks import SESSION_ID
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.model import user_agents
from rainlytics_nb.model.channels import CHANNEL_HOSTS, DIRECT, REFERRAL, build_hosts_pattern
from rainlytics_nb.model.rules import DOWNLOAD_EXTENSIONS, RENDERING_EXTENSIONS, Rules, build_normalized_host
from rainlytics_nb.sql import CteBuilder, Dialect, is_in, quote_literal
from rainlytics_nb.sql.builder import Lookup
from rainlytics_nb.sql.expressions import (
    build_case,
    build_if,
    build_or,
    coalesce_false,
    contains,
    matches_host,
    matches_path,
)

#: Computed from the low-cardinality fields.
RESPONSE_FLAGS = {
    "is_not_found": coalesce_false("sc_status = '404'"),
    "is_rainlytics_page": coalesce_false(
        "cs_method = 'GET' AND sc_status IN ('200', '304') AND starts_with(sc_content_type, 'text/html')"
    ),
}
#: Whether Rainlytics' command line counts a page as a view or a bot's request. `reconcile` needs it under any rules.
RAINLYTICS_CATEGORY_LOOKUP = Lookup.from_columns(
    ("is_rainlytics_page", "is_rainlytics_bot"),
    rainlytics_category=build_if("is_rainlytics_page", build_if("is_rainlytics_bot", "'bot'", "'view'")),
)
#: Lets a table skip requests. An 'active' one may be an event, or evidence of a page's type or of a human client.
#: A 'passive' one is an event that affects no other event.
EVENT_RELEVANCE_LOOKUP = Lookup.from_columns(
    ("beacon_kind", "client", "part", "is_html", "path_kind"),
    event_relevance="""CASE WHEN beacon_kind = 'passive' AND client <> 'unsure' THEN 'passive'
  WHEN beacon_kind IS NOT NULL OR part > 1 OR coalesce(is_html, TRUE) OR path_kind IN ('page', 'file') THEN 'active'
  ELSE 'none' END""",
)


def add_classification(builder: CteBuilder, rules: Rules, settings: Settings) -> None:
    """Add `exclusion_reason`, NULL for a counted request, and `request_kind`, NULL unless it is an event."""
    builder.add_group_aggregates("context", *rules.build_context_aggregates(builder.dialect))
    builder.add_columns(
        "pages",
        exclusion_reason=build_case(
            [(rules.build_duplicate_predicate("first_object"), "'copy'"), *rules.exclusion_cases]
        ),
        is_page=coalesce_false(f"method = 'GET' AND status IN (200, 304) AND {rules.page_predicate}"),
        is_redirect=coalesce_false(is_in("status", sorted({*settings.redirect_statuses, *rules.redirect_statuses}))),
    )
    kind_cases = [("beacon IS NOT NULL", "beacon_kind"), *rules.request_kind_cases]
    builder.add_columns("classified", request_kind=build_case(kind_cases))


def classify_path(dialect: Dialect, rules: Rules, settings: Settings) -> dict[str, str]:
    """Return the columns that classify `raw_path`, which is not yet scrubbed."""

    def has_extension(extensions: str) -> str:
        return dialect.matches("lower(raw_path)", rf"\.(?:{extensions})\z")

    kind_cases = [
        (rules.build_beacon_path_predicate(settings.beacon_path), "'beacon'"),
        (dialect.matches("raw_path", r"/(?:favicon\.ico|apple-touch-icon[^/]*\.png)\z"), "'icon'"),
        (has_extension(RENDERING_EXTENSIONS), "'rendering'"),
        (has_extension(DOWNLOAD_EXTENSIONS), "'file'"),
        (f"{has_extension('html?|php')} OR NOT {has_extension('[^/]*')}", "'page'"),
    ]
    search_prefixes = [matches_path("raw_path", f"{path}*") for path in settings.search_paths]
    return {
        "path_kind": build_case(kind_cases, "'other'"),
        "on_search_path": build_or(search_prefixes or ["TRUE"]),
        "on_ignored_path": is_ignored_path(dialect, "raw_path", settings),
    }


def build_channel_lookup(dialect: Dialect, settings: Settings) -> Lookup:
    channels = [*settings.channels, *((channel, hosts.split()) for channel, hosts in CHANNEL_HOSTS.items())]
    cases = [("raw_referrer IS NULL", quote_literal(DIRECT))] + [
        (dialect.matches("lower(raw_referrer)", build_hosts_pattern(hosts)), quote_literal(channel))
        for channel, hosts in channels
        if hosts
    ]
    return Lookup.from_columns(("raw_referrer",), referrer_channel=build_case(cases, quote_literal(REFERRAL)))


def build_client_lookup(rules: Rules, settings: Settings) -> Lookup:
    def add_steps(builder: CteBuilder) -> None:
        dialect = builder.dialect

        def find_name(patterns: Iterable[tuple[str, str]]) -> str:
            cases = [(dialect.matches("lower_agent", pattern), quote_literal(name)) for name, pattern in patterns]
            return build_case([("agent IS NULL", "NULL"), *cases], "'Other'")

        is_configured_bot = build_or(contains("lower_agent", name.lower()) for name in settings.bot_agents)
        has_bot_word = dialect.matches("lower_agent", user_agents.BOT_WORDS)
        rules.add_decoded_columns(builder, rules.user_agent_decode_passes, agent="cs_user_agent")
        builder.add_columns("lower_case", lower_agent="lower(agent)")
        builder.add_columns("bot_words", is_rainlytics_bot=build_or(["agent IS NULL", has_bot_word, is_configured_bot]))
        builder.add_columns(
            "clients",
            client=rules.classify_client(dialect, is_configured_bot),
            browser=find_name(user_agents.BROWSERS),
            os=find_name(user_agents.OPERATING_SYSTEMS),
            device=find_name(rules.device_patterns),
        )
        # A user agent helps to identify a person, so only a bot's is stored.
        builder.add_columns("bots", raw_bot_agent=build_if("client = 'bot'", "agent"))

    outputs = ("agent", "client", "browser", "os", "device", "raw_bot_agent", "is_rainlytics_bot")
    return Lookup(("cs_user_agent",), add_steps, outputs)


def build_purpose_lookup(rules: Rules) -> Lookup:
    """Determine whether the query string can hold a beacon or a search."""
    return Lookup.from_columns(
        ("method", "status", "is_html", "path_kind", "on_search_path"),
        is_beacon_request=coalesce_false("method = 'GET' AND path_kind = 'beacon'"),
        can_be_search=coalesce_false(f"method = 'GET' AND on_search_path AND ({rules.search_candidate_predicate})"),
    )


def build_ignored_lookup(dialect: Dialect, settings: Settings) -> Lookup:
    """Apply the settings `ignore_addresses`, `ignore_paths` and `hosts`."""
    reasons = ["from_ignored_address", "coalesce(on_ignored_page, on_ignored_path)"]
    if settings.hosts:
        reasons.append(f"NOT {matches_host(build_normalized_host(dialect, 'raw_host'), settings.hosts)}")
    keys = ("from_ignored_address", "on_ignored_path", "on_ignored_page", "raw_host")
    return Lookup.from_columns(keys, is_ignored=coalesce_false(build_or(reasons)))


def is_ignored_path(dialect: Dialect, path: str, settings: Settings) -> str:
    normalized_path = dialect.replaced(dialect.normalize_unicode(path), SESSION_ID, "")
    return build_or(matches_path(normalized_path, pattern) for pattern in settings.ignore_paths)
