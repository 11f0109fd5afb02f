"""Requests by crawlers and AI companies, and requests for paths that were not found."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import check_column_names, check_limit, list_by_names, remove_by_name
from rainlytics_nb.model.dimensions import DIMENSIONS, Dimension, DimensionLevel
from rainlytics_nb.model.measures import VISITS, Measure, Unit
from rainlytics_nb.model.tables import IS_PERSON_OR_BOT, TableSpec
from rainlytics_nb.model.user_agents import get_ai_company, identify_crawler
from rainlytics_nb.results.metadata import require_metadata, update_result
from rainlytics_nb.sql.expressions import build_case

type _Labels = tuple[str, ...] | None

_IS_BOT = "exclusion_reason = 'bot'"
REQUESTS = Measure("requests", "Requests", "Requests made, whatever the answer.", lower_is_better=None)
BOT_PAGES = Measure("pages", "Pages", "Pages that a bot was served.", f"{_IS_BOT} AND is_page", lower_is_better=None)
VISITS_REFERRED = replace(
    VISITS,
    name="visits_referred",
    label="Visits referred",
    description="People's visits that began with a link in an AI company's assistant.",
    predicate="is_visit_start AND exclusion_reason IS NULL AND channel = 'AI assistants'",
)
PAGES_PER_VISIT = Measure(
    "pages_per_visit",
    "Pages per visit referred",
    "Pages that an AI company took for each visit that it sent.",
    unit=Unit.RATIO,
    formula=lambda values: values["pages"] / pd.Series(values["visits_referred"]).replace(0, float("nan")).to_numpy(),
    lower_is_better=True,
)
# Identifying a user agent is slow, and clients can send any number of distinct ones.
_MAX_IDENTIFIED_AGENTS = 2_000

_NOT_FOUND_KINDS = ("followed link", "no referrer", "crawler", "probe")
_PROBE_PATTERN = (
    r"(?i)/\.(?:env|git|svn|aws|ssh|vscode|ht|ds_store)|wp-(?:login|admin|config|includes)"
    r"|xmlrpc|phpmyadmin|phpinfo|phpunit|cgi-bin|/actuator|etc/passwd|\.\./"
)
# These paths count as probes only if the request has no referrer.
_UNLINKED_PROBE_PATTERN = (
    r"(?i)\.(?:php\d?|aspx?|jsp|cgi|sql|bak|old|ini|ya?ml|tar|gz)\z|/wp-|/(?:admin|backup|config|server-status)"
)


def query_crawlers(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    if "company" in list_by_names(by):
        check_column_names(context.scope.dimensions.values(), ["company"], "crawlers")
        return _query_ai_companies(context, remove_by_name(by, "company"), compare, limit)
    spec = QuerySpec(
        "crawlers",
        "Crawlers",
        (REQUESTS, BOT_PAGES),
        (_build_dimension("crawler", "bot_agent"), _build_dimension("kind", "'tool'")),
        TableSpec("responses"),
        _IS_BOT,
        required_fields=("cs_user_agent",),
        relabel=partial(_relabel_agents, _get_crawler_labels),
    )
    return run_query(context, spec.with_arguments(by, compare, limit))


def _query_ai_companies(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    assistant = _build_dimension("assistant", "CASE WHEN exclusion_reason IS NULL THEN visit_referrer END")
    spec = QuerySpec(
        "ai_companies",
        "AI companies",
        (BOT_PAGES, VISITS_REFERRED, PAGES_PER_VISIT),
        (_build_dimension("company", "bot_agent"), assistant),
        required_fields=("cs_user_agent", "cs_referer"),
        relabel=partial(_relabel_agents, _get_company_labels),
    )
    result = run_query(context.with_scope(include_bots=True), spec.with_arguments(by, compare, limit))
    dimension_columns = require_metadata(result).dimension_columns[:-1]
    return update_result(result, result.drop(columns="assistant"), dimension_columns=dimension_columns)


def _get_crawler_labels(agent: str | None, _kind: str | None) -> _Labels:
    return identify_crawler(agent)[:2] if agent else ("(others)", "tool")


def _get_company_labels(agent: str | None, referrer: str | None) -> _Labels:
    company = identify_crawler(agent).company if agent else referrer and get_ai_company(referrer)
    return (company, company) if company else None


def _relabel_agents(get_labels: Callable[[str | None, str | None], _Labels], table: pa.Table) -> pa.Table:
    """Map the last two dimensions of `table`, a user agent and one more, through `get_labels`, and sum equal rows.

    Rows with no labels are dropped, from the totals too. Every measure must be a count.
    """
    rows = table.filter(pc.invert(table["is_total"])).to_pandas()
    *_, agent, other = (name for name in table.column_names if name.startswith("dimension_"))
    measures = [name for name in table.column_names if name.startswith("measure_")]
    top_agents = rows.groupby(agent)[measures[0]].sum().nlargest(_MAX_IDENTIFIED_AGENTS).index
    rows[agent] = rows[agent].where(rows[agent].isin(top_agents))
    pairs = rows[[agent, other]].astype(object).where(rows[[agent, other]].notna(), None)
    row_labels = [get_labels(*pair) for pair in pairs.itertuples(index=False)]
    rows[agent] = [labels and labels[0] for labels in row_labels]
    rows[other] = [labels and labels[1] for labels in row_labels]
    rows = rows[rows[agent].notna()]
    keys = [name for name in table.column_names if name not in measures]
    merged = rows.groupby(keys, dropna=False, as_index=False)[measures].sum()
    totals = rows.groupby("period_index", as_index=False)[measures].sum().assign(is_total=True)
    combined = pd.concat([merged.astype(object), totals.astype(object)], ignore_index=True)
    combined = combined.reindex(columns=table.column_names)
    arrays = [pa.array(combined[field.name], field.type, from_pandas=True) for field in table.schema]
    return pa.table(arrays, table.column_names)


def query_not_found(context: QueryContext, by: By, compare: Compare, limit: int | None) -> pd.DataFrame:
    check_limit(limit)
    dialect, referrer = context.engine.dialect, "coalesce(referrer, linking_page)"
    is_unlinked_probe = f"{referrer} IS NULL AND {dialect.matches('path', _UNLINKED_PROBE_PATTERN)}"
    cases = [
        (f"{dialect.matches('path', _PROBE_PATTERN)} OR ({is_unlinked_probe})", "'probe'"),
        ("exclusion_reason IS NOT NULL", "'crawler'"),
        (f"{referrer} IS NULL", "'no referrer'"),
    ]
    kind = _build_dimension("kind", build_case(cases, "'followed link'"))
    splits = (DIMENSIONS["path"], _build_dimension("referrer", referrer), kind)
    predicate = f"status = 404 AND ({IS_PERSON_OR_BOT})"
    spec = QuerySpec("not_found", "Not found", (REQUESTS,), splits, TableSpec("responses"), predicate)
    result = run_query(context, spec.with_arguments(remove_by_name(by, "referrer"), compare))

    # Within each group, sort by kind before applying the limit.
    group_names = [column.name for column in require_metadata(result).dimension_columns[: -len(splits)]]
    group_ids = result.groupby(group_names, sort=False, dropna=False).ngroup() if group_names else 0
    order = pd.DataFrame({"group": group_ids, "kind": result["kind"].map(_NOT_FOUND_KINDS.index)})
    order = order.sort_values(["group", "kind"], kind="stable")
    rows = result.loc[order.groupby("group").head(limit or len(order)).index]
    rows.insert(list(rows.columns).index("requests"), "kind", rows.pop("kind"))
    return update_result(result, rows)


def _build_dimension(name: str, sql: str) -> Dimension:
    return Dimension(name, name.capitalize(), "", DimensionLevel.VISIT, sql, tables=("events", "responses"))
