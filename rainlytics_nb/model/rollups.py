"""A user-defined aggregate query that runs on both engines."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.sql import Dialect

#: SQL that is valid on both engines, or a function that takes the dialect and returns SQL.
type Expression = str | Callable[[Dialect], str]


@dataclass(frozen=True)
class Rollup:
    """Your own aggregates over events or requests, for `site.rollup()`.

    `columns` maps each name to a SQL aggregate, `by` names the dimensions to group by (or maps names to SQL),
    and `where` filters the rows. Only the columns named in `additive` may be summed afterwards.
    `counts_visitors` adds the distinct visitors among the rows.

    >>> takings = rl.Rollup(
    ...     "takings",
    ...     {"purchases": "count(*)", "pence": "sum(value)"},
    ...     by="page",
    ...     where="event = 'purchase'",
    ...     additive=["purchases", "pence"],
    ... )
    >>> site.rollup(takings, by="week")
    """

    name: str
    columns: Mapping[str, Expression] = field(default_factory=dict)
    _: KW_ONLY
    by: str | Iterable[str] | Mapping[str, Expression] = ()
    where: Expression = "TRUE"
    additive: str | Iterable[str] = ()
    counts_visitors: bool = False
    over: Literal["events", "requests"] = "events"

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping) or not (self.columns or self.counts_visitors):
            raise QuestionError(
                f'columns must map names to aggregates, as in {{"events": "count(*)"}}, not {self.columns!r}.'
            )
        if self.over not in ("events", "requests"):
            raise QuestionError(f'over must be "events" or "requests", not {self.over!r}.')
        object.__setattr__(self, "additive", _to_tuple(self.additive))
        object.__setattr__(self, "by", self.by if isinstance(self.by, Mapping) else _to_tuple(self.by))
        for name in self.additive:
            if name not in self.columns:
                hint = "Visitor counts are never additive." if name == "visitors" else suggest_name(name, self.columns)
                raise QuestionError(f"additive lists {name!r}, which is not one of the rollup's columns. {hint}")
        names = ["period", "partial", *self.by, *self.columns, *["visitors"] * self.counts_visitors]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise QuestionError(f"The result would have two columns called {duplicates[0]!r}. Rename one.")


def _to_tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
