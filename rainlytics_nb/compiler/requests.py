"""The first stage: parses log records into scrubbed requests, with a row for each part of a request.

The input has `object`, `request`, `timestamp_ms` and FIELDS. The output is safe to store: it has no IP address,
cookie, query string or person's user agent. A column named `raw_...` is text that has yet to be scrubbed.
"""

from rainlytics_nb.compiler import classify
from rainlytics_nb.compiler.masks import HIDDEN, TextKind
from rainlytics_nb.compiler.query_strings import CAMPAIGN_PARAMETERS, build_query_string_lookups
from rainlytics_nb.compiler.scrub import build_scrub_stage, build_text_digest
from rainlytics_nb.compiler.visitors import build_visitor_lookup
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.model.fields import FIELD_COLUMNS, FIELDS
from rainlytics_nb.model.rules import Rules, build_normalized_host
from rainlytics_nb.sql import CteBuilder, Dialect, quote_literal
from rainlytics_nb.sql.builder import ColumnMap, Lookup
from rainlytics_nb.sql.expressions import build_case, build_if, coalesce_false, extract_group, matches_host

#: The SQL type of each output column.
REQUEST_COLUMNS = {
    **dict.fromkeys(("time_ms", "object", "request", "visitor"), "bigint"),
    **dict.fromkeys(("part", "hidden_term_hash"), "integer"),
    **{column.name: column.type for column in FIELD_COLUMNS},
    **dict.fromkeys(("path", "path_kind", "referrer", "referrer_channel", "linking_page"), "varchar"),
    **dict.fromkeys(("client", "browser", "os", "device", "bot_agent", *CAMPAIGN_PARAMETERS), "varchar"),
    **dict.fromkeys(("beacon", "beacon_kind", "page", "subject", "message"), "varchar"),
    **dict.fromkeys(("rainlytics_category", "event_relevance"), "varchar"),
    **dict.fromkeys(("is_ignored", "has_address_field", "has_value", "from_own_page"), "boolean"),
    "from_untrusted_proxy": "boolean",
    "value": "double",
}
#: Every text that a client controls. `subject` is the first of `term`, `link_target` and `other_subject`.
_SCRUBBED_COLUMNS: dict[str, TextKind] = {
    **dict.fromkeys(("host", "path", "page", "referrer", "linking_page", "link_target"), "url"),
    **dict.fromkeys((*CAMPAIGN_PARAMETERS, "beacon", "message", "bot_agent"), "text"),
    "term": "term",
    "other_subject": "subject",
}


def add_requests(builder: CteBuilder, rules: Rules, settings: Settings, salt: str) -> None:
    for lookup in build_request_lookups(builder.dialect, rules, settings, salt):
        lookup.add_steps(builder)
    builder.select_columns("requests", **{name: f"CAST({name} AS {type_})" for name, type_ in REQUEST_COLUMNS.items()})


def build_request_lookups(dialect: Dialect, rules: Rules, settings: Settings, salt: str) -> list[Lookup | ColumnMap]:
    """Return the whole stage. Each lookup reads log fields and the outputs of earlier lookups."""
    return [
        *_build_field_lookups(dialect, rules),
        _build_path_lookup(rules, settings),
        *_build_referrer_lookups(dialect, rules, settings),
        classify.build_channel_lookup(dialect, settings),
        classify.build_client_lookup(rules, settings),
        build_visitor_lookup(rules, settings, salt),
        _build_linking_page_lookup(rules),
        classify.RAINLYTICS_CATEGORY_LOOKUP,
        classify.build_purpose_lookup(rules),
        *build_query_string_lookups(rules, settings),
        _build_raw_subject_lookup(dialect, rules, settings),
        classify.build_ignored_lookup(dialect, settings),
        classify.EVENT_RELEVANCE_LOOKUP,
        build_scrub_stage(dialect, rules, settings.ignore_paths, salt, _SCRUBBED_COLUMNS),
        _build_subject_lookup(dialect, rules, salt),
    ]


