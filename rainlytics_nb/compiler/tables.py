"""Combines the stages that turn scrubbed requests into the table that a query reads."""

from rainlytics_nb.compiler.classify import add_classification
from rainlytics_nb.compiler.events import CLIENT_COLUMNS, add_events
from rainlytics_nb.compiler.visits import add_visits
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.model.fields import FIELD_COLUMNS
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.model.tables import IS_PERSON, IS_PERSON_OR_BOT, TableSpec
from rainlytics_nb.sql import CteBuilder
from rainlytics_nb.sql.expressions import build_and, build_case, build_if, build_or, coalesce_false

_RESPONSE_COLUMNS = ("time_ms", *CLIENT_COLUMNS, "path", "path_kind", "referrer")


def add_table(
    builder: CteBuilder, table: TableSpec, rules: Rules, settings: Settings, sender_predicate: str = "TRUE"
) -> None:
    """Add the steps of `table`. Requests that fail `sender_predicate` may be omitted, but still classify pages."""
    is_counted = IS_PERSON_OR_BOT if table.include_bots else IS_PERSON
    field_columns = [column.name for column in FIELD_COLUMNS if table.name in column.tables]
    add_classification(builder, rules, settings)
    if table.name == "events":
        is_event = "request_kind IS NOT NULL" if table.include_passive else "request_kind <> 'passive'"
        is_requested = f"part = 1 AND request_kind IS NULL AND {build_or(table.request_predicates)}"
        predicate = build_and([is_counted, build_or([is_event, is_requested]), sender_predicate])
        add_events(builder, rules, field_columns, predicate)
        add_visits(builder, rules, field_columns)
    elif table.include_categories:
        # Only `reconcile` reads this table, and it needs a field's column only to split or filter by it.
        field_columns = [name for name in field_columns if name in DIMENSIONS]
        predicate = build_and(["part = 1 OR request_kind = 'view'", sender_predicate])
        add_events(builder, rules, field_columns, predicate, is_counted)
        _add_request_categories(builder, field_columns, is_counted)
    else:
        columns = (*_RESPONSE_COLUMNS, *field_columns, "linking_page", "is_page", "from_untrusted_proxy")
        builder.select_columns("responses", *columns, where="part = 1", is_beacon=rules.is_beacon_sql)


def _add_request_categories(builder: CteBuilder, field_columns: list[str], is_counted: str) -> None:
    is_view = coalesce_false(f"({is_counted}) AND event_kind = 'view'")
    cases = [
        (f"NOT {coalesce_false(is_counted)}", "exclusion_reason"),
        ("is_page AND NOT from_beacon", build_if(is_view, "'view'", "'repeat'")),
        ("path_kind = 'beacon'", "'beacon'"),
        (coalesce_false("status BETWEEN 200 AND 299 OR status = 304"), "'asset'"),
    ]
    columns = (*_RESPONSE_COLUMNS, *field_columns, "part", "from_beacon", "rainlytics_category")
    builder.select_columns("categories", *columns, is_view=is_view, request_category=build_case(cases, "'error'"))
