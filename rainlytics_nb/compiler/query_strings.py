"""Parses beacon events, search terms and campaigns from a query string. The rest of it is discarded."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from urllib.parse import quote

from rainlytics_nb.compiler.classify import is_ignored_path
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.model.rules import MAX_EVENTS_PER_BEACON, REFUSED_BEACON, Rules
from rainlytics_nb.sql import CteBuilder, is_in, quote_literal
from rainlytics_nb.sql.builder import Lookup
from rainlytics_nb.sql.expressions import build_case, build_if, coalesce_false, extract_group, starts_with
from rainlytics_nb.urls import decode_text

CAMPAIGN_PARAMETERS = ("utm_source", "utm_medium", "utm_campaign")

#: A beacon event's fields in batch order (protocol 2), each with its parameter in protocol 1.
_EVENT_FIELDS = {"name": "e", "page": "p", "value": "n", "subject": "s", "message": "m"}
# The beacon escapes each field and then the batch, and CloudFront escapes the query string again.
_EVENT_SEPARATOR, _FIELD_SEPARATOR, _PERCENT = "%253B", "%252C", "%2525"
_BATCH_PREFIX = "v=2&b="
# Matches a batch exactly as the beacon script writes it.
_CANONICAL_BATCH = rf"\A{_BATCH_PREFIX}(?:[^%,;&+]|%25(?:3B|2C|25))+\z"
_NUMBER = r"\A[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\z"
_URL_PREFIX = "(?:[A-Za-z][A-Za-z0-9+.-]*:)?//"


def build_query_string_lookups(rules: Rules, settings: Settings) -> list[Lookup]:
    """Split a beacon into one part per event. Any other request has one part, and a second if it is a search.

    Beacons rarely repeat, but their fields do. So a beacon is split first, and each distinct field is decoded once.
    """
    return [
        Lookup(
            ("cs_uri_query", "is_beacon_request", "can_be_search", "on_ignored_path"),
            partial(_split_parts, rules=rules, settings=settings),
            ("part", "encoded_event", "search_term", *(f"raw_{name}" for name in CAMPAIGN_PARAMETERS)),
        ),
        Lookup(("encoded_event",), _split_fields, [f"encoded_{name}" for name in _EVENT_FIELDS]),
        Lookup(
            ("encoded_page",), partial(_parse_page, rules=rules, settings=settings), ("raw_page", "on_ignored_page")
        ),
        Lookup(("encoded_value",), partial(_parse_value, rules=rules), ("value", "has_value")),
        Lookup(
            ("encoded_name", "encoded_subject", "encoded_message", "search_term", "on_ignored_page"),
            partial(_parse_event, rules=rules),
            ("raw_beacon", "beacon_kind", "subject_text", "subject_kind", "link_host", "raw_message"),
        ),
    ]


def _split_parts(builder: CteBuilder, rules: Rules, settings: Settings) -> None:
    _parse_parameters(builder, rules, settings)
    separator = quote_literal(_EVENT_SEPARATOR)
    max_length = MAX_EVENTS_PER_BEACON * len(_EVENT_SEPARATOR)
    separators_length = f"length(batch) - length(replace(batch, {separator}, ''))"
    is_too_large = f"{build_if(f'length(batch) >= {max_length}', separators_length)} >= {max_length}"
    builder.add_columns("limited", accepted_batch=build_if(is_too_large, quote_literal(REFUSED_BEACON), "batch"))
    parts = f"{separator} || " * rules.beacon_request_parts + "accepted_batch"
    cases = [("batch IS NOT NULL", f"split({parts}, {separator})"), ("typed_term IS NOT NULL", "ARRAY['', '']")]
    builder.add_columns("arrays", encoded_events=build_case(cases, "ARRAY['']"))
    builder.unnest_array("parts", "encoded_events", "encoded_event", "part")
    has_name = f"encoded_event <> '' AND NOT {starts_with('encoded_event', _FIELD_SEPARATOR)}"
    is_search = "part = 2 AND batch IS NULL"
    is_valid = f"part = 1 OR ({has_name}) OR ({is_search})"
    builder.select_columns("valid_parts", "*", where=is_valid, search_term=build_if(is_search, "typed_term"))


def _parse_parameters(builder: CteBuilder, rules: Rules, settings: Settings) -> None:
    """Add `batch` (a beacon's events, in the canonical encoding), `typed_term` and the campaign parameters."""
    dialect = builder.dialect
    is_canonical = coalesce_false(dialect.matches("cs_uri_query", _CANONICAL_BATCH))
    builder.add_columns("canonical", is_canonical=build_if("is_beacon_request", is_canonical, "FALSE"))
    query = "'&' || replace(cs_uri_query, '+', ' ') || '&'"
    is_page_query = f"({rules.page_query_predicate}) AND NOT on_ignored_path"
    builder.add_columns(
        "queries",
        beacon_query=build_if("is_beacon_request AND NOT is_canonical", query),
        page_query=build_if(is_page_query, _unescape_parameter_name(query, settings.search_param)),
    )
    _add_parameters(builder, rules, 1, **{f"field_{name}": ("beacon_query", name) for name in _EVENT_FIELDS.values()})
    _add_parameters(
        builder,
        rules,
        2,
        protocol=("beacon_query", "v"),
        decoded_batch=("beacon_query", "b"),
        decoded_term=(build_if("can_be_search", "page_query"), settings.search_param),
        **{f"raw_{name}": ("page_query", name) for name in CAMPAIGN_PARAMETERS},
    )
    fields = (
        _replace_all(f"coalesce(field_{name}, '')", rules.single_event_escapes) for name in _EVENT_FIELDS.values()
    )
    events = build_case(
        [("protocol = '2'", "decoded_batch"), (rules.single_event_predicate, " || ',' || ".join(fields))]
    )
    encoded_events = _replace_all(events, {"%": _PERCENT, ",": _FIELD_SEPARATOR, ";": _EVENT_SEPARATOR})
    builder.add_columns(
        "batches",
        batch=build_if("is_canonical", _replace_all("cs_uri_query", {_BATCH_PREFIX: ""}), encoded_events),
        typed_term=build_if(f"{rules.normalize_search_term(dialect, 'decoded_term')} <> ''", "decoded_term"),
    )


def _add_parameters(builder: CteBuilder, rules: Rules, passes: int, **columns: tuple[str, str]) -> None:
    """Add the decoded first value of each (query string, parameter name). The query string starts and ends with `&`."""
    suffixes, values = {}, {}
    for column, (query, name) in columns.items():
        start, suffix = f"strpos({query}, {quote_literal(f'&{name}=')})", f"{column}_suffix"
        suffixes[suffix] = build_if(f"{start} > 0", f"substr({query}, {start} + {len(name) + 2})")
        end = f"strpos({suffix}, '&')"
        values[column] = build_if(f"{end} > 1", f"substr({suffix}, 1, {end} - 1)")
    builder.add_columns("parameters", **suffixes)
    rules.add_decoded_columns(builder, passes, **values)


def _unescape_parameter_name(query: str, name: str) -> str:
    """Replace a name such as `filter[q]`, as a browser and then CloudFront may escape it, with `name` itself."""
    escaped = quote(decode_text(name), safe="")
    spellings = (decode_text(name), escaped, quote(escaped))
    return _replace_all(query, {f"&{spelling}=": f"&{name}=" for spelling in spellings if spelling != name})


def _replace_all(text: str, replacements: Mapping[str, str]) -> str:
    for old, new in replacements.items():
        text = f"replace({text}, {quote_literal(old)}, {quote_literal(new)})"
    return text


def _split_fields(builder: CteBuilder) -> None:
    padding = quote_literal(_FIELD_SEPARATOR * 4)  # Keeps every index in range.
    builder.add_columns("split", event_fields=f"split(encoded_event || {padding}, {quote_literal(_FIELD_SEPARATOR)})")
    fields = {f"encoded_{name}": f"nullif(event_fields[{index}], '')" for index, name in enumerate(_EVENT_FIELDS, 1)}
    builder.add_columns("fields", **fields)


def _decode_fields(builder: CteBuilder, rules: Rules, *names: str) -> None:
    columns = {f"decoded_{name}": _replace_all(f"encoded_{name}", {_PERCENT: "%"}) for name in names}
    rules.add_decoded_columns(builder, 1, **columns)


def _parse_page(builder: CteBuilder, rules: Rules, settings: Settings) -> None:
    _decode_fields(builder, rules, "page")
    rules.add_beacon_page(builder, "decoded_page")
    builder.add_columns("pages", raw_page=rules.normalize_text(builder.dialect, "page_path"))
    is_ignored = is_ignored_path(builder.dialect, "raw_page", settings)
    builder.add_columns("ignored_pages", on_ignored_page=build_if("raw_page IS NOT NULL", is_ignored))


def _parse_value(builder: CteBuilder, rules: Rules) -> None:
    _decode_fields(builder, rules, "value")
    is_number = builder.dialect.matches("decoded_value", _NUMBER)
    builder.add_columns("numbers", parsed_value=build_if(is_number, "try_cast(decoded_value AS double)"))
    # The limit is far below the largest double, so that no sum can overflow.
    value = build_if("abs(parsed_value) < 1e290", "parsed_value")
    builder.add_columns("amounts", value=value, has_value="decoded_value IS NOT NULL")


def _parse_event(builder: CteBuilder, rules: Rules) -> None:
    dialect = builder.dialect
    _decode_fields(builder, rules, "name", "subject", "message")
    names_by_kind = defaultdict(list)
    for name, kind in {**rules.event_kinds, REFUSED_BEACON: "passive"}.items():
        names_by_kind[kind].append(name)
    kind_cases = [(is_in("decoded_name", names), quote_literal(kind)) for kind, names in names_by_kind.items()]
    builder.add_columns("kinds", beacon_kind=build_case([("decoded_name IS NULL", "NULL"), *kind_cases], "'custom'"))
    is_link = "beacon_kind IN ('outbound', 'download')"
    link_path = extract_group("decoded_subject", rf"\A(?:{_URL_PREFIX}[^/?#]*)?([^?#]*)")
    rules.add_decoded_columns(builder, 1, link_path=build_if(is_link, link_path))
    has_host = dialect.matches("decoded_subject", rf"\A{_URL_PREFIX}")
    # Nothing that was sent from an ignored page is kept but the event's name and value.
    is_ignored = coalesce_false("on_ignored_page")
    subject_cases = [
        (is_ignored, "NULL"),
        ("decoded_name IS NULL OR beacon_kind = 'search'", "'term'"),
        (is_link, "'link'"),
    ]
    builder.add_columns(
        "events",
        raw_beacon="decoded_name",
        subject_text=build_case([("decoded_name IS NULL", "search_term"), (is_link, "link_path")], "decoded_subject"),
        subject_kind=build_case(subject_cases, "'other'"),
        link_host=build_if(f"{is_link} AND {has_host}", rules.extract_host("decoded_subject")),
        raw_message=build_if(f"NOT {is_ignored}", "decoded_message"),
    )
