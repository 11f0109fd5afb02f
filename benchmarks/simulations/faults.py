"""Things that go wrong, or right, in the second of two weeks. Each gives the changed visits and the true cause."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.simulations.traffic import PAGES, SOURCES

#: The dimension of a visit, and the value.
Truth = tuple[str, str]
Fault = Callable[[Generator, pd.DataFrame, pd.Series], tuple[pd.DataFrame, Truth]]


def _choose_large_value(rng: Generator, visits: pd.DataFrame, dimension: str, among: int) -> str:
    return str(rng.choice(visits[dimension].value_counts().index[:among]))


def _build_loss_fault(dimension: str, part: float, among: int = 3) -> Fault:
    def fault(rng: Generator, visits: pd.DataFrame, during: pd.Series) -> tuple[pd.DataFrame, Truth]:
        value = _choose_large_value(rng, visits, dimension, among)
        is_lost = during & (visits[dimension] == value) & (rng.random(len(visits)) < part)
        return visits[~is_lost], (dimension, value)

    return fault


def _sample_new_visitors(rng: Generator, visits: pd.DataFrame, during: pd.Series, part: float) -> pd.DataFrame:
    extra = visits[during].sample(frac=part, random_state=rng).reset_index(drop=True)
    return extra.assign(person=2 * 10**9 + np.arange(len(extra)))


def _inject_viral_page(rng: Generator, visits: pd.DataFrame, during: pd.Series) -> tuple[pd.DataFrame, Truth]:
    page, extra = str(rng.choice(PAGES[1:])), _sample_new_visitors(rng, visits, during, 0.3)
    sources = SOURCES[SOURCES["channel"].isin(["Social", "Direct"])].sample(len(extra), replace=True, random_state=rng)
    extra = extra.assign(landing_page=page, **sources.reset_index(drop=True))
    return pd.concat([visits, extra]), ("landing_page", page)


def _inject_bounces(rng: Generator, visits: pd.DataFrame, during: pd.Series) -> tuple[pd.DataFrame, Truth]:
    browser = _choose_large_value(rng, visits, "browser", 3)
    is_bounce = during & (visits["browser"] == browser) & (rng.random(len(visits)) < 0.9)
    return visits.assign(visit_views=visits["visit_views"].mask(is_bounce, 1)), ("browser", browser)


def _inject_campaign(rng: Generator, visits: pd.DataFrame, during: pd.Series) -> tuple[pd.DataFrame, Truth]:
    extra = _sample_new_visitors(rng, visits, during, 0.15).assign(utm_campaign="sale")
    return pd.concat([visits, extra]), ("utm_campaign", "sale")


_COUNTS = ("visits", "views", "visitors")

#: Each kind's fault, and the measures that are asked about in turn.
Kinds = dict[str, tuple[Fault, tuple[str, ...]]]

REPORTED: Kinds = {
    "a country's outage": (_build_loss_fault("country", 0.9), _COUNTS),
    "a lost referrer": (_build_loss_fault("visit_referrer", 1), _COUNTS),
    "a viral page": (_inject_viral_page, _COUNTS),
    "a broken browser": (_build_loss_fault("browser", 0.8), _COUNTS),
    "a broken browser, in bounces": (_inject_bounces, ("bounce_percent",)),
}
#: Change the method against these, so that the kinds above stay a fair test.
FOR_TUNING: Kinds = {
    "a new campaign": (_inject_campaign, _COUNTS),
    "a slump on one device": (_build_loss_fault("device", 0.5, among=2), _COUNTS),
    "a slump in search": (_build_loss_fault("channel", 0.6, among=1), _COUNTS),
    "a dead home page": (_build_loss_fault("landing_page", 0.9, among=1), _COUNTS),
}
