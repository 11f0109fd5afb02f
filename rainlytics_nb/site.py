"""`Site`, with one method for each helper, and the functions that open one."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self, Unpack

import pandas as pd

# The outputs come after this module in the layer order. The engines and sources load slow libraries.
lazy import boto3

from rainlytics_nb.analysis import (
    anomalies,
    beacons,
    changes,
    content,
    conversion_comparison,
    crawlers,
    custom,
    definitions,
    health,
    search,
    server,
    traffic,
)
from rainlytics_nb.analysis.context import By, Compare, QueryContext
from rainlytics_nb.analysis.goals import query_conversions, query_funnel, query_goals
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.config import ConfigFile
from rainlytics_nb.config.alerts import load_alert_config
from rainlytics_nb.config.definitions import SavedDefinitions, load_definitions
from rainlytics_nb.config.entries import ConfigError
from rainlytics_nb.config.file import ATHENA
from rainlytics_nb.config.settings import SettingKeywords, Settings
from rainlytics_nb.engines.base import Engine, EngineCapabilities, Estimate
from rainlytics_nb.engines.budget import Budget
from rainlytics_nb.errors import QuestionError, SourceError
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.model.rollups import Rollup
from rainlytics_nb.model.scope import Scope
from rainlytics_nb.periods import Period, PeriodLike
from rainlytics_nb.sources.files import LocalFiles, Location
lazy from rainlytics_nb.alerts.live import get_live_traffic
lazy from rainlytics_nb.alerts.manager import Alerts
lazy from rainlytics_nb.engines.athena.engine import AthenaEngine
lazy from rainlytics_nb.engines.duckdb.loader import LogsEngine
lazy from rainlytics_nb.engines.duckdb.s3 import S3Engine
lazy from rainlytics_nb.engines.secret import read_secret
lazy from rainlytics_nb.engines.summaries.engine import SummariesEngine
lazy from rainlytics_nb.reports.builder import build_report
lazy from rainlytics_nb.reports.report import Report
lazy from rainlytics_nb.sources.aws import get_aws_session
lazy from rainlytics_nb.sources.demo.source import LAST_DAY, DemoLogs
lazy from rainlytics_nb.sources.s3 import S3Bucket
lazy from rainlytics_nb.widgets import Dashboard, Explorer

type Group = PeriodLike | tuple[PeriodLike, PeriodLike] | Mapping[str, object] | Site


@dataclass(frozen=True, repr=False, eq=False)
class Site:
    """Open one with `rl.logs()`, `rl.open()` or `rl.demo()`. Narrowing returns a new site and runs no query."""

    # The command line lists every public method that is annotated to return `pd.DataFrame` as a helper.
    engine: Engine
    scope: Scope = Scope()  # noqa: RUF009

    def __post_init__(self) -> None:
        if self.scope.saved_dimensions is None:
            settings = self.settings
            # Report an invalid rainlytics.toml now, rather than at the first query.
            load_definitions(settings)
            load_alert_config(settings)
            scope = replace(self.scope, saved_dimensions=lambda: load_definitions(settings).dimensions)
            object.__setattr__(self, "scope", scope)

    def __repr__(self) -> str:
        return f"<Site {' · '.join([self.label, f'{self.period} ({self.settings.tz})', *self.scope.descriptions])}>"

    @property
    def context(self) -> QueryContext:
        """The engine and the scope, as the functions in `rainlytics_nb.analysis` take them."""
        return QueryContext(self.engine, self.scope)

    @property
    def label(self) -> str:
        """The source's name, for display."""
        return self.engine.label

    @property
    def settings(self) -> Settings:
        """The settings that the site was opened with."""
        return self.engine.settings

    @property
    def capabilities(self) -> EngineCapabilities:
        """Which queries the source supports, and whether they cost money."""
        return self.engine.capabilities

    @property
    def period(self) -> Period:
        """The period that queries cover."""
        return self.context.period

    # Narrowing

    def during(self, first: PeriodLike, last: PeriodLike | None = None) -> Self:
        """The same site over another period, in its own time zone.

        Takes "2026-09-01", "2026-W36", "2026-09", "2026-Q3", "2026", "today", "last month", "14d", "24h", a
        date or a `pd.Period`. With `last`, a range of dates includes both ends, and a range of instants excludes it.

        >>> site.during("2026-09")
        >>> site.during("2026-09-01", "2026-09-14")
        """
        return replace(self, scope=self.context.with_period(first, last).scope)

    def where(
        self,
        *,
        segment: str | None = None,
        include_bots: bool | None = None,
        rendered_only: bool | None = None,
        **filters: object,
    ) -> Self:
        """The same site, restricted to the rows that match every filter.

        Each filter is `dimension=` a value, a list, `rl.starts_with()`, `rl.contains()`, `rl.at_least()`,
        `rl.at_most()`, or `rl.is_not()` around any of those. `rendered_only` keeps the visitors who also
        fetched a style, script or font, or sent a beacon. `segment` adds the filters saved under that name.

        Dimensions: path, referrer, event, subject, host, country, browser, os, device, channel, visit_referrer,
        utm_source, utm_medium, utm_campaign, landing_page, exit_page, returning_same_day, has_event,
        visit_views, visit_events, visit_length, hour_of_day, weekday, and for server measures status.

        >>> site.where(country=["GB", "IE"], path=rl.starts_with("/docs/"))
        """
        options = {"segment": segment, "include_bots": include_bots, "rendered_only": rendered_only}
        return replace(self, scope=self.context.with_filters({**options, **filters}).scope)

    def with_dimension(self, name: str, /, *, other: str | None = "Other", **groups: Mapping[str, object]) -> Self:
        """The same site with a custom dimension. A row gets the label of the first group that it matches.

        Use this to merge rows, because it counts each group's distinct visitors.

        >>> site.with_dimension("section", path={"Docs": rl.starts_with("/docs/")}).explore(by="section")
        """
        return replace(self, scope=self.scope.add_grouping(name, groups, other, self.engine.rules))

    # Traffic

    def explore(
        self, *measures: str, by: By = None, compare: Compare = False, limit: int | None = None
    ) -> pd.DataFrame:
        """Any measures, split by any dimensions and one granularity. The default is views and visitors.

        Measures: views, visitors, visitor_days, visits, views_per_visit, bounce_percent, visit_seconds,
        custom_events, value. Server measures, which can't be combined with those: responses, hits, misses,
        hit_percent, pages, mean_ms, p50_ms, p95_ms, p99_ms, refusals, challenges, server_errors, not_found.
        The total in `df.rl.total` is counted over all rows, not summed from the split.

        >>> site.explore("visits", "bounce_percent", by=["channel", "device"])
        """
        return traffic.query_measures(self.context, measures, by, compare, limit)

    def overview(self, *, by: By = None, compare: Compare = False) -> pd.DataFrame:
        """One row with every measure of events and visits.

        `compare=True` adds `_previous` and `_change` columns for the period before; "year" or a period also work.

        >>> site.during("2026-09").overview(compare=True)
        """
        return run_query(self.context, traffic.OVERVIEW.with_arguments(by, compare))

    def trend(
        self, *measures: str, by: By = "day", compare: Compare = False, rolling: str | None = None
    ) -> pd.DataFrame:
        """Measures over time, by hour, day, week, month, quarter or year. The default is visitors and views.

        Empty buckets are included, and `partial` marks incomplete ones. `rolling="7d"` counts each bucket
        together with those before it, which a rolling sum of visitors would get wrong.

        >>> site.trend("visitors", by=["week", "device"])
        >>> site.trend("visitors", rolling="7d")
        """
        return traffic.query_trend(self.context, measures, by, compare, rolling)

    def pageviews(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Views and visitors of each page, most viewed first. With `by=`, `limit` applies within each group.

        >>> site.pageviews(limit=10)
        """
        return run_query(self.context, traffic.PAGEVIEWS.with_arguments(by, compare, limit))

    def referrers(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """The other sites that sent views. Direct views and navigation within the site are excluded.

        >>> site.referrers(limit=10)
        """
        return run_query(self.context, traffic.REFERRERS.with_arguments(by, compare, limit))

    def browsers(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Views and visitors by browser family and device type.

        >>> site.browsers()
        """
        return run_query(self.context, traffic.BROWSERS.with_arguments(by, compare, limit))

    def sites(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Views, visitors and visits of each host. A visitor of two hosts counts in both rows, and once in the total.

        >>> site.sites()
        """
        return run_query(self.context, traffic.SITES.with_arguments(by, compare, limit))

    def segments(self, *names: str, by: By = None, compare: Compare = False) -> pd.DataFrame:
        """The visitors of each saved segment, or of those in `names`, and their share of all visitors.

        Segments can overlap, so the shares need not sum to 100. The total counts the visitors who are in any.

        >>> shop = rl.logs("cloudfront-logs/")
        >>> shop.save_segment("phones", device="Mobile")
        >>> shop.segments()
        """
        return traffic.query_segments(self.context, names, by, compare)

    def journeys(
        self, page: str | None = None, *, by: By = None, compare: Compare = False, limit: int | None = None
    ) -> pd.DataFrame:
        """How many views of each `path` were followed, in their visit, by each `next_path` or by "(exit)".

        With `page`, the rows are the transitions out of it and into it, from another page or "(entrance)".
        The total is then the page's views.

        >>> site.journeys("/pricing/").rl.chart()
        """
        return traffic.query_journeys(self.context, page, by, compare, limit)

    # Goals

    def conversions(
        self, goal: str | Goal, *, by: By = None, compare: Compare = False, limit: int | None = None
    ) -> pd.DataFrame:
        """The share of visitors who met a goal, with its 95% interval from `low` to `high`.

        A goal is a saved name, an event's name, a "/path" (a prefix if it ends in `*`) or an `rl.Goal`. Split by a
        dimension, one visitor can convert in two rows; `conversions` and `value` count each occurrence once, so
        they are additive. On stored summaries, this reads the rollup `conversions-<name>`.

        >>> site.conversions("purchase", by="channel")
        """
        return query_conversions(self.context, goal, by, compare, limit)

    def goals(self, *goals: str | Goal, by: By = None, compare: Compare = False) -> pd.DataFrame:
        """`conversions()` for several goals at once. The default is all saved goals.

        The total counts the visitors who met any of them, and each occurrence once however many goals it meets.

        >>> site.goals("signup", rl.Goal(event="purchase", currency="GBP", minor_units=True))
        """
        return query_goals(self.context, goals, by, compare)

    def funnel(self, *steps: str | Goal, by: By = None, compare: Compare = False) -> pd.DataFrame:
        """How many visits took each step, in order. Pass a saved funnel's name, or events, paths and goals.

        Other events may come between two steps, but all must be in one visit. `percent` is of the first step, and
        `dropped` took the step before but not this one. In the total, `percent` is the share that took every step.

        >>> site.funnel("/shop/*", "/checkout/", "purchase")
        """
        return query_funnel(self.context, steps, by, compare)

    def compare_conversions(self, goal: str | Goal, a: Group, b: Group) -> pd.DataFrame:
        """How many points higher `a`'s conversion rate is than `b`'s, with the 95% interval from `low` to `high`.

        Each group is a saved segment's name, a dict of filters, a period or a narrowed site. `could_be_chance` is
        true when the interval contains zero, which doesn't show that the rates are equal.

        >>> site.compare_conversions("signup", {"device": "Desktop"}, {"device": "Mobile"})
        >>> site.compare_conversions("purchase", "2026-09", "2026-08")
        """
        first, second = (group.context if isinstance(group, Site) else group for group in (a, b))
        return conversion_comparison.compare_conversions(self.context, goal, first, second)

    # Beacon events

    def beacon_events(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Every beacon event by page and name, vitals and errors included.

        One visitor's identical events count up to 60 an hour, and `capped` is the number over that limit.

        >>> site.beacon_events(limit=10)
        >>> site.where(event="signup").beacon_events(by="week")
        """
        return beacons.query_beacon_events(self.context, by, compare, limit)

    def beacon_totals(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """The sum of the values of each custom event, largest first.

        Events with no value are excluded, and one visitor's events count up to 60 an hour for each name. Values have
        no unit, so a purchase sent in pence is summed in pence.

        >>> site.beacon_totals()
        >>> site.where(event="purchase").beacon_totals(by="subject")
        """
        return beacons.query_beacon_totals(self.context, by, compare, limit)

    def javascript_errors(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Uncaught exceptions and unhandled rejections by page and message, with the visitors affected.

        Messages are grouped by their exact text, so one that contains a changing number makes many rows.

        >>> site.javascript_errors(limit=10)
        >>> site.javascript_errors(by="browser", limit=3)
        """
        return beacons.query_javascript_errors(self.context, by, compare, limit)

    def web_vitals(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """The exact 75th percentile of each web vital, rated good, needs improvement or poor.

        `p75` is in milliseconds, except for cls, which is a score. A vital with no samples is missing, never 0.
        With `by=`, `limit` keeps the pages or other groups that have the most samples, each with all its vitals.

        >>> site.web_vitals(by="device")
        >>> site.where(event="lcp").web_vitals(by="path", limit=10)
        """
        return beacons.query_web_vitals(self.context, by, compare, limit)

    # Searches and content

    def searches(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """What visitors searched for, whether it found anything, and what they did next.

        A request doesn't record how many results its page showed, so `found_nothing` is missing unless pages send
        `search` events. Terms that may be private count as `[hidden]`. Select a term with `where(subject=...)`.

        >>> site.searches(limit=10)
        >>> site.searches().query("found_nothing > 0")
        """
        return search.query_searches(self.context, by, compare, limit)

    def refinements(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Pairs of terms where a visitor searched for `next_term` after `term`, without opening a page between them.

        A refinement counts at the time of its first search.

        >>> site.refinements(limit=10)
        """
        return run_query(self.context, search.REFINEMENTS.with_arguments(by, compare, limit))

    def links_out(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Clicks on links to other sites, by host and path. A link's query, fragment, port and user are never stored.

        It needs `outbound` events. `by="path"` gives the page that the link was on.

        >>> site.links_out(limit=10)
        """
        return content.run_event_query(self.context, "outbound", content.LINKS_OUT.with_arguments(by, compare, limit))

    def downloads(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Documents, archives and recordings that were served, or whose links were clicked.

        A click and its request count once, and so do all the ranges that a player fetches in one visit.

        >>> site.downloads(limit=10)
        """
        return content.run_event_query(self.context, "download", content.DOWNLOADS.with_arguments(by, compare, limit))

    def reading_depth(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """How far visitors scrolled down each page, most read first.

        Half is a scroll of 50% or more and the end 90%. An engaged reader stayed 30 seconds and scrolled a quarter.
        A view that sent no `engagement` event is not a reading, and is in no percentage's denominator.

        >>> site.reading_depth(limit=10)
        """
        spec = content.READING_DEPTH.with_arguments(by, compare, limit)
        return content.run_event_query(self.context, "engagement", spec)

    def content(self, *, by: By = None, compare: Compare = True, limit: int | None = None) -> pd.DataFrame:
        """Pages sorted into seven categories, each page with its measures and the threshold that it met.

        A page can be in several categories or none, and the notes name any category with too few pages to evaluate.
        `compare` is the period that pages rise or fall against. `limit` applies within each category, and with `by=`
        pages are compared with the others in their group.

        >>> site.during("2026-09").content(limit=3)
        """
        return content.query_content(self.context, by, compare, limit)

    # Server and crawlers

    def status_codes(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Responses by status, with each status's outcome. The beacon's own requests are excluded.

        Status 0 is a request that the client abandoned before any response.

        >>> site.status_codes()
        >>> site.where(status=404).status_codes(by="path")
        """
        return server.query_status_codes(self.context, by, compare, limit)

    def cache_hit_ratio(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """How often CloudFront responded from its cache, for pages and all other objects.

        Errors, redirects and responses from edge functions are neither hits nor misses. Splits rank by misses.

        >>> site.cache_hit_ratio()
        >>> site.cache_hit_ratio(by="path", limit=10)
        """
        return server.run_response_query(self.context, server.CACHE_HIT_RATIO.with_arguments(by, compare, limit))

    def server_times(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """How long pages took to serve, from the cache and from the origin. Percentiles are exact.

        It needs the log field time-taken, which Rainlytics doesn't deliver by default. A 304 is excluded, as it
        sends no page. `df.rl.total` has the values for all pages together.

        >>> site.server_times()  # doctest: +SKIP
        """
        return server.run_response_query(self.context, server.SERVER_TIMES.with_arguments(by, compare, limit))

    def crawlers(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Each bot by name and kind, with its requests and the pages that it fetched. Names are not verified.

        `by="path"` lists the pages. `by="company"` gives the AI companies instead, with the pages that each fetched
        and the visits that its assistant referred.

        >>> site.crawlers(limit=10)
        >>> site.crawlers(by="company")
        """
        return crawlers.query_crawlers(self.context, by, compare, limit)

    def not_found(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Requests with status 404, by path and by the external site or internal page that linked there.

        Links that people followed come first. Then, by `kind`, people with no referrer, crawlers, and scanners' probes.

        >>> site.not_found(limit=10)
        """
        return crawlers.query_not_found(self.context, by, compare, limit)

    # Diagnosis

    def explain(self, measure: str = "visits", *, compare: Compare = True, limit: int | None = None) -> pd.DataFrame:
        """The pages, channels, referrers, campaigns, countries, devices and browsers behind a measure's change.

        A value is listed if it changed significantly more than the rest of the site, not because it is large. Each
        cause is listed once: `also_seen_in` names the other values that show it. A rate's change is split into
        `mix_effect` and `rate_effect`. If no value is significant there are no rows, and a note says so.

        >>> site.during("2026-09-29").explain("visits", compare="2026-09-22")
        """
        return changes.explain_change(self.context, measure, compare, limit)

    def anomalies(self, measure: str = "visits", *, by: By = "day") -> pd.DataFrame:
        """The hours, days or weeks in which a measure fell outside its expected band, from `low` to `high`.

        The band allows for growth, the weekday, the hour and chance, and is estimated from the period and the weeks
        before it, which are read too. The rows are only the unusual buckets; the chart shows them all. With a
        dimension in `by`, each of its largest values gets its own band.

        >>> site.during("2026-09").anomalies("visits").rl.chart()
        >>> site.during("2026-09").anomalies("visits", by=["day", "country"])
        """
        return anomalies.find_anomalies(self.context, measure, by)

    def health(self) -> pd.DataFrame:
        """What was read, what was skipped and why, which fields are missing, and how recent the logs are.

        `df.rl.total` has the counts by name, such as "rows_read". Filters don't apply.

        >>> site.health()
        """
        return health.check_health(self.context)

    def reconcile(self, *, to: str = "views", by: By = None) -> pd.DataFrame:
        """The steps from all requests to the views: each rule's `change`, and what is `remaining` after it.

        The last row's `remaining` is exactly the period's `views`. `to="rainlytics"` continues from there to the
        page views that Rainlytics' command line would count.

        >>> site.during("2026-09").reconcile(to="rainlytics")
        """
        return health.reconcile_requests(self.context, to, by)

    # Rows and custom SQL

    def events(self) -> pd.DataFrame:
        """Every counted event in time order: views, searches, links out, downloads, custom and passive events.

        `visitor` and `visit` are opaque labels that match those of `visits()`, and are valid for this period only.

        >>> site.during("2026-09-01").events()
        """
        return custom.list_rows(self.context, "events")

    def visits(self) -> pd.DataFrame:
        """Every visit that began in the period, in time order, including any part of it after the period.

        `visitor` and `visit` are opaque labels that match those of `events()`, and are valid for this period only.

        >>> site.during("2026-09-01").visits()
        """
        return custom.list_rows(self.context, "visits")

    def sql(self, text: str, tables: Mapping[str, pd.DataFrame] | None = None) -> pd.DataFrame:
        """Run one query of your own, in the engine's SQL, with your DataFrames as `tables`.

        `events` and `visits` are this site's, with its period and filters, and the columns of `events()` and
        `visits()`. `rainlytics.cloudfront_logs` is the raw log, including addresses: no filter or rule applies to it.

        >>> site.sql("SELECT device, count(DISTINCT visitor) AS visitors FROM visits GROUP BY 1 ORDER BY 2 DESC")
        """
        return custom.run_sql(self.context, text, tables or {})

    def rollup(
        self, rollup: Rollup, *, by: By = None, compare: Compare = False, limit: int | None = None
    ) -> pd.DataFrame:
        """Run an `rl.Rollup` like any built-in helper: with the site's filters, counted totals and a chart.

        >>> site.rollup(rl.Rollup("skus", {"sold": "count(*)"}, by="subject", where="event = 'purchase'"))
        """
        return custom.query_rollup(self.context, rollup, by, compare, limit)

    def saved_query(self, name: str) -> pd.DataFrame:
        """Run a query that is saved in the Athena workgroup, such as Rainlytics' "pageviews".

        It runs as it is written, so this site's period, filters and rules don't apply.

        >>> rl.athena().saved_query("pageviews")
        """
        return custom.run_saved_query(self.context, name)

    # Saved definitions

    @property
    def saved(self) -> SavedDefinitions:
        """The `goals`, `funnels`, `segments`, `dimensions` and `annotations` that rainlytics.toml has for this site.

        >>> list(site.saved.goals)
        """
        return self.context.saved

    def save_goal(self, name: str, goal: str | Goal, *, all_sites: bool = False) -> None:
        """Save a goal in rainlytics.toml, for `conversions(name)`, `goals()` and funnels. It replaces any of that name.

        A site from `rl.open()` saves for itself unless `all_sites`. Any other saves for all sites.

        >>> rl.logs("cloudfront-logs/").save_goal("sale", rl.Goal(event="purchase", currency="GBP", minor_units=True))
        """
        definitions.save_goal(self.context, name, goal, all_sites)

    def save_funnel(self, name: str, *steps: str | Goal, all_sites: bool = False) -> None:
        """Save a funnel in rainlytics.toml, for `funnel(name)`. A step that names a saved goal follows its changes.

        >>> rl.logs("cloudfront-logs/").save_funnel("checkout", "/shop/*", "/checkout/", "purchase")
        """
        definitions.save_funnel(self.context, name, steps, all_sites)

    def save_segment(self, name: str, /, *, all_sites: bool = False, **filters: object) -> None:
        """Save this site's filters, and `filters`, in rainlytics.toml, for `where(segment=name)` and `segments()`.

        The period is not part of a segment.

        >>> rl.logs("cloudfront-logs/").where(country="GB").save_segment("uk phones", device="Mobile")
        """
        definitions.save_segment(self.context, name, filters, all_sites)

    def save_dimension(self, name: str, *, all_sites: bool = False) -> None:
        """Save a dimension that `with_dimension()` gave this site in rainlytics.toml, for `by=` and `where()`.

        >>> shop = rl.logs("cloudfront-logs/")
        >>> shop.with_dimension("section", path={"Docs": rl.starts_with("/docs/")}).save_dimension("section")
        """
        definitions.save_dimension(self.context, name, all_sites)

    def remove_saved(
        self, kind: Literal["goal", "funnel", "segment", "dimension"], name: str, *, all_sites: bool = False
    ) -> None:
        """Remove a goal, funnel, segment or dimension from rainlytics.toml, unless another depends on it.

        >>> shop = rl.logs("cloudfront-logs/")
        >>> shop.save_goal("trial", "signup")
        >>> shop.remove_saved("goal", "trial")
        """
        definitions.remove_definition(self.context, kind, name, all_sites)

    # The source

    def refresh(self) -> Self:
        """Load new, changed and removed log objects, for this site and all narrowed from it."""
        self.engine.refresh()
        return self

    def estimate(self, compare: Compare = False) -> Estimate:
        """What one query over this period would cost, from the sizes of its log objects. No query is run.

        It has `usd`, `bytes_scanned`, `objects`, `pull_usd` and `budget_left`. Filters make no difference, and
        local logs are free.

        >>> site.during("2026-09").estimate(compare=True)
        """
        return self.engine.estimate_cost(self.context.build_timeline(compare).ranges)

    def pull(self, compare: Compare = True) -> Self:
        """Copy this period's requests from Athena with one query, and return a site that queries the copy for free.

        The period before is copied too, unless `compare` says otherwise, and a query over any other time raises
        `SourceError`. Filters are kept, but the copy has every request. A local site is returned unchanged.

        >>> site.during("2026-09").pull().overview(compare=True)
        """
        engine = self.engine.pull(self.context.build_timeline(compare))
        return self if engine is self.engine else replace(self, engine=engine)

    # Outputs

    def dashboard(self) -> Dashboard:
        """An interactive view of the helpers. Click a row to filter by it, or drag over the trend to zoom in.

        >>> site.dashboard()
        """
        return Dashboard(self)

    def explorer(self) -> Explorer:
        """An interactive `explore()`: pick measures, splits and filters, save a segment and download CSV.

        >>> site.explorer()
        """
        return Explorer(self)

    def report(
        self,
        *,
        title: str | None = None,
        logo: str | os.PathLike[str] | None = None,
        sections: str | Sequence[str] | None = None,
        compare: Compare = True,
    ) -> Report:
        """A report on this period, which shows in a notebook and saves as .html, .pdf, .xlsx or .json.

        All queries run now, with one scan on Athena, so showing and saving run none. Sections with no data are
        omitted, and `left_out` says why. `logo` is a PNG, JPEG, GIF, WebP or SVG file.

        Sections: summary, trend, changes, pages, sources, audience, goals, events, searches, speed, server,
        crawlers, health.

        >>> site.during("2026-09").report().save("september.pdf")
        >>> site.during("2026-09").report(title="Launch month", sections=["summary", "trend", "goals"])
        """
        return build_report(self, title, logo, sections, compare)

    def live(self, *, by: By = None, compare: Compare = False, limit: int | None = None) -> pd.DataFrame:
        """Visitors and views in the latest five minutes of the logs, after refreshing the source.

        The minutes end at the newest request of any kind, `until`, which is `age_seconds` old. Visitors here are
        people with any event, not only a view. Filters apply, and the site's period doesn't.

        >>> site.live()
        >>> site.live(by="path", limit=10)
        """
        return get_live_traffic(self.context, by, compare, limit)

    @property
    def alerts(self) -> Alerts:
        """The alerts in rainlytics.toml: `rules()`, `check()`, `history()` and `mark_seen()`.

        >>> site.alerts.rules()
        """
        return Alerts(self.engine)


def logs(
    source: Location | Iterable[Location],
    *,
    fields: str | Sequence[str] | None = None,
    session: boto3.Session | None = None,
    region: str | None = None,
    budget: float | None = 1.0,
    **settings: Unpack[SettingKeywords],
) -> Site:
    """Open CloudFront access logs in a file, a directory, a glob, a list of those, or "s3://bucket/prefix".

    Formats are detected from the content and may be mixed. `fields` names the columns of text that has no header.
    The logs are read once into a private cache; opening them again reads only what has changed.

    From S3 the site covers "7d", and each query fetches only the days that it needs and the cache lacks.
    `budget` is how many US dollars that may cost in total. Credentials come from AWS's usual chain, or `session`.

    Settings: tz, week_starts_on, now, rules, beacon_path, search_param, search_paths, redirect_statuses, hosts,
    own_hosts, bot_agents, ignore_addresses, trusted_proxies, ignore_paths, channels, secret, cache, progress, config.

    >>> site = rl.logs("cloudfront-logs/", tz="Europe/London")
    """
    locations, field_names = _parse_locations(source), _parse_field_names(fields)
    site_settings = Settings.from_keywords(settings)
    if urls := [location for location in locations if isinstance(location, str) and location.startswith("s3://")]:
        if len(locations) > 1:
            raise SourceError("source takes one S3 URL and no other location. Pass the prefix that the logs share.")
        secret = read_secret(site_settings.secret, session, region)
        return Site(S3Engine(S3Bucket(urls[0], session, region), Budget(budget), site_settings, field_names, secret))
    # Site() validates rainlytics.toml, so an error there is reported before the slow load.
    return Site(LogsEngine(LocalFiles(locations), site_settings, field_names)).refresh()


def _parse_locations(source: Any) -> list[Location]:
    is_collection = isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping)
    locations = list(source) if is_collection else [source]
    for location in locations:
        if not isinstance(location, str | os.PathLike) or "\0" in str(location):
            raise SourceError(
                f"Can't read logs from {reprlib.repr(location)}. source takes a file, a directory, a glob, a list "
                'of those, or "s3://bucket/prefix", as in rl.logs("cloudfront-logs/"). rl.demo() needs no logs.'
            )
    return locations


def _parse_field_names(fields: object) -> list[str] | None:
    if fields is None:
        return None
    if isinstance(fields, str):
        return fields.replace(",", " ").split()
    if isinstance(fields, Iterable) and not isinstance(fields, Set):
        names = list(fields)
        if all(isinstance(name, str) for name in names):
            return names
    raise SourceError(f'fields= must name the columns in order, as in "date time c-ip", not {fields!r}.')


def demo(*, requests: int = 500_000, seed: int = 0, **settings: Unpack[SettingKeywords]) -> Site:
    """Open a site of generated logs. It needs no AWS account, and the same `requests` and `seed` give the same logs.

    They cover the 90 days to 8 October 2026, and the site's clock is fixed at the last minute of that day.

    >>> rl.demo(requests=20_000, seed=7).overview()
    """
    if not isinstance(requests, Real):
        raise QuestionError(f"requests must be the number of requests to generate, such as 20_000, not {requests!r}.")
    keywords = {"now": f"{LAST_DAY}T23:59:59.999Z", **settings}
    site_settings = Settings.from_keywords(keywords, counts_by_file=bool(settings.get("config")))
    return Site(LogsEngine(DemoLogs(requests, seed), site_settings, None)).refresh()


def athena(
    *,
    database: str | None = None,
    table: str = "cloudfront_logs",
    workgroup: str | None = None,
    region: str | None = None,
    session: boto3.Session | None = None,
    budget: float | None = 1.0,
    **settings: Unpack[SettingKeywords],
) -> Site:
    """Open a table of CloudFront logs on Athena. With no arguments, it is that of a Rainlytics deployment.

    Opening is free. Each helper call is one billed query, over the last 7 days unless `during` says otherwise.
    `budget` is how many US dollars this site, and all narrowed from it, may spend; None removes the limit.

    `database` and `workgroup` default to RAINLYTICS_DATABASE and RAINLYTICS_WORKGROUP, and then to "rainlytics".
    Credentials and region come from AWS's usual variables and profiles, or from a boto3 `session`.
    The other settings are those of `rl.logs()`.

    >>> rl.athena(tz="Europe/London", budget=0.25).during("2026-09").estimate()
    """
    for name, value in {"database": database, "table": table, "workgroup": workgroup, "region": region}.items():
        if not isinstance(value, str | None) or (name == "table" and not value):
            raise QuestionError(f"Can't use {name}={value!r}: it must be a name, as text.")
    site_settings, site_budget = Settings.from_keywords(settings), Budget(budget)
    database = database or os.environ.get("RAINLYTICS_DATABASE") or "rainlytics"
    workgroup = workgroup or os.environ.get("RAINLYTICS_WORKGROUP") or "rainlytics"
    region = region or None
    session = get_aws_session(session, region)
    return Site(AthenaEngine(session, region, database, table, workgroup, site_budget, site_settings))


def summaries(
    location: str | os.PathLike[str] | None = None,
    *,
    session: boto3.Session | None = None,
    region: str | None = None,
    **settings: Unpack[SettingKeywords],
) -> Site:
    """Open Rainlytics' stored summaries and calendar reports: a directory, an s3:// URL, or one report's file.

    The default is the bucket named in RAINLYTICS_SUMMARY_BUCKET. Views are additive across stored windows and
    visitors are not, so a period has a visitor count only if one window or report covers it exactly.

    >>> rl.summaries().during("2026-09").pageviews()
    """
    return Site(SummariesEngine(location, session, region, settings))


def open(name: str | None = None, *, config: str | os.PathLike[str] | None = None, **keywords: Any) -> Site:
    """Open the site under `[sites.NAME]` in rainlytics.toml. `name` is optional if there is only one.

    The file is `config`, or else the nearest in the working directory or above it. Other keywords are those of
    `rl.logs()` or `rl.athena()`, and override the file.

    >>> from pathlib import Path
    >>> Path("sites.toml").write_text('sites.shop.source = "cloudfront-logs/"')
    >>> rl.open("shop", config="sites.toml", tz="Europe/London")
    """
    hint = 'Describe a site with two lines, [sites.main] and source = "cloudfront-logs/", or use rl.logs().'
    if (file := ConfigFile.find(config)) is None:
        raise ConfigError("rl.open() reads its sites from a file, so it can't take config=False. Use rl.logs().")
    if not file.path.exists():
        raise ConfigError(f"There is no {file.path.name} in {file.path.parent} or above it. {hint}")
    loaded = file.load()
    if not loaded.sites:
        raise ConfigError(f"{file.path} has no sites. {hint}")
    if name is None and len(loaded.sites) > 1:
        calls = " or ".join(f"rl.open({site_name!r})" for site_name in loaded.sites)
        raise ConfigError(f"{file.path} has several sites. Name one: {calls}.")
    name = str(loaded.select_site(next(iter(loaded.sites)) if name is None else name).site)
    file = ConfigFile(file.path, name)
    # Report an invalid definition before the logs are read.
    load_definitions(Settings.from_keywords({"config": file}))
    # None keeps the file's value, except that budget=None removes the limit.
    overrides = {key: value for key, value in keywords.items() if value is not None or key == "budget"}
    arguments = {**loaded.sites[name].source, **overrides}
    if "source" not in arguments:
        raise ConfigError(f'{file.path}, sites.{name}: It has no source. Add source = a path, "s3://..." or "athena".')
    source = arguments.pop("source")
    return athena(config=file, **arguments) if source == ATHENA else logs(source, config=file, **arguments)
