"""A seeded generator of CloudFront logs for a fictional site, used by `rl.demo()` and the benchmarks."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.sources.demo.catalog import SECTIONS, build_resources
from rainlytics_nb.sources.demo.requests import (
    REQUESTS_PER_VISIT,
    generate_bot_requests,
    generate_flood_requests,
    generate_visitor_requests,
)
from rainlytics_nb.sources.demo.timeline import TrafficTimeline
from rainlytics_nb.sources.demo.visits import DemoContext
from rainlytics_nb.sources.demo.writer import LogWriter

# About this many requests are generated at a time, which bounds memory use.
_CHUNK_REQUESTS = 600_000


def _validate_number(name: str, value: Any, minimum: int, maximum: int, *, integer: bool = True) -> None:
    if not isinstance(value, Integral if integer else Real) or not minimum <= float(value) <= maximum:
        kind = "an integer" if integer else "a number"
        raise QuestionError(f"The demo's {name} must be {kind} from {minimum:,} to {maximum:,}, not {value!r}.")


def _validate_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise QuestionError(f"The demo does not support {name}={value!r}. {suggest_name(value, choices)}")


@dataclass(frozen=True)
class TrafficProfile:
    """`pages` is the site's page count, and `bot_share` is the share of requests that come from bots.

    `beacon_weight` is the mean number of times that each beacon is sent: 0 is a site without the script.
    """

    pages: int = 60
    bot_share: float = 0.12
    beacon_weight: float = 1.0

    def __post_init__(self) -> None:
        _validate_number("pages", self.pages, len(SECTIONS.drop("broken")), 5_000_000)
        _validate_number("bot_share", self.bot_share, 0, 1, integer=False)
        _validate_number("beacon_weight", self.beacon_weight, 0, 20, integer=False)


def write_demo_logs(
    directory: Path,
    *,
    requests: int = 500_000,
    days: int = 90,
    last_day: date,
    seed: int = 0,
    format: Literal["json", "legacy", "parquet"] = "json",
    partitions: Literal["hourly", "daily"] = "hourly",
    traffic: TrafficProfile = TrafficProfile(),
) -> int:
    """Write logs for the `days` UTC days that end with `last_day`, and return the number of rows.

    The same arguments give the same bytes, and every `format` has the same requests. Legacy logs ignore
    `partitions`. Existing files in `directory` are kept.
    """
    _validate_number("requests", requests, 1, 10**10)
    _validate_number("days", days, 1, 3_660)
    _validate_number("seed", seed, 0, 2**64)
    _validate_choice("format", format, "json", "legacy", "parquet")
    _validate_choice("partitions", partitions, "hourly", "daily")
    if type(last_day) is not date or last_day.year < 2000:
        raise QuestionError(f"The demo's last_day must be a datetime.date from 2000 on, not {last_day!r}.")

    rng = np.random.default_rng(seed)
    timeline = TrafficTimeline(rng, last_day, days)
    bot_requests = round(requests * traffic.bot_share)
    flood_requests = min(400, (requests - bot_requests) // 50) if traffic.beacon_weight else 0
    visitor_requests = requests - bot_requests - flood_requests
    visits_per_day = visitor_requests / REQUESTS_PER_VISIT / days
    context = DemoContext(rng, timeline, build_resources(traffic.pages), visits_per_day, traffic.beacon_weight)
    writer = LogWriter(Path(directory), format, partitions, context.resources)

    visitor_totals = _allocate_cumulatively(visitor_requests, timeline.compute_served_weights())
    bot_totals = _allocate_cumulatively(bot_requests, np.ones(len(timeline.hours)))
    chunk_starts = np.unique((visitor_totals + bot_totals)[:-1] // _CHUNK_REQUESTS, return_index=True)[1]
    for start, end in pairwise([*chunk_starts, len(timeline.hours)]):
        parts = [
            generate_visitor_requests(context, slice(start, end), visitor_totals[end] - visitor_totals[start]),
            generate_bot_requests(context, slice(start, end), bot_totals[end] - bot_totals[start]),
            generate_flood_requests(context, flood_requests if start == 0 else 0),
        ]
        writer.write_requests(rng, pd.concat(parts, ignore_index=True))
    return requests


def _allocate_cumulatively(total: int, hourly_weights: np.ndarray) -> np.ndarray:
    """Return how much of `total` precedes each hour, followed by `total` itself."""
    return np.round(np.append(0, hourly_weights.cumsum()) / hourly_weights.sum() * total).astype(int)
