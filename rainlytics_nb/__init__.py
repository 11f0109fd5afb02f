"""Web analytics in Jupyter, from CloudFront access logs and Rainlytics beacon events.

>>> site = rl.demo()
>>> site.during("2026-09").trend("visitors").rl.chart()
"""

from rainlytics_nb.errors import (
    BudgetError,
    MissingFieldError,
    NonAdditiveError,
    QuestionError,
    RainlyticsError,
    SourceError,
)
from rainlytics_nb.model.filters import at_least, at_most, contains, is_not, starts_with
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.model.rollups import Rollup
from rainlytics_nb.results import accessor  # noqa: F401 (registers df.rl)
from rainlytics_nb.site import Site, athena, demo, logs, summaries
from rainlytics_nb.site import open as open
lazy from rainlytics_nb.widgets import PeriodPicker

# `open` is omitted, because `import *` would shadow the built-in function.
__all__ = [
    "BudgetError",
    "Goal",
    "MissingFieldError",
    "NonAdditiveError",
    "PeriodPicker",
    "QuestionError",
    "RainlyticsError",
    "Rollup",
    "Site",
    "SourceError",
    "at_least",
    "at_most",
    "athena",
    "contains",
    "demo",
    "is_not",
    "logs",
    "starts_with",
    "summaries",
]


def __dir__() -> list[str]:
    return [*__all__, "open"]
