"""Every query of a warm site, through each interface."""

import rainlytics_nb as rl
from benchmarks.logs import OUTPUT_DIRECTORY

REVENUE = rl.Rollup("revenue", {"pence": "sum(value)"}, by="page", where="event = 'purchase'", counts_visitors=True)

HELPERS = {
    "overview": lambda site: site.overview(),
    "trend": lambda site: site.trend(),
    "pageviews": lambda site: site.pageviews(),
    "overview, compared": lambda site: site.overview(compare=True),
    "overview, filtered": lambda site: site.where(browser="Safari", device="Mobile").overview(),
    "trend by hour": lambda site: site.trend(by="hour"),
    "trend by channel": lambda site: site.trend(by=["day", "channel"]),
    "trend, rolling": lambda site: site.trend("visitors", rolling="7d"),
    "explore": lambda site: site.explore("visits", "bounce_percent", by=["channel", "device"]),
    "pageviews, filtered": lambda site: site.where(path=rl.starts_with("/docs/")).pageviews(),
    "conversions": lambda site: site.conversions("purchase", by="channel"),
    "goals": lambda site: site.goals("purchase", "signup"),
    "funnel": lambda site: site.funnel("/shop/*", "add_to_cart", "purchase"),
    "compare_conversions": lambda site: site.compare_conversions("signup", "phones", {"device": "Desktop"}),
    "rollup": lambda site: site.rollup(REVENUE),
    "sql": lambda site: site.sql("SELECT device, count(*) FROM visits GROUP BY 1"),
    "explain": lambda site: site.explain(),
    "explain views": lambda site: site.explain("views"),
    "anomalies": lambda site: site.anomalies("visitors"),
    **{
        name: lambda site, name=name: getattr(site, name)()
        for name in """
            referrers browsers beacon_events beacon_totals web_vitals javascript_errors searches refinements
            links_out downloads reading_depth content status_codes cache_hit_ratio server_times sites segments
            live health reconcile crawlers not_found journeys
        """.split()  # noqa: SIM905
    },
}

#: These run many queries or return every row, so the targets for one query do not apply.
COMPOSITES = {
    "events": lambda site: site.events(),
    "visits": lambda site: site.visits(),
    "chart": lambda site: site.trend().rl.chart().to_dict(),
    "dashboard": lambda site: site.dashboard(),
    "explorer": lambda site: site.explorer(),
    "period picker": lambda site: rl.PeriodPicker(site),
    **{
        f"report as {suffix}": lambda site, suffix=suffix: site.report().save(OUTPUT_DIRECTORY / f"report.{suffix}")
        for suffix in ("html", "pdf", "xlsx", "json")
    },
}
