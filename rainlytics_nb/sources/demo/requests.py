"""Generates the demo's requests: visitors' pages, assets and beacons, bots, and one client that floods the beacon."""

from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rainlytics_nb.periods import HOUR_MS, SECOND_MS
from rainlytics_nb.sources.demo import catalog
from rainlytics_nb.sources.demo.catalog import BOTS, COUNTRY_CODES, NO_REFERRER, OUTBOUND_LINKS, SCRIPT_ERRORS
from rainlytics_nb.sources.demo.sampling import repeat_rows, sample_indices, sample_rows
from rainlytics_nb.sources.demo.strings import encode_log_value, join_strings, map_strings, take_strings, to_strings
from rainlytics_nb.sources.demo.timeline import FLOOD_DAYS_AGO
from rainlytics_nb.sources.demo.visits import DemoContext, generate_views, get_internal_referrer

REQUESTS_PER_VISIT = 15
_COLUMNS = ["visit", "time", "address", "agent", "country", "resource", "query", "referrer", "status"]
_CRAWLED_SECTIONS = catalog.SECTIONS.drop(["launch", "search", "checkout", "thanks"])
_BOT_NETWORKS = pa.array(["192.0.2.", "203.0.113."])


class _Event(NamedTuple):
    """One beacon event for each view in a table. Each field is a column or a constant."""

    name: Any
    value: Any = None
    subject: Any = None
    message: Any = None


def generate_visitor_requests(context: DemoContext, hours: slice, count: int) -> pd.DataFrame:
    """Return exactly `count` requests. Only the last visit may be incomplete."""
    visit_count = count // REQUESTS_PER_VISIT + 20
    while len(rows := _generate_visit_requests(context, hours, visit_count)) < count:
        visit_count = int(visit_count * 1.1 * count / max(len(rows), 1))
    return rows.take(np.argsort(rows.visit.to_numpy(), kind="stable")[:count])


def generate_bot_requests(context: DemoContext, hours: slice, count: int) -> pd.DataFrame:
    rng, bot = context.rng, sample_indices(context.rng, BOTS.weight, count)
    target, variate = pd.Categorical(BOTS.target).take(bot), rng.random(count)
    resource = np.select(
        [target == "home", target == "probe", (target == "feed") | (variate > 0.88)],
        [context.sample_resources(count, kind) for kind in ("home", "probe", "feed")],
        context.sample_resources(count, *_CRAWLED_SECTIONS, uniformity=0.7),
    )
    is_not_found = np.isin(resource, context.find_resources("probe", "broken"))
    is_forbidden, is_throttled = (target == "probe") & (variate < 0.25), (target == "burst") & (variate < 0.3)
    columns = {
        "visit": rng.integers(2**31, size=count),
        "time": rng.choice(context.timeline.hours[hours], count) + rng.integers(HOUR_MS, size=count),
        "address": join_strings(_BOT_NETWORKS.take(bot % 2), 1 + bot * 10 + rng.integers(8, size=count)).to_pandas(),
        "agent": len(catalog.BROWSERS) + bot,
        "country": COUNTRY_CODES.get_indexer(BOTS.country)[bot],
        "resource": resource,
        "query": "-",
        "referrer": NO_REFERRER,
        "status": np.select([is_forbidden, is_throttled, is_not_found, variate < 0.08], [403, 429, 404, 304], 200),
    }
    return context.add_server_errors(pd.DataFrame(columns))


