"""How often an injected cause is the first row of `explain`."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.simulations.faults import Fault
from benchmarks.simulations.sites import open_from_events
from benchmarks.simulations.traffic import Audience, draw_daily_means, expand_to_views
from rainlytics_nb.site import Site

_SECOND_WEEK = "2026-W03"
_VISIT_DIMENSIONS = {"path": "landing_page", "referrer": "visit_referrer"}


def measure_first_row_rate(
    rng: Generator,
    size: int,
    kind: tuple[Fault, tuple[str, ...]],
    runs: int,
    days: int = 7,
    open_site: Callable[[pd.DataFrame], Site] = open_from_events,
) -> float:
    """The fault lasts for the week's first `days`."""
    fault, measures = kind
    found = []
    for run in range(runs):
        visits = Audience(rng).visits(draw_daily_means(rng, size, 14))
        visits, truth = fault(rng, visits, visits["day"].between(7, 6 + days))
        causes = (
            open_site(expand_to_views(rng, visits)).during(_SECOND_WEEK).explain(measures[run % len(measures)], limit=1)
        )
        named = zip(causes["dimension"].replace(_VISIT_DIMENSIONS), causes["value"], strict=True)
        found.append(truth in named)
    return float(np.mean(found))


def measure_false_cause_rate(rng: Generator, size: int, runs: int) -> float:
    """How often something stands out though nothing was planted."""
    measures = ("visits", "views", "visitors", "bounce_percent")
    sites = (
        open_from_events(expand_to_views(rng, Audience(rng).visits(draw_daily_means(rng, size, 14))))
        for _ in range(runs)
    )
    return float(
        np.mean([not site.during(_SECOND_WEEK).explain(measures[run % 4]).empty for run, site in enumerate(sites)])
    )
