"""How many of a funnel's steps each visit completed."""

from dataclasses import dataclass

from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import DAY_MS
from rainlytics_nb.sql import CteBuilder, GroupAggregates
from rainlytics_nb.sql.expressions import build_and, build_if, build_or, coalesce_false

VISIT_KEY = ("visitor", "host", "visit_ms")
BY_VISIT = f"PARTITION BY {', '.join(VISIT_KEY)}"
_PRECEDES_PAGE = coalesce_false(
    "kind = 'request' OR (NOT from_beacon AND status BETWEEN 300 AND 399 AND status <> 304)"
)
#: Logs in whole seconds give a POST or a redirect the same time as the page that follows it, so the page sorts last.
#: `event_sequence` breaks the remaining ties.
EVENT_ORDER = f"ORDER BY time_ms, NOT {_PRECEDES_PAGE}, event_sequence"


def get_visit_overrun(timeline: Timeline) -> int:
    """Return the milliseconds that a visit can last after its period ends: until the second UTC midnight."""
    return max(-end % DAY_MS for _, end in timeline.ranges) + DAY_MS


@dataclass(frozen=True)
class FunnelTransform(QueryTransform):
    """Repeats each visit that took the first step once per step, indexed by `choice`, and adds `steps_taken`.

    The row is the visit's first event, so periods, filters and dimensions apply as they do to any visit.
    """

    steps: tuple[str, ...]
    overrun_ms: int

    @property
    def margins(self) -> tuple[int, int]:
        return 0, self.overrun_ms

    def add_context_steps(self, builder: CteBuilder) -> None:
        relevant = build_and(["visit_ms IS NOT NULL", build_or(["is_visit_start", *self.steps])])
        builder.filter_rows("relevant", relevant)
        builder.add_group_aggregates("entrants", GroupAggregates(VISIT_KEY, {"entries": ("count", "1")}, self.steps[0]))
        position = f"row_number() OVER ({BY_VISIT} {EVENT_ORDER})"
        builder.select_columns("positions", "*", where="entries > 0", visit_position=position, step_position_0="0")
        # Greedy matching is optimal: the earliest match of a step never prevents a later step.
        for number, step in enumerate(self.steps, 1):
            match = build_if(build_and([step, f"visit_position > step_position_{number - 1}"]), "visit_position")
            builder.add_columns("step", **{f"step_position_{number}": f"min({match}) OVER ({BY_VISIT})"})
        steps_taken = (build_if(f"step_position_{index + 1} IS NULL", "0", "1") for index in range(len(self.steps)))
        is_entrant = "is_visit_start AND step_position_1 IS NOT NULL"
        builder.select_columns("completed", "*", where=is_entrant, steps_taken=" + ".join(steps_taken))

    def add_filter_steps(self, builder: CteBuilder, selection: Selection) -> None:
        super().add_filter_steps(builder, selection)
        builder.repeat_rows("steps", "choice", len(self.steps))