def generate_flood_requests(context: DemoContext, count: int) -> pd.DataFrame:
    """Return `count` identical beacon events that one browser sends within an hour."""
    start = max(context.timeline.get_instant(FLOOD_DAYS_AGO, hour=11), context.timeline.start)
    rows = pd.DataFrame({"time": start + context.rng.integers(HOUR_MS // 3, size=count)})
    rows = rows.assign(visit=0, address="198.51.100.77", agent=0, country=COUNTRY_CODES.get_loc("NL"), protocol=2)
    rows["resource"] = context.find_resources("item")[0]
    return _build_beacons(context, rows, 0, _Event("add_to_cart", subject="WX-STATION"))[_COLUMNS]


def _generate_visit_requests(context: DemoContext, hours: slice, visit_count: int) -> pd.DataFrame:
    rng, views = context.rng, generate_views(context, hours, visit_count)
    loads = views[~views.is_route_change]
    http_loads = sample_rows(rng, loads, (loads.step == 0) * np.where(loads.referrer == NO_REFERRER, 0.12, 0.01))
    failed_loads = loads[loads.status >= 500]
    retries = repeat_rows(failed_loads, rng.integers(3, size=len(failed_loads)))
    orders = loads[loads.section == "thanks"]
    served_views = views[views.status < 400]
    downloads = sample_rows(rng, served_views, served_views.section.isin(["docs", "item"]) * 0.035)
    downloads = downloads.assign(file=context.sample_resources(len(downloads), "download"))

    beacons = pd.concat([rows[_COLUMNS] for rows in _generate_beacons(context, views, downloads)])
    beacons = repeat_rows(beacons, (context.beacon_weight + rng.random(len(beacons))).astype(int))
    parts = [
        loads,
        http_loads.assign(time=http_loads.time - 140, status=301),
        retries.assign(time=retries.time + (retries.copy_index + 1) * 9 * SECOND_MS),
        orders.assign(time=orders.time - 250, resource=context.find_resources("checkout")[0], status=303),
        *_generate_asset_requests(context, served_views),
        _generate_download_requests(context, downloads),
        beacons.assign(time=beacons.time + beacons.copy_index * 3 * SECOND_MS),
    ]
    rows = pd.concat([part[_COLUMNS] for part in parts], ignore_index=True)
    return rows[rows.time.between(context.timeline.start, context.timeline.end, inclusive="left")]


def _generate_asset_requests(context: DemoContext, views: pd.DataFrame) -> list[pd.DataFrame]:
    """Request each page's photos, and the shared files on a visit's first page. A warm cache revalidates a few."""
    rng, files = context.rng, context.find_resources("shared")
    views = views[[*_COLUMNS, "step", "has_warm_cache"]]
    views = views.assign(referrer=get_internal_referrer(views.resource), query="-")
    landings = views[views.step == 0]
    shared = repeat_rows(landings, np.where(landings.has_warm_cache, rng.integers(4, size=len(landings)), len(files)))
    shared = shared.assign(resource=files[shared.copy_index], status=np.where(shared.has_warm_cache, 304, 200))
    photos = repeat_rows(views, np.where(views.status == 304, 0, 1 + views.resource % 3))
    photo_indices = (photos.resource * 3 + photos.copy_index) % catalog.PHOTO_COUNT
    photos = photos.assign(resource=context.find_resources("photo")[photo_indices], status=200)
    return [rows.assign(time=rows.time + rng.integers(40, 700, len(rows))) for rows in (shared, photos)]


def _generate_download_requests(context: DemoContext, downloads: pd.DataFrame) -> pd.DataFrame:
    """A PDF viewer follows its first request with range requests."""
    rows = downloads.assign(referrer=get_internal_referrer(downloads.resource), resource=downloads.file, query="-")
    is_pdf = (context.resources.type == "application/pdf").to_numpy()[rows.resource]
    rows = repeat_rows(rows, 1 + is_pdf * context.rng.integers(4, size=len(rows)))
    time = rows.time + rows.duration_ms // 2 + 60 + rows.copy_index * 900
    return rows.assign(time=time, status=np.where(rows.copy_index == 0, 200, 206))


def _generate_beacons(context: DemoContext, views: pd.DataFrame, downloads: pd.DataFrame) -> list[pd.DataFrame]:
    rng = context.rng
    # "checkout" only follows "item", and "thanks" only follows "checkout", so the purchased item is two views back.
    views = views.assign(next_section=views.section.shift(-1), purchased=views.resource.shift(2, fill_value=0))
    views = views[(views.protocol > 0) & (views.status < 400)]
    downloads = downloads[downloads.protocol > 0]
    routes = views[views.is_route_change]
    searches = views[views.section == "search"]
    terms = catalog.SEARCHES.take(searches.term)
    signups = sample_rows(rng, views[views.section == "signup"], 0.6)
    carts = sample_rows(rng, views, (views.section == "item") * np.where(views.next_section == "checkout", 1, 0.12))
    orders = views[views.section == "thanks"]
    totals = context.resources.price.to_numpy()[orders.purchased] * (1 + rng.binomial(2, 0.08, len(orders)))
    exits = sample_rows(rng, views, views.section.isin(["blog", "docs", "launch"]) * 0.05)
    links = OUTBOUND_LINKS.index[sample_indices(rng, OUTBOUND_LINKS, len(exits))]
    failures = sample_rows(rng, views, 0.007 * context.get_resource_attribute("latency_factor", views) ** 3)
    errors = SCRIPT_ERRORS.take(sample_indices(rng, SCRIPT_ERRORS.weight, len(failures)))
    file_urls = join_strings(f"https://{catalog.HOST}", take_strings(context.resources.path, downloads.file))
    views_delays_and_events = [
        (routes, 20, _Event("route")),
        (routes, routes.duration_ms, _build_engagement_event(routes)),
        (searches, 600, _Event("search", terms.results, terms.term)),
        (signups, signups.duration_ms - SECOND_MS, _Event("signup")),
        (carts, carts.duration_ms - SECOND_MS, _Event("add_to_cart", subject=_get_skus(context, carts.resource))),
        (orders, 700, _Event("purchase", totals.astype(int), _get_skus(context, orders.purchased))),
        (exits, exits.duration_ms - 200, _Event("outbound", subject=links)),
        (failures, failures.duration_ms // 3, _Event(errors.event, message=errors.message)),
        (downloads, downloads.duration_ms // 2, _Event("download", subject=file_urls)),
    ]
    vitals = _generate_vital_beacons(context, views[~views.is_route_change])
    return [*vitals, *(_build_beacons(context, *arguments) for arguments in views_delays_and_events)]


def _generate_vital_beacons(context: DemoContext, loads: pd.DataFrame) -> list[pd.DataFrame]:
    """Return one beacon for each load at its first paint, and one when the page is hidden."""
    rng, count = context.rng, len(loads)
    device_factor = np.where(loads.is_mobile, 1.6, 1)
    page_factor = context.get_resource_attribute("latency_factor", loads)
    ttfb = (rng.lognormal(5.2, 0.6, count) * device_factor).astype(int)
    fcp = ttfb + (rng.lognormal(6.1, 0.45, count) * device_factor).astype(int)
    lcp = fcp + (rng.lognormal(6.2, 0.6, count) * device_factor * page_factor**2).astype(int)
    cls = np.round(rng.exponential(0.04, count) * device_factor * page_factor**2 * (rng.random(count) < 0.6), 3)
    inp = (rng.lognormal(2.2, 0.6, count) * device_factor * page_factor + 1).astype(int) * 8
    final_events = _Event("lcp", lcp), _Event("cls", cls), _Event("inp", inp), _build_engagement_event(loads)
    return [
        _build_beacons(context, loads, np.minimum(fcp, loads.duration_ms), _Event("ttfb", ttfb), _Event("fcp", fcp)),
        _build_beacons(context, loads, loads.duration_ms, *final_events),
    ]


def _build_engagement_event(views: pd.DataFrame) -> _Event:
    return _Event("engagement", views.scroll, views.duration_ms // SECOND_MS)


def _get_skus(context: DemoContext, items: pd.Series) -> pa.Array:
    return map_strings(take_strings(context.resources.path, items), lambda path: f"WX-{path.split('/')[2].upper()}")


def _build_beacons(context: DemoContext, views: pd.DataFrame, delay_ms: Any, *events: _Event) -> pd.DataFrame:
    """Encode `events` as Rainlytics' script does: one request per view in protocol 2, or per event in protocol 1."""
    page, is_v1 = take_strings(context.resources.path, views.resource), views.protocol.to_numpy() == 1
    event_fields = [(event.name, page, *event[1:]) for event in events]
    batch = join_strings(*map(_encode_v2_event, event_fields), separator=_encode_parameter(";"))
    queries = [join_strings("v=2&b=", batch).filter(~is_v1), *(_encode_v1_query(item, is_v1) for item in event_fields)]
    rows = views.take(np.concatenate([np.flatnonzero(~is_v1), np.tile(np.flatnonzero(is_v1), len(events))]))
    return rows.assign(
        time=(views.time + delay_ms).loc[rows.index].to_numpy(),
        referrer=get_internal_referrer(rows.resource),
        resource=context.find_resources("beacon")[0],
        status=204,
        query=pd.array(pa.concat_arrays(queries), dtype="str"),
    )


def _encode_v2_event(fields: tuple[Any, ...]) -> pa.Array:
    last_index = max(index for index, field in enumerate(fields) if field is not None)
    parts = [
        "" if field is None else map_strings(field, lambda text: _encode_parameter(_encode_uri_component(text)))
        for field in fields[: last_index + 1]
    ]
    return join_strings(*parts, separator=_encode_parameter(","))


def _encode_v1_query(fields: tuple[Any, ...], row_mask: np.ndarray) -> pa.Array:
    parts = ["v=1"]
    for key, field in zip("epnsm", fields, strict=True):
        if field is not None:
            values = field if isinstance(field, str) else pc.filter(to_strings(field), row_mask)
            parts += [f"&{key}=", map_strings(values, _encode_parameter)]
    return join_strings(*parts)


def _encode_parameter(text: str) -> str:
    return encode_log_value(_encode_uri_component(text))


def _encode_uri_component(text: str) -> str:
    return quote(text, safe="!'()*")  # As JavaScript's encodeURIComponent.
