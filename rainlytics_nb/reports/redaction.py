"""Redacts the hosts of other sites that share the logs or rainlytics.toml, and text that no engine has scrubbed."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache

import pandas as pd

from rainlytics_nb.analysis.context import Compare
from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.compiler.masks import TextKind
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.duckdb.scrubber import scrub_texts
from rainlytics_nb.model.dimensions import DIMENSIONS, Filter
from rainlytics_nb.model.measures import Measure
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.results.metadata import require_metadata, update_result
from rainlytics_nb.site import Site
from rainlytics_nb.urls import is_host_match, normalize_host

_SUMMARY_TEXT_KINDS: dict[str, TextKind] = {"path": "url", "page": "url", "referrer": "url", "term": "term"}
_ROW_COUNT = Measure("rows", "", "")


class Redactor:
    """Replaces each redacted value with a numbered placeholder, so that distinct rows stay distinct."""

    def __init__(self, own_hosts: Collection[str], other_hosts: Collection[str], site: Site) -> None:
        ignore_paths = site.settings.ignore_paths
        self._scrub_text = cache(lambda text: scrub_texts([text], "text", ignore_paths)[0] if text else text)
        # Rainlytics stores its summaries unscrubbed.
        self._is_scrubbed = site.capabilities.supports_request_queries
        self._own_hosts = set(own_hosts)
        self._other_hosts = {host for host in other_hosts if "." in host} - self._own_hosts
        # Match own hosts too, longest first, so that blog.example.com is not read as example.com.
        hosts = "|".join(map(re.escape, sorted(self._own_hosts | self._other_hosts, key=len, reverse=True)))
        self._host_pattern = re.compile(rf"(?:www\.)?(?<![a-z0-9])(?:{hosts})(?![a-z0-9])", re.IGNORECASE)
        self._host_numbers: dict[str, int] = {}
        self._text_numbers: dict[str, int] = {}

    def redact_text(self, text: str) -> str:
        """Redact a filter, note or annotation."""
        return self._redact_hosts(self._scrub_text(text))

    def redact_result(self, result: pd.DataFrame) -> pd.DataFrame:
        """Redact the string columns, and the metadata that a chart displays."""
        metadata, rows = require_metadata(result), result.copy(deep=False)
        for name, dtype in rows.dtypes.items():
            if isinstance(dtype, pd.StringDtype):
                values = rows[name] if self._is_scrubbed else self._scrub_column(rows[name])
                rows[name] = values.map(self._redact_hosts, na_action="ignore").astype(dtype)
        annotations = tuple(replace(item, label=self.redact_text(item.label)) for item in metadata.annotations)
        filters = tuple(map(self.redact_text, metadata.filters))
        return update_result(result, rows, filters=filters, annotations=annotations)

    def _scrub_column(self, values: pd.Series) -> pd.Series:
        texts = values.dropna().unique().tolist()
        scrubbed_texts = scrub_texts(texts, _SUMMARY_TEXT_KINDS.get(str(values.name), "text"))
        return values.map(
            {
                text: text if scrubbed == text else f"{scrubbed} #{_assign_number(self._text_numbers, text)}"
                for text, scrubbed in zip(texts, scrubbed_texts, strict=True)
            }
        )

    def _redact_hosts(self, text: str) -> str:
        return self._host_pattern.sub(self._replace_host, text) if self._other_hosts else text

    def _replace_host(self, match: re.Match[str]) -> str:
        is_own = normalize_host(host := match[0]) in self._own_hosts
        return host if is_own else f"[other site {_assign_number(self._host_numbers, host)}]"


def _assign_number(numbers: dict[str, int], value: str) -> int:
    return numbers.setdefault(value, len(numbers) + 1)


def find_hosts(site: Site, compare: Compare) -> tuple[list[str], set[str]]:
    """Return the hosts that the report is about, with the most requests first, and all other known hosts."""
    host_filters = tuple(
        dimension_filter
        for dimension_filter in site.scope.filters
        if any(dimension.name == "host" for dimension in dimension_filter.dimension.base_dimensions)
    )
    all_responses = Selection(TableSpec("responses"), site.context.build_timeline(compare))
    logged_hosts = _query_hosts(site, all_responses)
    if host_filters:
        selection = replace(all_responses, table=TableSpec(include_bots=True), filters=host_filters)
        own_hosts = _query_hosts(site, selection) or _list_literal_hosts(host_filters)
    else:
        matched_hosts = (host for host in logged_hosts if is_host_match(host, site.settings.hosts))
        own_hosts = list(dict.fromkeys([*_list_domains(site.settings.hosts), *matched_hosts]))
        own_hosts = own_hosts or logged_hosts
    known_hosts = {*logged_hosts, *_list_domains([*site.settings.own_hosts, *_list_configured_hosts(site.settings)])}
    return own_hosts, known_hosts - set(own_hosts)


def _list_domains(patterns: Collection[str]) -> list[str]:
    return [pattern.removeprefix("*.") for pattern in patterns]


def _query_hosts(site: Site, selection: Selection) -> list[str]:
    if not site.capabilities.supports_request_queries:
        return []
    rows = site.context.engine.execute_query(AggregateQuery(selection, (_ROW_COUNT,), (DIMENSIONS["host"],))).table
    hosts = (
        rows.sort_by([("measure_0", "descending"), ("dimension_0", "ascending")])["dimension_0"].drop_null().to_pylist()
    )
    return [host for host in dict.fromkeys(map(normalize_host, hosts)) if host not in ("", "-")]


def _list_literal_hosts(filters: tuple[Filter, ...]) -> list[str]:
    matchers = (dimension_filter.matcher for dimension_filter in filters if dimension_filter.dimension.name == "host")
    return [normalize_host(host) for matcher in matchers if matcher.operator == "is" for host in matcher.values if host]


def _list_configured_hosts(settings: Settings) -> list[str]:
    """Return the hosts of every site in rainlytics.toml."""
    if settings.config is None:
        return []
    config_files = (replace(settings.config, site=name) for name in settings.config.load().sites)
    return [host for config_file in config_files for host in Settings.from_keywords({"config": config_file}).hosts]
