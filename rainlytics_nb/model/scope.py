"""The period, filters and groupings that `during`, `where` and `with_dimension` set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.dimensions import DIMENSIONS, Dimension, Filter, find_dimension, make_filter, make_grouping
from rainlytics_nb.model.measures import EVENT_MEASURES
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.periods import GRANULARITIES, Period

_KEYWORDS = ("include_bots", "rendered_only", "segment")
_RESERVED_NAMES = (*DIMENSIONS, *EVENT_MEASURES, *GRANULARITIES, *_KEYWORDS, "period", "partial", "goal", "step")


@dataclass(frozen=True)
class Scope:
    period: Period | None = None
    filters: tuple[Filter, ...] = ()
    include_bots: bool = False
    rendered_only: bool = False
    groupings: tuple[Dimension, ...] = ()
    #: Called on each use, to include dimensions that were saved after the site was opened.
    saved_dimensions: Callable[[], Mapping[str, Dimension]] | None = field(default=None, compare=False, repr=False)

    @property
    def dimensions(self) -> dict[str, Dimension]:
        saved = self.saved_dimensions() if self.saved_dimensions else {}
        return {**DIMENSIONS, **saved, **{grouping.name: grouping for grouping in self.groupings}}

    def build_filter(self, name: str, value: object, rules: Rules) -> Filter:
        if name in (*GRANULARITIES, "period", "date"):
            raise QuestionError(f'{name} is not a filter. Set the period with during(), as in during("2026-09").')
        return make_filter(find_dimension(name, self.dimensions, _KEYWORDS), value, rules)

    def add_grouping(self, name: str, groups: Mapping[str, object], other: str | None, rules: Rules) -> Scope:
        if not isinstance(name, str) or name in _RESERVED_NAMES:
            raise QuestionError(f"{name!r} is the name of a built-in column. Give the dimension another name.")
        if not groups or not all(isinstance(labels, Mapping) and labels for labels in groups.values()):
            raise QuestionError(
                f"The dimension {name!r} needs a mapping of labels to filters, as in "
                'with_dimension("section", path={"Docs": rl.starts_with("/docs/")}).'
            )
        filters = [
            (str(label), self.build_filter(dimension, value, rules))
            for dimension, labels in groups.items()
            for label, value in labels.items()  # type: ignore[attr-defined]
        ]
        others = (grouping for grouping in self.groupings if grouping.name != name)
        return replace(self, groupings=(*others, make_grouping(name, filters, other)))

    @property
    def descriptions(self) -> tuple[str, ...]:
        """Each filter as text."""
        flags = {"bots included": self.include_bots, "rendered pages only": self.rendered_only}
        return (*map(str, self.filters), *(text for text, is_set in flags.items() if is_set))
