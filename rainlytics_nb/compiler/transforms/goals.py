"""Goals and segments as SQL. Several of them share one scan, by repeating each row once per `choice`."""

from collections.abc import Sequence
from dataclasses import dataclass

from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.query import Selection, compile_filter
from rainlytics_nb.model.dimensions import DIMENSIONS, Filter
from rainlytics_nb.model.filters import Matcher, starts_with, to_matcher
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.model.measures import ADDRESS_FIELDS, IS_COUNTED, IS_VIEW
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.sql import CteBuilder, GroupAggregates
from rainlytics_nb.sql.expressions import build_and, build_case, build_or, coalesce_false, matches_path


def select_by_choice(values: Sequence[str]) -> str:
    """Return SQL for the item of `values` at the row's `choice`."""
    return f"({build_case([(f'choice = {index}', value) for index, value in enumerate(values[:-1])], values[-1])})"


def add_choices(builder: CteBuilder, column: str, conditions: Sequence[str]) -> None:
    """Repeat each row per condition. `choice` is the index of the condition, and `column` is whether it is true."""
    if conditions[1:]:
        builder.repeat_rows("choices", "choice", len(conditions))
    else:
        builder.add_columns("choices", choice="0")
    builder.add_columns("chosen", **{column: coalesce_false(select_by_choice(conditions))})


@dataclass(frozen=True)
class SegmentTransform(QueryTransform):
    """Adds `in_segment`, for each segment's condition in turn."""

    segments: tuple[str, ...]

    def add_filter_steps(self, builder: CteBuilder, selection: Selection) -> None:
        super().add_filter_steps(builder, selection)
        add_choices(builder, "in_segment", self.segments)


def compile_goal(goal: Goal, rules: Rules) -> str:
    """Return the predicate for the rows of `get_goal_table([goal])` that meet the goal."""
    if goal.event:
        on_page = [matches_path("path", goal.path)] if goal.path else []
        return build_and([compile_filter(build_goal_filter(goal)), IS_COUNTED, *on_page])
    if request := rules.build_goal_request_predicate(goal):
        return build_and(["part = 1 AND NOT from_beacon AND kind <> 'repeat'", request])
    return build_and([IS_VIEW, matches_path("path", goal.path or "")])


def get_goal_table(goals: list[Goal], rules: Rules) -> TableSpec:
    return TableSpec(
        include_passive=any(rules.event_kinds.get(goal.event or "") == "passive" for goal in goals),
        request_predicates=tuple(dict.fromkeys(filter(None, map(rules.build_goal_request_predicate, goals)))),
    )


def get_goal_fields(goals: list[Goal]) -> tuple[str, ...]:
    """Return the log fields that the goals require."""
    return (*ADDRESS_FIELDS, "cs_uri_query") if any(goal.event for goal in goals) else ADDRESS_FIELDS


def build_goal_filter(goal: Goal) -> Filter:
    """Return a filter on the goal's event or path, to suggest similar values if no row matches."""
    if goal.event:
        return Filter(DIMENSIONS["event"], to_matcher(goal.event))
    path = goal.path or ""
    if "*" in (prefix := path.rstrip("*")):
        return Filter(DIMENSIONS["path"], Matcher("matches", (path,)))
    return Filter(DIMENSIONS["path"], to_matcher(path) if prefix == path else starts_with(prefix))


@dataclass(frozen=True)
class GoalTransform(QueryTransform):
    """Adds `is_goal`, and whether the row's visitor met the goal `in_bucket` and `in_period`.

    Each row is repeated per goal, indexed by `choice`. Filters select the visitors and occurrences to count, but
    the row that meets the goal need not pass them.
    """

    goals: tuple[str, ...]
    #: The rows that make their visitor eligible to convert.
    audience: str
    #: Dimensions whose filters apply to the goal too.
    bound_dimensions: tuple[str, ...] = ()

    def add_filter_steps(self, builder: CteBuilder, selection: Selection) -> None:
        bound = build_and(compile_filter(f) for f in selection.filters if f.dimension.name in self.bound_dimensions)
        builder.filter_rows("relevant", build_and([build_or([self.audience, *self.goals]), bound]))
        add_choices(builder, "is_goal", self.goals)
        keys = ("period_index", "visitor", "choice") if self.goals[1:] else ("period_index", "visitor")
        aggregates = [GroupAggregates(keys, {"in_period": ("bool_or", "is_goal")}, "is_goal")]
        if selection.timeline.granularity:
            aggregates.append(GroupAggregates((*keys, "bucket"), {"in_bucket": ("bool_or", "is_goal")}, "is_goal"))
        builder.add_group_aggregates("met", *aggregates)
        if not selection.timeline.granularity:
            builder.add_columns("one_bucket", in_bucket="in_period")
        super().add_filter_steps(builder, selection)