def _build_field_lookups(dialect: Dialect, rules: Rules) -> list[Lookup]:
    """Compute the `column` of each field, grouping the fields by `cardinality`."""
    unique_keys, unique_columns = ["timestamp_ms"], {"time_ms": "timestamp_ms"}
    shared_keys, shared_columns = [], dict(classify.RESPONSE_FLAGS)
    lookups = []
    for field in FIELDS.values():
        if not field.column:
            continue
        name, _, sql, _ = field.column
        name = f"raw_{name}" if name in _SCRUBBED_COLUMNS else name
        column = {name: sql if isinstance(sql, str) else sql(dialect, rules)}
        if field.cardinality == "unique":
            unique_keys.append(field.name)
            unique_columns |= column
        elif field.cardinality == "low":
            shared_keys.append(field.name)
            shared_columns |= column
        else:
            lookups.append(Lookup.from_columns([field.name], **column))
    return [
        Lookup.from_columns(unique_keys, **unique_columns)._replace(has_unique_keys=True),
        *lookups,
        Lookup.from_columns(shared_keys, **shared_columns),
    ]


def _build_path_lookup(rules: Rules, settings: Settings) -> Lookup:
    def add_steps(builder: CteBuilder) -> None:
        rules.add_decoded_columns(builder, 2, decoded_path="cs_uri_stem")
        builder.add_columns("paths", raw_path=rules.normalize_text(builder.dialect, "decoded_path"))
        builder.add_columns("path_kinds", **classify.classify_path(builder.dialect, rules, settings))

    return Lookup(("cs_uri_stem",), add_steps, ("raw_path", "path_kind", "on_search_path", "on_ignored_path"))


def _build_referrer_lookups(dialect: Dialect, rules: Rules, settings: Settings) -> list[Lookup]:
    is_own_host = _is_own_host(dialect, rules, "referring_host", settings)
    is_internal = f"({is_own_host} OR {rules.internal_referrer_predicate})"
    return [
        Lookup.from_columns(("cs_referer",), referring_host=rules.extract_host("cs_referer")),
        Lookup.from_columns(
            ("referring_host", "raw_host", "path_kind"),
            raw_referrer=build_if(f"NOT {is_internal}", "referring_host"),
            from_own_page=coalesce_false(f"referring_host IS NOT NULL AND {is_internal}"),
        ),
    ]


def _build_linking_page_lookup(rules: Rules) -> Lookup:
    """For a 404, keep the path of an internal referrer. Of any other referrer, only the host is stored."""

    def add_steps(builder: CteBuilder) -> None:
        path = extract_group("cs_referer", r"\A[A-Za-z]+://[^/?#]*(/[^?#]*)")
        is_required = "is_not_found AND raw_referrer IS NULL"
        rules.add_decoded_columns(builder, 2, raw_linking_page=build_if(is_required, path))

    return Lookup(("cs_referer", "raw_referrer", "is_not_found"), add_steps, ("raw_linking_page",))


def _build_raw_subject_lookup(dialect: Dialect, rules: Rules, settings: Settings) -> Lookup:
    """Split subjects by how they are scrubbed. A link's path follows its host, unless that is one of the site's."""
    link_path = "coalesce(subject_text, '/')"
    is_internal = _is_own_host(dialect, rules, "link_host", settings)
    link = build_case([("link_host IS NULL", "subject_text"), (is_internal, link_path)], f"link_host || {link_path}")
    return Lookup.from_columns(
        ("subject_text", "subject_kind", "link_host", "raw_host"),
        raw_term=build_if("subject_kind = 'term'", "subject_text"),
        raw_link_target=build_if("subject_kind = 'link'", link),
        raw_other_subject=build_if("subject_kind = 'other'", "subject_text"),
    )


def _build_subject_lookup(dialect: Dialect, rules: Rules, salt: str) -> Lookup:
    """Add `subject`, and 16 keyed bits of a hidden term, which tell a repeated search from a different one."""
    raw_term = rules.normalize_search_term(dialect, rules.normalize_text(dialect, "raw_term"))
    term_hash = dialect.from_hex(f"substr({build_text_digest(dialect, salt, raw_term)}, 1, 4)")
    return Lookup.from_columns(
        ("raw_term", "term", "link_target", "other_subject"),
        subject=f"coalesce(nullif({rules.normalize_search_term(dialect, 'term')}, ''), link_target, other_subject)",
        hidden_term_hash=build_if(f"term = {quote_literal(HIDDEN)}", term_hash),
    )


def _is_own_host(dialect: Dialect, rules: Rules, host: str, settings: Settings) -> str:
    site_host = rules.normalize_host(dialect, host)
    is_listed = matches_host(build_normalized_host(dialect, host), settings.own_hosts)
    return f"{site_host} = coalesce(raw_host, '-') OR {matches_host(site_host, settings.hosts)} OR {is_listed}"
