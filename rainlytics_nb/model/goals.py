"""Goals: the definitions of conversions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.urls import check_path_pattern, decode_text, extract_path, is_url, normalize_text

MAX_FUNNEL_STEPS = 20

# From ISO 4217, because CLDR (and so Babel) differs for 31 currencies. Every other currency has two decimals.
_DECIMALS = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys(["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"], 3),
}


def get_currency_decimals(currency: str | None) -> int:
    return _DECIMALS.get(currency or "", 2)


@dataclass(frozen=True)
class Goal:
    """A beacon event, a page view, or a request, to count as a conversion.

    In `path`, `*` is one segment or, at the end, anything. Alone it means a page view; with `event`, that event
    on that page; with `method` or `statuses`, any such request. `minor_units=True` says that values arrive in
    pence or cents and are to be shown in pounds or dollars; a number gives the decimal places instead.

    >>> site.conversions(rl.Goal(event="purchase", currency="GBP", minor_units=True))
    >>> site.conversions(rl.Goal(path="/checkout/*", statuses=[200, 304]))
    """

    event: str | None = None
    path: str | None = None
    method: str | None = None
    statuses: Iterable[int] | int = ()
    currency: str | None = None
    minor_units: bool | int = False

    def __post_init__(self) -> None:
        for name in ("event", "path", "method", "currency"):
            if (text := getattr(self, name)) is not None and not (isinstance(text, str) and text):
                raise QuestionError(f"A goal's {name} is text, not {text!r}.")
        values = self.statuses or ()
        statuses = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        if not all(re.fullmatch(r"\d{3}", str(status)) for status in statuses):
            raise QuestionError(f"A goal's statuses must have three digits each, such as [200, 303], not {values!r}.")
        object.__setattr__(self, "statuses", tuple(map(int, statuses)))
        object.__setattr__(self, "path", self.path and extract_path(self.path))
        object.__setattr__(self, "method", self.method and self.method.upper())
        object.__setattr__(self, "currency", self.currency and self.currency.upper())
        if not self.event and not self.path:
            raise QuestionError('A goal needs an event or a path, as in rl.Goal(event="signup").')
        if self.path and not self.path.startswith("/"):
            raise QuestionError(
                f"A goal's path must start with '/', unlike {self.path!r}. Did you mean {'/' + self.path!r}?"
            )
        if self.event and self.is_request:
            raise QuestionError(
                f"A goal with event={self.event!r} can't have method or statuses. Use those with path alone."
            )
        if self.currency and not re.fullmatch("[A-Z]{3}", self.currency):
            raise QuestionError(f'currency must be a three-letter code such as "GBP", not {self.currency!r}.')
        if not isinstance(self.minor_units, int) or not 0 <= self.minor_units <= 8:
            raise QuestionError(
                f"minor_units must be True or 0 to 8 decimal places (2 for pence), not {self.minor_units!r}."
            )

    @property
    def is_request(self) -> bool:
        return bool(self.method or self.statuses)

    @property
    def decimals(self) -> int:
        """The power of ten by which event values are divided."""
        return get_currency_decimals(self.currency) if self.minor_units is True else int(self.minor_units)

    def __str__(self) -> str:
        path = decode_text(self.path or "")
        if self.event:
            return f"{self.event} on {path}" if path else self.event
        statuses = f" ({', '.join(map(str, self.statuses))})" if self.statuses else ""  # type: ignore[arg-type]
        return f"{self.method or ''} {path}{statuses}".strip()


def to_goal(value: object) -> Goal:
    """Convert an event name, a path or a URL to a goal."""
    if isinstance(value, Goal):
        return value
    if not isinstance(value, str) or not value:
        raise QuestionError(f'A goal must be an event name, a "/path" or an rl.Goal, not {value!r}.')
    return Goal(path=value) if value.startswith("/") or is_url(value) else Goal(event=value)


class NamedGoal(NamedTuple):
    name: str
    goal: Goal


def resolve_goal(value: object, saved_goals: Mapping[str, Goal], *, check_pattern: bool = True) -> NamedGoal:
    """Return the saved goal called `value`, ignoring case, or else convert `value` to a goal."""
    for name, goal in saved_goals.items():
        if isinstance(value, str) and normalize_text(name).lower() == normalize_text(value).lower():
            return NamedGoal(name, goal)
    goal = to_goal(value)
    if goal.path and check_pattern:
        check_path_pattern(goal.path)
    return NamedGoal(str(goal), goal)


def validate_funnel_steps(steps: Sequence[NamedGoal]) -> tuple[NamedGoal, ...]:
    if not 2 <= len(steps) <= MAX_FUNNEL_STEPS:
        raise QuestionError(
            f"A funnel has 2 to {MAX_FUNNEL_STEPS} steps, not {len(steps)}. "
            'Pass them in order, as in "/pricing/", "signup".'
        )
    return tuple(steps)
