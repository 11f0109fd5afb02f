"""The web vitals, and the thresholds that web.dev publishes for their 75th percentile."""

from dataclasses import dataclass

import pandas as pd

from rainlytics_nb.model.measures import Unit

GOOD, NEEDS_IMPROVEMENT, POOR, NOT_REPORTED = "good", "needs improvement", "poor", "not reported"


@dataclass(frozen=True)
class Vital:
    label: str
    good_threshold: float
    poor_threshold: float
    unit: Unit = Unit.MILLISECONDS


#: The first three are the Core Web Vitals.
VITALS = {
    "lcp": Vital("Largest paint", 2500, 4000),
    "inp": Vital("Response to input", 200, 500),
    "cls": Vital("Layout shift", 0.1, 0.25, Unit.AMOUNT),
    "fcp": Vital("First paint", 1800, 3000),
    "ttfb": Vital("First byte", 800, 1800),
}


def get_rating(vital: str, p75: float) -> str:
    if pd.isna(p75):
        return NOT_REPORTED
    if p75 <= VITALS[vital].good_threshold:
        return GOOD
    return POOR if p75 > VITALS[vital].poor_threshold else NEEDS_IMPROVEMENT
